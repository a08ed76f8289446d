//! Runs one operation on a cluster, shows its progress, and stops it when it is no longer wanted.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use kube::runtime::events::EventType;
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::record::{Owner, Record};
use rediskube_reconcile::managed::Claim;
use rediskube_reconcile::plan::Prior;
use rediskube_reconcile::repair::Seats;
use rediskube_service::cluster::{self as service, ClusterId, Error, Run};
use tokio_util::sync::CancellationToken;

use super::kind::RedisCluster;
use crate::controller::api::conditions::{Note, State};
use crate::controller::pass::{Pass, Verdict};
use crate::controller::tending::LEASE_POLL;
use crate::controller::words;

const CHECK_EVERY: Duration = Duration::from_millis(250);
const REPORT_EVERY: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_secs(10);

/// What an object asks for.
pub struct Subject {
    pub id: ClusterId,
    pub owner: Owner,
    pub claim: Option<Claim>,
    /// A cluster whose manifest is faulty is still repaired.
    pub wanted: Result<ClusterSpec, State>,
}

pub enum Task<'a> {
    Create(&'a ClusterSpec),
    Update(Prior<'a>, &'a ClusterSpec),
    Repair(Prior<'a>, Seats),
    SetTermsOfDestroy(&'a ClusterSpec),
    Destroy(Prior<'a>),
    HandOver(&'a Record, &'a Owner),
}

pub struct Work<'a> {
    pub kind: Task<'a>,
    pub asker: &'a Owner,
    pub occasion: String,
    pub begun: Note,
    /// The reason of the event that tells of its success.
    pub ended: &'static str,
}

/// For an error that has changed nothing.
pub fn failed(subject: &Subject, error: Error) -> Verdict {
    match words::failure(&subject.id, error) {
        Some(state @ State::Retrying(_)) => Verdict::Report(state, Some(RETRY)),
        Some(state) => state.into(),
        None => Verdict::Again(LEASE_POLL),
    }
}

impl Task<'_> {
    async fn carry_out(&self, run: &Run<'_>) -> Result<(), Error> {
        match *self {
            Self::Create(spec) => Box::pin(service::create(run, spec)).await.map(drop),
            Self::Update(prior, spec) => Box::pin(service::update(run, prior, spec)).await.outcome,
            Self::Repair(prior, seats) => Box::pin(service::repair(run, prior, seats)).await,
            Self::SetTermsOfDestroy(spec) => {
                Box::pin(service::set_terms_of_destroy(run, spec)).await
            }
            Self::Destroy(prior) => Box::pin(service::destroy(run, prior)).await,
            Self::HandOver(seen, to) => Box::pin(service::hand_over(run, seen, to.clone())).await,
        }
    }
}

impl Work<'_> {
    /// Unless the same has failed too recently.
    pub async fn attempt(self, pass: &mut Pass<RedisCluster>, subject: &Subject) -> Verdict {
        if let Some(verdict) = pass.back_off(&self.occasion) {
            return verdict;
        }
        let outcome = self.run(pass, subject).await;
        let failure = outcome.err().and_then(|it| words::failure(&subject.id, it));
        pass.attempted(self.occasion, failure)
    }

    pub async fn run(&self, pass: &mut Pass<RedisCluster>, subject: &Subject) -> Result<(), Error> {
        let cx = pass.cx.clone();
        // A stall lasts through the attempts to end it, or it would come and go in every dashboard.
        let stall = pass.pace.last_failure(&self.occasion).cloned();
        let stall = stall.filter(|it| matches!(it, State::Stalled(_)));
        let shows_progress = stall.is_none();
        let state = stall.unwrap_or_else(|| State::Working(self.begun.clone()));
        let stored = pass.report(&words::for_manifest(state)).await;
        stored.map_err(|it| Error::Unreadable(it.into()))?;
        let begun = Note::new(
            self.begun.reason,
            words::in_manifest_terms(&self.begun.message),
        );
        pass.event(EventType::Normal, &begun).await;
        let (interrupt, activity) = (cx.stop.child_token(), Mutex::new(String::new()));
        let note = |now: &str| {
            if shows_progress {
                *activity.lock().unwrap_or_else(PoisonError::into_inner) = now.into();
            }
        };
        let run = Run::new(cx.scope(self.asker), &interrupt).reporting_to(&note);
        let outcome = tokio::select! {
            outcome = self.kind.carry_out(&run) => outcome,
            never = self.accompany(pass, &interrupt, &activity) => never,
        };
        crate::controller::metrics::operation(self.begun.reason, &outcome);
        for warning in run.into_warnings() {
            (pass.event(EventType::Warning, &words::warning(&subject.id, warning))).await;
        }
        if outcome.is_ok() {
            let ended = Note::new(self.ended, format!("{} has ended.", self.begun.reason));
            pass.event(EventType::Normal, &ended).await;
        }
        outcome
    }

    /// It never returns. A new manifest takes effect at once, so that a bad change can be turned back.
    async fn accompany(
        &self,
        pass: &mut Pass<RedisCluster>,
        interrupt: &CancellationToken,
        activity: &Mutex<String>,
    ) -> Result<(), Error> {
        let mut reported = Instant::now();
        let minds_nodes = matches!(
            self.kind,
            Task::Create(_) | Task::Update(..) | Task::Repair(..)
        );
        loop {
            tokio::time::sleep(CHECK_EVERY).await;
            let is_outage = minds_nodes && pass.cx.nodes.borrow().counts.are_mostly_down();
            if pass.is_outdated() || is_outage {
                interrupt.cancel();
            }
            let now = (activity.lock().unwrap_or_else(PoisonError::into_inner)).clone();
            if reported.elapsed() >= REPORT_EVERY && !now.is_empty() {
                // The change matters more than the report of it.
                let _ = pass.report(&State::working(self.begun.reason, now)).await;
                reported = Instant::now();
            }
        }
    }
}
