//! Data as applications keep it: written as commands for `redis-cli --pipe`, and read back to a digest.

use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufWriter, Write};
use std::time::{Duration, SystemTime};

use rand::rngs::Xoshiro256PlusPlus as Random;
use rand::seq::IndexedRandom;
use rand::{Rng, RngExt, SeedableRng};
use redis::{Cmd, Connection, Value};
use rediskube_model::slots::{Slots, slot_of};

/// How the names of the keys begin that the digest leaves out.
pub const CLIENT_PREFIX: &str = "client:";
const ITEMS_OF_A_COMMAND: usize = 1000;
const TIME_TO_LIVE: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Token,
    /// These have a TTL.
    Document,
    Blob,
    Hash,
    List,
    Set,
    Ranking,
    Stream,
}

/// With its name, its keys in a hundred, and the least and most of its bytes or items.
const KINDS: [(Kind, &str, u32, [usize; 2]); 8] = [
    (Kind::Token, "token", 55, [8, 120]),
    (Kind::Document, "document", 25, [200, 4000]),
    (Kind::Blob, "blob", 1, [2000, 32_000]),
    (Kind::Hash, "hash", 10, [4, 40]),
    (Kind::List, "list", 3, [3, 200]),
    (Kind::Set, "set", 3, [3, 200]),
    (Kind::Ranking, "ranking", 2, [3, 200]),
    (Kind::Stream, "stream", 1, [2, 20]),
];
/// Each of these has one key with a hundredth of all bytes.
const BIG: [Kind; 5] = [
    Kind::Document,
    Kind::Hash,
    Kind::List,
    Kind::Set,
    Kind::Ranking,
];

/// A string is one item of one word, a hash's item is a field and its value, and so on.
type Item = Vec<Vec<u8>>;

impl Kind {
    fn name(self) -> &'static str {
        KINDS.iter().find(|it| it.0 == self).unwrap().1
    }

    fn of(key: &str) -> Self {
        let kind = KINDS.iter().find(|it| key.starts_with(it.1));
        kind.unwrap_or_else(|| panic!("the stray key {key}")).0
    }

    fn is_string(self) -> bool {
        matches!(self, Self::Token | Self::Document | Self::Blob)
    }

    fn words_of_an_item(self) -> usize {
        match self {
            Self::Hash | Self::Ranking => 2,
            Self::Stream => 3,
            _ => 1,
        }
    }

    fn read(self, key: &str) -> Cmd {
        let (verb, rest): (_, &[&str]) = match self {
            Self::Token | Self::Document | Self::Blob => ("GET", &[]),
            Self::Hash => ("HGETALL", &[]),
            Self::List => ("LRANGE", &["0", "-1"]),
            Self::Set => ("SMEMBERS", &[]),
            Self::Ranking => ("ZRANGE", &["0", "-1", "WITHSCORES"]),
            Self::Stream => ("XRANGE", &["-", "+"]),
        };
        let mut read = redis::cmd(verb);
        read.arg(key).arg(rest);
        read
    }

    /// The command that writes items, and how many it takes at a time.
    fn verb(self) -> (&'static str, usize) {
        match self {
            Self::Token | Self::Document | Self::Blob => ("SET", 1),
            Self::Hash => ("HSET", ITEMS_OF_A_COMMAND),
            Self::List => ("RPUSH", ITEMS_OF_A_COMMAND),
            Self::Set => ("SADD", ITEMS_OF_A_COMMAND),
            Self::Ranking => ("ZADD", ITEMS_OF_A_COMMAND),
            Self::Stream => ("XADD", 1),
        }
    }
}

struct Entry {
    kind: Kind,
    key: String,
    items: Vec<Item>,
    /// In milliseconds of Unix time.
    expires_at: Option<u64>,
}

impl Entry {
    fn write(&self, output: &mut impl Write) {
        let (verb, at_a_time) = self.kind.verb();
        for items in self.items.chunks(at_a_time) {
            let mut command = redis::cmd(verb);
            command.arg(&self.key);
            for item in items {
                match self.kind {
                    // It is read with the score last.
                    Kind::Ranking => command.arg(&item[1]).arg(&item[0]),
                    _ => command.arg(item),
                };
            }
            command.arg(self.expires_at.map(|deadline| ("PXAT", deadline)));
            output.write_all(&command.get_packed_command()).unwrap();
        }
    }
}

/// It does not depend on the order of the keys, or on that of any items but a list's.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Digest {
    pub keys: usize,
    /// Of names and values.
    pub bytes: usize,
    sum: u64,
}

impl Digest {
    fn add(&mut self, entry: &Entry) {
        let mut of_key = DefaultHasher::new();
        (&entry.key, entry.expires_at).hash(&mut of_key);
        for (index, item) in entry.items.iter().enumerate() {
            let mut of_item = of_key.clone();
            (item, (entry.kind == Kind::List).then_some(index)).hash(&mut of_item);
            self.sum = self.sum.wrapping_add(of_item.finish());
            self.bytes += item.iter().map(Vec::len).sum::<usize>();
        }
        self.keys += 1;
        self.bytes += entry.key.len();
    }
}

/// Values are cut from two pools, which is far quicker than making each up.
struct Source {
    random: Random,
    text: Vec<u8>,
    noise: Vec<u8>,
}

impl Source {
    fn new(pool_bytes: usize) -> Self {
        let mut random = Random::seed_from_u64(1);
        let (mut text, mut noise) = (Vec::new(), vec![0; pool_bytes]);
        random.fill_bytes(&mut noise);
        while text.len() < pool_bytes {
            let (id, user, cents): (u64, u32, u16) = random.random();
            let state = ["paid", "shipped", "returned"][usize::from(cents) % 3];
            write!(
                text,
                r#"{{"id":"{id:016x}","user":{user},"state":"{state}","cents":{cents}}},"#
            )
            .unwrap();
        }
        Self {
            random,
            text,
            noise,
        }
    }

