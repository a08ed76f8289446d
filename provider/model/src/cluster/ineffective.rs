//! The arguments that are set, and that the other arguments leave without effect.
//!
//! One that holds its default counts as unset, since a module may pass defaults on.

use std::fmt;

use super::{
    Acl, Alerts, Auth, Backup, BackupResources, ClusterSpec, Exporter, Mode, Position, Proxy,
    SecurityContext, Sentinels, Storage,
};
use crate::names::REDIS_PORT;
use crate::takeover::Takeover;

/// How the names of the settings start that matter only while the append-only file is written.
const APPEND_SETTINGS: [&str; 7] = [
    "appendfsync",
    "no-appendfsync-on-rewrite",
    "auto-aof-rewrite-",
    "aof-rewrite-",
    "aof-timestamp-",
    "aof-use-",
    "aof-load-",
];

/// What the arguments are about to be applied to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occasion {
    Create,
    Change,
    /// A cluster that still has original servers.
    Takeover,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ineffective {
    /// From the resource down: attribute names and map keys.
    pub path: Vec<String>,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The `enabled` of the object at this path is false.
    Disabled(&'static str),
    /// It only qualifies these arguments, which are unset.
    Lacks(&'static str),
    /// This argument takes its place.
    ReplacedBy(&'static str),
    OnlyInMode(&'static str),
    NoReplicas,
    ReplacedForEveryRole,
    NoAppendOnlyFile,
    NoTls,
    NothingImported,
}

impl Ineffective {
    /// The top-level arguments that must be known for this to be certain.
    pub fn depends_on(&self) -> Vec<&str> {
        let others: &[&str] = match self.cause {
            Cause::Disabled(_)
            | Cause::Lacks(_)
            | Cause::ReplacedBy(_)
            | Cause::NothingImported => &[],
            Cause::OnlyInMode(_) => &["mode"],
            Cause::NoReplicas | Cause::ReplacedForEveryRole => &["mode", "replicas_per_shard"],
            Cause::NoAppendOnlyFile => &["storage"],
            Cause::NoTls => &["tls"],
        };
        let own = self.path.first().map(String::as_str);
        own.into_iter().chain(others.iter().copied()).collect()
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Disabled(object) => write!(f, "It is used only with {object}.enabled = true"),
            Self::Lacks(arguments) => write!(f, "It is used only with {arguments}"),
            Self::ReplacedBy(argument) => write!(f, "It is not used while {argument} is set"),
            Self::OnlyInMode(mode) => write!(f, "It is used only with mode = \"{mode}\""),
            Self::NoReplicas => f.write_str("The cluster has no replicas"),
            Self::ReplacedForEveryRole => f.write_str(
                "Every member has its own in primary, replica or sentinel, which replaces this one",
            ),
            Self::NoAppendOnlyFile => f.write_str(
                "The append-only file is off, by storage.enabled or by appendonly in config",
            ),
            Self::NoTls => f.write_str("It is used only with tls"),
            Self::NothingImported => f.write_str(
                "This plan creates a new cluster. To take over a Redis, import it first",
            ),
        }
    }
}

#[derive(Default)]
struct List(Vec<Ineffective>);

impl List {
    /// Adds each argument of the object at `parent` that is marked as set.
    fn add(&mut self, cause: Cause, parent: &[&str], arguments: &[(&str, bool)]) {
        for (name, _) in arguments.iter().filter(|(_, is_set)| *is_set) {
            let path = parent.iter().chain([name]);
            self.0.push(Ineffective {
                path: path.map(|step| (*step).to_owned()).collect(),
                cause,
            });
        }
    }
}

impl ClusterSpec {
    pub fn ineffective(&self, occasion: Occasion) -> Vec<Ineffective> {
        let mut list = List::default();
        self.ineffective_sentinels(&mut list);
        self.ineffective_positions(&mut list);
        self.ineffective_config(&mut list);
        of_storage(&self.storage, &mut list);
        of_exporter(&self.exporter, &mut list);
        of_security_context(&self.security_context, &mut list);
        of_acl(&self.acl, &mut list);
        if let Some(backup) = &self.backup {
            of_backup(backup, &mut list);
        }
        // A takeover logs in to the original servers with `auth`, whatever else that says.
        if occasion != Occasion::Takeover {
            of_auth(&self.auth, &self.acl, &mut list);
        }
        if !self.network_policy.enabled {
            list.add(
                Cause::Disabled("network_policy"),
                &["network_policy"],
                &[("from", !self.network_policy.from.is_empty())],
            );
        }
        if self.plaintext_listener().is_none() {
            let is_set = self.plaintext_port.is_some_and(|it| it != REDIS_PORT);
            let cause = Cause::Lacks("no tls, or with a tls.mode of allow or prefer");
            list.add(cause, &[], &[("plaintext_port", is_set)]);
        }
        if occasion == Occasion::Create {
            let is_set = self.takeover != Takeover::default();
            list.add(Cause::NothingImported, &[], &[("takeover", is_set)]);
        }
        list.0
    }

    fn ineffective_sentinels(&self, list: &mut List) {
        if self.mode != Mode::Sentinel {
            let is_set = self.sentinel != Sentinels::default();
            list.add(Cause::OnlyInMode("sentinel"), &[], &[("sentinel", is_set)]);
        } else if let Some(proxy) = self.sentinel.proxy.as_ref().filter(|it| !it.enabled) {
            let unset = Proxy::default();
            list.add(
                Cause::Disabled("sentinel.proxy"),
                &["sentinel", "proxy"],
                &[
                    ("count", proxy.count != unset.count),
                    ("image", proxy.image != unset.image),
                    ("resources", proxy.resources != unset.resources),
                ],
            );
        }
    }

    fn ineffective_positions(&self, list: &mut List) {
        if self.replica_count() == 0 {
            let is_set = self.replica != Position::default();
            list.add(Cause::NoReplicas, &[], &[("replica", is_set)]);
        }
        let roles = self.roles();
        let is_replaced = |has_own: fn(&Position) -> bool| {
            roles.iter().all(|role| has_own(&self.overrides(*role).1))
        };
        list.add(
            Cause::ReplacedForEveryRole,
            &[],
            &[
                (
                    "node_pool",
                    self.node_pool.is_some() && is_replaced(|it| it.node_pool.is_some()),
                ),
                (
                    "node_selector",
                    !self.node_selector.is_empty() && is_replaced(|it| it.node_selector.is_some()),
                ),
                (
                    "tolerations",
                    !self.tolerations.is_empty() && is_replaced(|it| it.tolerations.is_some()),
                ),
            ],
        );
    }

    fn ineffective_config(&self, list: &mut List) {
        for name in self.config.keys() {
            let is_of_appending = APPEND_SETTINGS.iter().any(|it| name.starts_with(it));
            let cause = if name.starts_with("cluster-") && self.mode != Mode::Cluster {
                Cause::OnlyInMode("cluster")
            } else if name.starts_with("tls-") && self.tls.is_none() {
                Cause::NoTls
            } else if is_of_appending && !self.appends() {
                Cause::NoAppendOnlyFile
            } else {
                continue;
            };
            list.add(cause, &["config"], &[(name, true)]);
        }
    }
}

/// `retain` is not among them: it also decides about the volumes that an earlier cluster left.
fn of_storage(storage: &Storage, list: &mut List) {
    if !storage.enabled {
        list.add(
            Cause::Disabled("storage"),
            &["storage"],
            &[
                ("size", storage.size != Storage::default().size),
                ("class", storage.class.is_some()),
            ],
        );
    }
}

fn of_exporter(exporter: &Exporter, list: &mut List) {
    let alerts = exporter.alerts.clone().unwrap_or_default();
    let wants_alerts = exporter.alerts.is_some() && alerts.enabled;
    let (unset, has_labels) = (Exporter::default(), !exporter.monitor_labels.is_empty());
    if !exporter.enabled {
        return list.add(
            Cause::Disabled("exporter"),
            &["exporter"],
            &[
                ("image", exporter.image != unset.image),
                ("resources", exporter.resources != unset.resources),
                ("monitor", exporter.monitor.is_some()),
                ("monitor_labels", has_labels),
                ("alerts", wants_alerts),
            ],
        );
    }
    if exporter.monitor.is_none() && !wants_alerts {
        list.add(
            Cause::Lacks("exporter.monitor or exporter.alerts"),
            &["exporter"],
            &[("monitor_labels", has_labels)],
        );
    }
    if !alerts.enabled {
        let usual_percent = Alerts::default().memory_percent;
        list.add(
            Cause::Disabled("exporter.alerts"),
            &["exporter", "alerts"],
            &[
                ("labels", !alerts.labels.is_empty()),
                ("exclude", !alerts.exclude.is_empty()),
                ("memory_percent", alerts.memory_percent != usual_percent),
            ],
        );
    }
}

fn of_security_context(context: &SecurityContext, list: &mut List) {
    let unset = SecurityContext::default();
    if context.assigned_ids {
        list.add(
            Cause::ReplacedBy("security_context.assigned_ids"),
            &["security_context"],
            &[
                ("run_as_user", context.run_as_user != unset.run_as_user),
                ("run_as_group", context.run_as_group != unset.run_as_group),
                ("fs_group", context.fs_group != unset.fs_group),
            ],
        );
    }
}

fn of_auth(auth: &Auth, acl: &Acl, list: &mut List) {
    let key = ("secret_key", auth.secret_key != Auth::default().secret_key);
    let version = ("password_wo_version", auth.password_wo_version.is_some());
    let has_users =
        !acl.users.is_empty() || acl.secret_name.is_some() || acl.config_map_name.is_some();
    if !auth.enabled {
        list.add(
            Cause::Disabled("auth"),
            &["auth"],
            &[
                ("secret_name", auth.secret_name.is_some()),
                key,
                ("password_wo", auth.password_wo.is_some()),
                version,
                ("keep_previous", auth.keep_previous && !has_users),
            ],
        );
    } else if auth.secret_name.is_some() {
        list.add(Cause::ReplacedBy("auth.secret_name"), &["auth"], &[version]);
    } else {
        list.add(Cause::Lacks("auth.secret_name"), &["auth"], &[key]);
    }
}

fn of_acl(acl: &Acl, list: &mut List) {
    if acl.secret_name.is_none() && acl.config_map_name.is_none() {
        list.add(
            Cause::Lacks("acl.secret_name or acl.config_map_name"),
            &["acl"],
            &[("key", acl.key != Acl::default().key)],
        );
    }
    for (name, user) in acl.users.iter().filter(|(_, it)| it.secret_name.is_none()) {
        list.add(
            Cause::Lacks("that user's secret_name"),
            &["acl", "users", name],
            &[(
                "secret_key",
                user.secret_key != super::server::password_key(),
            )],
        );
    }
}

fn of_backup(backup: &Backup, list: &mut List) {
    let annotations = (
        "service_account_annotations",
        !backup.service_account_annotations.is_empty(),
    );
    if backup.schedule.is_none() {
        list.add(
            Cause::Lacks("backup.schedule"),
            &["backup"],
            &[
                ("image", backup.image.is_some()),
                ("timeout", backup.timeout.is_some()),
                ("resources", backup.resources != BackupResources::default()),
                (
                    "service_account_name",
                    backup.service_account_name.is_some(),
                ),
                annotations,
                ("pod_labels", !backup.pod_labels.is_empty()),
                ("pod_annotations", !backup.pod_annotations.is_empty()),
            ],
        );
    } else if backup.service_account_name.is_some() {
        list.add(
            Cause::ReplacedBy("backup.service_account_name"),
            &["backup"],
            &[annotations],
        );
    }
}
