//! Promotes a member when none is primary, and has the others follow the primary.

use rediskube_model::layout::MemberId;
use rediskube_model::observed::{MemberState, Server};
use rediskube_model::slots::Slots;
use rediskube_model::step::{Action, Promotion, Step};

use crate::member::has_lost_its_data;
use crate::obstacle::{Cause, Obstacle};
use crate::verdict::{Verdict, amend, steps, wait};
use crate::view::View;
use crate::view::replicated::{SHARD, data_servers, is_down};
use crate::view::sentinels::watches;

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
        return wait([Obstacle::lasting(120, Cause::SeveralPrimaries)]);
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
            server.has_synced(),
            server.keys > 0,
            led_last(*member, server),
            server.offset,
        )
    })?;

    let may_have_data =
        |member, state: &MemberState| !has_lost_its_data(state) && !view.is_removed(member);
    let may_have_newer = missing
        .iter()
        .any(|(member, state)| may_have_data(*member, state));
    let has_nothing = server.keys == 0 && !missing.is_empty();
    if !server.has_synced()
        && (may_have_newer || has_nothing)
        && !view.record.slots.is_empty()
        && !view.spec.accept_data_loss
    {
        let heir = view.name(heir);
        return wait([Obstacle::lasting(20, Cause::HeirMayBeBehind { heir })]);
    }
    // A claim that has never been bound cannot hold the data of an earlier cluster.
    let may_have_kept_data = missing.iter().any(|(member, state)| {
        may_have_data(*member, state) && state.claim.as_ref().is_none_or(|claim| claim.bound)
    });
    if view.record.slots.is_empty() && may_have_kept_data && !view.spec.accept_data_loss {
        // What keeps that member down decides how long a create waits.
        let heir = view.name(heir);
        return wait([Obstacle::lasting(600, Cause::HeirMayBeBehind { heir })]);
    }
    let host = view.spec.member_host(heir);
    // The sentinels refuse a replica that has been out of sync for long, which is right only if
    // another member may have the writes that it missed.
    let has_led = |(_, other): (MemberId, &Server)| {
        other.keys > 0 && (other.parked.as_ref()).is_some_and(|it| it.followed.is_none())
    };
    let needs_judging =
        (may_have_newer || data_servers(view).any(has_led)) && !view.spec.accept_data_loss;
    let can_be_chosen = server.has_synced()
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
    let obstacle = Obstacle::lasting(15, Cause::NoPrimary);
    wait([Obstacle {
        last_resort: Some(Step::On(heir, Action::Promote(how))),
        patience: obstacle.patience.filter(|_| !is_failing_over),
        ..obstacle
    }])
}
