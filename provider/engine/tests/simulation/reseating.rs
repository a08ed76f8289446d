//! Names the ways in which a plan gives members other seats, so that the runs can count them.

use rediskube_model::layout::{Role, Seat};
use rediskube_model::record::{Record, Staleness};

pub fn reseating_events(before: &Record, target: &Record) -> Vec<&'static str> {
    let is_relocated = |why: &Staleness| *why == Staleness::Relocated;
    let has_successor = |leaver: &Seat| {
        let mut newcomers =
            (target.layout.seats.iter()).filter(|it| before.layout.seat(it.member).is_none());
        before.layout.seat(leaver.member).is_some()
            && newcomers.any(|it| it.member.kind() == leaver.member.kind())
    };
    // Other storage replaces members wherever they are, which says nothing about seats.
    let keeps_storage =
        (before.settled_and_target()).all(|it| it.spec.storage == target.spec().storage);
    let stays_as_replica = |seat: &Seat| {
        let role = target.layout.seat(seat.member).map(|it| it.role);
        seat.role == Role::Primary && role == Some(Role::Replica)
    };
    let relocates = target.stale_pods.values().any(is_relocated);
    let replaces = keeps_storage && target.retiring.iter().any(has_successor);
    let changes_a_role = before.layout.seats.iter().any(stays_as_replica);
    let events = [
        relocates.then_some("member relocated"),
        replaces.then_some("member replaced"),
        changes_a_role.then_some("home role changed"),
    ];
    events.into_iter().flatten().collect()
}
