//! A placement problem in numbers: hosts, zones and members are indexes.

use std::ops::Range;

use rediskube_model::layout::Role;

use crate::room::Room;

#[derive(Debug, Default)]
pub struct Puzzle {
    pub hosts: Vec<Host>,
    pub zone_count: usize,
    /// Settles a tie between zones. Free room would not do, since it depends on which of a plan's
    /// clusters came first, and apply may take them in another order.
    pub first_zone: usize,
    /// The index that stands for "no zone label".
    pub unzoned: Option<usize>,
    pub areas: Vec<Area>,
    /// The distinct needs of members that arrive on a host.
    pub lanes: Vec<Room>,
    pub slots: Vec<Slot>,
    /// The shards come first.
    pub groups: Vec<Group>,
    /// Who elects a new primary: the primaries, or the sentinels.
    pub voters: Option<Role>,
    /// The most voters that one failure may take.
    pub vote_cap: usize,
    /// The unclaimed volumes, if several hosts compete for any of them.
    pub disks: Vec<Disks>,
}

#[derive(Debug)]
pub struct Host {
    pub zone: usize,
    pub free: Room,
    /// It does not exist yet.
    pub future: bool,
    /// It has a `PreferNoSchedule` taint that the members do not tolerate.
    pub avoid: bool,
}

/// A set of hosts: for each of its zones, in order, the hosts there, in order.
#[derive(Debug, Default)]
pub struct Area(pub Vec<(usize, Vec<usize>)>);

#[derive(Debug)]
pub struct Disks {
    pub hosts: Vec<usize>,
    pub count: usize,
}

/// A shard, the sentinels or the proxies.
#[derive(Debug)]
pub struct Group {
    pub is_shard: bool,
    pub slots: Range<usize>,
    /// How many of the slots get a seat. A group that shrinks has more slots than that.
    pub wanted: usize,
}

/// A member to be seated.
#[derive(Debug, PartialEq, Eq)]
pub struct Slot {
    pub group: usize,
    /// It exists, or its volume does.
    pub exists: bool,
    /// It is the home primary now, or the first choice for that.
    pub home: bool,
    /// Least disruptive first. On any one host, an earlier way never needs more.
    pub ways: Vec<Way>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Way {
    pub change: Change,
    pub role: Role,
    /// The hosts that would take the member if it were the only one.
    pub area: usize,
    pub need: Room,
    /// The index of `need` in `lanes`, unless the member stays.
    pub lane: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    Stay,
    /// It keeps its id and volume, and starts on another node.
    Shift,
    /// A new member, which replaces the slot's present one if there is one.
    New,
}

/// The unit of failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Node,
    Zone,
}

/// What a layout must achieve beyond fitting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Goal {
    /// Every shard is in two or more of these.
    pub split: Option<Scope>,
    /// None of these holds more than `vote_cap` voters.
    pub vote: Option<Scope>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub host: usize,
    /// An index into the slot's ways.
    pub way: usize,
}

/// By slot. `None` is a member that its group does without.
pub type Seating = Vec<Option<Position>>;

impl Area {
    pub fn of(hosts: impl IntoIterator<Item = (usize, usize)>) -> Self {
        let mut hosts: Vec<_> = hosts.into_iter().collect();
        hosts.sort_by_key(|&(zone, _)| zone);
        let zones = hosts.chunk_by(|a, b| a.0 == b.0);
        Self(
            zones
                .map(|zone| (zone[0].0, zone.iter().map(|&(_, host)| host).collect()))
                .collect(),
        )
    }

    fn contains(&self, zone: usize, host: usize) -> bool {
        let found = self.0.binary_search_by_key(&zone, |(zone, _)| *zone);
        found.is_ok_and(|index| self.0[index].1.binary_search(&host).is_ok())
    }
}

impl Puzzle {
    pub fn domain(&self, scope: Scope, host: usize) -> usize {
        match scope {
            Scope::Node => host,
            Scope::Zone => self.hosts[host].zone,
        }
    }

    pub fn domain_count(&self, scope: Scope) -> usize {
        match scope {
            Scope::Node => self.hosts.len(),
            Scope::Zone => self.zone_count,
        }
    }

    pub fn shards(&self) -> &[Group] {
        &self.groups[..self.groups.partition_point(|group| group.is_shard)]
    }

    pub fn way(&self, slot: usize, position: Position) -> &Way {
        &self.slots[slot].ways[position.way]
    }

    /// The least disruptive of the accepted ways that lead to the host.
    pub fn position(
        &self,
        slot: usize,
        host: usize,
        accept: impl Fn(&Way) -> bool,
    ) -> Option<Position> {
        let zone = self.hosts[host].zone;
        let ways = &self.slots[slot].ways;
        let way = (ways.iter())
            .position(|way| accept(way) && self.areas[way.area].contains(zone, host))?;
        Some(Position { host, way })
    }

    /// The group's seated slots.
    pub fn seated<'a>(
        &self,
        seating: &'a Seating,
        group: &Group,
    ) -> impl Iterator<Item = (usize, Position)> + Clone + use<'a> {
        (group.slots.clone()).filter_map(|slot| Some((slot, seating[slot]?)))
    }

    /// The one domain that holds all of the group's seated slots, if there is such.
    pub fn sole_domain(&self, seating: &Seating, group: &Group, scope: Scope) -> Option<usize> {
        let mut domains = (self.seated(seating, group)).map(|(_, at)| self.domain(scope, at.host));
        let first = domains.next()?;
        domains.all(|domain| domain == first).then_some(first)
    }

    /// The existing members that the seating replaces.
    pub fn moved<'a>(&'a self, seating: &'a Seating) -> impl Iterator<Item = usize> + 'a {
        (0..self.slots.len()).filter(|&slot| {
            self.slots[slot].exists
                && seating[slot].is_some_and(|at| self.way(slot, at).change == Change::New)
        })
    }
}
