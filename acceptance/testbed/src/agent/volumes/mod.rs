//! The folders behind a pod's volumes.

mod atomic;
mod lag;
mod projection;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Volume, VolumeMount};
use kube::{Api, ResourceExt};

use super::sources::Reader;
use super::until;
use super::worker::Worker;
use crate::paths;
pub(super) use lag::Lag;
use projection::Projection;

pub(super) struct Volumes {
    by_name: BTreeMap<String, Folder>,
}

struct Folder {
    path: PathBuf,
    writable: bool,
    projection: Option<Projection>,
}

impl Volumes {
    /// Done at each boot of the pod.
    pub async fn prepare(worker: &Worker) -> Result<Self> {
        let mut by_name = BTreeMap::new();
        for volume in worker.spec().volumes.into_iter().flatten() {
            let folder = prepare(worker, &volume).await;
            let folder = folder.with_context(|| {
                format!("MountVolume.SetUp failed for volume {:?} ", volume.name)
            })?;
            by_name.insert(volume.name, folder);
        }
        Ok(Self { by_name })
    }

    /// What to mount, and whether the container may write to it.
    pub fn source(&self, mount: &VolumeMount) -> Result<(PathBuf, bool)> {
        let folder = self
            .by_name
            .get(&mount.name)
            .with_context(|| format!("no volume is named {}", mount.name))?;
        let source = folder
            .path
            .join(mount.sub_path.as_deref().unwrap_or_default());
        if !source.exists() {
            fs::create_dir_all(&source)?;
        }
        Ok((source, folder.writable && mount.read_only != Some(true)))
    }

    /// Rewrites projected files some time after their sources change. If one is gone, the old files
    /// stay.
    pub async fn keep_fresh(&self, worker: &Worker) {
        loop {
            let (mut reader, before) = (Reader::new(worker), worker.pod());
            for (name, folder) in &self.by_name {
                if let Some(projection) = &folder.projection
                    && let Err(error) = projection.write(&mut reader, &folder.path).await
                {
                    worker
                        .warn(
                            "FailedMount",
                            &format!("MountVolume.SetUp failed for volume {name:?} : {error:#}"),
                        )
                        .await;
                }
            }
            let sources_change = async {
                reader.goes_stale().await;
                worker.agent.mount_lag.wait(&worker.node).await;
            };
            // A kubelet syncs a changed pod at once, with all of its volumes.
            let pod_changes = until(&worker.observed, |seen| {
                seen.pod.labels() != before.labels()
                    || seen.pod.annotations() != before.annotations()
            });
            tokio::select! {
                () = sources_change => {}
                () = pod_changes => {}
            }
        }
    }
}

async fn prepare(worker: &Worker, volume: &Volume) -> Result<Folder> {
    let mut folder = Folder {
        path: worker.folder.join("volumes").join(&volume.name),
        writable: true,
        projection: None,
    };
    if let Some(claim) = &volume.persistent_volume_claim {
        folder.path = attach(worker, &claim.claim_name).await?;
        folder.writable = claim.read_only != Some(true);
    } else if let Some(empty) = &volume.empty_dir {
        // Memory does not outlast a power cut; a node's disk does.
        if empty.medium.as_deref() == Some("Memory") && folder.path.exists() {
            fs::remove_dir_all(&folder.path)?;
        }
    } else {
        let projection = Projection::of(worker, volume).await?;
        projection
            .write(&mut Reader::new(worker), &folder.path)
            .await?;
        (folder.writable, folder.projection) = (false, Some(projection));
    }
    fs::create_dir_all(&folder.path)?;
    Ok(folder)
}

async fn attach(worker: &Worker, name: &str) -> Result<PathBuf> {
    let claims =
        Api::<PersistentVolumeClaim>::namespaced(worker.agent.client.clone(), &worker.namespace);
    let claim = claims.get_opt(name).await?.and_then(|claim| claim.spec);
    let claim = claim.with_context(|| format!("persistentvolumeclaim {name:?} not found"))?;
    let volume = claim
        .volume_name
        .with_context(|| format!("persistentvolumeclaim {name:?} is not bound"))?;
    if claim.volume_mode.as_deref() == Some("Block") {
        bail!("the testbed does not implement block volumes");
    }
    let is_shared = claim
        .access_modes
        .iter()
        .flatten()
        .any(|mode| mode.ends_with("Many"));
    let holds_it_elsewhere = |other: &Worker| {
        let claims = || {
            other
                .spec()
                .volumes
                .into_iter()
                .flatten()
                .filter_map(|v| v.persistent_volume_claim)
        };
        other.node != worker.node
            && other.namespace == worker.namespace
            && other.state.borrow().host.is_some()
            && claims().any(|claim| claim.claim_name == name)
    };
    match worker
        .agent
        .all_workers()
        .iter()
        .find(|other| !is_shared && holds_it_elsewhere(other))
    {
        Some(other) => bail!(
            "Multi-Attach error for volume {volume:?}: it is used by pod {}",
            other.name
        ),
        None => Ok(paths::volume(&volume)),
    }
}
