//! The nested arguments that fit a cluster's pods into their surroundings.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::validate::check_resources;
use super::{ClusterSpec, SmallResources};
use crate::names::{check_dns_label, check_dns_name, check_image_name, quoted};
use crate::problem::{Problem, Problems};
use crate::scheduling::{Labels, check_labels};

const OWN_CONTAINERS: [&str; 2] = ["redis", "exporter"];
const OWN_FOLDERS: [&str; 2] = ["/data", "/rediskube"];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SecurityContext {
    /// Leaves the three ids below unset, for a platform such as OpenShift that assigns its own.
    pub assigned_ids: bool,
    /// The user that every container runs as.
    pub run_as_user: u32,
    /// The group that every container runs as.
    pub run_as_group: u32,
    /// The group that owns the volumes.
    pub fs_group: u32,
}

impl Default for SecurityContext {
    fn default() -> Self {
        // The user of the official images.
        Self {
            assigned_ids: false,
            run_as_user: 999,
            run_as_group: 999,
            fs_group: 999,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NetworkPolicy {
    /// Whether to create a NetworkPolicy that admits only the members and the pods in `from`.
    pub enabled: bool,
    /// The pods that may reach the servers and the exporter. Unset is every pod of the namespace.
    pub from: Vec<Peer>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Peer {
    /// The labels of their namespaces. Unset is the cluster's namespace, and `{}` is all.
    pub namespace_labels: Option<Labels>,
    /// Their own labels. Unset is any.
    pub pod_labels: Labels,
    /// A range of addresses in place of pods, such as that of a load balancer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cidr: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Monitor {
    ServiceMonitor,
    PodMonitor,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Volume {
    /// Where the server and the sidecars find it.
    pub mount_path: String,
    /// The Secret that it holds. With neither this nor `config_map_name`, it is an empty folder.
    #[serde(default)]
    pub secret_name: Option<String>,
    /// The ConfigMap that it holds.
    #[serde(default)]
    pub config_map_name: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sidecar {
    /// The container's image.
    pub image: String,
    /// Replaces the image's entrypoint.
    #[serde(default)]
    pub command: Vec<String>,
    /// Replaces the image's arguments.
    #[serde(default)]
    pub args: Vec<String>,
    /// Its environment variables.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// Its size, which placement counts.
    #[serde(default)]
    pub resources: SmallResources,
}

impl ClusterSpec {
    pub(super) fn check_operations(&self, problems: &mut Problems) {
        let pull_secrets = self
            .image_pull_secrets
            .iter()
            .map(|name| (&["image_pull_secrets"][..], name));
        let account = self
            .service_account_name
            .iter()
            .map(|name| (&["service_account_name"][..], name));
        let certificate = self
            .tls
            .iter()
            .map(|tls| (&["tls", "secret_name"][..], &tls.secret_name));
        for (path, name) in pull_secrets.chain(account).chain(certificate) {
            problems.check(path, check_dns_name(name));
        }
        if self.security_context.run_as_user == 0 {
            problems.add(
                &["security_context", "run_as_user"],
                "the pods do not run as root",
            );
        }
        for (index, peer) in self.network_policy.from.iter().enumerate() {
            let index = index.to_string();
            if let Some(range) = &peer.cidr {
                let path = ["network_policy", "from", &index, "cidr"];
                problems.check(&path, super::external::check_range(range));
                if peer.namespace_labels.is_some() || !peer.pod_labels.is_empty() {
                    problems.add(&path, "set cidr or labels, not both");
                }
            }
            check_labels(
                &["network_policy", "from", &index, "pod_labels"],
                &peer.pod_labels,
                problems,
            );
            check_labels(
                &["network_policy", "from", &index, "namespace_labels"],
                &peer.namespace_labels.clone().unwrap_or_default(),
                problems,
            );
        }
        problems.check(
            &["exporter", "image"],
            check_image_name(&self.exporter.image),
        );
        check_labels(
            &["exporter", "monitor_labels"],
            &self.exporter.monitor_labels,
            problems,
        );
        if let Some(alerts) = &self.exporter.alerts {
            alerts.check(problems);
        }
        if let Some(proxy) = &self.sentinel.proxy {
            problems.check(
                &["sentinel", "proxy", "image"],
                check_image_name(&proxy.image),
            );
        }
        check_env(&["env"], &self.env, problems);
        for name in self.env.keys().filter(|name| {
            name.starts_with("REDISKUBE_") || ["POD_IP", "PATH"].contains(&name.as_str())
        }) {
            problems.add(&["env", name], "the start script depends on this variable");
        }
        self.check_volumes(problems);
        for (name, sidecar) in &self.sidecars {
            problems.check(&["sidecars", name], check_dns_label(name, 63));
            if OWN_CONTAINERS.contains(&name.as_str()) {
                problems.add(
                    &["sidecars", name],
                    "the provider has a container of this name",
                );
            }
            problems.check(
                &["sidecars", name, "image"],
                check_image_name(&sidecar.image),
            );
            check_env(&["sidecars", name, "env"], &sidecar.env, problems);
            check_resources(
                &["sidecars", name],
                &(&sidecar.resources).into(),
                4 << 20,
                problems,
            );
        }
    }

    fn check_volumes(&self, problems: &mut Problems) {
        let mut paths = BTreeSet::new();
        for (name, volume) in &self.volumes {
            problems.check(&["volumes", name], check_dns_label(name, 57));
            let path = volume.mount_path.trim_end_matches('/');
            let is_plain = path.starts_with('/')
                && path
                    .split('/')
                    .skip(1)
                    .all(|part| !["", ".", ".."].contains(&part));
            let is_ours = OWN_FOLDERS
                .iter()
                .any(|own| format!("{path}/").starts_with(&format!("{own}/")));
            if !is_plain || is_ours || !paths.insert(path) {
                let message = format!(
                    "{} must be an absolute path of its own, outside /data and /rediskube",
                    quoted(&volume.mount_path)
                );
                problems.add(&["volumes", name, "mount_path"], message);
            }
            match (&volume.secret_name, &volume.config_map_name) {
                (Some(_), Some(_)) => problems.add(
                    &["volumes", name],
                    "set secret_name or config_map_name, not both",
                ),
                (Some(source), None) | (None, Some(source)) => {
                    problems.check(&["volumes", name], check_dns_name(source))
                }
                (None, None) => {}
            }
        }
    }

    /// What members cannot take up one at a time, since old and new ones could not talk.
    pub fn cannot_follow(&self, before: &Self) -> Vec<Problem> {
        let mut problems = Problems::default();
        self.check_stage_after(before, &mut problems);
        if before.external.is_some() && !self.auth.enabled {
            problems.add(&["auth", "enabled"], "the password would go while outside clients can still connect. Remove external in an apply of its own first");
        }
        if self.mode == super::Mode::Sentinel && self.master_name() != before.master_name() {
            problems.add(&["sentinel", "master_name"], "the sentinels and their clients know the primary by this name. Destroy the cluster, keeping its volumes, and create it again");
        }
        if self.cluster_domain != before.cluster_domain {
            problems.add(&["cluster_domain"], "the members know each other by their full names. Destroy the cluster, keeping its volumes, and create it again");
        }
        problems.into_vec()
    }
}

fn check_env(path: &[&str], env: &BTreeMap<String, String>, problems: &mut Problems) {
    for (name, value) in env {
        let is_name = name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_name || value.contains('\0') {
            problems.add(
                &[path, &[name]].concat(),
                "a variable's name is letters, digits and '_', and its value holds no NUL",
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_would_break_the_pod_is_refused_by_name() {
        for (arguments, path) in [
            (json!({"env": {"POD_IP": "x"}}), "env.POD_IP"),
            (json!({"env": {"A B": "x"}}), "env.A B"),
            (
                json!({"volumes": {"v": {"mount_path": "/data/x"}}}),
                "volumes.v.mount_path",
            ),
            (
                json!({"volumes": {"v": {"mount_path": "/tmp/../data"}}}),
                "volumes.v.mount_path",
            ),
            (
                json!({"sidecars": {"redis": {"image": "busybox"}}}),
                "sidecars.redis",
            ),
            (
                json!({"security_context": {"run_as_user": 0}}),
                "security_context.run_as_user",
            ),
        ] {
            let mut arguments = arguments;
            arguments["name"] = "a".into();
            let problems = serde_json::from_value::<ClusterSpec>(arguments)
                .unwrap()
                .validate();
            assert_eq!(
                problems
                    .iter()
                    .map(|problem| problem.path.join("."))
                    .collect::<Vec<_>>(),
                [path]
            );
        }
    }
}
