//! The command `hand-over`, for a cluster, pool, taint or spread whose manifest or controller is gone.

use std::process::ExitCode;

use rediskube_kubernetes::catalog::Entry;
use rediskube_kubernetes::connection::Connection;
use rediskube_model::catalog::{NodePoolSpec, TaintSpec, ZoneSpreadSpec};
use rediskube_model::record::Owner;
use rediskube_service::cluster::{self as service, ClusterId, Error, Run};
use rediskube_service::{Batch, Scope, catalog};

use super::{Kubernetes, operation, print};
use crate::controller::settings::namespace;
use crate::resources;
use crate::resources::cluster::errors::Operation;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    what: What,
    /// The namespace in which pools, taints and spreads are recorded.
    #[arg(long, default_value = "default", value_parser = namespace)]
    catalog_namespace: String,
    #[command(flatten)]
    kubernetes: Kubernetes,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct What {
    /// The cluster, as NAMESPACE/NAME.
    cluster: Option<ClusterId>,
    /// A node pool, in place of a cluster.
    #[arg(long, value_name = "NAME")]
    pool: Option<String>,
    /// A taint, by its import id or the name of its record.
    #[arg(long, value_name = "ID")]
    taint: Option<String>,
    /// A zone spread.
    #[arg(long, value_name = "NAME")]
    spread: Option<String>,
}

pub async fn run(
    Args {
        what,
        catalog_namespace,
        kubernetes,
    }: Args,
) -> ExitCode {
    let connection = kubernetes.connect(Some(catalog_namespace));
    match what {
        What {
            cluster: Some(id), ..
        } => Box::pin(give_cluster(&connection, id)).await,
        What {
            pool: Some(name), ..
        } => give::<NodePoolSpec>(&connection, &name).await,
        What {
            taint: Some(id), ..
        } => give::<TaintSpec>(&connection, &id).await,
        What { spread, .. } => {
            give::<ZoneSpreadSpec>(&connection, &spread.unwrap_or_default()).await
        }
    }
}

async fn give<T: Entry>(connection: &Connection, id: &str) -> ExitCode {
    let (batch, subject) = (Batch::default(), format!("The {}", T::KIND));
    match catalog::give_to_terraform::<T>(operation::scope(connection, &batch), id).await {
        Ok(id) => {
            print(&format!(
                "{subject} {id} belongs to Terraform. Import it with that id.\n"
            ));
            ExitCode::SUCCESS
        }
        Err(error) => {
            let cause = resources::catalog::error(&subject, error).detail;
            operation::tell(&format!("error: Cannot hand over the {}. {cause}", T::KIND));
            ExitCode::FAILURE
        }
    }
}

async fn give_cluster(connection: &Connection, cluster: ClusterId) -> ExitCode {
    let batch = Batch::default();
    let outcome = async {
        let record = service::record(connection, &cluster).await;
        let record = (record.map_err(Error::Unreadable)?).ok_or(Error::NoSuchCluster)?;
        let scope = Scope {
            owner: &record.owner,
            ..operation::scope(connection, &batch)
        };
        let give = async |run: &Run<'_>| service::hand_over(run, &record, Owner::Terraform).await;
        operation::run(scope, &cluster, give).await
    };
    match outcome.await {
        Ok(()) => {
            print(&format!(
                "{cluster} belongs to Terraform. Import it with that id.\n"
            ));
            ExitCode::SUCCESS
        }
        Err(error) => operation::fail(Operation::HandOver, &cluster, error),
    }
}
