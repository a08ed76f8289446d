//! The arguments of `backup` that make a CronJob.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::validate::check_resources;
use super::{Backup, ClusterSpec, Cron, Resources, parse_duration};
use crate::layout::Role;
use crate::names::{self, check_dns_name, check_image_name, check_label_key};
use crate::problem::Problems;
use crate::quantity::Quantity;
use crate::scheduling::{Labels, check_labels};
use crate::url::{Scheme, Url};

const DEFAULT_TIMEOUT: &str = "1h";
/// For the pod to be scheduled and its image to be pulled.
const START_SECONDS: i64 = 600;
const BASE_MEMORY: i64 = 128 << 20;
const MEMORY_PER_SHARD: i64 = 4 << 20;
const MIN_MEMORY: i64 = 64 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct BackupResources {
    /// The cpu request.
    pub cpu: Quantity,
    /// The memory request, which is also the limit. Unset is 128Mi, and 4Mi more for each shard.
    pub memory: Option<Quantity>,
    /// A cpu limit. Unset is none.
    pub cpu_limit: Option<Quantity>,
}

impl Default for BackupResources {
    fn default() -> Self {
        Self {
            cpu: Quantity::from_millis(100),
            memory: None,
            cpu_limit: None,
        }
    }
}

/// The backups of a cluster that has a schedule.
#[derive(Clone, Copy, Debug)]
pub struct Schedule<'a> {
    pub cron: &'a str,
    pub image: &'a str,
    pub backup: &'a Backup,
    spec: &'a ClusterSpec,
}

impl Schedule<'_> {
    /// For how long a backup waits for an apply that holds the Lease.
    pub const WAIT_SECONDS: i64 = 1800;
    /// How many pods a Job tries.
    pub const ATTEMPTS: i32 = 2;
    /// How many Jobs that have succeeded are kept, and how many that have failed.
    pub const KEPT_JOBS: i32 = 1;

    pub fn timeout(&self) -> &str {
        self.backup.timeout.as_deref().unwrap_or(DEFAULT_TIMEOUT)
    }

    /// When Kubernetes ends a Job. The command's own limits come first, since they say more.
    pub fn deadline_seconds(&self) -> i64 {
        let timeout = parse_duration(self.timeout()).unwrap_or_default();
        let timeout = i64::try_from(timeout.as_secs()).unwrap_or(i64::MAX);
        timeout.saturating_add(Self::WAIT_SECONDS + START_SECONDS)
    }

    pub fn resources(&self) -> Resources {
        let own = self.backup.resources.clone();
        let usual = BASE_MEMORY + MEMORY_PER_SHARD * i64::from(self.spec.shard_count());
        Resources {
            cpu: own.cpu,
            memory: own.memory.unwrap_or(Quantity::from_bytes(usual)),
            cpu_limit: own.cpu_limit,
        }
    }

    /// The role whose nodes the pod may use.
    pub fn role(&self) -> Role {
        match self.spec.replica_count() {
            0 => Role::Primary,
            _ => Role::Replica,
        }
    }

    /// Without the cluster's own label, by which everything else finds its members.
    pub fn pod_labels(&self) -> Labels {
        let mut labels = self.spec.labels.clone();
        labels.extend(self.backup.pod_labels.clone());
        labels.insert(names::BACKUP_LABEL.into(), self.spec.name.clone());
        labels
    }
}

impl ClusterSpec {
    pub fn schedule(&self) -> Option<Schedule<'_>> {
        let backup = self.backup.as_ref()?;
        Some(Schedule {
            cron: backup.schedule.as_deref()?,
            image: backup.image.as_deref()?,
            backup,
            spec: self,
        })
    }

    pub(super) fn check_schedule(&self, problems: &mut Problems) {
        let Some(backup) = &self.backup else {
            return;
        };
        if let Some(cron) = &backup.schedule {
            problems.check(&["backup", "schedule"], cron.parse::<Cron>().map(drop));
            if backup.image.is_none() {
                let message = "a schedule needs the image of this provider, which its pods run";
                problems.add(&["backup", "image"], message);
            }
            if (backup.url.parse::<Url>()).is_ok_and(|it| it.scheme == Scheme::File) {
                let message =
                    "a schedule runs in a pod, which has no such folder. Use s3://, gs:// or az://";
                problems.add(&["backup", "url"], message);
            }
        }
        if let Some(image) = &backup.image {
            problems.check(&["backup", "image"], check_image_name(image));
        }
        if let Some(timeout) = &backup.timeout {
            problems.check(&["backup", "timeout"], parse_duration(timeout).map(drop));
        }
        if let Some(name) = &backup.service_account_name {
            problems.check(&["backup", "service_account_name"], check_dns_name(name));
        }
        if let Some(schedule) = self.schedule() {
            check_resources(&["backup"], &schedule.resources(), MIN_MEMORY, problems);
        }
        check_labels(&["backup", "pod_labels"], &backup.pod_labels, problems);
        check_keys(backup, problems);
    }
}

fn check_keys(backup: &Backup, problems: &mut Problems) {
    for (argument, map) in [
        ("pod_labels", &backup.pod_labels),
        ("pod_annotations", &backup.pod_annotations),
        (
            "service_account_annotations",
            &backup.service_account_annotations,
        ),
    ] {
        for key in map.keys() {
            let path = ["backup", argument, key];
            if key.starts_with("rediskube.io/") || key == names::MANAGED_BY_LABEL {
                problems.add(&path, "this key is the provider's own");
            } else if argument != "pod_labels" {
                problems.check(&path, check_label_key(key));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn refused(arguments: Value) -> String {
        let mut backup = json!({"url": "s3://b", "schedule": "@daily", "image": "ours:1"});
        (backup.as_object_mut().unwrap()).extend(arguments.as_object().unwrap().clone());
        let spec = json!({"name": "a", "backup": backup});
        let problems = serde_json::from_value::<ClusterSpec>(spec)
            .unwrap()
            .validate();
        Vec::from_iter(problems.iter().map(|it| it.path[1..].join("."))).join(" ")
    }

    #[test]
    fn what_would_break_the_cron_job_is_refused_by_name() {
        for (arguments, path) in [
            (json!({}), ""),
            (json!({"schedule": "daily"}), "schedule"),
            (json!({"image": null}), "image"),
            (json!({"image": "a b"}), "image"),
            (json!({"url": "file:///backups"}), "url"),
            (json!({"url": "file:///backups", "schedule": null}), ""),
            (json!({"timeout": "soon"}), "timeout"),
            (json!({"resources": {"memory": "1Mi"}}), "resources.memory"),
            (json!({"service_account_name": "A"}), "service_account_name"),
            (json!({"pod_labels": {"a": "b c"}}), "pod_labels.a"),
            (
                json!({"pod_annotations": {"a b": "c"}}),
                "pod_annotations.a b",
            ),
            (
                json!({"pod_labels": {"rediskube.io/cluster": "a"}}),
                "pod_labels.rediskube.io/cluster",
            ),
        ] {
            assert_eq!(refused(arguments), path);
        }
    }

    #[test]
    fn the_longest_name_fits_a_cron_job() {
        assert!(names::backup(&"a".repeat(names::MAX_CLUSTER_NAME)).len() <= 52);
    }
}
