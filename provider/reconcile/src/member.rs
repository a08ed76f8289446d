//! What one member's state says by itself.

use rediskube_model::layout::Seat;
use rediskube_model::observed::{MemberState, PodErrorKind, Presence};

/// The error may be a sidecar's, and a server that we cannot reach may still serve its clients.
pub(crate) fn has_failed(state: &MemberState) -> bool {
    let exits = |kind| matches!(kind, PodErrorKind::Crashing | PodErrorKind::UnreadableData);
    state
        .pod_error_kind()
        .is_some_and(|kind| match state.presence {
            Presence::Absent => kind != PodErrorKind::NodeDown,
            Presence::Unreachable(_) => exits(kind) && !state.is_ready(),
            Presence::Loading | Presence::Serving(_) => false,
        })
}

pub(crate) fn has_lost_its_data(state: &MemberState) -> bool {
    state.pod_error_kind() == Some(PodErrorKind::UnreadableData)
        || state.claim.as_ref().is_some_and(|claim| claim.lost)
}

/// Whether a member that is not running has no files to come back with.
pub(crate) fn holds_nothing(state: &MemberState) -> bool {
    let has_volume = match &state.claim {
        Some(claim) => claim.bound && !(claim.deleting && state.pod.is_none()),
        None => state.pod.as_ref().is_some_and(|pod| pod.node.is_some()),
    };
    state.presence == Presence::Absent && !has_volume
}

/// The seat with the node and zone that its pod has now, if it has any.
pub(crate) fn where_it_is(seat: &Seat, state: &MemberState) -> Seat {
    // Release 0.1.0 took Azure's fault domains for zones. The node of a server that answers is known.
    let was_no_zone = |zone: &String| state.server().is_some() && zone.parse::<u32>().is_ok();
    let planned_zone = || seat.zone.clone().filter(|zone| !was_no_zone(zone));
    match state.pod.as_ref().filter(|pod| pod.node.is_some()) {
        Some(pod) => Seat {
            node: pod.node.clone(),
            zone: pod.zone.clone().or_else(planned_zone),
            ..seat.clone()
        },
        None => Seat {
            node: None,
            ..seat.clone()
        },
    }
}
