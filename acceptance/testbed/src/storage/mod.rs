//! Stands in for every storage driver: provisions, expands and deletes volumes, which are folders.
//!
//! The real controller manager and scheduler do the binding.

mod registration;
mod topology;

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{Node, PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::api::storage::v1::StorageClass;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::api::{Api, DeleteParams, ListParams, Patch, PatchParams, PostParams};
use kube::{Client, ResourceExt};
use serde_json::json;

use crate::{paths, store};

const WANTED_FROM: &str = "volume.kubernetes.io/storage-provisioner";
/// A class's parameter, with `provision` or `expand`.
const FAILS_TO: &str = "testbed.rediskube/fails-to";
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

pub(crate) async fn start(client: Client, is_for_kubelets: bool) -> Result<()> {
    let mut claims = store::follow::<PersistentVolumeClaim>(&client).await?;
    let mut volumes = store::follow::<PersistentVolume>(&client).await?;
    if is_for_kubelets {
        registration::start(&client).await?;
    }
    let mut driver = Driver {
        client,
        is_for_kubelets,
        provisioned: BTreeSet::new(),
    };
    tokio::spawn(async move {
        loop {
            let mut results = Vec::new();
            for claim in store::snapshot(&mut claims) {
                results.push(driver.provision(&claim).await);
                results.push(driver.expand(&claim).await);
            }
            for volume in store::snapshot(&mut volumes) {
                results.push(driver.reclaim(&volume).await);
            }
            let failure = results.into_iter().find_map(Result::err);
            if let Some(error) = &failure {
                eprintln!("testbed: storage: {error:#}");
            }
            tokio::select! {
                _ = claims.changed() => {}
                _ = volumes.changed() => {}
                () = tokio::time::sleep(Duration::from_secs(5)), if failure.is_some() => {}
            }
        }
    });
    Ok(())
}

struct Driver {
    client: Client,
    /// A kubelet mounts a local volume by itself, and would need a driver for any other.
    is_for_kubelets: bool,
    /// Uids of the claims that were given a volume, which their cached copies may not show yet.
    provisioned: BTreeSet<String>,
}

impl Driver {
    async fn provision(&mut self, claim: &PersistentVolumeClaim) -> Result<()> {
        let (Some(spec), Some(uid)) = (&claim.spec, claim.uid()) else {
            return Ok(());
        };
        let Some(provisioner) = claim.annotations().get(WANTED_FROM) else {
            return Ok(());
        };
        if spec.volume_name.is_some() || self.provisioned.contains(&uid) {
            return Ok(());
        }
        let class_name = spec.storage_class_name.as_deref().unwrap_or_default();
        let class = self.classes().get(class_name).await?;
        if fails_to(&class, "provision") {
            return Ok(());
        }
        let nodes = Api::<Node>::all(self.client.clone());
        let node = match claim.annotations().get(SELECTED_NODE) {
            Some(name) => nodes.get(name).await?,
            None if class.volume_binding_mode.as_deref() == Some("WaitForFirstConsumer") => {
                return Ok(());
            }
            None => {
                let nodes = nodes.list(&ListParams::default()).await?.items;
                topology::any_allowed(&nodes, &class, self.provisioned.len())
                    .with_context(|| format!("no node suits the class {class_name}"))?
                    .clone()
            }
        };
        let name = format!("pvc-{uid}");
        let volume = serde_json::from_value(json!({
            "metadata": {
                "name": name,
                "annotations": {"pv.kubernetes.io/provisioned-by": provisioner},
            },
            "spec": {
                "accessModes": spec.access_modes,
                "capacity": {"storage": requested(claim)},
                "claimRef": {"namespace": claim.namespace(), "name": claim.name_any(), "uid": uid},
                "csi": (!self.is_for_kubelets).then(|| json!({"driver": provisioner.replace('/', "."), "volumeHandle": name})),
                "local": self.is_for_kubelets.then(|| json!({"path": paths::volume(&name)})),
                "nodeAffinity": topology::affinity(&node, &class),
                "persistentVolumeReclaimPolicy": class.reclaim_policy,
                "storageClassName": class_name,
                "volumeMode": spec.volume_mode,
            },
        }))?;
        std::fs::create_dir_all(paths::volume(&name))?;
        self.volumes()
            .create(&PostParams::default(), &volume)
            .await?;
        self.provisioned.insert(uid);
        Ok(())
    }

    /// Admission has already refused the claims whose class does not allow this.
    async fn expand(&self, claim: &PersistentVolumeClaim) -> Result<()> {
        let volume = claim
            .spec
            .as_ref()
            .and_then(|spec| spec.volume_name.as_ref());
        let present = claim
            .status
            .as_ref()
            .and_then(|s| s.capacity.as_ref()?.get("storage"));
        let (Some(volume), Some(present), Some(wanted)) = (volume, present, requested(claim))
        else {
            return Ok(());
        };
        if bytes(wanted) <= bytes(present) {
            return Ok(());
        }
        let params = PatchParams::default();
        let class = claim
            .spec
            .as_ref()
            .and_then(|it| it.storage_class_name.as_deref());
        let class = self.classes().get(class.unwrap_or_default()).await?;
        let status = if fails_to(&class, "expand") {
            json!({
                "allocatedResourceStatuses": {"storage": "ControllerResizeInfeasible"},
                "conditions": [{"type": "ControllerResizeError", "status": "True", "message": "the disk is at its largest"}],
            })
        } else {
            let capacity = json!({"capacity": {"storage": wanted}});
            let patch = Patch::Merge(json!({"spec": capacity}));
            self.volumes().patch(volume, &params, &patch).await?;
            capacity
        };
        let namespace = claim.namespace().unwrap_or_default();
        Api::<PersistentVolumeClaim>::namespaced(self.client.clone(), &namespace)
            .patch_status(
                &claim.name_any(),
                &params,
                &Patch::Merge(json!({"status": status})),
            )
            .await?;
        Ok(())
    }

    async fn reclaim(&self, volume: &PersistentVolume) -> Result<()> {
        let phase = volume
            .status
            .as_ref()
            .and_then(|status| status.phase.as_deref());
        let policy = volume
            .spec
            .as_ref()
            .and_then(|s| s.persistent_volume_reclaim_policy.as_deref());
        let is_going = volume.metadata.deletion_timestamp.is_some();
        if phase != Some("Released") || policy != Some("Delete") || is_going {
            return Ok(());
        }
        let name = volume.name_any();
        // A volume from a scenario has no folder until a pod mounts it.
        let _ = std::fs::remove_dir_all(paths::volume(&name));
        match self.volumes().delete(&name, &DeleteParams::default()).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
            other => Ok(other.map(drop)?),
        }
    }

    fn classes(&self) -> Api<StorageClass> {
        Api::all(self.client.clone())
    }

    fn volumes(&self) -> Api<PersistentVolume> {
        Api::all(self.client.clone())
    }
}

