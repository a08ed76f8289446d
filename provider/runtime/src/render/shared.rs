//! The objects that all members share, the Secrets aside.

use std::collections::BTreeMap;

use rediskube_model::cluster::{Mode, Monitor};
use rediskube_model::names::{
    self, CLUSTER_LABEL, COMPONENT_LABEL, REDIS_PORT, SENTINEL_PORT, SHARD_LABEL,
};
use rediskube_model::record::Record;
use serde_json::{Value, json};

use super::containers::EXPORTER_PORT;
use super::{Object, proxy};
use crate::api::Kind;

/// Any object of these kinds that we rendered once, and no longer do, is left over.
pub fn shared_kinds(record: Option<&Record>) -> Vec<Kind> {
    let specs = || {
        record
            .into_iter()
            .flat_map(Record::settled_and_target)
            .map(|arguments| &arguments.spec)
    };
    // These may not exist in this Kubernetes cluster, or not be open to us, so they are asked for only when in use.
    let monitors = specs()
        .filter_map(|spec| spec.exporter.active_monitor())
        .map(monitor_kind);
    let mut kinds: Vec<Kind> = [Kind::SERVICE, Kind::DISRUPTION_BUDGET, Kind::NETWORK_POLICY]
        .into_iter()
        .chain(monitors)
        .collect();
    kinds.dedup();
    kinds
}

pub fn shared(record: &Record) -> Vec<Object> {
    let objects = [scripts(record)]
        .into_iter()
        .chain(services(record))
        .chain(disruption_budgets(record));
    objects
        .chain(network_policy(record))
        .chain(monitor(record))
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
    let ours = record
        .seats()
        .chain(record.waiting())
        .filter(|seat| !seat.member.is_old());
    let members = ours.map(|seat| {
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
    let (is_sharded, has_sentinels) = (spec.mode == Mode::Cluster, spec.mode == Mode::Sentinel);
    let settings: String = spec
        .sentinel_settings()
        .iter()
        .map(|(key, value)| format!("{key} {value}\n"))
        .collect();
    let mut scripts = object(
        record,
        Kind::CONFIG_MAP,
        &names::shared_config_map(&spec.name),
        json!({"data": {
            "members": members.collect::<String>(),
            "old-ca.crt": record.lingering().and_then(|old| old.authority.as_ref()),
            "member.sh": include_str!("../../scripts/member.sh"),
            "common.sh": include_str!("../../scripts/common.sh"),
            "data.sh": include_str!("../../scripts/data.sh"),
            "cluster.sh": is_sharded.then_some(include_str!("../../scripts/cluster.sh")),
            "replicated.sh": (!is_sharded).then_some(include_str!("../../scripts/replicated.sh")),
            "sentinel.sh": has_sentinels.then_some(include_str!("../../scripts/sentinel.sh")),
            "sentinel-settings": has_sentinels.then_some(settings),
            proxy::PROXY_CONFIG_KEY: (spec.proxy_count() > 0).then(|| proxy::config(spec)),
        }}),
    );
    let old = record
        .retiring
        .iter()
        .filter(|seat| seat.member.is_old() && record.awaits_handover());
    for shard in old.filter_map(|seat| seat.member.shard()) {
        scripts.body["data"][format!("awaiting-{shard}")] = "handover".into();
    }
    scripts
}

fn services(record: &Record) -> Vec<Object> {
    let spec = record.spec();
    let port = |name: &str, number: u16| json!({"name": name, "port": number, "targetPort": number, "protocol": "TCP"});
    let service = |name: &str, component: Option<&str>, ports: Value, is_headless: bool| {
        object(
            record,
            Kind::SERVICE,
            name,
            json!({"spec": {
                "clusterIP": is_headless.then_some("None"),
                // Members must find each other before any of them is ready.
                "publishNotReadyAddresses": is_headless.then_some(true),
                "selector": {CLUSTER_LABEL: spec.name, COMPONENT_LABEL: component},
                "ports": ports,
            }}),
        )
    };
    let redis = || json!([port("redis", REDIS_PORT)]);
    // By name, so that pods with no exporter are not scraped.
    let metrics = spec.exporter.enabled.then(|| json!({"name": "metrics", "port": EXPORTER_PORT, "targetPort": "metrics", "protocol": "TCP"}));
    let mut services = vec![
        service(
            &names::members_service(&spec.name),
            None,
            json!([port("redis", REDIS_PORT), metrics]),
            true,
        ),
        match spec.mode {
            Mode::Sentinel => service(
                spec.client_service(),
                Some("sentinel"),
                json!([port("sentinel", SENTINEL_PORT)]),
                false,
            ),
            Mode::Cluster | Mode::Standalone => {
                service(spec.client_service(), Some("data"), redis(), false)
            }
        },
    ];
    if spec.proxy_count() > 0 {
        services.push(service(
            &names::data_service(&spec.name),
            Some("data"),
            redis(),
            true,
        ));
        services.push(service(
            &names::primary_service(&spec.name),
            Some("proxy"),
            redis(),
            false,
        ));
    }
    // A kept Service of this name stands in for ours.
    services.retain(|service| {
        service.name() != spec.client_service()
            || record
                .kept_services()
                .iter()
                .all(|kept| kept.name != service.name())
    });
    services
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

fn network_policy(record: &Record) -> Option<Object> {
    let spec = record.spec();
    let selector = |labels: &BTreeMap<String, String>| json!({"matchLabels": Some(labels).filter(|labels| !labels.is_empty())});
    let everyone = [Default::default()];
    let from = if spec.network_policy.from.is_empty() {
        &everyone[..]
    } else {
        &spec.network_policy.from
    };
    let clients = from.iter().map(|peer| json!({"namespaceSelector": peer.namespace_labels.as_ref().map(selector), "podSelector": selector(&peer.pod_labels)}));
    let members = json!({"matchLabels": {CLUSTER_LABEL: spec.name}});
    let ports = [REDIS_PORT, SENTINEL_PORT, EXPORTER_PORT]
        .map(|port| json!({"port": port, "protocol": "TCP"}));
    // It would shut out the old members.
    (spec.network_policy.enabled && record.lingering().is_none()).then(|| {
        object(record, Kind::NETWORK_POLICY, &names::members_service(&spec.name), json!({"spec": {
            "podSelector": members,
            "policyTypes": ["Ingress"],
            "ingress": [{"from": [{"podSelector": members}]}, {"from": clients.collect::<Vec<_>>(), "ports": ports}],
        }}))
    })
}

fn monitor_kind(monitor: Monitor) -> Kind {
    match monitor {
        Monitor::ServiceMonitor => Kind::SERVICE_MONITOR,
        Monitor::PodMonitor => Kind::POD_MONITOR,
    }
}

fn monitor(record: &Record) -> Option<Object> {
    let spec = record.spec();
    let monitor = spec.exporter.active_monitor()?;
    let endpoints = if monitor == Monitor::ServiceMonitor {
        "endpoints"
    } else {
        "podMetricsEndpoints"
    };
    let labels = spec
        .exporter
        .monitor_labels
        .clone()
        .into_iter()
        .chain(spec.object_labels())
        .collect();
    let fields = json!({"spec": {"selector": {"matchLabels": {CLUSTER_LABEL: spec.name}}, endpoints: [{"port": "metrics"}]}});
    Some(Object::new(
        monitor_kind(monitor),
        spec,
        &spec.name,
        labels,
        fields,
    ))
}
