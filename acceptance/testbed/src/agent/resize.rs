//! The kubelet's part of a resize: it checks the node's room and the memory in use, and reports.
//! No limit is enforced, before or after.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Node, Pod, ResourceRequirements};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::Api;

use super::state::{Holdup, Sizes};
use super::worker::Worker;
use crate::storage::bytes;

const RETRY: Duration = Duration::from_secs(1);

pub(super) const PENDING: &str = "PodResizePending";
pub(super) const IN_PROGRESS: &str = "PodResizeInProgress";

pub(super) fn asked_by(pod: &Pod) -> Sizes {
    let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
    let sizes = containers.map(|it| (it.name.clone(), it.resources.clone().unwrap_or_default()));
    sizes.collect()
}

/// Never returns.
pub(super) async fn follow(worker: &Worker) {
    let mut observed = worker.observed.subscribe();
    loop {
        let pod = observed.borrow_and_update().pod.clone();
        let asked = asked_by(&pod);
        let is_given = worker.state.borrow().sizes == asked;
        let holdup = match is_given {
            true => None,
            false => holdup(worker, &asked).await,
        };
        let tries_again = holdup.is_some();
        worker.state.send_modify(|state| {
            if holdup.is_none() {
                state.sizes = asked;
            }
            (state.holdup, state.generation) = (holdup, pod.metadata.generation);
        });
        tokio::select! {
            _ = observed.changed() => {}
            () = tokio::time::sleep(RETRY), if tries_again => {}
        }
    }
}

async fn holdup(worker: &Worker, asked: &Sizes) -> Option<Holdup> {
    let pending = |reason, message| Holdup {
        condition: PENDING,
        reason,
        message,
    };
    let nodes = Api::<Node>::all(worker.agent.client.clone());
    let allocatable = match nodes.get(&worker.node).await {
        Ok(node) => node.status.and_then(|status| status.allocatable),
        Err(error) => return Some(pending("Deferred", error.to_string())),
    };
    let mut others = worker.agent.all_workers();
    others.retain(|it| it.node == worker.node && it.uid != worker.uid && !has_ended(&it.pod()));
    for resource in ["cpu", "memory"] {
        let capacity = millis(allocatable.as_ref(), resource).unwrap_or(0);
        let wanted = requested(asked, resource);
        let used: u128 = (others.iter())
            .map(|it| requested(&it.state.borrow().sizes, resource))
            .sum();
        if wanted > capacity {
            let message = format!("Node didn't have enough capacity: {resource}");
            return Some(pending("Infeasible", message));
        } else if wanted + used > capacity {
            let message = format!("Node didn't have enough resource: {resource}");
            return Some(pending("Deferred", message));
        }
    }
    asked.iter().find_map(|(name, size)| {
        let limit = memory_limit(size)?;
        let before = worker.state.borrow().sizes.get(name).and_then(memory_limit);
        let falls = before.is_none_or(|before| limit < before);
        let process = worker.process(name).filter(|_| falls)?;
        (process.resident_bytes() >= limit).then(|| Holdup {
            condition: IN_PROGRESS,
            reason: "Error",
            message: format!(
                "cannot decrease memory limits: container {name:?} uses more than {limit}"
            ),
        })
    })
}

fn has_ended(pod: &Pod) -> bool {
    let phase = pod.status.as_ref().and_then(|it| it.phase.as_deref());
    matches!(phase, Some("Succeeded" | "Failed"))
}

fn requested(sizes: &Sizes, resource: &str) -> u128 {
    let requests = sizes.values().map(|size| size.requests.as_ref());
    requests.filter_map(|it| millis(it, resource)).sum()
}

fn memory_limit(size: &ResourceRequirements) -> Option<u128> {
    Some(millis(size.limits.as_ref(), "memory")? / 1000)
}

fn millis(amounts: Option<&BTreeMap<String, Quantity>>, resource: &str) -> Option<u128> {
    let amount = amounts?.get(resource)?;
    match amount.0.strip_suffix('m') {
        Some(digits) => digits.parse().ok(),
        None => bytes(amount)?.checked_mul(1000),
    }
}
