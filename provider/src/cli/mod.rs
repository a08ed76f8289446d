//! The command line.

mod discover;
mod install;
mod place;
mod snapshot;
mod status;

use std::process::ExitCode;

use clap::Parser;
pub use place::request::RequestFile;
use rediskube_kubernetes::connection::{Connection, Settings};

/// A Terraform and OpenTofu provider that runs Redis and Valkey on Kubernetes.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Lists the Redis that something else made, and prints the blocks that import it.
    Discover(discover::Args),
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
        Command::Discover(args) => discover::run(args).await,
        Command::Install(args) => install::run(args),
        Command::Place(args) => place::run(args),
        Command::Snapshot(args) => snapshot::run(args).await,
        Command::Status(args) => status::run(args).await,
    }
}

#[derive(clap::Args)]
struct Kubernetes {
    /// The kubeconfig file, in place of KUBECONFIG or ~/.kube/config.
    #[arg(long)]
    kubeconfig: Option<String>,
    /// The kubeconfig's context.
    #[arg(long)]
    context: Option<String>,
}

impl Kubernetes {
    fn connect(self, catalog_namespace: Option<String>) -> Connection {
        Connection::like_kubectl(Settings {
            config_path: self.kubeconfig,
            config_context: self.context,
            catalog_namespace,
            ..Settings::default()
        })
    }
}

/// Whether anyone is still reading. `print!` would panic on a closed pipe.
fn print(text: &str) -> bool {
    std::io::Write::write_all(&mut std::io::stdout(), text.as_bytes()).is_ok()
}
