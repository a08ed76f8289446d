//! The life of a cluster of 51 shards with a replica each, beside that of a small one.

use std::time::{Duration, Instant};

use rediskube_acceptance::{Cache, Cli, Relay, run as run_command, scenario};

use crate::machine::{Spent, profiled, with_machine_cpu};
use crate::report::{at_most, figure};

const SHARDS: u32 = 51;
/// A tenth of the members, for the refresh.
const FEWEST_SHARDS: u32 = 5;
/// For the roll.
const FEW_SHARDS: u32 = 6;
/// Several periods of the readiness probes.
const IDLE_FOR: Duration = Duration::from_secs(18);
const REFRESHES: usize = 9;

pub fn run() {
    let shards = std::env::args().find_map(|it| it.parse().ok());
    let shards: u32 = shards.unwrap_or(SHARDS);
    let provider = std::env::args().skip(1).find(|it| it.contains('/'));
    scenario("three-zones").run(|bed| {
        if let Some(binary) = &provider {
            bed.use_provider(binary.as_ref());
        }
        let mut cache = bed.cache(Cli::Terraform, "large");
        cache.set("storage", "{ retain = false }");
        reshape(&mut cache, "create", FEWEST_SHARDS);
        let small = Refresh::of(&cache);
        let writer = cache.writer();
        reshape(&mut cache, "grow to", FEW_SHARDS);
        let short = roll(&mut cache, FEW_SHARDS);

        profiled(|| reshape(&mut cache, "grow to", shards));
        idle();
        let large = Refresh::of(&cache);
        let long = roll(&mut cache, shards);
        reshape(&mut cache, "shrink to", FEW_SHARDS);
        let written = writer.stop();
        written.is_all_there();
        let count = written.acknowledged.len() as f64;
        figure("acknowledged writes, none of them lost", count, "");

        cache.root.destroy().succeeds();
        profiled(|| reshape(&mut cache, "create", shards));

        let growth = f64::from(shards) / f64::from(FEWEST_SHARDS);
        figure("members of the two refreshes", growth, "times");
        at_most("bytes read", large.bytes / small.bytes, "times", 15.0);
        at_most("the provider's cpu", large.cpu / small.cpu, "times", 15.0);
        at_most("the long roll over the short", long / short, "times", 4.0);
    });
}

fn idle() {
    let ((), cpu) = with_machine_cpu(|| std::thread::sleep(IDLE_FOR));
    let cores = cpu / IDLE_FOR.as_secs_f64();
    figure(
        "with only the client at work, the machine uses",
        cores,
        "cores",
    );
}

fn reshape(cache: &mut Cache, verb: &str, shards: u32) {
    cache.set("shards", shards);
    let what = format!("{verb} {} members", 2 * shards);
    timed(&what, || _ = cache.apply().succeeds());
    timed("    then an empty plan", || {
        cache.plan().is_empty_plan();
    });
}

fn roll(cache: &mut Cache, shards: u32) -> f64 {
    let before = cache.incarnations();
    cache.set("env", format!(r#"{{ ROLL = "{shards}" }}"#));
    let what = format!("roll {} members", 2 * shards);
    let (seconds, cpu) = with_machine_cpu(|| timed(&what, || _ = cache.apply().succeeds()));
    figure("    cpu of the machine", cpu, "s");
    cache.plan().is_empty_plan();
    assert_eq!(cache.restarted_since(&before).len(), before.len());
    seconds
}

fn timed(what: &str, work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    let seconds = start.elapsed().as_secs_f64();
    figure(what, seconds, "s");
    seconds
}

/// The means of one `status`, which reads what a refresh reads and runs with no Terraform around it.
struct Refresh {
    bytes: f64,
    cpu: f64,
}

impl Refresh {
    fn of(cache: &Cache) -> Self {
        let relay = Relay::start(cache.bed, Duration::ZERO);
        let before = Spent::so_far();
        for _ in 0..REFRESHES {
            let mut status = cache.bed.provider_command();
            status.env("KUBECONFIG", &relay.kubeconfig);
            run_command(status.args(["status", "default/large", "--check"])).succeeds();
        }
        let refresh = Self {
            bytes: relay.bytes_received() as f64 / REFRESHES as f64,
            cpu: Spent::so_far().since(&before).by_commands() / REFRESHES as f64,
        };
        figure("a refresh reads", refresh.bytes / 1e6, "MB");
        figure("and takes of the provider's cpu", refresh.cpu * 1e3, "ms");
        refresh
    }
}
