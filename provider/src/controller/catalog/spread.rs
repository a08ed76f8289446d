//! The kind `RedisZoneSpread`.

use rediskube_model::catalog::ZoneSpreadSpec;
use rediskube_model::cluster::ClusterSpec;
use rediskube_service::Scope;
use rediskube_service::catalog::{Error, Finding, Planning, Warning, spread};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::item::{Common, Found, Item, OWNER_COLUMN, Subject};
use crate::controller::api::{Column, Kind, Managed};

#[derive(Clone, Debug)]
pub struct RedisZoneSpread;

/// The spread as it is now, and the plan for it.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct AtProvider {
    #[serde(flatten)]
    common: Common,
    /// The arguments in force.
    arguments: Option<ZoneSpreadSpec>,
}

impl Kind for RedisZoneSpread {
    const KIND: &str = "RedisZoneSpread";
    const PLURAL: &str = "rediszonespreads";
    const IS_NAMESPACED: bool = false;
    const NOT_FOR_PROVIDER: &[&str] = &["name"];

    type Args = ZoneSpreadSpec;
    type AtProvider = AtProvider;

    const COLUMNS: &[Column] = &[
        Column::text("Survive", ".status.atProvider.arguments.survive"),
        Column::text("Zones", ".status.atProvider.arguments.zones").wide(),
        OWNER_COLUMN,
    ];
}

impl Item for RedisZoneSpread {
    const MARKS_NODES: bool = false;
    const IS_NAMED_BY: Option<fn(&ClusterSpec, &str) -> bool> =
        Some(|cluster, name| cluster.zone_spread.as_deref() == Some(name));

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
            ZoneSpreadSpec::validate,
        ))
    }

    async fn read(subject: &Subject<'_, Self>) -> Result<Option<Found<Self>>, Error> {
        let known = subject.wanted.clone().unwrap_or_else(|_| ZoneSpreadSpec {
            name: subject.name.clone(),
            ..ZoneSpreadSpec::default()
        });
        let read = spread::read(subject.scope, known).await?;
        Ok(read.map(|(arguments, reading)| Found {
            at_provider: AtProvider {
                common: Common::default(),
                arguments: Some(arguments.clone()),
            },
            arguments,
            owner: Some(reading.owner),
            findings: Vec::from_iter(reading.finding),
        }))
    }

    async fn plan(
        _: &Subject<'_, Self>,
        _: &ZoneSpreadSpec,
        _: Planning,
        _: &mut Vec<Warning>,
    ) -> Result<Vec<Finding>, Error> {
        Ok(Vec::new())
    }

    async fn apply(
        subject: &Subject<'_, Self>,
        prior: Option<&ZoneSpreadSpec>,
        wanted: &ZoneSpreadSpec,
    ) -> Result<(), Error> {
        match prior {
            None => spread::create(subject.scope, wanted).await,
            Some(prior) => spread::update(subject.scope, prior, wanted).await,
        }
    }

    async fn destroy(subject: &Subject<'_, Self>, recorded: &ZoneSpreadSpec) -> Result<(), Error> {
        spread::destroy(subject.scope, recorded).await
    }
}
