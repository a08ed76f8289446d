//! Finds our clusters, and the Redis that something else made. What cannot be read hides nothing else.

use std::collections::BTreeSet;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Namespace;
use rediskube_kubernetes::api::{Api, unless_forbidden};
use rediskube_kubernetes::cluster::records;
use rediskube_kubernetes::connection::{self, Connection};
use rediskube_model::layout::Survives;
use rediskube_model::record::Record;
use rediskube_model::survey::{Survey, Unreachable};
use rediskube_model::takeover::Original;
use rediskube_reconcile::live_survives;
use rediskube_takeover as takeover;

use super::driver::{Observer, Purpose};
use super::{CallError, ClusterId};

const PARALLEL_NAMESPACES: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sought {
    Clusters,
    /// Those that something else made.
    Workloads,
    Both,
}

/// Each list is in the order of namespace and name.
#[derive(Default)]
pub struct Discovery {
    /// When only workloads are sought, those in the workloads' namespaces.
    pub records: Vec<Record>,
    pub workloads: Vec<Discovered>,
    pub gaps: Vec<Gap>,
}

pub struct Discovered {
    pub survey: Survey,
    /// `None` when its servers cannot be asked.
    pub survives: Option<Survives>,
}

/// Something that is missing from a discovery.
pub struct Gap {
    pub unread: Unread,
    pub cause: CallError,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Unread {
    /// All of it, or its workloads.
    Namespace(String),
    Cluster(ClusterId),
    Workload(ClusterId),
}

/// Whether a workload can be taken over under the name with which it was found.
#[derive(Debug, PartialEq, Eq)]
pub enum Prospect<'a> {
    Possible,
    /// One of the records stands for it.
    UnderWay,
    /// Its import id would lead to one of our clusters.
    NameIsTaken,
    /// Its import id would lead to another workload too.
    NameIsShared,
    Unreachable(&'a Unreachable),
    Refused(&'a [String]),
}

/// Searches one namespace, or all. It fails only when there is nothing that it could search.
pub async fn discover(
    connection: &Connection,
    namespace: Option<&str>,
    sought: Sought,
) -> Result<Discovery, CallError> {
    let mut all = Discovery::default();
    if let Some(namespace) = namespace {
        all.add_records(connection, namespace).await?;
        if sought != Sought::Clusters {
            all.add_workloads(connection, namespace).await?;
        }
        return Ok(all);
    }
    let of_clusters = match sought {
        Sought::Workloads => BTreeSet::new(),
        _ => namespaces_of_clusters(connection).await?,
    };
    let of_workloads = match sought {
        Sought::Clusters => BTreeSet::new(),
        _ => namespaces_of_workloads(connection).await?,
    };
    let searches = (of_clusters.union(&of_workloads))
        .map(|it| Box::pin(search(connection, it, of_workloads.contains(it))));
    let searches = futures::stream::iter(Vec::from_iter(searches));
    let parts: Vec<Discovery> = searches.buffered(PARALLEL_NAMESPACES).collect().await;
    for part in parts {
        all.records.extend(part.records);
        all.workloads.extend(part.workloads);
        all.gaps.extend(part.gaps);
    }
    Ok(all)
}

async fn namespaces_of_clusters(connection: &Connection) -> Result<BTreeSet<String>, CallError> {
    let namespace = |id: &String| Some(id.split_once('/')?.0.to_owned());
    match records::list(connection).await {
        Ok(ids) => Ok(ids.iter().filter_map(namespace).collect()),
        Err(error) => every_namespace(connection, error).await,
    }
}

async fn namespaces_of_workloads(connection: &Connection) -> Result<BTreeSet<String>, CallError> {
    match takeover::namespaces(connection).await {
        Err(takeover::Error::Api(error)) => every_namespace(connection, error).await,
        found => Ok(found?),
    }
}

/// An account that may not list a kind in all namespaces at once may still list it in some.
async fn every_namespace(
    connection: &Connection,
    error: connection::Error,
) -> Result<BTreeSet<String>, CallError> {
    if !matches!(error, connection::Error::Forbidden { .. }) {
        return Err(error.into());
    }
    let api = Api::everywhere(connection);
    let names = api.of::<Namespace>().scan(|it| it.metadata.name).await;
    Ok(BTreeSet::from_iter(unless_forbidden(names)?.ok_or(error)?))
}

async fn search(connection: &Connection, namespace: &str, has_workloads: bool) -> Discovery {
    let mut found = Discovery::default();
    let mut outcome = found.add_records(connection, namespace).await;
    if outcome.is_ok() && has_workloads {
        outcome = found.add_workloads(connection, namespace).await;
    }
    if let Err(cause) = outcome {
        found.miss(Unread::Namespace(namespace.into()), cause);
    }
    found
}

async fn observe(connection: &Connection, survey: Survey) -> Result<Discovered, CallError> {
    let mut survives = None;
    if survey.unreachable.is_none() {
        let (record, cluster) = (survey.record(), ClusterId::of(&survey.spec).api(connection));
        let observer = Observer::new(connection, &cluster, Purpose::Read);
        let (observed, _) = observer
            .observe(&record, &takeover::Logins::default())
            .await?;
        survives = Some(live_survives(&record, &observed));
    }
    Ok(Discovered { survey, survives })
}

impl Discovery {
    async fn add_records(
        &mut self,
        connection: &Connection,
        namespace: &str,
    ) -> Result<(), CallError> {
        let mut stored = records::all_in(&Api::new(connection, namespace)).await?;
        stored.sort_by(|a, b| a.0.cmp(&b.0));
        for (name, record) in stored {
            let namespace = namespace.into();
            match record {
                Ok(record) => self.records.push(record),
                Err(cause) => {
                    self.miss(Unread::Cluster(ClusterId { namespace, name }), cause.into())
                }
            }
        }
        Ok(())
    }

    async fn add_workloads(
        &mut self,
        connection: &Connection,
        namespace: &str,
    ) -> Result<(), CallError> {
        let api = Api::new(connection, namespace);
        let mut surveys = Box::pin(takeover::discover(&api)).await?;
        surveys.sort_by(|a, b| a.0.cmp(&b.0));
        for (name, survey) in surveys {
            let observed = match survey {
                Ok(survey) => Box::pin(observe(connection, survey)).await,
                Err(cause) => Err(cause.into()),
            };
            let namespace = namespace.into();
            match observed {
                Ok(workload) => self.workloads.push(workload),
                Err(cause) => self.miss(Unread::Workload(ClusterId { namespace, name }), cause),
            }
        }
        Ok(())
    }

    fn miss(&mut self, unread: Unread, cause: CallError) {
        self.gaps.push(Gap { unread, cause });
    }

    /// `survey` is that of one of the workloads.
    pub fn prospect<'a>(&self, survey: &'a Survey) -> Prospect<'a> {
        let id = ClusterId::of(&survey.spec);
        let neighbours = || (self.records.iter()).filter(|it| it.spec().namespace == id.namespace);
        // A workload can be imported under several names, and a Deployment's pods change theirs.
        let replaces_it = |record: &Record| {
            record.remaining_original().is_some_and(|original| {
                record.spec().name == id.name || share_a_pod(original, &survey.original)
            })
        };
        let is_unread = |unread: Unread| self.gaps.iter().any(|gap| gap.unread == unread);
        let namesakes = (self.workloads.iter()).filter(|it| ClusterId::of(&it.survey.spec) == id);
        if neighbours().any(replaces_it) {
            Prospect::UnderWay
        } else if neighbours().any(|it| it.spec().name == id.name)
            || is_unread(Unread::Cluster(id.clone()))
        {
            Prospect::NameIsTaken
        } else if namesakes.count() > 1 || is_unread(Unread::Workload(id.clone())) {
            Prospect::NameIsShared
        } else if let Some(cause) = &survey.unreachable {
            Prospect::Unreachable(cause)
        } else if survey.refusals.is_empty() {
            Prospect::Possible
        } else {
            Prospect::Refused(&survey.refusals)
        }
    }
}

fn share_a_pod(one: &Original, other: &Original) -> bool {
    let mut members = one.members.values();
    members.any(|member| other.members.values().any(|it| it.pod == member.pod))
}
