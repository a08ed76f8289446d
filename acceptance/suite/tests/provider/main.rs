//! The provider block, the plugin's life, and pools, taints and spreads, on the bare control plane.

mod advice;
mod connection;
mod drift;
mod import;
mod lifecycle;
mod loopback;
mod plugin;
mod reference;
mod refusals;
mod reviewed;

use rediskube_acceptance::{Testbed, scenario};
use serde_json::{Value, json};

const CATALOG: &str = r#"
resource "rediskube_node_pool" "cache" {
  name     = "cache"
  selector = { role = "cache" }
  labels   = { team = "shop" }
  reserve  = { memory = "1Gi" }
}

resource "rediskube_taint" "cache" {
  node_pool = rediskube_node_pool.cache.name
  key       = "dedicated"
  value     = "cache"
  effect    = "NoSchedule"
}

resource "rediskube_zone_spread" "ha" {
  name    = "ha"
  survive = "best_effort"
}
"#;

fn on_three_zones(body: impl FnOnce(&Testbed)) {
    scenario("three-zones").without_agent().run(body);
}

#[track_caller]
fn kubectl(bed: &Testbed, line: &str) -> String {
    bed.kubectl(&line.split(' ').collect::<Vec<_>>())
        .succeeds()
        .stdout
        .clone()
}

fn node(name: &str, labels: Value) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "status": {"conditions": [{"type": "Ready", "status": "True"}]},
    })
}

/// Every node's labels, annotations and taints, without those of Kubernetes' own controllers.
fn marks(bed: &Testbed) -> Value {
    let is_builtin = |key: &str| key.contains("kubernetes.io/");
    let own = |map: &Value| -> Value {
        let entries = map.as_object().into_iter().flatten();
        entries
            .filter(|(key, _)| !is_builtin(key))
            .map(|(key, value)| (key, value.clone()))
            .collect()
    };
    let marks = |node: &Value| {
        let text =
            |taint: &Value, field: &str| taint[field].as_str().unwrap_or_default().to_owned();
        let taints: Vec<_> = (node["spec"]["taints"].as_array().into_iter().flatten())
            .map(|taint| {
                format!(
                    "{}={}:{}",
                    text(taint, "key"),
                    text(taint, "value"),
                    text(taint, "effect")
                )
            })
            .filter(|taint| !is_builtin(taint))
            .collect();
        let metadata = &node["metadata"];
        let marks = json!({"labels": own(&metadata["labels"]), "annotations": own(&metadata["annotations"]), "taints": taints});
        (text(metadata, "name"), marks)
    };
    bed.read("/api/v1/nodes").unwrap()["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(marks)
        .collect()
}

fn records(bed: &Testbed) -> usize {
    let list = bed
        .read("/api/v1/configmaps?labelSelector=rediskube.io/catalog")
        .unwrap();
    list["items"].as_array().unwrap().len()
}
