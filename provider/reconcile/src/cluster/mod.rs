//! What is particular to Redis Cluster: the members' tables, and the slots.

mod balance;
mod coverage;
mod findings;
mod membership;
mod moves;
mod roles;
mod room;

pub(crate) use coverage::{cover_slots, has_never_formed, is_blank};
pub(crate) use findings::findings;
pub(crate) use membership::{agree, forget_members, forget_stale, has_replaced_owner, meet};
pub(crate) use moves::{
    Reshard, finish_moves, rebalance, restore_node_timeout, slots_are_at_rest, slots_by_shard,
};
pub(crate) use roles::{follow, promote_before_reviving, promote_orphans};
