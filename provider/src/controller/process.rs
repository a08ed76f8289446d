//! One process of the controller: it stands by, leads and stops.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use rediskube_kubernetes::connection::Connection;
use tokio_util::sync::CancellationToken;

use super::context::Context;
use super::election::{self, Candidate};
use super::endpoints::{self, Health};
use super::settings::{Settings, namespace};
use super::{install, loops, metrics};

/// With the time to release the leader's Lease, it is half of the pod's grace period.
const STOP_WITHIN: Duration = Duration::from_secs(10);

// What depends on where the process runs, so `manifests` does not take it.
#[derive(Clone, Debug, clap::Args)]
pub struct Options {
    /// The address of /healthz, /readyz and /metrics, such as 127.0.0.1:8080. Without it, port 8080
    /// of all addresses.
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<SocketAddr>,
    /// The namespace of the Lease that picks the leader.
    #[arg(long, value_name = "NAMESPACE", env = "POD_NAMESPACE")]
    #[arg(default_value = install::NAMESPACE, value_parser = namespace)]
    lease_namespace: String,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Listener(#[from] endpoints::CannotListen),
    #[error(transparent)]
    Election(#[from] election::Failure),
}

/// Runs until `stop`, or until it has lost the Lease. The process must then end.
pub async fn run(
    connection: Connection,
    settings: Settings,
    options: Options,
    stop: CancellationToken,
) -> Result<(), Error> {
    let health = Arc::new(Health::default());
    let listener = endpoints::listen(options.listen)?;
    tokio::spawn(endpoints::serve(listener, health.clone()));
    let cx = Arc::new(Context::new(connection, settings, stop));
    let mut candidate = Candidate::new(&cx.connection, &options.lease_namespace, &cx.term, &health);
    let campaign = Box::pin(candidate.campaign());
    if let Some(elected) = cx.stop.run_until_cancelled(campaign).await {
        elected?;
        metrics::leading(true);
        let led = Box::pin(lead(&cx, &candidate, &health)).await;
        metrics::leading(false);
        led?;
    }
    // A campaign that was cut off may have won.
    Box::pin(candidate.resign()).await;
    tracing::info!("stopped");
    Ok(())
}

/// All in one task, so that a leader whose queues are stuck also stops renewing its Lease.
async fn lead(
    cx: &Arc<Context>,
    candidate: &Candidate<'_>,
    health: &Health,
) -> Result<(), election::Failure> {
    let overdue = async {
        cx.stop.cancelled().await;
        health.set_ready(false);
        tracing::info!("stopping");
        tokio::time::sleep(STOP_WITHIN).await;
    };
    tokio::select! {
        biased;
        failure = candidate.hold() => return Err(failure),
        () = overdue => tracing::warn!("some passes had not ended after {STOP_WITHIN:?}"),
        () = cx.term.confine(loops::run(cx.clone())) => {}
    }
    Ok(())
}
