//! The steps of a task: replicas restart first, and a primary only after it has handed over.

use std::borrow::Cow;

use rediskube_model::layout::{MemberId, Seat};
use rediskube_model::observed::{Observed, PodErrorKind};
use rediskube_model::record::Record;
use rediskube_model::step::{Action, Disruption, Step};

use super::Task;
use super::checks::why_only_copy_is_lost;
use crate::health::{ailment, not_ready};
use crate::obstacle::{Cause, Obstacle};
use crate::provision::node_is_taken;
use crate::revisions::Revisions;
use crate::roll::{hand_over_to, nearest_replica};
use crate::verdict::{Next, Verdict, gather, steps, wait};
use crate::view::View;
use crate::{cluster, replicated};

type Phase = fn(&View, &Task) -> Verdict;

const RESTART: Action = Action::Restart { pinned: true };

/// One that must wait does not hold up the others.
const RECOVERY: &[Phase] = &[
    unpin,
    give_up_taken_node,
    restart_unwell,
    rejoin,
    all_are_well,
    |view, _| view.is_sharded().then(|| cluster::agree(view))?,
    |view, _| {
        wait(
            view.slots_are_moving()
                .then(|| Obstacle::lasting(60, Cause::SlotsMoving)),
        )
    },
];

/// These start only when the members are well, so a restart that harms one goes no further.
const WORK: &[Phase] = &[
    restore,
    restart_follower,
    promote,
    restart_primary,
    forget_replaced,
];

pub fn next(task: &Task, record: &Record, revisions: &Revisions, observed: &Observed) -> Next {
    let revisions = Cow::Borrowed(revisions);
    let view = View::with_revisions(record, revisions, observed, Disruption::Restart);
    gather(RECOVERY.iter().map(|phase| phase(&view, task)))
        .or_else(|| WORK.iter().find_map(|phase| phase(&view, task)))
        .unwrap_or(Next::Done)
}

fn due<'a>(view: &'a View, task: &'a Task) -> impl Iterator<Item = &'a Seat> {
    let seats = view.record.layout.seats.iter();
    seats.filter(|seat| task.is_due(view, seat.member))
}

fn unpin(view: &View, task: &Task) -> Verdict {
    let spent = view.seats().filter(|(seat, state)| {
        let is_bound = (state.pod.as_ref()).is_some_and(|it| it.node.is_some() && !it.deleting);
        let is_pinned = state.workload.as_ref().is_some_and(|it| it.pinned);
        is_pinned && is_bound && !task.is_due(view, seat.member)
    });
    steps(spent.map(|(seat, _)| (seat.member, Action::WriteWorkload)))
}

/// Another pod may take the room on the node while the member is away.
fn give_up_taken_node(view: &View, task: &Task) -> Verdict {
    let stuck = view.seats().filter(|(seat, state)| {
        task.restarts.contains_key(&seat.member)
            && state.pod_error_kind() == Some(PodErrorKind::Unschedulable)
            && state.pod.as_ref().is_some_and(|pod| pod.pinned)
    });
    wait(stuck.map(|(seat, _)| node_is_taken(view, seat.member)))
}

/// The others may be waiting for this very member, so it does not wait for them.
fn restart_unwell(view: &View, task: &Task) -> Verdict {
    let seat = due(view, task).find(|seat| {
        let has_primary = seat.member.shard().is_none_or(|shard| view.is_led(shard));
        task.is_excused(view, seat.member) && !view.is_healthy(seat.member) && has_primary
    })?;
    steps([(seat.member, RESTART)])
}

/// The pods' scripts would do this too, but later.
fn rejoin(view: &View, task: &Task) -> Verdict {
    let phases = match view.is_sharded() {
        true => [cluster::meet, cluster::follow],
        false => [replicated::follow, replicated::correct_sentinels],
    };
    let is_ours = |step: &Step| !matches!(step, Step::On(it, _) if task.is_excused(view, *it));
    phases.into_iter().find_map(|phase| match phase(view)? {
        Next::Steps(mut steps) => {
            steps.retain(is_ours);
            (!steps.is_empty()).then_some(Next::Steps(steps))
        }
        other => Some(other),
    })
}

fn all_are_well(view: &View, task: &Task) -> Verdict {
    let needed = (view.seats()).filter(|(seat, _)| !task.is_excused(view, seat.member));
    wait(needed.filter_map(|(seat, state)| {
        ailment(view, seat).or_else(|| (!state.is_ready()).then(|| not_ready(view, seat)))
    }))
}

fn restore(view: &View, task: &Task) -> Verdict {
    task.restores.then(|| crate::restore::load(view))?
}

fn restart_follower(view: &View, task: &Task) -> Verdict {
    let seat = due(view, task).find(|seat| !view.leads(seat.member))?;
    if seat.member.shard().is_some_and(|shard| !view.is_led(shard)) {
        let member = view.name(seat.member);
        return wait([Obstacle::lasting(120, Cause::MemberHasNoPrimary { member })]);
    }
    steps([(seat.member, RESTART)])
}

/// Before the next shard's turn, since every failover may weaken what the layout survives.
fn promote(view: &View, task: &Task) -> Verdict {
    let heir = *task.primaries.iter().find(|it| !view.leads(**it))?;
    hand_over(view, heir)
}

fn restart_primary(view: &View, task: &Task) -> Verdict {
    let primary = due(view, task).next()?;
    if let Some(heir) = nearest_replica(view, primary.member.shard()?, primary) {
        return hand_over(view, heir);
    }
    // It may have had no keys when the task was checked.
    if why_only_copy_is_lost(view, primary.member).is_some() {
        let member = view.name(primary.member);
        return wait([Obstacle::lasting(0, Cause::RestartDropsOnlyCopy { member })]);
    }
    steps([(primary.member, RESTART)])
}

/// The heir may be one that the task did not wait for.
fn hand_over(view: &View, heir: MemberId) -> Verdict {
    let seat = view.record.layout.seat(heir)?;
    let is_behind = !view.is_healthy(heir);
    wait(ailment(view, seat).filter(|_| is_behind)).or_else(|| hand_over_to(view, heir))
}

/// A member with no volume comes back under a new id.
fn forget_replaced(view: &View, task: &Task) -> Verdict {
    (view.is_sharded() && !task.restarts.is_empty()).then(|| cluster::forget_stale(view))?
}
