//! What clients depend on besides the data: the settings, and the ways in which they reach the servers.

use std::collections::{BTreeMap, BTreeSet};

use rediskube_acceptance::{Cache, Cli, Endpoint, Testbed, scenario, tools, wait_until};
use serde_json::json;

use crate::fixture::*;
use crate::imported::{Imported, block};

#[test]
fn settings_and_indirect_routes_are_kept_or_named() {
    if !tools::is_installed(tools::HAPROXY) {
        return;
    }
    scenario("three-zones").run(|bed| {
        bed.grant_takeover_role();
        bed.apply(include_str!("manifests/front-proxy.yaml"));
        bed.apply(include_str!("manifests/settings.yaml"));
        bed.apply(include_str!("manifests/no-primary.yaml"));
        bed.apply(include_str!("manifests/own-chart.yaml"));
        bed.apply(include_str!("manifests/other-engines.yaml"));
        await_sync(&Endpoint::new(host("store-b")));
        tell(&Endpoint::new(host("gate")), &["SET", "before", "kept"]);
        tell(&Endpoint::new(host("events")), &["PING"]);
        bed.kubectl(&[
            "wait",
            "--for=condition=Ready",
            "pods",
            "--all",
            "--timeout=120s",
        ])
        .succeeds();

        bed.provider(&["discover"])
            .succeeds()
            .says("default/mine Helm chart")
            .never_says("Bitnami")
            .never_says("default/gate");
        a_set_with_no_primary_is_refused(bed);
        each_engine_goes_by_its_own_defaults(bed);
        every_changed_setting_is_carried(bed);
        a_proxy_in_front_keeps_its_service(bed);
    });
}

fn a_set_with_no_primary_is_refused(bed: &Testbed) {
    let resource = "resource \"rediskube_cluster\" \"this\" {\n name = \"orphans\"\n mode = \"sentinel\"\n auth = { enabled = false }\n takeover = \"complete\"\n}";
    let root = bed.root(Cli::Terraform, &format!("{}\n{resource}", block("orphans")));
    root.plan()
        .fails()
        .says("has no primary")
        .says("run REPLICAOF NO ONE on pod orphans-");
}

/// The output `changes` of a saved plan that completes the takeover.
fn planned_changes(imported: &Imported) -> String {
    let root = imported.set("takeover", "\"complete\"");
    root.run(&["plan", "-out=saved"]).succeeds();
    let plan = root.run(&["show", "-json", "saved"]).json();
    assert_eq!(plan["resource_changes"][0]["address"], Cache::ADDRESS);
    plan["resource_changes"][0]["change"]["after"]["changes"].to_string()
}

#[track_caller]
fn assert_says(changes: &str, texts: &[&str]) {
    for text in texts {
        assert!(changes.contains(text), "expected {text:?} in {changes}");
    }
}

fn each_engine_goes_by_its_own_defaults(bed: &Testbed) {
    let eight = Imported::new(bed, Cli::Tofu, "eight", &[]);
    let state = eight.state();
    assert_eq!(
        state["config"],
        json!({"lazyfree-lazy-expire": "yes", "repl-backlog-size": "268435456"})
    );
    let memory: u32 = state["resources"]["memory"]
        .as_str()
        .unwrap()
        .trim_end_matches("Mi")
        .parse()
        .unwrap();
    assert!(memory > 512, "no room for the backlog in {memory}Mi");
    assert_eq!(state["service_name"], "eight-clients");
    assert_says(&planned_changes(&eight), &["Service eight is an alias of"]);

    let fork = Imported::new(bed, Cli::Tofu, "fork", &[]);
    assert_eq!(
        fork.state()["config"],
        json!({"lazyfree-lazy-eviction": "no"})
    );
    let changes = planned_changes(&fork);
    assert_says(&changes, &["set hash-seed, and config does not"]);
    assert!(!changes.contains("hunter2"));
}

fn every_changed_setting_is_carried(bed: &Testbed) {
    let names = [
        "client-output-buffer-limit",
        "client-query-buffer-limit",
        "lua-time-limit",
        "lazyfree-lazy-user-del",
        "hash-max-listpack-entries",
        "timeout",
        "watchdog-period",
    ];
    let settings = || {
        let reply = tell(
            &Endpoint::new(host("events")),
            &[&["CONFIG", "GET"][..], &names[..]].concat(),
        );
        let mut settings: BTreeMap<String, String> = redis::from_redis_value(reply).unwrap();
        // The replicas' class follows the memory budget.
        let limits = settings.get_mut(names[0]).unwrap();
        *limits = limits.split_off(limits.find("pubsub").unwrap());
        settings
    };
    let before = settings();
    let imported = Imported::new(bed, Cli::Terraform, "events", &[]);
    let config = imported.state()["config"].take();
    assert_eq!(
        BTreeSet::from_iter(config.as_object().unwrap().keys().map(String::as_str)),
        names.into()
    );
    let changes = planned_changes(&imported);
    assert_says(
        &changes,
        &[
            "the original servers have no maxmemory, and the new members hold",
            "set replica-read-only, and config does not, because the provider decides",
            "Service kube-public/events-alias is an alias of events-0.events",
        ],
    );
    assert!(!changes.contains("config does not: "), "{changes}");
    imported.root.run(&["apply", "saved"]).succeeds();
    imported.root.plan().is_empty_plan();
    assert_eq!(settings(), before);
    assert_eq!(
        bed.get("service events-alias")["spec"]["externalName"],
        host("events")
    );
}

fn a_proxy_in_front_keeps_its_service(bed: &Testbed) {
    let imported = Imported::new(bed, Cli::Tofu, "store", &[]);
    assert_says(
        &planned_changes(&imported),
        &[
            "Service gate leads to Deployment gate, a proxy that reaches the original servers through Service store-a, Service store-b",
            "Service store-b selects only pod store-1, and will lead to the primary, and to no sentinel",
            "not kept as it is: FLUSHALL will go by",
        ],
    );
    imported.root.run(&["apply", "saved"]).succeeds();
    imported.root.plan().is_empty_plan();
    for name in ["gate", "store-a", "store-b"] {
        let selector = bed.get(&format!("service {name}"))["spec"]["selector"].take();
        assert_eq!(selector["rediskube.io/component"], json!("proxy"), "{name}");
        let server = Endpoint::new(host(name));
        wait_until("the Service to lead to the primary", || {
            ask(&server, &["INFO", "replication"]).contains("role:master")
        });
        tell(&server, &["SET", name, "written"]);
        assert_eq!(ask(&server, &["GET", "before"]), "kept");
    }
}
