//! Volumes that are not made, do not grow, or fill up.

use std::process::Command;

use rediskube_acceptance::{Cache, Cli, needs_stand_in, run, scenario, wait_until};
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
        a_full_volume_is_named(&mut cache);
    });
}

fn a_full_volume_is_named(cache: &mut Cache) {
    needs_stand_in("limit a volume's size");
    let bed = cache.bed;
    let folder = bed.claim_folder(&cache.claim_name("0-0"));
    let mount = |options: &str| {
        let words = ["-t", "tmpfs", "-o", options, "small"];
        run(Command::new("mount").args(words).arg(&folder)).succeeds();
    };
    bed.stop_nodes(&["laptop"]);
    mount("size=1m");
    bed.start_nodes(&["laptop"]);
    cache.heals();
    cache.run("0-0", &["SET", "before", "kept"]);
    // Its reply may come before the write fails, or not at all.
    let _ = cache.member("0-0").cli(&[
        "EVAL",
        "redis.call('SET', 'big', string.rep('x', 2e6))",
        "0",
    ]);
    wait_until("a failed write", || {
        cache.info("0-0", "aof_last_write_status").as_deref() == Some("err")
    });

    let cause = "growing-0-0 cannot write its append-only file, as when its volume is full";
    let status = bed.provider(&["status", "default/growing"]);
    status.says(cause).says("append failed");
    cache
        .set("config", json!({"hz": "20"}))
        .apply()
        .fails()
        .says(cause);
    mount("remount,size=64m");
    cache.converge();
    assert_eq!(cache.run("0-0", &["GET", "before"]), "kept");
}
