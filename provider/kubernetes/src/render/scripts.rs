//! The ConfigMap that every pod mounts: the scripts, and the files that they read.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::ConfigMap;
use rediskube_model::cluster::{ClusterSpec, Mode};
use rediskube_model::record::Record;
use rediskube_model::{digest, names};
use serde_json::json;

use super::fields::shared_metadata;
use super::object::digest_of;
use super::permissions::permissions;
use super::proxy::{self, PROXY_CONFIG_KEY};

/// While the pods have this file, none is ready.
pub const RESTORING_FLAG: &str = "restoring";

/// A name and a text.
type Script = (&'static str, &'static str);

macro_rules! script {
    ($name:literal) => {
        ($name, include_str!(concat!("../../scripts/", $name)))
    };
}

const COMMON_SCRIPTS: [Script; 5] = [
    script!("member.sh"),
    script!("common.sh"),
    script!("tls.sh"),
    script!("files.sh"),
    script!("data.sh"),
];
const CLUSTER_SCRIPTS: &[Script] = &[
    script!("cluster.sh"),
    script!("promotion.sh"),
    script!("lost-slots.sh"),
    script!("handover.sh"),
];
const REPLICATED_SCRIPT: Script = script!("replicated.sh");
const SENTINEL_SCRIPT: Script = script!("sentinel.sh");
const PROXY_SCRIPT: Script = script!("proxy.sh");

/// Retiring members are left out, so that nothing waits for their removal to reach the pods.
pub fn members_revision(record: &Record) -> String {
    let seats = record.layout.seats.iter().chain(record.waiting());
    let mut lines: BTreeSet<String> = seats
        .map(|seat| format!("{} {}\n", seat.member, seat.role))
        .collect();
    // No step of either change begins before every pod knows of the last.
    let has_both_ports = record.spec().has_both_ports();
    lines.extend(has_both_ports.then(|| peer_protocol(record)));
    lines.extend(record.port_switch.map(|it| json!(it).to_string()));
    lines.extend(record.announcing.as_ref().map(|announcing| {
        let staying = record.layout.seats.iter().map(|seat| seat.member);
        let routed = Vec::from_iter(staying.filter(|it| announcing.routed.contains(it)));
        let domain = announcing.external.as_ref().map(|it| &it.domain);
        json!([announcing.naming, domain, routed]).to_string()
    }));
    digest::short(lines.into_iter().collect::<String>())
}

/// Whether a pod with two ports uses TLS for its peers and, during a switch, whether they did before.
fn peer_protocol(record: &Record) -> String {
    let before = record
        .port_switch
        .filter(|it| it.has_begun)
        .map(|it| it.from_tls);
    let answers = [record.members_listener().is_tls].into_iter().chain(before);
    Vec::from_iter(answers.map(|it| if it { "yes" } else { "no" })).join(" ") + "\n"
}

/// A line for each member: its name, its endpoint type and any host name.
fn announced(record: &Record) -> Option<String> {
    let endpoint_type = record.announcing.as_ref()?.naming.endpoint_type();
    let lines = record.seats().map(|seat| {
        let host = record.announced_host(seat.member).unwrap_or_default();
        format!("{} {endpoint_type} {host}\n", record.name_of(seat.member))
    });
    Some(lines.collect())
}

/// Changes whenever any of the files does.
pub fn scripts_revision(record: &Record) -> String {
    digest_of(&scripts(record))
}

pub(super) fn scripts(record: &Record) -> ConfigMap {
    let spec = record.spec();
    let mut files = BTreeMap::new();
    let mut add = |name: &str, text: String| files.insert(name.to_owned(), text);
    for (name, text) in scripts_in_use(spec) {
        add(name, text.into());
    }
    add("members", members(record));
    add("members-revision", members_revision(record) + "\n");
    add("peers-use-tls", peer_protocol(record));
    if let Some(lines) = announced(record) {
        add("announced", lines);
    }
    for member in record.unrouted() {
        add(
            &format!("unrouted-{}", member.name(&spec.name)),
            "yes".into(),
        );
    }
    if spec.mode == Mode::Sentinel {
        add("sentinel-settings", sentinel_settings(spec));
    }
    if spec.proxy_count() > 0 {
        add(PROXY_CONFIG_KEY, proxy::config(spec));
    }
    let original = record.remaining_original();
    if let Some(authority) = original.and_then(|original| original.authority.clone()) {
        add("old-ca.crt", authority);
    }
    for shard in shards_awaiting_handover(record) {
        add(&format!("awaiting-{shard}"), "handover".into());
    }
    if record.awaits_its_data() {
        add(RESTORING_FLAG, "yes".into());
    }
    for (flag, text) in permissions(record) {
        add(flag, text);
    }
    ConfigMap {
        metadata: shared_metadata(spec, &names::shared_config_map(&spec.name)),
        data: Some(files),
        ..ConfigMap::default()
    }
}

fn scripts_in_use(spec: &ClusterSpec) -> impl Iterator<Item = Script> {
    let of_mode = match spec.mode {
        Mode::Cluster => CLUSTER_SCRIPTS,
        Mode::Sentinel => &[REPLICATED_SCRIPT, SENTINEL_SCRIPT],
        Mode::Standalone => &[REPLICATED_SCRIPT],
    };
    (COMMON_SCRIPTS.into_iter())
        .chain(of_mode.iter().copied())
        .chain((spec.proxy_count() > 0).then_some(PROXY_SCRIPT))
}

/// A line for each of our members: its name, group, role and host.
fn members(record: &Record) -> String {
    let spec = record.spec();
    let ours = record
        .seats()
        .chain(record.waiting())
        .filter(|seat| !seat.member.is_original());
    let lines = ours.map(|seat| {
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
    lines.collect()
}

fn sentinel_settings(spec: &ClusterSpec) -> String {
    (spec.sentinel_settings().iter())
        .map(|(key, value)| format!("{key} {value}\n"))
        .collect()
}

fn shards_awaiting_handover(record: &Record) -> impl Iterator<Item = u32> {
    (record.retiring.iter())
        .filter(|seat| seat.member.is_original() && record.awaits_handover())
        .filter_map(|seat| seat.member.shard())
}
