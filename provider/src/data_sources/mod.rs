//! The data sources.

pub mod capacity;
pub mod placement;

use rediskube_model::catalog::Catalog;
use rediskube_model::inventory::Inventory;
use rediskube_runtime::catalog;

use crate::typed::{Context, OrFail, Result};

/// Reads what exists, and runs `work` on it where it holds up no other call.
async fn with_live<'a, T: Send + 'static>(
    cx: &Context,
    namespace: Option<&str>,
    pools: Vec<&'a str>,
    spread: Option<&'a str>,
    work: impl FnOnce(&Context, &Inventory, &Catalog) -> T + Send + 'static,
) -> Result<T> {
    let connection = cx.connection()?;
    let catalog = (catalog::load(connection, pools, spread).await)
        .or_fail("Cannot read the pools and spreads")?;
    let inventory = (cx
        .session
        .inventory
        .read(&connection.client(), namespace)
        .await)
        .or_fail("Cannot read the nodes and pods")?;
    let cx = cx.clone();
    let working = tokio::task::spawn_blocking(move || work(&cx, &inventory, &catalog));
    Ok(working
        .await
        .unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())))
}
