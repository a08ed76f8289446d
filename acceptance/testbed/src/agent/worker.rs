//! The life of one pod: start, power cuts, graceful end, and the status that tells of them.

use std::collections::BTreeMap;
use std::future::pending;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::future::{join_all, try_join_all};
use k8s_openapi::api::core::v1::{Event, Pod, PodSpec};
use kube::api::{Api, DeleteParams, PostParams, Preconditions};
use kube::{Resource, ResourceExt};
use nix::sys::signal::Signal;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::Instant;

use super::container::{Role, Supervisor, is_sidecar};
use super::process::Process;
use super::state::{Blocked, Observed, Phase, Runs, State, now};
use super::volumes::Volumes;
use super::{Agent, resize, sandbox, status, support, until};
use crate::{paths, scenario};

const RETRY: Duration = Duration::from_secs(1);

pub(super) struct Worker {
    pub agent: Arc<Agent>,
    pub uid: String,
    pub namespace: String,
    pub name: String,
    pub node: String,
    pub folder: PathBuf,
    pub observed: watch::Sender<Observed>,
    pub state: watch::Sender<State>,
    arrived: Instant,
    /// The last message of each kind of warning, so that a retry adds no event.
    warned: watch::Sender<BTreeMap<&'static str, String>>,
}

impl Worker {
    pub fn new(agent: Arc<Agent>, pod: Arc<Pod>) -> Self {
        let (namespace, uid) = (
            pod.namespace().unwrap_or_default(),
            pod.uid().unwrap_or_default(),
        );
        let state = State {
            sizes: resize::asked_by(&pod),
            generation: pod.metadata.generation,
            ..State::default()
        };
        Self {
            agent,
            folder: paths::state(format!("pods/{namespace}_{}_{uid}", pod.name_any())),
            uid,
            namespace,
            name: pod.name_any(),
            node: pod
                .spec
                .as_ref()
                .and_then(|spec| spec.node_name.clone())
                .unwrap_or_default(),
            observed: watch::Sender::new(Observed {
                pod,
                is_gone: false,
            }),
            state: watch::Sender::new(state),
            arrived: Instant::now(),
            warned: watch::Sender::default(),
        }
    }

    pub fn observe(&self, latest: Option<Arc<Pod>>) {
        self.observed.send_if_modified(|observed| match latest {
            Some(pod) => !Arc::ptr_eq(&std::mem::replace(&mut observed.pod, pod), &observed.pod),
            None => !std::mem::replace(&mut observed.is_gone, true),
        });
    }

    pub fn pod(&self) -> Arc<Pod> {
        self.observed.borrow().pod.clone()
    }

    pub fn spec(&self) -> PodSpec {
        self.pod().spec.clone().unwrap_or_default()
    }

    pub fn is_placeholder(&self) -> bool {
        self.pod().annotations().contains_key(scenario::PLACEHOLDER)
    }

    pub fn is_gone(&self) -> bool {
        self.observed.borrow().is_gone
    }

    pub fn runs(&self, container: &str) -> Runs {
        self.state
            .borrow()
            .containers
            .get(container)
            .cloned()
            .unwrap_or_default()
    }

    pub fn process(&self, container: &str) -> Option<Arc<Process>> {
        self.runs(container).process()
    }

    pub fn update(&self, container: &str, change: impl FnOnce(&mut Runs)) {
        self.state
            .send_modify(|state| change(state.containers.entry(container.into()).or_default()));
    }

    pub fn log_file(&self, container: &str, run: u32) -> PathBuf {
        self.folder.join(format!("logs/{container}.{run}.log"))
    }

    pub async fn when(&self, test: impl FnMut(&State) -> bool) {
        until(&self.state, test).await;
    }

