//! What placement is asked, and what it answers.

use std::collections::BTreeMap;

use rediskube_model::catalog::Catalog;
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::inventory::Size;
use rediskube_model::layout::{Layout, Member, MemberId, Role, Seat, Survives};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Booking, Refusal};

#[derive(Clone, Debug)]
pub struct Request<'a> {
    pub spec: &'a ClusterSpec,
    pub catalog: &'a Catalog,
    /// The size of a whole pod as admission leaves it. `Primary` stands for all data members.
    pub admitted: BTreeMap<Role, Size>,
    /// Empty for a new cluster, whose members then take over any claims that bear their names.
    pub current: Vec<Current>,
}

impl<'a> Request<'a> {
    pub fn new(spec: &'a ClusterSpec, catalog: &'a Catalog) -> Self {
        Self {
            spec,
            catalog,
            admitted: BTreeMap::new(),
            current: Vec::new(),
        }
    }

    /// A pod's size as admitted, or else the sum of its containers with no LimitRange applied.
    pub fn stated_size(&self, role: Role) -> Size {
        let containers = self.spec.containers(role).into_iter();
        let asked = containers.fold(Size::default(), |sum, it| {
            sum + Size::of(&it.cpu, &it.memory)
        });
        self.admitted_size(role).unwrap_or(asked)
    }

    pub(crate) fn admitted_size(&self, role: Role) -> Option<Size> {
        let data = if role == Role::Replica {
            Role::Primary
        } else {
            role
        };
        self.admitted.get(&data).copied()
    }
}

/// A member of a cluster that exists.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Current {
    /// Its home role, and where it is now.
    pub seat: Seat,
    /// It is retired whatever happens, as for a new storage class.
    pub replace: bool,
    /// The change restarts it, so its node must take it again. Otherwise it may stay on a node
    /// that takes no new pods.
    pub restarts: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    pub layout: Layout,
    /// The current members that the layout does without.
    pub retired: Vec<MemberId>,
    pub warnings: Vec<String>,
    pub booking: Booking,
}

impl Placement {
    pub fn picture(&self, cluster: &str) -> String {
        crate::picture(cluster, &self.layout)
    }
}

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
                layout, warnings, ..
            }) => Self {
                feasible: true,
                survives: layout.survives,
                members: (layout.seats.iter().map(|seat| seat.to_member(cluster))).collect(),
                warnings: warnings.clone(),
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
