//! What the planner does about members whose nodes are down.

use rediskube_model::layout::Survive;
use rediskube_model::observed::Presence;

use crate::builder::id;
use crate::check;
use crate::scene::{Scene, settled};

fn without(members: &[&str]) -> Scene {
    let nodes = Vec::from_iter(members.iter().map(|member| settled().node_of(member)));
    settled().nodes_down(|node| nodes.iter().any(|it| it == node))
}

fn without_a_zone() -> Scene {
    settled()
        .record(|it| it.target.spec.survive = Some(Survive::Zone))
        .asking_for(|it| it.survive = Some(Survive::Zone))
        .nodes_down(|node| node.starts_with('a'))
}

#[test]
fn a_member_is_replaced_only_if_its_data_is_elsewhere_and_there_is_room() {
    let long_behind = without(&["0-0"]).observed(|it| {
        it.members.get_mut(&id("0-0")).unwrap().node_down_seconds = Some(60);
        if let Presence::Serving(server) = &mut it.members.get_mut(&id("0-1")).unwrap().presence {
            server.upstream.as_mut().unwrap().seconds_behind = 3600;
        }
    });
    let removed = |scene: Scene| scene.planned().changes.removed;
    check([
        ("a replica", removed(without(&["0-1"])), vec!["a-0-1"]),
        (
            "a primary whose replica was in sync",
            removed(without(&["0-0"])),
            vec!["a-0-0"],
        ),
        (
            "a primary whose replica was not",
            removed(long_behind),
            vec![],
        ),
        ("a whole shard", removed(without(&["0-0", "0-1"])), vec![]),
        (
            "the node died after the plan",
            removed(without(&["0-1"]).reviewed_while_healthy()),
            vec![],
        ),
        (
            "no layout would survive a zone",
            removed(without_a_zone()),
            vec![],
        ),
    ]);
    assert!(without_a_zone().planned().cannot_move.is_some());
}

#[test]
fn the_plan_says_when_apply_must_wait() {
    let waits = |scene: Scene| {
        let changes = scene.planned().changes;
        assert_eq!(changes.away.len(), 2);
        assert_eq!(changes.promoted, [""; 0]);
        changes.must_wait
    };
    let setting = |key: &str, value: &str| {
        without_a_zone().asking_for(|it| drop(it.config.insert(key.into(), value.into())))
    };
    let labelled = without_a_zone().asking_for(|it| drop(it.labels.insert("a".into(), "b".into())));
    check([
        ("a live setting", waits(setting("hz", "20")), false),
        ("other files", waits(setting("appendonly", "no")), true),
        ("a roll", waits(labelled), true),
        (
            "a whole shard is down",
            waits(without(&["0-0", "0-1"])),
            true,
        ),
    ]);
}
