//! How a data member's memory limit is shared among its data, the copies of a fork, and its buffers.

use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::memory::{OUTPUT_BUFFER_LIMIT, replica_limits};
use crate::record::Arguments;
use crate::sizes::mebibytes;
use crate::version::Version;

const MIB: u64 = 1 << 20;
/// The server's own, its modules' and the scripts'.
const BASE_BYTES: u64 = 24 * MIB;
/// What data takes with the allocator's fragmentation, in hundredths of its size.
const FRAGMENTED: u64 = 115;
/// While a fork saves, clients may overwrite every page, and each is then there twice.
const FORKED: u64 = 2 * FRAGMENTED;
/// One in this many bytes is for the writes that a replica or the append-only file has yet to take.
const BUFFER_SHARE: u64 = 8;
/// A limit that is too small for the budget still holds a little data, and the plan warns of it.
const LEAST_DATA_BYTES: u64 = 12 * MIB;
const SERVERS_OWN_REPLICA_BUFFER: u64 = 256 * MIB;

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

fn data_within(limit: u64) -> u64 {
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

fn peak(data_bytes: u64, hundredths: u64, buffer_bytes: u64) -> u64 {
    (data_bytes / 100)
        .saturating_mul(hundredths)
        .saturating_add(BASE_BYTES)
        .saturating_add(buffer_bytes)
}

fn replica_buffer(limit: u64) -> String {
    format!("replica {}mb 0 0", (limit / BUFFER_SHARE / MIB).max(1))
}

impl Arguments {
    /// Adds the limits of the buffers that `config` leaves open.
    pub(crate) fn limit_buffers(&self, config: &mut Config) {
        if self.memory_rule != MemoryRule::Budgeted {
            return;
        }
        if replica_limits(config).is_none() {
            let other_classes = config.remove(OUTPUT_BUFFER_LIMIT).unwrap_or_default();
            let value = format!("{} {other_classes}", replica_buffer(self.memory_limit()));
            config.insert(OUTPUT_BUFFER_LIMIT.into(), value.trim_end().into());
        }
        // Clients' buffers push out keys, and a server with no keys left would go on growing.
        if Version::of_image(&self.image).is_some_and(|version| version.major >= 7) {
            (config.entry("maxmemory-clients".into())).or_insert_with(|| "100%".into());
        }
    }

    pub(crate) fn memory_limit(&self) -> u64 {
        self.spec.resources.memory.units().unsigned_abs()
    }

    /// Whether `maxmemory` is what a release before the budget chose, and nobody has confirmed it.
    pub fn has_unbudgeted_default(&self) -> bool {
        self.memory_rule == MemoryRule::ThreeQuarters && !self.spec.config.contains_key("maxmemory")
    }

    /// What to change, if a full member that is written to can outgrow its limit.
    pub fn memory_warning(&self) -> Option<String> {
        let (limit, data) = (self.memory_limit(), self.max_memory());
        let has_replicas = self.spec.replica_count() > 0;
        let buffer = match replica_limits(&self.server_config()) {
            _ if !has_replicas => 0,
            None => SERVERS_OWN_REPLICA_BUFFER,
            Some((0, _)) => limit,
            Some((hard, _)) => hard,
        };
        let forks = has_replicas || self.spec.is_persistent();
        let most = peak(data, if forks { FORKED } else { FRAGMENTED }, buffer);
        if most <= limit {
            return None;
        }
        let settings = |data: u64, limit: u64| {
            let buffer = format!(" and {OUTPUT_BUFFER_LIMIT} = {:?}", replica_buffer(limit));
            let buffer = if has_replicas { buffer.as_str() } else { "" };
            format!("maxmemory = \"{}mb\"{buffer}", data.div_ceil(MIB))
        };
        let larger = limit_for(data);
        let mut text = format!(
            "a member can be killed for lack of memory: with {} of data and heavy writes it can need {}, \
             and resources.memory is {}. Set resources.memory = \"{}Mi\" and, in config, {}",
            mebibytes(data),
            mebibytes(most),
            self.spec.resources.memory,
            larger / MIB,
            settings(data, larger)
        );
        let smaller = data_within(limit);
        if (LEAST_DATA_BYTES..data).contains(&smaller) {
            text += &format!(". Or keep the size, and set {}", settings(smaller, limit));
        }
        Some(text)
    }

    /// Redis 6 has buffers that no setting limits.
    pub fn buffer_warning(&self) -> Option<String> {
        Version::of_image(&self.image).filter(|version| version.major < 7)?;
        Some(
            "Redis 6 limits neither the writes that it buffers while it rewrites the append-only file, nor \
             its clients' buffers, and it keeps a buffer for each replica. Under heavy load a member can be \
             killed for lack of memory: use version 7 or later"
                .into(),
        )
    }
}
