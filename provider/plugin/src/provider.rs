//! What a provider implements.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use crate::diagnostic::{Diagnostic, Errors};
use crate::schema::Schema;
use crate::value::{Path, Value};

/// Everything that one plugin serves, by type name.
pub struct Plugin {
    pub provider: Box<dyn Provider>,
    pub resources: BTreeMap<String, Box<dyn Resource>>,
    pub data_sources: BTreeMap<String, Box<dyn Source>>,
    pub ephemeral_resources: BTreeMap<String, Box<dyn Source>>,
    pub actions: BTreeMap<String, Box<dyn Action>>,
    /// Each has the name of the resource that it finds.
    pub list_resources: BTreeMap<String, Box<dyn List>>,
}

/// One call from Terraform.
#[derive(Clone, Debug, Default)]
pub struct Call {
    /// Cancelled on Ctrl-C, and when Terraform has gone.
    pub cancel: CancellationToken,
    diagnostics: Arc<Mutex<Vec<Diagnostic>>>,
}

impl Call {
    pub fn new(cancel: CancellationToken) -> Self {
        Self {
            cancel,
            diagnostics: Arc::default(),
        }
    }

    /// Adds to the reply, whether or not the call then succeeds.
    pub fn report(&self, diagnostic: Diagnostic) {
        self.diagnostics
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push(diagnostic);
    }

    pub fn take_diagnostics(&self) -> Vec<Diagnostic> {
        std::mem::take(
            &mut self
                .diagnostics
                .lock()
                .unwrap_or_else(PoisonError::into_inner),
        )
    }
}

/// A block that users write.
pub trait Block: Send + Sync {
    fn schema(&self) -> &Schema;

    /// Called before the provider is configured, and again as more values become known.
    fn validate(&self, config: &Value) -> Result<(), Errors>;
}

pub trait Provider: Block {
    /// One command starts several processes, so this should do no I/O. Values may be unknown.
    fn configure(&self, config: &Value) -> Result<(), Errors>;
}

/// A data source or an ephemeral resource.
#[async_trait]
pub trait Source: Block {
    async fn read(&self, call: &Call, config: Value) -> Result<Value, Errors>;
}

/// Shows a line to whoever runs Terraform, at once.
pub type Progress<'a> = &'a (dyn Fn(&str) + Sync);

/// Something to do that returns no value and changes no state.
#[async_trait]
pub trait Action: Block {
    /// It may refuse or warn. Values may be unknown.
    async fn plan(&self, call: &Call, config: Value) -> Result<(), Errors>;

    async fn invoke(
        &self,
        call: &Call,
        config: Value,
        progress: Progress<'_>,
    ) -> Result<(), Errors>;
}

/// What a `list` block asks for.
#[derive(Debug)]
pub struct Query {
    pub config: Value,
    /// Terraform takes no more results than this, and does not say when there were more.
    pub limit: usize,
    pub wants_state: bool,
}

#[derive(Debug)]
pub struct Listed {
    pub identity: Value,
    pub display_name: String,
    /// Null unless it was asked for.
    pub state: Value,
}

/// Finds the objects that a resource can import.
#[async_trait]
pub trait List: Block {
    async fn list(&self, call: &Call, query: Query) -> Result<Vec<Listed>, Errors>;
}

/// A resource as Terraform stores it. A null `value` is one that does not exist.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct State {
    pub value: Value,
    /// Hidden from users but stored in the clear.
    pub private: Vec<u8>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Plan {
    pub state: State,
    pub requires_replace: Vec<Path>,
}

#[derive(Debug)]
pub enum ImportKey {
    Id(String),
    Identity(Value),
}

/// Write-only attributes are cleared from every state that these methods return.
#[async_trait]
pub trait Resource: Block {
    fn identity_schema(&self) -> &Schema;

    /// What names this state's object for import; `None` while that is unknown.
    fn identity(&self, state: &Value) -> Option<Value>;

    /// Converts a state stored under an older schema version. Attributes that were only added or
    /// removed need nothing here.
    fn upgrade(&self, version: i64, stored: serde_json::Value)
    -> Result<serde_json::Value, Errors>;

    async fn read(&self, call: &Call, state: State) -> Result<State, Errors>;

    /// `prior` is null for a create, and `config` for a delete.
    async fn plan(&self, call: &Call, prior: State, config: Value) -> Result<Plan, Errors>;

    /// `planned` is null for a delete. An error keeps the prior state; to store another, report
    /// the error through `call` and return that state.
    async fn apply(
        &self,
        call: &Call,
        prior: Value,
        planned: State,
        config: Value,
    ) -> Result<State, Errors>;

    /// Terraform reads the resource next.
    async fn import(&self, call: &Call, key: ImportKey) -> Result<State, Errors>;
}
