//! A running container: bubblewrap, and below it the main process as PID 1 of its own namespace.
//!
//! So it behaves as under a container runtime: it gets only the signals that it handles, and when
//! it ends the kernel kills whatever it started.

use std::fs::{self, File};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use command_fds::{CommandFdExt, FdMapping};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};
use tokio::sync::{mpsc, oneshot, watch};

use super::freezer;
use super::sandbox::Launch;
use super::server::logs::tail;
use super::state::now;
use crate::{isolation, tools};

/// Dropping it kills the container.
pub(super) struct Process {
    pub started_at: Time,
    launch: Launch,
    pid: Pid,
    signals: mpsc::UnboundedSender<Signal>,
    exit: watch::Receiver<Option<i32>>,
}

impl Process {
    /// Returns once the container's own program runs.
    pub async fn start(launch: Launch) -> Result<Self> {
        let (progress, progress_writer) = std::io::pipe()?;
        File::create(&launch.log)?;
        let log = File::options().append(true).open(&launch.log)?;
        let mut command = std::process::Command::new(tools::BUBBLEWRAP.program("bwrap"));
        command
            .args(["--json-status-fd", "3"])
            .args(&launch.args)
            .env_clear()
            .envs(&launch.env)
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .fd_mappings(vec![FdMapping {
                parent_fd: progress_writer.into(),
                child_fd: 3,
            }])?;
        let progress = BufReader::new(pipe::Receiver::from_owned_fd(progress.into())?).lines();
        let child = launch
            .host
            .inside(move || Ok(Command::from(command).spawn()?))?;

        let (signals, signals_receiver) = mpsc::unbounded_channel();
        let (exit_sender, exit) = watch::channel(None);
        let (started_sender, started) = oneshot::channel();
        tokio::spawn(attend(
            child,
            progress,
            started_sender,
            signals_receiver,
            exit_sender,
        ));
        let complaint = |_| {
            fs::read_to_string(&launch.log)
                .unwrap_or_default()
                .trim()
                .to_owned()
        };
        let pid = started
            .await
            .map_err(complaint)
            .map_err(anyhow::Error::msg)?;
        Ok(Self {
            started_at: now(),
            launch,
            pid,
            signals,
            exit,
        })
    }

    pub fn signal(&self, signal: Signal) {
        let _ = self.signals.send(signal);
    }

    /// With the signal of the image that it started from, which the pod may no longer name.
    pub fn ask_to_stop(&self) {
        self.signal(self.launch.stop_signal);
    }

    pub async fn freeze(&self) -> Result<()> {
        freezer::freeze(self.pid).await
    }

    /// Of all the container's processes. Unlike a kubelet's figure, it leaves out the page cache.
    pub fn resident_bytes(&self) -> u128 {
        let kibibytes = |pid: &Pid| {
            let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
            let line = status.lines().find_map(|it| it.strip_prefix("RssAnon:"))?;
            line.split_whitespace().next()?.parse::<u128>().ok()
        };
        let processes = freezer::processes(self.pid).unwrap_or_default();
        processes.iter().filter_map(kibibytes).sum::<u128>() << 10
    }

    pub fn thaw(&self) -> Result<()> {
        freezer::thaw(self.pid)
    }

    /// The exit code, once every process of the container is gone.
    pub async fn wait(&self) -> i32 {
        let mut exit = self.exit.clone();
        exit.wait_for(Option::is_some)
            .await
            .ok()
            .and_then(|code| *code)
            .unwrap_or(255)
    }

    /// Starts another command in the container, with all three streams piped.
    pub fn exec(&self, argv: &[String]) -> Result<(Child, KillOnDrop)> {
        ensure!(self.exit.borrow().is_none(), "the container has ended");
        let child = Command::from(isolation::this_program())
            .args(["enter", &self.pid.to_string(), &self.launch.folder, "--"])
            .args(argv)
            .env_clear()
            .envs(&self.launch.env)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let group = child.id().map(|id| Pid::from_raw(id as i32));
        Ok((child, KillOnDrop(group)))
    }

    /// Runs a command in the container, and fails with its output if it does.
    pub async fn check(&self, argv: &[String]) -> Result<()> {
        let (child, guard) = self.exec(argv)?;
        let output = child.wait_with_output().await?;
        guard.disarm();
        let said = [output.stdout, output.stderr].concat();
        ensure!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&said).trim()
        );
        Ok(())
    }

    /// The termination message, within the kubelet's limits.
    pub fn last_words(&self, code: i32, policy: Option<&str>) -> Option<String> {
        let last = |bytes: &[u8], limit: usize| {
            String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(limit)..]).into_owned()
        };
        let mut message = last(&fs::read(&self.launch.termination_log).ok()?, 4096);
        if message.is_empty() && code != 0 && policy == Some("FallbackToLogsOnError") {
            message = last(tail(&fs::read(&self.launch.log).ok()?, 80), 2048);
        }
        Some(message).filter(|message| !message.is_empty())
    }
}

/// Kills a process group whose command is no longer waited for.
pub(super) struct KillOnDrop(Option<Pid>);

impl KillOnDrop {
    pub fn disarm(mut self) {
        self.0 = None;
    }
}

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        if let Some(group) = self.0 {
            let _ = killpg(group, Signal::SIGKILL);
        }
    }
}

type Progress = Lines<BufReader<pipe::Receiver>>;

/// Owns the child, so that no signal goes to a process id after its end.
async fn attend(
    mut child: Child,
    mut progress: Progress,
    started: oneshot::Sender<Pid>,
    mut signals: mpsc::UnboundedReceiver<Signal>,
    exit: watch::Sender<Option<i32>>,
) {
    let Ok(pid) = await_program(&mut child, &mut progress).await else {
        // Its complaint must be in the log before `started` is dropped.
        let _ = child.wait().await;
        return;
    };
    let _ = started.send(pid);
    let mut is_wanted = true;
    let status = loop {
        tokio::select! {
            biased;
            status = child.wait() => break status,
            signal = signals.recv(), if is_wanted => {
                is_wanted = signal.is_some();
                let _ = kill(pid, signal.unwrap_or(Signal::SIGKILL));
            }
        }
    };
    exit.send_replace(Some(status.map_or(255, isolation::exit_code)));
}

/// Until bubblewrap has handed over, a command that entered the container would see the host's files.
async fn await_program(child: &mut Child, progress: &mut Progress) -> Result<Pid> {
    let first: Value = serde_json::from_str(&progress.next_line().await?.context("no process")?)?;
    let pid = Pid::from_raw(
        first["child-pid"]
            .as_i64()
            .context("no process")?
            .try_into()?,
    );
    while child.try_wait()?.is_none() {
        if fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|name| name != "bwrap\n") {
            return Ok(pid);
        }
        tokio::time::sleep(Duration::from_millis(3)).await;
    }
    // Bubblewrap reports an exit code only for a program that it did start.
    progress
        .next_line()
        .await?
        .map(|_| pid)
        .context("the program did not start")
}
