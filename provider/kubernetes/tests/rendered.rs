//! A cluster's objects carry a digest of their JSON text, so any change to that text shows as drift
//! on every existing cluster. These snapshots hold the text still.
//!
//! After a change that is meant, run with `INSTA_UPDATE=always` and read the diff.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use rediskube_kubernetes::render::{self, Pin, RENDERED_ANNOTATION};
use rediskube_model::budget::MemoryRule;
use rediskube_model::catalog::Catalog;
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::digest;
use rediskube_model::layout::{Layout, MemberId, Role, Seat, Survives};
use rediskube_model::names::ZONE_LABEL;
use rediskube_model::record::{Arguments, Rebalance, Record, Terms};
use rediskube_model::scheduling::{Operator, Requirement};
use rediskube_model::secrets::Data;
use rediskube_model::takeover::Progress;
use serde_json::{Value, json};

const VERSION_1: &str = "../model/tests/record-v1.json";
const EVERY_FIELD: &str = "../model/tests/record-v1-every-field.json";
const RELEASED: &str = "../../acceptance/suite/tests/cluster/released/0.1.0/objects.json";

#[test]
fn the_records_of_releases_render_as_they_did() {
    let mut cases = vec![
        ("version 1".to_owned(), stored(VERSION_1)),
        ("every field".to_owned(), stored(EVERY_FIELD)),
    ];
    let released: Value = serde_json::from_str(&read(RELEASED)).unwrap();
    for object in released["items"].as_array().unwrap() {
        if let Some(text) = object["data"]["record.json"].as_str() {
            let record = Record::from_json(text).unwrap();
            cases.push((format!("0.1.0 {}", record.spec().name), record));
        }
    }
    insta::assert_snapshot!("released", digests(&cases));
}

#[test]
fn every_variation_renders_as_it_did() {
    let cases = [
        ("rich cluster", rich_cluster()),
        ("rich sentinel", rich_sentinel()),
        ("rich standalone", rich_standalone()),
        ("a plain proxy", plain_proxy()),
        ("a cache", cache()),
        ("a cache that rebalances", rebalancing_cache()),
        ("no nodes yet", unplaced()),
        ("earlier settings with no log", earlier_without_log()),
        ("following", taking_over(Progress::Following)),
        ("handed over", taking_over(Progress::HandedOver)),
    ];
    insta::assert_snapshot!("variations", digests(&cases));
}

/// A digest says only that an object has changed. These show how.
#[test]
fn each_mode_renders_as_it_did() {
    for (mode, record, pin) in [
        ("cluster", rich_cluster(), Pin::Preferred),
        ("sentinel", rich_sentinel(), Pin::Required),
        ("standalone", rich_standalone(), Pin::None),
    ] {
        let mut objects = shared_objects(&record);
        for seat in seat_of_each_kind(&record) {
            objects.push(render::stateful_set(&record, seat, pin).body);
            objects.extend(config_map_and_claim(&record, seat.member));
        }
        insta::assert_snapshot!(mode, serde_saphyr::to_string(&objects).unwrap());
    }
}

#[test]
fn a_schedule_adds_its_objects_and_changes_no_other() {
    let backup = |more: Value| {
        let mut backup = json!({"url": "s3://bucket", "schedule": "0 * * * *", "image": "ours:1"});
        (backup.as_object_mut().unwrap()).extend(more.as_object().unwrap().clone());
        Some(serde_json::from_value(backup).unwrap())
    };
    let identity = json!({
        "secret_name": "storage",
        "service_account_annotations": {"eks.amazonaws.com/role-arn": "arn"},
        "pod_labels": {"azure.workload.identity/use": "true"},
        "pod_annotations": {"note": "own"},
    });
    let account =
        json!({"service_account_name": "mine", "timeout": "3h", "resources": {"memory": "1Gi"}});
    let mut added = Vec::new();
    for (mut record, more) in [(rich_cluster(), identity), (rich_sentinel(), account)] {
        record.terms.spread.zones = vec!["zone-0".into(), "zone-1".into()];
        let before = [("", record.clone())];
        record.target.spec.backup = backup(more);
        assert_eq!(digests(&[("", record.clone())]), digests(&before));
        record.settled = Some(record.target.clone());
        let others = shared_objects(&before[0].1);
        let objects = shared_objects(&record);
        assert_eq!(objects[..others.len()], others);
        added.extend_from_slice(&objects[others.len()..]);
    }
    insta::assert_snapshot!("schedule", serde_saphyr::to_string(&added).unwrap());
}

#[test]
fn a_kept_service_stands_in_for_the_one_over_the_proxies() {
    let is_rendered = |component: &str| {
        let mut record = plain_proxy();
        let name = format!("{}-primary", record.spec().name);
        let kept = json!({"name": name, "is_headless": false, "component": component, "ports": {"6379": "redis"}});
        let mut original = stored(EVERY_FIELD).original.unwrap();
        original.services = vec![serde_json::from_value(kept).unwrap()];
        record.original = Some(original);
        render::shared(&record).iter().any(|it| it.name() == name)
    };
    assert_eq!(["proxy", "data"].map(is_rendered), [false, true]);
}

