//! What the operations that change a cluster share: the Lease, and the loop with its deadline.

use std::pin::Pin;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use rediskube_engine::{Cluster as _, Limits, Stopped, converge, maintain};
use rediskube_kubernetes::cluster::lease::{Holder, Lease};
use rediskube_model::cluster::{ClusterSpec, parse_duration};
use rediskube_model::observed::Observed;
use rediskube_model::record::Record;
use rediskube_model::step::Disruption;
use rediskube_placement::Refusal;
use rediskube_reconcile::incidents;
use rediskube_reconcile::maintenance::Task;
use rediskube_reconcile::plan::Snapshot;
use tokio_util::sync::CancellationToken;

use super::driver::{Driver, MoveLog, Progress, Purpose, Verified};
use super::read::{Found, Reader};
use super::{ClusterId, Error, Lookup, Stop, Warning};
use crate::Scope;

/// The loop stops between steps. One that runs this long past the timeout is cut off.
const LAST_STEP_GRACE: Duration = Duration::from_secs(30);
/// For what may explain why an apply has stopped.
const LAST_OBSERVATION: Duration = Duration::from_secs(5);

/// One operation that changes a cluster, as its caller sees it.
pub struct Run<'a> {
    pub(super) scope: Scope<'a>,
    interrupt: &'a CancellationToken,
    progress: Progress<'a>,
    warnings: Mutex<Vec<Warning>>,
}

impl<'a> Run<'a> {
    /// On `interrupt` the operation stops where it stands, and releases the Lease.
    pub fn new(scope: Scope<'a>, interrupt: &'a CancellationToken) -> Self {
        Self {
            scope,
            interrupt,
            progress: &|_| {},
            warnings: Mutex::default(),
        }
    }

    /// `progress` hears of each step as it begins, and of what the loop waits for.
    pub fn reporting_to(self, progress: Progress<'a>) -> Self {
        Self { progress, ..self }
    }

    pub(super) fn report(&self, activity: &str) {
        (self.progress)(activity);
    }

    pub(super) async fn unless_interrupted<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.interrupt.run_until_cancelled(work).await
    }

    /// They hold whether or not the operation succeeded.
    pub fn into_warnings(self) -> Vec<Warning> {
        self.warnings
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn warn(&self, warning: Warning) {
        self.warnings
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push(warning);
    }
}

pub(super) struct Job<'a> {
    pub run: &'a Run<'a>,
    pub spec: &'a ClusterSpec,
    pub reader: Reader<'a>,
    lease: Lease,
    moves: MoveLog,
    verified: OnceLock<Verified>,
}

/// What one run of the loop aims at, and what bounds it.
pub(super) struct Goal<'a> {
    pub target: Record,
    pub cap: Disruption,
    pub timeout: &'a str,
    /// To explain a stop.
    pub cannot_move: Option<&'a Refusal>,
}

impl<'a> Job<'a> {
    pub fn new(run: &'a Run<'a>, spec: &'a ClusterSpec) -> Self {
        let reader = Reader::new(run.scope, &ClusterId::of(spec), Purpose::Apply);
        Self {
            run,
            spec,
            lease: Lease::new(&reader.cluster),
            reader,
            moves: MoveLog::default(),
            verified: OnceLock::new(),
        }
    }

    /// Others wait for its Lease. `patience` is how long it waits for theirs.
    pub fn for_backup(run: &'a Run<'a>, spec: &'a ClusterSpec, patience: Duration) -> Self {
        let job = Self::new(run, spec);
        Self {
            lease: Lease::for_backup(&job.reader.cluster, patience),
            ..job
        }
    }

    /// It stops when anyone but a backup wants the Lease.
    pub fn for_repair(run: &'a Run<'a>, spec: &'a ClusterSpec) -> Self {
        let job = Self::new(run, spec);
        Self {
            lease: Lease::for_repair(&job.reader.cluster),
            ..job
        }
    }

    /// Gives the loop what the record's restore is to load.
    pub fn loading(&self, verified: Verified) -> &Verified {
        self.verified.get_or_init(|| verified)
    }

    pub fn report(&self, activity: &str) {
        self.driver(None).report(activity);
    }

