//! Why a pod is not running, in the words of whoever knows: scheduler, kubelet or container.

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{
    ContainerStateTerminated, ContainerStateWaiting, ContainerStatus, Event, PersistentVolumeClaim,
    Pod,
};
use k8s_openapi::jiff::Timestamp;
use rediskube_model::load_failure::gave_up_on_its_files;
use rediskube_model::observed::{Exit, PodError, PodErrorKind};

use super::events;
use crate::object::{container_statuses, is_pending, pod_condition, uid_of};
use crate::render::SERVER_CONTAINER;

const QUOTED_LINES: usize = 8;
const NO_SUCH_IMAGE: [&str; 7] = [
    "not found",
    "manifest unknown",
    "denied",
    "unauthorized",
    "does not exist",
    "no match for platform",
    "invalid",
];
/// What the scheduler says while it is only waiting for a claim.
const AWAITING_CLAIM: [&str; 2] = [
    "unbound immediate PersistentVolumeClaims",
    "persistentvolumeclaim \"",
];
const VOLUME_EVENTS: [&str; 4] = [
    "ProvisioningFailed",
    "FailedBinding",
    "FailedAttachVolume",
    "FailedMount",
];

fn error(kind: PodErrorKind, message: impl Into<String>) -> PodError {
    PodError {
        kind,
        message: message.into(),
    }
}

fn text(field: &Option<String>) -> &str {
    field.as_deref().unwrap_or_default()
}

/// The message of the newest warning about one of these uids, with one of these reasons.
fn latest_warning<'a>(events: &'a [Event], uids: &[&str], reasons: &[&str]) -> Option<&'a str> {
    let is_wanted =
        |it: &Event| text(&it.type_) == "Warning" && reasons.contains(&events::reason(it));
    events::latest(events, uids, is_wanted).map(events::message)
}

pub fn of_missing_pod(workload: &StatefulSet, events: &[Event]) -> Option<PodError> {
    let message = match workload.spec.as_ref().and_then(|spec| spec.replicas) {
        Some(0) => "its StatefulSet is scaled to 0",
        _ => latest_warning(events, &[uid_of(workload)], &["FailedCreate"])?,
    };
    Some(error(PodErrorKind::NotCreated, message))
}

pub fn of_down_node(node: &str) -> PodError {
    let message = format!(
        "node {node} is not ready. An apply replaces the member if its shard has another copy and \
         another node has room. Otherwise, once the node is surely off, `kubectl taint node {node} \
         node.kubernetes.io/out-of-service=nodeshutdown:NoExecute` frees the pod and its volume"
    );
    error(PodErrorKind::NodeDown, message)
}

/// `answers` is whether the server, which is the first container, does.
pub fn of_pod(
    pod: &Pod,
    claim: Option<&PersistentVolumeClaim>,
    events: &[Event],
    answers: bool,
) -> Option<PodError> {
    let init = (pod.status.iter()).flat_map(|it| &it.init_container_statuses);
    let statuses = init.flatten().chain(container_statuses(pod));
    // Kubernetes lists them by name, and another container's error must not hide the server's.
    let failing = statuses.filter_map(|status| Some((status, of_container(status, answers)?)));
    if let Some((_, found)) = failing.min_by_key(|(status, _)| !is_server(status)) {
        return Some(found);
    }
    if !is_pending(pod) {
        return None;
    }
    let (reason, message) = pod_condition(pod, "PodScheduled")
        .map_or(("", ""), |it| (text(&it.reason), text(&it.message)));
    let awaits_claim = AWAITING_CLAIM.iter().any(|words| message.contains(words));
    if reason == "Unschedulable" && !awaits_claim {
        return Some(error(PodErrorKind::Unschedulable, message));
    }
    let warning = latest_warning(events, &events::awaited(pod, claim), &VOLUME_EVENTS);
    Some(error(
        PodErrorKind::Volume,
        warning.or(awaits_claim.then_some(message))?,
    ))
}

fn is_server(status: &ContainerStatus) -> bool {
    status.name == SERVER_CONTAINER
}

fn waiting(status: &ContainerStatus) -> Option<&ContainerStateWaiting> {
    status.state.as_ref()?.waiting.as_ref()
}

fn of_container(status: &ContainerStatus, answers: bool) -> Option<PodError> {
    let (reason, message) =
        waiting(status).map_or(("", ""), |it| (text(&it.reason), text(&it.message)));
    let kind = match reason {
        "InvalidImageName" | "ErrImageNeverPull" => PodErrorKind::NoSuchImage,
        "ErrImagePull" | "ImagePullBackOff"
            if NO_SUCH_IMAGE.iter().any(|words| message.contains(words)) =>
        {
            PodErrorKind::NoSuchImage
        }
        "ErrImagePull" | "ImagePullBackOff" => PodErrorKind::ImagePull,
        "CreateContainerConfigError" | "CreateContainerError" | "RunContainerError" => {
            PodErrorKind::ContainerConfig
        }
        _ => return of_exit(status, answers),
    };
    Some(error(kind, format!("{reason}: {message}")))
}

fn last_exit(status: &ContainerStatus) -> Option<&ContainerStateTerminated> {
    let mut states = status.state.iter().chain(&status.last_state);
    states.find_map(|state| state.terminated.as_ref())
}

