//! Judges whether the controller's memory stays flat. A restart would hide a leak, so each process is judged alone.

use rediskube_acceptance::Memory;

/// In these a new process still meets kinds of work for the first time.
const WARM_UP_ROUNDS: usize = 3;
const FEWEST_ROUNDS: usize = WARM_UP_ROUNDS + 6;
const MAX_GROWTH_MEGABYTES: f64 = 4.0;
/// Only anonymous memory is judged, since a debug build has several times the code of a release.
const MAX_MEGABYTES: f64 = 50.0;

/// The memory after each round, by process.
#[derive(Default)]
pub struct Samples {
    ended: Vec<Vec<Memory>>,
    present: Vec<Memory>,
}

impl Samples {
    pub fn start_process(&mut self) {
        self.ended.push(std::mem::take(&mut self.present));
    }

    pub fn add(&mut self, memory: Memory) {
        self.present.push(memory);
    }

    /// Either way it gives the figures.
    pub fn judge(&self) -> Result<String, String> {
        let processes = || self.ended.iter().chain([&self.present]);
        let highest = (processes().flatten().map(|it| it.anonymous)).fold(0.0, f64::max);
        let growths = Vec::from_iter(processes().filter_map(|it| Some((growth(it)?, it.len()))));
        let words = |(growth, rounds): &(f64, usize)| format!("{growth:+.1} MB in {rounds} rounds");
        let judged = match growths.is_empty() {
            true => format!("not judged, since no process lasted {FEWEST_ROUNDS} rounds"),
            false => Vec::from_iter(growths.iter().map(words)).join(", "),
        };
        let figures = format!(
            "at most {highest:.1} MB anonymous; processes: {}; growth: {judged}",
            processes().count()
        );
        if highest > MAX_MEGABYTES {
            Err(format!("the controller takes too much memory: {figures}"))
        } else if growths.iter().any(|it| it.0 > MAX_GROWTH_MEGABYTES) {
            Err(format!("the controller's memory is not flat: {figures}"))
        } else {
            Ok(format!("the controller's memory: {figures}"))
        }
    }
}

/// From the first third of a warm process's rounds to the last.
fn growth(rounds: &[Memory]) -> Option<f64> {
    let warm = (rounds.get(WARM_UP_ROUNDS..)).filter(|_| rounds.len() >= FEWEST_ROUNDS)?;
    let third = warm.len() / 3;
    Some(median(&warm[warm.len() - third..]) - median(&warm[..third]))
}

fn median(rounds: &[Memory]) -> f64 {
    let mut sizes = Vec::from_iter(rounds.iter().map(|it| it.anonymous));
    sizes.sort_by(f64::total_cmp);
    sizes[(sizes.len() - 1) / 2].midpoint(sizes[sizes.len() / 2])
}

#[cfg(test)]
mod tests {
    use super::*;

    const CODE: f64 = 20.0;

    /// Each process has its number of rounds, and `size` gives its heap after each.
    fn judge(processes: &[u32], size: impl Fn(u32) -> f64) -> Result<String, String> {
        let mut samples = Samples::default();
        for (number, rounds) in processes.iter().enumerate() {
            if number > 0 {
                samples.start_process();
            }
            for anonymous in (0..*rounds).map(&size) {
                samples.add(Memory {
                    resident: CODE + anonymous,
                    anonymous,
                    peak: CODE + anonymous,
                });
            }
        }
        samples.judge()
    }

    #[test]
    fn warming_up_and_one_high_round_are_no_growth() {
        let size = |round| match round {
            0..3 => 2.0,
            19 => 40.0,
            _ => 15.0,
        };
        let summary = judge(&[20], size).unwrap();
        assert!(summary.ends_with("+0.0 MB in 20 rounds"), "{summary}");
    }

    #[test]
    fn a_slow_leak_fails_a_long_process() {
        let complaint = judge(&[100], |round| 10.0 + 0.07 * f64::from(round)).unwrap_err();
        assert!(complaint.contains("not flat"), "{complaint}");
    }

    #[test]
    fn restarts_hide_no_leak() {
        let complaint = judge(&[2, 15, 0, 4], |round| 10.0 + f64::from(round)).unwrap_err();
        assert!(complaint.ends_with("+8.0 MB in 15 rounds"), "{complaint}");
    }

    #[test]
    fn short_processes_are_held_only_to_the_limit() {
        let summary = judge(&[8, 8], |round| 5.0 * f64::from(round)).unwrap();
        assert!(summary.contains("not judged"), "{summary}");
        let complaint = judge(&[1], |_| 51.0).unwrap_err();
        assert!(complaint.contains("too much"), "{complaint}");
    }
}
