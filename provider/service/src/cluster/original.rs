//! Finds and observes Redis that something else made.

use rediskube_kubernetes::cluster::ClusterApi;
use rediskube_kubernetes::connection::Connection;
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::layout::Survives;
use rediskube_model::survey::Survey;
use rediskube_reconcile::live_survives;
use rediskube_reconcile::plan::Refusal;
use rediskube_takeover as takeover;

use super::driver::{Observer, Purpose};
use super::read::Reader;
use super::{CallError, ClusterId, Error, Lookup, Reading};
use crate::Scope;

pub struct Discovered {
    pub survey: Survey,
    /// `None` when its servers cannot be asked.
    pub survives: Option<Survives>,
}

/// Every workload that looks like Redis and is not ours, in one namespace or in all.
pub async fn discover(
    connection: &Connection,
    namespace: Option<&str>,
) -> Result<Vec<Discovered>, CallError> {
    let mut found = Vec::new();
    for survey in takeover::discover(connection, namespace).await? {
        let mut survives = None;
        if survey.unreachable.is_none() {
            let (record, cluster) = (survey.record(), ClusterId::of(&survey.spec).api(connection));
            let observer = Observer::new(connection, &cluster, Purpose::Read);
            let (observed, _) = observer
                .observe(&record, &takeover::Logins::default())
                .await?;
            survives = Some(live_survives(&record, &observed));
        }
        found.push(Discovered { survey, survives });
    }
    Ok(found)
}

/// Reads the workload with the login that `spec` gives. Servers that do not answer are an error.
pub async fn observe_original(
    scope: Scope<'_>,
    spec: &ClusterSpec,
) -> Result<Option<Reading>, Error> {
    let reader = Reader::new(scope, &ClusterId::of(spec), Purpose::Read);
    let Some(found) = reader
        .find(Lookup::original(spec))
        .await
        .map_err(Error::Unreadable)?
    else {
        return Ok(None);
    };
    match found.snapshot.unreachable() {
        Some(cause) => Err(Refusal::OriginalIsUnreachable(cause.clone()).into()),
        None => Ok(Some(Reading::of(found.snapshot))),
    }
}

pub(super) async fn check_name_is_free(cluster: &ClusterApi) -> Result<(), Error> {
    match takeover::exists(&cluster.api, &cluster.name).await {
        Ok(false) => Ok(()),
        Ok(true) => Err(Error::NameIsTakenByOriginal),
        Err(error) => Err(Error::unreadable(error)),
    }
}
