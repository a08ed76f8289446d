//! Pools, taints and spreads between Terraform and manifests.

use rediskube_acceptance::{Cli, Manifest, Root, Testbed, scenario};
use serde_json::{Value, json};

use super::{NO_POLL, assert_says, items, pool, records, spread, taint};

const OWNER: &str = "rediskube.io/owner";
const CATALOG: &str = r#"
resource "rediskube_node_pool" "cache" {
  name     = "cache"
  selector = { role = "cache" }
  labels   = { team = "shop" }
}

resource "rediskube_taint" "cache" {
  node_pool = "cache"
  key       = "dedicated"
  value     = "cache"
  effect    = "NoSchedule"

  depends_on = [rediskube_node_pool.cache]
}

resource "rediskube_zone_spread" "ha" {
  name    = "ha"
  survive = "best_effort"
}
"#;

#[test]
fn pools_taints_and_spreads_change_owner_and_no_node() {
    scenario("three-zones").without_agent().run(|bed| {
        let root = bed.root(Cli::Terraform, CATALOG);
        root.apply().succeeds();
        let (nodes, of_terraform) = (marked_nodes(bed), records(bed));
        let spec = "{\n  \"max_members_per_node\": null,\n  \"name\": \"ha\",\n  \"survive\": \"best_effort\",\n  \
                    \"topology_key\": null,\n  \"zones\": []\n}";
        let as_released = json!({"version": "1", "finished": "true", "spec": spec});
        assert_eq!(of_terraform["rediskube-spread-ha"], as_released);
        let controller = bed.controller(&[NO_POLL]);

        manifests_are_told_of_terraform(bed);
        assert_eq!(records(bed), of_terraform);
        root.run(&["plan", "-destroy", "-out=saved"]).succeeds();
        take_all(bed);
        a_second_manifest_is_told_of_the_first(bed);
        terraform_is_told_of_the_manifests(bed, &root);

        for mut manifest in all(bed) {
            manifest.annotate(OWNER, "terraform").apply();
            manifest.await_status("to be given", |it| it["atProvider"]["owner"] == "Terraform");
            manifest.delete().goes();
        }
        assert_eq!(records(bed), of_terraform);

        take_all(bed);
        controller.stop().succeeds();
        hand_over_without_a_controller(bed);
        assert_eq!(records(bed), of_terraform);
        assert_eq!(marked_nodes(bed), nodes);
        root.write(CATALOG).plan().is_empty_plan().never_says("belongs to");
    });
}

fn all(bed: &Testbed) -> [Manifest<'_>; 3] {
    [pool(bed), taint(bed), spread(bed)]
}

/// With the time of the provider's last write to each, which no write of Kubernetes' own changes.
fn marked_nodes(bed: &Testbed) -> Vec<Value> {
    let ours = |node: &Value| {
        let writers = node["metadata"]["managedFields"].as_array().unwrap().iter();
        let ours = Vec::from_iter(writers.filter(|it| it["manager"] == "rediskube"));
        json!([
            ours,
            node["metadata"]["labels"]["team"],
            node["spec"]["taints"]
        ])
    };
    items(bed, "/api/v1/nodes").iter().map(ours).collect()
}

fn manifests_are_told_of_terraform(bed: &Testbed) {
    for manifest in all(bed) {
        assert_says(
            &manifest.apply().stalls("OwnedByAnother"),
            "It belongs to Terraform",
        );
    }
    let mut differing = taint(bed);
    differing
        .annotate(OWNER, "controller")
        .argument("value", "queue")
        .apply();
    assert_says(&differing.stalls("ArgumentsDiffer"), "value: \"cache\"");
    differing.delete().goes();
}

fn take_all(bed: &Testbed) {
    for mut manifest in all(bed) {
        let shown = manifest.annotate(OWNER, "controller").apply().settles();
        assert_eq!(
            shown["owner"],
            format!("the controller's object {}", manifest.name())
        );
    }
    // The version is what keeps release 0.1.0 away from them.
    let stamps = records(bed)
        .into_values()
        .map(|it| json!([it["version"], it["owner"]]));
    assert_eq!(
        Value::from_iter(stamps),
        json!([["2", "cache"], ["2", "ha"], ["2", "dedicated"]])
    );
}

fn a_second_manifest_is_told_of_the_first(bed: &Testbed) {
    let before = records(bed);
    let (mut of_pool, of_taint) = (pool(bed), taint(bed));
    of_pool.annotate("crossplane.io/external-name", "cache");
    for mut second in [of_pool, of_taint] {
        let first = format!("belongs to the controller's object {}", second.name());
        second
            .set("metadata.name", "second")
            .annotate(OWNER, "controller");
        assert_says(&second.apply().stalls("OwnedByAnother"), &first);
        second.delete().goes();
    }
    assert_eq!(records(bed), before);
}

fn terraform_is_told_of_the_manifests(bed: &Testbed, root: &Root) {
    const POOL: &str = "The pool cache belongs to the controller's object cache";
    const TAINT: &str = "of the pool cache belongs to the controller's object dedicated";
    const SPREAD: &str = "The spread ha belongs to the controller's object ha";
    let before = records(bed);
    root.plan()
        .is_empty_plan()
        .says(POOL)
        .says(TAINT)
        .says(SPREAD);

    // A refresh only warns, so without one these are the refusals.
    let plan = |hcl: &str| root.write(hcl).run(&["plan", "-refresh=false"]);
    let changed = CATALOG
        .replace("shop", "games")
        .replace("best_effort", "node");
    plan(&changed).fails().says(POOL).says(SPREAD);
    plan(&CATALOG.replace("NoSchedule", "PreferNoSchedule"))
        .fails()
        .says(TAINT);
    plan("").fails().says(POOL).says(TAINT).says(SPREAD);

    // It was planned while Terraform was the owner.
    let applied = root.write(CATALOG).run(&["apply", "saved"]);
    applied.fails().says(TAINT).says(SPREAD);

    let unordered = CATALOG.replace("depends_on", "# depends_on");
    let other_state = bed.root(Cli::Terraform, &unordered);
    other_state
        .plan()
        .fails()
        .says(POOL)
        .says(TAINT)
        .says(SPREAD);
    assert_eq!(records(bed), before);
}

fn hand_over_without_a_controller(bed: &Testbed) {
    let hand_over = |flag, id| bed.provider(&["hand-over", flag, id]);
    hand_over("--pool", "cash")
        .fails()
        .says("No pool \"cash\" is recorded")
        .says("These exist: cache");
    hand_over("--pool", "cache").succeeds();
    hand_over("--spread", "ha").succeeds();
    hand_over("--taint", "pool/cache/dedicated:NoSchedule")
        .succeeds()
        .says("The taint pool/cache/dedicated:NoSchedule belongs to Terraform");
}
