//! What a plan makes of `backup.schedule`, and when its backups need attention.

use rediskube_model::cluster::{Backup, CapacityCheck, ClusterSpec};
use rediskube_model::observed::{Job, JobState, PodError, PodErrorKind, Runs};
use rediskube_model::record::Record;
use rediskube_model::step::Disruption;
use rediskube_model::takeover::{Progress, Takeover};
use rediskube_reconcile::{findings, incidents};

use crate::builder::sharded;
use crate::check;
use crate::scene::{Scene, new_cluster, quantity, settled};

const HOUR: i64 = 3600;

pub fn hourly(spec: &mut ClusterSpec) {
    spec.backup = Some(Backup {
        url: "s3://bucket".into(),
        schedule: Some("@hourly".into()),
        image: Some("ours:1".into()),
        ..Backup::default()
    });
}

fn too_large(spec: &mut ClusterSpec) {
    hourly(spec);
    spec.backup.as_mut().unwrap().resources.memory = Some(quantity("5Gi"));
}

fn applied(edit: fn(&mut ClusterSpec)) -> Scene {
    settled().asking_for(edit).record(|record| {
        edit(&mut record.target.spec);
        record.settled = Some(record.target.clone());
    })
}

#[test]
fn only_a_change_is_refused_for_the_sake_of_the_backups() {
    let verdict = |scene: Scene| match scene.plan() {
        Ok(plan) if plan.warnings.iter().any(|it| it.contains("backup")) => "warns",
        Ok(plan) => {
            assert_eq!(plan.changes.disruption, Disruption::None);
            "fits"
        }
        Err(refusal) => refusal.reason(),
    };
    let adding =
        |edit: fn(&mut ClusterSpec)| settled().asking_for(edit).capped_at(Disruption::None);
    let lenient = |it: &mut ClusterSpec| it.capacity_check = CapacityCheck::Warn;
    let tuned = |it: &mut ClusterSpec| drop(it.config.insert("hz".into(), "20".into()));
    let cases = [
        ("a new schedule", adding(hourly), "fits"),
        (
            "a create with no room",
            new_cluster().asking_for(too_large),
            "DoesNotFit",
        ),
        (
            "a new schedule with no room",
            adding(too_large),
            "DoesNotFit",
        ),
        (
            "the same, unchecked",
            adding(too_large).asking_for(lenient),
            "warns",
        ),
        (
            "a larger pod",
            applied(hourly).asking_for(too_large),
            "DoesNotFit",
        ),
        ("a repair with no room", applied(too_large), "warns"),
        (
            "a setting with no room",
            applied(too_large).asking_for(tuned),
            "warns",
        ),
        (
            "more shards with no room",
            applied(too_large).asking_for(|it| it.shards = Some(4)),
            "DoesNotFit",
        ),
        (
            "a CronJob that is refused",
            adding(hourly).refusing_backups(),
            "AdmissionRefuses",
        ),
        (
            "a repair of one",
            applied(hourly).refusing_backups(),
            "warns",
        ),
    ];
    check(cases.map(|(name, scene, expected)| (name, verdict(scene), expected)));
}

#[test]
fn the_cron_job_exists_only_while_a_backup_can_succeed() {
    let with = |mut record: Record| {
        hourly(&mut record.target.spec);
        record.active_schedule().is_some()
    };
    let creating = |baseline| Record {
        settled: None,
        baseline,
        ..sharded().record
    };
    let taking_over = || sharded().taking_over(Takeover::Complete);
    check([
        ("settled", with(sharded().record), true),
        ("forming", with(creating(None)), false),
        ("formed", with(creating(sharded().record.baseline)), true),
        ("following", with(taking_over().record), false),
        (
            "retiring the original",
            with(taking_over().at(Progress::HandedOver).record),
            false,
        ),
    ]);
}

