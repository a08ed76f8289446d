//! The ConfigMap that holds a cluster's record.

use rediskube_engine::Fault;
use rediskube_model::budget::MemoryRule;
use rediskube_model::cluster::Mode;
use rediskube_model::layout::{MemberId, Seat};
use rediskube_model::names::{self, CLUSTER_LABEL, COMPONENT_LABEL, MANAGED_BY_LABEL, MANAGER};
use rediskube_model::record::Record;
use serde_json::{Value, json};

use super::{Deployment, is_ours};
use crate::api::{Api, Kind, is_deleting, items, name_of, text};
use crate::connection::{Connection, Error};
use crate::render::{
    BUDGET_ANNOTATION, FORMAT, FORMAT_ANNOTATION, Object, SEAT_ANNOTATION, SERVER_CONTAINER,
    TOPOLOGY_ANNOTATION,
};

const KEY: &str = "record.json";
const COMPONENT: &str = "record";

/// What the StatefulSets tell of a cluster whose record has been deleted.
pub struct Remains {
    pub seats: Vec<Seat>,
    pub topology_key: String,
    pub image: Option<String>,
    pub mode: Mode,
    pub has_tls: bool,
    pub memory_rule: MemoryRule,
}

/// Every managed cluster, as `NAMESPACE/NAME`.
pub async fn list(connection: &Connection) -> Result<Vec<String>, Error> {
    let selector = format!("{MANAGED_BY_LABEL}={MANAGER},{COMPONENT_LABEL}={COMPONENT}");
    let records = Api::everywhere(connection)
        .list(Kind::CONFIG_MAP, &selector)
        .await?;
    let ids = records.iter().map(|record| &record["metadata"]);
    Ok(ids
        .map(|metadata| {
            format!(
                "{}/{}",
                text(&metadata["namespace"]),
                text(&metadata["labels"][CLUSTER_LABEL])
            )
        })
        .collect())
}

impl Deployment {
    pub async fn record(&self) -> Result<Option<Record>, Fault> {
        let name = names::record(&self.name);
        let stored = self.api.get(Kind::CONFIG_MAP, &name).await?;
        self.memory().record_version = stored
            .as_ref()
            .map(|stored| text(&stored["metadata"]["resourceVersion"]).to_owned());
        let unreadable = |cause: &dyn std::fmt::Display| {
            Fault::Final(format!(
                "cannot read ConfigMap {}/{name}: {cause}",
                self.namespace
            ))
        };
        let read = |stored: Value| match Record::from_json(text(&stored["data"][KEY])) {
            Ok(record)
                if record.spec().name == self.name && record.spec().namespace == self.namespace =>
            {
                Ok(record)
            }
            Ok(_) => Err(unreadable(&"it is the record of another cluster")),
            Err(_) if !is_ours(&stored, &self.name) => Err(unreadable(
                &"it is not ours; choose another name for the cluster",
            )),
            Err(error) => Err(unreadable(&error)),
        };
        stored.map(read).transpose()
    }

    /// Only over the version that was last read, so that an apply that has lost its Lease changes nothing.
    pub(super) async fn store_record(&self, record: &Record) -> Result<(), Fault> {
        let spec = record.spec();
        let mut labels = spec.object_labels();
        labels.insert(COMPONENT_LABEL.into(), COMPONENT.into());
        let fields = json!({"data": {KEY: json!(record).to_string()}});
        let mut body = Object::new(
            Kind::CONFIG_MAP,
            spec,
            &names::record(&self.name),
            labels,
            fields,
        )
        .body;
        let known = self.memory().record_version.clone();
        body["metadata"]["resourceVersion"] = json!(known);
        let written = match known {
            Some(_) => self.api.replace(Kind::CONFIG_MAP, &body).await,
            None => self.api.create(Kind::CONFIG_MAP, &body).await,
        };
        match written {
            Ok(stored) => {
                self.memory().record_version =
                    Some(text(&stored["metadata"]["resourceVersion"]).to_owned());
                Ok(())
            }
            // The reply to our last write may have been lost, or someone has added an annotation.
            Err(error) if error.is_conflict() && self.still_holds_lease().await? => {
                self.record().await?;
                Err(error.into())
            }
            Err(error) if error.is_conflict() => {
                Err(Fault::Final("another apply has taken over".into()))
            }
            Err(error) => Err(error.into()),
        }
    }

