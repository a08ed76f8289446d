//! The names that resolve outside Kubernetes too.

use std::collections::BTreeMap;
use std::net::IpAddr;

use k8s_openapi::api::core::v1::Service;
use kube::ResourceExt;

use crate::network::balancers::ingress;
use crate::store::Objects;

/// It holds names, with commas between them.
const EXTERNAL_DNS: &str = "external-dns.alpha.kubernetes.io/hostname";

/// A load balancer's own name comes before the `domains`, which hold every name under them.
pub(super) fn resolve(
    name: &str,
    services: &Objects<Service>,
    domains: &BTreeMap<String, IpAddr>,
) -> Option<IpAddr> {
    let mut named = services.values().filter(|service| asks_for(service, name));
    let mut suffixes = std::iter::successors(Some(name), |name| Some(name.split_once('.')?.1));
    named
        .find_map(|service| ingress(service))
        .or_else(|| suffixes.find_map(|suffix| domains.get(suffix).copied()))
}

fn asks_for(service: &Service, name: &str) -> bool {
    let listed = service.annotations().get(EXTERNAL_DNS);
    let mut names = listed.into_iter().flat_map(|names| names.split(','));
    names.any(|it| it.trim().trim_end_matches('.').eq_ignore_ascii_case(name))
}
