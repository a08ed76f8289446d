//! How busy the machine has lately been.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

const INTERVAL: Duration = Duration::from_secs(1);
/// Ten seconds, since a test's need comes in bursts.
const SAMPLES: usize = 11;

/// The time of all cores since the machine started.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ticks {
    /// Without the work of a low priority, which gives way to a test.
    busy: u64,
    all: u64,
}

impl Ticks {
    pub fn now() -> Option<Self> {
        Self::parse(&std::fs::read_to_string("/proc/stat").ok()?)
    }

    fn parse(stat: &str) -> Option<Self> {
        let fields = stat.strip_prefix("cpu ")?.split_whitespace().take(8);
        let numbers: Vec<u64> = fields.map(|it| it.parse().ok()).collect::<Option<_>>()?;
        let [user, nice, system, idle, iowait, irq, softirq, steal] = numbers[..] else {
            return None;
        };
        let busy = user + system + irq + softirq + steal;
        let all = busy + nice + idle + iowait;
        Some(Self { busy, all })
    }

    pub fn percent_busy_since(self, before: Self) -> Option<u64> {
        let busy = self.busy.checked_sub(before.busy)?;
        (100 * busy).checked_div(self.all.checked_sub(before.all)?)
    }
}

#[derive(Default)]
pub struct Load(VecDeque<(Instant, Ticks)>);

impl Load {
    /// Call it at least once a second. It knows nothing at first.
    pub fn percent_busy(&mut self) -> Option<u64> {
        let samples = &mut self.0;
        if (samples.back()).is_none_or(|(time, _)| time.elapsed() >= INTERVAL) {
            samples.push_back((Instant::now(), Ticks::now()?));
        }
        if samples.len() > SAMPLES {
            samples.pop_front();
        }
        samples.back()?.1.percent_busy_since(samples.front()?.1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_of_a_low_priority_is_no_load_and_stolen_time_is() {
        let before = Ticks::parse("cpu  100 100 100 100 100 0 0 0 0 0\ncpu0 1").unwrap();
        let after = Ticks::parse("cpu  120 150 110 105 105 0 0 10 0 0\ncpu0 1").unwrap();
        assert_eq!(after.percent_busy_since(before), Some(40));
        assert_eq!(after.percent_busy_since(after), None);
        assert_eq!(Ticks::parse("cpu  1 2 3"), None);
    }
}
