//! The arguments of an apply, and the pods' and servers' settings that follow from them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::budget::MemoryRule;
use crate::cluster::{ClusterSpec, Mode, Resources, SecurityContext};
use crate::config::{self, Config};
use crate::layout::Role;
use crate::{digest, memory};

const DEFAULT_NODE_TIMEOUT_MS: u64 = 5000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Arguments {
    /// With the defaults of the release that applied them.
    pub spec: ClusterSpec,
    pub image: String,
    #[serde(default, skip_serializing_if = "MemoryRule::is_implied")]
    pub memory_rule: MemoryRule,
}

impl Arguments {
    /// Those of a cluster that is created now.
    pub fn new(spec: ClusterSpec) -> Self {
        Self {
            image: spec.chosen_image(),
            memory_rule: MemoryRule::Budgeted,
            spec,
        }
    }

    /// It is taken from the arguments and not from the rendered pod, so that a release that
    /// renders differently restarts nothing. A new argument must be empty here while it is unset.
    pub fn pod_settings(&self, role: Role) -> Value {
        self.pod_settings_with(role, sizes_as_settings(&self.spec.containers(role)))
    }

    /// With `sizes` in place of the containers' own.
    pub fn pod_settings_with(&self, role: Role, sizes: Value) -> Value {
        let spec = &self.spec;
        let pairs = |map: &BTreeMap<String, String>, keep: fn(&str) -> bool| -> Vec<String> {
            map.iter()
                .filter(|(key, _)| keep(key))
                .map(|(key, value)| format!("{key}={value}"))
                .collect()
        };
        let holds_data = matches!(role, Role::Primary | Role::Replica);
        without_empty(json!({
            "image": if role == Role::Proxy { spec.proxy().map(|proxy| &proxy.image) } else { Some(&self.image) },
            "sizes": sizes,
            "labels": pairs(&spec.labels, |_| true),
            "annotations": pairs(&spec.annotations, |_| true),
            "priority_class": spec.priority_class_name,
            "service_account": spec.service_account_name,
            "pull_secrets": spec.image_pull_secrets,
            "security": (spec.security_context != SecurityContext::default()).then_some(&spec.security_context),
            "tls": spec.tls.as_ref().map(|tls| json!({"secret_name": tls.secret_name, "client_auth": tls.client_auth})),
            "ports": (!spec.has_usual_ports()).then(|| [spec.plaintext_listener(), spec.tls_listener()].map(|it| it.map(|it| it.port))),
            // A replica of a Redis Cluster takes another port of its primary only when it starts.
            "replicates_with_tls": (spec.mode == Mode::Cluster && spec.has_both_ports()).then(|| spec.peer_listener().is_tls),
            "env": holds_data.then(|| pairs(&spec.env, |_| true)),
            "volumes": holds_data.then_some(&spec.volumes),
            "sidecars": holds_data.then(|| spec.sidecars.iter().map(|(name, each)| json!([name, each.image, each.command, each.args, pairs(&each.env, |_| true)])).collect::<Vec<_>>()),
            "config": holds_data.then(|| pairs(&spec.config, config::is_in_pod_revision)),
            "exporter": (holds_data && spec.exporter.enabled).then_some(&spec.exporter.image),
        }))
    }

    pub fn server_config(&self) -> Config {
        const MIB: u64 = 1 << 20;
        let (spec, memory) = (&self.spec, self.memory_limit());
        let snapshots = spec.storage.enabled && !spec.appends();
        let mut config: Config = [
            (
                "appendonly",
                if spec.appends() { "yes" } else { "no" }.into(),
            ),
            (
                "save",
                if snapshots {
                    "3600 1 300 100 60 10000"
                } else {
                    ""
                }
                .into(),
            ),
            ("maxmemory", self.memory_rule.max_memory(memory).to_string()),
            (
                "repl-backlog-size",
                (memory / 32).clamp(MIB, 256 * MIB).to_string(),
            ),
            ("repl-diskless-sync", "yes".into()),
            ("repl-diskless-sync-delay", "0".into()),
        ]
        .into_iter()
        .map(|(key, value): (&str, String)| (key.to_owned(), value))
        .collect();
        if spec.mode == Mode::Cluster {
            config.insert(
                "cluster-node-timeout".into(),
                DEFAULT_NODE_TIMEOUT_MS.to_string(),
            );
        }
        config.extend(spec.config.clone());
        self.limit_buffers(&mut config);
        config
    }

    /// A digest of a data member's config file.
    pub fn config_revision(&self) -> String {
        digest::short(config::to_file(&self.server_config()))
    }

    /// The bytes of data that one shard can hold.
    pub fn max_memory(&self) -> u64 {
        let limit = self.memory_limit();
        match self.spec.config.contains_key("maxmemory") {
            true => memory::limit(&self.spec.config, "maxmemory").unwrap_or(limit),
            false => self.memory_rule.max_memory(limit),
        }
    }
}

pub(super) fn sizes_as_settings(sizes: &[Resources]) -> Value {
    let settings = sizes.iter().map(|size| {
        json!([
            size.cpu.millis(),
            size.memory.units(),
            size.cpu_limit.as_ref().map(|limit| limit.millis())
        ])
    });
    settings.collect()
}

/// Drops the entries that are null or empty, and sorts the rest.
pub(super) fn without_empty(value: Value) -> Value {
    let is_empty = |value: &Value| [json!(null), json!([]), json!({})].contains(value);
    match value {
        Value::Object(map) => {
            let sorted: BTreeMap<_, _> = map
                .into_iter()
                .map(|(key, value)| (key, without_empty(value)))
                .collect();
            Value::Object(
                sorted
                    .into_iter()
                    .filter(|(_, value)| !is_empty(value))
                    .collect(),
            )
        }
        Value::Array(items) => Value::Array(items.into_iter().map(without_empty).collect()),
        other => other,
    }
}
