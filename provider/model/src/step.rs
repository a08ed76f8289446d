//! Steps: the safe actions from which every change is made.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::layout::MemberId;
use crate::record::Record;
use crate::resize::ContainerSizes;
use crate::slots::Slots;

/// Each step can be cut off at any point, and can be repeated.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Writes the internal Secret, with a new password beside the old one.
    WriteLogins,
    /// Gives clients the new password, and drops the old one unless it is to be kept.
    SettleLogins,
    /// Writes the objects that all members share.
    WriteShared,
    /// Writes the CronJob and its rights, or deletes them.
    WriteSchedule,
    /// Writes the Services and routes of `external`, or deletes them.
    WriteRoutes,
    /// Has every member of a Redis Cluster use the target's protocol on the bus, all at one moment.
    SwitchBus,
    /// Loads what the shards still lack of the record's restore.
    Restore,
    /// Removes a restore's bookmarks from the shards.
    EndRestore,
    On(MemberId, Action),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// Writes the member's config file, claim and StatefulSet, which leads the pod to its planned node.
    Create,
    /// Writes the StatefulSet with no pin. The pod is left as it is.
    WriteWorkload,
    /// Creates the claim, or grows it.
    WriteClaim,
    /// Writes the config file and the StatefulSet, then replaces the pod.
    Restart {
        pinned: bool,
    },
    /// Marks the running pod as being resized, and has it ask for these sizes.
    Resize(ContainerSizes),
    /// Writes the StatefulSet, then marks the pod, which has its new sizes, as current.
    FinishResize,
    /// Has the pod ask for the sizes that it has. The loop then restarts it.
    AbandonResize,
    /// Deletes the claim and the pod, so that the member starts empty.
    Rebuild,
    /// Deletes every object of the member, its claim too, and waits for no node that is down. An
    /// original member keeps its claims.
    Remove,
    /// Sets these on the server, in order, then writes the config file.
    Configure(Vec<(String, String)>),
    /// Sets these on the server alone, for as long as a move or a sync needs them.
    Tune(Vec<(String, String)>),
    /// On an original member, this only adds the user with which ours copy from it.
    WriteUsers,
    /// Takes from an original member all that it was given for ours.
    DropReplicationUser,
    FeedReplicas,
    Meet(Vec<MemberId>),
    Forget(Vec<String>),
    /// Takes slots that nobody serves.
    Claim(Slots),
    /// Becomes a replica of this member. Whatever it held is dropped.
    Follow(MemberId),
    Promote(Promotion),
    /// Hands slots, with their keys, to another primary. It may end early, but only after some keys have moved.
    Move {
        to: MemberId,
        slots: Slots,
        atomically: bool,
    },
    /// Drops the marks of slots that are not on their way anywhere.
    Close(Slots),
    /// Has a sentinel drop all that it knows, and look for the primary again.
    Unwatch,
    /// Has a sentinel drop the replicas and sentinels that it knows, and find them again.
    Rediscover,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Promotion {
    /// The primary stops taking writes until the replica has them all.
    Coordinated,
    /// The primary is gone; the other primaries vote, or a sentinel chooses.
    Forced,
    /// The primary is gone, and nobody is left to vote or choose.
    Unilateral,
}

// Mildest first.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Disruption {
    #[default]
    None,
    Failover,
    Restart,
    Move,
}

impl fmt::Display for Disruption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl Step {
    pub fn describe(&self, record: &Record) -> String {
        let (member, action) = match self {
            Self::WriteLogins => return "write the internal Secret".into(),
            Self::SettleLogins => return "publish the password".into(),
            Self::WriteShared => return "write the shared objects".into(),
            Self::WriteSchedule => return "write the backup schedule".into(),
            Self::WriteRoutes => return "write the routes from outside".into(),
            Self::SwitchBus => return "switch the protocol of the cluster bus".into(),
            Self::Restore => return "restore the data".into(),
            Self::EndRestore => return "finish the restore".into(),
            Self::On(member, action) => (record.name_of(*member), action),
        };
        match action {
            Action::Create => format!("create {member}"),
            Action::WriteWorkload => format!("write the StatefulSet of {member}"),
            Action::WriteClaim => format!("write the claim of {member}"),
            Action::Restart { .. } => format!("restart {member}"),
            Action::Resize(_) => format!("resize {member}"),
            Action::FinishResize => format!("finish the resize of {member}"),
            Action::AbandonResize => format!("give up the resize of {member}"),
            Action::Rebuild => format!("give {member} a new volume"),
            Action::Remove => format!("remove {member}"),
            Action::Configure(_) => format!("configure {member}"),
            Action::Tune(settings) => {
                let keys: Vec<&str> = settings.iter().map(|(key, _)| key.as_str()).collect();
                format!("set {} on {member}", keys.join(", "))
            }
            Action::Unwatch => format!("have {member} look for the primary again"),
            Action::Rediscover => format!("have {member} find its peers again"),
            Action::WriteUsers => format!("write the users of {member}"),
            Action::DropReplicationUser => format!("drop the replication user from {member}"),
            Action::FeedReplicas => format!("let {member} feed replicas"),
            Action::Meet(peers) => format!("introduce {member} to {} members", peers.len()),
            Action::Forget(ids) => format!("have {member} forget {} servers", ids.len()),
            Action::Claim(slots) => format!("give {member} {} slots", slots.len()),
            Action::Follow(primary) => format!("have {member} follow {}", record.name_of(*primary)),
            Action::Promote(_) => format!("fail over to {member}"),
            Action::Move { to, slots, .. } => format!(
                "move {} slots from {member} to {}",
                slots.len(),
                record.name_of(*to)
            ),
            Action::Close(slots) => format!("close {} slots on {member}", slots.len()),
        }
    }
}
