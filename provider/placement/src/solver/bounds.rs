//! Counting arguments that rule a branch out, and the counts that the flow relies on.

use std::collections::BTreeMap;

use super::branch::Branch;
use super::matching::assign;
use super::network::{Network, SINK, SOURCE};
use super::puzzle::{Change, Scope};
use crate::room::{PLENTY, Resource, Room};

/// Any four domains hold all voters, so a voter with that many to choose from is never left out.
const AMPLE_DOMAINS: usize = 4;

pub struct Bounds {
    /// By host, what the slots that are fixed there leave.
    pub free: Vec<Room>,
    /// By host, no fewer than the other slots that can sit there together.
    pub seats: Vec<usize>,
    /// By slot, whether it is a voter that can only be in one domain.
    pub confined: Vec<bool>,
    /// By domain, how many voters it can take beside those.
    pub spare_votes: Vec<usize>,
}

impl Bounds {
    /// `None` proves that the branch holds no layout.
    pub fn of(branch: &Branch) -> Option<Self> {
        let puzzle = branch.puzzle;
        let mut free: Vec<_> = puzzle.hosts.iter().map(|host| host.free).collect();
        let mut fixed = vec![0; free.len()];
        for slot in 0..puzzle.slots.len() {
            if let Some(host) = branch.fixed_host(slot) {
                let need = &puzzle.way(slot, branch.position(slot, host)?).need;
                free[host].take(need).then_some(())?;
                fixed[host] += 1;
            }
        }
        let seats = joint_seats(branch, &free);
        let mut bounds = Self {
            free,
            seats,
            confined: vec![false; puzzle.slots.len()],
            spare_votes: Vec::new(),
        };
        let seats = Vec::from_iter(
            bounds
                .seats
                .iter()
                .zip(fixed)
                .map(|(seats, fixed)| seats + fixed),
        );
        if let Some(scope) = branch.goal.vote {
            bounds.confine_voters(branch, scope)?;
            let mut room = vec![0; puzzle.domain_count(scope)];
            for (host, seats) in seats.iter().enumerate() {
                room[puzzle.domain(scope, host)] += seats;
            }
            voters_spread(branch, scope, &room).then_some(())?;
        }
        (groups_can_form(branch) && disks_suffice(branch, &seats)).then_some(bounds)
    }

    fn confine_voters(&mut self, branch: &Branch, scope: Scope) -> Option<()> {
        let puzzle = branch.puzzle;
        self.spare_votes = vec![puzzle.vote_cap; puzzle.domain_count(scope)];
        for slot in 0..puzzle.slots.len() {
            if branch.is_voter(slot)
                && branch.limits[slot].seated
                && let [domain] = branch.domains(slot, scope, 2)[..]
            {
                self.confined[slot] = true;
                self.spare_votes[domain] = self.spare_votes[domain].checked_sub(1)?;
            }
        }
        Some(())
    }
}

/// For each resource alone, the most members fit when the smallest go first.
fn joint_seats(branch: &Branch, free: &[Room]) -> Vec<usize> {
    let puzzle = branch.puzzle;
    let mut arriving: Vec<_> = puzzle.lanes.iter().map(|need| (need, 0)).collect();
    let mut staying = vec![Vec::new(); free.len()];
    for slot in (0..puzzle.slots.len()).filter(|&slot| branch.fixed_host(slot).is_none()) {
        for (lane, (_, count)) in arriving.iter_mut().enumerate() {
            *count += usize::from(branch.ways(slot).any(|way| way.lane == Some(lane)));
        }
        if let Some(way) = branch.ways(slot).find(|way| way.change == Change::Stay) {
            for host in puzzle.areas[way.area].0.iter().flat_map(|(_, hosts)| hosts) {
                staying[*host].push((&way.need, 1));
            }
        }
    }
    let seats = |(free, mut needs): (&Room, Vec<(&Room, usize)>)| {
        if let ([], [(need, count)]) = (&needs[..], &arriving[..]) {
            return free.seats(need).min(*count);
        }
        needs.extend((arriving.iter()).map(|&(need, count)| (need, count.min(free.seats(need)))));
        let by_resource = Resource::ALL.map(|resource| {
            needs.sort_by_key(|(need, _)| need[resource]);
            let (mut left, mut seats) = (free[resource], 0);
            for &(need, count) in &needs {
                let fit = left.checked_div(need[resource]).unwrap_or(PLENTY);
                let fit = fit.min(count as i64);
                left -= fit * need[resource];
                seats += fit as usize;
            }
            seats
        });
        by_resource.into_iter().min().unwrap_or(0)
    };
    free.iter().zip(staying).map(seats).collect()
}

