//! The planner against an exhaustive search, on seeded random cases.

use std::collections::{BTreeMap, BTreeSet};

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rediskube_model::cluster::Mode;
use rediskube_model::inventory::Reach;
use rediskube_model::layout::{Layout, MemberId, Role, Survive, Survives};
use rediskube_model::quantity::Quantity;
use rediskube_placement::{RefusalKind, attempt, check};

use crate::oracle::{MOST_NODES, Oracle};
use crate::world::{GI, World, in_zone, labels};

const CASES: u64 = 10_000;
const UNIT: i64 = GI / 2;

#[test]
fn the_planner_agrees_with_an_exhaustive_search() {
    let mut outcomes = BTreeMap::<_, u32>::new();
    for seed in 0..CASES {
        let world = random_world(&mut StdRng::seed_from_u64(seed));
        let outcome = std::panic::catch_unwind(|| compare(&world));
        let outcome = outcome.unwrap_or_else(|_| panic!("seed {seed}: {world:?}"));
        *outcomes
            .entry((
                world.spec.mode == Mode::Sentinel,
                world.current.is_empty(),
                outcome,
            ))
            .or_default() += 1;
    }
    println!("{outcomes:?}");
    // Both modes, new and existing, each meet every outcome often enough to mean something.
    assert_eq!(outcomes.len(), 2 * 2 * 4);
    assert!(outcomes.values().all(|&cases| cases >= 50));
}

#[test]
fn any_refusal_can_be_worded_and_nearly_all_have_a_remedy() {
    let worlds = (0..CASES / 20).map(|seed| random_world(&mut StdRng::seed_from_u64(seed)));
    let refusals: Vec<_> = worlds.filter_map(|world| world.place().err()).collect();
    assert!(
        refusals
            .iter()
            .all(|it| !it.reasons.is_empty() && !it.attribute.is_empty())
    );
    let helped = refusals.iter().filter(|it| !it.remedies.is_empty()).count();
    assert!(
        helped * 10 > refusals.len() * 8,
        "{helped} of {}",
        refusals.len()
    );
}

/// What the layout survives, if there is one.
fn compare(world: &World) -> Option<Survives> {
    let (oracle, demand) = (Oracle::new(world), world.catalog.zone_spreads["ha"].survive);
    let levels = [Survives::Zone, Survives::Node, Survives::Nothing].into_iter();
    let best = (levels.filter(|&level| level >= demand.least()))
        .find(|&level| oracle.fewest_new(level, false).is_some());
    let layout = match attempt(&world.inventory, &world.request()) {
        Ok(placement) => placement.layout,
        Err(kind) => {
            assert_eq!((kind, best), (RefusalKind::Impossible, None));
            return None;
        }
    };
    assert_eq!(check(&world.inventory, &world.request(), &layout), [""; 0]);
    assert!(best.is_some(), "the oracle finds none, but: {layout:?}");
    // A running cluster is not moved for more than it asks.
    if demand != Survive::Node || world.current.is_empty() {
        assert_eq!(Some(layout.survives), best, "{layout:?}");
    }
    let in_two_zones = oracle.fewest_new(layout.survives, true);
    assert!(
        in_two_zones.is_none() || every_shard_is_in_two_zones(world, &layout),
        "{layout:?}"
    );
    if !world.current.is_empty() {
        let is_new = |id| world.current.iter().all(|member| member.seat.member != id);
        let new = layout
            .seats
            .iter()
            .filter(|seat| is_new(seat.member))
            .count();
        let fewest = in_two_zones.or_else(|| oracle.fewest_new(layout.survives, false));
        assert_eq!(Some(new), fewest, "new members in {layout:?}");
    }
    Some(layout.survives)
}

fn every_shard_is_in_two_zones(world: &World, layout: &Layout) -> bool {
    let zones = |shard| {
        layout
            .shard(shard)
            .filter_map(|seat| seat.zone.as_ref())
            .collect::<BTreeSet<_>>()
    };
    (0..world.spec.shard_count()).all(|shard| zones(shard).len() > 1)
}

fn pick<T: Copy>(rng: &mut StdRng, choices: &[T]) -> T {
    *choices.choose(rng).unwrap()
}

