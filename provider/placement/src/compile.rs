//! Turns a site and a roster into the solver's numbers.
//!
//! Every present pod holds its room until the change is over, and only the member itself may use
//! that room again. So the steps of a change can be taken in any order.

use std::collections::BTreeMap;

use rediskube_model::cluster::{ClusterSpec, Mode};
use rediskube_model::inventory::Size;
use rediskube_model::layout::{MemberId, Role};

use crate::room::{Resource, Room};
use crate::roster::{Incumbent, Roster, Team, Volume};
use crate::site::{Ban, Origin, Site};
use crate::solver::puzzle::{Area, Change, Group, Host, Puzzle, Slot, Way};

pub struct Compiled {
    pub puzzle: Puzzle,
    /// By slot, the member that holds it now.
    pub holders: Vec<Option<MemberId>>,
}

/// Clusters that are too small to use every zone start in different ones.
fn first_zone(site: &Site) -> usize {
    let (spec, zones) = (site.spec, site.zones.len());
    let members = spec.shard_count() as usize * (spec.replica_count() as usize + 1);
    let name = spec.namespace.bytes().chain(spec.name.bytes());
    match members < zones {
        true => name.map(usize::from).sum::<usize>() % zones,
        false => 0,
    }
}

pub fn compile(site: &Site, roster: &Roster) -> Compiled {
    let (voters, vote_cap) = voting(site.spec);
    let host = |host: &crate::site::Host| Host {
        zone: host.zone,
        free: host.free,
        future: host.origin != Origin::Present,
        avoid: site.discourages(Role::Primary, &host.node),
    };
    let mut compiler = Compiler {
        site,
        bans: site.bans(),
        like: (site.demands.keys().map(|&role| (role, site.like(role)))).collect(),
        areas: BTreeMap::new(),
        holders: Vec::new(),
        puzzle: Puzzle {
            hosts: site.hosts.iter().map(host).collect(),
            zone_count: site.zones.len(),
            first_zone: first_zone(site),
            unzoned: site.zone_index(None),
            voters,
            vote_cap,
            disks: site.supply.shared_disks(),
            ..Puzzle::default()
        },
    };
    (roster.teams.iter()).for_each(|team| compiler.add_team(roster, team));
    Compiled {
        puzzle: compiler.puzzle,
        holders: compiler.holders,
    }
}

/// Who votes on a failover, and how many of them may be lost.
pub fn voting(spec: &ClusterSpec) -> (Option<Role>, usize) {
    let (voters, count, quorum) = match spec.mode {
        Mode::Cluster => (Role::Primary, spec.shard_count(), 0),
        Mode::Sentinel => (Role::Sentinel, spec.sentinel_count(), spec.quorum()),
        Mode::Standalone => return (None, 0),
    };
    let needed = quorum.max(count / 2 + 1);
    (Some(voters), count.saturating_sub(needed) as usize)
}

/// All that decides which hosts a member can arrive on.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Arrival<'a> {
    role: Role,
    need: Room,
    zone: Option<&'a str>,
    volume: &'a Volume,
    bans: Vec<usize>,
}

struct Compiler<'a> {
    site: &'a Site<'a>,
    bans: Vec<Ban<'a>>,
    like: BTreeMap<Role, Role>,
    areas: BTreeMap<Arrival<'a>, usize>,
    holders: Vec<Option<MemberId>>,
    puzzle: Puzzle,
}

impl<'a> Compiler<'a> {
    fn add_team(&mut self, roster: &Roster, team: &'a Team) {
        let (site, group, start) = (self.site, self.puzzle.groups.len(), self.puzzle.slots.len());
        let is_shard = team.first.shard().is_some();
        let new_volume = if site.spec.has_claim(team.first) {
            &Volume::New
        } else {
            &Volume::None
        };
        let mut kept: Vec<_> = (team.incumbents.iter())
            .map(|incumbent| (incumbent, self.kept_ways(team, incumbent)))
            .collect();
        kept.retain(|(incumbent, ways)| !(incumbent.replaceable && ways.is_empty()));
        // Ids are given out once it is known who is new, so a ban on one of them holds for all.
        let new_ids: Vec<_> = roster.free_ids(team).take(team.wanted).collect();
        let bans = site.bans_on(&self.bans, &new_ids);
        let new_ways: Vec<_> = (team.roles.iter())
            .filter_map(|&role| self.arrive(Change::New, role, None, new_volume, &bans))
            .collect();
        let home = kept
            .iter()
            .position(|(incumbent, _)| incumbent.home)
            .unwrap_or(0);
        let vacancies = team.wanted.saturating_sub(kept.len());
        for (incumbent, mut ways) in kept {
            ways.extend(new_ways.iter().filter(|_| incumbent.replaceable));
            self.add_slot(group, Some(incumbent.id), ways);
        }
        (0..vacancies).for_each(|_| self.add_slot(group, None, new_ways.clone()));
        self.puzzle.slots[start + home].home = is_shard;
        self.puzzle.groups.push(Group {
            is_shard,
            slots: start..self.puzzle.slots.len(),
            wanted: team.wanted,
        });
    }

