//! The command line.

mod install;

use std::process::ExitCode;

use clap::Parser;

/// A Terraform and OpenTofu provider that runs Redis and Valkey on Kubernetes.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Copies this program to where `terraform init` and `tofu init` find it.
    Install(install::Args),
}

pub async fn run() -> ExitCode {
    match Command::parse() {
        Command::Install(args) => install::run(args),
    }
}
