//! The objects of one member.

use k8s_openapi::api::apps::v1::{StatefulSet, StatefulSetSpec, StatefulSetUpdateStrategy};
use k8s_openapi::api::core::v1::{
    ConfigMap, PersistentVolumeClaim, PersistentVolumeClaimSpec, VolumeResourceRequirements,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use rediskube_model::budget::MemoryRule;
use rediskube_model::config;
use rediskube_model::layout::{MemberId, Seat};
use rediskube_model::names::{self, MEMBER_LABEL};
use rediskube_model::record::Record;
use serde_json::json;

use super::fields::{annotate, metadata, pod_labels, quantity, selector, strings};
use super::object::sealed;
use super::pod::template;
use super::{Object, Pin};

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
    let mut stateful_set = sealed(StatefulSet {
        metadata: stateful_set_metadata(record, seat),
        spec: Some(stateful_set_spec(record, seat, Pin::None)),
        status: None,
    });
    // The digest leaves the pin out, so that a pin is not taken for a changed spec.
    if pin != Pin::None {
        stateful_set.spec = Some(stateful_set_spec(record, seat, pin));
    }
    Object::new(stateful_set)
}

fn stateful_set_metadata(record: &Record, seat: &Seat) -> ObjectMeta {
    let (spec, member) = (record.spec(), seat.member);
    let home = Seat {
        node: None,
        ..seat.clone()
    };
    let mut metadata = metadata(spec, &member.name(&spec.name), spec.member_labels(member));
    annotate(&mut metadata, FORMAT_ANNOTATION, FORMAT);
    // Through a `Value`, which sorts the keys.
    annotate(&mut metadata, SEAT_ANNOTATION, json!(home).to_string());
    annotate(
        &mut metadata,
        TOPOLOGY_ANNOTATION,
        &record.layout.topology_key,
    );
    with_memory_rule(metadata, record)
}

fn stateful_set_spec(record: &Record, seat: &Seat, pin: Pin) -> StatefulSetSpec {
    let spec = record.spec();
    let name = seat.member.name(&spec.name);
    StatefulSetSpec {
        replicas: Some(1),
        service_name: Some(names::members_service(&spec.name)),
        // The loop orders the restarts.
        update_strategy: Some(StatefulSetUpdateStrategy {
            type_: Some("OnDelete".into()),
            rolling_update: None,
        }),
        pod_management_policy: Some("Parallel".into()),
        revision_history_limit: Some(2),
        selector: selector(pod_labels(spec, Some((MEMBER_LABEL, &name)))),
        template: template(record, seat, pin),
        ..StatefulSetSpec::default()
    }
}

/// Each member has its own, so that a bad setting reaches one member and not whichever restarts next.
pub fn config_map(record: &Record, member: MemberId) -> Object {
    let spec = record.spec();
    let file = config::to_file(&record.target.server_config());
    Object::new(ConfigMap {
        metadata: metadata(spec, &member.name(&spec.name), spec.member_labels(member)),
        data: Some([(CONFIG_KEY.into(), file)].into()),
        ..ConfigMap::default()
    })
}

/// Not a claim template, which could never be changed.
pub fn claim(record: &Record, member: MemberId) -> PersistentVolumeClaim {
    let spec = record.spec();
    let name = member.claim_name(&spec.name);
    PersistentVolumeClaim {
        metadata: with_memory_rule(metadata(spec, &name, spec.member_labels(member)), record),
        spec: Some(PersistentVolumeClaimSpec {
            access_modes: strings(["ReadWriteOnce"]),
            storage_class_name: spec.storage.class.clone(),
            resources: Some(VolumeResourceRequirements {
                requests: Some([("storage".into(), quantity(&spec.storage.size))].into()),
                limits: None,
            }),
            ..PersistentVolumeClaimSpec::default()
        }),
        status: None,
    }
}

fn with_memory_rule(mut metadata: ObjectMeta, record: &Record) -> ObjectMeta {
    match record.target.memory_rule {
        MemoryRule::ThreeQuarters => {}
        MemoryRule::Budgeted => annotate(&mut metadata, BUDGET_ANNOTATION, "1"),
    }
    metadata
}
