//! Scheduled backups: what a plan says of them, and when they need attention.

mod plan;
mod trouble;

pub(crate) use plan::{changes, notes, refusals, standing};
pub use trouble::BackupTrouble;
pub(crate) use trouble::troubles;
