//! Room for the pod of a scheduled backup.

use rediskube_model::catalog::Autoscaling;
use rediskube_model::cluster::{Backup, CapacityCheck, Mode};
use rediskube_model::inventory::{BackupPod, Quota, Size};
use rediskube_model::layout::Survive;
use rediskube_model::scheduling::Effect;
use rediskube_placement::{Request, Standing, place};

use crate::world::{GI, World, quantity, taint};

const NO_ROOM: &str = "none of their nodes has room";

/// Six members of 1Gi, and a backup pod of `memory`.
fn scheduled(nodes: &str, memory: &str) -> World {
    let mut world = World::with_nodes(nodes);
    let mut backup = Backup {
        url: "s3://bucket".into(),
        schedule: Some("@daily".into()),
        image: Some("ours:1".into()),
        ..Backup::default()
    };
    backup.resources.memory = Some(quantity(memory));
    world.spec.backup = Some(backup);
    world
}

fn with_quota(mut world: World, resource: &str, hard: &str, used: &str) -> World {
    world.namespace().quotas = vec![Quota {
        name: "team".into(),
        hard: [(resource.into(), quantity(hard))].into(),
        used: [(resource.into(), quantity(used).exact_millis())].into(),
        scopes: Vec::new(),
    }];
    world
}

fn start_backup(world: &mut World, node: &str) {
    let resources = world.spec.schedule().unwrap().resources();
    let size = Size::of(&resources.cpu, &resources.memory);
    world.node(node).used.size += size;
    world.node(node).used.pods += 1;
    world.inventory.backups.push(BackupPod {
        namespace: "default".into(),
        cluster: "db".into(),
        node: Some(node.into()),
        size,
    });
}

#[test]
fn a_node_must_be_left_for_the_pod() {
    assert!(
        scheduled("a1 b1 c1", "2Gi")
            .placed()
            .backup_warnings
            .is_empty()
    );
    let mut world = scheduled("a1 b1 c1 a2", "3584Mi");
    world
        .node("a2")
        .taints
        .push(taint("gpu", Effect::NoSchedule));
    let refusal = world.refused(&[
        "db has no room for its backup pod",
        "set backup.resources.memory to 3Gi or less",
        "set resources.memory to 512Mi or less",
        "tolerate gpu",
        "add 1 node like",
        "capacity_check",
    ]);
    assert_eq!(refusal.attribute, ["backup", "resources"]);
    world.spec.capacity_check = CapacityCheck::Warn;
    let placement = world.placed();
    assert!(placement.backup_warnings[0].contains(NO_ROOM));
    assert!(placement.layout.seats.iter().all(|it| it.node.is_some()));
}

/// Two members to a zone, on nodes of 4Gi, leave a whole node free only if they share the other.
#[test]
fn the_members_make_room_where_that_costs_no_safety() {
    let world = scheduled("a1 a2 b1 b2 c1 c2", "4Gi");
    let used = crate::world::nodes_of(&world.placed().layout).len();
    assert_eq!(used, 5);

    let mut pair = scheduled("a1 a2", "4Gi");
    pair.spec.shards = Some(1);
    pair.spread().survive = Survive::BestEffort;
    pair.refused(&[NO_ROOM]);
}

#[test]
fn an_autoscaler_may_add_the_node() {
    let mut world = scheduled("", "4Gi");
    world.spec.mode = Mode::Standalone;
    world.spread().survive = Survive::BestEffort;
    let up_to = |most| Autoscaling {
        zones: vec!["a".into()],
        memory: Some(quantity("4Gi")),
        max_nodes_per_zone: Some(most),
        ..Autoscaling::default()
    };
    world.pool().autoscaling = Some(up_to(1));
    world.refused(&[NO_ROOM, "grow to 2 nodes per zone"]);
    world.pool().autoscaling = Some(up_to(2));
    world.placed();
}

#[test]
fn a_quota_must_hold_the_pod_and_the_objects() {
    for (resource, enough, too_little) in [
        ("pods", "7", "6"),
        ("count/pods", "12", "11"),
        ("limits.memory", "7Gi", "6Gi"),
        ("requests.cpu", "700m", "699m"),
        ("count/cronjobs.batch", "1", "0"),
        ("count/jobs.batch", "3", "2"),
        ("count/rolebindings.rbac.authorization.k8s.io", "1", "0"),
    ] {
        let world = |hard| with_quota(scheduled("a1 b1 c1", "1Gi"), resource, hard, "0");
        world(enough).placed();
        let remedy = format!("raise {resource} of ResourceQuota \"team\" to {enough}");
        world(too_little).refused(&[&remedy]);
    }
    let mut world = with_quota(scheduled("a1 b1 c1", "1Gi"), "pods", "6", "0");
    world.spec.capacity_check = CapacityCheck::Warn;
    assert!(world.placed().backup_warnings[0].contains("would not be admitted"));

    let mut world = with_quota(scheduled("a1 b1 c1", "1Gi"), "limits.cpu", "9", "0");
    world.spec.resources.cpu_limit = Some(quantity("1"));
    world.refused(&["set backup.resources.cpu_limit to 100m"]);
}

#[test]
fn a_backup_that_is_under_way_counts_once() {
    let mut world = scheduled("a1 b1 c1", "2Gi");
    world.create();
    world.node("b1").used.size.memory += GI;
    world.node("c1").used.size.memory += GI;
    start_backup(&mut world, "a1");
    let world = with_quota(world, "requests.memory", "8Gi", "8Gi");
    let placement = world.placed();
    let mut booked = world.inventory.clone();
    placement.booking.apply(&mut booked);
    assert_eq!(booked, world.inventory);
}

#[test]
fn the_pod_is_booked_against_the_other_clusters_of_a_plan() {
    let mut world = with_quota(scheduled("a1 b1 c1", "2Gi"), "pods", "99", "0");
    world.placed().booking.apply(&mut world.inventory);
    let used = world.inventory.nodes.iter().map(|it| it.used.size.memory);
    assert_eq!(used.sum::<i64>(), 8 * GI);
    assert_eq!(world.namespace().quotas[0].used["pods"], 7000);
}

#[test]
fn a_schedule_that_stays_as_it_is_only_warns() {
    let mut world = scheduled("a1 b1 c1", "2Gi");
    world.create();
    for node in ["a1", "b1", "c1"] {
        world.node(node).used.size.memory += GI;
    }
    let plan = |schedule| {
        place(
            &world.inventory,
            &Request {
                schedule,
                ..world.request()
            },
        )
    };
    assert!(plan(Standing::Changed).is_err());
    assert!(plan(Standing::Unchanged).unwrap().backup_warnings[0].contains(NO_ROOM));
}
