//! A failover or a restart that is asked for: what is refused, and the steps.

use rediskube_model::observed::{FailedWrite, Logins, OpenSlot, PodErrorKind};
use rediskube_model::step::{Action, Disruption, Promotion, Step};
use rediskube_model::takeover::Takeover;
use rediskube_reconcile::maintenance::{
    self, HOME_AFTER_SECONDS, Request, Task, check_seats, notes_after,
};
use rediskube_reconcile::{Difference, Finding, Next, Revisions};

use crate::builder::{Cluster, id, sharded, standalone, with_sentinels};

const ALL: Request = Request::Restart { member: None };

fn restart(member: &str) -> Request {
    let member = Some(member.into());
    Request::Restart { member }
}

fn fail_over(shard: Option<u32>, to: Option<&str>) -> Request {
    let to = to.map(Into::into);
    Request::Failover { shard, to }
}

fn task(cluster: &Cluster, request: &Request) -> Task {
    maintenance::task(request, &cluster.record, &cluster.observed).unwrap()
}

fn next(cluster: &Cluster, task: &Task) -> Next {
    maintenance::next(
        task,
        &cluster.record,
        &Revisions::default(),
        &cluster.observed,
    )
}

/// Gives each step its effect, and lists them all.
fn run(mut cluster: Cluster, request: &Request) -> (Cluster, String) {
    let (task, mut done) = (task(&cluster, request), Vec::new());
    while let Next::Steps(steps) = next(&cluster, &task) {
        let [Step::On(member, action)] = &steps[..] else {
            panic!("{steps:?}");
        };
        let member = member.to_string();
        let verb;
        (cluster, verb) = match action {
            Action::Promote(Promotion::Coordinated) => (cluster.led_by(&member), "promote"),
            Action::Restart { .. } => (cluster.pod(&member, |it| it.uid += "+"), "restart"),
            other => panic!("{other:?}"),
        };
        done.push(format!("{verb} {member}"));
        assert!(done.len() < 50, "{done:?}");
    }
    assert_eq!(next(&cluster, &task), Next::Done, "after {done:?}");
    (cluster, done.join(", "))
}

fn with_more_memory_by_hand(cluster: Cluster) -> Cluster {
    let policy = || ("maxmemory-policy".to_owned(), "allkeys-lru".to_owned());
    cluster
        .record(|it| it.target.spec.config.extend([policy()]))
        .every_server(|it| it.config.extend([policy()]))
        .server("0-0", |it| {
            it.config.insert("maxmemory".into(), "8gb".into());
            it.data_bytes = 7 << 30;
        })
}

#[test]
fn refusals() {
    let (shard, to) = (
        |it| fail_over(Some(it), None),
        |it| fail_over(None, Some(it)),
    );
    let cache = || standalone().record(|it| it.target.spec.storage.enabled = false);
    let open = OpenSlot {
        slot: 1,
        importing: false,
        peer: "1-0".into(),
    };
    let scripts = "ConfigMap a-shared is missing".to_owned();
    let cases = [
        (
            sharded().record(|it| it.finished = false),
            ALL,
            "ApplyUnfinished",
        ),
        (
            sharded().record(|it| it.settled = None),
            shard(0),
            "CreateUnfinished",
        ),
        (
            sharded().taking_over(Takeover::Replicate),
            ALL,
            "TakeoverUnderWay",
        ),
        (
            sharded().server("0-0", |it| it.table.open.push(open)),
            shard(0),
            "SlotsMoving",
        ),
        (sharded(), restart("a-7-0"), "NoSuchMember"),
        (sharded(), shard(3), "NoSuchShard"),
        (sharded(), fail_over(None, None), "ShardNotNamed"),
        (sharded(), fail_over(Some(1), Some("a-0-1")), "NotInShard"),
        (with_sentinels(), to("sentinel-0"), "NotADataMember"),
        (standalone(), shard(0), "NoReplica"),
        (sharded().down("0-0"), shard(0), "NoPrimary"),
        (sharded().unreachable("0-0"), restart("0-0"), "NoPrimary"),
        (sharded().unreachable("0-0"), restart("0-1"), "NoPrimary"),
        (sharded().out_of_sync("0-1"), shard(0), "ReplicaUnfit"),
        (with_sentinels().down("0-1"), to("a-0-1-0"), "ReplicaUnfit"),
        (
            with_sentinels().down("sentinel-0").down("sentinel-1"),
            shard(0),
            "NoSentinelMajority",
        ),
        (
            with_sentinels().down("sentinel-0"),
            restart("sentinel-1"),
            "AddsToOutage",
        ),
        (sharded().unreachable("0-1"), restart("0-0"), "AddsToOutage"),
        (sharded().unreachable("2-1"), ALL, "AddsToOutage"),
        (sharded().down("0-1"), restart("0-1"), "NothingToRestart"),
        (cache(), ALL, "RestartDropsOnlyCopy"),
        (cache().accepting_data_loss(), ALL, "RestartDropsOnlyCopy"),
        (
            standalone().server("0-0", |it| {
                it.failed_write = Some(FailedWrite::AppendOnlyFile)
            }),
            ALL,
            "RestartDropsOnlyCopy",
        ),
        (
            standalone().state("0-0", |it| it.claim.as_mut().unwrap().deleting = true),
            ALL,
            "MayNotReturn",
        ),
        (
            standalone().observed(|it| it.logins = Logins::Outdated("gone".into())),
            ALL,
            "MayNotReturn",
        ),
        (
            standalone().observed(|it| it.shared_drift.push(scripts)),
            ALL,
            "MayNotReturn",
        ),
        (
            standalone().server("0-0", |it| it.version.major += 1),
            ALL,
            "VersionTooOld",
        ),
        (with_more_memory_by_hand(sharded()), shard(0), "WouldEvict"),
        (with_more_memory_by_hand(standalone()), ALL, "WouldEvict"),
        (
            with_more_memory_by_hand(standalone()).record(|it| it.target.spec.config.clear()),
            ALL,
            "WouldEvict",
        ),
        (
            sharded()
                .server("0-0", |it| it.data_bytes = 20 << 20)
                .server("0-1", |it| {
                    drop(it.config.insert("maxmemory".into(), "10mb".into()))
                }),
            restart("0-0"),
            "WouldEvict",
        ),
    ];
    for (index, (cluster, request, expected)) in cases.into_iter().enumerate() {
        let checked = maintenance::task(&request, &cluster.record, &cluster.observed);
        let reason = checked.map_err(|it| it.reason());
        assert_eq!(reason, Err(expected), "case {index}, {request:?}");
    }
}

