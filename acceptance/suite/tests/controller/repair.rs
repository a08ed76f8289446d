//! What the pods cannot mend by themselves, with nobody running an apply.

use k8s_openapi::jiff::Timestamp;
use rediskube_acceptance::{
    Cache, Cli, Manifest, Testbed, Written, is_ready, scenario, wait_for, wait_until,
};
use serde_json::Value;

use crate::{assert_says, event, has_stateful_set, kubectl, recorded_target, zone_safe};

const REPLACE_AFTER_SECONDS: i64 = 12;

fn controller(bed: &Testbed) -> rediskube_acceptance::Controller {
    let replace_after = format!("--replace-after={REPLACE_AFTER_SECONDS}s");
    bed.controller(&["--repair-after=5s", &replace_after])
}

/// A cluster of either owner.
struct Tended<'a> {
    servers: Cache<'a>,
    manifest: Option<Manifest<'a>>,
    written: Written,
}

impl<'a> Tended<'a> {
    fn new(servers: Cache<'a>, manifest: Option<Manifest<'a>>) -> Self {
        let written = servers.writer().stop();
        servers.settle();
        Self {
            servers,
            manifest,
            written,
        }
    }

    #[track_caller]
    fn is_mended(&self) {
        match &self.manifest {
            Some(manifest) => {
                let check = ["status", "default/sessions", "--check"];
                wait_until("no findings", || {
                    self.servers.bed.provider(&check).code == 0
                });
                manifest.settles();
            }
            None => self.servers.heals(),
        }
        self.written.is_all_there();
    }

    #[track_caller]
    fn holds_back(&self, reason: &str) -> String {
        match &self.manifest {
            Some(manifest) => manifest.stalls(reason),
            None => event(self.servers.bed, "sessions-record", reason),
        }
    }
}

#[test]
fn the_controller_mends_its_own_cluster_and_accepts_no_loss() {
    scenario("three-zones").run(|bed| {
        let _controller = controller(bed);
        let mut manifest = zone_safe(bed);
        manifest.argument("config.cluster-node-timeout", 3000);
        manifest.set("spec.maxDisruption", "none").apply().settles();
        let mut cluster = Tended::new(manifest.servers(), Some(manifest));
        deleted_objects_come_back(&cluster, "configmap/sessions-record");
        a_lost_majority_is_restored_and_many_dead_nodes_replace_nobody(&cluster);
        a_lost_volume_is_replaced(&cluster);
        the_loss_of_a_shard_waits_for_consent(&mut cluster);
    });
}

