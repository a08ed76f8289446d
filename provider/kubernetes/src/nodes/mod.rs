//! Puts our labels and taints on nodes, and takes them off again.

mod eviction;
mod marks;
mod node;
mod survey;
#[cfg(test)]
mod tests;

use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use kube::api::{ListParams, Patch, PatchParams};
use kube::core::{ListMeta, Request};
use rediskube_model::names::MANAGER;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::connection::{Connection, Error};
pub use eviction::evicted_members;
pub use marks::{Difference, Mark, Marking};
pub use node::Node;
pub use survey::{Finding, some_of, survey};

const PAGE: u32 = 500;
const PARALLEL_EDITS: usize = 8;
/// Kubelets, controllers and our other resources all write to the same nodes.
const ATTEMPTS: u64 = 20;

fn requests() -> Request {
    Request::new("/api/v1/nodes")
}

async fn send<T: DeserializeOwned>(
    connection: &Connection,
    request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
) -> Result<T, Error> {
    Ok(connection
        .client()
        .request(request.map_err(kube::Error::BuildRequest)?)
        .await?)
}

/// In the order of their names.
pub async fn list(connection: &Connection) -> Result<Vec<Node>, Error> {
    #[derive(Deserialize)]
    struct Page {
        metadata: ListMeta,
        items: Vec<Node>,
    }
    let mut nodes = Vec::new();
    let mut params = ListParams::default().limit(PAGE);
    loop {
        let page: Page = match send(connection, requests().list(&params)).await {
            // The list's token has expired. An unpaged read needs none.
            Err(error) if error.code() == Some(410) && params.continue_token.is_some() => {
                (nodes, params) = (Vec::new(), ListParams::default());
                continue;
            }
            page => page?,
        };
        nodes.extend(page.items);
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(nodes);
        }
    }
}

/// Mends every difference that can be mended. Returns the nodes as they are then, without any
/// that have left.
pub async fn mark(
    connection: &Connection,
    marking: &Marking,
    nodes: Vec<Node>,
) -> Result<Vec<Node>, Error> {
    let edits = futures::stream::iter(nodes).map(|node| mark_one(connection, marking, node));
    let marked: Vec<_> = edits.buffered(PARALLEL_EDITS).try_collect().await?;
    Ok(marked.into_iter().flatten().collect())
}

async fn mark_one(
    connection: &Connection,
    marking: &Marking,
    mut node: Node,
) -> Result<Option<Node>, Error> {
    let params = PatchParams {
        field_manager: Some(MANAGER.into()),
        ..PatchParams::default()
    };
    let mut attempt = 1;
    loop {
        let after = marking.edit(&node).after;
        if after == node {
            return Ok(Some(node));
        }
        let patch = Patch::Merge(marks::patch(&node, &after));
        let error = match send(connection, requests().patch(&node.name, &params, &patch)).await {
            Ok(marked) => return Ok(Some(marked)),
            Err(error) if error.is_not_found() => return Ok(None),
            Err(error) => error,
        };
        if !error.is_transient() || attempt == ATTEMPTS {
            return Err(error);
        }
        tokio::time::sleep(Duration::from_millis(rand::random_range(0..20 * attempt))).await;
        attempt += 1;
        node = match send(connection, requests().get(&node.name, &Default::default())).await {
            Err(error) if error.is_not_found() => return Ok(None),
            fresh => fresh?,
        };
    }
}
