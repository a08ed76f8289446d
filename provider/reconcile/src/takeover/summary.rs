//! A takeover in words: what is wrong with the original workload, and what an apply will do.

use std::collections::BTreeSet;

use rediskube_model::cluster::Mode;
use rediskube_model::layout::{Role, Seat};
use rediskube_model::observed::Observed;
use rediskube_model::record::Record;
use rediskube_model::step::Disruption;
use rediskube_model::takeover::Takeover;

use crate::change::{Summary, listed};
use crate::finding::{Difference, Finding};
use crate::live::healthy_seats;
use crate::view::View;
use crate::{cluster, health};

/// For a workload with none of our members. Nothing repairs these but a takeover.
pub(crate) fn findings_of_original(view: &View) -> Vec<Finding> {
    let ailments = view
        .record
        .seats()
        .filter_map(|seat| health::ailment(view, seat));
    let mut found: Vec<Difference> = ailments.map(|it| Difference::Unwell(it.cause)).collect();
    let seats = healthy_seats(view);
    for shard in view.record.slots.keys() {
        let members: Vec<&Seat> = seats
            .iter()
            .filter(|seat| seat.member.shard() == Some(*shard))
            .collect();
        found.extend(exposed_copies(view, &members));
    }
    let voter = if view.is_sharded() {
        Role::Primary
    } else {
        Role::Sentinel
    };
    let zones: Vec<&String> = seats
        .iter()
        .filter(|seat| seat.role == voter)
        .filter_map(|seat| seat.zone.as_ref())
        .collect();
    let share = |zone: &&String| zones.iter().filter(|other| *other == zone).count();
    if let Some(zone) = zones.iter().find(|zone| 2 * share(zone) >= zones.len()) {
        found.push(Difference::VotersInOneZone {
            voter,
            zone: zone.to_string(),
            there: share(zone),
            all: zones.len(),
        });
    }
    if view.spec.mode == Mode::Sentinel
        && view.record.seats().all(|seat| seat.role != Role::Sentinel)
    {
        found.push(Difference::NoSentinels);
    }
    let general = view.is_sharded().then(|| cluster::findings(view));
    found.extend(general.into_iter().flatten().map(|it| it.difference));
    found.dedup_by_key(|it| it.to_string());
    found
        .into_iter()
        .map(|difference| Finding::new(Disruption::None, difference))
        .collect()
}

/// Whether one pod, node or zone holds every copy of a shard.
fn exposed_copies(view: &View, seats: &[&Seat]) -> Option<Difference> {
    let members: Vec<String> = seats.iter().map(|seat| view.name(seat.member)).collect();
    let only = |place: fn(&Seat) -> Option<&String>| {
        let mut places: BTreeSet<_> = seats.iter().map(|seat| place(seat)).collect();
        places.pop_first().flatten().filter(|_| places.is_empty())
    };
    let node = only(|seat| seat.node.as_ref()).cloned();
    let zone = only(|seat| seat.zone.as_ref()).cloned();
    match (members.as_slice(), node, zone) {
        ([member], ..) => Some(Difference::OnlyCopy {
            member: member.clone(),
        }),
        (_, Some(node), _) => Some(Difference::CopiesOnOneNode { members, node }),
        (_, None, Some(zone)) => Some(Difference::CopiesInOneZone { members, zone }),
        (_, None, None) => None,
    }
}

/// What an apply towards this record does, in order.
pub fn steps(target: &Record, observed: &Observed) -> Vec<String> {
    let summary = Summary::of(target, observed);
    let names = |seats: &mut dyn Iterator<Item = &Seat>| {
        let names: BTreeSet<String> = seats.map(|seat| target.name_of(seat.member)).collect();
        Vec::from_iter(names)
    };
    let own = names(
        &mut target
            .retiring
            .iter()
            .filter(|seat| !seat.member.is_original()),
    );
    let mut lines = vec![
        listed("add as replicas of the original primaries:", &summary.added),
        listed("restart", &summary.restarted),
        listed("remove, with their volumes,", &own),
    ];
    if target.spec().takeover == Takeover::Observe {
        lines.push(Some(
            "have the original servers forget the new members, and drop their replication user"
                .into(),
        ));
    }
    if target.spec().takeover != Takeover::Complete {
        return lines.into_iter().flatten().collect();
    }
    let (later, helpers): (Vec<&Seat>, Vec<&Seat>) = target
        .waiting()
        .iter()
        .partition(|seat| seat.member.shard().is_some());
    let original = |shard: Option<Option<u32>>| {
        let is_due = |seat: &&Seat| {
            seat.member.is_original()
                && shard.map_or(
                    later
                        .iter()
                        .all(|other| other.member.shard() != seat.member.shard()),
                    |shard| shard == seat.member.shard(),
                )
        };
        listed(
            "remove, keeping their volumes,",
            &names(&mut target.retiring.iter().filter(is_due)),
        )
    };
    let kept: Vec<String> = target
        .kept_services()
        .iter()
        .map(|service| service.name.clone())
        .collect();
    lines.push(listed("add", &names(&mut helpers.into_iter())));
    lines.push(listed("fail over, with no way back, to", &summary.promoted));
    let mut due = None;
    for seats in later.chunk_by(|one, other| one.member.shard() == other.member.shard()) {
        lines.push(original(due));
        lines.push(listed(
            "in the room that this leaves, add and fail over to",
            &names(&mut seats.iter().copied()),
        ));
        due = seats.first().map(|seat| seat.member.shard());
    }
    lines.push(listed("point at the new members the Services", &kept));
    lines.push(original(due));
    lines.into_iter().flatten().collect()
}
