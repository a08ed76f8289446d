//! A data member's settings: the provider's defaults, then the user's `config`.

mod compare;
mod file;
mod live;
mod original;
mod review;
mod table;
#[cfg(test)]
mod tests;
mod value;

use std::collections::BTreeMap;

use crate::cluster::ClusterSpec;
use crate::names::quoted;
use crate::problem::Problems;

pub use compare::{differences, shown};
pub use file::{quote, to_file};
pub use live::{Dialect, on_one_line, sets};
pub use original::OriginalSettings;
pub use review::Review;
pub use table::{Effect, hidden_names, names_of};
pub(crate) use value::parse_bytes;

pub type Config = BTreeMap<String, String>;

const LOAD_MODULE: &str = "loadmodule";
/// How the settings of the modules in the Redis 8 image start. Any other module's have a dot.
const BUNDLED_PREFIXES: [&str; 4] = ["search-", "ts-", "bf-", "cf-"];
const MAX_VALUE_BYTES: usize = 4096;

/// Settings that the provider or the start script decides, with what to use instead.
const OWNED: &[(&str, &[&str])] = &[
    ("use auth", &["requirepass"]),
    ("use acl", &["aclfile", "user", "rename-command"]),
    (
        "use tls",
        &[
            "tls-port",
            "tls-cert-file",
            "tls-key-file",
            "tls-key-file-pass",
            "tls-ca-cert-file",
            "tls-ca-cert-dir",
            "tls-client-cert-file",
            "tls-client-key-file",
            "tls-client-key-file-pass",
            "tls-auth-clients",
            "tls-cluster",
            "tls-replication",
        ],
    ),
    (
        "members could not find or follow each other",
        &[
            "bind",
            "port",
            "protected-mode",
            "replicaof",
            "slaveof",
            "masterauth",
            "masteruser",
            "primaryauth",
            "primaryuser",
            "replica-announce-ip",
            "replica-announce-port",
            "replica-announced",
            "slave-announce-ip",
            "slave-announce-port",
            "replica-priority",
            "replica-read-only",
            "slave-read-only",
            "slave-priority",
            "cluster-enabled",
            "cluster-port",
            "cluster-config-file",
            "cluster-preferred-endpoint-type",
            "cluster-allow-replica-migration",
            "cluster-replica-no-failover",
            "cluster-slave-no-failover",
            "cluster-replica-validity-factor",
            "cluster-slave-validity-factor",
        ],
    ),
    (
        "the pod's files and process depend on it",
        &[
            "dir",
            "dbfilename",
            "appendfilename",
            "appenddirname",
            "daemonize",
            "supervised",
            "pidfile",
            "logfile",
            "include",
            "unixsocket",
        ],
    ),
];

/// The settings that a pod's revision covers. This list cannot change, since pods would restart for
/// it. Any other setting that needs a restart gets one by marking the pods as stale.
const IN_POD_REVISION: &[&str] = &[
    "always-show-logo",
    "cluster-databases",
    "databases",
    "disable-thp",
    "enable-debug-command",
    "enable-module-command",
    "enable-protected-configs",
    "io-threads",
    "io-threads-do-reads",
    "loadmodule",
    "rdbchecksum",
    "set-proc-title",
    "socket-mark-id",
    "syslog-enabled",
    "syslog-facility",
    "syslog-ident",
    "tcp-backlog",
    "aof_rewrite_cpulist",
    "aof-rewrite-cpulist",
    "bgsave_cpulist",
    "bgsave-cpulist",
    "bio_cpulist",
    "bio-cpulist",
    "server_cpulist",
    "server-cpulist",
];

fn why_owned(key: &str) -> Option<&'static str> {
    let key = if key.starts_with("cluster-announce-") {
        "port"
    } else {
        key
    };
    OWNED
        .iter()
        .find(|(_, keys)| keys.contains(&key))
        .map(|(why, _)| *why)
}

/// Owned settings differ from member to member, and some are secret.
pub fn is_owned(key: &str) -> bool {
    why_owned(key).is_some()
}

pub(crate) fn is_in_pod_revision(key: &str) -> bool {
    IN_POD_REVISION.contains(&key)
}

pub fn is_of_a_module(key: &str) -> bool {
    key.contains('.') || BUNDLED_PREFIXES.iter().any(|start| key.starts_with(start))
}

impl ClusterSpec {
    pub fn module_count(&self) -> usize {
        let value = self.config.get(LOAD_MODULE);
        value.map_or(0, |value| file::modules(value).len())
    }

    pub fn appends(&self) -> bool {
        self.config
            .get("appendonly")
            .map_or(self.storage.enabled, |value| value == "yes")
    }

    /// Whether a member that restarts finds its data again.
    pub fn is_persistent(&self) -> bool {
        self.storage.enabled
            && (self.appends()
                || self
                    .config
                    .get("save")
                    .is_none_or(|save| !file::words(save).is_empty()))
    }

    pub(crate) fn check_config(&self, problems: &mut Problems) {
        for (key, value) in &self.config {
            problems.check(&["config", key], check_setting(key, value));
        }
        let limit = &self.resources.memory;
        let max_memory = self.config.get("maxmemory").and_then(|it| parse_bytes(it));
        if max_memory > Some(limit.units().unsigned_abs()) {
            problems.add(&["config", "maxmemory"], format!("is more than resources.memory ({limit}), so the kernel would kill the server first"));
        }
    }
}

fn check_setting(key: &str, value: &str) -> Result<(), String> {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_.".contains(c);
    if !key.starts_with(|c: char| c.is_ascii_lowercase())
        || key.len() > 128
        || !key.chars().all(allowed)
    {
        let known = table::Table::all()
            .iter()
            .flat_map(|table| table.settings.keys());
        let near = (key.len() <= 128).then(|| value::nearest(key, known.copied()));
        Err(format!(
            "{} is not the name of a setting: use lower-case letters, digits, '-', '_' and '.'{}",
            quoted(key),
            near.flatten()
                .map(|near| format!(". Did you mean {near}?"))
                .unwrap_or_default()
        ))
    } else if let Some(why) = why_owned(key) {
        Err(format!("the provider must own {key}: {why}"))
    } else if value.contains('\0') || value.len() > MAX_VALUE_BYTES {
        Err(format!(
            "the value of {key} holds a NUL or is over {MAX_VALUE_BYTES} bytes"
        ))
    } else if key == "appendonly" && !["yes", "no"].contains(&value) {
        Err("appendonly is \"yes\" or \"no\"".into())
    } else {
        Ok(())
    }
}
