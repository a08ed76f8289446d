//! A full sync that starts again and again, because writes fill its buffer before it is done.

use rediskube_model::layout::MemberId;
use rediskube_model::memory::OUTPUT_BUFFER_LIMIT;
use rediskube_model::step::Action;

use crate::next::{Obstacle, Verdict, steps, wait};
use crate::view::View;

pub const ATTEMPTS_OF_A_LOOP: u64 = 2;
const ATTEMPTS_BEFORE_GIVING_UP: u64 = 6;

/// The larger buffer is drift, which the loop takes back once every member is in sync.
pub(crate) fn end_looping_syncs(view: &View) -> Verdict {
    let mut attempts = view.observed.sync_attempts.iter();
    attempts.find_map(|(replica, attempts)| {
        let (leader, primary) = view.leader_of(*replica)?;
        // A replica that is to restart, or that cannot read the data, has another cause.
        let is_current = view
            .record
            .layout
            .seat(*replica)
            .is_some_and(|seat| !view.is_outdated(seat));
        let can_read = view.server(*replica)?.version.can_read(primary.version);
        if *attempts < ATTEMPTS_OF_A_LOOP || leader.is_old() || !is_current || !can_read {
            return None;
        }
        let more_room = view.record.roomy_replica_buffer(primary);
        steps(more_room.map(|setting| (leader, Action::Tune(vec![setting])))).or_else(|| {
            let reason = looping_sync(view, *replica, leader);
            wait((*attempts >= ATTEMPTS_BEFORE_GIVING_UP).then(|| Obstacle::lasting(10, reason)))
        })
    })
}

pub(crate) fn looping_sync(view: &View, replica: MemberId, leader: MemberId) -> String {
    format!(
        "the full sync of {} from {} keeps starting again. If the primary's log says that it \
         overcame its output buffer limits, raise the class replica of {OUTPUT_BUFFER_LIMIT} \
         in config, or apply when clients write less",
        view.name(replica),
        view.name(leader)
    )
}
