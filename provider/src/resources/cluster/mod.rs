//! `rediskube_cluster`.

mod apply;
mod config;
mod conflicts;
mod identity;
pub mod live;
pub mod outputs;
mod proposal;
mod refusal;
pub mod sources;
mod takeover;

use rediskube_model::cluster::ClusterSpec;
use rediskube_model::problem::Problem;
use rediskube_model::record::Arguments;
use rediskube_model::step::Disruption;
use rediskube_model::takeover::Takeover;
use rediskube_reconcile::change::disruption_between;
use rediskube_runtime::deployment::{self, Deployment};

use super::NAME_IS_TAKEN;
use crate::session::Postponed;
use crate::typed::{
    Change, Context, Diagnostic, OrFail, Plan, Resource, Result, State, not_importable,
};
pub use identity::Identity;
use live::{Live, Lookup};
use outputs::{Endpoints, Outputs};
use proposal::Proposal;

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

    async fn plan(cx: &Context, change: Change<'_, Self>) -> Result<Plan> {
        let observed = change
            .prior
            .zip(change.config.known())
            .filter(|(prior, spec)| takeover::only_observes(prior, spec));
        if let Some((prior, spec)) = observed.filter(|_| cx.session.connection().is_some()) {
            Box::pin(takeover::report(cx, prior, spec)).await?;
        }
        let is_at_rest =
            |prior: &State<Self>| observed.is_some() || prior.outputs.status.findings.is_empty();
        if !change.changed && change.prior.is_some_and(is_at_rest) {
            return Ok(Plan::keep());
        }
        config::check(cx, &change)?;
        let endpoints = change
            .config
            .known_for(Endpoints::ARGUMENTS)
            .map(Endpoints::of);
        let plan = endpoints.map_or_else(Plan::unknown, Endpoints::into_plan);
        let Some(spec) = change.config.known() else {
            let named = change.config.known_for(&["name", "namespace"]);
            cx.warn_postponed(
                &named.map_or("A cluster".into(), |spec| Self::identity(spec).to_string()),
                &change.config.unknown(),
            );
            return Ok(plan);
        };
        let cap = change
            .prior
            .map_or(Disruption::None, |prior| cap(prior, spec));
        if observed.is_some() {
            return Ok(plan.with("disruption", cap));
        }
        let unknown = postponed(cx, spec);
        if cx.session.connection().is_none() || !unknown.is_empty() {
            cx.warn_postponed(&Self::identity(spec).to_string(), &unknown);
            return Ok(plan.with("disruption", cap));
        }
        match Box::pin(show(cx, spec, change.prior, cap)).await {
            // A destroy starts with this plan, and must not fail for what it is about to remove.
            Err(failure) if !change.changed => {
                for error in failure.0 {
                    let detail = format!("{}\n\n{}", error.summary, error.detail);
                    cx.warn(Diagnostic::warning(
                        format!("Apply may not be able to repair {}", Self::identity(spec)),
                        detail,
                    ));
                }
            }
            outcome => outcome?,
        }
        Ok(plan.with("disruption", cap))
    }

    async fn plan_delete(cx: &Context, prior: &State<Self>) -> Result<()> {
        if prior.outputs.maker.is_some() {
            let summary = format!(
                "The imported workload {} stays",
                Self::identity(&prior.args)
            );
            cx.warn(Diagnostic::warning(
                summary,
                "Only what the provider has added to it is removed.",
            ));
        }
        apply::check_unprotected(&prior.args)
    }

    async fn create(cx: &Context, spec: &ClusterSpec) -> Result<Outputs> {
        apply::create(cx, spec).await
    }

    async fn read(cx: &Context, state: State<Self>) -> Result<Option<State<Self>>> {
        let (connection, id) = (cx.connection()?, Self::identity(&state.args));
        let read = async {
            let Some(live) = Live::read(
                connection,
                &id.deployment(connection),
                Lookup::of(&state, &state.args),
            )
            .await?
            else {
                return Ok(None);
            };
            let args = match live.is_only_observed() {
                true => ClusterSpec {
                    takeover: Takeover::Observe,
                    ..state.args.clone()
                },
                false => live.existing().true_spec(),
            };
            // A plan with no changes has no other occasion to say it.
            let earlier = (live.record.settled.iter()).filter(|it| it.has_unbudgeted_default());
            for warning in earlier.filter_map(Arguments::memory_warning) {
                let summary = format!("{id} keeps the maxmemory of an earlier release");
                cx.warn(Diagnostic::warning(summary, format!("With it, {warning}.")));
            }
            let findings = live.findings(connection, &cx.session.inventory).await?;
            Ok::<_, rediskube_engine::Fault>(Some(State {
                outputs: Outputs::of(&args, &live, findings),
                args,
            }))
        };
        Box::pin(read).await.or_fail(format!("Cannot read {id}"))
    }

    async fn update(cx: &Context, state: &mut State<Self>, spec: &ClusterSpec) -> Result<()> {
        apply::update(cx, cap(state, spec), state, spec).await
    }

    async fn delete(cx: &Context, state: &State<Self>) -> Result<()> {
        apply::delete(cx, state).await
    }

    async fn import(cx: &Context, id: Identity) -> Result<ClusterSpec> {
        match id
            .deployment(cx.connection()?)
            .record()
            .await
            .or_fail(format!("Cannot import {id}"))?
        {
            Some(record) => Ok(record.settled.unwrap_or(record.target).spec),
            None => match takeover::import(cx, &id).await? {
                Some(spec) => Ok(spec),
                None => {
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
            },
        }
    }

    async fn import_ids(cx: &Context) -> Result<Vec<String>> {
        deployment::list(cx.connection()?)
            .await
            .or_fail("Cannot list the clusters")
    }
}

