//! Taints.
//!
//! Every argument changes in place, so that no node is ever without the taint in between. The
//! record's name is therefore a random one, or a manifest's, and follows no argument.

use rediskube_kubernetes::catalog::{self, Entry, Record};
use rediskube_kubernetes::nodes::{self, Difference, Mark, Marking, Node, survey};
use rediskube_model::catalog::{Catalog, NodePoolSpec, TaintSpec};
use rediskube_model::record::Owner;
use rediskube_reconcile::catalog::RecordedTaint;

use super::{Error, Finding, Planning, RecordAction, Warning, check_owner, marks, records};
use crate::Scope;

pub struct Reading {
    /// The name of its record, which the caller keeps.
    pub record: String,
    pub nodes: Vec<String>,
    pub findings: Vec<Finding>,
    /// `None` while the record is missing.
    pub owner: Option<Owner>,
}

impl Reading {
    fn of(record: &str, marking: &Marking, nodes: &[Node], owner: Option<Owner>) -> Self {
        Self {
            record: record.to_owned(),
            nodes: marks::covered(marking, nodes),
            findings: marks::findings(marking, nodes),
            owner,
        }
    }
}

/// How the nodes differ from `taint`. `record` is `None` for a create. A caller that plans clusters
/// too has put the taint in the batch's ledger, which takes no connection.
pub async fn plan(
    scope: Scope<'_>,
    taint: &TaintSpec,
    record: Option<&str>,
    planning: Planning,
    warnings: &mut Vec<Warning>,
) -> Result<Vec<Finding>, Error> {
    if let (Some(record), Planning::Update) = (record, planning) {
        let present = records::get_own::<TaintSpec>(scope, record).await?;
        if present.as_ref().and_then(id_of) != Some(taint.id()) {
            find_own(scope, &taint.id()).await?;
        }
    }
    let recorded = recorded_pool(scope, taint).await?;
    let mut in_batch = scope.batch.ledger.catalog(&Catalog::default()).node_pools;
    let planned = taint.node_pool.as_ref().and_then(|it| in_batch.remove(it));
    // A pool that grows brings the taint to new nodes, though none of the taint's arguments changes.
    let is_changed = planning != Planning::Unchanged
        || (recorded.is_some() && planned.is_some() && planned != recorded);
    let Some(pool) = planned.or(recorded) else {
        no_such_pool(taint).or_warning(is_changed, warnings)?;
        return Ok(vec![Finding::PoolIsMissing]);
    };
    let record = match record {
        Some(record) => record.to_owned(),
        None => {
            let (id, existing) = (taint.id(), find_own(scope, &taint.id()).await?);
            if existing.as_ref().is_some_and(|record| record.finished) {
                warnings.push(Warning::AlreadyExists {
                    kind: TaintSpec::KIND,
                    id,
                });
            }
            existing.map(|record| record.name).unwrap_or_default()
        }
    };
    let nodes = marks::nodes(scope).await?;
    let findings = survey(&marking_of(scope, taint, &record, Some(pool)), &nodes);
    if planning != Planning::Unchanged {
        warnings.extend(marks::absent(&taint.node_names, &nodes));
    }
    marks::check_at_plan(&findings, is_changed, warnings)?;
    if let Some(error) = eviction(scope, taint, &findings).await? {
        error.or_warning(is_changed, warnings)?;
    }
    Ok(findings.into_iter().map(Finding::Nodes).collect())
}

pub async fn create(scope: Scope<'_>, taint: &TaintSpec) -> Result<Reading, Error> {
    create_as(scope, &format!("{:016x}", rand::random::<u64>()), taint).await
}

/// The record gets this name, unless a create that was cut off has left one.
pub async fn create_as(scope: Scope<'_>, name: &str, taint: &TaintSpec) -> Result<Reading, Error> {
    let record = match find_own(scope, &taint.id()).await? {
        Some(record) if record.finished => return Err(already_exists(taint)),
        Some(unfinished) => unfinished.name,
        None => name.to_owned(),
    };
    let (marking, nodes) = prepare(scope, taint, &record).await?;
    records::create(scope, &record, taint, false).await?;
    finish(scope, taint, &record, &marking, nodes).await
}

/// The recorded arguments, or `known` where the record cannot give them. `None` when it is gone.
/// The record's name is not known just after an import.
pub async fn read(
    scope: Scope<'_>,
    mut known: TaintSpec,
    name: Option<&str>,
) -> Result<Option<(TaintSpec, Reading)>, Error> {
    let record = match name {
        Some(name) => records::get(scope, name).await?,
        None => find(scope, &known.id()).await?,
    };
    let name = (record.as_ref().map(|it| it.name.as_str()).or(name))
        .unwrap_or_default()
        .to_owned();
    let (nodes, ours) = (
        marks::nodes(scope).await?,
        marking_of(scope, &known, &name, None),
    );
    // While it is on a node the taint still exists, so that a destroy can take it off.
    if record.is_none() && !nodes.iter().any(|node| ours.has_claims_on(node)) {
        return Ok(None);
    }
    let owner = record.as_ref().map(|it| it.owner.clone());
    let finding = records::refresh(&mut known, record, &ours.owner);
    let marking = marking_of(scope, &known, &name, recorded_pool(scope, &known).await?);
    let mut reading = Reading::of(&name, &marking, &nodes, owner);
    if marking.pool.is_none() {
        reading.findings = vec![Finding::PoolIsMissing];
    }
    reading.findings.extend(finding);
    Ok(Some((known, reading)))
}

