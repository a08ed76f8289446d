//! Observes Redis that something else made.

use rediskube_kubernetes::cluster::ClusterApi;
use rediskube_model::cluster::ClusterSpec;
use rediskube_reconcile::plan::Refusal;
use rediskube_takeover as takeover;

use super::driver::Purpose;
use super::read::Reader;
use super::{ClusterId, Error, Lookup, Reading};
use crate::Scope;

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
