//! Destroys a cluster, or takes its members away from an original workload again.

use rediskube_engine::CallError as _;
use rediskube_kubernetes::cluster::destroy::claim_names;
use rediskube_kubernetes::cluster::objects::SharedObjects;
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::record::{Owner, Record, Stage};
use rediskube_model::step::Disruption;
use rediskube_model::takeover::Takeover;
use rediskube_reconcile::backup::{is_past_last_backup, last_backup_url};
use rediskube_reconcile::destroy::has_inherited;
use rediskube_reconcile::maintenance::check_settled;
use rediskube_reconcile::managed::with_terms_of_destroy;
use rediskube_reconcile::plan::{Prior, Snapshot, check_owner, check_stage};
use rediskube_reconcile::takeover::turned_back;

use super::backup::{self, BackupRequest, Unfinished};
use super::driver::Purpose;
use super::job::{Goal, Job, parse_timeout};
use super::read::{Found, Reader};
use super::{ClusterId, Error, Lookup, Run, Stop, Warning};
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
    if prior.only_observes(spec) && job.reader.record().await?.is_none() {
        return Ok(());
    }
    let draft = Unfinished::default();
    let outcome = job.exclusively(Box::pin(async {
        // Another caller may have protected the cluster, or its volumes, since this one last read it.
        let record = job.reader.record().await?;
        if let Some(record) = &record {
            check_owner(record, run.scope.owner)?;
        }
        let has_original = (record.as_ref()).is_some_and(|it| it.remaining_original().is_some());
        let is_half_restored =
            (record.as_ref()).is_some_and(|it| it.awaits_its_data() && it.spec().storage.enabled);
        let is_failed_create = (record.as_ref()).is_some_and(|it| it.stage() == Stage::Creating);
        let recorded = record.map(Record::into_applied_spec);
        recorded.as_ref().map_or(Ok(()), check_unprotected)?;
        if has_original && let Some(found) = job.find(Lookup::original(spec)).await? {
            return Box::pin(turn_back(&job, &found)).await;
        }
        let keep_volumes = spec.storage.retain || recorded.is_some_and(|it| it.storage.retain);
        let keep_volumes = (keep_volumes && !is_half_restored)
            || (is_failed_create && Box::pin(may_have_inherited(&job)).await?);
        Box::pin(back_up_first(&job, &draft)).await?;
        delete_objects(&job, keep_volumes).await
    }));
    let outcome = outcome.await;
    draft.unless(outcome).await
}

/// A cluster that cannot be read can still be destroyed, and then keeps its volumes.
async fn may_have_inherited(job: &Job<'_>) -> Result<bool, Error> {
    let claims = claim_names(&job.reader.cluster)
        .await
        .map_err(Error::unreadable)?;
    match job.reader.find(Lookup::own(job.spec)).await {
        Ok(found) => Ok(found.is_some_and(|it| has_inherited(&it.snapshot, &claims))),
        Err(error) if error.is_transient() => Err(Error::Unreadable(error)),
        Err(_) => Ok(true),
    }
}

