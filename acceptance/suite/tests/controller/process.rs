//! How the controller starts, what it serves over HTTP, and how it is removed.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use rediskube_acceptance::prometheus::{check_metrics, check_rules};
use rediskube_acceptance::{
    CONTROLLER_NAME, CONTROLLER_NAMESPACE, Controller, Manifest, Relay, Testbed, eventually, paths,
    run, scenario, tools, wait_until,
};
use serde_json::json;

use crate::standalone;

const DEFINITION: &str = "redisclusters.rediskube.io";

#[test]
fn the_controller_says_what_it_lacks_serves_its_endpoints_and_leaves_clusters_serving() {
    scenario("one-node").run(|bed| {
        let cut_off = cut_off_from_the_api_server(bed);
        it_says_what_is_wrong_with_its_flags(bed);
        it_makes_its_namespace_and_only_the_leader_misses_the_definitions(bed);

        let mut controller = bed.controller(&[]);
        let cluster = standalone(bed, "kept");
        cluster.apply().settles();
        let servers = cluster.servers();
        let (members, writer) = (servers.incarnations(), servers.writer());
        rude_clients_keep_no_probe_out(&mut controller);
        the_metrics_tell_of_the_cluster(&mut controller);
        let ended = cut_off.ends();
        ended.fails().says("the Lease was not renewed for 10s");

        removing_the_definitions_first_needs_no_more(controller, &cluster);
        an_object_that_outlived_its_definition_destroys_nothing(&cluster);
        the_guide_frees_a_removal_that_no_controller_finishes(&cluster);
        assert_eq!(writer.stop().is_all_there().errors, [""; 0]);
        assert_eq!(servers.incarnations(), members);
    });
}

fn kubectl(bed: &Testbed, line: &str) {
    bed.kubectl(&Vec::from_iter(line.split(' '))).succeeds();
}

/// With no kubeconfig it is the administrator.
fn start(kubeconfig: Option<&Path>, flags: &[&str]) -> Controller {
    let mut command = Command::new(paths::PROVIDER);
    command.args(["controller", "--listen=127.0.0.1:0"]);
    command.envs(kubeconfig.map(|it| ("KUBECONFIG", it)));
    Controller::start(command.args(flags))
}

/// The blocks of the guide that are in this language.
fn in_guide(language: &str) -> Vec<String> {
    let path = paths::workspace().join("docs/guides/controller-operation.md");
    let guide = std::fs::read_to_string(path).unwrap();
    let blocks = guide
        .split("```")
        .filter_map(|it| it.strip_prefix(language));
    blocks.map(Into::into).collect()
}

/// Returns a leader that gets no more answers. Its Lease is in a namespace of its own.
fn cut_off_from_the_api_server(bed: &Testbed) -> Controller {
    let relay = Relay::start(bed, Duration::ZERO);
    let start = || start(Some(&relay.kubeconfig), &["--lease-namespace=default"]);
    let mut leader = start();
    leader.process().wait_for_output("leading as");
    relay.fall_silent();

    let mut late = start();
    (late.process()).wait_for_output("does nothing until it can: the API server gave no answer");
    assert_eq!((late.get("/healthz").0, late.get("/readyz").0), (200, 503));
    leader
}

fn it_says_what_is_wrong_with_its_flags(bed: &Testbed) {
    let ended = start(None, &["--lease-namespace=misspelt"]).ends();
    ended.fails().says("the namespace misspelt, which is to");
    // This account may create no namespace.
    let ended = start(Some(&bed.provider_kubeconfig()), &[]).ends();
    (ended.fails())
        .says("the namespace rediskube-system, which is to")
        .says("--lease-namespace");
    let ended = start(Some(Path::new("/no/such/file")), &[]).ends();
    ended.fails().says("/no/such/file");

    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    (bed.provider(&["controller", "--listen", &address]).fails())
        .says(&format!("cannot listen on {address}"))
        .says("in use");
}

fn it_makes_its_namespace_and_only_the_leader_misses_the_definitions(bed: &Testbed) {
    let mut leader = start(None, &[]);
    (leader.process()).wait_for_output(
        "cannot watch redisclusters, since their CustomResourceDefinition is missing",
    );
    let mut standby = start(None, &[]);
    standby.process().wait_for_output("standing by");
    for (controller, leads) in [(&mut leader, 1), (&mut standby, 0)] {
        assert_eq!(controller.get("/readyz"), (200, "ok\n".into()));
        let metrics = controller.get("/metrics").1;
        for (line, is_expected) in [
            ("\nrediskube_controller_leader 1\n", leads == 1),
            ("\nrediskube_controller_nodes 1\n", leads == 1),
            ("watch_errors_total{resource=\"redisclusters\"}", leads == 1),
            ("\nrediskube_controller_leader 0\n", leads == 0),
        ] {
            assert_eq!(metrics.contains(line), is_expected, "{line} in {metrics}");
        }
    }

    let (led, lease) = (
        bed.leader(),
        format!("lease {CONTROLLER_NAME} -n {CONTROLLER_NAMESPACE}"),
    );
    kubectl(bed, &format!("delete {lease} --wait=false"));
    wait_until("the leader to write its Lease again", || {
        bed.leader() == led
    });
    standby.stop().succeeds().never_says("cannot watch");
    assert_eq!(bed.leader(), led);

    let taken = json!({"spec": {"holderIdentity": "another"}});
    kubectl(bed, &format!("patch {lease} --type=merge -p {taken}"));
    leader.ends().fails().says("the Lease was taken away");
    assert_eq!(bed.leader().as_deref(), Some("another"));
    kubectl(bed, &format!("delete {lease}"));
}