/// From prior state and configuration alone, so that the plan at apply comes to the same.
fn cap(prior: &State<Cluster>, spec: &ClusterSpec) -> Disruption {
    if prior.outputs.maker.is_some() {
        return if takeover::only_observes(prior, spec) {
            Disruption::None
        } else {
            Disruption::Move
        };
    }
    let repair = if prior.outputs.status.findings.is_empty() {
        Disruption::None
    } else {
        prior.outputs.disruption
    };
    disruption_between(&prior.args, spec).max(repair)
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

/// Checks the change, and says what it will do in one warning.
async fn show(
    cx: &Context,
    spec: &ClusterSpec,
    prior: Option<&State<Cluster>>,
    cap: Disruption,
) -> Result<()> {
    let (connection, id) = (cx.connection()?, Cluster::identity(spec));
    let deployment: Deployment = id.deployment(connection);
    let live = Live::read(
        connection,
        &deployment,
        prior.map_or(Lookup::own(spec), |prior| Lookup::of(prior, spec)),
    )
    .await
    .or_fail(format!("Cannot read {id}"))?;
    if prior.is_none() && live.is_none() {
        takeover::check_no_namesake(&deployment, &id).await?;
    }
    // With no prior state, one that has been created is either being replaced or will be refused.
    let is_in_the_way = prior.is_none()
        && live
            .as_ref()
            .is_some_and(|live| live.record.settled.is_some());
    let live = live.filter(|live| live.record.spec().mode == spec.mode || prior.is_some());
    let cap = if prior.is_none() {
        Disruption::Move
    } else {
        cap
    };
    let proposal = Proposal::make(cx, &deployment, spec, live.as_ref(), cap).await?;
    match live.as_ref().filter(|_| is_in_the_way) {
        Some(replaced) => proposal.check_replacement(replaced)?,
        None => proposal.check(live.as_ref())?,
    }
    let mut lines: Vec<String> = prior
        .iter()
        .flat_map(|prior| &prior.outputs.status.findings)
        .map(|finding| format!("Found: {finding}"))
        .collect();
    lines.extend(is_in_the_way.then(|| {
        format!("{id} exists. Unless this plan replaces it, apply will refuse: import it instead. {NAME_IS_TAKEN}")
    }));
    lines.extend(proposal.describe(live.as_ref().filter(|live| {
        (live.record.settled.is_some() || live.is_only_observed()) && !is_in_the_way
    })));
    cx.warn(Diagnostic::warning(
        match proposal.record.awaits_handover() && spec.takeover != Takeover::Complete {
            true => format!("Plan for {id}: the old members go on leading"),
            false => format!(
                "Plan for {id}: survives = \"{}\"",
                proposal.record.layout.survives
            ),
        },
        lines.join("\n"),
    ));
    Ok(())
}
