//! Starts the snapshots of all shards so that together they hold one moment.
//!
//! Writes are paused while the snapshots start. That the cut is consistent does not rest on the
//! pause or on a clock: once all have started, each primary must still be at its snapshot's offset.

use std::time::{Duration, Instant};

use futures::future::{join_all, try_join_all};
use redis::Value;
use rediskube_model::observed::Server;

use crate::cluster::read_table;
use crate::inspect::Info;
use crate::link::{Link, LinkError, QUICK, command};
use crate::migrate::is_stopping_else_held;
use crate::snapshot::{Position, Snapshot};
use crate::{Error, configure};

/// The servers end the pause by themselves after this long.
pub const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// A paused primary still pings its replicas. No write is as short.
const PING_BYTES: u64 = 14;
const POLL: Duration = Duration::from_millis(100);
/// With these a server streams its snapshot at once, and writes none to its volume.
const STREAMING: [(&str, &str); 2] = [
    ("repl-diskless-sync", "yes"),
    ("repl-diskless-sync-delay", "0"),
];

pub struct Shard<'a> {
    pub primary: Link,
    pub primary_server: &'a Server,
    /// The member that gives the snapshot, which may be the primary.
    pub source: Link,
    pub source_server: &'a Server,
}

/// Whether each source is free to fork, and had within a moment all that its primary had.
pub async fn are_ready(shards: &[Shard<'_>]) -> Result<bool, LinkError> {
    let ready = shards.iter().map(|shard| async move {
        let (wanted, begun) = (position(&shard.primary).await?.offset, Instant::now());
        loop {
            let info = Info::read(&shard.source).await?;
            if info.offset() >= wanted || begun.elapsed() > LONGEST_PAUSE / 2 {
                return Ok::<_, LinkError>(info.offset() >= wanted && !info.is_saving());
            }
            tokio::time::sleep(POLL / 10).await;
        }
    });
    Ok(try_join_all(ready).await?.into_iter().all(|it| it))
}

/// Gives how long writes were paused. `client_name` is what the primaries' links are called at other times.
pub async fn cut(
    shards: &[Shard<'_>],
    snapshots: &mut [Snapshot],
    client_name: &str,
) -> Result<Duration, Error> {
    let outcome = async {
        try_join_all(shards.iter().map(|it| it.set_streaming(true))).await?;
        match (shards, &mut *snapshots) {
            ([shard], [snapshot]) => shard.start_alone(snapshot).await,
            _ => start_together(shards, snapshots).await,
        }
    };
    let outcome = outcome.await;
    // A setting that stays changed is drift, which the next apply repairs.
    let rename = command(["CLIENT", "SETNAME", client_name]);
    let undo = shards.iter().map(|shard| async {
        tokio::join!(
            shard.set_streaming(false),
            shard.primary.run(rename.clone())
        )
    });
    join_all(undo).await;
    outcome
}

async fn start_together(
    shards: &[Shard<'_>],
    snapshots: &mut [Snapshot],
) -> Result<Duration, Error> {
    // A primary that hands over pauses writes too, and we must not end that pause.
    try_join_all(shards.iter().map(Shard::hold)).await?;
    let begun = Instant::now();
    let starts = (shards.iter().zip(snapshots)).map(|(shard, it)| shard.start_paused(it));
    // On a slow link the pause ends first, and the cut still holds if nobody writes.
    let started = tokio::time::timeout(QUICK, try_join_all(starts)).await;
    let ended = join_all(shards.iter().map(Shard::unpause)).await;
    let pause = begun.elapsed().min(LONGEST_PAUSE);
    let started = started.map_err(|_| Error::CutTookTooLong(QUICK))??;
    for ((shard, taken), now) in shards.iter().zip(started).zip(ended) {
        let now = now?;
        let unwritten = now.offset.checked_sub(taken.offset);
        if now.history != taken.history || unwritten.is_none_or(|it| it > PING_BYTES) {
            return Err(Error::WrittenDuringCut);
        }
        shard.check_slots().await?;
    }
    Ok(pause)
}

impl Shard<'_> {
    /// One snapshot is one moment with no pause.
    async fn start_alone(&self, snapshot: &mut Snapshot) -> Result<Duration, Error> {
        let started = tokio::time::timeout(QUICK, snapshot.start()).await;
        let taken = started.map_err(|_| Error::CutTookTooLong(QUICK))??;
        if position(&self.primary).await?.history != taken.history {
            return Err(Error::FailoverDuringCut);
        }
        self.check_slots().await?;
        Ok(Duration::ZERO)
    }

    async fn hold(&self) -> Result<(), Error> {
        match is_stopping_else_held(&self.primary).await {
            Ok(true) => Err(Error::FailoverDuringCut),
            // An original server may lack these commands, and has none of our scripts.
            Ok(false) | Err(LinkError::Refused(_)) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    async fn start_paused(&self, snapshot: &mut Snapshot) -> Result<Position, Error> {
        let length = LONGEST_PAUSE.as_millis().to_string();
        let pause = command(["CLIENT", "PAUSE", &length, "WRITE"]);
        let replies = self.primary.run_all(vec![pause, replication()]).await?;
        let wanted = position_in(replies.last())?.offset;
        while Info::parse(&self.source.run(replication()).await?).offset() < wanted {}
        Ok(snapshot.start().await?)
    }

    /// Gives where the primary was at the end of the pause.
    async fn unpause(&self) -> Result<Position, LinkError> {
        let replies = self
            .primary
            .batch([replication(), command(["CLIENT", "UNPAUSE"])]);
        position_in(replies.await?.first().and_then(|it| it.as_ref().ok()))
    }

    /// Someone may have begun to move slots by hand since the shards were observed.
    async fn check_slots(&self) -> Result<(), Error> {
        let expected = &self.primary_server.table.myself.slots;
        if expected.is_empty() {
            return Ok(());
        }
        let table = read_table(&self.primary).await?;
        let are_at_rest = table.open.is_empty() && table.myself.slots == *expected;
        are_at_rest.then_some(()).ok_or(Error::SlotsMovedDuringCut)
    }

    async fn set_streaming(&self, is_on: bool) -> Result<(), Error> {
        let changes = STREAMING.iter().filter_map(|(key, wanted)| {
            let usual = self
                .source_server
                .config
                .get(*key)
                .filter(|it| it != wanted)?;
            let value = if is_on { wanted } else { usual.as_str() };
            Some((key.to_string(), value.to_owned()))
        });
        configure(&self.source, &Vec::from_iter(changes)).await
    }
}

fn replication() -> redis::Cmd {
    command(["INFO", "replication"])
}

async fn position(primary: &Link) -> Result<Position, LinkError> {
    position_in(Some(&primary.run(replication()).await?))
}

fn position_in(reply: Option<&Value>) -> Result<Position, LinkError> {
    let info = Info::parse(reply.unwrap_or(&Value::Nil));
    if info.get("role") != "master" {
        return Err(LinkError::Broken("a primary has lost its role".into()));
    }
    Ok(Position {
        history: info.get("master_replid").to_owned(),
        offset: info.offset(),
    })
}
