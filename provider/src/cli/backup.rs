//! `backup` and `restore`.

use std::process::ExitCode;

use rediskube_model::sizes::mebibytes;
use rediskube_model::words::count;
use rediskube_service::Batch;
use rediskube_service::cluster::{
    self as service, BackedUp, BackupRequest, ClusterId, RestoreRequest,
};
use serde::Serialize;

use super::{Kubernetes, Output, operation, print};
use crate::data_sources::backups::Listed;
use crate::resources::cluster::errors::Operation;

#[derive(clap::Args)]
pub struct BackupArgs {
    #[command(flatten)]
    common: Common,
    /// Where it goes, in place of the cluster's backup.url. backup.keep applies only to that.
    #[arg(long, value_name = "URL")]
    to: Option<String>,
    /// How long to wait for an apply that is changing the cluster, such as 30m.
    #[arg(long, value_name = "DURATION")]
    wait: Option<String>,
    #[arg(long, short, value_enum, default_value_t = Output::Text)]
    output: Output,
}

#[derive(clap::Args)]
pub struct RestoreArgs {
    #[command(flatten)]
    common: Common,
    /// One backup, a cluster's folder of backups for its newest, an .rdb file or a folder of such files.
    #[arg(long, value_name = "URL", required_unless_present = "abandon")]
    from: Option<String>,
    /// Delete all of the cluster's keys and functions first.
    #[arg(long)]
    replace: bool,
    /// Give up a restore that was cut off, and keep what it has loaded.
    #[arg(long, conflicts_with_all = ["from", "replace"])]
    abandon: bool,
}

#[derive(clap::Args)]
struct Common {
    /// NAMESPACE/NAME
    cluster: ClusterId,
    /// A Secret in that namespace with the storage's login, in place of the cluster's backup.secret_name.
    #[arg(long, value_name = "NAME")]
    secret: Option<String>,
    /// How long it may take, such as 30m, in place of the cluster's timeouts.update.
    #[arg(long, value_name = "DURATION")]
    timeout: Option<String>,
    #[command(flatten)]
    kubernetes: Kubernetes,
}

#[derive(Serialize)]
struct Taken {
    #[serde(flatten)]
    backup: Listed,
    pause_ms: u64,
    deleted: Vec<String>,
}

pub async fn back_up(args: BackupArgs) -> ExitCode {
    let (connection, batch) = (args.common.kubernetes.connect(None), Batch::default());
    let (id, scope) = (&args.common.cluster, operation::scope(&connection, &batch));
    let request = BackupRequest {
        to: args.to.as_deref(),
        secret: args.common.secret.as_deref(),
        wait: args.wait.as_deref(),
        timeout: args.common.timeout.as_deref(),
    };
    let work = operation::run(scope, id, async |run| {
        Box::pin(service::back_up(run, id, request)).await
    });
    match work.await {
        Ok(BackedUp { backup, deleted }) => {
            let taken = Taken {
                backup: Listed::of(&backup),
                pause_ms: backup.manifest.pause_ms,
                deleted: deleted.iter().map(ToString::to_string).collect(),
            };
            print(&args.output.show(&taken, as_text));
            ExitCode::SUCCESS
        }
        Err(error) => operation::fail(Operation::BackUp, id, error),
    }
}

fn as_text(
    Taken {
        backup,
        pause_ms,
        deleted,
    }: &Taken,
) -> String {
    let (keys, size) = (count(backup.keys as usize, "key"), mebibytes(backup.bytes));
    let deletions = deleted.iter().map(|it| format!("Deleted {it}\n"));
    format!(
        "Backed up {keys} in {size}, with writes paused for {pause_ms} ms, to\n{}\n{}",
        backup.url,
        String::from_iter(deletions)
    )
}

pub async fn restore(args: RestoreArgs) -> ExitCode {
    let (connection, batch) = (args.common.kubernetes.connect(None), Batch::default());
    let (id, scope) = (&args.common.cluster, operation::scope(&connection, &batch));
    let request = args.from.as_deref().map(|from| RestoreRequest {
        from,
        secret: args.common.secret.as_deref(),
        replace: args.replace,
        timeout: args.common.timeout.as_deref(),
    });
    let work = operation::run(scope, id, async |run| match request {
        Some(request) => {
            let offer = Box::pin(service::restore(run, id, request)).await?;
            let keys = count(offer.contents.key_count() as usize, "key");
            Ok(format!("Restored {keys} from {}\n", offer.url))
        }
        None => {
            Box::pin(service::abandon_restore(run, id)).await?;
            Ok(format!(
                "The restore is given up. {id} keeps the keys that it has.\n"
            ))
        }
    });
    match work.await {
        Ok(text) => {
            print(&text);
            ExitCode::SUCCESS
        }
        Err(error) => operation::fail(Operation::Restore, id, error),
    }
}
