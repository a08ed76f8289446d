//! What the pods mend with no provider running.

use std::fs;

use rediskube_acceptance::{Cache, Cli, is_ready, scenario, wait_until};

use crate::{fill, mend, running, zone_safe};

fn empty_folder(cache: &Cache, member: &str, keep: &[&str]) {
    for entry in fs::read_dir(cache.bed.claim_folder(&cache.claim_name(member)))
        .unwrap()
        .map(Result::unwrap)
    {
        if !keep.iter().any(|name| entry.file_name() == *name) {
            fs::remove_dir_all(entry.path())
                .or_else(|_| fs::remove_file(entry.path()))
                .unwrap();
        }
    }
}

/// With no apply.
fn await_home_primaries(cache: &Cache) {
    wait_until("the home primaries to lead", || {
        ["0-0", "1-0", "2-0"]
            .iter()
            .all(|member| cache.leads(member))
    });
    cache.heals();
}

#[test]
fn a_power_cut_and_then_a_lost_majority_lose_nothing() {
    scenario("three-zones").run(|bed| {
        let mut cache = zone_safe(bed, Cli::Terraform);
        cache
            .set("config", r#"{ appendfsync = "always" }"#)
            .converge();
        let writer = cache.writer();
        for _ in 0..2 {
            let address = bed.pod_address("sessions-0-0-0");
            bed.power_cycle();
            cache.heals();
            assert_ne!(bed.pod_address("sessions-0-0-0"), address);
        }
        writer.stop().is_all_there();

        await_home_primaries(&cache);
        mend::a_lost_majority_is_mended_while_its_nodes_are_still_down(&mut cache);
    });
}

fn a_replica_follows_a_primary_whose_new_address_it_hears_from_others(cache: &Cache) {
    let bed = cache.bed;
    // The others go on vouching for the primary while it is frozen.
    let set_timeout = |millis: &str| {
        for member in ["1-0", "1-1", "2-0", "2-1"] {
            cache.run(member, &["CONFIG", "SET", "cluster-node-timeout", millis]);
        }
    };
    let usual = cache.run("1-0", &["CONFIG", "GET", "cluster-node-timeout"]);
    set_timeout("600000");
    let (nodes, old) = (
        ["0-0", "0-1"].map(|member| cache.node_of(member)),
        bed.pod_address("sessions-0-0-0"),
    );
    bed.stop_nodes(&nodes);
    bed.start_nodes(&nodes[..1]);
    bed.wait_ready("sessions-0-0-0");
    let new = format!(" {}:", bed.pod_address("sessions-0-0-0"));
    let knows_it = |member| {
        let table = cache.member(member).cli(&["CLUSTER", "NODES"]);
        table.stdout.contains(&new)
    };
    wait_until("1-0 to know the new address", || knows_it("1-0"));
    let signal = |name| {
        let script = format!("kill -{name} $(cat /rediskube/run/started)");
        bed.sh("sessions-0-0-0", &script).succeeds();
    };
    signal("STOP");
    bed.start_nodes(&nodes[1..]);
    wait_until("the replica to hear of it", || knows_it("0-1"));
    assert_eq!(cache.info("0-1", "master_host"), Some(old.to_string()));
    signal("CONT");
    wait_until("the replica to be in sync", || {
        cache.info("0-1", "master_link_status").as_deref() == Some("up")
    });
    set_timeout(usual.lines().last().unwrap());
}

fn a_replica_of_a_replica_turns_to_the_primary(cache: &mut Cache) {
    let bed = cache.bed;
    cache.set("replicas_per_shard", 2).converge();
    let writer = cache.writer();
    // Only a primary can be followed. This one's script soon makes it a replica again.
    let middle = cache.run("0-1", &["CLUSTER", "MYID"]);
    wait_until("0-2 to follow 0-1", || {
        cache.run("0-1", &["CLUSTER", "RESET", "SOFT"]);
        cache
            .member("0-2")
            .cli(&["CLUSTER", "REPLICATE", &middle])
            .mentions("OK")
    });
    cache.heals();
    let primary = bed.pod_address("sessions-0-0-0").to_string();
    assert_eq!(cache.info("0-2", "master_host"), Some(primary));
    bed.kubectl(&["logs", "sessions-0-2-0"])
        .succeeds()
        .says("which has succeeded our primary");
    writer.stop().is_all_there();
}

#[test]
fn a_drain_goes_through_the_pool_and_the_primaries_go_home() {
    scenario("three-zones").run(|bed| {
        let mut cache = running(bed);
        let writer = cache.writer();
        for node in (1..=6).map(|number| format!("cache-{number}")) {
            bed.kubectl(&["drain", &node, "--delete-emptydir-data", "--timeout=150s"])
                .succeeds();
            bed.kubectl(&["uncordon", &node]).succeeds();
        }
        await_home_primaries(&cache);
        cache
            .root
            .run(&["apply", "-refresh-only", "-auto-approve"])
            .succeeds();
        assert_eq!(cache.state()["survives"], "zone");
        writer.stop().is_all_there();

        a_replica_of_a_replica_turns_to_the_primary(&mut cache);
    });
}

#[test]
fn a_primary_that_is_told_to_stop_hands_over_first() {
    scenario("three-zones").run(|bed| {
        // With these timeouts, and the node closed to the next pod, nothing else can cause a failover.
        let mut sharded = bed.cache(Cli::Terraform, "sharded");
        sharded
            .set("shards", 1)
            .set("config", r#"{ cluster-node-timeout = "600000" }"#);
        let mut watched = bed.cache(Cli::Terraform, "watched");
        watched
            .set("mode", r#""sentinel""#)
            .set("sentinel", "{ down_after_ms = 600000 }");
        let caches = [sharded, watched];
        for apply in caches.each_ref().map(|cache| cache.root.spawn_apply()) {
            apply.wait().succeeds();
        }
        bed.kubectl(&["cordon", "-l", "kubernetes.io/os"])
            .succeeds();
        for cache in &caches {
            let writer = cache.writer();
            bed.delete_pod(&cache.pod_name("0-0"));
            assert!(cache.leads("0-1"), "{}", cache.name);
            writer.makes_progress();
            writer.stop().is_all_there();
        }
    });
}

#[test]
fn a_primary_that_returns_empty_stale_or_at_another_address_wipes_nothing() {
    scenario("three-zones").run(|bed| {
        let cache = running(bed);
        let early = cache.writer().stop();
        let folder = bed.claim_folder(&cache.claim_name("2-0"));
        let backup = bed.folder();
        rediskube_acceptance::run(
            std::process::Command::new("cp")
                .arg("-a")
                .arg(folder.join("appendonlydir"))
                .arg(&backup),
        )
        .succeeds();
        let late = cache.writer().stop();
        cache.settle();

        // Each comes back at once and at the same address: with no data, with nothing, with old data.
        empty_folder(&cache, "0-0", &["nodes.conf"]);
        bed.kill_container("sessions-0-0-0", "redis");
        wait_until("0-1 to lead", || cache.leads("0-1"));
        empty_folder(&cache, "1-0", &[]);
        bed.kill_container("sessions-1-0-0", "redis");
        wait_until("1-1 to lead", || cache.leads("1-1"));
        empty_folder(&cache, "2-0", &["nodes.conf", ".heartbeat"]);
        rediskube_acceptance::run(
            std::process::Command::new("cp")
                .arg("-a")
                .arg(backup.join("appendonlydir"))
                .arg(&folder),
        )
        .succeeds();
        bed.kill_container("sessions-2-0-0", "redis");
        wait_until("2-1 to lead", || cache.leads("2-1"));

        cache.heals();
        early.is_all_there();
        late.is_all_there();

        await_home_primaries(&cache);
        a_replica_follows_a_primary_whose_new_address_it_hears_from_others(&cache);
        await_home_primaries(&cache);
        a_stranger_at_a_primarys_address_wipes_nothing(&cache);
    });
}

fn a_stranger_at_a_primarys_address_wipes_nothing(cache: &Cache) {
    let bed = cache.bed;
    let mut other = bed.cache(Cli::Terraform, "other");
    other
        .set("shards", 1)
        .set("replicas_per_shard", 0)
        .set(
            "node_selector",
            r#"{ "kubernetes.io/hostname" = "system-1" }"#,
        )
        .converge();
    let (ours, theirs) = (cache.writer().stop(), other.writer().stop());

    for (victim, heir, stranger) in [
        ("0-0", "0-1", "other-0-0-0"),
        ("1-0", "1-1", "sessions-0-0-0"),
    ] {
        cache.settle();
        let (node, address) = (
            cache.node_of(victim),
            bed.pod_address(&cache.pod_name(victim)),
        );
        bed.reserve_address(stranger, address);
        bed.stop_nodes(&[&node]);
        bed.delete_pod(stranger);
        wait_until("the stranger to have the address", || {
            bed.pod_address(stranger) == address
        });
        wait_until("the replica to lead", || cache.leads(heir));
        ours.is_all_there();
        bed.start_nodes(&[&node]);
        cache.heals();
    }
    theirs.is_all_there();
    other.plan().is_empty_plan();
    assert_eq!(other.run("0-0", &["CLUSTER", "NODES"]).lines().count(), 1);
}

#[test]
fn a_slow_load_is_neither_killed_nor_ready() {
    scenario("one-node").run(|bed| {
        let mut cache = bed.cache(Cli::Terraform, "slow");
        // The server answers between keys, and each key takes 15 ms to load.
        let config = r#"{ key-load-delay = "15000", loading-process-events-interval-bytes = "1024", rdbcompression = "no" }"#;
        cache.set("shards", 1).set("replicas_per_shard", 0).set("config", config).converge();
        fill(&cache, 2000, 200);
        cache.run("0-0", &["BGREWRITEAOF"]);
        wait_until("the rewrite", || cache.info("0-0", "aof_rewrite_in_progress").is_some_and(|flag| flag == "0"));
        bed.delete_pod("slow-0-0-0");
        let is_loading = || cache.info("0-0", "loading").is_some_and(|flag| flag == "1");
        wait_until("the load to begin", is_loading);
        bed.sh("slow-0-0-0", "sh /rediskube/scripts/member.sh alive").succeeds();
        cache.plan().has_changes().says("slow-0-0 is loading its data");
        wait_until("the load to end", || {
            let was_ready = is_ready(&bed.pod("slow-0-0-0"));
            let is_loading = is_loading();
            assert!(!(was_ready && is_loading));
            !is_loading
        });
        assert_eq!(bed.wait_ready("slow-0-0-0")["status"]["containerStatuses"][0]["restartCount"], 0);
        assert_eq!(cache.run("0-0", &["DBSIZE"]), "2000");
    });
}
