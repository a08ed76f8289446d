//! The fields that many callers read, with an absent one as empty.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{ContainerStatus, Node, Pod, PodCondition, Secret, Toleration};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use k8s_openapi::jiff::Timestamp;
use kube::{Resource, ResourceExt};
use rediskube_model::names::{CLUSTER_LABEL, MANAGER};
use rediskube_model::{quantity, scheduling};
use serde::de::DeserializeOwned;
use serde::de::value::{self, StrDeserializer};

pub fn name_of(object: &impl Resource) -> &str {
    object.meta().name.as_deref().unwrap_or_default()
}

pub fn uid_of(object: &impl Resource) -> &str {
    object.meta().uid.as_deref().unwrap_or_default()
}

pub fn created(object: &impl Resource) -> Option<Timestamp> {
    object.meta().creation_timestamp.as_ref().map(|time| time.0)
}

pub fn is_deleting(object: &impl Resource) -> bool {
    object.meta().deletion_timestamp.is_some()
}

pub fn annotation<'a>(object: &'a impl Resource, key: &str) -> &'a str {
    object.annotations().get(key).map_or("", String::as_str)
}

/// The fields that our server-side apply owns.
pub(crate) fn applied_fields(object: &impl Resource) -> Option<&ManagedFieldsEntry> {
    (object.managed_fields().iter()).find(|entry| {
        entry.manager.as_deref() == Some(MANAGER) && entry.operation.as_deref() == Some("Apply")
    })
}

/// By its labels or, should someone have taken those off, by who wrote it.
pub(crate) fn is_ours(object: &impl Resource, cluster: &str) -> bool {
    match object.labels().get(CLUSTER_LABEL) {
        Some(owner) => owner == cluster,
        None => applied_fields(object).is_some(),
    }
}

/// The entries of a Secret that are text.
pub fn decode(secret: &Secret) -> BTreeMap<String, String> {
    let entries = secret.data.iter().flatten();
    entries
        .filter_map(|(key, value)| Some((key.clone(), String::from_utf8(value.0.clone()).ok()?)))
        .collect()
}

/// The bytes under the key `storage` of a claim's requests or capacity.
pub(crate) fn storage_bytes(resources: Option<&BTreeMap<String, Quantity>>) -> Option<i64> {
    Some(amount(resources, "storage")?.units())
}

/// One of a container's or a claim's requests or limits.
pub fn amount(
    amounts: Option<&BTreeMap<String, Quantity>>,
    name: &str,
) -> Option<quantity::Quantity> {
    amounts?.get(name)?.0.parse().ok()
}

pub fn node_name(pod: &Pod) -> Option<&str> {
    pod.spec.as_ref()?.node_name.as_deref()
}

pub(crate) fn is_pending(pod: &Pod) -> bool {
    (pod.status.as_ref()).is_some_and(|status| status.phase.as_deref() == Some("Pending"))
}

pub(crate) fn pod_condition<'a>(pod: &'a Pod, kind: &str) -> Option<&'a PodCondition> {
    let mut conditions = pod.status.as_ref()?.conditions.iter().flatten();
    conditions.find(|condition| condition.type_ == kind)
}

pub fn is_pod_ready(pod: &Pod) -> bool {
    pod_condition(pod, "Ready").is_some_and(|ready| ready.status == "True")
}

pub(crate) fn is_node_ready(node: &Node) -> bool {
    let mut conditions = node.status.iter().flat_map(|it| &it.conditions).flatten();
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

pub(crate) fn not_ready_since(node: &Node) -> Option<k8s_openapi::jiff::Timestamp> {
    let mut conditions = node.status.iter().flat_map(|it| &it.conditions).flatten();
    let condition = conditions.find(|it| it.type_ == "Ready" && it.status != "True")?;
    Some(condition.last_transition_time.as_ref()?.0)
}

pub(crate) fn container_statuses(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    (pod.status.iter().flat_map(|it| &it.container_statuses)).flatten()
}

pub fn is_running(pod: &Pod, container: &str) -> bool {
    container_statuses(pod).any(|status| {
        status.name == container && status.state.as_ref().is_some_and(|it| it.running.is_some())
    })
}

/// `None` for an operator or an effect that we do not know.
pub fn toleration(toleration: &Toleration) -> Option<scheduling::Toleration> {
    Some(scheduling::Toleration {
        key: toleration.key.clone(),
        operator: variant(toleration.operator.as_deref().unwrap_or("Equal")).ok()?,
        value: toleration.value.clone(),
        effect: toleration.effect.as_deref().map(variant).transpose().ok()?,
        toleration_seconds: toleration.toleration_seconds,
    })
}

fn variant<T: DeserializeOwned>(name: &str) -> Result<T, value::Error> {
    T::deserialize(StrDeserializer::new(name))
}
