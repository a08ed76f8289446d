//! The command line.

mod backup;
mod console;
mod controller;
mod destroy;
mod discover;
mod hand_over;
mod install;
mod maintenance;
mod manifests;
mod operation;
mod place;
mod snapshot;
mod status;
mod storage;
mod table;

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;
pub use place::request::RequestFile;
use rediskube_kubernetes::connection::{Connection, Settings};
use serde::Serialize;
pub use status::report::{ClusterReport, ClustersReport};

/// A Terraform and OpenTofu provider that runs Redis and Valkey on Kubernetes.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Backs up a cluster, with all shards cut at one moment.
    Backup(backup::BackupArgs),
    /// Lists the complete backups under a URL, newest first.
    Backups(storage::ListArgs),
    /// Runs a Redis command on a cluster, or opens a prompt, logged in as its administrator.
    Cli(console::Args),
    /// Runs the controller, in a pod or with a kubeconfig.
    Controller(controller::Args),
    /// Destroys a cluster with no Terraform state, such as one whose create has failed.
    Destroy(destroy::Args),
    /// Lists the Redis that something else made, and prints the blocks that import it.
    Discover(discover::Args),
    /// Makes a replica the primary of its shard, without losing a write.
    Failover(maintenance::FailoverArgs),
    /// Gives what a manifest owns to Terraform. No member restarts, and no node changes.
    HandOver(hand_over::Args),
    /// Copies this program to where `terraform init` and `tofu init` find it.
    Install(install::Args),
    /// Prints the objects that install the controller, for `kubectl apply -f -`.
    Manifests(manifests::Args),
    /// Plans a cluster on a snapshot, and shows its layout or what to change.
    Place(place::Args),
    /// Restarts a cluster's members one at a time, without losing a write.
    Restart(maintenance::RestartArgs),
    /// Loads a backup or plain RDB files into a running cluster.
    Restore(backup::RestoreArgs),
    /// Prints what `place` needs to know of a Kubernetes cluster, as JSON.
    Snapshot(snapshot::Args),
    /// Shows a cluster's members, its findings, its warnings and the step that an apply is at.
    Status(status::Args),
    /// Reads a backup or plain RDB files through, and checks that they are whole.
    Verify(storage::Args),
}

pub async fn run() -> ExitCode {
    match Command::parse() {
        Command::Backup(args) => Box::pin(backup::back_up(args)).await,
        Command::Backups(args) => Box::pin(storage::list(args)).await,
        Command::Restore(args) => Box::pin(backup::restore(args)).await,
        Command::Verify(args) => Box::pin(storage::verify(args)).await,
        Command::Cli(args) => Box::pin(console::run(args)).await,
        Command::Controller(args) => Box::pin(controller::run(args)).await,
        Command::Manifests(args) => manifests::run(&args),
        Command::HandOver(args) => Box::pin(hand_over::run(args)).await,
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

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Output {
    Text,
    Json,
}

impl Output {
    fn show<R: Serialize>(self, report: &R, as_text: fn(&R) -> String) -> String {
        match self {
            Self::Text => as_text(report),
            Self::Json => format!("{:#}\n", serde_json::json!(report)),
        }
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
