//! Which members of a large cluster go together.

use rediskube_model::layout::Survives;
use rediskube_model::step::{Action, Promotion, Step};
use rediskube_reconcile::Next;

use crate::Expected::{Saves, Waits};
use crate::builder::{Cluster, id, in_three_zones};
use crate::{check, step, step_on_each};

const RESTART: Action = Action::Restart { pinned: true };
const HAND_OVER: Action = Action::Promote(Promotion::Coordinated);

fn with_outdated(is_outdated: impl Fn(&str) -> bool) -> Cluster {
    let members = (0..9).flat_map(|shard| [0, 1].map(|index| format!("{shard}-{index}")));
    let outdated = members.filter(|it| is_outdated(it));
    outdated.fold(in_three_zones(), |it, member| it.outdated(&member))
}

fn scouted_by(scout: &str, cluster: Cluster) -> Cluster {
    cluster.record(|it| _ = it.scouts.insert(id(scout)))
}

#[test]
fn replicas() {
    let proved = || scouted_by("0-1", with_outdated(|it| it != "0-1"));
    let surviving = |level| proved().record(|it| it.layout.survives = level);
    check([
        (
            "the first is noted",
            with_outdated(|_| true),
            Saves(|it| _ = it.scouts.insert(id("0-1"))),
        ),
        (
            "and goes alone",
            scouted_by("0-1", with_outdated(|_| true)),
            step("0-1", RESTART),
        ),
        (
            "members that are new, were resized in place or need no restart prove nothing",
            with_outdated(|it| it.ends_with("-1") && it != "8-1"),
            Saves(|it| _ = it.scouts.insert(id("0-1"))),
        ),
        (
            "nor does a first that is not ready",
            proved().pod("0-1", |it| it.ready = false),
            Waits(&["NotReady, 300s: a-0-1 is not ready"]),
        ),
        (
            "then those of one zone",
            proved(),
            step_on_each(&["1-1", "3-1", "7-1"], RESTART),
        ),
        (
            "or of one node",
            surviving(Survives::Node).pod("4-1", |it| it.node = Some("node-1-1".into())),
            step_on_each(&["1-1", "4-1"], RESTART),
        ),
        (
            "or none beside another",
            surviving(Survives::Nothing),
            step("1-1", RESTART),
        ),
    ]);
}

#[test]
fn primaries() {
    let untried = || scouted_by("0-1", with_outdated(|it| it.ends_with("-0")));
    let due = || scouted_by("8-0", with_outdated(|it| it.ends_with("-0") && it != "8-0"));
    let handed_over = || due().led_by("0-1").led_by("3-1");
    check([
        (
            "a replica proves nothing for them",
            untried(),
            Saves(|it| _ = it.scouts.insert(id("0-0"))),
        ),
        (
            "so the first goes alone",
            scouted_by("0-0", untried()),
            step("0-1", HAND_OVER),
        ),
        (
            "as many hand over as leave each zone short of a majority",
            due(),
            step_on_each(&["0-1", "3-1"], HAND_OVER),
        ),
        (
            "an heir whose files are incomplete is left for later",
            due().server("3-1", |it| it.files_are_whole = false),
            step("0-1", HAND_OVER),
        ),
        (
            "they restart together",
            handed_over(),
            step_on_each(&["0-0", "3-0"], RESTART),
        ),
        (
            "also if they cannot sync from their newer heirs",
            handed_over().out_of_sync("0-0").out_of_sync("3-0"),
            step_on_each(&["0-0", "3-0"], RESTART),
        ),
        (
            "and are home before the next wave",
            with_outdated(|it| it == "6-0").led_by("0-1").led_by("3-1"),
            step_on_each(&["0-0", "3-0"], HAND_OVER),
        ),
    ]);
}

#[test]
fn the_members_of_a_large_cluster_are_introduced_a_few_at_a_time() {
    let strangers = in_three_zones().every_server(|it| it.table.others.clear());
    let Next::Steps(steps) = strangers.next() else {
        panic!("{:?}", strangers.next());
    };
    let met = steps.iter().map(|step| match step {
        Step::On(_, Action::Meet(peers)) => peers.len(),
        other => panic!("{other:?}"),
    });
    // A replica that knows no owner meets only the nine primaries.
    assert_eq!(Vec::from_iter(met), [15, 9].repeat(9), "of 17 others each");
}
