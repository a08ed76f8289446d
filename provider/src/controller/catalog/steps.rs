//! Plans what a manifest asks for, shows the plan, and carries it out. An `Err` has changed nothing.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use kube::runtime::events::EventType;
use rediskube_model::record::Owner;
use rediskube_reconcile::managed::Claim;
use rediskube_service::Scope;
use rediskube_service::catalog::{self, Error, Finding, Planning, Warning};
use tokio::sync::Mutex;

use super::item::{Found, Item, Subject};
use super::words;
use crate::controller::api::Policy;
use crate::controller::api::conditions::{Note, Readiness, State};
use crate::controller::pass::{Pass, Verdict};
use crate::controller::words::changing_owner;

/// An operation checks the nodes and the other records before it writes. One runs at a time, so
/// that two objects that want the same label or taint cannot both pass that check.
static TURN: Mutex<()> = Mutex::const_new(());

pub async fn create<K: Item>(
    pass: &mut Pass<K>,
    subject: &Subject<'_, K>,
) -> Result<Verdict, State> {
    let wanted = subject.wanted.as_ref().map_err(State::clone)?;
    review(pass, subject, None, wanted).await?;
    check_nodes(pass)?;
    pass.readiness = Some(Readiness::Creating);
    let begun = Note::new(
        "Creating",
        K::common(&mut pass.at_provider).changes.join("\n"),
    );
    let work = K::apply(subject, None, wanted);
    Ok(attempt(pass, &begun, "CreatedExternalResource", work).await)
}

/// Only the manifest's arguments ever reach a node. Those in the record do not, because the right
/// to write a ConfigMap must not give the right to taint nodes.
pub async fn tend<K: Item>(
    pass: &mut Pass<K>,
    subject: &Subject<'_, K>,
    found: &Found<K>,
) -> Result<Verdict, State> {
    let (prior, wanted) = (
        &found.arguments,
        subject.wanted.as_ref().map_err(State::clone)?,
    );
    review(pass, subject, Some(prior), wanted).await?;
    let is_changed = prior != wanted;
    if !is_changed && found.findings.is_empty() {
        pass.pace.rest_if_quiet(Instant::now());
        return Ok(State::Settled.into());
    }
    let is_unfinished = (found.findings.iter()).any(|it| matches!(it, Finding::CreateIsUnfinished));
    let finishes_create = is_unfinished && !is_changed && pass.allows(Policy::Create);
    if !finishes_create && !pass.allows(Policy::Update) {
        return Ok(State::Settled.into());
    }
    check_nodes(pass)?;
    let common = K::common(&mut pass.at_provider);
    let (begun, ended) = match is_changed {
        true => (
            Note::new("Updating", common.changes.join("\n")),
            "UpdatedExternalResource",
        ),
        false => (
            Note::new("Repairing", words::found(&common.findings)),
            "Repaired",
        ),
    };
    Ok(attempt(pass, &begun, ended, K::apply(subject, Some(prior), wanted)).await)
}

/// Only with the arguments that it has, so that a change of owner changes nothing else.
pub async fn take<K: Item>(
    pass: &mut Pass<K>,
    subject: &Subject<'_, K>,
    found: &Found<K>,
) -> Result<Verdict, State> {
    let wanted = subject.wanted.as_ref().map_err(State::clone)?;
    if found.arguments != *wanted {
        return Err(words::arguments_differ(&found.arguments, wanted));
    }
    if !pass.allows(Policy::Update) {
        return Err(words::take_needs_update());
    }
    Ok(hand_over(pass, subject, Claim::Controller).await)
}

pub async fn hand_over<K: Item>(
    pass: &mut Pass<K>,
    subject: &Subject<'_, K>,
    to: Claim,
) -> Verdict {
    let (owner, heir) = match to {
        Claim::Controller => (&Owner::Terraform, subject.scope.owner),
        Claim::Terraform => (subject.scope.owner, &Owner::Terraform),
    };
    let scope = Scope {
        owner,
        ..subject.scope
    };
    let begun = changing_owner(owner, heir);
    let work = catalog::hand_over::<K::Args>(scope, &subject.name, heir);
    attempt(pass, &begun, "ChangedOwner", work).await
}

