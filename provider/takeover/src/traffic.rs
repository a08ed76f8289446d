//! Which NetworkPolicies stop the traffic between two pods of one namespace.

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::networking::v1::{
    NetworkPolicy, NetworkPolicyPeer, NetworkPolicyPort, NetworkPolicySpec,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use kube::ResourceExt;
use rediskube_model::scheduling::{Labels, Operator, Requirement};

use crate::pods::{port_number, resolve_port};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Direction {
    Egress,
    Ingress,
}

/// A rule of either direction. An empty list allows all.
struct Rule<'a> {
    peers: &'a [NetworkPolicyPeer],
    ports: &'a [NetworkPolicyPort],
}

impl Direction {
    pub fn policy_type(self) -> &'static str {
        match self {
            Self::Egress => "Egress",
            Self::Ingress => "Ingress",
        }
    }

    fn rules(self, policy: &NetworkPolicySpec) -> Vec<Rule<'_>> {
        match self {
            Self::Egress => (policy.egress.iter().flatten())
                .map(|rule| Rule {
                    peers: rule.to.as_deref().unwrap_or_default(),
                    ports: rule.ports.as_deref().unwrap_or_default(),
                })
                .collect(),
            Self::Ingress => (policy.ingress.iter().flatten())
                .map(|rule| Rule {
                    peers: rule.from.as_deref().unwrap_or_default(),
                    ports: rule.ports.as_deref().unwrap_or_default(),
                })
                .collect(),
        }
    }
}

pub struct Rules<'a> {
    pub policies: &'a [NetworkPolicy],
    pub namespace: Labels,
}

impl<'a> Rules<'a> {
    pub fn governing(&self, pod: &Pod, direction: Direction) -> Vec<&'a NetworkPolicy> {
        let governs = |policy: &NetworkPolicySpec| {
            (policy.policy_types.iter().flatten()).any(|it| it == direction.policy_type())
                && selects(policy.pod_selector.as_ref(), pod.labels())
        };
        (self.policies.iter())
            .filter(|policy| policy.spec.as_ref().is_some_and(governs))
            .collect()
    }

    /// The policies on `pod` that stop its traffic with `peer`, unless one of them allows it.
    pub fn blocking(
        &self,
        pod: &Pod,
        peer: &Pod,
        direction: Direction,
        port: u16,
    ) -> Vec<&'a NetworkPolicy> {
        let server = match direction {
            Direction::Ingress => pod,
            Direction::Egress => peer,
        };
        let allows = |Rule { peers, ports }: Rule| {
            (peers.is_empty() || peers.iter().any(|it| self.covers_pod(it, peer)))
                && (ports.is_empty() || ports.iter().any(|it| covers_port(it, server, port)))
        };
        let governing = self.governing(pod, direction);
        let is_allowed = (governing.iter().flat_map(|policy| &policy.spec))
            .flat_map(|policy| direction.rules(policy))
            .any(allows);
        if is_allowed { Vec::new() } else { governing }
    }

    fn covers_pod(&self, allowed: &NetworkPolicyPeer, pod: &Pod) -> bool {
        match &allowed.ip_block {
            Some(block) => {
                block.cidr.ends_with("/0") && block.except.as_ref().is_none_or(Vec::is_empty)
            }
            None => {
                selects(allowed.namespace_selector.as_ref(), &self.namespace)
                    && selects(allowed.pod_selector.as_ref(), pod.labels())
            }
        }
    }
}

fn covers_port(allowed: &NetworkPolicyPort, server: &Pod, port: u16) -> bool {
    let last = allowed.end_port.and_then(port_number);
    let is_in_range = |first: u16| (first..=last.unwrap_or(first)).contains(&port);
    allowed.protocol.as_deref().is_none_or(|it| it == "TCP")
        && (allowed.port.as_ref())
            .is_none_or(|first| resolve_port(server, first).is_some_and(is_in_range))
}

/// An absent selector selects all, as an empty one does.
fn selects(selector: Option<&LabelSelector>, labels: &Labels) -> bool {
    selector.is_none_or(|selector| {
        let mut exact = selector.match_labels.iter().flatten();
        let mut expressions = selector.match_expressions.iter().flatten();
        exact.all(|(key, value)| labels.get(key) == Some(value))
            && expressions.all(|it| requirement(it).is_some_and(|it| it.matches(labels)))
    })
}

fn requirement(expression: &LabelSelectorRequirement) -> Option<Requirement> {
    Some(Requirement {
        operator: Operator::named(&expression.operator)?,
        ..Requirement::one_of(&expression.key, expression.values.iter().flatten())
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::fixture::parse;

    fn blocks(spec: Value, port: u16) -> bool {
        let policies = [parse(json!({"spec": spec}))];
        let rules = Rules {
            policies: &policies,
            namespace: [("team".into(), "a".into())].into(),
        };
        let pod = parse(
            json!({"metadata": {"labels": {"app": "db"}}, "spec": {"containers": [{"ports": [{"name": "redis", "containerPort": 6379}]}]}}),
        );
        !rules
            .blocking(
                &pod,
                &parse(json!({"metadata": {"labels": {"app": "new"}}})),
                Direction::Ingress,
                port,
            )
            .is_empty()
    }

    #[test]
    fn a_flow_is_blocked_unless_a_rule_has_its_peer_and_its_port() {
        let with =
            |rule: Value| json!({"policyTypes": ["Ingress"], "podSelector": {}, "ingress": [rule]});
        assert!(blocks(
            json!({"policyTypes": ["Ingress"], "podSelector": {}}),
            6379
        ));
        assert!(!blocks(
            json!({"policyTypes": ["Egress"], "podSelector": {}}),
            6379
        ));
        assert!(!blocks(
            json!({"policyTypes": ["Ingress"], "podSelector": {"matchLabels": {"app": "other"}}}),
            6379
        ));
        assert!(!blocks(with(json!({"ports": [{"port": "redis"}]})), 6379));
        assert!(blocks(with(json!({"ports": [{"port": "redis"}]})), 16379));
        assert!(!blocks(
            with(json!({"ports": [{"port": 6379, "endPort": 16379}]})),
            16379
        ));
        assert!(blocks(
            with(json!({"from": [{"podSelector": {"matchLabels": {"app": "db"}}}]})),
            6379
        ));
        assert!(!blocks(
            with(json!({"from": [{"namespaceSelector": {"matchLabels": {"team": "a"}}}]})),
            6379
        ));
        assert!(blocks(
            with(json!({"from": [{"namespaceSelector": {"matchLabels": {"team": "b"}}}]})),
            6379
        ));
    }
}
