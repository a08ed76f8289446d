//! What goes on, and what waits, while a member's node is down.

use rediskube_model::observed::PodErrorKind;
use rediskube_model::step::Action;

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
    let replaced = sharded().with_retiring("0-2", "0-0").down("0-2");
    let only_its_pod_is_left = replaced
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
