//! What `plan` sees, and what it must not take for drift.

use rediskube_acceptance::{Cache, Cli, Testbed, scenario, spawn, wait_until};
use serde_json::{Value, json};

use crate::{with_sentinels, zone_safe};

const ADDS_A_CPU_LIMIT: &str = "{apiVersion: v1, kind: LimitRange, metadata: {name: limits}, spec: {limits: [{type: Container, default: {cpu: '1'}}]}}";

/// Plan names it, apply mends it, and the next plan is empty.
#[track_caller]
fn is_found(cache: &Cache, finding: &str) {
    cache.plan().has_changes().says(finding);
    cache.converge();
}

fn id_of(cache: &Cache, member: &str) -> String {
    cache.run(member, &["CLUSTER", "MYID"])
}

fn fail_over(cache: &Cache, member: &str) {
    wait_until("a failover", || {
        cache.leads(member) || cache.member(member).cli(&["CLUSTER", "FAILOVER"]).code > 255
    });
}

fn add_node(bed: &Testbed, name: &str, zone: &Value) {
    let labels = json!({"role": "cache", "kubernetes.io/os": "linux", "kubernetes.io/hostname": name, "topology.kubernetes.io/zone": zone});
    bed.load(&[json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}, "status": bed.get("node system-1")["status"]})]);
}

