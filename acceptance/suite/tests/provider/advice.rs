//! What a plan says of arguments that will not do what they seem to.

use rediskube_acceptance::{Cli, Testbed};

use crate::{kubectl, on_three_zones};

#[test]
fn a_plan_points_at_the_argument_that_misleads() {
    on_three_zones(|bed| {
        without_effect(bed);
        sizes(bed);
        missing_namespace(bed);
    });
}

fn without_effect(bed: &Testbed) {
    let mut cache = bed.cache(Cli::Terraform, "db");
    cache
        .set("network_policy", "{ from = [{}] }")
        .set("exporter", r#"{ monitor = "PodMonitor" }"#)
        .set("sentinel", "{ count = 5 }")
        .plan()
        .has_changes()
        .says("network_policy.from of default/db has no effect")
        .says(
            "network_policy = { from = [{}] } It is used only with network_policy.enabled = true.",
        )
        .says("exporter.monitor of default/db has no effect")
        .says("sentinel of default/db has no effect");

    cache
        .beside(r#"resource "terraform_data" "on" { input = true }"#)
        .set(
            "network_policy",
            "{ enabled = terraform_data.on.output, from = [{}] }",
        )
        .plan()
        .has_changes()
        .never_says("network_policy.from of")
        .says("sentinel of default/db has no effect");
}

fn sizes(bed: &Testbed) {
    let mut cache = bed.cache(Cli::Terraform, "db");
    for size in ["512mb", "512m"] {
        cache.set("resources", format!("{{ memory = {size:?} }}"));
        cache.root.run(&["validate"]).fails().says("write 512Mi");
    }
}

fn missing_namespace(bed: &Testbed) {
    let warning = "The namespace shop does not exist";
    let mut cache = bed.cache(Cli::Terraform, "db");
    cache.set("namespace", r#""shop""#);
    cache.plan().has_changes().says(warning);
    // A role that is bound in each namespace cannot be bound in this one, which is then all that fails.
    bed.keep_the_apply_role_to_default();
    cache.plan().fails().says(warning);
    kubectl(bed, "create namespace shop");
    cache
        .plan()
        .fails()
        .says("Grant this rule")
        .never_says(warning);
}
