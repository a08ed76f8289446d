//! The short set on real kubelets. It is skipped on a machine with no Docker engine.

use std::process::{Command, Stdio};

use rediskube_acceptance::{
    Cache, Cli, Endpoint, Testbed, Writer, is_ready, scenario, wait_for, wait_until,
};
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

/// A plain client, on the node of this member.
fn through_node_port(cache: &Cache, member: &str) -> Writer {
    let port = cache.state()["external_port"].as_u64().unwrap();
    let endpoint = Endpoint::new(cache.bed.node_address(&cache.node_of(member)))
        .port(port.try_into().unwrap())
        .password(&cache.password());
    Writer::start(move || Ok(Box::new(endpoint.connect()?)))
}

#[test]
#[ignore = "in the long set: cargo xtask test --ignored"]
fn a_plain_client_writes_through_a_node_port_during_a_roll_and_a_failover() {
    scenario("three-zones").on_real_nodes().run(|bed| {
        let mut cache = bed.cache(Cli::Terraform, "sessions");
        cache
            .set("mode", json!("sentinel"))
            .set("node_selector", r#"{ role = "cache" }"#)
            .set("external", json!({"type": "node_port"}))
            .converge_saying("2 proxy pods");
        let (writer, before) = (through_node_port(&cache, "0-1"), cache.incarnations());
        cache.set("labels", r#"{ a = "b" }"#).converge();
        assert_eq!(cache.restarted_since(&before).len(), before.len());
        bed.delete_pod(&cache.pod_name("0-0"));
        wait_until("a failover", || cache.leads("0-1"));
        let written = writer.stop();
        println!(
            "{} writes, longest pause {:?}",
            written.acknowledged.len(),
            written.longest_pause
        );
        written.is_all_there();
        cache.heals();
        wait_until("reads to go to the replica", || {
            cache
                .at("sessions-proxy-reads")
                .cli(&["ROLE"])
                .mentions("slave")
        });
    });
}

#[test]
fn our_image_runs_and_a_kill_for_lack_of_memory_is_named() {
    scenario("one-node").on_real_nodes().run(|bed| {
        let mut cache = bed.cache(Cli::Terraform, "store");
        cache.set("external", json!({"type": "node_port"}));
        cache.set("mode", json!("standalone")).converge();
        through_node_port(&cache, "0-0").stop().is_all_there();
        bed.runs_our_image("default/store");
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

#[test]
#[ignore = "in the long set: cargo xtask test --ignored"]
fn manifests_alone_take_a_cluster_through_its_life_while_the_leader_is_killed() {
    (scenario("three-zones").on_real_nodes()).run(Testbed::runs_a_cluster_by_manifests_alone);
}

#[test]
fn a_resize_in_place_reaches_the_cgroup_and_restarts_nothing() {
    scenario("one-node").on_real_nodes().run(|bed| {
        let mut cache = bed.cache(Cli::Terraform, "sized");
        cache.set("shards", 1).converge();
        cache.is_resized_in_place(|cache, member, bytes| {
            let files = "/sys/fs/cgroup/memory/memory.limit_in_bytes /sys/fs/cgroup/memory.max";
            let limit = bed.sh(&cache.pod_name(member), &format!("grep -hs . {files}"));
            assert_eq!(limit.stdout, format!("{bytes}\n"), "{member}");
        });
    });
}

#[test]
fn a_full_cache_under_heavy_writes_stays_within_its_limit() {
    a_full_cache_stays_within("256Mi");
}

#[test]
#[ignore = "in the long set: cargo xtask test --ignored"]
fn a_larger_cache_under_heavy_writes_does_so_too() {
    a_full_cache_stays_within("1Gi");
}

fn a_full_cache_stays_within(limit: &str) {
    scenario("one-node").on_real_nodes().run(|bed| {
        let mut cache = bed.cache(Cli::Terraform, "cache");
        cache
            .set("shards", 1)
            .set("resources", json!({"memory": limit}))
            .set("storage", json!({"size": "2Gi", "retain": false}))
            .set("config", json!({"maxmemory-policy": "allkeys-lru"}))
            .converge();
        overwrite_through_forks(&cache);
        cache.root.destroy().succeeds();
    });
}

fn overwrite_through_forks(cache: &Cache) {
    let (bed, before) = (cache.bed, cache.incarnations());
    let number = |field: &str| -> u64 {
        wait_for(field, || {
            let restarted = cache.restarted_since(&before);
            assert_eq!(
                restarted,
                [""; 0],
                "{}",
                bed.provider(&["status", &format!("default/{}", cache.name)])
                    .stdout
            );
            cache.info("0-0", field)?.parse().ok()
        })
    };
    let keys = 2 * number("maxmemory") / 1000;
    let mut load = Command::new("redis-benchmark")
        .args(["-h", &bed.pod_address(&cache.pod_name("0-0")).to_string()])
        .args(["-a", &cache.password(), "-r", &keys.to_string()])
        .args("-t set -d 1000 -c 50 -P 16 -n 1000000000 -q".split(' '))
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    wait_until("a full cache", || number("evicted_keys") > 0);

    let rewrites = number("aof_rewrites");
    wait_until("three rewrites", || {
        // It is refused while one runs.
        let _ = cache.member("0-0").cli(&["BGREWRITEAOF"]);
        number("aof_rewrites") > rewrites + 3
    });

    let (replica, dropped) = (
        cache.pod_name("0-1"),
        "client_output_buffer_limit_disconnections",
    );
    wait_until("the replica to be fed", || number("connected_slaves") == 1);
    let drops = number(dropped);
    bed.freeze(&replica, "redis");
    wait_until("the frozen replica to be dropped", || {
        number(dropped) > drops || number("connected_slaves") == 0
    });
    let syncs = number("sync_full");
    bed.thaw(&replica, "redis");
    wait_until("a full sync", || number("sync_full") > syncs);
    wait_until("it to end", || {
        number("sync_full") > syncs + 1
            || cache.info("0-1", "master_link_status").as_deref() == Some("up")
    });

    assert!(
        load.try_wait().unwrap().is_none(),
        "the load has ended early"
    );
    println!(
        "{}: {} writes, {} rewrites, {} full syncs",
        cache.name,
        number("total_commands_processed"),
        number("aof_rewrites"),
        number("sync_full")
    );
    load.kill().unwrap();
    load.wait().unwrap();
    cache.heals();
    assert_eq!(cache.restarted_since(&before), [""; 0]);
    // The kernel may kill a fork alone, which restarts nothing.
    for member in ["0-0", "0-1"] {
        let files = "/sys/fs/cgroup/memory/memory.oom_control /sys/fs/cgroup/memory.events";
        let kills = bed.sh(
            &cache.pod_name(member),
            &format!("grep -hsw oom_kill {files}"),
        );
        assert_eq!(kills.stdout, "oom_kill 0\n", "{member}");
    }
}
