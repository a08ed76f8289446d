//! Pods.

use rediskube_model::names::{BACKUP_LABEL, CLUSTER_LABEL, MEMBER_LABEL};

use super::{Amounts, Condition, LabelSelector, Meta, Resources};

messages! {
    Pod {
        metadata: Meta = 1 (message, required),
        spec: PodSpec = 2 (message, required),
        status: PodStatus = 3 (message, required),
    }
    PodSpec {
        volumes: Vec<PodVolume> = 1 (message, repeated),
        containers: Vec<Container> = 2 (message, repeated),
        node_name: String = 10 (string),
        affinity: Affinity = 18 (message, required),
        init_containers: Vec<Container> = 20 (message, repeated),
        overhead: Amounts = 32 (btree_map = "string, message"),
        resources: Resources = 40 (message, required),
    }
    Container {
        name: String = 1 (string),
        resources: Resources = 8 (message, required),
        restart_policy: String = 24 (string),
    }
    PodVolume {
        name: String = 1 (string),
        #[serde(flatten)]
        source: PodVolumeSource = 2 (message, required),
    }
    PodVolumeSource {
        persistent_volume_claim: Option<ClaimSource> = 10 (message, optional),
        ephemeral: Option<Present> = 29 (message, optional),
    }
    ClaimSource {
        claim_name: String = 1 (string),
    }
    Present {}
    Affinity {
        pod_anti_affinity: AntiAffinity = 3 (message, required),
    }
    AntiAffinity {
        required_during_scheduling_ignored_during_execution: Vec<AffinityTerm> = 1 (message, repeated),
    }
    AffinityTerm {
        label_selector: Option<LabelSelector> = 1 (message, optional),
        namespaces: Vec<String> = 2 (string, repeated),
        topology_key: String = 3 (string),
        namespace_selector: Option<LabelSelector> = 4 (message, optional),
    }
    PodStatus {
        phase: String = 1 (string),
        conditions: Vec<Condition> = 2 (message, repeated),
        container_statuses: Vec<ContainerStatus> = 8 (message, repeated),
        init_container_statuses: Vec<ContainerStatus> = 10 (message, repeated),
        nominated_node_name: String = 11 (string),
    }
    ContainerStatus {
        name: String = 1 (string),
        allocated_resources: Amounts = 10 (btree_map = "string, message"),
        resources: Option<Resources> = 11 (message, optional),
    }
}

pub const RESIZE_PENDING: &str = "PodResizePending";

pub(super) fn redact(pod: &mut Pod) {
    (pod.metadata.labels)
        .retain(|key, _| [CLUSTER_LABEL, MEMBER_LABEL, BACKUP_LABEL].contains(&key.as_str()));
    (pod.spec.volumes).retain(|volume| volume.source != PodVolumeSource::default());
    (pod.status.conditions).retain(|condition| condition.r#type == RESIZE_PENDING);
}
