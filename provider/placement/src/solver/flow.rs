//! Seats every member by maximum flow, or proves that the branch holds no layout.
//!
//! ```text
//! member -> hub -> gate -> lane -> host -> domain -> sink
//! ```
//!
//! Members with the same choices share a *hub*. A *gate* limits a hub's voters in one domain, a
//! *lane* the members of one size on one host. A *domain* takes at most as many members as there
//! are replicas, or else some shard would lie wholly within it. Every layout is such a flow. For a
//! new cluster with no pinned volumes, `repair` also turns every such flow into a layout.

use std::collections::BTreeMap;

use rediskube_model::layout::Role;

use super::bounds::Bounds;
use super::branch::{Branch, Regions};
use super::network::{Network, SINK, SOURCE};
use super::puzzle::{Change, Group, Position, Scope, Seating, Way};

const UNLIMITED: usize = usize::MAX / 2;

/// Changes `start` no more than it must. Also returns how much work that took.
pub fn complete(branch: &Branch, bounds: &Bounds, start: &Seating) -> (Option<Seating>, usize) {
    let mut flow = Flow::new(branch, bounds);
    let paths: Vec<_> = (0..start.len())
        .map(|slot| start[slot].and_then(|at| flow.path(slot, at)))
        .collect();
    let mut sent = 0;
    for path in paths.iter().flatten() {
        sent += usize::from(flow.network.send(path));
    }
    sent += flow.network.saturate();
    let work = flow.network.size();
    let seating = (sent == start.len()).then(|| flow.read(start, paths));
    (seating, work)
}

type HubKey<'a> = (usize, bool, &'a Regions);

struct Flow<'a> {
    branch: &'a Branch<'a>,
    bounds: &'a Bounds,
    network: Network,
    slots: Vec<usize>,
    hubs: BTreeMap<HubKey<'a>, usize>,
    /// By hub and domain.
    gates: BTreeMap<(usize, usize), usize>,
    /// By host, then lane.
    lanes: Vec<Option<usize>>,
    /// The hosts' vertices are consecutive.
    first_host: usize,
    /// By host, its domain's vertex.
    exits: Vec<usize>,
}

impl<'a> Flow<'a> {
    fn new(branch: &'a Branch<'a>, bounds: &'a Bounds) -> Self {
        let puzzle = branch.puzzle;
        let mut network = Network::new();
        // Sentinels and proxies pass through the same hosts, and must not count as members of shards.
        let only_shards = puzzle.shards().len() == puzzle.groups.len();
        let replicas = puzzle.shards().iter().map(|shard| shard.wanted - 1).sum();
        let exits = match branch.goal.split.filter(|_| only_shards) {
            Some(scope) => {
                let domains: Vec<_> = (0..puzzle.domain_count(scope))
                    .map(|_| network.funnel(SINK, replicas))
                    .collect();
                (0..puzzle.hosts.len())
                    .map(|host| domains[puzzle.domain(scope, host)])
                    .collect()
            }
            None => vec![SINK; puzzle.hosts.len()],
        };
        let first_host = network.vertex() + 1;
        for (&exit, &seats) in exits.iter().zip(&bounds.seats) {
            network.funnel(exit, seats);
        }
        let mut flow = Self {
            branch,
            bounds,
            network,
            slots: Vec::new(),
            hubs: BTreeMap::new(),
            gates: BTreeMap::new(),
            lanes: vec![None; puzzle.hosts.len() * puzzle.lanes.len()],
            first_host,
            exits,
        };
        puzzle.groups.iter().for_each(|group| flow.add_group(group));
        flow
    }

    fn add_group(&mut self, group: &Group) {
        let branch = self.branch;
        let left_out = self.network.funnel(SINK, group.slots.len() - group.wanted);
        for slot in group.slots.clone() {
            let vertex = self.network.vertex();
            self.slots.push(vertex);
            self.network.connect(SOURCE, vertex, 1);
            let mut targets = Vec::new();
            match branch.fixed_host(slot) {
                Some(host) => targets.push(self.exits[host]),
                None => targets.extend(branch.ways(slot).filter_map(|way| self.entry(slot, way))),
            }
            targets.dedup();
            targets.extend((!branch.limits[slot].seated).then_some(left_out));
            for target in targets {
                self.network.connect(vertex, target, 1);
            }
        }
    }

