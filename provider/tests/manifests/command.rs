//! The command `manifests`, with no Kubernetes.

use std::process::Command;

use clap::Parser;
use rediskube_acceptance::{Outcome, run};
use serde_json::Value;
use terraform_provider_rediskube::controller::settings::Settings;

use crate::{cluster_schema, documents, schema_in};

#[derive(Parser)]
pub struct Flags {
    #[command(flatten)]
    pub settings: Settings,
}

pub fn manifests(flags: &[&str]) -> Outcome {
    let program = env!("CARGO_BIN_EXE_terraform-provider-rediskube");
    run(Command::new(program).arg("manifests").args(flags))
}

fn printed(flags: &[&str]) -> Vec<Value> {
    documents(&manifests(flags).succeeds().stdout)
}

/// Every field below `schema`, with its description.
fn descriptions(path: &str, schema: &Value) -> Vec<(String, String)> {
    let element = schema.get("items").or(schema.get("additionalProperties"));
    let mut all = element.map_or_else(Vec::new, |it| descriptions(path, it));
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let path = format!("{path}.{name}");
        all.extend(descriptions(&path, field));
        all.push((path, field["description"].as_str().unwrap_or("").into()));
    }
    all
}

#[test]
fn crds_prints_the_definitions_and_nothing_else() {
    let (mut all, only) = (printed(&[]), printed(&["--crds"]));
    assert!(!only.is_empty() && all.len() > only.len());
    all.retain(|it| it["kind"] == "CustomResourceDefinition");
    assert!(only == all);
}

#[test]
fn every_field_is_described() {
    for definition in printed(&["--crds"]) {
        let kind = definition["spec"]["names"]["kind"].as_str().unwrap();
        let mut fields = descriptions(kind, schema_in(&definition));
        assert!(fields.len() > 10);
        fields.retain(|(_, text)| text.is_empty());
        assert_eq!(fields, []);
    }
}

#[test]
fn no_description_of_a_cluster_has_terraforms_names() {
    for (path, text) in descriptions("", &cluster_schema()) {
        // Values are spelled alike everywhere.
        let values = [
            "best_effort",
            "redis_exporter",
            "load_balancer",
            "tls_route",
            "node_port",
        ];
        let text = (values.iter()).fold(text.to_owned(), |text, it| text.replace(it, ""));
        for foreign in ["_", "`passwordWo`", "replaces the cluster"] {
            assert!(!text.contains(foreign), "{path}: {text}");
        }
    }
}

#[test]
fn the_deployment_gets_the_image_and_the_settings() {
    let settings = |flags: &[&str]| format!("{:?}", Flags::parse_from(flags).settings);
    let changed = [
        "--namespace=a",
        "--namespace=b",
        "--no-catalog",
        "--catalog-namespace=pools",
        "--poll-interval=1h30m",
        "--repair-after=7s",
        "--replace-after=11m",
        "--max-down-percent=0",
    ];
    for flags in [&[][..], &changed] {
        let objects = printed(&[&["--image=example.com/ours:1"], flags].concat());
        let deployment = objects.iter().find(|it| it["kind"] == "Deployment");
        let container = &deployment.unwrap()["spec"]["template"]["spec"]["containers"][0];
        assert_eq!(container["image"], "example.com/ours:1");
        let args = container["args"].as_array().unwrap().iter();
        let args = Vec::from_iter(args.filter_map(Value::as_str));
        assert_eq!(args[0], "controller");
        assert_eq!(
            settings(&args),
            settings(&[&["controller"], flags].concat())
        );
    }
}

#[test]
fn bad_flags_are_refused_before_anything_is_printed() {
    for (flags, reason) in [
        (&["--image", ""][..], "must be an image"),
        (&["--image", " "], "must be an image"),
        (&["--image", "rediskube:1\n"], "must be an image"),
        (&["--roles-for", "account"], "must be NAMESPACE/NAME"),
        (&["--roles-for", "system/"], "--roles-for"),
        (&["--roles-for", "System/account"], "--roles-for"),
        (&["--roles-for", "a/b", "--crds"], "cannot be used with"),
        (&["--roles-for", "a/b", "--image=c"], "cannot be used with"),
    ] {
        let outcome = manifests(flags);
        assert_eq!(outcome.exits(2).says(reason).stdout, "");
    }
}

#[test]
fn a_catalog_beside_tenants_is_warned_of() {
    manifests(&[])
        .succeeds()
        .says("Warning: whoever may write ConfigMaps");
    for flag in [
        "--no-catalog",
        "--namespace=shop",
        "--catalog-namespace=rediskube-system",
    ] {
        manifests(&[flag]).succeeds().never_says("Warning: whoever");
    }
}
