//! The loop: observe, compute the next safe steps, execute, and repeat until none is left.
//!
//! It keeps nothing that matters between rounds, so dropping its future at any point is safe.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::StreamExt;
use rediskube_model::observed::Observed;
use rediskube_model::record::Record;
use rediskube_model::step::{Action, Disruption, Step};
use rediskube_reconcile::maintenance::{self, Task};
use rediskube_reconcile::{
    Cause, Next, Obstacle, Revisions, disruption_of, next, parting_steps, restart_instead, restore,
};

use crate::error::CallError;

const PARALLEL_STEPS: usize = 32;
/// How long one call may keep failing, or one step keep being needed.
const PATIENCE: Duration = Duration::from_secs(90);
const MAX_REASONS: usize = 6;

/// One Redis cluster, real or simulated.
pub trait Cluster {
    type Error: CallError;
    /// What steps need of an observation and decisions must not see, such as connections and passwords.
    type Access;

    fn observe(
        &self,
        record: &Record,
    ) -> impl Future<Output = Result<(Observed, Self::Access), Self::Error>>;
    fn execute(
        &self,
        record: &Record,
        observed: &Observed,
        access: &Self::Access,
        step: &Step,
    ) -> impl Future<Output = Result<(), Self::Error>>;
    fn save(&self, record: &Record) -> impl Future<Output = Result<(), Self::Error>>;
    /// Says what the loop is doing, for anyone who watches.
    fn report(&self, activity: &str);
    /// Says why a member that was to be resized in place needs a restart.
    fn report_unresized(&self, cause: &Cause);
    /// The time since any fixed moment.
    fn now(&self) -> Duration;
    /// Lets a moment pass before the next look.
    fn pause(&self) -> impl Future<Output = ()>;
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub cap: Disruption,
    pub timeout: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Stopped {
    /// The causes that have lasted too long come first.
    #[error("{}", reasons(.0))]
    Blocked(Vec<Cause>),
    #[error("the timeout of {}s has passed. Last: {activity}", timeout.as_secs())]
    TimedOut { timeout: Duration, activity: String },
    #[error(
        "the next step, \"{step}\", goes beyond the reviewed plan, whose disruption is \"{cap}\". \
         The cluster has changed since then: plan again"
    )]
    BeyondPlan { step: String, cap: Disruption },
}

/// Stores `record`, brings the cluster to it, and stores it as finished.
pub async fn converge(
    cluster: &impl Cluster,
    record: &mut Record,
    limits: Limits,
) -> Result<Observed, Stopped> {
    let mut run = Run::new(cluster, None, limits);
    let outcome = run_rounds(&mut run, record).await;
    let is_resharding = record.rebalance.is_some() || !record.moving.is_empty();
    if outcome.is_err()
        && (is_resharding || run.has_resized)
        && let Ok((observed, access)) = cluster.observe(record).await
    {
        for step in parting_steps(record, &observed) {
            // What stays undone is drift, and the cause of the stop matters more.
            let _ = cluster.execute(record, &observed, &access, &step).await;
        }
    }
    outcome
}

/// Carries out a task on the cluster of `record`. Only a restore stores that, to note how far it is.
pub async fn maintain(
    cluster: &impl Cluster,
    record: &mut Record,
    task: &Task,
    limits: Limits,
) -> Result<Observed, Stopped> {
    let mut run = Run::new(cluster, Some(task), limits);
    run_rounds(&mut run, record).await
}

async fn run_rounds(
    run: &mut Run<'_, impl Cluster>,
    record: &mut Record,
) -> Result<Observed, Stopped> {
    let (cluster, limits) = (run.cluster, run.limits);
    let started = cluster.now();
    loop {
        let obstacles = match run.round(record).await? {
            Round::Done(observed) => return Ok(*observed),
            Round::Progress => Vec::new(),
            Round::Stuck(obstacles) => obstacles,
        };
        let overdue = run.clocks.overdue(&obstacles, cluster.now());
        // A last resort may remove the other obstacles too, so each gets one try.
        let is_untried =
            |it: &Obstacle| it.last_resort.is_some() && !run.resorted_for.contains(&it.key());
        if overdue.iter().any(|it| it.last_resort.is_none()) && !obstacles.iter().any(is_untried) {
            let others = obstacles
                .iter()
                .filter(|obstacle| obstacle.patience.is_some() && !overdue.contains(obstacle));
            let causes = overdue.iter().copied().chain(others);
            return Err(Stopped::Blocked(
                causes.map(|it| it.cause.clone()).collect(),
            ));
        }
        if cluster.now().saturating_sub(started) > limits.timeout {
            let activity = if obstacles.is_empty() {
                describe(&run.last_steps, record)
            } else {
                reasons(&obstacles)
            };
            return Err(Stopped::TimedOut {
                timeout: limits.timeout,
                activity,
            });
        }
        if !obstacles.is_empty() {
            cluster.pause().await;
        }
    }
}

