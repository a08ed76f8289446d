//! A cluster as it is now.

use rediskube_engine::{Cluster as _, Fault};
use rediskube_model::catalog::Catalog;
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::layout::Layout;
use rediskube_model::observed::Observed;
use rediskube_model::record::{Arguments, Record, Terms};
use rediskube_reconcile::change::Existing;
use rediskube_reconcile::{Finding, findings};
use rediskube_runtime::connection::Connection;
use rediskube_runtime::deployment::Deployment;
use rediskube_runtime::{catalog, inventory};

pub struct Live {
    pub record: Record,
    pub observed: Observed,
}

impl Live {
    /// `None` only when Kubernetes says that nothing of it is left. `last_known` stands in for a
    /// record that someone has deleted.
    pub async fn read(
        connection: &Connection,
        deployment: &Deployment,
        last_known: Option<&ClusterSpec>,
    ) -> Result<Option<Self>, Fault> {
        let record = match (deployment.record().await?, last_known) {
            (None, Some(spec)) => salvage(connection, deployment, spec).await?,
            (record, _) => record,
        };
        let Some(record) = record else {
            return Ok(None);
        };
        Ok(Some(Self {
            observed: deployment.observe(&record).await?,
            record,
        }))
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
        if self.record.finished {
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
    let terms = Terms::of(spec, &load_catalog(connection, spec).await?).unwrap_or_default();
    let survives = rediskube_placement::survives(spec, &remains.seats);
    let layout = Layout {
        seats: remains.seats,
        survives,
        topology_key: remains.topology_key,
    };
    let arguments = Arguments {
        spec: spec.clone(),
        image: remains.image.unwrap_or_else(|| spec.chosen_image()),
    };
    Ok(Some(Record {
        settled: Some(arguments.clone()),
        is_salvaged: true,
        ..Record::new(arguments, terms, layout)
    }))
}