    fn add_slot(&mut self, group: usize, holder: Option<MemberId>, ways: Vec<Way>) {
        self.holders.push(holder);
        self.puzzle.slots.push(Slot {
            group,
            exists: holder.is_some(),
            home: false,
            ways,
        });
    }

    fn kept_ways(&mut self, team: &Team, incumbent: &'a Incumbent) -> Vec<Way> {
        let bans = self.site.bans_on(&self.bans, &[incumbent.id]);
        let mut ways: Vec<_> = (team.roles.iter())
            .filter_map(|&role| self.stay(role, incumbent, &bans))
            .collect();
        for &role in &team.roles {
            ways.extend(self.arrive(
                Change::Shift,
                role,
                incumbent.zone,
                &incumbent.volume,
                &bans,
            ));
        }
        ways
    }

    fn stay(&mut self, role: Role, incumbent: &Incumbent, bans: &[usize]) -> Option<Way> {
        let (site, index) = (self.site, incumbent.host?);
        let (host, size) = (&site.hosts[index], site.demands[&role].size);
        let mut need = site.need(role, incumbent.volume == Volume::New);
        let mut undisturbed = false;
        if let Some(pod) = incumbent.pod {
            let growth = size.beyond(pod.size);
            undisturbed = !incumbent.restarts && growth == Size::default();
            // On an overcommitted node, leaving frees less than the pod had.
            let others = host.node.used.size.beyond(pod.size);
            let regains = Room::of(host.node.allocatable.beyond(others)).holds(&Room::of(size))
                && host.node.used.pods <= host.node.max_pods;
            (undisturbed || regains).then_some(())?;
            need = Room::of(growth)
                .with(Resource::Share, need[Resource::Share])
                .with(Resource::Disks, need[Resource::Disks])
                .with(Resource::Attachments, need[Resource::Disks]);
        }
        let is_banned = || (bans.iter()).any(|&ban| self.bans[ban].block(&host.node).is_some());
        let may_run = match undisturbed {
            true => host.is_open_to(role) || site.block_running(role, &host.node).is_none(),
            false => host.is_open_to(role) && !is_banned(),
        };
        let reaches = match &incumbent.volume {
            Volume::Existing(reach) => reach.includes(&host.node),
            Volume::None | Volume::New => true,
        };
        (may_run && reaches && host.free.holds(&need)).then(|| {
            self.puzzle.areas.push(Area::of([(host.zone, index)]));
            Way {
                change: Change::Stay,
                role,
                area: self.puzzle.areas.len() - 1,
                need,
                lane: None,
            }
        })
    }

    /// `None` if no host would take the member.
    fn arrive(
        &mut self,
        change: Change,
        role: Role,
        zone: Option<&'a str>,
        volume: &'a Volume,
        bans: &[usize],
    ) -> Option<Way> {
        let site = self.site;
        if *volume == Volume::New && site.supply.fault.is_some() {
            return None;
        }
        let need = site.need(role, *volume == Volume::New);
        let arrival = Arrival {
            role: self.like[&role],
            need,
            zone,
            volume,
            bans: bans.to_vec(),
        };
        let area = self
            .areas
            .get(&arrival)
            .copied()
            .unwrap_or_else(|| self.add_area(arrival));
        if self.puzzle.areas[area].0.is_empty() {
            return None;
        }
        let lanes = &mut self.puzzle.lanes;
        let lane = lanes
            .iter()
            .position(|lane| *lane == need)
            .unwrap_or_else(|| {
                lanes.push(need);
                lanes.len() - 1
            });
        Some(Way {
            change,
            role,
            area,
            need,
            lane: Some(lane),
        })
    }

    fn add_area(&mut self, arrival: Arrival<'a>) -> usize {
        let site = self.site;
        let mut hosts = match arrival.volume {
            Volume::Existing(reach) => site.hosts_within(reach),
            Volume::None | Volume::New => (0..site.hosts.len()).collect(),
        };
        let zone = arrival.zone.map(|zone| site.zone_index(Some(zone)));
        hosts.retain(|&index| {
            let host = &site.hosts[index];
            host.is_open_to(arrival.role)
                && zone.is_none_or(|zone| zone == Some(host.zone))
                && host.free.holds(&arrival.need)
                && (arrival.bans.iter()).all(|&ban| self.bans[ban].block(&host.node).is_none())
        });
        let area = Area::of(hosts.into_iter().map(|host| (site.hosts[host].zone, host)));
        self.puzzle.areas.push(area);
        self.areas.insert(arrival, self.puzzle.areas.len() - 1);
        self.puzzle.areas.len() - 1
    }
}
