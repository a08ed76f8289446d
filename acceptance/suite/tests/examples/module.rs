//! The module's own tests, and the ways of calling it.

use std::fs;

use rediskube_acceptance::{Cli, Endpoint, Root, Testbed, scenario};

use crate::kubectl;

/// What the word `STANDALONE` stands for in a module block below.
const STANDALONE: &str = r#"source = "../modules/redis"
    mode   = "standalone""#;

#[track_caller]
fn configure<'a>(root: &'a Root, hcl: &str) -> &'a Root {
    root.write(&hcl.replace("STANDALONE", STANDALONE))
        .init()
        .succeeds();
    root
}

#[track_caller]
fn pods(bed: &Testbed) -> String {
    kubectl(
        bed,
        "get pods -o custom-columns=:metadata.name,:metadata.uid",
    )
}

fn passes_its_tests(bed: &Testbed, cli: Cli) {
    let module = bed.example(cli, "modules/redis");
    module.run(&["test"]).succeeds().says("9 passed, 0 failed");
    assert!(bed.list("statefulsets").is_empty());
}

#[test]
fn the_module_passes_terraform_test() {
    scenario("one-node").run(|bed| passes_its_tests(bed, Cli::Terraform));
}

#[test]
#[ignore = "in the long set: cargo xtask test --ignored"]
fn the_module_passes_tofu_test() {
    scenario("one-node").run(|bed| passes_its_tests(bed, Cli::Tofu));
}

#[test]
#[ignore = "in the long set: cargo xtask test --ignored"]
fn every_way_of_calling_the_module_works_in_terraform() {
    every_way_of_calling(Cli::Terraform);
}

#[test]
#[ignore = "in the long set: cargo xtask test --ignored"]
fn every_way_of_calling_the_module_works_in_the_oldest_terraform() {
    every_way_of_calling(Cli::OldestTerraform);
}

#[test]
#[ignore = "in the long set: cargo xtask test --ignored"]
fn every_way_of_calling_the_module_works_in_the_oldest_tofu() {
    every_way_of_calling(Cli::OldestTofu);
}

fn every_way_of_calling(cli: Cli) {
    scenario("one-node").run(|bed| {
        // Any root beside the module will do, since its main.tf is replaced.
        let root = bed.example(cli, "dev");
        with_an_unknown_endpoint(bed, &root);
        moved_under_for_each_and_targeted(bed, &root);
        under_an_alias(bed, &root);
        root.destroy().succeeds();
        assert!(bed.list("statefulsets").is_empty());
    });
}

/// From a saved plan, which holds no endpoint either.
fn with_an_unknown_endpoint(bed: &Testbed, root: &Root) {
    let server = kubectl(
        bed,
        "config view --minify -o jsonpath={.clusters[0].cluster.server}",
    );
    let hcl = format!(
        r#"
        provider "rediskube" {{
          config_path = {:?}
          host        = timestamp() == "" ? null : "{server}"
        }}
        module "first" {{
          STANDALONE
          name = "a"
        }}
        output "host" {{ value = module.first.host }}"#,
        bed.provider_kubeconfig()
    );
    configure(root, &hcl)
        .run(&["plan", "-out=saved"])
        .succeeds()
        .says("default/a will be checked at apply")
        .says(r#"host = "a.default.svc.cluster.local""#);
    root.run(&["apply", "saved"]).succeeds().says("1 added");
}

const EACH: &str = r#"
    module "each" {
      for_each = toset(["a", "b", "c"])
      STANDALONE
      name = each.key
    }
    moved {
      from = module.first
      to   = module.each["a"]
    }"#;

fn moved_under_for_each_and_targeted(bed: &Testbed, root: &Root) {
    let before = pods(bed);
    let targets =
        ["first", r#"each["a"]"#, r#"each["b"]"#].map(|it| format!("-target=module.{it}"));
    let mut apply = vec!["apply", "-auto-approve"];
    apply.extend(targets.iter().map(String::as_str));
    configure(root, EACH)
        .run(&apply)
        .succeeds()
        .says("has moved to")
        .says("1 added, 0 changed, 0 destroyed");
    let after = pods(bed);
    assert!(
        after.contains(before.trim()) && after.contains("b-0-0-0") && !after.contains("c-0-0-0"),
        "{before}{after}"
    );
    root.plan()
        .has_changes()
        .says("1 to add, 0 to change, 0 to destroy");
}

fn under_an_alias(bed: &Testbed, root: &Root) {
    kubectl(bed, "create namespace team");
    let aliased = r#"
        provider "rediskube" {}
        provider "rediskube" {
          alias             = "team"
          catalog_namespace = "team"
        }
        module "team" {
          providers = { rediskube = rediskube.team }
          STANDALONE
          name            = "a"
          namespace       = "team"
          dedicated_nodes = { selector = { "kubernetes.io/os" = "linux" } }
        }"#;
    configure(root, aliased)
        .apply()
        .succeeds()
        .says("3 added, 0 changed, 2 destroyed");
    root.plan().is_empty_plan();
    kubectl(
        bed,
        "get -n team configmap/rediskube-pool-a-ca8b22d0 pod/a-0-0-0",
    );
}

#[test]
fn a_write_only_password_passes_through_the_module_and_is_not_stored() {
    passwords_pass_through(Cli::Terraform);
}

#[test]
#[ignore = "in the long set: cargo xtask test --ignored"]
fn a_write_only_password_passes_through_the_module_in_tofu() {
    passwords_pass_through(Cli::Tofu);
}

fn passwords_pass_through(cli: Cli) {
    scenario("one-node").run(|bed| {
        let root = bed.example(cli, "dev");
        let takes_up = |password: &str, hcl: &str| {
            let root = configure(&root, hcl).with_env("TF_VAR_password", password);
            root.apply().succeeds().never_says(password);
            let state = fs::read_to_string(root.folder().join("terraform.tfstate")).unwrap();
            assert!(!state.contains(password));
            let server = Endpoint::new(bed.pod_address("a-0-0-0")).password(password);
            server.cli(&["PING"]).succeeds().says("PONG");
        };
        takes_up(
            "first-word",
            r#"
            variable "password" { sensitive = true }
            module "a" {
              STANDALONE
              name = "a"
              auth = { password_wo = var.password, password_wo_version = 1 }
            }"#,
        );

        let module = root.folder().join("../modules/redis");
        for file in fs::read_dir(module.join("ephemeral")).unwrap().flatten() {
            fs::copy(file.path(), module.join(file.file_name())).unwrap();
        }
        takes_up(
            "second-word",
            r#"
            variable "password" { ephemeral = true }
            module "a" {
              STANDALONE
              name        = "a"
              auth        = { password_wo_version = 2 }
              password_wo = var.password
            }"#,
        );
    });
}

#[test]
fn the_module_takes_a_pool_and_a_spread_from_its_caller() {
    scenario("three-zones").without_agent().run(|bed| {
        let hcl = r#"
            resource "rediskube_node_pool" "cache" {
              name     = "cache"
              selector = { role = "cache" }
            }
            resource "rediskube_zone_spread" "ha" {
              name    = "ha"
              survive = "zone"
            }
            module "a" {
              source      = "../modules/redis"
              name        = "a"
              node_pool   = rediskube_node_pool.cache.name
              zone_spread = rediskube_zone_spread.ha.name
            }"#;
        configure(&bed.example(Cli::Terraform, "dev"), hcl)
            .plan()
            .has_changes()
            .says(r#"node_pool = "cache""#)
            .says(r#"zone_spread = "ha""#)
            .never_says("will be checked at apply");
    });
}
