//! The nested arguments of a cluster that bear on placement.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::quantity::Quantity;
use crate::scheduling::{Labels, Toleration};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    #[default]
    Cluster,
    Sentinel,
    Standalone,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cluster => "cluster",
            Self::Sentinel => "sentinel",
            Self::Standalone => "standalone",
        })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CapacityCheck {
    #[default]
    Enforce,
    Warn,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Resources {
    /// The cpu request.
    pub cpu: Quantity,
    /// The memory request, which is also the limit.
    pub memory: Quantity,
    /// A cpu limit. Unset is none.
    pub cpu_limit: Option<Quantity>,
}

impl Default for Resources {
    fn default() -> Self {
        Self {
            cpu: Quantity::from_millis(100),
            memory: Quantity::from_bytes(256 << 20),
            cpu_limit: None,
        }
    }
}

/// The size of a container that holds no data.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SmallResources {
    /// The cpu request.
    pub cpu: Quantity,
    /// The memory request, which is also the limit.
    pub memory: Quantity,
    /// A cpu limit. Unset is none.
    pub cpu_limit: Option<Quantity>,
}

impl Default for SmallResources {
    fn default() -> Self {
        Self {
            cpu: Quantity::from_millis(50),
            memory: Quantity::from_bytes(64 << 20),
            cpu_limit: None,
        }
    }
}

impl From<&SmallResources> for Resources {
    fn from(small: &SmallResources) -> Self {
        let SmallResources {
            cpu,
            memory,
            cpu_limit,
        } = small.clone();
        Self {
            cpu,
            memory,
            cpu_limit,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Storage {
    /// Whether data outlives a pod. When false, a restarted member starts empty.
    pub enabled: bool,
    /// The size of each volume. It can grow but not shrink.
    pub size: Quantity,
    /// The storage class. Unset takes the default class.
    pub class: Option<String>,
    /// Whether the volumes outlive a destroy. A member that a change removes or moves always loses its own.
    pub retain: bool,
}

impl Default for Storage {
    fn default() -> Self {
        Self {
            enabled: true,
            size: Quantity::from_bytes(1 << 30),
            class: None,
            retain: true,
        }
    }
}

/// Each argument that is set replaces the cluster's own.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Position {
    /// Replaces the cluster's `node_pool`.
    pub node_pool: Option<String>,
    /// Replaces the cluster's `node_selector`.
    pub node_selector: Option<Labels>,
    /// Replaces the cluster's `tolerations`.
    pub tolerations: Option<Vec<Toleration>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Sentinels {
    /// The number of sentinels.
    pub count: u32,
    /// How many sentinels must agree that the primary is down. Unset is a majority.
    pub quorum: Option<u32>,
    /// For how many milliseconds the primary must be silent before it counts as down.
    pub down_after_ms: u32,
    /// The name that clients ask the sentinels for. Unset is `NAME.NAMESPACE`. It cannot be changed later.
    pub master_name: Option<String>,
    /// Whether the sentinels ask the default user for its password. Its commands there only read.
    pub auth: bool,
    /// The size of each sentinel.
    pub resources: SmallResources,
    /// Replaces the cluster's `node_pool` for sentinels and proxies.
    pub node_pool: Option<String>,
    /// Replaces the cluster's `node_selector` for sentinels and proxies.
    pub node_selector: Option<Labels>,
    /// Replaces the cluster's `tolerations` for sentinels and proxies.
    pub tolerations: Option<Vec<Toleration>>,
    /// HAProxy pods behind `primary_host`, for clients that do not speak Sentinel.
    pub proxy: Option<Proxy>,
}

impl Default for Sentinels {
    fn default() -> Self {
        Self {
            count: 3,
            quorum: None,
            down_after_ms: 5000,
            master_name: None,
            auth: true,
            resources: SmallResources::default(),
            node_pool: None,
            node_selector: None,
            tolerations: None,
            proxy: None,
        }
    }
}

impl Sentinels {
    pub fn position(&self) -> Position {
        Position {
            node_pool: self.node_pool.clone(),
            node_selector: self.node_selector.clone(),
            tolerations: self.tolerations.clone(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Proxy {
    /// Whether to run the proxies.
    pub enabled: bool,
    /// The number of proxies.
    pub count: u32,
    /// The HAProxy image.
    pub image: String,
    /// The size of each proxy.
    pub resources: SmallResources,
}

impl Default for Proxy {
    fn default() -> Self {
        Self {
            enabled: true,
            count: 2,
            image: "docker.io/library/haproxy:3.2".into(),
            resources: SmallResources::default(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Exporter {
    /// Whether to run the exporter.
    pub enabled: bool,
    /// The exporter's image.
    pub image: String,
    /// The exporter's size.
    pub resources: SmallResources,
    /// The object that tells the Prometheus Operator of the exporters. Unset is none.
    pub monitor: Option<super::Monitor>,
    /// Labels for the monitor and the PrometheusRule, by which Prometheus selects them.
    pub monitor_labels: Labels,
    /// Alert rules for the cluster, as a PrometheusRule. Unset is none, and `{}` is all of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alerts: Option<super::Alerts>,
}

impl Exporter {
    /// A monitor is made only while there are exporters to scrape.
    pub fn active_monitor(&self) -> Option<super::Monitor> {
        self.monitor.filter(|_| self.enabled)
    }

    pub fn active_alerts(&self) -> Option<&super::Alerts> {
        (self.alerts.as_ref()).filter(|alerts| self.enabled && alerts.enabled)
    }
}

impl Default for Exporter {
    fn default() -> Self {
        Self {
            enabled: false,
            image: "docker.io/oliver006/redis_exporter:v1.77.0".into(),
            monitor: None,
            monitor_labels: Labels::new(),
            alerts: None,
            resources: SmallResources::default(),
        }
    }
}
