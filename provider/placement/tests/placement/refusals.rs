//! How a refusal reads.

use rediskube_model::cluster::Mode;
use rediskube_model::scheduling::{Effect, Taint};
use rediskube_placement::RefusalKind;

use crate::world::{GI, World, quantity, taint};

#[test]
fn it_gives_the_numbers_and_proven_remedies() {
    let mut world = World::with_nodes("a1 a2 b1 b2 c1 c2");
    world.label("a1 a2 b1 b2 c1 c2", "role", "cache");
    world.pool();
    world.spec.resources.memory = quantity("2Gi");
    world.node("c1").used.size.memory = 4 * GI - 1228 * (1 << 20) - 5;
    world.node("c2").taints.push(Taint {
        value: "true".into(),
        ..taint("gpu", Effect::NoSchedule)
    });
    let refusal = world.refused(&[]);
    assert_eq!(refusal.attribute, ["resources", "memory"]);
    insta::assert_snapshot!(refusal, @r#"
    db cannot survive the loss of a zone

    It needs 6 seats of 100m cpu and 2Gi memory in 3 zones or more. Pool "cache" has:
      a  4 seats
      b  4 seats
      c  0 seats  c1: 1228Mi memory free; c2: taint gpu=true:NoSchedule

    Any one of these is enough:
      - set resources.memory to 1228Mi or less
      - tolerate gpu=true:NoSchedule
      - add 1 node like c1 in c
      - set survive = "node" on spread "ha"
      - if nodes will be added on demand, set capacity_check = "warn"
    "#);
}

#[test]
fn a_change_that_is_not_enough_is_not_offered() {
    let mut world = World::with_nodes("a1 b1 c1");
    world
        .node("c1")
        .taints
        .push(taint("gpu", Effect::NoSchedule));
    world.node("c1").used.size.memory = 4 * GI;
    let refusal = world.refused(&["taint gpu"]);
    assert_eq!(refusal.remedies.len(), 2, "{refusal}");
    assert_eq!(refusal.remedies[0], "add 1 node like a1 in c");
}

#[test]
fn thousands_of_nodes_fit_on_a_screen() {
    let names: Vec<_> = (0..3000)
        .map(|index| format!("{}{index}", ["a", "b", "c"][index % 3]))
        .collect();
    let mut world = World::with_nodes(&names.join(" "));
    for (index, node) in world.inventory.nodes.iter_mut().enumerate() {
        node.used.size.memory = 3 * GI + (1 + index as i64 % 500) * (1 << 20);
        node.taints.extend(
            (index % 2 == 0).then(|| taint(&format!("team-{}", index % 40), Effect::NoSchedule)),
        );
    }
    let text = world
        .refused(&["and 498 more: at most 1022Mi memory free", "other reasons"])
        .to_string();
    assert!(text.lines().count() < 20 && text.len() < 2000, "{text}");
}

#[test]
fn the_attribute_is_the_one_to_change() {
    type Change = fn(&mut World);
    let cases: [(Change, &[&str], RefusalKind); 5] = [
        (
            |it| it.spec.shards = Some(2),
            &["shards"],
            RefusalKind::Impossible,
        ),
        (
            |it| it.spec.replicas_per_shard = Some(0),
            &["replicas_per_shard"],
            RefusalKind::Impossible,
        ),
        (
            |it| it.spec.mode = Mode::Standalone,
            &["mode"],
            RefusalKind::Impossible,
        ),
        (
            |it| it.spec.shards = Some(1001),
            &["shards"],
            RefusalKind::Invalid,
        ),
        (
            |it| it.spec.replica.node_pool = Some("other".into()),
            &["replica", "node_pool"],
            RefusalKind::Invalid,
        ),
    ];
    for (change, attribute, kind) in cases {
        let mut world = World::with_nodes("a1 b1 c1");
        change(&mut world);
        let refusal = world.refused(&[]);
        assert_eq!(refusal.attribute, attribute);
        assert_eq!(refusal.kind, kind);
    }
}
