//! What drift of settings and users is measured against.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::config::{Config, is_of_a_module, names_of};
use crate::version::Version;

/// What the servers reported just after they were configured. Servers rewrite what they are
/// given, differently in each version, so drift is judged against this and not against the spec.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Baseline {
    /// The server's full version.
    pub server: String,
    pub config_revision: String,
    pub config: Config,
    /// Values seen while the spec did not set them: what removing a setting goes back to.
    pub defaults: Config,
    pub users_revision: String,
    /// Each user's rules, with no passwords.
    pub rules: BTreeMap<String, String>,
    /// What wrote the data, for when no server can be asked.
    pub data_version: Version,
}

impl Baseline {
    /// What the setting goes back to when it is removed, if that is known.
    ///
    /// A module's default may follow the node's cores. And a baseline of release 0.1.0 may hold the
    /// user's value as the default of an alias, so all of a setting's names must agree.
    pub fn default_of(&self, name: &str) -> Option<&String> {
        let default = self.defaults.get(name).filter(|_| !is_of_a_module(name))?;
        let agrees = |name: &&str| {
            !self.config.contains_key(*name) || self.defaults.get(*name) == Some(default)
        };
        names_of(name).iter().all(agrees).then_some(default)
    }
}
