//! Finding and importing our own cluster after the state was lost, and reading it from another module.

use std::fs;

use rediskube_acceptance::{Cache, Cli, Endpoint, Outcome, Root, Testbed, eventually, scenario};
use serde_json::{Value, json};

use crate::{with_sentinels, zone_safe};

#[test]
#[ignore = "in the long set: cargo xtask test --ignored"]
fn every_way_of_importing_a_cluster_gives_an_empty_plan() {
    every_way_of_importing(zone_safe);
}

#[test]
#[ignore = "in the long set: cargo xtask test --ignored"]
fn every_way_of_importing_sentinels_gives_an_empty_plan() {
    every_way_of_importing(with_sentinels);
}

fn every_way_of_importing(new: fn(&Testbed, Cli) -> Cache) {
    scenario("three-zones").run(|bed| {
        let configured = |cli| {
            let mut cache = new(bed, cli);
            cache
                .set("config", r#"{ hz = "20" }"#)
                .set("resources", r#"{ cpu = "0.2" }"#)
                .set("version", r#""7.2.11""#);
            cache
        };
        let original = configured(Cli::Terraform);
        original.converge();
        let before = original.incarnations();
        let block = |key: &str| format!("import {{\n to = {}\n {key}\n}}", Cache::ADDRESS);
        let by_id = block(r#"id = "default/sessions""#);

        for cli in Cli::BOTH {
            let by_command = configured(cli);
            by_command
                .root
                .run(&["import", Cache::ADDRESS, "default/session"])
                .fails()
                .says("These exist: default/sessions");
            by_command
                .root
                .run(&["import", Cache::ADDRESS, "sessions"])
                .fails()
                .says("NAMESPACE/NAME");
            by_command
                .root
                .run(&["import", Cache::ADDRESS, "default/sessions"])
                .succeeds();
            by_command.plan().is_empty_plan();
            configured(cli)
                .beside(&by_id)
                .converge_saying("1 imported, 0 added, 0 changed");

            let generated = bed.root(cli, &format!("provider \"rediskube\" {{}}\n{by_id}"));
            generated
                .run(&["plan", "-generate-config-out=generated.tf"])
                .succeeds();
            generated
                .apply()
                .succeeds()
                .says("1 imported, 0 added, 0 changed");
            generated.plan().is_empty_plan();

            let reader = bed.root(
                cli,
                r#"
                data "rediskube_cluster" "it" { name = "sessions" }
                output "it" { value = data.rediskube_cluster.it }"#,
            );
            reader.apply().succeeds();
            let it = reader.output("it");
            assert_eq!(
                (&it["survives"], &it["members"], &it["host"]),
                (
                    &"zone".into(),
                    &original.state()["members"],
                    &original.state()["host"]
                )
            );
        }
        let by_identity = block(r#"identity = { namespace = "default", name = "sessions" }"#);
        configured(Cli::Terraform)
            .beside(&by_identity)
            .converge_saying("1 imported, 0 added, 0 changed");
        let queried = bed.root(Cli::Terraform, r#"provider "rediskube" {}"#);
        query(&queried, &[("it", "")], &["-generate-config-out=found.tf"]).succeeds();
        queried
            .apply()
            .succeeds()
            .says("1 imported, 0 added, 0 changed");
        queried.plan().is_empty_plan();
        assert_eq!(original.restarted_since(&before), [""; 0]);
        bed.provider(&["status", "default/nothing", "--check"])
            .exits(2)
            .says("there are: default/sessions");
    });
}

const OUR_PASSWORD: &str = "ours-Tr0ub4dor";
const THEIR_PASSWORD: &str = "theirs-Tr0ub4dor";

#[test]
fn a_query_finds_what_can_be_imported_and_generates_its_configuration() {
    scenario("one-node").run(|bed| {
        start_what_others_made(bed);
        let mut ours = bed.cache(Cli::Terraform, "sessions");
        let auth = format!("{{ password_wo = {OUR_PASSWORD:?}, password_wo_version = 1 }}");
        ours.set("mode", r#""standalone""#)
            .set("auth", auth)
            .set("config", r#"{ hz = "20" }"#)
            // With null for the empty string, the pod would have another revision.
            .set("tolerations", r#"[{ key = "spot", value = "" }]"#);
        ours.apply().succeeds();
        let before = ours.incarnations();
        store_other_records(bed);
        bed.wait_ready("solo-0");
        let theirs = Endpoint::new(bed.pod_address("solo-0")).password(THEIR_PASSWORD);
        eventually("the other server", || theirs.connect());
        let their_pod = bed.pod("solo-0")["metadata"]["uid"].take();

        let root = bed.root(Cli::Terraform, r#"provider "rediskube" {}"#);
        each_block_gets_what_it_asks_for(&root);

        // No ConfigMap may be listed outside the namespace default from here on.
        bed.keep_the_apply_role_to_default();
        query(&root, &[("it", r#"config { namespace = "locked" }"#)], &[])
            .fails()
            .says("Cannot search the namespace locked")
            .says("Grant this rule");
        query(&root, &[("it", "")], &["-generate-config-out=generated.tf"])
            .succeeds()
            .says("default/sessions is managed by Terraform (Redis")
            .says("default/solo can be taken over (plain manifests, Redis 7.2.11, standalone, survives nothing)")
            .says("default/down (plain manifests) cannot be taken over as it is")
            .says("default/damaged is left out")
            .says("leaves out 1 cluster that the controller owns")
            .says("namespaces could not be searched")
            .says("locked")
            .never_says("Tr0ub4dor");
        root.apply()
            .succeeds()
            .says("2 imported, 0 added, 0 changed, 0 destroyed")
            .says("is only observed");
        root.plan().is_empty_plan();
        for file in ["generated.tf", "terraform.tfstate"] {
            let text = fs::read_to_string(root.folder().join(file)).unwrap();
            assert!(text.contains("solo") && !text.contains("Tr0ub4dor"), "{text}");
        }
        assert_eq!(ours.restarted_since(&before), [""; 0]);
        assert_eq!(bed.pod("solo-0")["metadata"]["uid"], their_pod);

        bed.provider(&["discover"])
            .exits(2)
            .says(r#"id = "default/solo""#)
            .says("cannot search the namespace locked")
            .never_says("damaged");
    });
}

/// Runs `list` blocks, each given by its name and what it has beside `provider`.
fn query(root: &Root, blocks: &[(&str, &str)], flags: &[&str]) -> Outcome {
    let block = |(name, body): &(&str, &str)| {
        format!("list \"rediskube_cluster\" \"{name}\" {{\nprovider = rediskube\n{body}\n}}\n")
    };
    let text: String = blocks.iter().map(block).collect();
    root.write_file("main.tfquery.hcl", &text)
        .run(&[&["query"], flags].concat())
}

fn each_block_gets_what_it_asks_for(root: &Root) {
    let blocks = [
        ("all", "include_resource = true"),
        ("first", "limit = 1"),
        ("ours", r#"config { managed_by = "terraform" }"#),
        ("manifests", r#"config { managed_by = "controller" }"#),
        ("theirs", r#"config { managed_by = "other" }"#),
        ("misspelt", r#"config { namespace = "defualt" }"#),
    ];
    let outcome = query(root, &blocks, &["-json"]);
    outcome
        .succeeds()
        .says("The list shows only 1 of 2 results")
        .says("The namespace defualt does not exist")
        .never_says("could not be searched")
        .never_says("Tr0ub4dor");
    let lines = outcome.stdout.lines();
    let events = lines.map(|line| serde_json::from_str::<Value>(line).unwrap());
    let results = Vec::from_iter(events.map(|mut it| it["list_resource_found"].take()));
    let of = |block: &str| {
        let address = format!("list.rediskube_cluster.{block}");
        Vec::from_iter(results.iter().filter(|it| it["address"] == address))
    };
    let names = blocks
        .map(|(block, _)| Vec::from_iter(of(block).into_iter().map(|it| &it["identity"]["name"])));
    assert_eq!(
        json!(names),
        json!([
            ["sessions", "solo"],
            ["sessions"],
            ["sessions"],
            ["manifest"],
            ["solo"],
            []
        ])
    );
    let (ours, theirs) = (
        &of("all")[0]["resource_object"],
        &of("all")[1]["resource_object"],
    );
    assert_eq!(ours["host"], "sessions.default.svc.cluster.local");
    assert_eq!(ours["members"].as_array().unwrap().len(), 1);
    assert_eq!(theirs["maker"], "plain manifests");

    query(root, &[("it", r#"config { namespace = "a/b" }"#)], &[])
        .fails()
        .says("Invalid namespace");
}

/// A server that runs, and two that no node takes.
fn start_what_others_made(bed: &Testbed) {
    let server = |namespace: &str, name: &str, node_selector: Value| {
        let labels = json!({"app": name});
        let container = json!({"name": "redis", "image": "redis:7.2.11", "args": ["--requirepass", THEIR_PASSWORD], "ports": [{"containerPort": 6379}]});
        json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"namespace": namespace, "name": name},
            "spec": {"selector": {"matchLabels": labels}, "serviceName": name,
                "template": {"metadata": {"labels": labels}, "spec": {"containers": [container], "nodeSelector": node_selector}}}})
    };
    let items = [
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "locked"}}),
        server("default", "solo", json!({})),
        server("default", "down", json!({"no": "where"})),
        server("locked", "hidden", json!({"no": "where"})),
    ];
    bed.apply(&json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string());
}

/// One that is damaged, one that a manifest owns, and a copy that someone has kept of ours.
fn store_other_records(bed: &Testbed) {
    let stored = bed.get("configmap sessions-record");
    let text = stored["data"]["record.json"].as_str().unwrap();
    let mut owned: Value = serde_json::from_str(&text.replace("sessions", "manifest")).unwrap();
    owned["owner"] = json!({"kind": "controller", "name": "manifest"});
    let config_map = |name: &str, cluster: &str, text: &str| {
        let labels = stored["metadata"]["labels"].to_string();
        let labels: Value = serde_json::from_str(&labels.replace("sessions", cluster)).unwrap();
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "labels": labels}, "data": {"record.json": text}})
    };
    let items = [
        config_map("damaged-record", "damaged", "{"),
        config_map("manifest-record", "manifest", &owned.to_string()),
        config_map("sessions-record-copy", "sessions", text),
    ];
    bed.apply(&json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string());
}
