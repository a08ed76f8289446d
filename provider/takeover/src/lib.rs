//! Finds, reads and retires Redis that something else made. Only `steps` changes anything.
//!
//! `listeners` picks out what may be a server, `sources` and `access` find the way in, and `probe` asks.
//! From the answers `group` tells the workloads apart, and `workload` describes one, with
//! the `routes` by which clients reach it.

mod access;
mod arguments;
mod command_line;
mod error;
mod file_formats;
#[cfg(test)]
mod fixture;
#[cfg(test)]
mod fuzz;
mod group;
mod listeners;
mod makers;
mod metadata;
pub mod observe;
mod operators;
mod pods;
mod policies;
mod probe;
mod redirect;
mod references;
mod refusals;
mod release;
mod residents;
mod routes;
mod scheduling;
mod settings;
mod shape;
mod sources;
pub mod steps;
mod traffic;
mod workload;

use std::collections::BTreeSet;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use rediskube_kubernetes::api::Api;
use rediskube_kubernetes::connection::Connection;
use rediskube_kubernetes::object::name_of;
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::credentials::Inheritance;
use rediskube_model::record::Record;
use rediskube_model::survey::Survey;

use access::Candidate;
pub use error::Error;
use listeners::Listener;
use probe::Probe;
use residents::{Residents, may_be_original};
use sources::Sources;
use workload::Workload;

const PARALLEL_PROBES: usize = 32;

/// What to look for in one namespace.
struct Search<'a> {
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
pub async fn exists(api: &Api, name: &str) -> Result<bool, Error> {
    let residents = Residents::read(api).await?;
    let mut called = residents
        .pods
        .iter()
        .filter(|pod| residents.is_called(pod, name));
    Ok(called.any(|pod| !listeners::of(pod).is_empty()))
}

/// What a survey has learnt of the original servers' logins.
#[derive(Clone, Default)]
pub struct Logins {
    /// For the new members to take over. `None` unless the servers answered.
    pub inheritance: Option<Inheritance>,
    /// Those of the surveyed arguments, which may name another Secret than the record does.
    given: Vec<Candidate>,
}

/// The workload of this name, as `spec` or `known` would find it. `None` when nothing goes by the name.
pub async fn survey(
    api: &Api,
    name: &str,
    spec: Option<&ClusterSpec>,
    known: Option<&Record>,
) -> Result<Option<(Survey, Logins)>, Error> {
    let given = match spec {
        Some(spec) => access::given(api, spec).await?,
        None => Vec::new(),
    };
    let original = known.and_then(Record::remaining_original);
    let members = original.iter().flat_map(|it| it.members.values());
    let search = Search {
        namespace: api.namespace(),
        name,
        pods: members.map(|it| it.pod.as_str()).collect(),
        spec,
        logins: &given,
    };
    let survey = Box::pin(find(api, search)).await?;
    Ok(survey.map(|survey| {
        let inheritance = survey.unreachable.is_none().then(|| Inheritance {
            password: survey.password.clone(),
            users: survey.users.clone(),
        });
        (survey, Logins { inheritance, given })
    }))
}

async fn find(api: &Api, search: Search<'_>) -> Result<Option<Survey>, Error> {
    let residents = Residents::read(api).await?;
    let is_named =
        |pod: &&Pod| residents.is_called(pod, search.name) || search.pods.contains(&name_of(*pod));
    let named: Vec<&Pod> = residents.pods.iter().filter(is_named).collect();
    let Some(first) = named.first() else {
        let mut idle = residents
            .controllers
            .iter()
            .filter(|(_, object)| makers::may_be_called(name_of(object), search.name));
        return match idle.next() {
            Some((kind, object)) => Err(Error::NoPods {
                kind: *kind,
                name: name_of(object).to_owned(),
            }),
            None => Ok(None),
        };
    };
    let mut listeners: Vec<Listener> = residents.pods.iter().flat_map(listeners::of).collect();
    if !listeners.iter().any(|listener| is_named(&listener.pod)) {
        listeners = named
            .iter()
            .flat_map(|pod| listeners::first_declared(pod))
            .collect();
    }
    let family: BTreeSet<String> = named
        .iter()
        .flat_map(|pod| residents.aliases(pod))
        .collect();
    // The user's password goes to the workload that it was given for, and to no other.
    let is_kin = |pod: &Pod| {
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
    let by_pod = name_of(*first) == search.name && search.spec.is_none();
    let name = residents.name_for(&probes, Some(first)).filter(|_| by_pod);
    let workload = Workload {
        api,
        namespace: search.namespace,
        name: name.unwrap_or_else(|| makers::cluster_name(search.name)),
        residents: &residents,
        probes: &probes,
        sources: &sources,
    };
    workload.survey(search.spec).await.map(Some)
}

/// The namespaces that have a pod which looks like Redis.
pub async fn namespaces(connection: &Connection) -> Result<BTreeSet<String>, Error> {
    let holds_redis = |pod: &Pod| may_be_original(pod) && !listeners::of(pod).is_empty();
    let found = Api::everywhere(connection)
        .of::<Pod>()
        .scan(|pod| holds_redis(&pod).then(|| pod.metadata.namespace.unwrap_or_default()))
        .await?;
    Ok(found.into_iter().collect())
}

/// Every workload in the namespace that looks like Redis, with its name. Each can fail by itself.
pub async fn discover(api: &Api) -> Result<Vec<(String, Result<Survey, Error>)>, Error> {
    let residents = &Residents::read(api).await?;
    let listeners = residents.pods.iter().flat_map(listeners::of).collect();
    let (probes, sources) = ask_all(api, listeners, |_| &[]).await?;
    let mut surveys = Vec::new();
    for probes in &group::workloads(probes, |pod| residents.aliases(pod)) {
        let Some(name) = residents.name_for(probes, None) else {
            continue;
        };
        let workload = Workload {
            api,
            namespace: api.namespace(),
            name: name.clone(),
            residents,
            probes,
            sources: &sources,
        };
        surveys.push((name, workload.survey(None).await));
    }
    Ok(surveys)
}

async fn ask_all<'a, 'l>(
    api: &Api,
    listeners: Vec<Listener<'a>>,
    given: impl Fn(&Pod) -> &'l [Candidate],
) -> Result<(Vec<Probe<'a>>, Sources), Error> {
    let pods: Vec<&Pod> = listeners.iter().map(|listener| listener.pod).collect();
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
