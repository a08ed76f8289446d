//! Moves slots between shards, and finishes moves that were cut off.

use std::collections::BTreeMap;

use rediskube_model::layout::MemberId;
use rediskube_model::memory::limit;
use rediskube_model::observed::{OpenSlot, Presence, Server};
use rediskube_model::record::{Rebalance, SlotMove};
use rediskube_model::sizes::PATIENT_NODE_TIMEOUT_MS;
use rediskube_model::slots::{SLOT_COUNT, Slots};
use rediskube_model::step::Action;

use super::balance::{Owners, Weights, after, even_out};
use super::room::{lack_of_room, make_room, resize};
use crate::obstacle::{Cause, Obstacle};
use crate::verdict::{Verdict, amend, steps, wait};
use crate::view::View;

/// How many slots one pair has open at a time where they cannot move atomically.
const BATCH_SLOTS: usize = 1024;
/// A crash can split the keys of an open batch, so it should arrive within a second or two.
const BATCH_BYTES: u64 = 32 << 20;
/// An atomic move that fails starts from nothing, but each one forks the source. So it takes this
/// much, or an eighth of a larger shard.
const ATOMIC_BYTES: u64 = 256 << 20;

/// The moves that are left to reach the spec's number of shards.
pub(crate) struct Reshard<'a> {
    owned: Owners,
    pub weights: Weights<'a>,
    pub moves: Vec<SlotMove>,
}

impl<'a> Reshard<'a> {
    fn starting_from(view: &View<'a>, owned: Owners) -> Self {
        let weights = Weights::of(view, &owned);
        let moves = even_out(&owned, view.spec.shard_count(), &weights);
        Self {
            owned,
            weights,
            moves,
        }
    }

    /// For a plan, which may meet a cluster that does not serve all its slots.
    pub fn planned(view: &View<'a>) -> Option<Self> {
        view.record.rebalance?;
        let owned = if view.serves_all_slots() {
            slots_by_shard(view)
        } else {
            view.record.slots.clone()
        };
        Some(Self::starting_from(view, owned))
    }

    pub fn outcome(&self) -> Owners {
        after(&self.owned, &self.moves)
    }
}

pub(crate) fn slots_by_shard(view: &View) -> Owners {
    let leaders = view
        .leaders
        .keys()
        .filter_map(|shard| Some((*shard, view.leader(*shard)?.1)));
    let owned = leaders.map(|(shard, server)| (shard, server.table.myself.slots.clone()));
    owned.filter(|(_, slots)| !slots.is_empty()).collect()
}

/// Whether every slot has exactly one owner, which leads its shard.
fn is_whole(view: &View) -> bool {
    has_one_owner_each(view) && slots_by_shard(view).values().sum::<Slots>() == Slots::all()
}

fn has_one_owner_each(view: &View) -> bool {
    let claims = view
        .observed
        .servers()
        .map(|(_, server)| server.table.myself.slots.len());
    view.serves_all_slots() && claims.sum::<usize>() == SLOT_COUNT
}

