//! Running programs and judging what they did.

use std::fmt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::wait::wait_until;

/// A hung program fails its test, instead of the whole run.
const TIME_LIMIT: Duration = Duration::from_secs(15 * 60);

/// Runs a command to its end.
#[track_caller]
pub fn run(command: &mut Command) -> Outcome {
    spawn(command).wait()
}

/// Starts a command in a process group of its own, as a shell would.
#[track_caller]
pub fn spawn(command: &mut Command) -> Running {
    // Files, unlike pipes, can be read at any time and do not wait for orphans to close them.
    let capture = || NamedTempFile::new().expect("a temporary file");
    let (stdout, stderr) = (capture(), capture());
    let words = [command.get_program()]
        .into_iter()
        .chain(command.get_args());
    let line = words
        .map(|word| word.to_string_lossy())
        .collect::<Vec<_>>()
        .join(" ");
    let child = command
        .process_group(0)
        .stdin(Stdio::null())
        .stdout(stdout.reopen().expect("the file for stdout"))
        .stderr(stderr.reopen().expect("the file for stderr"))
        .spawn()
        .unwrap_or_else(|error| panic!("cannot run `{line}`: {error}"));
    Running {
        line,
        child,
        stdout,
        stderr,
    }
}

/// A started command. Dropping it kills its process group.
pub struct Running {
    line: String,
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    /// Signals the program alone.
    pub fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).expect("the program is running");
    }

    /// Signals the program and its children, as Ctrl-C in a terminal does.
    pub fn signal_group(&self, signal: Signal) {
        killpg(self.pid(), signal).expect("the program is running");
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    /// Its stdout, then its stderr, so far.
    pub fn output(&self) -> String {
        read(&self.stdout) + &read(&self.stderr)
    }

    #[track_caller]
    pub fn wait_for_output(&mut self, text: &str) {
        wait_until(&format!("`{}` to print {text:?}", self.line), || {
            let (running, output) = (self.is_running(), self.output());
            let found = output.contains(text);
            assert!(
                found || running,
                "`{}` ended without printing {text:?}:\n{output}",
                self.line
            );
            found
        });
    }

    #[track_caller]
    pub fn wait(mut self) -> Outcome {
        let start = Instant::now();
        while self.is_running() {
            assert!(
                start.elapsed() < TIME_LIMIT,
                "`{}` hangs:\n{}",
                self.line,
                self.output()
            );
            std::thread::sleep(Duration::from_millis(10));
        }
        let status = self.child.wait().expect("the program has ended");
        Outcome {
            command: self.line.clone(),
            code: status
                .code()
                .unwrap_or_else(|| 128 + status.signal().unwrap_or(0)),
            stdout: read(&self.stdout),
            stderr: read(&self.stderr),
        }
    }

    fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if self.is_running() {
            let _ = killpg(self.pid(), Signal::SIGKILL);
            let _ = self.child.wait();
        }
    }
}

fn read(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&std::fs::read(file.path()).expect("captured output")).into_owned()
}

/// What a command did. The checks return it again, so that they chain.
#[must_use = "check how the command ended"]
#[derive(Clone)]
pub struct Outcome {
    pub command: String,
    /// As a shell reports it: 128 plus the number of a fatal signal.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn exits(&self, code: i32) -> &Self {
        assert!(self.code == code, "expected exit code {code} from {self:?}");
        self
    }

    #[track_caller]
    pub fn succeeds(&self) -> &Self {
        self.exits(0)
    }

    /// Exit code 1: an error, which a plan with changes is not.
    #[track_caller]
    pub fn fails(&self) -> &Self {
        self.exits(1)
    }

    #[track_caller]
    pub fn is_empty_plan(&self) -> &Self {
        self.exits(0).says("No changes.")
    }

    #[track_caller]
    pub fn has_changes(&self) -> &Self {
        self.exits(2)
    }

    /// Whether either stream holds the text, wherever its lines were wrapped, and also as a quoted string.
    pub fn mentions(&self, text: &str) -> bool {
        let unwrap = |text: &str| {
            let words: Vec<_> = text.split_whitespace().collect();
            words.join(" ").replace("\\\"", "\"")
        };
        [&self.stdout, &self.stderr]
            .iter()
            .any(|stream| unwrap(stream).contains(&unwrap(text)))
    }

    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        assert!(self.mentions(text), "expected {text:?} from {self:?}");
        self
    }

    #[track_caller]
    pub fn never_says(&self, text: &str) -> &Self {
        assert!(
            !self.mentions(text),
            "did not expect {text:?} from {self:?}"
        );
        self
    }

    /// Its stdout, parsed.
    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!("expected JSON ({error}) from {self:?}"),
        }
    }
}

impl fmt::Debug for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            command,
            code,
            stdout,
            stderr,
        } = self;
        write!(
            f,
            "`{command}`, which exited with {code}\n--- stdout\n{stdout}\n--- stderr\n{stderr}"
        )
    }
}
