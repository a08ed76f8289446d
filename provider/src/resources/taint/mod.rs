//! `rediskube_taint`.

mod identity;

use rediskube_model::catalog::TaintSpec;
use rediskube_model::problem::Problem;
use rediskube_model::scheduling::Toleration;
use rediskube_service::catalog::taint;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::catalog::{Worded, check_owner_at_plan, lines, planning, warn, warn_of_owner};
use crate::session::Postponed;
use crate::typed::{Change, Context, Plan, Resource, Result, State};
use identity::Identity;

pub struct Taint;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Outputs {
    /// An entry for a cluster's `tolerations`: the taint's key and value, with any effect. Known at plan.
    toleration: Toleration,
    /// The names of the nodes that the taint covers now.
    nodes: Vec<String>,
    /// How the nodes or the record differ from the arguments. Any finding plans an update that repairs it.
    findings: Vec<String>,
    /// Ends the name of the ConfigMap that records the taint, `rediskube-taint-RECORD`.
    record: String,
}

impl Outputs {
    fn of(spec: &TaintSpec, reading: taint::Reading) -> Self {
        Self {
            toleration: Toleration::of(&spec.taint()),
            nodes: reading.nodes,
            findings: lines(reading.findings),
            record: reading.record,
        }
    }
}

fn subject(taint: &TaintSpec) -> String {
    match &taint.node_pool {
        Some(pool) => format!("The taint {} of the pool {pool}", taint.taint()),
        None => format!("The taint {}", taint.taint()),
    }
}

/// Whether the nodes need a change.
async fn check(cx: &Context, change: &Change<'_, Taint>, spec: &TaintSpec) -> Result<bool> {
    let record = change.prior.map(|prior| prior.outputs.record.as_str());
    let mut warnings = Vec::new();
    let planned = taint::plan(cx.scope()?, spec, record, planning(change), &mut warnings).await;
    warn(cx, &subject(spec), warnings);
    Ok(!planned.about(&subject(spec))?.is_empty())
}

impl Resource for Taint {
    const NAME: &str = "rediskube_taint";
    const IDENTIFIED_BY: &[&str] = &["node_pool", "node_names", "key", "effect"];
    type Args = TaintSpec;
    type Outputs = Outputs;
    type Identity = Identity;

    fn validate(taint: &TaintSpec) -> Vec<Problem> {
        taint.validate()
    }

    fn identity(taint: &TaintSpec) -> Identity {
        Identity::of(taint)
    }

    async fn plan(cx: &Context, change: Change<'_, Self>) -> Result<Plan> {
        let mut update = Plan::unknown();
        if let Some(taint) = change.config.known_for(&["key", "value"]) {
            update = update.with("toleration", Toleration::of(&taint.taint()));
        }
        if let Some(prior) = change.prior {
            update = update.with("record", &prior.outputs.record);
        }
        let Some(taint) = change.config.known() else {
            if let Some(taint) = change.config.known_for(&["key"]) {
                cx.warn_postponed(
                    &format!("The taint {}", taint.key),
                    &change.config.unknown(),
                );
            }
            return Ok(update);
        };
        cx.session.batch.ledger.record_taint(taint.clone());
        let is_due = change.changed
            || change
                .prior
                .is_some_and(|prior| !prior.outputs.findings.is_empty());
        let pool = taint.node_pool.clone();
        if pool.is_some_and(|pool| cx.session.is_postponed(&Postponed::NodePool(pool))) {
            cx.warn_postponed(&subject(taint), &["the pool's arguments".into()]);
            return Ok(update);
        }
        let has_work = match cx.session.connection() {
            Some(_) => check(cx, &change, taint).await?,
            None if is_due => {
                cx.warn_postponed(&subject(taint), &[]);
                true
            }
            None => false,
        };
        Ok(if is_due || has_work {
            update
        } else {
            Plan::keep()
        })
    }

    async fn plan_delete(cx: &Context, State { args, outputs }: &State<Self>) -> Result<()> {
        check_owner_at_plan::<TaintSpec>(cx, &subject(args), &outputs.record).await
    }

    async fn create(cx: &Context, spec: &TaintSpec) -> Result<Outputs> {
        let created = taint::create(cx.scope()?, spec).await;
        Ok(Outputs::of(spec, created.about(&subject(spec))?))
    }

    async fn read(
        cx: &Context,
        State { args, outputs }: State<Self>,
    ) -> Result<Option<State<Self>>> {
        // An import leaves the outputs empty.
        let record = Some(outputs.record.as_str()).filter(|name| !name.is_empty());
        let subject = subject(&args);
        let read = taint::read(cx.scope()?, args, record)
            .await
            .about(&subject)?;
        if let Some((_, reading)) = &read {
            warn_of_owner::<TaintSpec>(cx, &subject, &reading.record, reading.owner.as_ref())?;
        }
        Ok(read.map(|(args, reading)| State {
            outputs: Outputs::of(&args, reading),
            args,
        }))
    }

    async fn update(cx: &Context, state: &mut State<Self>, spec: &TaintSpec) -> Result<()> {
        let updated = taint::update(cx.scope()?, &state.outputs.record, &state.args, spec).await;
        state.outputs = Outputs::of(spec, updated.about(&subject(spec))?);
        Ok(())
    }

    async fn delete(cx: &Context, State { args, outputs }: &State<Self>) -> Result<()> {
        taint::destroy(cx.scope()?, &outputs.record, args)
            .await
            .about(&subject(args))
    }

    async fn import(cx: &Context, identity: Identity) -> Result<TaintSpec> {
        taint::import(cx.scope()?, &identity.to_string())
            .await
            .about("The taint")
    }

    async fn import_ids(cx: &Context) -> Result<Vec<String>> {
        taint::ids(cx.scope()?).await.about("The taint")
    }
}
