//! What goes wrong, and when. No fault by itself takes the last copy of a key.

use std::collections::BTreeSet;

use rand::RngExt;
use rediskube_model::cluster::Mode;
use rediskube_model::layout::MemberId;
use rediskube_model::step::Promotion;

use crate::driver::{Halt, refused};
use crate::kubernetes::Files;
use crate::nodes::zone_of;
use crate::server::Server;
use crate::world::{SECOND, Time, World};

/// How long after a fault an apply may still fail by it.
pub const AFTERMATH: Time = 90 * SECOND;

#[derive(Clone, Copy)]
enum Kind {
    Eviction,
    Crash,
    NodeDown,
    PowerCut,
    RuinedVolume,
    EmptiedVolume,
    Unreachable,
    Partition,
    /// Also what happens in place of a fault that would take a last copy.
    Failover,
}

const KINDS: [Kind; 15] = {
    use Kind::*;
    [
        Eviction,
        Eviction,
        Crash,
        Crash,
        NodeDown,
        PowerCut,
        RuinedVolume,
        RuinedVolume,
        EmptiedVolume,
        Unreachable,
        Partition,
        Partition,
        Partition,
        Failover,
        Failover,
    ]
};

#[derive(Default)]
pub struct Faults {
    /// The chance of a fault at each opportunity.
    pub rate: f64,
    pub left: u32,
    /// When the last fault that touched the cluster ended, or will.
    pub last: Option<Time>,
    /// The same, for the faults that give a server no time to hand over.
    last_abrupt: Option<Time>,
    /// Until when the provider cannot reach a member that its peers and clients can.
    cut_off: Option<(MemberId, Time)>,
    /// The processes that were running at the last look.
    pub seen: Vec<(MemberId, u32)>,
}

impl Faults {
    pub fn processes_of(&self, members: &[MemberId]) -> Vec<u32> {
        let seen = self.seen.iter().filter(|(it, _)| members.contains(it));
        seen.map(|(_, process)| *process).collect()
    }
}

impl World {
    /// Whether no fault of any kind has happened lately.
    pub fn is_quiet(&self) -> bool {
        (self.faults.last).is_none_or(|last| last + AFTERMATH < self.clock.now)
    }

    /// A fault at either end, when some of a slot's keys have moved.
    pub fn strike_a_move(&mut self, ends: [u32; 2]) -> bool {
        let process = self.pick(&[ends[0], ends[0], ends[1]]);
        let victim = self.servers.iter().find(|it| it.process == process);
        let Some(member) = victim.map(|it| it.member) else {
            return false;
        };
        let strikes = self.faults.rate > 0.0 && self.faults.left > 0 && self.chance(0.2);
        if strikes {
            self.faults.left -= 1;
            let kind = self.pick(&[
                Kind::Eviction,
                Kind::Eviction,
                Kind::Crash,
                Kind::Crash,
                Kind::Partition,
            ]);
            self.strike(member, kind, false);
            self.pass(3 * SECOND);
        }
        strikes
    }

    pub fn is_cut_off(&self, member: MemberId) -> bool {
        let cut_off = self.faults.cut_off;
        cut_off.is_some_and(|(it, until)| it == member && self.clock.now < until)
    }

    /// Whether all that has happened lately was planned or graceful.
    pub fn is_calm(&self) -> bool {
        (self.faults.last_abrupt).is_none_or(|last| last + AFTERMATH < self.clock.now)
    }

    fn strikes(&mut self, weight: f64) -> bool {
        let strikes = self.faults.left > 0 && self.chance(self.faults.rate * weight);
        self.faults.left -= u32::from(strikes);
        strikes
    }

