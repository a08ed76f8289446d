//! How clients outside Kubernetes reach a cluster.

use std::net::IpAddr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ClusterSpec, Mode, TlsMode};
use crate::layout::MemberId;
use crate::names::{check_dns_label, check_dns_name, check_label_key, quoted};
use crate::problem::{Problem, Problems};
use crate::scheduling::Labels;

/// Tells external-dns which name leads to a Service.
pub const DNS_ANNOTATION: &str = "external-dns.alpha.kubernetes.io/hostname";
const INTERNAL_DNS_ANNOTATION: &str = "external-dns.alpha.kubernetes.io/internal-hostname";
/// Leaves room for a member's name in a DNS name.
const MAX_DOMAIN: usize = 253 - 64;
/// external-dns looks once a minute.
const DNS_DELAY_SECONDS: u32 = 90;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct External {
    /// Services of type LoadBalancer, TLSRoutes on a `gateway` or, outside cluster mode, a Service of type NodePort.
    #[serde(rename = "type")]
    pub kind: ExternalType,
    /// The cluster is `NAME.DOMAIN`, and in cluster mode each member has a name beside that. Cluster mode and TLSRoutes need it.
    #[serde(default)]
    pub domain: Option<String>,
    /// The Gateway of the TLSRoutes. It needs a TLS listener in the mode Passthrough.
    #[serde(default)]
    pub gateway: Option<Gateway>,
    /// Annotations for each Service, or for each TLSRoute.
    #[serde(default)]
    pub annotations: Labels,
    /// The addresses that a load balancer admits, such as `10.0.0.0/8`. Unset is all. They do not limit who can reach its node ports.
    #[serde(default)]
    pub source_ranges: Vec<String>,
    /// The number of the node port. Unset lets Kubernetes choose.
    #[serde(default)]
    pub node_port: Option<u16>,
    /// How long a running cluster waits for DNS before a member announces the name of a new load balancer.
    #[serde(default = "dns_delay_seconds")]
    pub dns_delay_seconds: u32,
}