#[test]
fn only_a_member_that_is_to_restart_needs_a_seat() {
    let cluster = sharded();
    let (member, why) = ("a-0-1".into(), "its node is cordoned".into());
    let stuck = [Finding::new(
        Disruption::Move,
        Difference::NotReschedulable { member, why },
    )];
    let check = |request| check_seats(&task(&cluster, &request), &cluster.record, &stuck);
    assert!(check(ALL).unwrap_err().to_string().contains("cordoned"));
    assert_eq!(check(restart("1-1")), Ok(()));
}

#[test]
fn steps() {
    let tuned =
        |it: Cluster| it.every_server(|it| it.config.extend([("appendonly".into(), "no".into())]));
    let cases = [
        (standalone(), ALL, "restart 0-0"),
        (
            sharded(),
            ALL,
            "restart 0-1, restart 1-1, restart 2-1, promote 0-1, restart 0-0, promote 0-0, \
             promote 1-1, restart 1-0, promote 1-0, promote 2-1, restart 2-0, promote 2-0",
        ),
        (tuned(sharded()).down("2-1"), restart("0-1"), "restart 0-1"),
        (
            with_sentinels().led_by("0-2"),
            restart("0-2"),
            "promote 0-0, restart 0-2, promote 0-2",
        ),
        (
            with_sentinels().led_by("0-2"),
            restart("0-1"),
            "restart 0-1",
        ),
        (
            tuned(sharded()).down("2-1"),
            fail_over(Some(1), None),
            "promote 1-1",
        ),
        (
            with_sentinels().down("0-2"),
            fail_over(None, None),
            "promote 0-1",
        ),
        (
            with_sentinels().led_by("0-1"),
            fail_over(None, None),
            "promote 0-0",
        ),
        (with_sentinels(), fail_over(None, Some("0-0")), ""),
    ];
    for (cluster, request, expected) in cases {
        assert_eq!(run(cluster, &request).1, expected, "{request:?}");
    }
}

#[test]
fn a_restart_goes_no_further_than_the_first_member_that_does_not_return() {
    let all = task(&sharded(), &ALL);
    let restarted = || sharded().pod("0-1", |it| it.uid += "+");
    for harmed in [
        restarted().restarted("0-1"),
        restarted().failing("0-1", PodErrorKind::Crashing),
        restarted().pod("0-1", |it| it.ready = false),
        sharded().pod("0-1", |it| it.deleting = true),
    ] {
        assert!(matches!(next(&harmed, &all), Next::Wait(_)));
    }
    let pinned = restarted().workload("0-1", |it| it.pinned = true);
    let unpin = Step::On(id("0-1"), Action::WriteWorkload);
    assert_eq!(next(&pinned, &all), Next::Steps(vec![unpin]));
}

#[test]
fn a_replica_that_hangs_is_restarted_and_must_then_come_back() {
    let hung = sharded().unreachable("0-1");
    let task = task(&hung, &restart("0-1"));
    let step = Step::On(id("0-1"), Action::Restart { pinned: true });
    assert_eq!(next(&hung, &task), Next::Steps(vec![step]));
    let again = hung.pod("0-1", |it| it.uid += "+");
    assert!(matches!(next(&again, &task), Next::Wait(_)));
}

#[test]
fn a_failover_says_how_long_it_lasts() {
    let said = |cluster: Cluster| {
        let request = fail_over(Some(0), None);
        let task = task(&cluster, &request);
        let (after, _) = run(cluster, &request);
        let notes = notes_after(&task, &after.record, &after.observed);
        Vec::from_iter(notes.iter().map(ToString::to_string)).join(". ")
    };
    assert!(
        said(sharded()).contains("a-0-0 takes its role back once it has been in sync for 30 s")
    );
    assert!(said(with_sentinels()).contains("it keeps that role until an apply"));
    assert_eq!(
        said(sharded().led_by("0-1")),
        "a-0-0 is the primary of shard 0"
    );
    let script = include_str!("../../../kubernetes/scripts/cluster.sh");
    let setting = format!("HOME_AFTER_SECONDS={HOME_AFTER_SECONDS}");
    assert!(script.lines().any(|line| line == setting));
}
