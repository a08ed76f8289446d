//! A live copy of all objects of one kind.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use futures::TryStreamExt;
use kube::api::{Api, ListParams, WatchEvent, WatchParams};
use kube::{Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::sync::watch;

/// Objects by namespace (empty where the kind has none) and name.
pub(crate) type Objects<K> = BTreeMap<(String, String), Arc<K>>;

/// Borrow it for the present objects; await `changed` for news.
pub(crate) type Store<K> = watch::Receiver<Objects<K>>;

pub(crate) trait Kind:
    Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static
{
}

impl<K> Kind for K where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static
{
}

/// Returns once the first list is in.
pub(crate) async fn follow<K: Kind>(client: &Client) -> Result<Store<K>> {
    let api = Api::<K>::all(client.clone());
    let (sender, mut store) = watch::channel(Objects::new());
    tokio::spawn(async move {
        loop {
            if let Err(error) = list_and_watch(&api, &sender).await {
                eprintln!("testbed: watching {}: {error:#}", K::plural(&()));
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    });
    store.changed().await?;
    Ok(store)
}

/// The present objects, to keep across an `await`.
pub(crate) fn snapshot<K>(store: &mut Store<K>) -> Vec<Arc<K>> {
    store.borrow_and_update().values().cloned().collect()
}

pub(crate) fn find<K>(store: &Store<K>, namespace: &str, name: &str) -> Option<Arc<K>> {
    store
        .borrow()
        .get(&(namespace.into(), name.into()))
        .cloned()
}

fn key(object: &impl ResourceExt) -> (String, String) {
    (object.namespace().unwrap_or_default(), object.name_any())
}

/// Returns when the API server no longer has the changes since our list.
async fn list_and_watch<K: Kind>(api: &Api<K>, store: &watch::Sender<Objects<K>>) -> Result<()> {
    let list = api.list(&ListParams::default()).await?;
    let mut version = list.metadata.resource_version.unwrap_or_default();
    store.send_replace(
        list.items
            .into_iter()
            .map(|item| (key(&item), Arc::new(item)))
            .collect(),
    );
    loop {
        let mut events = std::pin::pin!(api.watch(&WatchParams::default(), &version).await?);
        while let Some(event) = events.try_next().await? {
            match event {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                    version = object.resource_version().unwrap_or_default();
                    store.send_modify(|all| drop(all.insert(key(&object), Arc::new(object))));
                }
                WatchEvent::Deleted(object) => {
                    version = object.resource_version().unwrap_or_default();
                    store.send_modify(|all| drop(all.remove(&key(&object))));
                }
                WatchEvent::Bookmark(mark) => version = mark.metadata.resource_version,
                WatchEvent::Error(status) if status.code == 410 => return Ok(()),
                WatchEvent::Error(status) => bail!("{}", status.message),
            }
        }
    }
}
