//! What the API server makes of a cluster's arguments.

use rediskube_acceptance::{Outcome, Testbed};
use rediskube_model::cluster::ClusterSpec;
use serde_json::{Value, json};
use terraform_provider_rediskube::controller::RedisCluster;
use terraform_provider_rediskube::controller::api::Managed;
use terraform_provider_rediskube::controller::api::naming::{camel_case, unless_null};
use terraform_provider_rediskube::typed::{choices, json_schema};

use crate::installation::set_status;
use crate::send;

/// Arguments that a manifest has not. They are listed here too, so that no other goes missing.
const LEFT_OUT: [&str; 4] = ["name", "namespace", "auto_repair", "password_wo"];

/// A value with every field of the model's schema, and with no default.
fn sample(field: &Value, spell: fn(&str) -> String) -> Value {
    let schema = unless_null(field);
    if let Some(choice) = (choices(schema).iter()).find(|it| field["default"] != **it) {
        return json!(choice);
    }
    if let Some(fields) = schema["properties"].as_object() {
        // A Gateway has a name and a namespace of its own.
        let is_gateway = fields.contains_key("section_name");
        let kept =
            (fields.iter()).filter(|(name, _)| is_gateway || !LEFT_OUT.contains(&name.as_str()));
        return kept
            .map(|(name, it)| (spell(name), sample(it, spell)))
            .collect();
    }
    match schema["type"].get(0).unwrap_or(&schema["type"]).as_str() {
        Some("object") => {
            let value = sample(&schema["additionalProperties"], spell);
            json!({"snake_key": value, "camelKey": value})
        }
        Some("array") => json!([sample(&schema["items"], spell)]),
        Some("boolean") => json!(field["default"] != true),
        Some("integer") => json!(7),
        Some("string") => json!("7m"),
        _ => panic!("no sample for {schema}"),
    }
}

/// As the controller reads it.
pub fn spec_of(stored: Value) -> ClusterSpec {
    let object: Managed<RedisCluster> = serde_json::from_value(stored).unwrap();
    let metadata = [("name", object.external_name())];
    object.arguments(&metadata).unwrap()
}

/// The answer to a manifest that has this YAML in its `spec`.
fn tried(bed: &Testbed, spec: &str) -> Outcome {
    let head = "apiVersion: rediskube.io/v1alpha1\nkind: RedisCluster\nmetadata: {name: tried}";
    let manifest = format!("{head}\nspec: {{{spec}}}\n");
    send(bed, "create --dry-run=server --output=json", &manifest)
}

pub fn every_argument_means_what_it_does_in_terraform(bed: &Testbed) {
    let schema = json_schema::<ClusterSpec>();
    let mut in_terraform = sample(&schema, str::to_owned);
    in_terraform["name"] = json!("full");
    let cluster = bed.redis_cluster("full", &sample(&schema, camel_case));
    let spec = spec_of(cluster.apply().stored().unwrap());
    assert_eq!(spec, serde_json::from_value(in_terraform).unwrap());
    assert_eq!(spec.replicas_per_shard, Some(7));
}

pub fn whole_numbers_need_no_quotes(bed: &Testbed) {
    let spec = r#"forProvider: {resources: {cpu: 2, cpuLimit: "2.5"}, config: {hz: 20, proto-max-bulk-len: 4294967296, appendonly: "yes"}}"#;
    let expected = json!({
        "name": "tried",
        "resources": {"cpu": "2000m", "cpu_limit": "2500m"},
        "config": {"hz": "20", "proto-max-bulk-len": "4294967296", "appendonly": "yes"},
    });
    let read = spec_of(tried(bed, spec).succeeds().json());
    assert_eq!(read, serde_json::from_value(expected).unwrap());
}

pub fn mistakes_are_refused(bed: &Testbed) {
    for (arguments, message) in [
        (
            "shards: -1",
            "shards in body should be greater than or equal to 0",
        ),
        (
            "survive: rack",
            r#"supported values: "zone", "node", "best_effort""#,
        ),
        (
            "backup: {keep: 1}",
            "spec.forProvider.backup.url: Required value",
        ),
        (
            "replicas_per_shard: 1",
            r#"unknown field "spec.forProvider.replicas_per_shard""#,
        ),
        (
            "namespace: other",
            r#"unknown field "spec.forProvider.namespace""#,
        ),
        (
            "auth: {passwordWo: hunter2}",
            r#"unknown field "spec.forProvider.auth.passwordWo""#,
        ),
        // YAML has changed these before Kubernetes sees them, or could have.
        (
            "resources: {cpu: 0.5}",
            "resources.cpu in body must be of type integer,string",
        ),
        (
            "config: {appendonly: yes}",
            "config.appendonly in body must be of type integer,string",
        ),
        ("version: 8.0", "version in body must be of type string"),
        (
            "labels: {release: 1.0}",
            "labels.release in body must be of type string",
        ),
        (
            "env: {UMASK: 027}",
            "env.UMASK in body must be of type string",
        ),
    ] {
        let outcome = tried(bed, &format!("forProvider: {{{arguments}}}"));
        outcome.fails().says(message).never_says("hunter2");
    }
    for (field, message) in [
        (
            "managementPolicies: [Create]",
            "must be empty, or have Observe or *",
        ),
        (
            "managementPolicies: [Observe, Orphan]",
            r#"Unsupported value: "Orphan""#,
        ),
        ("maxDisruption: all", r#"Unsupported value: "all""#),
        (
            "writeConnectionSecretToRef: {name: a/b}",
            "writeConnectionSecretToRef.name in body should match",
        ),
    ] {
        tried(bed, &format!("forProvider: {{}}, {field}"))
            .fails()
            .says(message);
    }
    tried(bed, "forProvider: {}, managementPolicies: []").succeeds();
}

pub fn the_mode_is_fixed_once_the_cluster_exists(bed: &Testbed) {
    let mut cluster = bed.redis_cluster("fixed", &json!({"mode": "sentinel"}));
    cluster.apply();
    cluster.argument("mode", Value::Null).apply();
    set_status(bed, "fixed", &json!({"atProvider": {"owns": "fixed"}}));
    cluster.argument("mode", "cluster").apply();
    cluster.argument("mode", "standalone");
    let outcome = send(bed, "apply", &cluster.object.to_string());
    outcome
        .fails()
        .says("mode cannot change once the cluster exists");
}