pub async fn update(
    scope: Scope<'_>,
    record: &str,
    prior: &TaintSpec,
    taint: &TaintSpec,
) -> Result<Reading, Error> {
    records::check_as_planned(scope, record, prior, taint).await?;
    if taint.id() != prior.id()
        && (find_own(scope, &taint.id()).await?).is_some_and(|other| other.name != record)
    {
        return Err(already_exists(taint));
    }
    let (marking, nodes) = prepare(scope, taint, record).await?;
    finish(scope, taint, record, &marking, nodes).await
}

pub async fn destroy(scope: Scope<'_>, record: &str, taint: &TaintSpec) -> Result<(), Error> {
    check_owner::<TaintSpec>(scope, record).await?;
    let marking = marking_of(scope, taint, record, None);
    marks::apply(scope, &marking, marks::fresh_nodes(scope).await?).await?;
    records::delete::<TaintSpec>(scope, record).await
}

pub async fn import(scope: Scope<'_>, id: &str) -> Result<TaintSpec, Error> {
    match find(scope, id).await? {
        Some(record) => record.spec.map_err(Error::UnusableRecord),
        None => Err(records::not_recorded::<TaintSpec>(
            scope,
            id,
            ids(scope).await?,
        )),
    }
}

pub async fn ids(scope: Scope<'_>) -> Result<Vec<String>, Error> {
    let mut ids: Vec<_> = records::list(scope)
        .await?
        .iter()
        .filter_map(id_of)
        .collect();
    ids.sort();
    Ok(ids)
}

/// What tells the records apart.
pub async fn list(scope: Scope<'_>) -> Result<Vec<RecordedTaint>, Error> {
    let recorded = |record: Record<TaintSpec>| RecordedTaint {
        id: id_of(&record),
        name: record.name,
        owner: record.owner,
    };
    Ok(records::list(scope)
        .await?
        .into_iter()
        .map(recorded)
        .collect())
}

fn id_of(record: &Record<TaintSpec>) -> Option<String> {
    record.spec.as_ref().ok().map(TaintSpec::id)
}

async fn find(scope: Scope<'_>, id: &str) -> Result<Option<Record<TaintSpec>>, Error> {
    let mut all = records::list(scope).await?.into_iter();
    Ok(all.find(|record| id_of(record).as_deref() == Some(id)))
}

/// Fails for a record that is another owner's.
async fn find_own(scope: Scope<'_>, id: &str) -> Result<Option<Record<TaintSpec>>, Error> {
    let found = find(scope, id).await?;
    if let Some(record) = &found {
        super::refuse_another::<TaintSpec>(scope, &record.name, &record.owner)?;
    }
    Ok(found)
}

fn already_exists(taint: &TaintSpec) -> Error {
    Error::AlreadyExists {
        kind: TaintSpec::KIND,
        id: taint.id(),
    }
}

fn no_such_pool(taint: &TaintSpec) -> Error {
    Error::NoSuchPool(taint.node_pool.clone().unwrap_or_default())
}

fn marking_of(
    scope: Scope<'_>,
    taint: &TaintSpec,
    record: &str,
    pool: Option<NodePoolSpec>,
) -> Marking {
    Marking {
        owner: records::place::<TaintSpec>(scope, record),
        marks: vec![Mark::Taint(taint.taint())],
        pool,
    }
}

/// The taint's nodes, as a pool. `None` if it names a pool that is not recorded.
async fn recorded_pool(scope: Scope<'_>, taint: &TaintSpec) -> Result<Option<NodePoolSpec>, Error> {
    let Some(name) = &taint.node_pool else {
        return Ok(Some(NodePoolSpec {
            node_names: taint.node_names.clone(),
            ..NodePoolSpec::default()
        }));
    };
    match catalog::load(scope.connection, [name.as_str()], []).await {
        Ok(mut loaded) => Ok(loaded.node_pools.remove(name)),
        // The pool's own apply repairs that, and must not be kept from it by a failed read of the taint.
        Err(catalog::Error::Damaged { .. }) => Ok(None),
        Err(cause) => Err(Error::RecordCallFailed {
            action: RecordAction::Read,
            kind: NodePoolSpec::KIND,
            name: name.clone(),
            cause,
        }),
    }
}

/// The error for the members that the missing taints would evict, if there are any.
async fn eviction(
    scope: Scope<'_>,
    taint: &TaintSpec,
    findings: &[nodes::Finding],
) -> Result<Option<Error>, Error> {
    let missing = findings
        .iter()
        .find(|it| matches!(it.difference, Difference::Missing(_)));
    let nodes = missing.map_or(&[][..], |finding| &finding.nodes);
    let evicted = nodes::evicted_members(scope.connection, &taint.taint(), nodes).await;
    let evicted = evicted.map_err(Error::CannotListMembers)?;
    Ok((!evicted.is_empty()).then_some(Error::WouldEvict(evicted)))
}

/// The marking and the nodes, once it is clear that the taint can go on all of them.
async fn prepare(
    scope: Scope<'_>,
    taint: &TaintSpec,
    record: &str,
) -> Result<(Marking, Vec<Node>), Error> {
    let pool = (recorded_pool(scope, taint).await?).ok_or_else(|| no_such_pool(taint))?;
    let (marking, nodes) = (
        marking_of(scope, taint, record, Some(pool)),
        marks::fresh_nodes(scope).await?,
    );
    let findings = survey(&marking, &nodes);
    marks::check_free(&findings)?;
    match eviction(scope, taint, &findings).await? {
        Some(error) => Err(error),
        None => Ok((marking, nodes)),
    }
}

async fn finish(
    scope: Scope<'_>,
    taint: &TaintSpec,
    record: &str,
    marking: &Marking,
    nodes: Vec<Node>,
) -> Result<Reading, Error> {
    let nodes = marks::apply(scope, marking, nodes).await?;
    records::write(scope, record, taint).await?;
    Ok(Reading::of(
        record,
        marking,
        &nodes,
        Some(scope.owner.clone()),
    ))
}
