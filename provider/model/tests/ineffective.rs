//! Which arguments are said to have no effect.

use rediskube_model::cluster::{ClusterSpec, Occasion};
use serde_json::{Value, json};

fn spec(arguments: &Value) -> ClusterSpec {
    let mut arguments = arguments.clone();
    arguments["name"] = "a".into();
    let spec: ClusterSpec = serde_json::from_value(arguments).unwrap();
    assert_eq!(spec.validate(), []);
    spec
}

fn paths(arguments: &Value, occasion: Occasion) -> String {
    let listed = spec(arguments).ineffective(occasion);
    let paths: Vec<_> = listed.iter().map(|it| it.path.join(".")).collect();
    paths.join(" ")
}

/// Each case is arguments, those of them that have no effect, and a change that gives them one.
#[test]
fn an_argument_is_listed_until_it_has_an_effect() {
    let (big, anywhere) = (json!({"memory": "1Gi"}), json!([{"operator": "Exists"}]));
    let own = json!({"node_pool": "b", "node_selector": {}, "tolerations": []});
    let cases = json!([
        [{"network_policy": {"from": [{}]}}, "network_policy.from", {"network_policy": {"enabled": true}}],
        [{"sentinel": {"proxy": {}}}, "sentinel", {"mode": "sentinel"}],
        [{"mode": "standalone", "sentinel": {"count": 5}}, "sentinel", {"mode": "sentinel"}],
        [
            {"mode": "sentinel", "sentinel": {"proxy": {"enabled": false, "count": 3, "image": "haproxy", "resources": big}}},
            "sentinel.proxy.count sentinel.proxy.image sentinel.proxy.resources",
            {"sentinel": {"proxy": {"enabled": true}}}
        ],
        [
            {"exporter": {"image": "e", "resources": big, "monitor": "PodMonitor", "monitor_labels": {"a": "b"}, "alerts": {}}},
            "exporter.image exporter.resources exporter.monitor exporter.monitor_labels exporter.alerts",
            {"exporter": {"enabled": true}}
        ],
        [{"exporter": {"enabled": true, "monitor_labels": {"a": "b"}}}, "exporter.monitor_labels", {"exporter": {"monitor": "PodMonitor"}}],
        [{"exporter": {"enabled": true, "monitor_labels": {"a": "b"}}}, "exporter.monitor_labels", {"exporter": {"alerts": {}}}],
        [
            {"exporter": {"enabled": true, "alerts": {"enabled": false, "labels": {"a": "b"}, "exclude": ["RedisDown"], "memory_percent": 80}}},
            "exporter.alerts.labels exporter.alerts.exclude exporter.alerts.memory_percent",
            {"exporter": {"alerts": {"enabled": true}}}
        ],
        [{"storage": {"enabled": false, "size": "5Gi", "class": "fast"}}, "storage.size storage.class", {"storage": {"enabled": true}}],
        [
            {"auth": {"enabled": false, "secret_name": "s", "secret_key": "k", "keep_previous": true}},
            "auth.secret_name auth.secret_key auth.keep_previous",
            {"auth": {"enabled": true}}
        ],
        [
            {"auth": {"enabled": false, "password_wo": "p", "password_wo_version": 1}},
            "auth.password_wo auth.password_wo_version",
            {"auth": {"enabled": true}}
        ],
        [{"auth": {"secret_key": "k"}}, "auth.secret_key", {"auth": {"secret_name": "s"}}],
        [{"auth": {"secret_name": "s", "password_wo_version": 2}}, "auth.password_wo_version", {"auth": {"secret_name": null}}],
        [{"acl": {"key": "k"}}, "acl.key", {"acl": {"secret_name": "s"}}],
        [
            {"backup": {"url": "s3://b", "image": "i", "timeout": "2h", "resources": big, "pod_labels": {"a": "b"}}},
            "backup.image backup.timeout backup.resources backup.pod_labels",
            {"backup": {"schedule": "@daily"}}
        ],
        [
            {"backup": {"url": "s3://b", "image": "i", "schedule": "@daily", "service_account_name": "s", "service_account_annotations": {"a": "b"}}},
            "backup.service_account_annotations",
            {"backup": {"service_account_name": null}}
        ],
        [{"acl": {"key": "k"}}, "acl.key", {"acl": {"config_map_name": "c"}}],
        [
            {"acl": {"users": {"app": {"rules": "off", "secret_key": "k"}}}},
            "acl.users.app.secret_key",
            {"acl": {"users": {"app": {"secret_name": "s"}}}}
        ],
        [
            {"security_context": {"assigned_ids": true, "run_as_user": 1, "run_as_group": 1, "fs_group": 1}},
            "security_context.run_as_user security_context.run_as_group security_context.fs_group",
            {"security_context": {"assigned_ids": false}}
        ],
        [{"replicas_per_shard": 0, "replica": {"node_pool": "b"}}, "replica", {"replicas_per_shard": 1}],
        [
            {"node_pool": "a", "node_selector": {"a": "b"}, "tolerations": anywhere, "primary": own, "replica": own},
            "node_pool node_selector tolerations",
            {"mode": "sentinel"}
        ],
        [{"mode": "sentinel", "config": {"cluster-node-timeout": "9000"}}, "config.cluster-node-timeout", {"mode": "cluster"}],
        [{"config": {"tls-protocols": "TLSv1.3"}}, "config.tls-protocols", {"tls": {"secret_name": "s"}}],
        [{"storage": {"enabled": false}, "config": {"appendfsync": "always"}}, "config.appendfsync", {"storage": {"enabled": true}}],
        [
            {"config": {"appendonly": "no", "auto-aof-rewrite-percentage": "50"}},
            "config.auto-aof-rewrite-percentage",
            {"config": {"appendonly": "yes"}}
        ],
    ]);
    for case in cases.as_array().unwrap() {
        let mut arguments = case[0].clone();
        assert_eq!(paths(&arguments, Occasion::Change), case[1], "{arguments}");
        merge(&mut arguments, &case[2]);
        assert_eq!(paths(&arguments, Occasion::Change), "", "{arguments}");
    }
}

fn merge(arguments: &mut Value, change: &Value) {
    match change.as_object().filter(|_| arguments.is_object()) {
        Some(fields) => {
            (fields.iter()).for_each(|(name, value)| merge(&mut arguments[name], value))
        }
        None => *arguments = change.clone(),
    }
}

#[test]
fn defaults_and_switches_alone_are_not_listed() {
    for arguments in [
        json!({}),
        json!({"mode": "standalone", "sentinel": {"count": 3}, "replica": {}}),
        json!({"mode": "sentinel", "sentinel": {"proxy": {"enabled": false}}}),
        json!({"storage": {"enabled": false, "size": "1024Mi", "retain": false}}),
        json!({"auth": {"enabled": false}, "exporter": {"alerts": {"enabled": false}}}),
    ] {
        assert_eq!(paths(&arguments, Occasion::Create), "", "{arguments}");
    }
}

#[test]
fn a_takeover_needs_an_import_and_uses_the_login() {
    let arguments = json!({"takeover": "complete", "auth": {"enabled": false, "secret_name": "s"}});
    assert_eq!(
        [Occasion::Create, Occasion::Change, Occasion::Takeover].map(|it| paths(&arguments, it)),
        ["auth.secret_name takeover", "auth.secret_name", ""]
    );
}
