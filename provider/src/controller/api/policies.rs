//! Crossplane's management policies.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Policy {
    Observe,
    Create,
    Update,
    Delete,
    LateInitialize,
    #[serde(rename = "*")]
    All,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Policies(Vec<Policy>);

impl Default for Policies {
    fn default() -> Self {
        Self(vec![Policy::All])
    }
}

impl Policies {
    pub fn allow(&self, policy: Policy) -> bool {
        self.0.contains(&policy) || self.0.contains(&Policy::All)
    }

    pub fn pause(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether it leaves everything as it is, so that it may look at what another owns.
    pub fn only_observe(&self) -> bool {
        let changes = [Policy::Create, Policy::Update, Policy::Delete];
        !changes.into_iter().any(|it| self.allow(it))
    }
}
