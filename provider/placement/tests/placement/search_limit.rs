//! A search that reaches its limit says so, and claims nothing.

use rediskube_model::cluster::Mode;
use rediskube_model::layout::{Survive, Survives};
use rediskube_placement::RefusalKind;

use crate::world::{GI, World, quantity};

/// A node holds one data member or two sentinels, so 10 and 15 of them need 18 nodes. Counting
/// seats does not show that, and the search tries one node after the other.
fn packed_onto(nodes: usize) -> World {
    let names = (0..nodes).map(|index| format!("{}{index} ", ["a", "b", "c"][index % 3]));
    let mut world = World::with_nodes(&String::from_iter(names));
    world.spec.mode = Mode::Sentinel;
    world.spec.replicas_per_shard = Some(9);
    world.spec.resources.memory = quantity("3Gi");
    world.spec.sentinel.count = 15;
    world.spec.sentinel.resources.memory = quantity("2Gi");
    world
}

#[test]
fn a_refusal_does_not_call_the_request_impossible() {
    assert_eq!(packed_onto(18).placed().layout.survives, Survives::Zone);
    let refusal = packed_onto(17).refused(&["There may be a layout"]);
    assert_eq!(refusal.kind, RefusalKind::SearchLimit);
    assert_eq!(
        refusal.title,
        "The search for a layout of db reached its limit"
    );
    let text = refusal.to_string();
    for claim in ["impossible", "cannot", "does not fit", "no room"] {
        assert!(!text.contains(claim), "{text}");
    }
    assert!(!refusal.remedies.is_empty(), "{text}");
}

#[test]
fn a_weaker_layout_is_not_called_the_safest() {
    let mut world = packed_onto(17);
    world.spread().survive = Survive::BestEffort;
    // With no zone, it serves only a layout that need not survive one.
    world.add_nodes("x1");
    world.node("x1").allocatable.memory = 8 * GI;
    let placement = world.placed();
    assert_eq!(placement.layout.survives, Survives::Node);
    assert_eq!(
        placement.warnings,
        ["The search for a safer layout of db reached its limit, so there may be one."]
    );
}
