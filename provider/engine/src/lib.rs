//! The loop that observes, decides and executes.

mod converge;
mod ledger;

pub use converge::{Cluster, Fault, Limits, Stopped, converge};
pub use ledger::Ledger;
