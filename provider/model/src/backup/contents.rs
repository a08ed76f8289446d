//! What RDB files hold, as far as a restore must know it beforehand.
//!
//! This is part of a backup's manifest, which is a stored format.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::cluster::Engine;
use crate::slots::SLOT_COUNT;
use crate::version::Version;

pub const SLOTS_PER_BUCKET: usize = 16;

/// The version in an RDB file's header.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Format(pub u32);

impl Format {
    /// The last that both engines read.
    const SHARED: Self = Self(11);
    /// Valkey went on from here, and left the numbers in between to Redis.
    const FIRST_OF_VALKEY: Self = Self(80);

    /// What a server writes. One that is newer than any here writes at least this.
    pub fn of(version: Version) -> Self {
        Self(match (version.engine, (version.major, version.minor)) {
            (Engine::Valkey, (9.., _)) => Self::FIRST_OF_VALKEY.0,
            (Engine::Valkey, _) => Self::SHARED.0,
            (Engine::Redis, (..7, _)) => 9,
            (Engine::Redis, (7, ..2)) => 10,
            (Engine::Redis, (7, ..4)) => 11,
            (Engine::Redis, (7, _) | (8, ..6)) => 12,
            (Engine::Redis, (8, ..8)) => 13,
            (Engine::Redis, _) => 14,
        })
    }

    pub fn is_read_by(self, version: Version) -> bool {
        let is_of_its_engine = self.is_valkeys() == (version.engine == Engine::Valkey);
        self <= Self::of(version) && (self <= Self::SHARED || is_of_its_engine)
    }

    pub fn is_valkeys(self) -> bool {
        self >= Self::FIRST_OF_VALKEY
    }

    /// The servers that read it.
    pub fn readers(self) -> &'static str {
        match self.0 {
            ..=9 => "any Redis or Valkey",
            10 => "Redis 7.0 or later, or Valkey",
            11 => "Redis 7.2 or later, or Valkey",
            12 => "Redis 7.4 or later",
            13 => "Redis 8.6 or later",
            14 => "Redis 8.8 or later",
            15..80 => "a Redis later than 8.8",
            80 => "Valkey 9 or later",
            81.. => "a Valkey later than 9",
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RDB version {}", self.0)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contents {
    /// How many keys each database has.
    pub keys: BTreeMap<u32, u64>,
    pub expiring_keys: u64,
    pub function_libraries: BTreeSet<String>,
    /// The nine-character names of the modules' types that have a key.
    pub module_types: BTreeSet<String>,
    /// An estimate of the memory that the keys take, for each `SLOTS_PER_BUCKET` slots in turn. It
    /// is empty if there is no key.
    pub memory: Vec<u64>,
}

impl Contents {
    pub fn key_count(&self) -> u64 {
        self.keys.values().fold(0, |sum, it| it.saturating_add(sum))
    }

    pub fn memory_bytes(&self) -> u64 {
        self.memory.iter().fold(0, |sum, it| it.saturating_add(sum))
    }

    pub fn add_memory(&mut self, slot: u16, bytes: u64) {
        self.memory.resize(SLOT_COUNT / SLOTS_PER_BUCKET, 0);
        if let Some(bucket) = self.memory.get_mut(usize::from(slot) / SLOTS_PER_BUCKET) {
            *bucket = bucket.saturating_add(bytes);
        }
    }

    /// Replaces the estimate's sum with a measured one, and keeps its shares.
    pub fn scale_memory_to(&mut self, bytes: u64) {
        let estimated = u128::from(self.memory_bytes().max(1));
        for bucket in &mut self.memory {
            *bucket = (u128::from(*bucket) * u128::from(bytes) / estimated) as u64;
        }
    }

    pub fn merge(&mut self, other: Self) {
        for (database, count) in other.keys {
            let sum = self.keys.entry(database).or_default();
            *sum = sum.saturating_add(count);
        }
        self.expiring_keys = self.expiring_keys.saturating_add(other.expiring_keys);
        self.function_libraries.extend(other.function_libraries);
        self.module_types.extend(other.module_types);
        for (slot, bytes) in (0..SLOT_COUNT).step_by(SLOTS_PER_BUCKET).zip(other.memory) {
            self.add_memory(slot as u16, bytes);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_server_reads_its_own_line_up_to_its_own_format() {
        let cases = [
            ("redis:6.2.6", &[6, 9][..]),
            ("redis:7.0", &[6, 9, 10]),
            ("redis:7.2.11", &[6, 9, 10, 11]),
            ("redis:7", &[6, 9, 10, 11, 12]),
            ("redis:8.4", &[6, 9, 10, 11, 12]),
            ("redis:8.6", &[6, 9, 10, 11, 12, 13]),
            ("redis:8.8.0", &[6, 9, 10, 11, 12, 13, 14]),
            ("valkey/valkey:8.1", &[6, 9, 10, 11]),
            ("valkey/valkey:9.1.0", &[6, 9, 10, 11, 80]),
        ];
        for (image, expected) in cases {
            let version = Version::of_image(image).unwrap();
            let mut read = vec![6, 9, 10, 11, 12, 13, 14, 15, 80, 81];
            read.retain(|it| Format(*it).is_read_by(version));
            assert_eq!(read, expected, "{image}");
        }
    }
}
