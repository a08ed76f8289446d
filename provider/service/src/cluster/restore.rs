//! Restores, at create and into a running cluster. The files are read through before a key is changed.

use k8s_openapi::jiff::Timestamp;
use rediskube_backup::{self as backup, Archive};
use rediskube_engine::Cluster as _;
use rediskube_model::backup::{Offer, Url};
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::record::{Record, Restoring};
use rediskube_model::step::Disruption;
use rediskube_reconcile::backup::last_backup_url;
use rediskube_reconcile::maintenance::{self, Refusal as Declined};
use rediskube_reconcile::plan::{Plan, Refusal};
use rediskube_reconcile::restore::{Due, Room, due, holders};

use super::driver::{Purpose, Verified};
use super::job::{Goal, Job, parse_timeout};
use super::read::{Found, Reader};
use super::{CallError, ClusterId, Error, Run};
use crate::Scope;
use crate::storage::Place;

#[derive(Clone, Copy)]
pub struct RestoreRequest<'a> {
    pub from: &'a str,
    /// Unset is the cluster's own.
    pub secret: Option<&'a str>,
    pub replace: bool,
    /// Unset is the cluster's `timeouts.update`.
    pub timeout: Option<&'a str>,
}

/// The same request again goes on with one that was cut off.
pub async fn restore(
    run: &Run<'_>,
    id: &ClusterId,
    request: RestoreRequest<'_>,
) -> Result<Offer, Error> {
    let stored = Reader::new(run.scope, id, Purpose::Read).stored().await?;
    let spec = stored.spec();
    let timeout = request.timeout.unwrap_or(&spec.timeouts.update);
    parse_timeout(timeout)?;
    let job = Job::new(run, spec);
    job.exclusively(Box::pin(async {
        let record = job.reader.stored().await?;
        maintenance::check_settled(&record)?;
        let is_same = |it: &&Restoring| it.asked == request.from && it.replaces == request.replace;
        let resumed = record.restoring.as_ref().filter(is_same);
        let needs_empty = resumed.is_none() && !request.replace;
        let check = async || {
            let seen = Box::pin(job.driver(None).observe(&record)).await;
            let (observed, access) = seen.map_err(Error::Unreadable)?;
            let task = maintenance::restore_task(&record, &observed, needs_empty)?;
            Ok::<_, Error>((observed, access, task))
        };
        // Once before the files are read, which may take long, and once after.
        check().await?;
        let own = spec
            .backup
            .as_ref()
            .and_then(|it| it.secret_name.as_deref());
        let secret = request.secret.or(own).or(spec.restore_secret());
        let url = resumed.map_or(request.from, |it| &it.url);
        let verified = verify(
            &job,
            Place::within(run.scope, url, &spec.namespace, secret),
            &record,
        )
        .await?;
        let (observed, access, task) = check().await?;
        let shards = holders(&record, &observed).map_err(Declined::from)?;
        let checked = verified.check(&record, &observed, &access, &shards).await;
        checked.map_err(Error::CannotRestore)?;
        // The bookmarks say what is left to do, and an abandon that was cut off has set this too.
        let restoring = resumed.cloned().map(|it| Restoring {
            is_loaded: false,
            ..it
        });
        let restoring =
            restoring.unwrap_or_else(|| begin(request.from, &verified.offer, request.replace));
        let offer = job.loading(verified).offer.clone();
        carry_out(&job, record.clone(), restoring, &task, timeout).await?;
        Ok(offer)
    }))
    .await
}

/// Ends a restore that was cut off, and leaves the keys that it has loaded.
pub async fn abandon_restore(run: &Run<'_>, id: &ClusterId) -> Result<(), Error> {
    let stored = Reader::new(run.scope, id, Purpose::Read).stored().await?;
    let job = Job::new(run, stored.spec());
    job.exclusively(Box::pin(async {
        let snapshot = job.reader.found().await?.snapshot;
        let task = maintenance::restore_task(&snapshot.record, &snapshot.observed, false)?;
        let restoring = Restoring {
            is_loaded: true,
            ..(snapshot.record.restoring.clone()).ok_or(Declined::NoRestoreToAbandon)?
        };
        let timeout = &stored.spec().timeouts.update;
        carry_out(&job, snapshot.record, restoring, &task, timeout).await
    }))
    .await
}

async fn carry_out(
    job: &Job<'_>,
    mut record: Record,
    restoring: Restoring,
    task: &maintenance::Task,
    timeout: &str,
) -> Result<(), Error> {
    record.restoring = Some(restoring);
    job.save(&record).await?;
    let goal = Goal {
        target: record,
        cap: Disruption::None,
        timeout,
        cannot_move: None,
    };
    job.run_loop(None, goal, Some(task)).await.map(drop)
}

