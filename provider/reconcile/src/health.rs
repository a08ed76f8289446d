//! Why a member is not doing its job, and for how long that is worth waiting out.

use rediskube_model::layout::{MemberId, MemberKind, Seat};
use rediskube_model::observed::{PodError, PodErrorKind, Presence, Server};

use crate::member::has_lost_its_data;
use crate::obstacle::{Cause, Obstacle};
use crate::verdict::{Verdict, wait};

use crate::view::{View, sentinels};

pub(crate) fn all_members(view: &View) -> Verdict {
    // A retiring member matters only while it may hold the last copy of something.
    let needed = view.record.retiring.iter().filter(|seat| {
        view.server(seat.member).is_none()
            && seat.member.shard().is_some_and(|shard| !view.is_led(shard))
    });
    // One that does its job and is about to restart may have what the restart mends, such as a failing sidecar.
    let kept = view
        .record
        .layout
        .seats
        .iter()
        .filter(|seat| !(view.is_outdated(seat) && view.is_healthy(seat.member)));
    wait(kept.chain(needed).filter_map(|seat| ailment(view, seat)))
}

/// Clients reach members through a Service, which waits for their probes.
pub(crate) fn all_ready(view: &View) -> Verdict {
    let unready = view.seats().filter(|(_, state)| !state.is_ready());
    wait(unready.map(|(seat, state)| match &state.pod_error {
        Some(pod_error) => failing_pod(view, seat, pod_error),
        None => not_ready(view, seat),
    }))
}

/// A script with an old list would not find a new member after a crash, or would take back a role
/// that has moved.
pub(crate) fn all_know_the_members(view: &View) -> Verdict {
    let is_behind = |server: &Server| server.members_revision != view.observed.members_revision;
    // A retiring member that knew of no other would lead again after a crash.
    let ours = view
        .record
        .seats()
        .filter(|seat| !seat.member.is_original());
    let behind = ours.filter(|seat| view.server(seat.member).is_some_and(is_behind));
    wait(behind.map(|seat| {
        let member = view.name(seat.member);
        Obstacle::lasting(300, Cause::MemberListOutdated { member })
    }))
}

/// Before `member` restarts. Those that have yet to restart themselves are not waited for.
pub(crate) fn all_others_ready(view: &View, member: MemberId) -> Verdict {
    // Until a restore has ended no member is ready, and no client depends on any.
    let others = view.seats().filter(|_| !view.record.awaits_its_data());
    let unready = others.filter(|(seat, state)| {
        seat.member != member && !view.is_outdated(seat) && !state.is_ready()
    });
    wait(unready.map(|(seat, _)| not_ready(view, seat)))
}

pub(crate) fn not_ready(view: &View, seat: &Seat) -> Obstacle {
    let member = view.name(seat.member);
    Obstacle::lasting(300, Cause::NotReady { member })
}

pub(crate) fn ailment(view: &View, seat: &Seat) -> Option<Obstacle> {
    let (member, state) = (view.name(seat.member), view.state(seat.member));
    if let Some(error) = &state.pod_error {
        return Some(failing_pod(view, seat, error));
    }
    let server = match &state.presence {
        _ if state.pod.as_ref().is_some_and(|pod| pod.deleting) => {
            return Some(Obstacle::passing(Cause::Stopping { member }));
        }
        Presence::Absent
            if seat.member.kind() == MemberKind::Proxy && view.is_healthy(seat.member) =>
        {
            return None;
        }
        Presence::Absent => {
            let event = state.latest_event.clone();
            return Some(Obstacle::passing(Cause::NotRunning { member, event }));
        }
        Presence::Loading => return Some(Obstacle::passing(Cause::Loading { member })),
        Presence::Unreachable(error) => {
            let error = error.clone();
            return Some(Obstacle::lasting(120, Cause::Unreachable { member, error }));
        }
        Presence::Serving(server) => server,
    };
    if view.is_healthy(seat.member) {
        return None;
    }
    if seat.member.kind() == MemberKind::Sentinel {
        let blind_spot = sentinels::blind_spot(view, seat.member)?;
        // While a data member is unwell, that is the cause.
        let is_at_fault = view
            .seats()
            .all(|(seat, _)| seat.member.shard().is_none() || view.is_healthy(seat.member));
        return Some(if is_at_fault {
            Obstacle::lasting(120, blind_spot)
        } else {
            Obstacle::passing(blind_spot)
        });
    }
    let Some((leader, leader_server)) = view.leader_of(seat.member) else {
        return Some(Obstacle::passing(Cause::MemberHasNoPrimary { member }));
    };
    let primary = view.name(leader);
    // It would copy and fail for ever, as when an upgrade is turned back just as a newer member takes over.
    if !server.version.can_read(leader_server.version) && !view.is_outdated(seat) {
        let cause = Cause::ReplicaTooOld {
            member,
            version: server.version,
            primary,
            primary_version: leader_server.version,
        };
        return Some(Obstacle::lasting(20, cause));
    }
    Some(match &server.upstream {
        Some(upstream) if upstream.is_syncing => {
            Obstacle::passing(Cause::Syncing { member, primary })
        }
        Some(_) if view.follows_leader(seat.member) => {
            Obstacle::lasting(120, Cause::OutOfSync { member, primary })
        }
        Some(_) => Obstacle::lasting(120, Cause::WrongPrimary { member, primary }),
        None => Obstacle::lasting(120, Cause::UnexpectedPrimary { member, primary }),
    })
}

fn failing_pod(view: &View, seat: &Seat, error: &PodError) -> Obstacle {
    let seconds = match error.kind {
        // The loop replaces such a volume once a replica has taken over.
        _ if has_lost_its_data(view.state(seat.member)) => match view.leader_of(seat.member) {
            Some(_) => Some(60),
            // The others may take a minute to show whether they can read their own files.
            None => Some(180),
        },
        PodErrorKind::NoSuchImage => Some(0),
        PodErrorKind::NotCreated | PodErrorKind::Crashing => Some(5),
        // An autoscaler may take minutes.
        PodErrorKind::Unschedulable => seat.node.as_ref().map(|_| 15),
        PodErrorKind::ContainerConfig => Some(15),
        PodErrorKind::NodeDown => Some(30),
        PodErrorKind::ImagePull | PodErrorKind::UnreadableData => Some(60),
        PodErrorKind::Volume => Some(420),
    };
    Obstacle {
        cause: Cause::PodError {
            member: view.name(seat.member),
            error: error.clone(),
        },
        patience: seconds.map(std::time::Duration::from_secs),
        last_resort: None,
    }
}
