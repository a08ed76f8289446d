//! What the controller refuses, or waits with, before it changes anything.

use rediskube_acceptance::{Manifest, Testbed, condition, scenario, wait_for};
use serde_json::{Value, json};

use crate::{assert_says, has_stateful_set, kubectl, standalone, zone_safe};

#[test]
fn a_change_is_planned_and_may_be_refused_approved_or_turned_back() {
    scenario("three-zones").run(|bed| {
        let _controller = bed.controller(&[]);
        let mut cluster = zone_safe(bed);
        cluster.set("spec.maxDisruption", "failover").apply();
        two_clusters_never_book_one_seat(bed);
        let shown = cluster.settles();
        assert_eq!(
            (&shown["survives"], &shown["shards"]),
            (&json!("zone"), &json!(3))
        );
        let writer = cluster.servers().writer();

        a_refused_change_touches_nothing_and_stops_no_repair(&mut cluster);
        a_disruptive_change_waits_for_approval_of_its_generation(&mut cluster);
        a_bad_change_is_turned_back_by_the_next_manifest(&mut cluster);
        writer.stop().is_all_there();
    });
}

/// Each takes more than half of the one node that it may use.
fn two_clusters_never_book_one_seat(bed: &Testbed) {
    kubectl(bed, "label node system-1 role=small");
    let rivals = ["first", "second"].map(|name| {
        let mut rival = standalone(bed, name);
        rival
            .argument("nodeSelector.role", "small")
            .argument("resources.cpu", 2);
        rival
    });
    let items = rivals.each_ref().map(|it| &it.object);
    bed.apply(&json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string());
    let has_remedies = |it: &&Manifest| it.at_provider()["remedies"][0].is_string();
    let loser = wait_for("one to be refused", || rivals.iter().find(has_remedies));
    let winner = rivals.iter().find(|it| it.name() != loser.name()).unwrap();
    winner.settles();
    assert!(!has_stateful_set(bed, &format!("{}-0-0", loser.name())));

    let mut node = bed.get("node system-1");
    node["metadata"] = json!({"name": "system-2", "labels": node["metadata"]["labels"]});
    node["metadata"]["labels"]["kubernetes.io/hostname"] = "system-2".into();
    bed.load(&[node]);
    assert_eq!(loser.settles()["members"][0]["node"], "system-2");
    for rival in &rivals {
        rival.delete();
    }
}

fn a_refused_change_touches_nothing_and_stops_no_repair(cluster: &mut Manifest) {
    let (bed, servers) = (cluster.bed, cluster.servers());
    let record = || bed.get("configmap sessions-record")["metadata"]["resourceVersion"].take();
    let (pods, before) = (servers.incarnations(), record());

    cluster.argument("shards", 0).apply();
    assert_says(
        &cluster.stalls("InvalidArgument"),
        "spec.forProvider.shards",
    );
    cluster
        .argument("shards", Value::Null)
        .argument("resources.memory", "20Gi")
        .apply();
    let is_stalled = |it: &Value| condition(it, "Stalled")["status"] == "True";
    let status = cluster.await_status("to be refused", is_stalled);
    assert_says(&status["atProvider"]["remedies"], "memory");
    assert_eq!(condition(&status, "Synced")["status"], "False");
    assert_eq!(condition(&status, "Ready")["status"], "True");
    assert_eq!(record(), before);

    kubectl(bed, "delete configmap sessions-1-1");
    wait_for("its repair", || {
        bed.read("/api/v1/namespaces/default/configmaps/sessions-1-1")
    });
    cluster.argument("resources", Value::Null).apply().settles();
    assert_eq!(servers.restarted_since(&pods), [""; 0]);
}

fn a_disruptive_change_waits_for_approval_of_its_generation(cluster: &mut Manifest) {
    let bed = cluster.bed;
    cluster
        .argument("shards", 5)
        .apply()
        .stalls("AwaitingApproval");
    let earlier = cluster.at_provider()["awaitsApproval"].take();
    cluster
        .argument("shards", 4)
        .argument("survive", "node")
        .annotate("rediskube.io/approve", earlier.clone());
    assert_says(
        &cluster.apply().stalls("AwaitingApproval"),
        "rediskube.io/approve",
    );
    let shown = cluster.at_provider();
    assert_ne!(shown["awaitsApproval"], earlier);
    assert_eq!(
        (&shown["disruption"], &shown["layoutSurvives"]),
        (&json!("move"), &json!("node"))
    );
    assert_eq!(shown["layout"].as_array().unwrap().len(), 8);
    assert_says(&shown["changes"], "slots");
    assert!(!has_stateful_set(bed, "sessions-3-0"));

    cluster.annotate("rediskube.io/approve", shown["awaitsApproval"].clone());
    let shown = cluster.apply().settles();
    assert_eq!(
        (&shown["shards"], &shown["changes"]),
        (&json!(4), &json!([]))
    );
}

fn a_bad_change_is_turned_back_by_the_next_manifest(cluster: &mut Manifest) {
    let servers = cluster.servers();
    let pods = servers.incarnations();
    cluster.set("spec.maxDisruption", Value::Null);
    cluster.argument("image", crate::UNPULLABLE).apply();
    wait_for("a pod that cannot start", || {
        let mut pods = servers.pods().into_values();
        pods.find(|it| it["status"].to_string().contains("ImagePull"))
    });
    cluster.argument("image", Value::Null).apply().settles();
    assert_eq!(servers.restarted_since(&pods).len(), 1);
}
