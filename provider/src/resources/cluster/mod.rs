//! `rediskube_cluster`.

mod arguments;
mod config;
pub mod errors;
mod forecast;
mod identity;
pub mod outputs;
pub mod sources;
mod summary;
pub mod warnings;

use rediskube_model::cluster::ClusterSpec;
use rediskube_model::problem::Problem;
use rediskube_model::record::Arguments;
use rediskube_model::step::Disruption;
use rediskube_model::survey::Unreachable;
use rediskube_reconcile::forecast::Basis;
use rediskube_reconcile::plan::{Prior, Refusal, check_owner};
use rediskube_service::cluster::{self as service, ClusterId, Lookup, Run};

use crate::session::Postponed;
use crate::typed::{
    Change, Context, Diagnostic, OrFail, Plan, Resource, Result, State, not_importable,
};
use errors::Operation;
pub use identity::Identity;
use outputs::{Endpoints, Outputs, Status};

pub struct Cluster;

impl Resource for Cluster {
    const NAME: &str = "rediskube_cluster";
    const REPLACED_BY: &[&str] = &["name", "namespace", "mode"];
    const IDENTIFIED_BY: &[&str] = &["name", "namespace"];
    const STOPS_ITSELF: bool = true;

    type Args = ClusterSpec;
    type Outputs = Outputs;
    type Identity = Identity;

    fn validate(spec: &ClusterSpec) -> Vec<Problem> {
        spec.validate()
    }

    fn identity(spec: &ClusterSpec) -> Identity {
        Identity {
            namespace: spec.namespace.clone(),
            name: spec.name.clone(),
        }
    }

    fn private(outputs: &Outputs) -> Vec<u8> {
        outputs
            .basis
            .as_ref()
            .map(Basis::to_bytes)
            .unwrap_or_default()
    }

    fn restore(outputs: &mut Outputs, private: &[u8]) {
        outputs.basis = Basis::from_bytes(private);
    }

    async fn plan(cx: &Context, change: Change<'_, Self>) -> Result<Plan> {
        let observed = (change.prior.zip(change.config.known()))
            .filter(|(state, spec)| prior(state).only_observes(spec));
        if let Some((state, spec)) = observed.filter(|_| cx.session.connection().is_some()) {
            Box::pin(show_observed(cx, state, spec)).await?;
        }
        let is_at_rest = |state: &State<Self>| observed.is_some() || !state.outputs.needs_repair();
        if !change.changed && change.prior.is_some_and(is_at_rest) {
            return Ok(Plan::keep());
        }
        arguments::warn(cx, &change).await;
        config::check(cx, &change)?;
        let endpoints = change
            .config
            .known_for(Endpoints::ARGUMENTS)
            .map(Endpoints::of);
        let mut plan = endpoints.map_or_else(Plan::unknown, Endpoints::into_plan);
        let arguments = [Endpoints::ARGUMENTS, &["external"]].concat();
        if let Some(spec) = change.config.known_for(&arguments) {
            let before = change.prior.filter(|it| !it.outputs.needs_repair());
            let before = before.map(|it| (&it.args, &it.outputs.endpoints));
            plan = Endpoints::plan_external(plan, spec, before);
        }
        let Some(spec) = change.config.known() else {
            let named = change.config.known_for(&["name", "namespace"]);
            cx.warn_postponed(
                &named.map_or("A cluster".into(), |spec| ClusterId::of(spec).to_string()),
                &change.config.unknown(),
            );
            return Ok(plan);
        };
        let cap = change
            .prior
            .map_or(Disruption::None, |state| prior(state).cap(spec));
        let plan = forecast::add_to(plan.with("disruption", cap), change.prior, spec);
        let id = ClusterId::of(spec);
        if observed.is_some() {
            return Ok(plan);
        }
        let unknown = postponed(cx, spec);
        if cx.session.connection().is_none() || !unknown.is_empty() {
            cx.warn_postponed(&id.to_string(), &unknown);
            return Ok(plan);
        }
        let planned = Box::pin(service::plan(cx.scope()?, spec, change.prior.map(prior))).await;
        match planned.map_err(|error| Operation::Read.failure(&id, error)) {
            Ok(planned) => {
                if let Some(warning) = summary::of_plan(&id, &planned) {
                    cx.warn(warning);
                }
            }
            // A destroy starts with this plan, and must not fail for what it is about to remove.
            Err(failure) if !change.changed => {
                for error in failure.0 {
                    let detail = format!("{}\n\n{}", error.summary, error.detail);
                    cx.warn(Diagnostic::warning(
                        format!("Apply may not be able to repair {id}"),
                        detail,
                    ));
                }
            }
            Err(failure) => return Err(failure),
        }
        Ok(plan)
    }

    async fn plan_delete(cx: &Context, state: &State<Self>) -> Result<()> {
        let id = ClusterId::of(&state.args);
        if state.outputs.maker.is_some() {
            cx.warn(Diagnostic::warning(
                format!("The imported workload {id} stays"),
                "Only what the provider has added to it is removed.",
            ));
        }
        service::check_unprotected(&state.args).map_err(|it| Operation::Destroy.failure(&id, it))
    }

    async fn create(cx: &Context, spec: &ClusterSpec) -> Result<Outputs> {
        let run = Run::new(cx.scope()?, cx.cancel());
        let created = service::create(&run, spec).await;
        let reading = finish(cx, run, spec, Operation::Create, created)?;
        Ok(Outputs::of(spec, &reading))
    }

