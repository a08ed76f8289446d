//! Replaces a Redis that something else made: ours copy, take over, and the original members go.
//!
//! Once ours lead every shard, the original members are retiring members like any others.

mod checks;
mod losses;
pub(crate) mod phases;
mod seating;
mod summary;

pub use checks::{has_every_primary, refusals};
pub(crate) use losses::{foreseen_losses, losses};
pub use seating::{in_turns, staged, turned_back};
pub(crate) use summary::findings_of_original;
pub use summary::steps;
