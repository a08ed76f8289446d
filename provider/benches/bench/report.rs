//! Timing, and figures beside their targets.

use std::time::{Duration, Instant};

pub fn median<T: Ord + Copy>(mut values: Vec<T>) -> T {
    values.sort_unstable();
    values[values.len() / 2]
}

pub fn median_time<T>(runs: usize, mut work: impl FnMut() -> T) -> Duration {
    let once = |_| {
        let start = Instant::now();
        std::hint::black_box(work());
        start.elapsed()
    };
    median((0..runs).map(once).collect())
}

pub fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1000.0
}

pub fn figure(what: &str, value: f64, unit: &str) {
    println!("{what:58}{value:10.2} {unit}");
}

pub fn at_most(what: &str, value: f64, unit: &str, target: f64) {
    let verdict = if value <= target { "met" } else { "MISSED" };
    figure(
        what,
        value,
        &format!("{unit:5} (at most {target}: {verdict})"),
    );
}
