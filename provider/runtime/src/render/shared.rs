//! The objects that all members share, the Secrets aside.

use std::collections::BTreeMap;

use rediskube_model::names::{self, CLUSTER_LABEL, COMPONENT_LABEL, REDIS_PORT, SHARD_LABEL};
use rediskube_model::record::Record;
use serde_json::{Value, json};

use super::Object;
use super::pod::EXPORTER_PORT;
use crate::api::Kind;

/// Any object of these kinds with the cluster's labels, and not rendered here, is left over.
pub const SHARED_KINDS: [Kind; 2] = [Kind::SERVICE, Kind::DISRUPTION_BUDGET];

pub fn shared(record: &Record) -> Vec<Object> {
    let objects = [
        scripts(record),
        members_service(record),
        client_service(record),
    ];
    objects
        .into_iter()
        .chain(disruption_budgets(record))
        .map(Object::sealed)
        .collect()
}

fn object(record: &Record, kind: Kind, name: &str, fields: Value) -> Object {
    Object::new(
        kind,
        record.spec(),
        name,
        record.spec().object_labels(),
        fields,
    )
}

fn scripts(record: &Record) -> Object {
    let spec = record.spec();
    let members = record.seats().map(|seat| {
        let group = seat.member.shard().map_or_else(
            || seat.member.component().to_owned(),
            |shard| shard.to_string(),
        );
        let role = if record.is_retiring(seat.member) {
            "retiring".to_owned()
        } else {
            seat.role.to_string()
        };
        format!(
            "{} {group} {role} {}\n",
            seat.member.name(&spec.name),
            spec.member_host(seat.member)
        )
    });
    object(
        record,
        Kind::CONFIG_MAP,
        &names::shared_config_map(&spec.name),
        json!({"data": {
            "member.sh": include_str!("../../scripts/member.sh"),
            "common.sh": include_str!("../../scripts/common.sh"),
            "cluster.sh": include_str!("../../scripts/cluster.sh"),
            "members": members.collect::<String>(),
        }}),
    )
}

fn service_port(name: &str, number: u16) -> Value {
    json!({"name": name, "port": number, "targetPort": number, "protocol": "TCP"})
}

/// Members must find each other before any of them is ready.
fn members_service(record: &Record) -> Object {
    let spec = record.spec();
    object(
        record,
        Kind::SERVICE,
        &names::members_service(&spec.name),
        json!({"spec": {
            "clusterIP": "None",
            "publishNotReadyAddresses": true,
            "selector": {CLUSTER_LABEL: spec.name},
            "ports": [service_port("redis", REDIS_PORT), spec.exporter.enabled.then(|| service_port("metrics", EXPORTER_PORT))],
        }}),
    )
}

fn client_service(record: &Record) -> Object {
    let spec = record.spec();
    object(
        record,
        Kind::SERVICE,
        &spec.name,
        json!({"spec": {
            "selector": {CLUSTER_LABEL: spec.name, COMPONENT_LABEL: "data"},
            "ports": [service_port("redis", REDIS_PORT)],
        }}),
    )
}

/// One for each group of members that stand in for each other. A lone member has none, since it
/// would block a drain for good.
fn disruption_budgets(record: &Record) -> impl Iterator<Item = Object> {
    let mut groups: BTreeMap<(&str, String), usize> = BTreeMap::new();
    for seat in &record.layout.seats {
        let group = match seat.member.shard() {
            Some(shard) => (SHARD_LABEL, shard.to_string()),
            None => (COMPONENT_LABEL, seat.member.component().to_owned()),
        };
        *groups.entry(group).or_default() += 1;
    }
    let cluster = &record.spec().name;
    groups
        .into_iter()
        .filter(|(_, size)| *size > 1)
        .map(move |((label, group), size)| {
            object(
                record,
                Kind::DISRUPTION_BUDGET,
                &names::disruption_budget(cluster, &group),
                json!({"spec": {
                    // With maxUnavailable, a pod that is gone for a moment would drop out of the count.
                    "minAvailable": size - 1,
                    "unhealthyPodEvictionPolicy": "AlwaysAllow",
                    "selector": {"matchLabels": {CLUSTER_LABEL: cluster, label: group}},
                }}),
            )
        })
}
