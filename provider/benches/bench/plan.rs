//! An empty plan of 20 clusters beside that of one, and the provider's memory meanwhile.

use std::fs;
use std::time::{Duration, Instant};

use rediskube_acceptance::{Cli, Root, Testbed, paths, scenario};

use crate::machine::{Spent, with_machine_cpu};
use crate::report::{at_most, figure, median};

const CLUSTERS: usize = 20;
const RUNS: usize = 7;
const POLL: Duration = Duration::from_millis(5);

pub fn run() {
    scenario("three-zones").run(|bed| {
        let one = create(bed, 1);
        let alone = median((0..RUNS).map(|_| time_plan(&one)).collect());
        one.destroy().succeeds();

        let twenty = create(bed, CLUSTERS);
        // A second state of the first cluster, so that both plans run beside the same pods.
        let one = bed.root(Cli::Terraform, &configuration(1));
        one.run(&["import", "rediskube_cluster.this[0]", "default/cache0"])
            .succeeds();
        let (small, large) = (0..RUNS)
            .map(|_| (time_plan(&one), time_plan(&twenty)))
            .unzip();
        let [alone, small, large] =
            [alone, median(small), median(large)].map(|time| time.as_secs_f64());

        figure("plan of 1 cluster, with no other running", alone, "s");
        figure("plan of 1 cluster, with all 20 running", small, "s");
        figure("plan of 20 clusters", large, "s");
        let before = Spent::so_far();
        let ((), cpu) = with_machine_cpu(|| (0..RUNS).for_each(|_| _ = time_plan(&twenty)));
        let cpu = cpu / RUNS as f64;
        Spent::so_far().since(&before).show(RUNS);
        figure("cpu of the machine during the plan of 20", cpu, "s");
        at_most(
            "20 over 1, with all 20 running",
            large / small,
            "times",
            3.0,
        );
        figure("20 over 1 with no other running", large / alone, "times");
        at_most(
            "the provider's peak memory in the plan of 20",
            peak_megabytes(&twenty),
            "MB",
            100.0,
        );
    });
}

/// Each has the default three shards with one replica.
fn configuration(count: usize) -> String {
    format!(
        r#"resource "rediskube_cluster" "this" {{
          count   = {count}
          name    = "cache${{count.index}}"
          storage = {{ retain = false }}
        }}"#
    )
}

fn create(bed: &Testbed, count: usize) -> Root {
    let root = bed.root(Cli::Terraform, &configuration(count));
    // All pods share this machine.
    root.run(&["apply", "-auto-approve", "-parallelism=3"])
        .succeeds();
    root
}

fn time_plan(root: &Root) -> Duration {
    let start = Instant::now();
    let plan = root.plan();
    let time = start.elapsed();
    plan.is_empty_plan();
    time
}

/// In a run of its own, since looking takes time from the plan.
fn peak_megabytes(root: &Root) -> f64 {
    let mut plan = root.spawn(&["plan", "-detailed-exitcode"]);
    let mut peak = None;
    while plan.is_running() {
        peak = peak.max(provider_peak_kib());
        std::thread::sleep(POLL);
    }
    plan.wait().is_empty_plan();
    f64::from(peak.expect("a provider process")) * 1024.0 / 1e6
}

/// The high-water mark of resident memory, over the provider processes that run now.
fn provider_peak_kib() -> Option<u32> {
    let processes = fs::read_dir("/proc").ok()?.flatten();
    let marks = processes.filter_map(|process| {
        let program = fs::read_link(process.path().join("exe")).ok()?;
        program.ends_with(paths::PROVIDER).then_some(())?;
        let status = fs::read_to_string(process.path().join("status")).ok()?;
        let mark = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:"))?;
        mark.trim().strip_suffix(" kB")?.parse().ok()
    });
    marks.max()
}