/// A primary that is cut off just as it takes slots keeps them, while its replica is elected with
/// the earlier ones. Gives the one of the two that should hand its slots to the other, and the other.
pub(super) fn split_shard<'a>(view: &View<'a>) -> Option<[(MemberId, &'a Server); 2]> {
    view.leaders.keys().find_map(|shard| {
        let servers = view
            .shard(*shard)
            .filter_map(|(member, state)| Some((member, state.server()?)));
        let mut owners: Vec<_> = servers
            .filter(|(_, server)| !server.table.myself.slots.is_empty())
            .collect();
        // One that imports holds keys that would not go with its slots.
        owners.sort_by_key(|(_, server)| {
            (
                server.table.open.iter().any(|open| open.importing),
                server.table.myself.slots.len(),
            )
        });
        match owners[..] {
            [giver, .., taker] if has_one_owner_each(view) => Some([giver, taker]),
            _ => None,
        }
    })
}

fn reunite(view: &View) -> Verdict {
    let [giver, taker] = split_shard(view)?;
    let are_running = [giver, taker].iter().all(|(member, _)| {
        view.state(*member)
            .pod
            .as_ref()
            .is_some_and(|pod| !pod.deleting)
    });
    let slots = giver.1.table.myself.slots.last(BATCH_SLOTS);
    steps(move_between(view, giver, taker, &slots, false).filter(|_| are_running))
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
        return reunite(view).or_else(|| {
            wait(
                view.serves_all_slots()
                    .then(|| Obstacle::lasting(120, Cause::SlotsDisputed)),
            )
        });
    }
    if view
        .observed
        .servers()
        .any(|(_, server)| server.table.is_moving)
    {
        return wait([Obstacle::passing(Cause::SlotsMoving)]);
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
        if let Some(first) = await_handover(view, &rest)
            .or_else(|| await_replicas(view, &rest))
            .or_else(|| make_room(view, &Weights::of(view, &owned), &rest))
        {
            return Some(first);
        }
        match unblind_target(view, &rest).or_else(|| move_action(view, &rest, false)) {
            Some(action) => actions.push(action),
            None => return wait([not_yet(slot_move)]),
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

fn not_yet(slot_move: &SlotMove) -> Obstacle {
    Obstacle::passing(Cause::ReceiverNotReady {
        shard: slot_move.to,
    })
}

/// A primary that is stopping hands over with its open slots, which must hold still until its script has ended.
fn await_handover(view: &View, slot_move: &SlotMove) -> Verdict {
    let members = [slot_move.from, slot_move.to]
        .into_iter()
        .flat_map(|shard| view.shard(shard));
    let stopping = members.filter(|(_, state)| {
        state.server().is_some() && state.pod.as_ref().is_some_and(|pod| pod.deleting)
    });
    wait(stopping.map(|(member, _)| {
        Obstacle::passing(Cause::Stopping {
            member: view.name(member),
        })
    }))
}

/// A replica of the receiver that has lost its link could be elected, unless it has restarted since.
fn await_replicas(view: &View, slot_move: &SlotMove) -> Verdict {
    let behind = view.shard(slot_move.to).filter(|(member, state)| {
        let upstream = state.server().and_then(|it| it.upstream.as_ref());
        view.follows_leader(*member) && upstream.is_some_and(|it| it.has_synced && !it.link_is_up)
    });
    wait(behind.map(|(member, _)| {
        Obstacle::passing(Cause::ReceiverReplicaBehind {
            member: view.name(member),
        })
    }))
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
fn unrecorded_move(view: &View, owned: &Owners) -> Option<SlotMove> {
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
    move_between(
        view,
        view.leader(slot_move.from)?,
        view.leader(slot_move.to)?,
        &slot_move.slots,
        atomically,
    )
}

/// The target takes its slots in the next epoch that it knows of. A source with a later one would
/// win them back, and the target would delete their keys. Of two primaries with equal epochs, one
/// takes a later one at any moment.
fn could_outbid(view: &View, (from, source): (MemberId, &Server), target: &Server) -> bool {
    let own = &source.table.myself;
    let known = target.table.entry(&own.id);
    let is_tied = |(member, other): (MemberId, &Server)| {
        let other = &other.table.myself;
        member != from && other.follows.is_none() && other.epoch == own.epoch
    };
    known.is_none_or(|known| known.epoch < own.epoch) || view.observed.servers().any(is_tied)
}

fn move_between(
    view: &View,
    (from, source): (MemberId, &Server),
    (to, target): (MemberId, &Server),
    slots: &Slots,
    atomically: bool,
) -> Option<(MemberId, Action)> {
    let is_primary = |table: &rediskube_model::observed::Table, id| {
        table.entry(id).is_some_and(|entry| entry.follows.is_none())
    };
    let acquainted = is_primary(&source.table, &target.table.myself.id)
        && is_primary(&target.table, &source.table.myself.id);
    // A move that is refused would be tried again and again, ahead of the steps that mend the tables.
    let is_agreed = target
        .table
        .entry(&source.table.myself.id)
        .is_some_and(|entry| slots.without(&entry.slots).is_empty());
    let are_well = source.table.is_ok && target.table.is_ok;
    (acquainted && is_agreed && are_well && !could_outbid(view, (from, source), target)).then(
        || {
            (
                from,
                Action::Move {
                    to,
                    slots: slots.clone(),
                    atomically,
                },
            )
        },
    )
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
    let Reshard { weights, moves, .. } = Reshard::starting_from(view, owned);
    for slot_move in moves {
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
            let cause = Cause::ReceiverTooOld {
                giver: source.version,
                receiver: target.version,
            };
            return wait([Obstacle::lasting(0, cause)]);
        }
        atomically &= source.table.moves_atomically
            && target.table.moves_atomically
            && source.version == target.version;
    }
    for batch in &mut round {
        let share = view.data_bytes(batch.from).unwrap_or(0) / 8;
        batch.slots = match atomically {
            true => weights.last(&batch.slots, SLOT_COUNT, ATOMIC_BYTES.max(share)),
            false => weights.last(&batch.slots, BATCH_SLOTS, BATCH_BYTES),
        };
    }
    let (full, obstacles): (Vec<u32>, Vec<Obstacle>) = round
        .iter()
        .filter_map(|batch| Some((batch.to, lack_of_room(view, &weights, batch)?)))
        .unzip();
    let resized = full.iter().find_map(|shard| resize(view, *shard, true));
    resized.or_else(|| wait(obstacles)).or_else(|| {
        if atomically {
            let actions = round.iter().filter_map(|it| move_action(view, it, true));
            steps(actions).or_else(|| wait(round.iter().map(not_yet)))
        } else {
            amend(view, |record| record.moving = round)
        }
    })
}

/// A move raises the node timeout so that a large key causes no failover. A member that gives no
/// answer may still be busy with that key.
pub(crate) fn restore_node_timeout(view: &View) -> Verdict {
    const KEY: &str = "cluster-node-timeout";
    let is_raised = |server: &Server| limit(&server.config, KEY) == Some(PATIENT_NODE_TIMEOUT_MS);
    let raised: Vec<_> = view
        .observed
        .servers()
        .filter(|(_, server)| is_raised(server))
        .collect();
    let mut states = view.observed.members.values();
    if raised.is_empty() || states.any(|state| matches!(state.presence, Presence::Unreachable(_))) {
        return None;
    }
    let usual = view.record.target.server_config().remove_entry(KEY)?;
    let changed = raised
        .into_iter()
        .filter(|(_, server)| server.config.get(KEY) != Some(&usual.1));
    steps(changed.map(|(member, _)| (member, Action::Tune(vec![usual.clone()]))))
}
