//! The identity of a pool or a spread.

use std::fmt;
use std::str::FromStr;

use rediskube_model::names::{check_dns_label, quoted};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The import id is the name.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Name {
    /// The name.
    pub name: String,
}

impl FromStr for Name {
    type Err = String;

    fn from_str(id: &str) -> Result<Self, String> {
        check_dns_label(id, 63).map_err(|_| {
            format!(
                "The import id is the name alone, and {} is no name",
                quoted(id)
            )
        })?;
        Ok(Self {
            name: id.to_owned(),
        })
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
