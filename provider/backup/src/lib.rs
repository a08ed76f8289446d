//! Reads RDB files, and keeps backups in object storage.
//!
//! A backup is a folder with one compressed RDB file for each shard, and a manifest that is written last.

mod archive;
mod catalog;
pub mod confined;
mod direct;
mod draft;
mod error;
mod login;
mod manifest;
mod parts;
pub mod rdb;
mod reading;
mod store;
mod thread;

pub use archive::{Archive, File};
pub use catalog::{Backup, Listing, list, prune};
pub use draft::{Draft, Stored};
pub use error::Error;
pub use login::Secret;
pub use manifest::{Manifest, Origin, ShardFile};
pub use store::Store;
