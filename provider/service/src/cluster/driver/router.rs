//! Sorts the keys of one RDB file into batches for the shards that own them.

use std::io;
use std::sync::Arc;

use rediskube_backup::rdb::Sink;
use rediskube_model::slots::{SLOT_COUNT, Slots};
use rediskube_redis::load::{Batch, Places};
use tokio::sync::mpsc::Sender;

/// The place of a file that a shard has all of.
const WHOLE: u64 = u64::MAX;
/// For all the batches that are being filled, are waiting or are on their way.
const BATCHES_BYTES: usize = 4 << 20;
const QUEUED_BATCHES: usize = 4;

/// The shards of one load.
pub struct Routes {
    pub shards: Vec<Route>,
    pub lanes: usize,
}

pub struct Route {
    pub slots: Slots,
    /// What its bookmark said at the start.
    pub places: Places,
    pub batches: Sender<Batch>,
}

pub struct Router {
    routes: Arc<Routes>,
    file: usize,
    /// By slot: the shard that gets the file's keys.
    owners: Vec<Option<usize>>,
    batches: Vec<Batch>,
    batch_bytes: usize,
    /// How many keys have begun.
    keys: u64,
    /// The shard and the database of the last of them.
    current: (usize, u32),
}

impl Routes {
    pub fn lack(&self, file: usize) -> bool {
        self.shards.iter().any(|it| it.place(file) != WHOLE)
    }
}

impl Route {
    fn place(&self, file: usize) -> u64 {
        self.places.get(&file).copied().unwrap_or(0)
    }
}

impl Router {
    /// Only the file's keys in `slots` are loaded.
    pub fn new(routes: Arc<Routes>, file: usize, slots: &Slots) -> Self {
        let mut owners = vec![None; SLOT_COUNT];
        for (index, route) in routes.shards.iter().enumerate() {
            for slot in route.slots.intersection(slots).iter() {
                owners[usize::from(slot)] = Some(index);
            }
        }
        let batches = routes.shards.len() * (routes.lanes + QUEUED_BATCHES);
        Self {
            batches: routes.shards.iter().map(|_| Batch::default()).collect(),
            batch_bytes: (BATCHES_BYTES / batches.max(1)).clamp(16 << 10, 240 << 10),
            routes,
            file,
            owners,
            keys: 0,
            current: (0, 0),
        }
    }

    /// Once the file has been read to its end.
    pub fn finish(mut self) -> io::Result<()> {
        (0..self.batches.len()).try_for_each(|shard| self.send(shard, WHOLE))
    }

    fn send(&mut self, shard: usize, place: u64) -> io::Result<()> {
        let mut batch = std::mem::take(&mut self.batches[shard]);
        batch.place = Some((
            self.file,
            place.max(self.routes.shards[shard].place(self.file)),
        ));
        let sent = self.routes.shards[shard].batches.blocking_send(batch);
        sent.map_err(|_| io::Error::other(rediskube_backup::Error::Stopped))
    }
}

impl Sink for Router {
    fn library(&mut self, code: &[u8]) -> io::Result<()> {
        for shard in 0..self.batches.len() {
            self.batches[shard].push(&[b"FUNCTION", b"LOAD", b"REPLACE", code]);
            if self.batches[shard].bytes().len() >= self.batch_bytes {
                self.send(shard, self.keys)?;
            }
        }
        Ok(())
    }

    fn key(&mut self, database: u32, _: &[u8], slot: u16) -> io::Result<bool> {
        self.keys += 1;
        let owner = self.owners.get(usize::from(slot)).copied().flatten();
        let shard = owner.filter(|it| self.keys > self.routes.shards[*it].place(self.file));
        self.current = (shard.unwrap_or_default(), database);
        Ok(shard.is_some())
    }

    fn command(&mut self, words: &[&[u8]]) -> io::Result<()> {
        let (shard, database) = self.current;
        let batch = &mut self.batches[shard];
        batch.select(database);
        batch.push(words);
        if let [b"UNLINK", name] = words {
            batch.split_keys.push((database, name.to_vec()));
        }
        if batch.bytes().len() < self.batch_bytes {
            return Ok(());
        }
        // The key may have more pieces to come, so a resumed restore starts it again.
        self.send(shard, self.keys - 1)
    }
}
