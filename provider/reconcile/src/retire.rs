//! Removes retiring members once nothing depends on them.

use std::collections::BTreeSet;

use rediskube_model::layout::MemberId;
use rediskube_model::observed::{MemberState, Presence};
use rediskube_model::step::Action;

use crate::cluster;
use crate::member::has_failed;
use crate::obstacle::{Cause, Obstacle};
use crate::outage::is_on_a_dead_node;
use crate::verdict::{Verdict, amend, steps, wait};
use crate::view::View;

pub(crate) fn remove_spent(view: &View) -> Verdict {
    remove_spent_among(view, |_| true)
}

pub(crate) fn remove_spent_among(view: &View, may_go: impl Fn(MemberId) -> bool) -> Verdict {
    let retiring = view.record.retiring.iter().map(|seat| seat.member);
    remove(
        view,
        &retiring
            .filter(|member| may_go(*member) && is_spent(view, *member))
            .collect(),
    )
}

pub(crate) fn remove(view: &View, spent: &BTreeSet<MemberId>) -> Verdict {
    let left = spent
        .iter()
        .filter(|member| has_objects(view.state(**member)) || may_come_back(view, **member));
    // An original pod holds room that the next of ours may need.
    let stopping = spent.iter().filter(|member| {
        let state = view.state(**member);
        member.is_original() && state.pod.is_some() && state.pod_error.is_none()
    });
    let stopping = stopping.map(|member| {
        Obstacle::passing(Cause::Stopping {
            member: view.name(*member),
        })
    });
    view.is_sharded()
        .then(|| cluster::forget_members(view, spent))
        .flatten()
        .or_else(|| steps(left.map(|member| (*member, Action::Remove))))
        .or_else(|| wait(stopping))
        .or_else(|| {
            amend(view, |record| {
                record.retiring.retain(|seat| !spent.contains(&seat.member))
            })
        })
}

/// Until its pod has left the API it has a DNS name, by which the others would take it in again.
fn may_come_back(view: &View, member: MemberId) -> bool {
    !member.is_original() && is_on_a_dead_node(view, member)
}

/// A pod or claim that is being deleted may linger.
fn has_objects(state: &MemberState) -> bool {
    state.workload.is_some()
        || state.config_revision.is_some()
        || state.claim.as_ref().is_some_and(|claim| !claim.deleting)
        || state.pod.as_ref().is_some_and(|pod| !pod.deleting)
}

/// Whether the member cannot start and has no volume, as after a change that was turned back. The
/// others would wait for it before they choose a primary.
fn is_in_the_way(view: &View, member: MemberId) -> bool {
    let state = view.state(member);
    let stays = |shard| view.record.layout.home_primary(shard).is_some();
    member.shard().is_some_and(stays)
        && !member.is_original()
        && state.claim.is_none()
        && state.presence == Presence::Absent
        && has_failed(state)
}

fn is_spent(view: &View, member: MemberId) -> bool {
    if is_in_the_way(view, member) {
        return true;
    }
    let Some(shard) = member.shard().filter(|_| view.is_sharded()) else {
        // After a power cut the others would wait for it, and so never be healthy.
        let is_waited_for_in_vain =
            view.is_removed(member) && view.data_servers().any(|(_, server)| server.keys > 0);
        return is_waited_for_in_vain || (!view.leads(member) && can_do_without(view, member));
    };
    if !cluster::slots_are_at_rest(view) || cluster::has_replaced_owner(view) {
        // A create that failed before any slot was given out has left nothing to keep.
        return cluster::has_never_formed(view) && cluster::is_blank(view, member);
    }
    if view.record.layout.home_primary(shard).is_some() {
        return !view.leads(member) && can_do_without(view, member);
    }
    view.leader(shard).is_none_or(|(_, leader)| {
        leader.table.myself.slots.is_empty() && (leader.keys == 0 || view.spec.accept_data_loss)
    })
}

/// Whether all the layout's members that stand in for this one are doing their job. An original pod may
/// hold both a data member and a sentinel.
fn can_do_without(view: &View, member: MemberId) -> bool {
    let mut peers = view.seats().map(|(seat, _)| seat.member).filter(|peer| {
        member.is_original() && !view.is_sharded() || peer.group() == member.group()
    });
    peers.all(|peer| {
        view.is_healthy(peer)
            && view
                .server(peer)
                .is_none_or(|server| server.files_are_whole)
    })
}

pub(crate) fn await_removal(view: &View) -> Verdict {
    wait(view.record.retiring.iter().map(|seat| {
        let member = view.name(seat.member);
        match view.leader_of(seat.member) {
            Some((_, leader))
                if view.is_sharded() && leader.table.myself.slots.is_empty() && leader.keys > 0 =>
            {
                Obstacle::lasting(120, Cause::KeysWithoutSlots { member })
            }
            _ => Obstacle::passing(Cause::StillNeeded { member }),
        }
    }))
}
