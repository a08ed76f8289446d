//! How an operation on a cluster fails, and what it warns of. The front end words these.

use rediskube_engine::Stopped;
use rediskube_model::survey::Unreachable;
use rediskube_placement as placement;
use rediskube_reconcile::plan::Refusal;
use rediskube_reconcile::repair::Hold;
use rediskube_reconcile::{Finding, Incident, maintenance};
use rediskube_redis::Conflict;

use super::CallError;

#[derive(Debug, strum::IntoStaticStr)]
pub enum Error {
    /// The cluster could not be read.
    Unreadable(CallError),
    /// What a plan needs beside the cluster could not be read.
    CannotPlan(CallError),
    Refused(Refusal),
    /// A command cannot work on the cluster as it is now.
    Declined(maintenance::Refusal),
    /// A repair with no person behind it has changed nothing.
    RepairIsHeld(Hold),
    NoSuchCluster,
    /// Neither the request nor the cluster says where a backup goes.
    NoBackupUrl,
    /// What was to be restored is missing, damaged or unfit. No key has been changed.
    CannotRestore(CallError),
    /// A destroy has deleted nothing.
    LastBackupFailed(Box<Self>),
    /// A workload that another tool made goes by the cluster's name.
    NameIsTakenByOriginal,
    /// What was to be imported does not answer as Redis does.
    NotRedis(Unreachable),
    AlreadyExists,
    /// A create of this name did not finish, and was of another mode.
    UnfinishedInOtherMode,
    /// What the original workload's owner must do before a takeover may start.
    TakeoverIsHeld(Vec<String>),
    DeletedSincePlan,
    ChangedSincePlan,
    Protected,
    InvalidTimeout(String),
    /// Something may have been changed, and the same operation goes on from there.
    Stopped {
        cause: Stop,
        /// A move raised `cluster-node-timeout` for a large key, and may have left it so.
        has_raised_node_timeout: bool,
    },
    /// An apply that was only to repair has left these.
    FindingsRemain {
        findings: Vec<Finding>,
        cannot_move: Option<Box<placement::Refusal>>,
    },
}

#[derive(Debug)]
pub enum Stop {
    /// The Lease could not be taken or kept, the caller interrupted, or a call failed for good.
    Call(CallError),
    Loop {
        stopped: Stopped,
        cannot_move: Option<Box<placement::Refusal>>,
    },
    /// A destroy ran into this timeout.
    NotGoneAfter(String),
    /// A backup ran into this one.
    NotDoneAfter(String),
}

#[derive(Debug, strum::IntoStaticStr)]
pub enum Warning {
    /// Kills for lack of memory, restart loops and the like, which no apply can repair.
    Incidents(Vec<Incident>),
    /// The keys that slot moves found on both sides.
    Conflicts(Vec<Conflict>),
    /// Why members that were to be resized in place needed a restart.
    NotResized(Vec<rediskube_reconcile::Cause>),
    /// The backup is whole, and this release cannot read it for this reason.
    BackupNotRestorable(String),
    BackupsNotPruned(String),
    /// Where a destroy has put the cluster's data.
    LastBackup(String),
    /// A destroy keeps volumes into which a restore from this URL had not finished.
    KeptHalfRestored(String),
    /// The last original server has gone. The advice says how to remove what made it.
    TakenOver {
        cleanup_advice: Vec<String>,
    },
    FindingsRemain {
        findings: Vec<Finding>,
        cannot_move: Option<Box<placement::Refusal>>,
    },
}

impl Error {
    /// A name for the cause, for programs to match on.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Refused(refusal) => refusal.reason(),
            Self::Declined(refusal) => refusal.reason(),
            Self::RepairIsHeld(hold) => hold.into(),
            Self::CannotRestore(CallError::BackupDoesNotFit { cause, .. }) => cause.reason(),
            Self::Unreadable(error)
            | Self::CannotRestore(error)
            | Self::CannotPlan(error)
            | Self::Stopped {
                cause: Stop::Call(error),
                ..
            } => error.into(),
            other => other.into(),
        }
    }

    pub(super) fn unreadable(error: impl Into<CallError>) -> Self {
        Self::Unreadable(error.into())
    }

    pub(super) fn cannot_plan(error: impl Into<CallError>) -> Self {
        Self::CannotPlan(error.into())
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<maintenance::Refusal> for Error {
    fn from(refusal: maintenance::Refusal) -> Self {
        Self::Declined(refusal)
    }
}
