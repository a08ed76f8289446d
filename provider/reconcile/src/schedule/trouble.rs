//! When scheduled backups need attention.

use rediskube_model::cluster::Cron;
use rediskube_model::names;
use rediskube_model::observed::{Job, JobState, Observed, PodErrorKind, Runs};
use rediskube_model::record::Record;
use rediskube_model::words::rfc3339;

/// For an autoscaler to add a node, and for the image to be pulled.
const START_SECONDS: i64 = 300;
/// For a late controller, and for clocks that differ.
const GRACE_SECONDS: i64 = 600;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{problem}")]
pub struct BackupTrouble {
    pub cron_job: String,
    problem: Problem,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
enum Problem {
    #[error(
        "scheduled backups are suspended, and {last}. To resume them, set spec.suspend of CronJob \
         {cron_job} to false"
    )]
    Suspended { cron_job: String, last: LastSuccess },
    #[error("the scheduled backup {job} failed at {}, and {last}: {cause}", rfc3339(*at))]
    Failed {
        job: String,
        at: i64,
        last: LastSuccess,
        cause: String,
    },
    #[error(
        "the scheduled backup {job} cannot start: {cause}. It holds up the next ones, so delete \
         that Job once the cause is gone"
    )]
    NotStarting { job: String, cause: String },
    #[error("a scheduled backup was due at {}, and {last}", rfc3339(*due))]
    Overdue { due: i64, last: LastSuccess },
    #[error(
        "the scheduled backups are not checked, because this role may not read CronJobs, Jobs, \
         ServiceAccounts, Roles and RoleBindings"
    )]
    Closed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
enum LastSuccess {
    #[error("none has succeeded yet")]
    Never,
    #[error("the last one succeeded at {}", rfc3339(*.0))]
    At(i64),
}

impl BackupTrouble {
    pub fn reason(&self) -> &'static str {
        match self.problem {
            Problem::Suspended { .. } => "BackupSuspended",
            Problem::Failed { .. } => "BackupFailed",
            Problem::NotStarting { .. } => "BackupNotStarting",
            Problem::Overdue { .. } => "BackupOverdue",
            Problem::Closed => "BackupNotChecked",
        }
    }
}

pub(crate) fn troubles(record: &Record, observed: &Observed) -> Vec<BackupTrouble> {
    let cron_job = names::backup(&record.spec().name);
    let trouble = |problem| BackupTrouble {
        cron_job: cron_job.clone(),
        problem,
    };
    let closed = observed.is_schedule_closed.then_some(Problem::Closed);
    let (Some(schedule), Some(runs)) = (record.active_schedule(), &observed.backups) else {
        return Vec::from_iter(closed.map(trouble));
    };
    let last = runs
        .last_success
        .map_or(LastSuccess::Never, LastSuccess::At);
    let suspended = runs.is_suspended.then(|| Problem::Suspended {
        cron_job: cron_job.clone(),
        last,
    });
    let stuck = runs.jobs.iter().find_map(|job| not_starting(job, runs.now));
    let failed = failed(runs, last);
    let is_under_way = |job: &Job| matches!(job.state, JobState::Waiting(_) | JobState::Running);
    let may_catch_up = stuck.is_none() && failed.is_none() && runs.jobs.iter().any(is_under_way);
    let overdue = missed(schedule.cron, runs).filter(|_| !may_catch_up);
    let overdue = overdue.map(|due| Problem::Overdue { due, last });
    let problems = [suspended, stuck, failed, overdue, closed]
        .into_iter()
        .flatten();
    problems.map(trouble).collect()
}

fn not_starting(job: &Job, now: i64) -> Option<Problem> {
    let JobState::Waiting(error) = &job.state else {
        return None;
    };
    let is_hopeless = (error.as_ref()).is_some_and(|it| it.kind == PodErrorKind::NoSuchImage);
    let cause = (error.as_ref()).map_or("no pod of it is running", |it| &it.message);
    (is_hopeless || now.saturating_sub(job.since) >= START_SECONDS).then(|| Problem::NotStarting {
        job: job.name.clone(),
        cause: cause.trim_end_matches('.').to_owned(),
    })
}

/// The latest failure, unless a backup has succeeded since.
fn failed(runs: &Runs, last: LastSuccess) -> Option<Problem> {
    let failures = runs.jobs.iter().filter_map(|job| match &job.state {
        JobState::Failed(cause) => Some((job, cause)),
        _ => None,
    });
    let (job, cause) = failures.max_by_key(|(job, _)| job.since)?;
    (Some(job.since) > runs.last_success).then(|| Problem::Failed {
        job: job.name.clone(),
        at: job.since,
        last,
        cause: cause.clone(),
    })
}

/// The first time that was due since the last success. A CronJob that has just got a new schedule
/// has a moment to catch up with it.
fn missed(cron: &str, runs: &Runs) -> Option<i64> {
    let since = runs.last_success.unwrap_or(runs.created);
    let due = cron.parse::<Cron>().ok()?.next_after(since)?;
    (runs.now.saturating_sub(due.max(runs.changed)) > GRACE_SECONDS).then_some(due)
}
