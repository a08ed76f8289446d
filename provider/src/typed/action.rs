//! A typed action, and the same as the protocol wants it.

use std::sync::Arc;

use async_trait::async_trait;
use rediskube_model::problem::Problem;
pub use rediskube_plugin::provider::Progress;
use rediskube_plugin::provider::{self as wire, Block};
use rediskube_plugin::{Call, Schema, Value};

use super::shape::Shape;
use super::{Config, Context, Fields, Result};
use crate::session::Session;

/// Something that Terraform 1.14 or later can invoke. It returns no value and changes no state.
pub trait Action: 'static {
    const NAME: &str;
    /// Its doc comment describes the action.
    type Args: Fields;

    fn validate(args: &Self::Args) -> Vec<Problem>;

    /// Runs only when the arguments and the provider block are known. What the action works on may
    /// yet be created or changed by the same apply.
    fn plan(cx: &Context, args: &Self::Args) -> impl Future<Output = Result<()>> + Send;

    /// It must watch `Context::cancel`.
    fn invoke(
        cx: &Context,
        args: &Self::Args,
        progress: Progress<'_>,
    ) -> impl Future<Output = Result<()>> + Send;
}

pub(super) struct ActionBlock<A: Action> {
    shape: Shape<A::Args, ()>,
    session: Arc<Session>,
}

impl<A: Action> ActionBlock<A> {
    pub fn new(session: Arc<Session>) -> Self {
        let shape = Shape::new();
        Self { shape, session }
    }

    fn config(&self, config: &Value) -> Result<Config<A::Args>> {
        self.shape.config(config)?.validated(A::validate)
    }
}

impl<A: Action> Block for ActionBlock<A> {
    fn schema(&self) -> &Schema {
        &self.shape.schema
    }

    fn validate(&self, config: &Value) -> Result<()> {
        self.config(config).map(drop)
    }
}

#[async_trait]
impl<A: Action> wire::Action for ActionBlock<A> {
    async fn plan(&self, call: &Call, config: Value) -> Result<()> {
        let (cx, config) = (Context::new(&self.session, call), self.config(&config)?);
        match config.known().zip(self.session.connection()) {
            Some((args, _)) => cx.until_cancelled(A::plan(&cx, args)).await,
            None => Ok(()),
        }
    }

    async fn invoke(&self, call: &Call, config: Value, progress: Progress<'_>) -> Result<()> {
        let args = self.config(&config)?.into_known()?;
        A::invoke(&Context::new(&self.session, call), &args, progress).await
    }
}
