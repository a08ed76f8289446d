//! The shapes of the two Bitnami charts.

use std::process::Command;

use rediskube_acceptance::{Cli, Endpoint, Testbed, Writer, paths, run, scenario};
use serde_json::json;

use crate::fixture::*;
use crate::imported::Imported;

fn helm(bed: &Testbed, args: &[&str]) -> rediskube_acceptance::Outcome {
    run(Command::new("helm").args(args).env("HOME", bed.folder()))
}

#[test]
fn a_helm_release_with_a_shard_in_one_zone_ends_up_surviving_a_zone() {
    scenario("three-zones").run(|bed| {
        bed.grant_takeover_role();
        const NAME: &str = "shop-redis-cluster";
        let chart = paths::workspace().join("acceptance/suite/tests/takeover/chart");
        helm(bed, &["install", "shop", chart.to_str().unwrap(), "--set-string", &format!("password={PASSWORD}")]).succeeds();
        let zone = |pod: &String| {
            let node = bed.wait_ready(pod)["spec"]["nodeName"].take();
            bed.read(&format!("/api/v1/nodes/{}", node.as_str().unwrap())).unwrap()["metadata"]["labels"]["topology.kubernetes.io/zone"].to_string()
        };
        let mut pods = numbered(NAME, 6);
        pods.sort_by_cached_key(zone);
        let together = pods.windows(2).position(|pair| zone(&pair[0]) == zone(&pair[1])).unwrap();
        pods.rotate_left(together);
        let pairs: Vec<(&str, &str)> = pods.chunks(2).map(|pair| (&*pair[0], &*pair[1])).collect();
        let at = |pod: &str| Endpoint::new(bed.pod_address(pod)).password(PASSWORD);
        form_cluster(bed, &pairs, at);
        for pod in &pods {
            tell(&at(pod), &["ACL", "SETUSER", "reports", "on", ">by-hand", "~*", "+@read", "+@connection"]);
        }
        let seed = Endpoint::new(host(NAME)).password(PASSWORD);
        let writer = cluster_writer(seed.clone());

        let listing = bed.provider(&["discover"]);
        listing.succeeds().says(&format!("default/{NAME} Bitnami chart cluster Redis 7.2.11 6")).never_says(" zone ");
        listing.says(&format!("id = \"default/{NAME}\""));
        let imported = Imported::new(bed, Cli::Terraform, NAME, &["is only observed", "hold the same data, and are all"]);
        let state = imported.state();
        assert_ne!(state["survives"], "zone");
        assert_eq!(
            json!([state["version"], state["image"], state["config"], state["resources"]["memory"], state["storage"]["size"], state["auth"]["secret_name"], state["node_selector"]]),
            json!(["7.2.11", null, {"maxmemory-policy": "allkeys-lru"}, "192Mi", "2Gi", NAME, {"role": "cache"}])
        );
        imported.set("shards", "5");
        imported.go("replicate").fails().says("the original workload has 3 shards");
        imported.set("shards", "3");
        imported.release("replicate", &format!("NetworkPolicy {NAME} would keep the original servers and the new members apart"));
        imported.go("replicate").succeeds().says("add as replicas of the original primaries");
        imported.root.plan().is_empty_plan();
        assert!(pairs.iter().all(|(primary, _)| ask(&at(primary), &["INFO"]).contains("connected_slaves:3")));

        imported.complete("zone").says("delete secret -l owner=helm,name=shop");
        helm(bed, &["status", "shop"]).fails().says("not found");
        writer.stop().is_all_there();
        seed.check_cluster().succeeds();
        seed.user("reports").password("by-hand").cli(&["DBSIZE"]).succeeds();
    });
}

#[test]
fn pods_with_a_sentinel_each_are_taken_over_though_one_cannot_pull_its_image() {
    scenario("three-zones").run(|bed| {
        bed.grant_takeover_role();
        let selector = json!({"app.kubernetes.io/name": "redis", "app.kubernetes.io/instance": "shop"});
        let labels = with(&with(&selector, "helm.sh/chart", "redis-1.0.0"), "app.kubernetes.io/component", "node");
        let own_name = format!("$(hostname).{}", host("shop-redis-headless"));
        let logins = "requirepass \"$REDIS_PASSWORD\"";
        let containers = [
            server("redis", ("redis", 6379), &format!("{logins}\nmasterauth \"$REDIS_PASSWORD\"\nappendonly yes\nreplica-announce-ip {own_name}\nrename-command FLUSHALL \"\"")),
            server("sentinel", ("redis-sentinel", 26379), &format!("{logins}\nsentinel resolve-hostnames yes\nsentinel announce-hostnames yes\nsentinel announce-ip {own_name}")),
        ]
        .map(|container| with_password(container, "REDIS_PASSWORD", "shop-redis", "redis-password"));
        let mut nodes = with_claims(workload("StatefulSet", "shop-redis-node", 3, &labels, &containers), "redis-data");
        nodes["spec"]["serviceName"] = json!("shop-redis-headless");
        let ports = [("redis", 6379), ("redis-sentinel", 26379)];
        create(bed, None, [secret("shop-redis", json!({"redis-password": PASSWORD})), service("shop-redis", &selector, &ports), headless(service("shop-redis-headless", &selector, &ports)), nodes.clone()]);
        let pods = numbered("shop-redis-node", 3);
        let name = |pod: &str| host(&format!("{pod}.shop-redis-headless"));
        let at = |pod: &String| Endpoint::new(name(pod)).password(PASSWORD);
        for replica in &pods[1..] {
            tell(&at(replica), &["REPLICAOF", &name(&pods[0]), "6379"]);
            await_sync(&at(replica));
        }
        let sentinels: Vec<_> = pods.iter().map(|pod| at(pod).port(26379)).collect();
        monitor(&sentinels, "mymaster", &name(&pods[0]), 2);
        for index in 0..2 {
            nodes["spec"]["template"]["spec"]["containers"][index]["image"] = json!("bitnami/redis:withdrawn");
        }
        create(bed, None, [nodes]);
        bed.delete_pod(&pods[2]);
        bed.wait_for_pod(&pods[2], "a failed pull", |pod| pod["status"].to_string().contains("ImagePull"));
        let sentinel = Endpoint::new(host("shop-redis")).port(26379).password(PASSWORD);
        let writer = Writer::start(move || Ok(Box::new(sentinel.connect_primary("mymaster")?)));

        let imported = Imported::new(bed, Cli::Tofu, &pods[1], &["default/shop-redis is only observed", "shop-redis-node-2 cannot pull its image"]);
        imported.go("replicate").succeeds();
        imported.root.plan().is_empty_plan();
        // Ours find their way back with no apply, and are never the ones promoted.
        bed.delete_pod("shop-redis-0-0-0");
        await_sync(&Endpoint::new(host("shop-redis-0-0-0.shop-redis-members")).password(PASSWORD));
        assert!(ask(&Endpoint::new(host("shop-redis-0-0-0.shop-redis-members")).password(PASSWORD), &["INFO"]).contains("slave_priority:0"));

        imported.complete("zone").says("the headless Service shop-redis-headless will name only the sentinels");
        assert_eq!(imported.state()["master_name"], "mymaster");
        writer.stop().is_all_there();
    });
}
