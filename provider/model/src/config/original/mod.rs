//! The settings of a server that something else made: those that its owner has changed, and which of
//! them `config` can hold.

mod differences;
mod parts;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::table::{Setting, Table, names_of};
use super::value::Type;
use super::{Config, check_setting, is_owned};
use crate::cluster::ClusterSpec;
use crate::version::Version;
use parts::Parts;

/// How a server is reached, logged in to and joined to the others. A takeover sets all that up anew
/// from `auth`, `acl` and `tls`, so these are no news.
const WIRING: [&str; 16] = [
    "aclfile",
    "bind",
    "cluster-config-file",
    "cluster-enabled",
    "dir",
    "masterauth",
    "masteruser",
    "pidfile",
    "port",
    "primaryauth",
    "primaryuser",
    "protected-mode",
    "replicaof",
    "requirepass",
    "slaveof",
    "tls-",
];

/// Parts of the names of settings that refer to the original pod's files, addresses, cpus or zone.
const LOCAL: [&str; 9] = [
    "availability-zone",
    "bind-source-addr",
    "cpulist",
    "locale-collate",
    "rdma-",
    "socket-mark-id",
    "syslog-",
    "tls-dh-params-file",
    "unixsocket",
];

/// Parts of the names of settings whose text may be a secret.
const SECRET: [&str; 7] = [
    "auth",
    "credential",
    "key",
    "pass",
    "secret",
    "seed",
    "token",
];

/// It holds no secret, and is part of a cluster's private state.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OriginalSettings {
    version: Version,
    /// Those that differ from the server's defaults, each under one of its names.
    changed: Config,
    /// Those that differ too, and whose values stay behind.
    withheld: BTreeMap<String, Withheld>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Withheld {
    Owned,
    Local,
    Secret,
    OfModule,
    Refused,
}

impl OriginalSettings {
    /// `reported` is the server's answer to `CONFIG GET`, `stated` has the names that its files and
    /// command line set, and `spec` names its image.
    pub fn read(
        spec: &ClusterSpec,
        version: Version,
        reported: &Config,
        stated: &BTreeSet<String>,
    ) -> Self {
        let tables = Table::by_likeness(version);
        let is_pinned = tables.iter().any(|table| table.version == version);
        let mut settings = Self {
            version,
            changed: Config::new(),
            withheld: BTreeMap::new(),
        };
        for (name, value) in reported {
            let mut names = names_of(name);
            names.retain(|name| reported.contains_key(*name));
            let as_stated = names.iter().find(|name| stated.contains(**name));
            if as_stated.or(names.first()) != Some(&name.as_str()) || is_wiring(name) {
                continue;
            }
            let known = Vec::from_iter(tables.iter().filter_map(|table| table.heeded(name)));
            let change = match (&known[..], as_stated.is_some()) {
                // With no default to compare it with, only its owner's word shows that it was set.
                ([], is_stated) => is_stated.then(|| value.clone()),
                // The defaults of a version with no table may be those of any other.
                (all, true) if !is_pinned => all.iter().find_map(|it| change_of(it, value)),
                ([likeliest, ..], _) => change_of(likeliest, value),
            };
            match (change, why_withheld(name, value, known.first().copied())) {
                (None, _) => {}
                (Some(_), Some(why)) => drop(settings.withheld.insert(name.clone(), why)),
                (Some(value), None) => drop(settings.changed.insert(name.clone(), value)),
            }
        }
        settings.withhold_refused(spec);
        settings
    }

    /// What `config` needs for the new members to be like this server.
    pub fn changed(&self) -> &Config {
        &self.changed
    }

    fn withhold_refused(&mut self, spec: &ClusterSpec) {
        let trial = ClusterSpec {
            config: self.changed.clone(),
            ..spec.clone()
        };
        let refusals = trial.review_config(None).refusals.into_iter();
        for name in refusals.filter_map(|mut refusal| refusal.path.pop()) {
            self.changed.remove(&name);
            self.withheld.insert(name, Withheld::Refused);
        }
    }
}

/// As much of the value as differs from the default.
fn change_of(setting: &Setting, value: &str) -> Option<String> {
    let default = Parts::of(Some(setting), setting.default);
    let changed = Parts::of(Some(setting), value).without(&default);
    match setting.kind {
        _ if changed.is_empty() => None,
        // The replicas' class must stay open for the memory budget, unless it was changed too.
        Type::BufferLimits { .. } => Some(changed.to_string()),
        _ => Some(value.to_owned()),
    }
}

fn is_wiring(name: &str) -> bool {
    is_owned(name) && (name.contains("-announce-") || WIRING.iter().any(|it| name.starts_with(it)))
}

fn is_local(name: &str) -> bool {
    LOCAL.iter().any(|part| name.contains(part))
}

fn why_withheld(name: &str, value: &str, setting: Option<&Setting>) -> Option<Withheld> {
    let is_text = setting.is_none_or(|setting| matches!(setting.kind, Type::Text));
    if is_owned(name) {
        Some(Withheld::Owned)
    } else if is_local(name) {
        Some(Withheld::Local)
    } else if is_text && SECRET.iter().any(|part| name.contains(part)) {
        Some(Withheld::Secret)
    } else if name.contains('.') {
        Some(Withheld::OfModule)
    } else {
        check_setting(name, value).err().map(|_| Withheld::Refused)
    }
}
