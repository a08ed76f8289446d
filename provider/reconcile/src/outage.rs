//! What may go on while members are away, which is to say on a node that is down or on none.

use rediskube_model::cluster::ClusterSpec;
use rediskube_model::layout::{MemberId, Seat};
use rediskube_model::observed::{Logins, MemberState, PodErrorKind, Server};
use rediskube_model::record::Staleness;
use rediskube_model::step::{Action, Disruption};

use crate::disruption::disruption_between;
use crate::obstacle::{Cause, Obstacle};
use crate::verdict::{Verdict, steps, wait};
use crate::view::View;
use crate::view::sentinels::watches;
use crate::{health, reach, volumes};

/// Kubernetes takes a node for down after 50 seconds of silence, unless it is set otherwise.
const NOTICE_SECONDS: u64 = 120;

pub(crate) fn is_on_a_dead_node(view: &View, member: MemberId) -> bool {
    view.state(member).pod_error_kind() == Some(PodErrorKind::NodeDown)
}

/// The layout's members that are away.
pub(crate) fn away<'a>(view: &'a View) -> impl Iterator<Item = &'a Seat> {
    // Any other change may itself be why a pod finds no node, and a repair waits for one.
    let is_live_change = || {
        view.record.settled.as_ref().is_some_and(|settled| {
            (settled.spec != *view.spec || view.observed.logins != Logins::Settled)
                && disruption_between(&settled.spec, view.spec) == Disruption::None
        })
    };
    let seats = view.seats();
    seats
        .filter(move |(_, state)| match state.pod_error_kind() {
            Some(PodErrorKind::NodeDown) => true,
            Some(PodErrorKind::Unschedulable) => is_live_change(),
            _ => false,
        })
        .map(|(seat, _)| seat)
}

/// Whether another member has all its data, so that a new one can take its place.
pub(crate) fn has_stand_in(view: &View, member: MemberId) -> bool {
    let Some(shard) = member.shard() else {
        return true;
    };
    if view.leader(shard).is_some() && view.is_led(shard) {
        // The sentinels may have elected it in place of the one that serves now.
        let host = view.spec.member_host(member);
        return !watches(view).any(|(_, watch)| watch.primary == host && !watch.is_failing_over);
    }
    let mut servers = view.shard(shard).filter_map(|(_, state)| state.server());
    servers.any(|server| server.has_synced() && !fell_behind_earlier(view, shard, server))
}

/// Whether this replica had lost its primary well before a node of the shard went down.
pub(crate) fn fell_behind_earlier(view: &View, shard: u32, replica: &Server) -> bool {
    let outages = view.shard(shard).filter_map(|(_, it)| it.node_down_seconds);
    (outages.min().zip(replica.upstream.as_ref()))
        .is_some_and(|(down, it)| it.seconds_behind > down.saturating_add(NOTICE_SECONDS))
}

/// A member that misses a change of these may not be able to start from the files that it has.
pub(crate) fn changes_the_files(before: &ClusterSpec, after: &ClusterSpec) -> bool {
    (before.appends(), before.is_persistent()) != (after.appends(), after.is_persistent())
}

/// Whether some of what is left to do starts only from a healthy cluster.
pub(crate) fn needs_every_member(view: &View) -> bool {
    let record = view.record;
    let is_held_up = |leaving: &Seat| {
        view.leads(leaving.member)
            || away(view).any(|seat| seat.member.group() == leaving.member.group())
    };
    // A pod that fails is started again whatever else is down.
    let awaits_a_roll = |(seat, state): (&Seat, &MemberState)| {
        let mark = (state.pod.as_ref()).and_then(|pod| record.stale_pods.get(&pod.uid));
        view.is_outdated(seat) && mark != Some(&Staleness::Failing)
    };
    (record.settled.as_ref()).is_none_or(|settled| changes_the_files(&settled.spec, view.spec))
        || record.remaining_original().is_some()
        || record.port_switch.is_some()
        || reach::changes_names(record)
        || record.rebalance.is_some()
        || !record.moving.is_empty()
        || record.retiring.iter().any(is_held_up)
        || view.seats().any(awaits_a_roll)
}

/// Whether the members that are away are all that is wrong, and the change can finish without them.
pub(crate) fn can_go_on(view: &View, obstacles: &[Obstacle]) -> bool {
    let is_of_one_away = |obstacle: &Obstacle| {
        matches!(&obstacle.cause, Cause::PodError { member, .. }
            if away(view).any(|seat| view.name(seat.member) == *member))
    };
    obstacles.iter().all(is_of_one_away)
        && view.record.retiring.is_empty()
        && (view.record.shards().iter()).all(|shard| view.leader(*shard).is_some())
        && !needs_every_member(view)
        && !view.seats().any(|(seat, _)| view.is_outdated(seat))
}

/// They start from these files when they return. The running servers have accepted the settings by now.
pub(crate) fn write_config_files(view: &View) -> Verdict {
    let behind = away(view).filter(|seat| view.has_other_file(seat.member));
    steps(behind.map(|seat| (seat.member, Action::Configure(Vec::new()))))
}

/// A volume finishes growing only under a running pod.
pub(crate) fn present_volumes_are_sound(view: &View) -> Verdict {
    let present = view.data_servers();
    wait(present.filter_map(|(seat, _)| volumes::fault(view, seat)))
}

pub(crate) fn present_members_are_ready(view: &View) -> Verdict {
    let is_present = |seat: &Seat| away(view).all(|it| it.member != seat.member);
    let unready = (view.seats()).filter(|(seat, state)| is_present(seat) && !state.is_ready());
    wait(unready.map(|(seat, _)| health::not_ready(view, seat)))
}
