//! The files of Secret, ConfigMap, downward API and projected volumes.

use std::path::Path;

use anyhow::{Result, bail};
use k8s_openapi::api::authentication::v1::TokenRequest;
use k8s_openapi::api::core::v1::{
    DownwardAPIVolumeFile, KeyToPath, ServiceAccount, ServiceAccountTokenProjection, Volume,
};
use kube::api::{Api, PostParams};
use serde_json::json;

use super::atomic::{self, File, Files};
use crate::agent::sources::{Reader, Source};
use crate::agent::worker::Worker;

/// The first three kinds of volume are a projection with one part.
pub(super) struct Projection {
    default_mode: Option<i32>,
    parts: Vec<Part>,
}

enum Part {
    Object {
        source: Source,
        name: String,
        items: Option<Vec<KeyToPath>>,
        optional: Option<bool>,
    },
    Fields(Option<Vec<DownwardAPIVolumeFile>>),
    Token {
        path: String,
        token: String,
    },
}

impl Projection {
    pub async fn of(worker: &Worker, volume: &Volume) -> Result<Self> {
        let Volume {
            secret,
            config_map,
            downward_api,
            projected,
            ..
        } = volume.clone();
        let object = |source, name, items, optional| Part::Object {
            source,
            name,
            items,
            optional,
        };
        let single = |default_mode, part| {
            Ok(Self {
                default_mode,
                parts: vec![part],
            })
        };
        if let Some(secret) = secret {
            let name = secret.secret_name.unwrap_or_default();
            return single(
                secret.default_mode,
                object(Source::Secret, name, secret.items, secret.optional),
            );
        }
        if let Some(map) = config_map {
            return single(
                map.default_mode,
                object(Source::ConfigMap, map.name, map.items, map.optional),
            );
        }
        if let Some(fields) = downward_api {
            return single(fields.default_mode, Part::Fields(fields.items));
        }
        let projected = projected.unwrap_or_default();
        let mut parts = Vec::new();
        for part in projected.sources.into_iter().flatten() {
            parts.extend(
                part.secret
                    .map(|s| object(Source::Secret, s.name, s.items, s.optional)),
            );
            parts.extend(
                part.config_map
                    .map(|m| object(Source::ConfigMap, m.name, m.items, m.optional)),
            );
            parts.extend(part.downward_api.map(|fields| Part::Fields(fields.items)));
            if let Some(wanted) = part.service_account_token {
                parts.push(Part::Token {
                    token: request_token(worker, &wanted).await?,
                    path: wanted.path,
                });
            }
        }
        Ok(Self {
            default_mode: projected.default_mode,
            parts,
        })
    }

    pub async fn write(&self, reader: &mut Reader<'_>, folder: &Path) -> Result<()> {
        let mut files = Files::new();
        let mut add = |path: &str, mode: Option<i32>, contents: Vec<u8>| {
            let mode = mode.or(self.default_mode).unwrap_or(0o644).unsigned_abs();
            files.insert(path.into(), File { mode, contents });
        };
        for part in &self.parts {
            match part {
                Part::Object {
                    source,
                    name,
                    items,
                    optional,
                } => {
                    let data = reader.data(*source, name, *optional).await?;
                    for item in items.iter().flatten() {
                        match data.get(&item.key) {
                            Some(value) => add(&item.path, item.mode, value.clone()),
                            None if *optional == Some(true) => {}
                            None => bail!(
                                "references non-existent key {} of {source:?} {name}",
                                item.key
                            ),
                        }
                    }
                    if items.is_none() {
                        data.into_iter()
                            .for_each(|(key, value)| add(&key, None, value));
                    }
                }
                Part::Fields(items) => {
                    for item in items.iter().flatten() {
                        let path = item
                            .field_ref
                            .as_ref()
                            .map_or("", |field| &field.field_path);
                        add(&item.path, item.mode, reader.field(path)?.into());
                    }
                }
                Part::Token { path, token } => add(path, None, token.clone().into()),
            }
        }
        Ok(atomic::write(folder, &files)?)
    }
}

async fn request_token(worker: &Worker, wanted: &ServiceAccountTokenProjection) -> Result<String> {
    let request: TokenRequest = serde_json::from_value(json!({"metadata": {}, "spec": {
        "audiences": Vec::from_iter(&wanted.audience),
        "expirationSeconds": wanted.expiration_seconds,
        "boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": worker.name, "uid": worker.uid},
    }}))?;
    let account = worker.spec().service_account_name.unwrap_or_default();
    let granted = Api::<ServiceAccount>::namespaced(worker.agent.client.clone(), &worker.namespace)
        .create_token_request(&account, &PostParams::default(), &request)
        .await?;
    Ok(granted
        .status
        .map(|status| status.token)
        .unwrap_or_default())
}
