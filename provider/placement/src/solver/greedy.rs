//! The first attempt, which carries the preferences: each member in turn takes its best seat.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use rediskube_model::layout::Role;

use super::branch::Branch;
use super::matching::assign;
use super::puzzle::{Change, Group, Position, Puzzle, Scope, Seating, Way};
use super::repair::with_primary;
use crate::room::{Resource, Room};

/// Never overfills a host and keeps to the branch, but may miss the goal or leave members out.
pub fn seat(branch: &Branch) -> Seating {
    let puzzle = branch.puzzle;
    let mut greedy = Greedy {
        branch,
        puzzle,
        seating: vec![None; puzzle.slots.len()],
        free: puzzle.hosts.iter().map(|host| host.free).collect(),
        host_load: vec![0; puzzle.hosts.len()],
        zone_load: vec![[0; 4]; puzzle.zone_count],
        votes: vec![0; (branch.goal.vote).map_or(0, |scope| puzzle.domain_count(scope))],
        roles: branch.limits.iter().map(|limits| limits.role).collect(),
        queues: BTreeMap::new(),
    };
    greedy.seat_fixed();
    for change in [Change::Stay, Change::Shift] {
        (puzzle.groups.iter()).for_each(|group| greedy.keep(group, change));
    }
    greedy.choose_roles();
    for role in [Role::Primary, Role::Replica, Role::Sentinel, Role::Proxy] {
        (puzzle.groups.iter()).for_each(|group| greedy.fill(group, role));
    }
    greedy.seating
}

/// Lower is better, field by field.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct HostRank {
    future: bool,
    avoid: bool,
    members: usize,
    memory: Reverse<i64>,
    cpu: Reverse<i64>,
    host: usize,
}

/// Lower is better, field by field.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct SeatRank {
    misses_goal: bool,
    change: Change,
    leaves_group_in_one_zone: bool,
    future: bool,
    avoid: bool,
    siblings_on_host: usize,
    siblings_in_zone: usize,
    primaries_in_zone: usize,
    peers_in_zone: usize,
    /// Going round the zones from the group's first keeps the last shards from being cornered.
    zones_onward: usize,
    host: HostRank,
    way: usize,
}

struct Greedy<'a> {
    branch: &'a Branch<'a>,
    puzzle: &'a Puzzle,
    seating: Seating,
    free: Vec<Room>,
    host_load: Vec<usize>,
    /// By zone and role.
    zone_load: Vec<[usize; 4]>,
    votes: Vec<usize>,
    roles: Vec<Option<Role>>,
    /// The best hosts by area and zone. A rank is brought up to date when it reaches the top.
    queues: BTreeMap<(usize, usize), BinaryHeap<Reverse<HostRank>>>,
}

