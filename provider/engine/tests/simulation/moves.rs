//! Moves of slots, stage by stage as the service makes them, with the servers' refusals.

use rediskube_model::slots::Slots;

use crate::driver::{Halt, refused};
use crate::keys::{Keys, LIST};
use crate::server::{Id, Server};
use crate::world::{SECOND, Time, World};

/// It goes on when whoever began it is gone.
pub struct AtomicMove {
    pub target: u32,
    slots: Slots,
    until: Time,
}

impl World {
    /// The server behind a connection, if it takes `SETSLOT` that names `other`.
    fn slot_setter(&mut self, process: u32, other: Id) -> Result<usize, Halt> {
        self.interlude()?;
        let at = self.connected(process)?;
        let table = &self.servers[at].table;
        let is_primary = table
            .peers
            .get(&other)
            .is_some_and(|peer| peer.follows.is_none());
        if !table.is_primary() || !(is_primary || other == table.id) {
            return Err(refused("SETSLOT is only for primaries that it knows"));
        }
        Ok(at)
    }

    /// A move and the handover of a stopping primary never overlap.
    pub fn hold(&mut self, ends: [u32; 2]) -> Result<(), Halt> {
        for process in ends {
            if self.servers[self.connected(process)?].is_stopping {
                return Err(refused("one of the two primaries is stopping"));
            }
        }
        self.movers = ends.into();
        Ok(())
    }

    /// `replicas` are those of the target that were in sync at the last look, and `rivals` the source's.
    pub fn move_in_batch(
        &mut self,
        source: u32,
        target: u32,
        [replicas, rivals]: [&[u32]; 2],
        slots: &Slots,
    ) -> Result<(), Halt> {
        let id = |process| Ok::<_, Halt>(self.servers[self.connected(process)?].table.id);
        let (source_id, target_id) = (id(source)?, id(target)?);
        let at = self.slot_setter(target, source_id)?;
        let table = &mut self.servers[at].table;
        if table.slots.overlaps(slots) {
            return Err(refused("I'm already the owner of hash slot"));
        }
        table.close(slots);
        let open = table.importing.entry(source_id).or_default();
        *open = open.union(slots);

        let at = self.slot_setter(source, target_id)?;
        let table = &mut self.servers[at].table;
        if !slots.without(&table.slots).is_empty() {
            return Err(refused("I'm not the owner of hash slot"));
        }
        table.close(slots);
        let open = table.migrating.entry(target_id).or_default();
        *open = open.union(slots);

        let has_moved_keys = self.migrate(source, target, |keys| keys.named(LIST).within(slots))?;
        let is_struck = self.strike_a_move([source, target]);
        // The step's time may run out here, with keys on both sides.
        if has_moved_keys && self.chance(if is_struck { 0.7 } else { 0.05 }) {
            self.count("batch left open");
            return Ok(());
        }
        self.migrate(source, target, |keys| keys.within(slots))?;

        for replica in replicas {
            if !self.servers[self.connected(*replica)?].is_fed_by(target) {
                self.pass(15 * SECOND);
                return Err(refused("a replica of the receiving shard is behind"));
            }
        }
        for end in [source, target] {
            if !self.servers[self.connected(end)?].table.is_ok() {
                return Err(refused("one of the two primaries has lost the others"));
            }
        }
        for rival in rivals {
            let at = self.connected(*rival)?;
            self.servers[at].held_back_since = Some(self.clock.now);
        }
        let at = self.slot_setter(target, target_id)?;
        self.take_slots(at, slots);
        self.check_moved(at, slots);

        let at = self.slot_setter(source, target_id)?;
        let server = &mut self.servers[at];
        if !server
            .keys
            .within(&server.table.slots.intersection(slots))
            .is_empty()
        {
            return Err(refused("I still hold keys for this hash slot"));
        }
        server.table.close(slots);
        server.table.assign(slots, target_id);
        self.count("batch moved");
        for rival in rivals {
            let at = self.connected(*rival)?;
            let known = self.servers[at].table.peers.get(&target_id);
            if !known.is_some_and(|target| slots.without(&target.slots).is_empty()) {
                self.pass(15 * SECOND);
                return Err(refused(
                    "a replica of the source has not heard who owns the slots",
                ));
            }
            self.servers[at].held_back_since = None;
        }
        Ok(())
    }

