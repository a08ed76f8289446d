//! The zone of each pod, and whether its node is up.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};

use futures::future::try_join_all;
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::jiff::Timestamp;

use crate::api::Api;
use crate::connection::{Connection, Error, NodeReads};
use crate::inventory::zone_of;
use crate::object::{is_node_ready, is_pod_ready, node_name, not_ready_since};

#[derive(Clone, Default)]
pub struct Location {
    pub zone: Option<String>,
    /// The node's name, if it is not ready.
    pub down_node: Option<String>,
    pub down_since: Option<Timestamp>,
}

/// By the nodes' names.
pub struct Locations(BTreeMap<String, Location>);

impl Locations {
    pub fn of(&self, pod: &Pod) -> Location {
        let known = node_name(pod).and_then(|node| self.0.get(node));
        known.cloned().unwrap_or_default()
    }
}

/// A node is read once for its zone, and again while a pod on it is not ready.
pub struct NodeCache {
    api: Api,
    reads: NodeReads,
    nodes: Mutex<BTreeMap<String, Node>>,
}

impl NodeCache {
    pub fn new(connection: &Connection) -> Self {
        Self {
            api: Api::everywhere(connection),
            reads: connection.node_reads.clone(),
            nodes: Mutex::default(),
        }
    }

    pub async fn locate(&self, pods: &[&Pod], topology_key: &str) -> Result<Locations, Error> {
        let is_known_up = |node: &str| self.nodes().get(node).is_some_and(is_node_ready);
        let names: BTreeSet<&str> = (pods.iter())
            .filter_map(|pod| {
                node_name(pod).filter(|node| !is_pod_ready(pod) || !is_known_up(node))
            })
            .collect();
        let api = self.api.of::<Node>();
        let reads: Vec<_> = names
            .iter()
            .map(|name| self.reads.read(name, api.get(name)))
            .collect();
        let read = try_join_all(reads).await?;
        let mut nodes = self.nodes();
        for (name, node) in names.into_iter().zip(read) {
            nodes.insert(name.to_owned(), node.unwrap_or_default());
        }
        let locations = nodes.iter().map(|(name, node)| {
            let location = Location {
                zone: zone_of(node, topology_key).map(str::to_owned),
                down_node: (!is_node_ready(node)).then(|| name.clone()),
                down_since: not_ready_since(node),
            };
            (name.clone(), location)
        });
        Ok(Locations(locations.collect()))
    }

    fn nodes(&self) -> MutexGuard<'_, BTreeMap<String, Node>> {
        self.nodes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
