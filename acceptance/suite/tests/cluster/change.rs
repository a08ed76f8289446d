//! Changes in place, each under a client that keeps writing.

use rediskube_acceptance::{Cache, Cli, scenario};
use serde_json::json;

use crate::{fill, slots_of, zone_safe};

/// On a cluster as `zone_safe` makes it, of any engine.
pub fn shards_and_replicas_change(cache: &mut Cache) {
    let bed = cache.bed;
    fill(cache, 20_000, 32);
    let (writer, before) = (cache.writer(), cache.incarnations());

    cache
        .set("shards", 5)
        .plan()
        .has_changes()
        .says("add sessions-3-0")
        .says("move 6553 slots")
        .says("disruption = \"none\" -> \"move\"");
    cache.converge();
    for shard in 0..5 {
        assert!((3276..=3277).contains(&slots_of(cache, &format!("{shard}-0"))));
    }
    cache
        .set("shards", 3)
        .set("replicas_per_shard", 2)
        .plan()
        .says("remove sessions-3-0, sessions-3-1, sessions-4-0");
    cache.converge();
    assert_eq!(
        cache
            .pods()
            .values()
            .filter(|pod| pod["metadata"]["deletionTimestamp"].is_null())
            .count(),
        9
    );
    assert_eq!(cache.restarted_since(&before), [""; 0]);
    cache.set("replicas_per_shard", 1).converge();

    writer.stop().is_all_there();
    cache.endpoint().check_cluster().succeeds();
    assert_eq!(cache.run("0-0", &["CLUSTER", "NODES"]).lines().count(), 6);
    let fillers: usize = ["0-0", "1-0", "2-0"]
        .iter()
        .map(|member| cache.run(member, &["KEYS", "filler:*"]).lines().count())
        .sum();
    assert_eq!(fillers, 20_000);
    rediskube_acceptance::wait_until("the spent claims to go", || bed.list("pvc").len() == 6);
}

