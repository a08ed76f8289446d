//! Gives every member its objects, and a new start where it is not running.

use std::collections::BTreeSet;

use rediskube_model::layout::{MemberId, Seat};
use rediskube_model::observed::{Logins, MemberState, PodErrorKind, Presence};
use rediskube_model::step::{Action, Step};

use crate::member::{has_failed, has_lost_its_data, holds_nothing};
use crate::obstacle::{Cause, Obstacle};
use crate::verdict::{Next, Verdict, steps, wait};
use crate::view::View;

pub(crate) fn write_shared(view: &View) -> Verdict {
    let logins = match &view.observed.logins {
        Logins::Unusable(detail) => {
            let detail = detail.clone();
            return wait([Obstacle::lasting(10, Cause::LoginsUnusable { detail })]);
        }
        Logins::Outdated(_) => Some(Step::WriteLogins),
        Logins::Settled | Logins::Unsettled(_) => None,
    };
    let shared = (!view.observed.shared_drift.is_empty()).then_some(Step::WriteShared);
    let steps: Vec<Step> = logins.into_iter().chain(shared).collect();
    (!steps.is_empty()).then_some(Next::Steps(steps))
}

/// It comes last, so that no repair or change fails for the sake of the backups.
pub(crate) fn write_schedule(view: &View) -> Verdict {
    (!view.observed.schedule_drift.is_empty()).then(|| Next::Steps(vec![Step::WriteSchedule]))
}

pub(crate) fn write_objects(view: &View) -> Verdict {
    let lost = BTreeSet::from_iter(view.seats().filter_map(|it| shard_without_volume(view, it)));
    let kept = view
        .seats()
        .filter(|(seat, _)| seat.member.shard().is_none_or(|it| !lost.contains(&it)))
        .filter_map(|(seat, state)| Some((seat.member, missing_object(view, seat, state)?)));
    // A retiring member's volume may hold slots that nobody else has.
    let needed = view.record.retiring.iter().filter(|seat| {
        let state = view.state(seat.member);
        let has_volume = state.claim.as_ref().is_some_and(|claim| !claim.deleting);
        has_volume
            && state.workload.is_none()
            && seat.member.shard().is_some_and(|shard| !view.is_led(shard))
    });
    let obstacle = |shard: &u32| Obstacle::lasting(5, Cause::LastVolumeGone { shard: *shard });
    steps(kept.chain(needed.map(|seat| (seat.member, Action::Create))))
        .or_else(|| wait(lost.iter().map(obstacle)))
}

/// A new claim would let such a shard start empty, and take the name of one that could be restored.
fn shard_without_volume(view: &View, (seat, state): (&Seat, &MemberState)) -> Option<u32> {
    let shard = seat.member.shard().filter(|_| state.claim.is_none())?;
    let had_data = (view.record.settled.as_ref()).is_some_and(|it| it.spec.is_persistent())
        && (view.record.slots.get(&shard)).is_some_and(|it| !it.is_empty());
    let is_empty = |state: &MemberState| match state.server() {
        Some(server) => server.keys == 0,
        None => state.claim.is_none() || holds_nothing(state) || has_lost_its_data(state),
    };
    let is_guarded = view.spec.is_persistent() && !view.spec.accept_data_loss;
    (had_data
        && is_guarded
        && !view.record.awaits_handover()
        && !view.is_led(shard)
        && view.shard(shard).all(|(_, state)| is_empty(state)))
    .then_some(shard)
}

fn missing_object(view: &View, seat: &Seat, state: &MemberState) -> Option<Action> {
    let Some(workload) = &state.workload else {
        return Some(Action::Create);
    };
    if view.spec.has_claim(seat.member) && state.claim.is_none() {
        return Some(Action::WriteClaim);
    }
    if seat.member.shard().is_some() && state.config_revision.is_none() && state.server().is_none()
    {
        return Some(Action::Configure(Vec::new()));
    }
    // An evicted pod comes back from the template, so a new one is written only where it already runs.
    let pod = state
        .pod
        .as_ref()
        .filter(|pod| !pod.deleting && !view.is_outdated(seat))?;
    let pin_is_spent = workload.pinned && pod.node.is_some();
    let pin_is_needed = workload.pinned && pod.node.is_none();
    (pin_is_spent || (workload.drift.is_some() && !pin_is_needed)).then_some(Action::WriteWorkload)
}

