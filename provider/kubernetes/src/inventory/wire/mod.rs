//! The few fields of Kubernetes objects that placement reads, in both protobuf and JSON.
//!
//! Decoding skips everything else without building it, which is what makes a large cluster cheap
//! to read. A snapshot is these types written out, so it cannot hold a field that is not here.

/// Declares messages. The tags are those of `generated.proto` in k8s.io/api.
macro_rules! messages {
    ($($name:ident { $($(#[$extra:meta])* $field:ident: $type:ty = $tag:literal ($($kind:tt)*),)* })*) => {$(
        #[derive(Clone, PartialEq, prost::Message, serde::Serialize, serde::Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        pub struct $name {$(
            #[prost($($kind)*, tag = $tag)]
            #[serde(skip_serializing_if = "crate::inventory::wire::is_default")]
            $(#[$extra])*
            pub $field: $type,
        )*}
    )*};
}

mod cluster;
mod pod;
mod storage;

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;
use rediskube_model::quantity::Quantity as Parsed;
use rediskube_model::scheduling::Labels;
use serde::de::{DeserializeOwned, Error as _};
use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub use cluster::*;
pub use pod::*;
pub use storage::*;

/// A kind of object that is listed.
pub trait Kind: prost::Message + Default + Serialize + DeserializeOwned {
    const API_VERSION: &str;
    const KIND: &str;
    const RESOURCE: &str;

    /// Drops what placement does not read from the maps that are decoded whole.
    fn redact(&mut self) {}

    fn group() -> &'static str {
        Self::API_VERSION
            .split_once('/')
            .map_or("", |(group, _)| group)
    }
}

macro_rules! kinds {
    ($($type:ident: $version:literal $kind:literal $resource:literal $(=> $redact:path)?;)*) => {$(
        impl Kind for $type {
            const API_VERSION: &str = $version;
            const KIND: &str = $kind;
            const RESOURCE: &str = $resource;
            $(fn redact(&mut self) { $redact(self) })?
        }
    )*};
}

kinds! {
    Node: "v1" "Node" "nodes" => cluster::redact_node;
    Pod: "v1" "Pod" "pods" => pod::redact;
    Namespace: "v1" "Namespace" "namespaces";
    ResourceQuota: "v1" "ResourceQuota" "resourcequotas";
    LimitRange: "v1" "LimitRange" "limitranges";
    Claim: "v1" "PersistentVolumeClaim" "persistentvolumeclaims" => storage::redact_claim;
    Volume: "v1" "PersistentVolume" "persistentvolumes";
    StorageClass: "storage.k8s.io/v1" "StorageClass" "storageclasses" => storage::redact_class;
    CsiNode: "storage.k8s.io/v1" "CSINode" "csinodes";
    CsiDriver: "storage.k8s.io/v1" "CSIDriver" "csidrivers";
    StorageCapacity: "storage.k8s.io/v1" "CSIStorageCapacity" "csistoragecapacities";
    VolumeAttachment: "storage.k8s.io/v1" "VolumeAttachment" "volumeattachments";
}

pub type Amounts = BTreeMap<String, Quantity>;

messages! {
    Meta {
        name: String = 1 (string),
        namespace: String = 3 (string),
        labels: Labels = 11 (btree_map = "string, string"),
    }
    FullMeta {
        name: String = 1 (string),
        namespace: String = 3 (string),
        creation_timestamp: Option<Time> = 8 (message, optional),
        deletion_timestamp: Option<Time> = 9 (message, optional),
        annotations: Labels = 12 (btree_map = "string, string"),
    }
    Expression {
        key: String = 1 (string),
        operator: String = 2 (string),
        values: Vec<String> = 3 (string, repeated),
    }
    LabelSelector {
        match_labels: Labels = 1 (btree_map = "string, string"),
        match_expressions: Vec<Expression> = 2 (message, repeated),
    }
    Resources {
        limits: Amounts = 1 (btree_map = "string, message"),
        requests: Amounts = 2 (btree_map = "string, message"),
    }
    Condition {
        r#type: String = 1 (string),
        status: String = 2 (string),
        reason: String = 5 (string),
    }
}

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Quantity {
    #[prost(string, tag = 1)]
    pub text: String,
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Parsed::deserialize(deserializer)?.to_string();
        Ok(Self { text })
    }
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Time {
    #[prost(int64, tag = 1)]
    pub seconds: i64,
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&Timestamp::from_second(self.seconds).map_err(S::Error::custom)?)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let time: Timestamp = String::deserialize(deserializer)?
            .parse()
            .map_err(D::Error::custom)?;
        let seconds = time.as_second();
        Ok(Self { seconds })
    }
}
