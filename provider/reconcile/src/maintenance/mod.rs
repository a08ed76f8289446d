//! A failover, a restart or a restore that someone asks for between applies.
//!
//! The loop runs it with phases of its own, which leave drift alone and the target as it is. So it
//! does not undo what was set by hand during an incident, and it leaves no unfinished change when it is cut off.

mod checks;
mod notes;
mod phases;
mod refusal;

use std::collections::{BTreeMap, BTreeSet};

use rediskube_model::layout::MemberId;

use crate::view::View;
pub use checks::{check_seats, check_settled, find_member, restore_task, task};
pub use notes::{HOME_AFTER_SECONDS, Note, notes_after, notes_before};
pub use phases::next;
pub use refusal::Refusal;

/// Members go by the names that a person gives.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Request {
    Failover {
        shard: Option<u32>,
        to: Option<String>,
    },
    /// Of every member, unless one is named.
    Restart { member: Option<String> },
}

/// A request that has been checked against one observation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Task {
    /// Each member that is to restart, with the uid of the pod that must go.
    restarts: BTreeMap<MemberId, String>,
    /// The members that are to be primaries at the end.
    primaries: BTreeSet<MemberId>,
    /// The members that were unwell at the start, and that the task can do without.
    excused: BTreeSet<MemberId>,
    /// Whether to carry out the restore that the record names.
    restores: bool,
}

impl Task {
    /// Whether the member has yet to be restarted.
    fn is_due(&self, view: &View, member: MemberId) -> bool {
        let pod = view.state(member).pod.as_ref().filter(|pod| !pod.deleting);
        pod.is_some_and(|pod| self.restarts.get(&member) == Some(&pod.uid))
    }

    /// A member that has been restarted must come back well, however it was before.
    fn is_excused(&self, view: &View, member: MemberId) -> bool {
        self.excused.contains(&member)
            && (!self.restarts.contains_key(&member) || self.is_due(view, member))
    }
}
