//! The checker must find what is wrong, or its silence elsewhere means nothing.

use rediskube_model::layout::{Layout, Role, Survives};
use rediskube_model::names::OS_LABEL;
use rediskube_model::scheduling::Effect;
use rediskube_placement::{check, survives};

use crate::world::{GI, World, in_zone, taint};

#[test]
fn each_kind_of_fault_is_found() {
    type Spoil = fn(&mut World, &mut Layout);
    let cases: [(Spoil, &str); 12] = [
        (
            |_, layout| drop(layout.seats.pop()),
            "not those of the spec",
        ),
        (
            |_, layout| layout.seats[1].role = Role::Primary,
            "not those of the spec",
        ),
        (
            |_, layout| layout.seats[0].node = Some("b1".into()),
            "b1 is not in the zone of 0-0",
        ),
        (
            |_, layout| layout.seats[0].node = Some("z9".into()),
            "does not exist",
        ),
        (
            |_, layout| layout.survives = Survives::Node,
            "it survives zone, not node",
        ),
        (
            |world, _| world.node("a1").used.size.memory = 2 * GI + 1,
            "a1 lacks",
        ),
        (|world, _| world.node("a1").used.pods = 109, "too many pods"),
        (|world, _| world.node("a1").cordoned = true, "unschedulable"),
        (
            |world, _| {
                world
                    .node("a1")
                    .taints
                    .push(taint("gpu", Effect::NoSchedule))
            },
            "does not tolerate",
        ),
        (
            |world, _| world.label("a1", OS_LABEL, "windows"),
            "is not kubernetes.io/os=linux",
        ),
        (
            |world, _| world.add_claim("0-0", in_zone("b")),
            "has no volume on a1",
        ),
        (
            |world, _| world.spread().max_members_per_node = Some(1),
            "max_members_per_node",
        ),
    ];
    for (spoil, words) in cases {
        let mut world = World::with_nodes("a1 b1 c1");
        let mut layout = world.placed().layout;
        spoil(&mut world, &mut layout);
        let faults = check(&world.inventory, &world.request(), &layout);
        assert!(
            faults.iter().any(|fault| fault.contains(words)),
            "no {words:?} in {faults:?}"
        );
    }
}

#[test]
fn one_failover_or_one_lost_member_weakens_what_survives() {
    let world = World::with_nodes("a1 a2 b1 b2 c1 c2");
    let mut seats = world.placed().layout.seats;
    assert_eq!(survives(&world.spec, &seats), Survives::Zone);
    (seats[0].role, seats[1].role) = (Role::Replica, Role::Primary);
    assert_eq!(survives(&world.spec, &seats), Survives::Node);
    assert_eq!(survives(&world.spec, &seats[1..]), Survives::Nothing);
}
