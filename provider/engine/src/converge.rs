//! The loop: observe, compute the next safe steps, execute, and repeat until none is left.
//!
//! It keeps nothing that matters between rounds, so dropping its future at any point is safe.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::StreamExt;
use rediskube_model::observed::Observed;
use rediskube_model::record::Record;
use rediskube_model::step::{Action, Disruption, Step};
use rediskube_reconcile::{Next, Obstacle, Revisions, disruption_of, next, parting_steps};

const PARALLEL_STEPS: usize = 32;
/// How long one call may keep failing, or one step keep being needed.
const PATIENCE: Duration = Duration::from_secs(90);
const MAX_REASONS: usize = 6;

/// One Redis cluster, real or simulated.
pub trait Cluster {
    fn observe(&self, record: &Record) -> impl Future<Output = Result<Observed, Fault>>;
    fn execute(
        &self,
        record: &Record,
        observed: &Observed,
        step: &Step,
    ) -> impl Future<Output = Result<(), Fault>>;
    fn save(&self, record: &Record) -> impl Future<Output = Result<(), Fault>>;
    /// Says what the loop is doing, for anyone who watches.
    fn report(&self, activity: &str);
    /// The time since any fixed moment.
    fn now(&self) -> Duration;
    /// Lets a moment pass before the next look.
    fn pause(&self) -> impl Future<Output = ()>;
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("{0}")]
    Passing(String),
    /// Trying again would give the same answer.
    #[error("{0}")]
    Final(String),
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub cap: Disruption,
    pub timeout: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Stopped {
    #[error("{0}")]
    Blocked(String),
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
    let outcome = run_rounds(cluster, record, limits).await;
    let is_resharding = record.rebalance.is_some() || !record.moving.is_empty();
    if outcome.is_err()
        && is_resharding
        && let Ok(observed) = cluster.observe(record).await
    {
        for step in parting_steps(record, &observed) {
            // What stays undone is drift, and the cause of the stop matters more.
            let _ = cluster.execute(record, &observed, &step).await;
        }
    }
    outcome
}

