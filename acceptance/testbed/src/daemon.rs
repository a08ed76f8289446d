//! A testbed that outlives the command that started it.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::options::{Launch, Options};
use crate::{environment, isolation, paths};

/// The supervisor's last word to `up`.
pub(crate) const READY: &str = "ready";

/// The folder that records one such testbed.
pub(crate) struct Daemon {
    folder: PathBuf,
}

impl Daemon {
    /// `$REDISKUBE_TESTBED`, or `.testbed` in the checkout.
    pub fn from_env() -> Self {
        let named = std::env::var_os("REDISKUBE_TESTBED").filter(|folder| !folder.is_empty());
        Self {
            folder: named.map_or_else(|| paths::workspace().join(".testbed"), PathBuf::from),
        }
    }

    pub fn up(&self, options: Options) -> Result<()> {
        fs::create_dir_all(&self.folder)
            .with_context(|| format!("cannot create {}", self.folder.display()))?;
        // The testbed inherits the lock, so a recorded process id counts only while it lives.
        let lock = File::create(self.folder.join("lock"))?;
        ensure!(
            lock.try_lock().is_ok(),
            "a testbed is already up: run `cargo xtask testbed down`, or name another folder in \
             REDISKUBE_TESTBED"
        );
        let _ = fs::remove_file(self.folder.join("pid"));
        let log = self.folder.join("log");
        let launch = Launch {
            options,
            command: Vec::new(),
        };
        let mut host = isolation::this_program()
            .args(["host", &serde_json::to_string(&launch)?])
            .stdin(lock)
            .stdout(Stdio::piped())
            .stderr(File::create(&log)?)
            .spawn()?;
        let mut lines = BufReader::new(host.stdout.take().context("no pipe")?).lines();
        if let Some(pid) = lines.next() {
            fs::write(self.folder.join("pid"), pid?)?;
        }
        if lines.next().transpose()?.as_deref() == Some(READY) {
            return Ok(());
        }
        host.wait()?;
        let reason = fs::read_to_string(&log)?;
        bail!(
            "the testbed did not start: {}",
            reason.trim().trim_start_matches("error: ")
        )
    }

    /// Returns once every process is gone, and whether there were any.
    pub fn down(&self) -> Result<bool> {
        let Some(init) = self.init()? else {
            return Ok(false);
        };
        kill(Pid::from_raw(init), Signal::SIGKILL)?;
        File::open(self.folder.join("lock"))?.lock_shared()?;
        Ok(true)
    }

    /// Moves this process into the testbed, unless it is in one already.
    pub fn enter(&self) -> Result<()> {
        if environment::is_inside() {
            return Ok(());
        }
        let init = self
            .init()?
            .context("no testbed is up: run `cargo xtask testbed up --nodes FILE`")?;
        let folder = std::env::current_dir()?;
        isolation::enter(init, &["user", "mnt", "net", "pid"])?;
        std::env::set_current_dir(&folder)
            .with_context(|| format!("{} does not exist in the testbed", folder.display()))
    }

    fn init(&self) -> Result<Option<i32>> {
        let lock = File::open(self.folder.join("lock"));
        if !lock.is_ok_and(|lock| lock.try_lock_shared().is_err()) {
            return Ok(None);
        }
        ensure!(
            !environment::is_inside(),
            "a testbed cannot be stopped from inside one"
        );
        let pid = fs::read_to_string(self.folder.join("pid")).unwrap_or_default();
        let pid = pid.parse().ok().filter(|pid| *pid > 1);
        pid.context("the testbed is still starting").map(Some)
    }
}
