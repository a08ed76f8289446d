//! The arguments of a cluster.

mod alerts;
mod backup;
mod cron;
mod external;
mod ineffective;
mod listeners;
mod operations;
mod parts;
mod schedule;
mod server;
mod validate;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::layout::{MemberId, Survive};
use crate::names;
use crate::scheduling::{Labels, Toleration};
use crate::takeover::Takeover;
pub use alerts::{Alert, Alerts};
pub use backup::{Backup, Restore};
pub use cron::Cron;
pub use external::{DNS_ANNOTATION, External, ExternalType, Gateway};
pub use ineffective::{Cause, Ineffective, Occasion};
pub use listeners::{Listener, Tls, TlsMode};
pub use operations::*;
pub use parts::*;
pub use schedule::{BackupResources, Schedule};
pub use server::*;
pub use validate::{
    MAX_DOWN_AFTER_MS, MAX_REPLICAS_PER_SHARD, MAX_SENTINELS, MAX_SHARDS, MIN_DOWN_AFTER_MS,
};

/// A Redis or Valkey cluster, placed at plan time so that it fits and survives what it is asked to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ClusterSpec {
    /// The cluster's name, which its Kubernetes objects start with. Changing it replaces the cluster.
    pub name: String,
    /// An existing namespace. Changing it replaces the cluster.
    #[serde(default = "default_namespace")]
    pub namespace: String,
    /// Redis Cluster, a primary with replicas and sentinels, or one member. Changing it replaces the cluster.
    #[serde(default)]
    pub mode: Mode,
    /// The number of shards: 3 by default in cluster mode, otherwise 1.
    #[serde(default)]
    pub shards: Option<u32>,
    /// Replicas beside each primary: 1 by default, and 0 in standalone mode.
    #[serde(default)]
    pub replicas_per_shard: Option<u32>,
    /// The name of the `rediskube_node_pool` to run on. Unset allows every node.
    #[serde(default)]
    pub node_pool: Option<String>,
    /// The name of the `rediskube_zone_spread` to follow.
    #[serde(default)]
    pub zone_spread: Option<String>,
    /// The loss to survive, in place of a `zone_spread`. With neither, `best_effort`.
    #[serde(default)]
    pub survive: Option<Survive>,
    /// Labels that a node must have, beyond those of the pool.
    #[serde(default)]
    pub node_selector: Labels,
    /// Tolerations, beyond those of the pool.
    #[serde(default)]
    pub tolerations: Vec<Toleration>,
    /// The architectures that the image runs on, such as `amd64` and `arm64`. Unset allows all.
    #[serde(default)]
    pub architectures: Vec<String>,
    /// The size of each data member, exporter and sidecars aside.
    #[serde(default)]
    pub resources: Resources,
    /// Each data member's volume.
    #[serde(default)]
    pub storage: Storage,
    /// Where home primaries run, when that differs from the rest.
    #[serde(default)]
    pub primary: Position,
    /// Where the other data members run, when that differs from the rest.
    #[serde(default)]
    pub replica: Position,
    /// The sentinels, in Sentinel mode.
    #[serde(default)]
    pub sentinel: Sentinels,
    /// A Prometheus exporter beside each data member.
    #[serde(default)]
    pub exporter: Exporter,
    /// Labels for every object and pod of the cluster.
    #[serde(default)]
    pub labels: Labels,
    /// Annotations for every pod.
    #[serde(default)]
    pub annotations: Labels,
    /// The priority class of every pod.
    #[serde(default)]
    pub priority_class_name: Option<String>,
    /// `warn` turns a lack of room into a warning and leaves the choice of nodes to the scheduler.
    #[serde(default)]
    pub capacity_check: CapacityCheck,
    /// The Kubernetes cluster's DNS domain.
    #[serde(default = "default_cluster_domain")]
    pub cluster_domain: String,
    /// The server to run.
    #[serde(default)]
    pub engine: Engine,
    /// The tag of the engine's official image. Unset takes the provider's default when the cluster is created, and keeps it.
    #[serde(default)]
    pub version: Option<String>,
    /// Any image that holds the server, its CLI and a POSIX shell, in place of `version`.
    #[serde(default)]
    pub image: Option<String>,
    /// Server settings, as in `redis.conf`. The plan checks them against the engine, and they are changed live where the server allows it.
    #[serde(default)]
    pub config: BTreeMap<String, String>,
    /// The default user's password.
    #[serde(default)]
    pub auth: Auth,
    /// Further users.
    #[serde(default)]
    pub acl: Acl,
    /// TLS for clients, replication, the cluster bus and the sentinels. A running cluster turns it on or off in stages.
    #[serde(default)]
    pub tls: Option<Tls>,
    /// The port for clients without TLS. Unset is 6379. The sentinels listen on this port plus 20000.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plaintext_port: Option<u16>,
    /// A way in for clients outside Kubernetes. In Sentinel mode it turns the proxies on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub external: Option<External>,
    /// The Secrets with which the images are pulled.
    #[serde(default)]
    pub image_pull_secrets: Vec<String>,
    /// The service account of every pod. Its token is not mounted.
    #[serde(default)]
    pub service_account_name: Option<String>,
    /// The user and groups of every pod.
    #[serde(default)]
    pub security_context: SecurityContext,
    /// Who may reach the pods.
    #[serde(default)]
    pub network_policy: NetworkPolicy,
    /// Environment variables for each data member's server.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// Further volumes for each data member, by name.
    #[serde(default)]
    pub volumes: BTreeMap<String, Volume>,
    /// Further containers for each data member, by name.
    #[serde(default)]
    pub sidecars: BTreeMap<String, Sidecar>,
    /// Where the cluster is backed up, and when.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backup: Option<Backup>,
    /// The data that a new cluster starts with. It is read at create only, so changing or removing it later does nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restore: Option<Restore>,
    /// Lets the controller, where one runs, repair the cluster between applies. It changes no argument, and gives way to an apply.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub auto_repair: bool,
    /// Refuses to destroy or replace the cluster until an apply has set it to false.
    #[serde(default)]
    pub deletion_protection: bool,
    /// Lets an apply repair the cluster even where that discards data. Set it for one apply, when an error asks for it.
    #[serde(default)]
    pub accept_data_loss: bool,
    /// For an imported Redis that something else made: `observe` changes nothing, `replicate` adds new members as replicas and can be turned back, and `complete` fails over to them and retires the original servers.
    #[serde(default)]
    pub takeover: Takeover,
    /// The name of the Service that `host` names. Unset is the cluster's name.
    #[serde(default)]
    pub service_name: Option<String>,
    /// How long each operation may take.
    #[serde(default)]
    pub timeouts: Timeouts,
}

