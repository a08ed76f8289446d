//! `cargo xtask soak`: random changes and faults, round after round, under a writing client.

mod client;
mod round;
mod route;
mod schedule;
mod shape;

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::process::{Command, ExitCode};
use std::time::Instant;

use clap::{Parser, ValueEnum};
use rediskube_acceptance::{Cache, Cli, Testbed, scenario};

use route::Router;
use schedule::Round;
use shape::Mode;

/// The writes of this many rounds are read back after each. Older ones are deleted.
const ROUNDS_KEPT: usize = 8;
/// A run of this length that caused no fault of some sort has a fault of its own.
const ROUNDS_OF_A_FULL_RUN: usize = 50;

/// Random changes and faults under a writing client. It stops at the first round that fails.
#[derive(Parser)]
#[command(name = "cargo xtask soak")]
struct Options {
    /// Decides every round's change and fault
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many rounds to run in each mode
    #[arg(long, default_value_t = 100)]
    rounds: usize,
    /// The first round to run, on a new cluster of the shape that it starts from
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    from: u32,
    /// Only this mode, and not both side by side
    #[arg(long)]
    mode: Option<Mode>,
    /// In place of the provider's default, such as redis:7.2.11 or valkey/valkey:9.1.0
    #[arg(long)]
    image: Option<String>,
    /// Print the rounds, and run none
    #[arg(long)]
    list: bool,
}

fn main() -> ExitCode {
    let options = Options::parse();
    let Some(mode) = options.mode else {
        return both_modes();
    };
    let rounds: Vec<Round> = schedule::rounds(options.seed, mode)
        .skip(options.from as usize - 1)
        .take(options.rounds)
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

fn soak(bed: &Testbed, options: &Options, rounds: &[Round]) {
    let first = rounds[0].before;
    shape::add_storage_class(bed);
    let mut cache = bed.cache(Cli::Terraform, "soak");
    if let Some(image) = &options.image {
        cache.set("image", format!("{image:?}"));
    }
    first.configure(&mut cache);
    cache.converge();

    let mut history: VecDeque<(usize, Vec<client::Write>)> = VecDeque::new();
    let mut tally = round::Tally::default();
    for round in rounds {
        let start = Instant::now();
        let played = catch_unwind(AssertUnwindSafe(|| {
            let (report, kept) = round::play(&mut cache, round, &mut tally);
            let mut router = Router::new(&cache);
            for (number, writes) in &history {
                let lost = client::missing(&mut router, *number, writes);
                assert!(
                    lost.is_empty(),
                    "writes of round {number} are gone: {lost:?}"
                );
            }
            history.push_back((round.number, kept));
            if let Some((number, writes)) =
                history.pop_front_if(|(oldest, _)| *oldest + ROUNDS_KEPT <= round.number)
            {
                client::delete(&mut router, number, &writes);
            }
            report
        }));
        let measures = format!("{:.0?}, load {}", start.elapsed(), load());
        match played {
            Ok(report) => println!("{round} | ok, {measures}; {report}"),
            Err(panic) => {
                println!("{round} | FAILED, {measures}");
                let image = options
                    .image
                    .iter()
                    .map(|image| format!(" --image {image}"));
                println!(
                    "To replay: cargo xtask soak --seed {} --mode {} --from {} --rounds 1{}",
                    options.seed,
                    first.mode,
                    round.number,
                    image.collect::<String>()
                );
                show_evidence(&cache);
                resume_unwind(panic);
            }
        }
    }
    cache.plan().is_empty_plan();
    println!("{}: {} rounds passed; {tally:?}", first.mode, rounds.len());
    assert!(
        rounds.len() < ROUNDS_OF_A_FULL_RUN
            || (tally.applies_struck > 0 && !tally.api_faults.is_empty()),
        "the faults missed the applies"
    );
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
            let log = cache.bed.kubectl(&["logs", &pod, previous, "--tail=120"]);
            println!("--- {pod} {previous}\n{}", log.stdout);
        }
    }
}
