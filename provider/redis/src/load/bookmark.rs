//! How far a restore has got in one shard.
//!
//! The bookmark is a key of that shard, written after the keys that it counts. Replicas and files
//! keep that order, so a failover or a crash that loses keys sets the bookmark back with them.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use rediskube_model::memory::evicts;
use rediskube_model::observed::Server;
use rediskube_model::slots::{Slots, tag_for};

use super::Batch;
use crate::inspect::Info;
use crate::link::{Link, LinkError, command, pairs};

const IDENTITY_FIELD: &str = "restore";
/// The run of the server that wrote the bookmark, and how many keys it had evicted by then.
const EVICTIONS_FIELD: &str = "evictions";
const POLL: Duration = Duration::from_millis(50);

/// For each file, how many of its keys the shard needs nothing more of.
pub type Places = BTreeMap<usize, u64>;

pub struct Bookmark {
    key: String,
    identity: String,
}

impl Bookmark {
    /// It counts only for the restore that `identity` names, and while the shard has these slots.
    pub fn new(identity: &str, slots: &Slots) -> Self {
        Self {
            key: key_in(slots.iter().next().unwrap_or_default()),
            identity: format!("{identity} {slots}"),
        }
    }

    /// Reads it or, if the shard has none of this restore or may have evicted keys since, writes a new one. With `empties` the
    /// shard then loses its keys and functions first.
    pub async fn open(
        &self,
        primary: &Link,
        server: &Server,
        empties: bool,
    ) -> Result<Places, LinkError> {
        let fields = pairs(&primary.run(command(["HGETALL", &self.key])).await?);
        let evictions = Evictions::of(primary).await?;
        // Another run of the server cannot tell what the earlier one has evicted.
        let grown = evictions.have_grown_since(fields.get(EVICTIONS_FIELD));
        let has_lost_keys = grown.unwrap_or_else(|| evicts(&server.config));
        let note = command(["HSET", &self.key, EVICTIONS_FIELD, &evictions.to_string()]);
        if fields.get(IDENTITY_FIELD) == Some(&self.identity) && !has_lost_keys {
            primary.run(note).await?;
            let places = fields
                .iter()
                .filter_map(|it| it.0.parse().ok().zip(it.1.parse().ok()));
            return Ok(places.collect());
        }
        if empties {
            empty(primary, server).await?;
        }
        let write = command(["HSET", &self.key, IDENTITY_FIELD, &self.identity]);
        primary
            .run_all(vec![command(["DEL", &self.key]), note, write])
            .await?;
        Ok(Places::new())
    }

    /// Whether the server has evicted no key since `open`. Otherwise the bookmark is removed, so that
    /// the next try starts again.
    pub(super) async fn has_lost_nothing(&self, primary: &Link) -> Result<bool, LinkError> {
        let fields = pairs(&primary.run(command(["HGETALL", &self.key])).await?);
        let then = fields.get(EVICTIONS_FIELD);
        if Evictions::of(primary).await?.have_grown_since(then) == Some(false) {
            return Ok(true);
        }
        primary
            .run(command(["DEL", &self.key]))
            .await
            .map(|_| false)
    }

    pub(super) fn advance(&self, batch: &mut Batch, places: &Places) {
        batch.select(0);
        for (file, keys) in places {
            let (file, keys) = (file.to_string(), keys.to_string());
            batch.push(&[
                b"HSET",
                self.key.as_bytes(),
                file.as_bytes(),
                keys.as_bytes(),
            ]);
        }
    }

    /// Looks in every slot, since a reshard may have brought the bookmark of another shard.
    pub async fn remove_all(
        primary: &Link,
        slots: &Slots,
        replicas: usize,
    ) -> Result<(), LinkError> {
        let commands = slots.iter().map(|slot| command(["DEL", &key_in(slot)]));
        let wait = command(["WAIT", &replicas.to_string(), "5000"]);
        primary
            .run_all(commands.chain([wait]).collect())
            .await
            .map(drop)
    }
}

struct Evictions {
    run: String,
    count: u64,
}

impl Evictions {
    async fn of(primary: &Link) -> Result<Self, LinkError> {
        let info = Info::read(primary).await?;
        Ok(Self {
            run: info.get("run_id").to_owned(),
            count: info.number("evicted_keys"),
        })
    }

    fn have_grown_since(&self, noted: Option<&String>) -> Option<bool> {
        let count = noted.and_then(|it| it.strip_prefix(&self.run)?.trim().parse().ok());
        count.map(|then| self.count > then)
    }
}

impl fmt::Display for Evictions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.run, self.count)
    }
}

fn key_in(slot: u16) -> String {
    format!("rediskube:restore:{{{}}}", tag_for(slot))
}

/// A blocking flush could outlast the node timeout, and until the other kind has ended the old keys
/// count against `maxmemory`.
async fn empty(primary: &Link, server: &Server) -> Result<(), LinkError> {
    let mut commands = vec![command(["FLUSHALL", "ASYNC"])];
    commands.extend((server.version.major >= 7).then(|| command(["FUNCTION", "FLUSH"])));
    primary.run_all(commands).await?;
    let memory = || primary.run(command(["INFO", "memory"]));
    while Info::parse(&memory().await?).number("lazyfree_pending_objects") > 0 {
        tokio::time::sleep(POLL).await;
    }
    Ok(())
}
