//! The loop that observes, decides and executes.

mod ledger;

pub use ledger::Ledger;
