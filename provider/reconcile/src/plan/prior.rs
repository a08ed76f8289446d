//! What a caller remembers of a cluster from when it last read it.

use rediskube_model::cluster::ClusterSpec;
use rediskube_model::layout::MemberId;
use rediskube_model::step::Disruption;
use rediskube_model::takeover::Takeover;

use crate::change::disruption_between;

#[derive(Clone, Copy)]
pub struct Prior<'a> {
    pub spec: &'a ClusterSpec,
    /// Whether any original server was left.
    pub has_original: bool,
    /// False just after an import.
    pub has_members: bool,
    /// The most that repairing its findings may take.
    pub repair: Disruption,
    /// The members whose node was down, and which could be replaced.
    pub replaceable: &'a [MemberId],
}

impl Prior<'_> {
    /// Whether it stands for an original workload that is to be left as it is.
    pub fn only_observes(&self, spec: &ClusterSpec) -> bool {
        self.has_original && [self.spec.takeover, spec.takeover] == [Takeover::Observe; 2]
    }

    /// The most that an apply of `spec` may disturb. It takes no observation, so that the plan at
    /// apply comes to the same as the one that was reviewed.
    pub fn cap(&self, spec: &ClusterSpec) -> Disruption {
        if self.only_observes(spec) {
            Disruption::None
        } else if self.has_original {
            Disruption::Move
        } else {
            disruption_between(self.spec, spec).max(self.repair)
        }
    }
}
