//! How servers learn of each other, and who wins a slot that two of them claim.

use std::collections::BTreeSet;

use rediskube_model::slots::Slots;

use crate::server::{Id, NODE_TIMEOUT, Peer};
use crate::world::World;

/// The chance that news crosses one link within a second.
const PROMPTNESS: f64 = 0.7;

impl World {
    pub fn gossip(&mut self) {
        let tables = self.servers.iter().map(|it| &it.table);
        let mut ids = BTreeSet::<Id>::new();
        ids.extend(tables.flat_map(|it| it.peers.keys().chain([&it.id])));
        let ids = Vec::from_iter(ids);
        for at in 0..self.servers.len() {
            self.finish_handshakes(at);
            self.notice_silence(at);
            let missed = self.missed_by(at, &ids);
            for from in 0..self.servers.len() {
                if self.has_news(from, at, &missed) {
                    if self.chance(PROMPTNESS) {
                        self.tell(from, at, &missed);
                    } else {
                        self.clock.has_reached(self.clock.now + 1);
                    }
                }
            }
        }
    }

    /// A new primary, and a server that has taken a slot, tell everyone at once.
    pub fn broadcast(&mut self, from: usize) {
        let known = Vec::from_iter(self.servers[from].table.peers.keys().copied());
        for to in 0..self.servers.len() {
            if self.has_news(from, to, &[]) {
                self.tell(from, to, &self.missed_by(to, &known));
            }
        }
        self.clock.stir();
    }

    fn finish_handshakes(&mut self, at: usize) {
        for address in std::mem::take(&mut self.servers[at].handshakes) {
            self.clock.stir();
            let Some(other) = self.call(at, address).filter(|other| *other != at) else {
                continue;
            };
            for (one, two) in [(at, other), (other, at)] {
                let (id, address) = (self.servers[two].table.id, self.servers[two].address);
                self.servers[one].table.peers.entry(id).or_default().address = Some(address);
            }
        }
    }

    fn notice_silence(&mut self, at: usize) {
        let mut peers = std::mem::take(&mut self.servers[at].table.peers);
        for (id, peer) in &mut peers {
            let answer = peer.address.and_then(|address| self.call(at, address));
            let answer = answer.map(|other| self.servers[other].table.id);
            let before = (peer.address, peer.is_failing);
            if answer == Some(*id) {
                (peer.silent_since, peer.is_failing) = (None, false);
            } else if answer.is_some() {
                peer.address = None;
            } else if peer.address.is_some() {
                let since = *peer.silent_since.get_or_insert(self.clock.now);
                peer.is_failing |= self.clock.has_reached(since + NODE_TIMEOUT);
            }
            if before != (peer.address, peer.is_failing) {
                self.clock.stir();
            }
        }
        self.servers[at].table.peers = peers;
    }

    /// Those of the sorted `ids` of which a rumour would be of use to this server.
    fn missed_by(&self, at: usize, ids: &[Id]) -> Vec<Id> {
        let table = &self.servers[at].table;
        let healthy = table.peers.iter().filter(|(_, it)| !it.is_failing);
        let mut healthy = healthy.map(|(id, _)| *id).peekable();
        let is_missed = |id: &Id| {
            while healthy.next_if(|it| it < id).is_some() {}
            *id != table.id && healthy.peek() != Some(id)
        };
        ids.iter().copied().filter(is_missed).collect()
    }

    fn has_news(&self, from: usize, to: usize, missed: &[Id]) -> bool {
        let (sender, hearer) = (&self.servers[from], &self.servers[to]);
        let (said, table) = (&sender.table, &hearer.table);
        let Some(peer) = table
            .peers
            .get(&said.id)
            .filter(|_| sender.is_beside(hearer))
        else {
            return false;
        };
        if peer.address != Some(sender.address) {
            return sender.reaches(hearer);
        }
        peer.follows != said.follows
            || said.current_epoch > table.current_epoch
            || said.is_primary()
                && (peer.epoch < said.epoch
                    || peer.slots != said.slots
                    || table.is_primary() && table.epoch == said.epoch)
            || self.rumours(from, to, missed).next().is_some()
    }

