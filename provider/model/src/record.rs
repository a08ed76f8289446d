//! What a cluster keeps beside its pods: what it should be, and how far the last change got.
//!
//! This is a stored format. Even a new field needs a new version, since an older provider would
//! drop it or fail on it. Version 2 adds `memory_rule`. A record of version 1 keeps its version.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::budget::MemoryRule;
use crate::catalog::{Catalog, ZoneSpreadSpec};
use crate::cluster::{ClusterSpec, SecurityContext};
use crate::config::{self, Config};
use crate::demand::Constraints;
use crate::digest;
use crate::layout::{Layout, MemberId, Role, Seat};
use crate::problem::Problem;
use crate::slots::Slots;
use crate::takeover::Predecessor;
use crate::version::Version;

pub const RECORD_VERSION: u32 = 2;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub version: u32,
    /// What the last apply aimed at.
    pub target: Arguments,
    /// What the last apply that finished aimed at. `None` until the create has finished.
    pub settled: Option<Arguments>,
    /// False from the start of an apply until nothing is left to do.
    pub finished: bool,
    pub terms: Terms,
    pub layout: Layout,
    /// Members to remove once nothing depends on them.
    pub retiring: Vec<Seat>,
    /// Pods to replace although their revision is current, by uid.
    pub stale_pods: BTreeMap<String, Staleness>,
    /// Each shard's slots when last seen whole. Empty until the cluster has formed.
    pub slots: BTreeMap<u32, Slots>,
    /// Set while the slots have yet to be evened out over a new number of shards.
    pub rebalance: Option<Rebalance>,
    /// The slots on their way. A failover can drop the servers' own marks of them.
    pub moving: Vec<SlotMove>,
    pub baseline: Option<Baseline>,
    /// The workload that this cluster replaces, or has replaced.
    #[serde(default)]
    pub predecessor: Option<Predecessor>,
    /// The stored record had been deleted, and this one was made from the StatefulSets.
    #[serde(skip)]
    pub is_salvaged: bool,
}

/// What pools, selectors and the spread came to when the target was planned.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Terms {
    pub constraints: BTreeMap<Role, Constraints>,
    pub spread: ZoneSpreadSpec,
}

impl Terms {
    pub fn of(spec: &ClusterSpec, catalog: &Catalog) -> Result<Self, Problem> {
        let constraints = spec
            .roles()
            .into_iter()
            .map(|role| Ok((role, spec.constraints(role, catalog)?)));
        Ok(Self {
            constraints: constraints.collect::<Result<_, Problem>>()?,
            spread: ZoneSpreadSpec {
                name: String::new(),
                ..spec.spread(catalog)?
            },
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Arguments {
    /// With the defaults of the release that applied them.
    pub spec: ClusterSpec,
    pub image: String,
    #[serde(default, skip_serializing_if = "MemoryRule::is_implied")]
    pub memory_rule: MemoryRule,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Staleness {
    /// The layout has it on another node.
    Relocated,
    /// It was failing when the apply began, and would otherwise sit out its back-off.
    Failing,
    /// It was started from a template that someone had edited, or from a config file of another change.
    Edited,
    /// A setting was removed or changed, and only a restart takes that up.
    SettingRemoved,
}

/// Whether slots move before or after the members restart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rebalance {
    BeforeRestarts,
    AfterRestarts,
}

/// Between shards, so that it holds whichever member leads.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SlotMove {
    pub from: u32,
    pub to: u32,
    pub slots: Slots,
}

/// What the servers reported just after they were configured. Servers rewrite what they are
/// given, differently in each version, so drift is judged against this and not against the spec.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Baseline {
    /// The server's full version.
    pub server: String,
    pub config_revision: String,
    pub config: Config,
    /// Values seen while the spec did not set them: what removing a setting goes back to.
    pub defaults: Config,
    pub users_revision: String,
    /// Each user's rules, with no passwords.
    pub rules: BTreeMap<String, String>,
    /// What wrote the data, for when no server can be asked.
    pub data_version: Version,
}

#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    #[error(
        "it has format version {0}, and this provider reads up to {RECORD_VERSION}: upgrade the provider"
    )]
    TooNew(u64),
    #[error("it is not a valid record: {0}")]
    Invalid(#[from] serde_json::Error),
}

impl Record {
    pub fn new(target: Arguments, terms: Terms, layout: Layout) -> Self {
        Self {
            version: RECORD_VERSION,
            target,
            settled: None,
            finished: false,
            terms,
            layout,
            retiring: Vec::new(),
            stale_pods: BTreeMap::new(),
            slots: BTreeMap::new(),
            rebalance: None,
            moving: Vec::new(),
            baseline: None,
            predecessor: None,
            is_salvaged: false,
        }
    }

