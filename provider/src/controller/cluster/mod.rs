//! A pass over a `RedisCluster`: reads the cluster, finds whose it is, and picks what to do.

mod approval;
mod change;
mod deletion;
mod kind;
mod review;
mod secret;
mod work;

use kube::ResourceExt;
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::record::{Owner, Record, Stage};
use rediskube_model::takeover::Takeover;
use rediskube_reconcile::managed::{Claim, Standing, differing_arguments, standing};
use rediskube_reconcile::repair::has_catalog_changed;
use rediskube_service::cluster::{self as service, ClusterId, Error, Lookup, Reading};

use super::api::conditions::{Readiness, State};
use super::api::{EXTERNAL_NAME_ANNOTATION, OWNER_ANNOTATION, Policy, naming};
use super::pass::{Pass, Reconcile, Verdict};
use super::tending::{self, LEASE_POLL};
use super::words;
pub use kind::RedisCluster;
use work::{Subject, Work, failed};

type ClusterPass = Pass<RedisCluster>;

impl Reconcile for RedisCluster {
    async fn reconcile(pass: &mut Pass<Self>) -> Verdict {
        let subject = match subject(pass) {
            Ok(subject) => subject,
            Err(_) if pass.object.is_deleted() && pass.at_provider.owns.is_none() => {
                return Verdict::Release;
            }
            Err(state) => return state.into(),
        };
        let verdict = match pass.object.is_deleted() {
            true => Box::pin(deletion::delete(pass, &subject)).await,
            false => None,
        };
        let verdict = match verdict {
            Some(verdict) => verdict,
            None => {
                (Box::pin(tend(pass, &subject)).await).unwrap_or_else(|it| failed(&subject, it))
            }
        };
        match verdict {
            Verdict::Report(state, again) => Verdict::Report(words::for_manifest(state), again),
            other => other,
        }
    }
}

fn subject(pass: &Pass<RedisCluster>) -> Result<Subject, State> {
    let object = &pass.object;
    let (namespace, name) = (
        object.namespace().unwrap_or_default(),
        object.external_name(),
    );
    let invalid = |message: String| State::stalled("InvalidArgument", message);
    if let Some(owned) = (pass.at_provider.owns.as_ref()).filter(|it| **it != name) {
        return Err(invalid(format!(
            "This object owns the cluster {owned}, which cannot be renamed. \
             Set the annotation {EXTERNAL_NAME_ANNOTATION} back to that."
        )));
    }
    let id: ClusterId = format!("{namespace}/{name}").parse().map_err(invalid)?;
    let arguments = object.arguments(&[("name", name), ("namespace", namespace)]);
    let wanted = arguments.map_err(|it| vec![it]).and_then(|spec| {
        let problems = spec.validate();
        if problems.is_empty() {
            Ok(spec)
        } else {
            Err(problems)
        }
    });
    Ok(Subject {
        id,
        owner: object.as_owner(),
        claim: object.claim().map_err(invalid)?,
        wanted: wanted.map_err(|it| invalid(words::problems::<ClusterSpec>(&it))),
    })
}

