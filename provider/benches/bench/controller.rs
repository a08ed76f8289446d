//! The controller's memory and cpu with idle clusters, beside that with none, and how soon it starts a repair.
//!
//! A number on the command line is that of the clusters, and a path is another binary of the provider.

use std::time::{Duration, Instant};

use k8s_openapi::api::apps::v1::StatefulSet;
use kube::api::{Api, DeleteParams};
use rediskube_acceptance::{Manifest, Running, Testbed, scenario};
use serde_json::json;

use crate::report::{at_most, figure, median};

const CLUSTERS: usize = 20;
/// All pods share this machine.
const CREATED_TOGETHER: usize = 4;
const BASELINE_PERIOD: Duration = Duration::from_secs(30);
/// Two poll intervals, each of which may be a tenth longer than the default minute.
const IDLE_PERIOD: Duration = Duration::from_secs(132);
/// For the controller's start, and for the passes that the last change has set off.
const LEAD_IN: Duration = Duration::from_secs(5);
const SAMPLE_EVERY: Duration = Duration::from_millis(250);
const DELETIONS: usize = 7;
const POLL: Duration = Duration::from_millis(20);
const LONGEST_REPAIR: Duration = Duration::from_mins(3);

struct Usage {
    megabytes: f64,
    millicores: f64,
}

pub fn run() {
    let words = || std::env::args().skip(1);
    let count = words().find_map(|it| it.parse().ok()).unwrap_or(CLUSTERS);
    let provider = words().find(|it| it.contains('/'));
    scenario("three-zones").run(|bed| {
        if let Some(provider) = provider {
            bed.use_provider(provider.as_ref());
        }
        measure(bed, count);
    });
}

fn measure(bed: &Testbed, count: usize) {
    let mut controller = bed.controller(&[]);
    let none = idle(controller.process(), BASELINE_PERIOD);
    figure("resident memory with no cluster", none.megabytes, "MB");
    figure("cpu with no cluster", none.millicores, "millicores");

    let clusters = create(bed, count);
    let all = idle(controller.process(), IDLE_PERIOD);
    let with = |what: &str| format!("{what} with {count} idle clusters");
    at_most(&with("resident memory"), all.megabytes, "MB", 100.0);
    at_most(&with("cpu"), all.millicores, "millicores", 50.0);

    let victims = clusters.iter().cycle().zip(["0-1", "1-0"].iter().cycle());
    let times = (victims.take(DELETIONS)).map(|(cluster, member)| time_repair(cluster, member));
    let times = Vec::from_iter(times);
    let worst = times.iter().max().expect("a cluster").as_secs_f64();
    let until = |which: &str| format!("until a deleted StatefulSet is back, {which}");
    figure(&until("median"), median(times).as_secs_f64(), "s");
    at_most(&until("worst"), worst, "s", 5.0);

    let peak = controller.process().memory().peak;
    figure("peak memory, with the creates and repairs", peak, "MB");
    controller.stop().succeeds();
}

/// Each has the default three shards with one replica.
fn create(bed: &Testbed, count: usize) -> Vec<Manifest<'_>> {
    let manifest = |number| bed.redis_cluster(&format!("cache{number}"), &json!({}));
    let clusters = Vec::from_iter((0..count).map(manifest));
    for together in clusters.chunks(CREATED_TOGETHER) {
        for cluster in together {
            cluster.apply();
        }
        for cluster in together {
            cluster.settles();
        }
    }
    clusters
}

/// The highest memory and the mean cpu.
fn idle(controller: &Running, period: Duration) -> Usage {
    std::thread::sleep(LEAD_IN);
    let (start, cpu, log) = (Instant::now(), controller.cpu_time(), controller.output());
    let mut megabytes: f64 = 0.0;
    while start.elapsed() < period {
        megabytes = megabytes.max(controller.memory().resident);
        std::thread::sleep(SAMPLE_EVERY);
    }
    let cores = (controller.cpu_time() - cpu).div_duration_f64(start.elapsed());
    // Anything that it logs is work that an idle cluster does not cause.
    print!("{}", controller.output().trim_start_matches(&log));
    Usage {
        megabytes,
        millicores: cores * 1000.0,
    }
}

/// Returns once the cluster is whole again.
fn time_repair(cluster: &Manifest, member: &str) -> Duration {
    let (bed, name) = (cluster.bed, format!("{}-{member}", cluster.name()));
    let sets = Api::<StatefulSet>::namespaced(bed.client(), "default");
    let uid = || {
        bed.block_on(sets.get_metadata_opt(&name))
            .unwrap()?
            .metadata
            .uid
    };
    let (deleted, start) = (uid().expect("the member's StatefulSet"), Instant::now());
    bed.block_on(sets.delete(&name, &DeleteParams::background()))
        .unwrap();
    while uid().is_none_or(|it| it == deleted) {
        assert!(start.elapsed() < LONGEST_REPAIR, "{name} is not made again");
        std::thread::sleep(POLL);
    }
    let time = start.elapsed();
    cluster.settles();
    time
}
