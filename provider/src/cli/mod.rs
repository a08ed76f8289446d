//! The command line.

mod install;
mod place;
mod snapshot;
mod status;

use std::process::ExitCode;

use clap::Parser;
pub use place::request::RequestFile;

/// A Terraform and OpenTofu provider that runs Redis and Valkey on Kubernetes.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Copies this program to where `terraform init` and `tofu init` find it.
    Install(install::Args),
    /// Plans a cluster on a snapshot, and shows its layout or what to change.
    Place(place::Args),
    /// Prints what `place` needs to know of a Kubernetes cluster, as JSON.
    Snapshot(snapshot::Args),
    /// Shows a cluster's members, its findings and the step that an apply is at.
    Status(status::Args),
}

pub async fn run() -> ExitCode {
    match Command::parse() {
        Command::Install(args) => install::run(args),
        Command::Place(args) => place::run(args),
        Command::Snapshot(args) => snapshot::run(args).await,
        Command::Status(args) => status::run(args).await,
    }
}