#[test]
fn shards_and_replicas_change_in_batches() {
    scenario("three-zones").run(|bed| {
        let mut cache = zone_safe(bed, Cli::Terraform);
        cache.set("version", r#""7.2.11""#).converge();
        shards_and_replicas_change(&mut cache);
    });
}

#[test]
fn settings_change_live_and_the_rest_by_a_roll_or_a_move() {
    scenario("three-zones").run(|bed| {
        let mut cache = zone_safe(bed, Cli::Tofu);
        cache.set("config", r#"{ timeout = "900" }"#).converge();
        let (writer, before) = (cache.writer(), cache.incarnations());
        let title = "a \"b\" $c #d \\ e\n{title}";
        let live = json!({"timeout": "900", "maxmemory-policy": "allkeys-lfu", "maxmemory": "100mb", "proc-title-template": title});
        cache.set("config", &live).set("storage", r#"{ size = "2Gi" }"#).plan().says("change the settings maxmemory").says("No member restarts or moves");
        cache.converge();
        assert_eq!(cache.restarted_since(&before), [""; 0]);
        assert_eq!(bed.get("pvc data-sessions-1-1")["spec"]["resources"]["requests"]["storage"], "2Gi");
        cache.set("storage", r#"{ size = "1Gi" }"#).plan().fails().says("a volume cannot shrink");

        cache.set("storage", r#"{ size = "2Gi" }"#).set("resources", r#"{ memory = "300Mi" }"#).set("labels", r#"{ team = "web" }"#);
        cache.plan().says("restart sessions-0-0, sessions-0-1, sessions-1-0");
        cache.converge();
        assert_eq!(cache.restarted_since(&before).len(), 6);
        let born = |member: &str| cache.pods()[member]["metadata"]["creationTimestamp"].as_str().unwrap().to_owned();
        assert!(born("2-1") <= born("0-0"), "replicas go first");
        assert!(["0-0", "1-0", "2-0"].iter().all(|member| cache.leads(member)));
        assert_eq!(cache.pods()["1-0"]["metadata"]["labels"]["team"], "web");
        assert_eq!(cache.run("1-0", &["CONFIG", "GET", "proc-title-template"]), format!("proc-title-template\n{title}"));

        // The default of a setting that was added later is known; that of the first one is not.
        let before = cache.incarnations();
        cache.set("config", r#"{ timeout = "900" }"#).converge();
        assert_eq!(cache.restarted_since(&before), [""; 0]);
        assert_eq!(cache.run("2-1", &["CONFIG", "GET", "maxmemory-policy"]), "maxmemory-policy\nnoeviction");
        cache.unset("config").converge();
        assert_eq!(cache.run("2-0", &["CONFIG", "GET", "timeout"]), "timeout\n0");
        writer.stop().is_all_there();

        members_move_to_an_empty_pool_and_to_another_class(&mut cache);
    });
}

fn members_move_to_an_empty_pool_and_to_another_class(cache: &mut Cache) {
    let bed = cache.bed;
    let writer = cache.writer();
    let pool = r#"resource "rediskube_node_pool" "green" {
        name        = "green"
        selector    = { role = "green" }
        autoscaling = { zones = ["west-1", "west-2", "west-3"] }
    }"#;
    cache
        .beside(pool)
        .unset("node_selector")
        .set("node_pool", "rediskube_node_pool.green.name");
    cache
        .plan()
        .has_changes()
        .says("add sessions-0-2")
        .says("remove sessions-0-0");
    let apply = cache.root.spawn_apply();
    bed.wait_for_pod("sessions-0-2-0", "pending", |pod| {
        pod["status"]["conditions"][0]["reason"] == "Unschedulable"
    });
    let template = bed.get("node cache-1");
    let nodes: Vec<_> = (1..=3).map(|zone| {
        let name = format!("green-{zone}");
        let labels = json!({"role": "green", "kubernetes.io/os": "linux", "kubernetes.io/hostname": name, "topology.kubernetes.io/zone": format!("west-{zone}")});
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}, "status": template["status"]})
    }).collect();
    bed.load(&nodes);
    apply.wait().succeeds();
    cache.plan().is_empty_plan();
    let members = cache.state()["members"].as_array().unwrap().clone();
    assert!(
        members.len() == 6
            && members
                .iter()
                .all(|member| member["node"].as_str().unwrap().starts_with("green-"))
    );

    bed.apply("{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: fast}, provisioner: pd.csi.storage.gke.io, volumeBindingMode: WaitForFirstConsumer}");
    cache.set("storage", r#"{ class = "fast" }"#).converge();
    rediskube_acceptance::wait_until("the old claims to go", || bed.list("pvc").len() == 6);
    assert!(
        bed.list("pvc")
            .iter()
            .all(|claim| claim["spec"]["storageClassName"] == "fast")
    );
    assert_eq!(cache.state()["survives"], "zone");
    writer.stop().is_all_there();

    cache
        .set("storage", r#"{ class = "fast", size = "2Gi" }"#)
        .plan()
        .fails()
        .says("storage class fast cannot grow");
}

#[test]
fn what_the_data_does_not_allow_is_refused_at_plan() {
    scenario("one-node").run(|bed| {
        let mut cache = bed.cache(Cli::Terraform, "tiny");
        cache.set("shards", 2).set("replicas_per_shard", 0).set("resources", r#"{ memory = "128Mi" }"#).converge();
        fill(&cache, 500, 100_000);
        cache.set("shards", 1).plan().fails().says("the data needs");
        cache.set("shards", 2).set("resources", r#"{ memory = "32Mi" }"#).plan().fails().says("maxmemory of 8Mi");
        cache.set("resources", r#"{ memory = "128Mi" }"#);
        cache.set("version", r#""7.2.11""#).plan().fails().says("Redis 7.2 cannot read the data, which Redis 8.8 has written");
        cache.unset("version").set("labels", r#"{ a = "b" }"#).plan().has_changes().says("there will be downtime");
        cache.set("config", r#"{ appendonly = "no", save = "" }"#).plan().fails().says("would drop the only copy");
        cache.unset("config").unset("labels");
        cache.set("resources", r#"{ memory = "900Mi" }"#).plan().has_changes().says("too small for the memory");

        let cpu = bed.list("nodes")[0]["status"]["allocatable"]["cpu"].as_str().unwrap().to_owned();
        let millis = cpu.strip_suffix('m').map_or_else(|| cpu.parse::<u32>().unwrap() * 1000, |millis| millis.parse().unwrap());
        bed.apply("{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: fast}, provisioner: pd.csi.storage.gke.io, volumeBindingMode: WaitForFirstConsumer}");
        cache.set("resources", format!(r#"{{ memory = "128Mi", cpu = "{}m" }}"#, millis / 2)).set("storage", r#"{ class = "fast" }"#);
        cache.plan().fails().says("intermediate steps");
    });
}
