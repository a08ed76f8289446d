//! Runs Lua in a server, so that keys need not cross the port-forward.

use std::time::Duration;

use redis::{Cmd, Value};

use crate::link::{Link, LinkError, command, text};

/// With 0 samples the size is exact. A key that has just expired has none.
const SIZE_FUNCTION: &str = "
local function size(key, samples)
  return tonumber(redis.pcall('MEMORY', 'USAGE', key, 'SAMPLES', samples)) or 0
end";

/// A script that may use `size`, ready for its arguments.
pub(super) fn call(script: &str) -> Cmd {
    command(["EVAL", &format!("{SIZE_FUNCTION}{script}"), "0"])
}

/// Gives the last command's reply, and leaves the connection on the first database. Only Valkey 9
/// has others in cluster mode.
pub(super) async fn run(
    link: &Link,
    database: u32,
    commands: Vec<Cmd>,
    deadline: Duration,
) -> Result<Value, LinkError> {
    let select = |database: u32| vec![command(["SELECT", &database.to_string()])];
    let replies = link
        .send([select(database), commands, select(0)].concat(), deadline)
        .await?;
    let replies: Vec<Value> = replies
        .into_iter()
        .collect::<Result<_, _>>()
        .map_err(LinkError::Refused)?;
    Ok(replies.into_iter().nth_back(1).unwrap_or_default())
}

pub(super) fn number(value: &Value) -> u64 {
    text(value).parse().unwrap_or(0)
}
