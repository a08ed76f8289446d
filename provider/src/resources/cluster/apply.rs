//! Create, update and delete: each takes the Lease, and the first two then run the one loop.

use std::pin::Pin;
use std::time::Duration;

use rediskube_engine::{Cluster as _, Fault, Limits, Stopped, converge};
use rediskube_model::cluster::{ClusterSpec, parse_duration};
use rediskube_model::observed::Observed;
use rediskube_model::record::Record;
use rediskube_model::step::Disruption;
use rediskube_model::takeover::Takeover;
use rediskube_reconcile::takeover::turned_back;
use rediskube_reconcile::{Finding, findings, incidents};
use rediskube_runtime::deployment::Deployment;

use super::live::{Live, Lookup, as_stored};
use super::outputs::Outputs;
use super::proposal::Proposal;
use super::{Cluster, conflicts, takeover};
use crate::resources::{NAME_IS_TAKEN, changed_since_plan};
use crate::typed::{Context, Diagnostic, OrFail, Resource, Result, State};

const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// The loop stops between steps. One that runs this long past the timeout is cut off.
const LAST_STEP_GRACE: Duration = Duration::from_secs(30);
/// For what may explain why an apply has stopped.
const LAST_LOOK: Duration = Duration::from_secs(5);
const RAISED_TIMEOUT: &str = "\n\ncluster-node-timeout was raised for the move of a large key. \
    If the next plan shows it as drift, a failover takes ten minutes until you apply again.";

struct Job<'a> {
    cx: &'a Context,
    spec: &'a ClusterSpec,
    deployment: Deployment,
    /// The summary of any error.
    cannot: String,
    /// What to do about an error once something may have changed.
    advice: String,
}

impl<'a> Job<'a> {
    fn new(cx: &'a Context, spec: &'a ClusterSpec, verb: &str, advice: String) -> Result<Self> {
        let id = Cluster::identity(spec);
        Ok(Self {
            cx,
            spec,
            deployment: id.deployment(cx.connection()?),
            cannot: format!("Cannot {verb} {id}"),
            advice,
        })
    }

    fn stopped(&self, cause: impl std::fmt::Display) -> Diagnostic {
        let note = match self.deployment.has_raised_node_timeout() {
            true => RAISED_TIMEOUT,
            false => "",
        };
        Diagnostic::error(&self.cannot, format!("{cause}\n\n{}{note}", self.advice))
    }

    /// The work is boxed since it is too large to be moved about on the stack.
    async fn exclusively<T>(&self, work: Pin<Box<impl Future<Output = Result<T>>>>) -> Result<T> {
        let outcome = self
            .deployment
            .exclusively(work, self.cx.cancel().cancelled())
            .await;
        let conflicts = self.deployment.take_conflicts();
        for warning in conflicts::warnings(&Cluster::identity(self.spec), &conflicts) {
            self.cx.warn(warning);
        }
        // The pods that were started now hold their own seats.
        self.cx.session.inventory.refresh().await;
        self.cx
            .session
            .ledger
            .release(&self.spec.namespace, &self.spec.name);
        outcome.map_err(|fault| self.stopped(fault))?
    }

    async fn read(&self, lookup: Lookup<'_>) -> Result<Option<Live>> {
        Live::read(self.cx.connection()?, &self.deployment, lookup)
            .await
            .or_fail(&self.cannot)
    }

    async fn propose(&self, live: Option<&Live>, cap: Disruption) -> Result<Proposal> {
        self.cx.session.inventory.refresh().await;
        let proposal = Proposal::make(self.cx, &self.deployment, self.spec, live, cap).await?;
        proposal.check(live)?;
        if !proposal.holds.is_empty() {
            let detail = format!("Nothing was changed.\n\n{}", proposal.holds.join("\n\n"));
            return Err(Diagnostic::error(&self.cannot, detail)
                .at(["takeover"])
                .into());
        }
        if let Some(live) = live {
            self.deployment
                .nudge(&live.observed)
                .await
                .or_fail(&self.cannot)?;
        }
        Ok(proposal)
    }

