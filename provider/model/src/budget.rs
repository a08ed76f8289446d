//! How a data member's memory limit is shared among its data, the copies of a fork, and its buffers.

use serde::{Deserialize, Serialize};

pub(crate) const MIB: u64 = 1 << 20;
/// The server's own, its modules' and the scripts'.
const BASE_BYTES: u64 = 24 * MIB;
/// What data takes with the allocator's fragmentation, in hundredths of its size.
pub(crate) const FRAGMENTED: u64 = 115;
/// While a fork saves, clients may overwrite every page, and each is then there twice.
pub(crate) const FORKED: u64 = 2 * FRAGMENTED;
/// One in this many bytes is for the writes that a replica or the append-only file has yet to take.
const BUFFER_SHARE: u64 = 8;
/// A limit that is too small for the budget still holds a little data, and the plan warns of it.
pub(crate) const LEAST_DATA_BYTES: u64 = 12 * MIB;

/// What `maxmemory` is where `config` does not set it. A cluster keeps its rule for life, since a
/// smaller `maxmemory` would evict keys or refuse writes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MemoryRule {
    /// That of every record of version 1. It leaves no room for a fork, and limits no buffer.
    #[default]
    ThreeQuarters,
    Budgeted,
}

impl MemoryRule {
    pub(crate) fn is_implied(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn max_memory(self, limit: u64) -> u64 {
        match self {
            Self::ThreeQuarters => limit.saturating_sub(16 * MIB) / 4 * 3,
            Self::Budgeted => data_within(limit).max(LEAST_DATA_BYTES.min(limit / 4)),
        }
    }
}

pub(crate) fn data_within(limit: u64) -> u64 {
    let spare = (limit - limit / BUFFER_SHARE).saturating_sub(BASE_BYTES);
    spare / FORKED * 100 / MIB * MIB
}

/// A limit, in whole mebibytes, whose budget holds this much data.
pub fn limit_for(data_bytes: u64) -> u64 {
    let data = (data_bytes.div_ceil(MIB) * FORKED).div_ceil(100);
    let limit = ((data + BASE_BYTES / MIB) * BUFFER_SHARE).div_ceil(BUFFER_SHARE - 1);
    // The last one makes up for the rounding in the budget.
    (limit + 1).saturating_mul(MIB)
}

/// What a limit leaves for buffers while a fork copies this much data.
pub(crate) fn spare_during_fork(limit: u64, data_bytes: u64) -> u64 {
    limit.saturating_sub(peak(data_bytes, FORKED, 0))
}

pub(crate) fn peak(data_bytes: u64, hundredths: u64, buffer_bytes: u64) -> u64 {
    (data_bytes / 100)
        .saturating_mul(hundredths)
        .saturating_add(BASE_BYTES)
        .saturating_add(buffer_bytes)
}

pub(crate) fn replica_buffer(limit: u64) -> String {
    format!("replica {}mb 0 0", (limit / BUFFER_SHARE / MIB).max(1))
}
