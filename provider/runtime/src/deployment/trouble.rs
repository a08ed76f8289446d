//! Why a pod is not running, in the words of whoever knows: scheduler, kubelet or container.

use k8s_openapi::jiff::Timestamp;
use rediskube_model::observed::{Exit, Trouble, TroubleKind};
use serde_json::Value;

use super::events::{latest, seconds_between};
use crate::api::{condition, items, text};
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
/// What a server logs when it gives up on its files, in lower case.
const UNREADABLE: [&str; 10] = [
    "reading the append only file",
    "can't handle rdb format version",
    "short read or oom loading",
    "wrong signature trying to load",
    "wrong rdb checksum",
    "error in rdb reading",
    "error reading the rdb",
    "invalid aof manifest",
    "fatal aof manifest file error",
    "corrupted cluster config file",
];

fn trouble(kind: TroubleKind, message: impl Into<String>) -> Option<Trouble> {
    Some(Trouble {
        kind,
        message: message.into(),
    })
}

/// The message of the newest warning about one of these objects, with one of these reasons.
fn latest_warning<'a>(
    events: &'a [Value],
    objects: &[&Value],
    reasons: &[&str],
) -> Option<&'a str> {
    let is_wanted = |it: &Value| it["type"] == "Warning" && reasons.contains(&text(&it["reason"]));
    latest(events, objects, is_wanted).map(|event| text(&event["message"]))
}

pub fn of_missing_pod(workload: &Value, events: &[Value]) -> Option<Trouble> {
    if workload["spec"]["replicas"] == 0 {
        return trouble(TroubleKind::NotCreated, "its StatefulSet is scaled to 0");
    }
    trouble(
        TroubleKind::NotCreated,
        latest_warning(events, &[workload], &["FailedCreate"])?,
    )
}

pub fn of_down_node(node: &str) -> Option<Trouble> {
    trouble(
        TroubleKind::NodeDown,
        format!(
            "node {node} is not ready. Kubernetes starts the pod elsewhere once the node is deleted or \
         tainted node.kubernetes.io/out-of-service"
        ),
    )
}

/// `answers` is whether the server, which is the first container, does.
pub fn of_pod(
    pod: &Value,
    claim: Option<&Value>,
    events: &[Value],
    answers: bool,
) -> Option<Trouble> {
    let statuses = ["initContainerStatuses", "containerStatuses"]
        .into_iter()
        .flat_map(|key| items(&pod["status"][key]));
    // Kubernetes lists them by name, and another container's trouble must not hide the server's.
    let troubled = statuses.filter_map(|status| Some((status, of_container(status, answers)?)));
    if let Some((_, found)) = troubled.min_by_key(|(status, _)| !is_server(status)) {
        return Some(found);
    }
    if pod["status"]["phase"] != "Pending" {
        return None;
    }
    let scheduled = condition(pod, "PodScheduled");
    let message = text(&scheduled["message"]);
    let awaits_claim = AWAITING_CLAIM.iter().any(|words| message.contains(words));
    if scheduled["reason"] == "Unschedulable" && !awaits_claim {
        return trouble(TroubleKind::Unschedulable, message);
    }
    let unbound = claim.filter(|claim| claim["status"]["phase"] != "Bound");
    let objects: Vec<&Value> = [pod].into_iter().chain(unbound).collect();
    trouble(
        TroubleKind::Volume,
        latest_warning(events, &objects, &VOLUME_EVENTS).or(awaits_claim.then_some(message))?,
    )
}

fn is_server(status: &Value) -> bool {
    status["name"] == SERVER_CONTAINER
}

/// A volume is deleted on this evidence, so it must be the server's own last word. One that a signal
/// ended, as for lack of memory, has not given up, whatever it logged before.
fn gave_up_on_its_files(status: &Value, exit: &Value) -> bool {
    let log = text(&exit["message"]).to_lowercase();
    is_server(status)
        && matches!(exit["exitCode"].as_i64(), Some(1..128))
        && exit["reason"] != "OOMKilled"
        && UNREADABLE.iter().any(|words| log.contains(words))
}

fn of_container(status: &Value, answers: bool) -> Option<Trouble> {
    let waiting = &status["state"]["waiting"];
    let (reason, message) = (text(&waiting["reason"]), text(&waiting["message"]));
    let quoted = format!("{reason}: {message}");
    match reason {
        "InvalidImageName" | "ErrImageNeverPull" => trouble(TroubleKind::NoSuchImage, quoted),
        "ErrImagePull" | "ImagePullBackOff"
            if NO_SUCH_IMAGE.iter().any(|words| message.contains(words)) =>
        {
            trouble(TroubleKind::NoSuchImage, quoted)
        }
        "ErrImagePull" | "ImagePullBackOff" => trouble(TroubleKind::ImagePull, quoted),
        "CreateContainerConfigError" | "CreateContainerError" | "RunContainerError" => {
            trouble(TroubleKind::ContainerConfig, quoted)
        }
        _ => of_exit(status, answers),
    }
}

