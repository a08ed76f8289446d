//! From nothing to a cluster that survives a zone, and back.

use std::collections::BTreeSet;

use rediskube_acceptance::{Cache, Cli, Endpoint, Testbed, scenario};
use serde_json::{Value, json};

use crate::zone_safe;

const KINDS: &str = "statefulsets,pods,services,configmaps,secrets,pdb,leases";

fn object_names(bed: &Testbed) -> BTreeSet<String> {
    bed.list(KINDS)
        .iter()
        .map(|object| format!("{} {}", object["kind"], object["metadata"]["name"]))
        .collect()
}

fn marks(bed: &Testbed) -> Vec<Value> {
    bed.list("nodes")
        .iter()
        .map(|node| json!([node["metadata"]["labels"], node["spec"]["taints"]]))
        .collect()
}

fn the_example_survives_each_zone(cli: Cli, zones: &[&str]) {
    scenario("three-zones").run(|bed| {
        bed.kubectl(&[
            "label",
            "namespace",
            "default",
            "pod-security.kubernetes.io/enforce=restricted",
        ])
        .succeeds();
        bed.kubectl(&["taint", "node", "cache-1", "theirs=1:PreferNoSchedule"])
            .succeeds();
        bed.kubectl(&["create", "configmap", "sessions-theirs"])
            .succeeds();
        bed.kubectl(&[
            "label",
            "configmap",
            "sessions-theirs",
            "rediskube.io/cluster=sessions",
            "app.kubernetes.io/managed-by=rediskube",
        ])
        .succeeds();
        let (objects_before, marks_before) = (object_names(bed), marks(bed));

        let root = bed.example(cli, "three-zones");
        let plan = root.plan();
        plan.has_changes()
            .says("Plan for default/sessions: survives = \"zone\"");
        assert_eq!(object_names(bed), objects_before, "a plan creates nothing");
        root.apply().succeeds();

        let state = root.resource("rediskube_cluster.sessions");
        assert_eq!(
            (&state["survives"], &state["findings"]),
            (&json!("zone"), &json!([]))
        );
        let members = state["members"].as_array().unwrap();
        assert_eq!(members.len(), 6);
        for member in members {
            let (name, node) = (
                member["name"].as_str().unwrap(),
                member["node"].as_str().unwrap(),
            );
            assert_eq!(bed.pod(&format!("{name}-0"))["spec"]["nodeName"], node);
            let is_planned = plan.stdout.lines().any(|line| {
                line.contains(node) && line.contains(name.trim_start_matches("sessions-"))
            });
            assert!(is_planned, "{name} is on {node}, and the plan was {plan:?}");
        }
        let password = bed.secret(state["secret_name"].as_str().unwrap(), "password");
        assert!(!root.show().to_string().contains(&password));
        let endpoint = Endpoint::new(state["host"].as_str().unwrap()).password(&password);
        endpoint
            .check_cluster()
            .succeeds()
            .says("All 16384 slots covered");
        Endpoint::new(state["host"].as_str().unwrap())
            .cli(&["GET", "a"])
            .fails()
            .says("NOAUTH");
        root.plan().is_empty_plan();

        let mut observer = bed.cache(cli, "sessions");
        observer.root = root.clone();
        let writer = || observer.writer_through(endpoint.clone());
        for zone in zones {
            let written = writer().stop();
            observer.settle();
            let nodes = bed.nodes_in_zone(zone);
            bed.stop_nodes(&nodes);
            written.is_all_there();
            let during = writer().stop();
            root.plan().has_changes();
            bed.start_nodes(&nodes);
            observer.heals();
            during.is_all_there();
        }

        root.destroy().succeeds();
        assert_eq!(object_names(bed), objects_before);
        assert_eq!(marks(bed), marks_before);
        assert_eq!(bed.list("pvc").len(), 6, "volumes outlive a destroy");
    });
}

#[test]
fn terraform_builds_a_cluster_that_survives_each_zone() {
    the_example_survives_each_zone(Cli::Terraform, &["eastus-1", "eastus-2", "eastus-3"]);
}

#[test]
#[ignore = "in the long set: cargo xtask test --ignored"]
fn tofu_builds_a_cluster_that_survives_each_zone() {
    the_example_survives_each_zone(Cli::Tofu, &["eastus-3", "eastus-1", "eastus-2"]);
}

