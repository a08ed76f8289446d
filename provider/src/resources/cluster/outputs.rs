//! A cluster's computed attributes.

use rediskube_model::cluster::{ClusterSpec, Mode};
use rediskube_model::layout::{Member, Survives};
use rediskube_model::names::{self, REDIS_PORT, SENTINEL_PORT};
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

/// What clients need. It follows from the arguments, so it is known at plan.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Endpoints {
    /// The DNS name of the Service over the ready members; in Sentinel mode, over the sentinels.
    pub host: String,
    /// The port of `host`.
    pub port: u16,
    /// The Secret with the password: the provider's own, with the keys `username` and `password`, or `auth.secret_name`. Null with auth off.
    pub secret_name: Option<String>,
    /// `HOST:PORT` addresses from which a client can discover the members. They outlast any change.
    pub seed_addresses: Vec<String>,
    /// The name to ask the sentinels for. Null outside Sentinel mode.
    pub master_name: Option<String>,
    /// A DNS name that always leads to the primary. Null in cluster mode, and in Sentinel mode with no `sentinel.proxy`.
    pub primary_host: Option<String>,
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
            endpoints: Endpoints::of(spec),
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
    ];

    pub fn of(spec: &ClusterSpec) -> Self {
        let host = spec.service_host(spec.client_service());
        let port = if spec.mode == Mode::Sentinel {
            SENTINEL_PORT
        } else {
            REDIS_PORT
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
    }
}
