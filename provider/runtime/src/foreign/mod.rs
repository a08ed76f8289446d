//! Finds and reads Redis that something else made. Nothing here changes anything.
//!
//! `pods` picks out what may be a server, `sources` and `access` find the way in, and `probe` asks.
//! From the answers `group` tells the workloads apart, and `shape` and `arguments` describe one.

pub(crate) mod access;
mod arguments;
mod group;
mod makers;
pub(crate) mod pods;
mod policies;
mod probe;
mod release;
pub(crate) mod services;
mod shape;
pub(crate) mod sources;

use std::collections::{BTreeMap, BTreeSet};

use futures::StreamExt;
use futures::future::try_join_all;
use rediskube_engine::Fault;
use rediskube_model::cluster::{ClusterSpec, Mode};
use rediskube_model::names::CLUSTER_LABEL;
use rediskube_model::takeover::{Predecessor, Silence, Survey};
use serde_json::Value;

use crate::api::{Api, Kind, name_of, text, unless_forbidden};
use crate::connection::Connection;
use access::Candidate;
use pods::Listener;
use probe::{Answer, Probe};
use sources::Sources;

const PARALLEL_PROBES: usize = 32;

/// What to look for in one namespace.
pub(crate) struct Search<'a> {
    pub namespace: &'a str,
    /// Of a workload, of what owns it, or of one of its pods.
    pub name: &'a str,
    /// Pods known to be part of it, should the name have gone with its owner.
    pub pods: Vec<&'a str>,
    /// The user's arguments, where there are any.
    pub spec: Option<&'a ClusterSpec>,
    pub logins: &'a [Candidate],
}

fn is_foreign(object: &Value) -> bool {
    object["metadata"]["labels"][CLUSTER_LABEL].is_null()
        && !["Succeeded", "Failed"].contains(&text(&object["status"]["phase"]))
}

/// The pods of a namespace, and the workloads that own the foreign ones.
struct Residents {
    pods: Vec<Value>,
    ours: Vec<Value>,
    controllers: Vec<(Kind, Value)>,
}

impl Residents {
    async fn read(api: &Api) -> Result<Self, Fault> {
        let controllers = [Kind::STATEFUL_SET, Kind::DEPLOYMENT].map(|kind| async move {
            let objects = unless_forbidden(api.list(kind, "").await)?.unwrap_or_default();
            Ok(objects.into_iter().map(move |object| (kind, object)))
        });
        let (pods, controllers) =
            tokio::try_join!(api.list(Kind::POD, ""), try_join_all(controllers))?;
        let (pods, ours) = pods.into_iter().partition(is_foreign);
        Ok(Self {
            pods,
            ours,
            controllers: controllers
                .into_iter()
                .flatten()
                .filter(|(_, object)| is_foreign(object))
                .collect(),
        })
    }

    fn controller_of(&self, pod: &Value) -> Option<&Value> {
        let controller = pods::controller(pod)?;
        let is_it = |(kind, object): &&(Kind, Value)| {
            *kind == Kind::of_controller(controller.kind) && name_of(object) == controller.name
        };
        self.controllers
            .iter()
            .find(is_it)
            .map(|(_, object)| object)
    }

    /// The pod, and its controller: what carries the labels and owners that tell of its maker.
    fn lineage<'a>(&'a self, pod: &'a Value) -> impl Iterator<Item = &'a Value> {
        self.controller_of(pod).into_iter().chain([pod])
    }

    /// The names that stand for the pod's workload, the most general first.
    fn aliases(&self, pod: &Value) -> Vec<String> {
        let owners = self
            .lineage(pod)
            .filter_map(release::custom_owner)
            .map(|owner| text(&owner["name"]).to_owned());
        let controller = pods::controller(pod).map(|controller| controller.name);
        owners
            .chain(makers::instance(pod))
            .chain(controller)
            .collect()
    }

    fn is_called(&self, pod: &Value, name: &str) -> bool {
        let names = self
            .aliases(pod)
            .into_iter()
            .chain([name_of(pod).to_owned()]);
        names
            .into_iter()
            .any(|alias| alias == name || makers::cluster_name(&alias) == name)
    }
}

/// Whether anything that looks like Redis goes by this name.
pub(crate) async fn exists(api: &Api, name: &str) -> Result<bool, Fault> {
    let residents = Residents::read(api).await?;
    let mut called = residents
        .pods
        .iter()
        .filter(|pod| residents.is_called(pod, name));
    Ok(called.any(|pod| !pods::listeners(pod).is_empty()))
}