    /// Returns when the pod is gone.
    pub async fn run(&self) {
        let power = &self.agent.power;
        while !self.is_gone() {
            tokio::select! {
                () = power.becomes(&self.node, true) => {}
                () = until(&self.observed, |observed| observed.is_gone) => break,
            }
            self.state.send_modify(|state| state.powered = true);
            tokio::select! {
                biased;
                () = power.becomes(&self.node, false) => self.cut_power().await,
                () = self.live() => {}
            }
            self.state.send_modify(|state| state.powered = false);
        }
        let _ = std::fs::remove_dir_all(&self.folder);
    }

    async fn live(&self) {
        if self.is_placeholder() {
            until(&self.observed, Observed::is_ending).await;
            return self.delete().await;
        }
        let life = async {
            if !self.state.borrow().finished {
                tokio::select! {
                    biased;
                    () = until(&self.observed, Observed::is_ending) => {}
                    () = self.deadline_passes() => self.state.send_modify(|state| state.is_overdue = true),
                    () = self.start() => {}
                }
                self.stop().await;
            }
            let has_ended = |pod: &Pod| {
                let phase = pod
                    .status
                    .as_ref()
                    .and_then(|status| status.phase.as_deref());
                matches!(phase, Some("Succeeded" | "Failed"))
            };
            until(&self.observed, |seen| {
                seen.is_gone || seen.is_ending() && has_ended(&seen.pod)
            })
            .await;
            self.delete().await;
        };
        tokio::select! {
            () = life => {}
            () = self.report_status() => {}
            () = resize::follow(self) => {}
        }
    }

    /// A running pod can be given a deadline, or an earlier one.
    async fn deadline_passes(&self) {
        let mut observed = self.observed.subscribe();
        loop {
            let seconds = self.spec().active_deadline_seconds;
            let allowed = Duration::from_secs(seconds.unwrap_or(0).unsigned_abs());
            tokio::select! {
                () = tokio::time::sleep_until(self.arrived + allowed), if seconds.is_some() => return,
                _ = observed.changed() => {}
            }
        }
    }

    /// Returns when no container is to run again.
    async fn start(&self) {
        let spec = self.spec();
        if let Err(message) = support::check(&spec) {
            self.warn("Failed", &message).await;
            let blocked = Blocked {
                reason: "CreateContainerConfigError",
                message,
            };
            for container in &spec.containers {
                self.update(&container.name, |runs| {
                    runs.enter(Phase::Blocked(blocked.clone()))
                });
            }
            return pending().await;
        }
        let volumes = self.retry("FailedMount", || Volumes::prepare(self)).await;
        self.retry("FailedCreatePodSandBox", || self.connect())
            .await;
        let (sidecars, others): (Vec<_>, Vec<_>) = Supervisor::all(self)
            .into_iter()
            .partition(|container| matches!(container.role, Role::Sidecar(_)));
        tokio::select! {
            _ = try_join_all(others.iter().map(|container| container.run(&volumes))) => {}
            _ = join_all(sidecars.iter().map(|container| container.run(&volumes))), if !sidecars.is_empty() => {}
            () = volumes.keep_fresh(self) => {}
        }
    }

    async fn retry<T, F: Future<Output = Result<T>>>(
        &self,
        reason: &'static str,
        attempt: impl Fn() -> F,
    ) -> T {
        loop {
            let message = match attempt().await {
                Ok(value) => return value,
                Err(error) => format!("{error:#}"),
            };
            self.warn(reason, &message).await;
            self.agent.pause_before_retry().await;
        }
    }

    async fn connect(&self) -> Result<()> {
        let host = self
            .agent
            .network
            .connect(&format!("{}/{}", self.namespace, self.name), &self.node)
            .await?;
        sandbox::write_pod_files(self, host.address())?;
        self.state.send_modify(|state| {
            state.address = Some(host.address());
            state.host = Some(Arc::new(host));
        });
        Ok(())
    }

