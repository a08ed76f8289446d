//! Runs a test's body inside a testbed of its own.
//!
//! A process with several threads cannot change its user namespace. So the test binary is started
//! again inside the testbed, with a filter for the one test, and that copy runs the body.

use std::cell::Cell;
use std::io::{BufRead, BufReader};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use rediskube_testbed::{Options, paths};

use crate::testbed::Testbed;

/// Set for the copy: which of the test's calls of `run` it is to carry out.
const CALL: &str = "REDISKUBE_TEST_CALL";
/// The copy's proof that it reached the end of the body; a filter that matches nothing exits 0 too.
const FINISHED: &str = "<the test body finished>";

thread_local! {
    static CALLS: Cell<u32> = const { Cell::new(0) };
}

/// The snapshot of a folder in `acceptance/scenarios`.
pub fn scenario_file(name: &str) -> PathBuf {
    paths::workspace()
        .join("acceptance/scenarios")
        .join(name)
        .join("cluster.yaml")
}

/// A testbed with the nodes and other objects of a folder in `acceptance/scenarios`.
pub fn scenario(name: &str) -> Setup {
    Setup {
        options: Options {
            nodes: Some(scenario_file(name)),
            ..Options::default()
        },
    }
}

/// A testbed with no nodes; see [`Testbed::load`].
pub fn empty() -> Setup {
    Setup {
        options: Options::default(),
    }
}

#[must_use = "nothing starts until `run`"]
pub struct Setup {
    options: Options,
}

impl Setup {
    /// Only the control plane: pods are scheduled and claims bound, but nothing runs.
    pub fn without_agent(mut self) -> Self {
        self.options.no_agent = true;
        self
    }

    pub fn cluster_domain(mut self, domain: &str) -> Self {
        self.options.cluster_domain = domain.into();
        self
    }

    pub fn ipv6(mut self) -> Self {
        self.options.ipv6 = true;
        self
    }

    /// Starts the testbed, runs `body` in it, and stops it.
    ///
    /// Call it on the test's own thread, as often as you like. The body runs in another process,
    /// so it cannot change the caller's variables, and the code before this call runs there again.
    #[track_caller]
    pub fn run(self, body: impl FnOnce(&Testbed)) {
        let call = CALLS.replace(CALLS.get() + 1).to_string();
        match std::env::var(CALL) {
            Ok(wanted) if wanted == call => run_body(body),
            Ok(_) => {}
            Err(_) => self.run_copy(&call),
        }
    }

    #[track_caller]
    fn run_copy(self, call: &str) {
        let args: Vec<String> = match std::thread::current().name() {
            Some("main") => std::env::args().skip(1).collect(),
            Some(test) => [
                test,
                "--exact",
                "--include-ignored",
                "--nocapture",
                "--quiet",
            ]
            .map(Into::into)
            .into(),
            None => panic!("a testbed must be run from the test's own thread"),
        };
        let (reader, writer) = std::io::pipe().expect("a pipe");
        let mut testbed =
            Command::new(paths::built("rediskube-testbed").expect("the target folder"))
                .arg("run")
                .args(self.options.to_args())
                .arg("--")
                .arg(std::env::current_exe().expect("the test binary"))
                .args(args)
                .env(CALL, call)
                .stdin(Stdio::null())
                .stdout(writer.try_clone().expect("a pipe"))
                .stderr(writer)
                .spawn()
                .expect("the testbed's binary, which `cargo build --workspace` makes");
        let (mut finished, mut reason, mut follows_panic) = (false, String::new(), false);
        for line in BufReader::new(reader).split(b'\n').map_while(Result::ok) {
            let line = String::from_utf8_lossy(&line);
            if std::mem::replace(&mut follows_panic, line.contains(" panicked at ")) {
                reason = format!(": {line}");
            }
            match line.strip_suffix(FINISHED) {
                Some(rest) => {
                    print!("{rest}");
                    finished = true;
                }
                // Printing it here lets the test harness capture it.
                None => println!("{line}"),
            }
        }
        let status = testbed.wait().expect("the testbed's exit status");
        assert!(
            status.success() && finished,
            "failed in the testbed ({status}){reason}"
        );
    }
}

fn run_body(body: impl FnOnce(&Testbed)) -> ! {
    let bed = Testbed::connect();
    if catch_unwind(AssertUnwindSafe(|| body(&bed))).is_err() {
        eprintln!("{}", bed.report());
        std::process::exit(101);
    }
    println!("{FINISHED}");
    std::process::exit(0)
}
