//! Moves of slots, stage by stage as the runtime makes them, with the servers' refusals.

use rediskube_model::slots::Slots;

use crate::driver::{Halt, refused};
use crate::keys::Keys;
use crate::server::Id;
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

    pub fn move_in_batch(&mut self, source: u32, target: u32, slots: &Slots) -> Result<(), Halt> {
        let id = |process| Ok::<_, Halt>(self.servers[self.connected(process)?].table.id);
        let (source_id, target_id) = (id(source)?, id(target)?);
        let at = self.slot_setter(target, source_id)?;
        let table = &mut self.servers[at].table;
        if !table.slots.intersection(slots).is_empty() {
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

        self.migrate(source, target, |keys| keys.oldest().within(slots))?;
        self.migrate(source, target, |keys| keys.within(slots))?;

        let at = self.slot_setter(target, target_id)?;
        self.take_slots(at, slots);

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
        Ok(())
    }

    fn migrate(
        &mut self,
        source: u32,
        target: u32,
        choose: impl Fn(&Keys) -> Keys,
    ) -> Result<(), Halt> {
        self.interlude()?;
        let from = self.connected(source)?;
        let keys = choose(&self.servers[from].keys);
        if keys.is_empty() {
            return Ok(());
        }
        let to = self.connected(target)?;
        let (source, target) = (&self.servers[from], &self.servers[to]);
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
        self.add_keys(to, &keys);
        self.delete_keys(from, &keys);
        Ok(())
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
