//! The managed resources.

pub mod catalog;
pub mod cluster;
#[cfg(test)]
mod fuzz;
mod name;
pub mod node_pool;
pub mod taint;
pub mod zone_spread;

use crate::typed::Diagnostic;

/// The ways, other than a lost state, in which a create comes to find its name taken.
const NAME_IS_TAKEN: &str = "If only its address has changed, add a `moved` block. A replacement under \
                             create_before_destroy needs another name.";

/// For an update that would undo what its plan never showed.
fn changed_since_plan(summary: impl Into<String>) -> Diagnostic {
    Diagnostic::error(
        summary.into(),
        "Another apply has changed its arguments since this plan read them. Plan again.",
    )
}
