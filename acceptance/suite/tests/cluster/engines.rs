//! Create, failover and roll on every engine, and upgrades between them.

use rediskube_acceptance::{Cache, Cli, scenario, wait_until};
use serde_json::json;

use crate::change::shards_and_replicas_change;
use crate::{with_sentinels, zone_safe};

const TO_VALKEY: &[(&str, &str)] = &[("redis", "6.2.6"), ("redis", "7.2.11"), ("valkey", "9.1.0")];

/// Each step after the first is a roll to the next engine and version.
fn goes_through(cache: &mut Cache, steps: &[(&str, &str)]) {
    let bed = cache.bed;
    let mut written = Vec::new();
    for (engine, version) in steps {
        let writer = (!written.is_empty()).then(|| cache.writer());
        cache
            .set("engine", json!(engine))
            .set("version", json!(version))
            .converge();
        written.push(writer.unwrap_or_else(|| cache.writer()).stop());
        assert!(cache.pods().keys().all(|member| {
            cache.info(member, &format!("{engine}_version")).as_deref() == Some(version)
        }));

        cache.settle();
        bed.kill_container("sessions-0-0-0", "redis");
        wait_until("a failover", || {
            cache
                .primaries()
                .iter()
                .any(|member| member.starts_with("0-") && member != "0-0")
        });
        wait_until("the old primary to follow", || {
            cache.info("0-0", "master_link_status").as_deref() == Some("up")
        });
    }
    for written in written {
        written.is_all_there();
    }
}

#[test]
fn a_cluster_goes_from_redis_6_to_7_to_valkey_and_reshards() {
    scenario("three-zones").run(|bed| {
        let mut cache = zone_safe(bed, Cli::Terraform);
        goes_through(&mut cache, TO_VALKEY);
        cache.converge();
        shards_and_replicas_change(&mut cache);
    });
}

#[test]
fn sentinels_go_from_redis_6_to_7_to_valkey() {
    scenario("three-zones")
        .run(|bed| goes_through(&mut with_sentinels(bed, Cli::Terraform), TO_VALKEY));
}

#[test]
#[ignore = "in the long set: cargo xtask test --ignored"]
fn sentinels_go_from_redis_7_to_8() {
    scenario("three-zones").run(|bed| {
        let steps = [("redis", "7.2.11"), ("redis", "8.8.0")];
        goes_through(&mut with_sentinels(bed, Cli::Terraform), &steps);
    });
}
