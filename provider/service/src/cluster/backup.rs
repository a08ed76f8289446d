//! Takes a backup: under the Lease, with all shards cut at one moment.
//!
//! It leaves the record as it is, so anyone may ask for it, and not only the cluster's owner.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use rediskube_backup::{Backup, Draft, Origin, Store, prune};
use rediskube_engine::CallError as _;
use rediskube_model::backup::Url;
use rediskube_model::observed::{Observed, Presence};
use rediskube_model::record::Record;
use rediskube_reconcile::backup::{Source, sources};
use rediskube_reconcile::maintenance::Refusal;

use super::driver::{Access, Cut, Purpose};
use super::job::{Job, parse_timeout};
use super::read::Reader;
use super::{CallError, ClusterId, Error, Lookup, Run, Stop, Warning};
use crate::storage::Place;

/// For a failover that is under way.
const PRIMARY_PATIENCE: Duration = Duration::from_secs(15);
/// For replicas that lag, or are rewriting their files.
const READINESS_PATIENCE: Duration = Duration::from_mins(10);
/// Each may pause writes.
const MOST_CUTS: u32 = 5;
const POLL: Duration = Duration::from_millis(500);
const DISCARD_TIMEOUT: Duration = Duration::from_secs(10);

/// What is unset comes from the cluster's arguments.
#[derive(Clone, Copy, Default)]
pub struct BackupRequest<'a> {
    pub to: Option<&'a str>,
    pub secret: Option<&'a str>,
    /// How long to wait for an apply that holds the Lease.
    pub wait: Option<&'a str>,
    pub timeout: Option<&'a str>,
}

#[derive(Clone, Debug)]
pub struct BackedUp {
    pub backup: Backup,
    /// The older backups that `keep` has removed.
    pub deleted: Vec<Url>,
}

pub async fn back_up(
    run: &Run<'_>,
    id: &ClusterId,
    request: BackupRequest<'_>,
) -> Result<BackedUp, Error> {
    let stored = Reader::new(run.scope, id, Purpose::Read).stored().await?;
    request.place(&stored, run)?;
    let wait = request.wait.map(parse_timeout).transpose()?;
    let job = Job::for_backup(run, stored.spec(), wait.unwrap_or_default());
    let draft = Unfinished::default();
    let outcome = job.exclusively(Box::pin(async {
        let record = job.reader.stored().await?;
        let (_, keep) = request.place(&record, run)?;
        Ok((take(&job, &record, request, &draft).await?, keep))
    }));
    let outcome = outcome.await;
    let ((store, backup), keep) = draft.unless(outcome).await?;
    // One that cannot be restored must not push out those that can.
    let deleted = match keep.filter(|_| backup.manifest.is_restorable) {
        Some(keep) => prune_or_warn(run, &store, &backup, keep).await,
        None => Vec::new(),
    };
    Ok(BackedUp { backup, deleted })
}

async fn prune_or_warn(run: &Run<'_>, store: &Store, latest: &Backup, keep: u32) -> Vec<Url> {
    let cause = match run.unless_interrupted(prune(store, latest, keep)).await {
        Some(Ok(deleted)) => return deleted,
        Some(Err(error)) => error.to_string(),
        None => "It was interrupted".into(),
    };
    run.warn(Warning::BackupsNotPruned(cause));
    Vec::new()
}

impl<'a> BackupRequest<'a> {
    /// With how many backups to keep there.
    fn place(self, record: &'a Record, run: &'a Run) -> Result<(Place<'a>, Option<u32>), Error> {
        let (spec, own) = (record.spec(), record.spec().backup.as_ref());
        let url = (self.to.or(own.map(|it| it.url.as_str()))).ok_or(Error::NoBackupUrl)?;
        let secret = self.secret.or(own.and_then(|it| it.secret_name.as_deref()));
        let is_own = own.is_some_and(|it| it.url.parse::<Url>() == url.parse());
        Ok((
            Place::within(run.scope, url, &spec.namespace, secret),
            own.filter(|_| is_own).and_then(|it| it.keep),
        ))
    }
}

/// It outlives the work under the Lease, which is dropped where it stands on an interrupt.
#[derive(Default)]
pub(super) struct Unfinished {
    draft: OnceLock<Draft>,
    is_listed: OnceLock<()>,
}

impl Unfinished {
    /// Removes what has been written, unless it has become a backup.
    pub async fn unless<T>(self, outcome: T) -> T {
        if let Some(draft) = self
            .draft
            .into_inner()
            .filter(|_| self.is_listed.get().is_none())
        {
            let _ = tokio::time::timeout(DISCARD_TIMEOUT, draft.discard()).await;
        }
        outcome
    }
}

