//! What a taint would do to the nodes and to the members on them.

use rediskube_model::catalog::{NodePoolSpec, TaintSpec};
use rediskube_runtime::catalog;
use rediskube_runtime::nodes::{self, Difference, Finding, some_of};

use super::subject;
use crate::typed::{Context, Diagnostic, OrFail, Result};

/// The taint's nodes, as a pool; `None` if it names a pool that is not recorded.
pub async fn recorded_pool(cx: &Context, taint: &TaintSpec) -> Result<Option<NodePoolSpec>> {
    let Some(name) = &taint.node_pool else {
        return Ok(Some(NodePoolSpec {
            node_names: taint.node_names.clone(),
            ..NodePoolSpec::default()
        }));
    };
    match catalog::load(cx.connection()?, [name.as_str()], []).await {
        // The pool's own resource mends that, and must not be kept from it by a failed refresh.
        Err(catalog::Error::Damaged { .. }) => Ok(None),
        loaded => Ok(loaded
            .or_fail(format!("Cannot read the pool {name}"))?
            .node_pools
            .remove(name)),
    }
}

/// The pool as this plan will leave it, if the plan has it.
pub fn planned_pool(cx: &Context, taint: &TaintSpec) -> Option<NodePoolSpec> {
    let mut planned = cx.session.ledger.catalog(&Default::default());
    planned.node_pools.remove(taint.node_pool.as_ref()?)
}

pub fn no_pool(taint: &TaintSpec) -> Diagnostic {
    let name = taint.node_pool.as_deref().unwrap_or_default();
    let detail = "If this configuration creates it, refer to the resource, as in \
                  node_pool = rediskube_node_pool.NAME.name, so that it is planned first.";
    Diagnostic::error(format!("The pool {name} does not exist"), detail).at(["node_pool"])
}

/// The error for the members that the missing taints would evict, if there are any.
pub async fn eviction(
    cx: &Context,
    taint: &TaintSpec,
    findings: &[Finding],
) -> Result<Option<Diagnostic>> {
    let missing = findings
        .iter()
        .find(|finding| matches!(finding.difference, Difference::Missing(_)));
    let nodes = missing.map_or(&[][..], |finding| &finding.nodes);
    let evicted = (nodes::evicted_members(cx.connection()?, &taint.taint(), nodes).await).or_fail(
        format!(
            "{} cannot be checked against the running members",
            subject(taint)
        ),
    )?;
    let detail = format!(
        "These do not tolerate it for good: {}.\n\nFirst apply the taint with effect NoSchedule, and add \
         its toleration to their clusters. Then change the effect to NoExecute.",
        some_of(&evicted)
    );
    let summary = format!("{} would evict Redis members", subject(taint));
    Ok((!evicted.is_empty()).then(|| Diagnostic::error(summary, detail).at(["effect"])))
}
