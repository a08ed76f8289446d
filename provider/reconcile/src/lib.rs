//! Compares a cluster with its spec: findings and the next safe steps.
//!
//! Everything here is a pure function of the record and of one observation. Nothing is remembered
//! between calls, which is why an apply can be cut off anywhere and taken up by the next.

pub mod change;
mod cluster;
mod findings;
mod health;
mod incidents;
mod next;
mod provision;
mod replicated;
mod retire;
mod revisions;
mod roll;
mod settings;
mod sync;
pub mod takeover;
mod view;
mod volumes;

pub use findings::{Finding, findings, live_members, live_survives};
pub use incidents::incidents;
pub use next::{Next, Obstacle, disruption_of, next, parting_steps};
pub use revisions::Revisions;
pub use sync::ATTEMPTS_OF_A_LOOP;
