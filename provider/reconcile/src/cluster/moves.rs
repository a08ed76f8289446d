//! Moves slots between shards, and finishes moves that were cut off.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rediskube_model::layout::MemberId;
use rediskube_model::observed::OpenSlot;
use rediskube_model::record::{Rebalance, SlotMove};
use rediskube_model::slots::{SLOT_COUNT, Slots};
use rediskube_model::step::Action;

use crate::next::{Obstacle, Verdict, amend, steps, wait};
use crate::view::View;

/// How many slots one pair has open at a time where they cannot move atomically.
const BATCH: usize = 1024;

pub(crate) fn slots_by_shard(view: &View) -> BTreeMap<u32, Slots> {
    let leaders = view
        .leaders
        .keys()
        .filter_map(|shard| Some((*shard, view.leader(*shard)?.1)));
    let owned = leaders.map(|(shard, server)| (shard, server.table.myself.slots.clone()));
    owned.filter(|(_, slots)| !slots.is_empty()).collect()
}

/// Whether every slot has exactly one owner, which leads its shard.
fn is_whole(view: &View) -> bool {
    let claimed: usize = view
        .observed
        .servers()
        .map(|(_, server)| server.table.myself.slots.len())
        .sum();
    claimed == SLOT_COUNT && slots_by_shard(view).values().sum::<Slots>() == Slots::all()
}

pub(super) fn open_slots<'a>(view: &View<'a>) -> impl Iterator<Item = (MemberId, &'a OpenSlot)> {
    let primaries = view
        .observed
        .servers()
        .filter(|(_, server)| server.upstream.is_none());
    primaries.flat_map(|(member, server)| server.table.open.iter().map(move |open| (member, open)))
}

pub(crate) fn slots_are_at_rest(view: &View) -> bool {
    is_whole(view)
        && view.record.moving.is_empty()
        && open_slots(view).next().is_none()
        && !view
            .observed
            .servers()
            .any(|(_, server)| server.table.is_moving)
}

/// An open slot has keys on both sides, so its move is always finished and never undone.
pub(crate) fn finish_moves(view: &View) -> Verdict {
    if !is_whole(view) {
        return wait(view.serves_all_slots().then(|| {
            Obstacle::lasting(120, "two primaries claim the same slots or shard".into())
        }));
    }
    if view
        .observed
        .servers()
        .any(|(_, server)| server.table.is_moving)
    {
        return wait([Obstacle::passing("slots are moving".into())]);
    }
    let owned = slots_by_shard(view);
    let mut actions = Vec::new();
    for slot_move in &view.record.moving {
        let left = owned
            .get(&slot_move.from)
            .map(|slots| slots.intersection(&slot_move.slots))
            .unwrap_or_default();
        if left.is_empty() {
            continue;
        }
        let rest = SlotMove {
            slots: left,
            ..*slot_move
        };
        match unblind_target(view, &rest).or_else(|| move_action(view, &rest, false)) {
            Some(action) => actions.push(action),
            None => {
                return wait([Obstacle::passing(format!(
                    "shard {} cannot take its slots yet",
                    slot_move.to
                ))]);
            }
        }
    }
    let moving = unrecorded_move(view, &owned).into_iter().collect();
    steps(actions)
        .or_else(|| {
            amend(view, |record| {
                (record.slots, record.moving) = (owned, moving)
            })
        })
        .or_else(|| close_marks(view))
}

/// A server ignores all news of a slot that it imports. So it misses a failover of the source, and
/// is down until it drops those marks. It keeps the keys, and the move then marks them anew.
fn unblind_target(view: &View, slot_move: &SlotMove) -> Option<(MemberId, Action)> {
    let ((_, source), (to, target)) = (view.leader(slot_move.from)?, view.leader(slot_move.to)?);
    let known = &target.table.entry(&source.table.myself.id)?.slots;
    let marked: Slots = target.table.open.iter().map(|open| open.slot).collect();
    let missed = marked.intersection(&slot_move.slots).without(known);
    (!missed.is_empty()).then_some((to, Action::Close(missed)))
}

