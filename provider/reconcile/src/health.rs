//! Why a member is not doing its job, and for how long that is worth waiting out.

use rediskube_model::layout::{MemberId, Seat};
use rediskube_model::observed::{Presence, Server, Trouble, TroubleKind};

use crate::next::{Obstacle, Verdict, wait};
use crate::provision::has_lost_its_data;
use crate::replicated;
use crate::view::View;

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
    wait(unready.map(|(seat, state)| match &state.trouble {
        Some(trouble) => troubled(view, seat, trouble),
        None => not_ready(view, seat),
    }))
}

/// A script with an old list would not find a new member after a crash, or would take back a role
/// that has moved.
pub(crate) fn all_know_the_members(view: &View) -> Verdict {
    let is_behind = |server: &Server| server.members_revision != view.observed.members_revision;
    // A retiring member that knew of no other would lead again after a crash.
    let ours = view.record.seats().filter(|seat| !seat.member.is_old());
    let behind = ours.filter(|seat| view.server(seat.member).is_some_and(is_behind));
    wait(behind.map(|seat| {
        let name = view.name(seat.member);
        Obstacle::lasting(
            300,
            format!("the kubelet has yet to give {name} the new list of members"),
        )
    }))
}

/// Before `member` restarts. Those that have yet to restart themselves are not waited for.
pub(crate) fn all_others_ready(view: &View, member: MemberId) -> Verdict {
    let unready = view.seats().filter(|(seat, state)| {
        seat.member != member && !view.is_outdated(seat) && !state.is_ready()
    });
    wait(unready.map(|(seat, _)| not_ready(view, seat)))
}

fn not_ready(view: &View, seat: &Seat) -> Obstacle {
    Obstacle::lasting(300, format!("{} is not ready", view.name(seat.member)))
}

pub(crate) fn ailment(view: &View, seat: &Seat) -> Option<Obstacle> {
    let (name, state) = (view.name(seat.member), view.state(seat.member));
    if let Some(trouble) = &state.trouble {
        return Some(troubled(view, seat, trouble));
    }
    let server = match &state.presence {
        _ if state.pod.as_ref().is_some_and(|pod| pod.deleting) => {
            return Some(Obstacle::passing(format!("{name} is stopping")));
        }
        Presence::Absent
            if matches!(seat.member, MemberId::Proxy(_)) && view.is_healthy(seat.member) =>
        {
            return None;
        }
        Presence::Absent => {
            let event = state.latest_event.as_ref().map(|it| format!(": {it}"));
            let reason = format!("{name} is not running{}", event.unwrap_or_default());
            return Some(Obstacle::passing(reason));
        }
        Presence::Loading => return Some(Obstacle::passing(format!("{name} is loading its data"))),
        Presence::Unreachable(cause) => {
            let obstacle = Obstacle::lasting(120, format!("{name} cannot be reached: {cause}"));
            return Some(Obstacle {
                key: format!("{name} is unreachable"),
                ..obstacle
            });
        }
        Presence::Serving(server) => server,
    };
    if view.is_healthy(seat.member) {
        return None;
    }
    if let MemberId::Sentinel(_) = seat.member {
        let blind_spot = replicated::blind_spot(view, seat.member)?;
        let reason = format!("{name} {blind_spot}");
        // While a data member is unwell, that is the cause.
        let is_at_fault = view
            .seats()
            .all(|(seat, _)| seat.member.shard().is_none() || view.is_healthy(seat.member));
        return Some(if is_at_fault {
            Obstacle::lasting(120, reason)
        } else {
            Obstacle::passing(reason)
        });
    }
    let Some((leader, primary)) = view.leader_of(seat.member) else {
        return Some(Obstacle::passing(format!("{name} has no primary")));
    };
    let leader = view.name(leader);
    // It would copy and fail for ever, as when an upgrade is turned back just as a newer member takes over.
    if !server.version.can_read(primary.version) && !view.is_outdated(seat) {
        let (older, newer) = (server.version, primary.version);
        return Some(Obstacle::lasting(
            20,
            format!(
                "{name} runs {older}, which cannot read the data of {leader}. Go on to {newer}"
            ),
        ));
    }
    Some(match &server.upstream {
        Some(upstream) if upstream.is_syncing => {
            Obstacle::passing(format!("{name} is copying the data of {leader}"))
        }
        Some(_) if view.follows_leader(seat.member) => {
            Obstacle::lasting(120, format!("{name} is out of sync with {leader}"))
        }
        Some(_) => Obstacle::lasting(
            120,
            format!("{name} follows the wrong primary, not {leader}"),
        ),
        None => Obstacle::lasting(
            120,
            format!("{name} is a primary, and should follow {leader}"),
        ),
    })
}

fn troubled(view: &View, seat: &Seat, trouble: &Trouble) -> Obstacle {
    let (name, message) = (view.name(seat.member), &trouble.message);
    let (what, seconds) = match trouble.kind {
        TroubleKind::NotCreated => ("cannot create its pod", Some(5)),
        // An autoscaler may take minutes.
        TroubleKind::Unschedulable => ("cannot be scheduled", seat.node.as_ref().map(|_| 15)),
        TroubleKind::Volume => ("cannot get its volume", Some(420)),
        TroubleKind::NoSuchImage => ("cannot pull its image", Some(0)),
        TroubleKind::ImagePull => ("cannot pull its image", Some(60)),
        TroubleKind::ContainerConfig => ("cannot start its container", Some(15)),
        TroubleKind::Crashing => ("keeps exiting", Some(5)),
        TroubleKind::UnreadableData => ("cannot read its data", Some(60)),
        TroubleKind::NodeDown => ("is on a node that is down", Some(30)),
    };
    // The loop replaces such a volume once a replica has taken over.
    let seconds = if has_lost_its_data(view.state(seat.member)) {
        Some(60)
    } else {
        seconds
    };
    Obstacle {
        key: format!("{name} {what}"),
        reason: format!("{name} {what}: {message}"),
        patience: seconds.map(std::time::Duration::from_secs),
        last_resort: None,
    }
}
