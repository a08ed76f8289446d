//! The arguments that let the new members onto the nodes where an original pod may run.

use k8s_openapi::api::core::v1::{self as core, NodeSelector, PodSpec};
use rediskube_kubernetes::object::toleration;
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::names::{ARCH_LABEL, OS_LABEL};

pub fn schedule(spec: &mut ClusterSpec, pod: &PodSpec, losses: &mut Vec<String>) {
    let mut selector = pod.node_selector.clone().unwrap_or_default();
    let terms = required_affinity(pod).map_or(&[][..], |it| &it.node_selector_terms);
    for rule in terms
        .iter()
        .flat_map(|term| term.match_expressions.iter().flatten())
    {
        let values = rule.values.as_deref().unwrap_or_default();
        match (rule.operator.as_str(), rule.key.as_str(), values) {
            ("In", ARCH_LABEL, values) if terms.len() == 1 => spec.architectures = values.to_vec(),
            ("In", key, [value]) if terms.len() == 1 => {
                selector.insert(key.to_owned(), value.clone());
            }
            (_, key, _) => losses.push(format!(
                "its node affinity on {key} is not in the arguments: a node pool's match_expressions can say it"
            )),
        }
    }
    selector.remove(OS_LABEL);
    spec.node_selector = selector;
    spec.tolerations = (pod.tolerations.iter().flatten())
        .filter(|toleration| !is_from_admission(toleration))
        .filter_map(toleration)
        .collect();
    spec.priority_class_name = pod.priority_class_name.clone();
}

fn required_affinity(pod: &PodSpec) -> Option<&NodeSelector> {
    let affinity = pod.affinity.as_ref()?.node_affinity.as_ref()?;
    affinity
        .required_during_scheduling_ignored_during_execution
        .as_ref()
}

/// Admission gives these to every pod.
fn is_from_admission(toleration: &core::Toleration) -> bool {
    let key = toleration.key.as_deref().unwrap_or_default();
    key.starts_with("node.kubernetes.io/") && toleration.toleration_seconds.is_some()
}
