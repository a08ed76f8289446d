//! What the commands that change a cluster share: Ctrl-C, progress, and how they end.

use std::io::Write;
use std::process::ExitCode;

use rediskube_kubernetes::connection::Connection;
use rediskube_model::record::Owner;
use rediskube_service::cluster::{ClusterId, Error, Run};
use rediskube_service::{Batch, Scope};
use tokio_util::sync::CancellationToken;

use crate::resources::cluster::errors::Operation;
use crate::resources::cluster::warnings;
use crate::typed::Diagnostic;

/// The commands stand in for Terraform, so they destroy nothing that a controller owns.
pub fn scope<'a>(connection: &'a Connection, batch: &'a Batch) -> Scope<'a> {
    Scope {
        connection,
        batch,
        owner: &Owner::Terraform,
        confinement: None,
    }
}

/// Runs `work` with its progress and warnings on stderr. A signal stops it and frees the Lease.
pub async fn run<T>(
    scope: Scope<'_>,
    id: &ClusterId,
    work: impl AsyncFnOnce(&Run<'_>) -> Result<T, Error>,
) -> Result<T, Error> {
    let interrupt = cancelled_by_signal();
    let run = Run::new(scope, &interrupt).reporting_to(&tell);
    let outcome = work(&run).await;
    let warnings = run.into_warnings().into_iter();
    (warnings.flat_map(|it| warnings::of(id, it))).for_each(|it| show("warning", &it));
    outcome
}

pub fn cancelled_by_signal() -> CancellationToken {
    let token = CancellationToken::new();
    let cancel = token.clone();
    tokio::spawn(async move {
        if stop_signal().await.is_ok() {
            cancel.cancel();
        }
    });
    token
}

#[cfg(unix)]
async fn stop_signal() -> std::io::Result<()> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        outcome = tokio::signal::ctrl_c() => outcome,
        _ = terminate.recv() => Ok(()),
    }
}

#[cfg(not(unix))]
async fn stop_signal() -> std::io::Result<()> {
    tokio::signal::ctrl_c().await
}

/// `eprintln!` would panic on a closed pipe, halfway through a change.
pub fn tell(line: &str) {
    let _ = writeln!(std::io::stderr(), "{line}");
}

/// Words the error as Terraform would show it.
pub fn fail(operation: Operation, id: &ClusterId, error: Error) -> ExitCode {
    for diagnostic in operation.failure(id, error).0 {
        show("error", &diagnostic);
    }
    ExitCode::FAILURE
}

fn show(severity: &str, diagnostic: &Diagnostic) {
    let (summary, detail) = (&diagnostic.summary, &diagnostic.detail);
    tell(&format!("{severity}: {summary}. {detail}"));
}
