//! What Kubernetes has said of a pod or a claim that waits.

use k8s_openapi::jiff::Timestamp;
use rediskube_model::observed::Growth;
use rediskube_model::quantity::Quantity;
use serde_json::Value;

use crate::api::{items, text};

/// Until then a pod is only starting, and all its events are not worth reading.
const SLOW_START_SECONDS: i64 = 10;

pub fn seconds_between(earlier: &Value, later: Timestamp) -> Option<i64> {
    let earlier: Timestamp = text(earlier).parse().ok()?;
    Some(later.as_second() - earlier.as_second())
}

pub fn is_slow_to_start(pod: &Value, now: Timestamp) -> bool {
    let age = seconds_between(&pod["metadata"]["creationTimestamp"], now);
    pod["status"]["phase"] == "Pending" && age.is_some_and(|age| age >= SLOW_START_SECONDS)
}

/// The newest event about one of these objects that passes the test.
pub fn latest<'a>(
    events: &'a [Value],
    objects: &[&Value],
    is_wanted: impl Fn(&Value) -> bool,
) -> Option<&'a Value> {
    let is_about = |event: &Value| {
        let uid = &event["involvedObject"]["uid"];
        objects.iter().any(|it| it["metadata"]["uid"] == *uid)
    };
    // The scheduler writes the newer kind of event, which has other fields.
    let time = |event: &Value| {
        let times = [
            &event["series"]["lastObservedTime"],
            &event["lastTimestamp"],
            &event["eventTime"],
        ];
        (times.into_iter()).find_map(|it| text(it).parse::<Timestamp>().ok())
    };
    let matching = events.iter().filter(|it| is_about(it) && is_wanted(it));
    matching.max_by_key(|it| time(it))
}

fn quoted(event: &Value) -> String {
    format!("{}: {}", text(&event["reason"]), text(&event["message"]))
}

pub fn of_slow_pod(
    pod: &Value,
    claim: Option<&Value>,
    events: &[Value],
    now: Timestamp,
) -> Option<String> {
    let unbound = claim.filter(|claim| claim["status"]["phase"] != "Bound");
    let objects: Vec<&Value> = [pod].into_iter().chain(unbound).collect();
    let event = latest(events, &objects, |_| true);
    event.filter(|_| is_slow_to_start(pod, now)).map(quoted)
}

pub fn growth(claim: &Value, events: &[Value]) -> Option<Growth> {
    let bytes = |size: &Value| Some(text(&size["storage"]).parse::<Quantity>().ok()?.units());
    let status = &claim["status"];
    let wanted = bytes(&claim["spec"]["resources"]["requests"])?;
    let present_bytes = bytes(&status["capacity"]).filter(|present| *present < wanted)?;
    let mut conditions = items(&status["conditions"]).iter();
    let condition = conditions.rfind(|it| !text(&it["message"]).is_empty());
    let condition = condition.map(|it| format!("{}: {}", text(&it["type"]), text(&it["message"])));
    let is_of_growth = |event: &Value| {
        let reason = text(&event["reason"]);
        reason.contains("Resiz") || reason == "ExternalExpanding"
    };
    Some(Growth {
        present_bytes,
        news: condition.or_else(|| latest(events, &[claim], is_of_growth).map(quoted)),
        is_infeasible: text(&status["allocatedResourceStatuses"]["storage"])
            .ends_with("Infeasible"),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_slow_pod_is_explained_by_the_latest_event_of_either_kind() {
        let at = |seconds: u32| format!("2026-01-01T00:00:{seconds:02}Z");
        let pod = json!({"metadata": {"uid": "p", "creationTimestamp": at(0)}, "status": {"phase": "Pending"}});
        let event = |uid, reason, field: &str, seconds| json!({"involvedObject": {"uid": uid}, "reason": reason, "message": "m", field: at(seconds)});
        let events = [
            event("p", "FailedCreatePodSandBox", "lastTimestamp", 3),
            event("p", "Scheduled", "eventTime", 1),
            event("c", "ExternalProvisioning", "eventTime", 4),
            event("other", "Pulling", "lastTimestamp", 9),
        ];
        let said = |phase: &str, seconds| {
            let claim = json!({"metadata": {"uid": "c"}, "status": {"phase": phase}});
            of_slow_pod(&pod, Some(&claim), &events, at(seconds).parse().unwrap())
        };
        assert_eq!(said("Bound", 5), None);
        assert_eq!(said("Bound", 20).unwrap(), "FailedCreatePodSandBox: m");
        assert_eq!(said("Pending", 20).unwrap(), "ExternalProvisioning: m");
    }

    #[test]
    fn a_volume_has_grown_only_when_its_status_says_so() {
        let claim = |status| json!({"spec": {"resources": {"requests": {"storage": "2Gi"}}}, "status": status});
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