async fn run_rounds(
    cluster: &impl Cluster,
    record: &mut Record,
    limits: Limits,
) -> Result<Observed, Stopped> {
    let started = cluster.now();
    let mut run = Run {
        cluster,
        limits,
        revisions: Revisions::default(),
        is_stored: false,
        clocks: Clocks::default(),
        last_steps: Vec::new(),
        resorted_for: BTreeSet::new(),
    };
    loop {
        let obstacles = match run.round(record).await? {
            Round::Done(observed) => return Ok(observed),
            Round::Progress => Vec::new(),
            Round::Stuck(obstacles) => obstacles,
        };
        let overdue = run.clocks.overdue(&obstacles, cluster.now());
        // A last resort may remove the other obstacles too, so each gets one try.
        let is_untried =
            |it: &Obstacle| it.last_resort.is_some() && !run.resorted_for.contains(&it.key);
        if overdue.iter().any(|it| it.last_resort.is_none()) && !obstacles.iter().any(is_untried) {
            let others = obstacles
                .iter()
                .filter(|obstacle| obstacle.patience.is_some() && !overdue.contains(obstacle));
            return Err(Stopped::Blocked(reasons(
                overdue.iter().copied().chain(others),
            )));
        }
        if cluster.now().saturating_sub(started) > limits.timeout {
            let activity = if obstacles.is_empty() {
                describe(&run.last_steps, record)
            } else {
                reasons(obstacles.iter())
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
    Done(Observed),
    Progress,
    Stuck(Vec<Obstacle>),
}

struct Run<'a, C> {
    cluster: &'a C,
    limits: Limits,
    revisions: Revisions,
    is_stored: bool,
    clocks: Clocks,
    last_steps: Vec<Step>,
    /// The keys of the obstacles whose last resort has been tried.
    resorted_for: BTreeSet<String>,
}

impl<C: Cluster> Run<'_, C> {
    async fn round(&mut self, record: &mut Record) -> Result<Round, Stopped> {
        if !self.is_stored {
            let saved = self.cluster.save(record).await;
            self.is_stored = saved.is_ok();
            return outcome("store the record", saved);
        }
        let observed = match self.cluster.observe(record).await {
            Ok(observed) => observed,
            Err(fault) => return outcome("read the cluster", Err(fault)),
        };
        match next(record, &self.revisions, &observed, self.limits.cap) {
            Next::Steps(steps) => self.execute(record, &observed, steps).await,
            Next::Save(amended) => self.store(record, *amended).await,
            Next::Wait(obstacles) => {
                let due = obstacles
                    .iter()
                    .filter(|obstacle| self.clocks.is_overdue(obstacle, self.cluster.now()));
                let (keys, resorts): (Vec<String>, Vec<Step>) = due
                    .filter_map(|it| Some((it.key.clone(), it.last_resort.clone()?)))
                    .unzip();
                self.resorted_for.extend(keys);
                if !resorts.is_empty() {
                    return self.execute(record, &observed, resorts).await;
                }
                self.cluster.report(&format!(
                    "waiting: {}",
                    obstacles.first().map_or("", |first| &first.reason)
                ));
                Ok(Round::Stuck(obstacles))
            }
            Next::Done => {
                let finished = Record {
                    settled: Some(record.target.clone()),
                    finished: true,
                    stale_pods: BTreeMap::new(),
                    ..record.clone()
                };
                Ok(match self.store(record, finished).await? {
                    Round::Progress => Round::Done(observed),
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
        record: &Record,
        observed: &Observed,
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
        let runs: Vec<_> = steps
            .iter()
            .map(|step| async move { (step, cluster.execute(record, observed, step).await) })
            .collect();
        let results: Vec<_> = futures::stream::iter(runs)
            .buffer_unordered(PARALLEL_STEPS)
            .collect()
            .await;
        let mut obstacles = Vec::new();
        for (step, result) in results {
            if let Round::Stuck(more) = outcome(&step.describe(record), result)? {
                obstacles.extend(more);
            }
        }
        // A move that succeeds has moved keys, though the same slots may need it again.
        let is_move = |step: &Step| matches!(step, Step::On(_, Action::Move { .. }));
        if obstacles.is_empty() && steps == self.last_steps && !steps.iter().any(is_move) {
            obstacles.push(lasting(format!("\"{activity}\" has no effect"), activity));
        }
        self.last_steps = steps;
        Ok(if obstacles.is_empty() {
            Round::Progress
        } else {
            Round::Stuck(obstacles)
        })
    }
}

fn outcome(activity: &str, result: Result<(), Fault>) -> Result<Round, Stopped> {
    match result {
        Ok(()) => Ok(Round::Progress),
        Err(Fault::Final(cause)) => Err(Stopped::Blocked(format!("cannot {activity}: {cause}"))),
        Err(Fault::Passing(cause)) => {
            tracing::debug!("cannot {activity} yet: {cause}");
            Ok(Round::Stuck(vec![lasting(
                format!("cannot {activity}: {cause}"),
                activity.to_owned(),
            )]))
        }
    }
}

fn lasting(reason: String, key: String) -> Obstacle {
    Obstacle {
        key,
        reason,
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

fn reasons<'a>(obstacles: impl Iterator<Item = &'a Obstacle>) -> String {
    obstacles
        .take(MAX_REASONS)
        .map(|obstacle| obstacle.reason.as_str())
        .collect::<Vec<_>>()
        .join("\n\n")
}

/// Since when each obstacle has stood without a break.
#[derive(Default)]
struct Clocks(BTreeMap<String, Duration>);

impl Clocks {
    fn is_overdue(&self, obstacle: &Obstacle, now: Duration) -> bool {
        let lasted = self
            .0
            .get(&obstacle.key)
            .map(|since| now.saturating_sub(*since));
        lasted
            .zip(obstacle.patience)
            .is_some_and(|(lasted, patience)| lasted >= patience)
    }

    fn overdue<'a>(&mut self, obstacles: &'a [Obstacle], now: Duration) -> Vec<&'a Obstacle> {
        let since = |obstacle: &Obstacle| {
            (
                obstacle.key.clone(),
                self.0.get(&obstacle.key).copied().unwrap_or(now),
            )
        };
        self.0 = obstacles.iter().map(since).collect();
        obstacles
            .iter()
            .filter(|obstacle| self.is_overdue(obstacle, now))
            .collect()
    }
}
