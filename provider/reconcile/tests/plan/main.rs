//! Tables for the planner, for its cap, and for the choice of a failover's method.

#[path = "../phases/builder.rs"]
#[expect(dead_code, reason = "the tables of the phases use the rest")]
mod builder;
mod cap;
mod failover;
mod forecast;
mod outage;
mod refusals;
mod scene;
mod schedule;
mod takeover;
mod targets;

use std::fmt::Debug;

/// Each case is a name, what came out, and what should have. Reports every case that fails.
#[track_caller]
fn check<T: Debug + PartialEq<U>, U: Debug>(cases: impl IntoIterator<Item = (&'static str, T, U)>) {
    let failures = cases
        .into_iter()
        .filter(|(_, got, expected)| got != expected);
    let failures =
        Vec::from_iter(failures.map(|(name, got, expected)| {
            format!("{name}: expected {expected:?}, and got {got:?}")
        }));
    assert!(failures.is_empty(), "\n{}", failures.join("\n\n"));
}
