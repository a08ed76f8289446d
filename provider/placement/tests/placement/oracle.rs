//! Tries every way to seat a small cluster. It knows memory, node labels, zones and volumes, and
//! shares no code with the planner or the checker.

use std::collections::HashMap;

use rediskube_model::cluster::Mode;
use rediskube_model::inventory::Node;
use rediskube_model::layout::{MemberId, Role, Survives};
use rediskube_model::names::ZONE_LABEL;

use crate::world::World;

pub const MOST_NODES: usize = 6;

/// What members take, by node.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Load {
    memory: [i64; MOST_NODES],
    data_members: [u8; MOST_NODES],
    votes: [u8; MOST_NODES],
    new_volumes: [u8; MOST_NODES],
}

/// One way to seat one member.
#[derive(Clone, Copy)]
struct Pick {
    node: usize,
    role: Role,
    memory: i64,
    /// The index of the existing member that is kept.
    kept: Option<usize>,
}

/// One way to seat a shard or the sentinels.
struct Cast {
    picks: Vec<Pick>,
    is_shard: bool,
}

pub struct Oracle<'a> {
    world: &'a World,
    /// By node: a number for its zone.
    zones: Vec<Option<u8>>,
    free: Vec<i64>,
    share: u8,
    /// Without a provisioner: for each free volume, the nodes that reach it, as bits.
    volumes: Option<Vec<u8>>,
    teams: Vec<Vec<Cast>>,
}

impl<'a> Oracle<'a> {
    pub fn new(world: &'a World) -> Self {
        let (spec, nodes, storage) = (
            &world.spec,
            &world.inventory.nodes,
            &world.inventory.storage,
        );
        let free_volumes = storage.volumes.values().filter(|volume| volume.available);
        let bits = |reach: &rediskube_model::inventory::Reach| {
            (0..nodes.len())
                .map(|node| u8::from(reach.includes(&nodes[node])) << node)
                .sum()
        };
        let mut oracle = Self {
            world,
            zones: (nodes
                .iter()
                .map(|node| node.label(ZONE_LABEL).map(|zone| zone.as_bytes()[0])))
            .collect(),
            free: (nodes
                .iter()
                .map(|node| (node.allocatable.memory - node.used.size.memory).max(0)))
            .collect(),
            share: world.catalog.zone_spreads["ha"]
                .max_members_per_node
                .unwrap_or(99) as u8,
            volumes: (storage.classes["standard"]
                .provisioner
                .ends_with("no-provisioner"))
            .then(|| free_volumes.map(|volume| bits(&volume.reach)).collect()),
            teams: Vec::new(),
        };
        for shard in 0..spec.shard_count() {
            let replicas = vec![Role::Replica; spec.replica_count() as usize];
            let ids = (0..4).map(|index| MemberId::Data { shard, index });
            oracle.add_team(&[&[Role::Primary], &replicas[..]].concat(), ids);
        }
        if spec.mode == Mode::Sentinel {
            let roles = vec![Role::Sentinel; spec.sentinel.count as usize];
            oracle.add_team(&roles, (0..5).map(MemberId::Sentinel));
        }
        oracle
    }

    fn add_team(&mut self, roles: &[Role], ids: impl Iterator<Item = MemberId>) {
        let world = self.world;
        let exists = |id: &MemberId| match world.current[..] {
            [] => world
                .inventory
                .storage
                .volumes
                .contains_key(&id.claim_name("db")),
            _ => (world.current.iter()).any(|it| it.seat.member == *id && !it.replace),
        };
        let existing: Vec<_> = ids.filter(exists).collect();
        let mut casts = vec![Vec::<Pick>::new()];
        for &role in roles {
            let picks = self.picks(role, &existing);
            let extend = |cast: &Vec<Pick>| {
                // Members of one role are interchangeable, so one order of them is enough.
                let in_order = |pick: &&Pick| {
                    cast.last().is_none_or(|last| {
                        last.role != role || (last.node, last.kept) <= (pick.node, pick.kept)
                    })
                };
                let unused = |pick: &&Pick| {
                    pick.kept.is_none() || cast.iter().all(|it| it.kept != pick.kept)
                };
                let more = picks.iter().filter(in_order).filter(unused);
                more.map(|pick| [&cast[..], &[*pick]].concat())
                    .collect::<Vec<_>>()
            };
            casts = casts.iter().flat_map(extend).collect();
        }
        if world.current.is_empty() {
            let must_keep = existing.len().min(roles.len());
            casts
                .retain(|cast| cast.iter().filter(|pick| pick.kept.is_some()).count() == must_keep);
        }
        casts.sort_by_key(|cast| cast.iter().filter(|pick| pick.kept.is_none()).count());
        let is_shard = roles[0] == Role::Primary;
        self.teams.push(
            casts
                .into_iter()
                .map(|picks| Cast { picks, is_shard })
                .collect(),
        );
    }