enum Round {
    Done(Box<Observed>),
    Progress,
    Stuck(Vec<Obstacle>),
}

struct Run<'a, C> {
    cluster: &'a C,
    task: Option<&'a Task>,
    limits: Limits,
    revisions: Revisions,
    is_stored: bool,
    has_resized: bool,
    clocks: Clocks,
    last_steps: Vec<Step>,
    /// The keys of the obstacles whose last resort has been tried.
    resorted_for: BTreeSet<String>,
}

impl<'a, C: Cluster> Run<'a, C> {
    fn new(cluster: &'a C, task: Option<&'a Task>, limits: Limits) -> Self {
        Self {
            cluster,
            task,
            limits,
            revisions: Revisions::default(),
            is_stored: task.is_some(),
            has_resized: false,
            clocks: Clocks::default(),
            last_steps: Vec::new(),
            resorted_for: BTreeSet::new(),
        }
    }

    async fn round(&mut self, record: &mut Record) -> Result<Round, Stopped> {
        if !self.is_stored {
            let saved = self.cluster.save(record).await;
            self.is_stored = saved.is_ok();
            return outcome("store the record", saved);
        }
        let (observed, access) = match self.cluster.observe(record).await {
            Ok(seen) => seen,
            Err(error) => return outcome("read the cluster", Err(error)),
        };
        let next = match self.task {
            Some(task) => maintenance::next(task, record, &self.revisions, &observed),
            None => next(record, &self.revisions, &observed, self.limits.cap),
        };
        match next {
            Next::Steps(steps) => self.execute(record, &observed, &access, steps).await,
            Next::Save(amended) => self.store(record, *amended).await,
            Next::Wait(obstacles) => {
                let due = obstacles
                    .iter()
                    .filter(|obstacle| self.clocks.is_overdue(obstacle, self.cluster.now()));
                let (keys, resorts): (Vec<String>, Vec<Step>) = due
                    .inspect(|it| {
                        if matches!(it.last_resort, Some(Step::On(_, Action::AbandonResize))) {
                            self.cluster.report_unresized(&it.cause);
                        }
                    })
                    .filter_map(|it| Some((it.key(), it.last_resort.clone()?)))
                    .unzip();
                self.resorted_for.extend(keys);
                if !resorts.is_empty() {
                    return self.execute(record, &observed, &access, resorts).await;
                }
                let first = obstacles.first().map(Obstacle::to_string);
                self.cluster
                    .report(&format!("waiting: {}", first.unwrap_or_default()));
                Ok(Round::Stuck(obstacles))
            }
            Next::Done if self.task.is_some() => Ok(Round::Done(observed.into())),
            Next::Done => {
                let finished = Record {
                    settled: Some(record.target.clone()),
                    finished: true,
                    stale_pods: BTreeMap::new(),
                    scouts: BTreeSet::new(),
                    // A role that cannot see the CronJob cannot have removed it either.
                    had_schedule: record.had_schedule && observed.is_schedule_closed,
                    ..record.clone()
                };
                Ok(match self.store(record, finished).await? {
                    Round::Progress => Round::Done(observed.into()),
                    other => other,
                })
            }
        }
    }

    async fn store(&mut self, record: &mut Record, amended: Record) -> Result<Round, Stopped> {
        let saved = self.cluster.save(&amended).await;
        if saved.is_ok() {
            *record = amended;
        }
        outcome("store the record", saved)
    }