    /// The moment between two calls of the provider.
    pub fn interlude(&mut self) -> Result<(), Halt> {
        self.clock.stir();
        self.check_copies();
        let delay = self.rng.random_range(0..60);
        self.pass(delay);
        // Open slots last for moments only, and much can go wrong in them.
        let is_delicate = self.servers.iter().any(|it| it.table.has_open_slots());
        if self.chance(if is_delicate { 0.03 } else { 0.005 }) {
            self.write_more();
        }
        if !self.strikes(if is_delicate { 2.0 } else { 1.0 }) {
            return Ok(());
        }
        match self.rng.random_range(0..5) {
            0 | 1 => {
                self.count("apply killed");
                Err(Halt::Killed)
            }
            2 => Err(refused("the API server is busy")),
            _ => {
                self.disturb(false);
                Ok(())
            }
        }
    }

    /// Data is destroyed only here and between applies: no step can know what happens after its look.
    pub fn before_look(&mut self) -> Result<(), Halt> {
        self.interlude()?;
        if self.strikes(1.5) {
            self.disturb(true);
        }
        let servers = self.servers.iter().map(|it| (it.member, it.process));
        let sentinels = self.sentinels.iter().map(|it| (it.member, it.process));
        self.faults.seen = servers.chain(sentinels).collect();
        Ok(())
    }

    pub fn disturb(&mut self, may_destroy: bool) {
        if let Some(member) = self.choose_victim() {
            let kind = self.pick(&KINDS);
            self.strike(member, kind, may_destroy);
        }
    }

    fn strike(&mut self, member: MemberId, kind: Kind, may_destroy: bool) {
        let at = self.server_of(member);
        let node = self.pod(member).node.clone();
        let can_stop = |world: &Self, members: &[MemberId]| {
            let mut stopped = world
                .servers
                .iter()
                .filter(|it| members.contains(&it.member));
            stopped.all(|it| {
                let is_kept = it.appends() && it.rewrite.is_none()
                    || may_destroy && world.has_stand_in(it, members);
                is_kept && !world.is_ahead_of_a_rival(it)
            })
        };
        let can_lose = may_destroy
            && at.is_some_and(|at| self.has_stand_in(&self.servers[at], &[member]))
            && can_stop(self, &[member]);
        let with_pods = self
            .objects
            .iter()
            .filter_map(|(it, objects)| Some((*it, objects.pod.as_ref()?)));
        let (everyone, neighbours): (Vec<_>, Vec<_>) = (
            with_pods.clone().map(|(it, _)| it).collect(),
            with_pods
                .filter(|(_, pod)| pod.node == node)
                .map(|(it, _)| it)
                .collect(),
        );
        let has_claim = self.objects[&member].claim.is_some();
        let mut until = self.clock.now;
        let what = match kind {
            Kind::Eviction if can_stop(self, &[member]) => {
                self.delete_pod(member);
                "pod evicted"
            }
            Kind::Crash if can_stop(self, &[member]) => {
                self.crash(member, 12);
                "server crashed"
            }
            Kind::NodeDown if can_stop(self, &neighbours) => {
                until = self.within(150) + 5 * SECOND;
                self.outages.insert(node.unwrap(), until);
                self.cut_power(&neighbours);
                "node down"
            }
            Kind::PowerCut if can_stop(self, &everyone) => {
                self.cut_power(&everyone);
                "power cut"
            }
            Kind::RuinedVolume if can_lose && has_claim => {
                self.crash(member, 3);
                self.ruin_volume(member)
            }
            Kind::EmptiedVolume if can_lose => {
                self.crash(member, 3);
                *self.objects_of(member).files_mut().unwrap() = Files::default();
                "volume emptied"
            }
            Kind::Unreachable => {
                until = self.within(40);
                self.faults.cut_off = Some((member, until));
                "member unreachable"
            }
            Kind::Partition
                if self.partition.is_none()
                    && !self.servers.iter().any(|it| self.is_ahead_of_a_rival(it)) =>
            {
                until = self.within(150) + 5 * SECOND;
                let nodes = self.choose_nodes(node.unwrap());
                self.partition(nodes, until);
                "partition"
            }
            Kind::Partition if can_stop(self, &[member]) => {
                self.crash(member, 3);
                "server crashed"
            }
            _ if at.is_some_and(|at| self.fail_over_by_hand(at)) => "unplanned failover",
            _ => return,
        };
        if !matches!(what, "pod evicted" | "member unreachable") {
            self.faults.last_abrupt = self.faults.last_abrupt.max(Some(until));
            self.doubt_open_slots();
        }
        self.faults.last = self.faults.last.max(Some(until));
        self.count(what);
        note!(self, "FAULT at {member}: {what}");
    }

