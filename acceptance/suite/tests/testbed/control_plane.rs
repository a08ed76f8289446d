use rediskube_acceptance::{Cli, wait_for, wait_until};
use serde_json::json;

use crate::{empty, scenario};

#[test]
fn the_scheduler_counts_the_pods_of_a_scenario() {
    scenario("too-little-memory").without_agent().run(|bed| {
        assert_eq!(bed.get("pod batch-1")["status"]["phase"], "Running");
        assert_eq!(bed.get("pod finished")["status"]["phase"], "Succeeded");
        let schedule = |name: &str, node: &str| {
            let pod = json!({
                "apiVersion": "v1", "kind": "Pod", "metadata": {"name": name},
                "spec": {
                    "nodeSelector": {"kubernetes.io/hostname": node},
                    "containers": [{"name": "c", "image": "x", "resources": {"requests": {"memory": "4Gi"}}}],
                },
            });
            bed.apply(&pod.to_string());
            wait_for("the scheduler's verdict", || {
                let pod = bed.read(&format!("/api/v1/namespaces/default/pods/{name}"))?;
                pod["status"]["conditions"].get(0).cloned()
            })
        };
        assert_eq!(schedule("fits", "cache-1")["status"], "True");
        let refusal = schedule("too-big", "cache-5");
        assert!(refusal["message"].as_str().unwrap().contains("Insufficient memory"), "{refusal}");

        bed.kubectl(&["get", "nodes", "--as=somebody"]).fails().says("forbidden");
    });
}

#[test]
fn left_over_claims_stay_bound_to_their_volumes() {
    scenario("left-over-volumes").without_agent().run(|bed| {
        wait_until("the controller to confirm each binding", || {
            let volumes = bed.list("pv");
            volumes.len() == 6
                && volumes
                    .iter()
                    .all(|pv| pv["spec"]["claimRef"]["uid"].is_string())
        });
        wait_until("six bound claims", || {
            bed.list("pvc")
                .iter()
                .filter(|claim| claim["status"]["phase"] == "Bound")
                .count()
                == 6
        });
    });
}

#[test]
fn both_programs_install_the_provider_from_the_mirror() {
    empty().without_agent().run(|bed| {
        for cli in Cli::BOTH {
            let root = bed.root(cli, r#"output "answer" { value = 42 }"#);
            root.run(&["providers"])
                .succeeds()
                .says("terraform.local/rediskube/rediskube");
            root.write("terraform {\n required_providers {}\n}\noutput \"answer\" { value = 42 }");
            root.plan().has_changes();
            root.apply().succeeds();
            root.plan().is_empty_plan();
            assert_eq!(root.output("answer"), 42);
            assert_eq!(root.show()["values"]["outputs"]["answer"]["value"], 42);
            root.destroy().succeeds();
        }
    });
}

#[test]
#[should_panic(expected = "failed in the testbed (exit status: 101): on purpose")]
fn a_failing_body_fails_its_test() {
    empty().without_agent().run(|_| panic!("on purpose"));
}
