//! The loop that observes, decides and executes.

mod converge;
mod destroy;
mod error;
mod ledger;

pub use converge::{Cluster, Limits, Stopped, converge, maintain};
pub use destroy::{Objects, destroy};
pub use error::CallError;
pub use ledger::Ledger;
