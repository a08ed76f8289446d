//! Runs a test's body inside a testbed of its own, or on the cluster that `KUBECONFIG` names.
//!
//! A process with several threads cannot change its user namespace. So the test binary is started
//! again inside the testbed, with a filter for the one test, and that copy runs the body.

use std::cell::Cell;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rediskube_testbed::{Options, lack_for_real_nodes, paths};

use crate::backend::{Backend, Lacks, has_real_nodes, say_skipped};
use crate::loan::Loan;
use crate::testbed::Testbed;

/// Set for the copy: which of the test's calls of `run` it is to carry out.
const CALL: &str = "REDISKUBE_TEST_CALL";
/// The copy's proof that it reached the end of the body; a filter that matches nothing exits 0 too.
const FINISHED: &str = "<the test body finished>";
/// Precedes the copy's reason to skip the rest of the body.
const LACKS: &str = "<the test body lacks>";
/// Set for the copy: the folder for its files.
const SCRATCH: &str = "REDISKUBE_TEST_FOLDER";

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
        backend: Backend::chosen(),
    }
}

/// A testbed with no nodes; see [`Testbed::load`].
pub fn empty() -> Setup {
    Setup {
        options: Options::default(),
        backend: Backend::chosen(),
    }
}

#[must_use = "nothing starts until `run`"]
pub struct Setup {
    options: Options,
    backend: Backend,
}

impl Setup {
    /// On real kubelets, whichever backend was chosen. The test is skipped where they cannot run.
    pub fn on_real_nodes(mut self) -> Self {
        self.backend = Backend::RealNodes;
        self
    }

    /// On a testbed with the stand-in kubelet, whichever backend was chosen.
    pub fn on_testbed(mut self) -> Self {
        self.backend = Backend::Testbed;
        self
    }

    /// Only the control plane: pods are scheduled and claims bound, but nothing runs.
    pub fn without_agent(mut self) -> Self {
        self.options.no_agent = true;
        self
    }

    /// The oldest supported control plane, with the stand-in kubelet whichever backend was chosen.
    pub fn oldest_kubernetes(mut self) -> Self {
        self.options.oldest_kubernetes = true;
        self.on_testbed()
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
            Ok(wanted) if wanted == call => run_body(self.options.nodes.as_deref(), body),
            Ok(_) => {}
            Err(_) => match self.backend {
                Backend::Testbed => self.run_on_testbed(&call),
                Backend::RealNodes => self.run_on_real_nodes(&call),
                Backend::Kubeconfig => self.run_on_kubeconfig(&call),
            },
        }
    }

    #[track_caller]
    fn run_on_real_nodes(mut self, call: &str) {
        if self.options.no_agent {
            // It has no kubelet of either kind.
            return self.on_testbed().run_on_testbed(call);
        }
        if self.options.ipv6 {
            return say_skipped("the stand-in kubelet, to give pods IPv6 addresses");
        }
        // Whoever has asked for real nodes gets an error instead.
        if let Some(lack) = lack_for_real_nodes().filter(|_| !has_real_nodes()) {
            return say_skipped(lack);
        }
        self.options.real_nodes = true;
        self.run_on_testbed(call);
    }

    #[track_caller]
    fn run_on_testbed(self, call: &str) {
        let mut testbed =
            Command::new(paths::built("rediskube-testbed").expect("the target folder"));
        testbed
            .arg("run")
            .args(self.options.to_args())
            .arg("--")
            .args(this_test())
            .env(SCRATCH, paths::STATE);
        run_copy(testbed, self.backend, call);
    }

    #[track_caller]
    fn run_on_kubeconfig(self, call: &str) {
        let Options {
            nodes,
            no_agent,
            cluster_domain,
            ipv6,
            ..
        } = self.options;
        if no_agent || nodes.is_none() {
            return say_skipped("the testbed, to make up nodes");
        }
        if ipv6 || cluster_domain != Options::default().cluster_domain {
            return say_skipped("the testbed, to choose its network");
        }
        let turn = File::create(paths::built("kubeconfig.lock").expect("the target folder"))
            .expect("a writable target folder");
        turn.lock().expect("a lock");
        let scratch = tempfile::tempdir().expect("a new folder");
        let mut command = rediskube_testbed::command_outside(scratch.path(), &this_test())
            .expect("the programs and the provider");
        command.env(SCRATCH, scratch.path());
        run_copy(command, self.backend, call);
    }
}

fn run_body(scenario: Option<&Path>, body: impl FnOnce(&Testbed)) -> ! {
    let scratch = std::env::var_os(SCRATCH).expect("a folder for the test");
    let bed = Testbed::connect(scratch.into());
    let loan = (Backend::chosen() == Backend::Kubeconfig).then(|| Loan::take(&bed));
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        if let Some((loan, scenario)) = loan.as_ref().zip(scenario) {
            loan.arrange(&bed, scenario);
        }
        bed.grant_apply_role();
        body(&bed);
    }));
    let code = match outcome.map_err(|payload| payload.downcast::<Lacks>()) {
        Ok(()) => 0,
        Err(Ok(lacks)) => {
            println!("{LACKS}{}", lacks.0);
            0
        }
        Err(Err(_)) => {
            eprintln!("{}", bed.report());
            101
        }
    };
    if let Some(loan) = loan {
        loan.give_back(&bed);
    }
    println!("{FINISHED}");
    std::process::exit(code)
}

/// The arguments that run only the current test.
#[track_caller]
fn this_test() -> Vec<String> {
    let binary = std::env::current_exe().expect("the test binary");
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
    [vec![binary.display().to_string()], args].concat()
}

#[track_caller]
fn run_copy(mut command: Command, backend: Backend, call: &str) {
    let (reader, writer) = std::io::pipe().expect("a pipe");
    let mut copy = command
        .envs([(CALL, call), backend.variable()])
        .stdin(Stdio::null())
        .stdout(writer.try_clone().expect("a pipe"))
        .stderr(writer)
        .spawn()
        .expect("the binaries that `cargo build --workspace` makes");
    // It holds the pipe open.
    drop(command);
    let (mut finished, mut reason, mut follows_panic) = (false, String::new(), false);
    for line in BufReader::new(reader).split(b'\n').map_while(Result::ok) {
        let line = String::from_utf8_lossy(&line);
        if std::mem::replace(&mut follows_panic, line.contains(" panicked at ")) {
            reason = format!(": {line}");
        }
        if let Some(rest) = line.strip_suffix(FINISHED) {
            print!("{rest}");
            finished = true;
        } else if let Some((_, lack)) = line.split_once(LACKS) {
            say_skipped(lack);
        } else {
            // Printing it here lets the test harness capture it.
            println!("{line}");
        }
    }
    let status = copy.wait().expect("the copy's exit status");
    assert!(
        status.success() && finished,
        "failed in the testbed ({status}){reason}"
    );
}