/// Only under the Lease.
pub(super) async fn take(
    job: &Job<'_>,
    record: &Record,
    request: BackupRequest<'_>,
    unfinished: &Unfinished,
) -> Result<(Store, Backup), Error> {
    let (spec, (place, _)) = (record.spec(), request.place(record, job.run)?);
    let limit = request.timeout.unwrap_or(&spec.timeouts.update);
    let failed = |error: CallError| job.stopped(Stop::Call(error));
    let work = Box::pin(async {
        let first = observe(job, record).await?;
        let (store, url) = place.open().await.map_err(failed)?;
        let folder = url.join(&spec.namespace).join(&spec.name);
        let draft = Draft::begin(&store, &folder, first.sources.len()).await;
        let draft = draft.map_err(|it| failed(it.into()))?;
        let draft = unfinished.draft.get_or_init(|| draft);
        let cut = cut(job, record, first).await?;
        job.report(&format!("back up to {folder}"));
        let origin = Origin {
            namespace: spec.namespace.clone(),
            name: spec.name.clone(),
            uid: job.reader.records.uid(),
            mode: spec.mode,
        };
        let (manifest, unreadable) = cut.store_in(draft, origin).await.map_err(failed)?;
        let backup = draft
            .finish(manifest)
            .await
            .map_err(|it| failed(it.into()))?;
        unfinished.is_listed.get_or_init(|| ());
        if let Some(cause) = unreadable {
            job.run.warn(Warning::BackupNotRestorable(cause));
        }
        Ok::<_, Error>((store, backup))
    });
    (tokio::time::timeout(parse_timeout(limit)?, work).await)
        .map_err(|_| job.stopped(Stop::NotDoneAfter(limit.to_owned())))?
}

struct Seen {
    observed: Observed,
    access: Access,
    sources: Vec<Source>,
}

async fn observe(job: &Job<'_>, record: &Record) -> Result<Seen, Error> {
    let (observer, begun) = (&job.reader.observer, Instant::now());
    loop {
        let seen = match record.awaits_handover() {
            true => {
                let found = job.find(Lookup::original(record.spec())).await?;
                let found = found.ok_or(Error::NoSuchCluster)?;
                Box::pin(observer.observe(record, &found.original_logins)).await
            }
            false => Box::pin(observer.observe_servers(record)).await,
        };
        let (observed, access) = seen.map_err(Error::Unreadable)?;
        match sources(record, &observed) {
            Ok(sources) => {
                return Ok(Seen {
                    observed,
                    access,
                    sources,
                });
            }
            Err(Refusal::NoPrimary { .. }) if begun.elapsed() < PRIMARY_PATIENCE => {
                tokio::time::sleep(POLL).await;
            }
            Err(refusal @ Refusal::NoPrimary { .. }) => {
                return Err(why_silent(record, &observed).map_or(refusal.into(), Error::Unreadable));
            }
            Err(refusal) => return Err(refusal.into()),
        }
    }
}

/// When no member at all answers, the cause is more likely a right or a login than a failover.
fn why_silent(record: &Record, observed: &Observed) -> Option<CallError> {
    let mut members = observed.members.iter();
    let (member, cause) = members.find_map(|(member, state)| match &state.presence {
        Presence::Unreachable(cause) => Some((member, cause.clone())),
        _ => None,
    })?;
    let member = record.name_of(*member);
    (observed.servers().next().is_none()).then_some(CallError::NoMemberAnswers { member, cause })
}

/// Tries until the sources are free and a cut has held.
async fn cut(job: &Job<'_>, record: &Record, mut seen: Seen) -> Result<Cut, Error> {
    let (cluster, begun, shards) = (&job.reader.cluster, Instant::now(), seen.sources.len());
    let mut cuts = 0;
    loop {
        let tried = Cut::try_now(cluster, record, &seen.observed, &seen.access, &seen.sources);
        let error = match Box::pin(tried).await {
            Ok(Some(cut)) => return Ok(cut),
            Ok(None) => CallError::SourcesAreBusy,
            Err(error) => {
                cuts += 1;
                error
            }
        };
        if !error.is_transient() || cuts == MOST_CUTS || begun.elapsed() > READINESS_PATIENCE {
            return Err(job.stopped(Stop::Call(error)));
        }
        job.report(&format!("waiting: {error}"));
        tokio::time::sleep(POLL * (1 << cuts)).await;
        seen = observe(job, record).await?;
        if seen.sources.len() != shards {
            return Err(Refusal::SlotsMoving.into());
        }
    }
}