    fn picks(&self, role: Role, existing: &[MemberId]) -> Vec<Pick> {
        let world = self.world;
        let size = world.spec.containers(role)[0].memory.units();
        let selector = world
            .spec
            .position_of(role)
            .node_selector
            .unwrap_or_default();
        let selected = |node: &Node| {
            selector
                .iter()
                .all(|(key, value)| node.label(key) == Some(value))
        };
        let mut picks = Vec::new();
        for (index, node) in world
            .inventory
            .nodes
            .iter()
            .enumerate()
            .filter(|(_, node)| selected(node))
        {
            let mut add = |kept, memory| {
                picks.push(Pick {
                    node: index,
                    role,
                    memory,
                    kept,
                })
            };
            if !node.cordoned {
                add(None, size);
            }
            for (kept, id) in existing.iter().enumerate() {
                let volume = world.inventory.storage.volumes.get(&id.claim_name("db"));
                let current = world.current.iter().find(|it| it.seat.member == *id);
                let zone = current.and_then(|it| it.seat.zone.as_deref());
                if volume.is_some_and(|it| !it.reach.includes(node))
                    || zone.is_some_and(|it| node.label(ZONE_LABEL) != Some(it))
                {
                    continue;
                }
                let own = (world.inventory.members.iter())
                    .find(|pod| pod.member == *id && pod.node == node.name);
                let growth = (size - own.map_or(0, |pod| pod.size.memory)).max(0);
                let keeps_running =
                    own.is_some() && growth == 0 && current.is_some_and(|it| !it.restarts);
                if keeps_running || !node.cordoned {
                    add(Some(kept), growth);
                }
            }
        }
        picks.retain(|pick| pick.memory <= self.free[pick.node]);
        picks
    }

    /// The fewest new members of any layout that survives the level, if there is one.
    pub fn fewest_new(&self, level: Survives, in_two_zones: bool) -> Option<usize> {
        let keeps_a_member = |cast: &&Cast| {
            let differ = |place: &dyn Fn(usize) -> usize| {
                cast.picks
                    .iter()
                    .any(|pick| place(pick.node) != place(cast.picks[0].node))
            };
            let zoned = cast
                .picks
                .iter()
                .all(|pick| self.zones[pick.node].is_some());
            let by_zone = zoned && differ(&|node| self.zones[node].unwrap_or(0).into());
            match cast.is_shard {
                true => {
                    (by_zone || !(in_two_zones || level == Survives::Zone))
                        && (differ(&|node| node) || level == Survives::Nothing)
                }
                false => zoned || level != Survives::Zone,
            }
        };
        let teams: Vec<Vec<_>> = (self
            .teams
            .iter()
            .map(|casts| casts.iter().filter(keeps_a_member).collect()))
        .collect();
        self.search(&teams, level, Load::default(), &mut HashMap::new())
    }

    fn search(
        &self,
        teams: &[Vec<&Cast>],
        level: Survives,
        load: Load,
        known: &mut HashMap<(usize, Load), Option<usize>>,
    ) -> Option<usize> {
        let Some((casts, rest)) = teams.split_first() else {
            return Some(0);
        };
        if let Some(&answer) = known.get(&(teams.len(), load)) {
            return answer;
        }
        let new = |cast: &Cast| cast.picks.iter().filter(|pick| pick.kept.is_none()).count();
        let at_least: usize =
            (rest.iter().map(|casts| casts.first().map(|cast| new(cast)))).sum::<Option<_>>()?;
        let mut best = None;
        for cast in casts {
            if best.is_some_and(|best| new(cast) + at_least >= best) {
                break;
            }
            let others = self
                .add(load, cast, level)
                .and_then(|load| self.search(rest, level, load, known));
            best = best
                .into_iter()
                .chain(others.map(|others| others + new(cast)))
                .min();
        }
        known.insert((teams.len(), load), best);
        best
    }

    /// The load with the cast, unless that breaks a rule.
    fn add(&self, mut load: Load, cast: &Cast, level: Survives) -> Option<Load> {
        let spec = &self.world.spec;
        let (voter, voters, quorum) = match spec.mode {
            Mode::Sentinel => (Role::Sentinel, spec.sentinel.count, spec.quorum()),
            _ => (Role::Primary, spec.shard_count(), 0),
        };
        for pick in &cast.picks {
            let node = pick.node;
            load.memory[node] += pick.memory;
            load.data_members[node] += u8::from(cast.is_shard && self.share < 99);
            load.votes[node] += u8::from(pick.role == voter && level != Survives::Nothing);
            load.new_volumes[node] +=
                u8::from(cast.is_shard && pick.kept.is_none() && self.volumes.is_some());
            let lost_with_it = |other: &usize| {
                *other == node
                    || (level == Survives::Zone && self.zones[*other] == self.zones[node])
            };
            let lost: u32 = (0..self.zones.len())
                .filter(lost_with_it)
                .map(|it| u32::from(load.votes[it]))
                .sum();
            let can_vote = level == Survives::Nothing
                || (2 * (voters - lost) > voters && voters - lost >= quorum);
            (load.memory[node] <= self.free[node]
                && load.data_members[node] <= self.share
                && can_vote)
                .then_some(())?;
        }
        // Hall's condition: every set of nodes reaches as many volumes as it needs.
        let enough = |volumes: &Vec<u8>| {
            (0..1u8 << self.zones.len()).all(|set| {
                let needed = (0..self.zones.len())
                    .filter(|node| set >> node & 1 == 1)
                    .map(|node| load.new_volumes[node]);
                usize::from(needed.sum::<u8>())
                    <= volumes.iter().filter(|&&reach| reach & set != 0).count()
            })
        };
        self.volumes.as_ref().is_none_or(enough).then_some(load)
    }
}
