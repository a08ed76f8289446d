//! The objects that all members share, the Secrets aside.

use std::collections::{BTreeMap, BTreeSet};

use rediskube_model::cluster::Mode;
use rediskube_model::digest;
use rediskube_model::names::{self, CLUSTER_LABEL, COMPONENT_LABEL, SHARD_LABEL};
use rediskube_model::record::Record;
use serde_json::json;

use super::monitor::{monitor, monitor_kind};
use super::network::{network_policy, services};
use super::permissions::permissions;
use super::{Object, proxy, shared_object};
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

/// Retiring members are left out, so that nothing waits for their removal to reach the pods.
pub fn members_revision(record: &Record) -> String {
    let seats = record.layout.seats.iter().chain(record.waiting());
    let lines: BTreeSet<String> = seats
        .map(|seat| format!("{} {}\n", seat.member, seat.role))
        .collect();
    digest::short(lines.into_iter().collect::<String>())
}

pub fn scripts(record: &Record) -> Object {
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
    let mut scripts = shared_object(
        record,
        Kind::CONFIG_MAP,
        &names::shared_config_map(&spec.name),
        json!({"data": {
            "members": members.collect::<String>(),
            "members-revision": members_revision(record) + "\n",
            "old-ca.crt": record.lingering().and_then(|old| old.authority.as_ref()),
            "member.sh": include_str!("../../scripts/member.sh"),
            "common.sh": include_str!("../../scripts/common.sh"),
            "tls.sh": include_str!("../../scripts/tls.sh"),
            "files.sh": include_str!("../../scripts/files.sh"),
            "data.sh": include_str!("../../scripts/data.sh"),
            "cluster.sh": is_sharded.then_some(include_str!("../../scripts/cluster.sh")),
            "promotion.sh": is_sharded.then_some(include_str!("../../scripts/promotion.sh")),
            "lost-slots.sh": is_sharded.then_some(include_str!("../../scripts/lost-slots.sh")),
            "handover.sh": is_sharded.then_some(include_str!("../../scripts/handover.sh")),
            "replicated.sh": (!is_sharded).then_some(include_str!("../../scripts/replicated.sh")),
            "sentinel.sh": has_sentinels.then_some(include_str!("../../scripts/sentinel.sh")),
            "sentinel-settings": has_sentinels.then_some(settings),
            "proxy.sh": (spec.proxy_count() > 0).then_some(include_str!("../../scripts/proxy.sh")),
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
    for (flag, text) in permissions(record) {
        scripts.body["data"][flag] = text.into();
    }
    scripts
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
            shared_object(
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
