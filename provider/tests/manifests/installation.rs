//! `manifests | kubectl apply`.

use rediskube_acceptance::Testbed;
use serde_json::json;

use crate::command::manifests;
use crate::{documents, send};

pub fn it_can_be_repeated_in_either_way(bed: &Testbed) {
    let printed = manifests(&[]).succeeds().stdout.clone();
    send(bed, "apply", &printed)
        .succeeds()
        .never_says("Warning");
    send(bed, "apply", &printed)
        .succeeds()
        .never_says("created");
    send(bed, "apply --server-side", &printed).succeeds();
    send(bed, "diff --server-side", &printed).succeeds();
    let established = ["wait", "--for=condition=Established", "crd", "--all"];
    bed.kubectl(&established).succeeds();

    // Argo CD shows any difference as drift.
    for definition in documents(&manifests(&["--crds"]).stdout) {
        let name = definition["metadata"]["name"].as_str().unwrap();
        let stored = bed.get(&format!("crd {name}"));
        assert_eq!(stored["spec"]["versions"], definition["spec"]["versions"]);
    }
}

pub fn a_new_object_has_a_status_and_columns(bed: &Testbed) {
    let cluster = bed.redis_cluster("shown", &json!({}));
    let stored = cluster.apply().stored().unwrap();
    assert_eq!(stored["status"], json!({"observedGeneration": -1}));
    let spec = json!({"forProvider": {}, "managementPolicies": ["*"]});
    assert_eq!(stored["spec"], spec);

    let condition = |kind, status, reason| {
        let time = "2026-01-01T00:00:00Z";
        json!({"type": kind, "status": status, "reason": reason, "message": "", "lastTransitionTime": time})
    };
    let status = json!({
        "atProvider": {"shards": 3, "survives": "zone"},
        "conditions": [
            condition("Synced", "False", "ReconcileError"),
            condition("Ready", "True", "Available"),
            condition("Stalled", "True", "AwaitingApproval"),
        ],
    });
    set_status(bed, "shown", &status);
    let table = bed.kubectl(&["get", "rediscluster", "shown"]);
    (table.says("NAME SYNCED READY SHARDS SURVIVES STALLED AGE"))
        .says("shown False True 3 zone AwaitingApproval");
    bed.kubectl(&["get", "managed"]).succeeds().says("shown");
}

pub fn set_status(bed: &Testbed, name: &str, status: &serde_json::Value) {
    let patch = format!("--patch={}", json!({"status": status}));
    let how = ["--subresource=status", "--type=merge", &patch];
    bed.kubectl(&[&["patch", "rediscluster", name][..], &how].concat())
        .succeeds();
}