fn default_cluster_domain() -> String {
    "cluster.local".into()
}

pub fn default_namespace() -> String {
    "default".into()
}

impl ClusterSpec {
    /// A cluster with every default.
    pub fn named(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            namespace: default_namespace(),
            cluster_domain: default_cluster_domain(),
            ..Self::default()
        }
    }

    /// The full DNS name of one of the cluster's Services.
    pub fn service_host(&self, service: &str) -> String {
        format!("{service}.{}.svc.{}", self.namespace, self.cluster_domain)
    }

    /// A member's DNS name, which stays the same when its address changes.
    pub fn member_host(&self, member: MemberId) -> String {
        format!(
            "{}.{}",
            member.pod_name(&self.name),
            self.service_host(&names::members_service(&self.name))
        )
    }

    pub fn client_service(&self) -> &str {
        self.service_name.as_ref().unwrap_or(&self.name)
    }

    /// By default unique in the Kubernetes cluster, so that no client takes one set for another.
    pub fn master_name(&self) -> String {
        let unique = || format!("{}.{}", self.name, self.namespace);
        self.sentinel.master_name.clone().unwrap_or_else(unique)
    }

    /// What each sentinel is told about the primary.
    pub fn sentinel_settings(&self) -> BTreeMap<String, String> {
        let settings = [
            ("quorum", self.quorum()),
            ("down-after-milliseconds", self.sentinel.down_after_ms),
            (
                "failover-timeout",
                self.sentinel.down_after_ms.saturating_mul(3),
            ),
            ("parallel-syncs", self.replica_count().max(1)),
        ];
        settings
            .into_iter()
            .map(|(key, value)| (key.to_owned(), value.to_string()))
            .collect()
    }

    pub fn shard_count(&self) -> u32 {
        self.shards
            .unwrap_or(if self.mode == Mode::Cluster { 3 } else { 1 })
    }

    pub fn replica_count(&self) -> u32 {
        self.replicas_per_shard
            .unwrap_or(u32::from(self.mode != Mode::Standalone))
    }

    pub fn sentinel_count(&self) -> u32 {
        if self.mode == Mode::Sentinel {
            self.sentinel.count
        } else {
            0
        }
    }

    pub fn quorum(&self) -> u32 {
        self.sentinel.quorum.unwrap_or(self.sentinel.count / 2 + 1)
    }

    /// `sentinel.proxy`, or its defaults where `external` needs proxies.
    pub fn proxy(&self) -> Option<&Proxy> {
        static USUAL: LazyLock<Proxy> = LazyLock::new(Proxy::default);
        let implied = (self.mode == Mode::Sentinel && self.external.is_some()).then(|| &*USUAL);
        self.sentinel.proxy.as_ref().or(implied)
    }

    /// The Service behind `replica_host`, where the proxies offer one.
    pub fn read_service(&self) -> Option<String> {
        let name = names::read_service(&self.name);
        (self.proxy_count() > 0 && name != self.client_service()).then_some(name)
    }

    pub fn proxy_count(&self) -> u32 {
        match self.proxy() {
            Some(proxy) if self.mode == Mode::Sentinel && proxy.enabled => proxy.count,
            _ => 0,
        }
    }
}
