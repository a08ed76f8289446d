//! Plans what a manifest asks for, shows the plan, and then creates, changes or repairs the cluster.

use rediskube_model::cluster::ClusterSpec;
use rediskube_model::step::Disruption;
use rediskube_reconcile::forecast;
use rediskube_reconcile::managed::{Claim, Proposal, proposal};
use rediskube_reconcile::plan::Prior;
use rediskube_reconcile::repair::{Decision, Hold, check_repairable, has_catalog_changed};
use rediskube_service::cluster::{Error, Reading};

use super::kind::digest_of;
use super::review::{review, show_changes};
use super::work::{Subject, Task, Work};
use super::{ClusterPass, approval};
use crate::controller::api::Policy;
use crate::controller::api::conditions::{Note, Readiness, State};
use crate::controller::pass::Verdict;
use crate::controller::{tending, words};

/// `has_begun` is for a create that was cut off.
pub async fn create(
    pass: &mut ClusterPass,
    subject: &Subject,
    has_begun: bool,
) -> Result<Verdict, Error> {
    let wanted = match &subject.wanted {
        Ok(wanted) => wanted,
        Err(invalid) => return Ok(invalid.clone().into()),
    };
    if !pass.allows(Policy::Create) || subject.claim == Some(Claim::Terraform) {
        let message = format!(
            "There is no cluster {}, and this object may not create it.",
            subject.id
        );
        return Ok(State::stalled("NoSuchCluster", message).into());
    }
    if pass.object.is_deleted() {
        return Ok(State::stalled("Protected", words::PROTECTED).into());
    }
    pass.at_provider.changes = forecast::of_create(wanted);
    // Only a cache of its own comes back by itself. Another owner may have destroyed it on purpose.
    let is_own_cache = pass.at_provider.owns.is_some() && !wanted.storage.enabled;
    let has_vanished = !has_begun && pass.at_provider.applied.is_some() && !is_own_cache;
    if has_vanished && let Some(waiting) = approval::after_accident(pass, approval::VANISHED) {
        return Ok(waiting.into());
    }
    if let Some(outage) = outage(pass) {
        return Ok(outage.into());
    }
    Box::pin(review(pass, subject, wanted, None)).await?;
    pass.readiness = Some(Readiness::Creating);
    // Until it has a record, a create that fails has not lost anything.
    if !has_begun {
        (pass.at_provider.owns, pass.at_provider.applied) = (None, None);
    }
    let work = Work {
        kind: Task::Create(wanted),
        asker: &subject.owner,
        occasion: pass.occasion("create"),
        begun: Note::new("Creating", pass.at_provider.changes.join("\n")),
        ended: "CreatedExternalResource",
    };
    Ok(work.attempt(pass, subject).await)
}

pub async fn change_or_repair(
    pass: &mut ClusterPass,
    subject: &Subject,
    reading: &Reading,
) -> Result<Verdict, Error> {
    let record = &reading.snapshot.record;
    // Such a record is made from the manifest, so a change in that would pass for a repair.
    let shown = &pass.at_provider;
    let is_known = shown.owns.is_some() && shown.applied == Some(digest_of(record.spec()));
    let accident = match record.is_being_destroyed {
        true => Some(approval::DESTROY_BEGUN),
        false => (record.is_recovered && !is_known).then_some(approval::RECORD_IS_GONE),
    };
    if let Some(waiting) = accident.and_then(|why| approval::after_accident(pass, why)) {
        return Ok(waiting.into());
    }
    let decision = tending::decide(&pass.cx.clone(), reading, &mut pass.pace);
    let settled = reading.snapshot.existing().true_spec();
    let prior = tending::prior(reading, &settled, &decision);
    if record.is_being_destroyed && pass.allows(Policy::Update) {
        return Ok(update(pass, subject, prior, record.spec(), &decision).await);
    }
    let blocked = match &subject.wanted {
        // Only its protection has kept it, so it gets repairs and no changes.
        _ if pass.object.is_deleted() => Some(State::stalled("Protected", words::PROTECTED)),
        Err(invalid) => Some(invalid.clone()),
        Ok(wanted) => {
            let generation = pass.object.generation();
            match proposal(&reading.snapshot, &reading.findings, wanted, generation) {
                None => None,
                Some(proposal) => {
                    let mut prior = prior;
                    if has_catalog_changed(&reading.findings) {
                        prior.repair = Disruption::Move;
                    }
                    match Box::pin(consider(pass, subject, reading, (prior, wanted), proposal))
                        .await
                    {
                        Ok(()) => return Ok(update(pass, subject, prior, wanted, &decision).await),
                        Err(blocked) => Some(blocked),
                    }
                }
            }
        }
    };
    let (state, again) = match Box::pin(go_on(pass, subject, reading, prior, &decision)).await {
        Verdict::Report(state, again) => (state, again),
        other => return Ok(other),
    };
    let again = again.into_iter().chain(decision.wait).min();
    Ok(Verdict::Report(graver(state, blocked), again))
}

