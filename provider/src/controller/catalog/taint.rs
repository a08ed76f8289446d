//! The kind `RedisTaint`.

use rediskube_model::catalog::TaintSpec;
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::scheduling::{Effect, Toleration};
use rediskube_reconcile::catalog::TaintReference;
use rediskube_service::Scope;
use rediskube_service::catalog::{Error, Finding, Planning, Warning, taint};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::item::{Common, Found, Item, OWNER_COLUMN, Subject, valid};
use crate::controller::api::{Column, Kind, Managed};

#[derive(Clone, Debug)]
pub struct RedisTaint;

/// The taint as it is now, and the plan for it.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct AtProvider {
    #[serde(flatten)]
    common: Common,
    /// The arguments in force.
    arguments: Option<TaintSpec>,
    /// The id by which Terraform imports the taint.
    import_id: Option<String>,
    /// An entry for a cluster's `tolerations`: the taint's key and value, with any effect.
    toleration: Option<Toleration>,
    /// The names of the nodes that the taint covers now.
    nodes: Vec<String>,
    /// The number of those nodes.
    node_count: usize,
}

impl Kind for RedisTaint {
    const KIND: &str = "RedisTaint";
    const PLURAL: &str = "redistaints";
    const IS_NAMESPACED: bool = false;
    const NOT_FOR_PROVIDER: &[&str] = &[];

    type Args = TaintSpec;
    type AtProvider = AtProvider;

    const COLUMNS: &[Column] = &[
        Column::text("Key", ".spec.forProvider.key"),
        Column::text("Value", ".spec.forProvider.value").wide(),
        Column::text("Effect", ".spec.forProvider.effect"),
        Column::text("Pool", ".spec.forProvider.nodePool"),
        Column::of("integer", "Nodes", ".status.atProvider.nodeCount"),
        OWNER_COLUMN,
    ];
}

impl Item for RedisTaint {
    const MARKS_NODES: bool = true;
    const IS_NAMED_BY: Option<fn(&ClusterSpec, &str) -> bool> = None;

    fn common(at_provider: &mut AtProvider) -> &mut Common {
        &mut at_provider.common
    }

    async fn subject<'a>(
        scope: Scope<'a>,
        object: &Managed<Self>,
        owned: Option<&str>,
    ) -> Result<Subject<'a, Self>, Error> {
        let wanted = valid::<Self>(object.arguments(&[]), TaintSpec::validate);
        let (all, external_name) = (taint::list(scope).await?, object.external_name());
        let id = wanted.as_ref().ok().map(TaintSpec::id);
        let reference = TaintReference {
            asker: scope.owner,
            owned,
            external_name: &external_name,
            id: id.as_deref(),
        };
        let name = reference.record(&all).to_owned();
        Ok(Subject {
            scope,
            name,
            wanted,
        })
    }

    async fn read(subject: &Subject<'_, Self>) -> Result<Option<Found<Self>>, Error> {
        // The record's name is enough to find it on the nodes, and to take it off them.
        let known = subject.wanted.clone().unwrap_or(TaintSpec {
            node_pool: None,
            node_names: Vec::new(),
            key: String::new(),
            value: String::new(),
            effect: Effect::NoSchedule,
        });
        let read = taint::read(subject.scope, known, Some(&subject.name)).await?;
        Ok(read.map(|(arguments, reading)| Found {
            at_provider: AtProvider {
                common: Common::default(),
                arguments: Some(arguments.clone()),
                import_id: Some(arguments.id()),
                toleration: Some(Toleration::of(&arguments.taint())),
                node_count: reading.nodes.len(),
                nodes: reading.nodes,
            },
            arguments,
            owner: reading.owner,
            findings: reading.findings,
        }))
    }

    async fn plan(
        subject: &Subject<'_, Self>,
        wanted: &TaintSpec,
        planning: Planning,
        warnings: &mut Vec<Warning>,
    ) -> Result<Vec<Finding>, Error> {
        let record = (planning != Planning::Create).then_some(subject.name.as_str());
        taint::plan(subject.scope, wanted, record, planning, warnings).await
    }

    async fn apply(
        subject: &Subject<'_, Self>,
        prior: Option<&TaintSpec>,
        wanted: &TaintSpec,
    ) -> Result<(), Error> {
        let (scope, name) = (subject.scope, &subject.name);
        match prior {
            None => taint::create_as(scope, name, wanted).await.map(drop),
            Some(prior) => taint::update(scope, name, prior, wanted).await.map(drop),
        }
    }

    async fn destroy(subject: &Subject<'_, Self>, recorded: &TaintSpec) -> Result<(), Error> {
        taint::destroy(subject.scope, &subject.name, recorded).await
    }
}
