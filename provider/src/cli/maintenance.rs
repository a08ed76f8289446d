//! `failover` and `restart`.

use std::process::ExitCode;

use rediskube_reconcile::maintenance::Request;
use rediskube_service::Batch;
use rediskube_service::cluster::{ClusterId, maintain};

use super::{Kubernetes, operation, print};
use crate::resources::cluster::errors::Operation;

#[derive(clap::Args)]
pub struct FailoverArgs {
    #[command(flatten)]
    common: Common,
    /// The shard, counted from 0. A cluster with several shards needs this or --to.
    #[arg(long)]
    shard: Option<u32>,
    /// The member that is to become the primary, such as sessions-0-1.
    #[arg(long, value_name = "MEMBER")]
    to: Option<String>,
}

#[derive(clap::Args)]
pub struct RestartArgs {
    #[command(flatten)]
    common: Common,
    /// Restart only this member, such as sessions-0-1.
    #[arg(long)]
    member: Option<String>,
    /// The provider's catalog_namespace, if it sets one.
    #[arg(long)]
    catalog_namespace: Option<String>,
}

#[derive(clap::Args)]
struct Common {
    /// NAMESPACE/NAME
    cluster: ClusterId,
    /// How long it may take, such as 5m, in place of the cluster's timeouts.update.
    #[arg(long)]
    timeout: Option<String>,
    #[command(flatten)]
    kubernetes: Kubernetes,
}

pub async fn fail_over(FailoverArgs { common, shard, to }: FailoverArgs) -> ExitCode {
    run(common, None, Request::Failover { shard, to }).await
}

pub async fn restart(args: RestartArgs) -> ExitCode {
    let member = args.member;
    run(
        args.common,
        args.catalog_namespace,
        Request::Restart { member },
    )
    .await
}

async fn run(args: Common, catalog_namespace: Option<String>, request: Request) -> ExitCode {
    let (connection, batch) = (args.kubernetes.connect(catalog_namespace), Batch::default());
    let (id, timeout) = (&args.cluster, args.timeout.as_deref());
    let scope = operation::scope(&connection, &batch);
    let work = operation::run(scope, id, async |run| {
        Box::pin(maintain(run, id, &request, timeout)).await
    });
    match work.await {
        Ok(notes) => {
            print(&String::from_iter(notes.iter().map(|it| format!("{it}\n"))));
            ExitCode::SUCCESS
        }
        Err(error) => operation::fail(Operation::of(&request), id, error),
    }
}
