//! Words what the output `changes` cannot hold, as at most one warning for each cluster.

use rediskube_model::layout::Survives;
use rediskube_model::takeover::Takeover;
use rediskube_placement::picture;
use rediskube_reconcile::takeover;
use rediskube_service::cluster::{ClusterId, Planned};

use crate::resources::NAME_IS_TAKEN;
use crate::typed::Diagnostic;

/// `None` for a routine update.
pub fn of_plan(id: &ClusterId, planned: &Planned) -> Option<Diagnostic> {
    let (plan, target) = (&planned.plan, &planned.plan.target);
    let is_routine = (planned.running.as_ref())
        .is_some_and(|it| it.existing().keeps_seats_in(target))
        && target.remaining_original().is_none()
        && plan.cannot_move.is_none()
        && plan.warnings.is_empty()
        && (plan.changes.away.is_empty() || !plan.changes.must_wait);
    if is_routine {
        return None;
    }
    let taken = planned.name_is_taken.then(|| {
        format!("{id} exists. Unless this plan replaces it, apply will refuse: import it instead. {NAME_IS_TAKEN}")
    });
    let lines: Vec<String> = taken
        .into_iter()
        .chain([changes(planned)])
        .chain(
            plan.cannot_move
                .iter()
                .map(|it| format!("\nNo member can be moved: {it}")),
        )
        .chain(plan.warnings.iter().map(|it| format!("\nNote: {it}")))
        .chain(
            plan.holds
                .iter()
                .map(|it| format!("\nApply will refuse while this holds. {it}")),
        )
        .chain(
            plan.cleanup_advice()
                .iter()
                .map(|it| format!("\nAfterwards: {it}")),
        )
        .collect();
    let summary = match target.awaits_handover() && target.spec().takeover != Takeover::Complete {
        true => format!("Plan for {id}: the original servers stay the primaries"),
        false => format!("Plan for {id}: survives = \"{}\"", target.layout.survives),
    };
    Some(Diagnostic::warning(summary, lines.join("\n")))
}

/// The layout of a new cluster, or what happens to a running one.
fn changes(Planned { plan, running, .. }: &Planned) -> String {
    let steps = match running {
        None => return picture(&plan.target.spec().name, &plan.target.layout),
        Some(running) if plan.target.awaits_handover() => {
            takeover::steps(&plan.target, &running.observed)
        }
        Some(_) => plan.changes.lines(),
    };
    match steps.is_empty() {
        true => "No member restarts or moves.".to_owned(),
        false => format!("Apply will:\n  - {}", steps.join("\n  - ")),
    }
}

pub fn of_observed(
    id: &ClusterId,
    maker: &str,
    survives: Survives,
    findings: &[String],
) -> Diagnostic {
    let found: String = findings.iter().map(|it| format!("Found: {it}\n")).collect();
    Diagnostic::warning(
        format!("{id} is only observed: survives = \"{survives}\""),
        format!(
            "Made by: {maker}.\n{found}Nothing changes until takeover is \"replicate\" or \"complete\"."
        ),
    )
}
