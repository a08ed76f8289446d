//! How long a node takes to bring a changed ConfigMap or Secret to a running pod.

use std::time::Duration;

use sha2::{Digest, Sha256};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

/// A kubelet takes up to 90 s, which most tests have no time for.
const LONGEST_BY_DEFAULT: Duration = Duration::from_secs(8);

pub(in crate::agent) struct Lag {
    longest: watch::Sender<Duration>,
}

impl Default for Lag {
    fn default() -> Self {
        Self {
            longest: watch::Sender::new(LONGEST_BY_DEFAULT),
        }
    }
}

impl Lag {
    /// Also for the waits that have begun.
    pub fn set(&self, longest: Duration) {
        self.longest.send_replace(longest);
    }

    pub async fn wait(&self, node: &str) {
        let (since, mut longest) = (Instant::now(), self.longest.subscribe());
        loop {
            let lag = of_node(node, *longest.borrow_and_update());
            tokio::select! {
                () = sleep(lag.saturating_sub(since.elapsed())) => return,
                _ = longest.changed() => {}
            }
        }
    }
}

/// From half to all of `longest`, so that pods disagree for a while, and the same ones in every run.
fn of_node(node: &str, longest: Duration) -> Duration {
    let head_start = longest / 2 / u32::from(u8::MAX) * u32::from(Sha256::digest(node)[0]);
    longest - head_start
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn nodes_lag_by_different_times_of_four_to_eight_seconds() {
        let lags: BTreeSet<_> = (1..=6)
            .map(|number| of_node(&format!("cache-{number}"), LONGEST_BY_DEFAULT))
            .collect();
        assert_eq!(lags.len(), 6);
        let range = Duration::from_secs(4)..=Duration::from_secs(8);
        assert!(lags.iter().all(|lag| range.contains(lag)), "{lags:?}");
    }
}
