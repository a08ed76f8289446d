//! A cluster from its manifest's creation to its deletion, and Crossplane's conventions.

use rediskube_acceptance::{
    Endpoint, Manifest, Testbed, condition, eventually, scenario, wait_until,
};
use serde_json::{Value, json};

use crate::{
    UNPULLABLE, assert_says, event, has_stateful_set, kubectl, recorded_target, standalone,
};

#[test]
fn manifests_alone_take_a_cluster_through_its_life_to_a_last_backup() {
    scenario("three-zones").run(Testbed::runs_a_cluster_by_manifests_alone);
}

#[test]
fn a_manifest_is_followed_as_crossplane_would() {
    scenario("three-zones").run(|bed| {
        let controller = bed.controller(&[]);
        let mut broken = standalone(bed, "broken");
        broken.argument("image", UNPULLABLE).apply();
        broken.await_status("to be begun", |it| {
            it["atProvider"]["changes"][0].is_string()
        });

        let mut cluster = standalone(bed, "manifest");
        cluster
            .annotate("crossplane.io/external-name", "queue")
            .set("spec.writeConnectionSecretToRef.name", "queue-connection");
        let at_provider = cluster.apply().settles();
        assert_eq!(at_provider["members"][0]["name"], "queue-0-0");
        event(bed, "manifest", "CreatedExternalResource");
        let password = the_connection_secret_lets_a_client_in(bed);
        let status = broken.stored().unwrap()["status"].take();
        assert_eq!(condition(&status, "Ready")["status"], "False");
        broken.delete().goes();
        assert!(!has_stateful_set(bed, "broken-0-0"));

        a_paused_object_changes_nothing(&mut cluster);
        a_deleted_record_lets_no_change_slip_by(&mut cluster);
        the_name_cannot_change(&mut cluster);
        an_observer_changes_nothing(bed);
        a_foreign_secret_is_kept(&mut cluster);
        without_delete_the_cluster_stays_and_is_found_again(&mut cluster);
        a_refused_rival_does_not_bring_it_back(&mut cluster);
        an_unfinished_create_keeps_the_volume_that_it_found(&mut cluster);
        protection_holds_until_it_is_lifted(&mut cluster);

        let told = [
            controller.log(),
            bed.get("events").to_string(),
            at_provider.to_string(),
        ];
        assert!(!told.iter().any(|it| it.contains(&password)));
    });
}

fn client(bed: &Testbed) -> Endpoint {
    let detail = |key| bed.secret("queue-connection", key);
    Endpoint::new(detail("endpoint"))
        .port(detail("port").parse().unwrap())
        .user(&detail("username"))
        .password(&detail("password"))
}

fn ask(bed: &Testbed, words: &[&str]) -> String {
    let client = client(bed);
    eventually("an answer", || {
        (redis::cmd(words[0]).arg(&words[1..])).query(&mut client.connect()?)
    })
}

fn the_connection_secret_lets_a_client_in(bed: &Testbed) -> String {
    assert_eq!(
        bed.get("secret queue-connection")["type"],
        "connection.crossplane.io/v1alpha1"
    );
    assert_eq!(ask(bed, &["SET", "kept", "yes"]), "OK");
    bed.secret("queue-connection", "password")
}

fn a_paused_object_changes_nothing(cluster: &mut Manifest) {
    cluster
        .annotate("crossplane.io/paused", "true")
        .argument("config.hz", 20);
    cluster.apply().shows("Synced", "ReconcilePaused");
    cluster.shows("Reconciling", "Paused");
    assert_eq!(
        recorded_target(cluster.bed, "queue")["spec"]["config"],
        json!({})
    );

    cluster
        .annotate("crossplane.io/paused", Value::Null)
        .apply()
        .settles();
    assert_eq!(
        recorded_target(cluster.bed, "queue")["spec"]["config"],
        json!({"hz": "20"})
    );
    event(cluster.bed, "manifest", "UpdatedExternalResource");
}

fn a_deleted_record_lets_no_change_slip_by(cluster: &mut Manifest) {
    cluster
        .set("spec.maxDisruption", "none")
        .argument("storage.enabled", false);
    cluster.apply().await_status("to stall", |it| {
        condition(it, "Stalled")["status"] == "True"
    });
    kubectl(cluster.bed, "delete configmap queue-record");
    cluster.await_status("to wait", |it| {
        let message = condition(it, "Stalled")["message"].as_str();
        message.is_some_and(|it| it.contains("record has been deleted"))
    });
    cluster.argument("storage", Value::Null).apply().settles();
    assert_eq!(
        recorded_target(cluster.bed, "queue")["spec"]["config"],
        json!({"hz": "20"})
    );
    assert_eq!(ask(cluster.bed, &["GET", "kept"]), "yes");
}

