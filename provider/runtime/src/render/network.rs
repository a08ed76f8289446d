//! How the members are reached, and by whom: the Services and the NetworkPolicy.

use std::collections::BTreeMap;

use rediskube_model::cluster::Mode;
use rediskube_model::names::{self, CLUSTER_LABEL, COMPONENT_LABEL, REDIS_PORT, SENTINEL_PORT};
use rediskube_model::record::Record;
use serde_json::{Value, json};

use super::containers::EXPORTER_PORT;
use super::{Object, shared_object};
use crate::api::Kind;

pub(super) fn services(record: &Record) -> Vec<Object> {
    let spec = record.spec();
    let port = |name: &str, number: u16| json!({"name": name, "port": number, "targetPort": number, "protocol": "TCP"});
    let service = |name: &str, component: Option<&str>, ports: Value, is_headless: bool| {
        shared_object(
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

pub(super) fn network_policy(record: &Record) -> Option<Object> {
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
        shared_object(record, Kind::NETWORK_POLICY, &names::members_service(&spec.name), json!({"spec": {
            "podSelector": members,
            "policyTypes": ["Ingress"],
            "ingress": [{"from": [{"podSelector": members}]}, {"from": clients.collect::<Vec<_>>(), "ports": ports}],
        }}))
    })
}
