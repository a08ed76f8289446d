//! The arguments of a cluster's alert rules.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::problem::Problems;

/// The labels that say what an alert is, and what it is about.
const OWN_LABELS: [&str; 6] = [
    "alertname",
    "err",
    "namespace",
    "redis_cluster",
    "shard",
    "pod",
];
const MAX_VALUE_BYTES: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Alerts {
    /// Whether to create the PrometheusRule.
    pub enabled: bool,
    /// Labels for every alert, by which Alertmanager routes it. A `severity` here replaces each alert's own.
    pub labels: BTreeMap<String, String>,
    /// The names of the alerts to leave out.
    pub exclude: Vec<Alert>,
    /// The percentage of `maxmemory` above which `RedisMemoryNearlyFull` fires.
    pub memory_percent: u32,
}

impl Default for Alerts {
    fn default() -> Self {
        Self {
            enabled: true,
            labels: BTreeMap::new(),
            exclude: Vec::new(),
            memory_percent: 90,
        }
    }
}

// The names are an interface: users route, silence and exclude by them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Alert {
    #[serde(rename = "RedisDown")]
    Down,
    #[serde(rename = "RedisSlotsUnserved")]
    SlotsUnserved,
    #[serde(rename = "RedisShardHasNoPrimary")]
    NoPrimary,
    #[serde(rename = "RedisShardHasTwoPrimaries")]
    TwoPrimaries,
    #[serde(rename = "RedisWritesRefused")]
    WritesRefused,
    #[serde(rename = "RedisPersistenceFailing")]
    PersistenceFailing,
    #[serde(rename = "RedisMemberDown")]
    MemberDown,
    #[serde(rename = "RedisMembersMissing")]
    MembersMissing,
    #[serde(rename = "RedisMemberRestarting")]
    MemberRestarting,
    #[serde(rename = "RedisReplicaDisconnected")]
    ReplicaDisconnected,
    #[serde(rename = "RedisReplicaLagging")]
    ReplicaLagging,
    #[serde(rename = "RedisMemoryNearlyFull")]
    MemoryNearlyFull,
    #[serde(rename = "RedisConnectionsNearLimit")]
    ConnectionsNearLimit,
    #[serde(rename = "RedisBackupOverdue")]
    BackupOverdue,
    #[serde(rename = "RedisBackupFailing")]
    BackupFailing,
}

impl Alerts {
    pub(super) fn check(&self, problems: &mut Problems) {
        if !(1..=100).contains(&self.memory_percent) {
            problems.add(
                &["exporter", "alerts", "memory_percent"],
                format!("must be from 1 to 100, not {}", self.memory_percent),
            );
        }
        for (name, value) in &self.labels {
            problems.check(
                &["exporter", "alerts", "labels", name],
                check_label(name, value),
            );
        }
    }
}

fn check_label(name: &str, value: &str) -> Result<(), String> {
    let is_name = name.starts_with(|c: char| !c.is_ascii_digit())
        && !name.starts_with("__")
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if !is_name {
        return Err("a Prometheus label's name is letters, digits and '_', and starts with neither a digit nor \"__\"".into());
    }
    if OWN_LABELS.contains(&name) {
        return Err("the rules set this label themselves".into());
    }
    if value.contains("{{") {
        return Err("must not hold \"{{\", since Prometheus would run it as a template".into());
    }
    if value.len() > MAX_VALUE_BYTES || value.contains(char::is_control) {
        return Err(format!(
            "must be one line of at most {MAX_VALUE_BYTES} bytes"
        ));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::cluster::ClusterSpec;

    fn refused(alerts: Value) -> Vec<String> {
        let spec = json!({"name": "a", "exporter": {"alerts": alerts}});
        let spec: ClusterSpec = serde_json::from_value(spec).unwrap();
        (spec.validate().iter())
            .map(|problem| problem.path[2..].join("."))
            .collect()
    }

    #[test]
    fn what_prometheus_would_refuse_or_run_is_refused_by_name() {
        let long = "x".repeat(257);
        for (name, value) in [
            ("", "x"),
            ("1st", "x"),
            ("__name__", "x"),
            ("app.kubernetes.io/name", "x"),
            ("pod", "x"),
            ("team", "{{ $value }}"),
            ("team", "a\nb"),
            ("team", &long),
        ] {
            let labels = json!({"labels": {name: value}});
            assert_eq!(refused(labels), [format!("labels.{name}")]);
        }
        for percent in [0, 101] {
            let threshold = json!({"memory_percent": percent});
            assert_eq!(refused(threshold), ["memory_percent"]);
        }
        let labels = json!({"severity": "info", "channel": "#on-call \"eu\""});
        assert!(refused(json!({"labels": labels, "memory_percent": 100})).is_empty());
    }
}
