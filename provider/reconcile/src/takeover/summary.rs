//! A takeover in words: what is wrong with the old workload, and what an apply will do.

use std::collections::BTreeSet;

use rediskube_model::cluster::Mode;
use rediskube_model::layout::{Role, Seat};
use rediskube_model::observed::Observed;
use rediskube_model::record::Record;
use rediskube_model::step::Disruption;
use rediskube_model::takeover::Takeover;

use crate::change::{Summary, listed};
use crate::findings::{Finding, healthy_seats};
use crate::view::View;
use crate::{cluster, health};

/// For a workload with none of our members. Nothing repairs these but a takeover.
pub(crate) fn findings_of_old(view: &View) -> Vec<Finding> {
    let ailments = view
        .record
        .seats()
        .filter_map(|seat| health::ailment(view, seat));
    let mut texts: Vec<String> = ailments.map(|obstacle| obstacle.reason).collect();
    let seats = healthy_seats(view);
    for shard in view.record.slots.keys() {
        let members: Vec<&Seat> = seats
            .iter()
            .filter(|seat| seat.member.shard() == Some(*shard))
            .collect();
        let names: Vec<String> = members.iter().map(|seat| view.name(seat.member)).collect();
        match (names.as_slice(), shared_place(&members)) {
            ([only], _) => texts.push(format!("{only} holds the only copy of its data")),
            ([_, _, ..], Some(place)) => texts.push(format!(
                "{} hold the same data, and are all {place}",
                names.join(" and ")
            )),
            _ => {}
        }
    }
    let (voter, voters) = if view.is_sharded() {
        (Role::Primary, "primaries")
    } else {
        (Role::Sentinel, "sentinels")
    };
    let zones: Vec<&String> = seats
        .iter()
        .filter(|seat| seat.role == voter)
        .filter_map(|seat| seat.zone.as_ref())
        .collect();
    let share = |zone: &&String| zones.iter().filter(|other| *other == zone).count();
    if let Some(zone) = zones.iter().find(|zone| 2 * share(zone) >= zones.len()) {
        texts.push(format!(
            "{} of the {} {voters} are in {zone}, so no failover could be voted without it",
            share(zone),
            zones.len()
        ));
    }
    if view.spec.mode == Mode::Sentinel
        && view.record.seats().all(|seat| seat.role != Role::Sentinel)
    {
        texts.push("there are no sentinels, so nothing fails over".into());
    }
    let general = view.is_sharded().then(|| cluster::findings(view));
    texts.extend(general.into_iter().flatten().map(|finding| finding.text));
    texts.dedup();
    texts
        .into_iter()
        .map(|text| Finding::new(Disruption::None, text))
        .collect()
}

fn shared_place(seats: &[&Seat]) -> Option<String> {
    let only = |place: fn(&Seat) -> Option<&String>| {
        let mut places: BTreeSet<_> = seats.iter().map(|seat| place(seat)).collect();
        places.pop_first().flatten().filter(|_| places.is_empty())
    };
    let node = only(|seat| seat.node.as_ref()).map(|node| format!("on node {node}"));
    node.or_else(|| only(|seat| seat.zone.as_ref()).map(|zone| format!("in {zone}")))
}

/// What an apply towards this record does, in order.
pub fn steps(target: &Record, observed: &Observed) -> Vec<String> {
    let summary = Summary::of(target, observed);
    let names = |seats: &mut dyn Iterator<Item = &Seat>| {
        let names: BTreeSet<String> = seats.map(|seat| target.name_of(seat.member)).collect();
        Vec::from_iter(names)
    };
    let own = names(&mut target.retiring.iter().filter(|seat| !seat.member.is_old()));
    let mut lines = vec![
        listed("add as replicas of the old primaries:", &summary.added),
        listed("restart", &summary.restarted),
        listed("remove, with their volumes,", &own),
    ];
    if target.spec().takeover == Takeover::Observe {
        lines.push(Some(
            "have the old members forget ours, and drop the user that ours copied with".into(),
        ));
    }
    if target.spec().takeover != Takeover::Complete {
        return lines.into_iter().flatten().collect();
    }
    let (later, helpers): (Vec<&Seat>, Vec<&Seat>) = target
        .waiting()
        .iter()
        .partition(|seat| seat.member.shard().is_some());
    let old = |shard: Option<Option<u32>>| {
        let is_due = |seat: &&Seat| {
            seat.member.is_old()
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
        lines.push(old(due));
        lines.push(listed(
            "in the room that this leaves, add and fail over to",
            &names(&mut seats.iter().copied()),
        ));
        due = seats.first().map(|seat| seat.member.shard());
    }
    lines.push(listed("point at our pods the Services", &kept));
    lines.push(old(due));
    lines.into_iter().flatten().collect()
}
