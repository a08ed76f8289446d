//! Timing, and figures beside their targets.

pub fn median<T: Ord + Copy>(mut values: Vec<T>) -> T {
    values.sort_unstable();
    values[values.len() / 2]
}

/// The milliseconds that one run keeps this thread on a processor. For work that never waits, that
/// is the time it takes on an idle machine. The kernel counts in ticks, so runs repeat for a second.
pub fn cpu_millis<T>(mut work: impl FnMut() -> T) -> f64 {
    let (start, mut runs) = (thread_cpu_millis(), 0.0);
    while thread_cpu_millis() - start < 1000.0 {
        std::hint::black_box(work());
        runs += 1.0;
    }
    (thread_cpu_millis() - start) / runs
}

fn thread_cpu_millis() -> f64 {
    const MILLIS_PER_TICK: f64 = 10.0;
    let stat = std::fs::read_to_string("/proc/thread-self/stat").unwrap();
    let after_name = stat.rsplit_once(") ").unwrap().1;
    let user_and_system = after_name.split(' ').skip(11).take(2);
    let ticks = user_and_system.map(|ticks| ticks.parse::<f64>().unwrap());
    ticks.sum::<f64>() * MILLIS_PER_TICK
}

pub fn figure(what: &str, value: f64, unit: &str) {
    println!("{what:58}{value:10.2} {unit}");
}

pub fn at_most(what: &str, value: f64, unit: &str, target: f64) {
    judged(
        what,
        value,
        unit,
        &format!("at most {target}"),
        value <= target,
    );
}

pub fn at_least(what: &str, value: f64, unit: &str, target: f64) {
    judged(
        what,
        value,
        unit,
        &format!("at least {target}"),
        value >= target,
    );
}

fn judged(what: &str, value: f64, unit: &str, target: &str, is_met: bool) {
    let verdict = if is_met { "met" } else { "MISSED" };
    figure(what, value, &format!("{unit:5} ({target}: {verdict})"));
}
