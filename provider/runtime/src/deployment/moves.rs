//! Measures slots and moves them, through the members' connections.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use rediskube_engine::Fault;
use rediskube_model::layout::MemberId;
use rediskube_model::memory::evicts;
use rediskube_model::observed::{Observed, Server};
use rediskube_model::record::Record;
use rediskube_model::sizes::SlotSizes;
use rediskube_model::slots::Slots;

use super::Deployment;
use super::execute::{no_logins, server};
use crate::redis::{self, Conflict, Method, Move, Peer};

/// A measure costs the servers time, so it is kept this long, or twenty times as long as it took.
const FRESH_FOR: Duration = Duration::from_secs(60);
const RETRY_AFTER: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(super) struct Measure {
    sizes: Arc<SlotSizes>,
    expires: Instant,
}

impl Deployment {
    /// A primary that does not answer is left out.
    pub async fn slot_sizes(&self, observed: &Observed) -> Arc<SlotSizes> {
        let begun = Instant::now();
        if let Some(known) = self
            .memory()
            .measure
            .clone()
            .filter(|known| begun < known.expires)
        {
            return known.sizes;
        }
        let owners = observed
            .servers()
            .filter(|(_, server)| !server.table.myself.slots.is_empty());
        let measures = owners.map(|(member, server)| async move {
            let owned = &server.table.myself.slots;
            let slots = redis::measure(&self.link(observed, member)?, owned).await?;
            Ok::<_, Fault>((owned, slots, server.data_bytes))
        });
        let mut sizes = SlotSizes::default();
        for measure in futures::future::join_all(measures).await {
            match measure {
                Ok((owned, slots, data_bytes)) => sizes.add_shard(owned, slots, data_bytes),
                Err(fault) => tracing::warn!("cannot measure a shard's slots: {fault}"),
            }
        }
        let fresh_for = if sizes.measured == Slots::all() {
            FRESH_FOR
        } else {
            RETRY_AFTER
        };
        let sizes = Arc::new(sizes);
        self.memory().measure = Some(Measure {
            sizes: sizes.clone(),
            expires: Instant::now() + fresh_for.max(begun.elapsed() * 20),
        });
        sizes
    }

    /// The keys that moves have found on both sides since the last call.
    pub fn take_conflicts(&self) -> Vec<Conflict> {
        std::mem::take(&mut self.memory().conflicts)
    }

    /// Whether any move did so for a large key.
    pub fn has_raised_node_timeout(&self) -> bool {
        self.has_raised_node_timeout.load(Ordering::Relaxed)
    }

    pub(super) async fn move_slots(
        &self,
        record: &Record,
        observed: &Observed,
        (from, to): (MemberId, MemberId),
        slots: &Slots,
        atomically: bool,
    ) -> Result<(), Fault> {
        let (source, target) = (self.peer(observed, from)?, self.peer(observed, to)?);
        let replicas = replicas_of(observed, target.server).filter(|(_, server)| {
            server
                .upstream
                .as_ref()
                .is_some_and(|upstream| upstream.link_is_up)
        });
        let source_replicas = replicas_of(observed, source.server);
        let link = |(member, _)| self.link(observed, member);
        let vault = self.memory().vault.clone();
        let wanted = vault
            .wanted(record.spec(), from, true)
            .ok_or_else(no_logins)?;
        let report = |conflict: Conflict| {
            if let Some(name) = &conflict.kept_as {
                let key = &conflict.key;
                tracing::warn!("key {key} was on both sides of a move: one copy is kept as {name}");
            }
            self.memory().conflicts.push(conflict);
        };
        let sizes = observed
            .slot_sizes
            .iter()
            .flat_map(|sizes| sizes.within(slots));
        let method = match wanted.replication.as_ref().filter(|_| atomically) {
            Some(login) => Method::Atomic {
                login,
                largest_key_bytes: sizes
                    .map(|(_, size)| size.largest_key_bytes)
                    .max()
                    .unwrap_or(0),
                buffer: record.roomy_replica_buffer(source.server),
            },
            None => Method::Batch {
                admin: &wanted.admin_password,
                report: &report,
            },
        };
        let slot_move = Move {
            replicas: replicas.map(link).collect::<Result<_, _>>()?,
            source_replicas: source_replicas.map(link).collect::<Result<_, _>>()?,
            members: observed.servers().map(link).collect::<Result<_, _>>()?,
            may_evict: record.spec().accept_data_loss && evicts(&target.server.config),
            client_name: self.client_name(),
            has_raised_node_timeout: &self.has_raised_node_timeout,
            source,
            target,
            slots,
        };
        slot_move.run(method).await
    }

    pub(super) fn peer<'a>(
        &self,
        observed: &'a Observed,
        member: MemberId,
    ) -> Result<Peer<'a>, Fault> {
        let address = observed
            .members
            .get(&member)
            .and_then(|state| state.address());
        Ok(Peer {
            link: self.link(observed, member)?,
            server: server(observed, member)?,
            address: address.unwrap_or_default(),
        })
    }
}

fn replicas_of<'a>(
    observed: &'a Observed,
    primary: &'a Server,
) -> impl Iterator<Item = (MemberId, &'a Server)> {
    let id = &primary.table.myself.id;
    let servers = observed.servers();
    servers.filter(move |(_, server)| server.table.myself.follows.as_ref() == Some(id))
}
