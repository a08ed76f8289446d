//! Whether an outdated pod differs only in sizes that can change while it runs.

use rediskube_model::cluster::Resources;
use rediskube_model::layout::{Role, Seat};
use rediskube_model::record::RESIZING_PREFIX;
use rediskube_model::resize::ContainerSizes;

use crate::member::has_failed;
use crate::view::View;

/// Whether the loop will try a resize, as far as an observation tells.
pub(crate) fn is_resizable(view: &View, seat: &Seat) -> bool {
    wanted(view, seat).is_some()
}

/// The sizes to give the member's pod. `None` if it is current, or needs a restart.
pub(super) fn wanted(view: &View, seat: &Seat) -> Option<ContainerSizes> {
    let (state, role) = (view.state(seat.member), seat.role);
    let pod = state.pod.as_ref()?;
    let must_restart = pod.deleting
        || has_failed(state)
        || view.record.stale_pods.contains_key(&pod.uid)
        || state.claim.as_ref().is_some_and(|claim| claim.deleting)
        || view.record.awaits_handover();
    if must_restart || pod.revision == view.revision(seat) {
        return None;
    }
    let (names, target) = (view.spec.container_names(role), view.spec.containers(role));
    let listed = |sizes: &ContainerSizes| -> Option<Vec<Resources>> {
        names.iter().map(|name| sizes.get(*name).cloned()).collect()
    };
    let (asked, actual) = (listed(&pod.sizing.asked)?, listed(&pod.sizing.actual)?);
    let own = if pod.revision.starts_with(RESIZING_PREFIX) {
        (pod.revision == view.record.resizing_revision(role))
            .then(|| without_limits(&actual, &target))?
    } else {
        // A cpu limit may be a LimitRange's default, of which the revision knows nothing.
        let none = vec![Resources::default(); asked.len()];
        let mut readings = vec![
            asked.clone(),
            without_limits(&asked, &target),
            without_limits(&asked, &none),
        ];
        readings.dedup();
        (readings.into_iter())
            .find(|it| *it != target && view.record.pod_revision_at(role, it) == pod.revision)?
    };
    let wanted: Vec<Resources> = (target.into_iter().zip(&asked).zip(&own))
        .map(|((target, asked), own)| {
            let default = asked.cpu_limit.clone().filter(|_| own.cpu_limit.is_none());
            Resources {
                cpu_limit: target.cpu_limit.clone().or(default),
                ..target
            }
        })
        .collect();
    let data_bytes = view.record.target.max_memory();
    let stops_in_time =
        !view.grows(seat) || (view.spec).stops_in_time(role, pod.sizing.grace_seconds, data_bytes);
    (can_resize(role, &actual, &wanted) && stops_in_time)
        .then(|| names.into_iter().map(str::to_owned).zip(wanted).collect())
}

/// Drops each cpu limit that `pattern` lacks.
fn without_limits(sizes: &[Resources], pattern: &[Resources]) -> Vec<Resources> {
    let pairs = sizes.iter().zip(pattern);
    pairs
        .map(|(size, pattern)| Resources {
            cpu_limit: (size.cpu_limit.clone()).filter(|_| pattern.cpu_limit.is_some()),
            ..size.clone()
        })
        .collect()
}

/// Whether Kubernetes lets a running pod's containers go from the one list of sizes to the other.
pub(crate) fn can_resize(role: Role, from: &[Resources], to: &[Resources]) -> bool {
    let pairs = || from.iter().zip(to);
    let removes_a_limit =
        pairs().any(|(from, to)| from.cpu_limit.is_some() && to.cpu_limit.is_none());
    // The memory request always equals its limit, so cpu alone decides the QoS class.
    let is_guaranteed =
        |sizes: &[Resources]| (sizes.iter()).all(|it| it.cpu_limit.as_ref() == Some(&it.cpu));
    // A sentinel's init container cannot be resized, and would keep the room from the node.
    let keeps_room = role == Role::Sentinel
        && pairs().any(|(from, to)| to.cpu < from.cpu || to.memory < from.memory);
    from.len() == to.len()
        && !removes_a_limit
        && is_guaranteed(from) == is_guaranteed(to)
        && !keeps_room
}
