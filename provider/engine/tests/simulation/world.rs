//! Everything that is simulated, and the passing of time.

use std::cell::Cell;
use std::collections::BTreeMap;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rediskube_model::layout::{MemberId, Role};
use rediskube_model::record::Record;

use crate::faults::Faults;
use crate::keys::Keys;
use crate::kubernetes::Objects;
use crate::server::{Id, Server};

/// Milliseconds.
pub type Time = u64;
pub const SECOND: Time = 1000;

/// Seconds in which nothing can happen are skipped, so whatever waits must ask through `has_reached`.
#[derive(Default)]
pub struct Clock {
    pub now: Time,
    alarm: Cell<Time>,
    changes: Cell<u64>,
}

impl Clock {
    pub fn has_reached(&self, time: Time) -> bool {
        if time > self.now {
            self.alarm.set(self.alarm.get().min(time));
        }
        time <= self.now
    }

    /// Something has changed, and more may follow from it.
    pub fn stir(&self) {
        self.changes.set(self.changes.get() + 1);
        self.alarm.set(0);
    }
}

pub struct World {
    pub clock: Clock,
    pub rng: Xoshiro256PlusPlus,
    pub objects: BTreeMap<MemberId, Objects>,
    pub servers: Vec<Server>,
    /// Until when each node is down.
    pub outages: BTreeMap<String, Time>,
    pub free_addresses: Vec<u32>,
    /// The list of members that the pods' scripts read.
    pub roster: Vec<(MemberId, Role)>,
    pub has_logins: bool,
    pub record: Option<Record>,
    /// The pod revision and the config revision of that record.
    pub revisions: (String, String),
    pub is_applying: bool,
    pub acknowledged: Keys,
    /// Whether any copy of a key has gone since the last check.
    pub has_dropped_keys: bool,
    pub faults: Faults,
    pub violation: Option<String>,
    pub events: BTreeMap<&'static str, u64>,
    pub trace: Option<Vec<String>>,
    serial: u32,
}

impl World {
    pub fn new(seed: u64) -> Self {
        Self {
            clock: Clock::default(),
            rng: Xoshiro256PlusPlus::seed_from_u64(seed),
            objects: BTreeMap::new(),
            servers: Vec::new(),
            outages: BTreeMap::new(),
            free_addresses: Vec::new(),
            roster: Vec::new(),
            has_logins: false,
            record: None,
            revisions: Default::default(),
            is_applying: false,
            acknowledged: Keys::default(),
            has_dropped_keys: false,
            faults: Faults::default(),
            violation: None,
            events: BTreeMap::new(),
            trace: None,
            serial: 0,
        }
    }

    /// A number that nothing else has.
    pub fn fresh(&mut self) -> u32 {
        self.serial += 1;
        self.serial
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        self.rng.random_bool(probability)
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.random_range(0..choices.len())].clone()
    }

    /// A moment within the next `seconds`.
    pub fn within(&mut self, seconds: u64) -> Time {
        self.clock.now + self.rng.random_range(0..=seconds * SECOND)
    }

    pub fn count(&mut self, event: &'static str) {
        *self.events.entry(event).or_default() += 1;
    }

    pub fn violate(&mut self, why: String) {
        note!(self, "VIOLATION: {why}");
        self.violation.get_or_insert(why);
    }

    pub fn server_of(&self, member: MemberId) -> Option<usize> {
        self.servers.iter().position(|it| it.member == member)
    }

    pub fn server_with_id(&self, id: Id) -> Option<usize> {
        self.servers.iter().position(|it| it.table.id == id)
    }

    pub fn server_at(&self, address: u32) -> Option<usize> {
        self.servers.iter().position(|it| it.address == address)
    }

    pub fn pass(&mut self, time: Time) {
        let end = self.clock.now + time;
        for second in self.clock.now / SECOND + 1..=end / SECOND {
            self.clock.now = second * SECOND;
            if self.clock.alarm.get() <= self.clock.now {
                self.tick();
            }
        }
        self.clock.now = end;
    }

    /// Looking again at a world that has not changed would only cost time.
    pub fn pass_until_changed(&mut self, seconds: u64) {
        let before = self.clock.changes.get();
        for _ in 0..seconds {
            self.pass(SECOND);
            if self.clock.changes.get() != before {
                break;
            }
        }
    }

    fn tick(&mut self) {
        self.clock.alarm.set(Time::MAX);
        self.run_kubernetes();
        self.gossip();
        self.replicate();
        self.hold_elections();
        self.finish_atomic_moves();
        self.run_scripts();
        self.check_copies();
    }

    pub fn picture(&self) -> String {
        let line = |(member, objects): (&MemberId, &Objects)| {
            let server = self.server_of(*member).map(|at| &self.servers[at]);
            let server = server.map_or("no server".into(), Server::to_string);
            format!("{member}: {objects}; {server}")
        };
        let lines: Vec<String> = self.objects.iter().map(line).collect();
        lines.join("\n")
    }
}
