//! The memory budget, applied to a cluster's arguments and to its running servers.

use super::{Arguments, Record};
use crate::budget::{
    FORKED, FRAGMENTED, LEAST_DATA_BYTES, MIB, MemoryRule, data_within, limit_for, peak,
    replica_buffer, spare_during_fork,
};
use crate::config::Config;
use crate::memory::{OUTPUT_BUFFER_LIMIT, limit, replica_limits};
use crate::observed::Server;
use crate::sizes::mebibytes;
use crate::version::Version;

const SERVERS_OWN_REPLICA_BUFFER: u64 = 256 * MIB;

impl Arguments {
    /// Adds the limits of the buffers that `config` leaves open.
    pub(super) fn limit_buffers(&self, config: &mut Config) {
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

    pub fn memory_limit(&self) -> u64 {
        self.spec.resources.memory.units().unsigned_abs()
    }

    /// The most data with which a member may get this limit. A full one hovers around `maxmemory`.
    pub fn fitting_data_bytes(&self) -> u64 {
        let most = self.max_memory();
        most.saturating_add(most / 10).max(self.memory_limit() / 2)
    }

    /// The most that a running server may occupy when it gets this limit: as much as a full one does.
    pub fn fitting_resident_bytes(&self) -> u64 {
        let limit = self.memory_limit();
        peak(self.max_memory().max(data_within(limit)), FRAGMENTED, 0).min(limit / 10 * 9)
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
