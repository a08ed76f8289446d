//! Puts all that is known of one workload together as its survey.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use rediskube_engine::Fault;
use rediskube_model::cluster::{ClusterSpec, Mode};
use rediskube_model::takeover::{Predecessor, Silence, Survey};
use serde_json::Value;

use super::probe::{Answer, Probe};
use super::residents::Residents;
use super::sources::{self, Sources};
use super::{arguments, makers, policies, release, services, shape};
use crate::api::{Api, Kind, name_of, unless_forbidden};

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
    pub async fn survey(&self, wanted: Option<&ClusterSpec>) -> Result<Survey, Fault> {
        let api = self.api;
        let pods: BTreeMap<&str, &Value> = self
            .probes
            .iter()
            .map(|probe| (name_of(probe.listener.pod), probe.listener.pod))
            .collect();
        let pods: Vec<&Value> = pods.into_values().collect();
        let nodes: BTreeSet<&str> = pods
            .iter()
            .filter_map(|pod| pod["spec"]["nodeName"].as_str())
            .collect();
        let nodes: Vec<_> = nodes
            .into_iter()
            .map(|name| api.get(Kind::NODE, name))
            .collect();
        let (nodes, services, policies, claims, namespace) = tokio::try_join!(
            try_join_all(nodes),
            api.list(Kind::SERVICE, ""),
            api.list(Kind::NETWORK_POLICY, ""),
            api.list(Kind::CLAIM, ""),
            async { unless_forbidden(api.get(Kind::NAMESPACE, self.namespace).await) },
        )?;
        let nodes: Vec<Value> = nodes.into_iter().flatten().collect();
        let shape = shape::of(self.probes, &self.residents.ours, &nodes, self.sources);
        let kept = services::kept(&services, self.probes, &self.residents.pods, shape.mode);
        let described = arguments::Described {
            name: &self.name,
            namespace: self.namespace,
            shape: &shape,
            probes: self.probes,
            sources: self.sources,
            claims: &claims,
            services: &kept.services,
        };
        let (spec, unkept) = described.arguments();
        let objects: Vec<&Value> = pods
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
        let mut losses = [kept.losses, unkept, policies.losses].concat();
        losses.extend(
            (spec.mode != Mode::Cluster)
                .then(|| "the old pods' own DNS names end with them".to_owned()),
        );
        Ok(Survey {
            predecessor: Predecessor {
                maker: makers::name(&objects).to_owned(),
                members: shape.members,
                master_name: shape.master_name,
                authority: authority
                    .map(|certificates| sources::certificates_in(&certificates.authority.text)),
                services: kept.services,
                farewell: release.farewell,
                ..Predecessor::default()
            },
            seats: shape.seats,
            slots: shape.slots,
            topology_key: shape.topology_key,
            sizes: shape.sizes,
            users: facts.map(|facts| facts.users.clone()).unwrap_or_default(),
            password: facts
                .and_then(|facts| facts.default_login.clone())
                .map(|login| login.password),
            silence: facts.is_none().then(|| silence(self.probes)),
            obstacles: shape.obstacles,
            holds: [release.holds, policies.holds].concat(),
            losses,
            spec,
        })
    }
}

fn silence(probes: &[Probe]) -> Silence {
    let mut causes = Vec::new();
    for probe in probes.iter().filter(|probe| !probe.is_sentinel()) {
        match &probe.answer {
            Answer::Locked => return Silence::NoLogin,
            Answer::Silent(cause) => causes.push(format!(
                "pod {}, port {}: {cause}",
                name_of(probe.listener.pod),
                probe.listener.port
            )),
            Answer::Given(_) => {}
        }
    }
    causes.truncate(3);
    Silence::NoAnswer(if causes.is_empty() {
        "its pods run no server that holds data".into()
    } else {
        causes.join("; ")
    })
}
