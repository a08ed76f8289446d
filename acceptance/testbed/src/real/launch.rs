//! Starts the container that holds the control plane and the command, and removes all when that ends.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, bail};
use futures::StreamExt;
use testcontainers::ImageExt;
use testcontainers::bollard::Docker;
use testcontainers::bollard::container::LogOutput;
use testcontainers::bollard::query_parameters::LogsOptions;
use testcontainers::core::Mount;
use testcontainers::runners::AsyncRunner;
use tokio::signal::unix::{SignalKind, signal};

use super::SITE;
use super::engine::{self, Site, read_only};
use super::images::Images;
use crate::options::Launch;
use crate::{paths, tools};

/// The variables that the command inherits.
const INHERITED: [&str; 3] = ["REDISKUBE_", "RUST_", "TF_LOG"];

/// What this machine lacks to run real nodes.
pub fn lack() -> Option<&'static str> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let can_build = std::env::split_paths(&path).any(|it| it.join("mmdebstrap").exists());
    if engine::socket().is_none() {
        Some("a Docker engine on this machine")
    } else if !can_build && !Images::current().have_roots() {
        Some("mmdebstrap, to build the node image")
    } else {
        None
    }
}

/// Does nothing on a machine that cannot run real nodes.
pub(crate) fn build_images() -> Result<()> {
    if lack().is_some() {
        return Ok(());
    }
    tools::install()?;
    tokio::runtime::Runtime::new()?
        .block_on(async { Images::current().build(&engine::connect().await?).await })
}

pub(crate) fn launch(launch: &Launch) -> Result<i32> {
    if let Some(lack) = lack() {
        bail!("real nodes need {lack}");
    }
    // A test that is killed takes its testbed with it.
    nix::sys::prctl::set_pdeathsig(nix::sys::signal::Signal::SIGTERM)?;
    drop(tools::install_missing([tools::COREDNS].into_iter())?);
    tokio::runtime::Runtime::new()?.block_on(async {
        let engine = engine::connect().await?;
        Images::current().build(&engine).await?;
        let (site, _lifeline) = new_site(&engine).await?;
        let mut interrupts = signal(SignalKind::interrupt())?;
        let mut terminations = signal(SignalKind::terminate())?;
        let outcome = tokio::select! {
            outcome = run(launch, &site, &engine) => outcome,
            _ = interrupts.recv() => Ok(130),
            _ = terminations.recv() => Ok(143),
        };
        let removed = site.remove(&engine).await;
        outcome.and_then(|code| removed.map(|()| code))
    })
}

/// First removes what is left of the testbeds whose owners were killed.
async fn new_site(engine: &Docker) -> Result<(Site, File)> {
    fs::create_dir_all(Site::lifelines())?;
    let turn = File::open(Site::lifelines())?;
    turn.lock()?;
    for entry in fs::read_dir(Site::lifelines())? {
        let site = Site {
            name: entry?.file_name().to_string_lossy().into(),
        };
        if File::open(site.lifeline()).is_ok_and(|file| file.try_lock_shared().is_ok()) {
            site.remove(engine).await?;
        }
    }
    let site = Site {
        name: format!("rediskube-{:08x}", rand::random::<u32>()),
    };
    let lifeline = File::create(site.lifeline())?;
    lifeline.lock()?;
    Ok((site, lifeline))
}

async fn run(launch: &Launch, site: &Site, engine: &Docker) -> Result<i32> {
    site.create_network(engine).await?;
    let program = std::env::current_exe()?.display().to_string();
    let folder = std::env::current_dir()?;
    let socket = engine::socket().context("the container engine has gone")?;
    let command = [&program, "supervise", &serde_json::to_string(launch)?];
    let mut request = site
        .container("control", &command)
        .with_mount(Mount::bind_mount(
            socket.display().to_string(),
            engine::SOCKET,
        ))
        .with_working_dir(folder.display().to_string())
        .with_env_var(SITE, &site.name);
    let mut folders = vec![paths::workspace().into(), paths::built("")?, folder];
    folders.sort();
    folders.dedup_by(|inner, outer| inner.starts_with(outer));
    for folder in &folders {
        request = request.with_mount(read_only(folder));
    }
    // Tests run it, and the node image has only what the pods run.
    let promtool = Path::new(tools::PROMTOOL);
    if promtool.exists() {
        request = request.with_mount(read_only(promtool));
    }
    for (name, value) in std::env::vars() {
        if INHERITED.iter().any(|start| name.starts_with(start)) {
            request = request.with_env_var(name, value);
        }
    }
    // Its removal is left to the site, which knows of the nodes too.
    let control = std::mem::ManuallyDrop::new(request.start().await?);
    let all = LogsOptions {
        follow: true,
        stdout: true,
        stderr: true,
        ..LogsOptions::default()
    };
    let mut output = engine.logs(control.id(), Some(all));
    while let Some(piece) = output.next().await {
        match piece? {
            LogOutput::StdErr { message } => std::io::stderr().write_all(&message)?,
            other => std::io::stdout().write_all(&other.into_bytes())?,
        }
    }
    Ok(engine::exit_code(&control).await?.try_into()?)
}