/// A member that is not running has nothing to lose by starting again from the current spec.
pub(crate) fn revive(view: &View) -> Verdict {
    let mut actions = Vec::new();
    let mut obstacles = Vec::new();
    for seat in view
        .record
        .seats()
        .filter(|seat| !seat.member.is_original())
    {
        let state = view.state(seat.member);
        let is_stopping = state.pod.as_ref().is_some_and(|pod| pod.deleting);
        let Some(pod_error) = state.pod_error_kind() else {
            continue;
        };
        if is_stopping || !has_failed(state) || would_add_to_outage(view, seat) {
            continue;
        }
        let is_retiring = view.record.is_retiring(seat.member);
        let has_old_template = state
            .workload
            .as_ref()
            .is_some_and(|workload| workload.drift.is_some());
        let is_pinned = state.pod.as_ref().is_some_and(|pod| pod.pinned);
        let has_old_start = view.is_outdated(seat)
            || (state.pod.is_none() && has_old_template)
            || (pod_error == PodErrorKind::Crashing && view.has_other_file(seat.member));
        if !is_retiring && has_old_start {
            actions.push((seat.member, Action::Restart { pinned: true }));
        } else if is_retiring && is_needed_and_outdated(view, seat, state) {
            actions.push((seat.member, Action::Restart { pinned: false }));
        } else if has_lost_its_data(state) && state.presence == Presence::Absent {
            // A server that has started again may load the files at which it last gave up.
            match obstacle_to_rebuild(view, seat) {
                None => actions.push((seat.member, Action::Rebuild)),
                Some(obstacle) => obstacles.push(obstacle),
            }
        } else if !is_retiring && pod_error == PodErrorKind::Unschedulable && is_pinned {
            obstacles.push(node_is_taken(view, seat.member));
        }
    }
    steps(actions).or_else(|| wait(obstacles))
}

/// The member's seat was taken since the plan, and any node of its zone will do.
pub(crate) fn node_is_taken(view: &View, member: MemberId) -> Obstacle {
    let last_resort = Some(Step::On(member, Action::Restart { pinned: false }));
    let member = view.name(member);
    Obstacle {
        last_resort,
        ..Obstacle::lasting(5, Cause::PlannedNodeTaken { member })
    }
}

/// A retiring member that a bad change has stopped may hold the only copy of its shard.
fn is_needed_and_outdated(view: &View, seat: &Seat, state: &MemberState) -> bool {
    let is_needed = seat.member.shard().is_some_and(|shard| !view.is_led(shard));
    let has_old_config = state.config_revision.as_deref() != Some(view.config_revision());
    // A spec that keeps no data would start it without its files.
    let keeps_files = view.spec.is_persistent()
        && state
            .workload
            .as_ref()
            .is_some_and(|workload| workload.uses_claim);
    is_needed && keeps_files && (view.is_outdated(seat) || has_old_config)
}

/// A running container is stopped only while each of its shard's others serves or is known to be down.
fn would_add_to_outage(view: &View, seat: &Seat) -> bool {
    let is_in_doubt = |state: &MemberState| {
        let is_down = state.presence == Presence::Absent && state.pod_error.is_some();
        let is_stopping = state.pod.as_ref().is_some_and(|pod| pod.deleting);
        !is_down && (is_stopping || state.server().is_none())
    };
    let mut others = seat
        .member
        .shard()
        .into_iter()
        .flat_map(|shard| view.shard(shard));
    view.state(seat.member).presence != Presence::Absent
        && others.any(|(member, state)| member != seat.member && is_in_doubt(state))
}

fn obstacle_to_rebuild(view: &View, seat: &Seat) -> Option<Obstacle> {
    let shard = seat.member.shard().filter(|shard| !view.is_led(*shard))?;
    let member = view.name(seat.member);
    let is_empty = |state: &MemberState| {
        has_lost_its_data(state)
            || holds_nothing(state)
            || state.server().is_some_and(|server| server.keys == 0)
    };
    if !view.shard(shard).all(|(_, state)| is_empty(state)) {
        return Some(Obstacle::passing(Cause::AwaitingNewVolume {
            member,
            shard,
        }));
    }
    if view.spec.accept_data_loss {
        return None;
    }
    let error = view.state(seat.member).pod_error.as_ref();
    let error = error.map(|it| it.message.clone()).unwrap_or_default();
    let cause = Cause::LastCopyUnreadable {
        member,
        shard,
        error,
    };
    Some(Obstacle::lasting(5, cause))
}