    /// The rule for a cluster that is created now. Volumes that were kept may be full by an older one.
    pub async fn memory_rule_of_kept_volumes(&self) -> Result<MemoryRule, Fault> {
        let claims = self.api.list(Kind::CLAIM, &self.selector()).await?;
        Ok(memory_rule_of(claims.iter().filter(|claim| {
            !is_deleting(claim) && MemberId::from_claim_name(&self.name, name_of(claim)).is_some()
        })))
    }

    /// `None` when no member is left.
    pub async fn remains(&self) -> Result<Option<Remains>, Fault> {
        let workloads = self.api.list(Kind::STATEFUL_SET, &self.selector()).await?;
        // Others may put our labels on objects of their own.
        let members = workloads
            .iter()
            .filter(|workload| MemberId::from_name(&self.name, name_of(workload)).is_some());
        let mut seats = members.map(seat_of).collect::<Result<Vec<_>, _>>()?;
        seats.sort_by_key(|seat| seat.member);
        let first = seats.first().map(|seat| seat.member.name(&self.name));
        Ok(workloads
            .iter()
            .find(|workload| Some(name_of(workload)) == first.as_deref())
            .map(|workload| {
                let mut containers =
                    items(&workload["spec"]["template"]["spec"]["containers"]).iter();
                let server = containers.find(|container| container["name"] == SERVER_CONTAINER);
                let variable = |name: &str| {
                    let mut env = items(&server?["env"]).iter();
                    Some(text(&env.find(|entry| entry["name"] == name)?["value"]))
                };
                Remains {
                    mode: match (
                        variable("REDISKUBE_SCRIPT"),
                        variable("REDISKUBE_MASTER_NAME"),
                    ) {
                        (Some("cluster.sh"), _) => Mode::Cluster,
                        (_, Some(_)) => Mode::Sentinel,
                        _ => Mode::Standalone,
                    },
                    has_tls: variable("REDISKUBE_CLIENT_CERTIFICATES").is_some(),
                    memory_rule: memory_rule_of([workload]),
                    seats,
                    topology_key: annotation(workload, TOPOLOGY_ANNOTATION).to_owned(),
                    image: server.map(|server| text(&server["image"]).to_owned()),
                }
            }))
    }
}

fn annotation<'a>(workload: &'a Value, key: &str) -> &'a str {
    text(&workload["metadata"]["annotations"][key])
}

fn memory_rule_of<'a>(objects: impl IntoIterator<Item = &'a Value>) -> MemoryRule {
    let mut marks = objects
        .into_iter()
        .map(|object| annotation(object, BUDGET_ANNOTATION));
    match marks.any(str::is_empty) {
        true => MemoryRule::ThreeQuarters,
        false => MemoryRule::Budgeted,
    }
}

/// A member that was left out would be taken for lost, with its slots.
fn seat_of(workload: &Value) -> Result<Seat, Fault> {
    let unreadable = |cause: String| {
        let name = name_of(workload);
        Fault::Final(format!(
            "the record is gone, and StatefulSet {name} cannot stand in for it: {cause}"
        ))
    };
    match annotation(workload, FORMAT_ANNOTATION) {
        "" | FORMAT => {
            serde_json::from_str(annotation(workload, SEAT_ANNOTATION)).map_err(|error| {
                unreadable(format!(
                    "its annotation {SEAT_ANNOTATION} is damaged ({error})"
                ))
            })
        }
        other => Err(unreadable(format!(
            "it has format {other}, so upgrade the provider"
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_member_that_cannot_be_read_is_not_left_out() {
        let read = |format: &str, seat: &str| {
            let annotations = json!({FORMAT_ANNOTATION: format, SEAT_ANNOTATION: seat});
            seat_of(&json!({"metadata": {"name": "c-2-1", "annotations": annotations}}))
                .map(|seat| seat.member.name("c"))
                .map_err(|fault| fault.to_string())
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
