//! The Lease that keeps two applies apart, and tells `status` what the holder is doing.
//!
//! Expiry is judged by watching the Lease go unrenewed, never by comparing two machines' clocks.

use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use rediskube_engine::Fault;
use rediskube_model::names::{self, CLUSTER_LABEL, MANAGED_BY_LABEL, MANAGER};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{Deployment, PAUSE};
use crate::api::{Api, Kind, name_of, text};
use crate::connection::{Error, retried};

const DURATION: Duration = Duration::from_secs(30);
const RENEW_EVERY: Duration = Duration::from_secs(1);
/// A holder stops well before anyone may take its place.
const GIVE_UP_AFTER: Duration = Duration::from_secs(20);
const ACTIVITY_ANNOTATION: &str = "rediskube.io/activity";

static IDENTITY: LazyLock<String> = LazyLock::new(|| {
    let variable = |names: [&str; 2]| names.into_iter().find_map(|name| std::env::var(name).ok());
    let user = variable(["USER", "USERNAME"]).unwrap_or_else(|| "someone".into());
    let host = variable(["HOSTNAME", "COMPUTERNAME"])
        .or_else(|| std::fs::read_to_string("/etc/hostname").ok());
    let host = host.as_deref().map_or("an unnamed host", str::trim);
    format!(
        "{user} on {host}, process {} ({:04x})",
        std::process::id(),
        rand::random::<u16>()
    )
});

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holder {
    pub identity: String,
    pub since: String,
    pub renewed: String,
    pub activity: String,
}

impl Holder {
    fn of(lease: &Value) -> Self {
        let field = |name: &str| text(&lease["spec"][name]).to_owned();
        let activity = text(&lease["metadata"]["annotations"][ACTIVITY_ANNOTATION]).to_owned();
        Self {
            identity: field("holderIdentity"),
            since: field("acquireTime"),
            renewed: field("renewTime"),
            activity,
        }
    }
}

fn now() -> String {
    format!("{:.6}", Timestamp::now())
}

impl Deployment {
    pub async fn holder(&self) -> Result<Option<Holder>, Fault> {
        Ok(self
            .api
            .get(Kind::LEASE, &names::record(&self.name))
            .await?
            .as_ref()
            .map(Holder::of))
    }

    pub(super) async fn still_holds_lease(&self) -> Result<bool, Fault> {
        Ok(self
            .holder()
            .await?
            .is_some_and(|holder| holder.identity == *IDENTITY))
    }

    /// Runs `work` while holding the Lease. It is dropped where it stands on `interrupt`, and if
    /// the Lease is lost.
    pub async fn exclusively<T>(
        &self,
        work: impl Future<Output = T>,
        interrupt: impl Future<Output = ()>,
    ) -> Result<T, Fault> {
        let mut interrupt = std::pin::pin!(interrupt);
        let interrupted = || Fault::Final("interrupted".into());
        let lease = tokio::select! {
            lease = self.acquire() => lease?,
            () = &mut interrupt => return Err(interrupted()),
        };
        let uid = text(&lease["metadata"]["uid"]).to_owned();
        {
            let mut memory = self.memory();
            memory.is_applying = true;
            memory.links.clear();
        }
        let renewer = Renewer {
            api: self.api.clone(),
            activity: self.activity.clone(),
        };
        // Dropping the set ends the task.
        let mut renewing = tokio::task::JoinSet::new();
        renewing.spawn(renewer.keep_renewing(lease));
        let outcome = tokio::select! {
            value = work => Ok(value),
            () = interrupt => Err(interrupted()),
            Some(ended) = renewing.join_next() => return Err(ended.unwrap_or_else(|error| Fault::Final(error.to_string()))),
        };
        drop(renewing);
        self.memory().is_applying = false;
        // One that cannot be released expires.
        let name = names::record(&self.name);
        let release = retried(|| self.api.delete(Kind::LEASE, &name, Some(&uid)));
        let _ = tokio::time::timeout(GIVE_UP_AFTER, release).await;
        outcome
    }

