//! A saved plan shows what apply will do.

use std::fs;

use rediskube_acceptance::{Cache, Cli, scenario};
use serde_json::Value;

use crate::fill;

fn pool(role: &str) -> String {
    format!(
        "resource \"rediskube_node_pool\" \"it\" {{\nname = \"it\"\nselector = {{ tier = \"{role}\" }}\n}}\n"
    )
}

/// The cluster's attributes as the saved plan has them.
fn save_plan(cache: &Cache) -> Value {
    cache.root.run(&["plan", "-out=saved"]).succeeds();
    let plan = cache.root.run(&["show", "-json", "saved"]).json();
    let mut changes = plan["resource_changes"].as_array().unwrap().iter();
    let change = changes.find(|it| it["address"] == Cache::ADDRESS).unwrap();
    change["change"]["after"].clone()
}

fn apply_saved_plan(cache: &Cache) {
    cache.root.run(&["apply", "saved"]).succeeds();
    cache.plan().is_empty_plan();
}

#[track_caller]
fn assert_lists(planned: &Value, words: &[&str]) {
    let changes = planned["changes"].to_string();
    for word in words {
        assert!(changes.contains(word), "no {word:?} in {changes}");
    }
}

#[test]
fn a_saved_plan_lists_the_work_and_its_risks() {
    scenario("three-zones").run(|bed| {
        for (node, tier) in (1..=6).zip(["odd", "even"].iter().cycle()) {
            bed.kubectl(&[
                "label",
                "node",
                &format!("cache-{node}"),
                &format!("tier={tier}"),
            ])
            .succeeds();
        }
        let mut cache = bed.cache(Cli::Terraform, "small");
        cache
            .beside(&pool("odd"))
            .set("shards", 1)
            .set("node_pool", "rediskube_node_pool.it.name")
            .set("version", r#""7.2.11""#)
            .converge();
        fill(&cache, 200, 100_000);
        let writer = cache.writer();
        of_an_upgrade(&mut cache);
        of_a_pool_and_a_taint(&mut cache);
        writer.stop().is_all_there();
        warnings_are_for_what_is_new(&mut cache);
        a_cluster_that_is_not_found_is_named_with_its_server(&cache);
    });
}

fn of_an_upgrade(cache: &mut Cache) {
    let survives = cache.state()["survives"].clone();
    let planned = save_plan(cache.unset("version"));
    assert_lists(
        &planned,
        &[
            "restart small-0-0, small-0-1",
            "fail over 1 shard",
            "cannot be turned back",
        ],
    );
    assert_eq!(planned["survives"], survives);
    assert_eq!(planned["members"][1]["name"], "small-0-1");
    cache
        .root
        .run(&["show", "saved"])
        .never_says("\" -> null,")
        .never_says("- name");
    // The plan at apply must come to the same on a cluster that has changed since.
    fill(cache, 300, 100_000);
    apply_saved_plan(cache);
}

fn of_a_pool_and_a_taint(cache: &mut Cache) {
    let nodes = |cache: &Cache| ["0-0", "0-1"].map(|member| cache.node_of(member));
    let before = nodes(cache);
    let planned = save_plan(cache.beside(&pool("even")));
    assert_lists(
        &planned,
        &["restart small-0-0 on cache-", "fail over 1 shard"],
    );
    assert_eq!(planned["disruption"], "move");
    apply_saved_plan(cache);
    assert!(nodes(cache).iter().all(|node| !before.contains(node)));

    // It leaves the member's zone with no node of the pool.
    let taint = format!(
        "resource \"rediskube_taint\" \"it\" {{\nnode_names = [\"{}\"]\nkey = \"closed\"\neffect = \"NoSchedule\"\n}}\n",
        cache.node_of("0-1")
    );
    cache.beside(&(pool("even") + &taint));
    let planned = save_plan(cache.set("depends_on", "[rediskube_taint.it]"));
    assert_lists(
        &planned,
        &[
            "add small-0-2",
            "copy about 3",
            "delete the volumes of data-small-0-1",
        ],
    );
    apply_saved_plan(cache);
}

fn warnings_are_for_what_is_new(cache: &mut Cache) {
    (cache.set("labels", r#"{ a = "b" }"#).plan())
        .has_changes()
        .never_says("Warning");
    cache
        .unset("labels")
        .set("auth", "{ enabled = false }")
        .set("storage", "{ enabled = false }");
    (cache.plan().has_changes())
        .says("Note: auth is turned off")
        .says("Note: storage is turned off");
    cache.unset("auth").unset("storage");
}

fn a_cluster_that_is_not_found_is_named_with_its_server(cache: &Cache) {
    let path = cache.root.folder().join("terraform.tfstate");
    let state = fs::read(&path).unwrap();
    cache.root.destroy().succeeds();
    fs::write(&path, state).unwrap();
    (cache.plan().has_changes())
        .says("rediskube_cluster default/small is not in the Kubernetes cluster at https://");
}

#[test]
fn two_clusters_of_one_root_get_the_zones_that_the_plan_showed() {
    scenario("three-zones").run(|bed| {
        let mut cache = bed.cache(Cli::Terraform, "one");
        let other = "resource \"rediskube_cluster\" \"other\" {\nname = \"other\"\nshards = 1\n}\n";
        cache.beside(other).set("shards", 1);
        let plan = cache.root.run(&["plan", "-out=saved"]);
        let shown = &plan.succeeds().stdout;
        cache.root.run(&["apply", "saved"]).succeeds();
        for (name, address) in [
            ("one", Cache::ADDRESS),
            ("other", "rediskube_cluster.other"),
        ] {
            let (_, picture) = shown.split_once(&format!("\n{name} survives")).unwrap();
            let members = cache.root.resource(address)["members"].clone();
            for (member, id) in members.as_array().unwrap().iter().zip([" 0-0 ", " 0-1 "]) {
                let row = picture.lines().find(|line| line.contains(id)).unwrap();
                assert!(
                    row.contains(member["zone"].as_str().unwrap()),
                    "{member}: {row}"
                );
            }
        }
    });
}
