//! Moves slots with their keys: atomically where the engine can, and otherwise many at a time.

mod atomic;
mod batch;
mod conflict;
mod definitions;
mod measure;
mod ownership;
mod peer;
mod script;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::Error;
use redis::Cmd;
use rediskube_model::cluster::Password;
use rediskube_model::memory::limit;
use rediskube_model::sizes::{PATIENT_NODE_TIMEOUT_MS, mebibytes};
use rediskube_model::slots::Slots;

use super::inspect::Info;
use super::link::{Link, LinkError, command, pairs};
use super::settings::Replication;

pub(super) use atomic::{is_under_way, status_command};
pub use conflict::Conflict;
pub use measure::measure;
pub use peer::Peer;

/// A primary that is told to stop waits for the connection of this name before it hands over.
const MOVER_NAME: &str = "rediskube-move";
/// On a primary, it means that its script is stopping it.
const NO_FAILOVER: &str = "cluster-replica-no-failover";
const NODE_TIMEOUT: &str = "cluster-node-timeout";
/// A key of this size may block its servers for a good part of a short node timeout.
const LARGE_KEY_BYTES: u64 = 8 << 20;

pub struct Move<'a> {
    pub source: Peer<'a>,
    pub target: Peer<'a>,
    pub slots: &'a Slots,
    /// The target's replicas that are in sync.
    pub replicas: Vec<Link>,
    /// The source's, in sync or not.
    pub source_replicas: Vec<Link>,
    /// Every member that answers.
    pub members: Vec<Link>,
    /// Whether the target may evict keys to make room.
    pub may_evict: bool,
    /// The name that the two connections have at other times.
    pub client_name: &'a str,
    /// Set beforehand, since the move may be cut off.
    pub has_raised_node_timeout: &'a AtomicBool,
}

pub enum Method<'a> {
    Atomic {
        login: &'a Replication,
        /// As last measured.
        largest_key_bytes: u64,
        /// The source's output buffer limit during the move.
        buffer: Option<(String, String)>,
    },
    Batch {
        admin: &'a Password,
        /// Called before the key is moved aside, so that none goes unreported.
        report: &'a (dyn Fn(Conflict) + Sync),
    },
}

impl Move<'_> {
    pub async fn run(&self, method: Method<'_>) -> Result<(), Error> {
        let outcome = async {
            tokio::try_join!(
                hold(&self.source),
                hold(&self.target),
                definitions::copy_functions(self)
            )?;
            match method {
                Method::Atomic {
                    login,
                    largest_key_bytes,
                    buffer,
                } => {
                    if largest_key_bytes >= LARGE_KEY_BYTES {
                        self.outlast_stall().await?;
                    }
                    let moved = atomic::run(self, login);
                    with_settings(&self.source, buffer.into_iter().collect(), moved).await?;
                    // The move itself carries the indexes.
                    definitions::check_indexes(self).await
                }
                Method::Batch { admin, report } => {
                    definitions::check_indexes(self).await?;
                    batch::run(self, admin, report).await
                }
            }
        };
        let outcome = outcome.await;
        // A connection that fails here is dropped at the next look, and its name with it.
        let release = async |peer: &Peer<'_>| {
            peer.link
                .run(command(["CLIENT", "SETNAME", self.client_name]))
                .await
        };
        let _ = tokio::join!(release(&self.source), release(&self.target));
        outcome
    }

    /// Keeps the other members from taking a server that is busy with a large key for dead. The loop
    /// lowers the timeout again, once no other move needs it.
    async fn outlast_stall(&self) -> Result<(), Error> {
        let usual = limit(&self.source.server.config, NODE_TIMEOUT).unwrap_or(0);
        if usual <= PATIENT_NODE_TIMEOUT_MS {
            self.has_raised_node_timeout.store(true, Ordering::Relaxed);
            let raise = set(NODE_TIMEOUT, &PATIENT_NODE_TIMEOUT_MS.to_string());
            futures::future::try_join_all(self.members.iter().map(|link| link.run(raise.clone())))
                .await?;
        }
        Ok(())
    }

    /// How much more the target can take, given its `INFO`.
    fn room(&self, info: &Info) -> u64 {
        match info.number("maxmemory") {
            most if most == 0 || self.may_evict => u64::MAX,
            most => most.saturating_sub(info.used_bytes()),
        }
    }

    fn lack_of_room(&self, info: &Info, bytes: u64) -> Option<String> {
        let (needed, most) = (
            info.used_bytes().saturating_add(bytes),
            info.number("maxmemory"),
        );
        (bytes >= self.room(info)).then(|| {
            format!(
                "it needs {}, and its maxmemory is {}",
                mebibytes(needed),
                mebibytes(most)
            )
        })
    }

    fn full(&self, cause: &str) -> Error {
        Error::TargetIsFull {
            cause: cause.to_owned(),
            remedy: rediskube_model::memory::way_out(&self.target.server.config).to_string(),
        }
    }
}

/// Each side says what it is about to do and then looks for the other's word, so a move and the
/// handover of a stopping primary never overlap.
async fn hold(peer: &Peer<'_>) -> Result<(), Error> {
    match is_stopping_else_held(&peer.link).await? {
        true => Err(Error::PrimaryIsStopping),
        false => Ok(()),
    }
}

/// If the primary's script is not yet stopping it, it will not hand over until the link has another name.
pub(crate) async fn is_stopping_else_held(primary: &Link) -> Result<bool, LinkError> {
    let commands = vec![
        command(["CLIENT", "SETNAME", MOVER_NAME]),
        command(["CONFIG", "GET", NO_FAILOVER]),
    ];
    let reply = primary.run_all(commands).await?.pop().unwrap_or_default();
    Ok(pairs(&reply).values().any(|value| value == "yes"))
}

fn set(key: &str, value: &str) -> Cmd {
    command(["CONFIG", "SET", key, value])
}

/// `late` is the error to give if any of the waits takes longer.
async fn all_within(
    patience: Duration,
    waits: impl Iterator<Item = impl Future<Output = Result<(), Error>>>,
    late: Error,
) -> Result<(), Error> {
    match tokio::time::timeout(patience, futures::future::try_join_all(waits)).await {
        Ok(outcome) => outcome.map(drop),
        Err(_) => Err(late),
    }
}

/// If we are cut off, the settings are drift, which the next apply takes back.
async fn with_settings<T>(
    peer: &Peer<'_>,
    settings: Vec<(String, String)>,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    let changes = settings.iter().map(|(key, value)| set(key, value));
    peer.link.run_all(changes.collect()).await?;
    let outcome = work.await;
    let usual = settings
        .iter()
        .filter_map(|(key, _)| Some(set(key, peer.server.config.get(key)?)));
    let restored = peer.link.run_all(usual.collect()).await;
    outcome.and_then(|value| Ok(restored.map(|_| value)?))
}

pub async fn close(peer: &Peer<'_>, slots: &Slots) -> Result<(), Error> {
    Ok(peer.set_slots(slots, &["STABLE"]).await?)
}
