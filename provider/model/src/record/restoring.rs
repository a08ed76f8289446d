//! A restore that has begun and has not ended.

use serde::{Deserialize, Serialize};

use super::Record;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Restoring {
    /// Tells its bookmarks in the shards from those of any other restore.
    pub id: String,
    /// The URL that was given.
    pub asked: String,
    /// What that stood for. A newer backup in the same folder does not change it.
    pub url: String,
    /// Whether each shard is emptied before its first key arrives.
    pub replaces: bool,
    /// Every key has arrived, and only the bookmarks are left to remove.
    pub is_loaded: bool,
}

impl Restoring {
    /// For a record that was deleted. It matches no URL, so the restore starts again.
    pub fn of_unknown_source() -> Self {
        Self {
            id: String::new(),
            asked: String::new(),
            url: "a backup".into(),
            replaces: true,
            is_loaded: false,
        }
    }
}

impl Record {
    /// A new cluster is kept from its clients until it has all of its data.
    pub fn awaits_its_data(&self) -> bool {
        self.settled.is_none() && self.restoring.is_some()
    }
}
