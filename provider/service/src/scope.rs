//! What an operation works with.

use std::sync::Arc;

use rediskube_engine::Ledger;
use rediskube_kubernetes::catalog;
use rediskube_kubernetes::connection::{self, Connection};
use rediskube_kubernetes::inventory::Reader;
use rediskube_kubernetes::nodes::{self, Node};
use rediskube_model::catalog::Catalog;
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::inventory::Inventory;
use rediskube_model::record::Owner;

use crate::Confinement;

/// What the operations of one plan or apply share: what they have decided so far, and one read of
/// the nodes. A caller that runs for long makes a new one for each pass.
#[derive(Default)]
pub struct Batch {
    pub ledger: Ledger,
    inventory: Reader,
    nodes: tokio::sync::Mutex<Option<Arc<[Node]>>>,
}

#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub connection: &'a Connection,
    pub batch: &'a Batch,
    /// Who asks. A cluster is changed only for its owner.
    pub owner: &'a Owner,
    /// `None` for a caller that acts with its user's own rights.
    pub confinement: Option<&'a Confinement>,
}

impl Scope<'_> {
    pub async fn inventory(&self, namespace: Option<&str>) -> Result<Inventory, connection::Error> {
        let client = self.connection.client();
        Box::pin(self.batch.inventory.read(&client, namespace)).await
    }

    /// The pools and the spread that a cluster names.
    pub async fn catalog_for(&self, spec: &ClusterSpec) -> Result<Catalog, catalog::Error> {
        let pools = spec.pool_names();
        let pools: Vec<&str> = pools.iter().map(String::as_str).collect();
        catalog::load(self.connection, pools, spec.zone_spread.as_deref()).await
    }

    /// Makes the next call of `inventory` list the nodes and pods again.
    pub async fn forget_inventory(&self) {
        self.batch.inventory.refresh().await;
    }

    /// The nodes' labels and taints, read once for all pools and taints.
    pub async fn nodes(&self) -> Result<Arc<[Node]>, connection::Error> {
        let mut known = self.batch.nodes.lock().await;
        match &*known {
            Some(nodes) => Ok(nodes.clone()),
            None => Ok(known
                .insert(nodes::list(self.connection).await?.into())
                .clone()),
        }
    }

    /// After a change to the nodes, so that the next operation sees it.
    pub async fn forget_nodes(&self) {
        *self.batch.nodes.lock().await = None;
        self.forget_inventory().await;
    }
}
