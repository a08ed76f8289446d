//! One way in which a cluster differs from its record, and what repairing it may take.

mod difference;
mod reason;

use std::fmt;

use rediskube_model::step::Disruption;

pub use difference::Difference;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub difference: Difference,
    /// The most that repairing it may take.
    pub repair: Disruption,
}

impl Finding {
    pub fn new(repair: Disruption, difference: Difference) -> Self {
        Self { difference, repair }
    }

    pub fn reason(&self) -> &'static str {
        self.difference.reason()
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.difference.fmt(f)
    }
}
