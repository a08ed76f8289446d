//! Where a new volume lives.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Node;
use k8s_openapi::api::storage::v1::StorageClass;
use kube::ResourceExt;
use serde_json::{Value, json};

const HOSTNAME: &str = "kubernetes.io/hostname";
const ZONES: [&str; 2] = [
    "topology.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/zone",
];

/// The label that a volume made for this node is tied to: its zone, or failing that the node.
fn place<'a>(node: &'a Node, class: &StorageClass) -> Option<(&'static str, &'a String)> {
    let zones = if class.provisioner.contains("local") {
        &[][..]
    } else {
        &ZONES[..]
    };
    zones
        .iter()
        .chain([&HOSTNAME])
        .find_map(|key| Some((*key, node.labels().get(*key)?)))
}

pub(super) fn affinity(node: &Node, class: &StorageClass) -> Option<Value> {
    let (key, value) = place(node, class)?;
    let expression = json!({"key": key, "operator": "In", "values": [value]});
    Some(json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [expression]}]}}))
}

/// For `Immediate` binding: the allowed zones take turns, with no regard to any pod.
pub(super) fn any_allowed<'a>(
    nodes: &'a [Node],
    class: &StorageClass,
    turn: usize,
) -> Option<&'a Node> {
    let allowed = nodes.iter().filter(|node| allows(class, node));
    let places: BTreeMap<_, _> = allowed.map(|node| (place(node, class), node)).collect();
    places
        .values()
        .nth(turn.checked_rem(places.len())?)
        .copied()
}

fn allows(class: &StorageClass, node: &Node) -> bool {
    let terms = class.allowed_topologies.as_deref().unwrap_or_default();
    terms.is_empty()
        || terms.iter().any(|term| {
            term.match_label_expressions
                .iter()
                .flatten()
                .all(|expression| {
                    node.labels()
                        .get(&expression.key)
                        .is_some_and(|value| expression.values.contains(value))
                })
        })
}