    /// Where the slot goes first when it takes this way.
    fn entry(&mut self, slot: usize, way: &Way) -> Option<usize> {
        let (branch, puzzle) = (self.branch, self.branch.puzzle);
        let area = puzzle.areas[way.area].0.iter();
        let mut hosts = (area.flat_map(|(_, hosts)| hosts.iter().copied()))
            .filter(|&host| branch.allows(slot, host) && self.bounds.free[host].holds(&way.need));
        let Some(lane) = way.lane else {
            return hosts.next().map(|host| self.first_host + host);
        };
        let key = self.hub_key(slot, way);
        if let Some(&hub) = self.hubs.get(&key) {
            return Some(hub);
        }
        let hosts: Vec<_> = hosts.collect();
        let hub = self.network.vertex();
        self.hubs.insert(key, hub);
        for host in hosts {
            let from = match self.gate_scope(slot) {
                Some(scope) => self.gate(hub, puzzle.domain(scope, host)),
                None => hub,
            };
            let to = *self.lanes[host * puzzle.lanes.len() + lane].get_or_insert_with(|| {
                let seats = self.bounds.free[host].seats(&way.need).min(UNLIMITED);
                self.network.funnel(self.first_host + host, seats)
            });
            self.network.connect(from, to, UNLIMITED);
        }
        Some(hub)
    }

    fn hub_key(&self, slot: usize, way: &Way) -> HubKey<'a> {
        let regions = &self.branch.limits[slot].regions;
        (way.area, self.gate_scope(slot).is_some(), regions)
    }

    fn gate_scope(&self, slot: usize) -> Option<Scope> {
        (self.branch.goal.vote)
            .filter(|_| self.branch.is_voter(slot) && !self.bounds.confined[slot])
    }

    fn gate(&mut self, hub: usize, domain: usize) -> usize {
        *self.gates.entry((hub, domain)).or_insert_with(|| {
            let gate = self.network.vertex();
            (self.network).connect(hub, gate, self.bounds.spare_votes[domain]);
            gate
        })
    }

    /// The vertices through which the slot reaches the position.
    fn path(&self, slot: usize, at: Position) -> Option<Vec<usize>> {
        let (puzzle, host) = (self.branch.puzzle, at.host);
        let way = puzzle.way(slot, at);
        let mut path = vec![SOURCE, self.slots[slot]];
        if self.branch.fixed_host(slot).is_none() {
            if let Some(lane) = way.lane {
                let hub = *self.hubs.get(&self.hub_key(slot, way))?;
                path.push(hub);
                if let Some(scope) = self.gate_scope(slot) {
                    path.push(*self.gates.get(&(hub, puzzle.domain(scope, host)))?);
                }
                path.push(self.lanes[host * puzzle.lanes.len() + lane]?);
            }
            path.push(self.first_host + host);
        }
        path.extend([self.exits[host], SINK]);
        path.dedup();
        Some(path)
    }

    fn read(&mut self, start: &Seating, paths: Vec<Option<Vec<usize>>>) -> Seating {
        let (branch, puzzle) = (self.branch, self.branch.puzzle);
        let mut seating = vec![None; start.len()];
        for (slot, path) in paths.into_iter().enumerate() {
            let back: Option<Vec<_>> = path.map(|path| path.into_iter().rev().collect());
            if back.is_some_and(|back| self.network.send(&back)) {
                seating[slot] = start[slot].filter(|at| branch.allows(slot, at.host));
            }
        }
        for (slot, position) in seating.iter_mut().enumerate() {
            if position.is_none() {
                let host = branch.fixed_host(slot).or_else(|| self.trace(slot));
                *position = host.and_then(|host| branch.position(slot, host));
            }
        }
        for group in &puzzle.groups {
            let mut optional: Vec<_> = (puzzle.seated(&seating, group))
                .filter(|&(slot, _)| !branch.limits[slot].seated)
                .map(|(slot, at)| {
                    let way = puzzle.way(slot, at);
                    (way.change == Change::New, way.role != Role::Primary, slot)
                })
                .collect();
            optional.sort_unstable();
            let surplus = (puzzle.seated(&seating, group).count()).saturating_sub(group.wanted);
            for &(.., slot) in optional.iter().rev().take(surplus) {
                seating[slot] = None;
            }
        }
        seating
    }

    /// The host that the slot's unit of flow reaches.
    fn trace(&mut self, slot: usize) -> Option<usize> {
        let hosts = self.first_host..self.first_host + self.exits.len();
        let mut vertex = self.slots[slot];
        while !hosts.contains(&vertex) {
            vertex = self.network.follow(vertex)?;
        }
        Some(vertex - self.first_host)
    }
}
