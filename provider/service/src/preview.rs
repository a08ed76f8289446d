//! Answers what would fit, and books nothing.

use rediskube_engine::Ledger;
use rediskube_kubernetes::{catalog, connection};
use rediskube_model::catalog::Catalog;
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::inventory::Inventory;
use rediskube_model::problem::Problem;
use rediskube_placement::{
    self as placement, Capacity, CapacityQuery, Placement, Refusal, Request,
};
use tokio::task::block_in_place;

use crate::Scope;

#[derive(Debug)]
pub enum Error {
    UnreadableCatalog(catalog::Error),
    UnreadableInventory(connection::Error),
    InvalidArgument(Problem),
}

/// Where the members of a new cluster would go, or why they cannot.
pub async fn placement(
    scope: Scope<'_>,
    spec: &ClusterSpec,
) -> Result<Result<Placement, Refusal>, Error> {
    let catalog = scope
        .catalog_for(spec)
        .await
        .map_err(Error::UnreadableCatalog)?;
    let inventory =
        (scope.inventory(Some(&spec.namespace)).await).map_err(Error::UnreadableInventory)?;
    Ok(block_in_place(|| {
        placement_on(&scope.batch.ledger, &inventory, &catalog, spec)
    }))
}

/// The same for nodes that the caller has read, as from a snapshot.
pub fn placement_on(
    ledger: &Ledger,
    inventory: &Inventory,
    catalog: &Catalog,
    spec: &ClusterSpec,
) -> Result<Placement, Refusal> {
    let mut placement = ledger.preview(inventory, &Request::new(spec, catalog))?;
    placement.warnings.extend(spec.config_warnings());
    Ok(placement)
}

pub async fn capacity(scope: Scope<'_>, query: &CapacityQuery) -> Result<Capacity, Error> {
    let catalog = catalog::load(scope.connection, query.node_pool.as_deref(), None).await;
    let catalog = catalog.map_err(Error::UnreadableCatalog)?;
    let inventory = scope
        .inventory(None)
        .await
        .map_err(Error::UnreadableInventory)?;
    block_in_place(|| {
        let (inventory, catalog) = scope.batch.ledger.overlay(&inventory, &catalog);
        placement::capacity(&inventory, &catalog, query).map_err(Error::InvalidArgument)
    })
}
