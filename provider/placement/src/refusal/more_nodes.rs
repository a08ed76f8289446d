//! The remedy of adding nodes: how few, like which, and where.

use std::collections::BTreeSet;

use rediskube_model::inventory::{Node, Usage};
use rediskube_model::layout::{Role, Survive};
use rediskube_model::names::HOSTNAME_LABEL;

use super::remedies::Remedy;
use super::trial::{Trial, least};
use crate::causes::domains_needed;
use crate::room::Room;
use crate::site::Site;
use crate::survey::{Obstacle, Offer, seats_by_zone, survey};
use crate::words::count;

const MOST_ZONES: usize = 4;

/// Nodes like `model`, in `zone`.
struct Addition<'a> {
    model: &'a Node,
    zone: Target<'a>,
    /// What the zone has now.
    seats: usize,
}

enum Target<'a> {
    Known(Option<&'a str>),
    Further(usize),
}

pub fn find(site: &Site, base: &Trial) -> Option<Remedy> {
    let roles = site.demands.keys().filter(|&&role| site.like(role) == role);
    roles.copied().find_map(|role| for_role(site, base, role))
}

fn for_role(site: &Site, base: &Trial, role: Role) -> Option<Remedy> {
    let additions = additions(site, role)?;
    let with = |numbers: &[i64]| base.with(|trial| add(site, trial, &additions, numbers));
    let most = i64::from(site.member_count()) * additions.len() as i64;
    let total = least(1, most, |total| with(&level_up(&additions, total)).fits())?;
    let mut numbers = level_up(&additions, total);
    // Even zones are not always needed, so each gives back what it can, the fullest first.
    for index in (0..numbers.len()).rev() {
        let fits =
            |number| with(&[&numbers[..index], &[number], &numbers[index + 1..]].concat()).fits();
        numbers[index] = least(0, numbers[index] - 1, fits).unwrap_or(numbers[index]);
    }
    with(&numbers).proves()?;
    let parts: Vec<_> = (additions
        .iter()
        .zip(numbers)
        .filter(|(_, number)| *number > 0))
    .map(|(addition, number)| {
        let place = match addition.zone {
            Target::Known(Some(zone)) => format!(" in {zone}"),
            Target::Known(None) => String::new(),
            Target::Further(0) => " in a further zone".to_owned(),
            Target::Further(_) => " in yet another".to_owned(),
        };
        format!(
            "{} like {}{place}",
            count(number as usize, "node"),
            addition.model.name
        )
    })
    .collect();
    Some(Remedy {
        attribute: Vec::new(),
        advice: format!("add {}", parts.join(" and ")),
    })
}

/// Deals out nodes one by one, each to the zone that then has the fewest seats.
fn level_up(additions: &[Addition], total: i64) -> Vec<i64> {
    let mut numbers = vec![0; additions.len()];
    let mut seats: Vec<_> = additions.iter().map(|addition| addition.seats).collect();
    for _ in 0..total {
        if let Some(emptiest) = (0..seats.len()).min_by_key(|&index| seats[index]) {
            numbers[emptiest] += 1;
            seats[emptiest] = seats[emptiest].saturating_add(1);
        }
    }
    numbers
}

/// The zones worth adding to, the emptiest first.
fn additions<'a>(site: &'a Site, role: Role) -> Option<Vec<Addition<'a>>> {
    let offers = survey(site, role);
    let size = Room::of(site.demands[&role].size);
    // The roomiest node that would take the member if it were empty.
    let model = |zone: Option<usize>| {
        let is_open = |offer: &&Offer| !matches!(offer.obstacle, Some(Obstacle::Block(_)));
        let here = |offer: &&Offer| zone.is_none_or(|zone| site.hosts[offer.host].zone == zone);
        (offers.iter().filter(is_open).filter(here))
            .filter_map(|offer| site.inventory.nodes.get(offer.host))
            .filter(|node| Room::of(node.allocatable).holds(&size))
            .min_by_key(|node| std::cmp::Reverse(Room::of(node.allocatable).seats(&size)))
    };
    let anywhere = model(None)?;
    let by_zone = site.spread.survive == Survive::Zone;
    let mut zones = Vec::from_iter(seats_by_zone(site, &offers));
    let allowed =
        |zone: &str| site.spread.zones.is_empty() || site.spread.zones.iter().any(|it| it == zone);
    zones.retain(|&(zone, _)| site.zones[zone].as_deref().map_or(!by_zone, allowed));
    zones.sort_by_key(|&(_, seats)| seats);
    let mut additions: Vec<_> = (zones.iter().take(MOST_ZONES))
        .map(|&(zone, seats)| Addition {
            seats,
            model: model(Some(zone)).unwrap_or(anywhere),
            zone: Target::Known(site.zones[zone].as_deref()),
        })
        .collect();
    let used: BTreeSet<_> = zones
        .iter()
        .map(|&(zone, _)| site.zones[zone].as_deref())
        .collect();
    let listed = site.spread.zones.iter().map(String::as_str);
    let others: BTreeSet<_> = (listed.chain(site.zones.iter().flatten().map(String::as_str)))
        .filter(|zone| allowed(zone) && !used.contains(&Some(zone)))
        .collect();
    let targets = (others.into_iter().map(|zone| Target::Known(Some(zone))))
        .chain((0..).map(Target::Further));
    let missing = domains_needed(site)
        .filter(|_| by_zone)
        .map_or(0, |it| it.saturating_sub(zones.len()));
    additions.extend(targets.take(missing).map(|zone| Addition {
        seats: 0,
        model: anywhere,
        zone,
    }));
    additions.sort_by_key(|addition| addition.seats);
    Some(additions)
}

fn add(site: &Site, trial: &mut Trial, additions: &[Addition], numbers: &[i64]) {
    let nodes = &mut trial.inventory.to_mut().nodes;
    for (index, (addition, &number)) in additions.iter().zip(numbers).enumerate() {
        let mut model = Node {
            used: Usage::default(),
            ..addition.model.clone()
        };
        model
            .attachments
            .values_mut()
            .for_each(|attached| attached.used = 0);
        let zone = match addition.zone {
            Target::Known(zone) => zone.map(str::to_owned),
            Target::Further(ordinal) => Some(format!("~further-{ordinal}")),
        };
        let old_zone = site.zone_label(addition.model);
        let mut labels = model.labels.to_map();
        labels.remove(HOSTNAME_LABEL);
        if let Some(zone) = zone {
            let names_zone = labels
                .iter_mut()
                .filter(|(key, value)| key.ends_with("zone") && Some(value.as_str()) == old_zone);
            names_zone.for_each(|(_, value)| value.clone_from(&zone));
            labels.insert(site.topology_key.clone(), zone);
        }
        model.labels = labels.into();
        // A tilde sorts after every name that a real node can have.
        nodes.extend((0..number).map(|ordinal| Node {
            name: format!("~{index:02}-{ordinal:06}"),
            ..model.clone()
        }));
    }
}
