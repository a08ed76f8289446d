//! What each round does: a function of the seed and the mode alone.

use std::fmt;

use rand::rngs::Xoshiro256PlusPlus as Random;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rediskube_acceptance::Signal;

use crate::shape::{CLASSES, Mode, Shape};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    None,
    KillApply {
        signal: Signal,
        turn_back: bool,
    },
    ApiErrors {
        seed: u16,
    },
    /// `member` counts round the pods that run at that moment.
    Evict {
        member: usize,
    },
    Crash {
        member: usize,
    },
    /// A short outage is over before anything has noticed it.
    StopZone {
        zone: usize,
        long: bool,
    },
    PowerCut,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Round {
    pub number: usize,
    pub before: Shape,
    /// What the first apply aims at. With no change, the fault strikes while no apply runs.
    pub wanted: Shape,
    pub fault: Fault,
    /// The fault strikes once the apply has reported this many activities, or has ended.
    pub after_steps: usize,
    /// With no change: whether the pods must mend the cluster with no apply.
    pub unattended: bool,
}

impl Round {
    pub fn has_change(&self) -> bool {
        self.wanted != self.before
    }

    pub fn after(&self) -> Shape {
        match self.fault {
            Fault::KillApply {
                turn_back: true, ..
            } => self.before,
            _ => self.wanted,
        }
    }
}

pub fn rounds(seed: u64, mode: Mode) -> impl Iterator<Item = Round> {
    let mut random = Random::seed_from_u64(seed.wrapping_mul(2) + mode as u64);
    let mut shape = Shape::smallest(mode);
    (1..).map(move |number| {
        let round = round(&mut random, number, shape);
        shape = round.after();
        round
    })
}

fn weighted<T: Copy>(random: &mut Random, choices: &[(u32, T)]) -> T {
    let chosen = choices.choose_weighted(random, |(weight, _)| *weight);
    chosen.expect("a weight above zero").1
}

fn round(random: &mut Random, number: usize, before: Shape) -> Round {
    let (changed, steps) = change(random, number, before);
    let kill = Fault::KillApply {
        signal: weighted(random, &[(2, Signal::SIGKILL), (1, Signal::SIGINT)]),
        // A volume cannot shrink.
        turn_back: random.random_bool(0.4) && changed.volume_gib == before.volume_gib,
    };
    let member = random.random_range(0..60);
    let stop_zone = Fault::StopZone {
        zone: random.random_range(1..=3),
        long: random.random_bool(0.6),
    };
    let seed = random.random();
    let faults = [
        (1, Fault::None),
        (3, kill),
        (3, Fault::ApiErrors { seed }),
        (2, Fault::Evict { member }),
        (4, Fault::Crash { member }),
        (3, stop_zone),
        (3, Fault::PowerCut),
    ];
    let fault = weighted(random, &faults);
    let needs_apply = matches!(
        fault,
        Fault::None | Fault::KillApply { .. } | Fault::ApiErrors { .. }
    );
    let has_change = needs_apply || random.random_bool(0.4);
    Round {
        number,
        before,
        wanted: if has_change { changed } else { before },
        fault,
        after_steps: random.random_range(1..=steps),
        unattended: !has_change && random.random_bool(0.5),
    }
}

/// With about how many activities its apply reports. A large cluster tends to shrink, which keeps
/// rounds cheap.
fn change(random: &mut Random, number: usize, from: Shape) -> (Shape, usize) {
    let is_sharded = from.mode == Mode::Cluster;
    let other = |now: usize, [small, large]: [usize; 2]| if now == small { large } else { small };
    // Four shards cannot survive the loss of one of three zones.
    let wider = match from.mode {
        Mode::Cluster => Shape {
            shards: other(from.shards, [3, 5]),
            replicas: 1,
            ..from
        },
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
    let is_deep = from.replicas > 1 && is_sharded;
    let choices = [
        (4, (setting, 1)),
        (1, (volume, 1)),
        (2, (label, 16)),
        (1, (memory, 16)),
        (if is_small || !is_sharded { 2 } else { 0 }, (class, 12)),
        (if is_wide { 12 } else { 3 }, (wider, 7)),
        (if is_deep { 12 } else { 3 }, (deeper, 4)),
    ];
    weighted(random, &choices)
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
        match self.fault {
            Fault::None => Ok(()),
            fault @ Fault::ApiErrors { .. } => write!(f, ", {fault:?}"),
            fault if self.has_change() => write!(f, ", {fault:?} after step {}", self.after_steps),
            fault if self.unattended => write!(f, ", {fault:?}, unattended"),
            fault => write!(f, ", {fault:?}, then apply"),
        }
    }
}