/// `None` when nothing goes by that name.
pub(crate) async fn survey(api: &Api, search: Search<'_>) -> Result<Option<Survey>, Fault> {
    let residents = Residents::read(api).await?;
    let is_named =
        |pod: &&Value| residents.is_called(pod, search.name) || search.pods.contains(&name_of(pod));
    let named: Vec<&Value> = residents.pods.iter().filter(is_named).collect();
    let Some(first) = named.first() else {
        let mut idle = residents
            .controllers
            .iter()
            .filter(|(_, object)| makers::may_be_called(name_of(object), search.name));
        return match idle.next() {
            Some((kind, object)) => Err(Fault::Final(format!(
                "{} {} has no pods",
                kind.name,
                name_of(object)
            ))),
            None => Ok(None),
        };
    };
    let mut listeners: Vec<Listener> = residents.pods.iter().flat_map(pods::listeners).collect();
    if !listeners.iter().any(|listener| is_named(&listener.pod)) {
        listeners = named
            .iter()
            .flat_map(|pod| pods::declared_listeners(pod))
            .collect();
    }
    let family: BTreeSet<String> = named
        .iter()
        .flat_map(|pod| residents.aliases(pod))
        .collect();
    // The user's password goes to the workload that it was given for, and to no other.
    let is_kin = |pod: &Value| {
        is_named(&pod)
            || residents
                .aliases(pod)
                .iter()
                .any(|alias| family.contains(alias))
    };
    let (probes, sources) = ask_all(api, listeners, |pod| {
        if is_kin(pod) { search.logins } else { &[] }
    })
    .await?;
    let mut groups = group::workloads(probes, |pod| residents.aliases(pod));
    groups.retain(|group| group.iter().any(|probe| is_named(&probe.listener.pod)));
    let probes: Vec<Probe> = groups.into_iter().flatten().collect();
    let by_pod = name_of(first) == search.name && search.spec.is_none();
    let name = residents
        .aliases(first)
        .into_iter()
        .next()
        .filter(|_| by_pod);
    let workload = Workload {
        api,
        namespace: search.namespace,
        name: makers::cluster_name(name.as_deref().unwrap_or(search.name)),
        residents: &residents,
        probes: &probes,
        sources: &sources,
    };
    workload.survey(search.spec).await.map(Some)
}

/// Every workload that looks like Redis, in one namespace or in all.
pub async fn discover(
    connection: &Connection,
    namespace: Option<&str>,
) -> Result<Vec<Survey>, Fault> {
    let namespaces: BTreeSet<String> = match namespace {
        Some(namespace) => [namespace.to_owned()].into(),
        None => {
            let holds_redis = |pod: &Value| is_foreign(pod) && !pods::listeners(pod).is_empty();
            let found = Api::everywhere(connection)
                .scan(Kind::POD, |pod| {
                    holds_redis(&pod).then(|| text(&pod["metadata"]["namespace"]).to_owned())
                })
                .await?;
            found.into_iter().collect()
        }
    };
    let mut surveys = Vec::new();
    for namespace in &namespaces {
        let api = &Api::new(connection, namespace);
        let residents = &Residents::read(api).await?;
        let (probes, sources) = ask_all(
            api,
            residents.pods.iter().flat_map(pods::listeners).collect(),
            |_| &[],
        )
        .await?;
        for probes in &group::workloads(probes, |pod| residents.aliases(pod)) {
            let Some(pod) = probes
                .iter()
                .min_by_key(|probe| probe.is_sentinel())
                .map(|probe| probe.listener.pod)
            else {
                continue;
            };
            let alias = residents.aliases(pod).into_iter().next();
            let name = makers::cluster_name(alias.as_deref().unwrap_or(name_of(pod)));
            surveys.push(
                Workload {
                    api,
                    namespace,
                    name,
                    residents,
                    probes,
                    sources: &sources,
                }
                .survey(None)
                .await?,
            );
        }
    }
    Ok(surveys)
}

async fn ask_all<'a, 'l>(
    api: &Api,
    listeners: Vec<Listener<'a>>,
    given: impl Fn(&Value) -> &'l [Candidate],
) -> Result<(Vec<Probe<'a>>, Sources), Fault> {
    let pods: Vec<&Value> = listeners.iter().map(|listener| listener.pod).collect();
    let sources = Sources::read(api, &pods).await?;
    let probes: Vec<_> = listeners
        .into_iter()
        .map(|listener| {
            let given = given(listener.pod);
            probe::ask(api, listener, &sources, given)
        })
        .collect();
    let probes = futures::stream::iter(probes)
        .buffered(PARALLEL_PROBES)
        .collect()
        .await;
    Ok((probes, sources))
}

/// The servers that belong together.
struct Workload<'a> {
    api: &'a Api,
    namespace: &'a str,
    name: String,
    residents: &'a Residents,
    probes: &'a [Probe<'a>],
    sources: &'a Sources,
}

impl Workload<'_> {
    async fn survey(&self, wanted: Option<&ClusterSpec>) -> Result<Survey, Fault> {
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
