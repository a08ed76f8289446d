//! A Redis that something else made, and how far our members have come in replacing it.
//!
//! Its servers take part in the loop as retiring members, on which only a few kinds of step are allowed.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::layout::{MemberId, Seat};
use crate::names::{REDIS_PORT, SENTINEL_PORT};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Takeover {
    #[default]
    Observe,
    Replicate,
    Complete,
}

/// The workload that a takeover replaces. It is part of the record, and so a stored format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Original {
    pub maker: String,
    pub members: BTreeMap<MemberId, OriginalMember>,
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
    #[serde(rename = "farewell")]
    pub cleanup_advice: Vec<String>,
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
pub struct OriginalMember {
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
    /// It selects nothing, and is to be an alias of our Service over that component.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_external_name: bool,
}

impl KeptService {
    /// Whether a client that dials its name reaches pods on 6379.
    pub fn has_usual_port(&self) -> bool {
        !self.is_external_name && (self.is_headless || self.ports.contains_key(&REDIS_PORT))
    }

    pub fn leads_to_sentinels(&self) -> bool {
        self.ports
            .get(&SENTINEL_PORT)
            .is_some_and(|target| target == "sentinel")
    }
}
