//! The keys: putting the old data in place, reading everything back, and tidying up between rounds.

use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use redis::{Cmd, Connection, from_redis_value};
use rediskube_acceptance::eventually;

use crate::ballast;
use crate::check::{self, Keys, Stored, Value};
use crate::route::{Access, Router, command, transaction};
use crate::shape::Shape;

const BIG_KEY: &str = "big";
const BIG_KEY_FIELDS: usize = 30_000;
const FILL_BIG_KEY: &str = "for i = 1, tonumber(ARGV[1]) do \
    redis.call('HSET', KEYS[1], i, redis.sha1hex(i)) end";
/// On the server, since the client would take longer to parse the hash than a round may spend.
const DIGEST_BIG_KEY: &str = "local all, right = redis.call('HGETALL', KEYS[1]), 0 \
    for i = 1, #all, 2 do if all[i + 1] == redis.sha1hex(all[i]) then right = right + 1 end end \
    return right .. ' of ' .. #all / 2";
const DIGEST_TEXT: &str = "return redis.sha1hex(redis.call('GET', KEYS[1]))";
const LIBRARY: &str = "#!lua name=soak\n\
    redis.register_function('soak_echo', function(_, words) return words[1] end)";
const COUNTERS_START_AT: u64 = 1_000_000;
const OLD_ITEMS: u64 = 5;
/// A longer list loses its middle between rounds, so that reading stays cheap.
const LONGEST_LIST: usize = 50;
const SPOILED_KEYS: usize = 20;
const TIME_TO_LIVE: Duration = Duration::from_secs(30 * 24 * 3600);

/// It shows in the key's name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Only ever appended to.
    List,
    /// Appended to and deleted.
    Queue,
    Counter,
    Text,
}

impl Kind {
    const ALL: [Self; 4] = [Self::List, Self::Queue, Self::Counter, Self::Text];

    fn word_and_count(self) -> (&'static str, usize) {
        match self {
            Self::List => ("list", 100),
            Self::Queue => ("queue", 30),
            Self::Counter => ("counter", 30),
            Self::Text => ("text", 1200),
        }
    }

    /// Every fifth shares one slot. No name is the start of another.
    pub fn keys(self) -> impl Iterator<Item = String> {
        let (word, count) = self.word_and_count();
        (0..count).map(move |number| {
            let tag = if number % 5 == 0 { "{hot}" } else { "" };
            format!("{word}:{tag}{number:04}")
        })
    }

    fn of(key: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|kind| key.starts_with(kind.word_and_count().0))
    }
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .map_or(0, |time| time.as_secs())
}

/// Fills a new cluster, and returns what it holds.
pub fn seed(access: &Access, replicas: usize) -> Keys {
    let mut keys = Keys::new();
    for kind in Kind::ALL {
        for (number, key) in kind.keys().enumerate() {
            let value = match kind {
                Kind::List | Kind::Queue => Value::List((1..=OLD_ITEMS).collect()),
                Kind::Counter => Value::Counter(COUNTERS_START_AT),
                Kind::Text => Value::Fixed(key.repeat(8)),
            };
            let expires = kind == Kind::Text && number % 3 == 0;
            let expires_at = expires.then(|| now() + TIME_TO_LIVE.as_secs());
            keys.insert(key, Stored { value, expires_at });
        }
    }
    let mut router = Router::new(access);
    for (key, stored) in &keys {
        write(&mut router, key, &replace(key, Some(stored)), replicas);
    }
    let fill = command("EVAL", (FILL_BIG_KEY, 1, BIG_KEY, BIG_KEY_FIELDS));
    write(&mut router, BIG_KEY, &[fill], replicas);
    let value = Value::Fixed(format!("{BIG_KEY_FIELDS} of {BIG_KEY_FIELDS}"));
    keys.insert(
        BIG_KEY.into(),
        Stored {
            value,
            expires_at: None,
        },
    );
    keys
}

pub fn load_functions(access: &Access, replicas: usize) {
    eventually("every shard to take the functions", || {
        for host in access.primaries()? {
            let mut server = access.connect(&host)?;
            command("FUNCTION", ("LOAD", "REPLACE", LIBRARY)).exec(&mut server)?;
            let reached: usize = command("WAIT", (replicas, 1000)).query(&mut server)?;
            ensure!(reached >= replicas, "{host} has {reached} replicas");
        }
        Ok(())
    });
}

pub fn primaries_without_functions(access: &Access) -> Vec<String> {
    eventually("every shard to answer a call", || -> Result<_> {
        let mut lacking = Vec::new();
        for host in access.primaries()? {
            let call = command("FCALL", ("soak_echo", 0, "echo"));
            match call.query::<String>(&mut access.connect(&host)?) {
                Ok(reply) => ensure!(reply == "echo", "{host} answers {reply}"),
                Err(error) if error.to_string().contains("not found") => lacking.push(host),
                Err(error) => return Err(error.into()),
            }
        }
        Ok(lacking)
    })
}

