//! How firmly a pod is tied to its planned node.

use k8s_openapi::api::core::v1::{NodeSelectorTerm, PodSpec};
use rediskube_model::layout::{Seat, Survives};
use rediskube_model::record::Record;

/// How a pod is led to its planned node. A pod keeps its affinity for life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pin {
    None,
    /// An autoscaler can still move the pod.
    Preferred,
    Required,
}

impl Pin {
    /// For a member's next pod. The scheduler can overrule a preference, as when it scores only a sample
    /// of many nodes, so that is enough only where any node of the zone keeps the plan's promises.
    pub fn planned(record: &Record, seat: &Seat, present_node: Option<&str>) -> Self {
        let leaves_node = present_node.is_some() && present_node != seat.node.as_deref();
        let counts_on_nodes = record.layout.survives == Survives::Node
            || record.terms.spread.max_members_per_node.is_some();
        if leaves_node || counts_on_nodes {
            Self::Required
        } else {
            Self::Preferred
        }
    }

    pub fn of(pod: &PodSpec) -> Self {
        let Some(affinity) = pod
            .affinity
            .as_ref()
            .and_then(|it| it.node_affinity.as_ref())
        else {
            return Self::None;
        };
        let names_node = |term: &NodeSelectorTerm| term.match_fields.is_some();
        let required = affinity
            .required_during_scheduling_ignored_during_execution
            .iter();
        let preferred = affinity
            .preferred_during_scheduling_ignored_during_execution
            .iter();
        if required
            .flat_map(|it| &it.node_selector_terms)
            .any(names_node)
        {
            Self::Required
        } else if preferred.flatten().any(|it| names_node(&it.preference)) {
            Self::Preferred
        } else {
            Self::None
        }
    }
}

#[cfg(test)]
mod tests {
    use rediskube_model::cluster::ClusterSpec;
    use rediskube_model::layout::{Layout, MemberId, Role};
    use rediskube_model::record::{Arguments, Terms};

    use super::*;
    use crate::render::pod;

    #[test]
    fn a_node_is_required_only_where_its_zone_is_not_enough() {
        let seat = Seat {
            member: MemberId::Data { shard: 0, index: 0 },
            role: Role::Primary,
            node: Some("planned".into()),
            zone: Some("a".into()),
        };
        for (survives, most, present, wanted) in [
            (Survives::Zone, None, None, Pin::Preferred),
            (Survives::Zone, None, Some("planned"), Pin::Preferred),
            (Survives::Nothing, None, None, Pin::Preferred),
            (Survives::Zone, None, Some("other"), Pin::Required),
            (Survives::Zone, Some(1), None, Pin::Required),
            (Survives::Node, None, None, Pin::Required),
        ] {
            let arguments = Arguments::new(ClusterSpec::named("a"));
            let mut record = Record::new(arguments, Terms::default(), Layout::default());
            record.layout.survives = survives;
            record.terms.spread.max_members_per_node = most;
            let pod = pod(&record, &seat, Pin::planned(&record, &seat, present));
            assert_eq!(
                Pin::of(&pod.spec.unwrap()),
                wanted,
                "{survives:?} {most:?} {present:?}"
            );
        }
    }
}
