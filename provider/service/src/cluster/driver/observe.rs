//! One observation of a cluster's objects and servers. It changes nothing.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use rediskube_kubernetes::api::unless_forbidden;
use rediskube_kubernetes::cluster::locations::NodeCache;
use rediskube_kubernetes::cluster::objects::{Group, Objects, SharedObjects, Workloads};
use rediskube_kubernetes::cluster::{ClusterApi, runs};
use rediskube_kubernetes::connection::Connection;
use rediskube_kubernetes::object::{is_running, name_of, uid_of};
use rediskube_kubernetes::render::{self, SERVER_CONTAINER};
use rediskube_model::acl;
use rediskube_model::cluster::Mode;
use rediskube_model::layout::{MemberId, MemberKind, Seat};
use rediskube_model::observed::{MemberState, Observed, Presence, Runs};
use rediskube_model::record::Record;
use rediskube_model::sizes::SlotSizes;
use rediskube_model::takeover::OriginalMember;
use rediskube_redis::{self as redis, Link, Sentinel};
use rediskube_takeover::observe::{OriginalObjects, unify_hosts};
use rediskube_takeover::{self as takeover, steps::misdirected_services};

use super::certificate_wait::CertificateWait;
use super::links::{Links, Pool, Purpose};
use super::slot_sizes::SlotSizeCache;
use super::syncs::SyncCounter;
use super::{CallError, Logins, lock};

/// While the loop only waits, it spares the API server the objects that nobody but us writes.
const SHARED_FRESH_FOR: Duration = Duration::from_secs(3);
const CERTIFICATE_POLL: Duration = Duration::from_secs(3);
const PARALLEL_MEMBERS: usize = 64;

/// What it keeps between observations only saves work, or counts over time. No step reads it.
pub struct Observer {
    pub cluster: ClusterApi,
    purpose: Purpose,
    pool: Pool,
    nodes: NodeCache,
    shared: Mutex<Option<Arc<Shared>>>,
    slot_sizes: SlotSizeCache,
    syncs: SyncCounter,
    certificate_wait: Mutex<CertificateWait>,
}

/// What the steps need of an observation, and `Observed` must not hold.
pub struct Access {
    pub links: Links,
    pub logins: Logins,
    pub purpose: Purpose,
}

struct Shared {
    read_at: Instant,
    objects: SharedObjects,
    logins: Logins,
    /// The kept Services that do not lead to our pods.
    misdirected: Vec<String>,
    is_schedule_closed: bool,
    backups: Option<Runs>,
}

/// All that is known before the servers are asked.
struct Known<'a> {
    record: &'a Record,
    objects: Objects<'a>,
    logins: &'a Logins,
    original: &'a OriginalObjects,
    original_logins: &'a takeover::Logins,
}

impl Observer {
    pub fn new(connection: &Connection, cluster: &ClusterApi, purpose: Purpose) -> Self {
        Self {
            cluster: cluster.clone(),
            purpose,
            pool: Pool::default(),
            nodes: NodeCache::new(connection),
            shared: Mutex::default(),
            slot_sizes: SlotSizeCache::default(),
            syncs: SyncCounter::default(),
            certificate_wait: Mutex::default(),
        }
    }

    /// Waits while the servers take up a changed TLS Secret.
    pub async fn observe(
        &self,
        record: &Record,
        original_logins: &takeover::Logins,
    ) -> Result<(Observed, Access), CallError> {
        loop {
            let (observed, access) = Box::pin(self.observe_once(record, original_logins)).await?;
            let trust = access.logins.trust.as_ref();
            let is_new = trust.is_some_and(|trust| trust.is_new(SystemTime::now()));
            if !(is_new && lock(&self.certificate_wait).goes_on(&observed.members)) {
                return Ok((observed, access));
            }
            tracing::info!("waiting for the servers to take up the changed TLS Secret");
            tokio::time::sleep(CERTIFICATE_POLL).await;
        }
    }

