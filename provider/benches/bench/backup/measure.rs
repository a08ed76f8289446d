//! What a command costs, and what a client notices of it.

use std::fs;
use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use rediskube_acceptance::{Endpoint, Outcome, spawn};

use super::data::CLIENT_PREFIX;

const POLL: Duration = Duration::from_millis(10);
const WRITE_PAUSE: Duration = Duration::from_millis(2);
const TICKS_PER_SECOND: f64 = 100.0;
/// These tags fall into the first, the second and the last third of the slots.
pub const CLIENT_TAGS: [&str; 3] = ["b", "c", "a"];

pub struct Cost {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub peak_megabytes: f64,
}

/// Runs a command that must succeed.
pub fn cost(command: &mut Command) -> (Cost, Outcome) {
    let (start, cpu) = (Instant::now(), cpu_seconds_of_children());
    let (mut running, mut peak) = (spawn(command), None);
    while running.is_running() {
        peak = peak.max(peak_kib(running.id()));
        std::thread::sleep(POLL);
    }
    let outcome = running.wait();
    outcome.succeeds();
    let cost = Cost {
        seconds: start.elapsed().as_secs_f64(),
        cpu_seconds: cpu_seconds_of_children() - cpu,
        peak_megabytes: f64::from(peak.expect("a look at the process")) * 1024.0 / 1e6,
    };
    (cost, outcome)
}

/// The high-water mark of resident memory.
fn peak_kib(process: u32) -> Option<u32> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let mark = status.lines().find_map(|it| it.strip_prefix("VmHWM:"))?;
    mark.trim().strip_suffix(" kB")?.parse().ok()
}

/// Of those that have ended.
fn cpu_seconds_of_children() -> f64 {
    let stat = fs::read_to_string("/proc/self/stat").unwrap();
    let after_name = stat.rsplit_once(") ").unwrap().1;
    let user_and_system = after_name.split(' ').skip(13).take(2);
    let ticks = user_and_system.map(|ticks| ticks.parse::<f64>().unwrap());
    ticks.sum::<f64>() / TICKS_PER_SECOND
}

/// Also returns the milliseconds of the slowest write of a client that writes to each shard in turn.
pub fn under_writes<T>(endpoint: &Endpoint, work: impl FnOnce() -> T) -> (T, f64) {
    let mut client = endpoint.connect_cluster().unwrap();
    let mut write = move |tag: &str| {
        let (key, start) = (format!("{CLIENT_PREFIX}{{{tag}}}"), Instant::now());
        redis::Cmd::incr(key, 1).exec(&mut client).unwrap();
        start.elapsed()
    };
    for tag in CLIENT_TAGS {
        write(tag);
    }
    let (at_work, end) = mpsc::channel::<()>();
    let client = std::thread::spawn(move || {
        let goes_on = |_: &&str| end.recv_timeout(WRITE_PAUSE) == Err(RecvTimeoutError::Timeout);
        let tags = CLIENT_TAGS.into_iter().cycle();
        tags.take_while(goes_on).map(write).max().unwrap()
    });
    let result = work();
    drop(at_work);
    (result, client.join().unwrap().as_secs_f64() * 1000.0)
}
