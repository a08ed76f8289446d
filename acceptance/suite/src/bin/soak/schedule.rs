//! What each round does: a function of the options alone.

use std::fmt;
use std::mem::discriminant;
use std::time::Duration;

use rand::rngs::Xoshiro256PlusPlus as Random;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rediskube_acceptance::Signal;

use crate::check::Promise;
use crate::drill::{BackupMoment, Drill, RestoreMoment, Sequel, Storage};
use crate::fault::{Fault, Moment, Victim};
use crate::options::Options;
use crate::shape::{CLASSES, Mode, Shape};

/// Of a fault that is over before it is noticed, and of one that causes a failover.
const SHORT_AND_LONG: [(u32, u64); 2] = [(1, 1), (3, 7)];
const STALL: Fault = Fault::StallApply { seconds: 7 };
const SHARE_OF_DRILLS: f64 = 0.1;

pub enum Turn {
    Ordinary(Round),
    Backup(Drill),
}

impl Turn {
    pub fn number(&self) -> usize {
        match self {
            Self::Ordinary(round) => round.number,
            Self::Backup(drill) => drill.number,
        }
    }

    pub fn before(&self) -> Shape {
        match self {
            Self::Ordinary(round) => round.before,
            Self::Backup(drill) => drill.shape,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Round {
    pub number: usize,
    pub before: Shape,
    /// What the first apply aims at. With no change, the faults strike while no apply runs.
    pub wanted: Shape,
    /// They strike together, in this order.
    pub faults: Vec<Fault>,
    pub moment: Moment,
    /// With no change: whether the pods must mend the cluster with no apply.
    pub unattended: bool,
}

impl Round {
    pub fn has_change(&self) -> bool {
        self.wanted != self.before
    }

    pub fn after(&self) -> Shape {
        let turns_back = |fault: &Fault| {
            matches!(
                fault,
                Fault::KillApply {
                    turn_back: true,
                    ..
                }
            )
        };
        if self.faults.iter().any(turns_back) {
            self.before
        } else {
            self.wanted
        }
    }

    pub fn api_seed(&self) -> Option<u16> {
        self.faults.iter().find_map(|fault| match fault {
            Fault::ApiErrors { seed } => Some(*seed),
            _ => None,
        })
    }

    /// Whether a fault waits for the moment. API errors last for the whole apply.
    pub fn strikes(&self) -> bool {
        self.faults.len() > usize::from(self.api_seed().is_some())
    }

    pub fn promise(&self) -> Promise {
        let moves_in_batches =
            self.before.shards != self.wanted.shards && !self.before.image.moves_atomically();
        if moves_in_batches && self.faults.iter().any(|fault| fault.is_abrupt()) {
            Promise::ConfirmedInEitherCopy
        } else if self.faults.iter().any(|fault| fault.may_lose_unconfirmed()) {
            Promise::Confirmed
        } else {
            Promise::Acknowledged
        }
    }
}

/// What is played under each number.
pub fn turns(options: &Options, mode: Mode) -> impl Iterator<Item = Vec<Turn>> {
    let seed = options.seed.wrapping_mul(2) + mode as u64;
    // With numbers of their own, backup rounds leave the ordinary rounds of a seed as they are.
    let [mut random, mut for_drills] = [seed, !seed].map(Random::seed_from_u64);
    let mut shape = Shape::smallest(mode, options.image);
    let has_drills = !options.moves && !options.no_backups;
    (1..).map(move |number| {
        let mut turns = Vec::new();
        if !options.backups {
            let round = round(&mut random, options, number, shape);
            shape = round.after();
            turns.push(Turn::Ordinary(round));
        }
        if options.backups || (has_drills && for_drills.random_bool(SHARE_OF_DRILLS)) {
            turns.push(Turn::Backup(drill(&mut for_drills, number, shape)));
        }
        turns
    })
}

fn weighted<T: Copy>(random: &mut Random, choices: &[(u32, T)]) -> T {
    let chosen = choices.choose_weighted(random, |(weight, _)| *weight);
    chosen.expect("a weight above zero").1
}

fn round(random: &mut Random, options: &Options, number: usize, before: Shape) -> Round {
    let upgrade = options.upgrade.iter().find(|(round, _)| *round == number);
    let (changed, steps) = match upgrade {
        Some(&(_, image)) => (Shape { image, ..before }, 16),
        None => change(random, number, before),
    };
    let mut round = Round {
        number,
        before,
        wanted: before,
        faults: Vec::new(),
        moment: Moment::Step(random.random_range(1..=steps)),
        unattended: false,
    };
    let share_of_moves = if before.shards > 3 { 0.6 } else { 0.15 };
    if upgrade.is_none()
        && before.mode == Mode::Cluster
        && (options.moves || random.random_bool(share_of_moves))
    {
        round.wanted = resharded(before);
        round.moment = Moment::Move {
            once_keys_have_left: random.random_range(1..=4) > 1,
        };
        round.faults = faults_of_a_move(random);
    } else if upgrade.is_none() && options.tls && random.random_bool(0.06) {
        let new_authority = random.random_bool(0.5);
        round.faults = vec![Fault::RenewCertificate { new_authority }];
        round.unattended = true;
    } else {
        let can_turn_back = changed.volume_gib == before.volume_gib && upgrade.is_none();
        round.faults = faults(random, can_turn_back);
        let needs_apply =
            round.faults.is_empty() || round.faults.iter().any(|fault| fault.needs_apply());
        if needs_apply || upgrade.is_some() || random.random_bool(0.3) {
            round.wanted = changed;
        } else {
            // Two faults may leave more than the pods are meant to mend.
            round.unattended = round.faults.len() == 1 && random.random_bool(0.3);
        }
    }
    for fault in &mut round.faults {
        if options.no_kills && matches!(fault, Fault::KillApply { .. }) {
            *fault = STALL;
        }
    }
    round
}

/// Most kill the restore only once, since each kill costs half a minute for the Lease.
fn drill(random: &mut Random, number: usize, shape: Shape) -> Drill {
    let percent = random.random_range(0..90);
    let moments = [
        (1, BackupMoment::Anywhere { percent }),
        // The backup of one shard needs no pause.
        (if shape.shards > 1 { 2 } else { 0 }, BackupMoment::Pause),
        (2, BackupMoment::Upload { percent }),
    ];
    let kills = weighted(random, &[(7, 1), (2, 2), (1, 3)]);
    Drill {
        number,
        shape,
        storage: weighted(random, &[(1, Storage::Minio), (1, Storage::Folder)]),
        backup: weighted(random, &moments),
        restores: (0..kills).map(|_| kill_of_restore(random, kills)).collect(),
    }
}

/// Each run goes on where the last one ended, so together they have one load to strike in.
fn kill_of_restore(random: &mut Random, kills: u64) -> (RestoreMoment, Sequel) {
    let delay = Duration::from_millis(random.random_range(0..1500));
    let percent = random.random_range(1..=100 / kills);
    let moments = [
        (1, RestoreMoment::AfterLease(delay)),
        (1, RestoreMoment::FirstChange),
        (4, RestoreMoment::Load { percent }),
    ];
    let victim = Victim::Primary(random.random_range(0..60));
    let sequels = [
        (2, Sequel::Nothing),
        (1, Sequel::Backup),
        (3, Sequel::Fault(fault_of_pods(random, victim))),
    ];
    (weighted(random, &moments), weighted(random, &sequels))
}

fn faults(random: &mut Random, can_turn_back: bool) -> Vec<Fault> {
    let victim = |random: &mut Random| {
        let number = random.random_range(0..60);
        weighted(
            random,
            &[(1, Victim::Any(number)), (2, Victim::Primary(number))],
        )
    };
    let first = victim(random);
    let second = if random.random_bool(0.5) {
        first
    } else {
        victim(random)
    };
    let (of_apply, of_pods) = (
        fault_of_apply(random, can_turn_back),
        fault_of_pods(random, first),
    );
    match random.random_range(0..20) {
        0 => vec![],
        1..=4 => vec![of_apply],
        5 => vec![of_apply, of_pods],
        6..=9 => pair(random, of_pods, second),
        _ => vec![of_pods],
    }
}

fn faults_of_a_move(random: &mut Random) -> Vec<Fault> {
    let victim =
        |random: &mut Random| weighted(random, &[(3, Victim::Source), (2, Victim::Receiver)]);
    let (first, second) = (victim(random), victim(random));
    let (of_apply, of_pods) = (fault_of_apply(random, true), fault_of_pods(random, first));
    match random.random_range(0..10) {
        0 => vec![of_apply],
        1..=3 => vec![of_apply, of_pods],
        4 => pair(random, of_pods, second),
        _ => vec![of_pods],
    }
}

/// Adds a fault of another kind. A partition comes first, so that the other happens behind it.
fn pair(random: &mut Random, first: Fault, victim: Victim) -> Vec<Fault> {
    let mut others = std::iter::repeat_with(|| fault_of_pods(random, victim));
    let mut both = vec![first];
    both.extend(others.find(|other| discriminant(other) != discriminant(&first)));
    both.sort_by_key(|fault| match fault {
        Fault::Partition { .. } => 0,
        Fault::StopZone { .. } | Fault::PowerCut => 2,
        _ => 1,
    });
    both
}

/// SIGKILL is the rarest, since the next apply then waits half a minute for the Lease.
fn fault_of_apply(random: &mut Random, can_turn_back: bool) -> Fault {
    let turn_back = random.random_bool(0.4) && can_turn_back;
    let kill = |signal| Fault::KillApply { signal, turn_back };
    let choices = [
        (2, kill(Signal::SIGKILL)),
        (3, kill(Signal::SIGINT)),
        (3, STALL),
        (
            3,
            Fault::ApiErrors {
                seed: random.random(),
            },
        ),
    ];
    weighted(random, &choices)
}

fn fault_of_pods(random: &mut Random, victim: Victim) -> Fault {
    let (seconds, whole_zone) = (weighted(random, &SHORT_AND_LONG), random.random_bool(0.5));
    let (zone, long) = (random.random_range(1..=3), random.random_bool(0.5));
    let choices = [
        (2, Fault::Evict(victim)),
        (3, Fault::Delete(victim)),
        (5, Fault::Crash(victim)),
        (3, Fault::Freeze { victim, seconds }),
        (
            4,
            Fault::Partition {
                victim,
                whole_zone,
                seconds,
            },
        ),
        (2, Fault::StopZone { zone, long }),
        (1, Fault::PowerCut),
    ];
    weighted(random, &choices)
}

/// Four shards cannot survive the loss of one of three zones.
fn resharded(from: Shape) -> Shape {
    Shape {
        shards: if from.shards == 3 { 5 } else { 3 },
        replicas: 1,
        ..from
    }
}

/// With about how many activities its apply reports. A large cluster tends to shrink, which keeps
/// rounds cheap.
fn change(random: &mut Random, number: usize, from: Shape) -> (Shape, usize) {
    let is_sharded = from.mode == Mode::Cluster;
    let other = |now: usize, [small, large]: [usize; 2]| if now == small { large } else { small };
    let wider = match from.mode {
        Mode::Cluster => resharded(from),
        Mode::Sentinel => Shape {
            sentinels: other(from.sentinels, [3, 5]),
            ..from
        },
    };
    let deeper = Shape {
        shards: from.shards.min(3),
        replicas: other(from.replicas, [1, 2]),
        ..from
    };
    let class = CLASSES[usize::from(from.class == CLASSES[0])];
    let is_wide = from.shards == 5 || from.sentinels == 5;
    let is_small = !is_wide && from.replicas == 1;
    let edited = |edit: &dyn Fn(&mut Shape)| {
        let mut shape = from;
        edit(&mut shape);
        shape
    };
    let setting = edited(&|shape| shape.setting = number);
    let volume = edited(&|shape| shape.volume_gib += 1);
    let label = edited(&|shape| shape.label = number);
    let memory = edited(&|shape| shape.memory_mib = other(from.memory_mib, [256, 384]));
    let class = edited(&|shape| shape.class = class);
    let is_deep = from.replicas > 1;
    let choices = [
        (8, (setting, 1)),
        (2, (volume, 1)),
        (if is_small { 2 } else { 0 }, (label, 16)),
        (u32::from(is_small), (memory, 16)),
        (u32::from(is_small || !is_sharded), (class, 12)),
        (if is_wide { 12 } else { 2 }, (wider, 7)),
        (if is_deep { 12 } else { 3 }, (deeper, 4)),
    ];
    weighted(random, &choices)
}

impl fmt::Display for Turn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ordinary(round) => round.fmt(f),
            Self::Backup(drill) => drill.fmt(f),
        }
    }
}

impl fmt::Display for Round {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Shape {
            mode,
            shards,
            replicas,
            ..
        } = self.before;
        write!(f, "{mode} {}: {shards}x{}", self.number, replicas + 1)?;
        for change in self.before.changes_to(&self.wanted) {
            write!(f, ", {change}")?;
        }
        for fault in &self.faults {
            write!(f, ", {fault:?}")?;
        }
        match self.moment {
            _ if !self.strikes() => Ok(()),
            _ if self.unattended => write!(f, ", unattended"),
            _ if !self.has_change() => write!(f, ", then apply"),
            Moment::Step(steps) => write!(f, " after step {steps}"),
            Moment::Move { .. } => write!(f, " in a move"),
        }
    }
}
