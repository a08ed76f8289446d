//! A Redis that something else made, and how far our members have come in replacing it.
//!
//! Its servers take part in the loop as retiring members, which the runtime knows to treat gently.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::acl::Users;
use crate::cluster::{ClusterSpec, Password};
use crate::inventory::Size;
use crate::layout::{Layout, MemberId, Seat};
use crate::names::SENTINEL_PORT;
use crate::record::{Arguments, Record, Terms};
use crate::slots::Slots;

/// Old members are numbered from here, far above any index that placement gives out.
pub const FIRST_OLD_INDEX: u32 = 1000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Takeover {
    #[default]
    Observe,
    Replicate,
    Complete,
}

/// Part of the record, and so a stored format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Predecessor {
    pub maker: String,
    pub members: BTreeMap<MemberId, OldMember>,
    pub progress: Progress,
    /// Our members that are placed and are not to start yet, in the order in which they will.
    pub waiting: Vec<Seat>,
    /// The name under which its sentinels know the primary.
    pub master_name: Option<String>,
    /// The certificates of the CA that its servers trust.
    pub authority: Option<String>,
    /// Its clients' Services, which outlive it.
    pub services: Vec<KeptService>,
    /// How to drop what made it, once it has been taken over.
    pub farewell: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    /// Ours only copy, so they can be taken away again.
    #[default]
    Following,
    HandingOver,
    /// Ours lead every shard, and the kept Services select them.
    HandedOver,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OldMember {
    pub pod: String,
    pub container: String,
    pub port: u16,
    /// What would start the pod again.
    pub controller: Option<Controller>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Controller {
    pub kind: ControllerKind,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ControllerKind {
    StatefulSet,
    Deployment,
    ReplicaSet,
    DaemonSet,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeptService {
    pub name: String,
    pub is_headless: bool,
    /// The component of the pods that it is to select. `None` is all of them.
    pub component: Option<String>,
    /// For each of its ports, the name of our pods' port.
    pub ports: BTreeMap<u16, String>,
}

/// What one look at a foreign workload shows.
#[derive(Clone, Debug)]
pub struct Survey {
    /// The arguments that describe it.
    pub spec: ClusterSpec,
    pub predecessor: Predecessor,
    pub seats: Vec<Seat>,
    pub slots: BTreeMap<u32, Slots>,
    pub topology_key: String,
    /// What each old member's pod takes of its node.
    pub sizes: BTreeMap<MemberId, Size>,
    pub users: Users,
    /// The default user's, if the pods hold it.
    pub password: Option<Password>,
    /// Why nothing could be learnt from the servers themselves.
    pub silence: Option<Silence>,
    /// Why it cannot be taken over as it is.
    pub obstacles: Vec<String>,
    /// What its owner must do first, with the commands.
    pub holds: Vec<String>,
    /// What a takeover cannot keep.
    pub losses: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Silence {
    #[error(
        "none of the passwords that its pods hold gives the rights of an administrator. Name a Secret \
         with such a login in auth.secret_name: its key `username` is optional"
    )]
    NoLogin,
    #[error("no Redis server answers: {0}")]
    NoAnswer(String),
}

impl KeptService {
    pub fn leads_to_sentinels(&self) -> bool {
        self.ports
            .get(&SENTINEL_PORT)
            .is_some_and(|target| target == "sentinel")
    }
}

impl Survey {
    /// A record with none of our members, under which the workload can be observed.
    pub fn record(&self) -> Record {
        let arguments = Arguments::new(self.spec.clone());
        let layout = Layout {
            topology_key: self.topology_key.clone(),
            ..Layout::default()
        };
        self.update(&Record::new(arguments, Terms::default(), layout))
    }

    /// The record, with the old members as they are now.
    pub fn update(&self, record: &Record) -> Record {
        let ours = record.retiring.iter().filter(|seat| !seat.member.is_old());
        let predecessor = match &record.predecessor {
            // Some of what the first survey saw has gone since.
            Some(old) if old.progress != Progress::Following => Predecessor {
                members: self.predecessor.members.clone(),
                ..old.clone()
            },
            _ => Predecessor {
                waiting: record.waiting().to_vec(),
                ..self.predecessor.clone()
            },
        };
        Record {
            retiring: ours.chain(&self.seats).cloned().collect(),
            slots: self.slots.clone(),
            predecessor: Some(predecessor),
            ..record.clone()
        }
    }
}

impl MemberId {
    pub fn is_old(self) -> bool {
        let (Self::Data { index, .. } | Self::Sentinel(index) | Self::Proxy(index)) = self;
        index >= FIRST_OLD_INDEX
    }
}

impl Record {
    /// `None` for a cluster that replaced nothing.
    pub fn progress(&self) -> Option<Progress> {
        self.predecessor.as_ref().map(|old| old.progress)
    }

    /// Whether old members may still be leading.
    pub fn awaits_handover(&self) -> bool {
        self.progress()
            .is_some_and(|progress| progress != Progress::HandedOver)
    }

    /// The predecessor, while any of its members is left.
    pub fn lingering(&self) -> Option<&Predecessor> {
        let has_members = self.retiring.iter().any(|seat| seat.member.is_old());
        self.predecessor.as_ref().filter(|_| has_members)
    }

    pub fn old_member(&self, member: MemberId) -> Option<&OldMember> {
        self.predecessor.as_ref()?.members.get(&member)
    }

    pub fn waiting(&self) -> &[Seat] {
        self.predecessor.as_ref().map_or(&[], |old| &old.waiting)
    }

    pub fn kept_services(&self) -> &[KeptService] {
        self.predecessor.as_ref().map_or(&[], |old| &old.services)
    }
}
