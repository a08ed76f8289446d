//! StatefulSets that someone wrote by hand, and workloads that cannot be imported.

use rediskube_acceptance::{Cache, Cli, Endpoint, scenario, tools, wait_until};
use serde_json::json;

use crate::fixture::*;
use crate::imported::{Imported, objects};

#[test]
fn plain_replication_gets_sentinels() {
    if !tools::is_installed(tools::HAPROXY) {
        return;
    }
    scenario("three-zones").run(|bed| {
        bed.grant_takeover_role();
        let member = |name: &str, extra: &[&str]| {
            let args = [&["--requirepass", PASSWORD, "--masterauth", PASSWORD, "--repl-diskless-sync-delay", "0"], extra].concat();
            let container = json!({"name": "db", "image": IMAGE, "args": args, "ports": [{"name": "db", "containerPort": 6379}], "volumeMounts": []});
            with_claims(workload("StatefulSet", name, 1, &json!({"app": name}), &[container]), "data")
        };
        create(bed, None, [member("queue", &[]), service("queue", &json!({"app": "queue"}), &[("db", 6379)]), member("spare", &["--replicaof", &host("queue"), "6379"])]);
        await_sync(&Endpoint::new(bed.pod_address("spare-0")).password(PASSWORD));
        let writer = plain_writer(Endpoint::new(host("queue")).password(PASSWORD));

        let imported = Imported::new(bed, Cli::Tofu, "queue", &["survives = \"nothing\"", "there are no sentinels"]);
        assert_eq!(imported.state()["mode"], "sentinel");
        imported.complete("zone").succeeds();
        assert_eq!(bed.secret("queue-auth", "password"), PASSWORD);
        writer.stop().is_all_there();
    });
}

#[test]
#[ignore = "in the long set: cargo xtask test --ignored"]
fn a_finalizer_that_nobody_removes_is_named() {
    scenario("one-node").run(|bed| {
        bed.grant_takeover_role();
        let labels = json!({"app": "solo"});
        let mut old = with_claims(
            workload(
                "StatefulSet",
                "solo",
                1,
                &labels,
                &[server("redis", ("db", 6379), "")],
            ),
            "data",
        );
        old["metadata"]["finalizers"] = json!(["example.com/keep"]);
        create(bed, None, [old, service("solo", &labels, &[("db", 6379)])]);
        bed.wait_ready("solo-0");
        tell(&Endpoint::new(host("solo")), &["SET", "before", "kept"]);

        let imported = Imported::new(bed, Cli::Terraform, "solo", &["plain manifests"]);
        imported
            .go("complete")
            .fails()
            .says("its finalizers keep it")
            .says("example.com/keep");
        let free = r#"{"metadata": {"finalizers": null}}"#;
        bed.kubectl(&["patch", "statefulset", "solo", "--type=merge", "-p", free])
            .succeeds();
        imported.complete("nothing").succeeds();
        assert_eq!(
            ask(&Endpoint::new(host("solo")), &["GET", "before"]),
            "kept"
        );
    });
}

#[test]
fn one_server_is_taken_over_and_what_is_not_redis_is_refused() {
    scenario("one-node").run(|bed| {
        bed.grant_takeover_role();
        let labels = json!({"app": "solo"});
        let web = json!({"name": "web", "image": "busybox", "command": ["sleep", "3600"], "ports": [{"containerPort": 8080}]});
        create(bed, None, [
            with_claims(workload("StatefulSet", "solo", 1, &labels, &[server("redis", ("db", 7000), "port 7000")]), "data"),
            service("solo", &labels, &[("db", 6379)]),
            workload("StatefulSet", "web", 1, &json!({"bystander": "web"}), &[web]),
        ]);
        bed.wait_ready("web-0");
        let old = Endpoint::new(bed.pod_address("solo-0")).port(7000);
        tell(&old, &["SET", "before", "kept"]);
        let before = objects(bed);
        let mut cache = bed.cache(Cli::Terraform, "solo");
        cache.set("mode", "\"standalone\"").plan().fails().says("import it with the id \"default/solo\"");
        cache.root.run(&["import", Cache::ADDRESS, "default/web"]).fails().says("It is not Redis, or it is down");
        cache.root.run(&["import", Cache::ADDRESS, "default/nothing"]).fails().says("discover");
        bed.provider(&["status", "default/solo"]).succeeds().says("solo-0 holds the only copy");

        cache.root.run(&["import", Cache::ADDRESS, "default/solo-0"]).succeeds();
        cache.converge_saying("is only observed");
        assert_eq!(objects(bed), before);
        cache.set("takeover", "\"replicate\"").apply().fails().says("its clients give no password");
        cache.set("auth", "{ enabled = false }").converge();
        cache.root.destroy().succeeds().says("The imported workload default/solo stays");
        wait_until("our objects to go", || objects(bed) == before);

        let imported = Imported::new(bed, Cli::Tofu, "solo", &["plain manifests"]);
        imported.complete("nothing").succeeds();
        assert_eq!(ask(&Endpoint::new(host("solo")), &["GET", "before"]), "kept");
    });
}