#[test]
fn the_controller_mends_terraforms_cluster_and_leaves_its_plan_empty() {
    scenario("three-zones").run(|bed| {
        let _controller = controller(bed);
        kubectl(bed, "cordon cache-5 cache-6");
        let mut cache = bed.cache(Cli::Terraform, "sessions");
        cache
            .set("node_selector", r#"{ role = "cache" }"#)
            .set("config", r#"{ cluster-node-timeout = "3000" }"#)
            .set("auto_repair", true)
            .converge();
        let (cluster, target) = (Tended::new(cache, None), recorded_target(bed, "sessions"));
        a_weak_layout_is_made_safer(&cluster);
        deleted_objects_come_back(&cluster, "configmap/sessions-shared");
        a_lost_volume_is_replaced(&cluster);
        a_member_of_a_dead_node_is_replaced_after_a_wait(&cluster);
        event(bed, "sessions-record", "Repaired");
        assert_eq!(recorded_target(bed, "sessions"), target);
    });
}

fn a_replica(servers: &Cache) -> String {
    let mut members = servers.data_members().into_iter();
    members.find(|it| !servers.leads(it)).unwrap()
}

fn a_weak_layout_is_made_safer(cluster: &Tended) {
    let (servers, bed) = (&cluster.servers, cluster.servers.bed);
    assert_eq!(servers.state()["survives"], "node");
    let writer = servers.writer();
    kubectl(bed, "uncordon cache-5 cache-6");
    wait_until("it to survive a zone", || {
        let status = bed.provider(&["status", "default/sessions", "--output", "json"]);
        status.code == 0 && status.json()["survives"] == "zone"
    });
    cluster.is_mended();
    writer.stop().is_all_there();
}

fn deleted_objects_come_back(cluster: &Tended, also: &str) {
    let (bed, replica) = (cluster.servers.bed, a_replica(&cluster.servers));
    kubectl(bed, &format!("delete {also}"));
    cluster.is_mended();
    kubectl(
        bed,
        &format!("delete service/sessions statefulset/sessions-{replica}"),
    );
    cluster.is_mended();
    assert!(has_stateful_set(bed, &format!("sessions-{replica}")));
    bed.get(also);
}

fn lose_volume(servers: &Cache, member: &str) {
    kubectl(
        servers.bed,
        &format!("delete pvc {} --wait=false", servers.claim_name(member)),
    );
    // The controller may be quicker.
    let pod = servers.pod_name(member);
    kubectl(
        servers.bed,
        &format!("delete pod {pod} --wait=false --ignore-not-found"),
    );
}

fn a_lost_volume_is_replaced(cluster: &Tended) {
    lose_volume(&cluster.servers, &cluster.servers.primaries()[0]);
    cluster.is_mended();
}

fn stop_nodes(bed: &Testbed, nodes: &[String]) {
    bed.stop_nodes(nodes);
    wait_until("Kubernetes to notice", || {
        !nodes
            .iter()
            .any(|it| is_ready(&bed.get(&format!("node {it}"))))
    });
}

fn a_lost_majority_is_restored_and_many_dead_nodes_replace_nobody(cluster: &Tended) {
    let (servers, bed) = (&cluster.servers, cluster.servers.bed);
    let (members, nodes) = (
        servers.data_members(),
        ["0-0", "1-0"].map(|it| servers.node_of(it)),
    );
    assert_eq!(servers.primaries(), ["0-0", "1-0", "2-0"]);
    assert!(
        ["0-1", "1-1", "2-0"]
            .iter()
            .all(|it| !nodes.contains(&servers.node_of(it)))
    );
    servers.settle();
    stop_nodes(bed, &nodes);
    wait_until("both replicas to be promoted", || {
        servers.leads("0-1") && servers.leads("1-1")
    });
    cluster.written.is_all_there();
    let later = servers.writer().stop();
    assert_says(
        &cluster.holds_back("ManyNodesDown"),
        "2 of 7 nodes are down",
    );

    bed.start_nodes(&nodes);
    cluster.is_mended();
    later.is_all_there();
    assert_eq!(servers.data_members(), members);
}

fn a_member_of_a_dead_node_is_replaced_after_a_wait(cluster: &Tended) {
    let (servers, bed) = (&cluster.servers, cluster.servers.bed);
    let (members, node) = (
        servers.data_members(),
        servers.node_of(&servers.primaries()[0]),
    );
    servers.settle();
    stop_nodes(bed, std::slice::from_ref(&node));
    let conditions = bed.get(&format!("node {node}"))["status"]["conditions"].take();
    let ready = conditions
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["type"] == "Ready");
    let second = |time: &Value| {
        time.as_str()
            .unwrap()
            .parse::<Timestamp>()
            .unwrap()
            .as_second()
    };
    let noticed = second(&ready.unwrap()["lastTransitionTime"]);

    let (_, heir) = wait_for("a new member", || {
        servers
            .pods()
            .into_iter()
            .find(|(it, _)| !members.contains(it))
    });
    assert!(second(&heir["metadata"]["creationTimestamp"]) >= noticed + REPLACE_AFTER_SECONDS);
    cluster.is_mended();
}

fn the_loss_of_a_shard_waits_for_consent(cluster: &mut Tended) {
    let (servers, manifest) = (&cluster.servers, cluster.manifest.as_mut().unwrap());
    let mut members = servers.data_members();
    members.retain(|it| it.starts_with("2-"));
    // Both must be gone at one moment, or the controller would copy the data from the other.
    manifest
        .annotate("crossplane.io/paused", "true")
        .apply()
        .shows("Synced", "ReconcilePaused");
    for member in &members {
        lose_volume(servers, member);
    }
    wait_until("the claims to go", || servers.bed.list("pvc").len() == 4);
    manifest
        .annotate("crossplane.io/paused", Value::Null)
        .apply();
    assert_says(&manifest.stalls("LastVolumeGone"), "acceptDataLoss");
    assert_eq!(servers.bed.list("pvc").len(), 4);

    manifest.set("spec.maxDisruption", Value::Null);
    manifest.argument("acceptDataLoss", true).apply().settles();
    let (missing, all) = (
        cluster.written.missing().len(),
        cluster.written.acknowledged.len(),
    );
    assert!(
        missing > 0 && missing < all / 2,
        "{missing} of {all}: one shard in three was lost"
    );
}
