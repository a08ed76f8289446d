//! The reference's examples and schema, and the data sources.

use std::fs;

use rediskube_acceptance::{Cli, Root, Testbed, paths};
use serde_json::{Value, json};

use crate::{kubectl, on_three_zones};

#[test]
fn the_reference_is_true_and_data_sources_answer() {
    on_three_zones(|bed| {
        for cli in Cli::BOTH {
            let root = bed.example(cli, "reference");
            root.plan().has_changes();
            if cli == Cli::Terraform {
                published_schema(&root);
                actions_plan(bed);
                root.run(&["query"])
                    .succeeds()
                    .says("list.rediskube_cluster.to_take_over")
                    .says("returned 0 results");
            }
            // The bare control plane runs no cluster.
            let targets = [
                "-target=data.rediskube_capacity.cache",
                "-target=data.rediskube_placement.four_shards",
            ];
            root.run(&[&["apply", "-auto-approve"][..], &targets].concat())
                .succeeds();
            assert_eq!(
                root.output("seats_by_zone"),
                json!({"eastus-1": 4, "eastus-2": 4, "eastus-3": 4})
            );
            assert!(root.output("remedies").to_string().contains("shards"));
            from_another_state(bed, cli);
            root.destroy().succeeds();
        }
        cannot_answer(bed);
    });
}

fn published_schema(root: &Root) {
    let published = fs::read(paths::workspace().join("schemas/provider.json")).unwrap();
    let served = root
        .run(&["providers", "schema", "-json"])
        .succeeds()
        .json();
    let served = &served["provider_schemas"]["terraform.local/rediskube/rediskube"];
    assert_eq!(
        served,
        &serde_json::from_slice::<Value>(&published).unwrap()
    );
}

/// OpenTofu cannot read an `action` block, so their examples are a root of their own.
fn actions_plan(bed: &Testbed) {
    let example = |name: &str| {
        let file = format!("examples/reference/actions/action.{name}.tf");
        fs::read_to_string(paths::workspace().join(file)).unwrap()
    };
    let examples = ["backup", "failover", "restart"].map(example).concat();
    let root = bed.root(Cli::Terraform, &examples);
    let invoke = ["-invoke=action.rediskube_failover.sessions"];
    root.run(&[&["apply", "-auto-approve"][..], &invoke].concat())
        .fails()
        .says("1 to invoke")
        .says("There is no such cluster");
    root.write(&examples.replace("shard = 0", r#"timeout = "soon""#));
    root.run(&["validate"]).fails().says("Invalid timeout");
}

/// The pool and its taint exist, and are known here by name alone.
fn from_another_state(bed: &Testbed, cli: Cli) {
    let root = bed.root(
        cli,
        r#"
        data "rediskube_capacity" "untolerated" {
          node_pool = "cache"
        }
        data "rediskube_placement" "fits" {
          name        = "fits"
          node_pool   = "cache"
          survive     = "zone"
          tolerations = [{ key = "dedicated", operator = "Exists" }]
        }"#,
    );
    root.apply().succeeds();
    let capacity = root.resource("data.rediskube_capacity.untolerated");
    assert_eq!(capacity["seats"], 0);
    assert!(
        capacity["nodes"][0]["blocked_by"]
            .to_string()
            .contains("dedicated=cache:NoSchedule")
    );
    let placement = root.resource("data.rediskube_placement.fits");
    assert_eq!(
        (&placement["feasible"], &placement["survives"]),
        (&json!(true), &json!("zone"))
    );
    let members = placement["members"].as_array().unwrap();
    assert_eq!(members.len(), 6);
    assert!(
        members
            .iter()
            .all(|member| member["node"].as_str().unwrap().starts_with("cache-"))
    );
}

fn cannot_answer(bed: &Testbed) {
    let root = bed.root(
        Cli::Terraform,
        r#"data "rediskube_capacity" "c" { node_pool = "cash" }"#,
    );
    root.plan().fails().says("Invalid node_pool").says("cash");

    kubectl(bed, "create serviceaccount nobody");
    root.write(r#"data "rediskube_capacity" "c" {}"#);
    root.with_env("KUBE_TOKEN", kubectl(bed, "create token nobody"))
        .plan()
        .fails()
        .says("nodes")
        .says("list");

    root.write_file(
        "provider.tf",
        r#"
        resource "terraform_data" "host" { input = "https://127.0.0.1:1" }
        provider "rediskube" { host = terraform_data.host.output }"#,
    );
    root.plan().fails().says("not known yet").says("depends_on");
}
