//! From a cluster as it is and new arguments to the record that an apply works towards.

mod checks;
mod fit;
mod recover;
pub(crate) mod risks;
mod seating;
mod sizes;
mod summary;
mod versions;

use std::collections::{BTreeMap, BTreeSet};

use rediskube_model::cluster::ClusterSpec;
use rediskube_model::config;
use rediskube_model::layout::{Layout, MemberId, Role, Seat};
use rediskube_model::memory::limit;
use rediskube_model::observed::{MemberState, Observed, PodErrorKind};
use rediskube_model::record::{Arguments, Rebalance, Record, Staleness, Terms};
use rediskube_model::takeover::{Progress, Takeover};
use rediskube_model::version::Version;
use rediskube_placement::Current;

pub use crate::disruption::disruption_between;
use crate::member::{has_failed, where_it_is};
use crate::reach;
use crate::settings::has_started_otherwise;
use crate::view::View;
pub use checks::{refusals, refusals_of_replacement, warnings};
pub(crate) use seating::kept_claims;
pub use seating::kept_shards_beyond;
pub use sizes::only_sizes_differ;
pub use summary::Summary;
pub(crate) use summary::{about, counted, failovers, listed, waiting_for, without};
pub(crate) use versions::data_versions;

/// A cluster that exists.
#[derive(Clone, Copy)]
pub struct Existing<'a> {
    pub record: &'a Record,
    pub observed: &'a Observed,
}

/// What the arguments ask for, with pools looked up.
#[derive(Clone, Debug)]
pub struct Wanted {
    pub arguments: Arguments,
    pub terms: Terms,
}

/// A cluster keeps its image while its arguments name the same one, whatever a later release's default.
pub fn image_for(spec: &ClusterSpec, record: Option<&Record>) -> String {
    let earlier = record.into_iter().flat_map(Record::settled_and_target);
    let mut same = earlier.filter(|earlier| earlier.spec.names_same_image_as(spec));
    same.next()
        .map_or_else(|| spec.chosen_image(), |earlier| earlier.image.clone())
}

