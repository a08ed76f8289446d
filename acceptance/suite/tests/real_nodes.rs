//! The short set on real kubelets. It is skipped on a machine with no Docker engine.

use rediskube_acceptance::{Cache, Cli, Testbed, is_ready, scenario, wait_until};
use serde_json::json;

/// The machine's settings that a kubelet or kube-proxy would change.
const KERNEL_SETTINGS: [&str; 4] = [
    "vm/overcommit_memory",
    "kernel/panic",
    "kernel/panic_on_oops",
    "kernel/keys/root_maxkeys",
];

fn kernel_settings() -> [Option<String>; 4] {
    KERNEL_SETTINGS.map(|name| std::fs::read_to_string(format!("/proc/sys/{name}")).ok())
}

#[test]
fn a_zone_safe_cluster_is_rolled_and_loses_a_zone_under_a_writing_client() {
    let before = kernel_settings();
    scenario("three-zones").on_real_nodes().run(|bed| {
        the_nodes_are_real(bed);
        let mut cache = bed.cache(Cli::Terraform, "sessions");
        cache
            .set("survive", r#""zone""#)
            .set("node_selector", r#"{ role = "cache" }"#)
            .converge();
        a_roll_to_busybox_loses_nothing(&mut cache);
        a_partition_cuts_pods_off(&cache);
        a_lost_zone_is_survived(&cache);
    });
    assert_eq!(kernel_settings(), before);
}

fn the_nodes_are_real(bed: &Testbed) {
    for node in bed.list("nodes") {
        let runtime = node["status"]["nodeInfo"]["containerRuntimeVersion"].as_str();
        assert!(runtime.unwrap().starts_with("containerd://"), "{node}");
    }
    let routes = std::fs::read_to_string("/proc/net/route").unwrap();
    assert!(!routes.contains("eth0\t00000000"), "a route out: {routes}");
}

fn a_roll_to_busybox_loses_nothing(cache: &mut Cache) {
    let (before, writer) = (cache.incarnations(), cache.writer());
    cache.set("version", json!("8.8.0-alpine")).converge();
    writer.stop().is_all_there();
    assert_eq!(cache.restarted_since(&before).len(), before.len());
    let shell = cache
        .bed
        .sh(&cache.pod_name("0-0"), "readlink /bin/sh; id -u");
    assert_eq!(shell.succeeds().stdout, "busybox\n999\n");
}

fn a_partition_cuts_pods_off(cache: &Cache) {
    let bed = cache.bed;
    let address = bed.pod_address(&cache.pod_name("0-0"));
    let call = format!("timeout 1 redis-cli -h {address} PING");
    let is_reached = || bed.sh(&cache.pod_name("0-1"), &call).code == 0;
    assert!(is_reached());
    bed.partition(&[cache.node_of("0-1")]);
    assert!(!is_reached());
    bed.heal();
    assert!(is_reached());
}

fn a_lost_zone_is_survived(cache: &Cache) {
    let bed = cache.bed;
    let (writer, old) = (cache.writer(), cache.writer().stop());
    cache.settle();
    let zone = bed.nodes_in_zone("eastus-1");
    bed.stop_nodes(&zone);
    wait_until("Kubernetes to miss the nodes", || {
        !zone
            .iter()
            .any(|it| is_ready(&bed.get(&format!("node {it}"))))
    });
    writer.makes_progress();
    old.is_all_there();
    bed.start_nodes(&zone);
    cache.heals();
    writer.makes_progress();
    old.is_all_there();
}

#[test]
fn a_kill_for_lack_of_memory_is_named() {
    scenario("one-node").on_real_nodes().run(|bed| {
        let mut cache = bed.cache(Cli::Terraform, "store");
        cache.set("mode", json!("standalone")).converge();
        // The server allocates a value before it looks at maxmemory.
        let mut huge = redis::cmd("SETRANGE");
        huge.arg("huge").arg(500 << 20).arg("x");
        assert!(
            huge.exec(&mut cache.member("0-0").connect().unwrap())
                .is_err()
        );
        bed.wait_for_pod(&cache.pod_name("0-0"), "a restart", |pod| {
            pod["status"]["containerStatuses"][0]["restartCount"] == 1 && is_ready(pod)
        });
        let kill = "container redis of store-0-0 was killed for lack of memory";
        let status = bed.provider(&["status", "default/store"]);
        status.says(kill).never_says("No findings");
        cache
            .set("config", json!({"hz": "20"}))
            .converge_saying(kill);
    });
}
