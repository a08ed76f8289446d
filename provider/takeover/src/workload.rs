//! Puts all that is known of one workload together as its survey.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use k8s_openapi::api::core::v1::{Namespace, Node, PersistentVolumeClaim, Pod};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use rediskube_kubernetes::api::{Api, unless_forbidden};
use rediskube_kubernetes::object::{name_of, node_name};
use rediskube_model::cluster::{ClusterSpec, Mode};
use rediskube_model::survey::{Survey, Unreachable, When};
use rediskube_model::takeover::Original;

use crate::file_formats::certificates_in;
use crate::probe::{Answer, Probe};
use crate::residents::Residents;
use crate::routes::{Routes, Server};
use crate::sources::Sources;
use crate::{Error, arguments, makers, policies, release, shape};

/// The servers that belong together.
pub struct Workload<'a> {
    pub api: &'a Api,
    pub namespace: &'a str,
    pub name: String,
    pub residents: &'a Residents,
    pub probes: &'a [Probe<'a>],
    pub sources: &'a Sources,
}

impl Workload<'_> {
    pub async fn survey(&self, wanted: Option<&ClusterSpec>) -> Result<Survey, Error> {
        let api = self.api;
        let pods: BTreeMap<&str, &Pod> = self
            .probes
            .iter()
            .map(|probe| (name_of(probe.listener.pod), probe.listener.pod))
            .collect();
        let pods: Vec<&Pod> = pods.into_values().collect();
        let nodes: BTreeSet<&str> = pods.iter().filter_map(|pod| node_name(pod)).collect();
        let nodes: Vec<_> = nodes
            .into_iter()
            .map(|name| api.of::<Node>().get(name))
            .collect();
        let (nodes, policies, claims, namespace) = tokio::try_join!(
            try_join_all(nodes),
            api.of::<NetworkPolicy>().list(""),
            api.of::<PersistentVolumeClaim>().list(""),
            async { unless_forbidden(api.of::<Namespace>().get(self.namespace).await,) },
        )?;
        let nodes: Vec<Node> = nodes.into_iter().flatten().collect();
        let shape = shape::of(
            self.probes,
            &self.residents.other_pods,
            &nodes,
            self.sources,
        );
        let servers = self.probes.iter().map(Server::of).collect();
        let usual = ClusterSpec::named(&self.name);
        let names = (
            self.name.as_str(),
            wanted.unwrap_or(&usual).cluster_domain.as_str(),
        );
        let routes = Routes::read(api, names, shape.mode, servers, &self.residents.pods);
        let mut routes = Box::pin(routes).await?;
        if wanted.is_some() {
            Box::pin(routes.look_further(api)).await?;
        }
        let (services, of_routes) = routes.outcome(wanted.is_none_or(|it| it.proxy_count() > 0));
        let described = arguments::Described {
            name: &self.name,
            namespace: self.namespace,
            shape: &shape,
            probes: self.probes,
            sources: self.sources,
            claims: &claims,
            services: &services,
            has_namesake: routes.has_namesake(),
        };
        let (spec, mut losses) = described.arguments();
        let objects: Vec<&ObjectMeta> = pods
            .iter()
            .flat_map(|pod| self.residents.lineage(pod))
            .collect();
        let release = release::read(
            api,
            self.namespace,
            &objects,
            &self.sources.operators_of(&pods),
        )
        .await?;
        let policies = policies::judge(
            &policies,
            &namespace.flatten().unwrap_or_default(),
            wanted.unwrap_or(&spec),
            self.probes,
        );
        let lead = shape.lead;
        let facts = lead.and_then(Probe::facts);
        let authority = lead.and_then(|lead| {
            self.sources
                .certificates(&lead.listener)
                .filter(|_| spec.tls.is_some())
        });
        let unguarded = policies.losses.into_iter();
        let names = (spec.mode != Mode::Cluster)
            .then_some("the original pods' own DNS names end with them");
        losses.notes = (of_routes.into_iter())
            .chain(losses.notes)
            .chain(unguarded.map(|it| (When::WithoutNetworkPolicy, it)))
            .chain(names.map(|it| (When::Always, it.to_owned())))
            .collect();
        Ok(Survey {
            original: Original {
                maker: makers::name(&pods, &objects).to_owned(),
                members: shape.members,
                master_name: shape.master_name,
                authority: authority
                    .map(|certificates| certificates_in(&certificates.authority.text)),
                services,
                cleanup_advice: release.cleanup_advice,
                ..Original::default()
            },
            seats: shape.seats,
            slots: shape.slots,
            topology_key: shape.topology_key,
            sizes: shape.sizes,
            users: facts.map(|facts| facts.users.clone()).unwrap_or_default(),
            password: facts
                .and_then(|facts| facts.default_login.clone())
                .map(|login| login.password),
            unreachable: facts.is_none().then(|| unreachable(self.probes)),
            refusals: shape.refusals,
            holds: [release.holds, policies.holds].concat(),
            losses,
            spec,
        })
    }
}

fn unreachable(probes: &[Probe]) -> Unreachable {
    let mut causes = Vec::new();
    for probe in probes.iter().filter(|probe| !probe.is_sentinel()) {
        match &probe.answer {
            Answer::Locked => return Unreachable::NoLogin,
            Answer::Silent(cause) => causes.push(format!(
                "pod {}, port {}: {cause}",
                name_of(probe.listener.pod),
                probe.listener.port
            )),
            Answer::Given(_) => {}
        }
    }
    causes.truncate(3);
    Unreachable::NoAnswer(if causes.is_empty() {
        "its pods run no server that holds data".into()
    } else {
        causes.join("; ")
    })
}
