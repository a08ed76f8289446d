//! Which members a `NoExecute` taint would evict.

use k8s_openapi::api::core::v1::{Pod, Toleration};
use kube::api::{Api, ListParams, ResourceExt};
use rediskube_model::names::{MANAGED_BY_LABEL, MANAGER};
use rediskube_model::scheduling::{self, Effect, Taint};
use serde::de::DeserializeOwned;
use serde::de::value::{self, StrDeserializer};

use crate::connection::{Connection, Error};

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
    let matches = |it: &&Toleration| understood(it).is_some_and(|it| it.tolerates(taint));
    tolerations
        .iter()
        .find(matches)
        .is_some_and(|first| first.toleration_seconds.is_none())
}

/// `None` for an operator or an effect that we do not know.
fn understood(toleration: &Toleration) -> Option<scheduling::Toleration> {
    Some(scheduling::Toleration {
        key: toleration.key.clone(),
        operator: variant(toleration.operator.as_deref().unwrap_or("Equal")).ok()?,
        value: toleration.value.clone(),
        effect: toleration.effect.as_deref().map(variant).transpose().ok()?,
        toleration_seconds: toleration.toleration_seconds,
    })
}

fn variant<T: DeserializeOwned>(name: &str) -> Result<T, value::Error> {
    T::deserialize(StrDeserializer::new(name))
}
