//! Lists every class's driver on every node. A real kubelet says that it has none.

use anyhow::Result;
use k8s_openapi::api::storage::v1::{CSINode, StorageClass};
use kube::api::{Api, Patch, PatchParams};
use kube::{Client, ResourceExt};
use serde_json::json;

use crate::store;

pub(super) async fn start(client: &Client) -> Result<()> {
    let mut classes = store::follow::<StorageClass>(client).await?;
    let mut nodes = store::follow::<CSINode>(client).await?;
    let api = Api::<CSINode>::all(client.clone());
    tokio::spawn(async move {
        loop {
            let classes_now = store::snapshot(&mut classes);
            for node in store::snapshot(&mut nodes) {
                let name = node.name_any();
                let drivers = classes_now
                    .iter()
                    .map(|it| it.provisioner.replace('/', "."));
                for driver in
                    drivers.filter(|it| !node.spec.drivers.iter().any(|known| known.name == *it))
                {
                    let patch = json!({"spec": {"drivers": [{"name": driver, "nodeID": name}]}});
                    let (params, patch) = (PatchParams::default(), Patch::Strategic(patch));
                    if let Err(error) = api.patch(&name, &params, &patch).await {
                        eprintln!("testbed: storage: {error:#}");
                    }
                }
            }
            tokio::select! {
                _ = classes.changed() => {}
                _ = nodes.changed() => {}
            }
        }
    });
    Ok(())
}
