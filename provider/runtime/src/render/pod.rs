//! A member's pod. It passes the `restricted` Pod Security level.

use rediskube_model::cluster::Mode;
use rediskube_model::layout::{MemberId, Role, Seat, Survives};
use rediskube_model::names::{CLUSTER_LABEL, HOSTNAME_LABEL, MEMBER_LABEL, REVISION_ANNOTATION};
use rediskube_model::record::Record;
use rediskube_model::scheduling::Requirement;
use serde_json::{Value, json};

use super::Object;
use super::containers::{containers, init_containers, volumes};
use crate::api::{Kind, items};

/// Time to hand over, and then to write the last of a small dataset.
const GRACE_SECONDS: i64 = 120;
/// A last snapshot at 17 MiB a second, which a small network disk can do.
const SAVE_SECONDS_PER_GIB: i64 = 60;
/// The cluster autoscaler keeps a node whose pods have other `emptyDir` volumes than these.
const EVICTABLE_VOLUMES: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";

/// How a pod is led to its planned node. A pod keeps its affinity for life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pin {
    None,
    /// An autoscaler can still move the pod.
    Preferred,
    Required,
}

impl Pin {
    /// For a member's next pod. The scheduler can overrule a preference, as when it scores only a sample
    /// of many nodes, so that is enough only where any node of the zone keeps the plan's promises.
    pub fn planned(record: &Record, seat: &Seat, present_node: Option<&str>) -> Self {
        let leaves_node = present_node.is_some() && present_node != seat.node.as_deref();
        let counts_on_nodes = record.layout.survives == Survives::Node
            || record.terms.spread.max_members_per_node.is_some();
        if leaves_node || counts_on_nodes {
            Self::Required
        } else {
            Self::Preferred
        }
    }

    pub fn of(pod_spec: &Value) -> Self {
        let affinity = &pod_spec["affinity"]["nodeAffinity"];
        let names_node = |term: &Value| !term["matchFields"].is_null();
        let required = &affinity["requiredDuringSchedulingIgnoredDuringExecution"];
        let preferred = items(&affinity["preferredDuringSchedulingIgnoredDuringExecution"]);
        if items(&required["nodeSelectorTerms"]).iter().any(names_node) {
            Self::Required
        } else if preferred.iter().any(|it| names_node(&it["preference"])) {
            Self::Preferred
        } else {
            Self::None
        }
    }
}

/// The pod that the member's StatefulSet would create.
pub fn pod(record: &Record, seat: &Seat, pin: Pin) -> Object {
    let spec = record.spec();
    let mut template = template(record, seat, pin);
    let name = seat.member.pod_name(&spec.name);
    let mut pod = Object::new(
        Kind::POD,
        spec,
        &name,
        spec.member_labels(seat.member),
        json!({"spec": template["spec"].take()}),
    );
    pod.body["metadata"]["annotations"] = template["metadata"]["annotations"].take();
    pod
}

pub(super) fn template(record: &Record, seat: &Seat, pin: Pin) -> Value {
    let spec = record.spec();
    let pin = if seat.node.is_some() { pin } else { Pin::None };
    let mut annotations = spec.annotations.clone();
    annotations.insert(REVISION_ANNOTATION.into(), record.pod_revision(seat.role));
    // A data member with no claim may hold the only copy of its keys.
    let disposable = match seat.member {
        MemberId::Sentinel(_) => Some("run,data"),
        MemberId::Data { .. } => Some("run"),
        MemberId::Proxy(_) => None,
    };
    if let Some(volumes) = disposable {
        (annotations.entry(EVICTABLE_VOLUMES.into())).or_insert_with(|| volumes.into());
    }
    let saves = seat.member.shard().is_some() && spec.is_persistent();
    let gibibytes = if saves {
        spec.resources.memory.units() >> 30
    } else {
        0
    };
    let constraints = record
        .terms
        .constraints
        .get(&seat.role)
        .or_else(|| record.terms.constraints.get(&Role::Primary))
        .cloned()
        .unwrap_or_default();
    let tolerations: Vec<Value> = constraints
        .tolerations
        .iter()
        .map(|each| json!({"key": each.key, "operator": each.operator, "value": each.value, "effect": each.effect, "tolerationSeconds": each.toleration_seconds}))
        .collect();
    let ids = Some(&spec.security_context).filter(|context| !context.assigned_ids);
    let pull_secrets: Vec<Value> = spec
        .image_pull_secrets
        .iter()
        .map(|name| json!({"name": name}))
        .collect();
    json!({
        "metadata": {"labels": spec.member_labels(seat.member), "annotations": annotations},
        "spec": {
            "affinity": {
                "nodeAffinity": node_affinity(record, seat, constraints.requirements, pin),
                "podAntiAffinity": anti_affinity(record, seat, pin),
            },
            "tolerations": tolerations,
            "priorityClassName": spec.priority_class_name,
            "serviceAccountName": spec.service_account_name,
            "imagePullSecrets": pull_secrets,
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "dnsConfig": resolver(spec.mode, seat.member),
            "terminationGracePeriodSeconds": GRACE_SECONDS + SAVE_SECONDS_PER_GIB * gibibytes,
            "securityContext": {
                "runAsNonRoot": true,
                "runAsUser": ids.map(|ids| ids.run_as_user),
                "runAsGroup": ids.map(|ids| ids.run_as_group),
                "fsGroup": ids.map(|ids| ids.fs_group),
                "fsGroupChangePolicy": "OnRootMismatch",
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "initContainers": init_containers(record, seat.member),
            "containers": containers(record, seat.member),
            "volumes": volumes(spec, seat.member),
        },
    })
}

/// In Sentinel mode servers look names up on their main thread. A resolver's usual wait for a lost
/// question is five seconds, after which the sentinels take a server for down.
fn resolver(mode: Mode, member: MemberId) -> Option<Value> {
    let options = [("timeout", "1"), ("attempts", "3")];
    let options = options.map(|(name, value)| json!({"name": name, "value": value}));
    (mode == Mode::Sentinel && !matches!(member, MemberId::Proxy(_)))
        .then(|| json!({"options": options}))
}

fn node_affinity(
    record: &Record,
    seat: &Seat,
    mut requirements: Vec<Requirement>,
    pin: Pin,
) -> Value {
    requirements.extend(
        seat.zone
            .iter()
            .map(|zone| Requirement::one_of(&record.layout.topology_key, [zone])),
    );
    // A node's hostname label need not be its name.
    let node = [Requirement::one_of("metadata.name", &seat.node)];
    json!({
        "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{
            "matchExpressions": requirements,
            "matchFields": (pin == Pin::Required).then_some(&node),
        }]},
        "preferredDuringSchedulingIgnoredDuringExecution":
            (pin == Pin::Preferred).then(|| json!([{"weight": 100, "preference": {"matchFields": node}}])),
    })
}

