//! The benchmarks. Run one with `cargo xtask bench NAME`; docs/benchmarks.md has the figures.

mod apply;
mod backup;
mod controller;
mod idle;
mod inventory;
mod large;
mod machine;
mod placement;
mod plan;
mod report;
mod reshard;
mod roll;
mod scheduler;

use std::process::ExitCode;

const BENCHMARKS: &[(&str, &str, fn())] = &[
    (
        "placement",
        "Solving and refusing on 5,000 nodes",
        placement::run,
    ),
    (
        "scheduler",
        "How often kube-scheduler alone finds a safe layout",
        scheduler::run,
    ),
    (
        "inventory",
        "Reading 5,000 nodes and 50,000 pods, beside kubectl",
        inventory::run,
    ),
    (
        "reshard",
        "Growing 3 shards to 6, beside redis-cli",
        reshard::run,
    ),
    (
        "backup",
        "Backing up and restoring 2 GB, beside redis-cli",
        backup::run,
    ),
    (
        "apply",
        "Creating a cluster, beside kubectl and redis-cli",
        apply::run,
    ),
    (
        "plan",
        "An empty plan of 20 clusters, beside that of one",
        plan::run,
    ),
    (
        "large",
        "Growing, reading, rolling and shrinking 102 members, beside a small cluster",
        large::run,
    ),
    (
        "roll",
        "A client's longest pause in a roll, beside kubectl rollout restart",
        roll::run,
    ),
    (
        "controller",
        "The controller with 20 idle clusters, beside none, and its time to a repair",
        controller::run,
    ),
    ("idle", "An idle member's cpu on real nodes", idle::run),
];

fn main() -> ExitCode {
    let name = std::env::args()
        .skip(1)
        .find(|argument| argument != "--bench");
    if name.as_deref() == Some(inventory::READ_ONCE) {
        inventory::read_once();
    } else if let Some((.., run)) = BENCHMARKS.iter().find(|it| Some(it.0) == name.as_deref()) {
        run();
    } else {
        BENCHMARKS
            .iter()
            .for_each(|(name, about, _)| println!("{name:12}{about}"));
        return name.map_or(ExitCode::SUCCESS, |_| ExitCode::from(2));
    }
    ExitCode::SUCCESS
}
