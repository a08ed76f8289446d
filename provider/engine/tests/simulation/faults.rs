//! What goes wrong, and when. No fault by itself takes the last copy of a key.

use rand::RngExt;
use rediskube_model::layout::MemberId;
use rediskube_model::step::Promotion;

use crate::driver::{Halt, refused};
use crate::kubernetes::Files;
use crate::server::Server;
use crate::world::{SECOND, Time, World};

#[derive(Default)]
pub struct Faults {
    /// The chance of a fault at each opportunity.
    pub rate: f64,
    pub left: u32,
    /// When the last fault that touched the cluster ended, or will.
    pub last: Option<Time>,
    /// Until when the provider cannot reach a member that its peers and clients can.
    cut_off: Option<(MemberId, Time)>,
    /// The processes that were running at the last look.
    pub seen: Vec<(MemberId, u32)>,
}

impl World {
    pub fn is_cut_off(&self, member: MemberId) -> bool {
        let cut_off = self.faults.cut_off;
        cut_off.is_some_and(|(it, until)| it == member && self.clock.now < until)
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
        if self.chance(if is_delicate { 0.03 } else { 0.005 }) && !self.acknowledged.is_empty() {
            self.write_round();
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
        self.faults.seen = self
            .servers
            .iter()
            .map(|it| (it.member, it.process))
            .collect();
        Ok(())
    }

    pub fn disturb(&mut self, may_destroy: bool) {
        if self.servers.is_empty() {
            return;
        }
        let open = self.servers.iter().filter(|it| it.table.has_open_slots());
        let shards: Vec<_> = open.map(|it| it.member.shard()).collect();
        let is_exposed =
            |at: &usize| shards.is_empty() || shards.contains(&self.servers[*at].member.shard());
        let exposed: Vec<usize> = (0..self.servers.len()).filter(is_exposed).collect();
        let at = self.pick(&exposed);
        let member = self.servers[at].member;
        let node = self.pod(member).node.clone();
        let can_lose = may_destroy && self.has_stand_in(&self.servers[at], &[member]);
        let can_stop = |world: &Self, members: &[MemberId]| {
            let mut stopped = world
                .servers
                .iter()
                .filter(|it| members.contains(&it.member));
            stopped.all(|it| {
                it.appends() && it.rewrite.is_none()
                    || may_destroy && world.has_stand_in(it, members)
            })
        };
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
        let what = match self.rng.random_range(0..12) {
            0 | 1 if can_stop(self, &[member]) => {
                self.delete_pod(member);
                "pod evicted"
            }
            2 | 3 if can_stop(self, &[member]) => {
                self.crash(member, 12);
                "server crashed"
            }
            4 if can_stop(self, &neighbours) => {
                until = self.within(150) + 5 * SECOND;
                self.outages.insert(node.unwrap(), until);
                self.cut_power(&neighbours);
                "node down"
            }
            5 if can_stop(self, &everyone) => {
                self.cut_power(&everyone);
                "power cut"
            }
            6 | 9 if can_lose && has_claim => {
                self.crash(member, 3);
                self.ruin_volume(member)
            }
            7 if can_lose => {
                self.crash(member, 3);
                *self.objects_of(member).files_mut().unwrap() = Files::default();
                "volume emptied"
            }
            8 => {
                until = self.within(40);
                self.faults.cut_off = Some((member, until));
                "member unreachable"
            }
            _ if self.servers[at].rewrite.is_none()
                && self.fail_over(at, Promotion::Coordinated).is_ok() =>
            {
                "unplanned failover"
            }
            _ => return,
        };
        self.faults.last = self.faults.last.max(Some(until));
        self.count(what);
        note!(self, "FAULT at {member}: {what}");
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
            let is_paired = other.is_fed_by(server.process) && server.table.is_primary()
                || server.is_fed_by(other.process) && other.table.is_primary();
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
