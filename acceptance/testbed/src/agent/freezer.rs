//! Stops and continues all processes of a container, which are those of its process namespace.

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// Returns once none of them runs.
pub(super) async fn freeze(main: Pid) -> Result<()> {
    let mut signalled = BTreeSet::new();
    loop {
        // One may have forked since the last look.
        let mut pending = processes(main)?;
        pending.retain(|pid| signalled.insert(*pid) || is_running(*pid));
        if pending.is_empty() {
            return Ok(());
        }
        signal(&pending, Signal::SIGSTOP);
        tokio::time::sleep(Duration::from_millis(3)).await;
    }
}

pub(super) fn thaw(main: Pid) -> Result<()> {
    signal(&processes(main)?, Signal::SIGCONT);
    Ok(())
}

fn signal(processes: &[Pid], signal: Signal) {
    for pid in processes {
        // It may have just ended.
        let _ = kill(*pid, signal);
    }
}

pub(super) fn processes(main: Pid) -> Result<Vec<Pid>> {
    let namespace = |pid: Pid| fs::read_link(format!("/proc/{pid}/ns/pid")).ok();
    let own = namespace(main).context("the container has ended")?;
    Ok(fs::read_dir("/proc")?
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .map(Pid::from_raw)
        .filter(|pid| namespace(*pid).as_ref() == Some(&own))
        .collect())
}

/// A parent that waits for its stopped child in `vfork` is in state D, and never shows as stopped.
fn is_running(pid: Pid) -> bool {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    status.contains("\nState:\tR") || status.contains("\nState:\tS")
}
