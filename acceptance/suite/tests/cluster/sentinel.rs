//! Sentinel and standalone modes.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::TcpStream;

use rediskube_acceptance::{
    Cache, Cli, Endpoint, Outcome, Testbed, Writer, scenario, tools, wait_for, wait_until,
};
use serde_json::json;

use crate::{reads, with_sentinels};

fn zone_of(cache: &Cache, member: &str) -> String {
    let node = cache.bed.get(&format!("node {}", cache.node_of(member)));
    node["metadata"]["labels"]["topology.kubernetes.io/zone"]
        .as_str()
        .unwrap()
        .to_owned()
}

/// Fails as soon as there are two.
fn await_one_primary(cache: &Cache) -> String {
    wait_for("a primary", || {
        let mut primaries = cache.primaries();
        assert!(
            primaries.len() <= 1 || cache.primaries().len() <= 1,
            "two primaries: {primaries:?}"
        );
        primaries.pop()
    })
}

#[test]
fn both_kinds_of_client_follow_a_failover_after_the_loss_of_a_zone() {
    if !tools::is_installed(tools::HAPROXY) {
        return;
    }
    scenario("three-zones").run(|bed| {
        let mut cache = with_sentinels(bed, Cli::Terraform);
        cache.set("sentinel", "{ proxy = {} }").converge();
        let state = cache.state();
        assert_eq!(
            (&state["port"], &state["master_name"], &state["survives"]),
            (&json!(26379), &json!("sessions.default"), &json!("zone"))
        );
        assert_eq!(
            state["primary_host"],
            "sessions-primary.default.svc.cluster.local"
        );
        let plain = || {
            let proxy = cache.at("sessions-primary");
            Writer::start(move || Ok(Box::new(proxy.connect()?)))
        };
        reads::spread_over_the_replicas_in_sync(&cache);
        let before = [cache.writer().stop(), plain().stop()];
        cache.settle();

        let nodes = bed.nodes_in_zone(&zone_of(&cache, "0-0"));
        bed.stop_nodes(&nodes);
        wait_until("a failover", || cache.leads("0-1") || cache.leads("0-2"));
        let after = [cache.writer().stop(), plain().stop()];
        bed.start_nodes(&nodes);
        cache.heals();
        let primary = await_one_primary(&cache);
        assert_ne!(primary, "0-0");
        reads::go_to(
            &cache,
            &["0-0", if primary == "0-1" { "0-2" } else { "0-1" }],
        );
        for written in before.iter().chain(&after) {
            written.is_all_there();
        }
        a_proxy_with_a_client_stops_by_itself(&cache);
        only_a_refused_password_restarts_a_proxy(&cache);
    });
}

fn a_proxy_with_a_client_stops_by_itself(cache: &Cache) {
    let (bed, pod) = (cache.bed, cache.pod_name("proxy-0"));
    let proxy = Endpoint::new(bed.pod_address(&pod)).password(&cache.password());
    let _client = proxy.connect().unwrap();
    // It outlasts the test's patience.
    bed.kubectl(&["delete", "pod", &pod, "--grace-period=600", "--wait=false"])
        .succeeds();
    bed.wait_ready(&pod);
}

