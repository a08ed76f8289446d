//! Replaces a Redis that something else made: ours copy, take over, and the old members go.
//!
//! Once ours lead every shard, the old members are retiring members like any others.

mod checks;
pub(crate) mod phases;
mod seating;
mod summary;

pub use checks::{has_every_primary, losses, refusals};
pub use seating::{in_turns, staged, turned_back};
pub(crate) use summary::findings_of_old;
pub use summary::steps;