    /// Open slots and the small side of a partition are where a fault does most harm.
    fn choose_victim(&mut self) -> Option<MemberId> {
        let open = self.servers.iter().filter(|it| it.table.has_open_slots());
        let shards: Vec<_> = open.map(|it| it.member.shard()).collect();
        let servers = self.servers.iter().map(|it| it.member);
        let mut victims: Vec<MemberId> = servers
            .filter(|it| shards.is_empty() || shards.contains(&it.shard()))
            .collect();
        if !self.sentinels.is_empty() && self.chance(0.4) {
            victims.extend(self.sentinels.iter().map(|it| it.member));
        }
        if victims.iter().any(|it| self.is_severed(*it)) && self.chance(0.7) {
            victims.retain(|it| self.is_severed(*it));
        }
        (!victims.is_empty()).then(|| self.pick(&victims))
    }

    /// One node, its zone, or it and any others.
    fn choose_nodes(&mut self, first: String) -> BTreeSet<String> {
        let pods = self.objects.values().filter_map(|it| it.pod.as_ref());
        let mut nodes: BTreeSet<String> = pods.filter_map(|pod| pod.node.clone()).collect();
        match self.rng.random_range(0..4) {
            0 => nodes.clear(),
            1 => nodes.retain(|node| zone_of(node) == zone_of(&first)),
            _ => nodes.retain(|_| self.chance(0.3)),
        }
        nodes.insert(first);
        nodes
    }

    /// Someone asks for this replica to lead. Sentinel has no command that does so without loss.
    fn fail_over_by_hand(&mut self, at: usize) -> bool {
        self.mode == Mode::Cluster
            && self.servers[at].rewrite.is_none()
            && self.fail_over(at, Promotion::Coordinated).is_ok()
    }

    /// Whether Redis itself could replace this server by one that lacks its writes.
    fn is_ahead_of_a_rival(&self, server: &Server) -> bool {
        self.servers.iter().any(|rival| {
            rival.member.shard() == server.member.shard()
                && rival.is_electable()
                && rival.keys.latest_round() < server.keys.latest_round()
        })
    }

    /// Whether a member that is here to stay has all of this one's keys, and leads it or follows it.
    fn has_stand_in(&self, server: &Server, struck: &[MemberId]) -> bool {
        self.servers.iter().any(|other| {
            let objects = &self.objects[&other.member];
            let stays = objects.template.is_some()
                && objects
                    .pod
                    .as_ref()
                    .is_some_and(|pod| pod.deleted_at.is_none())
                && objects
                    .claim
                    .as_ref()
                    .is_none_or(|(claim, _)| !claim.deleting);
            let is_paired = other.is_fed_by(server.process) && server.is_primary()
                || server.is_fed_by(other.process) && other.is_primary();
            stays && is_paired && other.rewrite.is_none() && !struck.contains(&other.member)
        })
    }

    fn crash(&mut self, member: MemberId, seconds: u64) {
        self.stop_server(member);
        self.pod(member).due = self.within(seconds);
    }

    fn cut_power(&mut self, members: &[MemberId]) {
        for member in members {
            self.crash(*member, 10);
            self.release_address(*member);
        }
    }

    fn ruin_volume(&mut self, member: MemberId) -> &'static str {
        let is_lost = self.chance(0.5);
        let (claim, files) = self.objects_of(member).claim.as_mut().unwrap();
        if is_lost {
            (claim.lost, *files) = (true, Files::default());
            "claim lost"
        } else {
            files.is_corrupt = true;
            "volume corrupted"
        }
    }
}
