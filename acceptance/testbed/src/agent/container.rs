//! The life of one container: its turn to start, restarts with back-off, and a graceful stop.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use k8s_openapi::api::core::v1::{Container, ContainerStateTerminated, LifecycleHandler, Pod};
use nix::sys::signal::Signal;
use tokio::time::{Instant, sleep, sleep_until};

use super::process::Process;
use super::state::{Blocked, Phase, now};
use super::volumes::Volumes;
use super::worker::Worker;
use super::{probe, sandbox, until};
use crate::image;

/// The kubelet's back-off runs from 10 s to 5 min, which tests have no time for.
const FIRST_BACK_OFF: Duration = Duration::from_secs(2);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(16);
/// A run this long ends a crash loop.
const STABLE: Duration = Duration::from_secs(30);
/// What a container gets after its stop signal, even when its hook has used up the grace period.
const LEAST_GRACE: Duration = Duration::from_secs(2);

pub(super) fn is_sidecar(container: &Container) -> bool {
    container.restart_policy.as_deref() == Some("Always")
}

/// With the position among the init containers.
#[derive(Clone, Copy)]
pub(super) enum Role {
    Init(usize),
    Sidecar(usize),
    Main,
}

/// An init container has failed for good, and the pod with it.
pub(super) struct InitFailed;

pub(super) struct Supervisor<'a> {
    pub worker: &'a Worker,
    pub name: String,
    pub role: Role,
}

impl<'a> Supervisor<'a> {
    pub fn all(worker: &'a Worker) -> Vec<Self> {
        let spec = worker.spec();
        let inits = spec
            .init_containers
            .into_iter()
            .flatten()
            .enumerate()
            .map(|(index, init)| {
                (
                    if is_sidecar(&init) {
                        Role::Sidecar(index)
                    } else {
                        Role::Init(index)
                    },
                    init,
                )
            });
        let mains = spec
            .containers
            .into_iter()
            .map(|container| (Role::Main, container));
        inits
            .chain(mains)
            .map(|(role, container)| Self {
                worker,
                name: container.name,
                role,
            })
            .collect()
    }

    pub fn spec(&self) -> Container {
        self.find(&self.worker.pod()).cloned().unwrap_or_default()
    }

