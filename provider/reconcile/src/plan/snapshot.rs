//! A cluster as it is at one moment.

use rediskube_model::cluster::{Auth, ClusterSpec};
use rediskube_model::layout::{Member, Survives};
use rediskube_model::observed::Observed;
use rediskube_model::record::{Record, Stage};
use rediskube_model::survey::{Survey, Unreachable};
use rediskube_model::takeover::Takeover;

use crate::change::Existing;
use crate::finding::Finding;
use crate::findings::findings;
use crate::live::{live_members, live_survives};
use crate::view::View;

#[derive(Clone, Debug)]
pub struct Snapshot {
    /// That of a workload which is only observed is stored nowhere.
    pub record: Record,
    pub observed: Observed,
    /// Set until the handover from an original workload begins.
    pub survey: Option<Survey>,
}

impl Snapshot {
    pub fn existing(&self) -> Existing<'_> {
        Existing {
            record: &self.record,
            observed: &self.observed,
        }
    }

    pub fn is_only_observed(&self) -> bool {
        self.record.stage() == Stage::OnlyObserved
    }

    /// Why nothing could be learnt from the original servers.
    pub fn unreachable(&self) -> Option<&Unreachable> {
        self.survey.as_ref()?.unreachable.as_ref()
    }

    /// Those that need no list of the nodes.
    pub fn findings(&self) -> Vec<Finding> {
        findings(&self.record, &self.observed)
    }

    /// Whether [`Existing::seating_findings`] apply. An unfinished change may have members left to
    /// restart, which need a node as much as any others.
    pub fn has_seats_to_check(&self) -> bool {
        matches!(self.record.stage(), Stage::Settled | Stage::Changing)
    }

    pub fn members(&self) -> Vec<Member> {
        if self.is_only_observed() && self.unreachable().is_some() {
            return Vec::new();
        }
        live_members(&self.record, &self.observed)
    }

    pub fn survives(&self) -> Survives {
        live_survives(&self.record, &self.observed)
    }

    /// Whether every key has a primary that serves it.
    pub fn is_serving(&self) -> bool {
        let view = View::new(&self.record, &self.observed);
        match view.is_sharded() {
            true => view.serves_all_slots(),
            false => view.is_led(0),
        }
    }

    /// The arguments that describe it, for a caller that last knew it as `known`.
    pub fn spec(&self, known: &ClusterSpec) -> ClusterSpec {
        if self.is_only_observed() {
            ClusterSpec {
                takeover: Takeover::Observe,
                ..known.clone()
            }
        } else {
            self.existing().true_spec()
        }
    }

    /// Whether the last apply that finished had none of these arguments.
    pub fn has_other_arguments_than(&self, expected: &[&ClusterSpec]) -> bool {
        // Otherwise the arguments come from the caller, or follow the original workload.
        let is_recorded = !self.record.is_recovered && self.record.remaining_original().is_none();
        let Some(settled) = self.record.settled.as_ref().filter(|_| is_recorded) else {
            return false;
        };
        let present = [settled.spec.clone(), self.existing().true_spec()];
        !(expected.iter()).any(|spec| present.contains(&as_stored(spec)))
    }
}

/// The arguments as a state or a record holds them.
pub fn as_stored(spec: &ClusterSpec) -> ClusterSpec {
    ClusterSpec {
        auth: Auth {
            password_wo: None,
            ..spec.auth.clone()
        },
        ..spec.clone()
    }
}
