//! Partitions. One cuts some nodes' pods off from all other pods; the provider still reaches both sides.

use std::collections::BTreeSet;

use rediskube_model::layout::MemberId;

use crate::world::{Time, World};

pub struct Partition {
    nodes: BTreeSet<String>,
    until: Time,
}

impl World {
    pub fn partition(&mut self, nodes: BTreeSet<String>, until: Time) {
        note!(self, "  cut off: {nodes:?}");
        self.partition = Some(Partition { nodes, until });
        self.take_sides();
    }

    pub fn heal_when_due(&mut self) {
        let is_over = |it: &mut Partition| self.clock.has_reached(it.until);
        if self.partition.take_if(is_over).is_some() {
            note!(self, "  the partition has healed");
            self.take_sides();
        }
    }

    pub fn is_severed(&self, member: MemberId) -> bool {
        self.partition.as_ref().is_some_and(|partition| {
            let pod = self.objects.get(&member).and_then(|it| it.pod.as_ref());
            let node = pod.and_then(|pod| pod.node.as_ref());
            node.is_some_and(|node| partition.nodes.contains(node))
        })
    }

    /// The running server of `member`, if the pod of `asker` can reach it.
    pub fn reach(&self, asker: MemberId, member: MemberId) -> Option<usize> {
        let side = self.is_severed(asker);
        (self.server_of(member)).filter(|at| self.servers[*at].is_severed == side)
    }

    /// The server that answers when the one at `caller` calls this address.
    pub fn call(&self, caller: usize, address: u32) -> Option<usize> {
        let caller = &self.servers[caller];
        let mut found = self.directory.at_address(address).iter().copied();
        found.find(|at| self.servers[*at].is_beside(caller))
    }

    fn take_sides(&mut self) {
        for at in 0..self.servers.len() {
            self.servers[at].is_severed = self.is_severed(self.servers[at].member);
        }
        for from in 0..self.servers.len() {
            let (process, side) = (self.servers[from].process, self.servers[from].is_severed);
            for replica in &mut self.servers {
                if replica.is_fed_by(process) && replica.is_severed != side {
                    replica.break_link(self.clock.now);
                }
            }
        }
        self.clock.stir();
    }
}
