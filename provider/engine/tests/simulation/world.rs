//! Everything that is simulated, and the passing of time.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rediskube_model::cluster::Mode;
use rediskube_model::config::Config;
use rediskube_model::layout::{MemberId, Role};
use rediskube_model::record::Record;
use rediskube_model::slots::Slots;

use crate::changes::mode_of;
use crate::client::Client;
use crate::directory::Directory;
use crate::faults::Faults;
use crate::kubernetes::Objects;
use crate::network::Partition;
use crate::replicated::Sentinel;
use crate::resize::Support;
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

/// Those of the stored record, which are costly to work out.
#[derive(Default)]
pub struct Revisions {
    data_pod: String,
    sentinel_pod: String,
    pub config: String,
}

impl Revisions {
    pub fn of(record: &Record) -> Self {
        let has_sentinels = record.spec().mode == Mode::Sentinel;
        let sentinel_pod = has_sentinels.then(|| record.pod_revision(Role::Sentinel));
        Self {
            data_pod: record.pod_revision(Role::Primary),
            sentinel_pod: sentinel_pod.unwrap_or_default(),
            config: record.config_revision(),
        }
    }

    pub fn of_pod(&self, member: MemberId) -> &str {
        member
            .shard()
            .map_or(&self.sentinel_pod, |_| &self.data_pod)
    }
}

pub struct World {
    pub mode: Mode,
    pub resizes: Support,
    pub favours_resizes: bool,
    pub clock: Clock,
    pub rng: Xoshiro256PlusPlus,
    pub objects: BTreeMap<MemberId, Objects>,
    pub servers: Vec<Server>,
    pub directory: Directory,
    pub sentinels: Vec<Sentinel>,
    /// Outside cluster mode, the process that became a primary last.
    pub last_promoted: Option<u32>,
    pub partition: Option<Partition>,
    /// Until when each node is down.
    pub outages: BTreeMap<String, Time>,
    pub cordons: BTreeSet<String>,
    /// False for the last repair, which must leave no finding.
    pub may_cordon: bool,
    pub free_addresses: Vec<u32>,
    /// The list of members that the pods' scripts read.
    pub roster: Vec<(MemberId, Role)>,
    /// The slots on record, which the scripts are given only in a cache.
    pub may_serve_empty: BTreeMap<u32, Slots>,
    pub sentinel_settings: Config,
    pub has_logins: bool,
    pub record: Option<Record>,
    pub revisions: Revisions,
    pub is_applying: bool,
    /// In the latest apply.
    pub has_failed_to_resize: bool,
    /// The processes that a step of a move is connected to.
    pub movers: Vec<u32>,
    pub client: Client,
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
            mode: mode_of(seed),
            resizes: Support::of(seed),
            favours_resizes: seed.is_multiple_of(7),
            clock: Clock::default(),
            rng: Xoshiro256PlusPlus::seed_from_u64(seed),
            objects: BTreeMap::new(),
            servers: Vec::new(),
            directory: Directory::default(),
            sentinels: Vec::new(),
            last_promoted: None,
            partition: None,
            may_serve_empty: BTreeMap::new(),
            sentinel_settings: Config::new(),
            outages: BTreeMap::new(),
            cordons: BTreeSet::new(),
            may_cordon: true,
            free_addresses: Vec::new(),
            roster: Vec::new(),
            has_logins: false,
            record: None,
            revisions: Default::default(),
            is_applying: false,
            has_failed_to_resize: false,
            movers: Vec::new(),
            client: Client::default(),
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
        self.directory.of_member(member)
    }

    pub fn server_with_id(&self, id: Id) -> Option<usize> {
        self.servers.iter().position(|it| it.table.id == id)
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
        self.heal_when_due();
        self.run_kubernetes();
        if self.mode == Mode::Cluster {
            self.gossip();
            self.replicate();
            self.hold_elections();
            self.finish_atomic_moves();
            self.run_scripts();
            let is_moving = self.record.as_ref().is_some_and(|it| !it.moving.is_empty());
            if is_moving && !self.is_quiet() && self.chance(0.2) {
                self.write_more();
            }
        } else {
            // Sentinels and these scripts count seconds all the time, so none is skipped.
            self.clock.has_reached(self.clock.now + SECOND);
            self.replicate();
            self.run_sentinels();
            self.run_replicated_scripts();
            if self.sentinels.iter().any(Sentinel::is_failing_over) && self.chance(0.2) {
                self.write_more();
            }
        }
        self.check_copies();
    }

    pub fn picture(&self) -> String {
        let line = |(member, objects): (&MemberId, &Objects)| {
            let server = self.server_of(*member).map(|at| &self.servers[at]);
            let sentinel = self
                .sentinel_of(*member)
                .map(|at| self.sentinels[at].to_string());
            let server = server
                .map(Server::to_string)
                .or(sentinel)
                .unwrap_or("no server".into());
            format!("{member}: {objects}; {server}")
        };
        let lines: Vec<String> = self.objects.iter().map(line).collect();
        lines.join("\n")
    }
}
