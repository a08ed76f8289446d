//! Between the model's names and a manifest's.

use std::collections::BTreeMap;

use rediskube_model::cluster::ClusterSpec;
use rediskube_model::problem::Problem;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use terraform_provider_rediskube::controller::RedisCluster;
use terraform_provider_rediskube::controller::api::{Kind, naming};

#[derive(Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
struct Outer {
    by_name: BTreeMap<String, Inner>,
    in_order: Vec<Inner>,
    if_any: Option<Inner>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
struct Inner {
    down_after_ms: Option<u32>,
}

fn arguments(written: &Value) -> Result<ClusterSpec, Problem> {
    let metadata = [("name", "sessions".to_owned())];
    naming::read_arguments(written, RedisCluster::NOT_FOR_PROVIDER, &metadata)
}

#[test]
fn fields_are_renamed_both_ways_and_keys_are_not() {
    let inner = |down_after_ms| Inner { down_after_ms };
    let value = Outer {
        by_name: [
            ("in_order".into(), inner(Some(1))),
            ("inOrder".into(), inner(None)),
        ]
        .into(),
        in_order: vec![inner(Some(2))],
        if_any: Some(inner(Some(3))),
    };
    let written = json!({
        "byName": {"in_order": {"downAfterMs": 1}, "inOrder": {}},
        "inOrder": [{"downAfterMs": 2}],
        "ifAny": {"downAfterMs": 3},
    });
    assert_eq!(naming::write(&value), written);
    assert_eq!(naming::read::<Outer>(&written), value);
}

#[test]
fn a_status_that_cannot_be_read_is_not_yet_known() {
    for written in [Value::Null, json!({"byName": {}, "inOrder": 1})] {
        assert_eq!(naming::read::<Outer>(&written), Outer::default());
    }
}

#[test]
fn a_number_becomes_text_only_where_text_is_wanted() {
    let spec = arguments(&json!({"shards": 4, "config": {"hz": 20}})).unwrap();
    assert_eq!((spec.shards, &*spec.config["hz"]), (Some(4), "20"));
    assert_eq!(spec.name, "sessions");
}

#[test]
fn a_fault_is_named_by_its_path_in_the_manifest() {
    for (written, path) in [
        (json!({"replicasPerShard": 1_u64 << 40}), "replicasPerShard"),
        (
            json!({"tolerations": [{}, {"tolerationSeconds": "x"}]}),
            "tolerations.1.tolerationSeconds",
        ),
        (
            json!({"sidecars": {"log_shipper": {"image": "a", "resources": {"cpuLimit": "much"}}}}),
            "sidecars.log_shipper.resources.cpuLimit",
        ),
    ] {
        let problem = arguments(&written).unwrap_err();
        let spelled = naming::path_in_manifest::<ClusterSpec>(&problem.path);
        assert_eq!(spelled, format!("spec.forProvider.{path}"));
    }
    let of_name = naming::path_in_manifest::<ClusterSpec>(&["name".into()]);
    assert!(of_name.starts_with("metadata.name"), "{of_name}");
}

/// The API server drops these first, unless someone has edited the definition.
#[test]
fn what_a_manifest_may_not_have_is_refused() {
    for (written, path) in [
        (json!({"name": "other"}), "name"),
        (json!({"namespace": "other"}), "namespace"),
        (json!({"autoRepair": true}), "auto_repair"),
        (
            json!({"auth": {"passwordWo": "hunter2"}}),
            "auth.password_wo",
        ),
        (
            json!({"auth": {"password_wo": "hunter2"}}),
            "auth.password_wo",
        ),
    ] {
        let refusal = arguments(&written).unwrap_err().to_string();
        assert_eq!(
            refusal,
            format!("{path}: a manifest cannot have this argument")
        );
    }
}
