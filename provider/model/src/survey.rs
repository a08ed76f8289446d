//! One look at a workload that something else made.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::acl::Users;
use crate::cluster::{ClusterSpec, Password};
use crate::config::OriginalSettings;
use crate::inventory::Size;
use crate::layout::{Layout, MemberId, Role, Seat};
use crate::record::{Arguments, Record, Terms};
use crate::slots::Slots;
use crate::takeover::{Original, Progress};

#[derive(Clone, Debug)]
pub struct Survey {
    /// The arguments that describe it.
    pub spec: ClusterSpec,
    pub original: Original,
    pub seats: Vec<Seat>,
    pub slots: BTreeMap<u32, Slots>,
    pub topology_key: String,
    /// What each original member's pod takes of its node.
    pub sizes: BTreeMap<MemberId, Size>,
    pub users: Users,
    /// The default user's, if the pods hold it.
    pub password: Option<Password>,
    /// Why nothing could be learnt from the servers themselves.
    pub unreachable: Option<Unreachable>,
    /// Why it cannot be taken over as it is.
    pub refusals: Vec<String>,
    /// What its owner must do first, with the commands.
    pub holds: Vec<String>,
    pub losses: Losses,
}

/// What a takeover may not keep, depending on its arguments. It is part of a cluster's private state.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Losses {
    pub notes: Vec<(When, String)>,
    /// `None` where they could not be read.
    pub settings: Option<OriginalSettings>,
}

/// The arguments under which a note holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum When {
    Always,
    WithProxy,
    WithoutProxy,
    WithoutNetworkPolicy,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreachable {
    #[error(
        "none of the passwords that its pods hold gives the rights of an administrator. Name a Secret \
         with such a login in auth.secret_name: its key `username` is optional"
    )]
    NoLogin,
    #[error("no Redis server answers: {0}")]
    NoAnswer(String),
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

    /// The record, with the original members as they are now.
    pub fn update(&self, record: &Record) -> Record {
        let ours = record
            .retiring
            .iter()
            .filter(|seat| !seat.member.is_original());
        let original = match &record.original {
            // Some of what the first survey saw has gone since.
            Some(original) if original.progress != Progress::Following => Original {
                members: self.original.members.clone(),
                ..original.clone()
            },
            _ => Original {
                waiting: record.waiting().to_vec(),
                services: match &record.original {
                    // With no primary, the roles say nothing of what a Service is for.
                    Some(known) if self.seats.iter().all(|it| it.role != Role::Primary) => {
                        known.services.clone()
                    }
                    _ => self.original.services.clone(),
                },
                ..self.original.clone()
            },
        };
        Record {
            retiring: ours.chain(&self.seats).cloned().collect(),
            slots: self.slots.clone(),
            original: Some(original),
            ..record.clone()
        }
    }
}
