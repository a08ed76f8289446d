//! Storage classes and volumes, as far as they decide where a pod can run.

use std::collections::{BTreeMap, BTreeSet};

use super::Node;
use crate::names::{LEGACY_ZONE_LABEL, ZONE_LABEL};
use crate::scheduling::Requirement;

/// The labels by which a volume may name its place, each current one with its legacy form.
pub const VOLUME_TOPOLOGY_LABELS: [(&str, &str); 2] = [
    (ZONE_LABEL, LEGACY_ZONE_LABEL),
    (
        "topology.kubernetes.io/region",
        "failure-domain.beta.kubernetes.io/region",
    ),
];

/// The CSI driver that serves a provisioner, which may be a former built-in one.
pub fn csi_driver(provisioner: &str) -> &str {
    match provisioner {
        "kubernetes.io/aws-ebs" => "ebs.csi.aws.com",
        "kubernetes.io/azure-disk" => "disk.csi.azure.com",
        "kubernetes.io/cinder" => "cinder.csi.openstack.org",
        "kubernetes.io/gce-pd" => "pd.csi.storage.gke.io",
        driver => driver,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StorageInventory {
    pub classes: BTreeMap<String, StorageClass>,
    pub volumes: BTreeMap<String, Volume>,
    /// The CSI drivers that run on some node. `None` when no node has told.
    pub node_drivers: Option<BTreeSet<String>>,
    /// The drivers that publish how much room they have.
    pub capacity_drivers: BTreeSet<String>,
    pub capacities: Vec<StorageCapacity>,
}

impl StorageInventory {
    /// The named class, or else the default: of several, the newest and then the first by name.
    pub fn class(&self, name: Option<&str>) -> Option<&StorageClass> {
        match name {
            Some(name) => self.classes.get(name),
            None => (self.classes.values().rev())
                .filter(|class| class.is_default)
                .max_by_key(|class| class.created),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StorageClass {
    pub name: String,
    pub provisioner: String,
    pub is_default: bool,
    /// Seconds since 1970.
    pub created: i64,
    /// `WaitForFirstConsumer`, as opposed to `Immediate`.
    pub waits_for_pod: bool,
    pub allows_expansion: bool,
    pub allowed_topologies: Reach,
    /// Its parameters ask for volumes that every zone of the region can attach.
    pub zone_redundant: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Volume {
    pub class: String,
    /// In bytes.
    pub size: i64,
    pub driver: Option<String>,
    /// Unclaimed, and fit for a `ReadWriteOnce` claim with a file system.
    pub available: bool,
    pub reach: Reach,
}

impl Volume {
    /// Whether a new claim of this class and size could be bound to it.
    pub fn serves(&self, class: &StorageClass, size: i64) -> bool {
        self.available && self.class == class.name && self.size >= size
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StorageCapacity {
    pub class: String,
    pub nodes: Vec<Requirement>,
    /// The largest volume that can be made there, in bytes.
    pub largest: i64,
}

/// The nodes from which a volume can be used. The default is all of them.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reach {
    /// Any one must hold, if there are any.
    pub terms: Vec<NodeTerm>,
    /// From the volume's own zone and region labels.
    pub topology: Vec<Requirement>,
}

/// All conditions must hold. A term with none matches nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct NodeTerm {
    pub labels: Vec<Requirement>,
    pub name: Vec<Requirement>,
}

impl NodeTerm {
    pub fn includes(&self, node: &Node) -> bool {
        !(self.labels.is_empty() && self.name.is_empty())
            && self.labels.iter().all(|each| node.meets(each))
            && self.name.iter().all(|each| each.accepts(Some(&node.name)))
    }
}

impl Reach {
    /// The nodes that meet every requirement.
    pub fn matching(labels: &[Requirement]) -> Self {
        let term = NodeTerm {
            labels: labels.to_vec(),
            name: Vec::new(),
        };
        Self {
            terms: Vec::from_iter((!labels.is_empty()).then_some(term)),
            topology: Vec::new(),
        }
    }

    pub fn only_node(name: &str) -> Self {
        Self {
            terms: vec![NodeTerm {
                labels: Vec::new(),
                name: vec![Requirement::one_of("metadata.name", [name])],
            }],
            topology: Vec::new(),
        }
    }

    pub fn includes(&self, node: &Node) -> bool {
        (self.terms.is_empty() || self.terms.iter().any(|term| term.includes(node)))
            && self.topology_includes(node)
    }

    fn topology_includes(&self, node: &Node) -> bool {
        let labelled = |&(current, legacy)| node.label(current).or(node.label(legacy)).is_some();
        if self.topology.is_empty() || !VOLUME_TOPOLOGY_LABELS.iter().any(labelled) {
            return true;
        }
        self.topology.iter().all(|requirement| {
            let successor = VOLUME_TOPOLOGY_LABELS
                .iter()
                .find(|(_, legacy)| *legacy == requirement.key)
                .and_then(|(current, _)| node.label(current));
            requirement.accepts(node.label(&requirement.key).or(successor))
        })
    }
}
