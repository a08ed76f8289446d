//! Recognises the well-known makers. Nothing depends on it but names and advice.

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use rediskube_model::digest;
use rediskube_model::names::{MAX_CLUSTER_NAME, check_dns_label};

use crate::metadata::{custom_owner, helm_release, label};
use crate::pods::controller;

/// What makers add to an instance's name to name its workloads.
const PARTS: [&str; 8] = [
    "-node",
    "-master",
    "-primary",
    "-replicas",
    "-leader",
    "-follower",
    "-sentinel",
    "-s",
];

fn is_bitnami(object: &ObjectMeta) -> bool {
    label(object, "helm.sh/chart").is_some()
        && label(object, "app.kubernetes.io/name").is_some_and(|chart| {
            ["redis", "redis-cluster", "valkey", "valkey-cluster"].contains(&chart)
        })
}

fn is_spotahome(object: &ObjectMeta) -> bool {
    label(object, "app.kubernetes.io/part-of") == Some("redis-failover")
}

fn is_opstree(object: &ObjectMeta) -> bool {
    label(object, "redis_setup_type").is_some()
}

pub fn is_payu(object: &ObjectMeta) -> bool {
    label(object, "redis-cluster").is_some() && label(object, "redis-node-role").is_some()
}

/// `objects` are the pods and their controllers.
pub fn name(objects: &[&ObjectMeta]) -> &'static str {
    let any = |test: fn(&ObjectMeta) -> bool| objects.iter().any(|object| test(object));
    if any(is_opstree) {
        "OT-CONTAINER-KIT operator"
    } else if any(is_spotahome) {
        "spotahome operator"
    } else if any(is_payu) {
        "PayU operator"
    } else if any(is_bitnami) {
        "Bitnami chart"
    } else if any(|object| custom_owner(object).is_some()) {
        "unknown operator"
    } else if any(|object| helm_release(object).is_some()) {
        "Helm chart"
    } else {
        "plain manifests"
    }
}

/// The name that its maker was given, which still shows once the custom resource has gone.
pub fn instance(pod: &Pod) -> Option<String> {
    let object = &pod.metadata;
    if is_spotahome(object) {
        label(object, "app.kubernetes.io/name").map(str::to_owned)
    } else if is_payu(object) {
        label(object, "redis-cluster").map(str::to_owned)
    } else if is_opstree(object) || is_bitnami(object) {
        controller(pod).map(|controller| without_part(&controller.name).to_owned())
    } else {
        None
    }
}

fn without_part(workload: &str) -> &str {
    PARTS
        .iter()
        .find_map(|part| workload.strip_suffix(part))
        .unwrap_or(workload)
}

/// For a workload with no pods to go by.
pub fn may_be_called(workload: &str, name: &str) -> bool {
    let names = [
        workload,
        without_part(workload),
        workload.trim_start_matches("rfr-"),
    ];
    names
        .iter()
        .any(|each| *each == name || cluster_name(each) == name)
}

/// The same name, if a cluster can have it, and otherwise one that stands for it.
pub fn cluster_name(name: &str) -> String {
    if check_dns_label(name, MAX_CLUSTER_NAME).is_ok()
        && name.starts_with(|c: char| c.is_ascii_lowercase())
    {
        return name.to_owned();
    }
    let plain = name.chars().map(|c| {
        if c.is_ascii_alphanumeric() {
            c.to_ascii_lowercase()
        } else {
            '-'
        }
    });
    let start: String = plain
        .skip_while(|c| !c.is_ascii_lowercase())
        .take(MAX_CLUSTER_NAME - 7)
        .collect();
    format!(
        "{}-{}",
        if start.is_empty() { "redis" } else { &start },
        &digest::short(name)[..6]
    )
}

#[cfg(test)]
mod tests {
    use rediskube_model::cluster::ClusterSpec;

    use super::*;

    #[test]
    fn any_workload_gets_a_valid_name_of_its_own() {
        let long = "payments-production-eu-west-1-redis-cluster";
        let names = ["shop", long, &format!("{long}-2"), "2024", "a.b"].map(cluster_name);
        assert_eq!(names[0], "shop");
        assert_ne!(names[1], names[2]);
        for name in names {
            assert_eq!(
                (ClusterSpec::named(&name).validate(), cluster_name(&name)),
                (vec![], name)
            );
        }
    }
}
