//! What a running server's settings say about its memory.

use crate::budget::spare_during_fork;
use crate::config::{Config, parse_bytes};
use crate::observed::Server;
use crate::record::{Arguments, Record};

pub const OUTPUT_BUFFER_LIMIT: &str = "client-output-buffer-limit";

/// Whether a full server drops keys. The other choice is to refuse writes.
pub fn evicts(config: &Config) -> bool {
    let policy = config.get("maxmemory-policy");
    policy.is_some_and(|policy| !policy.eq_ignore_ascii_case("noeviction"))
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

impl Record {
    /// A member's memory limit, before or after its restart.
    fn least_limit(&self) -> u64 {
        let limits = self.settled_and_target().map(Arguments::memory_limit);
        limits.min().unwrap_or(0)
    }

    /// What a member that does not fork may use for a short time without being killed.
    pub fn safe_memory(&self) -> u64 {
        self.least_limit() / 100 * 85
    }

    /// The setting that lets a copy from this primary use the memory that the pod has to spare beside
    /// the copy's fork, or as much as the spec allows. `None` if the server allows that already.
    pub fn roomy_replica_buffer(&self, primary: &Server) -> Option<(String, String)> {
        let unlimited = |bytes: u64| if bytes == 0 { u64::MAX } else { bytes };
        let (hard, soft) = replica_limits(&primary.config)?;
        let spare = |data_bytes| spare_during_fork(self.least_limit(), data_bytes);
        let when_full = limit(&primary.config, "maxmemory").map_or(0, spare);
        let asked = replica_limits(&self.spec().config).map_or(0, |(hard, _)| unlimited(hard));
        // The writes that fill the buffer may add as much to the data.
        let wanted = (spare(primary.data_bytes) / 2).max(when_full).max(asked);
        let raised =
            |bytes: u64| Some(unlimited(bytes).max(wanted)).filter(|bytes| *bytes != u64::MAX);
        let value = format!(
            "replica {} {} 60",
            raised(hard).unwrap_or(0),
            raised(soft).unwrap_or(0)
        );
        (wanted > unlimited(hard).min(unlimited(soft)))
            .then(|| (OUTPUT_BUFFER_LIMIT.to_owned(), value))
    }
}
