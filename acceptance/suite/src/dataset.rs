//! Keys of every type and encoding, and an image of a server's data that any engine can match.

mod compare;
mod fill;
mod read;

use std::collections::BTreeMap;

use redis::{Cmd, ConnectionLike, FromRedisValue, Value, cmd};

pub use fill::fill;
pub use read::read;

pub struct Data {
    /// By database and name.
    keys: BTreeMap<(u32, Vec<u8>), Key>,
    /// The code of each, by name.
    libraries: BTreeMap<String, String>,
}

#[derive(Default)]
struct Key {
    kind: String,
    /// In milliseconds since 1970. It comes from a TTL, so it is a little off.
    expiry: Option<i64>,
    /// Elements, each with what belongs to it, in an order that no encoding changes.
    rows: Vec<Vec<Vec<u8>>>,
    /// Only later servers show these, so they count where both sides have them.
    counters: BTreeMap<String, Vec<u8>>,
}

impl Data {
    pub fn key_count(&self) -> u64 {
        self.keys.len() as u64
    }
}

fn knows(connection: &mut impl ConnectionLike, command: &str) -> bool {
    ask::<Vec<Value>>(connection, cmd("COMMAND").arg("INFO").arg(command)) != [Value::Nil]
}

#[track_caller]
fn ask<T: FromRedisValue>(connection: &mut impl ConnectionLike, command: &Cmd) -> T {
    command.query(connection).unwrap_or_else(|error| {
        let packed = command.get_packed_command();
        panic!(
            "{}: {error}",
            packed[..packed.len().min(100)].escape_ascii()
        )
    })
}