impl Greedy<'_> {
    fn seat_fixed(&mut self) {
        for slot in 0..self.seating.len() {
            let host = self.branch.fixed_host(slot);
            if let Some(position) = host.and_then(|host| self.branch.position(slot, host)) {
                self.take(slot, position);
            }
        }
    }

    /// Seats the group's existing members, as far as that leaves the goal in reach.
    fn keep(&mut self, group: &Group, change: Change) {
        loop {
            let open: Vec<_> = self.open_slots(group).collect();
            let ranked = open.into_iter().filter_map(|slot| {
                let rank = self.best_seat(slot, |way| way.change == change)?;
                let (home, needed) = (
                    self.puzzle.slots[slot].home,
                    self.branch.limits[slot].seated,
                );
                (!rank.misses_goal).then_some((!needed, !home, rank.siblings_in_zone, slot, rank))
            });
            match ranked.min() {
                Some((.., slot, rank)) => self.take(slot, rank.position()),
                None => return,
            }
        }
    }

    /// Gives each shard's lead to a member that is already seated, or else to one that is not.
    fn choose_roles(&mut self) {
        let puzzle = self.puzzle;
        let undecided: Vec<_> = (puzzle.shards().iter())
            .filter(|shard| self.roles[shard.slots.start].is_none())
            .collect();
        let candidates: Vec<Vec<_>> = (undecided.iter())
            .map(|shard| {
                let mut seated: Vec<_> = puzzle.seated(&self.seating, shard).collect();
                seated.retain(|&(slot, _)| with_primary(puzzle, &self.seating, slot).is_some());
                seated.sort_by_key(|&(slot, _)| !puzzle.slots[slot].home);
                seated
            })
            .collect();
        let scope = self.vote_scope(Some(Role::Primary));
        let domain = |(_, at): &(usize, Position)| scope.map_or(0, |s| puzzle.domain(s, at.host));
        let domains: Vec<Vec<_>> = (candidates.iter())
            .map(|seated| seated.iter().map(domain).collect())
            .collect();
        let chosen = assign(&domains, |domain| match scope {
            Some(_) => puzzle.vote_cap.saturating_sub(self.votes[domain]),
            None => usize::MAX,
        });
        for ((shard, candidates), chosen) in undecided.into_iter().zip(candidates).zip(chosen) {
            let primary = chosen.map(|index| candidates[index].0);
            let primary = primary.or_else(|| self.vacate_for_primary(shard));
            for slot in shard.slots.clone() {
                let leads = Some(slot) == primary;
                let role = if leads { Role::Primary } else { Role::Replica };
                let before = self.release(slot);
                self.roles[slot] = Some(role);
                if let Some(position) = before.and_then(|at| self.position_as(slot, at.host, role))
                {
                    self.take(slot, position);
                }
            }
        }
    }

    fn vacate_for_primary(&mut self, shard: &Group) -> Option<usize> {
        let open = self.open_slots(shard).last();
        open.or_else(|| {
            let seated = self.puzzle.seated(&self.seating, shard);
            let (slot, _) = seated.max_by_key(|&(slot, at)| {
                let movable = self.branch.ways(slot).any(|way| way.change == Change::New);
                let misfit = self.position_as(slot, at.host, Role::Replica).is_none();
                (misfit, movable, !self.puzzle.slots[slot].home)
            })?;
            self.release(slot);
            Some(slot)
        })
    }

    fn fill(&mut self, group: &Group, role: Role) {
        for slot in group.slots.clone() {
            if self.roles[slot] == Some(role)
                && self.open_slots(group).any(|open| open == slot)
                && let Some(rank) = self.best_seat(slot, |way| way.role == role)
            {
                self.take(slot, rank.position());
            }
        }
    }

    /// The slots that may still be seated without the group growing too large.
    fn open_slots(&self, group: &Group) -> impl Iterator<Item = usize> {
        let needed = |slot: usize| self.branch.limits[slot].seated;
        let taken = (group.slots.clone()).filter(|&s| needed(s) || self.seating[s].is_some());
        let has_spare = taken.count() < group.wanted;
        (group.slots.clone())
            .filter(move |&slot| self.seating[slot].is_none() && (has_spare || needed(slot)))
    }

    fn position_as(&self, slot: usize, host: usize, role: Role) -> Option<Position> {
        let accept = |way: &Way| way.role == role && self.branch.limits[slot].permits(way);
        self.puzzle.position(slot, host, accept)
    }

    fn best_seat(&mut self, slot: usize, accept: impl Fn(&Way) -> bool) -> Option<SeatRank> {
        let (puzzle, branch) = (self.puzzle, self.branch);
        let mut best = None;
        for (index, way) in puzzle.slots[slot].ways.iter().enumerate() {
            if !accept(way) || !branch.limits[slot].permits(way) {
                continue;
            }
            for (zone, hosts) in &puzzle.areas[way.area].0 {
                let voteless = self.vote_scope(self.roles[slot]) == Some(Scope::Zone)
                    && self.votes[*zone] >= puzzle.vote_cap;
                if voteless || !branch.allows_zone(slot, *zone) {
                    continue;
                }
                let rank = match hosts[..] {
                    [host] => self.rank(slot, Position { host, way: index }),
                    _ => self.best_in_zone(slot, index, *zone, hosts),
                };
                best = best.into_iter().chain(rank).min();
            }
        }
        best
    }

    fn best_in_zone(
        &mut self,
        slot: usize,
        way: usize,
        zone: usize,
        hosts: &[usize],
    ) -> Option<SeatRank> {
        let Way { area, need, .. } = self.puzzle.slots[slot].ways[way];
        let mut queue = (self.queues.remove(&(area, zone)))
            .unwrap_or_else(|| hosts.iter().map(|&h| Reverse(self.host_rank(h))).collect());
        let (mut best, mut seen) = (None, Vec::new());
        while let Some(Reverse(queued)) = queue.pop() {
            let host = queued.host;
            if !self.free[host].holds(&need) {
                continue;
            }
            if self.host_rank(host) != queued {
                queue.push(Reverse(self.host_rank(host)));
                continue;
            }
            seen.push(Reverse(queued));
            let rank = self.rank(slot, Position { host, way });
            best = best.into_iter().chain(rank).min();
            if rank.is_some_and(|rank| rank.siblings_on_host == 0) {
                break;
            }
        }
        queue.extend(seen);
        self.queues.insert((area, zone), queue);
        best
    }

    fn host_rank(&self, host: usize) -> HostRank {
        HostRank {
            future: self.puzzle.hosts[host].future,
            avoid: self.puzzle.hosts[host].avoid,
            members: self.host_load[host],
            memory: Reverse(self.free[host][Resource::Memory]),
            cpu: Reverse(self.free[host][Resource::Cpu]),
            host,
        }
    }

    fn rank(&self, slot: usize, at: Position) -> Option<SeatRank> {
        let (puzzle, way) = (self.puzzle, self.puzzle.way(slot, at));
        let voteless = (self.vote_scope(self.roles[slot]))
            .is_some_and(|scope| self.votes[puzzle.domain(scope, at.host)] >= puzzle.vote_cap);
        if voteless || !self.free[at.host].holds(&way.need) || !self.branch.allows(slot, at.host) {
            return None;
        }
        let group = &puzzle.groups[puzzle.slots[slot].group];
        let siblings = (puzzle.seated(&self.seating, group)).map(|(_, sibling)| sibling.host);
        let beside = |scope| {
            let here = puzzle.domain(scope, at.host);
            (siblings.clone())
                .filter(|&host| puzzle.domain(scope, host) == here)
                .count()
        };
        let (zone, host) = (puzzle.hosts[at.host].zone, self.host_rank(at.host));
        let first_zone = siblings.clone().next().map(|host| puzzle.hosts[host].zone);
        let load = |role: Role| self.zone_load[zone][role as usize];
        let split = self.branch.goal.split.filter(|_| group.is_shard);
        Some(SeatRank {
            misses_goal: split.is_some_and(|scope| beside(scope) + 1 == group.wanted),
            change: way.change,
            leaves_group_in_one_zone: first_zone.is_some()
                && beside(Scope::Zone) == siblings.clone().count(),
            future: host.future,
            avoid: host.avoid,
            siblings_on_host: beside(Scope::Node),
            siblings_in_zone: beside(Scope::Zone),
            primaries_in_zone: usize::from(way.role == Role::Primary) * load(Role::Primary),
            peers_in_zone: match way.role {
                Role::Primary | Role::Replica => load(Role::Primary) + load(Role::Replica),
                role => load(role),
            },
            zones_onward: (zone + puzzle.zone_count - first_zone.unwrap_or(puzzle.first_zone))
                % puzzle.zone_count,
            host,
            way: at.way,
        })
    }

    fn vote_scope(&self, role: Option<Role>) -> Option<Scope> {
        (self.branch.goal.vote).filter(|_| role.is_some() && role == self.puzzle.voters)
    }

    fn take(&mut self, slot: usize, at: Position) {
        if !self.free[at.host].take(&self.puzzle.way(slot, at).need) {
            return;
        }
        self.seating[slot] = Some(at);
        self.host_load[at.host] += 1;
        if let Some(role) = self.roles[slot] {
            self.zone_load[self.puzzle.hosts[at.host].zone][role as usize] += 1;
            if let Some(scope) = self.vote_scope(Some(role)) {
                self.votes[self.puzzle.domain(scope, at.host)] += 1;
            }
        }
    }

    /// Only for a slot whose role is still open, which `zone_load` and `votes` leave out.
    fn release(&mut self, slot: usize) -> Option<Position> {
        let at = self.seating[slot].take()?;
        self.free[at.host].give_back(&self.puzzle.way(slot, at).need);
        self.host_load[at.host] -= 1;
        Some(at)
    }
}

impl SeatRank {
    fn position(&self) -> Position {
        Position {
            host: self.host.host,
            way: self.way,
        }
    }
}
