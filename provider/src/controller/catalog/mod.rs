//! A pass over a pool, taint or spread: reads it, finds whose it is, and picks what to do.

mod item;
mod pool;
mod spread;
mod steps;
mod taint;
mod words;

use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::runtime::watcher::Event;
use rediskube_kubernetes::catalog::KIND_LABEL;
use rediskube_model::names::{check_dns_name, quoted};
use rediskube_reconcile::catalog::{Asker, Intent, Next, Presence};
use rediskube_reconcile::managed::Claim;
use rediskube_service::catalog::Finding;

use super::api::conditions::{Readiness, State};
use super::api::{EXTERNAL_NAME_ANNOTATION, Policy};
use super::context::Context;
use super::pass::{Pass, Reconcile, Verdict};
use super::queue;
use item::{Found, Item, Subject};
pub use pool::RedisNodePool;
pub use spread::RedisZoneSpread;
pub use taint::RedisTaint;

const RETRY: Duration = Duration::from_secs(10);

/// Has an item whenever a record changes, whoever owns it. Clusters and taints follow their pools by it.
pub fn changed_records(cx: &Context) -> BoxStream<'static, ()> {
    let records = queue::metadata::<ConfigMap>(cx, Some(&cx.settings.catalog_namespace));
    let changes = queue::events(records, KIND_LABEL).filter_map(async |event| match event {
        Event::Apply(_) | Event::Delete(_) | Event::InitDone => Some(()),
        Event::Init | Event::InitApply(_) => None,
    });
    changes.boxed()
}

impl<K: Item> Reconcile for K {
    async fn reconcile(pass: &mut Pass<K>) -> Verdict {
        match Box::pin(look(pass)).await {
            Ok(verdict) => verdict,
            Err(state @ State::Retrying(_)) => Verdict::Report(state, Some(RETRY)),
            // An object that never came to own anything can always be deleted.
            Err(_)
                if pass.object.is_deleted() && K::common(&mut pass.at_provider).owns.is_none() =>
            {
                Verdict::Release
            }
            Err(state) => state.into(),
        }
    }
}

async fn look<K: Item>(pass: &mut Pass<K>) -> Result<Verdict, State> {
    let (cx, owner) = (pass.cx.clone(), pass.object.as_owner());
    let claim = pass.object.claim().map_err(words::invalid)?;
    let owned = K::common(&mut pass.at_provider).owns.clone();
    let external_name = pass.object.external_name();
    check_dns_name(&external_name).map_err(|cause| {
        let name = quoted(&external_name);
        words::invalid(format!(
            "The annotation {EXTERNAL_NAME_ANNOTATION} is {name}: {cause}"
        ))
    })?;
    let scope = cx.scope(&owner);
    let subject = K::subject(scope, &pass.object, owned.as_deref()).await;
    let subject = subject.map_err(words::failure::<K>)?;
    let found = K::read(&subject).await.map_err(words::failure::<K>)?;

    let asker = Asker {
        owner: &owner,
        claim,
        was_owner: owned.as_ref() == Some(&subject.name),
        intent: intent(pass),
    };
    let presence = found.as_ref().map_or(Presence::Absent, |it| {
        (it.owner.clone()).map_or(Presence::OnlyMarks, Presence::Recorded)
    });
    show(pass, &subject, found.as_ref());
    let holder = asker.owner_of(&presence);
    let common = K::common(&mut pass.at_provider);
    common.owner = holder.as_ref().map(ToString::to_string);
    common.owns = (holder.as_ref() == Some(&owner)).then(|| subject.name.clone());

    match (asker.next(&presence), found) {
        (Next::Release, _) => Ok(Verdict::Release),
        (Next::Create, _) => Box::pin(steps::create(pass, &subject)).await,
        (Next::Miss, _) | (_, None) => Err(words::missing::<K>(&subject.name)),
        (Next::Observe, _) => Ok(State::Settled.into()),
        (Next::YieldTo(other), _) => {
            pass.readiness = Some(Readiness::Unavailable);
            Err(words::owned_by(&other))
        }
        (Next::Tend, Some(found)) => Box::pin(steps::tend(pass, &subject, &found)).await,
        (Next::Take, Some(found)) => Box::pin(steps::take(pass, &subject, &found)).await,
        (Next::Give, _) => Ok(Box::pin(steps::hand_over(pass, &subject, Claim::Terraform)).await),
        (Next::Destroy, Some(found)) => Box::pin(steps::destroy(pass, &subject, &found)).await,
    }
}

fn intent<K: Item>(pass: &Pass<K>) -> Intent {
    if pass.object.is_deleted() {
        Intent::Delete
    } else if pass.object.spec.management_policies.only_observe() {
        Intent::Observe
    } else {
        let may_create = pass.allows(Policy::Create);
        Intent::Keep { may_create }
    }
}

/// Forgets the last plan too.
fn show<K: Item>(pass: &mut Pass<K>, subject: &Subject<'_, K>, found: Option<&Found<K>>) {
    let findings = found.map_or(&[][..], |it| &it.findings);
    let has = |test: fn(&Finding) -> bool| findings.iter().any(test);
    let is_unrecorded = has(|it| {
        matches!(
            it,
            Finding::RecordIsMissing(_) | Finding::RecordIsUnusable(_)
        )
    });
    // With neither a record nor valid arguments, nothing says which nodes it covers.
    let known = found.filter(|_| !is_unrecorded || subject.wanted.is_ok());
    pass.at_provider = known.map(|it| it.at_provider.clone()).unwrap_or_default();
    K::common(&mut pass.at_provider).findings = findings.iter().map(ToString::to_string).collect();
    pass.readiness = Some(if has(|it| matches!(it, Finding::CreateIsUnfinished)) {
        Readiness::Creating
    } else if found.is_some() && findings.is_empty() {
        Readiness::Available
    } else {
        Readiness::Unavailable
    });
}
