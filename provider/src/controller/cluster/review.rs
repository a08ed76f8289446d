//! Plans a change, and shows the plan in the status.

use rediskube_model::cluster::{ClusterSpec, Occasion};
use rediskube_model::problem::Problem;
use rediskube_reconcile::forecast::{Basis, Known};
use rediskube_reconcile::plan::{Prior, Refusal};
use rediskube_service::cluster::{self as service, Error, Reading};

use super::ClusterPass;
use super::work::Subject;
use crate::controller::words;

pub fn show_changes(
    pass: &mut ClusterPass,
    reading: &Reading,
    prior: Prior<'_>,
    spec: &ClusterSpec,
) {
    let mut basis = Basis::of(&reading.snapshot);
    basis
        .replaceable
        .retain(|it| prior.replaceable.contains(it));
    let known = Known {
        prior,
        basis: &basis,
        members: &pass.at_provider.members,
        survives: reading.snapshot.survives(),
        findings: &pass.at_provider.findings,
    };
    pass.at_provider.changes = known.changes(spec);
}

/// What `terraform plan` does. It changes nothing, and leaves the layout or the remedies in the status.
pub async fn review(
    pass: &mut ClusterPass,
    subject: &Subject,
    wanted: &ClusterSpec,
    prior: Option<Prior<'_>>,
) -> Result<(), Error> {
    let config = wanted.review_config(prior.map(|it| it.spec));
    if !config.refusals.is_empty() {
        return Err(Refusal::UnsafeChange(config.refusals).into());
    }
    if let Some(present) = prior.map(|it| it.spec.mode).filter(|it| *it != wanted.mode) {
        let message = format!("the cluster runs in {present} mode, which cannot change");
        let problem = Problem::new(&["mode"], message);
        return Err(Refusal::InvalidArgument(problem).into());
    }
    let scope = pass.cx.scope(&subject.owner);
    scope.forget_inventory().await;
    let planned = Box::pin(service::plan(scope, wanted, prior)).await;
    // The operation books its seats anew, and a change that waits must hold none.
    scope.batch.ledger.release(&wanted.namespace, &wanted.name);
    let shown = &mut pass.at_provider;
    if let Err(Error::Refused(Refusal::Placement(refusal))) = &planned {
        shown.remedies.clone_from(&refusal.remedies);
    }
    let plan = planned?.plan;
    let occasion = prior.map_or(Occasion::Create, |_| Occasion::Change);
    let ineffective = (wanted.ineffective(occasion).into_iter()).map(|it| Problem {
        message: format!("it has no effect. {}", it.cause),
        path: it.path.iter().map(ToString::to_string).collect(),
    });
    let of_arguments = config.warnings.into_iter().chain(ineffective);
    let of_arguments = of_arguments.map(|it| words::problems::<ClusterSpec>(&[it]));
    shown.warnings = of_arguments.chain(plan.warnings).collect();
    let seats = plan.target.layout.seats.iter();
    shown.layout = seats.map(|it| it.to_member(&wanted.name)).collect();
    shown.layout_survives = Some(plan.target.layout.survives);
    Ok(())
}
