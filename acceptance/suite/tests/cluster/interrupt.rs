//! An apply that is cut off is finished, or turned back, by the next.

use rediskube_acceptance::{Cache, Cli, Signal, scenario, wait_until};

use crate::{fill, slots_of, zone_safe};

fn has_open_slots(cache: &Cache) -> bool {
    let nodes = cache.member("0-0").connect().and_then(|mut connection| {
        redis::cmd("CLUSTER")
            .arg("NODES")
            .query::<String>(&mut connection)
    });
    nodes.is_ok_and(|nodes| nodes.contains("->-"))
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
        wait_until("open slots", || {
            has_open_slots(&cache) || !apply.is_running()
        });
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

#[test]
fn a_second_apply_is_told_who_holds_the_lease() {
    scenario("three-zones").run(|bed| {
        let mut first = zone_safe(bed, Cli::Terraform);
        first.converge();
        let writer = first.writer();
        let mut second = zone_safe(bed, Cli::Tofu);
        second
            .root
            .run(&["import", Cache::ADDRESS, "default/sessions"])
            .succeeds();
        second.set("deletion_protection", true);

        let watch = rediskube_acceptance::spawn(
            std::process::Command::new(rediskube_acceptance::paths::PROVIDER).args([
                "status",
                "default/sessions",
                "--watch",
            ]),
        );
        let roll = first.set("labels", r#"{ a = "b" }"#).root.spawn_apply();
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
                .all(|pod| pod["metadata"]["labels"]["a"] == "b")
        );
        writer.stop().is_all_there();
        let status = bed.provider(&["status", "default/sessions", "--check"]);
        status
            .succeeds()
            .says("MEMBER ROLE ZONE NODE STATE SLOTS KEYS LAG")
            .says("sessions-0-0 primary eastus-")
            .says("up 5461")
            .says("No findings");
    });
}
