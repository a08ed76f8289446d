//! One of the two primaries of a move, and the marks of its slots.

use redis::Value;
use rediskube_model::cluster::Engine;
use rediskube_model::observed::Server;
use rediskube_model::slots::Slots;

use crate::link::{Link, LinkError, command, list};

/// Valkey stalls for good on more than 16 KB of pipelined `SETSLOT`.
const VALKEY_SETSLOTS: usize = 96;

pub struct Peer<'a> {
    pub link: Link,
    pub server: &'a Server,
    pub address: &'a str,
    /// `MIGRATE` speaks the protocol of the cluster bus.
    pub port: u16,
}

impl Peer<'_> {
    pub(super) fn id(&self) -> &str {
        &self.server.table.myself.id
    }

    /// Redis tells every member of each imported slot that it takes, which costs more than moving
    /// the keys. So all but the last lose their mark first, and the last announces them all. Only
    /// that one raises the epoch, so none may take effect without it.
    pub(super) async fn take_slots(&self, slots: &Slots) -> Result<(), LinkError> {
        // Valkey waits for its replicas at each, which a transaction cannot.
        if self.server.version.engine == Engine::Valkey {
            return self.set_slots(slots, &["NODE", self.id()]).await;
        }
        let mut commands = vec![command(["MULTI"])];
        let last = slots.iter().next_back();
        for slot in slots.iter() {
            let set = |words: &[&str]| {
                command(
                    ["CLUSTER", "SETSLOT", &slot.to_string()]
                        .iter()
                        .chain(words),
                )
            };
            commands.extend((Some(slot) != last).then(|| set(&["STABLE"])));
            commands.push(set(&["NODE", self.id()]));
        }
        commands.push(command(["EXEC"]));
        let outcomes = self.link.run_all(commands).await?.pop().unwrap_or_default();
        match list(&outcomes)
            .iter()
            .find(|outcome| **outcome != Value::Okay)
        {
            Some(refusal) => Err(LinkError::Refused(format!("{refusal:?}"))),
            None => Ok(()),
        }
    }

    pub(super) async fn set_slots(&self, slots: &Slots, words: &[&str]) -> Result<(), LinkError> {
        let numbers: Vec<String> = slots.iter().map(|slot| slot.to_string()).collect();
        let at_once = if self.server.version.engine == Engine::Valkey {
            VALKEY_SETSLOTS
        } else {
            usize::MAX
        };
        for chunk in numbers.chunks(at_once) {
            let commands = chunk
                .iter()
                .map(|slot| command(["CLUSTER", "SETSLOT", slot].iter().chain(words)));
            self.link.run_all(commands.collect()).await?;
        }
        Ok(())
    }
}
