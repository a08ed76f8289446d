//! The project's chores. This crate stays small so that `cargo xtask` starts at once.

mod dist;
mod test;

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};

const USAGE: &str = "\
Usage: cargo xtask [--release] COMMAND

  bench [NAME]    Run a benchmark in a release build; with no name, list them
  demo            Build a Redis Cluster on a testbed, use it, and clean up
  soak [OPTIONS]  Run random changes and faults under a writing client (see soak --help)
  dist [BUILD]    Package a release in target/dist: of this machine, or of each OS_ARCH=BINARY
  k3s [FILTER]    Another name for test --real-nodes
  picture         Draw docs/plan.svg from a real plan
  settings        Write the table of each engine's settings from the pinned servers
  test [FILTER]   Run the checks and tests, or the tests named by FILTER; --ignored: the long set
  testbed ...     Run a testbed by hand: up, exec, down and more (see testbed --help)
  tools           Install the pinned programs

With --real-nodes, bench, demo, soak and test run on real kubelets, in containers of a Docker engine.";

const REAL_NODES: &str = "--real-nodes";

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let args: Vec<&str> = args.iter().map(String::as_str).collect();
    let release = args.first() == Some(&"--release");
    let mut args = args[usize::from(release)..].to_vec();
    let real_nodes = match args.first() {
        Some(&("bench" | "demo" | "soak" | "test")) => {
            args.extract_if(.., |it| *it == REAL_NODES).count() > 0
        }
        other => other == Some(&"k3s"),
    };
    let build = Build {
        release,
        real_nodes,
    };
    let result = match &args[..] {
        ["bench", name @ ..] => bench(build, name),
        ["demo"] => build.hand_over("rediskube-demo", &[]),
        ["soak", options @ ..] => build.hand_over("rediskube-soak", options),
        ["dist", builds @ ..] => dist::dist(builds),
        ["picture"] => build.hand_over("rediskube-picture", &[]),
        ["settings"] => settings(build),
        ["test" | "k3s", filter @ ..] => test::test(build, filter),
        ["testbed", rest @ ..] => testbed(build, rest),
        ["tools"] => build.hand_over("rediskube-testbed", &["tools"]),
        ["help" | "--help" | "-h"] => {
            println!("{USAGE}");
            Ok(())
        }
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    result.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn bench(build: Build, name: &[&str]) -> Result<()> {
    let mut release = Build::RELEASE.cargo("build");
    step("Build", release.args(["--bins", "--bench", "bench"]))?;
    let mut bench = cargo();
    bench.args(["bench", "--workspace", "--quiet", "--bench", "bench", "--"]);
    Err(bench.args(name).envs(build.backend()).exec().into())
}

fn settings(build: Build) -> Result<()> {
    step(
        "Build",
        build
            .cargo("build")
            .args(["--bins", "--example", "settings"]),
    )?;
    install_tools(build)?;
    step(
        "Ask the servers",
        &mut Command::new(build.binary("examples/settings")?),
    )
}

fn testbed(build: Build, args: &[&str]) -> Result<()> {
    // Code that does not compile must not keep anyone from stopping a testbed or a node.
    let uses_provider = matches!(args.first(), Some(&("up" | "run" | "exec")));
    let binary = build.binary("rediskube-testbed")?;
    if !uses_provider && binary.exists() {
        return Err(Command::new(binary).args(args).exec().into());
    }
    build.hand_over("rediskube-testbed", args)
}

/// Returns the folder that holds the programs.
fn install_tools(build: Build) -> Result<PathBuf> {
    let mut testbed = Command::new(build.binary("rediskube-testbed")?);
    let folder = stdout_of(testbed.arg("tools"));
    let folder = folder.context("the pinned programs could not be installed")?;
    Ok(folder.trim_end().into())
}

fn stdout_of(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output();
    let program = command.get_program().display();
    let output = output.with_context(|| format!("cannot run {program}"))?;
    ensure!(output.status.success(), "{program} failed");
    Ok(String::from_utf8(output.stdout)?)
}

fn step(name: &str, command: &mut Command) -> Result<()> {
    eprintln!("==> {name}");
    let start = Instant::now();
    let status = command.current_dir(workspace()).status();
    if !status
        .with_context(|| format!("cannot run {}", command.get_program().display()))?
        .success()
    {
        bail!("{name} failed");
    }
    eprintln!("    {name}: passed in {:.0?}", start.elapsed());
    Ok(())
}

#[derive(Clone, Copy)]
struct Build {
    release: bool,
    real_nodes: bool,
}

impl Build {
    const RELEASE: Self = Self {
        release: true,
        real_nodes: false,
    };

    fn backend(self) -> Option<(&'static str, &'static str)> {
        self.real_nodes
            .then_some(("REDISKUBE_BACKEND", "real-nodes"))
    }

    /// Always the whole workspace: another selection gives dependencies other features and builds
    /// them again.
    fn cargo(self, subcommand: &str) -> Command {
        let mut command = cargo();
        command
            .args([subcommand, "--workspace"])
            .args(self.release.then_some("--release"));
        command
    }

    fn binary(self, name: &str) -> Result<PathBuf> {
        let xtask = std::env::current_exe()?;
        let target = xtask
            .ancestors()
            .nth(2)
            .context("xtask is not in a target folder")?;
        Ok(target
            .join(if self.release { "release" } else { "debug" })
            .join(name))
    }

    /// Builds, then becomes the binary, so that signals reach it.
    fn hand_over(self, name: &str, args: &[&str]) -> Result<()> {
        let binary = self.binary(name)?;
        let mut build = self.cargo("build");
        // Testbed commands come one after another, so only their first build is shown.
        let is_routine = name == "rediskube-testbed" && binary.exists();
        build
            .args(is_routine.then_some("--quiet"))
            .stdin(Stdio::null());
        ensure!(build.status()?.success(), "the build failed");
        Err(Command::new(binary)
            .args(args)
            .envs(self.backend())
            .exec()
            .into())
    }
}

fn cargo() -> Command {
    command(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
}

fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    // `cargo run` describes xtask in these. Build scripts that read one would run again for it.
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(&name);
        }
    }
    command.current_dir(workspace());
    command
}

fn workspace() -> &'static Path {
    let manifest = Path::new(env!("CARGO_MANIFEST_DIR"));
    manifest.ancestors().nth(2).unwrap_or(manifest)
}
