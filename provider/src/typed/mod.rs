//! Resources, data sources, actions and lists over typed values.
//!
//! An attribute is declared once, as a field of a serde and schemars struct. Its doc comment is its
//! description, a serde default makes it optional, and `#[schemars(extend(...))]` takes
//! `"writeOnly" = true`, `"x-sensitive" = true` and `"x-block" = true`. A name in both `Args` and
//! `Outputs` is an argument that the provider fills in when it is unset.

mod action;
mod addresses;
mod config;
mod context;
mod list;
mod registry;
mod resource;
mod schema;
mod shape;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use rediskube_model::problem::Problem;
pub use rediskube_plugin::{Diagnostic, Errors, Value};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use action::{Action, Progress};
pub use config::{Config, invalid};
pub use context::{Context, OrFail};
pub use list::{Found, List};
pub use registry::Registry;
pub use resource::not_importable;
pub use schema::{choices, description, json_schema, unless_null};

pub type Result<T> = std::result::Result<T, Errors>;

/// A struct whose fields are attributes.
pub trait Fields: Serialize + DeserializeOwned + JsonSchema + Send + Sync + 'static {}

impl<T: Serialize + DeserializeOwned + JsonSchema + Send + Sync + 'static> Fields for T {}

/// Only `plan` and `plan_delete` are called while the provider block holds unknown values.
pub trait Resource: Sized + 'static {
    const NAME: &str;
    /// Raise it, and extend `upgrade`, when a stored attribute changes its name or meaning.
    const VERSION: i64 = 1;
    /// The arguments whose change replaces the resource.
    const REPLACED_BY: &[&str] = &[];
    /// The arguments from which `identity` follows.
    const IDENTIFIED_BY: &[&str] = &["name"];
    /// Whether `create`, `update` and `delete` watch `Context::cancel`. Every other call is dropped
    /// where it stands on Ctrl-C.
    const STOPS_ITSELF: bool = false;

    /// Arguments that compare equal are no change, however they are spelled.
    type Args: Fields + PartialEq;
    type Outputs: Fields + Default;
    /// Parsed from an import id, whose form the error describes, and shown as one.
    type Identity: Fields + FromStr<Err = String> + Display;

    /// Runs as soon as every argument is known, so always before `create` and `update`.
    fn validate(args: &Self::Args) -> Vec<Problem>;

    fn identity(args: &Self::Args) -> Self::Identity;

    /// Converts a state that was stored under an older `VERSION`.
    fn upgrade(_version: i64, stored: serde_json::Value) -> Result<serde_json::Value> {
        Ok(stored)
    }

    /// What is stored beside the attributes, hidden from users but not encrypted.
    fn private(_outputs: &Self::Outputs) -> Vec<u8> {
        Vec::new()
    }

    /// Takes up what `private` stored. It is empty in a state of an earlier release.
    fn restore(_outputs: &mut Self::Outputs, _private: &[u8]) {}

    /// Runs for unchanged resources too, and again at apply. A replacement is a `plan_delete` and
    /// then a plan with no prior state.
    fn plan(cx: &Context, change: Change<'_, Self>) -> impl Future<Output = Result<Plan>> + Send;

    fn plan_delete(_cx: &Context, _prior: &State<Self>) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// After an error nothing is stored, so that Terraform taints and destroys nothing.
    fn create(
        cx: &Context,
        args: &Self::Args,
    ) -> impl Future<Output = Result<Self::Outputs>> + Send;

    /// `None` is a resource that has gone. Arguments that come back equal keep their spelling.
    fn read(
        cx: &Context,
        state: State<Self>,
    ) -> impl Future<Output = Result<Option<State<Self>>>> + Send;

    /// `state` starts as the prior state; set its outputs. After an error it is stored as it
    /// stands, and otherwise with the new arguments.
    fn update(
        cx: &Context,
        state: &mut State<Self>,
        args: &Self::Args,
    ) -> impl Future<Output = Result<()>> + Send;

    fn delete(cx: &Context, state: &State<Self>) -> impl Future<Output = Result<()>> + Send;

    /// Terraform calls `read` next, with default outputs.
    fn import(
        cx: &Context,
        identity: Self::Identity,
    ) -> impl Future<Output = Result<Self::Args>> + Send;

    /// The import ids of all that exists, for the error about a malformed one.
    fn import_ids(cx: &Context) -> impl Future<Output = Result<Vec<String>>> + Send;
}

/// A data source or an ephemeral resource.
pub trait Source: 'static {
    const NAME: &str;
    type Args: Fields;
    /// Its doc comment, or else that of `Args`, describes the whole source.
    type Outputs: Fields;

    fn validate(args: &Self::Args) -> Vec<Problem>;

    fn read(cx: &Context, args: Self::Args) -> impl Future<Output = Result<Self::Outputs>> + Send;
}

/// Write-only arguments are absent here.
pub struct State<R: Resource> {
    pub args: R::Args,
    pub outputs: R::Outputs,
}

pub struct Change<'a, R: Resource> {
    /// `None` for a create.
    pub prior: Option<&'a State<R>>,
    pub config: &'a Config<R::Args>,
    /// Whether this is a create, or an argument that is not write-only differs or is unknown.
    /// `destroy` starts with an ordinary plan, so refuse nothing when this is false.
    pub changed: bool,
}

/// What becomes of the outputs. Those known at plan are what apply stores.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    keeps: bool,
    known: BTreeMap<&'static str, Value>,
}

impl Plan {
    /// The outputs stay as they are, so there is no update unless an argument has changed.
    pub fn keep() -> Self {
        Self {
            keeps: true,
            known: BTreeMap::new(),
        }
    }

    /// A create or update, with every output known after apply.
    pub fn unknown() -> Self {
        Self {
            keeps: false,
            ..Self::keep()
        }
    }

    /// Makes one output known.
    pub fn with(self, output: &'static str, value: impl Serialize) -> Self {
        self.with_parts(output, serde_json::json!(value).into())
    }

    /// Makes the parts of an output known that are not `Value::Unknown`.
    pub fn with_parts(mut self, output: &'static str, value: Value) -> Self {
        self.known.insert(output, value);
        self
    }
}
