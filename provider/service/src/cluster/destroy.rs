//! Destroys a cluster, or takes its members away from an original workload again.

use rediskube_kubernetes::cluster::destroy::claim_names;
use rediskube_kubernetes::cluster::records::RecordStore;
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::record::{Owner, Record, Stage};
use rediskube_model::step::Disruption;
use rediskube_model::takeover::Takeover;
use rediskube_reconcile::maintenance::check_settled;
use rediskube_reconcile::plan::{Prior, Snapshot, check_owner, check_stage};
use rediskube_reconcile::takeover::turned_back;

use super::driver::Purpose;
use super::job::{Goal, Job, parse_timeout};
use super::read::{Found, Reader};
use super::{ClusterId, Error, Lookup, Run, Stop};
use crate::Scope;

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

/// What a destroy that has only the cluster's record to go by would remove.
#[derive(Clone, Debug)]
pub struct Destruction {
    spec: ClusterSpec,
    pub is_failed_create: bool,
    pub members: usize,
    /// On the primaries that answer.
    pub keys: u64,
    pub claims: Vec<String>,
    pub keeps_volumes: bool,
}

/// Refuses what `destroy_previewed` would refuse. It changes nothing.
pub async fn preview_destroy(scope: Scope<'_>, id: &ClusterId) -> Result<Destruction, Error> {
    let reader = Reader::new(scope, id, Purpose::Read);
    check_destroyable(&reader.stored().await?, scope.owner)?;
    let found = Box::pin(reader.find(Lookup::default())).await;
    let found = (found.map_err(Error::Unreadable)?).ok_or(Error::NoSuchCluster)?;
    let claims = claim_names(&reader.cluster).await;
    Ok(Destruction::of(
        &found.snapshot,
        claims.map_err(Error::unreadable)?,
    ))
}

/// Destroys a cluster for a caller that has no state, unless it has changed since the preview.
pub async fn destroy_previewed(run: &Run<'_>, previewed: &Destruction) -> Result<(), Error> {
    let job = Job::new(run, &previewed.spec);
    job.exclusively(Box::pin(async {
        let record = job.reader.stored().await?;
        check_destroyable(&record, run.scope.owner)?;
        let is_failed_create = record.stage() == Stage::Creating;
        if (record.spec(), is_failed_create) != (&previewed.spec, previewed.is_failed_create) {
            return Err(Error::ChangedSincePlan);
        }
        delete_objects(&job, previewed.keeps_volumes).await
    }))
    .await
}

fn check_destroyable(record: &Record, asker: &Owner) -> Result<(), Error> {
    check_owner(record, asker)?;
    if record.stage() != Stage::Creating {
        check_settled(record)?;
    }
    check_unprotected(record.spec())
}

impl Destruction {
    fn of(
        Snapshot {
            record, observed, ..
        }: &Snapshot,
        claims: Vec<String>,
    ) -> Self {
        let (spec, is_failed_create) = (record.spec(), record.stage() == Stage::Creating);
        let is_its_own = |name: &String| {
            observed.members.iter().any(|(member, state)| {
                member.claim_name(&spec.name) == *name
                    && state.claim.as_ref().is_some_and(|claim| !claim.was_kept)
            })
        };
        // A create that never finished has no say over the volumes that an earlier cluster has left.
        let has_inherited = is_failed_create && !claims.iter().all(is_its_own);
        let primaries = observed.servers().filter(|(_, it)| it.upstream.is_none());
        Self {
            spec: spec.clone(),
            is_failed_create,
            members: record.seats().count(),
            keys: primaries.fold(0, |sum, (_, it)| it.keys.saturating_add(sum)),
            claims,
            keeps_volumes: spec.storage.retain || has_inherited,
        }
    }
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