/// Leaves the cluster with no primary that the proxy can use.
fn only_a_refused_password_restarts_a_proxy(cache: &Cache) {
    let address = cache.bed.pod_address(&cache.pod_name("proxy-0"));
    let passes = |path: &str| {
        let mut stream = TcpStream::connect((address, 8404)).unwrap();
        write!(stream, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
        let mut status = [0; 12];
        stream.read_exact(&mut status).unwrap();
        status.ends_with(b"200")
    };
    let pod = cache.bed.pod(&cache.pod_name("proxy-0"));
    let liveness = pod["spec"]["containers"][0]["livenessProbe"]["httpGet"]["path"]
        .as_str()
        .unwrap();
    let primary = await_one_primary(cache);
    let set_user = |rule: &str| {
        let script =
            format!(". /rediskube/scripts/common.sh; cli ACL SETUSER rediskube-exporter {rule}");
        cache.bed.sh(&cache.pod_name(&primary), &script).says("OK");
    };
    set_user("-info");
    wait_until("the proxy to have no primary", || !passes("/ready"));
    wait_until("it to be left running", || passes(liveness));
    set_user("resetpass");
    wait_until("it to ask for a restart", || !passes(liveness));
}

#[test]
fn changes_and_drains_lose_no_write() {
    scenario("sentinel-bad-affinity").run(|bed| {
        let mut cache = with_sentinels(bed, Cli::Tofu);
        cache.converge();
        let (writer, before) = (cache.writer(), cache.incarnations());
        cache
            .set(
                "node_selector",
                r#"{ "kubernetes.io/hostname" = "cache-9" }"#,
            )
            .apply()
            .fails()
            .says("cache-9");
        cache
            .set("node_selector", r#"{ role = "cache" }"#)
            .plan()
            .is_empty_plan();
        assert_eq!(cache.restarted_since(&before), [""; 0]);

        cache
            .set("config", r#"{ loadmodule = "/nowhere.so" }"#)
            .apply()
            .fails()
            .says("/nowhere.so");
        assert_eq!(cache.restarted_since(&before), ["0-1"]);
        cache
            .unset("config")
            .set("labels", r#"{ a = "b" }"#)
            .converge();
        assert_eq!(
            (cache.restarted_since(&before).len(), cache.primaries()),
            (6, vec!["0-0".to_owned()])
        );

        let node = cache.node_of("0-0");
        bed.kubectl(&["drain", &node, "--delete-emptydir-data", "--timeout=150s"])
            .succeeds();
        bed.kubectl(&["uncordon", &node]).succeeds();
        cache.heals();
        assert_ne!(await_one_primary(&cache), "0-0");

        cache.set("replicas_per_shard", 1).converge();
        assert_eq!(
            cache
                .run("sentinel-1", &["SENTINEL", "REPLICAS", "sessions.default"])
                .matches("master-link-status")
                .count(),
            1
        );
        assert_eq!(
            cache
                .run("sentinel-1", &["SENTINEL", "SENTINELS", "sessions.default"])
                .matches("last-hello-message")
                .count(),
            2
        );
        writer.stop().is_all_there();
    });
}

#[test]
fn the_member_that_led_last_leads_after_a_power_cut() {
    scenario("three-zones").run(|bed| {
        let mut cache = with_sentinels(bed, Cli::Terraform);
        cache
            .set("config", r#"{ appendfsync = "always" }"#)
            .converge();
        let early = cache.writer().stop();
        cache.settle();

        // It returns at once, and empty.
        std::fs::remove_dir_all(
            bed.claim_folder(&cache.claim_name("0-0"))
                .join("appendonlydir"),
        )
        .unwrap();
        bed.kill_container("sessions-0-0-0", "redis");
        let second = await_one_primary(&cache);
        assert_ne!(second, "0-0");
        cache.heals();

        // It is down during the failover, so its volume still says that it leads.
        let node = cache.node_of(&second);
        bed.stop_nodes(&[&node]);
        let last = wait_for("a failover", || {
            cache
                .data_members()
                .into_iter()
                .filter(|member| *member != second)
                .find(|member| cache.leads(member))
        });
        let writer = cache.writer();
        let others: Vec<String> = bed
            .list("nodes")
            .iter()
            .map(|node| node["metadata"]["name"].as_str().unwrap().to_owned())
            .collect();
        bed.stop_nodes(
            &others
                .iter()
                .filter(|other| **other != node)
                .collect::<Vec<_>>(),
        );
        bed.start_nodes(&others);
        assert_eq!(await_one_primary(&cache), last);
        cache.heals();
        assert_eq!(cache.primaries(), [last]);
        early.is_all_there();
        writer.stop().is_all_there();
    });
}

/// Runs a `SENTINEL` command as the admin.
fn tell(cache: &Cache, sentinel: &str, words: &str) -> Outcome {
    let script = format!(". /rediskube/scripts/common.sh; ask localhost 26379 SENTINEL {words}");
    cache.bed.sh(&cache.pod_name(sentinel), &script)
}

#[test]
fn sentinels_that_forget_their_primary_still_outrank_one_that_is_cut_off() {
    scenario("three-zones").run(|bed| {
        let mut cache = with_sentinels(bed, Cli::Terraform);
        cache.converge();
        let zones: BTreeMap<String, String> = (cache.pods().into_keys())
            .map(|member| (member.clone(), zone_of(&cache, &member)))
            .collect();
        // The failover gives every sentinel an epoch to win with.
        wait_until("a failover to begin", || {
            tell(&cache, "sentinel-0", "FAILOVER sessions.default").mentions("OK")
        });
        let (earlier, bystander) = wait_for("a failover", || {
            let orders = [("0-1", "0-2"), ("0-2", "0-1")];
            orders.into_iter().find(|(heir, _)| cache.leads(heir))
        });
        let (first, zone) = ("0-0", &zones[earlier]);
        let cut_off = ["sentinel-0", "sentinel-1", "sentinel-2"]
            .into_iter()
            .find(|it| zones[*it] == *zone)
            .unwrap();
        // None unless that sentinel names the earlier primary and knows the first one.
        let sees_two_primaries = |cache: &Cache| {
            let names_it = tell(cache, cut_off, "GET-MASTER-ADDR-BY-NAME sessions.default")
                .mentions(&cache.pod_name(earlier));
            let replicas = tell(cache, cut_off, "REPLICAS sessions.default");
            (names_it && replicas.mentions(&cache.pod_name(first)))
                .then(|| replicas.mentions("role-reported master"))
        };
        // For ten seconds after a failover a sentinel remembers the former primary in that role.
        // This one asks for no newer INFO, so the partition begins as if within those seconds.
        let rename_info = |cache: &Cache, name: &str| {
            let words = format!("SET sessions.default rename-command INFO {name}");
            wait_until("the sentinel to take the setting", || {
                tell(cache, cut_off, &words).mentions("OK")
            });
        };
        wait_until("the sentinel to see the former primary", || {
            sees_two_primaries(&cache) == Some(true)
        });
        rename_info(&cache, "ECHO");
        cache.heals();
        // A live change leaves that primary as it is, and its plan announces no failover.
        let plan = cache.set("config", r#"{ hz = "20" }"#).plan();
        plan.has_changes().never_says("fail over");
        cache.unset("config");
        let rank_bystander = |priority: &str| {
            let script = format!(
                ". /rediskube/scripts/common.sh; cli CONFIG SET replica-priority {priority}"
            );
            bed.sh(&cache.pod_name(bystander), &script).says("OK");
        };
        // The first primary should win again. The script undoes a priority unless it begins with 100.
        rank_bystander("1000");
        bed.partition(&bed.nodes_in_zone(zone));
        rename_info(&cache, "INFO");
        let later = wait_for("a failover", || {
            [first, bystander].into_iter().find(|it| cache.leads(it))
        });
        rank_bystander("100");
        let run = |commands: &str| {
            let scripts = ". /rediskube/scripts/common.sh; . /rediskube/scripts/replicated.sh";
            bed.sh(&cache.pod_name(later), &format!("{scripts}; {commands}"))
        };
        let both_name_it = format!("2 {}.", cache.pod_name(later));
        let await_both = || {
            wait_until("both sentinels to name the new primary", || {
                run("is_failing_over || tally_of_sentinels").mentions(&both_name_it)
            });
        };
        await_both();
        run("tell_sentinels REMOVE").says("OK");
        await_both();
        assert_eq!(cache.run(later, &["SET", "during", "kept"]), "OK");
        // Otherwise it would demote the later primary before it hears from its peers.
        wait_until("the sentinel that is cut off to forget that role", || {
            sees_two_primaries(&cache) == Some(false)
        });

        bed.heal();
        cache.heals();
        assert_eq!(cache.primaries(), [later]);
        assert_eq!(cache.run(later, &["GET", "during"]), "kept");
    });
}

fn small_set<'a>(bed: &'a Testbed, name: &str) -> Cache<'a> {
    let mut cache = bed.cache(Cli::Terraform, name);
    cache
        .set("mode", r#""sentinel""#)
        .set("sentinel", "{ count = 1 }");
    cache.converge();
    cache
}

#[test]
fn swapped_addresses_and_stuck_handovers_lose_nothing() {
    scenario("three-zones").run(|bed| {
        a_primary_whose_heir_died_in_a_handover_leads_again(bed);
        a_member_that_is_being_promoted_does_not_step_down(bed);
        two_sets_that_swap_addresses_stay_apart(bed);
    });
}

fn two_sets_that_swap_addresses_stay_apart(bed: &Testbed) {
    let sets = [small_set(bed, "left"), small_set(bed, "right")];
    let written = sets.each_ref().map(|set| set.writer().stop());
    sets.iter().for_each(Cache::settle);
    let pods = ["left-0-0-0", "right-0-0-0"];
    let addresses = pods.map(|pod| bed.pod_address(pod));
    bed.reserve_address(pods[0], addresses[1]);
    bed.reserve_address(pods[1], addresses[0]);
    bed.kubectl(&[
        "delete",
        "pod",
        pods[0],
        pods[1],
        "--grace-period=1",
        "--wait=false",
    ])
    .succeeds();
    wait_until("the swap", || {
        pods.map(|pod| bed.pod_address(pod)) == [addresses[1], addresses[0]]
    });
    for (set, written) in sets.iter().zip(&written) {
        set.heals();
        written.is_all_there();
        assert_eq!(
            set.run(&await_one_primary(set), &["DBSIZE"]),
            written.acknowledged.len().to_string()
        );
        assert!(
            !set.run(
                "sentinel-0",
                &["SENTINEL", "REPLICAS", &format!("{}.default", set.name)]
            )
            .contains(if set.name == "left" { "right" } else { "left" })
        );
    }
}

#[test]
fn a_standalone_member_keeps_its_data_through_a_restart_and_a_move() {
    scenario("one-node").run(|bed| {
        let mut cache = bed.cache(Cli::Tofu, "dev");
        cache.set("mode", r#""standalone""#).set("auth", "{ enabled = false }");
        cache.converge();
        let state = cache.state();
        assert_eq!((&state["secret_name"], &state["primary_host"], state["members"].as_array().unwrap().len()), (&json!(null), &state["host"], 1));
        let writer = cache.writer_through(rediskube_acceptance::Endpoint::new(state["host"].as_str().unwrap()));
        cache.set("labels", r#"{ a = "b" }"#).converge_saying("there will be downtime");
        bed.apply("{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: fast}, provisioner: pd.csi.storage.gke.io, volumeBindingMode: WaitForFirstConsumer}");
        cache.set("storage", r#"{ class = "fast" }"#).converge_saying("remove dev-0-0");
        writer.stop().is_all_there();
    });
}

fn a_primary_whose_heir_died_in_a_handover_leads_again(bed: &Testbed) {
    let mut cache = bed.cache(Cli::Tofu, "dev");
    cache.set("mode", r#""standalone""#).converge();
    cache.run("0-0", &["SET", "before", "kept"]);
    // A replica that gives an address where nothing listens.
    let mut heir = cache.member("0-0").connect().unwrap();
    let mut address = redis::cmd("REPLCONF");
    address
        .arg(&["listening-port", "2", "ip-address", "127.0.0.1"])
        .exec(&mut heir)
        .unwrap();
    heir.send_packed_command(b"SYNC\r\n").unwrap();
    wait_until("a handover to begin", || {
        let failover = ["FAILOVER", "TO", "127.0.0.1", "2", "TIMEOUT", "1", "FORCE"];
        cache.member("0-0").cli(&failover).code == 0
    });
    wait_until("it to be stuck", || {
        cache.info("0-0", "master_failover_state").as_deref() == Some("failover-in-progress")
    });
    drop(heir);

    cache.converge_saying("has no primary");
    assert_eq!(cache.run("0-0", &["SET", "before", "new", "GET"]), "kept");
}

fn a_member_that_is_being_promoted_does_not_step_down(bed: &Testbed) {
    let mut cache = bed.cache(Cli::Terraform, "slow");
    let sentinel = "{ count = 1, down_after_ms = 600000 }";
    cache
        .set("mode", r#""sentinel""#)
        .set("sentinel", sentinel)
        .converge();
    let tell = |words: &str| tell(&cache, "sentinel-0", words);
    wait_until(
        "the sentinel to see that it may promote the replica",
        || tell("REPLICAS slow.default").mentions("slave-priority 100"),
    );
    // The sentinel's failover stays under way, since its order to the heir has no effect.
    tell("SET slow.default rename-command SLAVEOF ECHO rename-command INFO ECHO").says("OK");
    tell("FAILOVER slow.default").says("OK");
    wait_until("the sentinel to wait", || {
        tell("MASTER slow.default").mentions("wait_promotion")
    });
    cache.run("0-1", &["REPLICAOF", "NO", "ONE"]);

    let heartbeat = bed
        .claim_folder(&cache.claim_name("0-1"))
        .join(".heartbeat");
    let last_tick = || heartbeat.metadata().unwrap().modified().unwrap();
    for _ in 0..4 {
        let before = last_tick();
        wait_until("the next tick", || last_tick() > before);
    }
    assert!(cache.leads("0-1"));
}
