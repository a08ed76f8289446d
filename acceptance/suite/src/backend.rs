//! Which Kubernetes the tests run on, and skipping those that it cannot serve.

use std::io::Write;

const BACKEND: &str = "REDISKUBE_BACKEND";
const REACHES_PODS: &str = "REDISKUBE_REACHES_PODS";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Backend {
    /// A new testbed for each test.
    Testbed,
    /// The same, with real kubelets.
    RealNodes,
    /// The cluster that `KUBECONFIG` names, for one test at a time.
    Kubeconfig,
}

impl Backend {
    pub fn chosen() -> Self {
        match std::env::var(BACKEND).unwrap_or_default().as_str() {
            "" | "testbed" => Self::Testbed,
            "real-nodes" => Self::RealNodes,
            "kubeconfig" => Self::Kubeconfig,
            other => {
                panic!("{BACKEND} is {other:?}, and must be testbed, real-nodes or kubeconfig")
            }
        }
    }

    pub fn variable(self) -> (&'static str, &'static str) {
        match self {
            Self::Testbed => (BACKEND, "testbed"),
            Self::RealNodes => (BACKEND, "real-nodes"),
            Self::Kubeconfig => (BACKEND, "kubeconfig"),
        }
    }
}

/// What a test's body unwinds with when it cannot go on: the thing that it lacks.
pub(crate) struct Lacks(pub String);

pub(crate) fn skip_for_lack_of(what: &str) -> ! {
    std::panic::resume_unwind(Box::new(Lacks(what.into())))
}

pub fn has_real_nodes() -> bool {
    Backend::chosen() == Backend::RealNodes
}

/// Ends the test as skipped where the kubelets are real.
pub fn needs_stand_in(power: &str) {
    if Backend::chosen() != Backend::Testbed {
        skip_for_lack_of(&format!("the stand-in kubelet, to {power}"));
    }
}

/// Ends the test as skipped on a cluster that is no testbed.
pub fn needs_testbed(power: &str) {
    if Backend::chosen() == Backend::Kubeconfig {
        skip_for_lack_of(&format!("the testbed, to {power}"));
    }
}

pub(crate) fn needs_pod_network() {
    let is_reached = std::env::var(REACHES_PODS).is_ok_and(|value| value == "1");
    if Backend::chosen() == Backend::Kubeconfig && !is_reached {
        skip_for_lack_of(&format!("a route to the pods ({REACHES_PODS}=1)"));
    }
}

/// Past the harness's capture, since it has no word for a test that skips itself.
pub(crate) fn say_skipped(lack: &str) {
    let thread = std::thread::current();
    let line = format!(
        "SKIPPED {}: it needs {lack}\n",
        thread.name().unwrap_or_default()
    );
    let _ = std::io::stderr().write_all(line.as_bytes());
}