#[test]
fn the_cron_job_of_an_apply_that_is_turned_back_is_not_forgotten() {
    assert!(!settled().planned().target.may_have_cron_job());
    let cut_off = settled().record(|record| {
        hourly(&mut record.target.spec);
        record.finished = false;
    });
    assert!(cut_off.planned().target.may_have_cron_job());
}

/// The CronJob was created at midnight, and it is now half past five.
fn warnings(edit: impl FnOnce(&mut Runs)) -> Vec<String> {
    let mut runs = Runs {
        now: 5 * HOUR + 1800,
        last_success: Some(5 * HOUR + 60),
        ..Runs::default()
    };
    edit(&mut runs);
    let cluster = sharded().record(|it| hourly(&mut it.target.spec));
    let cluster = cluster.observed(|it| it.backups = Some(runs));
    assert_eq!(findings(&cluster.record, &cluster.observed), []);
    let incidents = incidents(&cluster.record, &cluster.observed);
    assert!(incidents.iter().all(|it| it.member() == "a-backup"));
    Vec::from_iter(incidents.iter().map(|it| format!("{}: {it}", it.reason())))
}

fn job(runs: &mut Runs, state: JobState, seconds_ago: i64) {
    runs.jobs.push(Job {
        name: "j".into(),
        state,
        since: runs.now - seconds_ago,
    });
}

#[test]
#[rustfmt::skip]
fn a_backup_that_is_late_or_fails_is_an_incident() {
    const LATE: &str = "BackupOverdue: a scheduled backup was due at 1970-01-01T05:00:00Z, and the last one succeeded at 1970-01-01T04:01:00Z";
    const STUCK: &str = "BackupNotStarting: the scheduled backup j cannot start: why. It holds up the next ones, so delete that Job once the cause is gone";
    let late = |runs: &mut Runs| runs.last_success = Some(4 * HOUR + 60);
    let failed = || JobState::Failed("no bucket".into());
    let waiting = |kind| JobState::Waiting(Some(PodError { kind, message: "why".into() }));
    check([
        ("all is well", warnings(|_| {}), vec![]),
        ("one was missed", warnings(late), vec![LATE]),
        ("one is only just due", warnings(|it| { late(it); it.now = 5 * HOUR + 300 }), vec![]),
        ("one is slow", warnings(|it| { late(it); job(it, JobState::Running, 1800) }), vec![]),
        ("the schedule has just changed", warnings(|it| { late(it); it.changed = it.now - 5 }), vec![]),
        ("none is due yet", warnings(|it| (it.created, it.last_success) = (5 * HOUR, None)), vec![]),
        (
            "none has ever succeeded",
            warnings(|it| it.last_success = None),
            vec!["BackupOverdue: a scheduled backup was due at 1970-01-01T01:00:00Z, and none has succeeded yet"],
        ),
        (
            "the last has failed, and the next is running",
            warnings(|it| { late(it); job(it, failed(), 600); job(it, JobState::Running, 5) }),
            vec!["BackupFailed: the scheduled backup j failed at 1970-01-01T05:20:00Z, and the last one succeeded at 1970-01-01T04:01:00Z: no bucket", LATE],
        ),
        ("an earlier one has failed", warnings(|it| job(it, failed(), HOUR)), vec![]),
        (
            "someone has suspended it",
            warnings(|it| it.is_suspended = true),
            vec!["BackupSuspended: scheduled backups are suspended, and the last one succeeded at 1970-01-01T05:01:00Z. To resume them, set spec.suspend of CronJob a-backup to false"],
        ),
        ("a node is on its way", warnings(|it| job(it, waiting(PodErrorKind::Unschedulable), 60)), vec![]),
        ("no node comes", warnings(|it| { late(it); job(it, waiting(PodErrorKind::Unschedulable), 1800) }), vec![STUCK, LATE]),
        ("there is no such image", warnings(|it| job(it, waiting(PodErrorKind::NoSuchImage), 1)), vec![STUCK]),
    ]);
}
