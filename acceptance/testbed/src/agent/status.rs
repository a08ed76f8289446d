//! A pod's status, as a function of its state.

use std::net::IpAddr;

use k8s_openapi::api::core::v1::{
    Container, ContainerState, ContainerStateRunning, ContainerStateWaiting, ContainerStatus,
    HostIP, Pod, PodCondition, PodIP, PodStatus,
};

use super::container::is_sidecar;
use super::resize;
use super::state::{Phase, Runs, State, now};

/// Keeps the fields and conditions that others wrote.
pub(super) fn of(pod: &Pod, state: &State, node_address: IpAddr) -> PodStatus {
    let mut status = pod.status.clone().unwrap_or_default();
    let Some(spec) = &pod.spec else { return status };
    let inits = spec.init_containers.as_deref().unwrap_or_default();
    let runs = |container: &Container| {
        state
            .containers
            .get(&container.name)
            .cloned()
            .unwrap_or_default()
    };
    let initialized = state.initialized >= inits.len();

    let phase = match state.finished {
        true if state.is_overdue => "Failed",
        true if spec
            .containers
            .iter()
            .all(|container| runs(container).succeeded()) =>
        {
            "Succeeded"
        }
        true => "Failed",
        false
            if spec
                .containers
                .iter()
                .all(|container| runs(container).count > 0) =>
        {
            "Running"
        }
        false => "Pending",
    };
    status.phase = Some(phase.into());
    if state.finished && state.is_overdue {
        status.reason = Some("DeadlineExceeded".into());
        status.message =
            Some("Pod was active on the node longer than the specified deadline".into());
    }
    status.start_time.get_or_insert_with(now);
    status.host_ip = Some(node_address.to_string());
    status.host_ips = Some(vec![HostIP {
        ip: node_address.to_string(),
    }]);
    status.pod_ip = state.address.map(|address| address.to_string());
    status.pod_ips = status.pod_ip.clone().map(|ip| vec![PodIP { ip }]);

    let creating = if inits.is_empty() {
        "ContainerCreating"
    } else {
        "PodInitializing"
    };
    let describe = |container: &Container| container_status(container, runs(container), creating);
    let describe_init = |container: &Container| ContainerStatus {
        ready: if is_sidecar(container) {
            runs(container).ready
        } else {
            runs(container).succeeded()
        },
        ..describe(container)
    };
    let describe_main = |container: &Container| {
        let size = state.sizes.get(&container.name);
        ContainerStatus {
            allocated_resources: size.and_then(|it| it.requests.clone()),
            resources: size.cloned(),
            ..describe(container)
        }
    };
    status.observed_generation = state.generation;
    status.container_statuses = Some(spec.containers.iter().map(describe_main).collect());
    status.init_container_statuses =
        (!inits.is_empty()).then(|| inits.iter().map(describe_init).collect());

    let serving = inits
        .iter()
        .filter(|container| is_sidecar(container))
        .chain(&spec.containers);
    let unready: Vec<_> = serving
        .filter(|c| !runs(c).ready)
        .map(|c| c.name.as_str())
        .collect();
    let containers_lack = (!unready.is_empty()).then(|| {
        (
            "ContainersNotReady",
            format!("containers with unready status: [{}]", unready.join(" ")),
        )
    });
    let conditions = status.conditions.get_or_insert_default();
    let is_true = |kind: &str| {
        conditions
            .iter()
            .any(|c| c.type_ == kind && c.status == "True")
    };
    let gate_lacks = spec
        .readiness_gates
        .iter()
        .flatten()
        .find(|gate| !is_true(&gate.condition_type));
    let gate_lacks = gate_lacks.map(|gate| ("ReadinessGatesNotReady", gate.condition_type.clone()));
    let init_lacks = (!initialized).then(|| {
        (
            "ContainersNotInitialized",
            "init containers are incomplete".into(),
        )
    });
    let host_lacks = state
        .host
        .is_none()
        .then(|| ("NoSandbox", "the pod has no network".into()));
    set(conditions, "PodReadyToStartContainers", host_lacks);
    set(conditions, "Initialized", init_lacks);
    set(conditions, "Ready", containers_lack.clone().or(gate_lacks));
    set(conditions, "ContainersReady", containers_lack);
    set(conditions, "PodScheduled", None);
    report_resize(conditions, state);
    status
}

/// These conditions are there only while they are true.
fn report_resize(conditions: &mut Vec<PodCondition>, state: &State) {
    let holding = state.holdup.as_ref().map(|holdup| holdup.condition);
    conditions.retain(|it| {
        let kind = it.type_.as_str();
        ![resize::PENDING, resize::IN_PROGRESS].contains(&kind) || Some(kind) == holding
    });
    let Some(holdup) = &state.holdup else { return };
    set(conditions, holdup.condition, None);
    for condition in conditions
        .iter_mut()
        .filter(|it| it.type_ == holdup.condition)
    {
        condition.reason = Some(holdup.reason.into());
        condition.message = Some(holdup.message.clone());
        condition.observed_generation = state.generation;
    }
}

pub(crate) fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod
        .status
        .iter()
        .flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

/// A condition is true unless something, given as reason and message, is lacking.
fn set(conditions: &mut Vec<PodCondition>, kind: &str, lacking: Option<(&str, String)>) {
    let index = conditions
        .iter()
        .position(|condition| condition.type_ == kind)
        .unwrap_or_else(|| {
            conditions.push(PodCondition {
                type_: kind.into(),
                ..PodCondition::default()
            });
            conditions.len() - 1
        });
    let condition = &mut conditions[index];
    let status = if lacking.is_none() { "True" } else { "False" };
    if condition.status != status {
        condition.status = status.into();
        condition.last_transition_time = Some(now());
    }
    (condition.reason, condition.message) = lacking
        .map(|(reason, message)| (reason.into(), message))
        .unzip();
}

fn container_status(container: &Container, runs: Runs, creating: &str) -> ContainerStatus {
    let waiting = |reason: &str, message| {
        Some(ContainerStateWaiting {
            reason: Some(reason.into()),
            message,
        })
    };
    let mut state = ContainerState::default();
    match runs.current {
        Phase::Creating => state.waiting = waiting(creating, None),
        Phase::Blocked(blocked) => state.waiting = waiting(blocked.reason, Some(blocked.message)),
        Phase::Running(process) => {
            state.running = Some(ContainerStateRunning {
                started_at: Some(process.started_at.clone()),
            });
        }
        Phase::Ended(ended) => state.terminated = Some(ended),
    }
    ContainerStatus {
        name: container.name.clone(),
        image: container.image.clone().unwrap_or_default(),
        container_id: (runs.count > 0)
            .then(|| format!("testbed://{}-{}", container.name, runs.count)),
        ready: runs.ready,
        started: Some(runs.started),
        restart_count: runs.count.saturating_sub(1) as i32,
        state: Some(state),
        last_state: Some(ContainerState {
            terminated: runs.previous,
            ..ContainerState::default()
        }),
        ..ContainerStatus::default()
    }
}
