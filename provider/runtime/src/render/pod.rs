//! A member's pod. It passes the `restricted` Pod Security level.

use rediskube_model::acl::EXPORTER_USER;
use rediskube_model::cluster::{ClusterSpec, Resources};
use rediskube_model::layout::{Role, Seat};
use rediskube_model::names::{
    self, BUS_PORT, CLUSTER_LABEL, HOSTNAME_LABEL, MEMBER_LABEL, REDIS_PORT, REVISION_ANNOTATION,
};
use rediskube_model::record::Record;
use rediskube_model::scheduling::Requirement;
use serde_json::{Value, json};

use super::Object;
use crate::api::{Kind, items};
use crate::deployment::keys;

pub const SERVER_CONTAINER: &str = "redis";
pub(super) const EXPORTER_PORT: u16 = 9121;
/// The user of the official images.
const USER_ID: u32 = 999;
/// Time to hand over, and then to write the last of the data.
const GRACE_SECONDS: u32 = 120;

/// The pod that the member's StatefulSet would create.
pub fn pod(record: &Record, seat: &Seat, pinned: bool) -> Object {
    let spec = record.spec();
    let mut template = template(record, seat, pinned);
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

pub(super) fn template(record: &Record, seat: &Seat, pinned: bool) -> Value {
    let spec = record.spec();
    let mut annotations = spec.annotations.clone();
    annotations.insert(REVISION_ANNOTATION.into(), record.pod_revision(seat.role));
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
    json!({
        "metadata": {"labels": spec.member_labels(seat.member), "annotations": annotations},
        "spec": {
            "affinity": {
                "nodeAffinity": node_affinity(record, seat, constraints.requirements, pinned),
                "podAntiAffinity": anti_affinity(record, seat),
            },
            "tolerations": tolerations,
            "priorityClassName": spec.priority_class_name,
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "terminationGracePeriodSeconds": GRACE_SECONDS,
            "securityContext": {
                "runAsNonRoot": true,
                "runAsUser": USER_ID,
                "runAsGroup": USER_ID,
                "fsGroup": USER_ID,
                "fsGroupChangePolicy": "OnRootMismatch",
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "containers": [server(record, seat), spec.exporter.enabled.then(|| exporter(spec))],
            "volumes": volumes(spec, seat),
        },
    })
}

fn node_affinity(
    record: &Record,
    seat: &Seat,
    mut requirements: Vec<Requirement>,
    pinned: bool,
) -> Value {
    requirements.extend(
        seat.zone
            .iter()
            .map(|zone| Requirement::one_of(&record.layout.topology_key, [zone])),
    );
    // A node's hostname label need not be its name.
    let pin = seat
        .node
        .as_ref()
        .filter(|_| pinned)
        .map(|node| [Requirement::one_of("metadata.name", [node])]);
    json!({"requiredDuringSchedulingIgnoredDuringExecution": {
        "nodeSelectorTerms": [{"matchExpressions": requirements, "matchFields": pin}],
    }})
}

pub fn is_pinned(pod_spec: &Value) -> bool {
    let terms = &pod_spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
        ["nodeSelectorTerms"];
    items(terms)
        .iter()
        .any(|term| !term["matchFields"].is_null())
}

/// Only against the peers that the layout puts elsewhere, so that one node can hold a whole
/// cluster and a new member can share a node with the one that it replaces.
fn anti_affinity(record: &Record, seat: &Seat) -> Value {
    let cluster = &record.spec().name;
    let group = |seat: &Seat| (seat.member.component(), seat.member.shard());
    let is_apart = |peer: &&Seat| {
        peer.member != seat.member
            && group(peer) == group(seat)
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
    json!({
        "requiredDuringSchedulingIgnoredDuringExecution": required,
        "preferredDuringSchedulingIgnoredDuringExecution": [{
            "weight": 100,
            "podAffinityTerm": {"topologyKey": HOSTNAME_LABEL, "labelSelector": {"matchLabels": {CLUSTER_LABEL: cluster}}},
        }],
    })
}

fn container(name: &str, image: &str, size: &Resources, fields: Value) -> Value {
    let mut container = fields;
    container["name"] = name.into();
    container["image"] = image.into();
    container["resources"] = json!({
        "requests": {"cpu": size.cpu, "memory": size.memory},
        "limits": {"cpu": size.cpu_limit, "memory": size.memory},
    });
    container["securityContext"] = json!({
        "allowPrivilegeEscalation": false,
        "readOnlyRootFilesystem": true,
        "capabilities": {"drop": ["ALL"]},
    });
    // So that the pod's status says why a server exited.
    container["terminationMessagePolicy"] = "FallbackToLogsOnError".into();
    container
}

fn script(verb: &str) -> Value {
    json!(["sh", "/rediskube/scripts/member.sh", verb])
}

fn port(name: &str, number: u16) -> Value {
    json!({"name": name, "containerPort": number, "protocol": "TCP"})
}

fn server(record: &Record, seat: &Seat) -> Value {
    let spec = record.spec();
    let mount = |name: &str, is_read_only: bool| json!({"name": name, "mountPath": format!("/rediskube/{name}"), "readOnly": is_read_only.then_some(true)});
    container(
        SERVER_CONTAINER,
        &record.target.image,
        &spec.resources,
        json!({
            "command": script("start"),
            "env": [
                {"name": "REDISKUBE_MODE", "value": spec.mode},
                {"name": "REDISKUBE_MEMBER", "value": seat.member.name(&spec.name)},
                {"name": "REDISKUBE_SHARD", "value": seat.member.shard().unwrap_or_default().to_string()},
                {"name": "POD_IP", "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "status.podIP"}}},
            ],
            "ports": [port("redis", REDIS_PORT), port("bus", BUS_PORT)],
            "readinessProbe": {"exec": {"command": script("ready")}, "periodSeconds": 2, "timeoutSeconds": 5, "failureThreshold": 3},
            "livenessProbe": {"exec": {"command": script("alive")}, "periodSeconds": 20, "timeoutSeconds": 10, "failureThreshold": 15},
            "lifecycle": {"preStop": {"exec": {"command": script("stop")}}},
            "volumeMounts": [
                {"name": "data", "mountPath": "/data"},
                mount("scripts", true),
                mount("config", true),
                mount("secrets", true),
                mount("run", false),
            ],
        }),
    )
}

fn exporter(spec: &ClusterSpec) -> Value {
    let password =
        json!({"name": names::internal_secret(&spec.name), "key": keys::EXPORTER_PASSWORD});
    container(
        "exporter",
        &spec.exporter.image,
        &(&spec.exporter.resources).into(),
        json!({
            "env": [
                {"name": "REDIS_ADDR", "value": format!("redis://localhost:{REDIS_PORT}")},
                {"name": "REDIS_USER", "value": EXPORTER_USER},
                {"name": "REDIS_PASSWORD", "valueFrom": {"secretKeyRef": password}},
            ],
            "ports": [port("metrics", EXPORTER_PORT)],
        }),
    )
}

fn volumes(spec: &ClusterSpec, seat: &Seat) -> Value {
    let data = if spec.has_claim(seat.member) {
        json!({"name": "data", "persistentVolumeClaim": {"claimName": seat.member.claim_name(&spec.name)}})
    } else {
        json!({"name": "data", "emptyDir": {}})
    };
    let secrets = keys::MOUNTED.map(|key| json!({"key": key, "path": key}));
    json!([
        data,
        {"name": "scripts", "configMap": {"name": names::shared_config_map(&spec.name)}},
        {"name": "config", "configMap": {"name": seat.member.name(&spec.name)}},
        {"name": "secrets", "secret": {"secretName": names::internal_secret(&spec.name), "items": secrets, "defaultMode": 0o440}},
        {"name": "run", "emptyDir": {"medium": "Memory"}},
    ])
}

pub fn uses_claim(pod_spec: &Value) -> bool {
    items(&pod_spec["volumes"])
        .iter()
        .any(|volume| volume["name"] == "data" && !volume["persistentVolumeClaim"].is_null())
}
