//! Moves slots, through the members' connections.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use rediskube_model::layout::MemberId;
use rediskube_model::memory::evicts;
use rediskube_model::observed::{Observed, Reach, Server};
use rediskube_model::slots::Slots;
use rediskube_redis::{Conflict, Method, Move};

use super::{CallError, Executor, lock};

/// What the user must be told of the moves, also of one that is cut off.
#[derive(Default)]
pub struct MoveLog {
    conflicts: Mutex<Vec<Conflict>>,
    has_raised_node_timeout: AtomicBool,
}

impl MoveLog {
    /// The keys that moves have found on both sides since the last call.
    pub fn take_conflicts(&self) -> Vec<Conflict> {
        std::mem::take(&mut lock(&self.conflicts))
    }

    /// Whether any move did so for a large key.
    pub fn has_raised_node_timeout(&self) -> bool {
        self.has_raised_node_timeout.load(Ordering::Relaxed)
    }

    fn add(&self, conflict: Conflict) {
        if let Some(name) = &conflict.kept_as {
            let key = &conflict.key;
            tracing::warn!("key {key} was on both sides of a move: one copy is kept as {name}");
        }
        lock(&self.conflicts).push(conflict);
    }
}

pub(super) async fn move_slots(
    executor: &Executor<'_>,
    (from, to): (MemberId, MemberId),
    slots: &Slots,
    atomically: bool,
) -> Result<(), CallError> {
    let Executor {
        record,
        observed,
        access,
        moves,
        ..
    } = *executor;
    let (source, mut target) = (executor.peer(from)?, executor.peer(to)?);
    // A move that was cut off is finished before a switch of ports is turned back.
    if let Some(bus) = source.server.reach.settings.get(Reach::TLS_BUS) {
        target.port = record.spec().listener_for(bus == "yes").port;
    }
    let replicas = replicas_of(observed, target.server)
        .filter(|(_, server)| server.upstream.as_ref().is_some_and(|it| it.link_is_up));
    let source_replicas = replicas_of(observed, source.server);
    let link = |(member, _)| access.links.of(member);
    let wanted = executor.wanted(from, true)?;
    let report = |conflict| moves.add(conflict);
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
        client_name: access.purpose.client_name(),
        has_raised_node_timeout: &moves.has_raised_node_timeout,
        source,
        target,
        slots,
    };
    Ok(slot_move.run(method).await?)
}

fn replicas_of<'a>(
    observed: &'a Observed,
    primary: &'a Server,
) -> impl Iterator<Item = (MemberId, &'a Server)> {
    let id = &primary.table.myself.id;
    let servers = observed.servers();
    servers.filter(move |(_, server)| server.table.myself.follows.as_ref() == Some(id))
}
