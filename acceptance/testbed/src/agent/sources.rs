//! Reads what a pod refers to: Secrets, ConfigMaps and its own fields.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{Api, ResourceExt};

use super::worker::Worker;
use crate::store;

pub(super) type Data = BTreeMap<String, Vec<u8>>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Source {
    Secret,
    ConfigMap,
}

/// Reads from the API server, since a cache may not have what was created just before the pod.
pub(super) struct Reader<'a> {
    pub worker: &'a Worker,
    /// The version of each object that was asked for, if it existed.
    versions: Vec<(Source, String, Option<String>)>,
}

impl<'a> Reader<'a> {
    pub fn new(worker: &'a Worker) -> Self {
        Self {
            worker,
            versions: Vec::new(),
        }
    }

    /// A missing optional object is an empty one.
    pub async fn data(
        &mut self,
        source: Source,
        name: &str,
        optional: Option<bool>,
    ) -> Result<Data> {
        let (client, namespace) = (self.worker.agent.client.clone(), &self.worker.namespace);
        let found: Option<(Option<String>, Data)> = match source {
            Source::Secret => Api::<Secret>::namespaced(client, namespace)
                .get_opt(name)
                .await?
                .map(|secret| {
                    let data = secret
                        .data
                        .into_iter()
                        .flatten()
                        .map(|(key, value)| (key, value.0));
                    (secret.metadata.resource_version, data.collect())
                }),
            Source::ConfigMap => Api::<ConfigMap>::namespaced(client, namespace)
                .get_opt(name)
                .await?
                .map(|map| {
                    let text = map
                        .data
                        .into_iter()
                        .flatten()
                        .map(|(key, value)| (key, value.into_bytes()));
                    let binary = map
                        .binary_data
                        .into_iter()
                        .flatten()
                        .map(|(key, value)| (key, value.0));
                    (map.metadata.resource_version, text.chain(binary).collect())
                }),
        };
        let (version, data) = found.unzip();
        self.versions.push((source, name.into(), version.flatten()));
        data.or_else(|| (optional == Some(true)).then(Data::new))
            .with_context(|| {
                format!(
                    "{} {name:?} not found",
                    format!("{source:?}").to_lowercase()
                )
            })
    }

    pub async fn key(
        &mut self,
        source: Source,
        name: &str,
        key: &str,
        optional: Option<bool>,
    ) -> Result<Option<Vec<u8>>> {
        match self.data(source, name, optional).await?.remove(key) {
            None if optional != Some(true) => {
                bail!(
                    "couldn't find key {key} in {source:?} {}/{name}",
                    self.worker.namespace
                )
            }
            value => Ok(value),
        }
    }

    /// Returns once the agent has seen another version of something that was read.
    pub async fn goes_stale(&self) {
        let agent = &self.worker.agent;
        let (mut secrets, mut config_maps) = (agent.secrets.clone(), agent.config_maps.clone());
        loop {
            tokio::select! {
                _ = secrets.changed() => {}
                _ = config_maps.changed() => {}
            }
            if self.is_stale() {
                return;
            }
        }
    }

    fn is_stale(&self) -> bool {
        let (agent, namespace) = (&self.worker.agent, &self.worker.namespace);
        self.versions.iter().any(|(source, name, version)| {
            *version
                != match source {
                    Source::Secret => store::find(&agent.secrets, namespace, name)
                        .and_then(|s| s.resource_version()),
                    Source::ConfigMap => store::find(&agent.config_maps, namespace, name)
                        .and_then(|m| m.resource_version()),
                }
        })
    }

    /// A field of the downward API.
    pub fn field(&self, path: &str) -> Result<String> {
        let (worker, pod) = (self.worker, self.worker.pod());
        let (path, key) = match path
            .strip_suffix("']")
            .and_then(|rest| rest.split_once("['"))
        {
            Some((path, key)) => (path, Some(key)),
            None => (path, None),
        };
        let from = |map: &BTreeMap<String, String>| match key {
            Some(key) => map.get(key).cloned().unwrap_or_default(),
            None => map
                .iter()
                .map(|(key, value)| format!("{key}={value:?}"))
                .collect::<Vec<_>>()
                .join("\n"),
        };
        Ok(match path {
            "metadata.name" => worker.name.clone(),
            "metadata.namespace" => worker.namespace.clone(),
            "metadata.uid" => worker.uid.clone(),
            "metadata.labels" => from(pod.labels()),
            "metadata.annotations" => from(pod.annotations()),
            "spec.nodeName" => worker.node.clone(),
            "spec.serviceAccountName" => worker.spec().service_account_name.unwrap_or_default(),
            "status.hostIP" | "status.hostIPs" => worker.agent.network.subnet.gateway().to_string(),
            "status.podIP" | "status.podIPs" => worker
                .state
                .borrow()
                .address
                .context("the pod has no address")?
                .to_string(),
            _ => bail!("the testbed does not implement the field {path}"),
        })
    }
}
