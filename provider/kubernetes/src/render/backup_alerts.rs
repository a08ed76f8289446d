//! When the alerts about scheduled backups fire. Their series come from kube-state-metrics.

use rediskube_model::cluster::{Alert, Cron};
use rediskube_model::names;
use rediskube_model::record::Record;

use super::alert_rules::{CRITICAL, Rule, WARNING};

pub(super) fn rules(record: &Record) -> Option<[Rule; 2]> {
    let (spec, schedule) = (record.spec(), record.active_schedule()?);
    let (namespace, name) = (&spec.namespace, names::backup(&spec.name));
    let series = |metric: &str, matchers: &str| {
        format!(r#"kube_{metric}{{namespace="{namespace}"{matchers}}}"#)
    };
    let own = |metric| format!("max({})", series(metric, &format!(r#", cronjob="{name}""#)));
    let created = own("cronjob_created");
    let last_success = format!(
        "({} or {created})",
        own("cronjob_status_last_successful_time")
    );
    let gap = schedule.cron.parse::<Cron>().ok()?.longest_gap();
    let allowed = gap.saturating_add(schedule.deadline_seconds());
    let last_failure = format!(
        "max({} and on (job_name) {} == 1 and on (job_name) {})",
        series("job_created", ""),
        series("job_failed", r#", condition="true""#),
        series(
            "job_owner",
            &format!(r#", owner_kind="CronJob", owner_name="{name}""#)
        ),
    );
    let pending = series(
        "pod_status_phase",
        &format!(r#", pod=~"{name}-[0-9]+-[a-z0-9]{{5}}", phase="Pending""#),
    );
    Some([
        Rule {
            alert: Alert::BackupOverdue,
            severity: CRITICAL,
            condition: format!("time() - {last_success} > {allowed} or absent({created})"),
            minutes: 15,
            summary: "a scheduled backup is overdue",
            description: "Its Jobs fail or do not start, its CronJob is suspended or gone, or Prometheus does not scrape kube-state-metrics.",
        },
        Rule {
            alert: Alert::BackupFailing,
            severity: WARNING,
            condition: format!("{last_failure} >= {last_success} or max({pending}) == 1"),
            minutes: 15,
            summary: "the last scheduled backup has failed, or cannot start",
            description: "Until one succeeds, a restore would lose more writes than the schedule allows.",
        },
    ])
}