fn fails_to(class: &StorageClass, task: &str) -> bool {
    let parameter = class.parameters.as_ref().and_then(|it| it.get(FAILS_TO));
    parameter.is_some_and(|it| it == task)
}

fn requested(claim: &PersistentVolumeClaim) -> Option<&Quantity> {
    claim
        .spec
        .as_ref()?
        .resources
        .as_ref()?
        .requests
        .as_ref()?
        .get("storage")
}

/// Reads a quantity in the API server's own spelling, which has no fraction.
pub(crate) fn bytes(Quantity(text): &Quantity) -> Option<u128> {
    let (digits, suffix) = text.split_at(
        text.find(|c: char| !c.is_ascii_digit())
            .unwrap_or(text.len()),
    );
    let number: u128 = digits.parse().ok()?;
    let power = |units: [&str; 6]| {
        units
            .iter()
            .position(|unit| *unit == suffix)
            .map(|i| i as u32 + 1)
    };
    let binary = power(["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]).map(|power| 1024u128.pow(power));
    let decimal = power(["k", "M", "G", "T", "P", "E"]).map(|power| 1000u128.pow(power));
    let exponent = || 10u128.checked_pow(suffix.strip_prefix('e')?.parse().ok()?);
    match suffix {
        "" => Some(number),
        "m" => Some(number.div_ceil(1000)),
        _ => number.checked_mul(binary.or(decimal).or_else(exponent)?),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_compare_by_value() {
        let size = |text: &str| bytes(&Quantity(text.into()));
        assert_eq!(size("1Gi"), size("1024Mi"));
        assert_eq!(size("5G"), size("5e9"));
        assert_eq!(size("1500m"), Some(2));
        assert!(size("10Gi") > size("9Gi") && size("1Gi") > size("1G"));
    }
}
