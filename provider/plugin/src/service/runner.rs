//! What every call shares: a task of its own, a log line, and a panic turned into an error.

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::RwLock;
use tokio_util::sync::CancellationToken;

use super::Kind;
use crate::diagnostic::{Diagnostic, Errors};
use crate::provider::{Call, Plugin};
use crate::{logs, proto, wire};

#[derive(Clone)]
pub struct Service {
    pub(super) plugin: Arc<Plugin>,
    /// Asks running calls to return.
    pub cancel: CancellationToken,
    /// Cancelled when Terraform is done with the process.
    pub shutdown: CancellationToken,
    /// Each running call holds this for reading.
    running: Arc<RwLock<()>>,
}

impl Service {
    pub fn new(plugin: Plugin) -> Self {
        Self {
            plugin: Arc::new(plugin),
            cancel: CancellationToken::new(),
            shutdown: CancellationToken::new(),
            running: Arc::default(),
        }
    }

    pub async fn idle(&self) {
        drop(self.running.write().await);
    }

    /// The work has its own task so that a lost connection does not drop it halfway.
    pub(super) async fn run<T, F>(
        &self,
        verb: &str,
        kind: Kind,
        name: String,
        work: impl FnOnce(Arc<Plugin>, Call) -> F,
    ) -> (Option<T>, Vec<proto::Diagnostic>)
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Errors>> + Send + 'static,
    {
        let started = Instant::now();
        let call = Call::new(self.cancel.child_token());
        let work = work(self.plugin.clone(), call.clone());
        let running = self.running.clone().read_owned().await;
        let outcome = tokio::spawn(async move {
            let _running = running;
            work.await
        });
        let outcome = outcome.await.unwrap_or_else(|_| {
            let detail = format!("This is a bug in the provider: {}.", logs::last_panic());
            Err(Diagnostic::error(format!("The provider failed to {verb} {name}"), detail).into())
        });
        tracing::debug!(ok = outcome.is_ok(), took = ?started.elapsed(), "{verb} {kind:?} {name}");

        let mut diagnostics = call.take_diagnostics();
        let result = outcome
            .map_err(|failure| diagnostics.extend(failure.0))
            .ok();
        let schema = self
            .plugin
            .block(kind, &name)
            .ok()
            .map(|block| block.schema());
        (
            result,
            diagnostics
                .into_iter()
                .map(|each| wire::diagnostic(schema, each))
                .collect(),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::provider::{Block, Provider};
    use crate::{Schema, Value};

    struct Bare(Schema);

    impl Block for Bare {
        fn schema(&self) -> &Schema {
            &self.0
        }

        fn validate(&self, _: &Value) -> Result<(), Errors> {
            Ok(())
        }
    }

    impl Provider for Bare {
        fn configure(&self, config: &Value) -> Result<(), Errors> {
            panic!("cannot handle {config:?}")
        }
    }

    #[tokio::test]
    async fn a_panic_becomes_an_error_that_keeps_warnings_and_quotes_no_value() {
        logs::catch_panics();
        let service = Service::new(Plugin {
            provider: Box::new(Bare(Schema::default())),
            resources: [].into(),
            data_sources: [].into(),
            ephemeral_resources: [].into(),
            actions: [].into(),
            list_resources: [].into(),
        });
        let (result, diagnostics) = service
            .run(
                "configure",
                Kind::Provider,
                String::new(),
                |plugin, call| async move {
                    call.report(Diagnostic::warning("first", ""));
                    plugin.provider.configure(&Value::String("hunter2".into()))
                },
            )
            .await;
        drop(std::panic::take_hook());
        assert_eq!(result, None);
        assert_eq!(diagnostics[0].summary, "first");
        assert!(diagnostics[1].detail.contains("runner.rs:"));
        assert!(!diagnostics[1].detail.contains("hunter2"));
        service.idle().await;
    }
}
