//! A cluster as it is now.

use rediskube_engine::{Cluster as _, Fault};
use rediskube_model::catalog::Catalog;
use rediskube_model::cluster::{Auth, ClusterSpec};
use rediskube_model::layout::Layout;
use rediskube_model::observed::Observed;
use rediskube_model::record::{Arguments, Record, Terms};
use rediskube_model::takeover::{Progress, Survey};
use rediskube_reconcile::change::Existing;
use rediskube_reconcile::{Finding, findings};
use rediskube_runtime::connection::Connection;
use rediskube_runtime::deployment::Deployment;
use rediskube_runtime::{catalog, inventory};

use super::Cluster;
use crate::typed::State;

pub struct Live {
    /// With no `settled` and with a predecessor, it is stored nowhere: the workload is only observed.
    pub record: Record,
    pub observed: Observed,
    /// Set until the handover from a foreign workload begins.
    pub survey: Option<Survey>,
}

#[derive(Clone, Copy, Default)]
pub struct Lookup<'a> {
    /// Stands in for a record that someone has deleted.
    pub last_known: Option<&'a ClusterSpec>,
    /// The arguments for which a foreign workload is read.
    pub wanted: Option<&'a ClusterSpec>,
    pub may_be_foreign: bool,
}

impl<'a> Lookup<'a> {
    pub fn own(spec: &'a ClusterSpec) -> Self {
        Self {
            last_known: Some(spec),
            wanted: Some(spec),
            may_be_foreign: false,
        }
    }

    pub fn foreign(spec: &'a ClusterSpec) -> Self {
        Self {
            may_be_foreign: true,
            ..Self::own(spec)
        }
    }

    pub fn of(prior: &'a State<Cluster>, spec: &'a ClusterSpec) -> Self {
        // An import leaves the outputs empty.
        let may_be_foreign =
            prior.outputs.maker.is_some() || prior.outputs.status.members.is_empty();
        Self {
            last_known: Some(&prior.args),
            wanted: Some(spec),
            may_be_foreign,
        }
    }
}

impl Live {
    /// `None` only when Kubernetes says that nothing of it is left.
    pub async fn read(
        connection: &Connection,
        deployment: &Deployment,
        lookup: Lookup<'_>,
    ) -> Result<Option<Self>, Fault> {
        let stored = match (deployment.record().await?, lookup.last_known) {
            (None, Some(spec)) => salvage(connection, deployment, spec).await?,
            (record, _) => record,
        };
        let survey = match &stored {
            // Our members must stay within reach when the old ones have all gone.
            Some(record) if record.awaits_handover() => {
                match deployment.survey(lookup.wanted, Some(record)).await {
                    Err(Fault::Final(_)) => None,
                    survey => survey?,
                }
            }
            Some(record) if !record.is_salvaged => None,
            _ if lookup.may_be_foreign => deployment.survey(lookup.wanted, None).await?,
            _ => None,
        };
        let record = match (stored, &survey) {
            (Some(record), Some(survey)) if survey.silence.is_none() || record.is_salvaged => {
                survey.update(&record)
            }
            (Some(record), _) => record,
            (None, Some(survey)) => survey.record(),
            (None, None) => return Ok(None),
        };
        let survey = survey.filter(|_| record.progress() == Some(Progress::Following));
        let mut live = Self {
            observed: deployment.observe(&record).await?,
            record,
            survey,
        };
        if live.record.is_salvaged && live.record.predecessor.is_none() {
            live.record = live.existing().with_what_servers_know();
        }
        let shards = live.record.spec().shard_count();
        if lookup
            .wanted
            .is_some_and(|wanted| wanted.shard_count() != shards)
        {
            live.observed.slot_sizes = Some(deployment.slot_sizes(&live.observed).await);
        }
        Ok(Some(live))
    }

    /// Whether the last apply that finished had none of these arguments.
    pub fn has_other_arguments_than(&self, expected: &[&ClusterSpec]) -> bool {
        // Otherwise the arguments come from the state, or follow the old workload.
        let is_recorded = !self.record.is_salvaged && self.record.lingering().is_none();
        let Some(settled) = self.record.settled.as_ref().filter(|_| is_recorded) else {
            return false;
        };
        let present = [settled.spec.clone(), self.existing().true_spec()];
        !(expected.iter()).any(|spec| present.contains(&as_stored(spec)))
    }

    pub fn is_only_observed(&self) -> bool {
        self.record.settled.is_none() && self.record.predecessor.is_some()
    }

    pub fn existing(&self) -> Existing<'_> {
        Existing {
            record: &self.record,
            observed: &self.observed,
        }
    }

    pub async fn findings(
        &self,
        connection: &Connection,
        reader: &inventory::Reader,
    ) -> Result<Vec<Finding>, Fault> {
        let (spec, client) = (self.record.spec(), connection.client());
        let mut found = findings(&self.record, &self.observed);
        if self.record.finished && !self.record.awaits_handover() {
            let (catalog, inventory) = tokio::join!(
                load_catalog(connection, spec),
                reader.read(&client, Some(&spec.namespace))
            );
            found.extend(
                self.existing()
                    .seating_findings(&inventory.map_err(as_fault)?, &catalog?),
            );
        }
        Ok(found)
    }
}

/// The arguments as a state or a record holds them.
pub fn as_stored(spec: &ClusterSpec) -> ClusterSpec {
    ClusterSpec {
        auth: Auth {
            password_wo: None,
            ..spec.auth.clone()
        },
        ..spec.clone()
    }
}

pub async fn load_catalog(connection: &Connection, spec: &ClusterSpec) -> Result<Catalog, Fault> {
    let pools = spec.pool_names();
    let pools: Vec<&str> = pools.iter().map(String::as_str).collect();
    catalog::load(connection, pools, spec.zone_spread.as_deref())
        .await
        .map_err(as_fault)
}

fn as_fault(error: impl std::fmt::Display) -> Fault {
    Fault::Final(error.to_string())
}

async fn salvage(
    connection: &Connection,
    deployment: &Deployment,
    spec: &ClusterSpec,
) -> Result<Option<Record>, Fault> {
    let Some(remains) = deployment.remains().await? else {
        return Ok(None);
    };
    if (remains.mode, remains.has_tls) != (spec.mode, spec.tls.is_some()) {
        return Err(Fault::Final(format!(
            "its record is gone, and its members run in {} mode {} TLS. Apply such arguments first, which writes the record again",
            format!("{:?}", remains.mode).to_lowercase(),
            if remains.has_tls { "with" } else { "without" }
        )));
    }
    let terms = Terms::of(spec, &load_catalog(connection, spec).await?).unwrap_or_default();
    let survives = rediskube_placement::survives(spec, &remains.seats);
    let layout = Layout {
        seats: remains.seats,
        survives,
        topology_key: remains.topology_key,
    };
    let image = remains.image.unwrap_or_else(|| spec.chosen_image());
    let arguments = Arguments {
        spec: spec.running(&image),
        image,
        memory_rule: remains.memory_rule,
    };
    Ok(Some(Record {
        settled: Some(arguments.clone()),
        is_salvaged: true,
        ..Record::new(arguments, terms, layout)
    }))
}