impl<'a> Existing<'a> {
    fn view(&self) -> View<'a> {
        View::new(self.record, self.observed)
    }

    pub fn wanted(&self) -> Wanted {
        Wanted {
            arguments: self.record.target.clone(),
            terms: self.record.terms.clone(),
        }
    }

    /// The arguments that describe the cluster: those of the last apply that finished, with the
    /// image of an unfinished upgrade once that can no longer be turned back.
    pub fn true_spec(&self) -> ClusterSpec {
        let target = self.record.spec();
        let Some(settled) = &self.record.settled else {
            return target.clone();
        };
        let earlier = Version::of_image(&settled.image);
        let can_return = versions::data_versions(*self)
            .into_iter()
            .all(|writer| earlier.is_none_or(|earlier| earlier.can_read(writer)));
        let image = if can_return { &settled.spec } else { target };
        ClusterSpec {
            engine: image.engine,
            version: image.version.clone(),
            image: image.image.clone(),
            takeover: match (self.record.progress(), settled.spec.takeover) {
                // The last of turning back is to delete the record.
                (Some(Progress::Following), Takeover::Observe) => Takeover::Replicate,
                (Some(Progress::HandingOver | Progress::HandedOver), _)
                    if !self.record.finished =>
                {
                    target.takeover
                }
                (_, stage) => stage,
            },
            ..settled.spec.clone()
        }
    }

    /// The members from which placement starts.
    pub fn current(&self, wanted: &Wanted) -> Vec<Current> {
        let view = self.view();
        let trial = Record {
            target: wanted.arguments.clone(),
            terms: wanted.terms.clone(),
            ..self.record.clone()
        };
        let revisions: BTreeMap<Role, String> = wanted
            .terms
            .constraints
            .keys()
            .map(|role| (*role, trial.pod_revision(*role)))
            .collect();
        let has_objects = |seat: &&Seat| {
            let state = view.state(seat.member);
            let is_leaving = seat.member.is_original()
                || (self.record.is_retiring(seat.member) && state.workload.is_none());
            !is_leaving
                && (state.workload.is_some() || state.claim.is_some() || state.pod.is_some())
        };
        let current = self.record.seats().filter(has_objects).map(|seat| {
            let state = view.state(seat.member);
            let has_heir = seat
                .member
                .shard()
                .and_then(|shard| self.record.layout.home_primary(shard))
                .is_some_and(|home| home != seat.member);
            let role = if seat.role == Role::Primary && has_heir {
                Role::Replica
            } else {
                seat.role
            };
            let runs_on = state.pod.as_ref().is_some_and(|pod| {
                pod.node.is_some() && Some(&pod.revision) == revisions.get(&role)
            });
            Current {
                seat: Seat {
                    role,
                    ..where_it_is(seat, state)
                },
                replace: has_other_storage(&wanted.arguments.spec, seat.member, state),
                restarts: !runs_on && state.pod_error_kind() != Some(PodErrorKind::NodeDown),
            }
        });
        current.collect()
    }

    /// The record's own layout, with each member where it is now.
    pub fn layout_as_it_is(&self) -> Layout {
        let view = self.view();
        let seats = view.seats().map(|(seat, state)| Seat {
            node: where_it_is(seat, state).node.or(seat.node.clone()),
            ..seat.clone()
        });
        Layout {
            seats: seats.collect(),
            ..self.record.layout.clone()
        }
    }

    /// Members that the new layout leaves out retire, and nothing that was under way is dropped.
    pub fn retarget(&self, wanted: Wanted, layout: Layout) -> Record {
        let (view, spec) = (self.view(), &wanted.arguments.spec);
        let left_out = self
            .record
            .seats()
            .filter(|seat| layout.seat(seat.member).is_none());
        Record {
            retiring: left_out
                .map(|seat| where_it_is(seat, view.state(seat.member)))
                .collect(),
            stale_pods: self.stale_pods(&wanted.arguments, &layout),
            scouts: BTreeSet::new(),
            rebalance: self.rebalance(&wanted.arguments),
            announcing: reach::announcing_after(self.record, spec),
            port_switch: reach::switch_after(self.record, spec),
            has_earlier_proxy: self.observed.has_earlier_proxy,
            had_tls_routes: !self.record.finished && self.record.may_have_tls_routes(),
            target: wanted.arguments,
            terms: wanted.terms,
            layout,
            finished: false,
            last_backup: None,
            is_being_destroyed: false,
            had_schedule: !self.record.finished && self.record.may_have_cron_job(),
            is_recovered: false,
            ..self.record.clone()
        }
    }

    fn stale_pods(&self, target: &Arguments, layout: &Layout) -> BTreeMap<String, Staleness> {
        let (view, spec) = (self.view(), &target.spec);
        let wanted = target.server_config();
        let has_default = |key: &String| {
            self.record
                .baseline
                .as_ref()
                .is_some_and(|baseline| baseline.default_of(key).is_some())
        };
        let mut earlier = self
            .record
            .settled
            .iter()
            .flat_map(|settled| settled.spec.config.keys());
        let lacks_a_setting = earlier.any(|key| !config::sets(&wanted, key) && !has_default(key));
        let settled = self.record.settled.as_ref();
        let starts_otherwise =
            settled.is_some_and(|settled| spec.differs_at_start_from(&settled.spec));
        let settled_file = settled.map(Arguments::config_revision);
        let target_file = Some(self.record.config_revision());
        let leaves_target = spec.differs_at_start_from(self.record.spec());
        let is_resumed = !self.record.finished && self.record.spec().config == spec.config;
        let stale = layout.seats.iter().filter_map(|seat| {
            let state = view.state(seat.member);
            let pod = state.pod.as_ref()?;
            let known = self.record.stale_pods.get(&pod.uid);
            let has_restarted_for_it =
                is_resumed && known.is_none() && state.config_revision == target_file;
            // It may have started with the settings of an apply that did not finish.
            let turns_back = state.config_revision != settled_file
                && (leaves_target || known == Some(&Staleness::SettingRemoved));
            // A restart that was cut off has written a file that the running server has not read.
            let lacks_its_file =
                known == Some(&Staleness::Relocated) && state.config_revision != settled_file;
            let needs_other_settings =
                turns_back || ((lacks_a_setting || starts_otherwise) && !has_restarted_for_it);

            let why = if known == Some(&Staleness::Edited)
                || (self.record.finished && has_started_otherwise(&view, seat))
                || state
                    .workload
                    .as_ref()
                    .is_some_and(|workload| workload.pod_is_edited)
            {
                Staleness::Edited
            } else if (needs_other_settings || lacks_its_file) && seat.member.shard().is_some() {
                Staleness::SettingRemoved
            } else if has_failed(state) {
                Staleness::Failing
            } else if pod.node.is_some() && pod.node != seat.node {
                Staleness::Relocated
            } else {
                return None;
            };
            Some((pod.uid.clone(), why))
        });
        stale.collect()
    }

    /// Slots move while all primaries are of one version, and while they are at their largest.
    fn rebalance(&self, target: &Arguments) -> Option<Rebalance> {
        let shards = target.spec.shard_count();
        let owners = self.record.slots.len();
        let is_needed = self.record.rebalance.is_some()
            || shards != self.record.spec().shard_count()
            || (owners > 0 && owners != shards as usize);
        let moves_first = if self.changes_version(target) {
            owners > shards as usize
        } else {
            target.max_memory() < self.largest_max_memory()
        };
        is_needed.then_some(if moves_first {
            Rebalance::BeforeRestarts
        } else {
            Rebalance::AfterRestarts
        })
    }

    /// A change that did not finish may have left shards with more than the settled arguments give.
    fn largest_max_memory(&self) -> u64 {
        let before = self.record.settled.as_ref().unwrap_or(&self.record.target);
        if self.record.finished {
            return before.max_memory();
        }
        let view = self.view();
        let leaders = view.leaders.keys().filter_map(|shard| view.leader(*shard));
        leaders
            .filter_map(|(_, leader)| limit(&leader.config, "maxmemory"))
            .fold(before.max_memory(), u64::max)
    }

    /// Whether the change may bring another data format.
    fn changes_version(&self, target: &Arguments) -> bool {
        let before = &self
            .record
            .settled
            .as_ref()
            .unwrap_or(&self.record.target)
            .image;
        let same_line = Version::of_image(before)
            .is_some_and(|version| Some(version) == Version::of_image(&target.image));
        *before != target.image && !same_line
    }
}

fn has_other_storage(spec: &ClusterSpec, member: MemberId, state: &MemberState) -> bool {
    let uses_claim = state
        .workload
        .as_ref()
        .map_or(state.claim.is_some(), |workload| workload.uses_claim);
    let other_class = state
        .claim
        .as_ref()
        .is_some_and(|claim| spec.storage.class.is_some() && claim.class != spec.storage.class);
    uses_claim != spec.has_claim(member) || other_class
}
