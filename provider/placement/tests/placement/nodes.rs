//! Which nodes a new cluster uses.

use rediskube_model::cluster::{Mode, Proxy};
use rediskube_model::inventory::{AntiAffinity, Gap, Repulsion, Size};
use rediskube_model::layout::{Role, Survive, Survives};
use rediskube_model::names::{
    ARCH_LABEL, CLUSTER_LABEL, HOSTNAME_LABEL, OS_LABEL, SHARD_LABEL, ZONE_LABEL,
};
use rediskube_model::scheduling::{Effect, Requirement};
use rediskube_placement::{CapacityQuery, Request, capacity, place};

use crate::world::{GI, World, labels, nodes_of, quantity, taint};

#[test]
fn each_filter_closes_a_node_and_is_named() {
    type Close = fn(&mut World);
    let cases: [(Close, &str); 10] = [
        (|it| it.node("c1").cordoned = true, "c1: cordoned"),
        (|it| it.node("c1").not_ready = true, "c1: not ready"),
        (
            |it| it.node("c1").taints.push(taint("gpu", Effect::NoSchedule)),
            "c1: taint gpu:NoSchedule",
        ),
        (
            |it| it.node("c1").taints.push(taint("gpu", Effect::NoExecute)),
            "c1: taint gpu:NoExecute",
        ),
        (
            |it| it.label("c1", OS_LABEL, "windows"),
            "c1: not kubernetes.io/os=linux",
        ),
        (|it| it.node("c1").used.size.cpu = 3901, "c1: 99m cpu free"),
        (
            |it| it.node("c1").used.size.memory = 3 * GI + 1,
            "c1: 1023Mi memory free",
        ),
        (
            |it| it.node("c1").used.pods = 110,
            "c1: no room for another pod",
        ),
        (
            |it| it.spread().zones = vec!["a".into(), "b".into()],
            "c1: not in the spread's zones",
        ),
        (
            |it| {
                it.label("a1 b1", ARCH_LABEL, "amd64");
                it.label("c1", ARCH_LABEL, "arm64");
                it.spec.architectures = vec!["amd64".into()];
            },
            "add arm64 to architectures",
        ),
    ];
    for (close, words) in cases {
        let mut world = World::with_nodes("a1 b1 c1");
        world.placed();
        close(&mut world);
        world.refused(&[words]);
    }
}

#[test]
fn the_exporter_the_reserve_and_what_admission_adds_all_take_room() {
    let mut world = World::with_nodes("a1 b1 c1");
    world.label("a1 b1 c1", "role", "cache");
    world.spec.resources.memory = quantity("2Gi");
    world.placed();

    let mut with_exporter = world.clone();
    with_exporter.spec.exporter.enabled = true;
    with_exporter.refused(&["2112Mi memory", "set resources.memory to 1984Mi or less"]);

    let mut request = Request::new(&world.spec, &world.catalog);
    request.admitted.insert(
        Role::Primary,
        Size::of(&quantity("200m"), &quantity("2176Mi")),
    );
    let refusal = place(&world.inventory, &request).unwrap_err();
    assert!(
        refusal
            .remedies
            .contains(&"set resources.memory to 1920Mi or less".into()),
        "{refusal}"
    );

    world.pool().reserve.memory = Some(quantity("2Mi"));
    world.refused(&["set resources.memory to 2047Mi or less"]);
}

#[test]
fn a_node_without_a_zone_is_not_a_third_zone() {
    let mut world = World::with_nodes("a1 b1 x1");
    world.refused(&["want of the label topology.kubernetes.io/zone: 1 node"]);
    world.spread().survive = Survive::BestEffort;
    assert_eq!(world.placed().layout.survives, Survives::Node);
}

#[test]
fn a_spread_may_name_its_own_topology_key() {
    let mut world = World::with_nodes("a1 a2 a3");
    ["a1", "a2", "a3"]
        .into_iter()
        .for_each(|node| world.label(node, "rack", node));
    world.spread().topology_key = Some("rack".into());
    let layout = world.placed().layout;
    assert_eq!(
        (layout.survives, &layout.topology_key[..]),
        (Survives::Zone, "rack")
    );
}

fn repel(world: &mut World, selector: Requirement, key: &str, namespace: &str) {
    world.inventory.repulsions = vec![Repulsion {
        term: AntiAffinity {
            selector: vec![selector],
            namespaces: vec![namespace.into()],
            topology_key: key.into(),
            ..AntiAffinity::default()
        },
        pod: "default/loner".into(),
        nodes: ["c1".into()].into(),
    }];
}

#[test]
fn the_anti_affinity_of_others_binds_us() {
    let mut world = World::with_nodes("a1 b1 c1 c2");
    let ours = Requirement::one_of(CLUSTER_LABEL, ["db"]);
    repel(&mut world, ours.clone(), HOSTNAME_LABEL, "default");
    assert_eq!(nodes_of(&world.placed().layout), ["a1", "b1", "c2"]);
    repel(&mut world, ours.clone(), ZONE_LABEL, "default");
    world.refused(&["c1, c2: anti-affinity of pod default/loner"]);
    repel(&mut world, ours, ZONE_LABEL, "elsewhere");
    world.placed();
    world.inventory.repulsions[0].term.namespace_selector =
        Some(vec![Requirement::one_of("team", ["shop"])]);
    world.placed();
    world.namespace().labels = labels(&[("team", "shop")]);
    world.refused(&["loner"]);
}

