//! Gives out the slots that nobody serves: all of them at first, and later any that were lost.

use std::collections::BTreeSet;

use rediskube_model::layout::MemberId;
use rediskube_model::observed::Entry;
use rediskube_model::slots::Slots;
use rediskube_model::step::Action;

use super::membership::forget;
use crate::obstacle::{Cause, Obstacle};
use crate::verdict::{Verdict, steps, wait};
use crate::view::View;

pub(crate) fn has_never_formed(view: &View) -> bool {
    view.record.slots.is_empty() && view.served.is_empty()
}

/// Whether the member is known to hold nothing.
pub(crate) fn is_blank(view: &View, member: MemberId) -> bool {
    let state = view.state(member);
    match state.server() {
        Some(server) => server.keys == 0 && server.table.others.is_empty(),
        None => !state
            .claim
            .as_ref()
            .is_some_and(|claim| claim.bound && claim.was_kept),
    }
}

pub(crate) fn cover_slots(view: &View) -> Verdict {
    let unserved = view.served.complement();
    // A member that is not serving may come back with them, and so may a replica.
    let all_are_led = view
        .record
        .shards()
        .into_iter()
        .all(|shard| view.leader(shard).is_some());
    if unserved.is_empty() || !all_are_led {
        return None;
    }
    let tables = || {
        view.observed
            .servers()
            .flat_map(|(_, server)| &server.table.others)
    };
    let owners = || tables().filter(|entry| entry.slots.overlaps(&unserved));
    let gone: Vec<&Entry> = owners()
        .filter(|entry| view.member_with_id(&entry.id).is_none())
        .collect();
    if let Some(stranger) = gone
        .iter()
        .find(|entry| !entry.is_failing && entry.address.is_some())
    {
        let cause = Cause::SlotsOfStranger {
            slots: stranger.slots.clone(),
            id: stranger.id.clone(),
        };
        return wait([Obstacle::lasting(120, cause)]);
    }
    let shares = shares(view, &unserved);
    let is_empty = |member: MemberId| {
        view.server(member)
            .is_some_and(|server| server.keys == 0 && server.table.myself.slots.is_empty())
    };
    let was_lost = !gone.is_empty()
        || (!view.record.slots.is_empty() && shares.iter().any(|(member, _)| is_empty(*member)));
    if was_lost && view.spec.is_persistent() && !view.spec.accept_data_loss {
        return wait([Obstacle::lasting(5, Cause::SlotsLost { slots: unserved })]);
    }
    let ids: BTreeSet<&str> = gone.iter().map(|entry| entry.id.as_str()).collect();
    let is_free = |(member, slots): &(MemberId, Slots)| {
        let others = view
            .server(*member)
            .into_iter()
            .flat_map(|server| &server.table.others);
        others.into_iter().all(|entry| !entry.slots.overlaps(slots))
    };
    forget(view, &ids)
        .or_else(|| {
            steps(
                shares
                    .into_iter()
                    .filter(is_free)
                    .map(|(member, slots)| (member, Action::Claim(slots))),
            )
        })
        .or_else(|| {
            wait([Obstacle::lasting(
                120,
                Cause::SlotsNotClaimable { slots: unserved },
            )])
        })
}

/// Each slot goes back to the shard that had it, which may still have its keys.
fn shares(view: &View, unserved: &Slots) -> Vec<(MemberId, Slots)> {
    let mut left = unserved.clone();
    let mut shares = Vec::new();
    let others = |id: &str| -> Slots {
        view.observed
            .servers()
            .filter_map(|(_, server)| Some(&server.table.entry(id)?.slots))
            .sum()
    };
    let remembered = |_: u32, id: &str| others(id);
    let recorded = |shard: u32, _: &str| view.record.slots.get(&shard).cloned().unwrap_or_default();
    let even = |shard: u32, _: &str| Slots::even_share(shard, view.spec.shard_count());
    for source in [&remembered as &dyn Fn(u32, &str) -> Slots, &recorded, &even] {
        for (shard, member) in &view.leaders {
            let id = view
                .server(*member)
                .map_or("", |server| &server.table.myself.id);
            let share = source(*shard, id).intersection(&left);
            left = left.without(&share);
            shares.extend((!share.is_empty()).then_some((*member, share)));
        }
    }
    shares
}
