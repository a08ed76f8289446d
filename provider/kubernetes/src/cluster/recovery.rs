//! What a cluster's StatefulSets and claims tell of it when it has no record.

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{ConfigMap, Container, PersistentVolumeClaim};
use kube::Resource;
use rediskube_model::budget::MemoryRule;
use rediskube_model::cluster::Mode;
use rediskube_model::layout::{MemberId, Seat};
use rediskube_model::names;

use super::{ClusterApi, Error, SeatError};
use crate::object::{annotation, is_deleting, name_of};
use crate::render::{
    BUDGET_ANNOTATION, FORMAT, FORMAT_ANNOTATION, PLAINTEXT_PORT_VARIABLE, RESTORING_FLAG,
    SEAT_ANNOTATION, SERVER_CONTAINER, TLS_PORT_VARIABLE, TOPOLOGY_ANNOTATION,
};

pub struct Recovered {
    pub seats: Vec<Seat>,
    pub topology_key: String,
    pub image: Option<String>,
    pub mode: Mode,
    /// `None` while both ports are open.
    pub has_tls: Option<bool>,
    pub memory_rule: MemoryRule,
}

/// The rule for a cluster that is created now. Volumes that were kept may be full by an older one.
pub async fn memory_rule_of_kept_volumes(cluster: &ClusterApi) -> Result<MemoryRule, Error> {
    let claims = cluster.labelled::<PersistentVolumeClaim>().await?;
    Ok(memory_rule_of(claims.iter().filter(|claim| {
        !is_deleting(*claim) && MemberId::from_claim_name(&cluster.name, name_of(*claim)).is_some()
    })))
}

/// `None` when no member is left.
pub async fn from_stateful_sets(cluster: &ClusterApi) -> Result<Option<Recovered>, Error> {
    let mut workloads = cluster.labelled::<StatefulSet>().await?;
    workloads.retain(|workload| MemberId::from_name(&cluster.name, name_of(workload)).is_some());
    let mut seats = workloads
        .iter()
        .map(seat_of)
        .collect::<Result<Vec<_>, _>>()?;
    seats.sort_by_key(|seat| seat.member);
    let first = seats.first().map(|seat| seat.member.name(&cluster.name));
    let Some(workload) = workloads.iter().find(|it| it.metadata.name == first) else {
        return Ok(None);
    };
    let server = server_of(workload);
    let variable = |name: &str| {
        let entry = server?
            .env
            .iter()
            .flatten()
            .find(|entry| entry.name == name)?;
        Some(entry.value.as_deref().unwrap_or_default())
    };
    Ok(Some(Recovered {
        mode: match (
            variable("REDISKUBE_SCRIPT"),
            variable("REDISKUBE_MASTER_NAME"),
        ) {
            (Some("cluster.sh"), _) => Mode::Cluster,
            (_, Some(_)) => Mode::Sentinel,
            _ => Mode::Standalone,
        },
        has_tls: (variable(PLAINTEXT_PORT_VARIABLE).and(variable(TLS_PORT_VARIABLE)))
            .is_none()
            .then(|| variable("REDISKUBE_CLIENT_CERTIFICATES").is_some()),
        memory_rule: memory_rule_of([workload]),
        seats,
        topology_key: annotation(workload, TOPOLOGY_ANNOTATION).to_owned(),
        image: server.and_then(|server| server.image.clone()),
    }))
}

/// Whether the pods are still held back for a restore at create.
pub async fn awaits_its_data(cluster: &ClusterApi) -> Result<bool, Error> {
    let name = names::shared_config_map(&cluster.name);
    let files = cluster
        .api
        .of::<ConfigMap>()
        .get(&name)
        .await?
        .and_then(|it| it.data);
    Ok(files.is_some_and(|it| it.contains_key(RESTORING_FLAG)))
}

fn server_of(workload: &StatefulSet) -> Option<&Container> {
    let pod = workload.spec.as_ref()?.template.spec.as_ref()?;
    pod.containers.iter().find(|it| it.name == SERVER_CONTAINER)
}

fn memory_rule_of<'a, K: Resource + 'a>(objects: impl IntoIterator<Item = &'a K>) -> MemoryRule {
    let mut marks = objects
        .into_iter()
        .map(|object| annotation(object, BUDGET_ANNOTATION));
    match marks.any(str::is_empty) {
        true => MemoryRule::ThreeQuarters,
        false => MemoryRule::Budgeted,
    }
}

/// A member that was left out would be taken for lost, with its slots.
fn seat_of(workload: &StatefulSet) -> Result<Seat, Error> {
    let seat = match annotation(workload, FORMAT_ANNOTATION) {
        "" | FORMAT => {
            serde_json::from_str(annotation(workload, SEAT_ANNOTATION)).map_err(SeatError::Damaged)
        }
        other => Err(SeatError::TooNew(other.to_owned())),
    };
    seat.map_err(|cause| Error::UnreadableSeat {
        name: name_of(workload).to_owned(),
        cause,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::states::parsed;

    #[test]
    fn a_member_that_cannot_be_read_is_not_left_out() {
        let read = |format: &str, seat: &str| {
            let annotations = json!({FORMAT_ANNOTATION: format, SEAT_ANNOTATION: seat});
            seat_of(&parsed(
                json!({"metadata": {"name": "c-2-1", "annotations": annotations}}),
            ))
            .map(|seat| seat.member.name("c"))
            .map_err(|error| error.to_string())
        };
        let stored = r#"{"member":"2-1","node":null,"role":"replica","zone":"a"}"#;
        assert_eq!(read("1", stored).unwrap(), "c-2-1");
        assert!(
            read("2", stored)
                .unwrap_err()
                .contains("upgrade the provider")
        );
        assert!(read("1", "{").unwrap_err().contains("c-2-1"));
    }
}