fn the_name_cannot_change(cluster: &mut Manifest) {
    cluster
        .annotate("crossplane.io/external-name", "other")
        .apply();
    assert_says(&cluster.stalls("InvalidArgument"), "owns the cluster queue");
    assert!(!has_stateful_set(cluster.bed, "other-0-0"));
    cluster
        .annotate("crossplane.io/external-name", "queue")
        .apply()
        .settles();
}

fn an_observer_changes_nothing(bed: &Testbed) {
    let mut observer = bed.redis_cluster("queue", &json!({}));
    observer.set("spec.managementPolicies", json!(["Observe"]));
    let seen = observer.apply().settles();
    assert_eq!((&seen["shards"], &seen["owns"]), (&json!(1), &Value::Null));
    assert_says(&seen["owner"], "manifest");
    observer.delete().goes();
    assert_eq!(ask(bed, &["GET", "kept"]), "yes");
}

fn a_foreign_secret_is_kept(cluster: &mut Manifest) {
    let (bed, field) = (cluster.bed, "spec.writeConnectionSecretToRef.name");
    kubectl(
        bed,
        "create secret generic theirs --from-literal=password=theirs",
    );
    cluster.set(field, "theirs").apply();
    assert_says(
        &cluster.stalls("CannotPublishConnectionDetails"),
        "Secret theirs exists",
    );
    assert_eq!(bed.secret("theirs", "password"), "theirs");
    cluster.set(field, "queue-connection").apply().settles();
}

fn without_delete_the_cluster_stays_and_is_found_again(cluster: &mut Manifest) {
    let (bed, pod) = (cluster.bed, cluster.bed.pod("queue-0-0-0"));
    cluster.set(
        "spec.managementPolicies",
        json!(["Observe", "Create", "Update"]),
    );
    cluster.apply().delete().goes();
    assert_eq!(ask(bed, &["GET", "kept"]), "yes");

    cluster.set("spec.managementPolicies", Value::Null).apply();
    assert_eq!(cluster.settles()["owns"], "queue");
    assert_eq!(
        bed.pod("queue-0-0-0")["metadata"]["uid"],
        pod["metadata"]["uid"]
    );
}

fn a_refused_rival_does_not_bring_it_back(cluster: &mut Manifest) {
    let rival = standalone(cluster.bed, "queue");
    rival.apply().stalls("OwnedByAnother");
    cluster.delete().goes();
    assert_says(&rival.stalls("AwaitingApproval"), "have been deleted");
    rival.delete().goes();
    assert!(!has_stateful_set(cluster.bed, "queue-0-0"));
}

fn an_unfinished_create_keeps_the_volume_that_it_found(cluster: &mut Manifest) {
    let bed = cluster.bed;
    cluster
        .argument("storage.retain", false)
        .argument("image", UNPULLABLE)
        .apply();
    wait_until("the create to begin", || has_stateful_set(bed, "queue-0-0"));
    cluster.delete().goes();
    cluster
        .argument("storage", Value::Null)
        .argument("image", Value::Null)
        .apply()
        .settles();
    assert_eq!(ask(bed, &["GET", "kept"]), "yes");
}

fn protection_holds_until_it_is_lifted(cluster: &mut Manifest) {
    let bed = cluster.bed;
    cluster
        .argument("deletionProtection", true)
        .apply()
        .settles();
    assert_says(&cluster.delete().stalls("Protected"), "deletionProtection");
    assert_eq!(ask(bed, &["GET", "kept"]), "yes");

    cluster
        .argument("deletionProtection", false)
        .argument("shards", 0);
    cluster.apply().stalls("InvalidArgument");
    assert!(has_stateful_set(bed, "queue-0-0"));

    cluster
        .argument("shards", Value::Null)
        .argument("storage.retain", false);
    cluster.apply().goes();
    event(bed, "manifest", "DeletedExternalResource");
    wait_until("everything of it to go", || {
        bed.list("statefulsets,pods,services,pvc,configmaps,secrets -l rediskube.io/cluster=queue")
            .is_empty()
    });
    bed.kubectl(&["get", "secret", "queue-connection"]).fails();
}
