//! Who is primary, and getting the others to follow.

use rediskube_model::layout::MemberId;
use rediskube_model::observed::{MemberState, Presence, Server};
use rediskube_model::slots::Slots;
use rediskube_model::step::{Action, Promotion, Step};

use super::sentinels::{is_chosen, watches};
use crate::next::{Obstacle, Verdict, amend, steps, wait};
use crate::provision::has_lost_its_data;
use crate::retire::is_removed;
use crate::view::View;

const SHARD: u32 = 0;

fn data_servers<'a>(view: &View<'a>) -> impl Iterator<Item = (MemberId, &'a Server)> + use<'a> {
    view.shard(SHARD)
        .filter_map(|(member, state)| Some((member, state.server()?)))
}

/// The primary that the sentinels name or, where none can be right, the only one there is.
pub(crate) fn leader(view: &View, _shard: u32) -> Option<MemberId> {
    let primaries: Vec<MemberId> = data_servers(view)
        .filter(|(_, server)| server.upstream.is_none())
        .map(|(member, _)| member)
        .collect();
    let named_by = |member: &MemberId| {
        watches(view)
            .filter(|(_, watch)| watch.primary == view.spec.member_host(*member))
            .count()
    };
    if watches(view).any(|(_, watch)| watch.is_failing_over) && primaries.len() > 1 {
        return None;
    }
    if let Some(named) = primaries.iter().find(|member| is_chosen(view, **member)) {
        return Some(*named);
    }
    // A named member that we cannot reach may be serving its clients.
    let may_lead_unseen = view.shard(SHARD).any(|(member, state)| {
        state.server().is_none() && named_by(&member) > 0 && !is_down(view, member)
    });
    match primaries.as_slice() {
        [only] if !may_lead_unseen => Some(*only),
        _ => None,
    }
}

fn is_down(view: &View, member: MemberId) -> bool {
    let state = view.state(member);
    state.presence == Presence::Absent && (state.trouble.is_some() || is_removed(view, member))
}

/// The record then says that there is data to lose.
pub(crate) fn mark_formed(view: &View) -> Verdict {
    amend(view, |record| record.slots = [(SHARD, Slots::all())].into())
}

pub(crate) fn follow(view: &View) -> Verdict {
    let (leader, _) = view.leader(SHARD)?;
    // A failover that we cannot see yet would make this drop the newer data.
    let host = view.spec.member_host(leader);
    if watches(view).any(|(_, watch)| watch.is_failing_over || watch.primary != host) {
        return None;
    }
    let strays = view
        .data_servers()
        .filter(|(seat, _)| seat.member != leader && !view.follows_leader(seat.member));
    steps(strays.map(|(seat, _)| (seat.member, Action::Follow(leader))))
}

/// Promotes a replica where neither the sentinels nor the members will: too few sentinels are left,
/// or the members wait for one that does not come back.
pub(crate) fn promote_orphan(view: &View) -> Verdict {
    let primaries = data_servers(view)
        .filter(|(_, server)| server.upstream.is_none())
        .count();
    if primaries > 1 && view.leader(SHARD).is_none() {
        return wait([Obstacle::lasting(
            120,
            "several members are primary, and no sentinel says which is right".into(),
        )]);
    }
    let missing: Vec<(MemberId, &MemberState)> = view
        .shard(SHARD)
        .filter(|(_, state)| state.server().is_none())
        .collect();
    let is_settled = missing.iter().all(|(member, _)| is_down(view, *member));
    // A node that Kubernetes has lost sight of may still be running its primary.
    let is_heard = data_servers(view).any(|(_, server)| {
        server
            .upstream
            .as_ref()
            .is_some_and(|upstream| upstream.link_is_up)
    });
    if primaries > 0 || !is_settled || is_heard {
        return None;
    }
    let has_synced = |server: &Server| {
        server
            .upstream
            .as_ref()
            .is_some_and(|upstream| upstream.has_synced)
    };
    // The pods' own rule: the latest role wins, among those whose primary is not here with its data.
    let is_here = |host: &String| {
        data_servers(view).any(|(member, server)| {
            let claims = server
                .parked
                .as_ref()
                .is_some_and(|parked| parked.followed.is_none() && parked.since > 0);
            claims && view.spec.member_host(member) == *host
        })
    };
    let led_last = |member: MemberId, server: &Server| {
        let is_home = view.record.layout.home_primary(SHARD) == Some(member);
        server.parked.as_ref().map(|parked| {
            (
                !parked.followed.as_ref().is_some_and(is_here),
                parked.since,
                is_home,
            )
        })
    };
    let (heir, server) = data_servers(view).max_by_key(|(member, server)| {
        (
            has_synced(server),
            server.keys > 0,
            led_last(*member, server),
            server.offset,
        )
    })?;
    let name = view.name(heir);
    let may_have_newer = missing
        .iter()
        .any(|(member, state)| !has_lost_its_data(state) && !is_removed(view, *member));
    let has_nothing = server.keys == 0 && !missing.is_empty();
    if !has_synced(server)
        && (may_have_newer || has_nothing)
        && !view.record.slots.is_empty()
        && !view.spec.accept_data_loss
    {
        return wait([Obstacle::lasting(
            20,
            format!(
                "there is no primary, and a member that is down may have later writes than {name}. Bring it \
             back or, to promote {name} as it is, set accept_data_loss = true for one apply"
            ),
        )]);
    }
    if view.record.slots.is_empty() && may_have_newer {
        return None;
    }
    let host = view.spec.member_host(heir);
    // The sentinels refuse a replica that has been out of sync for long, which is right only if
    // another member may have the writes that it missed.
    let has_led = |(_, other): (MemberId, &Server)| {
        other.keys > 0 && (other.parked.as_ref()).is_some_and(|it| it.followed.is_none())
    };
    let needs_judging =
        (may_have_newer || data_servers(view).any(has_led)) && !view.spec.accept_data_loss;
    let can_be_chosen = has_synced(server)
        && needs_judging
        && !view.record.awaits_handover()
        && watches(view).any(|(_, watch)| watch.replicas.get(&host) == Some(&true));
    let how = if can_be_chosen {
        Promotion::Forced
    } else {
        Promotion::Unilateral
    };
    // The sentinels and the pods get the first try. A failover that finds no replica is begun again
    // and again, so it holds the promotion up without starting the wait anew.
    let is_failing_over = watches(view).any(|(_, watch)| watch.is_failing_over);
    let obstacle = Obstacle::lasting(15, "there is no primary".into());
    wait([Obstacle {
        last_resort: Some(Step::On(heir, Action::Promote(how))),
        patience: obstacle.patience.filter(|_| !is_failing_over),
        ..obstacle
    }])
}
