//! What a cluster keeps beside its pods: what it should be, and how far the last change got.
//!
//! This is a stored format, so a new field needs a migration in `format`.

mod arguments;
mod baseline;
mod format;
mod memory;
mod owner;
mod reach;
mod restoring;
mod revision;
mod schedule;
mod stage;
mod takeover;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::catalog::{Catalog, ZoneSpreadSpec};
use crate::cluster::ClusterSpec;
use crate::demand::Constraints;
use crate::layout::{Layout, MemberId, Role, Seat};
use crate::problem::Problem;
use crate::slots::Slots;
use crate::takeover::Original;
pub use arguments::Arguments;
pub use baseline::Baseline;
pub use format::{RECORD_VERSION, RecordError};
pub use owner::Owner;
pub use reach::{Announcing, Naming, PortSwitch};
pub use restoring::Restoring;
pub use revision::RESIZING_PREFIX;
pub use stage::Stage;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub version: u32,
    #[serde(default)]
    pub owner: Owner,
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
    /// Members that were chosen to restart alone, and so try the target out for the others.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub scouts: BTreeSet<MemberId>,
    /// Each shard's slots when last seen whole. Empty until the cluster has formed.
    pub slots: BTreeMap<u32, Slots>,
    /// Set while the slots have yet to be evened out over a new number of shards.
    pub rebalance: Option<Rebalance>,
    /// The slots on their way. A failover can drop the servers' own marks of them.
    pub moving: Vec<SlotMove>,
    pub baseline: Option<Baseline>,
    /// An apply that did not finish had a schedule, so its CronJob may exist.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub had_schedule: bool,
    /// An apply that did not finish had TLSRoutes, so they may exist.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub had_tls_routes: bool,
    /// Only in cluster mode, from the first change of `tls` or `external` on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub announcing: Option<Announcing>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub port_switch: Option<PortSwitch>,
    /// Some proxy was started by an earlier release, and has no port for reads.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_earlier_proxy: bool,
    /// The workload that this cluster replaces, or has replaced.
    #[serde(default, rename = "predecessor")]
    pub original: Option<Original>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restoring: Option<Restoring>,
    /// The URL of the backup that a destroy has taken, until an apply keeps the cluster after all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_backup: Option<String>,
    /// No repair may bring back what a destroy has deleted, until an apply keeps the cluster after all.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_being_destroyed: bool,
    /// The stored record had been deleted, and this one was made from the StatefulSets.
    #[serde(skip)]
    pub is_recovered: bool,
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

    /// A phrase for each field that `now` has otherwise.
    pub fn differences(&self, now: &Self) -> Vec<String> {
        let mut found = changed_fields("the spread's", json!(self.spread), json!(now.spread));
        // The roles mostly share a pool, and the first says it all.
        let mut of_roles = now.constraints.iter().map(|(role, constraints)| {
            let before = json!(self.constraints.get(role));
            changed_fields(&format!("a {role}'s"), before, json!(constraints))
        });
        found.extend(of_roles.find(|it| !it.is_empty()).unwrap_or_default());
        found
    }
}

fn changed_fields(whose: &str, before: Value, now: Value) -> Vec<String> {
    let names = [&before, &now].into_iter().filter_map(Value::as_object);
    let names: BTreeSet<&String> = names.flat_map(|it| it.keys()).collect();
    let changed = names.into_iter().filter(|it| before[it] != now[it]);
    changed
        .map(|it| format!("{whose} {it} went from {} to {}", before[it], now[it]))
        .collect()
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
    /// It differs only in size, and this apply could not resize it.
    NotResized,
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

impl Record {
    pub fn new(target: Arguments, terms: Terms, layout: Layout) -> Self {
        Self {
            version: RECORD_VERSION,
            owner: Owner::default(),
            target,
            settled: None,
            finished: false,
            terms,
            layout,
            retiring: Vec::new(),
            stale_pods: BTreeMap::new(),
            scouts: BTreeSet::new(),
            slots: BTreeMap::new(),
            rebalance: None,
            moving: Vec::new(),
            baseline: None,
            had_schedule: false,
            had_tls_routes: false,
            announcing: None,
            port_switch: None,
            has_earlier_proxy: false,
            original: None,
            restoring: None,
            last_backup: None,
            is_being_destroyed: false,
            is_recovered: false,
        }
    }

    pub fn spec(&self) -> &ClusterSpec {
        &self.target.spec
    }

    /// Whether the controller may repair it, although it is Terraform's.
    pub fn invites_repair(&self) -> bool {
        self.owner == Owner::Terraform && self.spec().auto_repair
    }

    /// That of the last apply that finished or, if none has, the target's.
    pub fn into_applied_spec(self) -> ClusterSpec {
        self.settled.unwrap_or(self.target).spec
    }

    /// The arguments that members may be running under, the earlier first.
    pub fn settled_and_target(&self) -> impl Iterator<Item = &Arguments> {
        self.settled.iter().chain([&self.target])
    }

    pub fn name_of(&self, member: MemberId) -> String {
        match self.original_member(member) {
            Some(original) => original.pod.clone(),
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
}