fn random_world(rng: &mut StdRng) -> World {
    let mut world = World::with_nodes("");
    let zones = pick(
        rng,
        &["a", "ab", "abc", "abc", "abc", "abc", "abcd", "abcx"],
    );
    for index in 0..pick(rng, &[2, 3, 4, 5, 5, MOST_NODES, MOST_NODES, MOST_NODES]) {
        let zone = if rng.random_bool(0.8) {
            index % zones.len()
        } else {
            rng.random_range(0..zones.len())
        };
        let name = format!("{}{index}", &zones[zone..=zone]);
        world.add_nodes(&name);
        world.node(&name).allocatable.memory = UNIT * rng.random_range(1..=8);
        for label in ["p", "r", "s"]
            .into_iter()
            .filter(|_| rng.random_bool(0.75))
            .collect::<Vec<_>>()
        {
            world.label(&name, label, "yes");
        }
    }
    world.spec.mode = pick(rng, &[Mode::Cluster, Mode::Cluster, Mode::Sentinel]);
    random_counts(rng, &mut world);
    match rng.random_range(0..10) {
        0..4 => {}
        4..7 => leave_claims(rng, &mut world),
        _ => run_and_change(rng, &mut world),
    }
    let spec = &mut world.spec;
    for (label, selector) in [
        ("p", &mut spec.primary.node_selector),
        ("r", &mut spec.replica.node_selector),
        ("s", &mut spec.sentinel.node_selector),
    ] {
        *selector = rng.random_bool(0.3).then(|| labels(&[(label, "yes")]));
    }
    (world.inventory.nodes.iter_mut()).for_each(|node| node.cordoned = rng.random_bool(0.05));
    if rng.random_bool(0.1) {
        world.class().provisioner = "kubernetes.io/no-provisioner".into();
        for index in 0..rng.random_range(2..12) {
            let reach = random_reach(rng, &world);
            world.add_volume(&format!("free-{index}"), reach);
        }
    }
    world.spread().survive = pick(
        rng,
        &[
            Survive::Zone,
            Survive::Node,
            Survive::BestEffort,
            Survive::BestEffort,
            Survive::BestEffort,
        ],
    );
    world.spread().max_members_per_node = pick(rng, &[None, None, None, Some(1), Some(2), Some(3)]);
    world
}

fn random_counts(rng: &mut StdRng, world: &mut World) {
    let spec = &mut world.spec;
    let (shards, replicas) = match spec.mode {
        Mode::Cluster => pick(
            rng,
            &[
                (1, 1),
                (2, 1),
                (3, 0),
                (3, 1),
                (3, 1),
                (3, 1),
                (3, 1),
                (3, 2),
                (4, 1),
                (5, 1),
            ],
        ),
        _ => (1, pick(rng, &[0, 1, 1, 2, 2])),
    };
    (spec.shards, spec.replicas_per_shard) = (Some(shards), Some(replicas));
    spec.resources.memory = Quantity::from_bytes(UNIT * pick(rng, &[1, 2, 2, 3]));
    spec.sentinel.count = pick(rng, &[2, 3, 3, 3, 4, 5]);
    spec.sentinel.quorum = rng
        .random_bool(0.2)
        .then(|| rng.random_range(1..=spec.sentinel.count));
    spec.sentinel.resources.memory = Quantity::from_bytes(UNIT * pick(rng, &[1, 1, 2]));
}

fn random_reach(rng: &mut StdRng, world: &World) -> Reach {
    let mut node = || world.inventory.nodes.choose(rng).unwrap().name.clone();
    let (one, other) = (node(), node());
    match rng.random_range(0..4) {
        0 => Reach::only_node(&one),
        1 => Reach {
            terms: [in_zone(&one[..1]).terms, in_zone(&other[..1]).terms].concat(),
            ..Reach::default()
        },
        _ => in_zone(&one[..1]),
    }
}

fn leave_claims(rng: &mut StdRng, world: &mut World) {
    let share = pick(rng, &[0.2, 0.5, 0.8]);
    for shard in 0..world.spec.shard_count() {
        for index in 0..3 {
            if rng.random_bool(share) {
                let reach = random_reach(rng, world);
                world.add_claim(&format!("{shard}-{index}"), reach);
            }
        }
    }
}

/// Scatters members at random, however unsafe that is, and then changes the spec.
fn run_and_change(rng: &mut StdRng, world: &mut World) {
    let spec = world.spec.clone();
    let data = (0..spec.shard_count()).flat_map(|shard| {
        (0..=spec.replica_count()).map(move |index| {
            (
                MemberId::Data { shard, index },
                if index == 0 {
                    Role::Primary
                } else {
                    Role::Replica
                },
            )
        })
    });
    let sentinels =
        (0..spec.sentinel_count()).map(|index| (MemberId::Sentinel(index), Role::Sentinel));
    for (member, role) in data.chain(sentinels) {
        let name = world.inventory.nodes.choose(rng).unwrap().name.clone();
        world.add_member(member, role, &name);
        let node = world.node(&name);
        node.allocatable.memory = node
            .allocatable
            .memory
            .max(node.used.size.memory + UNIT * rng.random_range(0..4));
    }
    if rng.random_bool(0.6) {
        random_counts(rng, world);
    }
    let restarts = rng.random_bool(0.3);
    for member in &mut world.current {
        (member.restarts, member.replace) = (restarts, rng.random_bool(0.03));
    }
}
