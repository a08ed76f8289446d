//! The actions.

mod backup;
mod maintenance;

pub use backup::Backup;
pub use maintenance::{Failover, Restart};
