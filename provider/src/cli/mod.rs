//! The command line.

mod console;
mod destroy;
mod discover;
mod install;
mod maintenance;
mod operation;
mod place;
mod snapshot;
mod status;
mod table;

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;
pub use place::request::RequestFile;
use rediskube_kubernetes::connection::{Connection, Settings};
pub use status::report::{ClusterReport, ClustersReport};

/// A Terraform and OpenTofu provider that runs Redis and Valkey on Kubernetes.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Runs a Redis command on a cluster, or opens a prompt, logged in as its administrator.
    Cli(console::Args),
    /// Destroys a cluster with no Terraform state, such as one whose create has failed.
    Destroy(destroy::Args),
    /// Lists the Redis that something else made, and prints the blocks that import it.
    Discover(discover::Args),
    /// Makes a replica the primary of its shard, without losing a write.
    Failover(maintenance::FailoverArgs),
    /// Copies this program to where `terraform init` and `tofu init` find it.
    Install(install::Args),
    /// Plans a cluster on a snapshot, and shows its layout or what to change.
    Place(place::Args),
    /// Restarts a cluster's members one at a time, without losing a write.
    Restart(maintenance::RestartArgs),
    /// Prints what `place` needs to know of a Kubernetes cluster, as JSON.
    Snapshot(snapshot::Args),
    /// Shows a cluster's members, its findings, its warnings and the step that an apply is at.
    Status(status::Args),
}

pub async fn run() -> ExitCode {
    match Command::parse() {
        Command::Cli(args) => Box::pin(console::run(args)).await,
        Command::Destroy(args) => Box::pin(destroy::run(args)).await,
        Command::Failover(args) => Box::pin(maintenance::fail_over(args)).await,
        Command::Restart(args) => Box::pin(maintenance::restart(args)).await,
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
fn print(text: &(impl AsRef<[u8]> + ?Sized)) -> bool {
    let mut stdout = std::io::stdout();
    (stdout
        .write_all(text.as_ref())
        .and_then(|()| stdout.flush()))
    .is_ok()
}
