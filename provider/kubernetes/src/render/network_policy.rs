//! Who may reach the members.

use k8s_openapi::api::networking::v1::{
    NetworkPolicy, NetworkPolicyIngressRule, NetworkPolicyPeer, NetworkPolicyPort,
    NetworkPolicySpec,
};
use rediskube_model::cluster::Peer;
use rediskube_model::names::{self, REDIS_PORT, SENTINEL_PORT};
use rediskube_model::record::Record;

use super::containers::EXPORTER_PORT;
use super::fields::{list, pod_labels, port_number, selector, shared_metadata, strings, tcp};

pub(super) fn network_policy(record: &Record) -> Option<NetworkPolicy> {
    let spec = record.spec();
    // It would shut out the original members.
    if !spec.network_policy.enabled || record.remaining_original().is_some() {
        return None;
    }
    let members = Peer {
        namespace_labels: None,
        pod_labels: pod_labels(spec, None),
    };
    let everyone = [Peer::default()];
    let clients = match spec.network_policy.from.as_slice() {
        [] => &everyone,
        listed => listed,
    };
    let from_members = NetworkPolicyIngressRule {
        from: list([peer(&members)]),
        ports: None,
    };
    let from_clients = NetworkPolicyIngressRule {
        from: list(clients.iter().map(peer)),
        ports: list([REDIS_PORT, SENTINEL_PORT, EXPORTER_PORT].map(port)),
    };
    Some(NetworkPolicy {
        metadata: shared_metadata(spec, &names::members_service(&spec.name)),
        spec: Some(NetworkPolicySpec {
            pod_selector: Some(selector(members.pod_labels)),
            policy_types: strings(["Ingress"]),
            ingress: list([from_members, from_clients]),
            egress: None,
        }),
    })
}

fn peer(peer: &Peer) -> NetworkPolicyPeer {
    NetworkPolicyPeer {
        namespace_selector: peer.namespace_labels.clone().map(selector),
        pod_selector: Some(selector(peer.pod_labels.clone())),
        ip_block: None,
    }
}

fn port(number: u16) -> NetworkPolicyPort {
    NetworkPolicyPort {
        port: Some(port_number(number)),
        protocol: tcp(),
        end_port: None,
    }
}
