//! The ConfigMap that holds a cluster's record.

use std::sync::{Mutex, MutexGuard, PoisonError};

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use rediskube_model::names::{self, CLUSTER_LABEL, COMPONENT_LABEL, MANAGED_BY_LABEL, MANAGER};
use rediskube_model::record::Record;

use super::lease::Lease;
use super::{ClusterApi, Error, RecordError};
use crate::api::Api;
use crate::connection::{self, Connection};
use crate::object::is_ours;

const KEY: &str = "record.json";
const COMPONENT: &str = "record";

/// Every managed cluster, as `NAMESPACE/NAME`.
pub async fn list(connection: &Connection) -> Result<Vec<String>, connection::Error> {
    let (api, selector) = (Api::everywhere(connection), selector());
    let id = |record: &ConfigMap| {
        let name = record.labels().get(CLUSTER_LABEL).cloned();
        format!(
            "{}/{}",
            record.namespace().unwrap_or_default(),
            name.unwrap_or_default()
        )
    };
    Ok(api
        .of::<ConfigMap>()
        .list(&selector)
        .await?
        .iter()
        .map(id)
        .collect())
}

/// Those in one namespace, or in all. It leaves out what cannot be read, which no operation can use either.
pub async fn readable(
    connection: &Connection,
    namespace: Option<&str>,
) -> Result<Vec<Record>, connection::Error> {
    let api = match namespace {
        Some(namespace) => Api::new(connection, namespace),
        None => Api::everywhere(connection),
    };
    let read = |it: &ConfigMap| parse(it, &it.namespace()?, it.labels().get(CLUSTER_LABEL)?).ok();
    let stored = api.of::<ConfigMap>().list(&selector()).await?;
    Ok(stored.iter().filter_map(read).collect())
}

/// Those in the namespace, each with its cluster's name. Each can be unreadable by itself.
pub async fn all_in(api: &Api) -> Result<Vec<(String, Result<Record, Error>)>, connection::Error> {
    let read = |it: &ConfigMap| {
        // A copy under another name has the same labels.
        let name = it.labels().get(CLUSTER_LABEL);
        let name = name.filter(|name| names::record(name) == it.name_any())?;
        Some((name.clone(), open(it, api.namespace(), name)))
    };
    let stored = api.of::<ConfigMap>().list(&selector()).await?;
    Ok(stored.iter().filter_map(read).collect())
}

fn open(stored: &ConfigMap, namespace: &str, cluster: &str) -> Result<Record, Error> {
    parse(stored, namespace, cluster).map_err(|cause| Error::UnreadableRecord {
        namespace: namespace.to_owned(),
        name: names::record(cluster),
        cause,
    })
}

fn selector() -> String {
    format!("{MANAGED_BY_LABEL}={MANAGER},{COMPONENT_LABEL}={COMPONENT}")
}

/// Writes only over the version that it last read or wrote, so that an apply that has lost its
/// Lease changes nothing.
pub struct RecordStore {
    cluster: ClusterApi,
    resource_version: Mutex<Option<String>>,
    uid: Mutex<Option<String>>,
}

impl RecordStore {
    pub fn new(cluster: &ClusterApi) -> Self {
        Self {
            cluster: cluster.clone(),
            resource_version: Mutex::default(),
            uid: Mutex::default(),
        }
    }

    pub async fn read(&self) -> Result<Option<Record>, Error> {
        let ClusterApi { api, name } = &self.cluster;
        let stored = api.of::<ConfigMap>().get(&names::record(name)).await?;
        *lock(&self.resource_version) = stored.as_ref().and_then(ConfigMap::resource_version);
        *lock(&self.uid) = stored.as_ref().and_then(ConfigMap::uid);
        stored
            .map(|it| open(&it, api.namespace(), name))
            .transpose()
    }

    pub async fn write(&self, record: &Record, lease: &Lease) -> Result<(), Error> {
        let (spec, name) = (record.spec(), names::record(&self.cluster.name));
        let mut labels = spec.object_labels();
        labels.insert(COMPONENT_LABEL.into(), COMPONENT.into());
        if record.invites_repair() {
            labels.insert(names::AUTO_REPAIR_LABEL.into(), "true".into());
        }
        let object = ConfigMap {
            metadata: ObjectMeta {
                name: Some(name.clone()),
                namespace: Some(spec.namespace.clone()),
                labels: Some(labels),
                resource_version: lock(&self.resource_version).clone(),
                ..ObjectMeta::default()
            },
            data: Some([(KEY.into(), record.to_json())].into()),
            ..ConfigMap::default()
        };
        let config_maps = self.cluster.api.of::<ConfigMap>();
        let written = match object.metadata.resource_version {
            Some(_) => config_maps.replace(&name, &object).await,
            None => config_maps.create(&object).await,
        };
        match written {
            Ok(stored) => {
                *lock(&self.resource_version) = stored.resource_version();
                Ok(())
            }
            // The reply to our last write may have been lost, or someone has added an annotation.
            Err(error) if error.is_conflict() && lease.is_held().await? => {
                self.read().await?;
                Err(error.into())
            }
            Err(error) if error.is_conflict() => Err(Error::RecordWasReplaced),
            Err(error) => Err(error.into()),
        }
    }

    /// Of the record that was last read. A cluster that is made again under its name gets another.
    pub fn uid(&self) -> Option<String> {
        lock(&self.uid).clone()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn parse(stored: &ConfigMap, namespace: &str, name: &str) -> Result<Record, RecordError> {
    let text = stored.data.as_ref().and_then(|data| data.get(KEY));
    match Record::from_json(text.map_or("", String::as_str)) {
        Ok(record) if record.spec().name == name && record.spec().namespace == namespace => {
            Ok(record)
        }
        Ok(_) => Err(RecordError::OfAnotherCluster),
        Err(_) if !is_ours(stored, name) => Err(RecordError::NotOurs),
        Err(error) => Err(RecordError::Format(error)),
    }
}
