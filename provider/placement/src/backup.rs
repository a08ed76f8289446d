//! Room for the pod that takes scheduled backups.
//!
//! It has no seat: the scheduler puts each one wherever there is room. So the members are seated
//! first, and some node must then be left that would take it.

use std::collections::BTreeSet;

use rediskube_model::cluster::{CapacityCheck, Schedule};
use rediskube_model::inventory::{BackupPod, Size};
use rediskube_model::layout::Seat;

use crate::admission;
use crate::booking::{BookedBackup, Booking, Place};
use crate::placement::Placement;
use crate::pod_size::size_of;
use crate::request::{Request, Standing};
use crate::room::{Resource, Room};
use crate::site::{Origin, Site};
use crate::words;

/// Whether a lack of room is a refusal, and not only a warning.
pub fn is_required(request: &Request) -> bool {
    request.schedule != Standing::Unchanged && request.spec.capacity_check == CapacityCheck::Enforce
}

pub fn size(site: &Site, request: &Request, schedule: Schedule) -> Size {
    (request.admitted_backup).unwrap_or_else(|| size_of(&[schedule.resources()], site.namespace))
}

/// With no place yet.
pub fn booked(site: &Site, request: &Request) -> Option<BookedBackup> {
    let schedule = site.spec.schedule()?;
    let size = size(site, request, schedule);
    Some(BookedBackup {
        place: Place::Unknown,
        size,
        bill: admission::backup_bill(site, schedule, size, running(site)),
    })
}

/// The next one starts only when this one has ended.
fn running<'a>(site: &Site<'a>) -> Option<&'a BackupPod> {
    (site.inventory).backup_of(&site.spec.namespace, &site.spec.name)
}

pub fn need(size: Size) -> Room {
    Room::of(size).with(Resource::Pods, 1)
}

fn open_hosts(site: &Site) -> impl Iterator<Item = usize> {
    let role = site.spec.schedule().map(|it| it.role());
    (0..site.hosts.len()).filter(move |&index| {
        let host = &site.hosts[index];
        host.origin != Origin::Assumed && role.is_some_and(|role| host.is_open_to(role))
    })
}

/// What each host has free between two backups, once the members are as the booking has them.
fn left_over(site: &Site, booking: &Booking) -> Vec<Room> {
    let mut free = Vec::from_iter(site.hosts.iter().map(|host| host.free));
    let members = site
        .inventory
        .pods_of(&site.spec.namespace, &site.spec.name);
    let backup = running(site).and_then(|pod| Some((pod.node.as_ref()?, pod.size)));
    for (node, size) in members.map(|pod| (&pod.node, pod.size)).chain(backup) {
        if let Some(host) = site.inventory.node_index(node) {
            free[host].give_back(&need(size));
        }
    }
    let awaited = site.inventory.nodes.len()..site.hosts.len();
    for booked in &booking.members {
        let host = match &booked.place {
            Place::Node(name) => site.inventory.node_index(name),
            place => (awaited.clone()).find(|&host| Place::of(&site.hosts[host]) == *place),
        };
        if let Some(free) = host.map(|host| &mut free[host])
            && !free.take(&need(booked.size))
        {
            *free = Room::default();
        }
    }
    free
}

/// A node that exists if there is one, and of those the fullest, which other clusters miss least.
pub fn place(site: &Site, booking: &Booking, size: Size) -> Option<Place> {
    let free = left_over(site, booking);
    let roomy = open_hosts(site).filter(|&host| free[host].holds(&need(size)));
    let best = roomy.min_by_key(|&host| (site.hosts[host].origin != Origin::Present, free[host]));
    best.map(|host| Place::of(&site.hosts[host]))
}

/// The hosts that have room until the members take it, the fullest first.
pub fn contested_hosts(site: &Site, size: Size) -> Vec<usize> {
    let roomy = open_hosts(site).filter(|&host| site.hosts[host].free.holds(&need(size)));
    let mut hosts = Vec::from_iter(roomy);
    hosts.sort_by_key(|&host| site.hosts[host].free);
    hosts
}

/// The pod is no reason to be less safe, to put a shard's copies closer together, or to move more members.
pub fn is_as_good(other: &Placement, first: &Placement) -> bool {
    let spread = |placement: &Placement, place: fn(&Seat) -> &Option<String>| {
        let seats = placement.layout.seats.iter();
        BTreeSet::from_iter(seats.map(|seat| (seat.member.group(), place(seat)))).len()
    };
    let is_as_spread = |place| spread(other, place) >= spread(first, place);
    other.layout.survives >= first.layout.survives
        && other.retired.len() <= first.retired.len()
        && is_as_spread(|seat| &seat.node)
        && is_as_spread(|seat| &seat.zone)
}

pub fn lack_of_room(site: &Site, size: Size) -> String {
    format!(
        "Each scheduled backup of {} runs in a pod of {}, and beside the members none of their \
         nodes has room for it.",
        site.spec.name,
        words::size(size)
    )
}
