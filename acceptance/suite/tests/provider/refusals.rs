//! What is refused, and what is postponed.

use rediskube_acceptance::{Cli, Testbed};
use serde_json::{Value, json};

use crate::{CATALOG, kubectl, marks, on_three_zones, records};

#[test]
fn nothing_harmful_or_malformed_gets_through() {
    on_three_zones(|bed| {
        bad_arguments(bed);
        others_marks(bed);
        evictions(bed);
        a_failed_create_resumes(bed);
    });
}

fn bad_arguments(bed: &Testbed) {
    for cli in Cli::BOTH {
        let bad = CATALOG
            .replace("1Gi", "1GB")
            .replace("NoSchedule", "Never")
            .replace("rediskube_node_pool.cache.name", "\"cache\"")
            .replace("\"ha\"\n", "\"H A\"\n");
        bed.root(cli, &bad)
            .run(&["validate"])
            .fails()
            .says("Invalid reserve.memory")
            .says(r#"13: effect = "Never""#)
            .says("\"1GB\" is not a quantity")
            .says("unknown value `Never`")
            .says("Invalid name");
    }
}

fn others_marks(bed: &Testbed) {
    let root = bed.root(Cli::Terraform, CATALOG);
    kubectl(bed, "taint node cache-2 dedicated=queue:NoSchedule");
    root.plan()
        .fails()
        .says("cannot go on cache-2, where someone else has put taint dedicated=queue:NoSchedule");
    kubectl(bed, "taint node cache-2 dedicated-");

    root.write(&CATALOG.replace("rediskube_node_pool.cache.name", "\"cash\""));
    root.plan().fails().says("The pool cash does not exist");
    root.write(&format!(
        "{CATALOG}provider \"rediskube\" {{ catalog_namespace = \"nowhere\" }}"
    ));
    root.apply()
        .fails()
        .says("the namespace nowhere does not exist");
}

fn member(name: &str, node: &str, tolerations: Value) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": "default", "labels": {"app.kubernetes.io/managed-by": "rediskube"}},
        "spec": {"nodeName": node, "tolerations": tolerations, "containers": [{"name": "redis", "image": "redis"}]},
    })
}

fn evictions(bed: &Testbed) {
    let briefly = json!([{"key": "dedicated", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 60}]);
    bed.load(&[
        member("exposed", "cache-1", json!([])),
        member("delayed", "cache-2", briefly),
        member(
            "safe",
            "cache-3",
            json!([{"key": "dedicated", "value": "cache"}]),
        ),
    ]);
    let before = marks(bed);
    let evicting = CATALOG.replace("NoSchedule", "NoExecute");
    let root = bed.root(Cli::Tofu, &evicting);
    root.plan()
        .fails()
        .says("would evict")
        .says("default/delayed on cache-2, default/exposed on cache-1.");

    // With nodes that are unknown at plan, the check waits for apply.
    let unknown = evicting.replace(
        "{ role = \"cache\" }",
        "{ role = terraform_data.role.output }",
    );
    root.write(&format!(
        "{unknown}resource \"terraform_data\" \"role\" {{ input = \"cache\" }}"
    ));
    root.plan()
        .has_changes()
        .says("will be checked at apply")
        .says("selector.role");
    root.apply().fails().says("would evict");
    assert_eq!(marks(bed)["cache-1"]["taints"], json!([]));

    kubectl(bed, "delete pod exposed delayed --force");
    root.apply().succeeds();
    assert_eq!(
        marks(bed)["cache-3"]["taints"],
        json!(["dedicated=cache:NoExecute"])
    );
    root.destroy().succeeds();
    assert_eq!(marks(bed), before);
}

fn a_failed_create_resumes(bed: &Testbed) {
    kubectl(bed, "create serviceaccount ci");
    kubectl(
        bed,
        "create clusterrole ci --verb=get,list --resource=nodes",
    );
    kubectl(
        bed,
        "create clusterrolebinding ci --clusterrole=ci --serviceaccount=default:ci",
    );
    kubectl(
        bed,
        "create role ci --verb=get,list,create,update,delete --resource=configmaps",
    );
    kubectl(
        bed,
        "create rolebinding ci --role=ci --serviceaccount=default:ci",
    );
    let root = bed
        .root(Cli::Terraform, CATALOG)
        .with_env("KUBE_TOKEN", kubectl(bed, "create token ci"));
    root.apply()
        .fails()
        .says(r#"Grant this rule in a ClusterRole: - apiGroups: [""] resources: ["nodes"] verbs: ["patch"]"#);

    kubectl(
        bed,
        "create clusterrole marks --verb=patch --resource=nodes",
    );
    kubectl(
        bed,
        "create clusterrolebinding marks --clusterrole=marks --serviceaccount=default:ci",
    );
    root.apply()
        .succeeds()
        .says("2 added, 0 changed, 0 destroyed");
    root.destroy().succeeds();
    assert_eq!(records(bed), 0);
}
