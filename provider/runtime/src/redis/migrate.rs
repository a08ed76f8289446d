//! Moves slots with their keys: atomically where the engine can, and otherwise many at a time.

use std::collections::BTreeMap;
use std::time::Duration;

use redis::{Cmd, Value};
use rediskube_engine::Fault;
use rediskube_model::acl::{ADMIN_USER, User};
use rediskube_model::cluster::{Engine, Password};
use rediskube_model::names::REDIS_PORT;
use rediskube_model::observed::Server;
use rediskube_model::slots::Slots;
use rediskube_model::version::Version;

use super::link::{Link, LinkError, command, list, pairs, text};
use super::settings::{Replication, set_user};

/// The source serves nobody during one `MIGRATE`.
const KEYS_PER_MIGRATE: &str = "250";
const MIGRATE_TIMEOUT_MS: &str = "15000";
/// Valkey stalls for good on more than 16 KB of pipelined `SETSLOT`.
const VALKEY_SETSLOTS: usize = 96;
const POLL: Duration = Duration::from_millis(20);

pub struct Peer<'a> {
    pub link: Link,
    pub server: &'a Server,
    pub address: &'a str,
}

impl Peer<'_> {
    fn id(&self) -> &str {
        &self.server.table.myself.id
    }

    /// Redis tells every member of each imported slot that it takes, which costs more than moving
    /// the keys. So all but the last lose their mark first, and the last announces them all. Only
    /// that one raises the epoch, so none may take effect without it.
    async fn take_slots(&self, slots: &Slots) -> Result<(), LinkError> {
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

    async fn set_slots(&self, slots: &Slots, words: &[&str]) -> Result<(), LinkError> {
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

pub async fn close(peer: &Peer<'_>, slots: &Slots) -> Result<(), Fault> {
    Ok(peer.set_slots(slots, &["STABLE"]).await?)
}

/// Each stage is one round trip for the whole batch, and every stage can be done again.
pub async fn move_in_batch(
    source: &Peer<'_>,
    target: &Peer<'_>,
    slots: &Slots,
    admin: &Password,
) -> Result<(), Fault> {
    target.set_slots(slots, &["IMPORTING", source.id()]).await?;
    source.set_slots(slots, &["MIGRATING", target.id()]).await?;
    let port = REDIS_PORT.to_string();
    // With REPLACE a key on both sides keeps the source's value, which is the one that clients see.
    let migrate = [
        "MIGRATE",
        target.address,
        &port,
        "",
        "0",
        MIGRATE_TIMEOUT_MS,
        "REPLACE",
        "AUTH2",
        ADMIN_USER,
        admin.expose(),
        "KEYS",
    ];
    let mut left: Vec<u16> = slots.iter().collect();
    let mut transfers: Vec<Cmd> = Vec::new();
    // The target must not take a slot while the source has keys in it: the source would delete them.
    while !left.is_empty() {
        let sent = transfers.len();
        let listings = left.iter().map(|slot| {
            command([
                "CLUSTER",
                "GETKEYSINSLOT",
                &slot.to_string(),
                KEYS_PER_MIGRATE,
            ])
        });
        let commands: Vec<Cmd> = std::mem::take(&mut transfers)
            .into_iter()
            .chain(listings)
            .collect();
        let replies = source
            .link
            .run_all(commands)
            .await
            .map_err(out_of_memory_is_final)?;
        let found = left
            .into_iter()
            .zip(replies.iter().skip(sent))
            .filter(|(_, keys)| !list(keys).is_empty());
        (left, transfers) = found
            .map(|(slot, keys)| {
                (
                    slot,
                    command(
                        migrate
                            .iter()
                            .map(|word| word.as_bytes())
                            .chain(list(keys).iter().map(bytes)),
                    ),
                )
            })
            .unzip();
    }
    target.take_slots(slots).await?;
    Ok(source.set_slots(slots, &["NODE", target.id()]).await?)
}

fn bytes(key: &Value) -> &[u8] {
    match key {
        Value::BulkString(bytes) => bytes,
        _ => &[],
    }
}

fn out_of_memory_is_final(error: LinkError) -> Fault {
    match &error {
        LinkError::Refused(refusal) if refusal.contains("OOM") => Fault::Final(format!(
            "the receiving shard is full, so raise resources.memory or delete keys: {refusal}"
        )),
        _ => error.into(),
    }
}

/// The command that lists atomic moves. A server that has none refuses it; older ones are not asked.
pub(super) fn status_command(version: Version) -> Option<Cmd> {
    match version.engine {
        Engine::Redis => {
            (version.major >= 8).then(|| command(["CLUSTER", "MIGRATION", "STATUS", "ALL"]))
        }
        Engine::Valkey => (version.major >= 9).then(|| command(["CLUSTER", "GETSLOTMIGRATIONS"])),
    }
}

type Task = BTreeMap<String, String>;

fn state(task: &Task) -> &str {
    task.get("state").map_or("", String::as_str)
}

pub(super) fn is_under_way(task: &Task) -> bool {
    !["completed", "success", "failed", "canceled", "cancelled"].contains(&state(task))
}

pub async fn move_atomically(
    source: &Peer<'_>,
    target: &Peer<'_>,
    slots: &Slots,
    login: &Replication,
) -> Result<(), Fault> {
    let ranges: Vec<String> = slots
        .ranges()
        .iter()
        .flat_map(|(start, end)| [start.to_string(), end.to_string()])
        .collect();
    let ranges = ranges.iter().map(String::as_str);
    if source.server.version.engine == Engine::Redis {
        let id = text(
            &target
                .link
                .run(command(
                    ["CLUSTER", "MIGRATION", "IMPORT"].into_iter().chain(ranges),
                ))
                .await?,
        );
        let outcome = await_task(
            &target.link,
            command(["CLUSTER", "MIGRATION", "STATUS", "ID", &id]),
            |_| true,
        )
        .await;
        if outcome.is_err() {
            // The server would try a failed import again behind our back.
            let _ = target
                .link
                .run(command(["CLUSTER", "MIGRATION", "CANCEL", "ID", &id]))
                .await;
        }
        return outcome;
    }
    // Valkey's source logs in as its shard's replication user. That user may write here, and still not replicate.
    let guest = User::new("~* &* +@all -psync -sync").with_password(&login.password);
    let status = command(["CLUSTER", "GETSLOTMIGRATIONS"]);
    let (_, earlier) = tokio::try_join!(
        target.link.run(set_user(&login.name, &guest)),
        source.link.run(status.clone())
    )?;
    let earlier: Vec<Task> = list(&earlier).iter().map(pairs).collect();
    source
        .link
        .run(command(
            ["CLUSTER", "MIGRATESLOTS", "SLOTSRANGE"]
                .into_iter()
                .chain(ranges)
                .chain(["NODE", target.id()]),
        ))
        .await?;
    let outcome = await_task(&source.link, status, |task| {
        earlier
            .iter()
            .all(|old| old.get("name") != task.get("name"))
    })
    .await;
    target
        .link
        .run(command(["ACL", "DELUSER", &login.name]))
        .await?;
    outcome
}

async fn await_task(
    link: &Link,
    status: Cmd,
    is_ours: impl Fn(&Task) -> bool,
) -> Result<(), Fault> {
    loop {
        let tasks = link
            .run_all(vec![status.clone()])
            .await?
            .pop()
            .unwrap_or_default();
        let task = list(&tasks)
            .iter()
            .map(pairs)
            .find(&is_ours)
            .ok_or_else(|| Fault::Passing("the server has dropped the move".into()))?;
        match state(&task) {
            "completed" | "success" => return Ok(()),
            _ if is_under_way(&task) => tokio::time::sleep(POLL).await,
            ended => {
                let cause = task
                    .get("last_error")
                    .or(task.get("message"))
                    .map_or("", String::as_str);
                return Err(out_of_memory_is_final(LinkError::Refused(format!(
                    "the move {ended}: {cause}"
                ))));
            }
        }
    }
}
