//! Destroys a cluster, or takes its members away from an original workload again.

use rediskube_kubernetes::cluster::records::RecordStore;
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::record::Record;
use rediskube_model::step::Disruption;
use rediskube_model::takeover::Takeover;
use rediskube_reconcile::plan::{Prior, check_owner, check_stage};
use rediskube_reconcile::takeover::turned_back;

use super::job::{Goal, Job, parse_timeout};
use super::read::Found;
use super::{Error, Lookup, Run, Stop};

pub fn check_unprotected(spec: &ClusterSpec) -> Result<(), Error> {
    match spec.deletion_protection {
        true => Err(Error::Protected),
        false => Ok(()),
    }
}

/// An original workload stays, and loses only what was added to it.
pub async fn destroy(run: &Run<'_>, prior: Prior<'_>) -> Result<(), Error> {
    let spec = prior.spec;
    check_unprotected(spec)?;
    let job = Job::new(run, spec);
    let records: &RecordStore = &job.reader.records;
    let stored = || async { records.read().await.map_err(Error::unreadable) };
    if prior.only_observes(spec) && stored().await?.is_none() {
        return Ok(());
    }
    job.exclusively(Box::pin(async {
        // Another caller may have protected the cluster, or its volumes, since this one last read it.
        let record = stored().await?;
        if let Some(record) = &record {
            check_owner(record, run.scope.owner)?;
        }
        let has_original = (record.as_ref()).is_some_and(|it| it.remaining_original().is_some());
        let recorded = record.map(Record::into_applied_spec);
        recorded.as_ref().map_or(Ok(()), check_unprotected)?;
        if has_original && let Some(found) = job.find(Lookup::original(spec)).await? {
            return Box::pin(turn_back(&job, &found)).await;
        }
        let keep_volumes = spec.storage.retain || recorded.is_some_and(|it| it.storage.retain);
        delete_objects(&job, keep_volumes).await
    }))
    .await
}

/// Leaves an original workload as it was before the new members joined it.
pub(super) async fn turn_back(job: &Job<'_>, found: &Found) -> Result<(), Error> {
    let spec = ClusterSpec {
        takeover: Takeover::Observe,
        ..job.spec.clone()
    };
    check_owner(&found.snapshot.record, job.run.scope.owner)?;
    check_stage(&found.snapshot.record, &spec)?;
    let goal = Goal {
        target: turned_back(&found.snapshot.record, &spec),
        cap: Disruption::Move,
        timeout: &spec.timeouts.delete,
        cannot_move: None,
    };
    job.converge(Some(found), goal).await?;
    delete_objects(job, false).await
}

async fn delete_objects(job: &Job<'_>, keep_volumes: bool) -> Result<(), Error> {
    let (driver, limit) = (job.driver(None), &job.spec.timeouts.delete);
    let deleting = Box::pin(rediskube_engine::destroy(&driver, keep_volumes));
    match tokio::time::timeout(parse_timeout(limit)?, deleting).await {
        Ok(outcome) => outcome.map_err(|error| job.stopped(Stop::Call(error))),
        Err(_) => Err(job.stopped(Stop::NotGoneAfter(limit.clone()))),
    }
}
