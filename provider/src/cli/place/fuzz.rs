//! Mutated requests and snapshots, through the planner and then its checker.

use rediskube_engine::Ledger;
use rediskube_fuzz::{Fuzz, fuzz_tests};
use rediskube_kubernetes::inventory::snapshot;
use rediskube_model::catalog::Catalog;
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::inventory::Inventory;
use rediskube_placement::{Request, check, place};

use super::request;

fuzz_tests!(requests: 500, snapshots: 300);

const SNAPSHOT: &str = include_str!("../../../kubernetes/src/inventory/sample.yaml");
const REQUESTS: [&str; 2] = [
    "\
node_pools:
- name: cache
  match_expressions: [{key: kubernetes.io/os, operator: In, values: [linux]}]
  reserve: {cpu: 200m, memory: 1Gi}
  autoscaling: {zones: [a, b, c], max_nodes_per_zone: 2, cpu: 4, memory: 8Gi}
taints:
- {node_pool: cache, key: dedicated, effect: NoSchedule}
zone_spreads:
- {name: ha, survive: zone, max_members_per_node: 1}
cluster:
  name: db
  shards: 3
  replicas_per_shard: 1
  node_pool: cache
  zone_spread: ha
  tolerations: [{key: dedicated, operator: Exists}]
  resources: {cpu: 500m, memory: 1Gi}
  storage: {size: 5Gi}
",
    r#"{"cluster": {"name": "db", "mode": "sentinel", "sentinel": {"count": 3, "quorum": 2},
"exporter": {"enabled": true}, "config": {"maxmemory": "100mb"}, "timeouts": {"create": "20m"},
"resources": {"cpu": 1, "cpu_limit": 2, "memory": "512Mi"}}}"#,
];

fn requests(fuzz: Fuzz) {
    let inventory = snapshot::parse(SNAPSHOT.as_bytes()).unwrap();
    fuzz.bytes(&REQUESTS, |bytes| {
        let Ok((spec, ledger)) = request::parse(bytes) else {
            return false;
        };
        let written = serde_json::json!({"cluster": spec});
        assert_eq!(
            serde_json::from_value(written["cluster"].clone()).ok(),
            Some(spec.clone())
        );
        plan(&inventory, &spec, &ledger);
        true
    });
}

fn snapshots(fuzz: Fuzz) {
    let requests = REQUESTS.map(|text| request::parse(text.as_bytes()).unwrap());
    fuzz.bytes(&[SNAPSHOT], |bytes| {
        let Ok(inventory) = snapshot::parse(bytes) else {
            return false;
        };
        for (spec, ledger) in &requests {
            plan(&inventory, spec, ledger);
        }
        true
    });
}

fn plan(inventory: &Inventory, spec: &ClusterSpec, ledger: &Ledger) {
    let (inventory, catalog) = ledger.overlay(inventory, &Catalog::default());
    let request = Request::new(spec, &catalog);
    match place(&inventory, &request) {
        Ok(placement) => assert_eq!(check(&inventory, &request, &placement.layout), [""; 0]),
        Err(refusal) => assert!(!refusal.title.is_empty() && !refusal.reasons.is_empty()),
    }
}
