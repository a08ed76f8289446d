//! What each node offers one role, and what holds it back.

use std::collections::BTreeMap;
use std::fmt;

use rediskube_model::layout::{MemberId, Role};
use rediskube_model::quantity::Quantity;

use crate::room::{Resource, Room};
use crate::site::{Block, Origin, Site};
use crate::words::{self, NO_ZONE, count, free_bytes, some_of};

const MOST_ZONES: usize = 12;
const MOST_OBSTACLES: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle<'a> {
    Lacks(Resource),
    Block(Block<'a>),
}

pub struct Offer<'a> {
    pub host: usize,
    pub seats: usize,
    /// Set when there is no seat.
    pub obstacle: Option<Obstacle<'a>>,
}

/// One offer for each node of the role's pool.
pub fn survey<'a>(site: &'a Site, role: Role) -> Vec<Offer<'a>> {
    let member = match role {
        Role::Primary | Role::Replica => MemberId::Data { shard: 0, index: 0 },
        Role::Sentinel => MemberId::Sentinel(0),
        Role::Proxy => MemberId::Proxy(0),
    };
    survey_for(site, role, member, &site.need(role, true), |host| {
        site.hosts[host].free
    })
}

pub fn survey_for<'a>(
    site: &'a Site,
    role: Role,
    member: MemberId,
    need: &Room,
    free: impl Fn(usize) -> Room,
) -> Vec<Offer<'a>> {
    let bans = site.bans();
    let on_member = site.bans_on(&bans, &[member]);
    let offer = |host: usize| {
        let (node, free) = (&site.hosts[host].node, free(host));
        let block = (site.block(role, node))
            .or_else(|| on_member.iter().find_map(|&ban| bans[ban].block(node)));
        let obstacle = block
            .map(Obstacle::Block)
            .or_else(|| free.lacks(need).map(Obstacle::Lacks));
        let seats = if obstacle.is_some() {
            0
        } else {
            free.seats(need)
        };
        Offer {
            host,
            seats,
            obstacle,
        }
    };
    ((0..site.hosts.len()).map(offer))
        .filter(|offer| offer.obstacle != Some(Obstacle::Block(Block::OutsidePool)))
        .collect()
}

pub fn seats_by_zone(site: &Site, offers: &[Offer]) -> BTreeMap<usize, usize> {
    let mut seats = BTreeMap::<_, usize>::new();
    for offer in offers {
        let sum = seats.entry(site.hosts[offer.host].zone).or_default();
        *sum = sum.saturating_add(offer.seats);
    }
    seats
}

/// One line per zone: its seats, and its nodes without one, grouped by what holds them back.
pub fn table(site: &Site, offers: &[Offer]) -> Vec<String> {
    let seats = seats_by_zone(site, offers);
    let name = |zone: usize| site.zones[zone].as_deref().unwrap_or(NO_ZONE);
    let shown = || seats.iter().take(MOST_ZONES);
    let zone_width = shown()
        .map(|(&zone, _)| name(zone).len())
        .max()
        .unwrap_or(0);
    let seat_width = shown()
        .map(|(_, &seats)| count(seats, "seat").len())
        .max()
        .unwrap_or(0);
    let mut lines: Vec<_> = shown()
        .map(|(&zone, &seats)| {
            let here = offers
                .iter()
                .filter(|offer| site.hosts[offer.host].zone == zone);
            let (zone, seats, obstacles) =
                (name(zone), count(seats, "seat"), obstacles(site, here));
            format!("  {zone:zone_width$}  {seats:seat_width$}  {obstacles}")
                .trim_end()
                .to_owned()
        })
        .collect();
    if seats.len() > MOST_ZONES {
        lines.push(format!(
            "  and {} more",
            count(seats.len() - MOST_ZONES, "zone")
        ));
    }
    lines
}

pub fn obstacles<'a>(site: &Site, offers: impl Iterator<Item = &'a Offer<'a>>) -> String {
    let mut groups = BTreeMap::<_, Vec<usize>>::new();
    for offer in offers {
        if let Some(obstacle) = offer.obstacle {
            groups.entry(obstacle).or_default().push(offer.host);
        }
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|(_, hosts)| std::cmp::Reverse(hosts.len()));
    let mut parts: Vec<_> = (groups.iter().take(MOST_OBSTACLES))
        .map(|(obstacle, hosts)| {
            let mut names: Vec<_> = (hosts.iter().map(|&host| &site.hosts[host]))
                .map(|host| {
                    if host.origin == Origin::Present {
                        &host.node.name[..]
                    } else {
                        "new nodes"
                    }
                })
                .collect();
            names.dedup();
            format!(
                "{}: {}",
                some_of(&names, 2),
                Worded {
                    site,
                    obstacle: *obstacle,
                    hosts
                }
            )
        })
        .collect();
    let rest: usize = groups
        .iter()
        .skip(MOST_OBSTACLES)
        .map(|(_, hosts)| hosts.len())
        .sum();
    parts.extend((rest > 0).then(|| format!("{}: other reasons", count(rest, "node"))));
    parts.join("; ")
}

