//! A typed resource as the protocol wants it, within Terraform's rules for a valid plan.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use rediskube_plugin::provider::{self as wire, Block, ImportKey};
use rediskube_plugin::{Call, Schema, Value};
use serde_json::json;

use super::shape::Shape;
use super::{
    Change, Config, Context, Diagnostic, Plan, Resource, Result, State, addresses, schema,
};
use crate::session::Session;

pub struct Adapter<R: Resource> {
    shape: Shape<R::Args, R::Outputs>,
    identity: Schema,
    session: Arc<Session>,
    /// Only the process that makes the first plan refreshes; the one that applies never does.
    has_refreshed: AtomicBool,
}

impl<R: Resource> Adapter<R> {
    pub fn new(session: Arc<Session>) -> Self {
        let mut shape = Shape::new();
        shape.schema.version = R::VERSION;
        shape.allow_stored_defaults();
        let identity = schema::arguments(&schema::json_schema::<R::Identity>());
        Self {
            shape,
            identity,
            session,
            has_refreshed: AtomicBool::new(false),
        }
    }

    fn state(&self, object: &Value, private: &[u8]) -> Result<State<R>> {
        let mut outputs = self.shape.stored_outputs(object)?;
        R::restore(&mut outputs, private);
        Ok(State {
            args: self.shape.args(object)?,
            outputs,
        })
    }

    fn stored(&self, object: Value, state: &State<R>) -> wire::State {
        wire::State {
            value: self.shape.store(object, &state.args, &state.outputs),
            private: R::private(&state.outputs),
        }
    }

    /// The state that an import would store. `None` for a resource that has gone.
    pub(super) async fn imported(&self, cx: &Context, args: R::Args) -> Result<Option<Value>> {
        let outputs = R::Outputs::default();
        let state = R::read(cx, State { args, outputs }).await?;
        Ok(state.map(|state| self.stored(Value::Map([].into()), &state).value))
    }

    fn config(&self, config: &Value) -> Result<Config<R::Args>> {
        self.shape.config(config)?.validated(R::validate)
    }

    /// The arguments whose meaning differs from the prior state's, or is unknown.
    fn changed(&self, prior: &Value, state: &State<R>, config: &Value) -> Vec<&str> {
        let is_left_to_us = |name| self.shape.open_outputs(config).any(|output| output == name);
        let differs = |name: &str| {
            self.shape
                .differs(prior, &state.args, name, config.get(name))
        };
        (self.shape.arguments.iter())
            .filter(|name| !is_left_to_us(*name) && differs(name))
            .map(String::as_str)
            .collect()
    }

    fn planned(&self, prior: &Value, config: &Value, changed: &[&str], plan: &Plan) -> Value {
        let mut planned = config.clone();
        // The plan at apply must repeat what the first one knew, so another spelling may only be
        // passed over by a first plan, and by one that leads to no apply.
        let is_at_rest =
            plan.keeps && changed.is_empty() && self.has_refreshed.load(Ordering::Relaxed);
        let may_keep = |name: &str| match (config.get(name).is_null(), prior.get(name).is_null()) {
            (true, was_null) => was_null || self.shape.is_computed(name),
            (false, was_null) => !was_null,
        };
        let keeps_all = is_at_rest
            && self.shape.arguments.iter().all(|name| may_keep(name))
            && (plan.known.iter())
                .all(|(name, value)| value.to_json() == prior.get(name).to_json());
        if keeps_all {
            return prior.clone();
        }
        for name in &self.shape.arguments {
            if config.get(name).is_null() && may_keep(name) && !changed.contains(&name.as_str()) {
                planned.set(name, prior.get(name).clone());
            }
        }
        for name in self.shape.open_outputs(config) {
            let value = match plan.known.get(name.as_str()) {
                Some(value) => value.clone(),
                None if plan.keeps && !prior.is_null() => prior.get(name).clone(),
                None => Value::Unknown,
            };
            planned.set(name, value);
        }
        planned
    }

