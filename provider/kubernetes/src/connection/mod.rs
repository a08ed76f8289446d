//! The way to the Kubernetes API server.

mod credentials;
mod error;
#[cfg(test)]
mod fuzz;
mod kubeconfig;
mod resolve;
mod retry;
mod settings;
#[cfg(test)]
mod tests;
mod transport;

use std::sync::Arc;

use crate::shared_read::SharedReads;
pub use error::Error;
pub use retry::{MayPass, retried};
pub use settings::{Environment, Exec, Settings};
use transport::Transport;

/// Cheap to clone. It does no I/O until the first request, which is also when a fault in the
/// settings shows.
#[derive(Clone)]
pub struct Connection {
    client: kube::Client,
    transport: Arc<Transport>,
    catalog_namespace: Arc<str>,
    /// By name. The clusters of one plan mostly run on the same nodes.
    pub(crate) node_reads: NodeReads,
}

pub(crate) type NodeReads =
    Arc<SharedReads<Result<Option<k8s_openapi::api::core::v1::Node>, Error>>>;

impl Connection {
    /// Must be called inside a tokio runtime.
    pub fn new(settings: Settings) -> Self {
        Self::with_environment(settings, environment())
    }

    /// For the command line, which like kubectl also falls back on `~/.kube/config`. The provider
    /// does not, so that an apply never goes to whichever cluster was used last.
    pub fn like_kubectl(settings: Settings) -> Self {
        let mut environment = environment();
        let default = "~/.kube/config";
        if settings::split_paths(&environment, "KUBECONFIG").is_empty()
            && kubeconfig::expand_home(default).exists()
        {
            environment.insert("KUBECONFIG".into(), default.into());
        }
        Self::with_environment(settings, environment)
    }

    pub fn with_environment(settings: Settings, environment: Environment) -> Self {
        let catalog_namespace = settings
            .catalog_namespace
            .as_deref()
            .unwrap_or("default")
            .into();
        let transport = Arc::new(Transport::new(settings, environment));
        let shared = transport.clone();
        let service = tower::service_fn(move |request| {
            let transport = shared.clone();
            async move { transport.send(request).await }
        });
        Self {
            client: kube::Client::new(service, "default"),
            transport,
            catalog_namespace,
            node_reads: Arc::default(),
        }
    }

    /// A client that stays valid: it renews credentials that expire or are refused, retries when
    /// the server is busy, and gives up on a reply that stalls. Watches, followed logs and
    /// port-forwards may idle once they are open.
    pub fn client(&self) -> kube::Client {
        self.client.clone()
    }

    /// The API server's address, with no credentials in it.
    pub async fn server(&self) -> Result<String, Error> {
        self.transport.server().await
    }

    pub fn catalog_namespace(&self) -> &str {
        &self.catalog_namespace
    }
}

fn environment() -> Environment {
    let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        name.into_string().ok().zip(value.into_string().ok())
    };
    std::env::vars_os().filter_map(text).collect()
}
