//! The phases of cluster mode: elections, slots and tables.

use rediskube_model::observed::{Entry, OpenSlot, PodErrorKind, Server};
use rediskube_model::record::SlotMove;
use rediskube_model::slots::Slots;
use rediskube_model::step::{Action, Disruption, Promotion};

use crate::Expected::{Done, Saves, Waits};
use crate::builder::{Cluster, id, sharded};
use crate::{check, step, step_on_each};

const EVERYONE: &[&str] = &["0-0", "0-1", "1-0", "1-1", "2-0", "2-1"];
const ELECT: Action = Action::Promote(Promotion::Forced);

fn slots(text: &str) -> Slots {
    text.parse().unwrap()
}

/// Every table has this entry, which is no member's.
fn with_stranger(cluster: Cluster, entry: Entry) -> Cluster {
    let entry = Entry {
        id: "stranger".into(),
        ..entry
    };
    cluster.every_server(|it| it.table.others.push(entry.clone()))
}

#[test]
fn promote_orphans() {
    let restarted = || sharded().down("0-0").restarted("0-1");
    let down = || Waits(&["NodeDown, 30s: a-0-0 is on a node that is down: why"]);
    check([
        (
            "most primaries can vote",
            sharded().down("0-0"),
            step("0-1", ELECT),
        ),
        (
            "too few primaries are left to vote",
            sharded().down("0-0").down("1-0"),
            step("0-1", Action::Promote(Promotion::Unilateral)),
        ),
        (
            "the primary may still serve its clients",
            sharded().unreachable("0-0"),
            Waits(&["Unreachable, 120s: a-0-0 cannot be reached: timed out"]),
        ),
        (
            "the servers still hear the primary",
            sharded()
                .down("0-0")
                .entry("0-0", |it| it.is_failing = false),
            down(),
        ),
        (
            "the replica has not heard that a slot has moved",
            sharded().down("0-0").server("1-0", |it| {
                it.table.myself.slots = it.table.myself.slots.union(&slots("0"))
            }),
            down(),
        ),
        (
            "the replica has restarted since",
            restarted(),
            Waits(&[
                "HeirHasRestarted, 20s: the primary of shard 0 is down, and a-0-1 has restarted since and \
                     may lack its last writes. Bring the primary back or, to promote a-0-1 as it is, set \
                     accept_data_loss = true for one apply",
            ]),
        ),
        (
            "that loss is accepted",
            restarted().accepting_data_loss(),
            step("0-1", ELECT),
        ),
        (
            "the primary's volume is gone too",
            restarted().state("0-0", |it| it.claim.as_mut().unwrap().lost = true),
            step("0-1", ELECT),
        ),
        (
            "the primary's volume is gone, and the replica is empty",
            restarted()
                .state("0-0", |it| it.claim.as_mut().unwrap().lost = true)
                .server("0-1", |it| it.keys = 0),
            Waits(&[
                "HeirHasNoData, 20s: the primary of shard 0 is down, and a-0-1 has no data. Bring the \
                     primary back or, to promote a-0-1 as it is, set accept_data_loss = true for one apply",
            ]),
        ),
    ]);
}

#[test]
fn promote_before_reviving() {
    let crashing = || {
        sharded()
            .failing("0-0", PodErrorKind::Crashing)
            .outdated("0-0")
    };
    check([
        ("the replica leads first", crashing(), step("0-1", ELECT)),
        (
            "the plan allows no failover",
            crashing().capped_at(Disruption::None),
            step("0-0", Action::Restart { pinned: true }),
        ),
    ]);
}