#[test]
fn one_zone_is_refused_unless_best_effort() {
    scenario("one-zone").run(|bed| {
        for cli in Cli::BOTH {
            let before = object_names(bed);
            let root = bed.example(cli, "three-zones");
            root.apply()
                .fails()
                .says("sessions cannot survive the loss of a zone")
                .says("eastus-1");
            assert_eq!(object_names(bed), before, "a refusal creates nothing");

            let example = std::fs::read_to_string(root.folder().join("main.tf")).unwrap();
            root.write_file(
                "main.tf",
                &example.replace("= \"zone\"", "= \"best_effort\""),
            );
            root.apply().succeeds();
            assert_eq!(
                root.resource("rediskube_cluster.sessions")["survives"],
                "node"
            );
            root.plan().is_empty_plan();
            root.destroy().succeeds();
        }
    });
}

#[test]
#[ignore = "in the long set: cargo xtask test --ignored"]
fn a_name_is_enough_on_one_node() {
    scenario("one-node").run(|bed| {
        for cli in Cli::BOTH {
            let cache = bed.cache(cli, cli.program());
            cache.converge();
            assert_eq!(cache.state()["survives"], "nothing");
            cache.writer().stop().is_all_there();
            cache.root.destroy().succeeds();
        }
    });
}

fn fails_and_keeps_nothing_in_state(cache: &Cache, words: &str) {
    cache
        .apply()
        .fails()
        .says(words)
        .says("Apply again to go on from here");
    assert!(cache.root.show()["values"]["root_module"]["resources"].is_null());
}

#[test]
fn a_failed_create_quotes_the_reason_and_is_resumed() {
    scenario("three-zones").run(|bed| {
        let mut cache = zone_safe(bed, Cli::Terraform);
        cache
            .set("resources", r#"{ memory = "20Gi" }"#)
            .plan()
            .fails()
            .says("20Gi")
            .says("resources.memory");
        cache.unset("resources");

        cache.set("version", r#""8.0.999""#);
        fails_and_keeps_nothing_in_state(&cache, "cannot pull its image");
        cache
            .unset("version")
            .set("config", r#"{ loadmodule = "/nowhere.so" }"#);
        fails_and_keeps_nothing_in_state(&cache, "Can't load module from /nowhere.so");
        let claims = || {
            bed.list("pvc")
                .iter()
                .map(|claim| claim["metadata"]["uid"].clone())
                .collect::<Vec<_>>()
        };
        let kept = claims();
        cache.unset("config").converge();
        assert_eq!(claims(), kept);

        zone_safe(bed, Cli::Tofu)
            .apply()
            .fails()
            .says("It exists already")
            .says("default/sessions");
        cache.plan().is_empty_plan();
    });
}

#[test]
#[ignore = "in the long set: cargo xtask test --ignored"]
fn a_pod_that_finds_no_node_quotes_the_scheduler() {
    scenario("one-node").run(|bed| {
        let mut cache = bed.cache(Cli::Tofu, "tiny");
        cache.set("shards", 1).set("replicas_per_shard", 0);
        // Admission narrows the pod in a way that placement does not see.
        bed.apply("{apiVersion: v1, kind: LimitRange, metadata: {name: gpu}, spec: {limits: [{type: Container, default: {example.com/gpu: '1'}}]}}");
        fails_and_keeps_nothing_in_state(&cache, "Insufficient example.com/gpu");
        bed.kubectl(&["delete", "limitrange", "gpu"]).succeeds();
        cache.converge();
    });
}

#[test]
#[ignore = "in the long set: cargo xtask test --ignored"]
fn the_oldest_kubernetes_runs_a_cluster() {
    scenario("three-zones").oldest_kubernetes().run(|bed| {
        assert_eq!(bed.read("/version").unwrap()["minor"], "29");
        let mut cache = zone_safe(bed, Cli::Terraform);
        cache
            .apply()
            .succeeds()
            .never_says("oldest that is supported");
        an_autoscaler_could_move_every_pod(&cache);
        let budget = bed.get("pdb sessions-0");
        assert_eq!(budget["spec"]["unhealthyPodEvictionPolicy"], "AlwaysAllow");
        let writer = cache.writer();
        // It cannot resize a pod.
        let before = cache.incarnations();
        cache.set("resources", r#"{ memory = "300Mi" }"#);
        cache.set("shards", 5).converge();
        assert_eq!(cache.restarted_since(&before).len(), 6);
        writer.stop().is_all_there();
        cache.root.destroy().succeeds();
    });
}

fn an_autoscaler_could_move_every_pod(cache: &Cache) {
    for (member, pod) in cache.pods() {
        let affinity = &pod["spec"]["affinity"]["nodeAffinity"];
        let required = affinity["requiredDuringSchedulingIgnoredDuringExecution"].to_string();
        let node = cache.node_of(&member);
        assert!(
            required.contains("zone") && !required.contains(&node),
            "{required}"
        );
        assert!(
            affinity.to_string().contains(&node),
            "{member} is not on its planned node"
        );
    }
}
