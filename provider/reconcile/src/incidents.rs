//! What is wrong, or has lately gone wrong, with members that match their spec. No apply can repair
//! it, so it is a warning, and plans no update.

use rediskube_model::layout::MemberId;
use rediskube_model::observed::{Exit, FailedWrite, Observed, Server};
use rediskube_model::record::Record;
use rediskube_model::sizes::mebibytes;

use crate::obstacle::Cause;
use crate::reach;
use crate::schedule::{self, BackupTrouble};
use crate::sync::{ATTEMPTS_OF_A_LOOP, looping_sync};
use crate::view::View;
use crate::volumes::{is_growing, unfinished_growth};

/// For how long a kill for lack of memory is worth telling.
const KILL_SECONDS: i64 = 24 * 3600;
/// The kubelet takes a container for recovered once it has run this long.
const STABLE_SECONDS: i64 = 600;
const RESTARTS_OF_A_LOOP: u64 = 3;
/// A write counts with its client's buffers, so a server that refuses writes can be seen just under its limit.
const FULL_PERCENT: u64 = 99;
const NEARLY_FULL_PERCENT: u64 = 90;
const MORE_ROOM: &str =
    "Delete keys, raise resources.memory, or set a maxmemory-policy that can evict them";
const FAILED_FORK: &str = "Its volume may be full, or its fork was killed for lack of memory: raise \
                           storage.size or resources.memory";

/// Members go by the names that a person sees.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Incident {
    #[error(
        "{member} is full and refuses writes: it uses {} of its maxmemory of {}, and {policy} lets \
         it evict nothing. {MORE_ROOM}",
        mebibytes(*used_bytes),
        mebibytes(*max_bytes)
    )]
    PrimaryFull {
        member: String,
        used_bytes: u64,
        max_bytes: u64,
        policy: String,
    },
    #[error(
        "{member} will soon refuse writes: it uses {} of its maxmemory of {}, and {policy} lets it \
         evict nothing. {MORE_ROOM}",
        mebibytes(*used_bytes),
        mebibytes(*max_bytes)
    )]
    PrimaryNearlyFull {
        member: String,
        used_bytes: u64,
        max_bytes: u64,
        policy: String,
    },
    #[error(
        "{member} refuses writes: min-replicas-to-write is {needed}, and {present} of its replicas \
         are keeping up. Bring its replicas back, or lower that setting"
    )]
    TooFewReplicas {
        member: String,
        present: u64,
        needed: u64,
    },
    #[error(
        "container {container} of {member} was killed for lack of memory (OOMKilled) {minutes_ago} \
         minutes ago. {}",
        if *holds_data { "Raise resources.memory, or lower config.maxmemory" } else { "Give it more memory" }
    )]
    KilledForMemory {
        member: String,
        container: String,
        minutes_ago: i64,
        holds_data: bool,
    },
    #[error(
        "container {container} of {member} keeps restarting: {restarts} times so far, last with \
         code {code} after {ran_seconds} seconds. `kubectl logs --previous` has its last words"
    )]
    RestartLoop {
        member: String,
        container: String,
        restarts: u64,
        code: i64,
        ran_seconds: i64,
    },
    #[error("{member} could not write its snapshot. {FAILED_FORK}")]
    SnapshotFailed { member: String },
    #[error("{member} could not rewrite its append-only file. {FAILED_FORK}")]
    RewriteFailed { member: String },
    /// It is of the whole cluster, whose name `member` is.
    #[error(
        "a restore from {url} has not finished, so {member} holds only a part of that data, and is not \
         backed up. Unless it is still running, run it again, or give it up with `restore --abandon`"
    )]
    RestoreUnfinished { member: String, url: String },
    #[error(transparent)]
    Backup(BackupTrouble),
    /// An apply that meets it stops for the same cause.
    #[error("{cause}")]
    Stuck { member: String, cause: Cause },
}

impl Incident {
    /// A name for the cause that stays the same in every release.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::PrimaryFull { .. } => "PrimaryFull",
            Self::PrimaryNearlyFull { .. } => "PrimaryNearlyFull",
            Self::TooFewReplicas { .. } => "TooFewReplicas",
            Self::KilledForMemory { .. } => "KilledForMemory",
            Self::RestartLoop { .. } => "RestartLoop",
            Self::SnapshotFailed { .. } => "SnapshotFailed",
            Self::RewriteFailed { .. } => "RewriteFailed",
            Self::RestoreUnfinished { .. } => "RestoreUnfinished",
            Self::Backup(trouble) => trouble.reason(),
            Self::Stuck { cause, .. } => cause.reason(),
        }
    }

    pub fn member(&self) -> &str {
        match self {
            Self::Backup(trouble) => &trouble.cron_job,
            Self::PrimaryFull { member, .. }
            | Self::PrimaryNearlyFull { member, .. }
            | Self::TooFewReplicas { member, .. }
            | Self::KilledForMemory { member, .. }
            | Self::RestartLoop { member, .. }
            | Self::SnapshotFailed { member }
            | Self::RewriteFailed { member }
            | Self::RestoreUnfinished { member, .. }
            | Self::Stuck { member, .. } => member,
        }
    }
}

