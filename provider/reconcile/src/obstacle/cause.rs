//! Each cause of an obstacle, with its facts and its wording.

use std::fmt::Display;

use rediskube_model::cluster::Listener;
use rediskube_model::memory::OUTPUT_BUFFER_LIMIT;
use rediskube_model::observed::{PodError, PodErrorKind};
use rediskube_model::quantity::Quantity;
use rediskube_model::sizes::mebibytes;
use rediskube_model::slots::Slots;
use rediskube_model::version::Version;

/// Members go by the names that a person sees.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Cause {
    // A member's pod, and what it needs to start.
    #[error("{member} {}: {}", symptom(error.kind), error.message)]
    PodError { member: String, error: PodError },
    #[error("{member} cannot have its planned node")]
    PlannedNodeTaken { member: String },
    #[error("{member} is not running{}", prefixed(": ", event))]
    NotRunning {
        member: String,
        event: Option<String>,
    },
    #[error("{member} is stopping")]
    Stopping { member: String },
    #[error("{member} is loading its data")]
    Loading { member: String },
    #[error("{member} cannot be reached: {error}")]
    Unreachable { member: String, error: String },
    #[error("{member} is not ready")]
    NotReady { member: String },
    #[error("the kubelet has yet to give {member} the new list of members")]
    MemberListOutdated { member: String },
    #[error("{detail}")]
    LoginsUnusable { detail: String },

    // Replication.
    #[error("{member} has no primary")]
    MemberHasNoPrimary { member: String },
    #[error(
        "{member} runs {version}, which cannot read the data of {primary}. Go on to \
         {primary_version}"
    )]
    ReplicaTooOld {
        member: String,
        version: Version,
        primary: String,
        primary_version: Version,
    },
    #[error("{member} is copying the data of {primary}")]
    Syncing { member: String, primary: String },
    #[error("{member} is out of sync with {primary}")]
    OutOfSync { member: String, primary: String },
    #[error("{member} follows the wrong primary, not {primary}")]
    WrongPrimary { member: String, primary: String },
    #[error("{member} is a primary, and should follow {primary}")]
    UnexpectedPrimary { member: String, primary: String },
    #[error(
        "the full sync of {member} from {primary} keeps starting again. If the primary's log \
         says that it overcame its output buffer limits, raise the class replica of \
         {OUTPUT_BUFFER_LIMIT} in config, or apply when clients write less"
    )]
    SyncLoop { member: String, primary: String },

    // Volumes, and the data on them.
    #[error("{member} needs a new volume once shard {shard} has a primary")]
    AwaitingNewVolume { member: String, shard: u32 },
    #[error(
        "{member} cannot read its volume, and no other member has the data of shard {shard}: \
         {error}\nRepair the volume or, to start the shard empty, set accept_data_loss = true \
         for one apply"
    )]
    LastCopyUnreadable {
        member: String,
        shard: u32,
        error: String,
    },
    #[error(
        "no member of shard {shard} has a volume with its data. Restore a claim or, to start the \
         shard empty, set accept_data_loss = true for one apply"
    )]
    LastVolumeGone { shard: u32 },
    #[error("{}: {}", not_grown(claim, present, wanted), news.as_deref().unwrap_or("its driver has said nothing"))]
    VolumeNotGrown {
        claim: String,
        present: Quantity,
        wanted: Quantity,
        news: Option<String>,
    },
    #[error(
        "{member} cannot write its append-only file, as when its volume is full. Raise \
         storage.size; its log has the cause"
    )]
    AppendFailed { member: String },
    #[error("{member} is writing its data to disk")]
    WritingData { member: String },

    // Changes of size.
    #[error(
        "{member} holds {} of data, and is to have a maxmemory of {}. Delete keys, or apply the \
         earlier resources.memory",
        mebibytes(*data_bytes), mebibytes(*max_bytes)
    )]
    DataTooLarge {
        member: String,
        data_bytes: u64,
        max_bytes: u64,
    },
    #[error(
        "{member} occupies {}, and its new limit allows for {}",
        mebibytes(*resident_bytes), mebibytes(*max_bytes)
    )]
    MemoryInUse {
        member: String,
        resident_bytes: u64,
        max_bytes: u64,
    },
    #[error("the kubelet has not resized {member}{}", prefixed(": ", news))]
    NotResized {
        member: String,
        news: Option<String>,
    },

    // Restarts and removals.
    #[error(
        "restarting {member} would drop the only copy of its data. Add a replica first or, to \
         let it start empty, set accept_data_loss = true for one apply"
    )]
    RestartDropsOnlyCopy { member: String },
    #[error(
        "{version} cannot read the data, which {writer} has written. Stay on {writer} or go to \
         a later version"
    )]
    VersionTooOld { version: Version, writer: Version },
    #[error("{member} is still needed")]
    StillNeeded { member: String },
    #[error(
        "{member} has no slots and still holds keys. To drop them, set accept_data_loss = true \
         for one apply"
    )]
    KeysWithoutSlots { member: String },

    // The slots and tables of a Redis Cluster.
    #[error("slots {slots} are not served")]
    SlotsNotServed { slots: Slots },
    #[error("nobody serves slots {slots}")]
    SlotsNotClaimable { slots: Slots },
    #[error("slots {slots} belong to {id}, which is not a member")]
    SlotsOfStranger { slots: Slots, id: String },
    #[error(
        "no member has the data of slots {slots}. Restore their volumes or, to serve these \
         slots empty, set accept_data_loss = true for one apply"
    )]
    SlotsLost { slots: Slots },
    #[error("two primaries claim the same slots or shard")]
    SlotsDisputed,
    #[error("{member} does not yet see the cluster as the others do")]
    TablesDisagree { member: String },
    #[error(
        "the primary of shard {shard} is down, and {heir} has restarted since and may lack its \
         last writes. Bring the primary back or, to promote {heir} as it is, set \
         accept_data_loss = true for one apply"
    )]
    HeirHasRestarted { shard: u32, heir: String },
    #[error(
        "the primary of shard {shard} is down, and {heir} had been out of sync for minutes by then. \
         Bring the primary back or, to promote {heir} as it is, set accept_data_loss = true for one \
         apply"
    )]
    HeirFellBehind { shard: u32, heir: String },
    #[error(
        "the primary of shard {shard} is down, and {heir} has no data. Bring the primary back \
         or, to promote {heir} as it is, set accept_data_loss = true for one apply"
    )]
    HeirHasNoData { shard: u32, heir: String },

    // Moves of slots.
    #[error("slots are moving")]
    SlotsMoving,
    #[error("the restore cannot go on: {reason}")]
    RestoreMustWait { reason: String },
    #[error("shard {shard} cannot take its slots yet")]
    ReceiverNotReady { shard: u32 },
    #[error(
        "{member} is out of sync, and could be elected without the keys that move. If it cannot \
         catch up, delete its pod"
    )]
    ReceiverReplicaBehind { member: String },
    #[error(
        "slots cannot move from {giver} to {receiver}: apply the earlier number of shards \
         first, with a version that brings every member to {giver}"
    )]
    ReceiverTooOld { giver: Version, receiver: Version },
    #[error(
        "the receiving shard is full: with the next slots {member} needs {}, and its maxmemory \
         is {}. {way_out}",
        mebibytes(*needed_bytes), mebibytes(*max_bytes)
    )]
    ReceiverFull {
        shard: u32,
        member: String,
        needed_bytes: u64,
        max_bytes: u64,
        way_out: &'static str,
    },

    // One primary, and its sentinels.
    #[error("there is no primary")]
    NoPrimary,
    #[error("several members are primary, and no sentinel says which is right")]
    SeveralPrimaries,
    #[error(
        "there is no primary, and a member that is down may have later writes than {heir}. \
         Bring it back or, to promote {heir} as it is, set accept_data_loss = true for one \
         apply"
    )]
    HeirMayBeBehind { heir: String },
    #[error("the sentinels do not all know the primary")]
    SentinelsDisagree,
    #[error("{sentinel} knows no primary")]
    SentinelKnowsNoPrimary { sentinel: String },
    #[error("{sentinel} does not see {primary} as the primary")]
    SentinelMissesPrimary { sentinel: String, primary: String },
    #[error("{sentinel} does not see {member}")]
    SentinelMissesMember { sentinel: String, member: String },
    #[error("{sentinel} is in a failover")]
    SentinelFailingOver { sentinel: String },

    // Ports, and the routes from outside.
    #[error("{member} has yet to reach its primary on the {listener}")]
    OnOtherPort { member: String, listener: Listener },
    #[error("{detail}")]
    RouteNotReady { detail: String },
    #[error("DNS is given external.dns_delay_seconds to learn of {host}")]
    AwaitingDns { host: String },

    // A takeover.
    #[error("shard {shard} has no primary{}", prefixed("; ", causes))]
    ShardHasNoPrimary { shard: u32, causes: Vec<Cause> },
    #[error(
        "{original} has started again with {original_keys} keys, and {copy} still has \
         {copy_keys}. Save those or, to drop them, set accept_data_loss = true for one apply"
    )]
    OriginalLostData {
        original: String,
        original_keys: u64,
        copy: String,
        copy_keys: u64,
    },
    #[error("slots have moved between the original servers since the plan")]
    OriginalSlotsMoved,
    #[error(
        "{heir} has taken over, and {original} is a primary too, which clients may have written \
         to since. Save what it holds or, to drop it, set accept_data_loss = true for one apply"
    )]
    OriginalStillPrimary { heir: String, original: String },
    #[error("the sentinel in {pod} does not answer. If it has been replaced, plan again")]
    OriginalSentinelUnreachable { pod: String },
    #[error(
        "no original server is the primary of shard {shard}, so the new members may hold its only copy. Bring the original \
         primary back, or set accept_data_loss = true for one apply: with \"complete\" the new members \
         are promoted as they are, and with \"observe\" they are removed"
    )]
    NoOriginalPrimary { shard: u32 },

    // The loop's own calls.
    #[error("cannot {activity}: {error}")]
    CallFailed { activity: String, error: String },
    #[error("\"{activity}\" has no effect")]
    NoEffect { activity: String },
}

