//! What a pod's own spec says: its containers, ports and claims, and what owns it.

use std::sync::LazyLock;

use k8s_openapi::api::core::v1::{Container, ContainerPort, Pod, PodSpec};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;
use rediskube_kubernetes::object::name_of;
use rediskube_model::takeover::{Controller, ControllerKind};

use crate::metadata::label;

/// An absent spec reads as an empty one.
pub fn spec_of(pod: &Pod) -> &PodSpec {
    static EMPTY: LazyLock<PodSpec> = LazyLock::new(PodSpec::default);
    pod.spec.as_ref().unwrap_or_else(|| &EMPTY)
}

pub fn containers(pod: &Pod) -> &[Container] {
    &spec_of(pod).containers
}

pub fn declared_ports(container: &Container) -> &[ContainerPort] {
    container.ports.as_deref().unwrap_or_default()
}

pub fn port_number(port: i32) -> Option<u16> {
    port.try_into().ok()
}

/// The number of a port that is given by number or by name.
pub fn resolve_port(pod: &Pod, port: &IntOrString) -> Option<u16> {
    match port {
        IntOrString::Int(number) => port_number(*number),
        IntOrString::String(name) => {
            let mut declared = containers(pod).iter().flat_map(declared_ports);
            port_number(
                declared
                    .find(|port| port.name.as_ref() == Some(name))?
                    .container_port,
            )
        }
    }
}

/// Without its registry, path, tag and digest.
pub fn image_name(container: &Container) -> &str {
    let image = container.image.as_deref().unwrap_or_default();
    let tagged = image.rsplit('/').next().unwrap_or_default();
    tagged.split([':', '@']).next().unwrap_or_default()
}

pub fn has_exporter(pod: &Pod) -> bool {
    containers(pod)
        .iter()
        .any(|container| image_name(container).contains("exporter"))
}

pub fn has_finished(pod: &Pod) -> bool {
    let phase = pod.status.as_ref().and_then(|it| it.phase.as_deref());
    matches!(phase, Some("Succeeded" | "Failed"))
}

pub fn controller(pod: &Pod) -> Option<Controller> {
    pod.owner_references()
        .iter()
        .filter(|owner| owner.api_version == "apps/v1")
        .find_map(|owner| {
            let name = owner.name.as_str();
            let deployment = label(&pod.metadata, "pod-template-hash")
                .and_then(|hash| name.strip_suffix(hash)?.strip_suffix('-'));
            let (kind, name) = match (owner.kind.as_str(), deployment) {
                ("StatefulSet", _) => (ControllerKind::StatefulSet, name),
                ("DaemonSet", _) => (ControllerKind::DaemonSet, name),
                ("ReplicaSet", Some(deployment)) => (ControllerKind::Deployment, deployment),
                ("ReplicaSet", None) => (ControllerKind::ReplicaSet, name),
                _ => return None,
            };
            Some(Controller {
                kind,
                name: name.to_owned(),
            })
        })
}

pub fn claim_names(pod: &Pod) -> impl Iterator<Item = &str> {
    let volumes = spec_of(pod).volumes.iter().flatten();
    volumes.filter_map(|volume| Some(volume.persistent_volume_claim.as_ref()?.claim_name.as_str()))
}

fn addresses(pod: &Pod) -> impl Iterator<Item = &str> {
    pod.status.iter().flat_map(|status| {
        let listed = status.pod_ips.iter().flatten().map(|it| it.ip.as_str());
        listed.chain(status.pod_ip.as_deref())
    })
}

/// Whether servers mean this pod by `host`, which is an address or a DNS name.
pub fn is_at(pod: &Pod, host: &str) -> bool {
    let mut labels = host.split('.');
    let (first, mut rest) = (labels.next(), labels.skip(1));
    let is_named = first == Some(name_of(pod))
        && rest
            .next()
            .is_none_or(|namespace| pod.metadata.namespace.as_deref() == Some(namespace));
    is_named || addresses(pod).any(|address| address == host)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixture::parse;

    #[test]
    fn a_namesake_in_another_namespace_is_another_pod() {
        let pod = parse(
            json!({"metadata": {"name": "db-0", "namespace": "shop"}, "status": {"podIP": "10.0.0.1"}}),
        );
        let hosts = [
            "10.0.0.1",
            "db-0.db",
            "db-0.db.shop.svc.cluster.local",
            "db-0.db.other.svc",
            "10.0.0.11",
        ];
        assert_eq!(
            hosts.map(|host| is_at(&pod, host)),
            [true, true, true, false, false]
        );
    }
}
