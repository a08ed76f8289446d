//! What pools, taints and spreads have in common, and what each must say of itself.

use rediskube_kubernetes::catalog::Entry;
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::problem::Problem;
use rediskube_model::record::Owner;
use rediskube_service::Scope;
use rediskube_service::catalog::{Error, Finding, Planning, Warning};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::words;
use crate::controller::api::conditions::State;
use crate::controller::api::{Column, Kind, Managed};

pub const OWNER_COLUMN: Column = Column::text("Owner", ".status.atProvider.owner").wide();

/// The service's operations on one kind.
pub trait Item: Kind<Args: Entry + PartialEq + Send + Sync, AtProvider: Clone> {
    /// Whether it puts labels or taints on nodes.
    const MARKS_NODES: bool;
    /// Whether a cluster names the one with this name. `None` if clusters cannot.
    const IS_NAMED_BY: Option<fn(&ClusterSpec, &str) -> bool>;

    fn common(at_provider: &mut Self::AtProvider) -> &mut Common;

    /// `owned` is the name of the record that the object owned at its last pass.
    fn subject<'a>(
        scope: Scope<'a>,
        object: &Managed<Self>,
        owned: Option<&str>,
    ) -> impl Future<Output = Result<Subject<'a, Self>, Error>> + Send;

    fn read(
        subject: &Subject<'_, Self>,
    ) -> impl Future<Output = Result<Option<Found<Self>>, Error>> + Send;

    /// How the nodes differ from `wanted`. It changes nothing.
    fn plan(
        subject: &Subject<'_, Self>,
        wanted: &Self::Args,
        planning: Planning,
        warnings: &mut Vec<Warning>,
    ) -> impl Future<Output = Result<Vec<Finding>, Error>> + Send;

    /// Creates it if there is no `prior`.
    fn apply(
        subject: &Subject<'_, Self>,
        prior: Option<&Self::Args>,
        wanted: &Self::Args,
    ) -> impl Future<Output = Result<(), Error>> + Send;

    fn destroy(
        subject: &Subject<'_, Self>,
        recorded: &Self::Args,
    ) -> impl Future<Output = Result<(), Error>> + Send;
}

/// What an object asks for.
pub struct Subject<'a, K: Kind> {
    /// Its owner is the object.
    pub scope: Scope<'a>,
    /// Of the record.
    pub name: String,
    pub wanted: Result<K::Args, State>,
}

impl<'a, K: Item> Subject<'a, K> {
    /// Of a pool or a spread, which goes by the external name.
    pub fn named(
        scope: Scope<'a>,
        object: &Managed<K>,
        owned: Option<&str>,
        validate: fn(&K::Args) -> Vec<Problem>,
    ) -> Self {
        let name = object.external_name();
        let (name, wanted) = match owned.filter(|it| *it != name) {
            Some(owned) => (owned.to_owned(), Err(words::renamed::<K>(owned))),
            None => (
                name.clone(),
                valid::<K>(object.arguments(&[("name", name)]), validate),
            ),
        };
        Self {
            scope,
            name,
            wanted,
        }
    }
}

pub fn valid<K: Item>(
    arguments: Result<K::Args, Problem>,
    validate: fn(&K::Args) -> Vec<Problem>,
) -> Result<K::Args, State> {
    let arguments = arguments.map_err(|it| words::problems::<K>(&[it]))?;
    match validate(&arguments).as_slice() {
        [] => Ok(arguments),
        problems => Err(words::problems::<K>(problems)),
    }
}

pub struct Found<K: Kind> {
    /// The record's, or the manifest's where the record cannot give them.
    pub arguments: K::Args,
    /// `None` while the record is missing.
    pub owner: Option<Owner>,
    pub findings: Vec<Finding>,
    /// With only the fields of its own kind.
    pub at_provider: K::AtProvider,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Common {
    /// The name of the record that this object owns. It is unset while the object owns none.
    pub owns: Option<String>,
    /// Who may change it.
    pub owner: Option<String>,
    /// How the nodes or the record differ from the arguments in force.
    pub findings: Vec<String>,
    /// A line for each thing that the waiting or running change will do, and for each risk.
    pub changes: Vec<String>,
    /// What a plan of `spec.forProvider` warns of.
    pub warnings: Vec<String>,
}