    /// Only what the servers say of themselves. It lists nothing, so that a backup needs few rights.
    pub async fn observe_servers(&self, record: &Record) -> Result<(Observed, Access), CallError> {
        let logins = Logins::read_own(&self.cluster, record.spec()).await?;
        self.pool.use_port(record.spec().peer_listener().port);
        let ours = record.seats().map(|seat| seat.member);
        let ours = ours.filter(|it| !it.is_original() && it.kind() != MemberKind::Proxy);
        let asks = Vec::from_iter(ours.map(|member| {
            let (logins, pod) = (&logins, member.pod_name(&self.cluster.name));
            async move {
                let state = MemberState {
                    presence: self.ask(record, logins, member, (&pod, "")).await,
                    ..MemberState::default()
                };
                (member, state)
            }
        }));
        let members = futures::stream::iter(asks).buffer_unordered(PARALLEL_MEMBERS);
        let observed = Observed {
            members: members.collect().await,
            ..Observed::default()
        };
        let access = Access {
            links: self.pool.links(&self.cluster.name, &observed),
            logins,
            purpose: self.purpose,
        };
        Ok((observed, access))
    }

    /// Before any write.
    pub fn forget_shared(&self) {
        *lock(&self.shared) = None;
    }

    pub async fn slot_sizes(&self, observed: &Observed, links: &Links) -> Arc<SlotSizes> {
        self.slot_sizes.measure(observed, links).await
    }

    async fn observe_once(
        &self,
        record: &Record,
        original_logins: &takeover::Logins,
    ) -> Result<(Observed, Access), CallError> {
        let cluster = &self.cluster;
        self.pool.use_port(record.spec().peer_listener().port);
        let (workloads, shared, original) = tokio::join!(
            Workloads::read(cluster),
            self.read_shared(record, original_logins),
            OriginalObjects::read(&cluster.api, record)
        );
        let (workloads, shared, original) = (&workloads?, shared?, &original?);
        let pods: Vec<&Pod> = workloads.pods().chain(original.pods.values()).collect();
        let (events, locations) = &tokio::try_join!(
            workloads.read_events(cluster, record),
            self.nodes.locate(&pods, &record.layout.topology_key)
        )?;
        self.pool.keep(&pods.into_iter().map(uid_of).collect());
        let (objects, logins) = (
            Objects {
                workloads,
                shared: &shared.objects,
                events,
                locations,
            },
            &shared.logins,
        );
        let known = &Known {
            record,
            objects,
            logins,
            original,
            original_logins,
        };
        let members: Vec<_> = (record.seats())
            .map(|seat| async move { (seat.member, self.member(known, seat).await) })
            .collect();
        let mut members = futures::stream::iter(members)
            .buffer_unordered(PARALLEL_MEMBERS)
            .collect()
            .await;
        unify_hosts(record, original, &mut members);

        let misdirected = (shared.misdirected.iter())
            .map(|name| format!("Service {name} does not select the new members"));
        let changes = shared.objects.changes(record);
        let mut observed = Observed {
            members,
            shared_drift: (changes.lines(Group::Core).into_iter())
                .chain(misdirected)
                .collect(),
            schedule_drift: changes.lines(Group::Schedule),
            route_drift: changes.lines(Group::Routes),
            routes: shared.objects.routes(record),
            has_earlier_proxy: workloads.has_earlier_proxy(record),
            backups: shared.backups.clone(),
            is_schedule_closed: shared.is_schedule_closed,
            logins: logins.secrets.state.clone(),
            users_revision: acl::revision_of(&logins.secrets.users)
                .unwrap_or_default()
                .to_owned(),
            members_revision: render::members_revision(record),
            ..Observed::default()
        };
        let links = self.pool.links(&cluster.name, &observed);
        if record.rebalance.is_some() || !record.moving.is_empty() {
            observed.slot_sizes = Some(self.slot_sizes(&observed, &links).await);
        }
        observed.sync_attempts = self.syncs.attempts(&observed, &links).await;
        Ok((
            observed,
            Access {
                links,
                logins: logins.clone(),
                purpose: self.purpose,
            },
        ))
    }

