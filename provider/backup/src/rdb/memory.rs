//! Estimates the memory that a server spends on a key, from figures measured with jemalloc.

use rediskube_model::backup::Format;

use super::kind::Collection;

pub const TABLE_BYTES: u64 = 128;
pub const STREAM_BYTES: u64 = 512;
pub const LIST_NODE_BYTES: u64 = 48;
pub const FIELD_EXPIRY_BYTES: u64 = 20;
pub const ARRAY_CELL_BYTES: u64 = 8;

/// What each thing takes besides its strings, in bytes.
#[derive(Clone, Copy)]
pub struct Overheads {
    key: u64,
    expiry: u64,
    member: u64,
    scored_member: u64,
    field: u64,
}

impl Overheads {
    pub fn of(format: Format) -> Self {
        // Later servers keep a name and its value in one allocation.
        let (key, expiry, member, scored_member, field) = match format.0 {
            _ if format.is_valkeys() => (24, 20, 12, 52, 12),
            13.. => (36, 28, 18, 60, 18),
            _ => (52, 36, 32, 88, 36),
        };
        Self {
            key,
            expiry,
            member,
            scored_member,
            field,
        }
    }

    pub fn of_key(self, name: &[u8], expires: bool) -> u64 {
        self.key + allocation(name.len() as u64) + if expires { self.expiry } else { 0 }
    }

    pub fn of_element(self, collection: Collection) -> u64 {
        match collection {
            Collection::List => 0,
            Collection::Set => self.member,
            Collection::SortedSet => self.scored_member,
            Collection::Hash => self.field,
        }
    }
}

/// For a string with its header. The allocator has four sizes to each doubling.
pub fn allocation(length: u64) -> u64 {
    let bytes = length.min(1 << 48) + if length < 32 { 2 } else { 5 };
    let step = (1 << bytes.ilog2() >> 2).max(8);
    (bytes + step - 1) & !(step - 1)
}
