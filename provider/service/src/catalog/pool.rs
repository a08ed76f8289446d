//! Node pools.

use std::collections::BTreeSet;

use rediskube_kubernetes::nodes::{Mark, Marking, Node, survey};
use rediskube_model::catalog::NodePoolSpec;
use rediskube_model::record::Owner;

use super::{Error, Finding, Planning, Warning, check_owner, marks, records};
use crate::Scope;

pub struct Reading {
    pub nodes: Vec<String>,
    pub zones: BTreeSet<String>,
    pub findings: Vec<Finding>,
    /// `None` while the record is missing.
    pub owner: Option<Owner>,
}

impl Reading {
    fn of(marking: &Marking, nodes: &[Node], owner: Option<Owner>) -> Self {
        let covered = nodes.iter().filter(|node| marking.covers(node));
        Self {
            nodes: marks::covered(marking, nodes),
            zones: covered.filter_map(Node::zone).cloned().collect(),
            findings: marks::findings(marking, nodes),
            owner,
        }
    }
}

/// How the nodes differ from `pool`. A caller that plans clusters too has put the pool in the
/// batch's ledger, which takes no connection.
pub async fn plan(
    scope: Scope<'_>,
    pool: &NodePoolSpec,
    planning: Planning,
    warnings: &mut Vec<Warning>,
) -> Result<Vec<Finding>, Error> {
    match planning {
        Planning::Create => {
            warnings.extend(records::warn_if_taken::<NodePoolSpec>(scope, &pool.name).await?);
        }
        Planning::Update => check_owner::<NodePoolSpec>(scope, &pool.name).await?,
        Planning::Unchanged => {}
    }
    let (marking, nodes) = (marking_of(scope, pool), marks::nodes(scope).await?);
    warnings.extend(marks::absent(&pool.node_names, &nodes));
    if pool.node_names.is_empty()
        && pool.autoscaling.is_none()
        && !nodes.iter().any(|node| marking.covers(node))
    {
        warnings.push(Warning::EmptyPool(pool.requirements()));
    }
    let findings = survey(&marking, &nodes);
    marks::check_at_plan(&findings, planning != Planning::Unchanged, warnings)?;
    Ok(findings.into_iter().map(Finding::Nodes).collect())
}

pub async fn create(scope: Scope<'_>, pool: &NodePoolSpec) -> Result<Reading, Error> {
    let (marking, nodes) = prepare(scope, pool).await?;
    records::create(scope, &pool.name, pool, false).await?;
    finish(scope, pool, &marking, nodes).await
}

/// The recorded arguments, or `known` where the record cannot give them. `None` when it is gone.
pub async fn read(
    scope: Scope<'_>,
    mut known: NodePoolSpec,
) -> Result<Option<(NodePoolSpec, Reading)>, Error> {
    let (record, nodes) = tokio::try_join!(records::get(scope, &known.name), marks::nodes(scope))?;
    let before = marking_of(scope, &known);
    // While labels remain the pool still exists, so that a destroy can take them off.
    if record.is_none() && !nodes.iter().any(|node| before.has_claims_on(node)) {
        return Ok(None);
    }
    let owner = record.as_ref().map(|it| it.owner.clone());
    let finding = records::refresh(&mut known, record, &before.owner);
    let mut reading = Reading::of(&marking_of(scope, &known), &nodes, owner);
    reading.findings.extend(finding);
    Ok(Some((known, reading)))
}

pub async fn update(
    scope: Scope<'_>,
    prior: &NodePoolSpec,
    pool: &NodePoolSpec,
) -> Result<Reading, Error> {
    records::check_as_planned(scope, &pool.name, prior, pool).await?;
    let (marking, nodes) = prepare(scope, pool).await?;
    finish(scope, pool, &marking, nodes).await
}

pub async fn destroy(scope: Scope<'_>, pool: &NodePoolSpec) -> Result<(), Error> {
    check_owner::<NodePoolSpec>(scope, &pool.name).await?;
    let marking = Marking::none(marking_of(scope, pool).owner);
    marks::apply(scope, &marking, marks::fresh_nodes(scope).await?).await?;
    records::delete::<NodePoolSpec>(scope, &pool.name).await
}

fn marking_of(scope: Scope<'_>, pool: &NodePoolSpec) -> Marking {
    Marking {
        owner: records::place::<NodePoolSpec>(scope, &pool.name),
        marks: (pool.node_labels().into_iter())
            .map(|(key, value)| Mark::Label { key, value })
            .collect(),
        pool: Some(pool.clone()),
    }
}

/// The marking and the nodes, once it is clear that the labels can go on all of them.
async fn prepare(scope: Scope<'_>, pool: &NodePoolSpec) -> Result<(Marking, Vec<Node>), Error> {
    let (marking, nodes) = (marking_of(scope, pool), marks::fresh_nodes(scope).await?);
    marks::check_free(&survey(&marking, &nodes))?;
    Ok((marking, nodes))
}

async fn finish(
    scope: Scope<'_>,
    pool: &NodePoolSpec,
    marking: &Marking,
    nodes: Vec<Node>,
) -> Result<Reading, Error> {
    let nodes = marks::apply(scope, marking, nodes).await?;
    records::write(scope, &pool.name, pool).await?;
    Ok(Reading::of(marking, &nodes, Some(scope.owner.clone())))
}