    async fn converge(&self, proposal: &Proposal, cap: Disruption, timeout: &str) -> Result<Live> {
        let limits = Limits {
            cap,
            timeout: parse_duration(timeout).or_fail(&self.cannot)?,
        };
        let mut record = proposal.record.clone();
        let outcome = tokio::time::timeout(
            limits.timeout.saturating_add(LAST_STEP_GRACE),
            converge(&self.deployment, &mut record, limits),
        );
        let cut_off = |_| {
            Err(Stopped::TimedOut {
                timeout: limits.timeout,
                activity: self.deployment.activity(),
            })
        };
        match outcome.await.unwrap_or_else(cut_off) {
            Ok(observed) => {
                self.warn_of_incidents(&record, &observed);
                Ok(Live {
                    record,
                    observed,
                    survey: None,
                })
            }
            Err(stopped) => {
                let look = tokio::time::timeout(LAST_LOOK, self.deployment.observe(&record));
                if let Ok(Ok(observed)) = look.await {
                    self.warn_of_incidents(&record, &observed);
                }
                Err(self
                    .stopped(format!("{stopped}{}", why_unmoved(proposal)))
                    .into())
            }
        }
    }

    fn warn_of_incidents(&self, record: &Record, observed: &Observed) {
        let incidents = incidents(record, observed);
        if !incidents.is_empty() {
            self.cx.warn(Diagnostic::warning(
                format!("{} has had trouble", Cluster::identity(self.spec)),
                format!("  - {}", incidents.join("\n  - ")),
            ));
        }
    }

    /// Deletes every object of ours.
    async fn destroy(&self, keep_volumes: bool) -> Result<()> {
        let limit = &self.spec.timeouts.delete;
        let destroy = async {
            loop {
                match self.deployment.destroy(keep_volumes).await {
                    Err(Fault::Passing(_)) => tokio::time::sleep(RETRY_PAUSE).await,
                    outcome => return outcome,
                }
            }
        };
        match tokio::time::timeout(parse_duration(limit).or_fail(&self.cannot)?, destroy).await {
            Ok(outcome) => outcome.map_err(|fault| self.stopped(fault).into()),
            Err(_) => Err(self
                .stopped(format!("It was not gone after {limit}."))
                .into()),
        }
    }

    /// Leaves a foreign workload as it was before our members joined it.
    async fn turn_back(&self, live: &Live) -> Result<()> {
        let spec = ClusterSpec {
            takeover: Takeover::Observe,
            ..self.spec.clone()
        };
        takeover::check_stage(&live.record, &spec)?;
        let proposal = Proposal::plain(turned_back(&live.record, &spec));
        self.converge(&proposal, Disruption::Move, &spec.timeouts.delete)
            .await?;
        self.destroy(false).await
    }

    async fn observe(&self) -> Result<Outputs> {
        let live = self
            .read(Lookup::foreign(self.spec))
            .await?
            .ok_or_else(|| self.gone())?;
        takeover::check_answers(&live)?;
        Ok(Outputs::of(
            self.spec,
            &live,
            findings(&live.record, &live.observed),
        ))
    }

    fn gone(&self) -> Diagnostic {
        Diagnostic::error(
            &self.cannot,
            "It has been deleted since the plan. Plan again.",
        )
    }
}

fn why_unmoved(proposal: &Proposal) -> String {
    proposal
        .refusal
        .as_ref()
        .map(|refusal| format!("\n\nNo member can be moved: {refusal}"))
        .unwrap_or_default()
}

pub async fn create(cx: &Context, spec: &ClusterSpec) -> Result<Outputs> {
    let id = Cluster::identity(spec);
    let advice =
        format!("Apply again to go on from here or, to clean up, import {id} and destroy it.");
    let job = Job::new(cx, spec, "create", advice)?;
    job.exclusively(Box::pin(async {
        let live = job.read(Lookup::own(spec)).await?;
        if live.is_none() {
            takeover::check_no_namesake(&job.deployment, &id).await?;
        }
        let cause = match live.as_ref().map(|live| &live.record) {
            Some(record) if record.settled.is_some() && !record.is_salvaged => {
                Some("It exists already.".to_owned())
            }
            Some(record) if record.spec().mode != spec.mode => {
                Some("An unfinished cluster of this name has another mode.".to_owned())
            }
            _ => None,
        };
        if let Some(cause) = cause {
            return Err(Diagnostic::error(
                &job.cannot,
                format!(
                    "{cause} To manage it here, import it with the id \"{id}\". {NAME_IS_TAKEN}"
                ),
            )
            .into());
        }
        let proposal = job.propose(live.as_ref(), Disruption::Move).await?;
        let live = job
            .converge(&proposal, Disruption::Move, &spec.timeouts.create)
            .await?;
        Ok(Outputs::of(
            spec,
            &live,
            findings(&live.record, &live.observed),
        ))
    }))
    .await
}

