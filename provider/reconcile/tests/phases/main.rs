//! Tables for the phases of `next`. Each case damages or changes a healthy cluster in one way.

mod backup;
mod builder;
mod changes;
mod findings;
mod maintenance;
mod managed;
mod members;
mod obstacles;
mod outage;
mod reach;
mod repair;
mod resize;
mod sentinels;
mod shards;
mod takeover;
mod waves;

use rediskube_model::record::Record;
use rediskube_model::step::{Action, Step};
use rediskube_reconcile::plan::Snapshot;
use rediskube_reconcile::{Next, Obstacle};

use builder::{Cluster, id};

enum Expected {
    Steps(Vec<Step>),
    /// The first obstacle and the others with its reason, each as `describe` gives it.
    Waits(&'static [&'static str]),
    /// The record, changed in this way and no other.
    Saves(fn(&mut Record)),
    Done,
}

fn step(member: &str, action: Action) -> Expected {
    Expected::Steps(vec![Step::On(id(member), action)])
}

fn step_on_each(members: &[&str], action: Action) -> Expected {
    let steps = members.iter().map(|it| Step::On(id(it), action.clone()));
    Expected::Steps(steps.collect())
}

/// Such as `NoPrimary, 15s, then 0-1 Promote(Forced): there is no primary`.
fn describe(obstacle: &Obstacle) -> String {
    let patience = obstacle.patience.map(|it| format!(", {}s", it.as_secs()));
    let last_resort = obstacle.last_resort.as_ref().map(|step| match step {
        Step::On(member, action) => format!(", then {member} {action:?}"),
        other => format!(", then {other:?}"),
    });
    let terms: String = [patience, last_resort].into_iter().flatten().collect();
    format!("{}{terms}: {obstacle}", obstacle.reason())
}

/// Reports every case that fails, and not only the first.
#[track_caller]
fn check(cases: impl IntoIterator<Item = (&'static str, Cluster, Expected)>) {
    let failures = cases.into_iter().filter_map(|(name, cluster, expected)| {
        let difference = difference(&cluster, expected)?;
        Some(format!("{name}: {difference}"))
    });
    let failures = Vec::from_iter(failures);
    assert!(failures.is_empty(), "\n{}", failures.join("\n\n"));
}

fn difference(cluster: &Cluster, expected: Expected) -> Option<String> {
    let next = cluster.next();
    let expected = match expected {
        Expected::Steps(steps) => Next::Steps(steps),
        Expected::Done => Next::Done,
        Expected::Saves(edit) => {
            let mut record = cluster.record.clone();
            edit(&mut record);
            Next::Save(Box::new(record))
        }
        Expected::Waits(expected) => {
            let Next::Wait(obstacles) = &next else {
                return Some(format!("expected {expected:?}, and got {next:?}"));
            };
            let alike = (obstacles.iter()).filter(|it| it.reason() == obstacles[0].reason());
            let lines = Vec::from_iter(alike.map(describe));
            return (lines != expected)
                .then(|| format!("expected {expected:?}, and got {lines:?}"));
        }
    };
    (next != expected).then(|| format!("expected {expected:?}, and got {next:?}"))
}

impl From<Cluster> for Snapshot {
    fn from(cluster: Cluster) -> Self {
        Self {
            record: cluster.record,
            observed: cluster.observed,
            survey: None,
        }
    }
}
