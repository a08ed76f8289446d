//! Importing our own cluster after the state was lost, and reading it from another module.

use rediskube_acceptance::{Cache, Cli, Testbed, scenario};

use crate::{with_sentinels, zone_safe};

#[test]
#[ignore = "in the long set: cargo xtask test --ignored"]
fn every_way_of_importing_a_cluster_gives_an_empty_plan() {
    every_way_of_importing(zone_safe);
}

#[test]
#[ignore = "in the long set: cargo xtask test --ignored"]
fn every_way_of_importing_sentinels_gives_an_empty_plan() {
    every_way_of_importing(with_sentinels);
}

fn every_way_of_importing(new: fn(&Testbed, Cli) -> Cache) {
    scenario("three-zones").run(|bed| {
        let configured = |cli| {
            let mut cache = new(bed, cli);
            cache
                .set("config", r#"{ hz = "20" }"#)
                .set("resources", r#"{ cpu = "0.2" }"#)
                .set("version", r#""7.2.11""#);
            cache
        };
        let original = configured(Cli::Terraform);
        original.converge();
        let before = original.incarnations();
        let block = |key: &str| format!("import {{\n to = {}\n {key}\n}}", Cache::ADDRESS);
        let by_id = block(r#"id = "default/sessions""#);

        for cli in Cli::BOTH {
            let by_command = configured(cli);
            by_command
                .root
                .run(&["import", Cache::ADDRESS, "default/session"])
                .fails()
                .says("These exist: default/sessions");
            by_command
                .root
                .run(&["import", Cache::ADDRESS, "sessions"])
                .fails()
                .says("NAMESPACE/NAME");
            by_command
                .root
                .run(&["import", Cache::ADDRESS, "default/sessions"])
                .succeeds();
            by_command.plan().is_empty_plan();
            configured(cli)
                .beside(&by_id)
                .converge_saying("1 imported, 0 added, 0 changed");

            let generated = bed.root(cli, &format!("provider \"rediskube\" {{}}\n{by_id}"));
            generated
                .run(&["plan", "-generate-config-out=generated.tf"])
                .succeeds();
            generated
                .apply()
                .succeeds()
                .says("1 imported, 0 added, 0 changed");
            generated.plan().is_empty_plan();

            let reader = bed.root(
                cli,
                r#"
                data "rediskube_cluster" "it" { name = "sessions" }
                output "it" { value = data.rediskube_cluster.it }"#,
            );
            reader.apply().succeeds();
            let it = reader.output("it");
            assert_eq!(
                (&it["survives"], &it["members"], &it["host"]),
                (
                    &"zone".into(),
                    &original.state()["members"],
                    &original.state()["host"]
                )
            );
        }
        let by_identity = block(r#"identity = { namespace = "default", name = "sessions" }"#);
        configured(Cli::Terraform)
            .beside(&by_identity)
            .converge_saying("1 imported, 0 added, 0 changed");
        assert_eq!(original.restarted_since(&before), [""; 0]);
        bed.provider(&["status", "default/nothing", "--check"])
            .exits(2)
            .says("there are: default/sessions");
    });
}
