//! Why a command that works on a running cluster does not start.

use rediskube_model::sizes::mebibytes;
use rediskube_model::words::count;

use crate::finding::Difference;
use crate::obstacle::Cause;
use crate::restore::Doubt;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("its create has not finished. Apply again to finish it, or destroy it")]
    CreateUnfinished,
    #[error(
        "its last apply has not finished. Apply again to finish it, or apply the earlier \
         configuration to turn back"
    )]
    ChangeUnfinished,
    #[error("a takeover is under way. Finish it or turn it back with an apply")]
    TakeoverUnderWay,
    #[error("slots are moving between its shards. Let the move end, or apply to finish it")]
    SlotsMoving,
    #[error(
        "a restore from {0} has not finished, so it holds only a part of that data. Run that restore \
         again to finish it, or give it up with `restore --abandon`"
    )]
    RestoreUnfinished(String),
    #[error("no restore of it is unfinished")]
    NoRestoreToAbandon,
    #[error(
        "it has {}. To delete all of its keys and functions first, pass --replace",
        count(*.0 as usize, "key")
    )]
    HasKeys(u64),
    #[error(
        "shard {shard} has no new member in sync, and the original servers are not copied from"
    )]
    NoMemberOfOurs { shard: u32 },

    #[error("it has no member {name}. Its members are {known}")]
    NoSuchMember { name: String, known: String },
    #[error("it has no shard {shard}. Its shards are numbered from 0 to {}", count.saturating_sub(1))]
    NoSuchShard { shard: u32, count: u32 },
    #[error("it has {count} shards. Name a shard, or the member that is to become a primary")]
    ShardNotNamed { count: u32 },
    #[error("{member} is not a member of shard {shard}")]
    NotInShard { member: String, shard: u32 },
    #[error("{member} holds no data")]
    NotADataMember { member: String },

    #[error(
        "shard {shard} has no primary that answers. If the servers do not elect one, an apply \
         promotes a replica where that is safe"
    )]
    NoPrimary { shard: u32 },
    #[error("shard {shard} has no replica. Raise replicas_per_shard")]
    NoReplica { shard: u32 },
    #[error("the replica cannot take over without the risk of losing writes: {0}")]
    ReplicaUnfit(Box<Cause>),
    #[error("most of the sentinels do not name the primary. Bring them back first")]
    NoSentinelMajority,
    #[error("it would add to an outage: {0}. Wait for that member, or apply to repair it")]
    AddsToOutage(Box<Cause>),
    #[error(
        "{member} has no pod that could be restarted: {cause}. Wait for it, or apply to repair it"
    )]
    NothingToRestart { member: String, cause: Box<Cause> },
    #[error("a restarted pod might not come back: {0}. Apply first")]
    MayNotReturn(Box<Difference>),

    #[error(
        "{member} holds the only copy of its data, and {why}, so a restart would lose it. Add a \
         replica first"
    )]
    DropsOnlyCopy { member: String, why: &'static str },
    #[error("{0}")]
    CannotReadData(Box<Cause>),
    #[error(
        "{primary} holds {} of data, and {heir} would evict keys or refuse writes, since its maxmemory is {}. \
         Raise resources.memory or config.maxmemory with an apply first",
        mebibytes(*data_bytes),
        mebibytes(*max_bytes)
    )]
    WouldEvict {
        primary: String,
        heir: String,
        data_bytes: u64,
        max_bytes: u64,
    },
}

impl Refusal {
    /// A name for the cause that stays the same in every release.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::CreateUnfinished => "CreateUnfinished",
            Self::ChangeUnfinished => "ApplyUnfinished",
            Self::TakeoverUnderWay => "TakeoverUnderWay",
            Self::SlotsMoving => "SlotsMoving",
            Self::RestoreUnfinished(_) => "RestoreUnfinished",
            Self::NoRestoreToAbandon => "NoRestoreToAbandon",
            Self::HasKeys(_) => "HasKeys",
            Self::NoMemberOfOurs { .. } => "NoMemberOfOurs",
            Self::NoSuchMember { .. } => "NoSuchMember",
            Self::NoSuchShard { .. } => "NoSuchShard",
            Self::ShardNotNamed { .. } => "ShardNotNamed",
            Self::NotInShard { .. } => "NotInShard",
            Self::NotADataMember { .. } => "NotADataMember",
            Self::NoPrimary { .. } => "NoPrimary",
            Self::NoReplica { .. } => "NoReplica",
            Self::ReplicaUnfit(_) => "ReplicaUnfit",
            Self::NoSentinelMajority => "NoSentinelMajority",
            Self::AddsToOutage(_) => "AddsToOutage",
            Self::NothingToRestart { .. } => "NothingToRestart",
            Self::MayNotReturn(_) => "MayNotReturn",
            Self::DropsOnlyCopy { .. } => "RestartDropsOnlyCopy",
            Self::CannotReadData(_) => "VersionTooOld",
            Self::WouldEvict { .. } => "WouldEvict",
        }
    }
}

impl From<Doubt> for Refusal {
    fn from(doubt: Doubt) -> Self {
        match doubt {
            Doubt::SlotsMoving => Self::SlotsMoving,
            Doubt::NoPrimary { shard } => Self::NoPrimary { shard },
        }
    }
}
