//! Why the loop waits.

mod cause;
mod reason;

use std::fmt;
use std::time::Duration;

use rediskube_model::step::Step;

pub use cause::Cause;

/// Something that no step can remove.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Obstacle {
    pub cause: Cause,
    /// How long it may last before waiting is taken to be useless. `None` waits for the timeout.
    pub patience: Option<Duration>,
    /// What to try then, in place of giving up.
    pub last_resort: Option<Step>,
}

impl Obstacle {
    pub fn passing(cause: Cause) -> Self {
        Self {
            cause,
            patience: None,
            last_resort: None,
        }
    }

    pub fn lasting(seconds: u64, cause: Cause) -> Self {
        Self {
            patience: Some(Duration::from_secs(seconds)),
            ..Self::passing(cause)
        }
    }

    /// Stays the same while the obstacle lasts, whatever its wording.
    pub fn key(&self) -> String {
        self.cause.key()
    }

    pub fn reason(&self) -> &'static str {
        self.cause.reason()
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cause.fmt(f)
    }
}
