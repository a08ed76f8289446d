//! What a resource's methods get to work with.

use std::fmt::Display;
use std::sync::Arc;

use rediskube_kubernetes::connection::Connection;
use rediskube_model::record::Owner;
use rediskube_plugin::{Call, Diagnostic};
use rediskube_service::Scope;
use tokio_util::sync::CancellationToken;

use super::Result;
use crate::session::Session;

#[derive(Clone)]
pub struct Context {
    pub session: Arc<Session>,
    pub(super) call: Call,
}

impl Context {
    pub(super) fn new(session: &Arc<Session>, call: &Call) -> Self {
        Self {
            session: session.clone(),
            call: call.clone(),
        }
    }

    /// For the calls that cannot wait for apply; a plan asks the session instead.
    pub fn connection(&self) -> Result<&Connection> {
        self.session.connection().ok_or_else(|| {
            let detail = "The provider block has values that are known only after apply. Give a data source \
                          a depends_on on the resource that they come from, so that it is read during apply. \
                          For an import, apply that resource first.";
            Diagnostic::error("The Kubernetes cluster is not known yet", detail).into()
        })
    }

    pub fn scope(&self) -> Result<Scope<'_>> {
        Ok(Scope {
            connection: self.connection()?,
            batch: &self.session.batch,
            owner: &Owner::Terraform,
            confinement: None,
        })
    }

    /// Adds a warning to the reply, whether or not the call then succeeds.
    pub fn warn(&self, warning: Diagnostic) {
        self.call.report(warning);
    }

    /// Warns that `subject` cannot be checked before apply. `unknown` is from `Config::unknown`,
    /// or names whatever else is unknown.
    pub fn warn_postponed(&self, subject: &str, unknown: &[String]) {
        let provider = self
            .session
            .connection()
            .is_none()
            .then(|| "the provider block".to_owned());
        let unknown: Vec<_> = unknown.iter().cloned().chain(provider).collect();
        self.warn(Diagnostic::warning(
            format!("{subject} will be checked at apply"),
            format!("Not known until then: {}.", unknown.join(", ")),
        ));
    }

    /// Cancelled on Ctrl-C, and when Terraform has gone.
    pub fn cancel(&self) -> &CancellationToken {
        &self.call.cancel
    }

    pub(super) async fn until_cancelled<T>(
        &self,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.cancel()
            .run_until_cancelled(work)
            .await
            .unwrap_or_else(|| {
                Err(
                    Diagnostic::error("Interrupted", "Run the command again to go on from here.")
                        .into(),
                )
            })
    }
}

/// Turns any error into a diagnostic's detail.
pub trait OrFail<T> {
    fn or_fail(self, summary: impl Display) -> Result<T>;
}

impl<T, E: Display> OrFail<T> for std::result::Result<T, E> {
    fn or_fail(self, summary: impl Display) -> Result<T> {
        self.map_err(|error| Diagnostic::error(summary.to_string(), error.to_string()).into())
    }
}