/// For an owner that is deleted with other terms than it last applied, and cannot apply again. It
/// asks no member.
pub async fn set_terms_of_destroy(run: &Run<'_>, wanted: &ClusterSpec) -> Result<(), Error> {
    let job = Job::new(run, wanted);
    job.exclusively(Box::pin(async {
        let record = job.reader.stored().await?;
        check_owner(&record, run.scope.owner)?;
        job.save(&with_terms_of_destroy(&record, wanted)).await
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
    /// Where a last backup goes first. A caller that clears this destroys with none.
    pub backup_url: Option<String>,
}

/// Refuses what `destroy_previewed` would refuse. It changes nothing.
pub async fn preview_destroy(scope: Scope<'_>, id: &ClusterId) -> Result<Destruction, Error> {
    let reader = Reader::new(scope, id, Purpose::Read);
    check_destroyable(&reader.stored().await?, scope.owner)?;
    let found = reader.found().await?;
    let claims = claim_names(&reader.cluster).await;
    Ok(Destruction::of(
        &found.snapshot,
        claims.map_err(Error::unreadable)?,
    ))
}

/// Destroys a cluster for a caller that has no state, unless it has changed since the preview.
pub async fn destroy_previewed(run: &Run<'_>, previewed: &Destruction) -> Result<(), Error> {
    let job = Job::new(run, &previewed.spec);
    let draft = Unfinished::default();
    let outcome = job.exclusively(Box::pin(async {
        let record = job.reader.stored().await?;
        check_destroyable(&record, run.scope.owner)?;
        let is_failed_create = record.stage() == Stage::Creating;
        if (record.spec(), is_failed_create) != (&previewed.spec, previewed.is_failed_create) {
            return Err(Error::ChangedSincePlan);
        }
        if previewed.backup_url.is_some() {
            Box::pin(back_up_first(&job, &draft)).await?;
        }
        delete_objects(&job, previewed.keeps_volumes).await
    }));
    let outcome = outcome.await;
    draft.unless(outcome).await
}

/// Takes the backup that `on_destroy` asks for. The last apply decides, also one that did not
/// finish, so that a cluster which cannot be repaired can be let go.
async fn back_up_first(job: &Job<'_>, draft: &Unfinished) -> Result<(), Error> {
    let stored = job.reader.record().await?;
    let wants_one = stored.map_or(
        job.spec.backup.as_ref().is_some_and(|it| it.on_destroy),
        |it| last_backup_url(&it).is_some(),
    );
    if !wants_one {
        return Ok(());
    }
    let failed = |error| Error::LastBackupFailed(Box::new(error));
    let Some(Found { snapshot, .. }) = job.find(Lookup::own(job.spec)).await.map_err(failed)?
    else {
        return Ok(());
    };
    let Snapshot {
        mut record,
        observed,
        ..
    } = snapshot;
    // It deletes no old backup, since a replacement may be about to restore one.
    match backup::take(job, &record, BackupRequest::default(), draft).await {
        Ok((_, backup)) => {
            record.last_backup = Some(backup.url.to_string());
            job.save(&record).await?;
        }
        Err(Error::Declined(_) | Error::Unreadable(_))
            if is_past_last_backup(&record, &observed) => {}
        Err(error) => return Err(failed(error)),
    }
    job.run
        .warn(Warning::LastBackup(record.last_backup.unwrap_or_default()));
    Ok(())
}

fn check_destroyable(record: &Record, asker: &Owner) -> Result<(), Error> {
    check_owner(record, asker)?;
    if record.stage() != Stage::Creating {
        check_settled(record)?;
    }
    check_unprotected(record.spec())
}

impl Destruction {
    fn of(snapshot: &Snapshot, claims: Vec<String>) -> Self {
        let (record, observed) = (&snapshot.record, &snapshot.observed);
        let (spec, is_failed_create) = (record.spec(), record.stage() == Stage::Creating);
        let has_inherited = has_inherited(snapshot, &claims);
        let primaries = observed.servers().filter(|(_, it)| it.upstream.is_none());
        Self {
            spec: spec.clone(),
            is_failed_create,
            members: record.seats().count(),
            keys: primaries.fold(0, |sum, (_, it)| it.keys.saturating_add(sum)),
            claims,
            // A later cluster would take a part of a backup for its data.
            keeps_volumes: (spec.storage.retain && !record.awaits_its_data()) || has_inherited,
            backup_url: last_backup_url(record).map(Into::into),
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
    let mut target = turned_back(&found.snapshot.record, &spec);
    (job.run.scope.restrict(&mut target).await).map_err(Error::CannotPlan)?;
    let goal = Goal {
        target,
        cap: Disruption::Move,
        timeout: &spec.timeouts.delete,
        cannot_move: None,
    };
    job.converge(Some(found), goal).await?;
    delete_objects(job, false).await
}

async fn delete_objects(job: &Job<'_>, keep_volumes: bool) -> Result<(), Error> {
    let record = job.reader.record().await?;
    // A role that lacks the schedule's rights must fail before the members go, and not after.
    if record.as_ref().is_some_and(Record::may_have_cron_job) {
        let read = SharedObjects::read(&job.reader.cluster, record.as_ref());
        Box::pin(read).await.map_err(Error::unreadable)?;
    }
    let is_tended = |it: &&Record| it.invites_repair() || it.owner != Owner::Terraform;
    if let Some(record) = record.as_ref().filter(is_tended) {
        let marked = Record {
            is_being_destroyed: true,
            ..record.clone()
        };
        job.save(&marked).await?;
    }
    // The record is all that tells of it, and goes too.
    if let Some(restoring) = record.and_then(|it| it.restoring).filter(|_| keep_volumes) {
        job.run.warn(Warning::KeptHalfRestored(restoring.url));
    }
    let (driver, limit) = (job.driver(None), &job.spec.timeouts.delete);
    let deleting = Box::pin(rediskube_engine::destroy(&driver, keep_volumes));
    match tokio::time::timeout(parse_timeout(limit)?, deleting).await {
        Ok(outcome) => outcome.map_err(|error| job.stopped(Stop::Call(error))),
        Err(_) => Err(job.stopped(Stop::NotGoneAfter(limit.clone()))),
    }
}
