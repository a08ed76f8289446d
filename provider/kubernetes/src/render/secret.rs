//! The Secrets that a cluster keeps for itself and its clients.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::secrets::Data;

use super::Object;
use super::fields::shared_metadata;

pub fn secret(spec: &ClusterSpec, name: &str, data: Data) -> Object {
    let entries = (data.into_iter()).map(|(key, text)| (key, ByteString(text.into_bytes())));
    Object::new(Secret {
        metadata: shared_metadata(spec, name),
        type_: Some("Opaque".into()),
        data: Some(entries.collect()),
        ..Secret::default()
    })
}
