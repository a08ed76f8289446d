//! Waiting on a condition.

use std::fmt::Debug;
use std::time::{Duration, Instant};

/// Long enough for a loaded machine. Only a failing test waits it out.
pub(crate) const PATIENCE: Duration = Duration::from_secs(180);

/// Tries until `attempt` succeeds. Panics with its last error if it never does.
#[track_caller]
pub fn eventually<T, E: Debug>(what: &str, mut attempt: impl FnMut() -> Result<T, E>) -> T {
    let start = Instant::now();
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(error) if start.elapsed() > PATIENCE => {
                panic!("gave up after {PATIENCE:?} waiting for {what}: {error:?}")
            }
            Err(_) => std::thread::sleep(
                (start.elapsed() / 10).clamp(Duration::from_millis(20), Duration::from_secs(1)),
            ),
        }
    }
}

/// Tries until `attempt` gives a value.
#[track_caller]
pub fn wait_for<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    eventually(what, || attempt().ok_or("it did not happen"))
}

/// Tries until `condition` holds.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}
