//! Whether the data fits the shards that a change leaves, and what moving it will cost.

use std::collections::BTreeMap;

use rediskube_model::memory::{evicts, evicts_any_key, needed_for, way_out};
use rediskube_model::names::quoted;
use rediskube_model::problem::Problems;
use rediskube_model::record::{Rebalance, Record};
use rediskube_model::sizes::{STALLING_KEY_BYTES, mebibytes};
use rediskube_model::slots::Slots;

use super::Existing;
use crate::cluster::Reshard;
use crate::view::View;

const MAX_NAMED_KEYS: usize = 5;

pub(super) fn check_room_for_data(existing: Existing, target: &Record, problems: &mut Problems) {
    let Some(settled) = &existing.record.settled else {
        return;
    };
    let (before, room_before) = (&settled.spec, settled.max_memory());
    let room = target.target.max_memory();
    let (view, after) = (View::new(target, existing.observed), target.spec());
    let has_fewer_shards = after.shard_count() < before.shard_count();
    let has_less_memory = room < existing.largest_max_memory();
    let path: &[&str] = match (
        has_less_memory && !has_fewer_shards,
        after.config.contains_key("maxmemory"),
    ) {
        (false, _) => &["shards"],
        (true, true) => &["config", "maxmemory"],
        (true, false) => &["resources", "memory"],
    };
    // Any other change may be the one that brings a shard back. The loop checks each batch again.
    let shrinks = has_fewer_shards || room < room_before;
    if let Some(shard) = unknown_shard(&view, before.shard_count()).filter(|_| shrinks) {
        return problems.add(
            path,
            format!(
                "shard {shard} does not answer, so it is not known whether its data would fit. \
             Apply the earlier shards and memory first, which repairs it"
            ),
        );
    }
    let config = target.target.server_config();
    // Such a policy is its owner's consent. A slot move has its own rule, since it stops at an eviction.
    let is_cache = evicts_any_key(&config) && target.rebalance.is_none();
    if is_cache || (after.accept_data_loss && evicts(&config)) {
        return;
    }
    let loads = loads_at_risk(&view, has_less_memory);
    let Some((shard, bytes)) = loads.into_iter().max_by_key(|(_, bytes)| *bytes) else {
        return;
    };
    let needed = needed_for(bytes, &config);
    if needed > room {
        problems.add(path, format!(
            "the data needs {} in shard {shard}, and with {} shards of {} each has a maxmemory of {}. {}",
            mebibytes(needed), after.shard_count(), after.resources.memory, mebibytes(room), way_out(&config)
        ));
    }
    let wrong_order = match target.rebalance {
        Some(Rebalance::BeforeRestarts) => has_fewer_shards && needed > room_before,
        Some(Rebalance::AfterRestarts) => has_less_memory,
        None => false,
    };
    if wrong_order && existing.changes_version(&target.target) {
        problems.add(&[after.image_attribute()], "slots cannot move while versions differ, and the data would not fit in between: change the version in an apply of its own");
    }
}

/// A note of the keys that a lower `maxmemory` will push out.
pub(super) fn evictions(existing: Existing, view: &View) -> Option<String> {
    let target = &view.record.target;
    let (config, room) = (target.server_config(), target.max_memory());
    if !evicts(&config) || room >= existing.largest_max_memory() {
        return None;
    }
    let loads = loads_at_risk(view, true).into_values();
    let excess = loads
        .map(|bytes| needed_for(bytes, &config).saturating_sub(room))
        .fold(0, u64::saturating_add);
    (excess > 0).then(|| {
        format!(
            "about {} of keys will be evicted, since maxmemory falls to {}",
            mebibytes(excess),
            mebibytes(room)
        )
    })
}

/// A shard that has data, and whose size or slots could not be measured.
fn unknown_shard(view: &View, shards: u32) -> Option<u32> {
    let sizes = view.observed.slot_sizes.as_ref();
    let is_unmeasured = |shard: &u32| {
        let owned = view
            .leader(*shard)
            .map(|(_, leader)| &leader.table.myself.slots);
        sizes.is_some_and(|sizes| {
            owned.is_none_or(|slots| !slots.without(&sizes.measured).is_empty())
        })
    };
    // A record that was made again from the StatefulSets knows no slots.
    let recorded = &view.record.slots;
    let mut holders = recorded
        .keys()
        .copied()
        .chain(0..if recorded.is_empty() { shards } else { 0 });
    holders.find(|shard| view.data_bytes(*shard).is_none() || is_unmeasured(shard))
}

/// What each shard holds afterwards, of those that take slots or get less memory.
fn loads_at_risk(view: &View, has_less_memory: bool) -> BTreeMap<u32, u64> {
    let Some(reshard) = Reshard::planned(view) else {
        let shards = (0..view.spec.shard_count()).filter(|_| has_less_memory);
        return shards
            .filter_map(|shard| Some((shard, view.data_bytes(shard)?)))
            .collect();
    };
    let takes = |shard: u32| {
        let mut moves = reshard.moves.iter();
        moves.any(|each| each.to == shard && reshard.weights.bytes(&each.slots) > 0)
    };
    let owners = reshard.outcome().into_iter();
    owners
        .filter(|(shard, _)| has_less_memory || takes(*shard))
        .map(|(shard, slots)| (shard, reshard.weights.bytes(&slots)))
        .collect()
}

/// A note for each of the largest keys that stall a shard when they move.
pub(super) fn stalling_keys(view: &View) -> Vec<String> {
    let (Some(reshard), Some(sizes)) = (Reshard::planned(view), &view.observed.slot_sizes) else {
        return Vec::new();
    };
    let moved: Slots = reshard.moves.iter().map(|each| &each.slots).sum();
    let mut keys: Vec<_> = sizes
        .slots
        .iter()
        .filter(|(_, size)| size.largest_key_bytes >= STALLING_KEY_BYTES)
        .collect();
    keys.sort_by_key(|(slot, size)| {
        std::cmp::Reverse((moved.contains(**slot), size.largest_key_bytes))
    });
    keys.truncate(MAX_NAMED_KEYS);
    let notes = keys.into_iter().map(|(slot, size)| {
        let (key, size) = (quoted(&size.largest_key), mebibytes(size.largest_key_bytes));
        match reshard.moves.iter().find(|each| each.slots.contains(*slot)) {
            Some(each) => format!(
                "key {key} takes {size}. Its move can stall shards {} and {} for seconds, and each needs spare memory for copies of it",
                each.from, each.to
            ),
            None => format!("key {key} takes {size}, enough to stall its shard in a move. Its slot stays where it is"),
        }
    });
    notes.collect()
}
