//! Claims that exist, and where new ones can be served.

use rediskube_model::inventory::{Attachments, Reach, StorageCapacity};
use rediskube_model::layout::Role;
use rediskube_model::names::ZONE_LABEL;
use rediskube_model::scheduling::Requirement;

use crate::world::{GI, World, in_zone, nodes_of};

#[test]
fn left_over_claims_give_the_ids_and_the_places() {
    let mut world = World::with_nodes("a1 b1 c1 c2");
    world.add_claim("0-2", Reach::only_node("c2"));
    world.add_claim("0-5", in_zone("b"));
    world.add_claim("7-0", in_zone("a"));
    let layout = world.warns("2 left-over claims will be taken over").layout;
    let shard: Vec<_> = (layout.shard(0))
        .map(|it| (it.member.to_string(), it.node.as_deref().unwrap(), it.role))
        .collect();
    assert_eq!(
        shard,
        [
            ("0-2".into(), "c2", Role::Primary),
            ("0-5".into(), "b1", Role::Replica)
        ]
    );
    world.warns("left unused, with any data: data-db-7-0");
}

#[test]
fn a_claim_whose_node_is_gone_is_named() {
    let mut world = World::with_nodes("a1 b1 c1");
    world.add_claim("1-0", Reach::only_node("d9"));
    world.refused(&["d9 (no such node): data-db-1-0", "delete 1 left-over claim"]);
}

#[test]
fn a_claim_that_waits_for_a_node_holds_its_member_there() {
    let mut world = World::with_nodes("a1 a2 b1 c1");
    let claim = world
        .namespace()
        .claims
        .entry("data-db-2-0".into())
        .or_default();
    claim.selected_node = Some("a2".into());
    assert_eq!(
        world
            .placed()
            .layout
            .shard(2)
            .next()
            .unwrap()
            .node
            .as_deref(),
        Some("a2")
    );
}

#[test]
fn a_volume_with_a_legacy_zone_label_matches_the_current_one() {
    let mut world = World::with_nodes("a1 b1 c1");
    let legacy = Reach {
        topology: vec![Requirement::one_of(
            "failure-domain.beta.kubernetes.io/zone",
            ["c"],
        )],
        ..Reach::default()
    };
    world.add_claim("0-0", legacy);
    assert_eq!(world.placed().layout.seats[0].node.as_deref(), Some("c1"));
}

#[test]
fn a_class_must_exist() {
    let mut world = World::with_nodes("a1 b1 c1");
    world.class().is_default = false;
    let refusal = world.refused(&[
        "no default storage class",
        r#"set storage.class = "standard""#,
    ]);
    assert_eq!(refusal.attribute, ["storage", "class"]);
    world.spec.storage.class = Some("fast".into());
    world.refused(&[r#"no storage class "fast" (known: standard)"#]);
    world.spec.storage.enabled = false;
    world.placed();
}

#[test]
fn immediate_binding_is_refused_only_where_it_can_strand_a_member() {
    let mut world = World::with_nodes("a1 b1 c1");
    world.class().waits_for_pod = false;
    world.refused(&["Immediate", "WaitForFirstConsumer"]);
    world.class().provisioner = "nfs.csi.k8s.io".into();
    world.warns("Immediate");

    let mut one_zone = World::with_nodes("a1 a2 a3");
    one_zone.spread().survive = rediskube_model::layout::Survive::Node;
    one_zone.class().waits_for_pod = false;
    assert_eq!(one_zone.placed().warnings, [""; 0]);
}

#[test]
fn allowed_topologies_close_zones() {
    let mut world = World::with_nodes("a1 b1 c1");
    world.class().allowed_topologies =
        Reach::matching(&[Requirement::one_of(ZONE_LABEL, ["a", "b"])]);
    world.refused(&[r#"c1: outside the allowedTopologies of class "standard""#]);
}

#[test]
fn attach_limits_count_seats() {
    let mut world = World::with_nodes("a1 b1 c1");
    let limit = |world: &mut World, node, used| {
        let attachments = Attachments { limit: 25, used };
        world
            .node(node)
            .attachments
            .insert("ebs.csi.aws.com".into(), attachments);
    };
    limit(&mut world, "c1", 24);
    world.placed();
    limit(&mut world, "c1", 25);
    world.refused(&["c1: at its limit of attached volumes"]);
}

#[test]
fn local_volumes_are_seats() {
    let mut world = World::with_nodes("a1 a2 b1 c1");
    world.class().provisioner = "kubernetes.io/no-provisioner".into();
    for (index, node) in ["a2", "a2", "b1", "b1", "c1", "c1"].into_iter().enumerate() {
        world.add_volume(&format!("disk-{index}"), Reach::only_node(node));
    }
    assert_eq!(nodes_of(&world.placed().layout), ["a2", "b1", "c1"]);
    world.add_volume("disk-5", Reach::default()).size = GI / 2;
    world.refused(&["a1: no volume of 1Gi", "set storage.size to 512Mi or less"]);
}

#[test]
fn a_driver_that_publishes_its_capacity_is_believed() {
    let mut world = World::with_nodes("a1 b1 c1");
    world
        .inventory
        .storage
        .capacity_drivers
        .insert("ebs.csi.aws.com".into());
    for (zone, largest) in [("a", GI), ("b", GI), ("c", GI - 1)] {
        world.inventory.storage.capacities.push(StorageCapacity {
            class: "standard".into(),
            nodes: vec![Requirement::one_of(ZONE_LABEL, [zone])],
            largest,
        });
    }
    world.refused(&["c1: no volume of 1Gi", "set storage.size to 1023Mi or less"]);
}

#[test]
fn a_class_whose_csi_driver_runs_on_no_node_is_named() {
    let with = |provisioner: &str, running: &[&str]| {
        let mut world = World::with_nodes("a1 b1 c1");
        let storage = &mut world.inventory.storage;
        storage.node_drivers = Some(running.iter().map(|it| it.to_string()).collect());
        for class in storage.classes.values_mut() {
            class.provisioner = provisioner.into();
        }
        world
    };
    with("kubernetes.io/aws-ebs", &["efs.csi.aws.com"])
        .warns("the CSI driver ebs.csi.aws.com, which runs on no node");
    for world in [
        with("kubernetes.io/aws-ebs", &["ebs.csi.aws.com"]),
        with("rancher.io/local-path", &[]),
    ] {
        assert!(!world.placed().warnings.concat().contains("CSI"));
    }
}