    async fn plan_change(
        &self,
        cx: &Context,
        wire::State {
            value: prior,
            private,
        }: &wire::State,
        mut written: Value,
    ) -> Result<(Value, Vec<&str>)> {
        let state = (!prior.is_null())
            .then(|| self.state(prior, private))
            .transpose()?;
        if let (Some(state), Value::Null) = (&state, &written) {
            addresses::plan_to_destroy::<R>(cx, addresses::id::<R>(&state.args))?;
            R::plan_delete(cx, state).await?;
            return Ok((Value::Null, Vec::new()));
        }
        let config = self.config(&written)?;
        self.shape.schema.clear_write_only(&mut written);
        let changed = state
            .as_ref()
            .map(|state| self.changed(prior, state, &written))
            .unwrap_or_default();
        let replaced_by: Vec<_> = changed
            .iter()
            .copied()
            .filter(|name| R::REPLACED_BY.contains(name))
            .collect();
        let held = state.as_ref().map(|state| addresses::id::<R>(&state.args));
        let wanted = config.known_for(R::IDENTIFIED_BY).map(addresses::id::<R>);
        let is_renamed = !replaced_by.is_empty() && wanted.is_some() && wanted != held;
        if wanted.is_some() || held.is_none() {
            addresses::plan_to_keep::<R>(cx, wanted)?;
        }
        if let Some(held) = held.filter(|_| is_renamed) {
            addresses::plan_to_destroy::<R>(cx, held)?;
        }
        let plan = match &state {
            Some(state) if !replaced_by.is_empty() => {
                R::plan_delete(cx, state).await.map(|()| Plan::unknown())?
            }
            prior => {
                let changed = prior.is_none() || !changed.is_empty();
                R::plan(
                    cx,
                    Change {
                        prior: prior.as_ref(),
                        config: &config,
                        changed,
                    },
                )
                .await?
            }
        };
        let is_output = |name: &&str| self.shape.outputs.iter().any(|output| output == name);
        assert!(
            plan.known.keys().all(is_output),
            "a plan names an output that does not exist"
        );
        Ok((self.planned(prior, &written, &changed, &plan), replaced_by))
    }

    async fn applying<T>(cx: &Context, work: impl Future<Output = Result<T>>) -> Result<T> {
        if R::STOPS_ITSELF {
            work.await
        } else {
            cx.until_cancelled(work).await
        }
    }

    /// The arguments that the plan showed. At apply `config` comes without `ignore_changes`, so it
    /// gives only what no plan may hold.
    fn reviewed(&self, planned: &Value, config: &Value) -> Result<R::Args> {
        let mut shown = planned.clone();
        for name in &self.shape.outputs {
            if !shown.get(name).is_known() {
                shown.set(name, Value::Null);
            }
        }
        let mut whole = shown.clone();
        self.shape.schema.copy_write_only(config, &mut whole);
        // A write-only value that does not suit the plan belongs to a change that is being ignored.
        (self.config(&whole).or_else(|_| self.config(&shown)))?.into_known()
    }

    async fn apply_change(
        &self,
        cx: &Context,
        prior: Value,
        wire::State {
            value: mut planned,
            private,
        }: wire::State,
        config: &Value,
    ) -> Result<wire::State> {
        if planned.is_null() {
            let state = self.state(&prior, &private)?;
            if addresses::may_destroy::<R>(cx, addresses::id::<R>(&state.args))? {
                Self::applying(cx, R::delete(cx, &state)).await?;
            }
            return Ok(wire::State::default());
        }
        let args = self.reviewed(&planned, config)?;
        let outputs = if prior.is_null() {
            let outputs = Self::applying(cx, R::create(cx, &args)).await?;
            (cx.session.holdings).note_created(R::NAME, addresses::id::<R>(&args));
            outputs
        } else {
            let mut state = self.state(&prior, &private)?;
            if let Err(failure) = Self::applying(cx, R::update(cx, &mut state, &args)).await {
                failure
                    .0
                    .into_iter()
                    .for_each(|error| cx.call.report(error));
                return Ok(self.stored(prior, &state));
            }
            state.outputs
        };
        let actual = Value::from(json!(outputs));
        for name in &self.shape.outputs {
            planned.set(name, planned.get(name).filled_from(actual.get(name)));
        }
        Ok(wire::State {
            value: planned,
            private: R::private(&outputs),
        })
    }