async fn tend(pass: &mut Pass<RedisCluster>, subject: &Subject) -> Result<Verdict, Error> {
    let (cx, id) = (pass.cx.clone(), &subject.id);
    if tending::is_busy(&cx, id, &mut pass.pace).await? && pass.at_provider.owner.is_some() {
        return Ok(Verdict::Again(LEASE_POLL));
    }
    let wanted = subject.wanted.as_ref().ok();
    let only_observes = pass.object.spec.management_policies.only_observe();
    let takeover = wanted.map_or(Takeover::Observe, |it| it.takeover);
    let lookup = Lookup {
        last_known: wanted.filter(|_| !only_observes),
        wanted,
        may_be_original: only_observes || takeover != Takeover::Observe,
    };
    let reading = service::read(cx.scope(&subject.owner), id, lookup).await;
    let reading = reading.map_err(Error::Unreadable)?;
    pass.at_provider.observe(reading.as_ref());
    pass.readiness = Some(readiness(reading.as_ref()));
    let Some(reading) = reading else {
        return change::create(pass, subject, false).await;
    };
    let record = &reading.snapshot.record;
    let was_ours = pass.at_provider.owns.is_some();
    let standing = standing(record, &subject.owner, subject.claim, (was_ours, takeover));
    let is_ours = matches!(standing, Standing::Ours | Standing::ToGive);
    // A claim on a cluster with no record counts only once it has been approved and stored.
    let is_unproven = record.is_recovered && !was_ours;
    let owns = is_ours && !is_unproven && !reading.snapshot.is_only_observed();
    pass.at_provider.owns = owns.then(|| id.name.clone());
    // A second owner must not hand out the first one's password as if the cluster were its own.
    let is_second = is_unproven || matches!(standing, Standing::OwnedBy(_) | Standing::ToTake);
    let is_welcome = only_observes || !is_second;
    let published = match is_welcome {
        true => Box::pin(secret::publish(pass, subject, record)).await.err(),
        false => None,
    };
    let verdict = match standing {
        _ if only_observes => State::Settled.into(),
        Standing::Given => State::Settled.into(),
        Standing::Original => State::stalled("NameIsTakenByOriginal", words::NAME_IS_TAKEN).into(),
        Standing::OwnedBy(owner) => {
            pass.readiness = Some(Readiness::Unavailable);
            State::stalled("OwnedByAnother", words::owned_by(&owner)).into()
        }
        Standing::ToTake if has_catalog_changed(&reading.findings) => {
            let message = "It stays Terraform's until an apply has taken up the change of its pool or spread.";
            State::stalled("CatalogChanged", message).into()
        }
        Standing::ToTake => Box::pin(take(pass, subject, record)).await,
        Standing::ToGive => Box::pin(hand_over(pass, subject, record, Claim::Terraform)).await,
        Standing::Ours if record.stage() == Stage::Creating => {
            Box::pin(change::create(pass, subject, true)).await?
        }
        Standing::Ours => Box::pin(change::change_or_repair(pass, subject, &reading)).await?,
    };
    Ok(match (verdict, published) {
        (Verdict::Report(State::Settled, again), Some(failure)) => Verdict::Report(failure, again),
        (verdict, _) => verdict,
    })
}

fn readiness(reading: Option<&Reading>) -> Readiness {
    match reading.map(|it| &it.snapshot) {
        Some(it) if it.record.stage() == Stage::Creating => Readiness::Creating,
        Some(it) if it.is_serving() => Readiness::Available,
        _ => Readiness::Unavailable,
    }
}

/// Only with the arguments that the cluster has, so that a change of owner changes nothing else.
async fn take(pass: &mut Pass<RedisCluster>, subject: &Subject, record: &Record) -> Verdict {
    let wanted = match &subject.wanted {
        Ok(wanted) => wanted,
        Err(invalid) => return invalid.clone().into(),
    };
    let differing = differing_arguments(record.spec(), wanted);
    if differing.is_empty() && pass.allows(Policy::Update) {
        return hand_over(pass, subject, record, Claim::Controller).await;
    }
    let recorded = naming::write(record.spec());
    let line = |name: &String| {
        let name = naming::camel_case(name);
        format!("\n  {name}: {}", recorded[&name])
    };
    let message = match differing.is_empty() {
        true => format!("{OWNER_ANNOTATION}: controller needs the management policy Update."),
        false => format!(
            "It stays Terraform's, since a change of owner changes nothing else. \
             Give spec.forProvider these values, which the cluster has, and change them afterwards:{}",
            String::from_iter(differing.iter().map(line))
        ),
    };
    State::stalled("ArgumentsDiffer", message).into()
}

async fn hand_over(
    pass: &mut Pass<RedisCluster>,
    subject: &Subject,
    record: &Record,
    to: Claim,
) -> Verdict {
    let (present, heir) = match to {
        Claim::Controller => (Owner::Terraform, subject.owner.clone()),
        Claim::Terraform => (subject.owner.clone(), Owner::Terraform),
    };
    let work = Work {
        occasion: pass.occasion("hand over"),
        asker: &present,
        begun: words::changing_owner(&present, &heir),
        ended: "ChangedOwner",
        kind: work::Task::HandOver(record, &heir),
    };
    work.attempt(pass, subject).await
}
