//! Which cluster is meant.

use std::fmt;
use std::str::FromStr;

use rediskube_model::cluster::default_namespace;
use rediskube_model::names::check_dns_label;
use rediskube_model::problem::{Problem, Problems};
use rediskube_service::cluster::ClusterId;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The import id is `NAMESPACE/NAME`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Identity {
    /// The cluster's namespace.
    #[serde(default = "default_namespace")]
    pub namespace: String,
    /// The cluster's name.
    pub name: String,
}

impl Identity {
    pub fn validate(&self) -> Vec<Problem> {
        let mut problems = Problems::default();
        problems.check(&["name"], check_dns_label(&self.name, 63));
        problems.check(&["namespace"], check_dns_label(&self.namespace, 63));
        problems.into_vec()
    }

    pub fn id(&self) -> ClusterId {
        ClusterId {
            namespace: self.namespace.clone(),
            name: self.name.clone(),
        }
    }
}

impl FromStr for Identity {
    type Err = String;

    fn from_str(id: &str) -> Result<Self, String> {
        let ClusterId { namespace, name } = id.parse()?;
        Ok(Self { namespace, name })
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.id().fmt(f)
    }
}
