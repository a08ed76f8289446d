//! Storage drivers that do not do their part.

use rediskube_acceptance::{Cli, scenario};
use serde_json::json;

#[test]
fn a_volume_that_is_not_made_or_does_not_grow_is_named_with_its_cause() {
    scenario("one-node").run(|bed| {
        for task in ["provision", "expand"] {
            let class = json!({
                "apiVersion": "storage.k8s.io/v1",
                "kind": "StorageClass",
                "metadata": {"name": format!("cannot-{task}")},
                "provisioner": "disk.example.com",
                "parameters": {"testbed.rediskube/fails-to": task},
                "volumeBindingMode": "WaitForFirstConsumer",
                "allowVolumeExpansion": true,
            });
            bed.apply(&class.to_string());
        }
        let mut waiting = bed.cache(Cli::Terraform, "waiting");
        waiting
            .set("mode", json!("standalone"))
            .set("storage", json!({"class": "cannot-provision"}))
            .set("timeouts", json!({"create": "15s"}));
        let create = waiting.root.spawn_apply();

        let mut cache = bed.cache(Cli::Terraform, "growing");
        let storage = |size| json!({"class": "cannot-expand", "size": size});
        cache.set("mode", json!("standalone"));
        cache.set("storage", storage("1Gi")).converge();
        let cause = "has not grown to 2Gi: ControllerResizeError: the disk is at its largest";
        cache
            .set("storage", storage("2Gi"))
            .apply()
            .fails()
            .says(cause);
        bed.provider(&["status", "default/growing"]).says(cause);
        cache.set("storage", storage("1Gi")).converge();

        let cause = "waiting-0-0 is not running: ExternalProvisioning";
        create.wait().fails().says(cause).says("disk.example.com");
        bed.provider(&["status", "default/waiting"]).says(cause);
    });
}
