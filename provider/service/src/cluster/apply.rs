//! Create and update: each takes the Lease, plans again, and runs the loop.

use rediskube_kubernetes::cluster::write::retry_missing_pods;
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::record::Owner;
use rediskube_model::step::Disruption;
use rediskube_model::takeover::Takeover;
use rediskube_reconcile::findings;
use rediskube_reconcile::plan::{Plan, Prior, Snapshot, as_stored};
use rediskube_reconcile::repair::{Hold, Seats, check_repairable};

use super::destroy::turn_back;
use super::job::{Goal, Job};
use super::original::check_name_is_free;
use super::plan::make_plan;
use super::read::{Found, all_findings};
use super::{Error, Lookup, Reading, Run, Warning, observe_original, restore};

/// Also finishes a create that was cut off.
pub async fn create(run: &Run<'_>, spec: &ClusterSpec) -> Result<Reading, Error> {
    let job = Job::new(run, spec);
    job.exclusively(Box::pin(async {
        let found = job.find(Lookup::own(spec)).await?;
        match found.as_ref().map(|it| &it.snapshot.record) {
            None => check_name_is_free(&job.reader.cluster).await?,
            Some(record) if record.settled.is_some() && !record.is_recovered => {
                return Err(Error::AlreadyExists);
            }
            Some(record) if record.spec().mode != spec.mode => {
                return Err(Error::UnfinishedInOtherMode);
            }
            Some(_) => {}
        }
        let cap = Disruption::Move;
        let mut plan = prepare(&job, found.as_ref(), None).await?;
        Box::pin(restore::prepare(&job, found.as_ref(), &mut plan.target)).await?;
        let created = job
            .converge(found.as_ref(), goal(&plan, cap, &spec.timeouts.create))
            .await?;
        Ok(Reading::of(created))
    }))
    .await
}

pub struct Update {
    /// The cluster as it was last known, also after an error. `None` if nothing was changed.
    pub reading: Option<Reading>,
    pub outcome: Result<(), Error>,
}

pub async fn update(run: &Run<'_>, prior: Prior<'_>, spec: &ClusterSpec) -> Update {
    let (job, mut reading) = (Job::new(run, spec), None);
    let outcome = if prior.only_observes(spec) {
        Box::pin(observe(&job, &mut reading)).await
    } else {
        job.exclusively(Box::pin(change(&job, prior, Aim::Arguments, &mut reading)))
            .await
    };
    Update { reading, outcome }
}

/// An update to the arguments that the cluster has, for a caller with no person behind it. It
/// changes no target, and gives way to an apply.
pub async fn repair(run: &Run<'_>, prior: Prior<'_>, seats: Seats) -> Result<(), Error> {
    let (job, mut reading) = (Job::for_repair(run, prior.spec), None);
    job.exclusively(Box::pin(change(
        &job,
        prior,
        Aim::Repair(seats),
        &mut reading,
    )))
    .await
}

#[derive(Clone, Copy, PartialEq)]
enum Aim {
    Arguments,
    Repair(Seats),
}

async fn observe(job: &Job<'_>, reading: &mut Option<Reading>) -> Result<(), Error> {
    let observed = observe_original(job.run.scope, job.spec).await?;
    *reading = Some(observed.ok_or(Error::DeletedSincePlan)?);
    Ok(())
}

async fn change(
    job: &Job<'_>,
    prior: Prior<'_>,
    aim: Aim,
    reading: &mut Option<Reading>,
) -> Result<(), Error> {
    let (spec, scope, cap) = (job.spec, job.run.scope, prior.cap(job.spec));
    let found = (job.find(Lookup::of(&prior, spec)).await?).ok_or(Error::DeletedSincePlan)?;
    let before = &found.snapshot;
    if before.has_other_arguments_than(&[prior.spec, spec]) {
        return Err(Error::ChangedSincePlan);
    }
    if aim != Aim::Arguments {
        check_repairable(&before.record).map_err(Error::RepairIsHeld)?;
        // A record that is gone may be the last step of a destroy.
        if before.record.is_recovered && *scope.owner == Owner::Terraform {
            return Err(Error::DeletedSincePlan);
        }
    }
    if before.record.awaits_handover() && spec.takeover == Takeover::Observe {
        Box::pin(turn_back(job, &found)).await?;
        return Box::pin(observe(job, reading)).await;
    }
    let mut plan = prepare(job, Some(&found), Some(prior)).await?;
    if aim != Aim::Arguments && plan.target.terms != before.record.terms {
        return Err(Error::RepairIsHeld(Hold::CatalogChanged));
    }
    // A recovered record has no layout to keep but the one that the plan has found.
    if aim == Aim::Repair(Seats::Kept) && !before.record.is_recovered {
        plan.target = before.existing().unmoved();
    }
    // A create that did not finish may have been imported.
    if plan.target.awaits_its_data() {
        Box::pin(restore::prepare(job, Some(&found), &mut plan.target)).await?;
    }
    // This is what the caller keeps if the apply gets no further.
    *reading = Some(Reading {
        findings: findings(&plan.target, &before.observed),
        snapshot: before.clone(),
    });

    let after: Snapshot = job
        .converge(Some(&found), goal(&plan, cap, &spec.timeouts.update))
        .await?;
    let cleanup_advice = plan.cleanup_advice().to_vec();
    if !cleanup_advice.is_empty() {
        job.run.warn(Warning::TakenOver { cleanup_advice });
    }
    scope.forget_inventory().await;
    let findings = (all_findings(scope, &after).await).unwrap_or_else(|_| after.findings());
    *reading = Some(Reading {
        snapshot: after,
        findings: findings.clone(),
    });
    if findings.is_empty() {
        return Ok(());
    }
    let cannot_move = plan.cannot_move.map(Box::new);
    let is_repair = *prior.spec == as_stored(spec);
    // In an outage it is enough to have repaired what could be.
    let has_repaired_some = (before.findings().iter()).any(|it| !findings.contains(it));
    if is_repair && (plan.changes.away.is_empty() || !has_repaired_some) {
        return Err(Error::FindingsRemain {
            findings,
            cannot_move,
        });
    }
    job.run.warn(Warning::FindingsRemain {
        findings,
        cannot_move,
    });
    Ok(())
}

/// Plans on the nodes as they are now, since nothing carries a layout over from the reviewed plan.
async fn prepare(
    job: &Job<'_>,
    found: Option<&Found>,
    prior: Option<Prior<'_>>,
) -> Result<Plan, Error> {
    job.run.scope.forget_inventory().await;
    let plan = Box::pin(make_plan(&job.reader, job.spec, found, prior, false)).await?;
    if !plan.holds.is_empty() {
        return Err(Error::TakeoverIsHeld(plan.holds));
    }
    if let Some(found) = found {
        let retried = retry_missing_pods(&job.reader.cluster, &found.snapshot.observed).await;
        retried.map_err(Error::unreadable)?;
    }
    Ok(plan)
}

fn goal<'a>(plan: &'a Plan, cap: Disruption, timeout: &'a str) -> Goal<'a> {
    Goal {
        target: plan.target.clone(),
        cap,
        timeout,
        cannot_move: plan.cannot_move.as_ref(),
    }
}
