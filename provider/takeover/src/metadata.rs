//! What the metadata of a pod, of its controller or of a custom resource says of who made it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};

pub fn label<'a>(object: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    object.labels.as_ref()?.get(key).map(String::as_str)
}

/// The reference to the custom resource that owns the object.
pub fn custom_owner(object: &ObjectMeta) -> Option<&OwnerReference> {
    let mut owners = object.owner_references.iter().flatten();
    owners.find(|owner| owner.api_version.contains('.'))
}

pub fn helm_release(object: &ObjectMeta) -> Option<&str> {
    let annotations = object.annotations.as_ref()?;
    annotations
        .get("meta.helm.sh/release-name")
        .map(String::as_str)
}
