//! The Lease that picks the leader.
//!
//! Every write names the version that was read, so only one of two rivals succeeds. Expiry is judged
//! by watching the Lease go unrenewed, never by comparing two machines' clocks.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{Api, PostParams};
use rediskube_kubernetes::connection::{Connection, Error};
use tokio::time::{sleep, timeout, timeout_at};

use super::endpoints::Health;
use super::install::{NAME, NAMESPACE};
use super::term::Term;

const DURATION_SECONDS: u16 = 15;
/// A leader stops well before anyone may take its place.
const TERM: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(2);
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// It leaves time for a second attempt within a term.
const ATTEMPT: Duration = Duration::from_secs(5);
const COMPLAIN_EVERY: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    CannotConnect(Error),
    #[error(
        "the namespace {namespace}, which is to hold the leader's Lease, does not exist. Create it, \
         or give every controller of this Kubernetes cluster the same --lease-namespace"
    )]
    NoNamespace { namespace: String },
    #[error("no longer the leader, since the Lease was taken away")]
    Deposed,
    #[error("no longer the leader, since the Lease was not renewed for {TERM:?}: {cause}")]
    NotRenewed { cause: String },
}

pub struct Candidate<'a> {
    connection: &'a Connection,
    namespace: &'a str,
    identity: String,
    term: &'a Term,
    health: &'a Health,
    sightings: Sightings,
}

impl<'a> Candidate<'a> {
    pub fn new(
        connection: &'a Connection,
        namespace: &'a str,
        term: &'a Term,
        health: &'a Health,
    ) -> Self {
        // In a pod, that is the pod's name. A container that restarts is another candidate.
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "unnamed".into());
        Self {
            connection,
            namespace,
            identity: format!("{host}_{:08x}", rand::random::<u32>()),
            term,
            health,
            sightings: Sightings::default(),
        }
    }

    /// Stands by until the term has begun.
    pub async fn campaign(&mut self) -> Result<(), Failure> {
        let (mut leader, mut complained) = (None, None::<Instant>);
        let lease = format!("the Lease {}/{NAME}", self.namespace);
        loop {
            self.health.beat();
            match attempt(self.try_to_take()).await {
                Ok(None) => break,
                Ok(Some(holder)) => {
                    self.health.set_ready(true);
                    if leader.as_ref() != Some(&holder) {
                        tracing::info!("standing by, while {holder:?} holds {lease}");
                    }
                    (leader, complained) = (Some(holder), None);
                }
                // A rival was quicker.
                Err(error) if error.is_conflict() => {}
                Err(error @ Error::Settings(_)) if leader.is_none() => {
                    return Err(Failure::CannotConnect(error));
                }
                Err(error) if error.is_not_found() && leader.is_none() => {
                    self.create_namespace().await?;
                }
                Err(error) if complained.is_none_or(|it| it.elapsed() >= COMPLAIN_EVERY) => {
                    tracing::warn!("cannot use {lease}, and does nothing until it can: {error}");
                    complained = Some(Instant::now());
                }
                Err(_) => {}
            }
            sleep(LOOK_EVERY).await;
        }
        self.health.set_ready(true);
        tracing::info!("leading as {}, with {lease}", self.identity);
        Ok(())
    }

    /// Renews the Lease, and returns only when the term is over.
    pub async fn hold(&self) -> Failure {
        let mut cause = "the process stood still, or got no answer".to_owned();
        while let Some(end) = self.term.ends_at() {
            self.health.beat();
            let renewal = async {
                sleep(RENEW_EVERY).await;
                attempt(self.term.confine(self.renew())).await
            };
            match timeout_at(end.into(), renewal).await {
                Ok(Ok(false)) => {
                    self.term.end();
                    return Failure::Deposed;
                }
                Ok(Err(error)) => {
                    tracing::warn!("cannot renew the leader's Lease: {error}");
                    cause = error.to_string();
                }
                Ok(Ok(true)) | Err(_) => {}
            }
        }
        Failure::NotRenewed { cause }
    }

    /// Lets a standby take over at its next look. A Lease that cannot be released expires.
    pub async fn resign(&self) {
        self.term.end();
        let release = async {
            while let Some(mut lease) = self.read().await?.filter(|it| self.is_ours(it)) {
                lease.spec.get_or_insert_default().holder_identity = None;
                match self.write(&lease).await {
                    // A renewal that was cut off has arrived after all.
                    Err(error) if error.is_conflict() => {}
                    outcome => return outcome,
                }
            }
            Ok(())
        };
        if let Err(error) = attempt(release).await {
            tracing::warn!("cannot release the leader's Lease: {error}");
        }
    }

    /// Returns who leads, if another does.
    async fn try_to_take(&mut self) -> Result<Option<String>, Error> {
        let lease = self.read().await?;
        let claim = lease.as_ref().map(|it| it.spec.clone().unwrap_or_default());
        let rival = self.sightings.rival(claim, Instant::now());
        // The reply to an earlier attempt may have been lost.
        if rival.is_some_and(|it| it != self.identity) {
            return Ok(rival.map(Into::into));
        }
        self.claim(lease).await.map(|()| None)
    }

    /// Whether the Lease was still ours. One that has been deleted is.
    async fn renew(&self) -> Result<bool, Error> {
        match self.read().await? {
            Some(lease) if !self.is_ours(&lease) => Ok(false),
            lease => self.claim(lease).await.map(|()| true),
        }
    }

    async fn claim(&self, lease: Option<Lease>) -> Result<(), Error> {
        let mut lease = lease.unwrap_or_default();
        let (is_renewal, now) = (self.is_ours(&lease), MicroTime(Timestamp::now()));
        lease.metadata.name = Some(NAME.into());
        let spec = lease.spec.get_or_insert_default();
        if !is_renewal {
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time = Some(now.clone());
            spec.lease_transitions =
                Some((spec.lease_transitions).map_or(0, |it| it.saturating_add(1)));
        }
        spec.lease_duration_seconds = Some(DURATION_SECONDS.into());
        spec.renew_time = Some(now);
        let sent = Instant::now();
        self.write(&lease).await?;
        self.term.extend(sent + TERM);
        Ok(())
    }

    /// For someone who has applied only the definitions. To fall back on another namespace would
    /// give two leaders as soon as the controller is installed in its own.
    async fn create_namespace(&self) -> Result<(), Failure> {
        let missing = Failure::NoNamespace {
            namespace: self.namespace.into(),
        };
        if self.namespace != NAMESPACE {
            return Err(missing);
        }
        let mut namespace = Namespace::default();
        namespace.metadata.name = Some(NAMESPACE.into());
        let namespaces = Api::<Namespace>::all(self.connection.client());
        let create = async {
            Ok(namespaces
                .create(&PostParams::default(), &namespace)
                .await?)
        };
        match attempt(create).await {
            Ok(_) => tracing::info!("created the namespace {NAMESPACE}, for the leader's Lease"),
            Err(error) if error.is_worth_waiting_for() => {
                tracing::warn!("cannot create the namespace {NAMESPACE}: {error}");
            }
            Err(_) => return Err(missing),
        }
        Ok(())
    }

    fn is_ours(&self, lease: &Lease) -> bool {
        lease.spec.as_ref().and_then(holder) == Some(&self.identity)
    }

    fn leases(&self) -> Api<Lease> {
        Api::namespaced(self.connection.client(), self.namespace)
    }

    async fn read(&self) -> Result<Option<Lease>, Error> {
        Ok(self.leases().get_opt(NAME).await?)
    }

    async fn write(&self, lease: &Lease) -> Result<(), Error> {
        let (leases, params) = (self.leases(), PostParams::default());
        match lease.metadata.resource_version {
            Some(_) => leases.replace(NAME, &params, lease).await?,
            None => leases.create(&params, lease).await?,
        };
        Ok(())
    }
}

