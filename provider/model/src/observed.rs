//! What one look at Kubernetes and at the servers shows. It holds no secret.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::config::Config;
use crate::layout::MemberId;
use crate::resize::Sizing;
use crate::sizes::SlotSizes;
use crate::slots::Slots;
use crate::version::Version;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Observed {
    /// One entry for each member in the record.
    pub members: BTreeMap<MemberId, MemberState>,
    /// How the objects that all members share differ from the spec.
    pub shared_drift: Vec<String>,
    /// The same for the CronJob and its rights.
    pub schedule_drift: Vec<String>,
    /// Our role may not read those, so nothing is known of them.
    pub is_schedule_closed: bool,
    /// The same for the Services and routes of `external`.
    pub route_drift: Vec<String>,
    /// Those that exist, by the member that they lead to. `None` is the whole cluster.
    pub routes: BTreeMap<Option<MemberId>, Route>,
    /// Some proxy's pod has no port for reads.
    pub has_earlier_proxy: bool,
    /// Set while it has the CronJob that its schedule asks for.
    pub backups: Option<Runs>,
    pub logins: Logins,
    /// Names the set of users that every server should have.
    pub users_revision: String,
    /// Names the list of members that every pod's scripts should have.
    pub members_revision: String,
    /// Measured only when slots are to move.
    pub slot_sizes: Option<Arc<SlotSizes>>,
    /// For each replica that is out of sync, the full syncs that have begun while we watched it.
    pub sync_attempts: BTreeMap<MemberId, u64>,
}

