//! The names by which programs tell causes apart. They stay when a variant is renamed or reworded.

use rediskube_model::observed::PodErrorKind;

use super::Cause;

impl Cause {
    /// In CamelCase, like the reason of a Kubernetes condition.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::PodError { error, .. } => pod_error_reason(error.kind),
            Self::PlannedNodeTaken { .. } => "PlannedNodeTaken",
            Self::NotRunning { .. } => "NotRunning",
            Self::Stopping { .. } => "Stopping",
            Self::Loading { .. } => "Loading",
            Self::Unreachable { .. } => "Unreachable",
            Self::NotReady { .. } => "NotReady",
            Self::MemberListOutdated { .. } => "MemberListOutdated",
            Self::LoginsUnusable { .. } => "LoginsUnusable",
            Self::MemberHasNoPrimary { .. } => "MemberHasNoPrimary",
            Self::ReplicaTooOld { .. } => "ReplicaTooOld",
            Self::Syncing { .. } => "Syncing",
            Self::OutOfSync { .. } => "OutOfSync",
            Self::WrongPrimary { .. } => "WrongPrimary",
            Self::UnexpectedPrimary { .. } => "UnexpectedPrimary",
            Self::SyncLoop { .. } => "SyncLoop",
            Self::AwaitingNewVolume { .. } => "AwaitingNewVolume",
            Self::LastVolumeGone { .. } => "LastVolumeGone",
            Self::LastCopyUnreadable { .. } => "LastCopyUnreadable",
            Self::VolumeNotGrown { .. } => "VolumeNotGrown",
            Self::AppendFailed { .. } => "AppendFailed",
            Self::WritingData { .. } => "WritingData",
            Self::DataTooLarge { .. } => "DataTooLarge",
            Self::MemoryInUse { .. } => "MemoryInUse",
            Self::NotResized { .. } => "NotResized",
            Self::RestartDropsOnlyCopy { .. } => "RestartDropsOnlyCopy",
            Self::VersionTooOld { .. } => "VersionTooOld",
            Self::StillNeeded { .. } => "StillNeeded",
            Self::KeysWithoutSlots { .. } => "KeysWithoutSlots",
            Self::SlotsNotServed { .. } => "SlotsNotServed",
            Self::SlotsNotClaimable { .. } => "SlotsNotClaimable",
            Self::SlotsOfStranger { .. } => "SlotsOfStranger",
            Self::SlotsLost { .. } => "SlotsLost",
            Self::SlotsDisputed => "SlotsDisputed",
            Self::TablesDisagree { .. } => "TablesDisagree",
            Self::HeirFellBehind { .. } => "HeirFellBehind",
            Self::HeirHasRestarted { .. } => "HeirHasRestarted",
            Self::HeirHasNoData { .. } => "HeirHasNoData",
            Self::RestoreMustWait { .. } => "RestoreMustWait",
            Self::SlotsMoving => "SlotsMoving",
            Self::ReceiverNotReady { .. } => "ReceiverNotReady",
            Self::ReceiverReplicaBehind { .. } => "ReceiverReplicaBehind",
            Self::ReceiverTooOld { .. } => "ReceiverTooOld",
            Self::ReceiverFull { .. } => "ReceiverFull",
            Self::NoPrimary => "NoPrimary",
            Self::SeveralPrimaries => "SeveralPrimaries",
            Self::HeirMayBeBehind { .. } => "HeirMayBeBehind",
            Self::SentinelsDisagree => "SentinelsDisagree",
            Self::SentinelKnowsNoPrimary { .. } => "SentinelKnowsNoPrimary",
            Self::SentinelMissesPrimary { .. } => "SentinelMissesPrimary",
            Self::SentinelMissesMember { .. } => "SentinelMissesMember",
            Self::SentinelFailingOver { .. } => "SentinelFailingOver",
            Self::OnOtherPort { .. } => "OnOtherPort",
            Self::RouteNotReady { .. } => "RouteNotReady",
            Self::AwaitingDns { .. } => "AwaitingDns",
            Self::ShardHasNoPrimary { .. } => "ShardHasNoPrimary",
            Self::OriginalLostData { .. } => "OriginalLostData",
            Self::OriginalSlotsMoved => "OriginalSlotsMoved",
            Self::OriginalStillPrimary { .. } => "OriginalStillPrimary",
            Self::OriginalSentinelUnreachable { .. } => "OriginalSentinelUnreachable",
            Self::NoOriginalPrimary { .. } => "NoOriginalPrimary",
            Self::CallFailed { .. } => "CallFailed",
            Self::NoEffect { .. } => "NoEffect",
        }
    }
}

fn pod_error_reason(kind: PodErrorKind) -> &'static str {
    match kind {
        PodErrorKind::NotCreated => "PodNotCreated",
        PodErrorKind::Unschedulable => "Unschedulable",
        PodErrorKind::Volume => "VolumeUnavailable",
        PodErrorKind::NoSuchImage => "NoSuchImage",
        PodErrorKind::ImagePull => "ImagePullFailed",
        PodErrorKind::ContainerConfig => "ContainerConfigInvalid",
        PodErrorKind::Crashing => "Crashing",
        PodErrorKind::UnreadableData => "UnreadableData",
        PodErrorKind::NodeDown => "NodeDown",
    }
}
