//! Finds and reads Redis that something else made. Nothing here changes anything.
//!
//! `pods` picks out what may be a server, `sources` and `access` find the way in, and `probe` asks.
//! From the answers `group` tells the workloads apart, and `workload` describes one.

pub(crate) mod access;
mod arguments;
#[cfg(test)]
mod fuzz;
mod group;
mod makers;
mod operators;
pub(crate) mod pods;
mod policies;
mod probe;
mod release;
mod residents;
pub(crate) mod services;
mod shape;
pub(crate) mod sources;
mod workload;

use std::collections::BTreeSet;

use futures::StreamExt;
use rediskube_engine::Fault;
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::takeover::Survey;
use serde_json::Value;

use crate::api::{Api, Kind, name_of, text};
use crate::connection::Connection;
use access::Candidate;
use pods::Listener;
use probe::Probe;
use residents::{Residents, is_foreign};
use sources::Sources;
use workload::Workload;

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
