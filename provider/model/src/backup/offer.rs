//! What a restore has to load.

use std::collections::BTreeSet;

use super::{Contents, Format, Url};
use crate::sizes::mebibytes;
use crate::words::{age, count};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Offer {
    pub url: Url,
    /// In seconds since 1970.
    pub created: i64,
    pub stored_bytes: u64,
    pub formats: BTreeSet<Format>,
    pub contents: Contents,
    /// False if only the headers were read, so that `contents` has nothing but a guess at the memory.
    pub is_counted: bool,
}

impl Offer {
    /// Its age and its size. `now` is in seconds since 1970.
    pub fn describe(&self, now: i64) -> String {
        let keys = match self.is_counted {
            true => count(self.contents.key_count() as usize, "key"),
            false => "keys that are not yet counted".into(),
        };
        format!(
            "{} is {} old. It has {} of files, with {keys} in about {} of memory",
            self.url,
            age(now.saturating_sub(self.created).max(0) as u64),
            mebibytes(self.stored_bytes),
            mebibytes(self.contents.memory_bytes())
        )
    }
}
