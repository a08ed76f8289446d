//! The cpu that an idle member takes on real nodes, with its scripts and probes.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rediskube_acceptance::{Cache, Cli, scenario};
use serde_json::json;

use crate::report::{at_most, figure};

const PERIOD: Duration = Duration::from_secs(60);
/// Nanoseconds, from either version of cgroups.
const USAGE: &str = "cat /sys/fs/cgroup/cpuacct/cpuacct.usage 2>/dev/null ||
    sed -n 's/^usage_usec \\(.*\\)/\\1000/p' /sys/fs/cgroup/cpu.stat";

pub fn run() {
    scenario("three-zones").on_real_nodes().run(|bed| {
        for mode in ["cluster", "sentinel"] {
            let mut cache = bed.cache(Cli::Terraform, mode);
            cache.set("mode", json!(mode)).converge();
            let before = usage(&cache);
            std::thread::sleep(PERIOD);
            let mut most: f64 = 0.0;
            for (member, (at, nanoseconds)) in usage(&cache) {
                let (since, earlier) = before[&member];
                let millicores = (nanoseconds - earlier) / 1e6 / (at - since).as_secs_f64();
                figure(
                    &format!("{mode} mode, member {member}"),
                    millicores,
                    "millicores",
                );
                most = most.max(millicores);
            }
            at_most(
                &format!("{mode} mode, the busiest"),
                most,
                "millicores",
                15.0,
            );
            cache.root.destroy().succeeds();
        }
    });
}

/// The container's cgroup, in which its probes run too.
fn usage(cache: &Cache) -> BTreeMap<String, (Instant, f64)> {
    let read = |member: String| {
        let usage = cache.bed.sh(&cache.pod_name(&member), USAGE);
        (
            member,
            (
                Instant::now(),
                usage.succeeds().stdout.trim().parse().unwrap(),
            ),
        )
    };
    cache.pods().into_keys().map(read).collect()
}
