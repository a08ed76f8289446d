//! How a cluster's scheduled backups have gone.

use k8s_openapi::api::batch::v1::{CronJob, Job, JobCondition};
use k8s_openapi::api::core::v1::{Event, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::{Resource, ResourceExt};
use rediskube_model::names::BACKUP_CONTAINER;
use rediskube_model::observed::{self, JobState, PodError, PodErrorKind, Runs};

use super::{events, pod_error};
use crate::object::{
    applied_fields, container_statuses, created, is_deleting, is_pending, name_of, uid_of,
};

const QUOTED_LINES: usize = 6;

fn seconds(time: Option<&Time>) -> Option<i64> {
    time.map(|it| it.0.as_second())
}

fn created_at(object: &impl Resource) -> i64 {
    created(object).map_or(0, |it| it.as_second())
}

pub fn of(
    cron_job: &CronJob,
    jobs: &[Job],
    pods: &[Pod],
    events: &[Event],
    now: Timestamp,
) -> Runs {
    let jobs = jobs.iter().filter(|job| !is_deleting(*job));
    let jobs = Vec::from_iter(jobs.map(|job| of_job(job, pods, events)));
    // The CronJob's status lags behind its Jobs, and outlives them.
    let noted = (cron_job.status.as_ref()).and_then(|it| seconds(it.last_successful_time.as_ref()));
    let successes = jobs.iter().filter(|it| it.state == JobState::Succeeded);
    Runs {
        now: now.as_second(),
        created: created_at(cron_job),
        changed: (applied_fields(cron_job).and_then(|it| seconds(it.time.as_ref()))).unwrap_or(0),
        is_suspended: (cron_job.spec.as_ref()).is_some_and(|it| it.suspend == Some(true)),
        last_success: successes.map(|it| it.since).chain(noted).max(),
        jobs,
    }
}

fn condition<'a>(job: &'a Job, kind: &str) -> Option<&'a JobCondition> {
    let mut conditions = job.status.as_ref()?.conditions.iter().flatten();
    conditions.find(|it| it.type_ == kind && it.status == "True")
}

fn of_job(job: &Job, pods: &[Pod], events: &[Event]) -> observed::Job {
    let is_own = |pod: &&Pod| (pod.owner_references().iter()).any(|it| it.uid == uid_of(job));
    let pod = pods.iter().filter(is_own).max_by_key(|it| created_at(*it));
    let ended = |end: &JobCondition| seconds(end.last_transition_time.as_ref());
    let (state, since) = match (condition(job, "Complete"), condition(job, "Failed"), pod) {
        (Some(end), ..) => (JobState::Succeeded, ended(end)),
        (_, Some(end), _) => (JobState::Failed(failure(end, pod)), ended(end)),
        (.., Some(pod)) if is_pending(pod) => {
            let error = pod_error::of_pod(pod, None, events, false);
            (JobState::Waiting(error), Some(created_at(pod)))
        }
        (.., Some(_)) => (JobState::Running, None),
        (.., None) => {
            let is_refusal = |event: &Event| events::reason(event) == "FailedCreate";
            let error = events::latest(events, &[uid_of(job)], is_refusal).map(|it| PodError {
                kind: PodErrorKind::NotCreated,
                message: events::message(it).into(),
            });
            (JobState::Waiting(error), None)
        }
    };
    observed::Job {
        name: name_of(job).into(),
        state,
        since: since.unwrap_or_else(|| created_at(job)),
    }
}

fn failure(end: &JobCondition, pod: Option<&Pod>) -> String {
    let of_pod = pod.and_then(|pod| last_words(pod).or(pod.status.as_ref()?.message.clone()));
    let is_cut_off = end.reason.as_deref() == Some("DeadlineExceeded");
    let of_job = end
        .message
        .clone()
        .filter(|_| is_cut_off || of_pod.is_none());
    Vec::from_iter(of_job.into_iter().chain(of_pod)).join(": ")
}

fn last_words(pod: &Pod) -> Option<String> {
    let status = container_statuses(pod).find(|it| it.name == BACKUP_CONTAINER)?;
    let exit = status.state.as_ref()?.terminated.as_ref()?;
    if exit.reason.as_deref() == Some("OOMKilled") {
        return Some("it was killed for lack of memory. Raise backup.resources.memory".into());
    }
    let log = exit.message.as_deref().unwrap_or_default();
    let lines = Vec::from_iter(log.lines().map(str::trim).filter(|it| !it.is_empty()));
    // What comes before the command's error is only its progress.
    let error = lines.iter().rposition(|it| it.starts_with("error"));
    let first = error.unwrap_or(lines.len().saturating_sub(QUOTED_LINES));
    let quoted = Vec::from_iter(lines.into_iter().skip(first).take(QUOTED_LINES)).join(" ");
    Some(match quoted.is_empty() {
        true => format!("it ended with code {}", exit.exit_code),
        false => quoted.replace(char::is_control, " "),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::states::parsed;

    fn state(conditions: Value, pod: Option<Value>) -> JobState {
        let job = parsed(json!({"metadata": {"uid": "j"}, "status": {"conditions": conditions}}));
        let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": "j", "uid": "j"});
        let pod =
            pod.map(|it| parsed(json!({"metadata": {"ownerReferences": [owner]}, "status": it})));
        let refusal =
            json!({"involvedObject": {"uid": "j"}, "reason": "FailedCreate", "message": "quota"});
        of_job(&job, pod.as_slice(), &[parsed(refusal)]).state
    }

    #[test]
    fn a_failure_is_told_by_whoever_knows_its_cause() {
        let exit = |exit: Value| {
            Some(json!({"containerStatuses": [{"name": "backup", "state": {"terminated": exit}}]}))
        };
        let log = json!({"exitCode": 1, "message": "reading shard 0\nerror: no bucket\n\n  b\n"});
        for (reason, pod, expected) in [
            (
                "BackoffLimitExceeded",
                exit(log.clone()),
                "error: no bucket b",
            ),
            (
                "BackoffLimitExceeded",
                exit(json!({"exitCode": 9})),
                "it ended with code 9",
            ),
            (
                "BackoffLimitExceeded",
                exit(json!({"exitCode": 137, "reason": "OOMKilled"})),
                "it was killed for lack of memory. Raise backup.resources.memory",
            ),
            (
                "BackoffLimitExceeded",
                Some(json!({"message": "evicted"})),
                "evicted",
            ),
            ("BackoffLimitExceeded", None, "given up"),
            (
                "DeadlineExceeded",
                exit(log),
                "given up: error: no bucket b",
            ),
        ] {
            let end = json!([{"type": "Failed", "status": "True", "reason": reason, "message": "given up"}]);
            assert_eq!(state(end, pod), JobState::Failed(expected.into()));
        }
    }

    #[test]
    fn a_job_waits_until_a_pod_of_it_has_started() {
        let waiting = |kind, message: &str| {
            let message = message.into();
            JobState::Waiting(Some(PodError { kind, message }))
        };
        let unplaced = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "full"});
        for (pod, expected) in [
            (None, waiting(PodErrorKind::NotCreated, "quota")),
            (
                Some(json!({"phase": "Pending", "conditions": [unplaced]})),
                waiting(PodErrorKind::Unschedulable, "full"),
            ),
            (Some(json!({"phase": "Pending"})), JobState::Waiting(None)),
            (Some(json!({"phase": "Running"})), JobState::Running),
        ] {
            assert_eq!(state(json!([]), pod), expected);
        }
    }
}
