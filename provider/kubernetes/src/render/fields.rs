//! The fields that objects of several kinds have.

use k8s_openapi::apimachinery::pkg::api::resource;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::names::CLUSTER_LABEL;
use rediskube_model::quantity::Quantity;
use rediskube_model::scheduling::Labels;

pub(super) fn metadata(spec: &ClusterSpec, name: &str, labels: Labels) -> ObjectMeta {
    ObjectMeta {
        name: Some(name.into()),
        namespace: Some(spec.namespace.clone()),
        labels: Some(labels),
        ..ObjectMeta::default()
    }
}

/// With the cluster's labels, and those of no member.
pub(super) fn shared_metadata(spec: &ClusterSpec, name: &str) -> ObjectMeta {
    metadata(spec, name, spec.object_labels())
}

pub(super) fn annotate(metadata: &mut ObjectMeta, key: &str, value: impl Into<String>) {
    let annotations = metadata.annotations.get_or_insert_default();
    annotations.insert(key.into(), value.into());
}

/// An empty list is left out.
pub(super) fn list<T>(items: impl IntoIterator<Item = T>) -> Option<Vec<T>> {
    Some(Vec::from_iter(items)).filter(|items| !items.is_empty())
}

pub(super) fn strings<'a>(words: impl IntoIterator<Item = &'a str>) -> Option<Vec<String>> {
    list(words.into_iter().map(str::to_owned))
}

/// The labels that select the cluster's pods, or those of them that have one more label.
pub(super) fn pod_labels(spec: &ClusterSpec, further: Option<(&str, &str)>) -> Labels {
    let labels = [(CLUSTER_LABEL, spec.name.as_str())].into_iter();
    (labels.chain(further))
        .map(|(key, value)| (key.into(), value.into()))
        .collect()
}

/// With no labels it selects everything.
pub(super) fn selector(labels: Labels) -> LabelSelector {
    LabelSelector {
        match_labels: Some(labels).filter(|labels| !labels.is_empty()),
        match_expressions: None,
    }
}

pub(super) fn quantity(amount: &Quantity) -> resource::Quantity {
    resource::Quantity(amount.to_string())
}

pub(super) fn port_number(number: u16) -> IntOrString {
    IntOrString::Int(number.into())
}

pub(super) fn tcp() -> Option<String> {
    Some("TCP".into())
}
