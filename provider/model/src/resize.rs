//! The sizes of a running pod's containers, and the changes of them that need no restart.

use std::collections::BTreeMap;

use crate::cluster::{ClusterSpec, Resources};
use crate::layout::Role;
use crate::names::{EXPORTER_CONTAINER, PROXY_CONTAINER, SERVER_CONTAINER};

/// Time to hand over, and then to write the last of a small dataset.
const GRACE_SECONDS: i64 = 120;
/// A last snapshot at 17 MiB a second, which a small network disk can do.
const SAVE_SECONDS_PER_GIB: i64 = 60;

/// By the container's name.
pub type ContainerSizes = BTreeMap<String, Resources>;

/// What a pod says of its size. A container with no cpu request or no memory limit is left out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sizing {
    pub asked: ContainerSizes,
    /// What the kubelet has given. It is empty where the kubelet cannot resize a pod.
    pub actual: ContainerSizes,
    /// What the kubelet says of a resize that it has not finished.
    pub delay: Option<Delay>,
    pub grace_seconds: i64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Delay {
    pub kind: DelayKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DelayKind {
    UnderWay,
    /// The node has no room now.
    Deferred,
    /// The node can never do it.
    Infeasible,
    /// The kubelet has tried, as when more memory is in use than the new limit allows.
    Failed,
}

impl Sizing {
    /// The server's memory limits, of which either may hold a moment from now.
    pub fn memory_limits(&self) -> impl Iterator<Item = u64> {
        let sizes = [&self.asked, &self.actual].into_iter();
        sizes.filter_map(|it| Some(it.get(SERVER_CONTAINER)?.memory.units().unsigned_abs()))
    }

    /// Whether the pod asks for a size that it has not been given.
    pub fn is_pending(&self) -> bool {
        (self.actual.iter()).any(|(name, size)| self.asked.get(name).is_some_and(|it| it != size))
    }
}

impl ClusterSpec {
    /// In the order of [`Self::containers`].
    pub fn container_names(&self, role: Role) -> Vec<&str> {
        match role {
            Role::Primary | Role::Replica => [SERVER_CONTAINER]
                .into_iter()
                .chain(self.exporter.enabled.then_some(EXPORTER_CONTAINER))
                .chain(self.sidecars.keys().map(String::as_str))
                .collect(),
            Role::Sentinel => vec![SERVER_CONTAINER],
            Role::Proxy => vec![PROXY_CONTAINER],
        }
    }

    /// The termination grace period of a new pod. That of a running pod cannot change.
    pub fn grace_seconds(&self, role: Role) -> i64 {
        let gibibytes = if self.saves_on_stop(role) {
            self.resources.memory.units() >> 30
        } else {
            0
        };
        GRACE_SECONDS + SAVE_SECONDS_PER_GIB * gibibytes
    }

    /// Whether a pod with this grace period can hand over, and then save this much data.
    pub fn stops_in_time(&self, role: Role, grace_seconds: i64, data_bytes: u64) -> bool {
        let gibibytes = (grace_seconds - GRACE_SECONDS) / SAVE_SECONDS_PER_GIB + 1;
        !self.saves_on_stop(role)
            || u64::try_from(gibibytes).is_ok_and(|it| data_bytes.div_ceil(1 << 30) <= it)
    }

    fn saves_on_stop(&self, role: Role) -> bool {
        matches!(role, Role::Primary | Role::Replica) && self.is_persistent()
    }
}