/// Terraform destroys clusters before their pools. Manifests are deleted in any order, so this waits.
pub async fn destroy<K: Item>(
    pass: &mut Pass<K>,
    subject: &Subject<'_, K>,
    found: &Found<K>,
) -> Result<Verdict, State> {
    pass.readiness = Some(Readiness::Deleting);
    if let Some(names) = K::IS_NAMED_BY {
        let cx = pass.cx.clone();
        let namespaces = cx.settings.watched();
        let users = catalog::users(subject.scope, &namespaces, |it| names(it, &subject.name));
        let users = users.await.map_err(words::failure::<K>)?;
        if !users.is_empty() {
            // Their pods still need its labels.
            return Ok(match tend(pass, subject, found).await {
                Ok(Verdict::Again(delay)) => Verdict::Again(delay),
                _ => Verdict::Report(words::in_use(&users), Some(next_look(pass))),
            });
        }
    }
    let begun = Note::new("Deleting", words::deleting::<K>(&subject.name));
    let work = K::destroy(subject, &found.arguments);
    Ok(attempt(pass, &begun, "DeletedExternalResource", work).await)
}

/// A cluster that was deleted with it goes soon, and one that was not may stay for good.
fn next_look<K: Item>(pass: &Pass<K>) -> Duration {
    let since = pass.object.metadata.deletion_timestamp.as_ref();
    let waited = since.map(|it| Timestamp::now().duration_since(it.0).unsigned_abs());
    (waited.unwrap_or_default() / 4).max(Duration::from_secs(2))
}

/// What `terraform plan` does. What that only warns may fail is refused, since the apply follows at once.
async fn review<K: Item>(
    pass: &mut Pass<K>,
    subject: &Subject<'_, K>,
    prior: Option<&K::Args>,
    wanted: &K::Args,
) -> Result<(), State> {
    let planning = prior.map_or(Planning::Create, |_| Planning::Update);
    let mut warnings = Vec::new();
    let planned = K::plan(subject, wanted, planning, &mut warnings).await;
    let common = K::common(&mut pass.at_provider);
    let on_nodes = planned.as_deref().unwrap_or_default();
    common.changes = words::changes::<K>(&subject.name, (prior, wanted), on_nodes);
    let mut refusal = planned.err();
    for warning in warnings {
        match warning {
            Warning::MayFail(error) => refusal = refusal.or(Some(error)),
            other => common.warnings.push(words::warning::<K>(other)),
        }
    }
    refusal.map(words::failure::<K>).map_or(Ok(()), Err)
}

fn check_nodes<K: Item>(pass: &Pass<K>) -> Result<(), State> {
    let outage = crate::controller::words::outage(pass.cx.nodes.borrow().counts);
    outage.filter(|_| K::MARKS_NODES).map_or(Ok(()), Err)
}

/// Unless the same was tried too recently. The next pass reads what it has left.
async fn attempt<K: Item>(
    pass: &mut Pass<K>,
    begun: &Note,
    ended: &'static str,
    work: impl Future<Output = Result<(), Error>>,
) -> Verdict {
    // Not `Pass::occasion`: this changes nodes itself, and so would never wait for whoever undoes that.
    let occasion = format!("{} {}", pass.object.orders(), begun.message);
    if let Some(verdict) = pass.back_off(&occasion) {
        return verdict;
    }
    if let Err(error) = pass.report(&State::Working(begun.clone())).await {
        return error.into();
    }
    pass.event(EventType::Normal, begun).await;
    let outcome = {
        let _turn = TURN.lock().await;
        Box::pin(work).await
    };
    if outcome.is_ok() {
        let ended = Note::new(ended, format!("{} has ended.", begun.reason));
        pass.event(EventType::Normal, &ended).await;
    }
    pass.attempted(occasion, outcome.err().map(words::failure::<K>))
}
