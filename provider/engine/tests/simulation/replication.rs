//! Writes, and how they reach replicas. A replica whose link is up has every write at once.

use rediskube_model::slots::Slots;

use crate::keys::Keys;
use crate::server::{Link, Server};
use crate::world::{SECOND, World};

const MAX_ROUNDS: usize = 8;

impl World {
    pub fn replicate(&mut self) {
        let now = self.clock.now;
        for at in 0..self.servers.len() {
            let server = &mut self.servers[at];
            let is_written = |(until, _): &mut (_, _)| self.clock.has_reached(*until);
            if server.rewrite.take_if(is_written).is_some() {
                self.has_dropped_keys = true;
                self.clock.stir();
            }
            if server.table.is_primary() {
                continue;
            }
            let known = server.table.primary().and_then(|peer| peer.address);
            server.replication.source = known.or(server.replication.source);
            let before = server.replication.link;
            let source = self.source_of(at).map(|it| (it, self.servers[it].process));
            match (before, source) {
                (Link::Down, Some((source, _))) => self.connect(at, source),
                (Link::Syncing { from, until }, Some((source, process))) if from == process => {
                    if self.clock.has_reached(until) {
                        self.load_copy(at, source);
                    }
                }
                (Link::Up { from, .. }, Some((_, process))) if from == process => {}
                _ => self.servers[at].break_link(now),
            }
            if self.servers[at].replication.link != before {
                self.clock.stir();
            }
        }
    }

    /// Whoever has the address feeds the replica, if it has the shard's replication user.
    fn source_of(&self, at: usize) -> Option<usize> {
        let replica = &self.servers[at];
        self.server_at(replica.replication.source?).filter(|found| {
            let source = &self.servers[*found];
            *found != at
                && source.member.shard() == replica.member.shard()
                && source.feeds_replicas
                && (source.table.is_primary() || source.is_linked())
        })
    }

    fn connect(&mut self, at: usize, source: usize) {
        let (fits_backlog, until) = (self.chance(0.9), self.within(4));
        let [replica, source] = self.servers.get_disjoint_mut([at, source]).unwrap();
        let position = |server: &Server| (server.replication.history, server.replication.offset);
        let (from, since) = (source.process, self.clock.now);
        let can_go_on = position(replica) == position(source)
            && replica.keys.includes(&source.keys)
            && source.keys.includes(&replica.keys);
        replica.replication.link = if fits_backlog && can_go_on {
            Link::Up { from, since }
        } else {
            Link::Syncing { from, until }
        };
    }

    fn load_copy(&mut self, at: usize, source: usize) {
        let (now, written) = (self.clock.now, self.within(3));
        let [replica, source] = self.servers.get_disjoint_mut([at, source]).unwrap();
        let (member, from, process) = (replica.member, source.member, replica.process);
        let dropped = std::mem::take(&mut replica.keys);
        let on_disk = replica.rewrite.take().map_or(dropped, |(_, old)| old);
        self.has_dropped_keys = true;
        if replica.version.can_read(source.version) {
            replica.keys = source.keys.clone();
            replica.replication.history = source.replication.history;
            replica.replication.offset = source.replication.offset;
            replica.replication.link = Link::Up {
                from: source.process,
                since: now,
            };
            replica.rewrite = Some((written, on_disk));
            note!(self, "  {member} has copied {from}");
        } else {
            (replica.replication.history, replica.replication.offset) = (process, 0);
            replica.replication.link = Link::Down;
            replica.rewrite = Some((now + SECOND, on_disk));
            self.count("unreadable copy");
            note!(
                self,
                "  {member} drops its keys, and cannot read those of {from}"
            );
        }
        for chained in self.servers.iter_mut().filter(|it| it.is_fed_by(process)) {
            chained.break_link(now);
        }
    }

    fn write_through(&mut self, at: usize, edit: &impl Fn(&mut Keys)) {
        let server = &mut self.servers[at];
        edit(&mut server.keys);
        server.replication.offset += 1;
        let process = server.process;
        for replica in 0..self.servers.len() {
            if self.servers[replica].is_fed_by(process) {
                self.write_through(replica, edit);
            }
        }
    }

    pub fn add_keys(&mut self, at: usize, keys: &Keys) {
        self.write_through(at, &|held| held.add(keys));
    }

    pub fn delete_keys(&mut self, at: usize, keys: &Keys) {
        self.write_through(at, &|held| *held = held.without(keys));
        self.has_dropped_keys = true;
    }

    /// A client writes one new key to every slot that takes it.
    pub fn write_round(&mut self) {
        let round = self.acknowledged.rounds();
        if round >= MAX_ROUNDS {
            return;
        }
        for at in 0..self.servers.len() {
            let table = self.servers[at].table.clone();
            let mut direct = table.slots.clone();
            if direct.is_empty() || !self.acknowledges(at) {
                continue;
            }
            for (target, open) in &table.migrating {
                direct = direct.without(open);
                let target = self.server_with_id(*target);
                if let Some(target) = target.filter(|target| self.acknowledges(*target)) {
                    let importing: Slots = self.servers[target].table.importing.values().sum();
                    let asked = importing.intersection(open).intersection(&table.slots);
                    self.acknowledge(target, &Keys::written(round, asked));
                }
            }
            self.acknowledge(at, &Keys::written(round, direct));
        }
        note!(
            self,
            "  a client has {} keys by now",
            self.acknowledged.count()
        );
    }

    fn acknowledge(&mut self, at: usize, keys: &Keys) {
        self.add_keys(at, keys);
        self.acknowledged.add(keys);
    }

    /// Leaves out the writes that Redis itself does not promise to keep: those to a primary that
    /// has been replaced and does not know it, and those that an electable replica would miss.
    fn acknowledges(&self, at: usize) -> bool {
        let primary = &self.servers[at];
        let table = &primary.table;
        let saved = self
            .objects
            .values()
            .filter_map(|it| it.files()?.table.as_ref());
        let mut tables = self.servers.iter().map(|it| &it.table).chain(saved);
        let is_replaced = tables.any(|other| {
            other.epoch > table.epoch && !other.slots.intersection(&table.slots).is_empty()
        });
        let is_left_behind = |replica: &Server| {
            replica.member.shard() == primary.member.shard()
                && !replica.table.is_primary()
                && replica.has_synced()
                && !replica.is_fed_by(primary.process)
        };
        table.is_primary()
            && table.is_ok()
            && !is_replaced
            && !self.servers.iter().any(is_left_behind)
    }
}
