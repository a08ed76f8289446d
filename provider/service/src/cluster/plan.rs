//! Gathers the facts for `reconcile::plan`. It changes nothing in Kubernetes.

use rediskube_kubernetes::cluster::{admission, recovery};
use rediskube_kubernetes::connection::Connection;
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::record::Stage;
use rediskube_model::step::Disruption;
use rediskube_reconcile::plan::{self, Change, Facts, Plan, Prior, Snapshot};

use super::driver::{Logins, Purpose};
use super::original::check_name_is_free;
use super::read::{Found, Reader};
use super::{ClusterId, Error, Lookup, restore};
use crate::Scope;

pub struct Planned {
    pub plan: Plan,
    /// What the plan changes. `None` for a cluster that is to be created.
    pub running: Option<Snapshot>,
    /// The caller knows of no such cluster, and there is one. Unless that is destroyed first, the
    /// create will be refused.
    pub name_is_taken: bool,
}

/// Also books the members' seats in the batch's ledger. `prior` is `None` for a create.
pub async fn plan(
    scope: Scope<'_>,
    spec: &ClusterSpec,
    prior: Option<Prior<'_>>,
) -> Result<Planned, Error> {
    let reader = Reader::new(scope, &ClusterId::of(spec), Purpose::Read);
    let lookup = prior.map_or(Lookup::own(spec), |prior| Lookup::of(&prior, spec));
    let found = reader.find(lookup).await.map_err(Error::Unreadable)?;
    if prior.is_none() && found.is_none() {
        check_name_is_free(&reader.cluster).await?;
    }
    (Box::pin(scope.check_last_backup(spec)).await).map_err(Error::CannotPlan)?;
    let stage = |found: &Found| found.snapshot.record.stage();
    let name_is_taken = prior.is_none() && found.as_ref().is_some_and(|it| stage(it).is_created());
    let found = found.filter(|it| it.snapshot.record.spec().mode == spec.mode || prior.is_some());
    let mut plan = make_plan(&reader, spec, found.as_ref(), prior, name_is_taken).await?;
    if prior.is_none() || plan.target.awaits_its_data() {
        Box::pin(restore::review(scope, spec, found.as_ref(), &mut plan)).await?;
    }
    let running = found.filter(|it| !name_is_taken && stage(it) != Stage::Creating);
    Ok(Planned {
        plan,
        running: running.map(|it| it.snapshot),
        name_is_taken,
    })
}

/// False also when that cannot be found out.
pub async fn lacks_namespace(connection: &Connection, id: &ClusterId) -> bool {
    admission::lacks_namespace(&id.api(connection)).await
}

pub(super) async fn make_plan(
    reader: &Reader<'_>,
    spec: &ClusterSpec,
    found: Option<&Found>,
    prior: Option<Prior<'_>>,
    replaces: bool,
) -> Result<Plan, Error> {
    let Reader { scope, cluster, .. } = reader;
    let memory_rule = match found {
        Some(found) => found.snapshot.record.target.memory_rule,
        None => {
            (recovery::memory_rule_of_kept_volumes(cluster).await).map_err(Error::cannot_plan)?
        }
    };
    let change = Change {
        spec,
        owner: scope.owner,
        present: found.map(|it| &it.snapshot),
        cap: prior.map_or(Disruption::Move, |prior| prior.cap(spec)),
        may_replace: prior.map(|prior| prior.replaceable),
        replaces,
        memory_rule,
    };
    if let Some(plan) = plan::without_facts(&change)? {
        return Ok(plan);
    }
    let ledger = &scope.batch.ledger;
    let catalog = (scope.catalog_for(spec).await).map_err(Error::cannot_plan)?;
    let trial = change.trial(&ledger.catalog(&catalog))?;
    scope.check_pods(&trial).await.map_err(Error::CannotPlan)?;
    let inheritance = found.and_then(|it| it.original_logins.inheritance.as_ref());
    let (admission, logins, inventory) = tokio::join!(
        admission::dry_run(cluster, &trial),
        Logins::read(cluster, spec, inheritance),
        scope.inventory(Some(&spec.namespace))
    );
    let mut admission = admission.map_err(Error::cannot_plan)?;
    let logins = logins.map_err(Error::CannotPlan)?;
    let users = logins.next_users(spec);
    admission.route_refusals.extend(logins.uncovered_name(spec).map(|name| {
        format!("the certificate in tls.secret_name does not cover {name}, so clients would reject it. Issue one that does")
    }));
    let facts = Facts {
        inventory: &inventory.map_err(Error::cannot_plan)?,
        catalog: &catalog,
        admission: &admission,
        users: users.as_ref().map_err(String::as_str),
    };
    Ok(tokio::task::block_in_place(|| {
        ledger.plan(&change, &facts)
    })?)
}
