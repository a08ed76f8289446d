//! Who may reach the members.

use k8s_openapi::api::networking::v1::{
    IPBlock, NetworkPolicy, NetworkPolicyIngressRule, NetworkPolicyPeer, NetworkPolicyPort,
    NetworkPolicySpec,
};
use rediskube_model::cluster::Peer;
use rediskube_model::names;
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
        pod_labels: pod_labels(spec, None),
        ..Peer::default()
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
    let listeners = spec.listeners();
    let servers = listeners
        .iter()
        .flat_map(|it| [it.port, it.sentinel_port()]);
    let reads = listeners.iter().filter(|_| spec.proxy_count() > 0);
    let ports = (servers.chain([EXPORTER_PORT])).chain(reads.map(|it| it.read_port()));
    let from_clients = NetworkPolicyIngressRule {
        from: list(clients.iter().map(peer)),
        ports: list(ports.map(port)),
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
        pod_selector: (peer.cidr.is_none()).then(|| selector(peer.pod_labels.clone())),
        ip_block: peer.cidr.clone().map(|cidr| IPBlock { cidr, except: None }),
    }
}

fn port(number: u16) -> NetworkPolicyPort {
    NetworkPolicyPort {
        port: Some(port_number(number)),
        protocol: tcp(),
        end_port: None,
    }
}
