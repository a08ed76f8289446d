//! The Lease that keeps two applies apart, and tells `status` what the holder is doing.
//!
//! Expiry is judged by watching the Lease go unrenewed, never by comparing two machines' clocks.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use k8s_openapi::api::coordination::v1::{Lease as LeaseObject, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use rediskube_model::names::{self, CLUSTER_LABEL, MANAGED_BY_LABEL, MANAGER};
use tokio::time::sleep;

use super::{ClusterApi, Error, POLL};
use crate::api::Collection;
use crate::connection::{self, retried};
use crate::object::{annotation, uid_of};

const DURATION: Duration = Duration::from_secs(30);
const RENEW_EVERY: Duration = Duration::from_secs(1);
/// A holder stops well before anyone may take its place.
const GIVE_UP_AFTER: Duration = Duration::from_secs(20);
/// A backup changes nothing and ends by itself, so others wait for it and do not fail.
const BACKUP_PATIENCE: Duration = Duration::from_hours(1);
const BACKUP_PREFIX: &str = "a backup by ";
/// A repair stops for anyone who asks, at its next renewal.
const REPAIR_PATIENCE: Duration = Duration::from_mins(1);
const REPAIR_PREFIX: &str = "a repair by ";
const WANTED_ANNOTATION: &str = "rediskube.io/wanted-by";
const ACTIVITY_ANNOTATION: &str = "rediskube.io/activity";
const MAX_ACTIVITY_CHARACTERS: usize = 500;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holder {
    pub identity: String,
    pub since: String,
    pub renewed: String,
    pub activity: String,
}

impl Holder {
    fn of(lease: &LeaseObject) -> Self {
        let spec = lease.spec.clone().unwrap_or_default();
        let shown =
            |time: Option<MicroTime>| time.map_or(String::new(), |it| format!("{:.6}", it.0));
        Self {
            identity: spec.holder_identity.unwrap_or_default(),
            since: shown(spec.acquire_time),
            renewed: shown(spec.renew_time),
            activity: annotation(lease, ACTIVITY_ANNOTATION).to_owned(),
        }
    }
}

pub async fn holder(cluster: &ClusterApi) -> Result<Option<Holder>, connection::Error> {
    let leases = cluster.api.of::<LeaseObject>();
    let lease = leases.get(&names::record(&cluster.name)).await?;
    Ok(lease.as_ref().map(Holder::of))
}

/// One operation's claim on a cluster. Each has an identity of its own, also within one process.
#[derive(Clone)]
pub struct Lease {
    cluster: ClusterApi,
    identity: String,
    activity: Arc<Mutex<String>>,
    /// For any other holder.
    patience: Duration,
}

impl Lease {
    pub fn new(cluster: &ClusterApi) -> Self {
        Self {
            cluster: cluster.clone(),
            identity: new_identity(),
            activity: Arc::default(),
            patience: Duration::ZERO,
        }
    }

    pub fn for_backup(cluster: &ClusterApi, patience: Duration) -> Self {
        Self {
            identity: format!("{BACKUP_PREFIX}{}", new_identity()),
            patience,
            ..Self::new(cluster)
        }
    }

    pub fn for_repair(cluster: &ClusterApi) -> Self {
        Self {
            identity: format!("{REPAIR_PREFIX}{}", new_identity()),
            ..Self::new(cluster)
        }
    }

