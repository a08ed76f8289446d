//! The phases while original members may still lead.

use rediskube_model::layout::Seat;
use rediskube_model::observed::PodErrorKind;
use rediskube_model::record::Record;
use rediskube_model::slots::Slots;
use rediskube_model::step::{Action, Promotion};
use rediskube_model::takeover::Progress::{HandedOver, HandingOver};
use rediskube_model::takeover::Takeover::{Complete, Observe, Replicate};

use crate::Expected::{Done, Saves, Waits};
use crate::builder::{Cluster, id, sharded, standalone, with_sentinels};
use crate::{check, step, step_on_each};

const HAND_OVER: Action = Action::Promote(Promotion::Coordinated);

/// These members are placed, and have yet to start.
fn waiting(cluster: Cluster, members: &[&str]) -> Cluster {
    let members = Vec::from_iter(members.iter().map(|it| id(it)));
    let is_waiting = |seat: &mut Seat| members.contains(&seat.member);
    let names = Vec::from_iter(members.iter().map(ToString::to_string));
    cluster
        .record(|it| {
            it.original.as_mut().unwrap().waiting =
                it.layout.seats.extract_if(.., is_waiting).collect()
        })
        .observed(|it| it.members.retain(|member, _| !members.contains(member)))
        .every_server(|it| it.table.others.retain(|entry| !names.contains(&entry.id)))
}

fn start_the_waiting(record: &mut Record) {
    let waiting = &mut record.original.as_mut().unwrap().waiting;
    record.layout.seats.append(waiting);
}

#[test]
fn gate() {
    let slot: Slots = "7".parse().unwrap();
    let turned_back = || {
        standalone()
            .taking_over(Observe)
            .record(|it| it.layout.seats.clear())
            .observed(|it| it.members.retain(|member, _| member.is_original()))
    };
    check([
        (
            "slots have moved since the plan",
            sharded()
                .taking_over(Replicate)
                .entry("0-1000", |it| it.slots = it.slots.without(&slot))
                .entry("1-1001", |it| it.slots = it.slots.union(&slot)),
            Waits(&[
                "OriginalSlotsMoved, 10s: slots have moved between the original servers since the plan",
            ]),
        ),
        (
            "one of ours leads, which is stored before any repair",
            standalone()
                .taking_over(Complete)
                .led_by("0-0")
                .state("0-0", |it| it.workload = None),
            Saves(|it| it.original.as_mut().unwrap().progress = HandedOver),
        ),
        (
            "turning back ends with our user",
            turned_back(),
            step("0-1000", Action::DropReplicationUser),
        ),
        (
            "nothing of ours is left",
            turned_back().server("0-1000", |it| it.feeds_replicas = false),
            Done,
        ),
    ]);
}

#[test]
fn when_failovers_are_ours() {
    let orphaned = |takeover| {
        sharded()
            .taking_over(takeover)
            .down("0-1000")
            .server("0-0", |it| it.offset += 1)
    };
    let elects = || step("0-0", Action::Promote(Promotion::Forced));
    let waits = || {
        Waits(&[
            "ShardHasNoPrimary, 60s: shard 0 has no primary; redis-0 is on a node that is down: why",
        ])
    };
    check([
        ("not before the handover", orphaned(Complete), waits()),
        (
            "during the handover",
            orphaned(Complete).at(HandingOver),
            elects(),
        ),
        (
            "as a rescue",
            orphaned(Complete).accepting_data_loss(),
            elects(),
        ),
        (
            "no rescue while ours are only to copy",
            orphaned(Replicate).accepting_data_loss(),
            waits(),
        ),
    ]);
}

#[test]
fn remove_own_spent() {
    check([
        (
            "one of ours that is no longer needed goes",
            standalone()
                .taking_over(Replicate)
                .with_retiring("0-1", "0-1000"),
            step("0-1", Action::Remove),
        ),
        (
            "an original replica stays",
            standalone()
                .taking_over(Replicate)
                .with_retiring("0-1001", "0-1000"),
            Done,
        ),
    ]);
}

