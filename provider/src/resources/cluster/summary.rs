//! Words a plan, as one warning for each cluster.

use rediskube_model::layout::Survives;
use rediskube_model::takeover::Takeover;
use rediskube_placement::picture;
use rediskube_reconcile::takeover;
use rediskube_service::cluster::{ClusterId, Planned};

use crate::resources::NAME_IS_TAKEN;
use crate::typed::Diagnostic;

/// `findings` are those of the refresh.
pub fn of_plan(id: &ClusterId, planned: &Planned, findings: &[String]) -> Diagnostic {
    let (plan, target) = (&planned.plan, &planned.plan.target);
    let found = findings.iter().map(|finding| format!("Found: {finding}"));
    let taken = planned.name_is_taken.then(|| {
        format!("{id} exists. Unless this plan replaces it, apply will refuse: import it instead. {NAME_IS_TAKEN}")
    });
    let lines: Vec<String> = found
        .chain(taken)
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
    Diagnostic::warning(summary, lines.join("\n"))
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
