//! What goes on, and what waits, while a member's node is down.

use rediskube_model::observed::PodErrorKind;
use rediskube_model::step::{Action, Promotion, Step};
use rediskube_reconcile::Next;

use crate::Expected::{Done, Waits};
use crate::builder::{Cluster, sharded};
use crate::{check, step};

const WAITS: &[&str] = &["NodeDown, 30s: a-0-1 is on a node that is down: why"];

fn setting(cluster: Cluster, key: &str, value: &str) -> Cluster {
    cluster.record(|it| drop(it.target.spec.config.insert(key.into(), value.into())))
}

#[test]
fn only_what_restarts_nothing_goes_on() {
    let outage = || sharded().down("0-1");
    check([
        ("nothing else is left to do", outage(), Done),
        (
            "its config file is written for its return",
            outage().state("0-1", |it| it.config_revision = Some("earlier".into())),
            step("0-1", Action::Configure(Vec::new())),
        ),
        ("a roll", outage().outdated("1-1"), Waits(WAITS)),
        (
            "other files",
            setting(outage(), "appendonly", "no"),
            Waits(WAITS),
        ),
        (
            "a member fails for another reason",
            setting(sharded(), "hz", "20").failing("0-1", PodErrorKind::ImagePull),
            Waits(&["ImagePullFailed, 60s: a-0-1 cannot pull its image: why"]),
        ),
    ]);
}

#[test]
fn a_replaced_member_leaves_without_word_from_its_node() {
    let replaced = || sharded().with_retiring("0-2", "0-0").down("0-2");
    let Next::Steps(first) = replaced().next() else {
        panic!("it is not removed");
    };
    let forgets = |step: &Step| matches!(step, Step::On(_, Action::Forget(ids)) if ids.len() == 1);
    assert!(first.len() == 6 && first.iter().all(forgets), "{first:?}");
    let only_its_pod_is_left = replaced()
        .every_server(|it| it.table.others.retain(|entry| !entry.is_failing))
        .state("0-2", |it| {
            (it.workload, it.config_revision, it.claim) = (None, None, None)
        })
        .pod("0-2", |it| it.deleting = true);
    check([(
        "its pod is terminating",
        only_its_pod_is_left,
        step("0-2", Action::Remove),
    )]);
}

#[test]
fn a_replica_that_fell_behind_before_the_outage_is_not_promoted_unasked() {
    let behind = |seconds| {
        let outage = sharded()
            .down("0-0")
            .state("0-0", |it| it.node_down_seconds = Some(600));
        outage.upstream("0-1", |it| it.seconds_behind = seconds)
    };
    let promotion = || step("0-1", Action::Promote(Promotion::Forced));
    check([
        (
            "it lost the primary with its node",
            behind(650),
            promotion(),
        ),
        (
            "it lost it an hour earlier",
            behind(4200),
            Waits(&[
                "HeirFellBehind, 20s: the primary of shard 0 is down, and a-0-1 had been out of sync \
                for minutes by then. Bring the primary back or, to promote a-0-1 as it is, set \
                accept_data_loss = true for one apply",
            ]),
        ),
        (
            "the loss is accepted",
            behind(4200).accepting_data_loss(),
            promotion(),
        ),
    ]);
}
