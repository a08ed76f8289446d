//! Which cluster is meant.

use std::fmt;
use std::str::FromStr;

use rediskube_model::cluster::default_namespace;
use rediskube_model::names::{check_dns_label, check_dns_name, quoted};
use rediskube_runtime::connection::Connection;
use rediskube_runtime::deployment::Deployment;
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
    pub fn deployment(&self, connection: &Connection) -> Deployment {
        Deployment::new(connection, &self.namespace, &self.name)
    }
}

impl FromStr for Identity {
    type Err = String;

    fn from_str(id: &str) -> Result<Self, String> {
        let parts = id.split_once('/').filter(|(namespace, name)| {
            check_dns_label(namespace, 63)
                .and(check_dns_name(name))
                .is_ok()
        });
        let (namespace, name) =
            parts.ok_or_else(|| format!("{} is not of the form NAMESPACE/NAME", quoted(id)))?;
        Ok(Self {
            namespace: namespace.into(),
            name: name.into(),
        })
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}
