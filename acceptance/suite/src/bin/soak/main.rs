//! `cargo xtask soak`: random changes and faults, round after round, under a writing client.

mod aim;
mod ballast;
mod check;
mod client;
mod data;
mod drill;
mod fault;
mod harm;
mod options;
mod owner;
mod round;
mod route;
mod schedule;
mod shape;
mod tls;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::process::{Command, ExitCode};
use std::time::Instant;

use clap::{Parser, ValueEnum};
use rediskube_acceptance::{Cache, Testbed, scenario};

use options::Options;
use round::Soak;
use schedule::Turn;
use shape::Mode;

/// A run of this length that caused no fault of some sort has a fault of its own.
const ROUNDS_OF_A_FULL_RUN: usize = 50;
/// The same for the kills of backups and restores.
const BACKUP_ROUNDS_OF_A_FULL_RUN: usize = 20;

fn main() -> ExitCode {
    let options = Options::parse();
    let Some(mode) = options.mode else {
        return both_modes();
    };
    if options.tls && mode == Mode::Cluster && !options.image.announces_names() {
        eprintln!("error: this image sends clients to addresses, which no certificate covers");
        return ExitCode::FAILURE;
    }
    let rounds: Vec<Turn> = schedule::turns(&options, mode)
        .skip(options.from as usize - 1)
        .take(options.rounds)
        .flatten()
        .collect();
    if options.list {
        rounds.iter().for_each(|round| println!("{round}"));
    } else if !rounds.is_empty() {
        scenario("three-zones").run(|bed| soak(bed, &options, &rounds));
    }
    ExitCode::SUCCESS
}

fn both_modes() -> ExitCode {
    let start = |mode: &Mode| {
        Command::new(std::env::current_exe().expect("this program"))
            .args(std::env::args_os().skip(1))
            .arg(format!("--mode={mode}"))
            .spawn()
            .expect("a copy of this program")
    };
    let copies: Vec<_> = Mode::value_variants().iter().map(start).collect();
    let failed = copies
        .into_iter()
        .map(|mut copy| copy.wait().is_ok_and(|status| status.success()))
        .filter(|passed| !passed);
    ExitCode::from(u8::from(failed.count() > 0))
}

fn soak(bed: &Testbed, options: &Options, rounds: &[Turn]) {
    if let Some(provider) = &options.provider {
        bed.use_provider(provider);
    }
    let (first, mode) = (rounds[0].before(), rounds[0].before().mode);
    let mut soak = Soak::start(bed, options, first);
    for round in rounds {
        let start = Instant::now();
        let played = catch_unwind(AssertUnwindSafe(|| soak.take(round)));
        let measures = format!("{:.0?}, load {}; {}", start.elapsed(), load(), soak.story());
        if let Err(panic) = played {
            println!("{round} | FAILED, {measures}");
            println!("To replay: {}", options.replay(mode, round.number()));
            soak.owner.print();
            show_evidence(&soak.cache);
            resume_unwind(panic);
        }
        println!("{round} | ok, {measures}");
    }
    soak.owner.conclude();
    let tally = soak.tally;
    println!("{mode}: {} rounds passed; {tally:?}", rounds.len());
    if tally.backup_rounds >= BACKUP_ROUNDS_OF_A_FULL_RUN {
        tally.kills.assert_some_landed(mode);
    }
    if rounds.len() - tally.backup_rounds >= ROUNDS_OF_A_FULL_RUN {
        assert!(
            tally.applies_struck + tally.moves_struck > 0,
            "the faults missed the applies"
        );
        assert!(
            mode != Mode::Cluster || tally.moves_struck > 0,
            "the faults missed the moves"
        );
        let fails_api = |turn: &Turn| matches!(turn, Turn::Ordinary(it) if it.api_seed().is_some());
        assert!(
            !rounds.iter().any(fails_api) || !tally.api_faults.is_empty(),
            "the API never failed"
        );
    }
}

/// A starved machine causes failovers of its own.
fn load() -> String {
    let averages = std::fs::read_to_string("/proc/loadavg").unwrap_or_default();
    averages.split(' ').next().unwrap_or_default().to_owned()
}

fn show_evidence(cache: &Cache) {
    println!("{:?}", cache.bed.provider(&["status", "default/soak"]));
    for member in cache.pods().keys() {
        for previous in ["--previous=true", "--previous=false"] {
            let pod = cache.pod_name(member);
            let log = cache.bed.kubectl(&["logs", &pod, previous, "--tail=200"]);
            println!("--- {pod} {previous}\n{}", log.stdout);
        }
    }
}
