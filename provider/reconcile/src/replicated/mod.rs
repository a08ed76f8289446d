//! What is particular to one primary with replicas: Sentinel mode, and standalone mode, which has a
//! second member only while it moves.

mod roles;
mod sentinels;

pub(crate) use roles::{follow, mark_formed, promote_orphan};
pub(crate) use sentinels::{configure_sentinels, correct_sentinels, findings, forget_stale};
