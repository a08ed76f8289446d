//! `staging` and `prod`, and the `check` block that watches `prod`. `dev` is in `roles`.

use rediskube_acceptance::{Cli, Endpoint, Root, Testbed, eventually, scenario, wait_until};
use serde_json::Value;

use crate::{applied, kubectl, nodes_of, text};

fn cluster(root: &Root) -> Value {
    let state = root.show();
    let resources = state["values"]["root_module"]["child_modules"][0]["resources"].as_array();
    let is_cluster = |resource: &&Value| resource["type"] == "rediskube_cluster";
    resources.unwrap().iter().find(is_cluster).unwrap()["values"].clone()
}

fn endpoint(bed: &Testbed, root: &Root) -> Endpoint {
    Endpoint::new(text(root, "host"))
        .port(serde_json::from_value(root.output("port")).unwrap())
        .password(&bed.secret(&text(root, "secret_name"), "password"))
}

#[test]
#[ignore = "in the long set: cargo xtask test --ignored"]
fn staging_survives_a_node_and_a_failover_changes_no_output() {
    scenario("one-zone").run(|bed| {
        let root = applied(bed, Cli::Tofu, "staging");
        let before = cluster(&root);
        assert_eq!(before["survives"], "node");
        endpoint(bed, &root).check_cluster().succeeds();

        let replica = Endpoint::new(bed.pod_address("sessions-0-1-0"))
            .password(&bed.secret("sessions-auth", "password"));
        replica.cli(&["CLUSTER", "FAILOVER"]).succeeds();
        wait_until("the failover", || replica.cli(&["ROLE"]).mentions("master"));
        eventually("an empty plan with other roles", || {
            root.run(&["apply", "-refresh-only", "-auto-approve"])
                .succeeds()
                .never_says("Changes to Outputs");
            Some(root.plan())
                .filter(|plan| plan.code != 0)
                .map_or(Ok(()), Err)
        });
        assert_ne!(cluster(&root)["members"], before["members"]);
    });
}

#[test]
#[ignore = "in the long set: cargo xtask test --ignored"]
fn prod_has_its_nodes_to_itself_and_a_check_block_watches_it() {
    scenario("three-zones").run(|bed| {
        let root = applied(bed, Cli::Terraform, "prod");
        assert_eq!(cluster(&root)["survives"], "zone");
        for node in nodes_of(bed, "sessions") {
            assert_eq!(
                bed.get(&format!("node {node}"))["spec"]["taints"][0]["key"],
                "dedicated"
            );
        }
        root.run(&["plan", "-destroy"]).fails().says("is protected");

        let checks = Cli::BOTH.map(|cli| bed.example(cli, "check"));
        for check in &checks {
            check.apply().succeeds().never_says("Warning");
        }
        kubectl(bed, "delete pdb sessions-0");
        for check in &checks {
            check
                .run(&["plan"])
                .succeeds()
                .says("Check block assertion failed")
                .says("sessions-0");
        }
        endpoint(bed, &root).check_cluster().succeeds();
    });
}
