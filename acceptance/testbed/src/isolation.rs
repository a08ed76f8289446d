//! The namespaces that hold a testbed, and the way into them.
//!
//! Three processes start one. The *host* makes the namespaces. Its child is their *init*: when
//! that ends, the kernel kills every other process in them. Init's child is the *supervisor*.
//! Each dies with the one before it, even after SIGKILL.

use std::fs::{self, File};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result, ensure};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, setns, unshare};
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::wait::{WaitStatus, wait};
use nix::unistd::{Pid, getgid, getppid, getuid};

use crate::options::Launch;
use crate::paths;

const NONE: Option<&str> = None;

/// This program again, even if a build has replaced its file meanwhile.
pub(crate) fn this_program() -> Command {
    let mut command = Command::new("/proc/self/exe");
    std::os::unix::process::CommandExt::arg0(&mut command, "rediskube-testbed");
    command
}

/// An exit status as a shell reports it.
pub(crate) fn exit_code(status: ExitStatus) -> i32 {
    status
        .code()
        .unwrap_or_else(|| 128 + status.signal().unwrap_or(0))
}

/// The first stage. With no command it outlives its parent, and prints init's process id.
pub(crate) fn host(launch: &Launch) -> Result<i32> {
    let (parent, uid, gid) = (getppid(), getuid(), getgid());
    fs::create_dir_all(paths::STATE).with_context(|| format!("cannot create {}", paths::STATE))?;
    let namespaces = CloneFlags::CLONE_NEWUSER
        | CloneFlags::CLONE_NEWPID
        | CloneFlags::CLONE_NEWNS
        | CloneFlags::CLONE_NEWNET;
    unshare(namespaces)
        .map_err(std::io::Error::from)
        .and_then(|()| fs::write("/proc/self/setgroups", "deny"))
        .and_then(|()| fs::write("/proc/self/uid_map", format!("0 {uid} 1")))
        .and_then(|()| fs::write("/proc/self/gid_map", format!("0 {gid} 1")))
        .context("cannot create a user namespace: see \"Requirements\" in docs/testing.md")?;
    let detached = launch.command.is_empty();
    if detached {
        nix::unistd::setsid()?;
    } else {
        set_pdeathsig(Signal::SIGKILL)?;
        ensure!(
            getppid() == parent,
            "the process that asked for the testbed has ended"
        );
    }
    let mut init = this_program()
        .args([
            "init",
            &std::process::id().to_string(),
            &serde_json::to_string(launch)?,
        ])
        .spawn()?;
    if detached {
        println!("{}", init.id());
    }
    Ok(exit_code(init.wait()?))
}

/// The second stage: mounts the private file systems, then reaps orphans until the supervisor ends.
pub(crate) fn init(host: u32, launch: &Launch) -> Result<i32> {
    ensure!(
        std::process::id() == 1,
        "only the testbed itself runs this command"
    );
    set_pdeathsig(Signal::SIGKILL)?;
    // getppid cannot see out of the namespace, but the /proc that is still mounted can.
    let status = fs::read_to_string("/proc/self/status")?;
    ensure!(
        status.contains(&format!("\nPPid:\t{host}\n")),
        "the testbed's host has ended"
    );

    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE)?;
    let restricted = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
    mount(Some("proc"), "/proc", Some("proc"), restricted, NONE).context("cannot mount /proc")?;
    mount_tmpfs(Path::new(paths::STATE))?;

    let supervisor = this_program()
        .args(["supervise", &serde_json::to_string(launch)?])
        .spawn()?
        .id() as i32;
    loop {
        match wait()? {
            WaitStatus::Exited(pid, code) if pid.as_raw() == supervisor => return Ok(code),
            WaitStatus::Signaled(pid, signal, _) if pid.as_raw() == supervisor => {
                return Ok(128 + signal as i32);
            }
            _ => {}
        }
    }
}

/// Hides a folder of the host behind an empty one, for this testbed only.
pub(crate) fn mount_tmpfs(folder: &Path) -> Result<()> {
    mount(
        Some("tmpfs"),
        folder,
        Some("tmpfs"),
        MsFlags::empty(),
        Some("mode=0755"),
    )
    .with_context(|| format!("cannot mount a tmpfs on {}", folder.display()))
}

/// Moves this process, which must have one thread, into the named namespaces of another, in order.
pub(crate) fn enter(pid: i32, namespaces: &[&str]) -> Result<()> {
    let files = namespaces
        .iter()
        .map(|name| File::open(format!("/proc/{pid}/ns/{name}")))
        .collect::<Result<Vec<_>, _>>()
        .with_context(|| format!("cannot open the namespaces of process {pid}"))?;
    for (file, name) in files.iter().zip(namespaces) {
        setns(file, CloneFlags::empty())
            .with_context(|| format!("cannot enter the {name} namespace of process {pid}"))?;
    }
    Ok(())
}

/// Runs a command as if it had replaced this process, which entering a process namespace rules out.
pub(crate) fn run_in_foreground(command: &mut Command) -> Result<i32> {
    let mut child = command
        .spawn()
        .with_context(|| format!("cannot run {}", command.get_program().display()))?;
    let watched: SigSet = [
        Signal::SIGCHLD,
        Signal::SIGHUP,
        Signal::SIGINT,
        Signal::SIGQUIT,
        Signal::SIGTERM,
    ]
    .into_iter()
    .collect();
    watched.thread_block()?;
    let signals = SignalFd::with_flags(&watched, SfdFlags::SFD_CLOEXEC)?;
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(exit_code(status));
        }
        // What the kernel sends is either about the child or, from the terminal, reached it too.
        if let Some(info) = signals.read_signal()?.filter(|info| info.ssi_code <= 0) {
            kill(
                Pid::from_raw(child.id() as i32),
                Signal::try_from(info.ssi_signo as i32)?,
            )?;
        }
    }
}
