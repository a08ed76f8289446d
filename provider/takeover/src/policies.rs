//! Whether the namespace's NetworkPolicies let the original and the new members reach each other.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{Container, ContainerPort, Namespace, Pod, PodSpec};
use k8s_openapi::api::networking::v1::{
    NetworkPolicy, NetworkPolicyEgressRule, NetworkPolicyIngressRule, NetworkPolicyPeer,
    NetworkPolicySpec,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use kube::ResourceExt;
use rediskube_kubernetes::object::name_of;
use rediskube_model::cluster::{ClusterSpec, Mode};
use rediskube_model::layout::MemberId;
use rediskube_model::names::{BUS_PORT, CLUSTER_LABEL, NAMESPACE_NAME_LABEL, REDIS_PORT};
use rediskube_model::scheduling::Labels;
use serde_json::json;

use crate::listeners::Listener;
use crate::probe::Probe;
use crate::release::commands;
use crate::traffic::Direction::{self, Egress, Ingress};
use crate::traffic::Rules;

#[derive(Default)]
pub struct Verdict {
    pub holds: Vec<String>,
    /// Unless `network_policy` is enabled.
    pub losses: Vec<String>,
}

/// The pods that a policy is on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Side {
    New,
    Original,
}

pub fn judge(
    policies: &[NetworkPolicy],
    namespace: &Namespace,
    spec: &ClusterSpec,
    probes: &[Probe],
) -> Verdict {
    let mut rules = Rules {
        policies,
        namespace: namespace.labels().clone(),
    };
    rules
        .namespace
        .insert(NAMESPACE_NAME_LABEL.into(), spec.namespace.clone());
    let new_member = new_member(spec);
    let with_bus = |port: u16| {
        let bus = port
            .checked_add(10_000)
            .filter(|_| spec.mode == Mode::Cluster);
        [port].into_iter().chain(bus)
    };
    let originals: Vec<Listener> = (probes.iter())
        .filter(|probe| !probe.is_sentinel())
        .map(|probe| probe.listener)
        .collect();
    let mut names = BTreeSet::new();
    let mut closed = BTreeMap::<Side, BTreeSet<Direction>>::new();
    for original in &originals {
        for (side, direction, port) in [
            (Side::Original, Ingress, original.port),
            (Side::Original, Egress, REDIS_PORT),
            (Side::New, Ingress, REDIS_PORT),
            (Side::New, Egress, original.port),
        ] {
            let (pod, peer) = match side {
                Side::Original => (original.pod, &new_member),
                Side::New => (&new_member, original.pod),
            };
            for policy in with_bus(port).flat_map(|port| rules.blocking(pod, peer, direction, port))
            {
                names.insert(name_of(policy));
                closed.entry(side).or_default().insert(direction);
            }
        }
    }
    let original_labels = common_labels(&originals);
    let openings = closed.iter().map(|(side, directions)| {
        let policy = json!(opening(spec, *side, directions, &original_labels));
        format!("echo '{policy}' | kubectl apply -f -")
    });
    let names = Vec::from_iter(names).join(", ");
    let is_guarded = (originals.iter()).any(|it| !rules.governing(it.pod, Ingress).is_empty());
    let is_open = rules.governing(&new_member, Ingress).is_empty();
    Verdict {
        holds: Vec::from_iter((!names.is_empty()).then(|| commands(&format!("NetworkPolicy {names} would keep the original servers and the new members apart. To let them, and nothing else, through:"), openings))),
        losses: Vec::from_iter((is_guarded && is_open).then(|| "a NetworkPolicy guards the original pods and not the new members: see network_policy".to_owned())),
    }
}

/// As much of a new member's pod as a policy looks at.
fn new_member(spec: &ClusterSpec) -> Pod {
    let ports = [("redis", REDIS_PORT), ("bus", BUS_PORT)].map(|(name, port)| ContainerPort {
        name: Some(name.to_owned()),
        container_port: port.into(),
        ..ContainerPort::default()
    });
    Pod {
        metadata: ObjectMeta {
            labels: Some(spec.member_labels(MemberId::Data { shard: 0, index: 0 })),
            ..ObjectMeta::default()
        },
        spec: Some(PodSpec {
            containers: vec![Container {
                ports: Some(ports.into()),
                ..Container::default()
            }],
            ..PodSpec::default()
        }),
        status: None,
    }
}

/// Without those that a failover or a rollout changes.
fn common_labels(originals: &[Listener]) -> Labels {
    let first = originals.first().map(|it| it.pod.labels().clone());
    let mut common = first.unwrap_or_default();
    common.retain(|key, value| {
        !key.contains("role")
            && !key.contains("revision")
            && originals
                .iter()
                .all(|it| it.pod.labels().get(key) == Some(value))
    });
    common
}

/// The policy that lets one side's traffic with the members through.
fn opening(
    spec: &ClusterSpec,
    side: Side,
    directions: &BTreeSet<Direction>,
    original_labels: &Labels,
) -> NetworkPolicy {
    let new_labels = &Labels::from([(CLUSTER_LABEL.to_owned(), spec.name.clone())]);
    let (suffix, selected, peers) = match side {
        Side::Original => ("old", original_labels, vec![new_labels]),
        Side::New => ("new", new_labels, vec![original_labels, new_labels]),
    };
    let selector = |labels: &Labels| LabelSelector {
        match_labels: Some(labels.clone()),
        match_expressions: None,
    };
    let peers_for = |direction| {
        let peers = peers.iter().map(|labels| NetworkPolicyPeer {
            pod_selector: Some(selector(labels)),
            ..NetworkPolicyPeer::default()
        });
        directions.contains(&direction).then(|| peers.collect())
    };
    NetworkPolicy {
        metadata: ObjectMeta {
            namespace: Some(spec.namespace.clone()),
            name: Some(format!("{}-takeover-{suffix}", spec.name)),
            ..ObjectMeta::default()
        },
        spec: Some(NetworkPolicySpec {
            pod_selector: Some(selector(selected)),
            policy_types: Some(
                directions
                    .iter()
                    .map(|it| it.policy_type().to_owned())
                    .collect(),
            ),
            ingress: peers_for(Ingress).map(|peers| {
                vec![NetworkPolicyIngressRule {
                    from: Some(peers),
                    ports: None,
                }]
            }),
            egress: peers_for(Egress).map(|peers| {
                vec![NetworkPolicyEgressRule {
                    to: Some(peers),
                    ports: None,
                }]
            }),
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_opening_holds_only_its_selectors_and_directions() {
        let spec = ClusterSpec::named("shop");
        let labels = Labels::from([("app".into(), "db".into())]);
        let new_members = json!({"podSelector": {"matchLabels": {CLUSTER_LABEL: "shop"}}});
        assert_eq!(
            json!(opening(
                &spec,
                Side::Original,
                &[Ingress, Egress].into(),
                &labels
            )),
            json!({
                "apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy",
                "metadata": {"namespace": spec.namespace, "name": "shop-takeover-old"},
                "spec": {
                    "podSelector": {"matchLabels": {"app": "db"}},
                    "policyTypes": ["Egress", "Ingress"],
                    "ingress": [{"from": [new_members]}],
                    "egress": [{"to": [new_members]}],
                },
            })
        );
    }
}
