//! What Kubernetes has said of a pod or a claim that waits.

use k8s_openapi::api::core::v1::{Event, PersistentVolumeClaim, Pod};
use k8s_openapi::jiff::Timestamp;
use rediskube_model::observed::Growth;

use super::{phase_of, requested_bytes};
use crate::object::{created, is_pending, storage_bytes, uid_of};

/// Until then a pod is only starting, and all its events are not worth reading.
const SLOW_START_SECONDS: i64 = 10;

pub fn is_slow_to_start(pod: &Pod, now: Timestamp) -> bool {
    let age = created(pod).map(|created| now.as_second() - created.as_second());
    is_pending(pod) && age.is_some_and(|age| age >= SLOW_START_SECONDS)
}

/// The uids of the objects whose events may say what a pod waits for.
pub fn awaited<'a>(pod: &'a Pod, claim: Option<&'a PersistentVolumeClaim>) -> Vec<&'a str> {
    let unbound = claim.filter(|claim| phase_of(claim) != "Bound");
    [uid_of(pod)]
        .into_iter()
        .chain(unbound.map(uid_of))
        .collect()
}

/// The newest event that is about one of these uids, and passes the test.
pub fn latest<'a>(
    events: &'a [Event],
    uids: &[&str],
    is_wanted: impl Fn(&Event) -> bool,
) -> Option<&'a Event> {
    let is_about =
        |event: &Event| uids.contains(&event.involved_object.uid.as_deref().unwrap_or_default());
    // The scheduler writes the newer kind of event, which has other fields.
    let time = |event: &Event| {
        let repeated = (event.series.as_ref()).and_then(|it| it.last_observed_time.as_ref());
        (repeated.map(|time| time.0))
            .or(event.last_timestamp.as_ref().map(|time| time.0))
            .or(event.event_time.as_ref().map(|time| time.0))
    };
    let matching = events.iter().filter(|it| is_about(it) && is_wanted(it));
    matching.max_by_key(|it| time(it))
}

pub fn reason(event: &Event) -> &str {
    event.reason.as_deref().unwrap_or_default()
}

pub fn message(event: &Event) -> &str {
    event.message.as_deref().unwrap_or_default()
}

fn quoted(event: &Event) -> String {
    format!("{}: {}", reason(event), message(event))
}

pub fn of_slow_pod(
    pod: &Pod,
    claim: Option<&PersistentVolumeClaim>,
    events: &[Event],
    now: Timestamp,
) -> Option<String> {
    let event = latest(events, &awaited(pod, claim), |_| true);
    event.filter(|_| is_slow_to_start(pod, now)).map(quoted)
}

pub fn growth(claim: &PersistentVolumeClaim, events: &[Event]) -> Option<Growth> {
    let (status, wanted) = (claim.status.as_ref()?, requested_bytes(claim)?);
    let present_bytes =
        storage_bytes(status.capacity.as_ref()).filter(|present| *present < wanted)?;
    let condition = (status.conditions.iter().flatten().rev()).find_map(|condition| {
        let message = condition.message.as_ref().filter(|it| !it.is_empty())?;
        Some(format!("{}: {message}", condition.type_))
    });
    let is_of_growth =
        |event: &Event| reason(event).contains("Resiz") || reason(event) == "ExternalExpanding";
    let resize = (status.allocated_resource_statuses.as_ref()).and_then(|it| it.get("storage"));
    Some(Growth {
        present_bytes,
        news: condition.or_else(|| latest(events, &[uid_of(claim)], is_of_growth).map(quoted)),
        is_infeasible: resize.is_some_and(|state| state.ends_with("Infeasible")),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::states::parsed;

    #[test]
    fn a_slow_pod_is_explained_by_the_latest_event_of_either_kind() {
        let at = |seconds: u32| format!("2026-01-01T00:00:{seconds:02}Z");
        let pod = parsed(
            json!({"metadata": {"uid": "p", "creationTimestamp": at(0)}, "status": {"phase": "Pending"}}),
        );
        let event = |uid, reason, field: &str, seconds| {
            parsed(
                json!({"involvedObject": {"uid": uid}, "reason": reason, "message": "m", field: at(seconds)}),
            )
        };
        let events = [
            event("p", "FailedCreatePodSandBox", "lastTimestamp", 3),
            event("p", "Scheduled", "eventTime", 1),
            event("c", "ExternalProvisioning", "eventTime", 4),
            event("other", "Pulling", "lastTimestamp", 9),
        ];
        let said = |phase: &str, seconds| {
            let claim = parsed(json!({"metadata": {"uid": "c"}, "status": {"phase": phase}}));
            of_slow_pod(&pod, Some(&claim), &events, at(seconds).parse().unwrap())
        };
        assert_eq!(said("Bound", 5), None);
        assert_eq!(said("Bound", 20).unwrap(), "FailedCreatePodSandBox: m");
        assert_eq!(said("Pending", 20).unwrap(), "ExternalProvisioning: m");
    }

    #[test]
    fn a_volume_has_grown_only_when_its_status_says_so() {
        let claim = |status| {
            parsed(
                json!({"spec": {"resources": {"requests": {"storage": "2Gi"}}}, "status": status}),
            )
        };
        assert_eq!(growth(&claim(json!({})), &[]), None);
        let grown = json!({"capacity": {"storage": "2048Mi"}});
        assert_eq!(growth(&claim(grown), &[]), None);
        let refused = json!({
            "capacity": {"storage": "1Gi"},
            "conditions": [{"type": "ControllerResizeError", "message": "quota"}, {"type": "Resizing"}],
            "allocatedResourceStatuses": {"storage": "ControllerResizeInfeasible"},
        });
        let expected = Growth {
            present_bytes: 1 << 30,
            news: Some("ControllerResizeError: quota".into()),
            is_infeasible: true,
        };
        assert_eq!(growth(&claim(refused), &[]), Some(expected));
    }
}
