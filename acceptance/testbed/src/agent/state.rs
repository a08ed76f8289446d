//! What the agent knows of one pod.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use k8s_openapi::api::core::v1::{ContainerStateTerminated, Pod, ResourceRequirements};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;

use super::process::Process;
use crate::network::Host;

/// In whole seconds, as the API stores it, so that a status compares equal once written.
pub(super) fn now() -> Time {
    Time(Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default())
}

/// The pod as the API server last showed it.
pub(super) struct Observed {
    pub pod: Arc<Pod>,
    pub is_gone: bool,
}

impl Observed {
    pub fn is_ending(&self) -> bool {
        self.is_gone || self.pod.metadata.deletion_timestamp.is_some()
    }
}

#[derive(Default)]
pub(super) struct State {
    /// Whether the worker acts; it turns false only after a power cut has been carried out.
    pub powered: bool,
    pub host: Option<Arc<Host>>,
    /// Outlives the host, as it does in a finished pod's status.
    pub address: Option<IpAddr>,
    /// How many init containers have completed or, if they are sidecars, started.
    pub initialized: usize,
    /// No container will run again.
    pub finished: bool,
    /// `activeDeadlineSeconds` has ended the pod.
    pub is_overdue: bool,
    pub containers: BTreeMap<String, Runs>,
    /// What the containers have been given, which a resize changes.
    pub sizes: Sizes,
    pub holdup: Option<Holdup>,
    /// That of the last spec whose sizes were looked at.
    pub generation: Option<i64>,
}

/// By the container's name.
pub(super) type Sizes = BTreeMap<String, ResourceRequirements>;

/// Why a resize has not been made, in the kubelet's words.
pub(super) struct Holdup {
    pub condition: &'static str,
    pub reason: &'static str,
    pub message: String,
}

/// The runs of one container.
#[derive(Clone, Default)]
pub(super) struct Runs {
    pub count: u32,
    pub current: Phase,
    pub previous: Option<ContainerStateTerminated>,
    /// The startup probe has passed.
    pub started: bool,
    pub ready: bool,
}

#[derive(Clone, Default)]
pub(super) enum Phase {
    #[default]
    Creating,
    Blocked(Blocked),
    Running(Arc<Process>),
    Ended(ContainerStateTerminated),
}

/// Why a container is waiting, in the kubelet's words.
#[derive(Clone)]
pub(super) struct Blocked {
    pub reason: &'static str,
    pub message: String,
}

impl Runs {
    pub fn enter(&mut self, phase: Phase) {
        if let Phase::Ended(ended) = std::mem::replace(&mut self.current, phase) {
            self.previous = Some(ended);
        }
        self.started = false;
        self.ready = false;
    }

    pub fn process(&self) -> Option<Arc<Process>> {
        match &self.current {
            Phase::Running(process) => Some(process.clone()),
            _ => None,
        }
    }

    pub fn succeeded(&self) -> bool {
        matches!(&self.current, Phase::Ended(ended) if ended.exit_code == 0)
    }

    /// The run, counted from 1, whose log a request means.
    pub fn logged_run(&self, previous: bool) -> Option<u32> {
        let is_waiting = matches!(self.current, Phase::Creating | Phase::Blocked(_));
        Some(
            self.count
                .saturating_sub(u32::from(previous && !is_waiting)),
        )
        .filter(|run| *run > 0)
    }
}
