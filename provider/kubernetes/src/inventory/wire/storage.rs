//! Claims, volumes, classes and what CSI drivers publish.

use rediskube_model::scheduling::Labels;

use super::{Amounts, Expression, FullMeta, LabelSelector, Meta, Present, Quantity, Resources};

pub const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
pub const DEFAULT_CLASS: [&str; 2] = [
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
];
/// The parameters by which an Azure disk is made zone-redundant, in lower case.
pub const SKU_PARAMETERS: [&str; 2] = ["skuname", "storageaccounttype"];

messages! {
    Claim {
        metadata: FullMeta = 1 (message, required),
        spec: ClaimSpec = 2 (message, required),
    }
    ClaimSpec {
        resources: Resources = 2 (message, required),
        volume_name: String = 3 (string),
        storage_class_name: Option<String> = 5 (string, optional),
    }
    Volume {
        metadata: Meta = 1 (message, required),
        spec: VolumeSpec = 2 (message, required),
        status: VolumeStatus = 3 (message, required),
    }
    VolumeSpec {
        capacity: Amounts = 1 (btree_map = "string, message"),
        #[serde(flatten)]
        source: VolumeSource = 2 (message, required),
        access_modes: Vec<String> = 3 (string, repeated),
        claim_ref: Option<ClaimRef> = 4 (message, optional),
        storage_class_name: String = 6 (string),
        volume_mode: String = 8 (string),
        node_affinity: VolumeAffinity = 9 (message, required),
    }
    VolumeSource {
        gce_persistent_disk: Option<Present> = 1 (message, optional),
        aws_elastic_block_store: Option<Present> = 2 (message, optional),
        cinder: Option<Present> = 8 (message, optional),
        azure_disk: Option<Present> = 16 (message, optional),
        csi: Option<CsiSource> = 22 (message, optional),
    }
    CsiSource {
        driver: String = 1 (string),
    }
    ClaimRef {
        namespace: String = 2 (string),
        name: String = 3 (string),
    }
    VolumeAffinity {
        required: NodeSelector = 1 (message, required),
    }
    NodeSelector {
        node_selector_terms: Vec<NodeTerm> = 1 (message, repeated),
    }
    NodeTerm {
        match_expressions: Vec<Expression> = 1 (message, repeated),
        match_fields: Vec<Expression> = 2 (message, repeated),
    }
    VolumeStatus {
        phase: String = 1 (string),
    }
    StorageClass {
        metadata: FullMeta = 1 (message, required),
        provisioner: String = 2 (string),
        parameters: Labels = 3 (btree_map = "string, string"),
        allow_volume_expansion: bool = 6 (bool),
        volume_binding_mode: String = 7 (string),
        allowed_topologies: Vec<TopologyTerm> = 8 (message, repeated),
    }
    TopologyTerm {
        match_label_expressions: Vec<TopologyLabel> = 1 (message, repeated),
    }
    TopologyLabel {
        key: String = 1 (string),
        values: Vec<String> = 2 (string, repeated),
    }
    CsiNode {
        metadata: Meta = 1 (message, required),
        spec: CsiNodeSpec = 2 (message, required),
    }
    CsiNodeSpec {
        drivers: Vec<NodeDriver> = 1 (message, repeated),
    }
    NodeDriver {
        name: String = 1 (string),
        allocatable: VolumeCount = 4 (message, required),
    }
    VolumeCount {
        count: Option<i32> = 1 (int32, optional),
    }
    CsiDriver {
        metadata: Meta = 1 (message, required),
        spec: CsiDriverSpec = 2 (message, required),
    }
    CsiDriverSpec {
        storage_capacity: bool = 4 (bool),
    }
    StorageCapacity {
        metadata: Meta = 1 (message, required),
        node_topology: Option<LabelSelector> = 2 (message, optional),
        storage_class_name: String = 3 (string),
        capacity: Option<Quantity> = 4 (message, optional),
        maximum_volume_size: Option<Quantity> = 5 (message, optional),
    }
    VolumeAttachment {
        metadata: Meta = 1 (message, required),
        spec: AttachmentSpec = 2 (message, required),
    }
    AttachmentSpec {
        attacher: String = 1 (string),
        source: AttachmentSource = 2 (message, required),
        node_name: String = 3 (string),
    }
    AttachmentSource {
        persistent_volume_name: String = 1 (string),
    }
}

pub(super) fn redact_claim(claim: &mut Claim) {
    (claim.metadata.annotations).retain(|key, _| key == SELECTED_NODE);
}

/// A class's parameters may hold a password.
pub(super) fn redact_class(class: &mut StorageClass) {
    (class.metadata.annotations).retain(|key, _| DEFAULT_CLASS.contains(&key.as_str()));
    (class.parameters).retain(|key, _| SKU_PARAMETERS.contains(&key.to_lowercase().as_str()));
}
