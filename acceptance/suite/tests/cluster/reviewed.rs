//! Apply does to a cluster what the plan showed, and no more.

use std::fs;

use rediskube_acceptance::{Cache, Cli, scenario};

use crate::fill;

fn claims(cache: &Cache) -> Vec<String> {
    let claims = cache.bed.list("pvc");
    let uids = claims.iter().map(|claim| &claim["metadata"]["uid"]);
    uids.map(ToString::to_string).collect()
}

/// Edits `main.tf`, until the next change of an argument.
fn edit(cache: &Cache, from: &str, to: &str) {
    let hcl = fs::read_to_string(cache.root.folder().join("main.tf")).unwrap();
    cache.root.write(&hcl.replacen(from, to, 1));
}

fn add_lifecycle(cache: &Cache, rule: &str) {
    edit(cache, "\n}\n", &format!("\nlifecycle {{ {rule} }}\n}}\n"));
}

fn delete_record(cache: &Cache) {
    let words = ["delete", "configmap", "kept-record"];
    cache.bed.kubectl(&words).succeeds();
}

fn setting(cache: &Cache, key: &str) -> String {
    let reply = cache.run("0-0", &["CONFIG", "GET", key]);
    reply.lines().last().unwrap().to_owned()
}

fn as_created<'a, 'b>(cache: &'a mut Cache<'b>) -> &'a mut Cache<'b> {
    cache
        .set("shards", 1)
        .set("replicas_per_shard", 1)
        .set("resources", r#"{ memory = "128Mi" }"#)
        .set("storage", "{ retain = false }")
        .set("config", r#"{ hz = "20", timeout = "900" }"#)
        .set(
            "auth",
            r#"{ password_wo = "first", password_wo_version = 1 }"#,
        )
        .unset("version")
}

#[test]
fn no_lifecycle_rule_rename_or_lost_record_takes_data() {
    scenario("one-node").run(|bed| {
        let mut cache = bed.cache(Cli::Terraform, "kept");
        as_created(&mut cache).converge();
        fill(&cache, 200, 100_000);
        let (volumes, pods) = (claims(&cache), cache.incarnations());
        for case in [
            ignored_changes_stay_undone,
            a_rename_is_refused,
            a_saved_plan_undoes_no_later_apply,
            checks_work_with_the_record_gone,
            a_replacement_keeps_what_it_creates,
        ] {
            case(as_created(&mut cache));
            assert_eq!((&claims(&cache), &cache.incarnations()), (&volumes, &pods));
            assert_eq!(cache.run("0-0", &["DBSIZE"]), "200");
        }
        as_created(&mut cache).converge();
        a_replacement_that_could_not_start_from_its_volumes_is_refused(&mut cache);
    });
}

fn a_replacement_that_could_not_start_from_its_volumes_is_refused(cache: &mut Cache) {
    let replace = ["plan", "-replace", Cache::ADDRESS];
    cache.unset("storage").set("shards", 2).converge();
    let plan = cache.set("shards", 1).root.run(&replace);
    plan.fails().says("would find the volumes of 2 shards");
}

fn ignored_changes_stay_undone(cache: &mut Cache) {
    cache
        .set("replicas_per_shard", 0)
        .set("resources", r#"{ memory = "512Mi" }"#)
        .set("config", r#"{ hz = "30", timeout = "600" }"#)
        .set(
            "auth",
            r#"{ password_wo = "second", password_wo_version = 2 }"#,
        );
    add_lifecycle(cache, "ignore_changes = all");
    // A finding brings about an update.
    cache.run("0-0", &["CONFIG", "SET", "hz", "50"]);
    cache.apply().succeeds().says("1 changed");
    assert_eq!([setting(cache, "hz"), cache.password()], ["20", "first"]);

    let some = r#"[replicas_per_shard, resources.memory, config["timeout"]]"#;
    edit(cache, "= all", &format!("= {some}"));
    cache.converge();
    assert_eq!(
        [
            setting(cache, "hz"),
            setting(cache, "timeout"),
            cache.password()
        ],
        ["30", "900", "second"]
    );
    as_created(cache).apply().succeeds();
}

fn a_rename_is_refused(cache: &mut Cache) {
    edit(cache, "\"this\"", "\"that\"");
    cache.apply().fails().says("default/kept").says("moved {");
}

fn a_saved_plan_undoes_no_later_apply(cache: &mut Cache) {
    let plan = ["plan", "-out=saved"];
    cache
        .set("deletion_protection", true)
        .root
        .run(&plan)
        .succeeds();
    let mut other = cache.bed.cache(Cli::Tofu, "kept");
    as_created(&mut other).set("config", r#"{ hz = "40", timeout = "900" }"#);
    let import = ["import", Cache::ADDRESS, "default/kept"];
    other.root.run(&import).succeeds();
    other.apply().succeeds();
    cache
        .root
        .run(&["apply", "saved"])
        .fails()
        .says("Plan again");
    assert_eq!(setting(cache, "hz"), "40");
    cache.unset("deletion_protection").apply().succeeds();
}

fn checks_work_with_the_record_gone(cache: &mut Cache) {
    delete_record(cache);
    let mut stateless = cache.bed.cache(Cli::Terraform, "kept");
    let refuses = |cache: &mut Cache| {
        as_created(cache).set("version", r#""7.2.11""#);
        cache.apply().fails().says("cannot read the data");
        as_created(cache).set("resources", r#"{ memory = "32Mi" }"#);
        cache.apply().fails().says("maxmemory of 8Mi");
    };
    refuses(cache);
    refuses(&mut stateless);
    as_created(&mut stateless).set("tls", r#"{ secret_name = "any" }"#);
    stateless.apply().fails().says("cluster mode without TLS");
}

fn a_replacement_keeps_what_it_creates(cache: &mut Cache) {
    add_lifecycle(cache, "create_before_destroy = true");
    let replace = ["apply", "-auto-approve", "-replace", Cache::ADDRESS];
    // The record is still gone, so the create takes up the running members.
    cache
        .root
        .run(&replace)
        .succeeds()
        .says("was not destroyed");
    cache
        .root
        .run(&replace)
        .fails()
        .says("create_before_destroy needs another name");
}
