//! Runs each test in a process of its own, as soon as there is room for it.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Child;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::arguments::Arguments;
use super::catalog::Test;
use super::load::Load;
use super::report::{Report, count_passed};
use super::room::{Limits, Occupancy};
use crate::Build;

const POLL: Duration = Duration::from_millis(20);

pub struct Pool<'a> {
    build: Build,
    arguments: &'a Arguments,
    limits: Limits,
    logs: PathBuf,
    load: Load,
    waiting: Vec<Test>,
    /// The oldest first.
    running: Vec<Running>,
}

struct Running {
    test: Test,
    process: Child,
    started: Instant,
    log: Option<PathBuf>,
}

impl<'a> Pool<'a> {
    pub fn new(
        build: Build,
        arguments: &'a Arguments,
        limits: Limits,
        tests: Vec<Test>,
    ) -> Result<Self> {
        Ok(Self {
            build,
            arguments,
            limits,
            logs: build.binary("test-logs")?,
            load: Load::default(),
            waiting: tests,
            running: Vec::new(),
        })
    }

    fn unfinished(&self) -> impl Iterator<Item = &Test> {
        self.running.iter().map(|it| &it.test).chain(&self.waiting)
    }

    pub fn has_tests(&self) -> bool {
        self.unfinished().next().is_some()
    }

    pub fn has_real_nodes(&self) -> bool {
        self.unfinished().any(|test| test.has_real_nodes)
    }

    pub fn run_while(&mut self, condition: fn(&Self) -> bool, report: &mut Report) -> Result<()> {
        while condition(self) {
            while let Some(test) = self.take_next() {
                let running = self.start(test)?;
                self.running.push(running);
            }
            std::thread::sleep(POLL);
            self.collect(report)?;
            report.show_progress(self.running.iter().map(|it| (&it.test, it.started)));
        }
        Ok(())
    }

    fn take_next(&mut self) -> Option<Test> {
        let running = self.running.iter();
        let now = Occupancy {
            tests: running.len(),
            with_real_nodes: running.filter(|it| it.test.has_real_nodes).count(),
            age_of_newest: (self.running.last()).map_or(Duration::MAX, |it| it.started.elapsed()),
            percent_busy: self.load.percent_busy(),
        };
        let may_start = |test: &Test| self.limits.admit(now, test.has_real_nodes);
        let next = self.waiting.iter().position(may_start)?;
        Some(self.waiting.remove(next))
    }

    fn start(&self, test: Test) -> Result<Running> {
        let mut command = test.binary.command();
        command
            .args([&test.name, "--exact", "--include-ignored", "--nocapture"])
            .args(&self.arguments.for_each_test)
            .envs(self.build.backend());
        let mut log = None;
        if !self.arguments.is_uncaptured {
            let folder = self.logs.join(&test.binary.name);
            fs::create_dir_all(&folder)?;
            let path = folder.join(format!("{}.log", test.name.replace("::", ".")));
            // A file, unlike a pipe, does not wait for orphans to close it.
            let file = File::create(log.insert(path))?;
            command.stdout(file.try_clone()?).stderr(file);
        }
        let process = command.spawn();
        Ok(Running {
            process: process.with_context(|| format!("cannot start {test}"))?,
            test,
            started: Instant::now(),
            log,
        })
    }

    fn collect(&mut self, report: &mut Report) -> Result<()> {
        for mut running in std::mem::take(&mut self.running) {
            let Some(status) = running.process.try_wait()? else {
                self.running.push(running);
                continue;
            };
            let log = running.log.as_ref().map(fs::read).transpose()?;
            let output = String::from_utf8_lossy(log.as_deref().unwrap_or_default());
            // The harness also succeeds when the name matches no test.
            let passed = status.success() && (log.is_none() || count_passed(&output) > 0);
            if !passed || self.arguments.shows_output {
                println!("---- {} ({status}) ----\n{output}", running.test);
            }
            report.add(&running.test, passed, running.started.elapsed(), &output);
        }
        Ok(())
    }
}