#[test]
fn cover_slots() {
    let dropped = |text| sharded().entry("0-0", |it| it.slots = it.slots.without(&slots(text)));
    let emptied = || dropped("0-16383").server("0-0", |it| it.keys = 0);
    let owner = |is_failing| Entry {
        slots: slots("0-9"),
        address: Some("elsewhere".into()),
        is_failing,
        ..Entry::default()
    };
    check([
        (
            "slots go back to the shard that had them",
            dropped("0-9"),
            step("0-0", Action::Claim(slots("0-9"))),
        ),
        (
            "that shard has lost its data",
            emptied(),
            Waits(&[
                "SlotsLost, 5s: no member has the data of slots 0-5460. Restore their volumes or, to serve \
                     these slots empty, set accept_data_loss = true for one apply",
            ]),
        ),
        (
            "that loss is accepted",
            emptied().accepting_data_loss(),
            step("0-0", Action::Claim(slots("0-5460"))),
        ),
        (
            "a server that is no member serves them",
            with_stranger(dropped("0-9"), owner(false)),
            Waits(&["SlotsOfStranger, 120s: slots 0-9 belong to stranger, which is not a member"]),
        ),
        (
            "an owner that is gone is forgotten first",
            with_stranger(dropped("0-9"), owner(true)).accepting_data_loss(),
            step_on_each(EVERYONE, Action::Forget(vec!["stranger".into()])),
        ),
    ]);
}

#[test]
fn finish_moves() {
    let marked = |peer: &str| {
        let open = OpenSlot {
            slot: 7,
            importing: false,
            peer: peer.into(),
        };
        sharded().server("0-0", |it| it.table.open.push(open))
    };
    let moving = || {
        sharded().record(|it| {
            it.moving = vec![SlotMove {
                from: 0,
                to: 1,
                slots: slots("7"),
            }]
        })
    };
    check([
        (
            "a move that someone began by hand is recorded",
            marked("1-0"),
            Saves(|it| {
                it.moving = vec![SlotMove {
                    from: 0,
                    to: 1,
                    slots: slots("7"),
                }]
            }),
        ),
        (
            "a mark that leads nowhere is dropped",
            marked("stranger"),
            step("0-0", Action::Close(slots("7"))),
        ),
        (
            "a recorded move goes on",
            moving(),
            step(
                "0-0",
                Action::Move {
                    to: id("1-0"),
                    slots: slots("7"),
                    atomically: false,
                },
            ),
        ),
        (
            "the receiver's replica could be elected without the keys",
            moving().out_of_sync("1-1"),
            Waits(&[
                "ReceiverReplicaBehind: a-1-1 is out of sync, and could be elected without the keys that \
                     move. If it cannot catch up, delete its pod",
            ]),
        ),
        (
            "an atomic move is under way",
            sharded().server("0-0", |it| it.table.is_moving = true),
            Waits(&["SlotsMoving: slots are moving"]),
        ),
        (
            "two shards claim one slot",
            sharded().entry("1-0", |it| it.slots = it.slots.union(&slots("7"))),
            Waits(&["SlotsDisputed, 120s: two primaries claim the same slots or shard"]),
        ),
    ]);
}

#[test]
fn agree() {
    let disagrees = |edit: fn(&mut Server)| sharded().server("2-1", edit);
    let waits =
        || Waits(&["TablesDisagree, 180s: a-2-1 does not yet see the cluster as the others do"]);
    check([
        (
            "one takes the cluster for down",
            disagrees(|it| it.table.is_ok = false),
            waits(),
        ),
        (
            "one takes a member for failing",
            disagrees(|it| it.table.others[0].is_failing = true),
            waits(),
        ),
        (
            "one has a primary's slots wrong",
            disagrees(|it| it.table.others[0].slots = slots("0")),
            waits(),
        ),
        (
            "one has a replica's role wrong",
            disagrees(|it| it.table.others[1].follows = None),
            waits(),
        ),
    ]);
}

#[test]
fn forget_stale() {
    let greeting = Entry {
        in_handshake: true,
        ..Entry::default()
    };
    check([
        (
            "all forget it at once",
            with_stranger(sharded(), Entry::default()),
            step_on_each(EVERYONE, Action::Forget(vec!["stranger".into()])),
        ),
        (
            "a handshake has no true id yet",
            with_stranger(sharded(), greeting),
            Done,
        ),
    ]);
}
