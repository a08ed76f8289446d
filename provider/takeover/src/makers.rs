//! Recognises the well-known makers. Nothing depends on it but names and advice.

use std::cmp::Reverse;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use rediskube_model::digest;
use rediskube_model::layout::Role;
use rediskube_model::names::{MAX_CLUSTER_NAME, check_dns_label};

use crate::metadata::{custom_owner, helm_release, label};
use crate::pods::{containers, controller};

const CHART_LABEL: &str = "helm.sh/chart";
const OPSTREE: &str = "OT-CONTAINER-KIT operator";
const SPOTAHOME: &str = "spotahome operator";
const PAYU: &str = "PayU operator";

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

/// What marks a workload as the home of replicas, whoever leads just now.
const FOLLOWERS: [&str; 4] = ["follower", "replica", "secondary", "slave"];

/// Anyone's chart may be called that.
fn is_chart_of_an_engine(object: &ObjectMeta) -> bool {
    label(object, CHART_LABEL).is_some()
        && label(object, "app.kubernetes.io/name").is_some_and(|chart| {
            ["redis", "redis-cluster", "valkey", "valkey-cluster"].contains(&chart)
        })
}

/// Its images alone prove nothing, since other charts use them too.
fn is_bitnami(pod: &Pod) -> bool {
    let mounts = || {
        containers(pod)
            .iter()
            .flat_map(|it| it.volume_mounts.iter().flatten())
    };
    let mut images = containers(pod).iter().filter_map(|it| it.image.as_deref());
    is_chart_of_an_engine(&pod.metadata)
        && mounts().any(|it| ["redis-data", "valkey-data"].contains(&it.name.as_str()))
        && (mounts().any(|it| it.mount_path.contains("/bitnami/"))
            || images.any(|it| it.contains("bitnami")))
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
pub fn name(pods: &[&Pod], objects: &[&ObjectMeta]) -> &'static str {
    let any = |test: fn(&ObjectMeta) -> bool| objects.iter().any(|object| test(object));
    // Labels can be copied, so they count only where no custom resource says otherwise.
    if let Some(owner) = objects.iter().find_map(|object| custom_owner(object)) {
        return match owner.api_version.split('/').next() {
            Some("redis.redis.opstreelabs.in") => OPSTREE,
            Some("databases.spotahome.com") => SPOTAHOME,
            Some("db.payu.com") => PAYU,
            _ => "unknown operator",
        };
    }
    if any(is_opstree) {
        OPSTREE
    } else if any(is_spotahome) {
        SPOTAHOME
    } else if any(is_payu) {
        PAYU
    } else if pods.iter().any(|pod| is_bitnami(pod)) {
        "Bitnami chart"
    } else if any(|object| {
        helm_release(object)
            .or(label(object, CHART_LABEL))
            .is_some()
    }) {
        "Helm chart"
    } else {
        "plain manifests"
    }
}

/// Of the names that its servers' workloads go by, the one that stands for all: that of the
/// primaries. `preferred` wins a tie.
pub fn leading_name<'a>(servers: &'a [(String, Role)], preferred: Option<&str>) -> Option<&'a str> {
    let rank = |(name, role): &&'a (String, Role)| {
        let follows = |word: &str| FOLLOWERS.contains(&word.trim_end_matches('s'));
        let leads = |it: &&(String, Role)| it.0 == *name && it.1 == Role::Primary;
        (
            *role == Role::Sentinel,
            name.split('-').any(follows),
            Reverse(servers.iter().filter(leads).count()),
            Some(name.as_str()) != preferred,
            name.clone(),
        )
    };
    servers
        .iter()
        .min_by_key(rank)
        .map(|(name, _)| name.as_str())
}

/// The name that its maker was given, which still shows once the custom resource has gone.
pub fn instance(pod: &Pod) -> Option<String> {
    let object = &pod.metadata;
    if is_spotahome(object) {
        label(object, "app.kubernetes.io/name").map(str::to_owned)
    } else if is_payu(object) {
        label(object, "redis-cluster").map(str::to_owned)
    } else if is_opstree(object) || is_chart_of_an_engine(object) {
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

    use serde_json::{Value, json};

    use super::*;
    use crate::fixture::parse;

    #[test]
    fn a_maker_is_named_only_on_evidence() {
        let chart =
            json!({"labels": {"app.kubernetes.io/name": "redis", CHART_LABEL: "redis-1.0.0"}});
        let container = |image: &str, volume: &str, path: &str| json!({"image": image, "volumeMounts": [{"name": volume, "mountPath": path}]});
        let owned = |group: &str| json!({"labels": {"redis_setup_type": "cluster"}, "ownerReferences": [{"apiVersion": format!("{group}/v1")}]});
        let cases: [(&Value, Value, &str); 7] = [
            (
                &chart,
                container("redis", "redis-data", "/data"),
                "Helm chart",
            ),
            (
                &chart,
                container("bitnami/redis", "data", "/bitnami/redis/data"),
                "Helm chart",
            ),
            (
                &chart,
                container("bitnamilegacy/redis", "redis-data", "/data"),
                "Bitnami chart",
            ),
            (
                &chart,
                container("mirror/redis", "redis-data", "/bitnami/redis/data"),
                "Bitnami chart",
            ),
            (
                &json!({}),
                container("bitnami/redis", "redis-data", "/data"),
                "plain manifests",
            ),
            (&owned("redis.redis.opstreelabs.in"), json!({}), OPSTREE),
            (&owned("example.com"), json!({}), "unknown operator"),
        ];
        for (metadata, container, maker) in cases {
            let pod: Pod =
                parse(json!({"metadata": metadata, "spec": {"containers": [container]}}));
            assert_eq!(
                name(&[&pod], &[&pod.metadata]),
                maker,
                "{metadata} {container}"
            );
        }
    }

    #[test]
    fn a_set_is_not_named_after_its_followers() {
        use Role::{Primary, Replica, Sentinel};
        let cases: [(&[(&str, Role)], &str); 5] = [
            (&[("copy", Replica), ("main", Primary)], "main"),
            (&[("a", Sentinel), ("db", Replica)], "db"),
            (
                &[("db-replicas", Primary), ("db-writer", Replica)],
                "db-writer",
            ),
            (&[("a", Primary), ("b", Primary), ("b", Primary)], "b"),
            (&[("a", Primary), ("asked", Primary)], "asked"),
        ];
        for (servers, expected) in cases {
            let servers = Vec::from_iter(
                servers
                    .iter()
                    .map(|(name, role)| ((*name).to_owned(), *role)),
            );
            assert_eq!(leading_name(&servers, Some("asked")), Some(expected));
        }
    }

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
