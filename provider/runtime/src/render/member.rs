//! The objects of one member.

use rediskube_model::budget::MemoryRule;
use rediskube_model::config;
use rediskube_model::layout::{MemberId, Seat};
use rediskube_model::names::{self, CLUSTER_LABEL, MEMBER_LABEL};
use rediskube_model::record::Record;
use serde_json::json;

use super::pod::{Pin, template};
use super::{Object, without_nulls};
use crate::api::Kind;

pub const CONFIG_KEY: &str = "redis.conf";
/// The version of a StatefulSet's annotations, and of what its pod offers the scripts.
pub const FORMAT_ANNOTATION: &str = "rediskube.io/format";
pub const FORMAT: &str = "1";
/// The member's home role and zone, from which a deleted record can be made again.
pub const SEAT_ANNOTATION: &str = "rediskube.io/seat";
pub const TOPOLOGY_ANNOTATION: &str = "rediskube.io/topology-key";
/// On the StatefulSets and claims of a cluster with the budgeted rule. They may outlive the record.
pub const BUDGET_ANNOTATION: &str = "rediskube.io/memory-budget";

pub fn stateful_set(record: &Record, seat: &Seat, pin: Pin) -> Object {
    let spec = record.spec();
    let name = seat.member.name(&spec.name);
    let fields = json!({"spec": {
        "replicas": 1,
        "serviceName": names::members_service(&spec.name),
        // The loop orders the restarts.
        "updateStrategy": {"type": "OnDelete"},
        "podManagementPolicy": "Parallel",
        "revisionHistoryLimit": 2,
        "selector": {"matchLabels": {CLUSTER_LABEL: spec.name, MEMBER_LABEL: name}},
        "template": template(record, seat, Pin::None),
    }});
    let home = json!(Seat {
        node: None,
        ..seat.clone()
    });
    let object = Object::new(
        Kind::STATEFUL_SET,
        spec,
        &name,
        spec.member_labels(seat.member),
        fields,
    )
    .annotated(FORMAT_ANNOTATION, FORMAT)
    .annotated(SEAT_ANNOTATION, home.to_string())
    .annotated(TOPOLOGY_ANNOTATION, &record.layout.topology_key);
    let mut object = with_memory_rule(object, record).sealed();
    if pin != Pin::None {
        object.body["spec"]["template"] = without_nulls(template(record, seat, pin));
    }
    object
}

/// Each member has its own, so that a bad setting reaches one member and not whichever restarts next.
pub fn config_map(record: &Record, member: MemberId) -> Object {
    let spec = record.spec();
    let fields = json!({"data": {CONFIG_KEY: config::to_file(&record.target.server_config())}});
    Object::new(
        Kind::CONFIG_MAP,
        spec,
        &member.name(&spec.name),
        spec.member_labels(member),
        fields,
    )
}

/// Not a claim template, which could never be changed.
pub fn claim(record: &Record, member: MemberId) -> Object {
    let spec = record.spec();
    let fields = json!({"spec": {
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": spec.storage.class,
        "resources": {"requests": {"storage": spec.storage.size}},
    }});
    let claim = Object::new(
        Kind::CLAIM,
        spec,
        &member.claim_name(&spec.name),
        spec.member_labels(member),
        fields,
    );
    with_memory_rule(claim, record)
}

fn with_memory_rule(object: Object, record: &Record) -> Object {
    match record.target.memory_rule {
        MemoryRule::ThreeQuarters => object,
        MemoryRule::Budgeted => object.annotated(BUDGET_ANNOTATION, "1"),
    }
}