fn last_exit(status: &Value) -> Option<&Value> {
    let exits = [
        &status["state"]["terminated"],
        &status["lastState"]["terminated"],
    ];
    exits.into_iter().find(|exit| !exit.is_null())
}

fn seconds_run(exit: &Value) -> Option<i64> {
    seconds_between(&exit["startedAt"], text(&exit["finishedAt"]).parse().ok()?)
}

pub fn exits(pod: &Value, now: Timestamp) -> Vec<Exit> {
    let of = |status: &Value| {
        let exit = last_exit(status)?;
        Some(Exit {
            container: text(&status["name"]).into(),
            code: exit["exitCode"].as_i64()?,
            was_out_of_memory: exit["reason"] == "OOMKilled",
            ran_seconds: seconds_run(exit)?,
            seconds_ago: seconds_between(&exit["finishedAt"], now)?,
            restarts: status["restartCount"].as_u64().unwrap_or(0),
        })
    };
    let statuses = items(&pod["status"]["containerStatuses"]).iter();
    statuses.filter_map(of).collect()
}

/// One exit is no trouble: Kubernetes starts the container again at once.
fn of_exit(status: &Value, answers: bool) -> Option<Trouble> {
    let (state, restarts) = (
        &status["state"],
        status["restartCount"].as_u64().unwrap_or(0),
    );
    let exit = last_exit(status)?;
    let was_brief = seconds_run(exit).is_some_and(|seconds| seconds < 10);
    let is_looping = state["waiting"]["reason"] == "CrashLoopBackOff"
        || (restarts >= 1
            && was_brief
            && exit["exitCode"] != 0
            && status["ready"] != true
            && !answers);
    if !is_looping {
        return None;
    }
    let log = text(&exit["message"]);
    let kind = if gave_up_on_its_files(status, exit) {
        TroubleKind::UnreadableData
    } else {
        TroubleKind::Crashing
    };
    let lines: Vec<&str> = log.lines().filter(|line| !line.trim().is_empty()).collect();
    let tail: String = lines[lines.len().saturating_sub(QUOTED_LINES)..]
        .iter()
        .map(|line| format!("\n  {line}"))
        .collect();
    trouble(
        kind,
        format!(
            "container {} ended with code {} ({}){tail}",
            text(&status["name"]),
            exit["exitCode"],
            text(&exit["reason"])
        ),
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn kind_of(status: Value) -> Option<TroubleKind> {
        of_pod(
            &json!({"status": {"phase": "Running", "containerStatuses": [status]}}),
            None,
            &[],
            false,
        )
        .map(|trouble| trouble.kind)
    }

    #[test]
    fn a_missing_image_is_told_from_a_registry_that_is_down() {
        let pull = |message| {
            kind_of(json!({"state": {"waiting": {"reason": "ErrImagePull", "message": message}}}))
        };
        assert_eq!(pull("redis:0: not found"), Some(TroubleKind::NoSuchImage));
        assert_eq!(pull("dial tcp: i/o timeout"), Some(TroubleKind::ImagePull));
    }

    #[test]
    fn only_the_server_can_say_that_its_files_are_unreadable() {
        let looping = |name, code| {
            let exit = json!({"exitCode": code, "message": "Wrong RDB checksum"});
            json!({"name": name, "state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": {"terminated": exit}})
        };
        assert_eq!(kind_of(looping("backup", 1)), Some(TroubleKind::Crashing));
        assert_eq!(kind_of(looping("redis", 137)), Some(TroubleKind::Crashing));
        let both =
            json!({"status": {"containerStatuses": [looping("backup", 1), looping("redis", 1)]}});
        let found = of_pod(&both, None, &[], false).unwrap();
        assert_eq!(found.kind, TroubleKind::UnreadableData);
        assert!(found.message.starts_with("container redis"));
    }

    #[test]
    fn only_repeated_exits_are_trouble() {
        let exit = |message| json!({"terminated": {"exitCode": 1, "message": message}});
        let looping = |message| {
            kind_of(
                json!({"name": "redis", "state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": exit(message)}),
            )
        };
        assert_eq!(kind_of(json!({"state": exit("killed")})), None);
        assert_eq!(looping("Bad directive"), Some(TroubleKind::Crashing));
        assert_eq!(
            looping("Bad file format reading the append only file"),
            Some(TroubleKind::UnreadableData)
        );
    }
}
