//! Clusters that exist.

use rediskube_model::inventory::{AntiAffinity, Repulsion};
use rediskube_model::layout::{Layout, MemberId, Role, Survive, Survives};
use rediskube_model::names::{HOSTNAME_LABEL, MEMBER_LABEL};
use rediskube_model::scheduling::{Effect, Requirement};
use rediskube_placement::why_unschedulable;

use crate::world::{GI, World, quantity, taint};

fn running(nodes: &str) -> (World, Layout) {
    let mut world = World::with_nodes(nodes);
    world.spread().max_members_per_node = Some(1);
    let layout = world.create();
    (world, layout)
}

fn names(ids: &[MemberId]) -> Vec<String> {
    ids.iter().map(ToString::to_string).collect()
}

fn restart_all(world: &mut World) {
    world
        .current
        .iter_mut()
        .for_each(|member| member.restarts = true);
}

#[test]
fn planning_again_changes_nothing_even_with_better_nodes() {
    let (mut world, layout) = running("a1 a2 b1 b2 c1 c2");
    world.add_nodes("a0 b0 d0");
    world
        .node("a1")
        .taints
        .push(taint("spot", Effect::PreferNoSchedule));
    assert_eq!(world.placed().layout, layout);
    world.current.clear();
    assert_eq!(
        world.placed().layout,
        layout,
        "pods are taken over where they run"
    );
}

#[test]
fn a_members_own_seat_is_free_to_it() {
    let (mut world, layout) = running("a1 a2 b1 b2 c1 c2");
    world.spec.resources.memory = quantity("4Gi");
    assert_eq!(world.placed().layout, layout);
    world.spec.resources.memory = quantity("4097Mi");
    world.refused(&["set resources.memory to 4Gi or less"]);
}

#[test]
fn a_member_leaves_a_closed_node_only_when_it_restarts_and_keeps_its_id() {
    let (mut world, layout) = running("a1 a2 b1 b2 c1 c2");
    world.add_nodes("a3");
    world.node("a1").cordoned = true;
    world.node("b1").not_ready = true;
    assert_eq!(world.placed().layout, layout);
    world.node("b1").not_ready = false;
    restart_all(&mut world);
    let placement = world.placed();
    let mut expected = layout;
    expected.seats[0].node = Some("a3".into());
    assert_eq!((placement.layout, placement.retired), (expected, vec![]));
}

#[test]
fn a_member_that_must_leave_its_zone_is_replaced_under_the_lowest_free_index() {
    let (mut world, _) = running("a1 a2 b1 b2 c1 c2");
    world.add_nodes("d1 d2");
    world.spread().zones = ["a", "b", "d"].map(Into::into).into();
    world.add_claim("1-2", Default::default());
    let placement = world.placed();
    assert_eq!(names(&placement.retired), ["1-1", "2-0"]);
    let in_d = placement
        .layout
        .seats
        .iter()
        .filter(|seat| seat.zone.as_deref() == Some("d"));
    assert_eq!(
        names(&Vec::from_iter(in_d.map(|seat| seat.member))),
        ["1-3", "2-2"]
    );
}

#[test]
fn a_change_of_home_role_is_preferred_to_a_move() {
    let mut world = World::with_nodes("a1 b1 c1");
    for (shard, nodes) in [["a1", "b1"], ["a1", "c1"], ["b1", "c1"]]
        .into_iter()
        .enumerate()
    {
        for (index, role) in [Role::Primary, Role::Replica].into_iter().enumerate() {
            world.add_member(
                format!("{shard}-{index}").parse().unwrap(),
                role,
                nodes[index],
            );
        }
    }
    let placement = world.placed();
    let homes: Vec<_> = (0..3)
        .flat_map(|shard| placement.layout.home_primary(shard))
        .collect();
    assert_eq!(names(&homes), ["0-0", "1-1", "2-0"]);
    assert_eq!(placement.retired, []);
}

#[test]
fn fewer_shards_retire_the_highest_and_more_move_nobody() {
    let mut world = World::with_nodes("a1 a2 b1 b2 c1 c2");
    world.spec.shards = Some(5);
    let layout = world.create();
    world.spec.shards = Some(7);
    assert_eq!(world.placed().layout.seats[..10], layout.seats);
    world.spec.shards = Some(3);
    assert_eq!(names(&world.placed().retired), ["3-0", "3-1", "4-0", "4-1"]);
}

