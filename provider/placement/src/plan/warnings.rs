//! What a reviewer should know about a layout that was accepted.

use std::collections::BTreeSet;

use rediskube_model::cluster::Mode;
use rediskube_model::layout::{Layout, Survive, Survives};

use super::Circumstances;
use crate::booking::Place;
use crate::causes::shortfall;
use crate::placement::Placement;
use crate::request::Request;
use crate::roster::Roster;
use crate::site::Site;
use crate::solver::puzzle::Scope;
use crate::words::{count, some_of};

pub fn of(
    site: &Site,
    roster: &Roster,
    request: &Request,
    placement: &Placement,
    circumstances: Circumstances,
) -> Vec<String> {
    let (name, layout) = (&site.spec.name, &placement.layout);
    let mut warnings = Vec::new();
    if circumstances.limit_was_reached {
        warnings.push(format!(
            "The search for a safer layout of {name} reached its limit, so there may be one."
        ));
    } else if site.spread.survive == Survive::BestEffort {
        warnings.extend(weakness(site, layout));
    }
    if circumstances.room_is_assumed {
        warnings.push(format!(
            "No room for {name} could be shown. As capacity_check is \"warn\", its members get \
             zones but no nodes, and stay Pending until the scheduler finds room."
        ));
    }
    let awaited: BTreeSet<_> = (placement.booking.members.iter())
        .filter_map(|booked| match &booked.place {
            Place::Future(node) => Some(format!("pool {:?} in {}", node.pool, node.zone)),
            Place::Node(_) | Place::Unknown => None,
        })
        .collect();
    if !awaited.is_empty() {
        let awaited = some_of(&Vec::from_iter(awaited), 6);
        warnings.push(format!(
            "{name} counts on the autoscaler to add nodes to {awaited}."
        ));
    }
    let mut members = layout.seats.iter().map(|seat| seat.member);
    if members.any(|id| site.spec.has_claim(id) && !roster.claims.contains(&id)) {
        warnings.extend(site.supply.warning.clone());
    }
    if request.current.is_empty() && site.spec.storage.enabled {
        warnings.extend(left_over_claims(site, roster, layout));
    }
    warnings.extend(
        (site.inventory.gaps.iter()).map(|gap| format!("Not everything was checked: {gap}.")),
    );
    warnings
}

fn weakness(site: &Site, layout: &Layout) -> Option<String> {
    let (verdict, scope) = match layout.survives {
        Survives::Zone => return None,
        Survives::Node => ("survives the loss of a node but not of a zone", Scope::Zone),
        Survives::Nothing if site.spec.mode == Mode::Standalone => return None,
        Survives::Nothing => ("does not survive the loss of a node or zone", Scope::Node),
    };
    Some(format!(
        "{} {verdict}. {}",
        site.spec.name,
        shortfall(site, scope)
    ))
}

fn left_over_claims(site: &Site, roster: &Roster, layout: &Layout) -> Vec<String> {
    let seated: BTreeSet<_> = layout.seats.iter().map(|seat| seat.member).collect();
    let (mut used, mut unused, mut unknown) = (Vec::new(), Vec::new(), Vec::new());
    for id in roster
        .claims
        .iter()
        .filter(|id| !roster.pods.contains_key(id))
    {
        let name = id.claim_name(&site.spec.name);
        let volume = site
            .namespace
            .claims
            .get(&name)
            .and_then(|claim| claim.volume.as_ref());
        if !seated.contains(id) {
            unused.push(name);
        } else if volume.is_some_and(|volume| !site.inventory.storage.volumes.contains_key(volume))
        {
            unknown.push(name);
        } else {
            used.push(name);
        }
    }
    [
        (
            used,
            "taken over with the data, which decides where those members can run",
        ),
        (
            unknown,
            "taken over, though the volumes and so their zones are not known",
        ),
        (unused, "left unused, with any data"),
    ]
    .into_iter()
    .filter(|(names, _)| !names.is_empty())
    .map(|(names, fate)| {
        format!(
            "{} will be {fate}: {}.",
            count(names.len(), "left-over claim"),
            some_of(&names, 6)
        )
    })
    .collect()
}
