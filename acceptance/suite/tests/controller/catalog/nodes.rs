//! What manifests put on nodes, keep there, and take off again.

use rediskube_acceptance::{CONTROLLER_NAME, CONTROLLER_NAMESPACE, Testbed, scenario, wait_until};
use serde_json::json;

use super::{
    CACHE_NODES, NO_POLL, assert_says, await_marks, items, kubectl, marks, pool, records, spread,
    taint,
};

const BOTH: &str = "shop cache:NoSchedule";

#[test]
fn manifests_mark_nodes_and_keep_them_marked() {
    scenario("three-zones").without_agent().run(|bed| {
        kubectl(bed, "create namespace apps");
        kubectl(bed, "create namespace catalog");
        let flags = [NO_POLL, "--namespace=apps", "--catalog-namespace=catalog"];
        no_catalog_grants_no_write(bed, &flags);
        let _controller = bed.controller(&flags);
        creates_in_any_order(bed);
        repairs_drift(bed);
        holds_back_while_most_nodes_are_down(bed);
        a_refusal_touches_nothing(bed);
        no_execute_evicts_no_member(bed);
        policies_limit_it(bed);
        deletes_all_that_it_made(bed);
    });
}

fn no_catalog_grants_no_write(bed: &Testbed, flags: &[&str]) {
    let controller = bed.controller(&[flags, &["--no-catalog"]].concat());
    let account = format!("--as=system:serviceaccount:{CONTROLLER_NAMESPACE}:{CONTROLLER_NAME}");
    let ask = |verb, kind| bed.kubectl(&["auth", "can-i", verb, kind, "-n", "catalog", &account]);
    wait_until("its roles to count", || {
        ask("watch", "configmaps").stdout.trim() == "yes"
    });
    for (verb, kind) in [
        ("patch", "nodes"),
        ("update", "configmaps"),
        ("list", "redistaints"),
    ] {
        assert_eq!(ask(verb, kind).stdout.trim(), "no", "{verb} {kind}");
    }
    // It may not have started yet, so any exit will do.
    drop(controller.stop());
}

fn creates_in_any_order(bed: &Testbed) {
    assert_says(
        &taint(bed).apply().stalls("NoSuchPool"),
        "The pool cache does not exist",
    );
    let shown = pool(bed).apply().settles();
    assert_eq!(shown["nodes"], json!(CACHE_NODES));
    assert_eq!(shown["zones"], json!(["eastus-1", "eastus-2", "eastus-3"]));
    assert_eq!(
        taint(bed).settles()["importId"],
        "pool/cache/dedicated:NoSchedule"
    );
    spread(bed).apply().settles();
    await_marks(bed, &CACHE_NODES, BOTH);

    let table = bed.kubectl(&["get", "redisnodepools,redistaints,rediszonespreads"]);
    table
        .says("cache True True 6")
        .says("dedicated NoSchedule cache 6")
        .says("ha True True best_effort");
    let events = items(
        bed,
        "/api/v1/namespaces/default/events?fieldSelector=involvedObject.kind=RedisTaint",
    );
    for reason in ["NoSuchPool", "CreatedExternalResource"] {
        assert!(
            events.iter().any(|it| it["reason"] == reason),
            "{reason} in {events:?}"
        );
    }
}

fn repairs_drift(bed: &Testbed) {
    kubectl(bed, "label node cache-1 team-");
    kubectl(bed, "taint node cache-2 dedicated-");
    kubectl(bed, "label node system-1 role=cache --overwrite");
    await_marks(bed, &[&CACHE_NODES[..], &["system-1"]].concat(), BOTH);

    kubectl(bed, "delete node system-1");
    let has_left = |it: &serde_json::Value| it["atProvider"]["nodes"] == json!(CACHE_NODES);
    pool(bed).await_status("to lose a node", has_left);

    let before = records(bed);
    kubectl(
        bed,
        "delete configmaps -n catalog -l rediskube.io/catalog --wait=false",
    );
    wait_until("the records to be back", || records(bed) == before);
}