#[test]
fn anti_affinity_against_one_shard_leaves_the_node_to_the_others() {
    let mut world = World::with_nodes("a1 b1 c1");
    repel(
        &mut world,
        Requirement::one_of(SHARD_LABEL, ["0", "2"]),
        ZONE_LABEL,
        "default",
    );
    let layout = world.placed().layout;
    let primary = layout.seat(layout.home_primary(1).unwrap()).unwrap();
    assert_eq!(primary.node.as_deref(), Some("c1"));
}

#[test]
fn a_discouraged_node_is_used_last_and_a_roomy_one_first() {
    let mut world = World::with_nodes("a1 a2 a3 b1 b2 c1");
    world.node("a1").used.size.memory = GI;
    for node in ["b1", "c1"] {
        world
            .node(node)
            .taints
            .push(taint("spot", Effect::PreferNoSchedule));
    }
    let layout = world.placed().layout;
    let on = |node| {
        layout
            .seats
            .iter()
            .filter(|seat| seat.node.as_deref() == Some(node))
            .count()
    };
    assert_eq!((on("b1"), on("c1")), (0, 1));
    assert!(on("a1") <= on("a2").min(on("a3")));
}

#[test]
fn a_large_cluster_fills_its_zones_evenly_and_always_alike() {
    let names: Vec<_> = (0..300)
        .map(|index| format!("{}{index}", ["a", "b", "c"][index % 3]))
        .collect();
    let mut world = World::with_nodes(&names.join(" "));
    world.spec.shards = Some(150);
    world.spread().max_members_per_node = Some(1);
    let layout = world.placed().layout;
    for zone in ["a", "b", "c"] {
        let there = layout
            .seats
            .iter()
            .filter(|seat| seat.zone.as_deref() == Some(zone));
        assert_eq!(there.filter(|seat| seat.role == Role::Primary).count(), 50);
    }
    assert_eq!(world.placed().layout, layout);
}

#[test]
fn sentinels_and_proxies_have_their_own_nodes_and_spread() {
    let mut world = World::with_nodes("a1 a2 b1 b2 c1 c2");
    world.label("a2 b2 c2", "small", "yes");
    world.spec.mode = Mode::Sentinel;
    world.spec.sentinel.node_selector = Some(labels(&[("small", "yes")]));
    world.spec.sentinel.proxy = Some(Proxy::default());
    let layout = world.placed().layout;
    let nodes = |role| {
        layout
            .seats
            .iter()
            .filter(move |it| it.role == role)
            .flat_map(|it| it.node.as_deref())
    };
    assert_eq!(Vec::from_iter(nodes(Role::Sentinel)), ["a2", "b2", "c2"]);
    assert_eq!(Vec::from_iter(nodes(Role::Proxy)), ["a2", "b2"]);
    world.spec.sentinel.quorum = Some(3);
    assert_eq!(
        world.refused(&["set sentinel.quorum to 2"]).attribute,
        ["sentinel", "quorum"]
    );
}

#[test]
fn missing_rights_give_the_rule_to_grant() {
    let mut world = World::with_nodes("a1 b1 c1");
    let gap = |resource: &str| Gap {
        group: String::new(),
        resource: resource.into(),
        namespace: None,
    };
    world.inventory.gaps = vec![gap("namespaces")];
    world.warns(r#"resources: ["namespaces"], verbs: ["list"]"#);
    world.inventory.gaps = vec![gap("pods")];
    world.refused(&[
        r#"resources: ["pods"], verbs: ["list"]"#,
        "ClusterRole",
        r#"capacity_check = "warn""#,
    ]);
    assert!(capacity(&world.inventory, &world.catalog, &CapacityQuery::default()).is_err());
}

#[test]
fn capacity_counts_seats_by_node_and_zone() {
    let mut world = World::with_nodes("a1 a2 b1 b2");
    world.label("a1 a2 b1", "role", "cache");
    world.pool().reserve.memory = Some(quantity("1Gi"));
    world.node("a2").used.size.memory = 3 * GI / 2;
    world.node("b1").cordoned = true;
    let query = CapacityQuery {
        node_pool: Some("cache".into()),
        resources: world.spec.resources.clone(),
        ..CapacityQuery::default()
    };
    let found = capacity(&world.inventory, &world.catalog, &query).unwrap();
    let nodes: Vec<_> = (found.nodes.iter())
        .map(|it| (&it.name[..], it.seats, it.blocked_by.as_deref()))
        .collect();
    assert_eq!(
        nodes,
        [
            ("a1", 3, None),
            ("a2", 1, None),
            ("b1", 0, Some("cordoned"))
        ]
    );
    let zones: Vec<_> = found
        .zones
        .iter()
        .map(|it| (it.free_memory.as_str(), it.seats))
        .collect();
    assert_eq!((found.seats, zones), (4, vec![("4608Mi", 4), ("0", 0)]));
}
