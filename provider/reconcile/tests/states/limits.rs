//! Members that run out of memory or of disk, and volumes that do not grow.

use std::time::Duration;

use rediskube_model::observed::{
    Claim, Exit, FailedWrite, Growth, MemberState, Observed, Presence, Usage,
};
use rediskube_model::quantity::Quantity;
use rediskube_model::record::Record;
use rediskube_model::step::{Action, Disruption, Step};
use rediskube_reconcile::{Next, Obstacle, Revisions, findings, incidents, next};

use crate::settings::{MEMBER, applied, server};

const GIB: i64 = 1 << 30;

fn member(observed: &mut Observed) -> &mut MemberState {
    observed.members.get_mut(&MEMBER).unwrap()
}

fn next_in(record: &Record, observed: &Observed) -> Next {
    next(record, &Revisions::default(), observed, Disruption::None)
}

#[track_caller]
fn obstacle_in(record: &Record, observed: &Observed) -> Obstacle {
    match next_in(record, observed) {
        Next::Wait(mut obstacles) => obstacles.remove(0),
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_kill_and_a_restart_loop_are_told_while_the_member_runs_and_plan_nothing() {
    let (record, mut observed) = applied(&[], &[], &[]);
    let killed = Exit {
        container: "redis".into(),
        code: 137,
        ran_seconds: 40,
        seconds_ago: 120,
        restarts: 1,
        was_out_of_memory: false,
    };
    let mut told = |edit: fn(&mut Exit)| {
        member(&mut observed).exits = vec![killed.clone()];
        edit(&mut member(&mut observed).exits[0]);
        assert_eq!(findings(&record, &observed), []);
        String::from_iter(
            incidents(&record, &observed)
                .iter()
                .map(ToString::to_string),
        )
    };
    assert_eq!(told(|_| {}), "");
    assert!(told(|it| it.was_out_of_memory = true).contains("(OOMKilled) 2 minutes ago"));
    assert!(told(|it| it.restarts = 3).contains("keeps restarting: 3 times"));
    assert_eq!(told(|it| (it.restarts, it.seconds_ago) = (3, 3600)), "");
    assert_eq!(told(|it| (it.restarts, it.ran_seconds) = (3, 3600)), "");
}

#[test]
fn a_member_that_cannot_write_is_no_drift_and_stops_an_apply() {
    let (record, mut observed) = applied(&[], &[], &[]);
    server(&mut observed).failed_write = Some(FailedWrite::AppendOnlyFile);
    let reason = obstacle_in(&record, &observed).to_string();
    assert!(reason.contains("a-0-0 cannot write its append-only file"));
    assert_eq!(incidents(&record, &observed)[0].to_string(), reason);
    assert_eq!(findings(&record, &observed), []);
}

#[test]
fn a_primary_that_refuses_writes_is_told_and_is_no_drift() {
    let usage = |used_bytes, expiring_keys, refused_for_memory| Usage {
        used_bytes,
        max_bytes: Some(1000),
        expiring_keys,
        refused_for_memory,
        ..Usage::default()
    };
    let alone = Usage {
        good_replicas: Some(0),
        ..Usage::default()
    };
    for (policy, usage, expected) in [
        ("noeviction", usage(1200, 0, 0), "PrimaryFull"),
        ("noeviction", usage(920, 0, 4), "PrimaryFull"),
        ("noeviction", usage(920, 0, 0), "PrimaryNearlyFull"),
        ("noeviction", usage(500, 0, 4), ""),
        ("allkeys-lru", usage(1000, 0, 0), ""),
        ("volatile-lru", usage(1000, 7, 0), ""),
        ("volatile-lru", usage(1000, 0, 0), "PrimaryFull"),
        ("noeviction", alone, "TooFewReplicas"),
    ] {
        let config = [("maxmemory-policy", policy), ("min-replicas-to-write", "1")];
        let (record, mut observed) = applied(&config, &config, &config);
        server(&mut observed).usage = usage.clone();
        let told = incidents(&record, &observed);
        let reasons = String::from_iter(told.iter().map(|it| it.reason()));
        assert_eq!(reasons, expected, "{policy} {usage:?}");
        assert_eq!(findings(&record, &observed), []);
    }
}

#[test]
fn a_volume_grows_while_its_member_is_down_and_the_apply_waits_for_it() {
    let (mut record, mut observed) = applied(&[("appendonly", "no"), ("save", "")], &[], &[]);
    record.target.spec.storage.enabled = true;
    record.target.spec.storage.size = Quantity::from_bytes(2 * GIB);
    let mut claim = Claim {
        bound: true,
        requested_bytes: GIB,
        ..Claim::default()
    };
    let mut down = observed.clone();
    member(&mut down).presence = Presence::Absent;
    member(&mut down).claim = Some(claim.clone());
    let grow = Next::Steps(vec![Step::On(MEMBER, Action::WriteClaim)]);
    assert_eq!(next_in(&record, &down), grow);

    claim.requested_bytes = 2 * GIB;
    claim.growth = Some(Growth {
        present_bytes: GIB,
        news: Some("ControllerResizeError: over quota".into()),
        is_infeasible: true,
    });
    member(&mut observed).claim = Some(claim);
    let obstacle = obstacle_in(&record, &observed);
    assert!(
        obstacle
            .to_string()
            .ends_with("has not grown to 2Gi: ControllerResizeError: over quota")
    );
    assert_eq!(obstacle.patience, Some(Duration::ZERO));

    record.target.spec.storage.size = Quantity::from_bytes(GIB);
    assert_eq!(next_in(&record, &observed), Next::Done, "turned back");
}
