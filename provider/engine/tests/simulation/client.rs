//! A client that appends to keys, overwrites and deletes them, and reads each one before it writes.

use rediskube_model::slots::Slots;

use crate::keys::{Keys, LAST_ROUND, LIST, NAMES, Name, Round, Value, Write};
use crate::server::Server;
use crate::world::World;

#[derive(Default)]
pub struct Client {
    pub round: Round,
    /// What a read must return.
    pub acknowledged: Keys,
    /// The slots that were open at a crash. Their keys may be on both sides, with two values.
    pub in_doubt: Slots,
    /// Values that such a key has hidden. They must be kept, under any name.
    pub hidden: Keys,
}

impl Client {
    /// Judges what one server returns for a key in each of `slots`.
    pub fn read(&mut self, name: Name, slots: &Slots, held: &Keys) -> Result<(), String> {
        let found = held.named(name).within(slots);
        let due = self.acknowledged.named(name).within(slots);
        if found == due {
            return Ok(());
        }
        let (missing, unexpected) = (due.without(&found), found.without(&due));
        let wrong = missing.slots().union(&unexpected.slots());
        if let Some(slot) = wrong.without(&self.in_doubt).iter().next() {
            let value = |keys: &Keys| {
                let mut entries = keys.entries();
                let entry = entries.find(|(.., slots)| slots.contains(slot));
                entry.map_or(Value::default(), |(_, value, _)| value)
            };
            let (due, found) = (value(&due).rounds(), value(&found).rounds());
            let what = anomaly(&due, &found);
            return Err(format!(
                "{what}: {name} of slot {slot} reads {found:?}, and should be {due:?}"
            ));
        }
        // A hidden value that is back under its own name is the client's to overwrite.
        self.hidden = self.hidden.without(&unexpected);
        self.hidden.add(&missing);
        self.acknowledged = self.acknowledged.without(&missing);
        self.acknowledged.add(&unexpected);
        Ok(())
    }

    pub fn read_all(&mut self, slots: &Slots, held: &Keys) -> Result<(), String> {
        (NAMES.into_iter()).try_for_each(|name| self.read(name, slots, held))
    }
}

fn anomaly(due: &[Round], found: &[Round]) -> &'static str {
    let is_repeated = |(at, round): (usize, &Round)| found[..at].contains(round);
    if found.iter().enumerate().any(is_repeated) {
        "a write was repeated"
    } else if found.iter().any(|round| !due.contains(round)) {
        "an old value is back"
    } else {
        "a write was lost"
    }
}

impl World {
    /// Nothing is written before the cluster has been created.
    pub fn write_more(&mut self) {
        if self.client.round > 0 {
            self.write_round();
        }
    }

    /// Writes to each key of every slot that takes it.
    pub fn write_round(&mut self) {
        if self.client.round == LAST_ROUND {
            return;
        }
        let (willing, doomed): (Vec<usize>, Vec<usize>) = (0..self.servers.len())
            .filter(|at| self.takes_writes(&self.servers[*at]))
            .partition(|at| self.promises_to_keep(&self.servers[*at]));
        // Other clients write there all the same, so the highest offset proves nothing.
        for at in doomed {
            if self.is_replaced(&self.servers[at]) {
                self.write_through(at, &|_| {});
            }
        }
        if willing.is_empty() {
            return;
        }
        self.client.round += 1;
        let round = self.client.round;
        let writes = [Write::Append(round), Write::Overwrite(round), Write::Delete];
        for name in NAMES {
            let write = self.pick(&writes[..if name == LIST { 1 } else { 3 }]);
            let routes = willing.iter().flat_map(|at| self.route(*at, name));
            for (at, slots) in routes.collect::<Vec<_>>() {
                if willing.contains(&at) && !slots.is_empty() {
                    self.read_and_write(at, name, &slots, write);
                }
            }
        }
        self.has_dropped_keys = true;
        note!(self, "  a client has written round {round}");
    }

    fn read_and_write(&mut self, at: usize, name: Name, slots: &Slots, write: Write) {
        let server = &self.servers[at];
        if let Err(why) = self.client.read(name, slots, &server.keys) {
            self.violate(format!("on {}, {why}", server.member));
        }
        self.write_through(at, &|keys| keys.write(name, slots, write));
        self.client.acknowledged.write(name, slots, write);
    }

    /// Where requests to this primary end up. In an open slot it sends on those for a key that it lacks.
    fn route(&self, at: usize, name: Name) -> Vec<(usize, Slots)> {
        let server = &self.servers[at];
        let mut direct = server.slots();
        let mut routes = Vec::new();
        for (target, open) in &server.table.migrating {
            let absent = open.without(&server.keys.slots_with(name));
            let absent = absent.intersection(&direct);
            direct = direct.without(&absent);
            if let Some(target) = self.server_with_id(*target) {
                let importing: Slots = self.servers[target].table.importing.values().sum();
                routes.push((target, importing.intersection(&absent)));
            }
        }
        routes.push((at, direct));
        routes
    }

    fn takes_writes(&self, server: &Server) -> bool {
        server.is_primary()
            && match &server.standing {
                Some(standing) => !standing.is_paused(self.clock.now),
                None => server.table.is_ok(),
            }
    }

    /// Leaves out the writes that Redis itself does not promise to keep: those that an electable
    /// member would miss, and those to a primary that a fault has replaced. Where a planned change
    /// has replaced it, they count.
    fn promises_to_keep(&self, primary: &Server) -> bool {
        let is_left_behind = |other: &Server| {
            other.member.shard() == primary.member.shard()
                && other.process != primary.process
                && other.is_electable()
                && !other.is_fed_by(primary.process)
                && (other.is_beside(primary)
                    || other.follows(primary)
                    || self.has_most_sentinels_near(other.member))
        };
        if self.is_replaced(primary) {
            self.is_calm()
        } else {
            !self.servers.iter().any(is_left_behind)
        }
    }

    fn is_replaced(&self, primary: &Server) -> bool {
        if primary.standing.is_some() {
            return self.last_promoted != Some(primary.process);
        }
        let table = &primary.table;
        let saved = (self.objects.values()).filter_map(|it| it.files()?.table.as_ref());
        let mut tables = self.servers.iter().map(|it| &it.table).chain(saved);
        tables.any(|other| other.epoch > table.epoch && other.slots.overlaps(&table.slots))
    }
}

#[test]
fn a_read_tells_lost_repeated_and_resurrected_values() {
    use Write::{Append, Delete, Overwrite};
    let verdict = |acknowledged: &[Write], applied: &[Write]| {
        let after = |writes: &[Write]| {
            let mut keys = Keys::default();
            for write in writes {
                keys.write(LIST, &Slots::all(), *write);
            }
            keys
        };
        let mut client = Client {
            acknowledged: after(acknowledged),
            ..Client::default()
        };
        let why = client.read_all(&Slots::all(), &after(applied)).err();
        why.map(|why| why.split(':').next().unwrap().to_owned())
    };
    let (one, both) = ([Append(1)], [Append(1), Append(2)]);
    assert_eq!(verdict(&both, &both), None);
    for (acknowledged, applied, expected) in [
        (&both[..], &one[..], "a write was lost"),
        (&both, &[Append(2)], "a write was lost"),
        (&one, &[], "a write was lost"),
        (&one, &[Append(1), Append(1)], "a write was repeated"),
        (&[Append(1), Delete], &one, "an old value is back"),
        (&[Append(1), Overwrite(2)], &one, "an old value is back"),
    ] {
        assert_eq!(verdict(acknowledged, applied).as_deref(), Some(expected));
    }
}
