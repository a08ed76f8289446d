//! Talks to Redis servers and sentinels over any byte stream. It decides nothing.

mod cluster;
pub mod console;
pub mod cut;
mod error;
#[cfg(test)]
mod fuzz;
mod inspect;
mod link;
pub mod load;
mod migrate;
pub mod original;
mod raw;
pub mod replication;
mod sentinel;
mod settings;
mod snapshot;
mod table;
mod tls;

pub use cluster::{claim, follow, forget, meet, promote};
pub use error::{Error, Wait};
pub use inspect::{full_syncs, inspect};
pub use link::{Link, LinkError, Login, READER_NAME, Stream, Tls};
pub use migrate::{Conflict, Method, Move, Peer, close, measure};
pub use raw::Raw;
pub use sentinel::Sentinel;
pub use settings::{
    Replication, Wanted, configure, rewrite_files, switch_files, try_users, write_users,
};
pub use snapshot::Snapshot;
pub use tls::Trust;
