//! Whether a member that runs now could start again, or may stay where it is.

use rediskube_model::inventory::{Inventory, MemberPod};
use rediskube_model::layout::{MemberId, Seat};

use crate::request::Request;
use crate::room::{Resource, Room};
use crate::roster::{Volume, volume};
use crate::site::Site;
use crate::survey::{obstacles, survey_for};
use crate::words;

/// Why no node would take the member if it restarted; `None` if one would.
pub fn why_unschedulable(inventory: &Inventory, request: &Request, seat: &Seat) -> Option<String> {
    let mut site = match Site::new(inventory, request) {
        Ok(site) => site,
        Err(problem) => return Some(problem.to_string()),
    };
    site.heed(
        inventory
            .nodes
            .iter()
            .map(|node| (seat.member, node.name.as_str())),
    );
    let (spec, demand) = (request.spec, site.demands.get(&seat.role)?);
    let volume = volume(&site, seat.member);
    let pod =
        (inventory.pods_of(&spec.namespace, &spec.name)).find(|pod| pod.member == seat.member);
    // The scheduler knows nothing of a pool's reserve or of `max_members_per_node`.
    let need = site
        .need(seat.role, volume == Volume::New)
        .with(Resource::Share, 0);
    let free = |host: usize| {
        let (node, free) = (&site.hosts[host].node, site.hosts[host].free);
        let own = pod.filter(|pod: &&MemberPod| pod.node == node.name);
        let others = own.map_or(node.used.size, |pod| node.used.size.beyond(pod.size));
        let regained = i64::from(own.is_some());
        Room::of(node.allocatable.beyond(others))
            .with(Resource::Pods, node.max_pods - node.used.pods + regained)
            .with(
                Resource::Attachments,
                free[Resource::Attachments] + regained,
            )
            .with(Resource::Disks, free[Resource::Disks])
    };
    let mut offers = survey_for(&site, seat.role, seat.member, &need, free);
    offers.retain(|offer| {
        let host = &site.hosts[offer.host];
        (seat.zone.is_none() || site.zones[host.zone] == seat.zone)
            && !matches!(&volume, Volume::Existing(reach) if !reach.includes(&host.node))
    });
    if offers.iter().any(|offer| offer.seats > 0) {
        return None;
    }
    let zone = seat
        .zone
        .as_ref()
        .map_or(String::new(), |zone| format!(" in {zone}"));
    let claim = match volume {
        Volume::Existing(_) => format!(
            " within reach of claim {}",
            seat.member.claim_name(&spec.name)
        ),
        Volume::None | Volume::New => String::new(),
    };
    Some(match offers[..] {
        [] => format!("its pool has no node{zone}{claim}"),
        _ => format!(
            "no node{zone}{claim} takes a pod of {} ({})",
            words::size(demand.size),
            obstacles(&site, offers.iter()),
        ),
    })
}

/// The members whose nodes are outside their pool, selector or zones, or have a taint that evicts them.
pub fn misplaced(inventory: &Inventory, request: &Request) -> Vec<MemberId> {
    let Ok(site) = Site::new(inventory, request) else {
        return Vec::new();
    };
    let must_leave = |seat: &&Seat| {
        let node = seat.node.as_ref().and_then(|it| inventory.node_index(it));
        site.demands.contains_key(&seat.role)
            && node.is_some_and(|at| {
                site.block_running(seat.role, &site.hosts[at].node)
                    .is_some()
            })
    };
    let seats = request.current.iter().map(|current| &current.seat);
    seats.filter(must_leave).map(|seat| seat.member).collect()
}
