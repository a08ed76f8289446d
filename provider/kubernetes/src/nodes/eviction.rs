//! Which members a `NoExecute` taint would evict.

use k8s_openapi::api::core::v1::{Pod, Toleration};
use kube::api::{Api, ListParams, ResourceExt};
use rediskube_model::names::{MANAGED_BY_LABEL, MANAGER};
use rediskube_model::scheduling::{Effect, Taint};

use crate::connection::{Connection, Error};
use crate::object::toleration;

/// Each as `NAMESPACE/POD on NODE`.
pub async fn evicted_members(
    connection: &Connection,
    taint: &Taint,
    nodes: &[String],
) -> Result<Vec<String>, Error> {
    if taint.effect != Effect::NoExecute || nodes.is_empty() {
        return Ok(Vec::new());
    }
    let running = ListParams::default()
        .labels(&format!("{MANAGED_BY_LABEL}={MANAGER}"))
        .fields("status.phase!=Succeeded,status.phase!=Failed");
    let pods = Api::<Pod>::all(connection.client()).list(&running).await?;
    let evicted = |pod: &Pod| {
        let spec = pod
            .spec
            .as_ref()
            .filter(|_| pod.metadata.deletion_timestamp.is_none())?;
        let node = spec
            .node_name
            .as_ref()
            .filter(|node| nodes.contains(node))?;
        let stays = stays(spec.tolerations.as_deref().unwrap_or_default(), taint);
        (!stays).then(|| {
            format!(
                "{}/{} on {node}",
                pod.namespace().unwrap_or_default(),
                pod.name_any()
            )
        })
    };
    Ok(pods.iter().filter_map(evicted).collect())
}

/// The first toleration that matches counts, and one with a time limit only delays the eviction.
fn stays(tolerations: &[Toleration], taint: &Taint) -> bool {
    let matches = |it: &&Toleration| toleration(it).is_some_and(|it| it.tolerates(taint));
    tolerations
        .iter()
        .find(matches)
        .is_some_and(|first| first.toleration_seconds.is_none())
}
