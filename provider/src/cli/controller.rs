//! The command `controller`.

use std::process::ExitCode;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;

use super::Kubernetes;
use super::operation::cancelled_by_signal;
use crate::controller::{self, settings::Settings};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    options: controller::Options,
    #[command(flatten)]
    kubernetes: Kubernetes,
}

pub async fn run(
    Args {
        settings,
        options,
        kubernetes,
    }: Args,
) -> ExitCode {
    log_to_stderr();
    let connection = kubernetes.connect(Some(settings.catalog_namespace.clone()));
    let stop = cancelled_by_signal();
    match controller::run(connection, settings, options, stop).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error}");
            ExitCode::FAILURE
        }
    }
}

/// Only our own crates are heard: libraries log whole requests and replies, secrets and all.
fn log_to_stderr() {
    let ours = ["rediskube_", env!("CARGO_CRATE_NAME")].map(|it| (it, Level::INFO));
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
    let subscriber = tracing_subscriber::registry()
        .with(Targets::new().with_targets(ours))
        .with(lines.with_ansi(false).with_target(false));
    // A subscriber that is already there serves as well.
    let _ = tracing::subscriber::set_global_default(subscriber);
}