/// Restarts the member with a container that someone else has added.
fn inject_a_sidecar(cache: &Cache, member: &str) {
    let (bed, pod) = (cache.bed, cache.pod_name(member));
    let sidecar = json!({"spec": {"template": {"spec": {"containers": [{"name": "mesh", "image": "busybox", "command": ["sleep", "86400"]}]}}}});
    bed.kubectl(&[
        "patch",
        "statefulset",
        &format!("sessions-{member}"),
        "-p",
        &sidecar.to_string(),
    ])
    .succeeds();
    bed.delete_pod(&pod);
    assert_eq!(
        bed.wait_ready(&pod)["spec"]["containers"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
}

fn drift_in_redis_and_kubernetes(cli: Cli) {
    scenario("three-zones").run(|bed| {
        let cache = zone_safe(bed, cli);
        cache.converge();
        drift_in_redis(&cache, cli);
        drift_in_kubernetes(&cache);
    });
}

fn drift_in_redis(cache: &Cache, cli: Cli) {
    let bed = cache.bed;
    let (writer, before) = (cache.writer(), cache.incarnations());

    fail_over(cache, "0-1");
    is_found(
        cache,
        "home primary sessions-0-0 has not taken its role back",
    );

    cache.run(
        "1-1",
        &[
            "CONFIG",
            "SET",
            "maxmemory-policy",
            "allkeys-lru",
            "appendfsync",
            "no",
        ],
    );
    cache.run(
        "2-0",
        &["ACL", "SETUSER", "intruder", "on", "nopass", "+@all"],
    );
    cache.run("2-1", &["ACL", "SETUSER", "default", "-keys"]);
    cache.run("0-1", &["ACL", "SETUSER", "default", ">second"]);
    cache
        .plan()
        .says("user intruder was added")
        .says("the rules of user default were changed")
        .says("the password of user default");
    is_found(
        cache,
        "on sessions-1-1, maxmemory-policy was set to \"allkeys-lru\", and should be \"noeviction\"",
    );

    cache.run("0-1", &["CLUSTER", "REPLICATE", &id_of(cache, "1-0")]);
    cache.run("2-1", &["CONFIG", "SET", "masterauth", "wrong"]);
    cache.run("2-1", &["CLIENT", "KILL", "TYPE", "master"]);
    cache.plan().says("sessions-2-1 is out of sync");
    is_found(cache, "sessions-0-1 follows the wrong primary");

    cache.run("0-0", &["CLUSTER", "DELSLOTS", "7"]);
    is_found(cache, "no member serves slots 7");

    cache.run(
        "1-0",
        &["CLUSTER", "SETSLOT", "9", "IMPORTING", &id_of(cache, "0-0")],
    );
    cache.run(
        "0-0",
        &["CLUSTER", "SETSLOT", "9", "MIGRATING", &id_of(cache, "1-0")],
    );
    is_found(cache, "slots 9 are open");

    let mut stranger = bed.cache(cli, "stranger");
    stranger
        .set("shards", 1)
        .set("replicas_per_shard", 0)
        .apply()
        .succeeds();
    stranger.run("0-0", &["CLUSTER", "FLUSHSLOTS"]);
    let id = id_of(&stranger, "0-0");
    cache.run(
        "0-0",
        &[
            "CLUSTER",
            "MEET",
            &bed.pod_address("stranger-0-0-0").to_string(),
            "6379",
        ],
    );
    wait_until("the stranger to be known", || {
        cache.run("0-0", &["CLUSTER", "NODES"]).contains(&id)
    });
    is_found(cache, &format!("a stale entry, {id}"));

    assert_eq!(cache.restarted_since(&before), [""; 0]);
    writer.stop().is_all_there();
}

fn drift_in_kubernetes(cache: &Cache) {
    let bed = cache.bed;
    let (writer, password) = (cache.writer(), cache.password());
    let kubectl = |line: &str| {
        bed.kubectl(&line.split(' ').collect::<Vec<_>>()).succeeds();
    };

    let before = cache.incarnations();
    kubectl("delete pdb/sessions-1 configmap/sessions-2-1 secret/sessions-auth");
    kubectl(r#"patch service sessions-members -p {"spec":{"publishNotReadyAddresses":false}}"#);
    kubectl("set image statefulset/sessions-0-0 redis=redis:7.2.11");
    cache
        .plan()
        .says("PodDisruptionBudget sessions-1 is missing")
        .says("Secret sessions-auth is missing")
        .says("ConfigMap sessions-2-1 is missing");
    cache
        .plan()
        .says("Service sessions-members was edited at spec.publishNotReadyAddresses");
    is_found(
        cache,
        "StatefulSet sessions-0-0 was edited at spec.template.spec.containers[redis].image",
    );
    kubectl("delete secret sessions-internal");
    is_found(cache, "Secret sessions-internal is missing");
    kubectl("delete configmap sessions-record");
    is_found(cache, "ConfigMap sessions-record is missing");
    assert_eq!(
        (cache.restarted_since(&before).len(), cache.password()),
        (0, password)
    );

    kubectl("delete statefulset sessions-1-1 --cascade=foreground");
    kubectl("scale statefulset sessions-2-1 --replicas=0");
    kubectl("set resources statefulset/sessions-0-1 --limits=memory=300Mi");
    bed.delete_pod("sessions-0-1-0");
    bed.wait_ready("sessions-0-1-0");
    cache
        .plan()
        .says("sessions-0-1 was started from an edited StatefulSet")
        .says("scaled to 0");
    is_found(cache, "StatefulSet sessions-1-1 is missing");
    assert_eq!(
        cache.pods()["0-1"]["spec"]["containers"][0]["resources"]["limits"]["memory"],
        "256Mi"
    );
    writer.stop().is_all_there();
}

fn drift_of_the_layout(cli: Cli) {
    scenario("three-zones").run(|bed| {
        let mut cache = zone_safe(bed, cli);
        let label = |node: &str, label: &str| {
            bed.kubectl(&["label", "node", node, label, "--overwrite"])
                .succeeds();
        };
        for node in ["cache-5", "cache-6"] {
            label(node, "role=spare");
        }
        cache.unset("survive").converge();
        let writer = cache.writer();
        for node in ["cache-5", "cache-6"] {
            label(node, "role=cache");
        }
        is_found(
            &cache,
            "survives is \"node\", and the nodes now allow \"zone\"",
        );
        assert_eq!(cache.state()["survives"], "zone");

        let mut watch =
            spawn(
                bed.provider_command()
                    .args(["status", "default/sessions", "--watch"]),
            );
        watch.wait_for_output("sessions-0-0");

        // The third zone gives way to a fourth.
        add_node(bed, "cache-7", &json!("eastus-4"));
        bed.kubectl(&[
            "taint",
            "node",
            "cache-5",
            "cache-6",
            "leaving=yes:NoSchedule",
        ])
        .succeeds();
        watch.wait_for_output("could not be scheduled again");
        drop(watch);
        is_found(&cache, "could not be scheduled again if it restarted");
        assert!(
            cache.state()["members"]
                .as_array()
                .unwrap()
                .iter()
                .all(|member| member["zone"] != "eastus-3")
        );
        writer.stop().is_all_there();
    });
}

fn no_false_alarm(cli: Cli) {
    scenario("one-zone").run(|bed| {
        bed.apply(ADDS_A_CPU_LIMIT);
        let mut cache = zone_safe(bed, cli);
        cache
            .set("survive", r#""node""#)
            .set("resources", r#"{ memory = "1Gi" }"#)
            .set("storage", r#"{ size = "2Gi" }"#)
            .converge();
        let versions = || {
            bed.list("statefulsets,services,configmaps,secrets,pdb,pvc,leases")
                .iter()
                .map(|object| object["metadata"]["resourceVersion"].clone())
                .collect::<Vec<_>>()
        };
        let redis_state = || {
            cache.run("0-0", &["CONFIG", "GET", "*"]).len().to_string()
                + &cache.run("0-0", &["ACL", "LIST"])
                + &cache
                    .run("0-0", &["CLUSTER", "INFO"])
                    .lines()
                    .take(9)
                    .collect::<String>()
        };
        wait_until("the controllers to rest", || {
            let before = (versions(), redis_state());
            cache.plan().is_empty_plan();
            cache
                .root
                .run(&["apply", "-refresh-only", "-auto-approve"])
                .succeeds();
            before == (versions(), redis_state())
        });

        cache
            .set("resources", r#"{ memory = "1024Mi" }"#)
            .plan()
            .is_empty_plan();
        bed.kubectl(&[
            "annotate",
            "statefulsets,services,pods,configmaps",
            "--all",
            "example.com/owner=them",
        ])
        .succeeds();
        inject_a_sidecar(&cache, "1-1");
        fail_over(&cache, "0-1");
        cache.heals();
        assert!(
            cache.leads("0-1"),
            "the plan was empty before the home primary returned"
        );

        let node = cache.node_of("2-1");
        bed.stop_nodes(&[&node]);
        cache.plan().has_changes().says("sessions-2-1");
        bed.kubectl(&["delete", "node", &node]).succeeds();
        cache.heals();
    });
}

fn drift_with_sentinels(cli: Cli) {
    scenario("three-zones").run(|bed| {
        let kubectl = |line: &str| {
            bed.kubectl(&line.split(' ').collect::<Vec<_>>()).succeeds();
        };
        bed.apply(ADDS_A_CPU_LIMIT);
        kubectl("label node cache-5 cache-6 role=spare --overwrite");
        let mut cache = with_sentinels(bed, cli);
        cache
            .unset("survive")
            .set("resources", r#"{ memory = "1Gi" }"#)
            .set("storage", r#"{ size = "2Gi" }"#)
            .converge();
        let writer = cache.writer();
        kubectl("label node cache-5 cache-6 role=cache --overwrite");
        is_found(
            &cache,
            "survives is \"node\", and the nodes now allow \"zone\"",
        );
        assert_eq!(cache.state()["survives"], "zone");
        // The move has given some members new names.
        let (data, sentinels) = (
            cache.data_members(),
            cache.pods().into_keys().skip(3).collect::<Vec<_>>(),
        );
        let primary = cache.primaries().remove(0);
        let replicas: Vec<&String> = data.iter().filter(|member| **member != primary).collect();
        // Clients may only look, so these go as someone who has read the internal Secret.
        let admin = |member: &str, words: &[&str]| {
            let endpoint = cache
                .member(member)
                .user("rediskube-admin")
                .password(&bed.secret("sessions-internal", "admin-password"));
            endpoint.cli(words).succeeds();
        };
        admin(
            &sentinels[0],
            &["SENTINEL", "SET", "sessions.default", "quorum", "3"],
        );
        admin(
            &sentinels[1],
            &["ACL", "SETUSER", "intruder", "on", "nopass"],
        );
        cache.run(
            replicas[1],
            &["CONFIG", "SET", "hz", "50", "masterauth", "wrong"],
        );
        cache.run(replicas[1], &["CLIENT", "KILL", "TYPE", "master"]);
        cache.run(replicas[0], &["REPLICAOF", "127.0.0.1", "7"]);
        kubectl("delete service/sessions pdb/sessions-sentinel");
        kubectl(&format!(
            "set image statefulset/sessions-{primary} redis=redis:7.2.11"
        ));
        kubectl(&format!(
            "delete statefulset sessions-{} --cascade=foreground",
            sentinels[2]
        ));
        cache
            .plan()
            .says(&format!("on sessions-{}, quorum was changed", sentinels[0]))
            .says("user intruder was added")
            .says("hz was set to")
            .says(&format!("sessions-{} is out of sync", replicas[1]))
            .says("Service sessions is missing")
            .says(&format!("StatefulSet sessions-{primary} was edited"))
            .says(&format!("StatefulSet sessions-{} is missing", sentinels[2]));
        is_found(
            &cache,
            &format!("sessions-{} follows the wrong primary", replicas[0]),
        );

        // A replica that was known under another name for a while.
        cache.run(
            replicas[0],
            &["CONFIG", "SET", "replica-announce-ip", "localhost"],
        );
        cache.run(replicas[0], &["CLIENT", "KILL", "TYPE", "master"]);
        wait_until("a stale entry", || {
            cache
                .run(&sentinels[0], &["SENTINEL", "REPLICAS", "sessions.default"])
                .contains("localhost")
        });
        bed.delete_pod(&cache.pod_name(replicas[0]));
        is_found(&cache, "has a stale entry, localhost");

        // No false alarm: a failover, a sidecar, a replaced node, others' annotations, another spelling.
        inject_a_sidecar(&cache, &primary);
        cache.heals();
        assert!(!cache.leads(&primary));
        let node = cache.node_of(&primary);
        let zone =
            bed.get(&format!("node {node}"))["metadata"]["labels"]["topology.kubernetes.io/zone"]
                .clone();
        bed.stop_nodes(&[&node]);
        cache
            .plan()
            .has_changes()
            .says(&format!("sessions-{primary}"));
        kubectl(&format!("delete node {node}"));
        add_node(bed, "cache-7", &zone);
        kubectl("annotate statefulsets,services,configmaps --all example.com/owner=them");
        cache.set("resources", r#"{ memory = "1024Mi" }"#).heals();

        // Its zone gives way to a fourth.
        add_node(bed, "cache-8", &json!("eastus-4"));
        kubectl(&format!(
            "taint node -l topology.kubernetes.io/zone={} leaving=yes:NoSchedule",
            zone.as_str().unwrap()
        ));
        is_found(
            &cache,
            &format!("sessions-{primary} could not be scheduled again"),
        );
        writer.stop().is_all_there();
    });
}

macro_rules! with_both {
    ($($(#[$attribute:meta])* $case:ident),*) => {$(
        mod $case {
            #[test]
            $(#[$attribute])*
            fn terraform() {
                super::$case(super::Cli::Terraform);
            }

            #[test]
            #[ignore = "in the long set: cargo xtask test --ignored"]
            fn tofu() {
                super::$case(super::Cli::Tofu);
            }
        }
    )*};
}

with_both!(
    drift_in_redis_and_kubernetes,
    drift_of_the_layout,
    #[ignore = "in the long set: cargo xtask test --ignored"]
    no_false_alarm,
    drift_with_sentinels
);