fn rude_clients_keep_no_probe_out(controller: &mut Controller) {
    let address = controller.address();
    let send = |bytes: &[u8]| {
        let mut stream = TcpStream::connect(address).unwrap();
        // The server may close it first.
        let _ = stream.write_all(bytes);
        stream
    };
    let mut slow = Vec::from_iter((0..200).map(|_| send(b"GET /hea")));
    assert_eq!(controller.get("/healthz").0, 200);
    assert_eq!(controller.get("/elsewhere").0, 404);
    let answer = |stream: &mut TcpStream| {
        let mut text = String::new();
        let patience = Some(Duration::from_mins(1));
        stream.set_read_timeout(patience).unwrap();
        let error = stream.read_to_string(&mut text).err().map(|it| it.kind());
        assert_ne!(error, Some(std::io::ErrorKind::WouldBlock), "it stays open");
        text
    };
    assert_eq!(answer(&mut slow[0]), "");
    let huge = format!(
        "GET /healthz HTTP/1.1\r\nA: {}\r\n\r\n",
        "a".repeat(100_000)
    );
    assert!(!answer(&mut send(huge.as_bytes())).contains("200 OK"));
    assert!(answer(&mut send(b"POST /metrics HTTP/1.1\r\n\r\n")).starts_with("HTTP/1.1 405"));
}

fn the_metrics_tell_of_the_cluster(controller: &mut Controller) {
    let expected = [
        r#"_condition{kind="RedisCluster",object_namespace="default",name="kept",condition="Ready",reason="Available"} 1"#,
        r#"_condition{kind="RedisCluster",object_namespace="default",name="kept",condition="Stalled",reason="NotStalled"} 0"#,
        r#"_operations_total{operation="Creating",outcome="success"} 1"#,
        r#"_operations_total{operation="Repairing",outcome="failure"} 0"#,
        r#"_operations_total{operation="ChangingOwner",outcome="failure"} 0"#,
        r#"_pass_duration_seconds_count{kind="RedisCluster",result="success"} "#,
        "_nodes_down 0",
    ];
    let metrics = eventually("the metrics", || match controller.get("/metrics").1 {
        metrics if expected.iter().all(|it| metrics.contains(it)) => Ok(metrics),
        metrics => Err(metrics),
    });
    if !tools::is_installed(tools::PROMTOOL) {
        return;
    }
    check_metrics(&metrics).succeeds();

    let alerts = in_guide("promql").concat();
    let alerts = Vec::from_iter(alerts.lines().filter(|it| it.contains("rediskube_")));
    let rule = |(n, it)| json!({"alert": format!("Alert{n}"), "expr": it});
    let rules = Vec::from_iter(alerts.iter().enumerate().map(rule));
    (check_rules(&json!({"groups": [{"name": "guide", "rules": rules}]})).succeeds())
        .says("6 rules found");
    let words = alerts.iter().flat_map(|it| it.split(['(', '{', '[', ' ']));
    // No watch has failed here.
    for name in words.filter(|it| it.starts_with("rediskube_") && !it.contains("watch_errors")) {
        assert!(metrics.contains(&format!("\n{name}")), "{name}");
    }
}

/// `kubectl delete` of what `manifests` prints with these flags.
fn remove(bed: &Testbed, flags: &[&str], waiting: &str) {
    let file = bed.folder().join("manifests.yaml");
    let printed = bed.provider(&[&["manifests"], flags].concat());
    std::fs::write(&file, &printed.succeeds().stdout).unwrap();
    let file = file.display();
    kubectl(
        bed,
        &format!("delete --ignore-not-found {waiting} -f {file}"),
    );
}

fn removing_the_definitions_first_needs_no_more(mut controller: Controller, cluster: &Manifest) {
    remove(cluster.bed, &["--crds"], "--timeout=3m");
    wait_until("the object's metrics to go", || {
        !controller.get("/metrics").1.contains("kept")
    });
    controller.stop().succeeds().never_says("Deleting");
}

/// Installs the controller again, which finds the cluster to be this object's, and stops it.
fn adopt_and_stop(cluster: &Manifest) {
    let controller = cluster.bed.controller(&[]);
    assert_eq!(cluster.apply().settles()["owns"], "kept");
    controller.stop().succeeds();
}

fn await_deletion(cluster: &Manifest) {
    wait_until("the object to be deleted", || {
        cluster.stored().unwrap()["metadata"]["deletionTimestamp"].is_string()
    });
}

/// Removing the finalizer of the definition leaves its objects in etcd, until it is installed again.
fn an_object_that_outlived_its_definition_destroys_nothing(cluster: &Manifest) {
    let bed = cluster.bed;
    adopt_and_stop(cluster);
    remove(bed, &["--crds"], "--wait=false");
    await_deletion(cluster);
    let none = json!({"metadata": {"finalizers": null}});
    kubectl(
        bed,
        &format!("patch crd {DEFINITION} --type=merge -p {none}"),
    );
    cluster.goes();

    bed.apply(&bed.provider(&["manifests", "--crds"]).succeeds().stdout);
    wait_until("the object to return", || cluster.stored().is_some());
    let controller = bed.controller(&[]);
    cluster.goes();
    controller.stop().succeeds().never_says("Deleting");
}

fn the_guide_frees_a_removal_that_no_controller_finishes(cluster: &Manifest) {
    let bed = cluster.bed;
    adopt_and_stop(cluster);
    remove(bed, &[], "--wait=false");
    await_deletion(cluster);
    let script = in_guide("sh")
        .into_iter()
        .find(|it| it.contains("finalizers"));
    run(Command::new("sh").args(["-c", &script.unwrap()])).succeeds();
    remove(bed, &[], "--timeout=3m");
}
