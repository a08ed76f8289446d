//! Reads a cluster as it is now.

use rediskube_kubernetes::cluster::lease::{self, Holder};
use rediskube_kubernetes::cluster::records::{self, RecordStore};
use rediskube_kubernetes::cluster::{ClusterApi, recovery};
use rediskube_kubernetes::connection::Connection;
use rediskube_model::catalog::Catalog;
use rediskube_model::cluster::{ClusterSpec, Password};
use rediskube_model::inventory::Inventory;
use rediskube_model::layout::Layout;
use rediskube_model::record::{Arguments, Record, Restoring, Terms};
use rediskube_model::step::Disruption;
use rediskube_model::survey::Unreachable;
use rediskube_model::takeover::Progress;
use rediskube_reconcile::plan::{Prior, Snapshot};
use rediskube_reconcile::{Finding, Incident, incidents};
use rediskube_takeover as takeover;

use super::driver::{Logins, Observer, Purpose};
use super::{CallError, ClusterId, Error};
use crate::Scope;

/// What a caller knows that helps to find the cluster.
#[derive(Clone, Copy, Default)]
pub struct Lookup<'a> {
    /// Stands in for a record that someone has deleted.
    pub last_known: Option<&'a ClusterSpec>,
    /// The arguments for which an original workload is read.
    pub wanted: Option<&'a ClusterSpec>,
    pub may_be_original: bool,
}

impl<'a> Lookup<'a> {
    pub(super) fn own(spec: &'a ClusterSpec) -> Self {
        Self {
            last_known: Some(spec),
            wanted: Some(spec),
            may_be_original: false,
        }
    }

    pub(super) fn original(spec: &'a ClusterSpec) -> Self {
        Self {
            may_be_original: true,
            ..Self::own(spec)
        }
    }