    async fn read_shared(
        &self,
        record: &Record,
        original_logins: &takeover::Logins,
    ) -> Result<Arc<Shared>, CallError> {
        let known = lock(&self.shared).clone();
        if let Some(shared) = known.filter(|it| it.read_at.elapsed() < SHARED_FRESH_FOR) {
            return Ok(shared);
        }
        let (objects, logins, misdirected, backups) = tokio::join!(
            SharedObjects::read_open(&self.cluster, record),
            Logins::read(
                &self.cluster,
                record.spec(),
                original_logins.inheritance.as_ref()
            ),
            misdirected_services(&self.cluster.api, record),
            Box::pin(runs::read(&self.cluster, record))
        );
        let (objects, backups) = (objects?, unless_forbidden(backups)?);
        let shared = Arc::new(Shared {
            read_at: Instant::now(),
            is_schedule_closed: record.may_have_cron_job()
                && !(objects.has_read_schedule() && backups.is_some()),
            objects,
            logins: logins?,
            misdirected: misdirected?.into_iter().map(|it| it.name).collect(),
            backups: backups.flatten(),
        });
        *lock(&self.shared) = (self.purpose == Purpose::Apply).then(|| shared.clone());
        Ok(shared)
    }

    async fn member(&self, known: &Known<'_>, seat: &Seat) -> MemberState {
        let Known {
            record,
            objects,
            logins,
            ..
        } = known;
        if let Some(original) = record.original_member(seat.member) {
            return self.original_member(known, seat.member, original).await;
        }
        let is_up = |pod: &&Pod| {
            is_running(pod, SERVER_CONTAINER) && objects.locations.of(pod).down_node.is_none()
        };
        let presence = match objects.workloads.pod(seat.member).filter(is_up) {
            Some(pod) => {
                self.ask(record, logins, seat.member, (name_of(pod), uid_of(pod)))
                    .await
            }
            None => Presence::Absent,
        };
        let mut state = objects.member(record, seat, presence);
        let error = state.pod_error.iter_mut().map(|it| &mut it.message);
        for quoted in error.chain(&mut state.latest_event) {
            *quoted = logins.secrets.redact(quoted);
        }
        state
    }

    async fn ask(
        &self,
        record: &Record,
        logins: &Logins,
        member: MemberId,
        (pod, uid): (&str, &str),
    ) -> Presence {
        let spec = record.spec();
        let name = self.purpose.client_name();
        let connect = logins.open(&self.cluster, spec, (member, pod), name);
        let wanted = &logins.wanted(spec, member, true);
        let inspect = |link: Link| async move {
            match member {
                MemberId::Sentinel(_) => {
                    let master_name = spec.master_name();
                    Sentinel { link, master_name }
                        .inspect(wanted.as_ref())
                        .await
                }
                _ => redis::inspect(&link, spec.mode, wanted.as_ref()).await,
            }
        };
        self.pool.ask((uid, member), connect, inspect).await
    }

    async fn original_member(
        &self,
        known: &Known<'_>,
        member: MemberId,
        original: &OriginalMember,
    ) -> MemberState {
        let (record, pod) = (known.record, known.original.pods.get(&member));
        let location = pod
            .map(|pod| known.objects.locations.of(pod))
            .unwrap_or_default();
        // Outside cluster mode, one that restarted as a primary must not be taken for the shard's.
        let matters = record.awaits_handover() || record.spec().mode == Mode::Cluster;
        let presence = match pod {
            Some(pod)
                if matters
                    && location.down_node.is_none()
                    && is_running(pod, &original.container) =>
            {
                let (api, name) = (&self.cluster.api, self.purpose.client_name());
                let connect = takeover::observe::connect(
                    api,
                    record,
                    (original, pod),
                    known.original_logins,
                    name,
                );
                let login = known.logins.replication(member, true);
                let inspect =
                    |link| takeover::observe::inspect(record, member, link, login.as_ref());
                self.pool.ask((uid_of(pod), member), connect, inspect).await
            }
            _ => Presence::Absent,
        };
        known.original.member(member, original, location, presence)
    }
}