    async fn read(cx: &Context, state: State<Self>) -> Result<Option<State<Self>>> {
        let (id, lookup) = (
            ClusterId::of(&state.args),
            Lookup::of(&prior(&state), &state.args),
        );
        let read = Box::pin(service::refresh(cx.scope()?, &id, lookup)).await;
        let Some((reading, basis)) = read.or_fail(Operation::Read.cannot(&id))? else {
            return Ok(None);
        };
        // A plan with no changes has no other occasion to say it.
        let settled = reading.snapshot.record.settled.iter();
        let earlier = settled.filter(|it| it.has_unbudgeted_default());
        for warning in earlier.filter_map(Arguments::memory_warning) {
            let summary = format!("{id} keeps the maxmemory of an earlier release");
            cx.warn(Diagnostic::warning(summary, format!("With it, {warning}.")));
        }
        if let Some(warning) = warnings::of_incidents(&id, &reading.incidents()) {
            cx.warn(warning);
        }
        if let Err(Refusal::OwnedByAnother(owner)) =
            check_owner(&reading.snapshot.record, cx.scope()?.owner)
        {
            let summary = format!("{id} belongs to {owner}");
            cx.warn(Diagnostic::warning(summary, errors::not_ours(&id)));
        }
        let args = reading.snapshot.spec(&state.args);
        Ok(Some(State {
            outputs: Outputs {
                basis: Some(basis),
                ..Outputs::of(&args, &reading)
            },
            args,
        }))
    }

    async fn update(cx: &Context, state: &mut State<Self>, spec: &ClusterSpec) -> Result<()> {
        let run = Run::new(cx.scope()?, cx.cancel());
        let update = service::update(&run, prior(state), spec).await;
        if let Some(reading) = &update.reading {
            let in_effect = if update.outcome.is_ok() {
                spec
            } else {
                &state.args
            };
            state.outputs = Outputs::of(in_effect, reading);
        }
        finish(cx, run, spec, Operation::Update, update.outcome)
    }

    async fn delete(cx: &Context, state: &State<Self>) -> Result<()> {
        let run = Run::new(cx.scope()?, cx.cancel());
        let destroyed = service::destroy(&run, prior(state)).await;
        finish(cx, run, &state.args, Operation::Destroy, destroyed)
    }

    async fn import(cx: &Context, identity: Identity) -> Result<ClusterSpec> {
        let id = identity.id();
        let imported = service::import(cx.connection()?, &id).await;
        if let Some(imported) = imported.map_err(|it| Operation::Import.failure(&id, it))? {
            if imported.needs_login {
                let detail = format!("For now {}.", Unreachable::NoLogin);
                cx.warn(Diagnostic::warning(format!("{id} needs a login"), detail));
            }
            return Ok(imported.spec);
        }
        let cause = format!(
            "There is no cluster, workload or pod {id}. `terraform-provider-rediskube discover` lists the Redis that others made"
        );
        // Listing them takes rights in every namespace.
        let error = match Self::import_ids(cx).await {
            Ok(ids) => not_importable(&cause, &ids),
            Err(_) => Diagnostic::error("Cannot import", format!("{cause}.")),
        };
        Err(error.into())
    }

    async fn import_ids(cx: &Context) -> Result<Vec<String>> {
        service::list(cx.connection()?)
            .await
            .or_fail("Cannot list the clusters")
    }
}

fn prior(State { args, outputs }: &State<Cluster>) -> Prior<'_> {
    Prior {
        spec: args,
        has_original: outputs.maker.is_some(),
        has_members: !outputs.status.members.is_empty(),
        repair: outputs.repair(),
        replaceable: outputs.basis.as_ref().map_or(&[], |it| &it.replaceable),
    }
}

/// Reports the run's warnings, and words its error.
fn finish<T>(
    cx: &Context,
    run: Run,
    spec: &ClusterSpec,
    operation: Operation,
    outcome: std::result::Result<T, service::Error>,
) -> Result<T> {
    let id = ClusterId::of(spec);
    warnings::report(cx, &id, run);
    outcome.map_err(|error| operation.failure(&id, error))
}

fn postponed(cx: &Context, spec: &ClusterSpec) -> Vec<String> {
    let pools = spec
        .pool_names()
        .into_iter()
        .map(|name| (format!("node pool {name}"), Postponed::NodePool(name)));
    let spreads = spec.zone_spread.iter().map(|name| {
        (
            format!("zone spread {name}"),
            Postponed::ZoneSpread(name.clone()),
        )
    });
    pools
        .chain(spreads)
        .filter(|(_, what)| cx.session.is_postponed(what))
        .map(|(name, _)| name)
        .collect()
}

/// Says what an original workload survives, and what is wrong with it.
async fn show_observed(cx: &Context, state: &State<Cluster>, spec: &ClusterSpec) -> Result<()> {
    let (id, outputs) = (ClusterId::of(spec), &state.outputs);
    let mut fresh = None;
    // The refresh had only the state to go by, and the configuration may hold the login.
    if outputs.status.members.is_empty() {
        let read = service::observe_original(cx.scope()?, spec).await;
        fresh = (read
            .map_err(|it| Operation::Read.failure(&id, it))?
            .as_ref())
        .map(Status::of);
    }
    let status = fresh.as_ref().unwrap_or(&outputs.status);
    let maker = outputs.maker.as_deref().unwrap_or_default();
    cx.warn(summary::of_observed(
        &id,
        maker,
        status.survives,
        &status.findings,
    ));
    Ok(())
}