/// A move that someone began by hand. One at a time, since they may cross.
fn unrecorded_move(view: &View, owned: &BTreeMap<u32, Slots>) -> Option<SlotMove> {
    let mut moves: BTreeMap<(u32, u32), Vec<u16>> = BTreeMap::new();
    for (member, open) in open_slots(view) {
        let from = owned
            .iter()
            .find(|(_, slots)| slots.contains(open.slot))
            .map(|(shard, _)| *shard);
        let receiver = if open.importing {
            Some(member)
        } else {
            view.member_with_id(&open.peer)
                .filter(|_| member.shard() == from)
        };
        if let (Some(from), Some(to)) = (from, receiver.and_then(MemberId::shard))
            && from != to
        {
            moves.entry((from, to)).or_default().push(open.slot);
        }
    }
    let ((from, to), slots) = moves.into_iter().next()?;
    Some(SlotMove {
        from,
        to,
        slots: slots.into_iter().collect(),
    })
}

fn close_marks(view: &View) -> Verdict {
    // A mark that names a member that is down may stand for keys that it holds.
    let all_serve = view
        .record
        .seats()
        .all(|seat| view.server(seat.member).is_some());
    let mut marks: BTreeMap<MemberId, Vec<u16>> = BTreeMap::new();
    for (member, open) in
        open_slots(view).filter(|(_, open)| all_serve || view.member_with_id(&open.peer).is_some())
    {
        marks.entry(member).or_default().push(open.slot);
    }
    steps(
        marks
            .into_iter()
            .map(|(member, slots)| (member, Action::Close(slots.into_iter().collect()))),
    )
}

fn move_action(view: &View, slot_move: &SlotMove, atomically: bool) -> Option<(MemberId, Action)> {
    let ((from, source), (to, target)) = (view.leader(slot_move.from)?, view.leader(slot_move.to)?);
    let is_primary = |table: &rediskube_model::observed::Table, id| {
        table.entry(id).is_some_and(|entry| entry.follows.is_none())
    };
    let acquainted = is_primary(&source.table, &target.table.myself.id)
        && is_primary(&target.table, &source.table.myself.id);
    // A move that is refused would be tried again and again, ahead of the steps that mend the tables.
    let is_agreed = target
        .table
        .entry(&source.table.myself.id)
        .is_some_and(|entry| slot_move.slots.without(&entry.slots).is_empty());
    (acquainted && is_agreed && source.table.is_ok && target.table.is_ok).then(|| {
        (
            from,
            Action::Move {
                to,
                slots: slot_move.slots.clone(),
                atomically,
            },
        )
    })
}

pub(crate) fn rebalance(view: &View, turn: Rebalance) -> Verdict {
    let owned = slots_by_shard(view);
    let must_drain = turn == Rebalance::AfterRestarts
        && owned.keys().any(|shard| *shard >= view.spec.shard_count());
    if view.record.rebalance != Some(turn) && !must_drain {
        return None;
    }
    // A server takes part in one move at a time.
    let mut round: Vec<SlotMove> = Vec::new();
    for slot_move in even_out(&owned, view.spec.shard_count()) {
        if round
            .iter()
            .all(|taken| taken.from != slot_move.from && taken.to != slot_move.to)
        {
            round.push(slot_move);
        }
    }
    if round.is_empty() {
        return amend(view, |record| record.rebalance = None);
    }
    let mut atomically = true;
    for slot_move in &round {
        let ((_, source), (_, target)) = (view.leader(slot_move.from)?, view.leader(slot_move.to)?);
        if !target.version.can_read(source.version) {
            return wait([Obstacle::lasting(
                0,
                format!(
                    "slots cannot move from {} to {}: finish the upgrade with the earlier number of shards first",
                    source.version, target.version
                ),
            )]);
        }
        atomically &= source.table.moves_atomically
            && target.table.moves_atomically
            && source.version == target.version;
    }
    if atomically {
        return steps(
            round
                .iter()
                .filter_map(|slot_move| move_action(view, slot_move, true)),
        );
    }
    let batches = round.into_iter().map(|whole| SlotMove {
        slots: whole.slots.last(BATCH),
        ..whole
    });
    amend(view, |record| record.moving = batches.collect())
}

