//! What `status` has to say. As JSON it is an interface: fields may be added, and none may change.

use rediskube_model::cluster::Mode;
use rediskube_model::layout::{Member, MemberId, MemberKind, Role, Survives};
use rediskube_model::observed::{FailedWrite, MemberState, Observed, Presence, Server};
use rediskube_model::step::Disruption;
use rediskube_model::words::rfc3339;
use rediskube_reconcile::plan::Snapshot;
use rediskube_service::cluster::{CallError, ClusterId, Status};
use schemars::JsonSchema;
use serde::Serialize;

/// It rises only if a field has to change its meaning.
const VERSION: u32 = 1;

/// What `status -A --output json` prints.
#[derive(Serialize, JsonSchema)]
pub struct ClustersReport {
    /// The version of this format.
    pub version: u32,
    /// In the order of their namespaces and names.
    pub clusters: Vec<ClusterReport>,
    /// The clusters that could not be read.
    pub unreadable: Vec<Unreadable>,
}

#[derive(Serialize, JsonSchema)]
pub struct Unreadable {
    pub namespace: String,
    pub name: String,
    pub message: String,
}

/// What `status NAMESPACE/NAME --output json` prints.
#[derive(Serialize, JsonSchema)]
pub struct ClusterReport {
    /// The version of this format.
    pub version: u32,
    pub namespace: String,
    pub name: String,
    pub mode: Mode,
    /// The image that it runs, or is changing to.
    pub image: String,
    /// What the healthy members survive in their present roles.
    pub survives: Survives,
    /// The apply or command that holds the cluster's Lease.
    pub operation: Option<Operation>,
    /// Null unless it has a CronJob that takes backups.
    pub backups: Option<ScheduleReport>,
    pub members: Vec<MemberReport>,
    /// How it differs from its spec. An apply repairs these.
    pub findings: Vec<Finding>,
    /// What is wrong that an apply alone does not repair.
    pub warnings: Vec<Warning>,
}

#[derive(Serialize, JsonSchema)]
pub struct Operation {
    /// Who runs it.
    pub holder: String,
    /// When it began, in RFC 3339.
    pub since: String,
    /// What it is doing, for people to read.
    pub activity: String,
}

#[derive(Serialize, JsonSchema)]
pub struct ScheduleReport {
    /// In UTC.
    pub schedule: String,
    pub url: String,
    pub suspended: bool,
    /// When a scheduled backup last succeeded, in RFC 3339.
    pub last_success: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Finding {
    /// A name for the cause that stays the same in every release.
    pub reason: &'static str,
    /// For people to read.
    pub message: String,
    /// The most that repairing it may disturb.
    pub repair: Disruption,
}

#[derive(Serialize, JsonSchema)]
pub struct Warning {
    /// A name for the cause that stays the same in every release.
    pub reason: &'static str,
    /// For people to read.
    pub message: String,
    /// For a warning about backups, their CronJob.
    pub member: String,
}

#[derive(Serialize, JsonSchema)]
pub struct MemberReport {
    #[serde(flatten)]
    pub member: Member,
    pub state: State,
    /// How often the containers of its present pod have restarted.
    pub restarts: u64,
    /// Null for a sentinel, a proxy, and a member that does not answer.
    pub server: Option<ServerReport>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Up,
    OutOfSync,
    Loading,
    Unreachable,
    Down,
}

/// The counts begin when the server starts.
#[derive(Serialize, JsonSchema)]
pub struct ServerReport {
    pub uptime_seconds: u64,
    pub slots: usize,
    pub keys: u64,
    /// The memory that counts against `maxmemory`.
    pub used_memory_bytes: u64,
    /// Null if it has no limit.
    pub max_memory_bytes: Option<u64>,
    pub evicted_keys: u64,
    /// The replies OOM, NOREPLICAS and MISCONF.
    pub refused_writes: u64,
    pub clients: u64,
    pub refused_connections: u64,
    /// How far a replica is behind. Null on a primary, and while no primary answers.
    pub lag_bytes: Option<u64>,
    /// What it has last failed to write, unless a later attempt has succeeded.
    pub persistence_error: Option<PersistenceError>,
}

#[derive(Clone, Copy, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PersistenceError {
    Append,
    Snapshot,
    Rewrite,
}

impl ClustersReport {
    pub(super) fn of(all: Vec<(ClusterId, Result<Status, CallError>)>) -> Self {
        let (mut clusters, mut unreadable) = (Vec::new(), Vec::new());
        for (id, status) in all {
            match status {
                Ok(status) => clusters.push(ClusterReport::of(&id, &status)),
                Err(error) => unreadable.push(Unreadable {
                    namespace: id.namespace,
                    name: id.name,
                    message: error.to_string(),
                }),
            }
        }
        Self {
            version: VERSION,
            clusters,
            unreadable,
        }
    }
}

