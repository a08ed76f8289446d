//! A placement or a refusal, as the data source and the command line show it.

use rediskube_model::layout::{Member, Survives};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::placement::Placement;
use crate::refusal::Refusal;

/// Where a cluster's members would go, or why they cannot.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Outcome {
    /// Whether the cluster fits and survives what it is asked to.
    pub feasible: bool,
    /// The loss that the layout survives.
    pub survives: Survives,
    /// The layout; empty when not feasible.
    pub members: Vec<Member>,
    /// Why it is not feasible.
    pub reasons: Vec<String>,
    /// Changes of which any one makes it feasible.
    pub remedies: Vec<String>,
    /// What a plan would warn of.
    pub warnings: Vec<String>,
}

impl Outcome {
    pub fn new(cluster: &str, result: &Result<Placement, Refusal>) -> Self {
        match result {
            Ok(Placement {
                layout,
                warnings,
                backup_warnings,
                ..
            }) => Self {
                feasible: true,
                survives: layout.survives,
                members: (layout.seats.iter().map(|seat| seat.to_member(cluster))).collect(),
                warnings: [&warnings[..], backup_warnings].concat(),
                ..Self::default()
            },
            Err(refusal) => Self {
                reasons: [std::slice::from_ref(&refusal.title), &refusal.reasons].concat(),
                remedies: refusal.remedies.clone(),
                ..Self::default()
            },
        }
    }
}
