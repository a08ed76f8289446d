//! The causes that a table of seats does not show: too few voters or zones, and pinned volumes.

use std::collections::{BTreeMap, BTreeSet};

use rediskube_model::cluster::Mode;
use rediskube_model::inventory::{Node, is_fault_domain};
use rediskube_model::layout::Role;

use crate::compile::voting;
use crate::request::Request;
use crate::roster::{Roster, Volume};
use crate::site::{Origin, Site};
use crate::solver::puzzle::Scope;
use crate::survey::{Obstacle, survey};
use crate::words::{NO_ZONE, count, path, some_of};

pub struct Cause {
    /// Empty when the nodes are at fault and not an argument.
    pub attribute: Vec<String>,
    pub reason: String,
}

fn voter_count(site: &Site) -> usize {
    match site.spec.mode {
        Mode::Sentinel => site.spec.sentinel_count() as usize,
        Mode::Cluster | Mode::Standalone => site.spec.shard_count() as usize,
    }
}

/// Over how many nodes or zones the voters must spread, if any number will do.
pub fn domains_needed(site: &Site) -> Option<usize> {
    let (_, cap) = voting(site.spec);
    (cap > 0).then(|| voter_count(site).div_ceil(cap))
}

/// Why the cluster cannot survive the loss, however much room its nodes had.
pub fn in_the_numbers(site: &Site, scope: Scope) -> Option<Cause> {
    let spec = site.spec;
    let cause = |attribute: &[&str], reason: String| {
        Some(Cause {
            attribute: path(attribute),
            reason,
        })
    };
    let (Some(role), _) = voting(spec) else {
        return cause(
            &["mode"],
            "A standalone member has no other to take over from it.".into(),
        );
    };
    if spec.replica_count() == 0 {
        let reason = "With replicas_per_shard = 0 a shard is lost together with its only member.";
        return cause(&["replicas_per_shard"], reason.into());
    }
    let voters = voter_count(site);
    let (attribute, rule): (&[&str], _) = match role {
        Role::Sentinel if spec.quorum() as usize > voters / 2 + 1 => (
            &["sentinel", "quorum"],
            format!(
                "A failover needs {} of the {voters} sentinels",
                spec.quorum()
            ),
        ),
        Role::Sentinel => (
            &["sentinel", "count"],
            format!("A failover needs more than half of the sentinels (count = {voters})"),
        ),
        _ => (
            &["shards"],
            format!("A failover needs more than half of the primaries (shards = {voters})"),
        ),
    };
    let Some(needed) = domains_needed(site) else {
        return cause(
            attribute,
            format!("{rule}, so not one of them may be lost."),
        );
    };
    let (domains, unlabelled) = domains_of(site, role, scope);
    if domains.len() >= needed {
        return None;
    }
    let unit = if scope == Scope::Zone { "zone" } else { "node" };
    let mut reason = match domains.len() {
        0 if unlabelled == 0 => return None,
        0 => format!("{rule}, so they need {needed} {unit}s or more."),
        open => format!(
            "{rule}, so they need {needed} {unit}s or more, and they can use {}: {}.",
            count(open, unit),
            some_of(&domains, 4),
        ),
    };
    if unlabelled > 0 {
        let nodes = count(unlabelled, "node");
        reason += &format!(
            " Left out for want of the label {}: {nodes}.",
            site.topology_key
        );
        let key = &site.topology_key;
        let is_in_rack = |node: &Node| {
            (node.label(key)).is_some_and(|value| is_fault_domain(key, value, node.labels.iter()))
        };
        if site.inventory.nodes.iter().any(is_in_rack) {
            reason += " On Azure, a bare number in that label is a fault domain and not a zone.";
        }
    }
    cause(if domains.len() >= 3 { attribute } else { &[] }, reason)
}

/// The nodes or zones that are open to the role, room aside, and how many nodes have no zone.
fn domains_of<'a>(site: &'a Site, role: Role, scope: Scope) -> (Vec<&'a str>, usize) {
    let offers = survey(site, role).into_iter();
    let open = offers.filter(|offer| !matches!(offer.obstacle, Some(Obstacle::Block(_))));
    let hosts = open.map(|offer| &site.hosts[offer.host]);
    if scope == Scope::Node {
        let name = |host: &'a crate::site::Host| match host.origin {
            Origin::Present => host.node.name.as_str(),
            _ => "a new node",
        };
        return (hosts.map(name).collect(), 0);
    }
    let zones: Vec<_> = hosts.map(|host| site.zones[host.zone].as_deref()).collect();
    let named: BTreeSet<_> = zones.iter().flatten().copied().collect();
    (
        Vec::from_iter(named),
        zones.iter().filter(|zone| zone.is_none()).count(),
    )
}

/// In a sentence, why an accepted layout does not survive the loss.
pub fn shortfall(site: &Site, scope: Scope) -> String {
    in_the_numbers(site, scope).map_or_else(
        || {
            let level = if scope == Scope::Zone { "zone" } else { "node" };
            format!("Free seats or volumes do not allow it; set survive = \"{level}\" to see what would.")
        },
        |cause| cause.reason,
    )
}

/// Names the left-over claims that hold members to a place.
pub fn pins(site: &Site, request: &Request) -> Option<String> {
    let roster = Roster::new(site, request);
    let mut places = BTreeMap::new();
    let mut claims = BTreeMap::<String, Vec<String>>::new();
    for incumbent in roster.teams.iter().flat_map(|team| &team.incumbents) {
        let (Volume::Existing(reach), false) = (&incumbent.volume, incumbent.replaceable) else {
            continue;
        };
        let place = places.entry(reach).or_insert_with(|| {
            let hosts = site.hosts_within(reach);
            let zones: BTreeSet<_> = hosts.iter().map(|&host| site.hosts[host].zone).collect();
            let zones: Vec<_> = (zones
                .iter()
                .map(|&zone| site.zones[zone].as_deref().unwrap_or(NO_ZONE)))
            .collect();
            match hosts[..] {
                [] => {
                    let terms = reach
                        .terms
                        .iter()
                        .flat_map(|term| term.labels.iter().chain(&term.name));
                    let wanted: Vec<_> = terms
                        .chain(&reach.topology)
                        .map(ToString::to_string)
                        .collect();
                    Some(format!("{} (no such node)", wanted.join(", ")))
                }
                _ if hosts.len() == site.hosts.len() => None,
                [host] => Some(format!(
                    "node {} in {}",
                    site.hosts[host].node.name, zones[0]
                )),
                _ => Some(some_of(&zones, 3)),
            }
        });
        if let Some(place) = place {
            claims
                .entry(place.clone())
                .or_default()
                .push(incumbent.id.claim_name(&site.spec.name));
        }
    }
    let mut lines: Vec<_> = (claims.iter().take(12))
        .map(|(place, names)| format!("  {place}: {}", some_of(names, 6)))
        .collect();
    lines.extend(
        (claims.len() > 12).then(|| format!("  and {} more", count(claims.len() - 12, "place"))),
    );
    (!lines.is_empty()).then(|| {
        format!(
            "Existing claims hold their members to:\n{}",
            lines.join("\n")
        )
    })
}
