//! Collects the typed resources and sources of one provider, around one session.

use std::sync::Arc;

use async_trait::async_trait;
use rediskube_kubernetes::connection::{Connection, Settings};
use rediskube_plugin::provider::{self as wire, Block};
use rediskube_plugin::{Attributes, Call, Plugin, Schema, Value};
use serde_json::json;

use super::action::ActionBlock;
use super::list::ListBlock;
use super::resource::Adapter;
use super::shape::Shape;
use super::{Action, Context, List, Resource, Result, Source, schema};
use crate::session::Session;

pub struct Registry {
    session: Arc<Session>,
    plugin: Plugin,
}

impl Default for Registry {
    fn default() -> Self {
        let session = Arc::<Session>::default();
        let plugin = Plugin {
            provider: Box::new(ProviderBlock {
                shape: Shape::new(),
                session: session.clone(),
            }),
            resources: [].into(),
            data_sources: [].into(),
            ephemeral_resources: [].into(),
            actions: [].into(),
            list_resources: [].into(),
        };
        Self { session, plugin }
    }
}

impl Registry {
    pub fn resource<R: Resource>(mut self) -> Self {
        let adapter = Adapter::<R>::new(self.session.clone());
        self.plugin
            .resources
            .insert(R::NAME.into(), Box::new(adapter));
        self
    }

    pub fn data_source<S: Source>(mut self) -> Self {
        self.plugin
            .data_sources
            .insert(S::NAME.into(), self.source::<S>());
        self
    }

    pub fn ephemeral_resource<S: Source>(mut self) -> Self {
        self.plugin
            .ephemeral_resources
            .insert(S::NAME.into(), self.source::<S>());
        self
    }

    pub fn action<A: Action>(mut self) -> Self {
        let block = ActionBlock::<A>::new(self.session.clone());
        self.plugin.actions.insert(A::NAME.into(), Box::new(block));
        self
    }

    pub fn list_resource<L: List>(mut self) -> Self {
        let block = ListBlock::<L>::new(self.session.clone());
        (self.plugin.list_resources).insert(L::Resource::NAME.into(), Box::new(block));
        self
    }

    pub fn finish(self) -> Plugin {
        self.plugin
    }

    fn source<S: Source>(&self) -> Box<dyn wire::Source> {
        let mut shape = Shape::new();
        drop_write_only(&mut shape.schema.attributes);
        let answer = schema::outputs(&schema::json_schema::<S::Outputs>()).description;
        if !answer.is_empty() {
            shape.schema.description = answer;
        }
        Box::new(SourceBlock::<S> {
            shape,
            session: self.session.clone(),
        })
    }
}

/// Only a resource can keep an argument out of state, so a source does not take one.
fn drop_write_only(attributes: &mut Attributes) {
    attributes.retain(|_, attribute| !attribute.write_only);
    (attributes
        .values_mut()
        .filter_map(|attribute| attribute.ty.nested_mut()))
    .for_each(drop_write_only);
}

struct ProviderBlock {
    shape: Shape<Settings, ()>,
    session: Arc<Session>,
}

impl Block for ProviderBlock {
    fn schema(&self) -> &Schema {
        &self.shape.schema
    }

    fn validate(&self, config: &Value) -> Result<()> {
        self.shape
            .config(config)?
            .validated(Settings::validate)
            .map(drop)
    }
}

impl wire::Provider for ProviderBlock {
    fn configure(&self, config: &Value) -> Result<()> {
        if let Some(settings) = self
            .shape
            .config(config)?
            .validated(Settings::validate)?
            .known()
        {
            self.session
                .connection
                .get_or_init(|| Connection::new(settings.clone()));
        }
        Ok(())
    }
}

struct SourceBlock<S: Source> {
    shape: Shape<S::Args, S::Outputs>,
    session: Arc<Session>,
}

impl<S: Source> Block for SourceBlock<S> {
    fn schema(&self) -> &Schema {
        &self.shape.schema
    }

    fn validate(&self, config: &Value) -> Result<()> {
        self.shape.config(config)?.validated(S::validate).map(drop)
    }
}

#[async_trait]
impl<S: Source> wire::Source for SourceBlock<S> {
    async fn read(&self, call: &Call, config: Value) -> Result<Value> {
        let cx = Context::new(&self.session, call);
        let args = self
            .shape
            .config(&config)?
            .validated(S::validate)?
            .into_known()?;
        let outputs = Value::from(json!(cx.until_cancelled(S::read(&cx, args)).await?));
        let mut result = config.clone();
        for name in self.shape.open_outputs(&config) {
            result.set(name, outputs.get(name).clone());
        }
        Ok(result)
    }
}
