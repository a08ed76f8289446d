//! Mounted files and DNS answers that are as late as on real nodes.

use std::time::Duration;

use rediskube_acceptance::{Cache, Cli, scenario, wait_until};
use serde_json::json;

use crate::with_sentinels;

const MASTER: &str = "sessions.default";

#[test]
fn late_files_and_cached_names_cost_no_write() {
    scenario("three-zones").run(|bed| {
        let mut cache = with_sentinels(bed, Cli::Terraform);
        cache.set("replicas_per_shard", 1).converge();
        a_primary_hands_over_to_a_replica_with_a_new_address(&cache);
        an_apply_ends_when_every_pod_knows_a_new_member(&mut cache);
        a_lost_dns_question_does_not_suspend_failovers(&cache);
    });
}

fn a_primary_hands_over_to_a_replica_with_a_new_address(cache: &Cache) {
    let (bed, writer) = (cache.bed, cache.writer());
    bed.cache_dns(Duration::from_secs(30));
    bed.delete_pod(&cache.pod_name("0-1"));
    bed.wait_ready(&cache.pod_name("0-1"));
    let sees_it = |sentinel: &&str| {
        let replicas = cache.run(sentinel, &["SENTINEL", "REPLICAS", MASTER]);
        replicas.contains("flags\nslave\n")
    };
    let sentinels = ["sentinel-0", "sentinel-1", "sentinel-2"];
    assert!(sentinels.into_iter().filter(sees_it).count() >= 2);

    bed.delete_pod(&cache.pod_name("0-0"));
    assert!(cache.leads("0-1"));
    bed.cache_dns(Duration::from_secs(1));
    cache.heals();
    writer.stop().is_all_there();
}

fn an_apply_ends_when_every_pod_knows_a_new_member(cache: &mut Cache) {
    // With the role of release 0.1.0, the provider cannot hasten the kubelets.
    let mut role = cache.bed.get("clusterrole rediskube-apply");
    let mut rules = role["rules"].as_array_mut().unwrap().iter_mut();
    let for_pods = rules.find(|rule| rule["resources"][0] == "pods").unwrap();
    for_pods["verbs"] = json!(["get", "list", "create", "delete"]);
    cache.bed.apply(&role.to_string());
    cache.bed.lag_mounts(Duration::from_secs(40));
    cache.set("replicas_per_shard", 2).apply().succeeds();
    for member in cache.pods().keys() {
        let list = (cache.bed).sh(&cache.pod_name(member), "cat /rediskube/scripts/members");
        list.says("sessions-0-2");
    }
}

/// As when one of the DNS servers was in a zone that is lost.
fn a_lost_dns_question_does_not_suspend_failovers(cache: &Cache) {
    let primary = cache.primaries().remove(0);
    cache.bed.drop_dns_questions(4);
    cache.bed.stop_nodes(&[cache.node_of(&primary)]);
    let others = ["0-0", "0-1", "0-2"]
        .into_iter()
        .filter(|it| *it != primary);
    wait_until("a failover", || others.clone().any(|it| cache.leads(it)));
    let sentinels = cache
        .pods()
        .into_keys()
        .filter(|it| it.starts_with("sentinel"));
    for sentinel in sentinels.filter(|it| cache.node_of(it) != cache.node_of(&primary)) {
        let log = cache.bed.kubectl(&["logs", &cache.pod_name(&sentinel)]);
        log.says("+switch-master").never_says("+tilt");
    }
}
