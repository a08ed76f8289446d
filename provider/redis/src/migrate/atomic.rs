//! Moves slots by the servers' own means. Until it ends, the source keeps every key.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::Error;
use redis::Cmd;
use rediskube_model::acl::User;
use rediskube_model::cluster::Engine;
use rediskube_model::version::Version;

use super::Move;
use crate::inspect::Info;
use crate::link::{Link, LinkError, command, list, pairs, text};
use crate::settings::{Replication, set_user};

const POLL: Duration = Duration::from_millis(20);
/// For what arrives between two polls.
const MARGIN_BYTES: u64 = 1 << 20;

type Task = BTreeMap<String, String>;

/// The command that lists atomic moves. A server that has none refuses it; older ones are not asked.
pub fn status_command(version: Version) -> Option<Cmd> {
    match version.engine {
        Engine::Redis => {
            (version.major >= 8).then(|| command(["CLUSTER", "MIGRATION", "STATUS", "ALL"]))
        }
        Engine::Valkey => (version.major >= 9).then(|| command(["CLUSTER", "GETSLOTMIGRATIONS"])),
    }
}

fn field<'a>(task: &'a Task, name: &str) -> &'a str {
    task.get(name).map_or("", String::as_str)
}

pub fn is_under_way(task: &Task) -> bool {
    !["completed", "success", "failed", "canceled", "cancelled"].contains(&field(task, "state"))
}

async fn tasks(link: &Link, status: &Cmd) -> Result<Vec<Task>, LinkError> {
    let reply = link
        .run_all(vec![status.clone()])
        .await?
        .pop()
        .unwrap_or_default();
    Ok(list(&reply).iter().map(pairs).collect())
}

async fn info(link: &Link, section: &str) -> Result<Info, LinkError> {
    let reply = link.run_all(vec![command(["INFO", section])]).await?.pop();
    Ok(Info::parse(&reply.unwrap_or_default()))
}

async fn overflows(link: &Link) -> Result<u64, LinkError> {
    Ok(info(link, "stats")
        .await?
        .number("client_output_buffer_limit_disconnections"))
}

pub(super) async fn run(of: &Move<'_>, login: &Replication) -> Result<(), Error> {
    let earlier = overflows(&of.source.link).await?;
    let bounds = of
        .slots
        .ranges()
        .iter()
        .flat_map(|(start, end)| [*start, *end]);
    let bounds: Vec<u16> = bounds.collect();
    let outcome = match of.source.server.version.engine {
        Engine::Redis => import(of, &bounds).await,
        Engine::Valkey => export(of, &bounds, login).await,
    };
    match outcome {
        Err(error) if !error.is_transient() => Err(error),
        Err(error) if error.to_string().contains("OOM") => Err(of.full(&error.to_string())),
        Err(error) if overflows(&of.source.link).await? > earlier => {
            Err(Error::OutputBufferOverflowed(Box::new(error)))
        }
        outcome => outcome,
    }
}

async fn import(of: &Move<'_>, bounds: &[u16]) -> Result<(), Error> {
    let link = &of.target.link;
    let mut begin = command(["CLUSTER", "MIGRATION", "IMPORT"]);
    begin.arg(bounds);
    let id = text(&link.run(begin).await?);
    let status = command(["CLUSTER", "MIGRATION", "STATUS", "ID", &id]);
    let outcome = await_task(of, link, &status, |_| true).await;
    if outcome.is_err() {
        // The server would try a failed import again behind our back.
        let _ = link
            .run(command(["CLUSTER", "MIGRATION", "CANCEL", "ID", &id]))
            .await;
    }
    outcome
}

async fn export(of: &Move<'_>, bounds: &[u16], login: &Replication) -> Result<(), Error> {
    let (source, target) = (&of.source.link, &of.target.link);
    // Valkey's source logs in as its shard's replication user. That user may write here, and still not replicate.
    let guest = User::new("~* &* +@all -psync -sync").with_password(&login.password);
    let status = command(["CLUSTER", "GETSLOTMIGRATIONS"]);
    let (_, earlier, earlier_there) = tokio::try_join!(
        target.run(set_user(&login.name, &guest)),
        tasks(source, &status),
        tasks(target, &status)
    )?;
    let is_new = |task: &Task| {
        earlier
            .iter()
            .chain(&earlier_there)
            .all(|old| old.get("name") != task.get("name"))
    };
    let mut begin = command(["CLUSTER", "MIGRATESLOTS", "SLOTSRANGE"]);
    begin.arg(bounds).arg(&["NODE", of.target.id()]);
    source.run(begin).await?;
    let mut outcome = await_task(of, source, &status, is_new).await;
    if outcome.is_err() {
        let _ = source
            .run(command(["CLUSTER", "CANCELSLOTMIGRATIONS"]))
            .await;
    }
    // The source knows only that the connection is lost.
    if outcome.as_ref().is_err_and(Error::is_transient)
        && let Some(task) = tasks(target, &status).await?.into_iter().find(is_new)
    {
        outcome = outcome.map_err(|error| Error::ExportFailed {
            error: Box::new(error),
            message: field(&task, "message").to_owned(),
        });
    }
    target.run(command(["ACL", "DELUSER", &login.name])).await?;
    outcome
}

/// Watches the target's memory too, since an import does not stop at `maxmemory`.
async fn await_task(
    of: &Move<'_>,
    link: &Link,
    status: &Cmd,
    is_ours: impl Fn(&Task) -> bool,
) -> Result<(), Error> {
    let mut evicted = None;
    loop {
        let (tasks, memory) =
            tokio::try_join!(tasks(link, status), info(&of.target.link, "default"))?;
        let task = tasks.iter().find(|task| is_ours(task));
        let task = task.ok_or(Error::MoveDropped)?;
        if ["completed", "success"].contains(&field(task, "state")) {
            return Ok(());
        }
        if !is_under_way(task) || !["", "0"].contains(&field(task, "retries")) {
            let cause = [field(task, "last_error"), field(task, "message")].concat();
            return Err(Error::MoveFailed(cause));
        }
        // A server that evicts does so before it answers, and is never seen over its limit.
        let evicts =
            *evicted.get_or_insert(memory.number("evicted_keys")) < memory.number("evicted_keys");
        let eviction = (evicts && !of.may_evict).then(|| "it has begun to evict keys".to_owned());
        if let Some(cause) = eviction.or_else(|| of.lack_of_room(&memory, MARGIN_BYTES)) {
            return Err(of.full(&cause));
        }
        tokio::time::sleep(POLL).await;
    }
}