/// A change that waits must not hide a repair that needs a person.
fn graver(of_repair: State, of_change: Option<State>) -> State {
    match (of_repair, of_change) {
        (State::Stalled(repair), Some(State::Stalled(change))) => State::stalled(
            repair.reason,
            format!("{}\n\n{}", repair.message, change.message),
        ),
        (stalled @ State::Stalled(_), _) => stalled,
        (of_repair, of_change) => of_change.unwrap_or(of_repair),
    }
}

/// Shows a change that has not begun, and says why it may not.
async fn consider(
    pass: &mut ClusterPass,
    subject: &Subject,
    reading: &Reading,
    (prior, wanted): (Prior<'_>, &ClusterSpec),
    proposal: Proposal,
) -> Result<(), State> {
    show_changes(pass, reading, prior, wanted);
    pass.at_provider.disruption = Some(proposal.disruption);
    if let Err(error) = review(pass, subject, wanted, Some(prior)).await {
        let busy = || State::working("Waiting", "Something else is changing the cluster.");
        return Err(words::failure(&subject.id, error).unwrap_or_else(busy));
    }
    if !pass.allows(Policy::Update) {
        let message = "The cluster differs from this manifest, whose policies lack Update.";
        return Err(State::stalled("UpdateRestricted", message));
    }
    // The consent was to the manifest's change, and not to a later one of a pool.
    if wanted.accept_data_loss && wanted == reading.snapshot.record.spec() {
        return Err(words::held(Hold::DataLossAccepted, &reading.findings));
    }
    let limit = pass.object.spec.max_disruption.unwrap_or(Disruption::Move);
    let why = format!(
        "The disruption of this change is {}, and spec.maxDisruption is {limit}. \
         status.atProvider.changes says what it will do.",
        proposal.disruption
    );
    let waiting =
        (proposal.disruption > limit).then(|| approval::of_change(pass, proposal.approval, &why));
    waiting
        .flatten()
        .or_else(|| outage(pass))
        .map_or(Ok(()), Err)
}

/// With the record's own target: finishes the change that has begun, or repairs.
async fn go_on(
    pass: &mut ClusterPass,
    subject: &Subject,
    reading: &Reading,
    prior: Prior<'_>,
    decision: &Decision,
) -> Verdict {
    let (record, findings) = (&reading.snapshot.record, &reading.findings);
    let bar = check_repairable(record).err();
    // A takeover has no repair but its own next apply.
    let is_change = matches!(bar, Some(Hold::ChangeUnfinished | Hold::TakeoverUnderWay))
        || (bar == Some(Hold::DataLossAccepted) && !record.finished);
    let may_act = pass.allows(Policy::Update) && !decision.due.is_empty();
    // It would take up the pool's change, which is refused or waits.
    if is_change && has_catalog_changed(findings) {
        return State::Settled.into();
    }
    let is_consent_spent = record.spec().accept_data_loss && pass.at_provider.consent_is_spent;
    if may_act && is_change && is_consent_spent {
        return words::held(Hold::DataLossAccepted, findings).into();
    }
    if may_act && is_change {
        if pass.at_provider.changes.is_empty() {
            show_changes(pass, reading, prior, record.spec());
        }
        return update(pass, subject, prior, record.spec(), decision).await;
    }
    if may_act && bar.is_none() {
        let work = Work {
            kind: Task::Repair(prior, decision.seats),
            asker: &subject.owner,
            occasion: pass.occasion(&tending::troubles(decision)),
            begun: Note::new("Repairing", words::found(findings)),
            ended: "Repaired",
        };
        return work.attempt(pass, subject).await;
    }
    pass.pace.rest();
    let state = match bar.filter(|_| may_act).or(decision.hold) {
        _ if !pass.allows(Policy::Update) => State::Settled,
        Some(hold) => words::held(hold, findings),
        None if decision.wait.is_some() => {
            State::working("WaitingToRepair", words::found(findings))
        }
        None => State::Settled,
    };
    state.into()
}

async fn update(
    pass: &mut ClusterPass,
    subject: &Subject,
    prior: Prior<'_>,
    spec: &ClusterSpec,
    decision: &Decision,
) -> Verdict {
    // What the change itself leaves undone is no new occasion, but a member that may now be replaced is.
    let work = Work {
        kind: Task::Update(prior, spec),
        asker: &subject.owner,
        occasion: pass.occasion(&format!("update {:?}", decision.replaceable)),
        begun: Note::new("Updating", pass.at_provider.changes.join("\n")),
        ended: "UpdatedExternalResource",
    };
    let verdict = Box::pin(work.attempt(pass, subject)).await;
    // Tried again for ever, it would accept losses that nobody has seen.
    let has_stalled = matches!(verdict, Verdict::Report(State::Stalled(_), _));
    pass.at_provider.consent_is_spent = spec.accept_data_loss && has_stalled;
    verdict
}

fn outage(pass: &ClusterPass) -> Option<State> {
    words::outage(pass.cx.nodes.borrow().counts)
}
