//! Turns Kubernetes objects into the model's observed state. Nothing here makes a call.

pub(crate) mod events;
pub mod pod_error;
pub(crate) mod routes;
pub(crate) mod runs;
pub(crate) mod sizing;

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{Event, PersistentVolumeClaim, Pod};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use rediskube_model::layout::Seat;
use rediskube_model::names::REVISION_ANNOTATION;
use rediskube_model::observed::{self, Claim, Workload};
use rediskube_model::record::Record;

use crate::drift::{Drift, drift};
use crate::object::{
    annotation, created, is_deleting, is_pod_ready, node_name, storage_bytes, uid_of,
};
use crate::render::{self, Pin};

pub(crate) fn of_workload(
    record: &Record,
    seat: &Seat,
    workload: &StatefulSet,
    pod: Option<&Pod>,
) -> Workload {
    let template = workload.spec.as_ref().map(|spec| &spec.template);
    let pod_spec = template.and_then(|it| it.spec.as_ref());
    let annotations = template.and_then(|it| it.metadata.as_ref()?.annotations.as_ref());
    let pin = pod_spec.map_or(Pin::None, Pin::of);
    let drift = drift(&render::stateful_set(record, seat, pin), workload);
    let is_from_template = pod
        .zip(workload.status.as_ref())
        .is_some_and(|(pod, status)| {
            status.observed_generation == workload.metadata.generation
                && pod.labels().get("controller-revision-hash") == status.update_revision.as_ref()
        });
    Workload {
        revision: (annotations
            .and_then(|it| it.get(REVISION_ANNOTATION))
            .cloned())
        .unwrap_or_default(),
        pinned: pin != Pin::None,
        uses_claim: pod_spec.is_some_and(render::uses_claim),
        pod_is_edited: is_from_template
            && matches!(&drift, Some(Drift::Edited(field)) if field.path.starts_with("spec.template")),
        drift: drift.map(|drift| drift.to_string()),
    }
}

pub(crate) fn of_claim(
    claim: &PersistentVolumeClaim,
    record_created: Option<Timestamp>,
    events: &[Event],
) -> Claim {
    Claim {
        requested_bytes: requested_bytes(claim).unwrap_or(0),
        growth: events::growth(claim, events),
        class: (claim.spec.as_ref()).and_then(|spec| spec.storage_class_name.clone()),
        bound: phase_of(claim) == "Bound",
        was_kept: record_created.is_none() || created(claim) < record_created,
        lost: phase_of(claim) == "Lost",
        deleting: is_deleting(claim),
    }
}

pub fn of_pod(pod: &Pod, zone: Option<String>) -> observed::Pod {
    observed::Pod {
        uid: uid_of(pod).to_owned(),
        revision: annotation(pod, REVISION_ANNOTATION).to_owned(),
        node: node_name(pod).map(str::to_owned),
        zone,
        address: pod.status.as_ref().and_then(|status| status.pod_ip.clone()),
        pinned: pod
            .spec
            .as_ref()
            .is_some_and(|spec| Pin::of(spec) == Pin::Required),
        ready: is_pod_ready(pod),
        deleting: is_deleting(pod),
        sizing: sizing::of_pod(pod),
    }
}

pub(crate) fn phase_of(claim: &PersistentVolumeClaim) -> &str {
    let phase = claim.status.as_ref().and_then(|it| it.phase.as_deref());
    phase.unwrap_or_default()
}

pub(crate) fn requested_bytes(claim: &PersistentVolumeClaim) -> Option<i64> {
    storage_bytes(claim.spec.as_ref()?.resources.as_ref()?.requests.as_ref())
}

#[cfg(test)]
pub(crate) fn parsed<K: serde::de::DeserializeOwned>(object: serde_json::Value) -> K {
    serde_json::from_value(object).unwrap()
}

#[cfg(test)]
mod tests {
    use rediskube_model::cluster::ClusterSpec;
    use rediskube_model::layout::{Layout, MemberId, Role};
    use rediskube_model::record::{Arguments, Terms};

    use super::*;

    #[test]
    fn our_own_pin_is_no_edit() {
        let seat = Seat {
            member: MemberId::Data { shard: 0, index: 0 },
            role: Role::Primary,
            node: Some("planned".into()),
            zone: Some("a".into()),
        };
        let arguments = Arguments::new(ClusterSpec::named("a"));
        let record = Record::new(arguments, Terms::default(), Layout::default());
        for pin in [Pin::None, Pin::Preferred, Pin::Required] {
            let mut live = render::stateful_set(&record, &seat, pin).body;
            let seen = of_workload(&record, &seat, &parsed(live.clone()), None);
            assert_eq!((seen.drift, seen.pinned), (None, pin != Pin::None));

            live["spec"]["template"]["spec"]["affinity"]["nodeAffinity"].take();
            let seen = of_workload(&record, &seat, &parsed(live), None);
            assert!(seen.drift.is_some(), "{pin:?}");
        }
    }
}
