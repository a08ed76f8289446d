//! The controller's pods.

use serde_json::{Value, json};

use super::{NAME, NAMESPACE};
use crate::controller::endpoints::{LIVENESS_PATH, PORT, READINESS_PATH};
use crate::controller::settings::Settings;

const PORT_NAME: &str = "metrics";

pub fn objects(settings: &Settings, image: &str) -> Vec<Value> {
    let labels = json!({ "app.kubernetes.io/name": NAME });
    let metadata = json!({ "name": NAME, "namespace": NAMESPACE });
    let selector = json!({ "matchLabels": labels });
    let deployment = json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": metadata,
        "spec": {
            "replicas": 2,
            "selector": selector,
            "template": {
                "metadata": { "labels": labels },
                "spec": pod(&selector, &container(settings, image)),
            },
        },
    });
    let budget = json!({
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": metadata,
        "spec": {
            "selector": selector,
            "maxUnavailable": 1,
            "unhealthyPodEvictionPolicy": "AlwaysAllow",
        },
    });
    vec![deployment, budget]
}

fn pod(selector: &Value, container: &Value) -> Value {
    // Only preferred, so that one node is enough.
    let apart = ["kubernetes.io/hostname", "topology.kubernetes.io/zone"].map(|key| {
        json!({ "weight": 100, "podAffinityTerm": { "labelSelector": selector, "topologyKey": key } })
    });
    // The usual five minutes would leave it with no standby just when nodes are failing.
    let tolerations = ["not-ready", "unreachable"].map(|state| {
        json!({
            "key": format!("node.kubernetes.io/{state}"),
            "operator": "Exists",
            "effect": "NoExecute",
            "tolerationSeconds": 30,
        })
    });
    json!({
        "serviceAccountName": NAME,
        "affinity": { "podAntiAffinity": { "preferredDuringSchedulingIgnoredDuringExecution": apart } },
        "tolerations": tolerations,
        "terminationGracePeriodSeconds": 30,
        "securityContext": {
            "runAsNonRoot": true,
            "seccompProfile": { "type": "RuntimeDefault" },
        },
        "containers": [container],
        "volumes": [{ "name": "tmp", "emptyDir": {} }],
    })
}

fn container(settings: &Settings, image: &str) -> Value {
    let args = [vec!["controller".to_owned()], settings.as_flags()].concat();
    let probe = |path: &str, period: u32| {
        json!({
            "httpGet": { "path": path, "port": PORT_NAME },
            "periodSeconds": period,
            "timeoutSeconds": 5,
            "failureThreshold": 3,
        })
    };
    json!({
        "name": "controller",
        "image": image,
        "args": args,
        "env": [{
            "name": "POD_NAMESPACE",
            "valueFrom": { "fieldRef": { "apiVersion": "v1", "fieldPath": "metadata.namespace" } },
        }],
        "ports": [{ "name": PORT_NAME, "containerPort": PORT }],
        "livenessProbe": probe(LIVENESS_PATH, 10),
        "readinessProbe": probe(READINESS_PATH, 5),
        "resources": {
            "requests": { "cpu": "50m", "memory": "128Mi" },
            "limits": { "memory": "512Mi" },
        },
        // A restore spools large streams there.
        "volumeMounts": [{ "name": "tmp", "mountPath": "/tmp" }],
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": { "drop": ["ALL"] },
        },
    })
}
