//! Talks to one server at a time, through a port-forward of the API server.

mod cluster;
mod inspect;
mod link;
mod migrate;
mod settings;
mod table;

pub use cluster::{claim, follow, forget, meet, promote};
pub use inspect::inspect;
pub use link::{Link, LinkError, Login};
pub use migrate::{Peer, close, move_atomically, move_in_batch};
pub use settings::{Wanted, configure, try_users, write_users};
