//! What a pod tells the scheduler: its affinities and its tolerations.

use k8s_openapi::api::core::v1::{
    Affinity, NodeAffinity, NodeSelector, NodeSelectorRequirement, NodeSelectorTerm,
    PodAffinityTerm, PodAntiAffinity, PreferredSchedulingTerm, Toleration, WeightedPodAffinityTerm,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use rediskube_model::demand::Constraints;
use rediskube_model::layout::{Role, Seat};
use rediskube_model::names::{HOSTNAME_LABEL, MEMBER_LABEL};
use rediskube_model::record::Record;
use rediskube_model::scheduling::{Effect, Operator, Requirement, TolerationOperator};

use super::Pin;
use super::fields::{list, pod_labels, selector};

const HIGHEST_WEIGHT: i32 = 100;

pub(super) fn affinity(record: &Record, seat: &Seat, pin: Pin) -> Affinity {
    let pin = if seat.node.is_some() { pin } else { Pin::None };
    Affinity {
        node_affinity: Some(node_affinity(record, seat, pin)),
        pod_anti_affinity: Some(anti_affinity(record, seat, pin)),
        pod_affinity: None,
    }
}

/// For a pod that is no member, and may run wherever one of this role may.
pub(super) fn affinity_like(record: &Record, role: Role) -> Affinity {
    let (key, zones) = (&record.layout.topology_key, &record.terms.spread.zones);
    let zones = (!key.is_empty() && !zones.is_empty()).then(|| Requirement::one_of(key, zones));
    let requirements = (constraints(record, role).into_iter())
        .flat_map(|it| &it.requirements)
        .chain(&zones);
    let required = NodeSelectorTerm {
        match_expressions: list(requirements.map(node_requirement)),
        match_fields: None,
    };
    Affinity {
        node_affinity: Some(NodeAffinity {
            required_during_scheduling_ignored_during_execution: Some(NodeSelector {
                node_selector_terms: vec![required],
            }),
            preferred_during_scheduling_ignored_during_execution: None,
        }),
        ..Affinity::default()
    }
}

pub(super) fn tolerations(record: &Record, role: Role) -> impl Iterator<Item = Toleration> {
    let wanted = constraints(record, role).into_iter();
    wanted
        .flat_map(|it| &it.tolerations)
        .map(|each| Toleration {
            key: each.key.clone(),
            operator: Some(toleration_operator_name(each.operator).into()),
            value: each.value.clone(),
            effect: each.effect.map(|effect| effect_name(effect).into()),
            toleration_seconds: each.toleration_seconds,
        })
}

fn constraints(record: &Record, role: Role) -> Option<&Constraints> {
    let by_role = &record.terms.constraints;
    by_role.get(&role).or_else(|| by_role.get(&Role::Primary))
}

fn node_affinity(record: &Record, seat: &Seat, pin: Pin) -> NodeAffinity {
    let zone =
        (seat.zone.as_ref()).map(|zone| Requirement::one_of(&record.layout.topology_key, [zone]));
    let requirements = (constraints(record, seat.role).into_iter())
        .flat_map(|it| &it.requirements)
        .chain(&zone);
    // A node's hostname label need not be its name.
    let node = || {
        vec![node_requirement(&Requirement::one_of(
            "metadata.name",
            &seat.node,
        ))]
    };
    let required = NodeSelectorTerm {
        match_expressions: list(requirements.map(node_requirement)),
        match_fields: (pin == Pin::Required).then(node),
    };
    let preferred = (pin == Pin::Preferred).then(|| PreferredSchedulingTerm {
        weight: HIGHEST_WEIGHT,
        preference: NodeSelectorTerm {
            match_expressions: None,
            match_fields: Some(node()),
        },
    });
    NodeAffinity {
        required_during_scheduling_ignored_during_execution: Some(NodeSelector {
            node_selector_terms: vec![required],
        }),
        preferred_during_scheduling_ignored_during_execution: list(preferred),
    }
}

/// Only against the peers that the layout puts elsewhere, so that one node can hold a whole
/// cluster and a new member can share a node with the one that it replaces.
fn anti_affinity(record: &Record, seat: &Seat, pin: Pin) -> PodAntiAffinity {
    let spec = record.spec();
    let is_apart = |peer: &&Seat| {
        peer.member != seat.member
            && peer.member.group() == seat.member.group()
            && (peer.node != seat.node || seat.node.is_none())
    };
    let apart = record.layout.seats.iter().filter(is_apart);
    let required = list(apart.map(|peer| peer.member.name(&spec.name)))
        .map(|names| sharing_a_node(members_named(names)));
    // It would weigh as much as the planned node.
    let preferred = (pin != Pin::Preferred).then(|| WeightedPodAffinityTerm {
        weight: HIGHEST_WEIGHT,
        pod_affinity_term: sharing_a_node(selector(pod_labels(spec, None))),
    });
    PodAntiAffinity {
        required_during_scheduling_ignored_during_execution: list(required),
        preferred_during_scheduling_ignored_during_execution: list(preferred),
    }
}

fn sharing_a_node(pods: LabelSelector) -> PodAffinityTerm {
    PodAffinityTerm {
        topology_key: HOSTNAME_LABEL.into(),
        label_selector: Some(pods),
        ..PodAffinityTerm::default()
    }
}

fn members_named(names: Vec<String>) -> LabelSelector {
    LabelSelector {
        match_expressions: list([LabelSelectorRequirement {
            key: MEMBER_LABEL.into(),
            operator: operator_name(Operator::In).into(),
            values: Some(names),
        }]),
        match_labels: None,
    }
}

fn node_requirement(requirement: &Requirement) -> NodeSelectorRequirement {
    NodeSelectorRequirement {
        key: requirement.key.clone(),
        operator: operator_name(requirement.operator).into(),
        values: list(requirement.values.iter().cloned()),
    }
}

fn operator_name(operator: Operator) -> &'static str {
    match operator {
        Operator::In => "In",
        Operator::NotIn => "NotIn",
        Operator::Exists => "Exists",
        Operator::DoesNotExist => "DoesNotExist",
        Operator::Gt => "Gt",
        Operator::Lt => "Lt",
    }
}

fn toleration_operator_name(operator: TolerationOperator) -> &'static str {
    match operator {
        TolerationOperator::Equal => "Equal",
        TolerationOperator::Exists => "Exists",
    }
}

fn effect_name(effect: Effect) -> &'static str {
    match effect {
        Effect::NoSchedule => "NoSchedule",
        Effect::PreferNoSchedule => "PreferNoSchedule",
        Effect::NoExecute => "NoExecute",
    }
}
