//! Where a testbed's cpu time goes.

use std::collections::BTreeMap;
use std::fs;

use crate::report::figure;

const TICKS_PER_SECOND: f64 = 100.0;
/// Idle, and waiting for a disk.
const IDLE_COLUMNS: [usize; 2] = [3, 4];
const COMMANDS: &str = "Terraform and the provider";

/// The cpu seconds that each kind of process has taken. A process that has ended counts for its parent.
/// The processes of real nodes are out of sight.
pub struct Spent(BTreeMap<&'static str, f64>);

impl Spent {
    pub fn so_far() -> Self {
        let mut kinds = BTreeMap::new();
        let own = std::process::id().to_string();
        for process in fs::read_dir("/proc").unwrap().flatten() {
            let id = process.file_name().to_string_lossy().into_owned();
            let stat = fs::read_to_string(process.path().join("stat")).ok();
            let stat = stat.filter(|_| id.parse::<u32>().is_ok());
            let Some((name, [itself, children])) = stat.as_deref().and_then(seconds) else {
                continue;
            };
            let owners = if id == own {
                ["the benchmark and its client", COMMANDS]
            } else {
                kinds_of(name)
            };
            for (kind, seconds) in owners.into_iter().zip([itself, children]) {
                *kinds.entry(kind).or_default() += seconds;
            }
        }
        Self(kinds)
    }

    pub fn since(mut self, earlier: &Self) -> Self {
        for (kind, seconds) in &mut self.0 {
            *seconds -= earlier.0.get(kind).unwrap_or(&0.0);
        }
        self
    }

    /// Of the commands that the benchmark has run to their end.
    pub fn by_commands(&self) -> f64 {
        self.0[COMMANDS]
    }

    pub fn show(&self, runs: usize) {
        for (kind, seconds) in &self.0 {
            figure(&format!("    cpu of {kind}"), seconds / runs as f64, "s");
        }
    }
}

/// Prints what the cores do during `work`. No pod may end in it, since all its time would count as probes.
pub fn profiled(work: impl FnOnce()) {
    let before = Spent::so_far();
    work();
    Spent::so_far().since(&before).show(1);
}

/// The cpu seconds of all cores during `work`, which unlike the kinds stay right when pods end.
pub fn with_machine_cpu<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let before = busy_seconds();
    let result = work();
    (result, busy_seconds() - before)
}

fn busy_seconds() -> f64 {
    let stat = fs::read_to_string("/proc/stat").unwrap();
    let ticks = stat.split_whitespace().skip(1).take(7).enumerate();
    let busy = ticks.filter(|(column, _)| !IDLE_COLUMNS.contains(column));
    busy.map(|(_, it)| it.parse::<f64>().unwrap()).sum::<f64>() / TICKS_PER_SECOND
}

/// The name in a `/proc/PID/stat`, with the seconds of the process and of its children that have ended.
fn seconds(stat: &str) -> Option<(&str, [f64; 2])> {
    let (head, fields) = stat.rsplit_once(") ")?;
    let ticks = fields.split(' ').skip(11).take(4).map(|it| it.parse().ok());
    let ticks: Vec<f64> = ticks.collect::<Option<_>>()?;
    let sums = [ticks[0] + ticks[1], ticks[2] + ticks[3]];
    Some((
        head.split_once('(')?.1,
        sums.map(|it| it / TICKS_PER_SECOND),
    ))
}

/// For a process of this name, and for its children. The kernel cuts a name off at 15 bytes.
fn kinds_of(name: &str) -> [&'static str; 2] {
    match name {
        "redis-server" | "valkey-server" => ["the servers"; 2],
        "kube-apiserver" => ["the API server"; 2],
        "etcd" | "kube-scheduler" | "kube-controller" => ["the rest of Kubernetes"; 2],
        "testbed" | "rediskube-testb" => ["the stand-in", "the probes"],
        _ => ["the pods' scripts"; 2],
    }
}