    /// Stops the containers together, then the sidecars from last to first, all in one grace period.
    async fn stop(&self) {
        let since = Instant::now();
        let (sidecars, others): (Vec<_>, Vec<_>) = Supervisor::all(self)
            .into_iter()
            .partition(|container| is_sidecar(&container.spec()));
        join_all(others.iter().map(|container| container.stop(since, None))).await;
        for sidecar in sidecars.iter().rev() {
            sidecar.stop(since, None).await;
        }
        self.unplug().await;
        self.state.send_modify(|state| state.finished = true);
    }

    /// The cable goes first, so that no peer hears connections close.
    async fn cut_power(&self) {
        self.unplug().await;
        let containers = Supervisor::all(self);
        let processes: Vec<_> = self
            .state
            .borrow()
            .containers
            .values()
            .filter_map(Runs::process)
            .collect();
        processes
            .iter()
            .for_each(|process| process.signal(Signal::SIGKILL));
        join_all(processes.iter().map(|process| process.wait())).await;
        if !self.state.borrow().finished {
            containers.iter().for_each(Supervisor::record_power_cut);
            self.state
                .send_modify(|state| (state.initialized, state.address) = (0, None));
        }
    }

    async fn unplug(&self) {
        let host = self.state.borrow().host.clone();
        if let Some(host) = host {
            host.unplug().await;
            self.state.send_modify(|state| state.host = None);
        }
    }

    /// Returns when the object is gone, which a finalizer may delay.
    async fn delete(&self) {
        let only_ours = Preconditions {
            uid: Some(self.uid.clone()),
            resource_version: None,
        };
        let params = DeleteParams::default()
            .grace_period(0)
            .preconditions(only_ours);
        let ask = async {
            while self.pods().delete(&self.name, &params).await.is_err() {
                tokio::time::sleep(RETRY).await;
            }
            pending().await
        };
        tokio::select! {
            biased;
            () = until(&self.observed, |observed| observed.is_gone) => {}
            () = ask => {}
        }
    }

    /// Also undoes what the node controller wrote while it missed the node.
    async fn report_status(&self) {
        let (mut observed, mut state) = (self.observed.subscribe(), self.state.subscribe());
        loop {
            let mut pod = Pod::clone(&observed.borrow_and_update().pod);
            let status = status::of(
                &pod,
                &state.borrow_and_update(),
                self.agent.network.subnet.gateway(),
            );
            let mut failed = false;
            if pod.status.as_ref() != Some(&status) && !self.is_gone() {
                pod.status = Some(status);
                pod.meta_mut().managed_fields = None;
                match self
                    .pods()
                    .replace_status(&self.name, &PostParams::default(), &pod)
                    .await
                {
                    Ok(_) => {}
                    // The watch is about to bring what we have missed.
                    Err(kube::Error::Api(refusal)) if matches!(refusal.code, 404 | 409) => {}
                    Err(error) => {
                        eprintln!("testbed: status of {}: {error}", self.name);
                        failed = true;
                    }
                }
            }
            tokio::select! {
                _ = observed.changed() => {}
                _ = state.changed() => {}
                () = tokio::time::sleep(RETRY), if failed => {}
            }
        }
    }

    /// Records a warning event, as best it can.
    pub async fn warn(&self, reason: &'static str, message: &str) {
        let is_new = |last: &mut BTreeMap<_, String>| {
            last.insert(reason, message.into()).as_deref() != Some(message)
        };
        if !self.warned.send_if_modified(is_new) {
            return;
        }
        let event = serde_json::from_value(json!({
            "metadata": {"generateName": format!("{}.", self.name)},
            "involvedObject": self.pod().object_ref(&()),
            "source": {"component": "kubelet", "host": self.node},
            "type": "Warning",
            "reason": reason,
            "message": message,
            "count": 1,
            "firstTimestamp": now(),
            "lastTimestamp": now(),
        }));
        if let Ok(event) = event {
            let events = Api::<Event>::namespaced(self.agent.client.clone(), &self.namespace);
            let _ = events.create(&PostParams::default(), &event).await;
        }
    }

    fn pods(&self) -> Api<Pod> {
        Api::namespaced(self.agent.client.clone(), &self.namespace)
    }
}