    pub async fn save(&self, record: &Record) -> Result<(), Error> {
        let saved = self.driver(None).save(record).await;
        saved.map_err(|error| self.stopped(Stop::Call(error)))
    }

    pub fn stopped(&self, cause: Stop) -> Error {
        Error::Stopped {
            cause,
            has_raised_node_timeout: self.moves.has_raised_node_timeout(),
        }
    }

    /// The work is boxed since it is too large to be moved about on the stack.
    pub async fn exclusively<T>(
        &self,
        work: Pin<Box<impl Future<Output = Result<T, Error>>>>,
    ) -> Result<T, Error> {
        let tell = |holder: &Holder| {
            self.run
                .report(&format!("waiting: {} holds the Lease", holder.identity))
        };
        let outcome = self
            .lease
            .hold(work, self.run.interrupt.cancelled(), tell)
            .await;
        let conflicts = self.moves.take_conflicts();
        if !conflicts.is_empty() {
            self.run.warn(Warning::Conflicts(conflicts));
        }
        // The pods that were started now hold their own seats.
        self.run.scope.forget_inventory().await;
        self.run
            .scope
            .batch
            .ledger
            .release(&self.spec.namespace, &self.spec.name);
        outcome.map_err(|error| self.stopped(Stop::Call(error.into())))?
    }

    pub async fn find(&self, lookup: Lookup<'_>) -> Result<Option<Found>, Error> {
        Box::pin(self.reader.find(lookup))
            .await
            .map_err(Error::Unreadable)
    }

    pub fn driver<'b>(&'b self, found: Option<&Found>) -> Driver<'b> {
        let Reader {
            records, observer, ..
        } = &self.reader;
        let original_logins = found.map(|it| it.original_logins.clone());
        Driver::new(
            observer,
            records,
            &self.lease,
            &self.moves,
            self.verified.get(),
            self.run.progress,
            original_logins.unwrap_or_default(),
        )
    }

    pub async fn converge(&self, found: Option<&Found>, goal: Goal<'_>) -> Result<Snapshot, Error> {
        self.run_loop(found, goal, None).await
    }

    /// Carries out `task` or, with none, brings the cluster to the goal's target.
    pub async fn run_loop(
        &self,
        found: Option<&Found>,
        goal: Goal<'_>,
        task: Option<&Task>,
    ) -> Result<Snapshot, Error> {
        let allowed = self.run.scope.check_pods(&goal.target).await;
        allowed.map_err(Error::CannotPlan)?;
        let (cap, timeout) = (goal.cap, parse_timeout(goal.timeout)?);
        let (driver, mut record) = (self.driver(found), goal.target);
        let looping = Box::pin(async {
            match task {
                Some(task) => maintain(&driver, &mut record, task, Limits { cap, timeout }).await,
                None => converge(&driver, &mut record, Limits { cap, timeout }).await,
            }
        });
        let outcome = tokio::time::timeout(timeout.saturating_add(LAST_STEP_GRACE), looping).await;
        let unresized = driver.take_unresized();
        if !unresized.is_empty() {
            self.run.warn(Warning::NotResized(unresized));
        }
        let cut_off = |_| {
            Err(Stopped::TimedOut {
                timeout,
                activity: self.lease.activity().clone(),
            })
        };
        match outcome.unwrap_or_else(cut_off) {
            Ok(observed) => {
                self.warn_of_incidents(&record, &observed);
                Ok(Snapshot {
                    record,
                    observed,
                    survey: None,
                })
            }
            Err(stopped) => {
                let last = tokio::time::timeout(LAST_OBSERVATION, driver.observe(&record));
                if let Ok(Ok((observed, _))) = last.await {
                    self.warn_of_incidents(&record, &observed);
                }
                let cannot_move = goal.cannot_move.cloned().map(Box::new);
                Err(self.stopped(Stop::Loop {
                    stopped,
                    cannot_move,
                }))
            }
        }
    }

    fn warn_of_incidents(&self, record: &Record, observed: &Observed) {
        let incidents = incidents(record, observed);
        if !incidents.is_empty() {
            self.run.warn(Warning::Incidents(incidents));
        }
    }
}

pub(super) fn parse_timeout(text: &str) -> Result<Duration, Error> {
    parse_duration(text).map_err(Error::InvalidTimeout)
}
