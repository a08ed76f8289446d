//! How the kubelet checks on a container, and tells it to stop.

use k8s_openapi::api::core::v1::{ExecAction, HTTPGetAction, Lifecycle, LifecycleHandler, Probe};

use super::fields::{port_number, strings};

/// What is not set is left to Kubernetes.
pub(super) struct Timing(Probe);

impl Timing {
    pub(super) fn every(seconds: i32) -> Self {
        Self(Probe {
            period_seconds: Some(seconds),
            ..Probe::default()
        })
    }

    pub(super) fn timeout(mut self, seconds: i32) -> Self {
        self.0.timeout_seconds = Some(seconds);
        self
    }

    /// How many in a row fail the probe.
    pub(super) fn failures(mut self, count: i32) -> Self {
        self.0.failure_threshold = Some(count);
        self
    }
}

pub(super) fn member_script(verb: &str) -> Option<Vec<String>> {
    strings(["sh", "/rediskube/scripts/member.sh", verb])
}

pub(super) fn script_probe(verb: &str, timing: Timing) -> Probe {
    Probe {
        exec: Some(script_action(verb)),
        ..timing.0
    }
}

pub(super) fn http_probe(path: &str, port: u16, timing: Timing) -> Probe {
    Probe {
        http_get: Some(HTTPGetAction {
            path: Some(path.into()),
            port: port_number(port),
            ..HTTPGetAction::default()
        }),
        ..timing.0
    }
}

pub(super) fn script_before_stop(verb: &str) -> Lifecycle {
    Lifecycle {
        pre_stop: Some(LifecycleHandler {
            exec: Some(script_action(verb)),
            ..LifecycleHandler::default()
        }),
        ..Lifecycle::default()
    }
}

fn script_action(verb: &str) -> ExecAction {
    ExecAction {
        command: member_script(verb),
    }
}
