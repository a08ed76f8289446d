//! Sends a restore's commands to one primary, and keeps its place there.

mod batch;
mod bookmark;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::mpsc;

use crate::Error;
use crate::link::{Link, LinkError, command, list, pairs};
use crate::raw::{Raw, Replies, within};
pub use batch::Batch;
pub use bookmark::{Bookmark, Places};

const BATCH_DEADLINE: Duration = Duration::from_secs(180);
/// How far the replicas may fall behind, which bounds the primary's buffer for them.
const UNREPLICATED_BYTES: usize = 4 << 20;
const REPLICA_WAIT_MS: &[u8] = b"30000";
/// How the refusals start that a failover, a restart or a replica's absence causes.
const PASSING: [&str; 9] = [
    "ASK",
    "BUSY",
    "CLUSTERDOWN",
    "LOADING",
    "MOVED",
    "NOREPLICAS",
    "READONLY",
    "TRYAGAIN",
    "UNBLOCKED",
];

pub struct Load<'a> {
    pub primary: Link,
    pub bookmark: &'a Bookmark,
    /// How many replicas must have each write.
    pub replicas: usize,
    pub may_evict: bool,
}

/// A batch on its way, and whether it ends by waiting for the replicas.
type Sent = (Arc<Batch>, bool);

impl Load<'_> {
    /// Returns when `batches` has ended, and the primary and its replicas have all that was in it.
    pub async fn run(&self, raw: Raw, batches: mpsc::Receiver<Batch>) -> Result<(), Error> {
        let mut split_keys = Vec::new();
        self.send_all(raw, batches, &mut split_keys).await?;
        if self.bookmark.has_lost_nothing(&self.primary).await? {
            return Ok(());
        } else if !self.may_evict {
            return Err(Error::FullDuringRestore);
        }
        // A key that was evicted between two of its pieces would have a wrong value.
        let select = |database: u32| command(["SELECT", &database.to_string()]);
        let removals = (split_keys.iter())
            .flat_map(|(database, name)| [select(*database), command([&b"UNLINK"[..], name])]);
        self.primary
            .run_all(removals.chain([select(0)]).collect())
            .await?;
        Ok(())
    }

    async fn send_all(
        &self,
        raw: Raw,
        mut batches: mpsc::Receiver<Batch>,
        split_keys: &mut Vec<(u32, Vec<u8>)>,
    ) -> Result<(), Error> {
        let Raw {
            mut replies,
            mut requests,
        } = raw;
        // The bookmark may only pass what has been answered, since a command can fail by itself.
        let answered = Mutex::new(Places::new());
        let places = || answered.lock().unwrap_or_else(PoisonError::into_inner);
        let (sent, mut due) = mpsc::channel::<Sent>(1);
        let send = async {
            let (sent, mut unreplicated) = (sent, 0);
            while let Some(mut batch) = batches.recv().await {
                split_keys.append(&mut batch.split_keys);
                unreplicated += batch.bytes().len();
                let waits = unreplicated >= UNREPLICATED_BYTES;
                if waits {
                    self.checkpoint(&mut batch, &std::mem::take(&mut *places()));
                    unreplicated = 0;
                }
                let batch = Arc::new(batch);
                if sent.send((batch.clone(), waits)).await.is_ok() {
                    within(BATCH_DEADLINE, requests.send(batch.bytes())).await?;
                }
            }
            Ok(())
        };
        let receive = async {
            while let Some((batch, waits)) = due.recv().await {
                within(BATCH_DEADLINE, self.answers(&mut replies, &batch, waits)).await?;
                places().extend(batch.place);
            }
            Ok::<(), Error>(())
        };
        tokio::try_join!(receive, send)?;
        let mut last = Batch::default();
        self.checkpoint(&mut last, &places());
        within(BATCH_DEADLINE, requests.send(last.bytes())).await?;
        within(BATCH_DEADLINE, self.answers(&mut replies, &last, true)).await?;
        // It is refused before Redis 7.2, and without an append-only file.
        match (Raw { replies, requests })
            .run(&["WAITAOF", "1", "0", "3000"])
            .await
        {
            Ok(()) | Err(LinkError::Refused(_)) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    fn checkpoint(&self, batch: &mut Batch, places: &Places) {
        self.bookmark.advance(batch, places);
        batch.push(&[
            b"WAIT",
            self.replicas.to_string().as_bytes(),
            REPLICA_WAIT_MS,
        ]);
    }

    async fn answers(
        &self,
        replies: &mut Replies,
        batch: &Batch,
        waits: bool,
    ) -> Result<(), Error> {
        let mut last = None;
        for index in 0..batch.commands() {
            last = replies
                .skip()
                .await
                .map_err(|it| refusal(it, batch, index))?;
        }
        if waits && last.unwrap_or(0) < self.replicas as u64 {
            return Err(Error::TargetReplicaIsBehind);
        }
        Ok(())
    }
}

fn refusal(error: LinkError, batch: &Batch, index: usize) -> Error {
    match error {
        LinkError::Refused(cause) if cause.starts_with("OOM") => Error::FullDuringRestore,
        LinkError::Refused(cause) if !PASSING.iter().any(|it| cause.starts_with(it)) => {
            let command = batch.describe(index);
            Error::LoadRefused { command, cause }
        }
        other => other.into(),
    }
}

/// The modules that a server has loaded, each with its version.
pub async fn modules(link: &Link) -> Result<BTreeMap<String, String>, LinkError> {
    let reply = link.run(command(["MODULE", "LIST"])).await?;
    let modules = list(&reply).iter().map(pairs);
    Ok(modules
        .filter_map(|mut it| it.remove("name").zip(it.remove("ver")))
        .collect())
}
