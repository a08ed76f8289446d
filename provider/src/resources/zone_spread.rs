//! `rediskube_zone_spread`.

use rediskube_model::catalog::ZoneSpreadSpec;
use rediskube_model::problem::Problem;
use rediskube_service::catalog::{self, spread};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::catalog::{Worded, check_owner_at_plan, lines, warn, warn_of_owner};
use super::name::Name;
use crate::session::Postponed;
use crate::typed::{Change, Context, Plan, Resource, Result, State};

pub struct ZoneSpread;

const SUBJECT: &str = "The spread";

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Outputs {
    /// What is wrong with the spread's record. Any finding plans an update that repairs it.
    findings: Vec<String>,
}

fn subject(name: &str) -> String {
    format!("{SUBJECT} {name}")
}

impl Resource for ZoneSpread {
    const NAME: &str = "rediskube_zone_spread";
    const REPLACED_BY: &[&str] = &["name"];
    type Args = ZoneSpreadSpec;
    type Outputs = Outputs;
    type Identity = Name;

    fn validate(spread: &ZoneSpreadSpec) -> Vec<Problem> {
        spread.validate()
    }

    fn identity(spread: &ZoneSpreadSpec) -> Name {
        Name {
            name: spread.name.clone(),
        }
    }

    async fn plan(cx: &Context, change: Change<'_, Self>) -> Result<Plan> {
        if let Some(spread) = change.config.known() {
            cx.session.batch.ledger.record_spread(spread.clone());
            let subject = subject(&spread.name);
            if change.prior.is_none() && cx.session.connection().is_some() {
                let planned = spread::plan_create(cx.scope()?, spread).await;
                warn(cx, &subject, planned.about(&subject)?);
            } else if change.changed {
                check_owner_at_plan::<ZoneSpreadSpec>(cx, &subject, &spread.name).await?;
            }
        } else if let Some(spread) = change.config.known_for(&["name"]) {
            cx.session
                .postpone(Postponed::ZoneSpread(spread.name.clone()));
        }
        Ok(Plan::keep().with("findings", Outputs::default().findings))
    }

    async fn plan_delete(cx: &Context, State { args, .. }: &State<Self>) -> Result<()> {
        check_owner_at_plan::<ZoneSpreadSpec>(cx, &subject(&args.name), &args.name).await
    }

    async fn create(cx: &Context, spec: &ZoneSpreadSpec) -> Result<Outputs> {
        spread::create(cx.scope()?, spec)
            .await
            .about(&subject(&spec.name))?;
        Ok(Outputs::default())
    }

    async fn read(cx: &Context, state: State<Self>) -> Result<Option<State<Self>>> {
        let read = spread::read(cx.scope()?, state.args).await.about(SUBJECT)?;
        if let Some((ZoneSpreadSpec { name, .. }, reading)) = &read {
            warn_of_owner::<ZoneSpreadSpec>(cx, &subject(name), name, Some(&reading.owner))?;
        }
        Ok(read.map(|(args, reading)| State {
            args,
            outputs: Outputs {
                findings: lines(reading.finding),
            },
        }))
    }

    async fn update(cx: &Context, state: &mut State<Self>, spec: &ZoneSpreadSpec) -> Result<()> {
        spread::update(cx.scope()?, &state.args, spec)
            .await
            .about(&subject(&spec.name))?;
        state.outputs = Outputs::default();
        Ok(())
    }

    async fn delete(cx: &Context, state: &State<Self>) -> Result<()> {
        spread::destroy(cx.scope()?, &state.args)
            .await
            .about(&subject(&state.args.name))
    }

    async fn import(cx: &Context, identity: Name) -> Result<ZoneSpreadSpec> {
        catalog::import(cx.scope()?, &identity.name)
            .await
            .about(SUBJECT)
    }

    async fn import_ids(cx: &Context) -> Result<Vec<String>> {
        catalog::names::<ZoneSpreadSpec>(cx.scope()?)
            .await
            .about(SUBJECT)
    }
}
