//! Compares a cluster with its spec: findings and the next safe steps.
//!
//! Everything here is a pure function of the record and of one observation. Nothing is remembered
//! between calls, which is why an apply can be cut off anywhere and taken up by the next.

pub mod backup;
pub mod catalog;
pub mod change;
mod cluster;
pub mod confinement;
pub mod destroy;
mod disruption;
pub mod failover;
mod finding;
mod findings;
pub mod forecast;
mod health;
mod incidents;
mod live;
pub mod maintenance;
pub mod managed;
mod member;
mod next;
mod obstacle;
mod outage;
pub mod plan;
mod provision;
mod reach;
pub mod repair;
mod replicated;
mod resize;
pub mod restore;
mod retire;
mod revisions;
mod roll;
mod schedule;
mod settings;
mod sync;
pub mod takeover;
mod verdict;
mod view;
mod volumes;
mod waves;

pub use finding::{Difference, Finding};
pub use findings::findings;
pub use incidents::{Incident, incidents};
pub use live::{live_members, live_survives};
pub use next::{disruption_of, next, parting_steps};
pub use obstacle::{Cause, Obstacle};
pub use reach::bus_setting;
pub use resize::restart_instead;
pub use revisions::Revisions;
pub use schedule::BackupTrouble;
pub use sync::ATTEMPTS_OF_A_LOOP;
pub use verdict::Next;
