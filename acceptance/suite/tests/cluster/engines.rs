//! Create, failover and roll on every engine, and upgrades between them.

use rediskube_acceptance::{Cache, Cli, Testbed, scenario, wait_until};
use serde_json::json;

use crate::{with_sentinels, zone_safe};

/// Each step after the first is a roll to the next engine and version.
fn goes_through(new: fn(&Testbed, Cli) -> Cache, steps: &[(&str, &str)]) {
    scenario("three-zones").run(|bed| {
        let mut cache = new(bed, Cli::Terraform);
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
    });
}

#[test]
#[ignore = "in the long set: cargo xtask test --ignored"]
fn a_cluster_goes_from_redis_6_to_7_to_valkey() {
    goes_through(
        zone_safe,
        &[("redis", "6.2.6"), ("redis", "7.2.11"), ("valkey", "9.1.0")],
    );
}

#[test]
#[ignore = "in the long set: cargo xtask test --ignored"]
fn sentinels_go_from_redis_6_to_7_to_valkey() {
    goes_through(
        with_sentinels,
        &[("redis", "6.2.6"), ("redis", "7.2.11"), ("valkey", "9.1.0")],
    );
}

#[test]
#[ignore = "in the long set: cargo xtask test --ignored"]
fn sentinels_go_from_redis_7_to_8() {
    goes_through(with_sentinels, &[("redis", "7.2.11"), ("redis", "8.8.0")]);
}
