//! The names by which programs tell findings apart. They stay when a variant is renamed or reworded.

use super::Difference;

impl Difference {
    /// In CamelCase, like the reason of a Kubernetes condition.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::RecordMissing { .. } => "RecordMissing",
            Self::ApplyUnfinished => "ApplyUnfinished",
            Self::LoginsOutdated { .. } => "LoginsOutdated",
            Self::LoginsUnsettled { .. } => "LoginsUnsettled",
            Self::LoginsUnusable { .. } => "LoginsUnusable",
            Self::SharedObjectDrifted { .. } => "SharedObjectDrifted",
            Self::StatefulSetMissing { .. } => "StatefulSetMissing",
            Self::StatefulSetDrifted { .. } => "StatefulSetDrifted",
            Self::StatefulSetPinned { .. } => "StatefulSetPinned",
            Self::StartedFromEditedStatefulSet { .. } => "StartedFromEditedStatefulSet",
            Self::RestartPending { .. } => "RestartPending",
            Self::ResizePending { .. } => "ResizePending",
            Self::ClaimMissing { .. } => "ClaimMissing",
            Self::ClaimLost { .. } => "ClaimLost",
            Self::ClaimDeleting { .. } => "ClaimDeleting",
            Self::ClaimTooSmall { .. } => "ClaimTooSmall",
            Self::ConfigMapMissing { .. } => "ConfigMapMissing",
            Self::ConfigMapDrifted { .. } => "ConfigMapDrifted",
            Self::StartedFromOtherConfigMap { .. } => "StartedFromOtherConfigMap",
            Self::Unwell(cause) => cause.reason(),
            Self::UsersDrifted { .. } => "UsersDrifted",
            Self::UserRulesChanged { .. } => "UserRulesChanged",
            Self::ReplicationUserOff { .. } => "ReplicationUserOff",
            Self::SettingDrifted { .. } => "SettingDrifted",
            Self::NameNotAnnounced { .. } => "NameNotAnnounced",
            Self::AnnouncementDrifted { .. } => "AnnouncementDrifted",
            Self::SentinelSettingDrifted { .. } => "SentinelSettingDrifted",
            Self::SentinelEntryStale { .. } => "SentinelEntryStale",
            Self::SlotsNotServed { .. } => "SlotsNotServed",
            Self::SlotsOpen { .. } => "SlotsOpen",
            Self::ShardSplit { .. } => "ShardSplit",
            Self::TableEntryStale { .. } => "TableEntryStale",
            Self::PeerUnknown { .. } => "PeerUnknown",
            Self::ClusterDown { .. } => "ClusterDown",
            Self::WeakenedBySharedPlace { .. } => "WeakenedBySharedPlace",
            Self::WeakenedByUnhealthyMember { .. } => "WeakenedByUnhealthyMember",
            Self::WeakenedByFailover { .. } => "WeakenedByFailover",
            Self::SaferLayoutPossible { .. } => "SaferLayoutPossible",
            Self::PoolOrSpreadChanged { .. } => "PoolOrSpreadChanged",
            Self::NotReschedulable { .. } => "NotReschedulable",
            Self::OnlyCopy { .. } => "OnlyCopy",
            Self::CopiesOnOneNode { .. } => "CopiesOnOneNode",
            Self::CopiesInOneZone { .. } => "CopiesInOneZone",
            Self::VotersInOneZone { .. } => "VotersInOneZone",
            Self::NoSentinels => "NoSentinels",
        }
    }
}
