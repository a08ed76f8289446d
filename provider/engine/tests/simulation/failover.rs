//! `CLUSTER FAILOVER`, and the elections that replicas hold by themselves.

use rediskube_model::step::Promotion;

use crate::server::{Link, NODE_TIMEOUT, Server};
use crate::world::{SECOND, Time, World};

/// How long after its link broke a replica may still stand by itself.
const VALIDITY: Time = 10 * NODE_TIMEOUT + 10 * SECOND;

impl World {
    pub fn hold_elections(&mut self) {
        for at in 0..self.servers.len() {
            let server = &self.servers[at];
            let is_orphan = server.table.primary().is_some_and(|primary| {
                primary.is_failing && primary.address.is_some() && !primary.slots.is_empty()
            });
            let broke_at = server.replication.broke_at;
            let is_valid = broke_at.is_some_and(|time| self.clock.now <= time + VALIDITY);
            if !is_orphan || !is_valid || server.held_back_since.is_some() {
                continue;
            }
            self.clock.has_reached(self.clock.now + SECOND);
            let is_ahead = |other: &Server| {
                other.table.follows == server.table.follows
                    && other.is_beside(server)
                    && other.replication.offset > server.replication.offset
            };
            if !self.servers.iter().any(is_ahead) && self.chance(0.5) && self.wins_vote(at, false) {
                self.count("automatic failover");
                self.doubt_open_slots();
                self.take_over(at, "is elected");
            }
        }
    }

    pub fn fail_over(&mut self, at: usize, how: Promotion) -> Result<(), &'static str> {
        let heir = &self.servers[at];
        let primary = heir.table.primary().ok_or("it has no primary")?;
        if how == Promotion::Coordinated {
            let old = heir.table.follows.and_then(|id| self.server_with_id(id));
            let is_fed = old.is_some_and(|old| heir.is_fed_by(self.servers[old].process));
            if primary.is_failing || !is_fed {
                return Err("its primary is down, or it has not caught up");
            }
        }
        if how != Promotion::Unilateral && (primary.slots.is_empty() || !self.wins_vote(at, true)) {
            return Err("it did not get the votes in time");
        }
        if how != Promotion::Coordinated {
            self.doubt_open_slots();
        }
        self.take_over(at, "takes over");
        Ok(())
    }

    fn wins_vote(&mut self, at: usize, is_manual: bool) -> bool {
        let (heir, now) = (&self.servers[at], self.clock.now);
        let (old, claim) = (heir.table.follows.unwrap(), heir.table.primary().unwrap());
        let agrees = |voter: &Server| {
            let table = &voter.table;
            let is_free = table.id == old
                || table.peers.get(&old).is_some_and(|primary| {
                    (is_manual || primary.is_failing) && primary.vote_rests_until <= now
                });
            let owners = table.owners().map(|(_, peer)| (peer.epoch, &peer.slots));
            let is_outdated = owners
                .chain([(table.epoch, &table.slots)])
                .any(|(epoch, slots)| epoch > claim.epoch && slots.overlaps(&claim.slots));
            let known = table.peers.get(&heir.table.id);
            heir.reaches(voter)
                && known.is_some_and(|known| known.follows == Some(old))
                && is_free
                && !is_outdated
        };
        let voters: Vec<usize> = (0..self.servers.len())
            .filter(|it| !self.servers[*it].table.slots.is_empty() && agrees(&self.servers[*it]))
            .collect();
        let has_won = voters.len() > heir.table.owners().count() / 2;
        for voter in voters {
            let table = &mut self.servers[voter].table;
            let seen = table.current_epoch;
            if let Some(primary) = table.peers.get_mut(&old) {
                primary.vote_rests_until = now + 2 * NODE_TIMEOUT;
            }
            let own = &mut self.servers[at].table.current_epoch;
            *own = seen.max(*own);
        }
        has_won
    }

    /// A replica has no marks of open slots, so they are gone with the old primary.
    fn take_over(&mut self, at: usize, how: &str) {
        let old = self.servers[at]
            .table
            .follows
            .and_then(|id| self.server_with_id(id));
        if old.is_some_and(|old| self.servers[old].table.has_open_slots()) {
            self.count("failover with open slots");
        }
        let server = &mut self.servers[at];
        let table = &mut server.table;
        let slots = table.primary().map(|peer| peer.slots.clone());
        table.assign(&slots.unwrap_or_default(), table.id);
        table.follows = None;
        table.take_new_epoch();
        server.replication.link = Link::Down;
        let member = server.member;
        note!(self, "  {member} {how}: {}", self.servers[at]);
        self.broadcast(at);
    }
}
