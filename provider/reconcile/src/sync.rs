//! A full sync that starts again and again, because writes fill its buffer before it is done.

use rediskube_model::layout::MemberId;

use rediskube_model::step::Action;

use crate::obstacle::{Cause, Obstacle};
use crate::verdict::{Verdict, steps, wait};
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
        if *attempts < ATTEMPTS_OF_A_LOOP || leader.is_original() || !is_current || !can_read {
            return None;
        }
        let more_room = view.record.roomy_replica_buffer(primary);
        steps(more_room.map(|setting| (leader, Action::Tune(vec![setting])))).or_else(|| {
            let cause = looping_sync(view, *replica, leader);
            wait((*attempts >= ATTEMPTS_BEFORE_GIVING_UP).then(|| Obstacle::lasting(10, cause)))
        })
    })
}

pub(crate) fn looping_sync(view: &View, replica: MemberId, leader: MemberId) -> Cause {
    Cause::SyncLoop {
        member: view.name(replica),
        primary: view.name(leader),
    }
}
