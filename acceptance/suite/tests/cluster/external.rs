//! Clients that have no route to the pods.

use rediskube_acceptance::{
    Authority, Cache, Cli, Endpoint, Outside, Testbed, Writer, scenario, wait_until,
};
use serde_json::{Value, json};

use crate::zone_safe;

const DOMAIN: &str = "redis.example.test";

fn seed(cache: &Cache) -> Endpoint {
    let state = cache.state();
    Endpoint::new(state["external_host"].as_str().unwrap())
        .port(state["external_port"].as_u64().unwrap().try_into().unwrap())
        .password(&cache.password())
        .tls(cache.certificate.as_ref())
}

fn routes(bed: &Testbed, kind: &str) -> Vec<Value> {
    let mut all = bed.list(kind);
    all.retain(|it| it["metadata"]["labels"]["rediskube.io/route"] == "true");
    all
}

fn sends_clients_to(cache: &Cache) -> String {
    cache.run("0-0", &["CLUSTER", "SLOTS"])
}

fn has_no_route_to_the_pods(cache: &Cache, outside: &Outside) {
    let pod = Endpoint::new(cache.bed.pod_address(&cache.pod_name("0-0")));
    assert!(outside.run(|| pod.connect().is_err()));
}

/// The failover comes first, so that the roll takes the primaries home again.
fn writes_through_a_failover_a_reshard_and_a_roll(cache: &mut Cache, writer: Writer) {
    let bed = cache.bed;
    bed.delete_pod(&cache.pod_name("1-0"));
    wait_until("a failover", || cache.leads("1-1"));
    writer.makes_progress();
    bed.wait_ready(&cache.pod_name("1-0"));

    let before = cache.incarnations();
    cache
        .unset("survive")
        .set("shards", 4)
        .set("labels", r#"{ a = "b" }"#);
    cache.converge_saying("add 2 ");
    assert_eq!(cache.restarted_since(&before).len(), before.len());
    let written = writer.stop();
    let (count, errors, pause) = (
        written.acknowledged.len(),
        written.errors.len(),
        written.longest_pause,
    );
    println!("{count} writes, {errors} errors, longest pause {pause:?}");
    written.is_all_there();
    assert!(sends_clients_to(cache).contains(&format!("sessions-3-0.{DOMAIN}")));
}

/// With the way in down for the whole of a live change.
fn is_healthy_without_its_way_in(cache: &mut Cache, outside: &Outside) {
    let (seed, primaries) = (seed(cache), cache.primaries());
    assert!(outside.run(|| seed.connect().is_err()));
    let epoch = |cache: &Cache| {
        let info = cache.run("0-0", &["CLUSTER", "INFO"]);
        assert!(
            info.contains("cluster_state:ok") && info.contains("cluster_slots_pfail:0"),
            "{info}"
        );
        info.lines()
            .find(|it| it.starts_with("cluster_current_epoch"))
            .unwrap()
            .to_owned()
    };
    let (before, uptime) = (epoch(cache), |cache: &Cache| {
        cache
            .info("0-0", "uptime_in_seconds")
            .unwrap()
            .parse::<u64>()
            .unwrap()
    });
    let began = uptime(cache);
    cache.set("config", json!({"hz": "20"})).converge();
    wait_until("twice the node timeout", || uptime(cache) > began + 10);
    cache.settle();
    assert_eq!((epoch(cache), cache.primaries()), (before, primaries));
}

#[test]
fn a_running_cluster_is_reached_through_load_balancers_until_they_are_removed() {
    scenario("three-zones").run(|bed| {
        let (mut cache, outside) = (zone_safe(bed, Cli::Terraform), bed.outside());
        cache.converge();
        has_no_route_to_the_pods(&cache, &outside);
        let (inside, before) = (cache.writer(), cache.incarnations());
        let external = json!({
            "type": "load_balancer",
            "domain": DOMAIN,
            "annotations": {"example.com/scheme": "internal"},
            "dns_delay_seconds": 3,
        });
        let mut apply = cache.set("external", external).root.spawn_apply();
        for text in [
            "add 7 load balancers",
            "also the ones inside Kubernetes",
            "exposed without TLS",
        ] {
            wait_until(text, || {
                apply
                    .output()
                    .split_whitespace()
                    .collect::<Vec<_>>()
                    .join(" ")
                    .contains(text)
            });
        }
        wait_until("the Services", || routes(bed, "services").len() == 7);
        inside.makes_progress();
        assert!(apply.is_running() && !sends_clients_to(&cache).contains(DOMAIN));
        let balancers = bed.load_balancers();
        apply.wait().succeeds();
        assert_eq!(cache.restarted_since(&before), [""; 0]);
        assert_eq!(inside.stop().is_all_there().errors, [""; 0]);
        let service = bed.get("service sessions-0-1-external");
        assert_eq!(
            service["metadata"]["annotations"]["example.com/scheme"],
            "internal"
        );

        let writer = outside.cluster_writer(&seed(&cache));
        writes_through_a_failover_a_reshard_and_a_roll(&mut cache, writer);
        what_is_deleted_is_drift(&cache);
        balancers.stop();
        is_healthy_without_its_way_in(&mut cache, &outside);
        balancers.start();

        let (inside, before) = (cache.writer(), cache.incarnations());
        // As a cloud's controller holds it until the load balancer is gone.
        let hold = |finalizers: Value| {
            let patch = json!({"metadata": {"finalizers": finalizers}}).to_string();
            bed.kubectl(&[
                "patch",
                "service",
                "sessions-external",
                "--type=merge",
                "-p",
                &patch,
            ])
            .succeeds();
        };
        hold(json!(["example.com/clean-up"]));
        cache
            .unset("external")
            .converge_saying("remove 9 load balancers");
        hold(Value::Null);
        assert_eq!(
            (routes(bed, "services"), &cache.state()["external_host"]),
            (vec![], &Value::Null)
        );
        assert!(!sends_clients_to(&cache).contains(DOMAIN));
        assert_eq!(cache.restarted_since(&before), [""; 0]);
        inside.stop().is_all_there();
    });
}

fn what_is_deleted_is_drift(cache: &Cache) {
    let bed = cache.bed;
    bed.kubectl(&["delete", "service", "sessions-2-1-external"])
        .succeeds();
    cache.converge_saying("Service sessions-2-1-external is missing");
    // With no record, the routes must not pass for left over.
    let uids = || {
        Vec::from_iter(
            routes(bed, "services")
                .iter()
                .map(|it| it["metadata"]["uid"].clone()),
        )
    };
    let before = uids();
    bed.kubectl(&["delete", "configmap", "sessions-record"])
        .succeeds();
    cache.converge();
    assert_eq!((before.len(), uids()), (9, before));
}

#[test]
fn a_new_cluster_is_reached_through_a_gateway() {
    scenario("three-zones").run(|bed| {
        let (mut cache, outside) = (zone_safe(bed, Cli::Tofu), bed.outside());
        let authority = Authority::named("ours");
        let inside =
            ["*.sessions-members", "sessions"].map(|it| format!("{it}.default.svc.cluster.local"));
        authority.issue(bed, "certificate", &inside);
        let gateway = json!({"name": "main", "namespace": "edge"});
        cache.set("tls", json!({"secret_name": "certificate"})).set(
            "external",
            json!({"type": "tls_route", "domain": DOMAIN, "gateway": gateway}),
        );
        cache.plan().fails().says("install Gateway API");
        let gateway = bed.gateway("edge/main", 6379, DOMAIN);
        cache
            .plan()
            .fails()
            .says(&format!("does not cover *.{DOMAIN}"));
        let names = [inside.to_vec(), vec![format!("*.{DOMAIN}")]].concat();
        cache.certificate = Some(authority.issue(bed, "certificate", &names));
        gateway.start();
        cache.converge_saying("add 7 TLSRoutes");
        has_no_route_to_the_pods(&cache, &outside);

        let writer = outside.cluster_writer(&seed(&cache));
        writes_through_a_failover_a_reshard_and_a_roll(&mut cache, writer);
        gateway.allow_routes_from("Same");
        wait_until("the refusal to be told", || {
            bed.provider(&["status", "default/sessions"])
                .mentions("NotAllowedByListeners")
        });
        gateway.allow_routes_from("All");
        wait_until("the refusal to end", || {
            !bed.provider(&["status", "default/sessions"])
                .mentions("TLSRoute")
        });
        gateway.stop();
        is_healthy_without_its_way_in(&mut cache, &outside);

        assert_eq!(routes(bed, "tlsroutes").len(), 9);
        cache.root.destroy().succeeds();
        assert_eq!(
            [routes(bed, "tlsroutes"), routes(bed, "services")].concat(),
            [Value::Null; 0]
        );
    });
}

#[test]
fn a_load_balancer_leads_to_a_lone_member_from_its_source_ranges_alone() {
    scenario("one-node").run(|bed| {
        let (mut cache, outside) = (bed.cache(Cli::Terraform, "store"), bed.outside());
        let balancers = bed.load_balancers();
        let from = |range: String| json!({"type": "load_balancer", "source_ranges": [range]});
        cache.set("mode", json!("standalone"));
        cache.set("external", from(format!("{}/32", outside.address())));
        cache
            .set("auth", "{ enabled = false }")
            .plan()
            .fails()
            .says("auth.enabled = true");
        cache.unset("auth").converge();
        let (state, seed) = (cache.state(), seed(&cache));
        assert_eq!(
            state["external_host"],
            balancers.address("store-external").to_string()
        );
        assert_eq!(state["replica_host"], state["host"]);
        let reader = bed.root(
            Cli::Terraform,
            r#"data "rediskube_cluster" "it" { name = "store" }
            output "host" { value = data.rediskube_cluster.it.external_host }"#,
        );
        reader.apply().succeeds();
        assert_eq!(reader.output("host"), state["external_host"]);
        outside.writer(&seed).stop().is_all_there();

        cache
            .set("external", from("192.0.2.0/24".into()))
            .converge();
        wait_until("a refusal", || outside.run(|| seed.connect().is_err()));
        cache.unset("external").set("auth", "{ enabled = false }");
        cache
            .plan()
            .fails()
            .says("Remove external in an apply of its own");
    });
}
