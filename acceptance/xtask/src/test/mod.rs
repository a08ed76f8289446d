//! `cargo xtask test`: builds, checks, and runs the tests of all binaries in one pool.

mod arguments;
mod catalog;
mod checks;
mod load;
mod pool;
mod report;
mod room;

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::thread::{self, ScopedJoinHandle};

use anyhow::{Result, ensure};

use crate::{Build, cargo, install_tools, step};
use arguments::Arguments;
use pool::Pool;
use report::Report;
use room::Limits;

pub fn test(build: Build, words: &[&str]) -> Result<()> {
    let arguments = Arguments::parse(words)?;
    let everything = words.is_empty() && !build.real_nodes;
    if everything {
        step("Rust formatting", cargo().args(["fmt", "--all", "--check"]))?;
        checks::run(&build_beside_downloads(build)?)?;
    } else {
        step("Build", build.cargo("build").arg("--all-targets"))?;
        install_tools(build)?;
    }
    let catalog = catalog::read(build, &arguments)?;
    if arguments.only_lists {
        catalog.tests.iter().for_each(|test| println!("{test}"));
        return Ok(());
    }

    eprintln!("==> Tests");
    let limits = match arguments.threads {
        Some(threads) => Limits::exactly(threads),
        None => Limits::for_cores(thread::available_parallelism().map_or(2, usize::from)),
    };
    let mut report = Report::new(&catalog);
    let mut pool = Pool::new(build, &arguments, limits, catalog.tests)?;
    // A low priority does not count against containers, so nothing is compiled beside real nodes.
    pool.run_while(Pool::has_real_nodes, &mut report)?;
    let (clippy, docs) = thread::scope(|scope| {
        let beside = scope.spawn(|| {
            let clippy = everything.then(|| clippy(build));
            (clippy.unwrap_or(Ok(())), doc_tests(build, words))
        });
        pool.run_while(Pool::has_tests, &mut report)?;
        anyhow::Ok(join(beside))
    })?;
    let tests = report.conclude();
    let failures = [clippy, docs, tests].into_iter().filter_map(Result::err);
    let failures: Vec<_> = failures.map(|error| format!("{error:#}")).collect();
    ensure!(failures.is_empty(), "{}", failures.join("; "));
    Ok(())
}

/// Returns the folder that holds the programs.
fn build_beside_downloads(build: Build) -> Result<PathBuf> {
    // With a test among the targets, the dependencies have the features of the whole build.
    let targets = ["--bin", "rediskube-testbed", "--test", "testbed"];
    step("Build the testbed", build.cargo("build").args(targets))?;
    thread::scope(|scope| {
        let downloads = scope.spawn(|| {
            let tools = install_tools(build)?;
            let mut images = Command::new(build.binary("rediskube-testbed")?);
            if !images
                .arg("images")
                .stdin(Stdio::null())
                .status()?
                .success()
            {
                eprintln!("warning: the tests on real nodes will try to build their images again");
            }
            Ok(tools)
        });
        step("Build the rest", build.cargo("build").arg("--all-targets"))?;
        join(downloads)
    })
}

fn clippy(build: Build) -> Result<()> {
    let mut clippy = build.cargo("clippy");
    clippy.args(["--quiet", "--all-targets", "--", "-D", "warnings"]);
    step("Clippy", &mut in_idle_time(&clippy))
}

fn doc_tests(build: Build, words: &[&str]) -> Result<()> {
    let mut tests = build.cargo("test");
    tests.args(["--quiet", "--doc", "--no-fail-fast", "--"]);
    let output = in_idle_time(tests.args(words)).output()?;
    let (stdout, stderr) = (
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr),
    );
    if !output.status.success() {
        eprintln!("{stdout}{stderr}");
    }
    ensure!(output.status.success(), "the doc tests failed");
    eprintln!("Doc tests: {} passed", report::count_passed(&stdout));
    Ok(())
}

/// The same command at the lowest priority, which the pool does not count as load.
fn in_idle_time(command: &Command) -> Command {
    let mut nice = Command::new("nice");
    nice.args(["-n", "19"])
        .arg(command.get_program())
        .args(command.get_args())
        .current_dir(crate::workspace());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => nice.env(name, value),
            None => nice.env_remove(name),
        };
    }
    nice
}

fn join<T>(thread: ScopedJoinHandle<T>) -> T {
    (thread.join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
