//! What pools and taints share: checking and changing their marks on nodes.

use rediskube_runtime::nodes::{self, Difference, Finding, Marking, Node, some_of, survey};

use crate::typed::{Context, Diagnostic, Failure, OrFail, Result};

/// For refresh and plan, which share one read.
pub async fn nodes(cx: &Context) -> Result<std::sync::Arc<[Node]>> {
    cx.session
        .nodes(cx.connection()?)
        .await
        .or_fail("Cannot list the nodes")
}

pub async fn fresh_nodes(cx: &Context) -> Result<Vec<Node>> {
    nodes::list(cx.connection()?)
        .await
        .or_fail("Cannot list the nodes")
}

pub fn covered(marking: &Marking, nodes: &[Node]) -> Vec<String> {
    nodes
        .iter()
        .filter(|node| marking.covers(node))
        .map(|node| node.name.clone())
        .collect()
}

pub fn lines(findings: &[Finding]) -> Vec<String> {
    findings.iter().map(Finding::to_string).collect()
}

/// The error for the findings that no apply can mend, if there are any.
pub fn obstacle(subject: &str, findings: &[Finding]) -> Option<Diagnostic> {
    let blocking = findings
        .iter()
        .filter(|finding| finding.difference.blocks());
    let lines: String = blocking.map(|finding| format!("  {finding}\n")).collect();
    let advice =
        "What others put on a node is never changed. Remove it there, or choose another key.";
    (!lines.is_empty()).then(|| {
        Diagnostic::error(
            format!("{subject} does not fit on its nodes"),
            format!("{lines}\n{advice}"),
        )
    })
}

/// Refuses at plan what apply would refuse. What another resource has put on a node may be gone by
/// then, so that is a warning.
pub fn check_at_plan(
    cx: &Context,
    subject: &str,
    findings: &[Finding],
    changed: bool,
) -> Result<()> {
    let is_final = |finding: &Finding| {
        matches!(
            finding.difference,
            Difference::Taken { owner: None, .. } | Difference::UnreadableClaims
        )
    };
    object(
        cx,
        obstacle(subject, findings),
        changed && findings.iter().any(is_final),
    )
}

/// An error if `refuses`, and otherwise a warning.
pub fn object(cx: &Context, error: Option<Diagnostic>, refuses: bool) -> Result<()> {
    match error {
        Some(error) if refuses => return Err(error.into()),
        Some(error) => cx.warn(Diagnostic::warning(error.summary, error.detail).at(error.path)),
        None => {}
    }
    Ok(())
}

pub fn refuse(error: Option<Diagnostic>) -> Result<()> {
    error.map_or(Ok(()), |error| Err(Failure::from(error)))
}

/// A node may have left, so this is no error; but it may be a typing mistake.
pub fn warn_of_absent(cx: &Context, subject: &str, names: &[String], nodes: &[Node]) {
    let is_absent = |name: &&String| nodes.iter().all(|node| node.name != **name);
    let absent: Vec<_> = names.iter().filter(is_absent).cloned().collect();
    if !absent.is_empty() {
        let detail = format!(
            "Not found: {}. One that joins later is a finding in the next plan.",
            some_of(&absent)
        );
        cx.warn(
            Diagnostic::warning(format!("{subject} names nodes that do not exist"), detail)
                .at(["node_names"]),
        );
    }
}

/// Returns the nodes as they are afterwards.
pub async fn apply(
    cx: &Context,
    subject: &str,
    marking: &Marking,
    nodes: Vec<Node>,
) -> Result<Vec<Node>> {
    let marked = nodes::mark(cx.connection()?, marking, nodes).await;
    cx.session.forget_nodes().await;
    let marked = marked
        .map_err(|error| {
            format!(
                "{error}\n\nSome nodes may have been changed. The next apply goes on from here."
            )
        })
        .or_fail(format!("{subject} could not change a node"))?;
    refuse(obstacle(subject, &survey(marking, &marked)))?;
    Ok(marked)
}
