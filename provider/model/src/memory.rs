//! What a running server's settings say about its memory.

use crate::config::{Config, parse_bytes};
use crate::sizes::IDLE_BYTES;

pub const OUTPUT_BUFFER_LIMIT: &str = "client-output-buffer-limit";

/// Whether a full server drops keys. The other choice is to refuse writes.
pub fn evicts(config: &Config) -> bool {
    let policy = config.get("maxmemory-policy");
    policy.is_some_and(|policy| !policy.eq_ignore_ascii_case("noeviction"))
}

/// Whether a full server may drop any key, and so can come down to any `maxmemory`.
pub fn evicts_any_key(config: &Config) -> bool {
    let policy = config.get("maxmemory-policy");
    policy.is_some_and(|policy| policy.to_ascii_lowercase().starts_with("allkeys-"))
}

/// What a shard with too little memory can do.
pub fn way_out(config: &Config) -> &'static str {
    if evicts(config) {
        "Raise resources.memory or config.maxmemory, delete keys or, to let the cache evict them, set accept_data_loss = true for one apply"
    } else {
        "Raise resources.memory or config.maxmemory, or delete keys"
    }
}

/// A setting that is a size. `None` if it is unset or 0, which both mean that there is no limit.
pub fn limit(config: &Config, key: &str) -> Option<u64> {
    parse_bytes(config.get(key)?).filter(|bytes| *bytes > 0)
}

/// The hard and the soft limit of a replica's output buffer.
pub(crate) fn replica_limits(config: &Config) -> Option<(u64, u64)> {
    let words: Vec<&str> = config
        .get(OUTPUT_BUFFER_LIMIT)?
        .split_whitespace()
        .collect();
    words.chunks(4).rev().find_map(|class| match class {
        ["replica" | "slave", hard, soft, _] => parse_bytes(hard).zip(parse_bytes(soft)),
        _ => None,
    })
}

/// The `maxmemory` that this much data needs. The replication backlog counts against it too, and
/// fills as the data arrives.
pub fn needed_for(data_bytes: u64, config: &Config) -> u64 {
    let backlog = limit(config, "repl-backlog-size").unwrap_or(0);
    data_bytes.saturating_add(backlog.saturating_add(IDLE_BYTES).min(data_bytes))
}