    /// The servers that the hearer does not know, or has lost and the sender has not.
    fn rumours(
        &self,
        from: usize,
        to: usize,
        missed: &[Id],
    ) -> impl Iterator<Item = (Id, Option<u32>)> {
        let hearer = &self.servers[to];
        let is_new = move |id: &Id, told: &Peer| match hearer.table.peers.get(id) {
            Some(known) => {
                known.is_failing && told.silent_since.is_none() && known.address != told.address
            }
            None => {
                let ban = hearer.bans.get(id);
                *id != hearer.table.id && ban.is_none_or(|until| self.clock.has_reached(*until))
            }
        };
        let peers = &self.servers[from].table.peers;
        let told = missed.iter().filter_map(|id| peers.get_key_value(id));
        told.filter(move |(id, told)| told.address.is_some() && is_new(id, told))
            .map(|(id, told)| (*id, told.address))
    }

    fn tell(&mut self, from: usize, to: usize, missed: &[Id]) {
        let rumours: Vec<_> = self.rumours(from, to, missed).collect();
        let [sender, hearer] = self.servers.get_disjoint_mut([from, to]).unwrap();
        let (said, table) = (&sender.table, &mut hearer.table);
        let mut is_changed = !rumours.is_empty();
        for (id, address) in rumours {
            table.peers.entry(id).or_default().address = address;
        }
        table.current_epoch = table.current_epoch.max(said.current_epoch);
        let collides = said.is_primary() && table.is_primary() && table.epoch == said.epoch;
        if collides && table.id < said.id {
            table.take_new_epoch();
            is_changed = true;
        }
        let peer = table.peers.get_mut(&said.id).unwrap();
        is_changed |= (peer.address, peer.follows) != (Some(sender.address), said.follows);
        // Only the primary's own word, and no rumour, sends a replica to its new address.
        if peer.address != Some(sender.address) && table.follows == Some(said.id) {
            hearer.replication.source = Some(sender.address);
        }
        (peer.address, peer.follows) = (Some(sender.address), said.follows);
        if is_changed {
            self.clock.stir();
        }
        let Some(grandparent) = said.follows else {
            let (id, epoch, slots) = (said.id, said.epoch, said.slots.clone());
            self.weigh_claim(to, id, epoch, &slots);
            return self.correct(to, from);
        };
        peer.slots = Slots::default();
        let is_chained = table.follows == Some(said.id) && table.peers.contains_key(&grandparent);
        if is_chained && hearer.version.major >= 7 {
            hearer.start_following(grandparent, self.clock.now);
        }
    }

    /// Tells a primary of the owners that have a newer claim to its slots.
    fn correct(&mut self, knower: usize, stale: usize) {
        let table = &self.servers[stale].table;
        let newer: Vec<_> = (self.servers[knower].table.owners())
            .filter(|(_, peer)| peer.epoch > table.epoch && peer.slots.overlaps(&table.slots))
            .filter(|(id, _)| table.peers.contains_key(id))
            .map(|(id, peer)| (*id, peer.epoch, peer.slots.without(&peer.disowned)))
            .filter(|(_, _, slots)| slots.overlaps(&table.slots))
            .collect();
        for (id, epoch, slots) in newer {
            self.weigh_claim(stale, id, epoch, &slots);
        }
    }

    fn weigh_claim(&mut self, at: usize, claimant: Id, epoch: u64, claimed: &Slots) {
        let server = &mut self.servers[at];
        let table = &mut server.table;
        let peer = table.peers.get_mut(&claimant).unwrap();
        (peer.follows, peer.epoch) = (None, peer.epoch.max(epoch));
        if peer.slots == *claimed {
            peer.disowned = Slots::default();
            return;
        }
        peer.disowned = peer.slots.without(claimed);
        let mut won = claimed.without(&peer.slots);
        won = won.without(&table.importing.values().sum());
        for (_, owner) in table.owners().filter(|(_, owner)| owner.epoch >= epoch) {
            if owner.slots.overlaps(&won) {
                won = won.without(&owner.slots.without(&owner.disowned));
            }
        }
        if table.epoch >= epoch {
            won = won.without(&table.slots);
        }
        if won.is_empty() {
            return;
        }
        let ours = table.primary().map_or(&table.slots, |peer| &peer.slots);
        let lost = ours.intersection(&won);
        // With replica migration off, only what looks like a failover makes a server follow.
        let is_succeeded = lost == *ours && lost == *claimed;
        table.assign(&won, claimant);
        self.clock.stir();
        let member = server.member;
        if is_succeeded {
            server.start_following(claimant, self.clock.now);
            note!(
                self,
                "  {member} follows #{claimant}, which has its shard's slots"
            );
        } else if table.is_primary() && !lost.is_empty() {
            let doomed = server.keys.within(&lost);
            if !doomed.is_empty() {
                note!(
                    self,
                    "  {member} deletes its keys in {lost}, lost to #{claimant}"
                );
                self.delete_keys(at, &doomed);
            }
        }
    }
}
