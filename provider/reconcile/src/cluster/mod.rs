//! What is particular to Redis Cluster: the members' tables, and the slots.

mod coverage;
mod findings;
mod membership;
mod moves;
mod roles;

pub(crate) use coverage::{cover_slots, has_never_formed, is_blank};
pub(crate) use findings::findings;
pub(crate) use membership::{agree, forget_members, forget_stale, meet};
pub(crate) use moves::{even_out, finish_moves, rebalance, slots_are_at_rest, slots_by_shard};
pub(crate) use roles::{follow, leader, promote_orphans};
