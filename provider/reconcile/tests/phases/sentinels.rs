//! The phases outside cluster mode: elections, and what the sentinels know.

use rediskube_model::observed::PodErrorKind;
use rediskube_model::slots::Slots;
use rediskube_model::step::Action;
use rediskube_reconcile::Next;

use crate::Expected::{Saves, Waits};
use crate::builder::{Cluster, id, standalone, with_sentinels};
use crate::{check, step, step_on_each};

fn naming(cluster: Cluster, sentinel: &str, primary: &str) -> Cluster {
    let host = cluster.host(primary);
    cluster.watch(sentinel, |it| it.primary = host)
}

fn without_sentinels(cluster: Cluster) -> Cluster {
    cluster
        .down("sentinel-0")
        .down("sentinel-1")
        .down("sentinel-2")
}

#[test]
fn an_election_when_the_primary_is_down() {
    let orphaned = || {
        with_sentinels()
            .down("0-0")
            .server("0-1", |it| it.offset += 1)
    };
    let restarted = || orphaned().restarted("0-1").restarted("0-2");
    let unilaterally =
        || Waits(&["NoPrimary, 15s, then 0-1 Promote(Unilateral): there is no primary"]);
    check([
        (
            "the sentinels get the first try, then the replica that is furthest",
            orphaned(),
            Waits(&["NoPrimary, 15s, then 0-1 Promote(Forced): there is no primary"]),
        ),
        (
            "one that was in sync beats one that is further and has restarted",
            orphaned().restarted("0-1"),
            Waits(&["NoPrimary, 15s, then 0-2 Promote(Forced): there is no primary"]),
        ),
        (
            "a failover that is under way holds the promotion up",
            orphaned().watch("sentinel-1", |it| it.is_failing_over = true),
            Waits(&["NoPrimary, then 0-1 Promote(Forced): there is no primary"]),
        ),
        (
            "no sentinel is left to choose",
            without_sentinels(orphaned()),
            unilaterally(),
        ),
        (
            "the primary has no later writes to come back with",
            orphaned().state("0-0", |it| it.claim.as_mut().unwrap().lost = true),
            unilaterally(),
        ),
        (
            "every replica has restarted since",
            restarted(),
            Waits(&[
                "HeirMayBeBehind, 20s: there is no primary, and a member that is down may have later writes \
                     than a-0-1. Bring it back or, to promote a-0-1 as it is, set accept_data_loss = true for \
                     one apply",
            ]),
        ),
        (
            "that loss is accepted",
            restarted().accepting_data_loss(),
            unilaterally(),
        ),
    ]);
}

#[test]
fn no_election_while_a_primary_may_serve() {
    let two_primaries = || with_sentinels().server("0-1", |it| it.upstream = None);
    let several = || {
        Waits(&[
            "SeveralPrimaries, 120s: several members are primary, and no sentinel says which is right",
        ])
    };
    check([
        (
            "only we cannot reach it",
            with_sentinels().unreachable("0-0"),
            Waits(&["Unreachable, 120s: a-0-0 cannot be reached: timed out"]),
        ),
        (
            "a replica still hears it",
            with_sentinels()
                .down("0-0")
                .upstream("0-2", |it| it.link_is_up = true),
            Waits(&["NodeDown, 30s: a-0-0 is on a node that is down: why"]),
        ),
        (
            "two lead, and no sentinel is left",
            without_sentinels(two_primaries()),
            several(),
        ),
        (
            "two lead in the middle of a failover",
            two_primaries().watch("sentinel-2", |it| it.is_failing_over = true),
            several(),
        ),
    ]);
}

#[test]
fn an_election_after_every_member_has_restarted() {
    check([
        (
            "the primary leads again, although its replicas took their roles later",
            with_sentinels()
                .parked("0-0", 20, Some("0-1"))
                .parked("0-1", 10, None)
                .parked("0-2", 30, Some("0-1")),
            Waits(&["NoPrimary, 15s, then 0-1 Promote(Unilateral): there is no primary"]),
        ),
        (
            "of two that led, the later one wins",
            with_sentinels()
                .parked("0-0", 10, None)
                .parked("0-1", 5, Some("0-0"))
                .parked("0-2", 20, None),
            Waits(&["NoPrimary, 15s, then 0-2 Promote(Unilateral): there is no primary"]),
        ),
        (
            "a replica with the data beats a primary that has lost it",
            with_sentinels()
                .parked("0-0", 0, None)
                .server("0-0", |it| it.keys = 0)
                .parked("0-1", 20, Some("0-0"))
                .parked("0-2", 10, Some("0-0")),
            Waits(&["NoPrimary, 15s, then 0-1 Promote(Unilateral): there is no primary"]),
        ),
        (
            "the home primary wins a tie",
            with_sentinels()
                .parked("0-0", 0, None)
                .parked("0-1", 0, None)
                .parked("0-2", 0, None),
            Waits(&["NoPrimary, 15s, then 0-0 Promote(Unilateral): there is no primary"]),
        ),
    ]);
}