fn rich_cluster() -> Record {
    let mut record = planned(json!({
        "name": "db",
        "shards": 2,
        "labels": {"team": "shop"},
        "annotations": {"note": "kept"},
        "resources": {"cpu": "0.5", "memory": "2560Mi", "cpu_limit": "2"},
        "storage": {"class": "fast", "size": "10G"},
        "tls": {"secret_name": "certificate", "client_auth": true},
        "exporter": {"enabled": true, "monitor": "ServiceMonitor", "monitor_labels": {"release": "prometheus", "team": "other"}},
        "env": {"EMPTY": "", "PRICE": "$(FIVE) or $5"},
        "volumes": {
            "keys": {"mount_path": "/keys", "secret_name": "keys"},
            "modules": {"mount_path": "/modules", "config_map_name": "modules"},
            "scratch": {"mount_path": "/scratch"},
        },
        "sidecars": {"backup": {"image": "busybox", "command": ["sh", "-c"], "args": ["echo $(HOME)", ""], "env": {"A": "$b", "EMPTY": ""}}},
        "tolerations": [
            {"operator": "Exists"},
            {"key": "", "operator": "Exists", "value": "", "effect": "PreferNoSchedule"},
            {"key": "spot", "effect": "NoSchedule"},
            {"key": "dedicated", "value": "cache", "effect": "NoExecute", "toleration_seconds": 0},
        ],
        "network_policy": {"enabled": true, "from": [
            {},
            {"namespace_labels": {}},
            {"namespace_labels": {"team": "shop"}, "pod_labels": {"app": "web"}},
        ]},
        "image_pull_secrets": ["first", "second"],
        "priority_class_name": "high",
        "service_account_name": "redis",
    }));
    let requirements = [
        (Operator::NotIn, &["a", "b"][..]),
        (Operator::Exists, &[]),
        (Operator::DoesNotExist, &[]),
        (Operator::Gt, &["1"]),
        (Operator::Lt, &["9"]),
    ];
    let constraints = record.terms.constraints.get_mut(&Role::Primary).unwrap();
    (constraints.requirements).extend(requirements.map(|(operator, values)| Requirement {
        operator,
        ..Requirement::one_of("size", values.iter().copied())
    }));
    record.retiring = vec![seat("2-0", Role::Primary, 0)];
    record
}

fn rich_sentinel() -> Record {
    planned(json!({
        "name": "db",
        "namespace": "shop",
        "mode": "sentinel",
        "cluster_domain": "example.internal",
        "tls": {"secret_name": "certificate"},
        "sentinel": {"proxy": {}, "resources": {"cpu_limit": "200m"}},
        "security_context": {"assigned_ids": true},
        "network_policy": {"enabled": true},
    }))
}

fn rich_standalone() -> Record {
    let mut record = planned(json!({
        "name": "db",
        "mode": "standalone",
        "service_name": "clients",
        "annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes": "run,mine"},
        "config": {"appendonly": "no", "save": "60 1"},
        "exporter": {"enabled": true, "monitor": "PodMonitor"},
        "sidecars": {"bare": {"image": "busybox"}},
        "security_context": {"run_as_user": 4_000_000_000_u32, "run_as_group": 0, "fs_group": 7},
        "accept_data_loss": true,
    }));
    record.target.memory_rule = MemoryRule::ThreeQuarters;
    record
}

fn plain_proxy() -> Record {
    planned(json!({
        "name": "db",
        "mode": "sentinel",
        "replicas_per_shard": 0,
        "sentinel": {"proxy": {"count": 1}},
        "exporter": {"monitor": "ServiceMonitor"},
    }))
}

fn cache() -> Record {
    let mut record = planned(json!({
        "name": "db",
        "replicas_per_shard": 0,
        "resources": {"memory": "4Gi"},
        "storage": {"enabled": false},
    }));
    record.slots = stored(VERSION_1).slots;
    record.slots.insert(3, Default::default());
    record
}

fn rebalancing_cache() -> Record {
    Record {
        rebalance: Some(Rebalance::AfterRestarts),
        ..cache()
    }
}

/// With no constraints either, so that the node affinity has an empty term.
fn unplaced() -> Record {
    let mut record = planned(json!({"name": "db"}));
    record.terms = Terms::default();
    for seat in &mut record.layout.seats {
        (seat.node, seat.zone) = (None, None);
    }
    record
}

fn earlier_without_log() -> Record {
    let mut record = planned(json!({"name": "db", "mode": "standalone"}));
    let mut baseline = stored(VERSION_1).baseline.unwrap();
    baseline.config.insert("appendonly".into(), "no".into());
    record.baseline = Some(baseline);
    record
}