    async fn import_args(&self, cx: &Context, key: ImportKey) -> Result<R::Args> {
        let identity = match key {
            ImportKey::Id(id) => id.trim().parse(),
            ImportKey::Identity(value) => {
                serde_json::from_value(value.to_json()).map_err(|error| error.to_string())
            }
        };
        match identity {
            Ok(identity) => R::import(cx, identity).await,
            Err(cause) => {
                Err(not_importable(&cause, &R::import_ids(cx).await.unwrap_or_default()).into())
            }
        }
    }
}

/// The error for an import that finds nothing, with the ids that would do.
pub fn not_importable(cause: &str, ids: &[String]) -> Diagnostic {
    let detail = match ids {
        [] => format!("{cause}. Nothing of this kind was found."),
        ids => format!("{cause}. These exist:\n  {}", ids.join("\n  ")),
    };
    Diagnostic::error("Cannot import", detail)
}

impl<R: Resource> Block for Adapter<R> {
    fn schema(&self) -> &Schema {
        &self.shape.schema
    }

    fn validate(&self, config: &Value) -> Result<()> {
        self.config(config).map(drop)
    }
}

#[async_trait]
impl<R: Resource> wire::Resource for Adapter<R> {
    fn identity_schema(&self) -> &Schema {
        &self.identity
    }

    fn identity(&self, state: &Value) -> Option<Value> {
        let args = self.shape.args(state).ok().filter(|_| !state.is_null())?;
        Some(json!(R::identity(&args)).into())
    }

    fn upgrade(&self, version: i64, stored: serde_json::Value) -> Result<serde_json::Value> {
        R::upgrade(version, stored)
    }

    async fn read(&self, call: &Call, stored: wire::State) -> Result<wire::State> {
        self.has_refreshed.store(true, Ordering::Relaxed);
        if self.session.connection().is_none() {
            return Ok(stored);
        }
        let cx = Context::new(&self.session, call);
        let known = self.state(&stored.value, &stored.private)?;
        let id = addresses::id::<R>(&known.args);
        if let Some(state) = cx.until_cancelled(R::read(&cx, known)).await? {
            return Ok(self.stored(stored.value, &state));
        }
        if let Ok(server) = cx.connection()?.server().await {
            cx.warn(Diagnostic::warning(
                format!("{} {id} is not in the Kubernetes cluster at {server}", R::NAME),
                "Terraform forgets it, and creates it there if it is still in the configuration. If \
                 it lives in another Kubernetes cluster, do not apply: correct the provider's \
                 kubeconfig or context first.",
            ));
        }
        Ok(wire::State::default())
    }

    async fn plan(&self, call: &Call, prior: wire::State, config: Value) -> Result<wire::Plan> {
        let cx = Context::new(&self.session, call);
        let (value, replaced_by) = cx
            .until_cancelled(self.plan_change(&cx, &prior, config))
            .await?;
        let requires_replace = replaced_by
            .iter()
            .map(|name| vec![(*name).to_owned()])
            .collect();
        Ok(wire::Plan {
            state: wire::State { value, ..prior },
            requires_replace,
        })
    }

    async fn apply(
        &self,
        call: &Call,
        prior: Value,
        planned: wire::State,
        config: Value,
    ) -> Result<wire::State> {
        let cx = Context::new(&self.session, call);
        self.apply_change(&cx, prior, planned, &config).await
    }

    async fn import(&self, call: &Call, key: ImportKey) -> Result<wire::State> {
        let cx = Context::new(&self.session, call);
        let args = cx.until_cancelled(self.import_args(&cx, key)).await?;
        let value = self
            .shape
            .store(Value::Map([].into()), &args, &R::Outputs::default());
        Ok(wire::State {
            value,
            private: Vec::new(),
        })
    }
}