    /// What the holder is doing. The next renewal shows it.
    pub fn activity(&self) -> MutexGuard<'_, String> {
        self.activity.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) async fn is_held(&self) -> Result<bool, connection::Error> {
        Ok(self.read_own().await?.is_some())
    }

    /// Runs `work` while holding the Lease. It is dropped where it stands on `interrupt`, and if
    /// the Lease is lost.
    pub async fn hold<T>(
        &self,
        work: impl Future<Output = T>,
        interrupt: impl Future<Output = ()>,
        on_wait: impl FnOnce(&Holder),
    ) -> Result<T, Error> {
        let mut interrupt = std::pin::pin!(interrupt);
        let lease = tokio::select! {
            lease = self.acquire(on_wait) => lease?,
            () = &mut interrupt => return Err(Error::Interrupted),
        };
        let uid = uid_of(&lease).to_owned();
        // A task of its own, since the work may keep its thread busy for seconds. Dropping the set ends it.
        let mut renewing = tokio::task::JoinSet::new();
        renewing.spawn(self.clone().keep_renewing(lease));
        let outcome = tokio::select! {
            value = work => Ok(value),
            () = interrupt => Err(Error::Interrupted),
            Some(ended) = renewing.join_next() => match ended {
                Ok(Error::GaveWay) => Err(Error::GaveWay),
                Ok(error) => return Err(error),
                Err(error) => return Err(Error::LeaseNotRenewed(error.to_string())),
            }
        };
        drop(renewing);
        // One that cannot be released expires.
        let (leases, name) = (self.leases(), self.name());
        let release = retried(|| leases.delete(&name, Some(&uid)));
        let _ = tokio::time::timeout(GIVE_UP_AFTER, release).await;
        outcome
    }

    fn leases(&self) -> Collection<'_, LeaseObject> {
        self.cluster.api.of()
    }

    fn name(&self) -> String {
        names::record(&self.cluster.name)
    }

    /// The Lease as it is now, if it is ours.
    async fn read_own(&self) -> Result<Option<LeaseObject>, connection::Error> {
        let present = self.leases().get(&self.name()).await?;
        Ok(present.filter(|lease| Holder::of(lease).identity == self.identity))
    }

    async fn acquire(&self, on_wait: impl FnOnce(&Holder)) -> Result<LeaseObject, Error> {
        let (begun, mut on_wait) = (Instant::now(), Some(on_wait));
        let mut first_seen: Option<(Holder, Instant)> = None;
        loop {
            let present = self.leases().get(&self.name()).await?;
            if let Some(lease) = &present {
                let holder = Holder::of(lease);
                let must_give_way =
                    holder.identity.starts_with(REPAIR_PREFIX) && self.outranks_repairs();
                if must_give_way {
                    self.ask_for(lease).await?;
                }
                let (seen, since) =
                    first_seen.get_or_insert_with(|| (holder.clone(), Instant::now()));
                if holder.renewed != seen.renewed {
                    let is_backup = holder.identity.starts_with(BACKUP_PREFIX);
                    let patience = if is_backup {
                        BACKUP_PATIENCE
                    } else if must_give_way {
                        REPAIR_PATIENCE
                    } else {
                        self.patience
                    };
                    if begun.elapsed() >= patience {
                        return Err(Error::LeaseIsHeld {
                            lease: self.name(),
                            holder: Box::new(holder),
                        });
                    }
                    on_wait.take().into_iter().for_each(|tell| tell(&holder));
                    (*seen, *since) = (holder, Instant::now());
                }
                if since.elapsed() < DURATION {
                    sleep(POLL).await;
                    continue;
                }
            }
            match self.take(present.as_ref()).await? {
                Some(lease) => return Ok(lease),
                None => sleep(POLL).await,
            }
        }
    }

    fn outranks_repairs(&self) -> bool {
        ![BACKUP_PREFIX, REPAIR_PREFIX]
            .iter()
            .any(|it| self.identity.starts_with(it))
    }

    async fn ask_for(&self, held: &LeaseObject) -> Result<(), connection::Error> {
        if !annotation(held, WANTED_ANNOTATION).is_empty() {
            return Ok(());
        }
        let mut asked = held.clone();
        (asked.annotations_mut()).insert(WANTED_ANNOTATION.into(), self.identity.clone());
        match self.leases().replace(&self.name(), &asked).await {
            // It has been renewed or released meanwhile, which the next look shows.
            Err(error) if error.is_transient() || error.is_not_found() => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    /// `None` when someone else was quicker.
    async fn take(
        &self,
        expired: Option<&LeaseObject>,
    ) -> Result<Option<LeaseObject>, connection::Error> {
        let labels = [
            (MANAGED_BY_LABEL, MANAGER),
            (CLUSTER_LABEL, &self.cluster.name),
        ];
        let ours = LeaseObject {
            metadata: ObjectMeta {
                name: Some(self.name()),
                labels: Some(labels.map(|(key, value)| (key.into(), value.into())).into()),
                resource_version: expired.and_then(LeaseObject::resource_version),
                ..ObjectMeta::default()
            },
            spec: Some(LeaseSpec {
                holder_identity: Some(self.identity.clone()),
                lease_duration_seconds: Some(DURATION.as_secs() as i32),
                acquire_time: Some(now()),
                renew_time: Some(now()),
                ..LeaseSpec::default()
            }),
        };
        retried(|| async {
            let written = match expired {
                Some(_) => self.leases().replace(&self.name(), &ours).await,
                None => self.leases().create(&ours).await,
            };
            match written {
                // It may be with an earlier attempt of ours, whose reply was lost.
                Err(error) if error.is_conflict() => self.read_own().await,
                written => written.map(Some),
            }
        })
        .await
    }

    async fn keep_renewing(self, mut lease: LeaseObject) -> Error {
        let mut deadline = tokio::time::Instant::now() + GIVE_UP_AFTER;
        let mut cause = "no answer".to_owned();
        loop {
            sleep(RENEW_EVERY).await;
            let sent = tokio::time::Instant::now();
            match tokio::time::timeout_at(deadline, self.renew(&mut lease)).await {
                Ok(Ok(())) => deadline = sent + GIVE_UP_AFTER,
                Ok(Err(error)) if error.is_transient() && sent < deadline => {
                    cause = error.to_string()
                }
                Ok(Err(Error::Api(error))) => return Error::LeaseNotRenewed(error.to_string()),
                Ok(Err(error)) => return error,
                Err(_) => return Error::LeaseNotRenewed(cause),
            }
        }
    }

    async fn renew(&self, lease: &mut LeaseObject) -> Result<(), Error> {
        lease.spec.get_or_insert_default().renew_time = Some(now());
        let activity = self
            .activity()
            .chars()
            .take(MAX_ACTIVITY_CHARACTERS)
            .collect();
        lease
            .annotations_mut()
            .insert(ACTIVITY_ANNOTATION.into(), activity);
        match self.leases().replace(&self.name(), lease).await {
            Ok(renewed) => *lease = renewed,
            Err(error) if error.is_conflict() => {
                *lease = self.read_own().await?.ok_or(Error::LeaseWasTaken)?;
                if !annotation(lease, WANTED_ANNOTATION).is_empty() {
                    return Err(Error::GaveWay);
                }
                return Err(error.into());
            }
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }
}

fn now() -> MicroTime {
    MicroTime(Timestamp::now())
}

fn new_identity() -> String {
    let variable = |names: [&str; 2]| names.into_iter().find_map(|name| std::env::var(name).ok());
    let user = variable(["USER", "USERNAME"]).unwrap_or_else(|| "someone".into());
    let host = variable(["HOSTNAME", "COMPUTERNAME"])
        .or_else(|| std::fs::read_to_string("/etc/hostname").ok());
    let host = host.as_deref().map_or("an unnamed host", str::trim);
    format!(
        "{user} on {host}, process {} ({:08x})",
        std::process::id(),
        rand::random::<u32>()
    )
}
