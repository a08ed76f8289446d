//! A cluster on a pool and a spread from manifests.

use rediskube_acceptance::scenario;
use serde_json::json;

use super::{NO_POLL, assert_says, records, spread};
use crate::standalone;

#[test]
fn a_cluster_waits_for_its_pool_and_the_pool_for_the_cluster() {
    scenario("three-zones").run(|bed| {
        let _controller = bed.controller(&[NO_POLL]);
        let mut spread = spread(bed);
        spread.apply().settles();
        let mut cluster = standalone(bed, "single");
        cluster
            .argument("nodePool", "one")
            .argument("zoneSpread", "ha");
        cluster.set("spec.maxDisruption", "none").apply();
        assert_says(
            &cluster.stalls("InvalidArgument"),
            "there is no node_pool \"one\"",
        );

        // It labels no node, so only its record tells the cluster of it.
        let selector = json!({"selector": {"kubernetes.io/hostname": "cache-4"}});
        let pool = bed.manifest("RedisNodePool", "one", &selector);
        pool.apply();
        assert_eq!(cluster.settles()["members"][0]["node"], "cache-4");

        spread.argument("maxMembersPerNode", 1).apply();
        cluster.stalls("AwaitingApproval");

        for used in [&pool, &spread] {
            assert_says(&used.delete().stalls("InUse"), "these do: default/single.");
        }
        assert_eq!(records(bed).len(), 2);
        cluster.delete().goes();
        pool.goes();
        spread.goes();
        assert_eq!(records(bed).len(), 0);
    });
}
