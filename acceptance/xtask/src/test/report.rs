//! What is printed while the tests run, and at their end.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::catalog::{Catalog, Test};
use super::load::Ticks;

const PROGRESS: Duration = Duration::from_secs(120);

pub struct Report {
    tests: usize,
    ignored: usize,
    passed: usize,
    failed: Vec<String>,
    skips: Vec<String>,
    started: Instant,
    last_progress: (Instant, Option<Ticks>),
}

impl Report {
    pub fn new(catalog: &Catalog) -> Self {
        println!("running {} tests", catalog.tests.len());
        Self {
            tests: catalog.tests.len(),
            ignored: catalog.ignored,
            passed: 0,
            failed: Vec::new(),
            skips: Vec::new(),
            started: Instant::now(),
            last_progress: (Instant::now(), Ticks::now()),
        }
    }

    pub fn add(&mut self, test: &Test, passed: bool, took: Duration, output: &str) {
        for skip in skips(output) {
            println!("{skip}");
            self.skips.push(skip.into());
        }
        let verdict = if passed { "ok" } else { "FAILED" };
        println!("test {test} ... {verdict} in {:.1} s", took.as_secs_f32());
        match passed {
            true => self.passed += 1,
            false => self.failed.push(test.to_string()),
        }
    }

    /// Now and then, so that a test that hangs has a name.
    pub fn show_progress<'a>(&mut self, running: impl Iterator<Item = (&'a Test, Instant)>) {
        let (shown, before) = self.last_progress;
        if shown.elapsed() < PROGRESS {
            return;
        }
        let now = Ticks::now();
        self.last_progress = (Instant::now(), now);
        let busy = (now.zip(before)).and_then(|(now, before)| now.percent_busy_since(before));
        println!(
            "After {} minutes, {} of {} tests have ended and {} have failed{}. Running:",
            self.started.elapsed().as_secs() / 60,
            self.passed + self.failed.len(),
            self.tests,
            self.failed.len(),
            busy.map_or(String::new(), |it| format!(". The cpu is {it}% busy")),
        );
        for (test, started) in running {
            println!("    {test}, for {} s", started.elapsed().as_secs());
        }
    }

    pub fn conclude(self) -> Result<()> {
        println!();
        self.skips.iter().for_each(|skip| println!("{skip}"));
        self.failed.iter().for_each(|it| println!("FAILED {it}"));
        let failed = self.failed.len();
        println!(
            "test result: {}. {} passed; {failed} failed; {} ignored; finished in {}s",
            if failed == 0 { "ok" } else { "FAILED" },
            self.passed,
            self.ignored,
            self.started.elapsed().as_secs()
        );
        ensure!(failed == 0, "{failed} of the tests failed");
        Ok(())
    }
}

fn skips(output: &str) -> impl Iterator<Item = &str> {
    let lines = output.lines();
    lines.filter_map(|line| Some(&line[line.find("SKIPPED")?..]))
}

/// By the summaries of the test harness.
pub fn count_passed(output: &str) -> usize {
    let count = |line: &str| -> Option<usize> {
        let (_, counts) = line.strip_prefix("test result: ")?.split_once(". ")?;
        counts.split_once(" passed")?.0.parse().ok()
    };
    output.lines().filter_map(count).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_output_tells_what_ran_and_what_was_skipped() {
        let none = "running 0 tests\n\ntest result: ok. 0 passed; 0 failed; 3 filtered out\n";
        let one = "test a ... SKIPPED a: it needs b\ntest result: ok. 1 passed; 0 failed\n";
        assert_eq!((count_passed(none), count_passed(one)), (0, 1));
        assert_eq!(Vec::from_iter(skips(one)), ["SKIPPED a: it needs b"]);
        assert_eq!(skips(none).count(), 0);
    }
}
