//! Whether the namespace's NetworkPolicies let old and new members reach each other.

use std::collections::{BTreeMap, BTreeSet};

use rediskube_model::cluster::{ClusterSpec, Mode};
use rediskube_model::layout::MemberId;
use rediskube_model::names::{BUS_PORT, CLUSTER_LABEL, NAMESPACE_NAME_LABEL, REDIS_PORT};
use rediskube_model::scheduling::{Labels, Requirement};
use serde_json::{Value, json};

use super::pods::{labels, port_number, resolve_port};
use super::probe::Probe;
use super::release::commands;
use crate::api::{items, name_of, text};

#[derive(Default)]
pub struct Verdict {
    pub holds: Vec<String>,
    pub losses: Vec<String>,
}

/// A policy type, with the fields that hold its rules and their peers.
type Direction = (&'static str, &'static str, &'static str);
const INGRESS: Direction = ("Ingress", "ingress", "from");
const EGRESS: Direction = ("Egress", "egress", "to");

fn selects(selector: &Value, wanted: &Labels) -> bool {
    let expressions = items(&selector["matchExpressions"])
        .iter()
        .map(|each| serde_json::from_value::<Requirement>(each.clone()));
    Requirement::all_of(&labels(&selector["matchLabels"]))
        .map(Ok)
        .chain(expressions)
        .all(|each| each.is_ok_and(|each| each.matches(wanted)))
}

fn pod_labels(pod: &Value) -> Labels {
    labels(&pod["metadata"]["labels"])
}

struct Rules<'a> {
    policies: &'a [Value],
    namespace: Labels,
}

impl<'a> Rules<'a> {
    fn governing(&self, pod: &Value, (kind, ..): Direction) -> Vec<&'a Value> {
        let governs = |policy: &&Value| {
            items(&policy["spec"]["policyTypes"]).contains(&json!(kind))
                && selects(&policy["spec"]["podSelector"], &pod_labels(pod))
        };
        self.policies.iter().filter(governs).collect()
    }

    /// The policies on `pod` that stop its traffic with `peer`, unless one of them allows it.
    fn blocking(
        &self,
        pod: &Value,
        peer: &Value,
        direction: Direction,
        port: u16,
    ) -> Vec<&'a Value> {
        let (_, rules, peers) = direction;
        let listener = if direction == INGRESS { pod } else { peer };
        let is_peer = |each: &Value| match (&each["ipBlock"], &each["namespaceSelector"]) {
            (Value::Null, namespaces) => {
                selects(namespaces, &self.namespace)
                    && selects(&each["podSelector"], &pod_labels(peer))
            }
            (block, _) => {
                text(&block["cidr"]).ends_with("/0") && items(&block["except"]).is_empty()
            }
        };
        let is_port = |each: &Value| {
            let range = resolve_port(listener, &each["port"])
                .map(|first| first..=port_number(&each["endPort"]).unwrap_or(first));
            each["protocol"]
                .as_str()
                .is_none_or(|protocol| protocol == "TCP")
                && (each["port"].is_null() || range.is_some_and(|range| range.contains(&port)))
        };
        let any_or_none = |list: &Value, test: &dyn Fn(&Value) -> bool| {
            items(list).is_empty() || items(list).iter().any(test)
        };
        let governing = self.governing(pod, direction);
        let is_allowed = governing
            .iter()
            .flat_map(|policy| items(&policy["spec"][rules]))
            .any(|rule| {
                any_or_none(&rule[peers], &is_peer) && any_or_none(&rule["ports"], &is_port)
            });
        if is_allowed { Vec::new() } else { governing }
    }
}

