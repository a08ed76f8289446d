//! What pools and taints share: checking and changing their marks on nodes.

use std::sync::Arc;

use rediskube_kubernetes::nodes::{self, Difference, Marking, Node, survey};

use super::{Error, Finding, Warning};
use crate::Scope;

/// For reads and plans, which share one list.
pub async fn nodes(scope: Scope<'_>) -> Result<Arc<[Node]>, Error> {
    scope.nodes().await.map_err(Error::CannotListNodes)
}

pub async fn fresh_nodes(scope: Scope<'_>) -> Result<Vec<Node>, Error> {
    nodes::list(scope.connection)
        .await
        .map_err(Error::CannotListNodes)
}

pub fn covered(marking: &Marking, nodes: &[Node]) -> Vec<String> {
    let covered = nodes.iter().filter(|node| marking.covers(node));
    covered.map(|node| node.name.clone()).collect()
}

pub fn findings(marking: &Marking, nodes: &[Node]) -> Vec<Finding> {
    survey(marking, nodes)
        .into_iter()
        .map(Finding::Nodes)
        .collect()
}

/// Fails for the findings that no apply can repair.
pub fn check_free(findings: &[nodes::Finding]) -> Result<(), Error> {
    let taken: Vec<_> = findings
        .iter()
        .filter(|it| it.difference.blocks())
        .cloned()
        .collect();
    if taken.is_empty() {
        Ok(())
    } else {
        Err(Error::MarksAreTaken(taken))
    }
}

/// Refuses at plan what apply would refuse. What another resource has put on a node may be gone by
/// then, so that is a warning.
pub fn check_at_plan(
    findings: &[nodes::Finding],
    is_changed: bool,
    warnings: &mut Vec<Warning>,
) -> Result<(), Error> {
    let is_final = |it: &nodes::Finding| {
        matches!(
            it.difference,
            Difference::Taken { owner: None, .. } | Difference::UnreadableClaims
        )
    };
    let refuses = is_changed && findings.iter().any(is_final);
    check_free(findings).or_else(|error| error.or_warning(refuses, warnings))
}

pub fn absent(names: &[String], nodes: &[Node]) -> Option<Warning> {
    let is_absent = |name: &&String| nodes.iter().all(|node| node.name != **name);
    let absent: Vec<_> = names.iter().filter(is_absent).cloned().collect();
    (!absent.is_empty()).then_some(Warning::AbsentNodes(absent))
}

/// Returns the nodes as they are afterwards.
pub async fn apply(
    scope: Scope<'_>,
    marking: &Marking,
    nodes: Vec<Node>,
) -> Result<Vec<Node>, Error> {
    let marked = nodes::mark(scope.connection, marking, nodes).await;
    scope.forget_nodes().await;
    let marked = marked.map_err(Error::CannotMarkNodes)?;
    check_free(&survey(marking, &marked))?;
    Ok(marked)
}