impl Cause {
    /// Leaves out the facts that may change while the cause lasts, so that its clock runs on.
    pub(super) fn key(&self) -> String {
        match self {
            Self::PodError { member, error } => format!("{member} {}", symptom(error.kind)),
            Self::Unreachable { member, .. } => format!("{member} is unreachable"),
            Self::LastCopyUnreadable { member, .. } => format!("{member} holds the last copy"),
            Self::VolumeNotGrown {
                claim,
                present,
                wanted,
                ..
            } => not_grown(claim, present, wanted),
            // The clock starts anew for as long as evictions make headway.
            Self::DataTooLarge {
                member, data_bytes, ..
            } => format!("{member} holds {}", data_bytes >> 26),
            Self::MemoryInUse { member, .. } => format!("{member} occupies too much"),
            Self::NotResized { member, .. } => format!("{member} is not resized"),
            Self::TablesDisagree { .. } => "the tables disagree".into(),
            Self::ReceiverFull { shard, .. } => format!("shard {shard} is full"),
            Self::ShardHasNoPrimary { shard, .. } => format!("shard {shard} has no primary"),
            Self::OriginalLostData { .. } => "an original primary has lost its data".into(),
            // A step that fails and has no effect by turns is stuck all the same.
            Self::CallFailed { activity, .. } | Self::NoEffect { activity } => activity.clone(),
            _ => self.to_string(),
        }
    }
}

fn symptom(kind: PodErrorKind) -> &'static str {
    match kind {
        PodErrorKind::NotCreated => "cannot create its pod",
        PodErrorKind::Unschedulable => "cannot be scheduled",
        PodErrorKind::Volume => "cannot get its volume",
        PodErrorKind::NoSuchImage | PodErrorKind::ImagePull => "cannot pull its image",
        PodErrorKind::ContainerConfig => "cannot start its container",
        PodErrorKind::Crashing => "keeps exiting",
        PodErrorKind::UnreadableData => "cannot read its data",
        PodErrorKind::NodeDown => "is on a node that is down",
    }
}

fn not_grown(claim: &str, present: &Quantity, wanted: &Quantity) -> String {
    format!("the volume of claim {claim} has {present}, and has not grown to {wanted}")
}

fn prefixed(prefix: &str, items: impl IntoIterator<Item: Display>) -> String {
    items
        .into_iter()
        .map(|it| format!("{prefix}{it}"))
        .collect()
}