    async fn execute(
        &mut self,
        record: &mut Record,
        observed: &Observed,
        access: &C::Access,
        steps: Vec<Step>,
    ) -> Result<Round, Stopped> {
        let (cluster, cap) = (self.cluster, self.limits.cap);
        if let Some(step) = steps
            .iter()
            .find(|step| disruption_of(step, observed) > cap)
        {
            return Err(Stopped::BeyondPlan {
                step: step.describe(record),
                cap,
            });
        }
        let activity = describe(&steps, record);
        cluster.report(&activity);
        self.has_resized |= (steps.iter()).any(|it| matches!(it, Step::On(_, Action::Resize(_))));
        let decided_on = &*record;
        let runs: Vec<_> = steps
            .iter()
            .map(|step| async move {
                (
                    step,
                    cluster.execute(decided_on, observed, access, step).await,
                )
            })
            .collect();
        let results = if steps.iter().any(is_promotion) {
            in_turn(runs).await
        } else {
            let runs = futures::stream::iter(runs);
            runs.buffer_unordered(PARALLEL_STEPS).collect().await
        };
        let mut obstacles = Vec::new();
        for (step, result) in results {
            if let Round::Stuck(more) = self.conclude(record, observed, step, result).await? {
                obstacles.extend(more);
            }
        }
        // A move that succeeds has moved keys, though the same slots may need it again.
        let is_move = |step: &Step| matches!(step, Step::On(_, Action::Move { .. }));
        if obstacles.is_empty() && steps == self.last_steps && !steps.iter().any(is_move) {
            obstacles.push(lasting(Cause::NoEffect { activity }));
        }
        self.last_steps = steps;
        Ok(if obstacles.is_empty() {
            Round::Progress
        } else {
            Round::Stuck(obstacles)
        })
    }

    /// A resize that is refused or given up does not stop the loop, since a restart does as well.
    async fn conclude(
        &mut self,
        record: &mut Record,
        observed: &Observed,
        step: &Step,
        result: Result<(), C::Error>,
    ) -> Result<Round, Stopped> {
        if let Some(amended) = restore::after(record, step).filter(|_| result.is_ok()) {
            return self.store(record, amended).await;
        }
        let activity = step.describe(record);
        let may_pass = result.as_ref().is_err_and(CallError::is_transient);
        match restart_instead(record, observed, step, result.is_err()).filter(|_| !may_pass) {
            Some(amended) => {
                if let Err(error) = result {
                    let error = error.to_string();
                    self.cluster
                        .report_unresized(&Cause::CallFailed { activity, error });
                }
                self.store(record, amended).await
            }
            None => outcome(&activity, result),
        }
    }
}

/// A voter has one vote in each epoch, so elections that overlap can all fail.
fn is_promotion(step: &Step) -> bool {
    matches!(step, Step::On(_, Action::Promote(_)))
}

/// Stops at the first failure, after which the observation is out of date.
async fn in_turn<S, E>(
    runs: Vec<impl Future<Output = (S, Result<(), E>)>>,
) -> Vec<(S, Result<(), E>)> {
    let mut results = Vec::new();
    for run in runs {
        results.push(run.await);
        if results.last().is_some_and(|(_, result)| result.is_err()) {
            break;
        }
    }
    results
}

fn outcome(activity: &str, result: Result<(), impl CallError>) -> Result<Round, Stopped> {
    let Err(error) = result else {
        return Ok(Round::Progress);
    };
    let cause = Cause::CallFailed {
        activity: activity.to_owned(),
        error: error.to_string(),
    };
    if !error.is_transient() {
        return Err(Stopped::Blocked(vec![cause]));
    }
    tracing::debug!("cannot {activity} yet: {error}");
    Ok(Round::Stuck(vec![lasting(cause)]))
}

fn lasting(cause: Cause) -> Obstacle {
    Obstacle {
        cause,
        patience: Some(PATIENCE),
        last_resort: None,
    }
}

fn describe(steps: &[Step], record: &Record) -> String {
    let shown: Vec<String> = steps
        .iter()
        .take(3)
        .map(|step| step.describe(record))
        .collect();
    let more = if steps.len() > shown.len() {
        format!(", and {} more", steps.len() - shown.len())
    } else {
        String::new()
    };
    shown.join(", ") + &more
}

fn reasons(causes: &[impl ToString]) -> String {
    let shown = causes.iter().take(MAX_REASONS).map(ToString::to_string);
    shown.collect::<Vec<_>>().join("\n\n")
}

/// Since when each obstacle has stood without a break.
#[derive(Default)]
struct Clocks(BTreeMap<String, Duration>);

impl Clocks {
    fn is_overdue(&self, obstacle: &Obstacle, now: Duration) -> bool {
        let lasted = self
            .0
            .get(&obstacle.key())
            .map(|since| now.saturating_sub(*since));
        lasted
            .zip(obstacle.patience)
            .is_some_and(|(lasted, patience)| lasted >= patience)
    }

    fn overdue<'a>(&mut self, obstacles: &'a [Obstacle], now: Duration) -> Vec<&'a Obstacle> {
        let since = |obstacle: &Obstacle| {
            let key = obstacle.key();
            let since = self.0.get(&key).copied().unwrap_or(now);
            (key, since)
        };
        self.0 = obstacles.iter().map(since).collect();
        obstacles
            .iter()
            .filter(|obstacle| self.is_overdue(obstacle, now))
            .collect()
    }
}