fn dns_delay_seconds() -> u32 {
    DNS_DELAY_SECONDS
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ExternalType {
    LoadBalancer,
    NodePort,
    TlsRoute,
}

impl ExternalType {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::LoadBalancer => "load_balancer",
            Self::NodePort => "node_port",
            Self::TlsRoute => "tls_route",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Gateway {
    /// The Gateway's name.
    pub name: String,
    /// Its namespace. Unset is the cluster's.
    #[serde(default)]
    pub namespace: Option<String>,
    /// The name of one of its listeners. Unset is any that has the port.
    #[serde(default)]
    pub section_name: Option<String>,
    /// The listener's port. Unset is `tls.port`, and in cluster mode it can be no other.
    #[serde(default)]
    pub port: Option<u16>,
}

impl External {
    /// The name of a member or, with none, of the whole cluster.
    pub fn host(&self, cluster: &str, member: Option<MemberId>) -> Option<String> {
        let label = member.map_or_else(|| cluster.to_owned(), |it| it.name(cluster));
        Some(format!("{label}.{}", self.domain.as_ref()?))
    }

    /// Whether clients take the same way under both.
    pub fn leads_like(&self, other: &Self) -> bool {
        (self.kind, &self.domain, &self.gateway) == (other.kind, &other.domain, &other.gateway)
    }

    /// `None` where Kubernetes chooses it.
    pub fn port(&self, spec: &ClusterSpec) -> Option<u16> {
        let own = spec.peer_listener().port;
        match self.kind {
            ExternalType::LoadBalancer => Some(own),
            ExternalType::NodePort => self.node_port,
            ExternalType::TlsRoute => self.gateway.as_ref().and_then(|it| it.port).or(Some(own)),
        }
    }

    /// Those that do not depend on the other arguments.
    pub fn problems(&self) -> Vec<Problem> {
        let mut problems = Problems::default();
        self.check(&mut problems);
        problems.into_vec()
    }

    fn check(&self, problems: &mut Problems) {
        if let Some(domain) = &self.domain {
            problems.check(&["external", "domain"], check_domain(domain));
        }
        if let Some(gateway) = &self.gateway {
            let path = |name| ["external", "gateway", name];
            problems.check(&path("name"), check_dns_name(&gateway.name));
            if let Some(namespace) = &gateway.namespace {
                problems.check(&path("namespace"), check_dns_label(namespace, 63));
            }
            if let Some(section) = &gateway.section_name {
                problems.check(&path("section_name"), check_dns_name(section));
            }
            if gateway.port == Some(0) {
                problems.add(&path("port"), "must be from 1 to 65535");
            }
        }
        for key in self.annotations.keys() {
            let path = ["external", "annotations", key];
            problems.check(&path, check_label_key(key));
            if [DNS_ANNOTATION, INTERNAL_DNS_ANNOTATION].contains(&key.as_str()) {
                problems.add(&path, "the names follow from external.domain");
            } else if key.starts_with("rediskube.io/") {
                problems.add(&path, "the provider sets this key itself");
            }
        }
        for (index, range) in self.source_ranges.iter().enumerate() {
            let path = ["external", "source_ranges", &index.to_string()];
            problems.check(&path, check_range(range));
        }
        // A limit that is silently dropped would leave the cluster open.
        for (name, is_set, kind) in [
            (
                "source_ranges",
                !self.source_ranges.is_empty(),
                ExternalType::LoadBalancer,
            ),
            (
                "node_port",
                self.node_port.is_some(),
                ExternalType::NodePort,
            ),
            ("gateway", self.gateway.is_some(), ExternalType::TlsRoute),
        ] {
            if is_set && self.kind != kind {
                let message = format!("it works only with the type {}", kind.as_str());
                problems.add(&["external", name], message);
            }
        }
    }
}

fn check_domain(domain: &str) -> Result<(), String> {
    check_dns_name(domain)?;
    if domain.len() > MAX_DOMAIN || domain.split('.').any(|label| label.len() > 63) {
        return Err(format!(
            "must be at most {MAX_DOMAIN} characters, with at most 63 between two dots"
        ));
    }
    Ok(())
}

pub(super) fn check_range(range: &str) -> Result<(), String> {
    let parts = range.split_once('/').and_then(|(address, bits)| {
        let is_number = bits.chars().all(|it| it.is_ascii_digit());
        Some((
            address.parse().ok()?,
            bits.parse::<u8>().ok().filter(|_| is_number)?,
        ))
    });
    match parts {
        Some((IpAddr::V4(_), ..=32) | (IpAddr::V6(_), ..=128)) => Ok(()),
        _ => Err(format!(
            "{} is not a range of addresses such as 10.0.0.0/8",
            quoted(range)
        )),
    }
}

impl ClusterSpec {
    pub fn external_type(&self) -> Option<ExternalType> {
        self.external.as_ref().map(|it| it.kind)
    }

    /// Whom routes would lead to: `None` for the whole cluster, and in cluster mode each member.
    pub fn route_targets(&self, members: impl Iterator<Item = MemberId>) -> Vec<Option<MemberId>> {
        let members = members.filter(|_| self.mode == Mode::Cluster).map(Some);
        [None].into_iter().chain(members).collect()
    }

    /// Whether outside clients take the same way in under both, or have none.
    pub fn is_reached_like(&self, other: &Self) -> bool {
        match (&self.external, &other.external) {
            (Some(own), Some(theirs)) => own.leads_like(theirs),
            (own, theirs) => own.is_none() && theirs.is_none(),
        }
    }

    /// Each outside name that the certificate must cover, and how a message shows it.
    pub fn external_names(&self) -> Vec<(String, String)> {
        let Some(external) = &self.external else {
            return Vec::new();
        };
        // Members get new names as they move, so only a wildcard will do.
        let any_member = (self.mode == Mode::Cluster).then_some(MemberId::Data {
            shard: u32::MAX,
            index: 0,
        });
        let names = external
            .host(&self.name, any_member)
            .zip(external.domain.as_ref());
        Vec::from_iter(names.map(|(host, domain)| match any_member {
            Some(_) => (host, format!("*.{domain}")),
            None => (host.clone(), host),
        }))
    }

    pub(super) fn check_external(&self, problems: &mut Problems) {
        let Some(external) = &self.external else {
            return;
        };
        external.check(problems);
        let is_sharded = self.mode == Mode::Cluster;
        let is_routed = external.kind == ExternalType::TlsRoute;
        let gateway_port = external.gateway.as_ref().and_then(|it| it.port);
        let faults: [(bool, &[&str], &str); 9] = [
            (
                !self.auth.enabled,
                &["external"],
                "it would let anyone read and write the data. Set auth.enabled = true",
            ),
            (
                is_sharded && external.kind == ExternalType::NodePort,
                &["external", "type"],
                "in cluster mode each member needs a name of its own. Use load_balancer or tls_route",
            ),
            (
                (is_sharded || is_routed) && external.domain.is_none(),
                &["external", "domain"],
                "cluster mode and tls_route need a domain, under which the names lie",
            ),
            (
                is_routed && external.gateway.is_none(),
                &["external", "gateway"],
                "tls_route needs a Gateway",
            ),
            (
                is_routed && self.tls_mode() != Some(TlsMode::Require),
                &["external", "type"],
                "a Gateway chooses the route by the name in the TLS handshake, so tls_route needs tls with the mode require",
            ),
            (
                is_sharded && gateway_port.is_some_and(|it| it != self.peer_listener().port),
                &["external", "gateway", "port"],
                "members send clients to the port on which they listen, so in cluster mode it must equal tls.port",
            ),
            (
                external.node_port.is_some() && self.has_both_ports(),
                &["external", "node_port"],
                "unset it while both the plaintext port and the TLS port are open. The present port keeps its number",
            ),
            (
                self.mode == Mode::Sentinel && self.proxy_count() == 0,
                &["sentinel", "proxy", "enabled"],
                "outside clients reach the primary through the proxies, so external needs them",
            ),
            (
                self.client_service() == crate::names::external_service(&self.name),
                &["service_name"],
                "external has a Service of this name",
            ),
        ];
        for (_, path, message) in faults.into_iter().filter(|it| it.0) {
            problems.add(path, message);
        }
    }
}
