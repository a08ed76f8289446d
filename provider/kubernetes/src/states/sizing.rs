//! What a pod says of its containers' sizes, and of a resize.

use k8s_openapi::api::core::v1::{Pod, PodCondition, ResourceRequirements};
use rediskube_model::cluster::Resources;
use rediskube_model::resize::{Delay, DelayKind, Sizing};

use crate::object::{amount, container_statuses, pod_condition};

pub(crate) fn of_pod(pod: &Pod) -> Sizing {
    let named = |name: &String, resources: &Option<ResourceRequirements>| {
        Some((name.clone(), size(resources.as_ref()?)?))
    };
    let spec = pod.spec.as_ref();
    Sizing {
        asked: (spec.into_iter().flat_map(|spec| &spec.containers))
            .filter_map(|it| named(&it.name, &it.resources))
            .collect(),
        actual: container_statuses(pod)
            .filter_map(|it| named(&it.name, &it.resources))
            .collect(),
        delay: delay(pod),
        grace_seconds: (spec.and_then(|spec| spec.termination_grace_period_seconds)).unwrap_or(0),
    }
}

fn size(resources: &ResourceRequirements) -> Option<Resources> {
    let (requests, limits) = (resources.requests.as_ref(), resources.limits.as_ref());
    Some(Resources {
        cpu: amount(requests, "cpu")?,
        memory: amount(limits, "memory")?,
        cpu_limit: amount(limits, "cpu"),
    })
}

fn delay(pod: &Pod) -> Option<Delay> {
    // Before Kubernetes 1.34, a status does not say which spec it is about.
    let is_behind = |seen: Option<i64>| seen.is_some_and(|it| Some(it) < pod.metadata.generation);
    let of_condition = |condition: &PodCondition| Delay {
        kind: match condition.reason.as_deref() {
            _ if is_behind(condition.observed_generation) => DelayKind::UnderWay,
            Some("Deferred") => DelayKind::Deferred,
            Some("Infeasible") => DelayKind::Infeasible,
            Some("Error") => DelayKind::Failed,
            _ => DelayKind::UnderWay,
        },
        message: condition.message.clone().unwrap_or_default(),
    };
    let mut conditions = ["PodResizePending", "PodResizeInProgress"]
        .into_iter()
        .filter_map(|kind| pod_condition(pod, kind));
    let unseen = is_behind(pod.status.as_ref()?.observed_generation).then(|| Delay {
        kind: DelayKind::UnderWay,
        message: String::new(),
    });
    (conditions.find(|it| it.status == "True").map(of_condition)).or(unseen)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::states::parsed;

    fn resized(status: Value) -> Sizing {
        let size =
            json!({"requests": {"cpu": "100m", "memory": "1Gi"}, "limits": {"memory": "1Gi"}});
        let containers = json!([{"name": "redis", "resources": size}, {"name": "mesh"}]);
        of_pod(&parsed(
            json!({"metadata": {"generation": 2}, "spec": {"containers": containers}, "status": status}),
        ))
    }

    #[test]
    fn only_a_condition_about_the_present_spec_is_believed() {
        let pending = |reason: &str, generation: Value| json!({"conditions": [{"type": "PodResizePending", "status": "True", "reason": reason, "observedGeneration": generation}]});
        let failed = json!({"conditions": [{"type": "PodResizeInProgress", "status": "True", "reason": "Error"}]});
        let cases = [
            (json!({}), None),
            (json!({"observedGeneration": 2}), None),
            (json!({"observedGeneration": 1}), Some(DelayKind::UnderWay)),
            (pending("Deferred", json!(2)), Some(DelayKind::Deferred)),
            (
                pending("Infeasible", json!(null)),
                Some(DelayKind::Infeasible),
            ),
            (pending("Infeasible", json!(1)), Some(DelayKind::UnderWay)),
            (failed, Some(DelayKind::Failed)),
        ];
        for (status, expected) in cases {
            let delay = resized(status.clone()).delay;
            assert_eq!(delay.map(|it| it.kind), expected, "{status}");
        }
    }

    #[test]
    fn an_older_kubelet_reports_no_sizes() {
        let sizing = resized(json!({"containerStatuses": [{"name": "redis"}]}));
        assert_eq!(Vec::from_iter(sizing.asked.keys()), ["redis"]);
        assert!(sizing.actual.is_empty() && !sizing.is_pending());
    }
}
