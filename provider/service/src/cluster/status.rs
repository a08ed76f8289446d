//! A cluster's state for whoever is on call, read with no arguments to go by.

use std::time::{Duration, Instant};

use futures::StreamExt;
use rediskube_kubernetes::cluster::lease;
use rediskube_model::observed::Observed;
use rediskube_model::problem::Problem;
use rediskube_model::record::Terms;
use rediskube_reconcile::ATTEMPTS_OF_A_LOOP;

use super::driver::Purpose;
use super::read::{Found, Reader, all_findings};
use super::{CallError, ClusterId, Holder, Lookup, Reading, list};
use crate::Scope;

/// For how long, and how often, a replica that is copying its primary is observed again.
const SYNC_WATCH: Duration = Duration::from_secs(5);
const SYNC_POLL: Duration = Duration::from_secs(1);
const PARALLEL_CLUSTERS: usize = 8;

pub struct Status {
    pub reading: Reading,
    /// A pool or spread that it names cannot be found, so its seats are not checked.
    pub catalog_problem: Option<Problem>,
    /// The apply that is changing it.
    pub holder: Option<Holder>,
}

/// Keeps its connections to the members from one read to the next.
pub struct Watcher<'a>(Reader<'a>);

impl<'a> Watcher<'a> {
    pub fn new(scope: Scope<'a>, id: &ClusterId) -> Self {
        Self(Reader::new(scope, id, Purpose::Read))
    }

    pub async fn status(&self) -> Result<Option<Status>, CallError> {
        let Self(reader) = self;
        let lookup = Lookup {
            may_be_original: true,
            ..Lookup::default()
        };
        let Some(Found {
            mut snapshot,
            original_logins,
        }) = reader.find(lookup).await?
        else {
            return Ok(None);
        };
        // Only a count over time tells a sync that loops from one that is slow.
        let begun = Instant::now();
        while may_be_looping(&snapshot.observed) && begun.elapsed() < SYNC_WATCH {
            tokio::time::sleep(SYNC_POLL).await;
            (snapshot.observed, _) = reader
                .observer
                .observe(&snapshot.record, &original_logins)
                .await?;
        }
        let findings = all_findings(reader.scope, &snapshot).await?;
        let spec = snapshot.record.spec();
        let catalog = reader.scope.catalog_for(spec).await?;
        Ok(Some(Status {
            catalog_problem: Terms::of(spec, &catalog).err(),
            holder: lease::holder(&reader.cluster).await?,
            reading: Reading { snapshot, findings },
        }))
    }
}

/// Every managed cluster, in the order of their ids. One that cannot be read does not hide the others.
pub async fn status_of_all(
    scope: Scope<'_>,
) -> Result<Vec<(ClusterId, Result<Status, CallError>)>, CallError> {
    let mut ids = list(scope.connection).await?;
    ids.sort();
    ids.dedup();
    let reads = ids.iter().filter_map(|id| id.split_once('/'));
    let reads = reads.map(|(namespace, name)| async move {
        let id = ClusterId {
            namespace: namespace.into(),
            name: name.into(),
        };
        // One that is not found has been destroyed since the list.
        let status = Box::pin(Watcher::new(scope, &id).status()).await;
        status.transpose().map(|status| (id, status))
    });
    let reads = futures::stream::iter(reads.collect::<Vec<_>>()).buffered(PARALLEL_CLUSTERS);
    Ok(reads.filter_map(std::future::ready).collect().await)
}

/// Whether a replica is copying its primary, and has yet to be seen to start again.
fn may_be_looping(observed: &Observed) -> bool {
    observed.sync_attempts.iter().any(|(replica, attempts)| {
        let upstream = observed
            .server(*replica)
            .and_then(|it| it.upstream.as_ref());
        *attempts < ATTEMPTS_OF_A_LOOP && upstream.is_some_and(|it| it.is_syncing || *attempts > 0)
    })
}
