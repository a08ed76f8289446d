//! Nodes that do not exist yet, and bookings.

use rediskube_model::catalog::Autoscaling;
use rediskube_model::cluster::CapacityCheck;
use rediskube_model::inventory::Reach;
use rediskube_model::layout::{Layout, Survive, Survives};
use rediskube_model::scheduling::Effect;

use crate::world::{World, quantity, taint};

fn autoscaled(nodes: &str, memory: Option<&str>, most: Option<u32>) -> World {
    let mut world = World::with_nodes(nodes);
    world.label(nodes, "role", "cache");
    world.pool().autoscaling = Some(Autoscaling {
        zones: ["a", "b", "c"].map(Into::into).into(),
        max_nodes_per_zone: most,
        cpu: None,
        memory: memory.map(quantity),
    });
    world
}

fn awaiting_nodes(layout: &Layout) -> Vec<&str> {
    let seats = layout.seats.iter().filter(|seat| seat.node.is_none());
    seats
        .map(|seat| seat.zone.as_deref().unwrap_or("none"))
        .collect()
}

#[test]
fn a_pool_may_start_from_zero_with_nodes_made_to_order() {
    let mut world = autoscaled("", None, None);
    world.spec.resources.memory = quantity("500Gi");
    world.spec.architectures = vec!["arm64".into()];
    let layout = world.warns("counts on the autoscaler").layout;
    assert_eq!(
        (layout.survives, awaiting_nodes(&layout).len()),
        (Survives::Zone, 6)
    );
}

#[test]
fn present_nodes_are_used_first() {
    let layout = autoscaled("a1 b1", Some("4Gi"), None).placed().layout;
    assert_eq!(awaiting_nodes(&layout), ["c"]);
}

#[test]
fn the_shape_and_the_limit_of_a_pool_bind() {
    autoscaled("", Some("1Gi"), Some(2)).placed();
    autoscaled("", Some("1Gi"), Some(1)).refused(&[r#"let pool "cache" grow to 2 nodes per zone"#]);
    autoscaled("", Some("512Mi"), None).refused(&["new nodes: 512Mi memory free"]);
}

#[test]
fn new_nodes_have_the_taints_of_the_present_ones() {
    let mut world = autoscaled("a1", None, None);
    world
        .node("a1")
        .taints
        .push(taint("dedicated", Effect::NoSchedule));
    world.refused(&["tolerate dedicated:NoSchedule"]);
}

#[test]
fn a_new_node_reaches_the_volumes_of_its_zone_by_the_drivers_label() {
    let mut world = autoscaled("a1", None, None);
    world.label("a1", "topology.gke.io/zone", "a");
    let in_c = rediskube_model::scheduling::Requirement::one_of("topology.gke.io/zone", ["c"]);
    world.add_claim("0-0", Reach::matching(&[in_c]));
    assert_eq!(world.placed().layout.seats[0].zone.as_deref(), Some("c"));
}

#[test]
fn warn_gives_zones_without_nodes_but_invents_no_zone() {
    let mut world = World::with_nodes("a1 b1 c1");
    world.spec.capacity_check = CapacityCheck::Warn;
    assert_eq!(awaiting_nodes(&world.placed().layout), [""; 0]);
    world.spec.resources.memory = quantity("64Gi");
    let layout = world.warns("No room for db could be shown").layout;
    assert_eq!(
        (layout.survives, awaiting_nodes(&layout).len()),
        (Survives::Zone, 6)
    );
    world.node("c1").cordoned = true;
    world.refused(&["c1: cordoned"]);
    world.pool();
    world.spread().survive = Survive::BestEffort;
    assert_eq!(
        awaiting_nodes(&world.placed().layout),
        ["none"; 6],
        "the pool is empty"
    );
}

#[test]
fn a_booking_takes_present_and_future_room() {
    for mut world in [
        World::with_nodes("a1 b1 c1"),
        autoscaled("", Some("4Gi"), Some(1)),
    ] {
        for name in ["first", "second"] {
            world.spec.name = name.into();
            world.placed().booking.apply(&mut world.inventory);
        }
        world.spec.name = "third".into();
        world.refused(&["0 memory free"]);
    }
}

#[test]
fn a_booked_member_whose_pod_is_bound_is_not_counted_twice() {
    let mut world = World::with_nodes("a1 b1 c1");
    let booking = world.placed().booking;
    world.create();
    let before = world.inventory.nodes.clone();
    booking.apply(&mut world.inventory);
    assert_eq!(world.inventory.nodes, before);

    world.spec.resources.memory = quantity("2Gi");
    world.placed().booking.apply(&mut world.inventory);
    assert!(
        world
            .inventory
            .nodes
            .iter()
            .all(|node| node.free().memory == 0 && node.used.pods == 2)
    );
}
