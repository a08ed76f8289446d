//! A builder for pods that run a shell script.

use rediskube_acceptance::Testbed;
use serde_json::{Value, json};

/// Unlike a bare `sleep` as PID 1, it ends on SIGTERM.
pub const IDLE: &str = "trap 'exit 0' TERM; sleep 1000 & wait";

pub struct Pod(Value);

pub fn container(name: &str, script: &str) -> Value {
    json!({"name": name, "image": "busybox", "command": ["sh", "-c", script]})
}

pub fn pod(name: &str, script: &str) -> Pod {
    let spec = json!({"containers": [container("main", script)]});
    Pod(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}))
}

impl Pod {
    pub fn spec(mut self, field: &str, value: Value) -> Self {
        self.0["spec"][field] = value;
        self
    }

    pub fn main(mut self, field: &str, value: Value) -> Self {
        self.0["spec"]["containers"][0][field] = value;
        self
    }

    /// Mounts the claim at `/data`.
    pub fn claim(self, name: &str) -> Self {
        self.spec(
            "volumes",
            json!([{"name": "data", "persistentVolumeClaim": {"claimName": name}}]),
        )
        .main(
            "volumeMounts",
            json!([{"name": "data", "mountPath": "/data"}]),
        )
    }

    pub fn create(self, bed: &Testbed) {
        bed.apply(&self.0.to_string());
    }
}

pub fn create_claim(bed: &Testbed, name: &str, class: &str) {
    let spec = json!({
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": class,
        "resources": {"requests": {"storage": "1Gi"}},
    });
    let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec});
    bed.apply(&claim.to_string());
}

pub fn main_status(pod: &Value) -> &Value {
    &pod["status"]["containerStatuses"][0]
}

/// Returns the container's status once it is waiting for this reason.
pub fn await_waiting(bed: &Testbed, name: &str, reason: &str) -> Value {
    let pod = bed.wait_for_pod(name, reason, |pod| {
        main_status(pod)["state"]["waiting"]["reason"] == reason
    });
    main_status(&pod).clone()
}