/// Only against the peers that the layout puts elsewhere, so that one node can hold a whole
/// cluster and a new member can share a node with the one that it replaces.
fn anti_affinity(record: &Record, seat: &Seat, pin: Pin) -> Value {
    let cluster = &record.spec().name;

    let is_apart = |peer: &&Seat| {
        peer.member != seat.member
            && peer.member.group() == seat.member.group()
            && (peer.node != seat.node || seat.node.is_none())
    };
    let apart: Vec<String> = record
        .layout
        .seats
        .iter()
        .filter(is_apart)
        .map(|peer| peer.member.name(cluster))
        .collect();
    let required = (!apart.is_empty()).then(|| {
        json!([{"topologyKey": HOSTNAME_LABEL, "labelSelector": {"matchExpressions": [Requirement::one_of(MEMBER_LABEL, apart)]}}])
    });
    // It would weigh as much as the planned node.
    let preferred = (pin != Pin::Preferred).then(|| json!([{
        "weight": 100,
        "podAffinityTerm": {"topologyKey": HOSTNAME_LABEL, "labelSelector": {"matchLabels": {CLUSTER_LABEL: cluster}}},
    }]));
    json!({
        "requiredDuringSchedulingIgnoredDuringExecution": required,
        "preferredDuringSchedulingIgnoredDuringExecution": preferred,
    })
}

pub fn uses_claim(pod_spec: &Value) -> bool {
    items(&pod_spec["volumes"])
        .iter()
        .any(|volume| volume["name"] == "data" && !volume["persistentVolumeClaim"].is_null())
}

#[cfg(test)]
mod tests {
    use rediskube_model::cluster::ClusterSpec;
    use rediskube_model::layout::Layout;
    use rediskube_model::record::{Arguments, Terms};

    use super::*;

    #[test]
    fn a_node_is_required_only_where_its_zone_is_not_enough() {
        let seat = Seat {
            member: MemberId::Data { shard: 0, index: 0 },
            role: Role::Primary,
            node: Some("planned".into()),
            zone: Some("a".into()),
        };
        for (survives, most, present, wanted) in [
            (Survives::Zone, None, None, Pin::Preferred),
            (Survives::Zone, None, Some("planned"), Pin::Preferred),
            (Survives::Nothing, None, None, Pin::Preferred),
            (Survives::Zone, None, Some("other"), Pin::Required),
            (Survives::Zone, Some(1), None, Pin::Required),
            (Survives::Node, None, None, Pin::Required),
        ] {
            let arguments = Arguments::new(ClusterSpec::named("a"));
            let mut record = Record::new(arguments, Terms::default(), Layout::default());
            record.layout.survives = survives;
            record.terms.spread.max_members_per_node = most;
            let pod = pod(&record, &seat, Pin::planned(&record, &seat, present));
            assert_eq!(
                Pin::of(&pod.body["spec"]),
                wanted,
                "{survives:?} {most:?} {present:?}"
            );
        }
    }
}