    pub fn from_json(text: &str) -> Result<Self, RecordError> {
        let value: Value = serde_json::from_str(text)?;
        match value["version"].as_u64() {
            Some(version) if version > RECORD_VERSION.into() => Err(RecordError::TooNew(version)),
            _ => Ok(serde_json::from_value(value)?),
        }
    }

    pub fn spec(&self) -> &ClusterSpec {
        &self.target.spec
    }

    /// The arguments that members may be running under, the earlier first.
    pub fn settled_and_target(&self) -> impl Iterator<Item = &Arguments> {
        self.settled.iter().chain([&self.target])
    }

    pub fn name_of(&self, member: MemberId) -> String {
        match self.old_member(member) {
            Some(old) => old.pod.clone(),
            None => member.name(&self.spec().name),
        }
    }

    /// The layout's members and the retiring ones.
    pub fn seats(&self) -> impl Iterator<Item = &Seat> {
        self.layout.seats.iter().chain(&self.retiring)
    }

    pub fn is_retiring(&self, member: MemberId) -> bool {
        self.retiring.iter().any(|seat| seat.member == member)
    }

    pub fn shards(&self) -> BTreeSet<u32> {
        self.seats()
            .filter_map(|seat| seat.member.shard())
            .collect()
    }

    /// A digest of a data member's config file.
    pub fn config_revision(&self) -> String {
        self.target.config_revision()
    }

    /// A digest of all that a pod of this role takes up only by restarting.
    pub fn pod_revision(&self, role: Role) -> String {
        let tolerations = self
            .terms
            .constraints
            .get(&role)
            .map(|constraints| &constraints.tolerations);
        let settings = json!([self.target.pod_settings(role), tolerations]);
        digest::short(without_empty(settings).to_string())
    }
}

impl Arguments {
    /// Those of a cluster that is created now.
    pub fn new(spec: ClusterSpec) -> Self {
        Self {
            image: spec.chosen_image(),
            memory_rule: MemoryRule::Budgeted,
            spec,
        }
    }

    /// It is taken from the arguments and not from the rendered pod, so that a release that
    /// renders differently restarts nothing. A new argument must be empty here while it is unset.
    pub fn pod_settings(&self, role: Role) -> Value {
        let spec = &self.spec;
        let sizes: Vec<_> = spec
            .containers(role)
            .iter()
            .map(|size| {
                json!([
                    size.cpu.millis(),
                    size.memory.units(),
                    size.cpu_limit.as_ref().map(|limit| limit.millis())
                ])
            })
            .collect();
        let pairs = |map: &BTreeMap<String, String>, keep: fn(&str) -> bool| -> Vec<String> {
            map.iter()
                .filter(|(key, _)| keep(key))
                .map(|(key, value)| format!("{key}={value}"))
                .collect()
        };
        let holds_data = matches!(role, Role::Primary | Role::Replica);
        without_empty(json!({
            "image": if role == Role::Proxy { spec.sentinel.proxy.as_ref().map(|proxy| &proxy.image) } else { Some(&self.image) },
            "sizes": sizes,
            "labels": pairs(&spec.labels, |_| true),
            "annotations": pairs(&spec.annotations, |_| true),
            "priority_class": spec.priority_class_name,
            "service_account": spec.service_account_name,
            "pull_secrets": spec.image_pull_secrets,
            "security": (spec.security_context != SecurityContext::default()).then_some(&spec.security_context),
            "tls": spec.tls,
            "env": holds_data.then(|| pairs(&spec.env, |_| true)),
            "volumes": holds_data.then_some(&spec.volumes),
            "sidecars": holds_data.then(|| spec.sidecars.iter().map(|(name, each)| json!([name, each.image, each.command, each.args, pairs(&each.env, |_| true)])).collect::<Vec<_>>()),
            "config": holds_data.then(|| pairs(&spec.config, config::is_in_pod_revision)),
            "exporter": (holds_data && spec.exporter.enabled).then_some(&spec.exporter.image),
        }))
    }
}

/// Drops the entries that are null or empty, and sorts the rest.
fn without_empty(value: Value) -> Value {
    let is_empty = |value: &Value| [json!(null), json!([]), json!({})].contains(value);
    match value {
        Value::Object(map) => {
            let sorted: BTreeMap<_, _> = map
                .into_iter()
                .map(|(key, value)| (key, without_empty(value)))
                .collect();
            Value::Object(
                sorted
                    .into_iter()
                    .filter(|(_, value)| !is_empty(value))
                    .collect(),
            )
        }
        Value::Array(items) => Value::Array(items.into_iter().map(without_empty).collect()),
        other => other,
    }
}
