//! The little that marking needs to know of a node.

use rediskube_model::inventory::names_a_zone;
use rediskube_model::names::{LEGACY_ZONE_LABEL, ZONE_LABEL};
use rediskube_model::scheduling::{Labels, Taint};
use serde::{Deserialize, Serialize};

use super::marks::CLAIMS_ANNOTATION;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Object")]
pub struct Node {
    pub name: String,
    pub labels: Labels,
    pub(super) resource_version: String,
    pub(super) taints: Vec<NodeTaint>,
    /// The text of our annotation.
    pub(super) claims: Option<String>,
}

/// Others' taints are written back whole, `timeAdded` and all.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct NodeTaint {
    #[serde(flatten)]
    pub taint: Taint,
    #[serde(flatten)]
    pub rest: serde_json::Map<String, serde_json::Value>,
}

impl Node {
    pub fn zone(&self) -> Option<&String> {
        let mut keys = [ZONE_LABEL, LEGACY_ZONE_LABEL].into_iter();
        let (key, value) = keys.find_map(|key| self.labels.get_key_value(key))?;
        let labels = (self.labels.iter()).map(|(key, value)| (key.as_str(), value.as_str()));
        names_a_zone(key, value, labels).then_some(value)
    }
}

#[derive(Deserialize)]
struct Object {
    metadata: Metadata,
    #[serde(default)]
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    resource_version: String,
    labels: Labels,
    annotations: Labels,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    taints: Vec<NodeTaint>,
}

impl From<Object> for Node {
    fn from(Object { mut metadata, spec }: Object) -> Self {
        Self {
            claims: metadata.annotations.remove(CLAIMS_ANNOTATION),
            name: metadata.name,
            labels: metadata.labels,
            resource_version: metadata.resource_version,
            taints: spec.taints,
        }
    }
}
