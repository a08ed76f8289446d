//! The real side of the loops: it observes and executes through Kubernetes and Redis, and decides nothing.

mod certificate_wait;
mod cut;
mod error;
mod execute;
mod failover;
mod links;
mod logins;
mod moves;
mod observe;
mod restore;
mod router;
mod slot_sizes;
mod syncs;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rediskube_engine::{Cluster, Objects};
use rediskube_kubernetes::api::Kind;
use rediskube_kubernetes::cluster::destroy;
use rediskube_kubernetes::cluster::lease::Lease;
use rediskube_kubernetes::cluster::records::RecordStore;
use rediskube_model::leftovers::Leftover;
use rediskube_model::observed::Observed;
use rediskube_model::record::Record;
use rediskube_model::step::Step;
use rediskube_reconcile::Cause;
use rediskube_takeover as takeover;

pub use cut::Cut;
pub use error::CallError;
use execute::Executor;
pub use links::Purpose;
pub use logins::Logins;
pub use moves::MoveLog;
pub use observe::{Access, Observer};
pub use restore::Verified;

const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

pub type Progress<'a> = &'a (dyn Fn(&str) + Sync);

/// Serves one run of a loop, under the Lease.
pub struct Driver<'a> {
    observer: &'a Observer,
    records: &'a RecordStore,
    lease: &'a Lease,
    moves: &'a MoveLog,
    verified: Option<&'a Verified>,
    progress: Progress<'a>,
    original_logins: takeover::Logins,
    started: Instant,
    pace: Mutex<Pace>,
    unresized: Mutex<Vec<Cause>>,
}

struct Pace {
    last_step: Instant,
    last_observation_took: Duration,
}

impl<'a> Driver<'a> {
    pub fn new(
        observer: &'a Observer,
        records: &'a RecordStore,
        lease: &'a Lease,
        moves: &'a MoveLog,
        verified: Option<&'a Verified>,
        progress: Progress<'a>,
        original_logins: takeover::Logins,
    ) -> Self {
        let started = Instant::now();
        let pace = Mutex::new(Pace {
            last_step: started,
            last_observation_took: Duration::ZERO,
        });
        Self {
            observer,
            records,
            lease,
            moves,
            verified,
            progress,
            original_logins,
            started,
            pace,
            unresized: Mutex::default(),
        }
    }

    /// Why members could not be resized in place.
    pub fn take_unresized(&self) -> Vec<Cause> {
        std::mem::take(&mut lock(&self.unresized))
    }

    async fn timed<T>(&self, observation: impl Future<Output = T>) -> T {
        let begun = Instant::now();
        let seen = observation.await;
        lock(&self.pace).last_observation_took = begun.elapsed();
        seen
    }
}

/// Each change under these locks is one assignment, so a panic elsewhere leaves the value whole.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Cluster for Driver<'_> {
    type Error = CallError;
    type Access = Access;

    async fn observe(&self, record: &Record) -> Result<(Observed, Access), CallError> {
        self.timed(self.observer.observe(record, &self.original_logins))
            .await
    }

    async fn execute(
        &self,
        record: &Record,
        observed: &Observed,
        access: &Access,
        step: &Step,
    ) -> Result<(), CallError> {
        self.observer.forget_shared();
        lock(&self.pace).last_step = Instant::now();
        let executor = Executor {
            cluster: &self.observer.cluster,
            record,
            observed,
            access,
            moves: self.moves,
            verified: self.verified,
            report: &|activity| self.report(activity),
        };
        Box::pin(executor.execute(step)).await
    }

    async fn save(&self, record: &Record) -> Result<(), CallError> {
        self.observer.forget_shared();
        Ok(self.records.write(record, self.lease).await?)
    }

    fn report(&self, activity: &str) {
        let (cluster, mut shown) = (&self.observer.cluster, self.lease.activity());
        if *shown != activity {
            tracing::info!("{}/{}: {activity}", cluster.api.namespace(), cluster.name);
            *shown = activity.to_owned();
            // The Lease's renewal reads this, and must not wait for a slow terminal.
            drop(shown);
            (self.progress)(activity);
        }
    }

    fn report_unresized(&self, cause: &Cause) {
        lock(&self.unresized).push(cause.clone());
    }

    fn now(&self) -> Duration {
        self.started.elapsed()
    }

    async fn pause(&self) {
        let pause = {
            let pace = lock(&self.pace);
            // What has taken long is seldom over in a moment, and a slow observation tells of a busy server.
            (pace.last_step.elapsed() / 16).max(pace.last_observation_took * 2)
        };
        tokio::time::sleep(pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
    }
}

impl Objects for Driver<'_> {
    type Kind = Kind;
    type Error = CallError;

    async fn leftovers(&self) -> Result<Vec<Leftover<Kind>>, CallError> {
        self.report("destroy");
        let listed = destroy::leftovers(&self.observer.cluster, self.records);
        Ok(self.timed(listed).await?)
    }

    async fn delete(&self, object: &Leftover<Kind>) -> Result<(), CallError> {
        Ok(destroy::delete(&self.observer.cluster, object).await?)
    }

    async fn pause(&self) {
        Cluster::pause(self).await;
    }
}