    async fn acquire(&self) -> Result<Value, Fault> {
        let name = names::record(&self.name);
        let mut first_seen: Option<(Holder, Instant)> = None;
        loop {
            let present = self.api.get(Kind::LEASE, &name).await?;
            if let Some(holder) = present.as_ref().map(Holder::of) {
                let (seen, since) =
                    first_seen.get_or_insert_with(|| (holder.clone(), Instant::now()));
                if holder.renewed != seen.renewed {
                    return Err(Fault::Final(format!(
                        "another apply is changing it: {} has held Lease {name} since {}, and is at \"{}\"",
                        holder.identity, holder.since, holder.activity
                    )));
                }
                if since.elapsed() < DURATION {
                    sleep(PAUSE).await;
                    continue;
                }
            }
            match self.take_lease(present.as_ref()).await? {
                Some(lease) => return Ok(lease),
                None => sleep(PAUSE).await,
            }
        }
    }

    /// `None` when someone else was quicker.
    async fn take_lease(&self, expired: Option<&Value>) -> Result<Option<Value>, Error> {
        let name = names::record(&self.name);
        let ours = json!({
            "apiVersion": Kind::LEASE.api_version,
            "kind": Kind::LEASE.name,
            "metadata": {
                "name": name,
                "labels": {MANAGED_BY_LABEL: MANAGER, CLUSTER_LABEL: self.name},
                "resourceVersion": expired.map(|lease| &lease["metadata"]["resourceVersion"]),
            },
            "spec": {"holderIdentity": *IDENTITY, "leaseDurationSeconds": DURATION.as_secs(), "acquireTime": now(), "renewTime": now()},
        });
        retried(|| async {
            let written = match expired {
                Some(_) => self.api.replace(Kind::LEASE, &ours).await,
                None => self.api.create(Kind::LEASE, &ours).await,
            };
            match written {
                // It may be with an earlier attempt of ours, whose reply was lost.
                Err(error) if error.is_conflict() => {
                    let present = self.api.get(Kind::LEASE, &name).await?;
                    Ok(present.filter(|lease| Holder::of(lease) == Holder::of(&ours)))
                }
                written => written.map(Some),
            }
        })
        .await
    }
}

/// Runs as a task of its own, since the work may keep its thread busy for seconds.
struct Renewer {
    api: Api,
    activity: Arc<Mutex<String>>,
}

impl Renewer {
    async fn keep_renewing(self, mut lease: Value) -> Fault {
        let mut deadline = tokio::time::Instant::now() + GIVE_UP_AFTER;
        let mut cause = "no answer".to_owned();
        loop {
            sleep(RENEW_EVERY).await;
            let sent = tokio::time::Instant::now();
            match tokio::time::timeout_at(deadline, self.renew(&mut lease)).await {
                Ok(Ok(())) => deadline = sent + GIVE_UP_AFTER,
                Ok(Err(Fault::Passing(error))) if sent < deadline => cause = error,
                Ok(Err(fault)) => return Fault::Final(format!("cannot keep its Lease: {fault}")),
                Err(_) => return Fault::Final(format!("cannot keep its Lease: {cause}")),
            }
        }
    }

    async fn renew(&self, lease: &mut Value) -> Result<(), Fault> {
        lease["spec"]["renewTime"] = now().into();
        lease["metadata"]["annotations"][ACTIVITY_ANNOTATION] = self
            .activity
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .chars()
            .take(500)
            .collect::<String>()
            .into();
        match self.api.replace(Kind::LEASE, lease).await {
            Ok(renewed) => *lease = renewed,
            Err(error) if error.is_conflict() => {
                match self.api.get(Kind::LEASE, name_of(lease)).await? {
                    Some(current) if Holder::of(&current).identity == *IDENTITY => {
                        *lease = current;
                        return Err(error.into());
                    }
                    _ => return Err(Fault::Final("another apply has taken it".into())),
                }
            }
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }
}