/// Refuses a create whose restore cannot work, and says what it would load.
pub(super) async fn review(
    scope: Scope<'_>,
    spec: &ClusterSpec,
    present: Option<&Found>,
    plan: &mut Plan,
) -> Result<(), Error> {
    let record = present.map(|it| &it.snapshot.record);
    let replaced = record.filter(|it| it.stage().is_created());
    let unfinished = record.filter(|_| replaced.is_none());
    let Some(url) = url_due(due_for(spec, unfinished)?) else {
        return Ok(());
    };
    let offer = match open(place(scope, spec, url), unfinished).await {
        Ok(archive) => archive.preview().await.map_err(CallError::from),
        // The same apply may create it.
        Err(error @ CallError::StorageSecretIsMissing(_)) => {
            plan.warnings.push(format!(
                "{error}, so the restore is not checked. Apply needs it"
            ));
            return Ok(());
        }
        Err(error) => Err(error),
    };
    let offer = offer.map_err(Error::CannotRestore)?;
    check_planned(&plan.target, &offer)?;
    let folder = replaced
        .and_then(last_backup_url)
        .and_then(|it| it.parse::<Url>().ok());
    if folder.is_some_and(|it| url.parse() == Ok(it.join(&spec.namespace).join(&spec.name))) {
        plan.warnings.push(format!(
            "if this replaces the cluster, it restores the backup that on_destroy takes first, and not \
             the one that is the newest now. To go back to that, set restore.url to {}",
            offer.url
        ));
    }
    let described = offer.describe(Timestamp::now().as_second());
    plan.warnings
        .push(format!("it starts with the data of a backup. {described}"));
    Ok(())
}

/// Notes the restore in the record of a create, and has the job load it.
pub(super) async fn prepare(
    job: &Job<'_>,
    unfinished: Option<&Found>,
    target: &mut Record,
) -> Result<(), Error> {
    let due = due_for(job.spec, unfinished.map(|it| &it.snapshot.record))?;
    let Some(url) = url_due(due) else {
        return Ok(());
    };
    let verified = verify(job, place(job.run.scope, job.spec, url), target).await?;
    check_planned(target, &verified.offer)?;
    if let Due::New(asked) = due {
        // It has never been ready, so its keys are those of an earlier try.
        target.restoring = Some(begin(asked, &verified.offer, true));
    }
    job.loading(verified);
    Ok(())
}

fn due_for<'a>(spec: &'a ClusterSpec, unfinished: Option<&'a Record>) -> Result<Due<'a>, Refusal> {
    due(spec, unfinished).map_err(Refusal::InvalidArgument)
}

fn url_due(due: Due<'_>) -> Option<&str> {
    match due {
        Due::Nothing => None,
        Due::New(url) => Some(url),
        Due::Resumed(restoring) => (!restoring.is_loaded).then_some(&restoring.url),
    }
}

fn place<'a>(scope: Scope<'a>, spec: &'a ClusterSpec, url: &'a str) -> Place<'a> {
    Place::within(scope, url, &spec.namespace, spec.restore_secret())
}

fn check_planned(target: &Record, offer: &Offer) -> Result<(), Error> {
    let checked = (Room::planned(&target.target).iter()).try_for_each(|room| room.check(offer));
    checked.map_err(|cause| Error::CannotRestore(CallError::unfit(offer, cause)))
}

/// The URL of a resumed restore may be one that nobody has typed.
async fn open(place: Place<'_>, record: Option<&Record>) -> Result<Archive, CallError> {
    let restoring = record.and_then(|it| it.restoring.as_ref());
    let is_resumed = restoring.is_some_and(|it| it.url == place.url && it.url != it.asked);
    match place.archive().await {
        Err(CallError::Backup(error))
            if is_resumed && matches!(*error, backup::Error::NoBackup(_)) =>
        {
            Err(CallError::BackupIsGone(place.url.to_owned()))
        }
        opened => opened,
    }
}

async fn verify(job: &Job<'_>, place: Place<'_>, record: &Record) -> Result<Verified, Error> {
    let archive = open(place, Some(record))
        .await
        .map_err(Error::CannotRestore)?;
    job.report(&format!("check {}", archive.url));
    let offer = archive.verify().await;
    let offer = offer.map_err(|error| Error::CannotRestore(error.into()))?;
    Ok(Verified { archive, offer })
}

fn begin(asked: &str, offer: &Offer, replaces: bool) -> Restoring {
    Restoring {
        id: format!("{:016x}", rand::random::<u64>()),
        asked: asked.to_owned(),
        url: offer.url.to_string(),
        replaces,
        is_loaded: false,
    }
}
