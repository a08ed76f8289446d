//! Reads a cluster for a plan that is about to be made, and notes what its forecast will need.

use rediskube_model::step::Disruption;
use rediskube_reconcile::forecast::Basis;
use rediskube_reconcile::plan::Prior;

use super::driver::Purpose;
use super::plan::make_plan;
use super::read::{Reader, findings_in, surroundings};
use super::{CallError, ClusterId, Lookup, Reading};
use crate::Scope;

/// Unlike [`super::read`], it looks at the pools, taints and spreads that the batch has planned so far.
pub async fn refresh(
    scope: Scope<'_>,
    id: &ClusterId,
    lookup: Lookup<'_>,
) -> Result<Option<(Reading, Basis)>, CallError> {
    let reader = Reader::new(scope, id, Purpose::Read);
    let Some(found) = reader.find(lookup).await? else {
        return Ok(None);
    };
    let snapshot = &found.snapshot;
    let live = surroundings(scope, snapshot).await?;
    let is_unsettled = live.as_ref().is_some_and(|(inventory, catalog)| {
        let planned = scope.batch.ledger.after_catalog(inventory, catalog);
        planned.is_some_and(|it| {
            (snapshot.existing()).is_unsettled_by((inventory, catalog), (&it.0, &it.1))
        })
    });
    let reading = Reading {
        findings: findings_in(live.as_ref(), snapshot),
        snapshot: snapshot.clone(),
    };
    let mut basis = Basis::of(snapshot);
    basis.awaits_catalog = is_unsettled;
    if (is_unsettled || !reading.findings.is_empty())
        && snapshot.record.remaining_original().is_none()
    {
        let spec = snapshot.existing().true_spec();
        let prior = Prior {
            spec: &spec,
            has_original: false,
            has_members: true,
            repair: if is_unsettled {
                Disruption::Move
            } else {
                reading.repair()
            },
            replaceable: &basis.replaceable,
        };
        // The plan that follows meets the same error, and reports it.
        if let Ok(repair) =
            Box::pin(make_plan(&reader, &spec, Some(&found), Some(prior), false)).await
        {
            basis.note_repair(&repair);
        }
    }
    Ok(Some((reading, basis)))
}