async fn attempt<T>(calls: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let silent = |_| Error::Other(format!("the API server gave no answer in {ATTEMPT:?}"));
    timeout(ATTEMPT, Box::pin(calls)).await.map_err(silent)?
}

fn holder(claim: &LeaseSpec) -> Option<&str> {
    claim.holder_identity.as_deref().filter(|it| !it.is_empty())
}

/// What a standby has seen of the Lease.
#[derive(Default)]
struct Sightings {
    last: Option<LeaseSpec>,
    is_missing: bool,
    unchanged_since: Option<Instant>,
}

impl Sightings {
    /// Who may still be leading. To delete the Lease does not end its holder's term.
    fn rival(&mut self, claim: Option<LeaseSpec>, now: Instant) -> Option<&str> {
        let was_missing = std::mem::replace(&mut self.is_missing, claim.is_none());
        if was_missing != self.is_missing || (claim.is_some() && claim != self.last) {
            self.unchanged_since = Some(now);
        }
        self.last = claim.or(self.last.take());
        let last = self.last.as_ref()?;
        let seconds = (last.lease_duration_seconds).and_then(|it| u64::try_from(it).ok());
        let duration = Duration::from_secs(seconds.unwrap_or(DURATION_SECONDS.into()));
        let unchanged_for = now.saturating_duration_since(self.unchanged_since?);
        holder(last).filter(|_| unchanged_for < duration)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn held(by: &str, renewed: i64) -> LeaseSpec {
        LeaseSpec {
            holder_identity: Some(by.into()),
            lease_duration_seconds: Some(15),
            renew_time: Some(MicroTime(Timestamp::from_second(renewed).unwrap())),
            ..LeaseSpec::default()
        }
    }

    /// Each look is at a second, sees a Lease or none, and expects a rival or none.
    #[track_caller]
    fn check(looks: &[(u64, Option<LeaseSpec>, Option<&str>)]) {
        let (start, mut sightings) = (Instant::now(), Sightings::default());
        for (second, claim, expected) in looks {
            let now = start + Duration::from_secs(*second);
            assert_eq!(sightings.rival(claim.clone(), now), *expected, "{second}");
        }
    }

    #[test]
    fn a_lease_expires_by_going_unrenewed_whatever_its_holders_clock_says() {
        for clock in [0, 9_000_000_000] {
            check(&[
                (0, Some(held("a", clock)), Some("a")),
                (14, Some(held("a", clock + 2)), Some("a")),
                (28, Some(held("a", clock + 2)), Some("a")),
                (29, Some(held("a", clock + 2)), None),
            ]);
        }
    }

    #[test]
    fn a_lease_that_is_new_or_released_is_free_at_once() {
        check(&[(0, None, None)]);
        check(&[
            (0, Some(held("a", 0)), Some("a")),
            (1, Some(held("", 0)), None),
        ]);
    }

    #[test]
    fn a_deleted_lease_is_waited_out() {
        check(&[
            (0, Some(held("a", 0)), Some("a")),
            (60, None, Some("a")),
            (74, None, Some("a")),
            (75, None, None),
        ]);
    }
}
