//! `rediskube_node_pool`.

use rediskube_model::catalog::NodePoolSpec;
use rediskube_model::problem::Problem;
use rediskube_service::catalog::{self, pool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::catalog::{Worded, check_owner_at_plan, lines, planning, warn, warn_of_owner};
use super::name::Name;
use crate::session::Postponed;
use crate::typed::{Change, Context, Plan, Resource, Result, State};

pub struct NodePool;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Outputs {
    /// The names of the nodes that are in the pool now.
    nodes: Vec<String>,
    /// The zones of those nodes.
    zones: Vec<String>,
    /// How the nodes or the record differ from the arguments. Any finding plans an update that repairs it.
    findings: Vec<String>,
}

impl From<pool::Reading> for Outputs {
    fn from(reading: pool::Reading) -> Self {
        Self {
            nodes: reading.nodes,
            zones: reading.zones.into_iter().collect(),
            findings: lines(reading.findings),
        }
    }
}

fn subject(pool: &NodePoolSpec) -> String {
    format!("The pool {}", pool.name)
}

impl Resource for NodePool {
    const NAME: &str = "rediskube_node_pool";
    const REPLACED_BY: &[&str] = &["name"];
    type Args = NodePoolSpec;
    type Outputs = Outputs;
    type Identity = Name;

    fn validate(pool: &NodePoolSpec) -> Vec<Problem> {
        pool.validate_as_new()
    }

    fn identity(pool: &NodePoolSpec) -> Name {
        Name {
            name: pool.name.clone(),
        }
    }

    async fn plan(cx: &Context, change: Change<'_, Self>) -> Result<Plan> {
        let Some(pool) = change.config.known() else {
            if let Some(pool) = change.config.known_for(&["name"]) {
                cx.session.postpone(Postponed::NodePool(pool.name.clone()));
                cx.warn_postponed(&subject(pool), &change.config.unknown());
            }
            return Ok(Plan::unknown());
        };
        cx.session.batch.ledger.record_pool(pool.clone());
        if !change.changed
            && change
                .prior
                .is_some_and(|prior| prior.outputs.findings.is_empty())
        {
            return Ok(Plan::keep());
        }
        if cx.session.connection().is_none() {
            cx.warn_postponed(&subject(pool), &[]);
            return Ok(Plan::unknown());
        }
        let mut warnings = Vec::new();
        let planned = pool::plan(cx.scope()?, pool, planning(&change), &mut warnings).await;
        warn(cx, &subject(pool), warnings);
        planned.about(&subject(pool))?;
        Ok(Plan::unknown())
    }

    async fn plan_delete(cx: &Context, State { args, .. }: &State<Self>) -> Result<()> {
        check_owner_at_plan::<NodePoolSpec>(cx, &subject(args), &args.name).await
    }

    async fn create(cx: &Context, spec: &NodePoolSpec) -> Result<Outputs> {
        Ok(pool::create(cx.scope()?, spec)
            .await
            .about(&subject(spec))?
            .into())
    }

    async fn read(cx: &Context, state: State<Self>) -> Result<Option<State<Self>>> {
        let subject = subject(&state.args);
        let read = pool::read(cx.scope()?, state.args).await.about(&subject)?;
        if let Some((args, reading)) = &read {
            warn_of_owner::<NodePoolSpec>(cx, &subject, &args.name, reading.owner.as_ref())?;
        }
        Ok(read.map(|(args, reading)| State {
            args,
            outputs: reading.into(),
        }))
    }

    async fn update(cx: &Context, state: &mut State<Self>, spec: &NodePoolSpec) -> Result<()> {
        let updated = pool::update(cx.scope()?, &state.args, spec).await;
        state.outputs = updated.about(&subject(spec))?.into();
        Ok(())
    }

    async fn delete(cx: &Context, State { args, .. }: &State<Self>) -> Result<()> {
        pool::destroy(cx.scope()?, args).await.about(&subject(args))
    }

    async fn import(cx: &Context, identity: Name) -> Result<NodePoolSpec> {
        catalog::import(cx.scope()?, &identity.name)
            .await
            .about("The pool")
    }

    async fn import_ids(cx: &Context) -> Result<Vec<String>> {
        catalog::names::<NodePoolSpec>(cx.scope()?)
            .await
            .about("The pool")
    }
}
