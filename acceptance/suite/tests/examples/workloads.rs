//! A cache, a queue and a sharded store, each in three environments.

use redis::{Commands, Direction};
use rediskube_acceptance::{
    Authority, Certificate, Cli, Endpoint, Testbed, eventually, scenario, tools,
};

use crate::{applied, kubectl, text};

/// The Secrets that the store's examples name.
fn secrets_of_the_store(bed: &Testbed) -> Certificate {
    for user in ["writer", "reader"] {
        kubectl(
            bed,
            &format!("create secret generic orders-{user} --from-literal=password={user}-word"),
        );
    }
    let names = ["orders", "*.orders-members"].map(|it| format!("{it}.default.svc.cluster.local"));
    Authority::named("ca").issue(bed, "orders-tls", &names)
}

#[test]
fn every_workload_plans_in_every_environment() {
    scenario("three-zones").without_agent().run(|bed| {
        bed.define_monitoring_kinds(&["PodMonitor", "PrometheusRule"]);
        secrets_of_the_store(bed);
        // Each environment is planned by another CLI, so that the oldest two read every kind.
        let environments = [
            ("dev", Cli::Terraform, None),
            ("staging", Cli::OldestTofu, Some("node")),
            ("prod", Cli::OldestTerraform, Some("zone")),
        ];
        for workload in ["cache", "queue", "store"] {
            for (environment, cli, survive) in environments {
                let root = bed.example(cli, &format!("{workload}/{environment}"));
                let shown = root.run(&["plan", "-out=saved"]);
                shown
                    .succeeds()
                    .never_says("has no effect")
                    .never_says("Check config")
                    .never_says("will be checked at apply");
                // Only dev has something to note, which is that it survives nothing.
                assert!(survive.is_none() || !shown.mentions("Note:"), "{shown:?}");
                let plan = root.run(&["show", "-json", "saved"]).succeeds().json();
                let mut changes = plan["resource_changes"].as_array().unwrap().iter();
                let cluster = changes.find(|it| it["type"] == "rediskube_cluster");
                let cluster = &cluster.unwrap()["change"]["after"];
                assert_eq!(cluster["survive"], survive.unwrap_or("best_effort"));
                assert_eq!(cluster["storage"]["enabled"] == false, workload == "cache");
                assert_eq!(cluster["tls"].is_object(), workload == "store");
                assert_eq!(
                    cluster["exporter"]["alerts"].is_object(),
                    environment == "prod"
                );
            }
        }
    });
}

#[test]
#[ignore = "in the long set: cargo xtask test --ignored"]
fn the_cache_evicts_when_it_is_full_and_has_no_volumes() {
    scenario("one-node").run(|bed| {
        let root = applied(bed, Cli::Tofu, "cache/dev");
        let endpoint = Endpoint::new(text(&root, "host"))
            .password(&bed.secret(&text(&root, "secret_name"), "password"));
        let mut client = eventually("the Service", || endpoint.connect_cluster());
        // Twice what the one shard of this hash tag holds.
        let keys: Vec<_> = (0..800).map(|it| format!("{{page}}:{it}")).collect();
        for key in &keys {
            let () = client.set(key, "x".repeat(100_000)).unwrap();
        }
        let kept: usize = client.exists(&keys).unwrap();
        assert!((1..keys.len()).contains(&kept), "{kept}");
        assert!(bed.list("pvc").is_empty());
    });
}

#[test]
#[ignore = "in the long set: cargo xtask test --ignored"]
fn the_queue_of_prod_keeps_its_jobs_when_the_primary_is_deleted() {
    if !tools::is_installed(tools::HAPROXY) || !tools::is_installed(tools::EXPORTER) {
        return;
    }
    scenario("three-zones").run(|bed| {
        bed.define_monitoring_kinds(&["PodMonitor", "PrometheusRule"]);
        let root = applied(bed, Cli::Terraform, "queue/prod");
        let endpoint = Endpoint::new(text(&root, "primary_host"))
            .password(&bed.secret(&text(&root, "secret_name"), "password"));
        eventually("a primary", || {
            endpoint.connect()?.rpush::<_, _, ()>("jobs", "first")
        });
        bed.delete_pod("jobs-0-0-0");
        let job: String = eventually("the next primary", || {
            (endpoint.connect()?).lmove("jobs", "taken", Direction::Left, Direction::Right)
        });
        assert_eq!(job, "first");
        assert_eq!(
            bed.list("podmonitors,prometheusrules,networkpolicies")
                .len(),
            3
        );
    });
}

#[test]
#[ignore = "in the long set: cargo xtask test --ignored"]
fn the_store_gives_each_user_its_rights_over_tls() {
    scenario("one-node").run(|bed| {
        let trust = secrets_of_the_store(bed).only_for_trust(bed);
        let root = applied(bed, Cli::Terraform, "store/dev");
        let login = |user, password| {
            Endpoint::new(text(&root, "host"))
                .user(user)
                .password(password)
        };
        login("orders", "writer-word").cli(&["PING"]).fails();
        let [mut writer, mut reader] =
            [("orders", "writer-word"), ("reports", "reader-word")].map(|(user, password)| {
                let endpoint = login(user, password).tls(Some(&trust));
                eventually("the Service", || endpoint.connect_cluster())
            });
        for number in 0..30 {
            let key = format!("order:{number}");
            let () = writer.set(&key, number).unwrap();
            assert_eq!(reader.get(&key), Ok(number));
        }
        for refused in [
            reader.set("order:1", 0),
            writer.set("other", 0),
            redis::cmd("FLUSHALL").exec(&mut writer),
        ] {
            assert_eq!(refused.unwrap_err().code(), Some("NOPERM"));
        }
    });
}