/// The fewest slots to move so that shards `0..shards` differ by one at most, and others have none.
pub(crate) fn even_out(owned: &BTreeMap<u32, Slots>, shards: u32) -> Vec<SlotMove> {
    let count = |shard: u32| owned.get(&shard).map_or(0, Slots::len);
    let mut fullest_first: Vec<u32> = (0..shards).collect();
    fullest_first.sort_by_key(|shard| Reverse(count(*shard)));
    let (least, extra) = (
        SLOT_COUNT / fullest_first.len().max(1),
        SLOT_COUNT % fullest_first.len().max(1),
    );
    let due: BTreeMap<u32, usize> = fullest_first
        .iter()
        .enumerate()
        .map(|(rank, shard)| (*shard, least + usize::from(rank < extra)))
        .collect();
    let surplus = |(shard, slots): (&u32, &Slots)| {
        (
            *shard,
            slots.last(
                slots
                    .len()
                    .saturating_sub(due.get(shard).copied().unwrap_or(0)),
            ),
        )
    };
    let mut givers: Vec<(u32, Slots)> = owned.iter().map(surplus).collect();
    let mut takers: Vec<(u32, usize)> = due
        .iter()
        .map(|(shard, due)| (*shard, due.saturating_sub(count(*shard))))
        .collect();
    let mut moves = Vec::new();
    // Pairing the largest with the largest spreads the moves over the most pairs.
    while let (Some((from, spare)), Some((to, need))) = (
        givers
            .iter_mut()
            .filter(|(_, spare)| !spare.is_empty())
            .max_by_key(|(_, spare)| spare.len()),
        takers
            .iter_mut()
            .filter(|(_, need)| *need > 0)
            .max_by_key(|(_, need)| *need),
    ) {
        let slots = spare.last(*need);
        *spare = spare.without(&slots);
        *need -= slots.len();
        moves.push(SlotMove {
            from: *from,
            to: *to,
            slots,
        });
    }
    moves
}

#[cfg(test)]
mod tests {
    use super::*;

    fn even(shards: u32) -> BTreeMap<u32, Slots> {
        (0..shards)
            .map(|shard| (shard, Slots::even_share(shard, shards)))
            .collect()
    }

    #[test]
    fn doubling_pairs_each_old_shard_with_one_new_one() {
        let moves = even_out(&even(3), 6);
        assert_eq!(moves.len(), 3);
        assert_eq!(
            moves
                .iter()
                .map(|slot_move| slot_move.slots.len())
                .sum::<usize>(),
            8191
        );
    }

    #[test]
    fn any_change_of_shards_ends_even_and_then_moves_nothing() {
        for (before, after) in (1..9).flat_map(|before| (1..9).map(move |after| (before, after))) {
            let mut owned = even(before);
            for SlotMove { from, to, slots } in even_out(&owned, after) {
                owned.insert(from, owned[&from].without(&slots));
                owned.insert(
                    to,
                    owned.get(&to).unwrap_or(&Slots::default()).union(&slots),
                );
            }
            let kept: Vec<usize> = (0..after).map(|shard| owned[&shard].len()).collect();
            assert_eq!(kept.iter().sum::<usize>(), SLOT_COUNT);
            assert!(kept.iter().max().unwrap() - kept.iter().min().unwrap() <= 1);
            assert_eq!(even_out(&owned, after), []);
        }
    }
}
