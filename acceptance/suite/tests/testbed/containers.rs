use std::fs;

use rediskube_acceptance::{Testbed, is_ready, tools, wait_until};
use serde_json::json;

use crate::pod::{IDLE, await_waiting, container, create_claim, main_status, pod};
use crate::scenario;

#[test]
fn a_container_gets_what_its_spec_says() {
    scenario("one-node").run(|bed| {
        bed.kubectl(&["create", "secret", "generic", "s", "--from-literal=key=a $(B) 'c'"]).succeeds();
        bed.kubectl(&["create", "configmap", "m", "--from-literal=key=mapped"]).succeeds();
        let shared = json!([{"name": "shared", "mountPath": "/shared"}]);
        let mut first = container("first", "echo first > /shared/order");
        let mut sidecar = container("sidecar", &format!("echo sidecar >> /shared/order; {IDLE}"));
        (first["volumeMounts"], sidecar["volumeMounts"]) = (shared.clone(), shared.clone());
        sidecar["restartPolicy"] = json!("Always");
        sidecar["startupProbe"] = json!({"exec": {"command": ["grep", "sidecar", "/shared/order"]}, "periodSeconds": 1, "failureThreshold": 60});
        pod("p", &format!("echo \"$0\" $$$$ $(pwd) $(cat order); {IDLE}"))
            .main("args", json!(["$(BOTH)"]))
            .main("workingDir", json!("/shared"))
            .main("env", json!([
                {"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
                {"name": "SECRET", "valueFrom": {"secretKeyRef": {"name": "s", "key": "key"}}},
                {"name": "MAP", "valueFrom": {"configMapKeyRef": {"name": "m", "key": "key"}}},
                {"name": "NONE", "valueFrom": {"secretKeyRef": {"name": "no", "key": "key", "optional": true}}},
                {"name": "BOTH", "value": "$(MAP)@$(IP)"},
            ]))
            .main("securityContext", json!({"readOnlyRootFilesystem": true, "runAsUser": 1234}))
            .main("volumeMounts", shared)
            .spec("initContainers", json!([first, sidecar]))
            .spec("volumes", json!([{"name": "shared", "emptyDir": {}}]))
            .create(bed);
        bed.wait_ready("p");
        wait_until("output", || !bed.kubectl(&["logs", "p"]).stdout.is_empty());
        bed.kubectl(&["logs", "p"]).says(&format!("mapped@{} 1 /shared first sidecar", bed.pod_address("p")));
        bed.sh("p", "echo \"$SECRET\" ${NONE-unset} $(id -u) $(hostname)").says("a $(B) 'c' unset 1234 p");
        bed.sh("p", "touch /tmp/file").fails().says("Read-only file system");
        bed.sh("p", "command -v perl || command -v bash || command -v redis-cli || exit 7").exits(7);
    });
}

#[test]
fn each_image_runs_its_engine() {
    scenario("one-node").run(|bed| {
        let redis = tools::REDIS.map(|package| ("redis", package.version));
        let images = [&redis[..], &[("valkey/valkey", tools::VALKEY[0].version)]].concat();
        for (repository, version) in &images {
            pod(&format!("v{version}"), "")
                .main("image", json!(format!("{repository}:{version}")))
                .main("command", json!(null))
                .main(
                    "readinessProbe",
                    json!({"tcpSocket": {"port": 6379}, "periodSeconds": 1}),
                )
                .create(bed);
        }
        for (_, version) in images {
            bed.wait_ready(&format!("v{version}"));
            bed.sh(&format!("v{version}"), "redis-cli info server")
                .says(&format!("_version:{version}"));
        }
    });
}

#[test]
fn a_pod_that_cannot_start_says_why() {
    scenario("one-node").run(|bed| {
        let secret =
            json!([{"name": "A", "valueFrom": {"secretKeyRef": {"name": "late", "key": "key"}}}]);
        pod("image", IDLE)
            .main("image", json!("redis:0.1"))
            .create(bed);
        pod("secret", IDLE).main("env", secret).create(bed);
        pod("mount", IDLE)
            .spec(
                "volumes",
                json!([{"name": "v", "secret": {"secretName": "late"}}]),
            )
            .create(bed);
        pod("root", IDLE)
            .spec("securityContext", json!({"runAsNonRoot": true}))
            .create(bed);
        pod("field", IDLE)
            .spec("shareProcessNamespace", json!(true))
            .create(bed);
        pod("program", "")
            .main("command", json!(["no-such-program"]))
            .create(bed);
        pod("crash", "echo one; echo two >&2; exit 3")
            .main("terminationMessagePolicy", json!("FallbackToLogsOnError"))
            .create(bed);
        pod("once", "printf bye > /dev/termination-log; exit 4")
            .spec("restartPolicy", json!("Never"))
            .create(bed);
        pod("overdue", IDLE)
            .spec("activeDeadlineSeconds", json!(1))
            .create(bed);

        for (name, reason, words) in [
            ("image", "ImagePullBackOff", "redis:0.1"),
            (
                "secret",
                "CreateContainerConfigError",
                r#"secret \"late\" not found"#,
            ),
            ("root", "CreateContainerConfigError", "will run as root"),
            (
                "field",
                "CreateContainerConfigError",
                "does not implement spec.shareProcessNamespace",
            ),
            ("program", "CrashLoopBackOff", "StartError"),
            (
                "program",
                "CrashLoopBackOff",
                "no-such-program: No such file",
            ),
            ("crash", "CrashLoopBackOff", r#""message":"one\ntwo\n""#),
            ("crash", "CrashLoopBackOff", r#""exitCode":3"#),
        ] {
            let status = await_waiting(bed, name, reason).to_string();
            assert!(status.contains(words), "{name}: {status}");
        }
        wait_until("the last line", || {
            bed.kubectl(&["logs", "crash", "--previous", "--tail=1"])
                .stdout
                == "two\n"
        });
        let once = bed.wait_for_pod("once", "failed", |pod| pod["status"]["phase"] == "Failed");
        assert_eq!(main_status(&once)["state"]["terminated"]["message"], "bye");
        let overdue = bed.wait_for_pod("overdue", "failed", |pod| {
            pod["status"]["phase"] == "Failed"
        });
        assert_eq!(overdue["status"]["reason"], "DeadlineExceeded");
        await_waiting(bed, "mount", "ContainerCreating");
        wait_until("an event", || {
            bed.kubectl(&["events", "--for=pod/mount"])
                .mentions("FailedMount")
        });

        bed.kubectl(&[
            "create",
            "secret",
            "generic",
            "late",
            "--from-literal=key=x",
        ])
        .succeeds();
        bed.kubectl(&["set", "image", "pod/image", "main=redis:7"])
            .succeeds();
        for name in ["secret", "mount", "image"] {
            bed.wait_ready(name);
        }
        bed.kubectl(&["delete", "pods", "--all", "--timeout=120s"])
            .succeeds();
    });
}

#[test]
fn probes_decide_readiness_and_restarts() {
    scenario("one-node").run(|bed| {
        let exists = |file: &str| json!({"exec": {"command": ["test", "-e", file]}, "periodSeconds": 1, "timeoutSeconds": 10});
        let mut startup = exists("/tmp/started");
        startup["failureThreshold"] = json!(1000);
        pod("p", IDLE)
            .main("startupProbe", startup)
            .main("readinessProbe", exists("/tmp/ready"))
            .main("livenessProbe", exists("/tmp/alive"))
            .create(bed);
        let running = bed.wait_for_pod("p", "running", |pod| pod["status"]["phase"] == "Running");
        assert_eq!(main_status(&running)["started"], false);
        bed.sh("p", "touch /tmp/alive /tmp/started").succeeds();
        assert!(!is_ready(&bed.wait_for_pod("p", "started", |pod| main_status(pod)["started"] == true)));
        bed.sh("p", "touch /tmp/ready").succeeds();
        assert_eq!(main_status(&bed.wait_ready("p"))["restartCount"], 0);
        bed.sh("p", "rm /tmp/alive").succeeds();
        let restarted = bed.wait_for_pod("p", "a restart", |pod| main_status(pod)["restartCount"] == 1);
        assert!(!is_ready(&restarted));

        bed.kill_container("p", "main");
        let killed = bed.wait_for_pod("p", "a restart", |pod| main_status(pod)["restartCount"] == 2);
        assert_eq!(main_status(&killed)["lastState"]["terminated"]["exitCode"], 137);
        assert_eq!(killed["status"]["podIP"], running["status"]["podIP"]);

        // Whatever Redis makes of the request, its answer is no HTTP.
        pod("http", "")
            .main("image", json!("redis:8"))
            .main("command", json!(null))
            .main("readinessProbe", json!({"httpGet": {"port": 6379}, "periodSeconds": 1}))
            .create(bed);
        wait_until("a failed probe", || bed.kubectl(&["events", "--for=pod/http"]).mentions("malformed HTTP"));
    });
}

#[test]
fn deletion_runs_the_hook_then_asks_then_insists() {
    scenario("one-node").run(|bed| {
        create_claim(bed, "notes", "standard");
        let stubborn = "trap 'echo term >> /data/notes' TERM; \
            flock /data/lock sleep 1000 & while :; do sleep 1 & wait $!; done";
        pod("p", stubborn)
            .claim("notes")
            .main(
                "lifecycle",
                json!({"preStop": {"exec": {"command": ["sh", "-c", "echo hook >> /data/notes"]}}}),
            )
            .spec("terminationGracePeriodSeconds", json!(4))
            .create(bed);
        bed.wait_ready("p");
        let folder = bed.claim_folder("notes");
        let is_locked =
            || fs::File::open(folder.join("lock")).is_ok_and(|lock| lock.try_lock().is_err());
        wait_until("the background process", is_locked);
        bed.delete_pod("p");
        assert_eq!(
            fs::read_to_string(folder.join("notes")).unwrap(),
            "hook\nterm\n"
        );
        assert!(!is_locked(), "a process outlived its container");

        if tools::is_installed(tools::HAPROXY) {
            the_image_names_the_stop_signal(bed);
        }
    });
}

fn the_image_names_the_stop_signal(bed: &Testbed) {
    let script = "for name in TERM USR1; do trap \"echo $name > /data/signal; exit\" $name; done; \
        touch /data/listening; sleep 1000 & wait";
    pod("proxy", script)
        .main("image", json!("haproxy"))
        .claim("notes")
        .create(bed);
    let folder = bed.claim_folder("notes");
    wait_until("the traps", || folder.join("listening").exists());
    bed.delete_pod("proxy");
    assert_eq!(fs::read_to_string(folder.join("signal")).unwrap(), "USR1\n");
}

#[test]
fn pods_of_a_scenario_hold_their_phase_until_deleted() {
    scenario("too-little-memory").run(|bed| {
        pod("real", IDLE).create(bed);
        bed.wait_ready("real");
        assert_eq!(bed.pod("batch-1")["status"]["phase"], "Running");
        assert_eq!(bed.pod("finished")["status"]["phase"], "Succeeded");
        bed.kubectl(&["drain", "cache-5", "--force", "--timeout=120s"])
            .succeeds();
        assert!(bed.pod("batch-1").is_null());
    });
}

#[test]
fn a_resize_is_made_only_with_room_on_the_node_and_memory_to_spare() {
    scenario("one-node").run(|bed| {
        let size =
            |memory: &str| json!({"requests": {"memory": memory}, "limits": {"memory": memory}});
        let holds_memory =
            format!("held=$(head -c 30000000 /dev/zero | tr '\\0' x); echo full; {IDLE}");
        pod("p", &holds_memory)
            .main("resources", size("1Gi"))
            .create(bed);
        pod("neighbour", IDLE)
            .main("resources", size("10Gi"))
            .create(bed);
        bed.wait_ready("neighbour");
        wait_until("the memory to be in use", || {
            bed.kubectl(&["logs", "p"]).stdout.contains("full")
        });
        let cases = [
            ("2Gi", "2Gi", None),
            ("64Gi", "2Gi", Some("Infeasible")),
            ("8Gi", "2Gi", Some("Deferred")),
            ("16Mi", "2Gi", Some("Error")),
            ("512Mi", "512Mi", None),
        ];
        for (asked, given, reason) in cases {
            let patch =
                json!({"spec": {"containers": [{"name": "main", "resources": size(asked)}]}});
            bed.kubectl(&[
                "patch",
                "pod",
                "p",
                "--subresource=resize",
                "-p",
                &patch.to_string(),
            ])
            .succeeds();
            let pod = bed.wait_for_pod("p", asked, |pod| {
                pod["status"]["observedGeneration"] == pod["metadata"]["generation"]
            });
            let mut conditions = pod["status"]["conditions"].as_array().unwrap().iter();
            let holdup =
                conditions.find(|it| it["type"].as_str().unwrap().starts_with("PodResize"));
            assert_eq!(
                holdup.and_then(|it| it["reason"].as_str()),
                reason,
                "{asked}"
            );
            assert_eq!(main_status(&pod)["resources"], size(given), "{asked}");
            assert_eq!(main_status(&pod)["restartCount"], 0);
        }
    });
}
