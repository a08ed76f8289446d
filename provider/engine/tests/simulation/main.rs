//! The real planner and loop against an in-memory Kubernetes and Redis, under seeded changes and faults.
//!
//! `SIMULATION_SEED=7` runs one seed and prints its trace. `SIMULATION_RUNS=500` sets how many run,
//! and `SIMULATION_MODE=sentinel` leaves out the seeds of the other modes.

/// Adds a line to the trace, which is kept only when a seed is run to be read.
macro_rules! note {
    ($world:expr, $($text:tt)*) => {{
        let line = $world.trace.is_some().then(|| format!("{:8.1} {}", $world.clock.now as f64 / 1000.0, format!($($text)*)));
        if let Some(trace) = &mut $world.trace {
            trace.extend(line);
        }
    }};
}

mod changes;
mod client;
mod cordons;
mod directory;
mod driver;
mod failover;
mod faults;
mod gossip;
mod invariants;
mod inventory;
mod keys;
mod kubernetes;
mod moves;
mod network;
mod nodes;
mod observe;
mod operator;
mod planning;
mod process;
mod replicated;
mod replication;
mod reseating;
mod resize;
mod rules;
mod scripts;
mod server;
mod steps;
mod world;

use std::collections::BTreeMap;
use std::num::NonZero;
use std::thread;

use world::World;

const QUICK_RUNS: u64 = 1_000;
const SHOWN_FAILURES: usize = 40;

/// What the runs must have met between them, or their passing would prove little.
const EXPECTED_EVENTS: &[&str] = &[
    "apply killed",
    "atomic move",
    "automatic failover",
    "bad change stopped",
    "batch left open",
    "batch moved",
    "change refused",
    "claim lost",
    "failover with open slots",
    "handover with no sentinel",
    "home role changed",
    "key set aside",
    "marks handed over",
    "member of a dead node replaced",
    "member relocated",
    "member replaced",
    "moved primary followed",
    "node down",
    "partition",
    "pod evicted",
    "resize given up",
    "resize refused",
    "resized in place",
    "script chose a primary",
    "sentinel failover",
    "sentinels elected a leader",
    "turned back",
    "unreadable copy",
    "volume corrupted",
    "volume rebuilt",
];

#[derive(Default)]
struct Tally {
    failures: BTreeMap<u64, String>,
    events: BTreeMap<&'static str, u64>,
}

impl Tally {
    fn of(seed: u64) -> Self {
        let mut world = World::new(seed);
        let failure = operator::run(&mut world).err();
        Self {
            failures: failure.map(|why| (seed, why)).into_iter().collect(),
            events: world.events,
        }
    }

    fn merge(mut self, other: Self) -> Self {
        self.failures.extend(other.failures);
        for (event, count) in other.events {
            *self.events.entry(event).or_default() += count;
        }
        self
    }
}

fn setting(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().expect("a whole number"))
}

fn replay(seed: u64) -> Result<(), String> {
    let mut world = World::new(seed);
    world.trace = Some(Vec::new());
    let outcome = operator::run(&mut world);
    println!("{}", world.trace.take().unwrap_or_default().join("\n"));
    println!("\nAt the end of seed {seed}:\n{}", world.picture());
    outcome
}

#[test]
fn the_loop_converges_and_keeps_every_key() {
    simulate(QUICK_RUNS);
}

#[test]
#[ignore = "takes minutes"]
fn it_does_so_ten_thousand_times() {
    simulate(10_000);
}

#[test]
fn rare_runs_pass_too() {
    // A resize follows a restart that was cut off; a node dies as its member restarts with a bad change.
    for seed in [7641, 7746] {
        assert_eq!(operator::run(&mut World::new(seed)), Ok(()), "seed {seed}");
    }
}

#[test]
fn a_large_cluster_is_created_grown_rolled_and_shrunk() {
    let most = setting("SIMULATION_SHARDS").unwrap_or(51) as u32;
    let shards = [most - 5, most, most - 10];
    assert_eq!(operator::run_large(&mut World::new(0), shards), Ok(()));
}

fn simulate(runs: u64) {
    if let Some(seed) = setting("SIMULATION_SEED") {
        return replay(seed).unwrap();
    }
    let runs = setting("SIMULATION_RUNS").unwrap_or(runs);
    let mode = std::env::var("SIMULATION_MODE").ok();
    let is_chosen = |seed: &u64| {
        let name = format!("{:?}", changes::mode_of(*seed));
        mode.as_ref()
            .is_none_or(|it| it.eq_ignore_ascii_case(&name))
    };
    let seeds: Vec<u64> = (0..runs).filter(is_chosen).collect();
    let runs = seeds.len() as u64;
    let threads = thread::available_parallelism().map_or(1, NonZero::get);
    let tally = thread::scope(|scope| {
        let share = |first| {
            let seeds = seeds.iter().copied().skip(first).step_by(threads);
            scope.spawn(|| seeds.map(Tally::of).fold(Tally::default(), Tally::merge))
        };
        let workers: Vec<_> = (0..threads).map(share).collect();
        let tallies = workers.into_iter().map(|worker| worker.join().unwrap());
        tallies.fold(Tally::default(), Tally::merge)
    });
    println!("{runs} runs: {:?}", tally.events);
    if let Some(first) = tally.failures.keys().next() {
        replay(*first).expect_err("a seed gives the same run every time");
        for (seed, why) in tally.failures.iter().take(SHOWN_FAILURES) {
            println!("SIMULATION_SEED={seed}: {}", why.replace('\n', " "));
        }
        panic!("{} of {runs} runs failed", tally.failures.len());
    }
    for event in EXPECTED_EVENTS
        .iter()
        .filter(|_| runs >= QUICK_RUNS && mode.is_none())
    {
        assert!(tally.events.contains_key(event), "no run met: {event}");
    }
}
