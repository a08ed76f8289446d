//! Gives running pods their new cpu and memory, one at a time and replicas first.
//!
//! A pod that differs only in size is outdated like any other. So one that cannot be resized needs
//! nothing but a mark in the record, and the roll then restarts it.

mod memory;
mod sizes;

use rediskube_model::layout::{MemberId, Seat};
use rediskube_model::observed::Observed;
use rediskube_model::record::{RESIZING_PREFIX, Record, Staleness};
use rediskube_model::resize::{ContainerSizes, DelayKind};
use rediskube_model::step::{Action, Step};

use crate::obstacle::{Cause, Obstacle};
use crate::verdict::{Verdict, steps, wait};
use crate::view::View;
pub(crate) use memory::{await_evictions, lower_max_memory};
pub(crate) use sizes::{can_resize, is_resizable};

/// The allocator returns freed memory within ten seconds, and a kubelet tries again about as often.
const SECONDS_TO_FREE_MEMORY: u64 = 30;

pub(crate) fn in_place(view: &View) -> Verdict {
    let seats = || view.seats().map(|(seat, _)| seat);
    // Nobody wants what these ask for any more, and the scheduler keeps the room for them.
    let strays = pending(view).filter(|(seat, uid)| {
        !view.record.stale_pods.contains_key(*uid) && !is_resizable(view, seat)
    });
    steps(strays.map(|(seat, _)| (seat.member, Action::AbandonResize)))
        .or_else(|| memory::configure_shrinking(view))
        .or_else(|| first_of(view, seats()))
}

/// The next step towards a leader that has grown, in one shard alone. `None` if a restart is next.
pub(crate) fn grow_shard(view: &View, shard: u32) -> Verdict {
    let seats = || view.record.layout.shard(shard);
    let followers = || seats().filter(|seat| !view.leads(seat.member));
    if seats().any(|seat| view.shrinks(seat) || !view.is_healthy(seat.member)) {
        None
    } else if followers().any(|seat| view.is_outdated(seat)) {
        first_of(view, followers())
    } else {
        first_of(view, seats())
    }
}

/// The members whose pods ask for a size that we gave them and the kubelet has not, with their uids.
pub(crate) fn pending<'a>(view: &'a View) -> impl Iterator<Item = (&'a Seat, &'a str)> {
    view.seats().filter_map(|(seat, state)| {
        let pod = state.pod.as_ref()?;
        let is_ours = pod.revision.starts_with(RESIZING_PREFIX) && !pod.deleting;
        (is_ours && pod.sizing.is_pending()).then_some((seat, pod.uid.as_str()))
    })
}

/// The record under which the member restarts instead, if `step` has ended its resize. The step has
/// been executed, or has been refused for good.
pub fn restart_instead(
    record: &Record,
    observed: &Observed,
    step: &Step,
    was_refused: bool,
) -> Option<Record> {
    let member = match step {
        Step::On(member, Action::AbandonResize) => member,
        Step::On(member, Action::Resize(_) | Action::FinishResize) if was_refused => member,
        _ => return None,
    };
    let uid = observed.members.get(member)?.pod.as_ref()?.uid.clone();
    let mut record = record.clone();
    record
        .stale_pods
        .entry(uid)
        .or_insert(Staleness::NotResized);
    Some(record)
}

fn first_of<'a>(view: &View, seats: impl Iterator<Item = &'a Seat>) -> Verdict {
    let mut outdated: Vec<&Seat> = seats.filter(|seat| view.is_outdated(seat)).collect();
    // One that has begun goes first, so that a failover does not leave two pods in between.
    let has_begun = |seat: &Seat| {
        let pod = view.state(seat.member).pod.as_ref();
        pod.is_some_and(|pod| pod.revision.starts_with(RESIZING_PREFIX))
    };
    outdated.sort_by_key(|seat| (!has_begun(seat), view.leads(seat.member)));
    (outdated.into_iter()).find_map(|seat| advance(view, seat, sizes::wanted(view, seat)?))
}

fn advance(view: &View, seat: &Seat, wanted: ContainerSizes) -> Verdict {
    let (member, sizing) = (seat.member, &view.state(seat.member).pod.as_ref()?.sizing);
    let has = |sizes: &ContainerSizes| wanted.iter().all(|(it, size)| sizes.get(it) == Some(size));
    if !has(&sizing.asked) {
        return match memory::still_in_use(view, seat) {
            Some(cause) => wait([abandoned_after(SECONDS_TO_FREE_MEMORY, member, cause)]),
            None => steps([(member, Action::Resize(wanted))]),
        };
    }
    if has(&sizing.actual) && sizing.delay.is_none() {
        return steps([(member, Action::FinishResize)]);
    }
    let seconds = match sizing.delay.as_ref().map(|delay| delay.kind) {
        Some(DelayKind::Infeasible) => 0,
        Some(DelayKind::Deferred) => 10,
        Some(DelayKind::Failed) => SECONDS_TO_FREE_MEMORY,
        Some(DelayKind::UnderWay) | None => 120,
    };
    let news = sizing.delay.as_ref().map(|delay| delay.message.clone());
    let cause = Cause::NotResized {
        member: view.name(member),
        news: news.filter(|it| !it.is_empty()),
    };
    wait([abandoned_after(seconds, member, cause)])
}

fn abandoned_after(seconds: u64, member: MemberId, cause: Cause) -> Obstacle {
    Obstacle {
        last_resort: Some(Step::On(member, Action::AbandonResize)),
        ..Obstacle::lasting(seconds, cause)
    }
}