pub fn incidents(record: &Record, observed: &Observed) -> Vec<Incident> {
    let view = View::new(record, observed);
    let by_command = record
        .restoring
        .iter()
        .filter(|_| !record.awaits_its_data());
    let mut incidents = Vec::from_iter(by_command.map(|it| Incident::RestoreUnfinished {
        member: record.spec().name.clone(),
        url: it.asked.clone(),
    }));
    for (seat, state) in view.seats() {
        let member = seat.member;
        let name = || view.name(member);
        let stuck = |cause| Incident::Stuck {
            member: name(),
            cause,
        };
        if let Some(primary) = state.server().filter(|_| view.leads(member)) {
            incidents.extend(of_memory(name(), primary));
            incidents.extend(of_replicas(name(), primary));
        }
        incidents.extend((state.exits.iter()).filter_map(|it| of_exit(&view, member, it)));
        let failed_write = state.server().and_then(|it| it.failed_write);
        incidents.extend(failed_write.map(|files| match files {
            FailedWrite::AppendOnlyFile => stuck(Cause::AppendFailed { member: name() }),
            FailedWrite::Snapshot => Incident::SnapshotFailed { member: name() },
            FailedWrite::Rewrite => Incident::RewriteFailed { member: name() },
        }));
        let growth = unfinished_growth(&view, seat).filter(|_| !is_growing(&view));
        incidents.extend(growth.map(|it| stuck(it.cause)));
        let loops = observed.sync_attempts.get(&member) >= Some(&ATTEMPTS_OF_A_LOOP);
        let leader = view.leader_of(member).filter(|_| loops);
        incidents.extend(leader.map(|(leader, _)| stuck(looping_sync(&view, member, leader))));
    }
    let routes = reach::broken_routes(&view).into_iter();
    incidents.extend(routes.map(|(member, cause)| Incident::Stuck { member, cause }));
    incidents.extend(
        schedule::troubles(record, observed)
            .into_iter()
            .map(Incident::Backup),
    );
    incidents
}

/// A cache that evicts is meant to be full.
fn of_memory(member: String, primary: &Server) -> Option<Incident> {
    let usage = &primary.usage;
    let (used_bytes, max_bytes) = (usage.used_bytes, usage.max_bytes?);
    let policy = primary.config.get("maxmemory-policy");
    let policy = policy.map_or("noeviction", String::as_str).to_owned();
    let can_evict = policy.starts_with("allkeys-")
        || (policy.starts_with("volatile-") && usage.expiring_keys > 0);
    let percent = used_bytes.saturating_mul(100).checked_div(max_bytes)?;
    if can_evict || percent < NEARLY_FULL_PERCENT {
        return None;
    }
    Some(if percent >= FULL_PERCENT || usage.refused_for_memory > 0 {
        Incident::PrimaryFull {
            member,
            used_bytes,
            max_bytes,
            policy,
        }
    } else {
        Incident::PrimaryNearlyFull {
            member,
            used_bytes,
            max_bytes,
            policy,
        }
    })
}

fn of_replicas(member: String, primary: &Server) -> Option<Incident> {
    let needed = primary.config.get("min-replicas-to-write")?.parse().ok()?;
    let present = primary.usage.good_replicas.filter(|it| *it < needed)?;
    Some(Incident::TooFewReplicas {
        member,
        present,
        needed,
    })
}

fn of_exit(view: &View, member: MemberId, exit: &Exit) -> Option<Incident> {
    let container = exit.container.clone();
    if exit.was_out_of_memory && exit.seconds_ago < KILL_SECONDS {
        return Some(Incident::KilledForMemory {
            member: view.name(member),
            holds_data: member.shard().is_some() && container == "redis",
            container,
            minutes_ago: exit.seconds_ago.max(0) / 60,
        });
    }
    let is_loop = exit.restarts >= RESTARTS_OF_A_LOOP
        && exit.code != 0
        && exit.ran_seconds.max(exit.seconds_ago) < STABLE_SECONDS;
    is_loop.then(|| Incident::RestartLoop {
        member: view.name(member),
        container,
        restarts: exit.restarts,
        code: exit.code,
        ran_seconds: exit.ran_seconds,
    })
}
