//! The planner's counts of objects, against those that are rendered.

use std::collections::BTreeMap;

use rediskube_kubernetes::api::Kind;
use rediskube_kubernetes::inventory::snapshot;
use rediskube_kubernetes::render;
use rediskube_model::catalog::Catalog;
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::inventory::{Inventory, Quota};
use rediskube_model::record::{Announcing, Arguments, Record, Terms};
use rediskube_placement::{Request, attempt};
use serde_json::json;

const NODES: &[u8] = include_bytes!("../../acceptance/scenarios/three-zones/cluster.yaml");

#[test]
fn a_quota_must_hold_exactly_the_objects_that_are_rendered() {
    let (inventory, catalog) = (snapshot::parse(NODES).unwrap(), Catalog::default());
    for spec in [
        json!({"name": "db"}),
        json!({"name": "db", "replicas_per_shard": 0, "network_policy": {"enabled": true}}),
        json!({"name": "db", "mode": "standalone", "exporter": {"enabled": true, "monitor": "PodMonitor", "alerts": {}}}),
        json!({"name": "db", "mode": "sentinel", "exporter": {"enabled": true, "monitor": "ServiceMonitor"}}),
        json!({"name": "db", "mode": "sentinel", "sentinel": {"proxy": {}}}),
        json!({"name": "db", "mode": "sentinel", "external": {"type": "node_port"}}),
        json!({"name": "db", "external": {"type": "load_balancer", "domain": "example.com"}}),
        json!({"name": "db", "tls": {"secret_name": "c"}, "external": {"type": "tls_route", "domain": "example.com", "gateway": {"name": "g"}}}),
    ] {
        let spec: ClusterSpec = serde_json::from_value(spec).unwrap();
        let request = Request::new(&spec, &catalog);
        let arguments = Arguments::new(spec.clone());
        let layout = attempt(&inventory, &request).unwrap().layout;
        let mut record = Record::new(arguments, Terms::of(&spec, &catalog).unwrap(), layout);
        record.announcing = Some(Announcing {
            external: spec.external.clone(),
            ..Announcing::default()
        });
        for (kind, count) in rendered(&record) {
            let fits = |hard| attempt(&with_quota(&inventory, kind, hard), &request).is_ok();
            assert!(
                fits(count) && !fits(count - 1),
                "{count} of {kind:?} for {spec:?}"
            );
        }
    }
}

fn rendered(record: &Record) -> BTreeMap<Kind, usize> {
    // The record itself.
    let mut counts = BTreeMap::from([(Kind::CONFIG_MAP, 1)]);
    let mut objects = render::shared(record);
    for seat in record.seats() {
        objects.push(render::stateful_set(record, seat, render::Pin::None));
        objects.extend((seat.member.shard()).map(|_| render::config_map(record, seat.member)));
    }
    for object in objects {
        *counts.entry(object.kind).or_default() += 1;
    }
    counts
}

fn with_quota(inventory: &Inventory, kind: Kind, hard: usize) -> Inventory {
    let plural = kind.name.to_lowercase().replace("policy", "policie") + "s";
    let resource = match kind.api_version.split_once('/') {
        Some((group, _)) => format!("count/{plural}.{group}"),
        None => format!("count/{plural}"),
    };
    let mut inventory = inventory.clone();
    let namespace = inventory.namespaces.entry("default".into()).or_default();
    namespace.quotas.push(Quota {
        hard: [(resource, hard.to_string().parse().unwrap())].into(),
        ..Quota::default()
    });
    inventory
}
