//! Pools, taints and spreads from manifests.

mod clusters;
mod nodes;
mod owners;

use std::collections::BTreeMap;

use rediskube_acceptance::{Manifest, Testbed, eventually};
use serde_json::{Value, json};

/// No poll comes within a test, so every pass that it waits for has another cause.
const NO_POLL: &str = "--poll-interval=1h";
const CACHE_NODES: [&str; 6] = [
    "cache-1", "cache-2", "cache-3", "cache-4", "cache-5", "cache-6",
];

fn pool(bed: &Testbed) -> Manifest<'_> {
    let arguments = json!({"selector": {"role": "cache"}, "labels": {"team": "shop"}});
    bed.manifest("RedisNodePool", "cache", &arguments)
}

fn taint(bed: &Testbed) -> Manifest<'_> {
    let arguments =
        json!({"nodePool": "cache", "key": "dedicated", "value": "cache", "effect": "NoSchedule"});
    bed.manifest("RedisTaint", "dedicated", &arguments)
}

fn spread(bed: &Testbed) -> Manifest<'_> {
    bed.manifest("RedisZoneSpread", "ha", &json!({"survive": "best_effort"}))
}

#[track_caller]
fn kubectl(bed: &Testbed, line: &str) {
    bed.kubectl(&Vec::from_iter(line.split(' '))).succeeds();
}

fn items(bed: &Testbed, path: &str) -> Vec<Value> {
    serde_json::from_value(bed.read(path).unwrap()["items"].take()).unwrap()
}

/// The label `team` and the taint `dedicated`, of each node that has either.
fn marks(bed: &Testbed) -> BTreeMap<String, String> {
    let of_node = |node: &Value| {
        let team = node["metadata"]["labels"]["team"]
            .as_str()
            .map(String::from);
        let taints = node["spec"]["taints"].as_array().into_iter().flatten();
        let taints = (taints.filter(|it| it["key"] == "dedicated")).map(|it| {
            format!(
                "{}:{}",
                it["value"].as_str().unwrap(),
                it["effect"].as_str().unwrap()
            )
        });
        let marks = Vec::from_iter(team.into_iter().chain(taints)).join(" ");
        let name = node["metadata"]["name"].as_str().unwrap().to_owned();
        (!marks.is_empty()).then_some((name, marks))
    };
    items(bed, "/api/v1/nodes")
        .iter()
        .filter_map(of_node)
        .collect()
}

/// Waits until these nodes have these marks, and no other has any.
#[track_caller]
fn await_marks(bed: &Testbed, nodes: &[&str], wanted: &str) {
    let wanted = BTreeMap::from_iter(nodes.iter().map(|it| ((*it).to_owned(), wanted.to_owned())));
    eventually(&format!("the marks {wanted:?}"), || {
        let now = marks(bed);
        if now == wanted { Ok(()) } else { Err(now) }
    });
}

/// The data of each record, by the name of its ConfigMap.
fn records(bed: &Testbed) -> BTreeMap<String, Value> {
    let all = items(bed, "/api/v1/configmaps?labelSelector=rediskube.io/catalog");
    let entry = |it: &Value| {
        (
            it["metadata"]["name"].as_str().unwrap().to_owned(),
            it["data"].clone(),
        )
    };
    all.iter().map(entry).collect()
}

#[track_caller]
fn assert_says(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in {text:?}");
}
