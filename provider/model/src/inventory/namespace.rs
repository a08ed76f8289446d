//! What a namespace holds that bears on a new pod or claim.

use std::collections::BTreeMap;

use crate::quantity::Quantity;
use crate::scheduling::{Labels, Requirement};

/// Amounts by their Kubernetes resource name.
pub type Amounts = BTreeMap<String, Quantity>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Namespace {
    pub labels: Labels,
    pub claims: BTreeMap<String, Claim>,
    pub quotas: Vec<Quota>,
    pub limits: Vec<Limit>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Claim {
    pub class: Option<String>,
    /// The requested size, in bytes.
    pub size: i64,
    /// The volume to which it is bound.
    pub volume: Option<String>,
    /// The node for which a volume is being made.
    pub selected_node: Option<String>,
    pub deleting: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Quota {
    pub name: String,
    pub hard: Amounts,
    /// In thousandths.
    pub used: BTreeMap<String, i128>,
    /// Keyed by scope name. The quota counts only what meets them all.
    pub scopes: Vec<Requirement>,
}

/// One entry of a LimitRange.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limit {
    /// The LimitRange's name.
    pub name: String,
    pub subject: LimitSubject,
    pub min: Amounts,
    pub max: Amounts,
    pub default_limit: Amounts,
    pub default_request: Amounts,
    pub max_ratio: Amounts,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LimitSubject {
    Container,
    Pod,
    Claim,
}
