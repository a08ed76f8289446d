//! The controller, on real Redis processes and under the role that `manifests` prints.

mod catalog;
mod confinement;
mod leader;
mod lifecycle;
mod owner;
mod plan;
mod process;
mod repair;

use rediskube_acceptance::{Manifest, Testbed, wait_for};
use serde_json::{Value, json};

const UNPULLABLE: &str = "registry.invalid/nothing:8.8.0";

/// Three shards with one replica each, safe against the loss of a zone.
fn zone_safe(bed: &Testbed) -> Manifest<'_> {
    let arguments = json!({"survive": "zone", "nodeSelector": {"role": "cache"}});
    bed.redis_cluster("sessions", &arguments)
}

/// One server, which is the cheapest cluster to make.
fn standalone<'a>(bed: &'a Testbed, name: &str) -> Manifest<'a> {
    let arguments = json!({"mode": "standalone"});
    bed.redis_cluster(name, &arguments)
}

/// Waits for an event about an object of the default namespace, and returns its message.
#[track_caller]
fn event(bed: &Testbed, about: &str, reason: &str) -> String {
    let selector = format!("involvedObject.name%3D{about},reason%3D{reason}");
    let path = format!("/api/v1/namespaces/default/events?fieldSelector={selector}");
    wait_for(&format!("the event {reason} about {about}"), || {
        Some(bed.read(&path)?["items"][0]["message"].as_str()?.to_owned())
    })
}

#[track_caller]
fn recorded_target(bed: &Testbed, cluster: &str) -> Value {
    let target = bed.record(cluster)["target"].take();
    assert!(target.is_object());
    target
}

fn kubectl(bed: &Testbed, line: &str) {
    bed.kubectl(&Vec::from_iter(line.split(' '))).succeeds();
}

fn has_stateful_set(bed: &Testbed, name: &str) -> bool {
    let path = format!("/apis/apps/v1/namespaces/default/statefulsets/{name}");
    bed.read(&path).is_some()
}

#[track_caller]
fn assert_says(text: &(impl ToString + ?Sized), part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} is not in: {text}");
}
