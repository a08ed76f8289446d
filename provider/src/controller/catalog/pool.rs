//! The kind `RedisNodePool`.

use rediskube_model::catalog::NodePoolSpec;
use rediskube_model::cluster::ClusterSpec;
use rediskube_service::Scope;
use rediskube_service::catalog::{Error, Finding, Planning, Warning, pool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::item::{Common, Found, Item, OWNER_COLUMN, Subject};
use crate::controller::api::{Column, Kind, Managed};

#[derive(Clone, Debug)]
pub struct RedisNodePool;

/// The pool as it is now, and the plan for it.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct AtProvider {
    #[serde(flatten)]
    common: Common,
    /// The arguments in force.
    arguments: Option<NodePoolSpec>,
    /// The names of the nodes that are in the pool now.
    nodes: Vec<String>,
    /// The number of those nodes.
    node_count: usize,
    /// The zones of those nodes.
    zones: Vec<String>,
}

impl Kind for RedisNodePool {
    const KIND: &str = "RedisNodePool";
    const PLURAL: &str = "redisnodepools";
    const IS_NAMESPACED: bool = false;
    const NOT_FOR_PROVIDER: &[&str] = &["name"];

    type Args = NodePoolSpec;
    type AtProvider = AtProvider;

    const COLUMNS: &[Column] = &[
        Column::of("integer", "Nodes", ".status.atProvider.nodeCount"),
        Column::text("Zones", ".status.atProvider.zones"),
        OWNER_COLUMN,
    ];
}

impl Item for RedisNodePool {
    const MARKS_NODES: bool = true;
    const IS_NAMED_BY: Option<fn(&ClusterSpec, &str) -> bool> =
        Some(|cluster, name| cluster.pool_names().contains(name));

    fn common(at_provider: &mut AtProvider) -> &mut Common {
        &mut at_provider.common
    }

    async fn subject<'a>(
        scope: Scope<'a>,
        object: &Managed<Self>,
        owned: Option<&str>,
    ) -> Result<Subject<'a, Self>, Error> {
        Ok(Subject::named(
            scope,
            object,
            owned,
            NodePoolSpec::validate_as_new,
        ))
    }

    async fn read(subject: &Subject<'_, Self>) -> Result<Option<Found<Self>>, Error> {
        let known = subject.wanted.clone().unwrap_or_else(|_| NodePoolSpec {
            name: subject.name.clone(),
            ..NodePoolSpec::default()
        });
        let read = pool::read(subject.scope, known).await?;
        Ok(read.map(|(arguments, reading)| Found {
            at_provider: AtProvider {
                common: Common::default(),
                arguments: Some(arguments.clone()),
                node_count: reading.nodes.len(),
                nodes: reading.nodes,
                zones: reading.zones.into_iter().collect(),
            },
            arguments,
            owner: reading.owner,
            findings: reading.findings,
        }))
    }

    async fn plan(
        subject: &Subject<'_, Self>,
        wanted: &NodePoolSpec,
        planning: Planning,
        warnings: &mut Vec<Warning>,
    ) -> Result<Vec<Finding>, Error> {
        pool::plan(subject.scope, wanted, planning, warnings).await
    }

    async fn apply(
        subject: &Subject<'_, Self>,
        prior: Option<&NodePoolSpec>,
        wanted: &NodePoolSpec,
    ) -> Result<(), Error> {
        match prior {
            None => pool::create(subject.scope, wanted).await.map(drop),
            Some(prior) => pool::update(subject.scope, prior, wanted).await.map(drop),
        }
    }

    async fn destroy(subject: &Subject<'_, Self>, recorded: &NodePoolSpec) -> Result<(), Error> {
        pool::destroy(subject.scope, recorded).await
    }
}
