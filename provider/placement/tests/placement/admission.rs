//! ResourceQuotas and LimitRanges.

use rediskube_model::cluster::Mode;
use rediskube_model::cluster::Sidecar;
use rediskube_model::inventory::{Amounts, Limit, LimitSubject, Quota};
use rediskube_model::scheduling::Requirement;

use crate::world::{World, quantity};

fn amounts(resource: &str, amount: &str) -> Amounts {
    [(resource.into(), quantity(amount))].into()
}

fn with_quota(resource: &str, hard: &str, used: &str) -> World {
    let mut world = World::with_nodes("a1 b1 c1");
    world.namespace().quotas.push(Quota {
        name: "team".into(),
        hard: amounts(resource, hard),
        used: [(resource.into(), quantity(used).exact_millis())].into(),
        scopes: Vec::new(),
    });
    world
}

fn with_limit(subject: LimitSubject, set: impl FnOnce(&mut Limit)) -> World {
    let mut limit = Limit {
        name: "bounds".into(),
        subject,
        min: Amounts::new(),
        max: Amounts::new(),
        default_limit: Amounts::new(),
        default_request: Amounts::new(),
        max_ratio: Amounts::new(),
    };
    set(&mut limit);
    let mut world = World::with_nodes("a1 b1 c1");
    world.namespace().limits.push(limit);
    world
}

#[test]
fn a_quota_must_hold_every_member() {
    for (resource, used, enough, too_little) in [
        ("pods", "1", "7", "6"),
        ("count/statefulsets.apps", "0", "6", "5"),
        ("secrets", "1", "3", "2"),
        ("requests.cpu", "1", "1600m", "1599m"),
        ("memory", "1Gi", "7Gi", "7167Mi"),
        ("limits.memory", "0", "6Gi", "5Gi"),
        ("persistentvolumeclaims", "2", "8", "7"),
        (
            "standard.storageclass.storage.k8s.io/requests.storage",
            "1Gi",
            "7Gi",
            "6Gi",
        ),
    ] {
        with_quota(resource, enough, used).placed();
        let remedy = format!(r#"raise {resource} of ResourceQuota "team" to {enough}"#);
        with_quota(resource, too_little, used).refused(&[&remedy]);
    }
    with_quota("requests.memory", "3Gi", "0").refused(&["set resources.memory to 512Mi or less"]);
}

#[test]
fn a_running_cluster_is_charged_only_for_its_growth() {
    let mut world = with_quota("requests.memory", "9Gi", "0");
    world.create();
    world.namespace().quotas[0]
        .used
        .insert("requests.memory".into(), quantity("6Gi").exact_millis());
    world.spec.resources.memory = quantity("1536Mi");
    world.placed();
    world.spec.resources.memory = quantity("1537Mi");
    world.refused(&["6Gi is used, and db needs 3078Mi more"]);
}

#[test]
fn a_scoped_quota_counts_only_what_it_selects() {
    let mut world = with_quota("pods", "1", "0");
    world.namespace().quotas[0].scopes = vec![Requirement::one_of("PriorityClass", ["high"])];
    world.placed();
    world.spec.priority_class_name = Some("high".into());
    world.refused(&["ResourceQuota"]);
}

#[test]
fn a_quota_on_cpu_limits_needs_one_on_every_container() {
    let mut world = with_quota("limits.cpu", "10", "0");
    world.spec.exporter.enabled = true;
    world
        .refused(&["set resources.cpu_limit to 100m, and set exporter.resources.cpu_limit to 50m"]);
}

#[test]
fn a_limit_range_names_the_sidecar_that_breaks_it() {
    let mut world = with_limit(LimitSubject::Container, |it| {
        it.max = amounts("memory", "1Gi")
    });
    let mut sidecar = Sidecar {
        image: "busybox".into(),
        command: Vec::new(),
        args: Vec::new(),
        env: Default::default(),
        resources: Default::default(),
    };
    sidecar.resources.memory = "1280Mi".parse().unwrap();
    world.spec.resources.memory = "256Mi".parse().unwrap();
    world.spec.sidecars.insert("backup".into(), sidecar);
    for has_exporter in [false, true] {
        world.spec.exporter.enabled = has_exporter;
        world.refused(&["set sidecars.backup.resources.memory to 1Gi"]);
    }
}

#[test]
fn a_limit_range_bounds_containers_pods_and_claims() {
    use LimitSubject::{Claim, Container, Pod};
    with_limit(Container, |it| it.max = amounts("memory", "1Gi")).placed();
    with_limit(Container, |it| it.max = amounts("cpu", "1")).placed();
    for (world, remedy) in [
        (
            with_limit(Container, |it| it.max = amounts("memory", "512Mi")),
            "set resources.memory to 512Mi",
        ),
        (
            with_limit(Container, |it| it.min = amounts("cpu", "250m")),
            "set resources.cpu to 250m",
        ),
        (
            with_limit(Container, |it| it.default_limit = amounts("cpu", "50m")),
            "set resources.cpu_limit to 100m",
        ),
        (
            with_limit(Container, |it| it.max_ratio = amounts("cpu", "2.5")),
            "set resources.cpu_limit to 250m",
        ),
        (
            with_limit(Pod, |it| it.max = amounts("cpu", "2")),
            "set resources.cpu_limit to 2",
        ),
        (
            with_limit(Claim, |it| it.min = amounts("storage", "2Gi")),
            "set storage.size to 2Gi",
        ),
    ] {
        world.refused(&[r#"LimitRange "bounds""#, remedy]);
    }
}

#[test]
fn a_default_request_changes_the_size_of_a_seat() {
    let world = with_limit(LimitSubject::Container, |it| {
        it.default_request = amounts("ephemeral-storage", "1Gi")
    });
    world.refused(&["a1: 0 ephemeral storage free"]);
}

#[test]
fn a_running_cluster_is_charged_only_for_the_objects_that_it_adds() {
    for (resource, added) in [
        ("configmaps", 4),
        ("count/statefulsets.apps", 4),
        ("count/poddisruptionbudgets.policy", 2),
    ] {
        let mut world = with_quota(resource, "20", "0");
        world.create();
        // A member whose pod is Pending has its objects all the same.
        world.inventory.members.pop();
        let mut with_used = |used: i128, shards| {
            world.namespace().quotas[0].used = [(resource.into(), used * 1000)].into();
            world.spec.shards = Some(shards);
            world.clone()
        };
        with_used(20, 3).placed();
        with_used(20 - added, 5).placed();
        with_used(21 - added, 5).refused(&[&format!("db needs {added} more")]);
    }
}

#[test]
fn a_proxy_adds_three_services() {
    let mut world = with_quota("services", "3", "0");
    world.spec.mode = Mode::Sentinel;
    world.create();
    world.namespace().quotas[0].used = [("services".into(), 2000)].into();
    world.placed();
    world.spec.sentinel.proxy = Some(Default::default());
    world.refused(&[r#"raise services of ResourceQuota "team" to 5"#]);
}

#[test]
fn two_clusters_of_one_plan_share_a_quota_on_objects() {
    let mut world = with_quota("count/secrets", "3", "0");
    world.placed().booking.apply(&mut world.inventory);
    world.spec.name = "other".into();
    world.refused(&["2 is used, and other needs 2 more"]);
    world.spec.auth.secret_name = Some("own".into());
    world.placed();
}
