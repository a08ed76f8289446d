//! Which tests there are, and the order in which they start.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::arguments::Arguments;
use crate::{Build, command, stdout_of};

const SUITE: &str = "acceptance/suite";
const REAL_NODES: &str = "real_nodes";

/// The starts of `BINARY NAME`, slowest first, so that no slow test is left to run alone at the end.
/// All other tests follow.
const SLOWEST: &[&str] = &[
    REAL_NODES,
    "cluster tls_stages::",
    "cluster engines::",
    "cluster external::",
    "cluster drift::",
    "cluster sentinel::",
    "cluster on_call::",
    "cluster create::terraform_builds",
    "cluster unattended::",
    "cluster security::",
    "cluster backup::",
    "controller ",
    "takeover ",
    "cluster ",
    "examples ",
    "provider ",
    "control_plane ",
    "testbed ",
    "simulation ",
    "settings ",
    "placement ",
];

#[derive(Clone)]
pub struct Binary {
    pub name: String,
    file: PathBuf,
    package: PathBuf,
}

impl Binary {
    /// As Cargo would run it.
    pub fn command(&self) -> Command {
        let mut command = command(&self.file);
        command
            .current_dir(&self.package)
            .env("CARGO_MANIFEST_DIR", &self.package)
            .env_remove("RUST_TEST_THREADS")
            .stdin(Stdio::null());
        command
    }

    fn list(&self, selection: &[String]) -> Result<Vec<String>> {
        let mut list = self.command();
        let listed = stdout_of(list.args(["--list", "--format=terse"]).args(selection))?;
        let names = listed.lines().filter_map(|it| it.strip_suffix(": test"));
        Ok(names.map(Into::into).collect())
    }
}

pub struct Test {
    pub binary: Binary,
    pub name: String,
    pub has_real_nodes: bool,
}

impl fmt::Display for Test {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.binary.name, self.name)
    }
}

#[derive(Default)]
pub struct Catalog {
    pub tests: Vec<Test>,
    /// How many of the selected tests are left out, as part of the long set.
    pub ignored: usize,
}

pub fn read(build: Build, arguments: &Arguments) -> Result<Catalog> {
    let mut catalog = Catalog::default();
    for binary in binaries(build)? {
        let mut names = binary.list(&arguments.selection)?;
        if !arguments.runs_ignored {
            let ignored = binary.list(&["--ignored".into()])?;
            catalog.ignored += names.extract_if(.., |it| ignored.contains(it)).count();
        }
        let has_real_nodes =
            binary.name == REAL_NODES || (build.real_nodes && binary.package.ends_with(SUITE));
        catalog.tests.extend(names.into_iter().map(|name| Test {
            binary: binary.clone(),
            name,
            has_real_nodes,
        }));
    }
    catalog.tests.sort_by_cached_key(|test| {
        let title = test.to_string();
        (rank(&title), title)
    });
    Ok(catalog)
}

fn rank(title: &str) -> usize {
    let place = SLOWEST.iter().position(|start| title.starts_with(start));
    place.unwrap_or(SLOWEST.len())
}

/// Those that `cargo test` would run.
fn binaries(build: Build) -> Result<Vec<Binary>> {
    let mut cargo = build.cargo("test");
    cargo.args(["--no-run", "--quiet"]);
    let messages = stdout_of(cargo.arg("--message-format=json-render-diagnostics"))?;
    let mut binaries = Vec::new();
    for line in messages.lines() {
        let message: Value = serde_json::from_str(line)?;
        if message["profile"]["test"] == true {
            let binary = binary_of(&message);
            binaries.push(binary.with_context(|| format!("cargo names no binary in {line}"))?);
        }
    }
    ensure!(!binaries.is_empty(), "cargo names no test binary");
    Ok(binaries)
}

fn binary_of(artifact: &Value) -> Option<Binary> {
    let manifest = Path::new(artifact["manifest_path"].as_str()?);
    Some(Binary {
        name: artifact["target"]["name"].as_str()?.into(),
        file: artifact["executable"].as_str()?.into(),
        package: manifest.parent()?.into(),
    })
}
