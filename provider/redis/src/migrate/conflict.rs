//! A key that both sides of a move have.
//!
//! A crash drops the source's marks, and clients then create anew the keys that had left it. They
//! have seen the source's copy since, so that one keeps the name, and the target's gets another.

use std::time::SystemTime;

use crate::Error;
use futures::TryFutureExt;
use rediskube_model::slots::tag_for;

use super::batch::{Keys, patience_for};
use super::{LARGE_KEY_BYTES, Move, script};
use crate::link::{bytes, command, text};

const SIZE: &str = "
return size(ARGV[1], 64)";
/// Gives nothing for a key that is not there.
const DIGEST: &str = "
local value = redis.pcall('DUMP', ARGV[1])
return type(value) == 'string' and redis.sha1hex(value) or ''";
/// `RENAME` is refused in a slot that is being imported.
const RENAME: &str = "
local value = redis.call('DUMP', ARGV[1])
if value then redis.call('RESTORE', ARGV[2], 0, value) end
return redis.call('DEL', ARGV[1])";
/// For a copy that equals the source's, as after a transfer whose answer was lost.
const DELETE_IF_UNCHANGED: &str = "
local value = redis.call('DUMP', ARGV[1])
return value and redis.sha1hex(value) == ARGV[2] and redis.call('DEL', ARGV[1])";

/// Both names are escaped for display.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conflict {
    pub database: u32,
    pub key: String,
    /// `None` if the two copies were equal.
    pub kept_as: Option<String>,
}

/// Frees the names of those keys on the target that the source still has.
pub(super) async fn set_aside(
    of: &Move<'_>,
    keys: &Keys<'_>,
    report: &(dyn Fn(Conflict) + Sync),
) -> Result<(), Error> {
    let Keys { database, slot, .. } = *keys;
    let eval = |link, script, arguments: &[&[u8]], deadline| {
        let mut call = script::call(script);
        call.arg(arguments);
        let commands = vec![command(["ASKING"]), call];
        script::run(link, database, commands, deadline).map_ok(|reply| text(&reply))
    };
    let (source, target) = (&of.source.link, &of.target.link);
    let seconds = SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_secs();
    let prefix = format!("rediskube:conflict:{{{}}}:{seconds}:", tag_for(slot));
    let mut is_freed = false;
    for key in keys.names.iter().map(bytes) {
        let ours = eval(source, DIGEST, &[key], keys.patience()).await?;
        if ours.is_empty() {
            continue;
        }
        // The copy that has moved may be far larger than the one that a client made anew.
        let size = eval(target, SIZE, &[key], keys.patience())
            .await?
            .parse()
            .unwrap_or(0);
        if size >= LARGE_KEY_BYTES {
            of.outlast_stall().await?;
        }
        let deadline = patience_for(size) * 3;
        let theirs = eval(target, DIGEST, &[key], deadline).await?;
        is_freed |= !theirs.is_empty();
        let conflict = |kept_as: Option<&[u8]>| Conflict {
            database,
            key: key.escape_ascii().to_string(),
            kept_as: kept_as.map(|name| name.escape_ascii().to_string()),
        };
        if theirs == ours {
            report(conflict(None));
            let arguments = [key, ours.as_bytes()];
            eval(target, DELETE_IF_UNCHANGED, &arguments, deadline).await?;
        } else if !theirs.is_empty() {
            let name = [prefix.as_bytes(), key].concat();
            report(conflict(Some(&name)));
            eval(target, RENAME, &[key, &name], deadline).await?;
        }
    }
    is_freed.then_some(()).ok_or(Error::UnreadableKey)
}