    /// Small ones are the more common.
    fn size(&mut self, range: [usize; 2]) -> usize {
        let [least, most] = range.map(|it| (it as f64).ln());
        self.random.random_range(least..most).exp() as usize
    }

    fn cut(&mut self, kind: Kind, length: usize) -> Vec<u8> {
        let pool = match kind {
            Kind::Blob => &self.noise,
            _ => &self.text,
        };
        let start = self.random.random_range(0..=pool.len() - length);
        pool[start..][..length].to_vec()
    }

    fn item(&mut self, kind: Kind, index: usize) -> Item {
        let length = self.random.random_range(8..100);
        let number: u32 = self.random.random();
        let member = || format!("user:{number}:{index}").into_bytes();
        match kind {
            Kind::Hash => vec![format!("field{index}").into(), self.cut(kind, length)],
            Kind::Set => vec![member()],
            Kind::Ranking => vec![member(), (number % 100_000).to_string().into()],
            Kind::Stream => vec![
                format!("{}-0", index + 1).into(),
                "event".into(),
                self.cut(kind, length),
            ],
            _ => vec![self.cut(kind, length)],
        }
    }

    fn ordinary(&mut self) -> (Kind, Vec<Item>) {
        let (kind, .., range) = *KINDS.choose_weighted(&mut self.random, |it| it.2).unwrap();
        let size = self.size(range);
        let items = match kind.is_string() {
            true => vec![vec![self.cut(kind, size)]],
            false => (0..size).map(|index| self.item(kind, index)).collect(),
        };
        (kind, items)
    }

    fn big(&mut self, kind: Kind, bytes: usize) -> (Kind, Vec<Item>) {
        if kind.is_string() {
            return (kind, vec![vec![self.cut(kind, bytes)]]);
        }
        let (mut items, mut left) = (Vec::new(), bytes);
        while left > 0 {
            let item = self.item(kind, items.len());
            left = left.saturating_sub(item.iter().map(Vec::len).sum());
            items.push(item);
        }
        (kind, items)
    }
}

/// Writes each shard's commands to its file, and returns what each shard holds after them.
pub fn generate(bytes: usize, shards: &[(Slots, &File)]) -> Vec<Digest> {
    // With 2 GB the pools are so much longer than a compressor's window that it finds few repeats.
    let mut source = Source::new((bytes / 32).max(1 << 20));
    let mut outputs: Vec<_> = shards.iter().map(|it| BufWriter::new(it.1)).collect();
    let mut digests = vec![Digest::default(); shards.len()];
    let deadline = (SystemTime::UNIX_EPOCH.elapsed().unwrap() + TIME_TO_LIVE).as_millis() as u64;
    let mut number = 0;
    while digests.iter().map(|it| it.bytes).sum::<usize>() < bytes {
        let (kind, items) = match BIG.get(number) {
            Some(kind) => source.big(*kind, bytes / 100),
            None => source.ordinary(),
        };
        let entry = Entry {
            kind,
            key: format!("{}:{number}", kind.name()),
            items,
            expires_at: (kind == Kind::Document).then_some(deadline + number as u64),
        };
        let slot = slot_of(entry.key.as_bytes());
        let shard = shards.iter().position(|it| it.0.contains(slot)).unwrap();
        entry.write(&mut outputs[shard]);
        digests[shard].add(&entry);
        number += 1;
    }
    outputs.iter_mut().for_each(|it| it.flush().unwrap());
    digests
}

/// Reads every value and TTL of one server.
pub fn read(server: &mut Connection) -> Digest {
    let (mut digest, mut cursor) = (Digest::default(), 0);
    loop {
        let mut scan = redis::cmd("SCAN");
        let scan = scan.arg(cursor).arg("COUNT").arg(1000);
        let (next, mut keys): (u64, Vec<String>) = scan.query(server).unwrap();
        keys.retain(|key| !key.starts_with(CLIENT_PREFIX));
        for entry in read_entries(server, keys) {
            digest.add(&entry);
        }
        match next {
            0 => return digest,
            _ => cursor = next,
        }
    }
}

fn read_entries(server: &mut Connection, keys: Vec<String>) -> Vec<Entry> {
    if keys.is_empty() {
        return Vec::new();
    }
    let mut reads = redis::pipe();
    for key in &keys {
        reads.add_command(Kind::of(key).read(key));
        reads.cmd("PEXPIRETIME").arg(key);
    }
    let mut replies = reads.query::<Vec<Value>>(server).unwrap().into_iter();
    let entry = |key: String| {
        let (kind, mut words) = (Kind::of(&key), Vec::new());
        flatten(replies.next().unwrap(), &mut words);
        let deadline: i64 = redis::from_redis_value(replies.next().unwrap()).unwrap();
        let items = words.chunks(kind.words_of_an_item());
        Entry {
            kind,
            key,
            items: items.map(<[_]>::to_vec).collect(),
            expires_at: deadline.try_into().ok(),
        }
    };
    keys.into_iter().map(entry).collect()
}

fn flatten(reply: Value, words: &mut Vec<Vec<u8>>) {
    match reply {
        Value::BulkString(word) => words.push(word),
        Value::Array(parts) => parts.into_iter().for_each(|part| flatten(part, words)),
        other => panic!("the unexpected reply {other:?}"),
    }
}
