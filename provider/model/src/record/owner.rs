//! Who may change a cluster's target.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Owner {
    /// Any Terraform or OpenTofu state that holds the cluster.
    #[default]
    Terraform,
    /// The custom resource of this name, in the cluster's namespace.
    Controller { name: String },
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Terraform => f.write_str("Terraform"),
            Self::Controller { name } => write!(f, "the controller's object {name}"),
        }
    }
}
