//! A data member's settings: the provider's defaults, then the user's `config`.

use std::collections::BTreeMap;

use crate::cluster::{ClusterSpec, Mode};
use crate::names::quoted;
use crate::problem::Problems;

pub type Config = BTreeMap<String, String>;

const MAX_VALUE_BYTES: usize = 4096;
const DEFAULT_NODE_TIMEOUT_MS: u64 = 5000;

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

/// Settings that a running server does not accept.
const NEED_RESTART: &[&str] = &[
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

/// Settings whose value is several words, with how many go on one line of the file.
const WORDS_PER_LINE: &[(&str, usize)] = &[
    ("save", 2),
    ("client-output-buffer-limit", 4),
    ("oom-score-adj-values", usize::MAX),
    ("latency-tracking-info-percentiles", usize::MAX),
    ("shutdown-on-sigint", usize::MAX),
    ("shutdown-on-sigterm", usize::MAX),
    ("loadmodule", usize::MAX),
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

pub fn needs_restart(key: &str) -> bool {
    NEED_RESTART.contains(&key)
}

impl ClusterSpec {
    pub fn server_config(&self) -> Config {
        const MIB: i64 = 1 << 20;
        let memory = self.resources.memory.units();
        let snapshots = self.storage.enabled && !self.appends();
        let mut config: Config = [
            (
                "appendonly",
                if self.appends() { "yes" } else { "no" }.into(),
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
            // The rest of the limit is for the server itself and for what a fork copies.
            (
                "maxmemory",
                (memory.saturating_sub(16 * MIB) / 4 * 3).to_string(),
            ),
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
        if self.mode == Mode::Cluster {
            config.insert(
                "cluster-node-timeout".into(),
                DEFAULT_NODE_TIMEOUT_MS.to_string(),
            );
        }
        config.extend(self.config.clone());
        config
    }

    fn appends(&self) -> bool {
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
                    .is_none_or(|save| !save.trim().is_empty()))
    }

    /// The bytes of data that one shard can hold.
    pub fn max_memory(&self) -> u64 {
        let limit = self.resources.memory.units().unsigned_abs();
        let set = self
            .server_config()
            .get("maxmemory")
            .and_then(|text| parse_bytes(text));
        set.filter(|bytes| *bytes > 0).unwrap_or(limit)
    }

    pub(crate) fn check_config(&self, problems: &mut Problems) {
        for (key, value) in &self.config {
            problems.check(&["config", key], check_setting(key, value));
        }
        if self.max_memory() > self.resources.memory.units().unsigned_abs()
            && self.config.contains_key("maxmemory")
        {
            let limit = &self.resources.memory;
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
        Err(format!(
            "{} is not the name of a setting: use lower-case letters, digits, '-', '_' and '.'",
            quoted(key)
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

/// A size as `redis.conf` writes it: `1k` is 1000 bytes and `1kb` is 1024.
fn parse_bytes(text: &str) -> Option<u64> {
    let text = text.to_ascii_lowercase();
    let digits = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit: u64 = match &text[digits.len()..] {
        "" | "b" => 1,
        "k" => 1000,
        "kb" => 1 << 10,
        "m" => 1_000_000,
        "mb" => 1 << 20,
        "g" => 1_000_000_000,
        "gb" => 1 << 30,
        _ => return None,
    };
    digits.parse::<u64>().ok()?.checked_mul(unit)
}

/// The settings as a file, in which no value can end its line or start another.
pub fn to_file(config: &Config) -> String {
    let mut file = String::new();
    for (key, value) in config {
        let words: Vec<&str> = value.split_whitespace().collect();
        let per_line = WORDS_PER_LINE
            .iter()
            .find(|(name, _)| name == key)
            .filter(|_| !words.is_empty());
        let whole = [value.as_str()];
        for line in per_line.map_or(whole.chunks(1), |(_, count)| words.chunks(*count)) {
            let line: Vec<String> = line.iter().map(|word| quote(word)).collect();
            file.push_str(&format!("{key} {}\n", line.join(" ")));
        }
    }
    file
}

/// One argument, as the server's config parser and the CLI read it.
pub fn quote(text: &str) -> String {
    let escaped: String = text
        .bytes()
        .map(|byte| match byte {
            b'"' | b'\\' => format!("\\{}", char::from(byte)),
            b' '..=b'~' => char::from(byte).to_string(),
            _ => format!("\\x{byte:02x}"),
        })
        .collect();
    format!("\"{escaped}\"")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(settings: &[(&str, &str)]) -> ClusterSpec {
        let config = settings
            .iter()
            .map(|(key, value)| (key.to_string(), value.to_string()))
            .collect();
        ClusterSpec {
            config,
            ..ClusterSpec::named("a")
        }
    }

    #[test]
    fn the_least_memory_of_all_is_refused() {
        let mut spec = with(&[("maxmemory", "100mb")]);
        spec.resources.memory = i64::MIN.to_string().parse().unwrap();
        let problems = format!("{:?}", spec.validate());
        assert!(
            problems.contains(r#"["resources", "memory"]"#),
            "{problems}"
        );
    }

    #[test]
    fn a_value_stays_text() {
        let config = with(&[
            ("proc-title-template", "a \"b\" $c #d \\\nrequirepass é"),
            ("save", "900 1 60 5"),
        ])
        .config;
        assert_eq!(
            to_file(&config),
            "proc-title-template \"a \\\"b\\\" $c #d \\\\\\x0arequirepass \\xc3\\xa9\"\n\
             save \"900\" \"1\"\nsave \"60\" \"5\"\n"
        );
        assert_eq!(to_file(&with(&[("save", "")]).config), "save \"\"\n");
    }

    #[test]
    fn owned_and_malformed_settings_are_refused_by_name() {
        for (key, value) in [
            ("requirepass", "x"),
            ("cluster-announce-ip", "x"),
            ("Port", "1"),
            ("a\nb", "1"),
            ("maxmemory", "1gb"),
        ] {
            let problems = with(&[(key, value)]).validate();
            assert_eq!(
                problems
                    .iter()
                    .map(|problem| &problem.path[1])
                    .collect::<Vec<_>>(),
                [key]
            );
        }
    }

    #[test]
    fn maxmemory_follows_the_limit_unless_set() {
        assert_eq!(with(&[]).max_memory(), 180 << 20);
        assert_eq!(with(&[("maxmemory", "100MB")]).max_memory(), 100 << 20);
        assert_eq!(with(&[("maxmemory", "0")]).max_memory(), 256 << 20);
    }

    #[test]
    fn snapshots_stand_in_for_the_append_only_file() {
        assert!(with(&[("appendonly", "no")]).is_persistent());
        assert!(!with(&[("appendonly", "no"), ("save", "")]).is_persistent());
    }
}
