//! Why a command, a failover, a slot move, a backup or a restore failed.

use std::time::Duration;

use rediskube_model::memory::OUTPUT_BUFFER_LIMIT;
use rediskube_model::names::quoted;

use crate::LinkError;

#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
pub enum Error {
    #[error(transparent)]
    #[strum(transparent)]
    Link(#[from] LinkError),
    #[error("{0}")]
    UnreadableTable(String),

    #[error("the server answered: {0}")]
    UsersRefused(String),
    #[error("the server refuses the rules of user {user}: {refusal}")]
    RulesRefused { user: String, refusal: String },
    #[error("the server refuses config {key:?}: {refusal}")]
    SettingRefused { key: String, refusal: String },
    #[error(
        "it cannot rewrite its files, and the old ones may not load with less memory. Its log has the cause; \
         if its volume is full, raise storage.size"
    )]
    FilesNotRewritten,

    #[error("it has slots of its own")]
    OwnsSlots,
    #[error("it did not get the votes in time")]
    NoVotes,
    #[error("the replica did not catch up in time")]
    FailoverAbandoned,
    #[error("{what} in {time:?}")]
    TimedOut { what: Wait, time: Duration },
    #[error("the sentinel knows no primary")]
    SentinelKnowsNoPrimary,

    #[error("the source is no longer a primary")]
    SourceWasDemoted,
    #[error("one of the two primaries is stopping")]
    PrimaryIsStopping,
    #[error("one of the two primaries has lost the others")]
    PrimaryIsCutOff,
    #[error("the server did not list its keys")]
    KeysNotListed,
    #[error("the target has a key that cannot be read")]
    UnreadableKey,
    #[error("a replica of the receiving shard is behind")]
    TargetReplicaIsBehind,
    #[error("a replica of the source has not heard who owns the slots")]
    SourceReplicaIsUnaware,
    #[error("the server has dropped the move")]
    MoveDropped,
    #[error("the move failed: {0}")]
    MoveFailed(String),
    #[error("{error}; the target says: {message}")]
    ExportFailed { error: Box<Self>, message: String },
    #[error("the receiving shard is full: {cause}. {remedy}")]
    TargetIsFull { cause: String, remedy: String },
    /// After any progress the loop observes again first, since it may be able to make room.
    #[error("{error}. The open slots must arrive before the change can be turned back")]
    SlotsLeftOpen {
        error: Box<Self>,
        has_moved_keys: bool,
    },
    #[error(
        "clients wrote faster than the slots could be copied, and filled the source's output buffer: {0}. \
         Raise the class replica of {OUTPUT_BUFFER_LIMIT} in config, or apply when clients write less"
    )]
    OutputBufferOverflowed(Box<Self>),
    #[error(
        "the receiving shard refuses function library {}: {refusal}. Give both shards the same libraries",
        quoted(library)
    )]
    LibraryRefused { library: String, refusal: String },
    #[error(
        "the receiving shard lacks search index {}, so searches would miss its keys. Create the index there",
        quoted(.0)
    )]
    IndexIsMissing(String),

    #[error(
        "the snapshots did not all start within {0:?}. A replica was slow, or the way to the API server is"
    )]
    CutTookTooLong(Duration),
    #[error(
        "a primary took a write before all snapshots had started, which must happen within a second. A replica was slow, or the way to the API server is"
    )]
    WrittenDuringCut,
    #[error("a primary is stopping, or has just changed")]
    FailoverDuringCut,
    #[error("slots have begun to move")]
    SlotsMovedDuringCut,

    #[error(
        "a shard is full, and refuses or evicts keys. Raise resources.memory or config.maxmemory"
    )]
    FullDuringRestore,
    #[error("a server refuses {command}: {cause}")]
    LoadRefused { command: String, cause: String },
}

/// What a failover waited for in vain.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Wait {
    #[error("the primary did not reach its replica")]
    PrimaryReachesReplica,
    #[error("a replica did not catch up")]
    ReplicaCatchesUp,
    #[error("the sentinel did not take note of the replica")]
    SentinelSeesReplica,
    #[error("the sentinel named no new primary")]
    SentinelNamesPrimary,
}

impl Error {
    /// Whether the same call may succeed later.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::SlotsLeftOpen { has_moved_keys, .. } => *has_moved_keys,
            Self::UsersRefused(_)
            | Self::RulesRefused { .. }
            | Self::SettingRefused { .. }
            | Self::TargetIsFull { .. }
            | Self::OutputBufferOverflowed(_)
            | Self::LibraryRefused { .. }
            | Self::IndexIsMissing(_)
            | Self::FullDuringRestore
            | Self::LoadRefused { .. } => false,
            Self::Link(_)
            | Self::UnreadableTable(_)
            | Self::FilesNotRewritten
            | Self::OwnsSlots
            | Self::NoVotes
            | Self::FailoverAbandoned
            | Self::TimedOut { .. }
            | Self::SentinelKnowsNoPrimary
            | Self::SourceWasDemoted
            | Self::PrimaryIsStopping
            | Self::PrimaryIsCutOff
            | Self::KeysNotListed
            | Self::UnreadableKey
            | Self::TargetReplicaIsBehind
            | Self::SourceReplicaIsUnaware
            | Self::MoveDropped
            | Self::MoveFailed(_)
            | Self::ExportFailed { .. }
            | Self::CutTookTooLong(_)
            | Self::WrittenDuringCut
            | Self::FailoverDuringCut
            | Self::SlotsMovedDuringCut => true,
        }
    }
}
