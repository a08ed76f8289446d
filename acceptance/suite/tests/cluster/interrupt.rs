//! An apply that is cut off is finished, or turned back, by the next.

use rediskube_acceptance::{
    ApiFault, Cache, Cli, FaultyApi, Running, Signal, scenario, wait_until,
};

use crate::{fill, hold_up, let_go, slots_of, zone_safe};

/// Asks without a pause that grows, since slots are open for moments only.
fn await_open_slots(cache: &Cache, apply: &mut Running) {
    let mut connection = cache.member("0-0").connect().unwrap();
    while !redis::cmd("CLUSTER")
        .arg("NODES")
        .query::<String>(&mut connection)
        .unwrap()
        .contains("->-")
    {
        assert!(
            apply.is_running(),
            "no slot was seen open: {}",
            apply.output()
        );
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
}

#[test]
fn a_killed_reshard_is_turned_back_or_finished() {
    scenario("three-zones").run(|bed| {
        let mut cache = zone_safe(bed, Cli::Terraform);
        cache.set("version", r#""7.2.11""#);
        let create = cache.root.spawn_apply();
        bed.wait_for_pod("sessions-2-1-0", "exists", |_| true);
        create.signal_group(Signal::SIGINT);
        create.wait().fails().says("interrupted");
        assert!(bed.list("leases").is_empty(), "Ctrl-C gives the Lease back");
        cache.converge();
        fill(&cache, 60_000, 32);
        let writer = cache.writer();

        let mut apply = cache.set("shards", 6).root.spawn_apply();
        await_open_slots(&cache, &mut apply);
        apply.signal_group(Signal::SIGKILL);
        apply.wait().exits(137);
        bed.provider(&["status", "default/sessions", "--check"])
            .exits(1)
            .says("the last apply has not finished");
        cache.set("shards", 3).converge();
        assert!((5461..=5462).contains(&slots_of(&cache, "0-0")));

        cache
            .set("shards", 5)
            .set("timeouts", r#"{ update = "1s" }"#)
            .apply()
            .fails()
            .says("the timeout of 1s has passed");
        assert_eq!(cache.state()["shards"], 3, "the state keeps what is true");
        cache.unset("timeouts").converge();
        assert_eq!(cache.state()["shards"], 5);
        cache.endpoint().check_cluster().succeeds();
        writer.stop().is_all_there();
        let fillers: usize = (0..5)
            .map(|shard| {
                cache
                    .run(&format!("{shard}-0"), &["KEYS", "filler:*"])
                    .lines()
                    .count()
            })
            .sum();
        assert_eq!(fillers, 60_000);
    });
}

fn a_second_apply_is_told_who_holds_the_lease(first: &mut Cache) {
    let bed = first.bed;
    let writer = first.writer();
    let mut second = zone_safe(bed, Cli::Tofu);
    second
        .root
        .run(&["import", Cache::ADDRESS, "default/sessions"])
        .succeeds();
    second.set("deletion_protection", true);

    let watch = rediskube_acceptance::spawn(bed.provider_command().args([
        "status",
        "default/sessions",
        "--watch",
    ]));
    let roll = first.set("labels", r#"{ a = "c" }"#).root.spawn_apply();
    wait_until("the Lease", || !bed.list("leases").is_empty());
    let holder = bed.get("lease sessions-record")["spec"]["holderIdentity"]
        .as_str()
        .unwrap()
        .to_owned();
    second
        .apply()
        .fails()
        .says("another apply is changing it")
        .says(&holder);
    wait_until("status to show the step", || {
        watch.output().contains(&format!("apply by {holder}: "))
    });
    roll.signal_group(Signal::SIGKILL);
    roll.wait().exits(137);

    first.converge();
    assert!(
        first
            .pods()
            .values()
            .all(|pod| pod["metadata"]["labels"]["a"] == "c")
    );
    writer.stop().is_all_there();
    let status = bed.provider(&["status", "default/sessions", "--check"]);
    for row in status
        .stdout
        .lines()
        .filter(|row| row.starts_with("sessions-"))
    {
        assert_eq!(row.contains(" B "), row.contains(" replica "), "{row}");
    }
    status
        .succeeds()
        .says("MEMBER ROLE ZONE NODE STATE SLOTS KEYS LAG")
        .says("sessions-0-0 primary eastus-")
        .says("up 5461")
        .says("No findings");
}

#[test]
fn api_errors_cut_connections_a_revoked_token_and_a_second_apply_lose_nothing() {
    scenario("three-zones").run(|bed| {
        let mut cache = crate::running(bed);
        let (writer, before) = (cache.writer(), cache.incarnations());
        let restarts = |cache: &Cache, count| {
            wait_until("restarts", || cache.restarted_since(&before).len() >= count)
        };
        cache.set("labels", r#"{ a = "b" }"#);

        bed.kubectl(&["create", "serviceaccount", "ci"]).succeeds();
        bed.kubectl(&[
            "create",
            "clusterrolebinding",
            "ci",
            "--clusterrole=cluster-admin",
            "--serviceaccount=default:ci",
        ])
        .succeeds();
        let token = bed
            .kubectl(&["create", "token", "ci"])
            .succeeds()
            .stdout
            .trim()
            .to_owned();
        hold_up(bed, &["sessions-1-1"]);
        let apply = cache.root.with_env("KUBE_TOKEN", token).spawn_apply();
        restarts(&cache, 1);

        bed.kubectl(&["delete", "serviceaccount", "ci"]).succeeds();
        apply.wait().fails().says("does not accept the credentials");
        assert!(
            cache.state()["labels"].is_null() && cache.state()["findings"] != serde_json::json!([])
        );

        let relay = rediskube_acceptance::Relay::start(bed, std::time::Duration::ZERO);
        let mut apply = cache
            .root
            .with_env("KUBECONFIG", &relay.kubeconfig)
            .with_env("TF_LOG_PROVIDER", "debug")
            .spawn_apply();
        apply.wait_for_output("failed calling webhook");
        let_go(bed);
        for count in [3, 4, 5] {
            restarts(&cache, count);
            relay.cut();
        }
        apply.wait().succeeds();
        cache.plan().is_empty_plan();
        writer.stop().is_all_there();

        a_second_apply_is_told_who_holds_the_lease(&mut cache);
    });
}

#[test]
fn no_single_lost_request_or_reply_fails_an_apply() {
    scenario("one-node").run(|bed| {
        let mut cache = bed.cache(Cli::Terraform, "small");
        cache
            .beside(r#"resource "rediskube_zone_spread" "any" { name = "any" }"#)
            .set("shards", 1)
            .set("replicas_per_shard", 0)
            .set("storage", "{ retain = false }");
        for fault in [ApiFault::LostReply, ApiFault::LostRequest] {
            for verb in ["apply", "destroy"] {
                let api = FaultyApi::at_first_writes(bed, fault);
                let root = cache.root.with_env("KUBECONFIG", &api.kubeconfig);
                root.run(&[verb, "-auto-approve"]).succeeds();
                assert!(api.caused()[&fault] > 5);
                assert!(bed.list("leases").is_empty());
            }
            assert!(bed.list("statefulsets,secrets").is_empty());
        }
    });
}