impl ClusterReport {
    pub(super) fn of(id: &ClusterId, status: &Status) -> Self {
        let (reading, snapshot) = (&status.reading, &status.reading.snapshot);
        let findings = reading.findings.iter().map(|it| Finding {
            reason: it.reason(),
            message: it.to_string(),
            repair: it.repair,
        });
        // A plan leaves this to the pool's or the spread's own resource.
        let unchecked = status.catalog_problem.iter().map(|it| Finding {
            reason: "PoolOrSpreadMissing",
            message: format!("{it}, so its seats are not checked. Is --catalog-namespace right?"),
            repair: Disruption::None,
        });
        let warnings = reading.incidents().into_iter().map(|it| Warning {
            reason: it.reason(),
            message: it.to_string(),
            member: it.member().to_owned(),
        });
        let members = (snapshot.record.seats().zip(snapshot.members()))
            .map(|(seat, member)| MemberReport::of(seat.member, member, &snapshot.observed));
        Self {
            version: VERSION,
            namespace: id.namespace.clone(),
            name: id.name.clone(),
            mode: snapshot.record.spec().mode,
            image: snapshot.record.target.image.clone(),
            survives: snapshot.survives(),
            operation: status.holder.clone().map(|it| Operation {
                holder: it.identity,
                since: it.since,
                activity: it.activity,
            }),
            backups: ScheduleReport::of(snapshot),
            members: members.collect(),
            findings: findings.chain(unchecked).collect(),
            warnings: warnings.collect(),
        }
    }
}

impl ScheduleReport {
    fn of(snapshot: &Snapshot) -> Option<Self> {
        let schedule = snapshot.record.active_schedule()?;
        let runs = snapshot.observed.backups.as_ref()?;
        Some(Self {
            schedule: schedule.cron.into(),
            url: schedule.backup.url.clone(),
            suspended: runs.is_suspended,
            last_success: runs.last_success.map(rfc3339),
        })
    }
}

impl MemberReport {
    fn of(id: MemberId, member: Member, observed: &Observed) -> Self {
        let state = observed.members.get(&id);
        let exits = state.into_iter().flat_map(|it| &it.exits);
        let server = observed.server(id).filter(|_| id.shard().is_some());
        let primaries = (observed.servers())
            .filter(|(peer, it)| peer.shard() == id.shard() && it.upstream.is_none());
        let ahead = primaries.map(|(_, primary)| primary.offset).max();
        let ahead = ahead.filter(|_| member.role == Role::Replica);
        Self {
            member,
            state: state.map_or(State::Down, |state| State::of(id, state)),
            restarts: exits.fold(0, |sum, it| it.restarts.saturating_add(sum)),
            server: server.map(|server| ServerReport::of(server, ahead)),
        }
    }
}

impl State {
    fn of(id: MemberId, state: &MemberState) -> Self {
        // Nothing asks a proxy, so its probe speaks for it.
        let is_proxy = id.kind() == MemberKind::Proxy;
        match &state.presence {
            _ if is_proxy && state.is_ready() && state.pod_error.is_none() => Self::Up,
            Presence::Absent => Self::Down,
            Presence::Unreachable(_) => Self::Unreachable,
            Presence::Loading => Self::Loading,
            Presence::Serving(server) => match &server.upstream {
                Some(upstream) if !upstream.link_is_up => Self::OutOfSync,
                _ => Self::Up,
            },
        }
    }
}

impl ServerReport {
    fn of(server: &Server, primary_offset: Option<u64>) -> Self {
        let usage = &server.usage;
        Self {
            uptime_seconds: server.uptime_seconds,
            slots: server.table.myself.slots.len(),
            keys: server.keys,
            used_memory_bytes: usage.used_bytes,
            max_memory_bytes: usage.max_bytes,
            evicted_keys: usage.evicted_keys,
            refused_writes: usage.refused_writes,
            clients: usage.clients,
            refused_connections: usage.refused_connections,
            lag_bytes: primary_offset.map(|it| it.saturating_sub(server.offset)),
            persistence_error: server.failed_write.map(|files| match files {
                FailedWrite::AppendOnlyFile => PersistenceError::Append,
                FailedWrite::Snapshot => PersistenceError::Snapshot,
                FailedWrite::Rewrite => PersistenceError::Rewrite,
            }),
        }
    }
}