fn voters_spread(branch: &Branch, scope: Scope, room: &[usize]) -> bool {
    let puzzle = branch.puzzle;
    let mut choices = Vec::new();
    for group in &puzzle.groups {
        let mut any_slot = Vec::new();
        for slot in group.slots.clone() {
            for way in branch.ways(slot) {
                if Some(way.role) == puzzle.voters {
                    branch.add_domains((slot, way), scope, AMPLE_DOMAINS, &mut any_slot);
                }
            }
        }
        if !any_slot.is_empty() && any_slot.len() < AMPLE_DOMAINS {
            let voters = if group.is_shard { 1 } else { group.wanted };
            choices.extend(std::iter::repeat_n(any_slot, voters));
        }
    }
    let assigned = assign(&choices, |domain| room[domain].min(puzzle.vote_cap));
    assigned.iter().all(Option::is_some)
}

fn groups_can_form(branch: &Branch) -> bool {
    branch.puzzle.groups.iter().all(|group| {
        let needed = (group.slots.clone()).filter(|&slot| branch.limits[slot].seated);
        let can_split = |scope| {
            let mut domains = Vec::new();
            for slot in group.slots.clone() {
                (branch.ways(slot))
                    .for_each(|way| branch.add_domains((slot, way), scope, 2, &mut domains));
            }
            domains.len() > 1
        };
        needed.count() <= group.wanted
            && (!group.is_shard || branch.goal.split.is_none_or(can_split))
    })
}

/// Whether those who are sure to need an unclaimed volume can each have a seat and a volume there.
fn disks_suffice(branch: &Branch, seats: &[usize]) -> bool {
    let puzzle = branch.puzzle;
    if puzzle.disks.is_empty() {
        return true;
    }
    let mut network = Network::new();
    let (mut entries, mut exits) = (Vec::new(), Vec::new());
    for (host, &seats) in puzzle.hosts.iter().zip(seats) {
        let provisions = host.free[Resource::Disks] == PLENTY;
        let exit = network.funnel(SINK, if provisions { puzzle.slots.len() } else { 0 });
        entries.push(network.funnel(exit, seats));
        exits.push(exit);
    }
    for disks in &puzzle.disks {
        let vertex = network.funnel(SINK, disks.count);
        (disks.hosts.iter()).for_each(|&host| network.connect(exits[host], vertex, disks.count));
    }
    let mut needy = BTreeMap::<_, (usize, usize)>::new();
    for (slot, limits) in branch.limits.iter().enumerate() {
        if limits.seated && branch.ways(slot).all(|way| way.need[Resource::Disks] > 0) {
            let areas = Vec::from_iter(branch.ways(slot).map(|way| way.area));
            needy.entry((areas, &limits.regions)).or_insert((slot, 0)).1 += 1;
        }
    }
    for &(slot, count) in needy.values() {
        let vertex = network.vertex();
        network.connect(SOURCE, vertex, count);
        for host in (0..entries.len()).filter(|&host| branch.position(slot, host).is_some()) {
            network.connect(vertex, entries[host], count);
        }
    }
    network.saturate() == needy.values().map(|(_, count)| count).sum::<usize>()
}
