//! One branch of the search: the puzzle, narrowed by the decisions taken so far.

use rediskube_model::layout::Role;

use super::puzzle::{Change, Goal, Position, Puzzle, Scope, Way};

/// One node or one zone.
pub type Region = (Scope, usize);

#[derive(Clone, Copy, Debug)]
pub enum Decision {
    Only(Region),
    Not(Region),
    Role(Role),
    /// The slot is not among those that its group does without.
    Seated,
    /// The member is not replaced.
    Keep,
    Replace,
}

pub type Decisions = Vec<(usize, Decision)>;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Regions {
    only: Vec<Region>,
    not: Vec<Region>,
}

/// What has been decided about one slot.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    pub regions: Regions,
    pub role: Option<Role>,
    pub seated: bool,
    pub replaced: Option<bool>,
}

impl Limits {
    pub fn permits(&self, way: &Way) -> bool {
        self.role.is_none_or(|role| role == way.role)
            && self
                .replaced
                .is_none_or(|replaced| replaced == (way.change == Change::New))
    }
}

pub struct Branch<'a> {
    pub puzzle: &'a Puzzle,
    pub goal: Goal,
    pub limits: Vec<Limits>,
}

impl<'a> Branch<'a> {
    pub fn new(puzzle: &'a Puzzle, goal: Goal, decisions: &[(usize, Decision)]) -> Self {
        let mut limits = vec![Limits::default(); puzzle.slots.len()];
        for group in &puzzle.groups {
            let slots = &puzzle.slots[group.slots.clone()];
            let all_new = slots.iter().all(|slot| !slot.exists);
            for (slot, limits) in slots.iter().zip(&mut limits[group.slots.clone()]) {
                limits.seated = slots.len() == group.wanted;
                limits.role = match (group.is_shard, all_new, slot.home) {
                    (false, ..) => slot.ways.first().map(|way| way.role),
                    (true, true, true) => Some(Role::Primary),
                    (true, true, false) => Some(Role::Replica),
                    (true, false, _) => None,
                };
                // A node without a zone label may be in any zone, so nothing can be promised of it.
                let needs_zone = (group.is_shard && goal.split == Some(Scope::Zone))
                    || (limits.role == puzzle.voters && goal.vote == Some(Scope::Zone));
                let unzoned = puzzle.unzoned.filter(|_| needs_zone);
                (limits.regions.not).extend(unzoned.map(|zone| (Scope::Zone, zone)));
            }
        }
        for &(slot, decision) in decisions {
            let limits = &mut limits[slot];
            match decision {
                Decision::Only(region) => limits.regions.only.push(region),
                Decision::Not(region) => limits.regions.not.push(region),
                Decision::Role(role) => limits.role = Some(role),
                Decision::Seated => limits.seated = true,
                Decision::Keep => limits.replaced = Some(false),
                Decision::Replace => limits.replaced = Some(true),
            }
        }
        Self {
            puzzle,
            goal,
            limits,
        }
    }

    pub fn allows(&self, slot: usize, host: usize) -> bool {
        let Regions { only, not } = &self.limits[slot].regions;
        let within = |&(scope, domain): &Region| self.puzzle.domain(scope, host) == domain;
        only.iter().all(within) && !not.iter().any(within)
    }

    pub fn allows_zone(&self, slot: usize, zone: usize) -> bool {
        let Regions { only, not } = &self.limits[slot].regions;
        let meets = |&(scope, domain): &Region| match scope {
            Scope::Zone => domain == zone,
            Scope::Node => self.puzzle.hosts[domain].zone == zone,
        };
        only.iter().all(meets) && !not.contains(&(Scope::Zone, zone))
    }

    /// Whether the slot is certain to be seated in the region.
    pub fn is_bound_to(&self, slot: usize, region: Region) -> bool {
        self.limits[slot].seated && self.limits[slot].regions.only.contains(&region)
    }

    /// The host on which the slot is certain to be seated.
    pub fn fixed_host(&self, slot: usize) -> Option<usize> {
        let limits = &self.limits[slot];
        let mut only = limits.regions.only.iter().filter(|_| limits.seated);
        only.find(|(scope, _)| *scope == Scope::Node)
            .map(|&(_, host)| host)
    }

    pub fn ways(&self, slot: usize) -> impl Iterator<Item = &'a Way> {
        let ways = self.puzzle.slots[slot].ways.iter();
        ways.filter(move |way| self.limits[slot].permits(way))
    }

    /// The slot's least disruptive position on the host, if this branch allows any.
    pub fn position(&self, slot: usize, host: usize) -> Option<Position> {
        let position = (self.puzzle).position(slot, host, |way| self.limits[slot].permits(way));
        position.filter(|_| self.allows(slot, host))
    }

    pub fn is_voter(&self, slot: usize) -> bool {
        self.limits[slot].role.is_some() && self.limits[slot].role == self.puzzle.voters
    }

    /// Adds the domains that the way leads to, until there are `enough`.
    pub fn add_domains(
        &self,
        (slot, way): (usize, &Way),
        scope: Scope,
        enough: usize,
        domains: &mut Vec<usize>,
    ) {
        let zones = self.puzzle.areas[way.area].0.iter();
        for (_, hosts) in zones.filter(|(zone, _)| self.allows_zone(slot, *zone)) {
            let per_zone = if scope == Scope::Zone { 1 } else { enough };
            let allowed = hosts.iter().filter(|&&host| self.allows(slot, host));
            for &host in allowed.take(per_zone) {
                let domain = self.puzzle.domain(scope, host);
                if domains.len() >= enough {
                    return;
                }
                if !domains.contains(&domain) {
                    domains.push(domain);
                }
            }
        }
    }

    /// Up to `enough` of the domains in which the slot can sit.
    pub fn domains(&self, slot: usize, scope: Scope, enough: usize) -> Vec<usize> {
        let mut domains = Vec::new();
        for way in self.ways(slot) {
            self.add_domains((slot, way), scope, enough, &mut domains);
        }
        domains
    }

    /// The slots that nothing tells from this one, itself included.
    pub fn twins(&self, slot: usize) -> impl Iterator<Item = usize> {
        let slots = &self.puzzle.slots;
        (self.puzzle.groups[slots[slot].group].slots.clone()).filter(move |&other| {
            slots[other].ways == slots[slot].ways && self.limits[other] == self.limits[slot]
        })
    }
}