/// A Service for outside clients, or a TLSRoute.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Route {
    /// Why it leads nowhere yet.
    pub trouble: Option<String>,
    /// The gateway has answered, and the answer is no.
    pub is_refused: bool,
    pub age_seconds: u64,
    /// For how long its status has been as it is.
    pub steady_seconds: u64,
    /// The load balancer's name or address.
    pub address: Option<String>,
    pub node_port: Option<u16>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Logins {
    #[default]
    Settled,
    /// The internal Secret must be written, for this reason.
    Outdated(String),
    /// Once every server has its users, the clients' Secret must be written or the previous
    /// password dropped, for this reason.
    Unsettled(String),
    /// A Secret or ConfigMap that the spec names is missing or unusable.
    Unusable(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MemberState {
    pub workload: Option<Workload>,
    /// A digest of the config file in the member's ConfigMap.
    pub config_revision: Option<String>,
    /// How that file differs from the target's, setting by setting.
    pub config_differences: Vec<String>,
    pub claim: Option<Claim>,
    pub pod: Option<Pod>,
    /// Why it is not running, in Kubernetes' or the container's own words.
    pub pod_error: Option<PodError>,
    /// For how long its node has not been ready, if that is known.
    pub node_down_seconds: Option<u64>,
    /// The latest event of a pod that is slow to start, or of its claim. It may be harmless.
    pub latest_event: Option<String>,
    /// How the pod's containers last ended, of those that have.
    pub exits: Vec<Exit>,
    pub presence: Presence,
}

/// The member's StatefulSet.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Workload {
    /// The pod revision of its template.
    pub revision: String,
    /// Whether the template still names one node.
    pub pinned: bool,
    pub uses_claim: bool,
    /// How it differs from what the record asks for, the pin aside.
    pub drift: Option<String>,
    /// Whether the pod was started from an edit by someone else.
    pub pod_is_edited: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Claim {
    pub requested_bytes: i64,
    /// Set while its volume is smaller than that.
    pub growth: Option<Growth>,
    pub class: Option<String>,
    pub bound: bool,
    /// It outlived an earlier cluster of this name.
    pub was_kept: bool,
    /// Its volume is gone.
    pub lost: bool,
    pub deleting: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Growth {
    pub present_bytes: i64,
    /// What the driver or the kubelet has last said of it.
    pub news: Option<String>,
    /// The driver has given up.
    pub is_infeasible: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Exit {
    pub container: String,
    pub code: i64,
    pub was_out_of_memory: bool,
    pub ran_seconds: i64,
    pub seconds_ago: i64,
    /// Since the pod was made.
    pub restarts: u64,
}

/// The files that a server has failed to write, when it last tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailedWrite {
    AppendOnlyFile,
    Snapshot,
    /// Of the append-only file, which goes on growing.
    Rewrite,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pod {
    pub uid: String,
    pub revision: String,
    pub node: Option<String>,
    pub zone: Option<String>,
    pub address: Option<String>,
    /// Whether it can run only on one node.
    pub pinned: bool,
    pub ready: bool,
    pub deleting: bool,
    pub sizing: Sizing,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodError {
    pub kind: PodErrorKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodErrorKind {
    /// Admission or a quota refuses the pod.
    NotCreated,
    Unschedulable,
    /// The volume cannot be provisioned, attached or mounted.
    Volume,
    /// The registry has no such image, or refuses it.
    NoSuchImage,
    ImagePull,
    /// The container cannot be set up, as when a Secret is missing.
    ContainerConfig,
    Crashing,
    /// The server exits because it cannot load its files.
    UnreadableData,
    NodeDown,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Presence {
    /// No container is running.
    #[default]
    Absent,
    /// A container is running, and its server gave no answer, for this reason.
    Unreachable(String),
    Loading,
    Serving(Box<Server>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Server {
    pub version: Version,
    /// Such as `redis 8.8.0`.
    pub full_version: String,
    /// Up to a second more or less than the truth.
    pub uptime_seconds: u64,
    /// `None` on a primary.
    pub upstream: Option<Upstream>,
    pub offset: u64,
    pub keys: u64,
    /// Memory that the data takes, without the server's own buffers.
    pub data_bytes: u64,
    /// Memory that the process occupies, with what it has freed and not returned.
    pub resident_bytes: u64,
    pub usage: Usage,
    /// False while its files are being written anew, as after a full sync.
    pub files_are_whole: bool,
    pub failed_write: Option<FailedWrite>,
    /// Whether its replication user is on. A member that starts empty keeps it off until it has
    /// joined, so that a replica that finds it at a known address is not wiped.
    pub feeds_replicas: bool,
    /// Without the settings that the provider owns.
    pub config: Config,
    /// Why its users or passwords are not the ones that it should have.
    pub users_drift: Option<String>,
    /// Names the list of members that its pod's scripts have.
    pub members_revision: String,
    /// Each user's rules, with no passwords.
    pub rules: BTreeMap<String, String>,
    /// Empty outside cluster mode.
    pub table: Table,
    /// On a sentinel that knows a primary.
    pub watch: Option<Watch>,
    /// Outside cluster mode, on a member that has started and has yet to learn its role.
    pub parked: Option<Parked>,
    pub reach: Reach,
}

/// How a server reaches its peers, and where it sends clients.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reach {
    /// Those of [`Reach::SETTINGS`] that it has.
    pub settings: Config,
    /// The port of the primary that it follows or, as a sentinel, watches.
    pub primary_port: Option<u16>,
    /// The host names in its table, by id.
    pub names: BTreeMap<String, String>,
}

impl Reach {
    pub const HOSTNAME: &str = "cluster-announce-hostname";
    pub const ENDPOINT_TYPE: &str = "cluster-preferred-endpoint-type";
    pub const TLS_BUS: &str = "tls-cluster";
    pub const TLS_REPLICATION: &str = "tls-replication";
    pub const SETTINGS: [&str; 4] = [
        Self::HOSTNAME,
        Self::ENDPOINT_TYPE,
        Self::TLS_BUS,
        Self::TLS_REPLICATION,
    ];
}

/// How full and how busy a server is. The counts begin when it starts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// The memory that counts against `maxmemory`.
    pub used_bytes: u64,
    pub max_bytes: Option<u64>,
    pub expiring_keys: u64,
    pub evicted_keys: u64,
    pub refused_for_memory: u64,
    /// For lack of memory or of replicas, or because its files cannot be written.
    pub refused_writes: u64,
    pub clients: u64,
    pub refused_connections: u64,
    /// The replicas that count for `min-replicas-to-write`, if that is set.
    pub good_replicas: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Upstream {
    pub host: String,
    pub link_is_up: bool,
    /// Whether it has been in sync at any time since it started.
    pub has_synced: bool,
    /// For how long it has been out of sync, if it was in sync before.
    pub seconds_behind: u64,
    /// Whether a full copy is on its way.
    pub is_syncing: bool,
}

/// What a parked member's volume says of its last role.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Parked {
    /// When it took that role, in seconds since 1970; 0 if it has no data.
    pub since: u64,
    /// The DNS name of the primary that it followed; `None` if it led.
    pub followed: Option<String>,
}

/// One sentinel's view. Members go by their DNS names.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Watch {
    pub primary: String,
    pub primary_is_down: bool,
    pub is_failing_over: bool,
    /// Each with whether it is up.
    pub replicas: BTreeMap<String, bool>,
    pub sentinels: BTreeMap<String, bool>,
    /// For each of both kinds, how many whole seconds ago it last answered.
    pub silences: BTreeMap<String, u64>,
}

/// One server's view of the Redis Cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Table {
    pub myself: Entry,
    pub others: Vec<Entry>,
    pub open: Vec<OpenSlot>,
    /// `cluster_state:ok`.
    pub is_ok: bool,
    /// Whether the server can move slots atomically.
    pub moves_atomically: bool,
    /// Whether such a move is under way.
    pub is_moving: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    pub id: String,
    /// `None` once another server has answered at its address.
    pub address: Option<String>,
    /// The id of the primary that it follows.
    pub follows: Option<String>,
    pub epoch: u64,
    pub slots: Slots,
    pub is_failing: bool,
    /// The id is made up until the handshake ends.
    pub in_handshake: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OpenSlot {
    pub slot: u16,
    pub importing: bool,
    /// The id of the server at the other end.
    pub peer: String,
}

/// What Kubernetes shows of the CronJob that takes backups. Times are seconds since 1970.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Runs {
    /// When this was read.
    pub now: i64,
    pub created: i64,
    /// When an apply last changed the CronJob.
    pub changed: i64,
    pub is_suspended: bool,
    pub last_success: Option<i64>,
    /// The Jobs that Kubernetes has kept.
    pub jobs: Vec<Job>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Job {
    pub name: String,
    pub state: JobState,
    /// When it got into that state.
    pub since: i64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum JobState {
    /// No pod of it has started, for this reason if one is known.
    Waiting(Option<PodError>),
    Running,
    Succeeded,
    /// With the last words of its pod, or else with Kubernetes'.
    Failed(String),
}

impl Server {
    pub fn has_synced(&self) -> bool {
        self.upstream.as_ref().is_some_and(|it| it.has_synced)
    }
}

impl MemberState {
    pub fn server(&self) -> Option<&Server> {
        match &self.presence {
            Presence::Serving(server) => Some(server),
            _ => None,
        }
    }

    pub fn address(&self) -> Option<&str> {
        self.pod.as_ref()?.address.as_deref()
    }

    pub fn is_ready(&self) -> bool {
        self.pod.as_ref().is_some_and(|pod| pod.ready)
    }

    pub fn pod_error_kind(&self) -> Option<PodErrorKind> {
        self.pod_error.as_ref().map(|pod_error| pod_error.kind)
    }
}

impl Observed {
    pub fn server(&self, member: MemberId) -> Option<&Server> {
        self.members.get(&member)?.server()
    }

    pub fn servers(&self) -> impl Iterator<Item = (MemberId, &Server)> {
        self.members
            .iter()
            .filter_map(|(id, state)| Some((*id, state.server()?)))
    }
}

impl Table {
    pub fn entry(&self, id: &str) -> Option<&Entry> {
        self.others.iter().find(|entry| entry.id == id)
    }

    /// The primaries that have slots, which are also the voters. The server itself may be one.
    pub fn owners(&self) -> impl Iterator<Item = &Entry> {
        let entries = self.others.iter().chain([&self.myself]);
        entries.filter(|entry| !entry.slots.is_empty())
    }
}
