//! The arguments `backup` and `restore`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{BackupResources, ClusterSpec};
use crate::names::check_dns_name;
use crate::problem::Problems;
use crate::scheduling::Labels;
use crate::url::Url;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Backup {
    /// Where backups go, such as `s3://bucket/redis`. The schemes are `s3`, `gs`, `az` and `file`. Each backup is a folder under `NAMESPACE/NAME` there.
    pub url: String,
    /// A Secret in the cluster's namespace with the storage's keys, endpoint and region. What it leaves out comes from the environment of whoever takes the backup, as a workload identity does.
    #[serde(default)]
    pub secret_name: Option<String>,
    /// When a CronJob takes a backup, in UTC, such as `0 * * * *` or `@daily`. It needs `image`.
    #[serde(default)]
    pub schedule: Option<String>,
    /// The image of this provider, which the CronJob runs.
    #[serde(default)]
    pub image: Option<String>,
    /// How many of this cluster's backups to keep. The older ones are deleted after each backup. Unset keeps all.
    #[serde(default)]
    pub keep: Option<u32>,
    /// Whether a destroy takes a backup first, and deletes nothing if that fails.
    #[serde(default)]
    pub on_destroy: bool,
    /// How long a scheduled backup may take. Unset is `1h`.
    #[serde(default)]
    pub timeout: Option<String>,
    /// The size of the CronJob's pod, which placement counts.
    #[serde(default)]
    pub resources: BackupResources,
    /// An existing service account for the CronJob's pod, which is given the rights that a backup needs. Unset creates `NAME-backup`.
    #[serde(default)]
    pub service_account_name: Option<String>,
    /// Annotations for the service account `NAME-backup`, such as those of a workload identity.
    #[serde(default)]
    pub service_account_annotations: Labels,
    /// Labels for the CronJob's pod, beyond the cluster's `labels`.
    #[serde(default)]
    pub pod_labels: Labels,
    /// Annotations for the CronJob's pod, beyond the cluster's `annotations`.
    #[serde(default)]
    pub pod_annotations: Labels,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Restore {
    /// One backup, a cluster's folder of backups, which stands for its newest, an `.rdb` file or a folder of such files.
    pub url: String,
    /// A Secret in the cluster's namespace with the storage's keys, endpoint and region. Unset is `backup.secret_name`.
    #[serde(default)]
    pub secret_name: Option<String>,
}

impl ClusterSpec {
    /// The Secret with which `restore.url` is read.
    pub fn restore_secret(&self) -> Option<&str> {
        let own = self
            .restore
            .as_ref()
            .and_then(|it| it.secret_name.as_deref());
        own.or_else(|| self.backup.as_ref()?.secret_name.as_deref())
    }

    pub(super) fn check_backups(&self, problems: &mut Problems) {
        let backup = (self.backup.iter()).map(|it| ("backup", &it.url, &it.secret_name));
        let restore = (self.restore.iter()).map(|it| ("restore", &it.url, &it.secret_name));
        for (argument, url, secret_name) in backup.chain(restore) {
            problems.check(&[argument, "url"], url.parse::<Url>().map(drop));
            if let Some(name) = secret_name {
                problems.check(&[argument, "secret_name"], check_dns_name(name));
            }
        }
        if self.backup.as_ref().is_some_and(|it| it.keep == Some(0)) {
            let message = "must be at least 1. Leave it unset to keep all";
            problems.add(&["backup", "keep"], message);
        }
    }
}
