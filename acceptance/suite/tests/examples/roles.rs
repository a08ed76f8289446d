//! `dev` under the roles as a user would apply them, and the scheduled drift check.

use std::process::Command;

use rediskube_acceptance::{Cli, run, scenario, wait_until};

use crate::kubectl;

#[test]
fn dev_is_applied_by_one_role_and_checked_by_the_other() {
    scenario("one-node").run(|bed| {
        bed.keep_the_apply_role_to_default();
        let drift = bed.grant_drift_role();
        let root = bed.example(Cli::Terraform, "dev");
        let watcher = root.with_env("KUBECONFIG", &drift);
        let status = || {
            let mut status = bed.provider_command();
            run(status
                .args(["status", "default/sessions", "--check"])
                .env("KUBECONFIG", &drift))
        };
        let check = || {
            let mut check = Command::new(root.folder().join("../drift-check/check.sh"));
            run(check
                .arg(root.folder())
                .env("KUBECONFIG", &drift)
                .env("TF_CLI_ARGS", "-no-color"))
        };

        check().has_changes().says("Plan for default/sessions");
        watcher.apply().fails().says("Grant this rule");
        assert!(bed.list("statefulsets").is_empty());

        root.run(&["plan", "-out=reviewed"])
            .succeeds()
            .never_says("Grant this rule");
        root.run(&["apply", "reviewed"]).succeeds();
        check().is_empty_plan();
        status().succeeds();
        bed.runs_our_image("default/sessions");

        kubectl(bed, "delete service sessions");
        check().has_changes().says("Service sessions");
        status().exits(1).says("Service sessions");
        watcher.apply().fails().says("Grant this rule");
        watcher.destroy().fails().says("Grant this rule");
        assert_eq!(
            (
                bed.list("statefulsets").len(),
                bed.list("services -l rediskube.io/cluster").len()
            ),
            (3, 1)
        );

        root.apply().succeeds();
        status().succeeds();
        root.destroy().succeeds();
        wait_until("all to go", || {
            bed.list("pods,pvc,secrets,configmaps -l rediskube.io/cluster")
                .is_empty()
        });
    });
}