pub fn judge(
    policies: &[Value],
    namespace: &Value,
    spec: &ClusterSpec,
    probes: &[Probe],
) -> Verdict {
    let mut rules = Rules {
        policies,
        namespace: pod_labels(namespace),
    };
    rules
        .namespace
        .insert(NAMESPACE_NAME_LABEL.into(), spec.namespace.clone());
    let ports = [("redis", REDIS_PORT), ("bus", BUS_PORT)]
        .map(|(name, port)| json!({"name": name, "containerPort": port}));
    let ours = json!({"metadata": {"labels": spec.member_labels(MemberId::Data { shard: 0, index: 0 })}, "spec": {"containers": [{"ports": ports}]}});
    let with_bus = |port: u16| {
        [
            Some(port),
            port.checked_add(10_000)
                .filter(|_| spec.mode == Mode::Cluster),
        ]
        .into_iter()
        .flatten()
    };
    let old: Vec<&Probe> = probes.iter().filter(|probe| !probe.is_sentinel()).collect();
    let (mut names, mut closed) = (
        BTreeSet::new(),
        BTreeMap::<bool, BTreeSet<Direction>>::new(),
    );
    for probe in &old {
        let theirs = probe.listener.pod;
        let (to_old, to_ours) = (probe.listener.port, REDIS_PORT);
        for (on_old, direction, port) in [
            (true, INGRESS, to_old),
            (true, EGRESS, to_ours),
            (false, INGRESS, to_ours),
            (false, EGRESS, to_old),
        ] {
            let (pod, peer) = if on_old {
                (theirs, &ours)
            } else {
                (&ours, theirs)
            };
            for policy in with_bus(port).flat_map(|port| rules.blocking(pod, peer, direction, port))
            {
                names.insert(name_of(policy));
                closed.entry(on_old).or_default().insert(direction);
            }
        }
    }
    let mut common = old
        .first()
        .map(|probe| pod_labels(probe.listener.pod))
        .unwrap_or_default();
    common.retain(|key, value| {
        !key.contains("role")
            && !key.contains("revision")
            && old
                .iter()
                .all(|probe| probe.listener.pod["metadata"]["labels"][key] == *value)
    });
    let (theirs, both) = (
        json!({"matchLabels": common}),
        json!({"matchLabels": {CLUSTER_LABEL: spec.name}}),
    );
    let openings = closed.into_iter().map(|(on_old, directions)| {
        let (side, selector, peers) = if on_old { ("old", &theirs, vec![&both]) } else { ("new", &both, vec![&theirs, &both]) };
        let peers: Vec<Value> = peers.into_iter().map(|peer| json!({"podSelector": peer})).collect();
        let mut policy = json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy",
            "metadata": {"namespace": spec.namespace, "name": format!("{}-takeover-{side}", spec.name)},
            "spec": {"podSelector": selector, "policyTypes": directions.iter().map(|(kind, ..)| kind).collect::<Vec<_>>()}});
        for (_, rules, field) in directions {
            policy["spec"][rules] = json!([{field: peers}]);
        }
        format!("echo '{policy}' | kubectl apply -f -")
    });
    let names = Vec::from_iter(names).join(", ");
    let is_guarded = old
        .iter()
        .any(|probe| !rules.governing(probe.listener.pod, INGRESS).is_empty());
    let is_open = rules.governing(&ours, INGRESS).is_empty() && !spec.network_policy.enabled;
    Verdict {
        holds: Vec::from_iter((!names.is_empty()).then(|| commands(&format!("NetworkPolicy {names} would keep old and new members apart. To let them, and nothing else, through:"), openings))),
        losses: Vec::from_iter((is_guarded && is_open).then(|| "a NetworkPolicy guards the old pods and not ours: see network_policy".to_owned())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn blocks(spec: Value, port: u16) -> bool {
        let policies = [json!({"spec": spec})];
        let rules = Rules {
            policies: &policies,
            namespace: [("team".into(), "a".into())].into(),
        };
        let pod = json!({"metadata": {"labels": {"app": "db"}}, "spec": {"containers": [{"ports": [{"name": "redis", "containerPort": 6379}]}]}});
        !rules
            .blocking(
                &pod,
                &json!({"metadata": {"labels": {"app": "new"}}}),
                INGRESS,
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