fn holds_back_while_most_nodes_are_down(bed: &Testbed) {
    let set_ready = |status: &str| {
        let patch = json!({"status": {"conditions": [{"type": "Ready", "status": status}]}});
        for node in &CACHE_NODES[..4] {
            kubectl(
                bed,
                &format!("patch node {node} --subresource=status --type=merge -p {patch}"),
            );
        }
    };
    set_ready("False");
    // It only observes until it has seen this drift, and so the outage before it.
    let mut changed = pool(bed);
    changed
        .set("spec.managementPolicies", json!(["Observe"]))
        .apply()
        .settles();
    kubectl(bed, "label node cache-6 team-");
    changed.await_status("to find the drift", |it| {
        it["atProvider"]["findings"] != json!([])
    });
    assert_says(
        &pool(bed).apply().stalls("MostNodesDown"),
        "4 of 6 nodes are down",
    );
    assert_eq!(
        pool(bed).at_provider()["changes"],
        json!(["Put the label team=shop on cache-6."])
    );
    assert_eq!(marks(bed)["cache-6"], "cache:NoSchedule");
    set_ready("True");
    await_marks(bed, &CACHE_NODES, BOTH);
}

fn a_refusal_touches_nothing(bed: &Testbed) {
    let before = records(bed);
    let mut changed = pool(bed);
    changed
        .argument("reserve", json!({"memory": "lots"}))
        .apply();
    assert_says(
        &changed.stalls("InvalidArgument"),
        "spec.forProvider.reserve.memory",
    );

    kubectl(bed, "label node cache-3 tier=theirs");
    changed.argument("reserve", json!(null));
    changed
        .argument("labels", json!({"team": "games", "tier": "ours"}))
        .apply();
    assert_says(
        &changed.stalls("MarksAreTaken"),
        "cache-3, where someone else has put label tier=theirs",
    );
    assert_eq!(records(bed), before);
    assert!(marks(bed).values().all(|it| it == BOTH));

    kubectl(bed, "label node cache-3 tier-");
    await_marks(bed, &CACHE_NODES, "games cache:NoSchedule");
    pool(bed).apply().settles();

    let mut renamed = pool(bed);
    renamed
        .annotate("crossplane.io/external-name", "other")
        .apply();
    assert_says(&renamed.stalls("InvalidArgument"), "cannot be renamed");
    assert_eq!(records(bed), before);
    pool(bed).apply().settles();
}

fn no_execute_evicts_no_member(bed: &Testbed) {
    bed.load(&[json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "exposed", "namespace": "default", "labels": {"app.kubernetes.io/managed-by": "rediskube"}},
        "spec": {"nodeName": "cache-1", "containers": [{"name": "redis", "image": "redis"}]},
    })]);
    let mut evicting = taint(bed);
    evicting.argument("effect", "NoExecute").apply();
    assert_says(&evicting.stalls("WouldEvict"), "default/exposed on cache-1");
    assert!(marks(bed).values().all(|it| it == BOTH));

    kubectl(bed, "delete pod exposed --force");
    evicting.set(
        "spec.managementPolicies",
        json!(["Observe", "Create", "Delete"]),
    );
    let changes = evicting.apply().settles()["changes"].to_string();
    assert_says(&changes, "evicts every pod there that does not tolerate it");
    assert!(marks(bed).values().all(|it| it == BOTH));

    evicting
        .set("spec.managementPolicies", json!(null))
        .apply()
        .settles();
    await_marks(bed, &CACHE_NODES, "shop cache:NoExecute");
    taint(bed).apply().settles();
}

fn policies_limit_it(bed: &Testbed) {
    let before = records(bed);
    let mut observer = bed.manifest("RedisNodePool", "observer", &json!({}));
    observer
        .set("spec.managementPolicies", json!(["Observe"]))
        .apply()
        .stalls("NotRecorded");
    let shown = observer
        .annotate("crossplane.io/external-name", "cache")
        .apply()
        .settles();
    assert_eq!(shown["arguments"]["selector"], json!({"role": "cache"}));
    assert_eq!(shown["owner"], "the controller's object cache");
    observer.delete().goes();

    let mut paused = spread(bed);
    paused
        .annotate("crossplane.io/paused", "true")
        .argument("survive", "node");
    paused.apply().shows("Synced", "ReconcilePaused");

    let mut orphaning = taint(bed);
    orphaning.set(
        "spec.managementPolicies",
        json!(["Observe", "Create", "Update"]),
    );
    orphaning.apply().delete().goes();
    assert_eq!(records(bed), before);
    assert!(marks(bed).values().all(|it| it == BOTH));
    assert_eq!(taint(bed).apply().settles()["owns"], "dedicated");
    spread(bed).apply().settles();
}

fn deletes_all_that_it_made(bed: &Testbed) {
    pool(bed).delete().goes();
    taint(bed).stalls("NoSuchPool");
    taint(bed).delete().goes();
    spread(bed).delete().goes();
    assert_eq!((marks(bed).len(), records(bed).len()), (0, 0));
}