/// An obstacle with the numbers of the hosts that it holds back.
pub struct Worded<'a> {
    pub site: &'a Site<'a>,
    pub obstacle: Obstacle<'a>,
    pub hosts: &'a [usize],
}

impl fmt::Display for Worded<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let resource = match self.obstacle {
            Obstacle::Block(block) => return block.fmt(f),
            Obstacle::Lacks(resource) => resource,
        };
        let amounts = || {
            self.hosts
                .iter()
                .map(|&host| self.site.hosts[host].free[resource])
        };
        let most = amounts().max().unwrap_or(0);
        let up_to = if amounts().all(|free| free == most) {
            ""
        } else {
            "at most "
        };
        let storage = &self.site.spec.storage;
        match resource {
            Resource::Memory => write!(f, "{up_to}{} memory free", free_bytes(most)),
            Resource::Cpu => write!(f, "{up_to}{} cpu free", Quantity::from_millis(most)),
            Resource::EphemeralStorage => {
                write!(f, "{up_to}{} ephemeral storage free", free_bytes(most))
            }
            Resource::Pods => f.write_str("no room for another pod"),
            Resource::Attachments => f.write_str("at its limit of attached volumes"),
            Resource::Share => f.write_str("at max_members_per_node"),
            Resource::Disks => {
                let Some(class) = self.site.supply.class else {
                    return f.write_str("no volume");
                };
                let mut nodes = self.hosts.iter().map(|&host| &self.site.hosts[host].node);
                if nodes.any(|node| class.allowed_topologies.includes(node)) {
                    write!(
                        f,
                        "no volume of {} to be had in class {:?}",
                        storage.size, class.name
                    )
                } else {
                    write!(f, "outside the allowedTopologies of class {:?}", class.name)
                }
            }
        }
    }
}

/// What the cluster needs and what its nodes have, for each kind of member that differs.
pub fn needs_and_offers(site: &Site, spread_over: &str) -> Vec<String> {
    let spec = site.spec;
    let (shards, replicas) = (
        spec.shard_count(),
        spec.shard_count() * spec.replica_count(),
    );
    let alike = replicas == 0 || site.like(Role::Replica) == Role::Primary;
    let kinds = [
        (
            Role::Primary,
            if alike { shards + replicas } else { shards },
            if alike { "" } else { " for primaries" },
        ),
        (
            Role::Replica,
            if alike { 0 } else { replicas },
            " for replicas",
        ),
        (Role::Sentinel, spec.sentinel_count(), " for sentinels"),
        (Role::Proxy, spec.proxy_count(), " for proxies"),
    ];
    let voters = crate::compile::voting(spec).0;
    let describe = |(role, members, purpose): (Role, u32, &str)| {
        let demand = &site.demands[&role];
        let limit = (site
            .spread
            .max_members_per_node
            .filter(|_| role <= Role::Replica))
        .map_or(String::new(), |most| format!(", at most {most} on a node"));
        let needs = format!(
            "It needs {} of {}{purpose}{}{limit}.",
            count(members as usize, "seat"),
            words::size(demand.size),
            if Some(role) == voters {
                spread_over
            } else {
                ""
            },
        );
        let offers = survey(site, role);
        let source = demand.pool.map_or("The Kubernetes cluster".into(), |it| {
            format!("Pool {:?}", it.name)
        });
        if offers.is_empty() {
            let selector = demand
                .constraints
                .requirements
                .iter()
                .take(demand.pool_requirements);
            let selector: Vec<_> = selector.map(|it| format!(" with {it}")).collect();
            return format!("{needs} {source} has no nodes{}.", selector.join(" and"));
        }
        format!("{needs} {source} has:\n{}", table(site, &offers).join("\n"))
    };
    kinds
        .into_iter()
        .filter(|(_, members, _)| *members > 0)
        .map(describe)
        .collect()
}
