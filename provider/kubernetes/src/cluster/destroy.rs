//! Finds and deletes what is left of a cluster that is being destroyed.

use std::collections::BTreeSet;

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{Node, PersistentVolumeClaim, Pod, Secret};
use kube::Resource;
use rediskube_model::layout::MemberId;
use rediskube_model::leftovers::{Leftover, Part, Progress};
use rediskube_model::names;
use rediskube_model::record::Record;

use super::objects::SharedObjects;
use super::records::RecordStore;
use super::{ClusterApi, Error};
use crate::api::{Kind, unless_forbidden, unless_missing};
use crate::connection;
use crate::object::{annotation, is_deleting, is_node_ready, is_ours, name_of, node_name};
use crate::render::{RENDERED_ANNOTATION, SCHEDULE_KINDS};

/// The CronJob, the StatefulSets and their pods or, once none of those has yet to go, all the other objects.
///
/// It goes by name as well as by label, since others may put our labels on objects of their own.
pub async fn leftovers(
    cluster: &ClusterApi,
    records: &RecordStore,
) -> Result<Vec<Leftover<Kind>>, Error> {
    let mut members = members(cluster).await?;
    if members.iter().any(|it| it.part == Part::StatefulSet) {
        members.extend(of_schedule(cluster, Part::Schedule, &[Kind::CRON_JOB]).await?);
    }
    if members.iter().any(|it| it.progress != Progress::Deleted) {
        return Ok(members);
    }
    let record = records.read().await?;
    let mut others = others(cluster, record.as_ref()).await?;
    if record.is_none() {
        others.extend(of_schedule(cluster, Part::Shared, &SCHEDULE_KINDS).await?);
        others.extend(tls_routes(cluster).await?);
    }
    Ok(others)
}

/// With no record to say whether there is a schedule. Whoever may not read these has made none.
async fn of_schedule(
    cluster: &ClusterApi,
    part: Part,
    kinds: &[Kind],
) -> Result<Vec<Leftover<Kind>>, connection::Error> {
    let (name, mut found) = (names::backup(&cluster.name), Vec::new());
    for &kind in kinds {
        let live = unless_forbidden(cluster.api.of_kind(kind).get(&name).await)?.flatten();
        let own = live.filter(|it| {
            is_ours(it, &cluster.name) && !annotation(it, RENDERED_ANNOTATION).is_empty()
        });
        found.extend(own.map(|it| leftover(part, kind, &it)));
    }
    Ok(found)
}

/// With no record to say whether there are any. Whoever may not list them has made none.
async fn tls_routes(cluster: &ClusterApi) -> Result<Vec<Leftover<Kind>>, connection::Error> {
    let listed = cluster
        .api
        .of_kind(Kind::TLS_ROUTE)
        .list(&cluster.selector())
        .await;
    let routes = unless_forbidden(unless_missing(listed))?
        .flatten()
        .unwrap_or_default();
    let own = (routes.iter()).filter(|it| !annotation(*it, RENDERED_ANNOTATION).is_empty());
    Ok(own
        .map(|it| leftover(Part::Shared, Kind::TLS_ROUTE, it))
        .collect())
}

async fn members(cluster: &ClusterApi) -> Result<Vec<Leftover<Kind>>, connection::Error> {
    let is_member = |name: &str| MemberId::from_name(&cluster.name, name).is_some();
    let (stateful_sets, mut pods) =
        tokio::try_join!(cluster.labelled::<StatefulSet>(), cluster.labelled::<Pod>())?;
    pods.retain(|it| name_of(it).strip_suffix("-0").is_some_and(is_member));
    let stopping = pods.iter().filter(|it| is_deleting(*it));
    let ready_node = first_ready(cluster, stopping.filter_map(node_name).collect()).await?;
    let pods = pods.iter().map(|pod| {
        let mut left = leftover(Part::Pod, Kind::POD, pod);
        if is_deleting(pod) && ready_node.is_some() && node_name(pod) == ready_node {
            left.progress = Progress::Stopping;
        }
        left
    });
    let stateful_sets = (stateful_sets.iter())
        .filter(|it| is_member(name_of(*it)))
        .map(|it| leftover(Part::StatefulSet, Kind::STATEFUL_SET, it));
    Ok(stateful_sets.chain(pods).collect())
}

/// One pod that is stopping is reason enough to wait, so the other nodes are not read.
async fn first_ready<'a>(
    cluster: &ClusterApi,
    nodes: BTreeSet<&'a str>,
) -> Result<Option<&'a str>, connection::Error> {
    for name in nodes {
        if (cluster.api.of::<Node>().get(name).await?).is_some_and(|it| is_node_ready(&it)) {
            return Ok(Some(name));
        }
    }
    Ok(None)
}

async fn others(
    cluster: &ClusterApi,
    record: Option<&Record>,
) -> Result<Vec<Leftover<Kind>>, connection::Error> {
    let (secrets, name) = (cluster.api.of::<Secret>(), &cluster.name);
    let (client, internal) = (names::client_secret(name), names::internal_secret(name));
    let (shared, claims, client, internal) = tokio::try_join!(
        SharedObjects::read(cluster, record),
        claims(cluster),
        secrets.get(&client),
        secrets.get(&internal),
    )?;
    let rendered =
        (shared.left_over(&[]).into_iter()).map(|(kind, it)| leftover(Part::Shared, kind, it));
    let secrets = (client.iter().chain(&internal))
        .filter(|it| is_ours(*it, name))
        .map(|it| leftover(Part::Shared, Kind::SECRET, it));
    let claims = (claims.iter()).map(|it| leftover(Part::Claim, Kind::CLAIM, it));
    let is_mounted = |map: &str| {
        MemberId::from_name(name, map).is_some() || map == names::shared_config_map(name)
    };
    let files = (shared.config_maps())
        .filter(|it| is_mounted(name_of(*it)))
        .map(|it| leftover(Part::Shared, Kind::CONFIG_MAP, it));
    let record = record.map(|_| Leftover {
        part: Part::Record,
        kind: Kind::CONFIG_MAP,
        name: names::record(name),
        progress: Progress::Exists,
    });
    Ok(rendered
        .chain(secrets)
        .chain(claims)
        .chain(files)
        .chain(record)
        .collect())
}

async fn claims(cluster: &ClusterApi) -> Result<Vec<PersistentVolumeClaim>, connection::Error> {
    let mut claims = cluster.labelled::<PersistentVolumeClaim>().await?;
    claims.retain(|it| MemberId::from_claim_name(&cluster.name, name_of(it)).is_some());
    Ok(claims)
}

/// Those that a destroy deletes unless it keeps the volumes. The record need not name them all.
pub async fn claim_names(cluster: &ClusterApi) -> Result<Vec<String>, Error> {
    let claims = claims(cluster).await?;
    Ok(claims.iter().map(|it| name_of(it).to_owned()).collect())
}

pub async fn delete(cluster: &ClusterApi, object: &Leftover<Kind>) -> Result<(), Error> {
    Ok(cluster
        .api
        .of_kind(object.kind)
        .delete(&object.name, None)
        .await?)
}

fn leftover(part: Part, kind: Kind, object: &impl Resource) -> Leftover<Kind> {
    Leftover {
        part,
        kind,
        name: name_of(object).to_owned(),
        progress: if is_deleting(object) {
            Progress::Deleted
        } else {
            Progress::Exists
        },
    }
}