    pub fn of(prior: &Prior<'a>, spec: &'a ClusterSpec) -> Self {
        Self {
            last_known: Some(prior.spec),
            wanted: Some(spec),
            may_be_original: prior.has_original || !prior.has_members,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Reading {
    pub snapshot: Snapshot,
    pub findings: Vec<Finding>,
}

impl Reading {
    /// With only the findings that need no list of the nodes.
    pub(super) fn of(snapshot: Snapshot) -> Self {
        Self {
            findings: snapshot.findings(),
            snapshot,
        }
    }

    /// What is wrong that no apply can repair.
    pub fn incidents(&self) -> Vec<Incident> {
        incidents(&self.snapshot.record, &self.snapshot.observed)
    }

    /// The most that repairing the findings may take.
    pub fn repair(&self) -> Disruption {
        let repairs = self.findings.iter().map(|finding| finding.repair);
        repairs.max().unwrap_or_default()
    }
}

/// `None` only when Kubernetes says that nothing of it is left.
pub async fn read(
    scope: Scope<'_>,
    id: &ClusterId,
    lookup: Lookup<'_>,
) -> Result<Option<Reading>, CallError> {
    let reader = Reader::new(scope, id, Purpose::Read);
    let Some(Found { snapshot, .. }) = reader.find(lookup).await? else {
        return Ok(None);
    };
    Ok(Some(Reading {
        findings: all_findings(scope, &snapshot).await?,
        snapshot,
    }))
}

/// It asks no member.
pub async fn record(connection: &Connection, id: &ClusterId) -> Result<Option<Record>, CallError> {
    Ok(RecordStore::new(&id.api(connection)).read().await?)
}

/// Who holds the cluster's Lease, or held it when they died.
pub async fn holder(connection: &Connection, id: &ClusterId) -> Result<Option<Holder>, CallError> {
    Ok(lease::holder(&id.api(connection)).await?)
}

/// Every managed cluster, as `NAMESPACE/NAME`.
pub async fn list(connection: &Connection) -> Result<Vec<String>, CallError> {
    Ok(records::list(connection).await?)
}

pub struct Imported {
    pub spec: ClusterSpec,
    /// No login of the original workload works. An import is not shown the arguments, which may hold one.
    pub needs_login: bool,
}

/// The arguments of the cluster, or of the original workload, that has this name.
pub async fn import(connection: &Connection, id: &ClusterId) -> Result<Option<Imported>, Error> {
    let cluster = id.api(connection);
    if let Some(record) = RecordStore::new(&cluster)
        .read()
        .await
        .map_err(Error::unreadable)?
    {
        let spec = record.into_applied_spec();
        return Ok(Some(Imported {
            spec,
            needs_login: false,
        }));
    }
    let found = takeover::survey(&cluster.api, &cluster.name, None, None).await;
    let Some((survey, _)) = found.map_err(Error::unreadable)? else {
        return Ok(None);
    };
    match survey.unreachable {
        Some(cause @ Unreachable::NoAnswer(_)) => Err(Error::NotRedis(cause)),
        cause => Ok(Some(Imported {
            spec: survey.spec,
            needs_login: cause.is_some(),
        })),
    }
}

/// The password that clients use, which is `None` with auth off. The outer `None` is no such cluster.
pub async fn client_password(
    connection: &Connection,
    id: &ClusterId,
) -> Result<Option<Option<Password>>, CallError> {
    let cluster = id.api(connection);
    let Some(record) = RecordStore::new(&cluster).read().await? else {
        return Ok(None);
    };
    let secrets = Logins::read(&cluster, record.spec(), None).await?.secrets;
    if !record.spec().auth.enabled {
        return Ok(Some(None));
    }
    let password = secrets.published.or(secrets.stored.map(|it| it.client));
    Ok(Some(Some(password.ok_or(CallError::SecretsAreMissing)?)))
}

/// Reads one cluster, and keeps its connections for the next read.
pub(super) struct Reader<'a> {
    pub scope: Scope<'a>,
    pub cluster: ClusterApi,
    pub records: RecordStore,
    pub observer: Observer,
}

pub(super) struct Found {
    pub snapshot: Snapshot,
    pub original_logins: takeover::Logins,
}

impl<'a> Reader<'a> {
    pub fn new(scope: Scope<'a>, id: &ClusterId, purpose: Purpose) -> Self {
        let mut cluster = id.api(scope.connection);
        if scope.confinement.is_some() {
            cluster.api.confine();
        }
        Self {
            scope,
            records: RecordStore::new(&cluster),
            observer: Observer::new(scope.connection, &cluster, purpose),
            cluster,
        }
    }

    pub async fn record(&self) -> Result<Option<Record>, Error> {
        self.records.read().await.map_err(Error::unreadable)
    }

    pub async fn stored(&self) -> Result<Record, Error> {
        self.record().await?.ok_or(Error::NoSuchCluster)
    }

    /// For a caller that has only the record to go by.
    pub async fn found(&self) -> Result<Found, Error> {
        let found = Box::pin(self.find(Lookup::default())).await;
        (found.map_err(Error::Unreadable)?).ok_or(Error::NoSuchCluster)
    }

    pub async fn find(&self, lookup: Lookup<'_>) -> Result<Option<Found>, CallError> {
        self.scope.check_namespace(self.cluster.api.namespace())?;
        let stored = match (self.records.read().await?, lookup.last_known) {
            (Some(record), _) => {
                self.scope.check_record(&record)?;
                Some(record)
            }
            (None, Some(spec)) => self.recover(spec).await?,
            (None, None) => None,
        };
        let survey =
            |known| takeover::survey(&self.cluster.api, &self.cluster.name, lookup.wanted, known);
        let surveyed = match &stored {
            // The new members must stay within reach when the original servers have all gone.
            Some(record) if record.awaits_handover() => match survey(Some(record)).await {
                Err(error) if !error.is_transient() => None,
                surveyed => surveyed?,
            },
            Some(record) if !record.is_recovered => None,
            _ if lookup.may_be_original => survey(None).await?,
            _ => None,
        };
        let (survey, original_logins) = surveyed.unzip();
        let original_logins = original_logins.unwrap_or_default();
        let record = match (stored, &survey) {
            (Some(record), Some(survey)) if survey.unreachable.is_none() || record.is_recovered => {
                survey.update(&record)
            }
            (Some(record), _) => record,
            (None, Some(survey)) => survey.record(),
            (None, None) => return Ok(None),
        };
        let (observed, access) = self.observer.observe(&record, &original_logins).await?;
        let mut snapshot = Snapshot {
            survey: survey.filter(|_| record.progress() == Some(Progress::Following)),
            observed,
            record,
        };
        if snapshot.record.is_recovered && snapshot.record.original.is_none() {
            snapshot.record = snapshot.existing().with_what_servers_know();
            // Its routes were taken for left over.
            if snapshot.record.announcing.is_some() {
                self.observer.forget_shared();
                let again = self.observer.observe(&snapshot.record, &original_logins);
                snapshot.observed = Box::pin(again).await?.0;
            }
        }
        let shards = snapshot.record.spec().shard_count();
        if lookup.wanted.is_some_and(|it| it.shard_count() != shards) {
            let sizes = self
                .observer
                .slot_sizes(&snapshot.observed, &access.links)
                .await;
            snapshot.observed.slot_sizes = Some(sizes);
        }
        Ok(Some(Found {
            snapshot,
            original_logins,
        }))
    }

    /// A record in place of one that has been deleted, unless no member is left either.
    async fn recover(&self, spec: &ClusterSpec) -> Result<Option<Record>, CallError> {
        let Some(found) = recovery::from_stateful_sets(&self.cluster).await? else {
            return Ok(None);
        };
        let wants_tls = spec.peer_listener().is_tls;
        let (mode, has_tls) = (found.mode, found.has_tls.unwrap_or(wants_tls));
        if (mode, has_tls) != (spec.mode, wants_tls) {
            return Err(CallError::MembersRunOtherwise { mode, has_tls });
        }
        let catalog = self.scope.catalog_for(spec).await?;
        let layout = Layout {
            survives: rediskube_placement::survives(spec, &found.seats),
            seats: found.seats,
            topology_key: found.topology_key,
        };
        let image = found.image.unwrap_or_else(|| spec.chosen_image());
        let arguments = Arguments {
            spec: spec.running(&image),
            image,
            memory_rule: found.memory_rule,
        };
        let terms = Terms::of(spec, &catalog).unwrap_or_default();
        let mut record = Record::new(arguments.clone(), terms, layout);
        if recovery::awaits_its_data(&self.cluster).await? {
            record.restoring = Some(Restoring::of_unknown_source());
        } else {
            (record.settled, record.is_recovered) = (Some(arguments), true);
        }
        Ok(Some(record))
    }
}

/// With what the nodes and the catalog say against the layout.
pub(super) async fn all_findings(
    scope: Scope<'_>,
    snapshot: &Snapshot,
) -> Result<Vec<Finding>, CallError> {
    let surroundings = surroundings(scope, snapshot).await?;
    Ok(findings_in(surroundings.as_ref(), snapshot))
}

/// `None` while the cluster has no seats to check.
pub(super) async fn surroundings(
    scope: Scope<'_>,
    snapshot: &Snapshot,
) -> Result<Option<(Inventory, Catalog)>, CallError> {
    if !snapshot.has_seats_to_check() {
        return Ok(None);
    }
    let spec = snapshot.record.spec();
    let (catalog, inventory) = tokio::join!(
        scope.catalog_for(spec),
        scope.inventory(Some(&spec.namespace))
    );
    Ok(Some((inventory?, catalog?)))
}

pub(super) fn findings_in(
    surroundings: Option<&(Inventory, Catalog)>,
    snapshot: &Snapshot,
) -> Vec<Finding> {
    let mut findings = snapshot.findings();
    if let Some((inventory, catalog)) = surroundings {
        findings.extend(snapshot.existing().seating_findings(inventory, catalog));
    }
    findings
}
