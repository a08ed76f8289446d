//! The arguments that open ports, and that lead in from outside.

use rediskube_model::cluster::ClusterSpec;
use serde_json::{Value, json};

fn spec(mut arguments: Value) -> ClusterSpec {
    arguments["name"] = json!("a");
    serde_json::from_value(arguments).unwrap()
}

fn tls(mode: &str) -> Value {
    json!({"secret_name": "c", "mode": mode, "port": 6380})
}

fn balancer() -> Value {
    json!({"type": "load_balancer", "domain": "example.com"})
}

fn with(mut object: Value, key: &str, value: Value) -> Value {
    object[key] = value;
    object
}

#[test]
fn each_fault_is_named_at_its_attribute() {
    let route = json!({"type": "tls_route", "domain": "example.com", "gateway": {"name": "g"}});
    let node_port = json!({"type": "node_port"});
    let hijack = json!({"external-dns.alpha.kubernetes.io/hostname": "bank.example.org"});
    let on_443 = with(route.clone(), "gateway", json!({"name": "g", "port": 443}));
    for (arguments, expected) in [
        (json!({"external": balancer()}), ""),
        (json!({"external": route, "tls": tls("require")}), ""),
        (json!({"external": node_port, "mode": "sentinel"}), ""),
        (
            json!({"external": on_443, "tls": tls("require"), "mode": "standalone"}),
            "",
        ),
        (
            json!({"external": on_443, "tls": tls("require")}),
            "external.gateway.port",
        ),
        (
            json!({"external": balancer(), "auth": {"enabled": false}}),
            "external",
        ),
        (
            json!({"external": balancer(), "version": "6.2.6"}),
            "version",
        ),
        (
            json!({"external": balancer(), "version": "6.2.6", "mode": "standalone"}),
            "",
        ),
        (
            json!({"external": {"type": "load_balancer"}}),
            "external.domain",
        ),
        (
            json!({"external": with(balancer(), "domain", json!("a b\nc"))}),
            "external.domain",
        ),
        (
            json!({"external": with(node_port.clone(), "domain", json!("x.io"))}),
            "external.type",
        ),
        (json!({"external": route}), "external.type"),
        (
            json!({"external": route, "tls": tls("prefer")}),
            "external.type",
        ),
        (
            json!({"external": with(route.clone(), "gateway", json!(null)), "tls": tls("require")}),
            "external.gateway",
        ),
        (
            json!({"external": with(balancer(), "source_ranges", json!(["10.0.0.0/8", "::/0"]))}),
            "",
        ),
        (
            json!({"external": with(balancer(), "source_ranges", json!(["10.0.0.0/33"]))}),
            "external.source_ranges.0",
        ),
        (
            json!({"external": with(balancer(), "source_ranges", json!(["10.0.0.1"]))}),
            "external.source_ranges.0",
        ),
        (
            json!({"external": with(node_port.clone(), "source_ranges", json!(["::/0"])), "mode": "standalone"}),
            "external.source_ranges",
        ),
        (
            json!({"external": with(balancer(), "annotations", hijack)}),
            "external.annotations.external-dns.alpha.kubernetes.io/hostname",
        ),
        (
            json!({"external": node_port, "mode": "sentinel", "sentinel": {"proxy": {"enabled": false}}}),
            "sentinel.proxy.enabled",
        ),
        (
            json!({"tls": {"secret_name": "c", "mode": "allow"}}),
            "tls.mode",
        ),
        (
            json!({"tls": {"secret_name": "c", "mode": "prefer"}, "plaintext_port": 6380}),
            "",
        ),
        (json!({"tls": tls("allow"), "version": "7.0.15"}), "version"),
        (
            json!({"tls": tls("allow"), "version": "6.2.6", "mode": "sentinel"}),
            "",
        ),
        (json!({"plaintext_port": 9121}), "plaintext_port"),
        (
            json!({"tls": {"secret_name": "c", "port": 65535}}),
            "tls.port",
        ),
        (
            json!({"network_policy": {"from": [{"cidr": "10.0.0.0/8", "pod_labels": {"a": "b"}}]}}),
            "network_policy.from.0.cidr",
        ),
    ] {
        let problems = spec(arguments.clone()).validate();
        let paths = Vec::from_iter(problems.iter().map(|it| it.path.join(".")));
        assert_eq!(paths.join(" "), expected, "{arguments}: {problems:?}");
    }
}

#[test]
fn a_running_cluster_goes_one_stage_at_a_time_in_either_direction() {
    let stages = [json!(null), tls("allow"), tls("prefer"), tls("require")];
    let stages = stages.map(|tls| spec(json!({"tls": tls})));
    for (from, before) in stages.iter().enumerate() {
        for (to, after) in stages.iter().enumerate() {
            let is_granted = after.cannot_follow(before).is_empty();
            assert_eq!(is_granted, from.abs_diff(to) <= 1, "from {from} to {to}");
        }
    }
}

#[test]
fn the_port_that_members_use_keeps_its_number() {
    let born_with_tls = json!({"tls": {"secret_name": "c"}});
    let opened = json!({"tls": {"secret_name": "c", "mode": "prefer"}, "plaintext_port": 6380});
    let moved = json!({"tls": with(tls("prefer"), "port", json!(6381))});
    for (before, after, is_granted) in [
        (&born_with_tls, &opened, true),
        (&born_with_tls, &json!({"tls": tls("prefer")}), false),
        (&born_with_tls, &json!({"tls": tls("require")}), false),
        (&json!({}), &json!({"plaintext_port": 6380}), false),
        (&json!({"tls": tls("allow")}), &moved, false),
    ] {
        let problems = spec(after.clone()).cannot_follow(&spec(before.clone()));
        assert_eq!(problems.is_empty(), is_granted, "{before} to {after}");
    }
}

#[test]
fn the_password_outlasts_the_way_in() {
    let exposed = spec(json!({"external": balancer()}));
    let problems = spec(json!({"auth": {"enabled": false}})).cannot_follow(&exposed);
    assert_eq!(problems[0].path, ["auth", "enabled"]);
}
