//! A typed list resource, and the same as the protocol wants it.

use std::sync::Arc;

use async_trait::async_trait;
use futures::StreamExt;
use rediskube_model::problem::Problem;
use rediskube_plugin::provider::{self as wire, Block, Listed, Query};
use rediskube_plugin::{Call, Schema, Value};
use serde_json::json;

use super::resource::Adapter;
use super::shape::Shape;
use super::{Config, Context, Diagnostic, Fields, Resource, Result};
use crate::session::Session;

const PARALLEL_READS: usize = 8;

/// What `terraform query` can find, in Terraform 1.14 or later.
pub trait List: 'static {
    /// The list has its name.
    type Resource: Resource;
    /// Its doc comment describes the list.
    type Args: Fields;

    fn validate(args: &Self::Args) -> Vec<Problem>;

    /// All that there is, in an order that lasts, because Terraform names what it generates by
    /// position. An error gives no results at all, so warn of what must be left out.
    fn list(
        cx: &Context,
        args: Self::Args,
    ) -> impl Future<Output = Result<Vec<Found<Self::Resource>>>> + Send;
}

pub struct Found<R: Resource> {
    /// As `Resource::import` gives them.
    pub args: R::Args,
    pub display_name: String,
}

pub(super) struct ListBlock<L: List> {
    shape: Shape<L::Args, ()>,
    resource: Adapter<L::Resource>,
    session: Arc<Session>,
}

impl<L: List> ListBlock<L> {
    pub fn new(session: Arc<Session>) -> Self {
        Self {
            shape: Shape::new(),
            resource: Adapter::new(session.clone()),
            session,
        }
    }

    fn config(&self, config: &Value) -> Result<Config<L::Args>> {
        self.shape.config(config)?.validated(L::validate)
    }

    async fn results(&self, cx: &Context, query: Query) -> Result<Vec<Listed>> {
        let args = self.config(&query.config)?.into_known()?;
        let mut found = L::list(cx, args).await?;
        let (total, limit) = (found.len(), query.limit);
        if total > limit {
            cx.warn(Diagnostic::warning(
                format!("The list shows only {limit} of {total} results"),
                format!(
                    "Terraform stops at the list block's limit, which is 100 unless it is set. To get \
                     them all, set limit = {total} or more, beside provider."
                ),
            ));
            found.truncate(limit);
        }
        let reads = found.into_iter();
        let reads = reads.map(|it| Box::pin(self.result(cx, it, query.wants_state)));
        let reads = futures::stream::iter(Vec::from_iter(reads)).buffered(PARALLEL_READS);
        Ok(reads.filter_map(std::future::ready).collect().await)
    }

    /// One that cannot be read is left out, because its import would fail the plan of all the others.
    async fn result(
        &self,
        cx: &Context,
        Found { args, display_name }: Found<L::Resource>,
        wants_state: bool,
    ) -> Option<Listed> {
        let identity = L::Resource::identity(&args);
        let mut state = Value::Null;
        if wants_state {
            let problems = L::Resource::validate(&args);
            state = match self.resource.imported(cx, args).await {
                Ok(state) => state?,
                Err(errors) => {
                    for error in errors.0 {
                        let detail = format!("{}\n\n{}", error.summary, error.detail);
                        cx.warn(Diagnostic::warning(
                            format!("{identity} is left out"),
                            detail,
                        ));
                    }
                    return None;
                }
            };
            if !problems.is_empty() {
                let line = |it: &Problem| format!("\n  - {}: {}", it.path.join("."), it.message);
                let lines: String = problems.iter().map(line).collect();
                cx.warn(Diagnostic::warning(
                    format!("The arguments of {identity} need an edit"),
                    format!("A plan refuses them as they are:{lines}"),
                ));
            }
        }
        Some(Listed {
            identity: json!(identity).into(),
            display_name,
            state,
        })
    }
}

impl<L: List> Block for ListBlock<L> {
    fn schema(&self) -> &Schema {
        &self.shape.schema
    }

    fn validate(&self, config: &Value) -> Result<()> {
        self.config(config).map(drop)
    }
}

#[async_trait]
impl<L: List> wire::List for ListBlock<L> {
    async fn list(&self, call: &Call, query: Query) -> Result<Vec<Listed>> {
        let cx = Context::new(&self.session, call);
        cx.until_cancelled(self.results(&cx, query)).await
    }
}
