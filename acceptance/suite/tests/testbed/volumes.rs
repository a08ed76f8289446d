use std::time::{Duration, Instant};

use rediskube_acceptance::{Testbed, wait_until};
use serde_json::{Value, json};

use crate::pod::{IDLE, create_claim, pod};
use crate::scenario;

#[test]
fn projected_files_follow_their_sources() {
    scenario("one-node").run(|bed| {
        let set = |kind: &str, field: &str, data: Value| {
            bed.apply(&json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "x"}, field: data}).to_string());
        };
        set("ConfigMap", "data", json!({"a": "old", "b": "going"}));
        let secret = json!({"name": "x", "optional": true, "items": [{"key": "k", "path": "deep/k"}]});
        pod("p", IDLE)
            .spec("volumes", json!([
                {"name": "map", "configMap": {"name": "x", "defaultMode": 0o550}},
                {"name": "both", "projected": {"sources": [{"secret": secret}, {"configMap": {"name": "x"}}]}},
            ]))
            .main("volumeMounts", json!([
                {"name": "map", "mountPath": "/map"},
                {"name": "map", "mountPath": "/etc/fixed", "subPath": "a"},
                {"name": "both", "mountPath": "/both"},
            ]))
            .create(bed);
        bed.wait_ready("p");
        bed.sh("p", "stat -Lc %a /map/a; ls /both; cat /map/b").succeeds().says("550 a b going");
        bed.sh("p", "touch /map/new").fails().says("Read-only");
        bed.sh("p", "ls /var/run/secrets/kubernetes.io/serviceaccount").says("ca.crt namespace token");

        let changed = Instant::now();
        set("ConfigMap", "data", json!({"a": "new"}));
        set("Secret", "stringData", json!({"k": "hidden"}));
        wait_until("the new files", || bed.sh("p", "cat /map/a /both/deep/k /both/a /etc/fixed").stdout == "newhiddennewold");
        assert_eq!(bed.sh("p", "ls /map").stdout, "a\n");
        assert!(changed.elapsed() >= Duration::from_secs(4), "the mounts did not lag");

        let mounted = |pod| bed.sh(pod, "cat /map/a").stdout;
        bed.lag_mounts(Duration::from_secs(3600));
        set("ConfigMap", "data", json!({"a": "newer"}));
        pod("later", IDLE)
            .spec("volumes", json!([{"name": "map", "configMap": {"name": "x"}}]))
            .main("volumeMounts", json!([{"name": "map", "mountPath": "/map"}]))
            .create(bed);
        bed.wait_ready("later");
        assert_eq!([mounted("p"), mounted("later")], ["new", "newer"]);

        set("ConfigMap", "data", json!({"a": "newest"}));
        bed.kubectl(&["annotate", "pod/later", "any=change"]).succeeds();
        wait_until("a changed pod to be synced", || mounted("later") == "newest");
        assert_eq!(mounted("p"), "new");
        bed.lag_mounts(Duration::ZERO);
        wait_until("the shorter lag to apply", || mounted("p") == "newest");
    });
}

fn zone_of_claim(bed: &Testbed, claim: &str) -> String {
    wait_until("a bound claim", || {
        bed.get(&format!("pvc {claim}"))["status"]["phase"] == "Bound"
    });
    let volume = bed.get(&format!("pvc {claim}"))["spec"]["volumeName"].take();
    let volume = bed.get(&format!("pv {}", volume.as_str().unwrap()));
    let zone = volume
        .pointer("/spec/nodeAffinity/required/nodeSelectorTerms/0/matchExpressions/0/values/0");
    zone.and_then(Value::as_str).unwrap().into()
}

#[test]
fn claims_get_zonal_volumes_that_grow_and_go() {
    scenario("immediate-binding").run(|bed| {
        create_claim(bed, "late", "standard-rwo");
        create_claim(bed, "first", "standard");
        create_claim(bed, "second", "standard");
        let zone = zone_of_claim(bed, "first");
        assert_ne!(zone, zone_of_claim(bed, "second"));
        assert_eq!(bed.get("pvc late")["status"]["phase"], "Pending");

        pod("writer", IDLE)
            .claim("late")
            .spec("nodeSelector", json!({"topology.kubernetes.io/zone": zone}))
            .create(bed);
        bed.wait_ready("writer");
        assert_eq!(zone_of_claim(bed, "late"), zone);
        bed.sh("writer", "echo kept > /data/file").succeeds();
        bed.delete_pod("writer");
        pod("reader", IDLE).claim("late").create(bed);
        let node = bed.wait_ready("reader")["spec"]["nodeName"].take();
        assert!(bed.nodes_in_zone(&zone).iter().any(|name| node == *name));
        bed.sh("reader", "cat /data/file").says("kept");

        let grow = r#"{"spec": {"resources": {"requests": {"storage": "2Gi"}}}}"#;
        bed.kubectl(&["patch", "pvc", "late", "-p", grow])
            .succeeds();
        wait_until("growth", || {
            bed.get("pvc late")["status"]["capacity"]["storage"] == "2Gi"
        });

        let folder = bed.claim_folder("late");
        assert!(folder.join("file").exists());
        bed.kubectl(&["delete", "pod/reader", "pvc/late"])
            .succeeds();
        wait_until("the volume to go", || bed.list("pv").len() == 2);
        assert!(!folder.exists());
    });
}