#[test]
fn follow() {
    let stray = || with_sentinels().upstream("0-2", |it| it.host = "elsewhere".into());
    let follows = || Action::Follow(id("0-0"));
    check([
        (
            "a replica of another server",
            stray(),
            step("0-2", follows()),
        ),
        (
            "a primary that no sentinel names",
            with_sentinels().server("0-1", |it| it.upstream = None),
            step("0-1", follows()),
        ),
        (
            "not during a failover",
            stray().watch("sentinel-0", |it| it.is_failing_over = true),
            Waits(&["WrongPrimary, 120s: a-0-2 follows the wrong primary, not a-0-0"]),
        ),
    ]);
}

#[test]
fn correct_sentinels() {
    let one_is_wrong = || naming(with_sentinels(), "sentinel-2", "0-1");
    check([
        (
            "a majority that is right keeps its view",
            one_is_wrong(),
            Waits(&[
                "SentinelsDisagree, 5s, then sentinel-2 Unwatch: the sentinels do not all know the primary",
            ]),
        ),
        (
            "a majority that is wrong would convince the last one again",
            naming(one_is_wrong(), "sentinel-1", "0-1"),
            Waits(&[
                "SentinelsDisagree, 5s, then sentinel-0 Unwatch: the sentinels do not all know the primary",
                "SentinelsDisagree, 5s, then sentinel-1 Unwatch: the sentinels do not all know the primary",
                "SentinelsDisagree, 5s, then sentinel-2 Unwatch: the sentinels do not all know the primary",
            ]),
        ),
        (
            "not during a failover",
            one_is_wrong().watch("sentinel-2", |it| it.is_failing_over = true),
            Waits(&["SentinelMissesPrimary, 120s: a-sentinel-2 does not see a-0-0 as the primary"]),
        ),
    ]);
}

#[test]
fn a_sentinel_that_could_not_fail_over_holds_up_changes() {
    let host = with_sentinels().host("0-2");
    check([
        (
            "it watches nothing",
            with_sentinels().server("sentinel-0", |it| it.watch = None),
            Waits(&["SentinelKnowsNoPrimary, 120s: a-sentinel-0 knows no primary"]),
        ),
        (
            "it is busy",
            with_sentinels().watch("sentinel-0", |it| it.is_failing_over = true),
            Waits(&["SentinelFailingOver, 120s: a-sentinel-0 is in a failover"]),
        ),
        (
            "it knows no other sentinel",
            with_sentinels().watch("sentinel-0", |it| it.sentinels.clear()),
            Waits(&["SentinelMissesMember, 120s: a-sentinel-0 does not see a-sentinel-1"]),
        ),
        (
            "it has not heard from a replica since that restarted",
            with_sentinels()
                .server("0-2", |it| it.uptime_seconds = 3)
                .watch("sentinel-0", |it| it.silences = [(host, 4)].into()),
            Waits(&["SentinelMissesMember, 120s: a-sentinel-0 does not see a-0-2"]),
        ),
    ]);
}

#[test]
fn mark_formed() {
    let formed = || Saves(|it| it.slots = [(0, Slots::all())].into());
    let new = |cluster: Cluster| cluster.record(|it| it.slots.clear());
    check([
        ("with sentinels", new(with_sentinels()), formed()),
        ("standalone", new(standalone()), formed()),
        (
            "not before every member is well",
            new(with_sentinels()).out_of_sync("0-1"),
            Waits(&["OutOfSync, 120s: a-0-1 is out of sync with a-0-0"]),
        ),
    ]);
}

#[test]
fn configure_sentinels() {
    let quorum = |value: &str| vec![("quorum".to_owned(), value.to_owned())];
    check([
        (
            "someone has changed one",
            with_sentinels().server("sentinel-1", |it| it.config.extend(quorum("1"))),
            step("sentinel-1", Action::Configure(quorum("2"))),
        ),
        (
            "the spec has changed",
            with_sentinels().record(|it| it.target.spec.sentinel.quorum = Some(3)),
            step_on_each(
                &["sentinel-0", "sentinel-1", "sentinel-2"],
                Action::Configure(quorum("3")),
            ),
        ),
    ]);
}

#[test]
fn forget_stale() {
    let gone = || [("gone".to_owned(), false)];
    let stale_replica = || with_sentinels().watch("sentinel-2", |it| it.replicas.extend(gone()));
    check([
        (
            "a replica that is gone",
            stale_replica(),
            step("sentinel-2", Action::Rediscover),
        ),
        (
            "one sentinel at a time",
            stale_replica().watch("sentinel-1", |it| it.sentinels.extend(gone())),
            step("sentinel-1", Action::Rediscover),
        ),
    ]);
}

#[test]
fn a_first_election_waits_only_for_members_that_have_had_a_volume() {
    let created_but_for = |is_bound| {
        with_sentinels()
            .record(|it| it.slots.clear())
            .parked("0-1", 0, None)
            .parked("0-2", 0, None)
            .failing("0-0", PodErrorKind::Unschedulable)
            .state("0-0", |it| it.claim.as_mut().unwrap().bound = is_bound)
    };
    let elects = |cluster: Cluster| match cluster.next() {
        Next::Wait(obstacles) => obstacles.iter().any(|it| it.reason() == "NoPrimary"),
        other => panic!("{other:?}"),
    };
    assert!(elects(created_but_for(false)));
    assert!(
        !elects(created_but_for(true)),
        "a kept volume may hold data"
    );
    assert!(elects(created_but_for(true).accepting_data_loss()));
}
