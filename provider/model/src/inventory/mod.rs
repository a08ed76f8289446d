//! What placement knows of a Kubernetes cluster: its nodes, with their pods folded into sums.

mod labels;
mod namespace;
mod storage;
mod zone;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::{Add, AddAssign};

use crate::catalog::NodePoolSpec;
use crate::layout::MemberId;
use crate::quantity::Quantity;
use crate::scheduling::{Requirement, Taint};
pub use labels::NodeLabels;
pub use namespace::*;
pub use storage::*;
pub use zone::{is_fault_domain, names_a_zone};

pub const MAX_NODES: usize = 20_000;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Inventory {
    /// In the order of their names.
    pub nodes: Vec<Node>,
    /// The bound pods of every managed cluster. Their nodes' sums include them.
    pub members: Vec<MemberPod>,
    /// The pods of scheduled backups that have not ended. Their nodes' sums include them.
    pub backups: Vec<BackupPod>,
    pub repulsions: Vec<Repulsion>,
    pub namespaces: BTreeMap<String, Namespace>,
    pub storage: StorageInventory,
    /// What other clusters of this plan expect of nodes that do not exist yet.
    pub promised: BTreeMap<FutureNode, Usage>,
    /// By pool, the taints that this plan gives to its nodes, and so to those yet to come.
    pub pool_taints: BTreeMap<String, Vec<Taint>>,
    /// What we had no right to list.
    pub gaps: Vec<Gap>,
}

impl Inventory {
    pub fn node_index(&self, name: &str) -> Option<usize> {
        self.nodes
            .binary_search_by(|node| node.name.as_str().cmp(name))
            .ok()
    }

    pub fn node(&self, name: &str) -> Option<&Node> {
        self.node_index(name).map(|index| &self.nodes[index])
    }

    pub fn pods_of<'a>(
        &'a self,
        namespace: &'a str,
        cluster: &'a str,
    ) -> impl Iterator<Item = &'a MemberPod> {
        self.members
            .iter()
            .filter(move |pod| pod.namespace == namespace && pod.cluster == cluster)
    }

    pub fn backup_of(&self, namespace: &str, cluster: &str) -> Option<&BackupPod> {
        (self.backups.iter()).find(|pod| pod.namespace == namespace && pod.cluster == cluster)
    }

    pub fn gap(&self, resource: &str) -> Option<&Gap> {
        self.gaps.iter().find(|gap| gap.resource == resource)
    }
}

/// Millicores and bytes, as the scheduler counts them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size {
    pub cpu: i64,
    pub memory: i64,
    pub ephemeral_storage: i64,
}

impl Size {
    pub fn of(cpu: &Quantity, memory: &Quantity) -> Self {
        Self {
            cpu: cpu.millis(),
            memory: memory.units(),
            ephemeral_storage: 0,
        }
    }

    /// Applies `combine` to each resource.
    pub fn zip(self, other: Self, combine: impl Fn(i64, i64) -> i64) -> Self {
        Self {
            cpu: combine(self.cpu, other.cpu),
            memory: combine(self.memory, other.memory),
            ephemeral_storage: combine(self.ephemeral_storage, other.ephemeral_storage),
        }
    }

    /// By how much this exceeds `other`, and zero where it does not.
    pub fn beyond(self, other: Self) -> Self {
        self.zip(other, |own, other| own.saturating_sub(other).max(0))
    }
}

impl Add for Size {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.zip(other, i64::saturating_add)
    }
}

impl AddAssign for Size {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

/// What the pods on one node take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub size: Size,
    pub pods: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Node {
    pub name: String,
    pub labels: NodeLabels,
    pub taints: Vec<Taint>,
    pub cordoned: bool,
    /// The `Ready` condition is `False` or `Unknown`.
    pub not_ready: bool,
    pub allocatable: Size,
    pub max_pods: i64,
    pub used: Usage,
    /// By CSI driver; a driver without an entry has no limit.
    pub attachments: BTreeMap<String, Attachments>,
}

impl Node {
    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key)
    }

    /// Its zone, where the label `key` names the zones.
    pub fn zone(&self, key: &str) -> Option<&str> {
        (self.label(key)).filter(|value| names_a_zone(key, value, self.labels.iter()))
    }

    pub fn meets(&self, requirement: &Requirement) -> bool {
        requirement.accepts(self.label(&requirement.key))
    }

    pub fn free(&self) -> Size {
        self.allocatable.beyond(self.used.size)
    }
}

/// Which nodes belong to a pool, also before the pool has labelled them.
pub enum Membership<'a> {
    Named(BTreeSet<&'a str>),
    Selected(Vec<Requirement>),
}

impl<'a> Membership<'a> {
    pub fn of(pool: &'a NodePoolSpec) -> Self {
        if pool.node_names.is_empty() {
            Self::Selected(pool.requirements())
        } else {
            Self::Named(pool.node_names.iter().map(String::as_str).collect())
        }
    }

    pub fn includes(&self, node: &Node) -> bool {
        match self {
            Self::Named(names) => names.contains(node.name.as_str()),
            Self::Selected(requirements) => requirements.iter().all(|each| node.meets(each)),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Attachments {
    pub limit: i64,
    pub used: i64,
}

/// A node that a pool's autoscaler may add.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FutureNode {
    pub pool: String,
    pub zone: String,
    pub ordinal: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemberPod {
    pub namespace: String,
    pub cluster: String,
    pub member: MemberId,
    pub node: String,
    pub size: Size,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BackupPod {
    pub namespace: String,
    pub cluster: String,
    /// One that has no node yet still counts against quotas.
    pub node: Option<String>,
    pub size: Size,
}

/// A required anti-affinity term of bound pods. It bans the pods that it selects from every node
/// that shares a value of `topology_key` with one of `nodes`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Repulsion {
    pub term: AntiAffinity,
    /// One of the pods that carry the term, as `namespace/name`.
    pub pod: String,
    pub nodes: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct AntiAffinity {
    pub selector: Vec<Requirement>,
    pub namespaces: Vec<String>,
    /// Selects further namespaces by their labels; an empty one selects all.
    pub namespace_selector: Option<Vec<Requirement>>,
    pub topology_key: String,
    /// The namespace and name of the managed cluster whose pods carry the term, if they are ours.
    pub owner: Option<(String, String)>,
}

/// A kind of object that could not be listed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gap {
    pub group: String,
    pub resource: String,
    /// `None` when the right is needed across the Kubernetes cluster.
    pub namespace: Option<String>,
}

/// Says what is missing, and the rule that grants it.
impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            group, resource, ..
        } = self;
        write!(f, "the provider may not list {resource}; grant it ")?;
        write!(
            f,
            "{{apiGroups: [{group:?}], resources: [{resource:?}], verbs: [\"list\"]}} "
        )?;
        match &self.namespace {
            Some(namespace) => write!(f, "in a Role in namespace {namespace}"),
            None => f.write_str("in a ClusterRole"),
        }
    }
}
