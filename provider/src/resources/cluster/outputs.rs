//! A cluster's computed attributes.

use rediskube_model::cluster::{ClusterSpec, ExternalType, Mode};
use rediskube_model::layout::{Member, Survives};
use rediskube_model::names;
use rediskube_model::observed::Observed;
use rediskube_model::step::Disruption;
use rediskube_reconcile::forecast::Basis;
use rediskube_service::cluster::Reading;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::typed::Plan;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Outputs {
    #[serde(flatten)]
    pub status: Status,
    #[serde(flatten)]
    pub endpoints: Endpoints,
    /// The most that this apply may disturb. Apply stops rather than go beyond it.
    pub disruption: Disruption,
    /// A line for each thing that this apply will do, and for each risk. The next refresh empties it.
    pub changes: Vec<String>,
    /// From the last refresh. It is the resource's private state.
    #[serde(skip)]
    pub basis: Option<Basis>,
    /// What made the imported workload, for as long as any of its members is left. Otherwise null.
    pub maker: Option<String>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Status {
    /// Every member, with its present role, node and zone.
    pub members: Vec<Member>,
    /// The loss that the healthy members survive in their present roles.
    pub survives: Survives,
    /// The ways in which the cluster differs from its spec. Any finding plans an update.
    pub findings: Vec<String>,
}

/// What clients need. It is known at plan, but for an address or port that Kubernetes chooses.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Endpoints {
    /// The DNS name of the Service over the ready members; in Sentinel mode, over the sentinels.
    pub host: String,
    /// The port of `host`. While two are open, it is the one that the members use among themselves.
    pub port: u16,
    /// The Secret with the password: the provider's own, with the keys `username` and `password`, or `auth.secret_name`. Null with auth off.
    pub secret_name: Option<String>,
    /// `HOST:PORT` addresses from which a client can discover the members. They outlast any change.
    pub seed_addresses: Vec<String>,
    /// The name to ask the sentinels for. Null outside Sentinel mode.
    pub master_name: Option<String>,
    /// A DNS name that always leads to the primary. Null in cluster mode, and in Sentinel mode with no `sentinel.proxy`.
    pub primary_host: Option<String>,
    /// A DNS name that leads to the replicas that are in sync, or else to the primary. Null where `primary_host` is.
    pub replica_host: Option<String>,
    /// Where outside clients connect: `NAME.DOMAIN`, or else the load balancer's address. Null with no `external`, and for a node port with no domain.
    pub external_host: Option<String>,
    /// The port for outside clients. Null with no `external`.
    pub external_port: Option<u16>,
}

impl Outputs {
    pub fn of(spec: &ClusterSpec, reading: &Reading) -> Self {
        let original = reading.snapshot.record.remaining_original();
        Self {
            disruption: reading.repair(),
            changes: Vec::new(),
            basis: Some(Basis::of(&reading.snapshot)),
            maker: original.map(|it| it.maker.clone()),
            status: Status::of(reading),
            endpoints: Endpoints::seen(spec, &reading.snapshot.observed),
        }
    }

    fn awaits_catalog(&self) -> bool {
        self.basis.as_ref().is_some_and(|it| it.awaits_catalog)
    }

    /// Whether an apply has work to do even with the same arguments.
    pub fn needs_repair(&self) -> bool {
        !self.status.findings.is_empty() || self.awaits_catalog()
    }

    /// The most that this work may disturb.
    pub fn repair(&self) -> Disruption {
        if self.awaits_catalog() {
            Disruption::Move
        } else if self.status.findings.is_empty() {
            // `disruption` may be that of the last apply.
            Disruption::None
        } else {
            self.disruption
        }
    }
}

impl Status {
    pub fn of(Reading { snapshot, findings }: &Reading) -> Self {
        Self {
            members: snapshot.members(),
            survives: snapshot.survives(),
            findings: findings.iter().map(ToString::to_string).collect(),
        }
    }
}

impl Endpoints {
    pub const ARGUMENTS: &[&str] = &[
        "name",
        "namespace",
        "mode",
        "cluster_domain",
        "service_name",
        "auth",
        "sentinel",
        "plaintext_port",
        "tls.mode",
        "tls.port",
        "external.type",
    ];

    /// With what Kubernetes has chosen.
    pub fn seen(spec: &ClusterSpec, observed: &Observed) -> Self {
        let known = Self::of(spec);
        let route = observed
            .routes
            .get(&None)
            .filter(|_| spec.external.is_some());
        Self {
            external_host: known.external_host.or_else(|| route?.address.clone()),
            external_port: known.external_port.or_else(|| route?.node_port),
            ..known
        }
    }

    pub fn of(spec: &ClusterSpec) -> Self {
        let host = spec.service_host(spec.client_service());
        let (listener, external) = (spec.peer_listener(), spec.external.as_ref());
        let port = match spec.mode {
            Mode::Sentinel => listener.sentinel_port(),
            Mode::Cluster | Mode::Standalone => listener.port,
        };
        // The headless Service also serves clients that cannot use a ClusterIP.
        let members = (spec.mode == Mode::Cluster)
            .then(|| spec.service_host(&names::members_service(&spec.name)));
        let secret = spec
            .auth
            .secret_name
            .clone()
            .unwrap_or_else(|| names::client_secret(&spec.name));
        Self {
            seed_addresses: [&host]
                .into_iter()
                .chain(&members)
                .map(|host| format!("{host}:{port}"))
                .collect(),
            secret_name: spec.auth.enabled.then_some(secret),
            master_name: (spec.mode == Mode::Sentinel).then(|| spec.master_name()),
            primary_host: match spec.mode {
                Mode::Standalone => Some(host.clone()),
                _ => (spec.proxy_count() > 0)
                    .then(|| spec.service_host(&names::primary_service(&spec.name))),
            },
            replica_host: match spec.mode {
                Mode::Standalone => Some(host.clone()),
                _ => spec.read_service().map(|name| spec.service_host(&name)),
            },
            external_host: external.and_then(|it| it.host(&spec.name, None)),
            external_port: external.and_then(|it| it.port(spec)),
            host,
            port,
        }
    }

    pub fn into_plan(self) -> Plan {
        Plan::unknown()
            .with("host", self.host)
            .with("port", self.port)
            .with("secret_name", self.secret_name)
            .with("seed_addresses", self.seed_addresses)
            .with("master_name", self.master_name)
            .with("primary_host", self.primary_host)
            .with("replica_host", self.replica_host)
    }

    /// `before` has the arguments and endpoints of a cluster whose objects are all in place.
    pub fn plan_external(
        mut plan: Plan,
        spec: &ClusterSpec,
        before: Option<(&ClusterSpec, &Self)>,
    ) -> Plan {
        let known = Self::of(spec);
        // What Kubernetes has chosen stays for as long as the Service does.
        let kept = before.filter(|(old, _)| {
            old.external == spec.external
                && (old.mode, &old.name, &old.namespace) == (spec.mode, &spec.name, &spec.namespace)
                && old.peer_listener() == spec.peer_listener()
        });
        let kept = kept.map(|(_, endpoints)| endpoints);
        let host = known.external_host.or_else(|| kept?.external_host.clone());
        if host.is_some() || spec.external_type() != Some(ExternalType::LoadBalancer) {
            plan = plan.with("external_host", host);
        }
        let port = known.external_port.or_else(|| kept?.external_port);
        if port.is_some() || spec.external.is_none() {
            plan = plan.with("external_port", port);
        }
        plan
    }
}