    /// Returns whether there were keys to move.
    fn migrate(
        &mut self,
        source: u32,
        target: u32,
        choose: impl Fn(&Keys) -> Keys,
    ) -> Result<bool, Halt> {
        self.interlude()?;
        let from = self.connected(source)?;
        let keys = choose(&self.servers[from].keys);
        if keys.is_empty() {
            return Ok(false);
        }
        let to = self.connected(target)?;
        let (source, target) = (&self.servers[from], &self.servers[to]);
        if !source.is_beside(target) {
            return Err(refused("IOERR error or timeout connecting to the client"));
        }
        let accepted: Slots = target
            .table
            .importing
            .values()
            .chain([&target.table.slots])
            .sum();
        if !source.table.is_primary() || !keys.slots().without(&accepted).is_empty() {
            return Err(refused("MOVED"));
        }
        if !source.table.is_ok() || !target.table.is_ok() {
            return Err(refused("CLUSTERDOWN"));
        }
        if !target.version.can_read(source.version) {
            return Err(refused("DUMP payload version or checksum are wrong"));
        }
        // What a step sends before it notices that the target's replica is cut off can be lost, as
        // the guide to resharding says.
        let is_left_behind =
            |it: &Server| it.follows(target) && it.is_electable() && !it.is_beside(target);
        if self.servers.iter().any(is_left_behind) {
            self.client.acknowledged = self.client.acknowledged.without(&keys);
            self.client.in_doubt = self.client.in_doubt.union(&keys.slots());
            self.count("keys sent past a replica");
        }
        self.set_aside(to, &keys);
        self.add_keys(to, &keys);
        self.delete_keys(from, &keys);
        Ok(true)
    }

    /// The source's copy of a key that is on both sides keeps the name.
    fn set_aside(&mut self, target: usize, arriving: &Keys) {
        let clashing = self.servers[target].keys.also_in(arriving);
        if !clashing.is_empty() {
            let renamed = clashing.renamed(Some(self.fresh()));
            self.add_keys(target, &renamed);
            self.delete_keys(target, &clashing);
            self.count("key set aside");
        }
    }

    /// After a crash the marks may be gone, and clients then create keys anew that have moved.
    pub fn doubt_open_slots(&mut self) {
        let saved = (self.objects.values()).filter_map(|it| it.files()?.table.as_ref());
        let tables = self.servers.iter().map(|it| &it.table).chain(saved);
        let marks = tables.flat_map(|it| it.importing.values().chain(it.migrating.values()));
        self.client.in_doubt = marks.chain([&self.client.in_doubt]).sum();
    }

    /// Once it hears of this, the source deletes whatever it still has in these slots.
    fn take_slots(&mut self, at: usize, slots: &Slots) {
        let table = &mut self.servers[at].table;
        table.close(slots);
        table.assign(slots, table.id);
        table.bump_epoch();
        self.broadcast(at);
    }

    pub fn move_atomically(&mut self, source: u32, target: u32, slots: &Slots) -> Result<(), Halt> {
        let (until, from, to) = (
            self.within(3),
            self.connected(source)?,
            self.connected(target)?,
        );
        let is_busy = |at: usize| self.is_moving(at) || self.servers[at].table.has_open_slots();
        if is_busy(from) || is_busy(to) || !self.can_move(from, to, slots) {
            return Err(refused("these slots cannot be imported now"));
        }
        let slots = slots.clone();
        self.servers[from].atomic_move = Some(AtomicMove {
            target,
            slots,
            until,
        });
        self.clock.stir();
        while self.servers[self.connected(source)?].atomic_move.is_some() {
            self.pass(SECOND);
            self.interlude()?;
        }
        Ok(())
    }

    pub fn is_moving(&self, at: usize) -> bool {
        let server = &self.servers[at];
        let mut moves = self.servers.iter().filter_map(|it| it.atomic_move.as_ref());
        server.atomic_move.is_some() || moves.any(|it| it.target == server.process)
    }

    fn can_move(&self, from: usize, to: usize, slots: &Slots) -> bool {
        let (source, target) = (&self.servers[from], &self.servers[to]);
        slots.without(&source.table.slots).is_empty()
            && target.table.is_primary()
            && source.is_beside(target)
            && target.version.can_read(source.version)
    }

    /// A failover or a restart at either end cancels the move, and the source keeps everything.
    pub fn finish_atomic_moves(&mut self) {
        for from in 0..self.servers.len() {
            let is_due = |it: &mut AtomicMove| self.clock.has_reached(it.until);
            let Some(AtomicMove { target, slots, .. }) =
                self.servers[from].atomic_move.take_if(is_due)
            else {
                continue;
            };
            self.clock.stir();
            let to = self.connected(target).ok();
            if let Some(to) = to.filter(|to| self.can_move(from, *to, &slots)) {
                let keys = self.servers[from].keys.within(&slots);
                self.add_keys(to, &keys);
                self.servers[to].table.current_epoch += 1;
                self.take_slots(to, &slots);
                self.count("atomic move");
            }
        }
    }
}
