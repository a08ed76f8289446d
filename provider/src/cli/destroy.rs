//! `destroy`: removes a cluster by its record alone.

use std::io::IsTerminal;
use std::process::ExitCode;

use rediskube_model::names::quoted;
use rediskube_service::Batch;
use rediskube_service::cluster::{self as service, ClusterId, Destruction, Error};

use super::operation::{self, tell};
use super::{Kubernetes, print};
use crate::resources::cluster::errors::Operation;

#[derive(clap::Args)]
pub struct Args {
    /// NAMESPACE/NAME
    cluster: ClusterId,
    /// The same NAMESPACE/NAME again, in place of typing it at the prompt.
    #[arg(long, value_name = "NAMESPACE/NAME")]
    confirm: Option<String>,
    /// Take no last backup, although backup.on_destroy asks for one.
    #[arg(long)]
    no_backup: bool,
    #[command(flatten)]
    kubernetes: Kubernetes,
}

pub async fn run(args: Args) -> ExitCode {
    let (connection, batch) = (args.kubernetes.connect(None), Batch::default());
    let (id, scope) = (&args.cluster, operation::scope(&connection, &batch));
    let mut destruction = match service::preview_destroy(scope, id).await {
        Ok(destruction) => destruction,
        Err(error) => return operation::fail(Operation::Destroy, id, error),
    };
    destruction.backup_url.take_if(|_| args.no_backup);
    // The same name may well exist in the Kubernetes cluster that was meant.
    if let Ok(server) = connection.server().await {
        tell(&format!("The Kubernetes cluster is {server}."));
    }
    tell(&before(id, &destruction));
    if let Err(cause) = confirm(id, args.confirm) {
        tell(&format!("error: Nothing was changed: {cause}."));
        return ExitCode::FAILURE;
    }
    let work = operation::run(scope, id, async |run| {
        Box::pin(service::destroy_previewed(run, &destruction)).await
    });
    match work.await {
        Ok(()) => {
            print(&after(id, &destruction));
            ExitCode::SUCCESS
        }
        Err(Error::ChangedSincePlan) => {
            tell(&format!(
                "error: Nothing was changed: an apply has changed {id} meanwhile. Run the command again."
            ));
            ExitCode::FAILURE
        }
        Err(error) => operation::fail(Operation::Destroy, id, error),
    }
}

/// A bare `--yes` would still be there when a line is recalled and its name is changed.
fn confirm(id: &ClusterId, given: Option<String>) -> Result<(), String> {
    let answer = match given {
        Some(answer) => answer,
        None if std::io::stdin().is_terminal() => {
            tell(&format!("Type {id} to destroy it:"));
            let line = std::io::stdin().lines().next().transpose();
            line.map_err(|error| error.to_string())?.unwrap_or_default()
        }
        None => return Err(format!("with no terminal to ask on, pass --confirm {id}")),
    };
    match answer.trim() {
        answer if answer == id.to_string() => Ok(()),
        answer => Err(format!("the confirmation {} is not {id}", quoted(answer))),
    }
}

fn before(id: &ClusterId, destruction: &Destruction) -> String {
    let Destruction { members, keys, .. } = destruction;
    let stage = match destruction.is_failed_create {
        true => "was never fully created",
        false => "is in service",
    };
    let data = match (destruction.claims.len(), destruction.keeps_volumes) {
        (0, _) => "It has no volumes, so its data will be lost".to_owned(),
        (count, true) => format!("Its {count} volumes will be kept"),
        (count, false) => format!("Its {count} volumes will be deleted, with all their data"),
    };
    let backup = destruction.backup_url.iter();
    let backup = String::from_iter(backup.map(|url| format!(" It is first backed up to {url}.")));
    format!(
        "{id} {stage}. It has {members} members, and those that answer hold {keys} keys. {data}.{backup}"
    )
}

fn after(id: &ClusterId, destruction: &Destruction) -> String {
    let mut text = format!("{id} is destroyed.\n");
    if !destruction.is_failed_create {
        text += "If a Terraform configuration still has it, the next apply creates it again.\n";
    }
    if destruction.keeps_volumes && !destruction.claims.is_empty() {
        text += &format!(
            "Its volumes are kept. To delete them and their data:\n  kubectl -n {} delete pvc {}\n",
            id.namespace,
            destruction.claims.join(" ")
        );
    }
    text
}