    fn find<'p>(&self, pod: &'p Pod) -> Option<&'p Container> {
        let spec = pod.spec.as_ref()?;
        spec.init_containers
            .iter()
            .flatten()
            .chain(&spec.containers)
            .find(|c| c.name == self.name)
    }

    /// Returns when the container is not to run again.
    pub async fn run(&self, volumes: &Volumes) -> Result<(), InitFailed> {
        let pod = self.worker.spec();
        let turn = match self.role {
            Role::Init(index) | Role::Sidecar(index) => index,
            Role::Main => pod.init_containers.map_or(0, |inits| inits.len()),
        };
        self.worker.when(|state| state.initialized >= turn).await;
        let mut back_off = Duration::ZERO;
        loop {
            let since = Instant::now();
            self.run_once(volumes).await;
            let succeeded = self.worker.runs(&self.name).succeeded();
            match (self.role, pod.restart_policy.as_deref(), succeeded) {
                (Role::Init(_), _, true) => {
                    self.let_the_next_start();
                    return Ok(());
                }
                (Role::Init(_), Some("Never"), false) => return Err(InitFailed),
                (Role::Main, Some("Never"), _) | (Role::Main, Some("OnFailure"), true) => {
                    return Ok(());
                }
                _ => {}
            }
            if since.elapsed() > STABLE {
                back_off = Duration::ZERO;
            }
            if !back_off.is_zero() {
                let (name, pod) = (&self.name, &self.worker.name);
                let message =
                    format!("back-off {back_off:?} restarting failed container={name} pod={pod}");
                self.block(Blocked {
                    reason: "CrashLoopBackOff",
                    message,
                });
                let event = format!("Back-off restarting failed container {name} in pod {pod}");
                self.worker.warn("BackOff", &event).await;
                sleep(back_off).await;
            }
            back_off = (back_off * 2).clamp(FIRST_BACK_OFF, LONGEST_BACK_OFF);
        }
    }

    pub fn let_the_next_start(&self) {
        if let Role::Init(index) | Role::Sidecar(index) = self.role {
            self.worker
                .state
                .send_modify(|state| state.initialized = state.initialized.max(index + 1));
        }
    }

    async fn run_once(&self, volumes: &Volumes) {
        let (spec, launch) = self.await_launch(volumes).await;
        let started = Process::start(launch).await.map(Arc::new);
        let phase = started.as_ref().map_or_else(
            |error| Phase::Ended(ended(128, "StartError", Some(format!("{error:#}")))),
            |process| Phase::Running(process.clone()),
        );
        self.worker.update(&self.name, |runs| {
            runs.count += 1;
            runs.enter(phase);
        });
        let Ok(process) = started else { return };
        let grace = tokio::select! {
            _ = process.wait() => None,
            grace = probe::until_unhealthy(self, &spec, &process) => grace,
            () = self.image_changes(&spec) => None,
        };
        self.stop(Instant::now(), grace).await;
    }

    /// Returns once the image and all configuration are there.
    async fn await_launch(&self, volumes: &Volumes) -> (Container, sandbox::Launch) {
        loop {
            let spec = self.spec();
            let reference = spec.image.clone().unwrap_or_default();
            let Some(image) = image::find(&reference) else {
                let message = image::refusal(&reference);
                self.worker.warn("Failed", &message).await;
                self.block(Blocked {
                    reason: "ErrImagePull",
                    message: message.clone(),
                });
                sleep(Duration::from_secs(1)).await;
                let message =
                    format!("Back-off pulling image {reference:?}: ErrImagePull: {message}");
                self.block(Blocked {
                    reason: "ImagePullBackOff",
                    message,
                });
                self.image_changes(&spec).await;
                continue;
            };
            let message = match sandbox::Launch::new(self.worker, &spec, image, volumes).await {
                Ok(launch) => return (spec, launch),
                Err(error) => format!("{error:#}"),
            };
            self.worker
                .warn("Failed", &format!("Error: {message}"))
                .await;
            self.block(Blocked {
                reason: "CreateContainerConfigError",
                message,
            });
            self.worker.agent.pause_before_retry().await;
        }
    }

    async fn image_changes(&self, from: &Container) {
        until(&self.worker.observed, |seen| {
            self.find(&seen.pod).is_some_and(|c| c.image != from.image)
        })
        .await;
    }

    fn block(&self, blocked: Blocked) {
        self.worker
            .update(&self.name, |runs| runs.enter(Phase::Blocked(blocked)));
    }

    /// The hook, the stop signal, and SIGKILL when the grace period that began at `since` is over.
    pub async fn stop(&self, since: Instant, grace: Option<i64>) {
        let Some(process) = self.worker.process(&self.name) else {
            return;
        };
        let spec = self.spec();
        let insist = async {
            if let Some(hook) = spec
                .lifecycle
                .as_ref()
                .and_then(|hooks| hooks.pre_stop.as_ref())
            {
                tokio::select! {
                    () = self.grace_ends(since, grace) => {}
                    result = run_hook(hook, &process) => if let Err(error) = result {
                        self.worker.warn("FailedPreStopHook", &format!("{error:#}")).await;
                    },
                }
            }
            process.ask_to_stop();
            tokio::join!(self.grace_ends(since, grace), sleep(LEAST_GRACE));
            process.signal(Signal::SIGKILL);
            process.wait().await
        };
        let code = tokio::select! {
            biased;
            code = process.wait() => code,
            code = insist => code,
        };
        let reason = if code == 0 { "Completed" } else { "Error" };
        let message = process.last_words(code, spec.termination_message_policy.as_deref());
        self.record_end(&process, ended(code, reason, message));
    }

    /// A second, forced deletion shortens a grace period that has begun.
    async fn grace_ends(&self, since: Instant, own: Option<i64>) {
        let mut observed = self.worker.observed.subscribe();
        loop {
            let seconds = {
                let seen = observed.borrow_and_update();
                let of_deletion = if seen.is_gone {
                    Some(0)
                } else {
                    seen.pod.metadata.deletion_grace_period_seconds
                };
                let of_pod = seen
                    .pod
                    .spec
                    .as_ref()
                    .and_then(|spec| spec.termination_grace_period_seconds);
                of_deletion
                    .or(own)
                    .or(of_pod)
                    .unwrap_or(30)
                    .clamp(1, i32::MAX.into())
            };
            tokio::select! {
                () = sleep_until(since + Duration::from_secs(seconds as u64)) => return,
                _ = observed.changed() => {}
            }
        }
    }

    /// As a container runtime reports it after a reboot.
    pub fn record_power_cut(&self) {
        if let Some(process) = self.worker.process(&self.name) {
            self.record_end(&process, ended(255, "Unknown", None));
        }
        self.worker
            .update(&self.name, |runs| runs.enter(Phase::Creating));
    }

    fn record_end(&self, process: &Process, mut end: ContainerStateTerminated) {
        end.started_at = Some(process.started_at.clone());
        self.worker
            .update(&self.name, |runs| runs.enter(Phase::Ended(end)));
    }
}

pub(super) async fn run_hook(hook: &LifecycleHandler, process: &Process) -> Result<()> {
    match (&hook.exec, &hook.sleep) {
        (Some(exec), _) => {
            process
                .check(exec.command.as_deref().unwrap_or_default())
                .await
        }
        (_, Some(pause)) => {
            sleep(Duration::from_secs(pause.seconds.unsigned_abs())).await;
            Ok(())
        }
        _ => bail!("the hook has no action"),
    }
}

fn ended(exit_code: i32, reason: &str, message: Option<String>) -> ContainerStateTerminated {
    ContainerStateTerminated {
        exit_code,
        reason: Some(reason.into()),
        message,
        finished_at: Some(now()),
        ..ContainerStateTerminated::default()
    }
}
