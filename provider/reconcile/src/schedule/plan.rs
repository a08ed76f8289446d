//! What a plan makes of a schedule. A repair never fails for the sake of the backups.

use rediskube_model::admission::ScheduleAdmission;
use rediskube_model::cluster::{Backup, ClusterSpec};
use rediskube_model::names;
use rediskube_model::record::Record;
use rediskube_model::step::Disruption;
use rediskube_model::takeover::Takeover;
use rediskube_placement::Standing;

use crate::disruption::disruption_between;

/// The arguments under which the cluster has a CronJob now.
fn scheduled(present: Option<&Record>) -> Option<&ClusterSpec> {
    let record = present.filter(|it| !it.awaits_handover())?;
    Some(&record.settled.as_ref()?.spec).filter(|it| it.schedule().is_some())
}

pub(crate) fn standing(present: Option<&Record>, spec: &ClusterSpec) -> Standing {
    let size = |spec: &ClusterSpec| spec.schedule().map(|it| it.resources());
    match scheduled(present) {
        None if present.is_some_and(|it| it.active_schedule().is_some()) => Standing::Changed,
        None => Standing::New,
        Some(before) if size(before) != size(spec) => Standing::Changed,
        Some(before) if disruption_between(before, spec) == Disruption::Move => Standing::Changed,
        Some(_) => Standing::Unchanged,
    }
}

/// Those of admission's refusals that stop the plan. `spec` is as a record holds it.
pub(crate) fn refusals<'a>(
    present: Option<&Record>,
    spec: &ClusterSpec,
    admission: &'a ScheduleAdmission,
) -> &'a [String] {
    match scheduled(present) == Some(spec) {
        true => &[],
        false => &admission.refusals,
    }
}

/// The warnings of a plan that has not been stopped.
pub(crate) fn notes(target: &Record, admission: &ScheduleAdmission) -> Vec<String> {
    let spec = target.spec();
    let waits = spec.schedule().is_some()
        && target.awaits_handover()
        && spec.takeover != Takeover::Complete;
    let wait = "no scheduled backup is taken until the takeover is complete: the CronJob is \
                created when the original servers have gone";
    (admission
        .warnings
        .iter()
        .chain(&admission.refusals)
        .cloned())
    .chain(waits.then(|| wait.to_owned()))
    .collect()
}

/// A line of the output `changes`.
pub(crate) fn changes(before: Option<&ClusterSpec>, after: &ClusterSpec) -> Option<String> {
    let name = names::backup(&after.name);
    let of_pod = |backup: &Backup| Backup {
        keep: None,
        on_destroy: false,
        ..backup.clone()
    };
    match (before.and_then(ClusterSpec::schedule), after.schedule()) {
        (None, None) => None,
        (Some(_), None) => Some(format!(
            "stop the scheduled backups, and delete CronJob {name}. The backups that exist stay"
        )),
        (Some(old), Some(new)) if (old.cron, &old.backup.url) == (new.cron, &new.backup.url) => {
            (of_pod(old.backup) != of_pod(new.backup))
                .then(|| format!("change the pods of CronJob {name}, from the next backup on"))
        }
        (_, Some(new)) => Some(format!(
            "back up to {} on the schedule {:?}, in UTC, with CronJob {name}",
            new.backup.url, new.cron
        )),
    }
}