/// Every key of every primary.
pub fn read(access: &Access) -> Keys {
    eventually("all keys to be read", || -> Result<_> {
        let mut keys = Keys::new();
        for host in access.primaries()? {
            keys.extend(read_primary(&mut access.connect(&host)?)?);
        }
        Ok(keys)
    })
}

fn read_primary(server: &mut Connection) -> Result<Keys> {
    let names: Vec<String> = command("KEYS", "*").query(server)?;
    let mut reads = redis::pipe();
    for name in &names {
        let key = check::original(name).unwrap_or(name);
        reads.add_command(match Kind::of(key) {
            Some(Kind::List | Kind::Queue) => command("LRANGE", (name, 0, -1)),
            Some(Kind::Counter | Kind::Text) => command("GET", name),
            None if key == BIG_KEY => command("EVAL", (DIGEST_BIG_KEY, 1, name)),
            None if key.starts_with(ballast::PREFIX) => command("EVAL", (DIGEST_TEXT, 1, name)),
            None => command("TYPE", name),
        });
        reads.add_command(command("TTL", name));
    }
    reads.add_command(command("INFO", "replication"));
    let mut replies: Vec<redis::Value> = reads.query(server)?;
    let info: String = from_redis_value(replies.pop().unwrap_or_default())?;
    ensure!(info.contains("role:master"), "it no longer leads");
    let mut replies = replies.into_iter();
    let mut next = || replies.next().unwrap_or_default();
    let mut keys = Keys::new();
    for name in names {
        let value = match Kind::of(check::original(&name).unwrap_or(&name)) {
            Some(Kind::List | Kind::Queue) => Value::List(from_redis_value(next())?),
            Some(Kind::Counter) => Value::Counter(from_redis_value(next())?),
            Some(Kind::Text) | None => Value::Fixed(from_redis_value(next())?),
        };
        let seconds_left: i64 = from_redis_value(next())?;
        let expires_at = u64::try_from(seconds_left).ok().map(|left| now() + left);
        keys.insert(name, Stored { value, expires_at });
    }
    Ok(keys)
}

/// Stores the merged keys in place of those found, with long lists cut. Returns what is there then.
pub fn tidy(access: &Access, found: &Keys, mut merged: Keys, replicas: usize) -> Keys {
    let mut router = Router::new(access);
    for (key, stored) in &mut merged {
        if let Value::List(items) = &mut stored.value
            && items.len() > LONGEST_LIST
        {
            items.drain(OLD_ITEMS as usize..items.len() - OLD_ITEMS as usize);
        }
        if found.get(key) != Some(stored) {
            write(&mut router, key, &replace(key, Some(stored)), replicas);
        }
    }
    for key in found.keys().filter(|key| !merged.contains_key(*key)) {
        write(&mut router, key, &replace(key, None), replicas);
    }
    merged
}

/// Leaves a restore something of each sort to undo: changed values and TTLs, and lost and stray keys.
pub fn spoil(access: &Access, shape: Shape) {
    let mut router = Router::new(access);
    let strays = (0..SPOILED_KEYS).map(|number| format!("stray:{number}"));
    for key in Kind::Text.keys().take(SPOILED_KEYS).chain(strays) {
        let set = command("SET", (&key, "spoiled"));
        write(&mut router, &key, &[set], shape.replicas);
    }
    write(
        &mut router,
        BIG_KEY,
        &replace(BIG_KEY, None),
        shape.replicas,
    );
    if shape.image.has_functions() {
        eventually("every shard to drop the functions", || -> Result<_> {
            for host in access.primaries()? {
                command("FUNCTION", "FLUSH").exec(&mut access.connect(&host)?)?;
            }
            Ok(())
        });
    }
}

fn replace(key: &str, stored: Option<&Stored>) -> Vec<Cmd> {
    let fill = stored.map(|stored| match &stored.value {
        Value::List(items) => command("RPUSH", (key, items)),
        Value::Counter(count) => command("SET", (key, count)),
        Value::Fixed(text) => command("SET", (key, text)),
    });
    let deadline = stored.and_then(|stored| stored.expires_at);
    let expire = deadline.map(|deadline| command("EXPIREAT", (key, deadline)));
    transaction([command("DEL", key)].into_iter().chain(fill).chain(expire))
}

/// Repeats the commands until every replica has them.
pub fn write(router: &mut Router, key: &str, commands: &[Cmd], replicas: usize) {
    eventually(&format!("a confirmed write of {key}"), || {
        let (_, host) = router.run(key, commands).map_err(redis::RedisError::from)?;
        ensure!(
            router.confirm(&host, replicas, Duration::from_secs(2)),
            "{host} lacks a replica"
        );
        Ok(())
    });
}
