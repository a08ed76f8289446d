//! Where a Service leads, by the EndpointSlices that the real controller writes.

use std::net::{IpAddr, SocketAddr};

use k8s_openapi::api::discovery::v1::{Endpoint, EndpointSlice};
use kube::ResourceExt;

use crate::store::Objects;

pub(super) fn slices_of<'a>(
    slices: &'a Objects<EndpointSlice>,
    namespace: &'a str,
    service: &'a str,
) -> impl Iterator<Item = &'a EndpointSlice> {
    slices
        .values()
        .map(AsRef::as_ref)
        .filter(move |slice: &&EndpointSlice| {
            let owner = slice.labels().get("kubernetes.io/service-name");
            slice.metadata.namespace.as_deref() == Some(namespace)
                && owner.is_some_and(|owner| owner == service)
        })
}

/// With `publishNotReadyAddresses`, the controller marks every endpoint as ready.
pub(super) fn ready(slice: &EndpointSlice) -> impl Iterator<Item = &Endpoint> {
    slice.endpoints.iter().filter(|endpoint| {
        let conditions = endpoint.conditions.as_ref();
        conditions.and_then(|it| it.ready).unwrap_or(true)
    })
}

pub(super) fn address(endpoint: &Endpoint) -> Option<IpAddr> {
    endpoint.addresses.first()?.parse().ok()
}

/// For the Service's port of this name. The slice has the number that a named target port stands for.
pub(super) fn ready_targets(slice: &EndpointSlice, port_name: &str) -> Vec<SocketAddr> {
    let mut ports = slice.ports.iter().flatten();
    let port = ports.find(|port| port.name.as_deref().unwrap_or_default() == port_name);
    let number = port.and_then(|port| u16::try_from(port.port?).ok());
    ready(slice)
        .filter_map(|endpoint| Some(SocketAddr::new(address(endpoint)?, number?)))
        .collect()
}