fn taking_over(progress: Progress) -> Record {
    let mut record = stored(EVERY_FIELD);
    record.target.spec.network_policy.enabled = true;
    let original = record.original.as_mut().unwrap();
    original.progress = progress;
    original.authority = Some("a certificate\n".into());
    if progress == Progress::HandedOver {
        record.retiring.clear();
    }
    record
}

fn read(path: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

fn stored(path: &str) -> Record {
    Record::from_json(&read(path)).unwrap()
}

fn seat(member: &str, role: Role, node: u32) -> Seat {
    Seat {
        member: member.parse().unwrap(),
        role,
        node: Some(format!("node-{node}")),
        zone: Some(format!("zone-{node}")),
    }
}

/// On two nodes, so that the third member of a group shares one with the first.
fn planned(spec: Value) -> Record {
    let spec: ClusterSpec = serde_json::from_value(spec).unwrap();
    let mut seats = Vec::new();
    let mut add = |group: &str, role, index: u32| {
        seats.push(seat(&format!("{group}-{index}"), role, index % 2));
    };
    for shard in (0..spec.shard_count()).map(|shard| shard.to_string()) {
        add(&shard, Role::Primary, 0);
        (1..=spec.replica_count()).for_each(|index| add(&shard, Role::Replica, index));
    }
    (0..spec.sentinel_count()).for_each(|index| add("sentinel", Role::Sentinel, index));
    (0..spec.proxy_count()).for_each(|index| add("proxy", Role::Proxy, index));
    let layout = Layout {
        seats,
        survives: Survives::Zone,
        topology_key: ZONE_LABEL.into(),
    };
    let terms = Terms::of(&spec, &Catalog::default()).unwrap();
    let arguments = Arguments {
        image: "redis:8.2".into(),
        memory_rule: MemoryRule::Budgeted,
        ..Arguments::new(spec)
    };
    Record::new(arguments, terms, layout)
}

/// The first data member, sentinel and proxy.
fn seat_of_each_kind(record: &Record) -> impl Iterator<Item = &Seat> {
    let mut seen = BTreeSet::new();
    (record.layout.seats.iter()).filter(move |seat| seen.insert(seat.member.component()))
}

fn shared_objects(record: &Record) -> Vec<Value> {
    let objects = render::shared(record).into_iter();
    objects.map(|it| without_scripts(it.body)).collect()
}

fn config_map_and_claim(record: &Record, member: MemberId) -> Vec<Value> {
    match member.shard() {
        Some(_) => vec![
            render::config_map(record, member).body,
            json!(render::claim(record, member)),
        ],
        None => Vec::new(),
    }
}

/// The scripts change often. So they, and the digest that follows from them, are checked here and
/// left out of the snapshots.
fn without_scripts(mut object: Value) -> Value {
    if object["kind"] != "ConfigMap" {
        return object;
    }
    let metadata = object["metadata"].as_object_mut().unwrap();
    let annotations = metadata.remove("annotations");
    let seal = json!({RENDERED_ANNOTATION: digest::short(object.to_string())});
    assert_eq!(annotations, Some(seal));
    for (name, text) in object["data"].as_object_mut().unwrap() {
        if name.ends_with(".sh") {
            assert!(*text == read(&format!("scripts/{name}")), "{name} differs");
            *text = "...".into();
        }
    }
    object
}

/// A line for each object of each case.
fn digests(cases: &[(impl AsRef<str>, Record)]) -> String {
    let mut lines = Vec::new();
    for (case, record) in cases {
        lines.push(format!("# {}", case.as_ref()));
        let mut add = |object: Value, variant: &str| {
            let kind = object["kind"].as_str().unwrap();
            let name = object["metadata"]["name"].as_str().unwrap();
            let digest = digest::short(object.to_string());
            lines.push(format!("{digest} {kind} {name}{variant}"));
        };
        for object in shared_objects(record) {
            add(object, "");
        }
        let password = [("password", "pä$$ word?>"), ("empty", "")];
        for (name, entries) in [("filled", &password[..]), ("blank", &[])] {
            let data: Data = (entries.iter())
                .map(|(key, value)| (key.to_string(), value.to_string()))
                .collect();
            add(render::secret(record.spec(), name, data).body, "");
        }
        let replica = record.seats().find(|seat| seat.role == Role::Replica);
        let retiring = record.retiring.iter().filter(|it| !it.member.is_original());
        for seat in seat_of_each_kind(record).chain(replica).chain(retiring) {
            for pin in [Pin::None, Pin::Preferred, Pin::Required] {
                let variant = format!(", pin {pin:?}");
                add(render::stateful_set(record, seat, pin).body, &variant);
                add(json!(render::pod(record, seat, pin)), &variant);
            }
            for object in config_map_and_claim(record, seat.member) {
                add(object, "");
            }
        }
    }
    lines.join("\n")
}
