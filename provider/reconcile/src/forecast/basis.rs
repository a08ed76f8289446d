//! What a refresh notes for the forecast, beyond what the outputs say.

use std::collections::{BTreeMap, BTreeSet};

use rediskube_model::budget::MemoryRule;
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::layout::{MemberId, Role, Survive, Survives};
use rediskube_model::survey::Losses;
use rediskube_model::version::Version;
use serde::{Deserialize, Serialize};

use crate::change::{data_versions, image_for};
use crate::plan::{Plan, Snapshot};
use crate::view::View;

const VERSION: u32 = 1;

/// A stored format. Every refresh makes it anew, so one of another version is left unread.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Basis {
    version: u32,
    /// A pool, taint or spread of the same plan calls for a change of the cluster.
    pub awaits_catalog: bool,
    /// The members whose node is down, and whose data is safe elsewhere.
    pub replaceable: Vec<MemberId>,
    /// The home primaries that are replicas.
    pub(super) displaced: Vec<String>,
    pub(super) is_unfinished: bool,
    pub(super) image: String,
    pub(super) memory_rule: MemoryRule,
    /// The versions that have written the data.
    pub(super) writers: Vec<Version>,
    /// In whole mebibytes, so that the state does not change with every key.
    pub(super) shard_bytes: BTreeMap<u32, u64>,
    pub(super) storage_classes: BTreeSet<Option<String>>,
    /// The keys of `config` that can be removed with no restart.
    pub(super) resettable: BTreeSet<String>,
    /// What the spread demands.
    pub(super) demand: Survive,
    pub(super) repair: Option<Repair>,
    /// Set until the handover from an original workload begins.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) losses: Option<Losses>,
}

/// What the planner would do with the same arguments.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Repair {
    pub lines: Vec<String>,
    pub away: Vec<String>,
    pub must_wait: bool,
    /// `None` while members are away, or cannot be moved.
    pub survives: Option<Survives>,
}

impl Basis {
    pub fn of(snapshot: &Snapshot) -> Self {
        let (record, existing) = (&snapshot.record, snapshot.existing());
        let view = View::new(record, &snapshot.observed);
        let spec = existing.true_spec();
        let has_default = |key: &&String| {
            (record.baseline.as_ref()).is_some_and(|it| it.default_of(key).is_some())
        };
        let size = |shard| {
            Some((
                shard,
                view.data_bytes(shard)?.checked_next_multiple_of(1 << 20)?,
            ))
        };
        let claims = view.seats().filter_map(|(_, state)| state.claim.as_ref());
        let mut writers = data_versions(existing);
        writers.dedup();
        Self {
            version: VERSION,
            awaits_catalog: false,
            replaceable: existing.replaceable(),
            displaced: (view.seats().map(|(seat, _)| seat))
                .filter(|seat| seat.role == Role::Primary && view.is_in_sync(seat.member))
                .map(|seat| view.name(seat.member))
                .collect(),
            is_unfinished: !record.finished && !record.is_recovered && !snapshot.is_only_observed(),
            image: image_for(&spec, Some(record)),
            memory_rule: record.target.memory_rule,
            writers,
            shard_bytes: record.shards().into_iter().filter_map(size).collect(),
            storage_classes: claims.map(|claim| claim.class.clone()).collect(),
            resettable: spec.config.keys().filter(has_default).cloned().collect(),
            demand: record.terms.spread.survive,
            repair: None,
            losses: snapshot.survey.as_ref().map(|it| it.losses.clone()),
        }
    }

    /// For a state that no refresh of this release has seen.
    pub fn without_refresh(spec: &ClusterSpec) -> Self {
        let image = spec.chosen_image();
        Self {
            writers: Vec::from_iter(Version::of_image(&image)),
            storage_classes: [spec.storage.class.clone()].into(),
            image,
            ..Self::default()
        }
    }

    pub fn note_repair(&mut self, plan: &Plan) {
        let changes = &plan.changes;
        let mut lines = changes.work();
        let refusal = plan.cannot_move.as_ref();
        lines.extend(refusal.map(|it| format!("leave every member where it is: {}", it.title)));
        let is_whole = changes.away.is_empty() && refusal.is_none();
        self.repair = Some(Repair {
            lines,
            away: changes.away.clone(),
            must_wait: changes.must_wait,
            survives: is_whole.then_some(plan.target.layout.survives),
        });
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        serde_json::json!(self).to_string().into_bytes()
    }

    pub fn from_bytes(stored: &[u8]) -> Option<Self> {
        let basis: Self = serde_json::from_slice(stored).ok()?;
        (basis.version == VERSION).then_some(basis)
    }
}