#[test]
fn all_are_well() {
    let following = || with_sentinels().taking_over(Replicate);
    check([
        ("our sentinels need no primary yet", following(), Done),
        (
            "but they must run",
            following().failing("sentinel-1", PodErrorKind::Crashing),
            Waits(&["Crashing, 5s: a-sentinel-1 keeps exiting: why"]),
        ),
        (
            "our replicas must be in sync",
            following().out_of_sync("0-2"),
            Waits(&["OutOfSync, 120s: a-0-2 is out of sync with redis-0"]),
        ),
        (
            "an original sentinel is not ours to mend",
            following().down("sentinel-1001"),
            Done,
        ),
    ]);
}

#[test]
fn restart_follower() {
    let restart = || Action::Restart { pinned: true };
    check([
        (
            "one at a time",
            sharded()
                .taking_over(Replicate)
                .outdated("1-0")
                .outdated("2-1"),
            step("1-0", restart()),
        ),
        (
            "never an original member",
            sharded().taking_over(Replicate).outdated("1-1001"),
            Done,
        ),
        (
            "never one that has taken over",
            sharded()
                .taking_over(Complete)
                .at(HandingOver)
                .led_by("0-0")
                .outdated("0-0"),
            step("1-0", HAND_OVER),
        ),
    ]);
}

#[test]
fn advance_with_sentinels() {
    let ready = || with_sentinels().taking_over(Complete);
    check([
        (
            "our sentinels start first",
            waiting(ready(), &["sentinel-0", "sentinel-1", "sentinel-2"]),
            Saves(start_the_waiting),
        ),
        (
            "every copy must be on disk",
            ready().server("0-2", |it| it.files_are_whole = false),
            Waits(&["WritingData: a-0-2 is writing its data to disk"]),
        ),
        (
            "an original sentinel cannot be told to stand down",
            ready().unreachable("sentinel-1001"),
            Waits(&[
                "OriginalSentinelUnreachable, 60s: the sentinel in redis-1 does not answer. If it has been \
                     replaced, plan again",
            ]),
        ),
        (
            "the point of no return is stored",
            ready(),
            Saves(|it| it.original.as_mut().unwrap().progress = HandingOver),
        ),
        (
            "the original sentinels stand down",
            ready().at(HandingOver),
            step("sentinel-1001", Action::Unwatch),
        ),
        (
            "then the home primary takes over",
            ready()
                .at(HandingOver)
                .server("sentinel-1001", |it| it.watch = None),
            step("0-0", HAND_OVER),
        ),
    ]);
}

#[test]
fn advance_shard_by_shard() {
    let two_are_ours = || {
        sharded()
            .taking_over(Complete)
            .at(HandingOver)
            .led_by("0-0")
            .led_by("1-0")
    };
    let last_waits = || waiting(two_are_ours(), &["2-0", "2-1"]);
    let replaced = ["0-1000", "1-1001"];
    let is_left = |name: &String| !replaced.contains(&name.as_str());
    let forgotten = || {
        last_waits().every_server(|it| {
            it.table
                .others
                .retain(|entry| is_left(&entry.id) || !is_left(&it.table.myself.id))
        })
    };
    check([
        (
            "every pod of ours must be ready",
            sharded()
                .taking_over(Complete)
                .pod("2-1", |it| it.ready = false),
            Waits(&["NotReady, 300s: a-2-1 is not ready"]),
        ),
        (
            "the next shard fails over",
            two_are_ours(),
            step("2-0", HAND_OVER),
        ),
        (
            "ours lead every shard",
            two_are_ours().led_by("2-0"),
            Saves(|it| it.original.as_mut().unwrap().progress = HandedOver),
        ),
        (
            "replaced members are forgotten",
            last_waits(),
            step_on_each(
                &["0-0", "0-1", "1-0", "1-1", "2-1002"],
                Action::Forget(replaced.map(String::from).into()),
            ),
        ),
        (
            "then they make room",
            forgotten(),
            step_on_each(&replaced, Action::Remove),
        ),
        (
            "then the waiting shard starts",
            forgotten()
                .record(|it| it.retiring.retain(|seat| is_left(&seat.member.to_string())))
                .observed(|it| it.members.retain(|member, _| is_left(&member.to_string()))),
            Saves(start_the_waiting),
        ),
    ]);
}