pub async fn update(
    cx: &Context,
    cap: Disruption,
    state: &mut State<Cluster>,
    spec: &ClusterSpec,
) -> Result<()> {
    let advice = "Apply again to go on from here, or apply the earlier configuration to turn back. \
                  A plan of that says whether it is still possible.";
    let job = Job::new(cx, spec, "update", advice.into())?;
    if takeover::only_observes(state, spec) {
        state.outputs = Box::pin(job.observe()).await?;
        return Ok(());
    }
    job.exclusively(Box::pin(async {
        let live = job
            .read(Lookup::of(state, spec))
            .await?
            .ok_or_else(|| job.gone())?;
        if live.has_other_arguments_than(&[&state.args, spec]) {
            return Err(changed_since_plan(&job.cannot).into());
        }
        if live.record.awaits_handover() && spec.takeover == Takeover::Observe {
            Box::pin(job.turn_back(&live)).await?;
            state.outputs = Box::pin(job.observe()).await?;
            return Ok(());
        }
        let proposal = job.propose(Some(&live), cap).await?;
        // This is what the state keeps if the apply gets no further.
        let unfinished = findings(&proposal.record, &live.observed);
        state.outputs = Outputs::of(&state.args, &live, unfinished);

        let live = job.converge(&proposal, cap, &spec.timeouts.update).await?;
        let farewell = takeover::farewell(&proposal.record);
        if !farewell.is_empty() {
            cx.warn(Diagnostic::warning(
                format!("{} has been taken over", Cluster::identity(spec)),
                farewell.join("\n\n"),
            ));
        }
        cx.session.inventory.refresh().await;
        let left = live.findings(cx.connection()?, &cx.session.inventory).await;
        let left: Vec<Finding> = left.unwrap_or_else(|_| findings(&live.record, &live.observed));
        let is_repair = state.args == as_stored(spec);
        state.outputs = Outputs::of(spec, &live, left);
        if !state.outputs.status.findings.is_empty() {
            let detail = format!(
                "These findings remain:\n  - {}{}",
                state.outputs.status.findings.join("\n  - "),
                why_unmoved(&proposal)
            );
            if is_repair {
                return Err(Diagnostic::error(&job.cannot, detail).into());
            }
            cx.warn(Diagnostic::warning(
                format!("{} has findings", Cluster::identity(spec)),
                detail,
            ));
        }
        Ok(())
    }))
    .await
}

pub fn check_unprotected(spec: &ClusterSpec) -> Result<()> {
    if !spec.deletion_protection {
        return Ok(());
    }
    let detail = "To destroy or replace it, first set deletion_protection = false and apply that.";
    Err(
        Diagnostic::error(format!("{} is protected", Cluster::identity(spec)), detail)
            .at(["deletion_protection"])
            .into(),
    )
}

pub async fn delete(cx: &Context, state: &State<Cluster>) -> Result<()> {
    let spec = &state.args;
    check_unprotected(spec)?;
    let job = Job::new(
        cx,
        spec,
        "destroy",
        "Destroy again to go on from here.".into(),
    )?;
    let stored = || async { job.deployment.record().await.or_fail(&job.cannot) };
    if takeover::only_observes(state, spec) && stored().await?.is_none() {
        return Ok(());
    }
    job.exclusively(Box::pin(async {
        // Another state may have protected the cluster, or its volumes, since ours was written.
        let record = stored().await?;
        let has_old_members = record
            .as_ref()
            .is_some_and(|record| record.lingering().is_some());
        let recorded = record.map(|record| record.settled.unwrap_or(record.target).spec);
        recorded.as_ref().map_or(Ok(()), check_unprotected)?;
        if has_old_members && let Some(live) = job.read(Lookup::foreign(spec)).await? {
            return Box::pin(job.turn_back(&live)).await;
        }
        job.destroy(spec.storage.retain || recorded.is_some_and(|recorded| recorded.storage.retain))
            .await
    }))
    .await
}
