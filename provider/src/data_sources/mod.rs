//! The data sources.

pub mod backups;
pub mod capacity;
pub mod placement;

use rediskube_service::preview::Error;

use crate::typed::{Diagnostic, invalid};

fn worded(error: Error) -> Diagnostic {
    match error {
        Error::UnreadableCatalog(cause) => {
            Diagnostic::error("Cannot read the pools and spreads", cause.to_string())
        }
        Error::UnreadableInventory(cause) => {
            Diagnostic::error("Cannot read the nodes and pods", cause.to_string())
        }
        Error::InvalidArgument(problem) => invalid(problem),
    }
}
