//! The health check of `examples/argocd`, under a real Lua.

use std::process::Command;

use rediskube_acceptance::{Testbed, paths, run, tools};
use serde_json::{Value, json};
use terraform_provider_rediskube::controller::api::conditions::Readiness::{
    Available, Creating, Deleting, Unavailable,
};
use terraform_provider_rediskube::controller::api::conditions::{Note, State, conditions};
use terraform_provider_rediskube::controller::install;

use crate::conditions::second;
use crate::example;

fn in_lua(value: &Value) -> String {
    let entries: Vec<_> = match value {
        Value::Array(items) => items.iter().map(in_lua).collect(),
        Value::Object(fields) => (fields.iter())
            .map(|(key, value)| format!("[{key:?}] = {}", in_lua(value)))
            .collect(),
        Value::Null => return "nil".into(),
        other => return other.to_string(),
    };
    format!("{{{}}}", entries.join(", "))
}

/// `STATUS: MESSAGE`, for an object of generation 2.
fn health(status: &Value) -> String {
    let object = in_lua(&json!({"metadata": {"generation": 2}, "status": status}));
    // Argo CD loads no string library, which takes the methods of strings away too.
    let program = format!(
        "local check = assert(loadfile('examples/argocd/health.lua'))
         debug.setmetatable('', nil)
         local health = setfenv(check, {{ obj = {object}, ipairs = ipairs }})()
         io.write(health.status, ': ', health.message)"
    );
    let mut lua = Command::new(tools::LUA.program("lua"));
    let outcome = run(lua.args(["-e", &program]).current_dir(paths::workspace()));
    outcome.succeeds().stdout.clone()
}

#[test]
fn the_health_follows_the_conditions() {
    let retrying = State::Retrying(Note::new("Unreadable", "No answer."));
    let waiting = State::stalled("AwaitingApproval", "Approve it.");
    for (state, readiness, expected) in [
        (State::Settled, Available, "Healthy: "),
        (State::Settled, Unavailable, "Degraded: It is unavailable."),
        (State::Settled, Deleting, "Progressing: It is not ready."),
        (
            State::working("Creating", "It starts."),
            Creating,
            "Progressing: It starts.",
        ),
        (
            State::working("Updating", "It rolls."),
            Available,
            "Progressing: It rolls.",
        ),
        (retrying, Available, "Progressing: No answer."),
        (
            State::stalled("Refused", "No room."),
            Available,
            "Degraded: No room.",
        ),
        (waiting.clone(), Available, "Suspended: Approve it."),
        (waiting, Unavailable, "Degraded: Approve it."),
        (State::Paused, Available, "Suspended: It is paused."),
    ] {
        let status = |generation| {
            let conditions = conditions(&[], (&state, Some(readiness)), generation, &second(0));
            json!({"observedGeneration": generation, "conditions": conditions})
        };
        let (current, behind) = (health(&status(2)), health(&status(1)));
        assert!(current.starts_with(expected), "{state:?}: {current}");
        assert!(
            behind.starts_with("Progressing: The controller has not"),
            "{behind}"
        );
    }
}

#[test]
fn an_object_that_no_controller_has_read_is_progressing() {
    for status in [
        Value::Null,
        json!({"observedGeneration": -1}),
        json!({"observedGeneration": 2}),
    ] {
        assert!(health(&status).starts_with("Progressing: "), "{status}");
    }
}

pub fn the_check_joins_the_settings_for_every_kind(bed: &Testbed) {
    let folder = paths::workspace().join("examples/argocd");
    let kubectl = |line: &str, last| {
        bed.kubectl(&Vec::from_iter(line.split(' ').chain([last])))
            .succeeds();
    };
    kubectl("create namespace", "argocd");
    kubectl(
        "create configmap argocd-cm -n argocd",
        "--from-literal=other=kept",
    );
    kubectl(
        "apply --server-side --field-manager=rediskube --kustomize",
        folder.to_str().unwrap(),
    );
    let settings = &bed.get("configmap argocd-cm -n argocd")["data"];
    assert_eq!(settings["other"], "kept");
    for definition in install::definitions() {
        let kind = definition["spec"]["names"]["kind"].as_str().unwrap();
        let key = format!("resource.customizations.health.rediskube.io_{kind}");
        assert_eq!(settings[key], example("argocd/health.lua"));
    }
}
