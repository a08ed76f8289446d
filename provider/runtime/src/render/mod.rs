//! The Kubernetes objects of a cluster, as pure functions of its record.

mod containers;
mod member;
mod monitor;
mod network;
mod permissions;
mod pod;
mod proxy;
mod shared;

use rediskube_model::cluster::ClusterSpec;
use rediskube_model::digest;
use rediskube_model::record::Record;
use rediskube_model::scheduling::Labels;
use serde_json::{Value, json};

use crate::api::{Kind, name_of};
pub use containers::SERVER_CONTAINER;
pub use member::{
    BUDGET_ANNOTATION, CONFIG_KEY, FORMAT, FORMAT_ANNOTATION, SEAT_ANNOTATION, TOPOLOGY_ANNOTATION,
    claim, config_map, stateful_set,
};
pub use pod::{Pin, pod, uses_claim};
pub use shared::{members_revision, scripts, shared, shared_kinds};

/// A digest of the object as we rendered it, which tells a changed spec from a rewrite by admission.
pub const RENDERED_ANNOTATION: &str = "rediskube.io/rendered";

#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    pub kind: Kind,
    pub body: Value,
}

impl Object {
    /// `fields` are the object's top-level fields beside its metadata.
    pub fn new(kind: Kind, spec: &ClusterSpec, name: &str, labels: Labels, fields: Value) -> Self {
        let mut body = without_nulls(fields);
        body["apiVersion"] = kind.api_version.into();
        body["kind"] = kind.name.into();
        body["metadata"] = json!({"name": name, "namespace": spec.namespace, "labels": labels});
        Self { kind, body }
    }

    pub fn name(&self) -> &str {
        name_of(&self.body)
    }

    pub fn annotated(mut self, key: &str, value: impl Into<String>) -> Self {
        self.body["metadata"]["annotations"][key] = value.into().into();
        self
    }

    fn sealed(self) -> Self {
        let digest = digest::short(self.body.to_string());
        self.annotated(RENDERED_ANNOTATION, digest)
    }
}

/// An object with the cluster's labels, and those of no member.
fn shared_object(record: &Record, kind: Kind, name: &str, fields: Value) -> Object {
    Object::new(
        kind,
        record.spec(),
        name,
        record.spec().object_labels(),
        fields,
    )
}

/// Null and an empty list both stand for a field that is left out.
fn without_nulls(value: Value) -> Value {
    let is_set =
        |value: &Value| !value.is_null() && value.as_array().is_none_or(|items| !items.is_empty());
    match value {
        Value::Object(map) => map
            .into_iter()
            .map(|(key, value)| (key, without_nulls(value)))
            .filter(|(_, value)| is_set(value))
            .collect(),
        Value::Array(items) => items
            .into_iter()
            .map(without_nulls)
            .filter(is_set)
            .collect(),
        other => other,
    }
}