#[test]
fn fewer_replicas_keep_each_shard_in_two_zones() {
    let mut world = World::with_nodes("a1 a2 b1 c1");
    world.spec.shards = Some(1);
    world.spread().survive = Survive::BestEffort;
    for (member, role, node) in [
        ("0-0", Role::Primary, "a1"),
        ("0-1", Role::Replica, "a2"),
        ("0-2", Role::Replica, "b1"),
    ] {
        world.add_member(member.parse().unwrap(), role, node);
    }
    assert_eq!(names(&world.placed().retired), ["0-1"]);
}

#[test]
fn retired_members_hold_their_room_but_not_their_share() {
    let (mut world, _) = running("a1 a2 b1 b2 c1 c2");
    world
        .current
        .iter_mut()
        .for_each(|member| member.replace = true);
    assert_eq!(world.placed().retired.len(), 6);
    world.node("c1").used.size.memory += 5 * GI / 2;
    world.refused(&[
        "db has no room for the intermediate steps",
        "c1: 512Mi memory free",
    ]);
}

#[test]
fn a_third_zone_costs_one_move_and_only_if_it_is_asked_for() {
    let mut world = World::with_nodes("a1 a2 b1 b2");
    world.spread().survive = Survive::Node;
    let layout = world.create();
    world.add_nodes("c1");
    assert_eq!(world.placed().layout, layout);
    world.spread().survive = Survive::BestEffort;
    let placement = world.placed();
    assert_eq!(
        (placement.layout.survives, placement.retired.len()),
        (Survives::Zone, 1)
    );
}

#[test]
fn a_large_cluster_moves_only_those_who_must() {
    let zone = |zone| {
        (0..100)
            .map(|index| format!("{zone}{index} "))
            .collect::<String>()
    };
    let mut world = World::with_nodes(&(zone("a") + &zone("b")));
    world.spec.shards = Some(200);
    world.spread().survive = Survive::BestEffort;
    world.create();
    world.add_nodes(&zone("c"));
    // Two zones may hold 99 primaries each.
    assert_eq!(world.placed().retired.len(), 2);
    world.add_nodes(&zone("d"));
    world.spread().zones = ["a", "c", "d"].map(Into::into).into();
    assert_eq!(world.placed().retired.len(), 200);
}

#[test]
fn it_says_why_a_member_could_not_start_again() {
    let (mut world, layout) = running("a1 a2 b1 b2 c1 c2");
    let why =
        |world: &World| why_unschedulable(&world.inventory, &world.request(), &layout.seats[0]);
    world.node("a1").used.size.memory = 4 * GI;
    world.node("a2").used.size.memory = 4 * GI;
    assert_eq!(why(&world), None, "it gets its own room back");
    world.node("a1").cordoned = true;
    assert_eq!(
        why(&world).unwrap(),
        "no node in a within reach of claim data-db-0-0 takes a pod of 100m cpu and 1Gi memory \
         (a2: 0 memory free; a1: cordoned)"
    );
}

#[test]
fn a_running_sibling_repels_a_member_by_name() {
    let mut world = World::with_nodes("a1 a2");
    world.spec.shards = Some(1);
    world.spread().survive = Survive::BestEffort;
    let layout = world.create();
    world.inventory.repulsions.push(Repulsion {
        term: AntiAffinity {
            selector: vec![Requirement::one_of(MEMBER_LABEL, ["db-0-0"])],
            namespaces: vec!["default".into()],
            topology_key: HOSTNAME_LABEL.into(),
            owner: Some(("default".into(), "db".into())),
            ..AntiAffinity::default()
        },
        pod: "default/db-0-1-0".into(),
        nodes: ["a2".into()].into(),
    });
    world.node("a1").cordoned = true;
    let why = why_unschedulable(&world.inventory, &world.request(), &layout.seats[0]);
    assert!(
        why.unwrap()
            .contains("a2: anti-affinity of pod default/db-0-1-0")
    );
    restart_all(&mut world);
    assert_eq!(names(&world.placed().retired), ["0-0"]);
}
