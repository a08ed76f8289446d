//! Terraform and the controller on one cluster: who owns it, and who gives way.

use rediskube_acceptance::{Cache, Cli, Signal, Testbed, scenario, wait_until};
use serde_json::{Value, json};

use crate::{assert_says, event, has_stateful_set, kubectl, recorded_target, standalone};

fn of_terraform<'a>(bed: &'a Testbed, name: &str) -> Cache<'a> {
    let mut cache = bed.cache(Cli::Terraform, name);
    cache.set("mode", r#""standalone""#);
    cache
}

#[test]
fn a_change_of_owner_is_explicit_and_restarts_nothing() {
    scenario("three-zones").run(|bed| {
        let controller = bed.controller(&[]);
        let mut cache = of_terraform(bed, "queue");
        cache.set("config", r#"{ hz = "20" }"#).converge();
        let (writer, pods) = (cache.writer(), cache.incarnations());

        let mut manifest = standalone(bed, "queue");
        manifest.set("spec.writeConnectionSecretToRef.name", "connection");
        assert_says(
            &manifest.apply().stalls("OwnedByAnother"),
            "belongs to Terraform",
        );
        bed.kubectl(&["get", "secret", "connection"]).fails();
        manifest.delete().goes();
        manifest
            .annotate("rediskube.io/owner", "controller")
            .apply();
        assert_says(
            &manifest.stalls("ArgumentsDiffer"),
            r#"config: {"hz":"20"}"#,
        );
        cache.plan().is_empty_plan();

        assert_eq!(
            manifest.argument("config.hz", 20).apply().settles()["owns"],
            "queue"
        );
        cache
            .plan()
            .says("belongs to the controller's object queue");
        cache
            .set("config", r#"{ hz = "30" }"#)
            .apply()
            .fails()
            .says("belongs to");
        cache.root.destroy().fails().says("belongs to");
        let mut rival = standalone(bed, "rival");
        rival
            .annotate("crossplane.io/external-name", "queue")
            .annotate("rediskube.io/owner", "controller");
        assert_says(&rival.apply().stalls("OwnedByAnother"), "queue");
        rival.delete().goes();
        cache.root.run(&["state", "rm", Cache::ADDRESS]).succeeds();
        manifest.argument("config.hz", 30).apply().settles();

        manifest.annotate("rediskube.io/owner", "terraform").apply();
        manifest.await_status("to be given", |it| it["atProvider"]["owner"] == "Terraform");
        manifest.delete().goes();
        cache
            .root
            .run(&["import", Cache::ADDRESS, "default/queue"])
            .succeeds();
        cache.plan().is_empty_plan();

        manifest
            .annotate("rediskube.io/owner", "controller")
            .apply()
            .settles();
        manifest.annotate("rediskube.io/owner", Value::Null).apply();
        controller.stop().succeeds();
        bed.provider(&["hand-over", "default/queue"]).succeeds();
        cache.set("config", r#"{ hz = "40" }"#).converge();

        assert_eq!(cache.restarted_since(&pods), [""; 0]);
        writer.stop().is_all_there();
    });
}

#[test]
fn a_repair_needs_leave_and_gives_way_to_terraform() {
    scenario("three-zones").run(|bed| {
        let _controller = bed.controller(&[]);
        let (mut cache, other) = (of_terraform(bed, "queue"), of_terraform(bed, "other"));
        let creating = other.root.spawn_apply();
        cache.set("auto_repair", true).converge();
        creating.wait().succeeds();
        kubectl(bed, "delete statefulset other-0-0");

        fail_to_create_stateful_sets(bed);
        kubectl(bed, "delete statefulset queue-0-0");
        wait_until("a repair to hold the Lease", || {
            holder(bed).is_some_and(|it| is_repair(&it))
        });
        let apply = cache.set("config", r#"{ hz = "20" }"#).root.spawn_apply();
        wait_until("the apply to store its target", || {
            recorded_target(bed, "queue")["spec"]["config"]["hz"] == "20"
        });
        apply.signal_group(Signal::SIGINT);
        apply.wait().fails();

        kubectl(bed, "delete validatingwebhookconfiguration broken");
        assert_says(
            &event(bed, "queue-record", "ChangeUnfinished"),
            "only its owner",
        );
        assert!(!has_stateful_set(bed, "queue-0-0"));
        cache.converge();

        kubectl(bed, "delete pvc data-queue-0-0 --wait=false");
        kubectl(
            bed,
            "delete pod queue-0-0-0 --wait=false --ignore-not-found",
        );
        assert_says(
            &event(bed, "queue-record", "LastVolumeGone"),
            "accept_data_loss",
        );
        bed.kubectl(&["get", "pvc", "data-queue-0-0"]).fails();

        cache.root.destroy().succeeds();
        assert_eq!(
            bed.list("statefulsets,services,configmaps -l rediskube.io/cluster=queue"),
            [Value::Null; 0]
        );
        assert!(!has_stateful_set(bed, "other-0-0"));
    });
}

fn holder(bed: &Testbed) -> Option<String> {
    let leases = bed.list("leases -l rediskube.io/cluster=queue");
    Some(
        leases.first()?["spec"]["holderIdentity"]
            .as_str()?
            .to_owned(),
    )
}

fn is_repair(holder: &str) -> bool {
    holder.starts_with("a repair by")
}

/// The API server answers 500, which a repair and an apply take for an error that may pass.
fn fail_to_create_stateful_sets(bed: &Testbed) {
    let real = json!([{"name": "real", "expression": "!request.dryRun || object.metadata.name == 'probe'"}]);
    bed.fail_stateful_sets("CREATE", ("matchConditions", real));
    let spec = bed.get("statefulset queue-0-0")["spec"].take();
    let probe = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "probe"}, "spec": spec});
    let file = bed.folder().join("probe.json");
    std::fs::write(&file, probe.to_string()).unwrap();
    wait_until("the webhook to be asked", || {
        let create = ["create", "--dry-run=server", "-f", file.to_str().unwrap()];
        bed.kubectl(&create).mentions("broken.example.com")
    });
}