fn seconds_run(exit: &ContainerStateTerminated) -> Option<i64> {
    Some(exit.finished_at.as_ref()?.0.as_second() - exit.started_at.as_ref()?.0.as_second())
}

fn was_out_of_memory(exit: &ContainerStateTerminated) -> bool {
    text(&exit.reason) == "OOMKilled"
}

pub fn exits(pod: &Pod, now: Timestamp) -> Vec<Exit> {
    let of = |status: &ContainerStatus| {
        let exit = last_exit(status)?;
        Some(Exit {
            container: status.name.clone(),
            code: exit.exit_code.into(),
            was_out_of_memory: was_out_of_memory(exit),
            ran_seconds: seconds_run(exit)?,
            seconds_ago: now.as_second() - exit.finished_at.as_ref()?.0.as_second(),
            restarts: status.restart_count.try_into().unwrap_or(0),
        })
    };
    container_statuses(pod).filter_map(of).collect()
}

/// One exit is no error: Kubernetes starts the container again at once.
fn of_exit(status: &ContainerStatus, answers: bool) -> Option<PodError> {
    let exit = last_exit(status)?;
    let log = text(&exit.message);
    let gave_up =
        is_server(status) && gave_up_on_its_files(exit.exit_code, was_out_of_memory(exit), log);
    let is_running = (status.state.as_ref()).is_some_and(|it| it.running.is_some());
    // A primary's script holds back before each start, so its runs are not brief.
    let will_fail_again =
        seconds_run(exit).is_some_and(|seconds| seconds < 10) || (gave_up && is_running);
    let is_looping = waiting(status).is_some_and(|it| text(&it.reason) == "CrashLoopBackOff")
        || (status.restart_count >= 1
            && will_fail_again
            && exit.exit_code != 0
            && !status.ready
            && !answers);
    if !is_looping {
        return None;
    }
    let kind = if gave_up {
        PodErrorKind::UnreadableData
    } else {
        PodErrorKind::Crashing
    };
    let lines: Vec<&str> = log.lines().filter(|line| !line.trim().is_empty()).collect();
    let tail: String = lines[lines.len().saturating_sub(QUOTED_LINES)..]
        .iter()
        .map(|line| format!("\n  {line}"))
        .collect();
    let (name, code, reason) = (&status.name, exit.exit_code, text(&exit.reason));
    Some(error(
        kind,
        format!("container {name} ended with code {code} ({reason}){tail}"),
    ))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::states::parsed;

    fn kind_of(status: Value) -> Option<PodErrorKind> {
        of_pod(
            &parsed(json!({"status": {"phase": "Running", "containerStatuses": [status]}})),
            None,
            &[],
            false,
        )
        .map(|error| error.kind)
    }

    #[test]
    fn a_missing_image_is_told_from_a_registry_that_is_down() {
        let pull = |message| {
            kind_of(json!({"state": {"waiting": {"reason": "ErrImagePull", "message": message}}}))
        };
        assert_eq!(pull("redis:0: not found"), Some(PodErrorKind::NoSuchImage));
        assert_eq!(pull("dial tcp: i/o timeout"), Some(PodErrorKind::ImagePull));
    }

    #[test]
    fn only_the_server_can_say_that_its_files_are_unreadable() {
        let looping = |name, code| {
            let exit = json!({"exitCode": code, "message": "Wrong RDB checksum"});
            json!({"name": name, "state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": {"terminated": exit}})
        };
        assert_eq!(kind_of(looping("backup", 1)), Some(PodErrorKind::Crashing));
        assert_eq!(kind_of(looping("redis", 137)), Some(PodErrorKind::Crashing));
        let both =
            json!({"status": {"containerStatuses": [looping("backup", 1), looping("redis", 1)]}});
        let found = of_pod(&parsed(both), None, &[], false).unwrap();
        assert_eq!(found.kind, PodErrorKind::UnreadableData);
        assert!(found.message.starts_with("container redis"));
    }

    #[test]
    fn files_stay_unreadable_while_the_next_start_holds_back() {
        let after = |message, state: &str| {
            let exit = json!({"exitCode": 1, "message": message,
                "startedAt": "2026-01-01T00:00:00Z", "finishedAt": "2026-01-01T00:00:21Z"});
            kind_of(json!({"name": "redis", "restartCount": 1, "ready": false,
                "state": {state: exit}, "lastState": {"terminated": exit}}))
        };
        let unreadable = "Bad file format reading the append only file";
        assert_eq!(
            after(unreadable, "running"),
            Some(PodErrorKind::UnreadableData)
        );
        assert_eq!(after("Out of memory", "running"), None);
        assert_eq!(after(unreadable, "terminated"), None);
    }

    #[test]
    fn only_repeated_exits_are_an_error() {
        let exit = |message| json!({"terminated": {"exitCode": 1, "message": message}});
        let looping = |message| {
            kind_of(
                json!({"name": "redis", "state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": exit(message)}),
            )
        };
        assert_eq!(kind_of(json!({"state": exit("killed")})), None);
        assert_eq!(looping("Bad directive"), Some(PodErrorKind::Crashing));
        assert_eq!(
            looping("Bad file format reading the append only file"),
            Some(PodErrorKind::UnreadableData)
        );
    }
}
