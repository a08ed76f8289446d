//! Reads what placement needs to know, from the API server or from a snapshot.

pub mod document;
mod fold;
#[cfg(test)]
mod fuzz;
mod list;
pub mod snapshot;
#[cfg(test)]
mod tests;
mod wire;

use rediskube_model::inventory::{Gap, Inventory, MAX_NODES, Size};
use tokio::sync::Mutex;

pub use crate::connection::Error as ReadError;
use crate::shared_read::SharedReads;
use fold::{ClusterWide, Namespaced, PodSums};
use list::list;
use wire::Kind;

/// Lists the Kubernetes cluster once, however many Redis clusters are planned on it.
#[derive(Default)]
pub struct Reader {
    cluster_wide: Mutex<Option<Inventory>>,
    namespaces: SharedReads<Result<(Namespaced, Vec<Gap>), ReadError>>,
}

impl Reader {
    /// The namespace's claims, quotas and limit ranges are read anew each time.
    pub async fn read(
        &self,
        client: &kube::Client,
        namespace: Option<&str>,
    ) -> Result<Inventory, ReadError> {
        // Holding the lock makes parallel callers wait for one read.
        let mut cached = self.cluster_wide.lock().await;
        let mut inventory = match &*cached {
            Some(inventory) => inventory.clone(),
            None => cached.insert(read_cluster_wide(client).await?).clone(),
        };
        drop(cached);
        if let Some(namespace) = namespace {
            let read = read_namespace(client, namespace);
            let (objects, gaps) = self.namespaces.read(namespace, read).await?;
            inventory.gaps.extend(gaps);
            objects.add_to(&mut inventory).map_err(ReadError::Other)?;
        }
        Ok(inventory)
    }

    /// Makes the next read list everything again.
    pub async fn refresh(&self) {
        *self.cluster_wide.lock().await = None;
    }
}

async fn read_namespace(
    client: &kube::Client,
    namespace: &str,
) -> Result<(Namespaced, Vec<Gap>), ReadError> {
    let (claims, quotas, limit_ranges) = tokio::try_join!(
        all(client, Some(namespace)),
        all(client, Some(namespace)),
        all(client, Some(namespace)),
    )?;
    let mut gaps = Vec::new();
    let objects = Namespaced {
        claims: or_gap(claims, &mut gaps),
        quotas: or_gap(quotas, &mut gaps),
        limit_ranges: or_gap(limit_ranges, &mut gaps),
    };
    Ok((objects, gaps))
}

async fn read_cluster_wide(client: &kube::Client) -> Result<Inventory, ReadError> {
    let pods = list(client, None, |sums: &mut PodSums, pod| sums.add(&pod));
    let (nodes, pods, namespaces, classes, volumes, csi_nodes, drivers, capacities, attachments) =
        tokio::try_join!(
            nodes(client),
            pods,
            all(client, None),
            all(client, None),
            all(client, None),
            all(client, None),
            all(client, None),
            all(client, None),
            all(client, None),
        )?;
    let mut gaps = Vec::new();
    let objects = ClusterWide {
        nodes,
        pods: or_gap(pods, &mut gaps),
        namespaces: or_gap(namespaces, &mut gaps),
        classes: or_gap(classes, &mut gaps),
        volumes: or_gap(volumes, &mut gaps),
        csi_nodes: or_gap(csi_nodes, &mut gaps),
        drivers: or_gap(drivers, &mut gaps),
        capacities: or_gap(capacities, &mut gaps),
        attachments: or_gap(attachments, &mut gaps),
        gaps,
    };
    objects.into_inventory().map_err(ReadError::Other)
}

/// Without nodes nothing can be said, so here a lack of rights is an error.
async fn nodes(client: &kube::Client) -> Result<Vec<wire::Node>, ReadError> {
    let add = |nodes: &mut Vec<_>, mut node: wire::Node| {
        node.redact();
        nodes.push(node);
        (nodes.len() <= MAX_NODES)
            .then_some(())
            .ok_or_else(too_many_nodes)
    };
    list(client, None, add)
        .await?
        .map_err(|gap| ReadError::Refused {
            code: 403,
            message: gap.to_string(),
        })
}

fn too_many_nodes() -> String {
    format!("there are more than {MAX_NODES} nodes, which is the limit")
}

async fn all<K: Kind>(
    client: &kube::Client,
    namespace: Option<&str>,
) -> Result<Result<Vec<K>, Gap>, ReadError> {
    let add = |objects: &mut Vec<K>, mut object: K| {
        object.redact();
        objects.push(object);
        Ok(())
    };
    list(client, namespace, add).await
}

fn or_gap<A: Default>(listed: Result<A, Gap>, gaps: &mut Vec<Gap>) -> A {
    listed.map_err(|gap| gaps.push(gap)).unwrap_or_default()
}

/// What the scheduler counts for the pod.
pub fn pod_size(pod: &k8s_openapi::api::core::v1::Pod) -> Result<Size, String> {
    let json = serde_json::to_value(pod).map_err(|error| error.to_string())?;
    fold::pod_size(&document::decode(json)?)
}

/// The zone of a node as the API server gives it, where the label `key` names the zones.
pub fn zone_of<'a>(node: &'a k8s_openapi::api::core::v1::Node, key: &str) -> Option<&'a str> {
    let labels = node.metadata.labels.as_ref()?;
    let pairs = labels
        .iter()
        .map(|(key, value)| (key.as_str(), value.as_str()));
    let value = labels.get(key)?;
    rediskube_model::inventory::names_a_zone(key, value, pairs).then_some(value)
}
