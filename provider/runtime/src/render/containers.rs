//! The containers of a member's pod, and the volumes that they mount.

use std::collections::BTreeMap;

use rediskube_model::acl::EXPORTER_USER;
use rediskube_model::cluster::{ClusterSpec, Mode, Proxy, Resources};
use rediskube_model::digest::sha256_hex;
use rediskube_model::layout::MemberId;
use rediskube_model::names::{self, BUS_PORT, REDIS_PORT, SENTINEL_PORT};
use rediskube_model::record::Record;
use serde_json::{Value, json};

use super::proxy::{HEALTH_PORT, PROXY_CONFIG_KEY};
use crate::deployment::keys;

pub const SERVER_CONTAINER: &str = "redis";
pub(super) const EXPORTER_PORT: u16 = 9121;
pub(super) const TLS_FOLDER: &str = "/rediskube/tls";

pub(super) fn containers(record: &Record, member: MemberId) -> Vec<Value> {
    let spec = record.spec();
    match member {
        MemberId::Data { .. } => {
            let sidecars = spec.sidecars.iter().map(|(name, sidecar)| {
                let words =
                    |words: &[String]| words.iter().map(|word| literal(word)).collect::<Vec<_>>();
                container(
                    name,
                    &sidecar.image,
                    &(&sidecar.resources).into(),
                    json!({
                        "command": words(&sidecar.command),
                        "args": words(&sidecar.args),
                        "env": variables(&sidecar.env).collect::<Vec<_>>(),
                        "volumeMounts": extra_mounts(spec).collect::<Vec<_>>(),
                    }),
                )
            });
            [server(record, member)]
                .into_iter()
                .chain(spec.exporter.enabled.then(|| exporter(spec, member)))
                .chain(sidecars)
                .collect()
        }
        MemberId::Sentinel(_) => vec![server(record, member)],
        MemberId::Proxy(_) => spec
            .sentinel
            .proxy
            .iter()
            .map(|settings| proxy(spec, settings))
            .collect(),
    }
}

/// A sentinel's script keeps the pod's `/etc/hosts`, which must be a file before it is mounted.
pub(super) fn init_containers(record: &Record, member: MemberId) -> Option<[Value; 1]> {
    let script = r"printf '127.0.0.1 localhost\n::1 localhost\n' >/data/hosts";
    let fields = json!({"command": ["sh", "-c", script], "volumeMounts": [{"name": "data", "mountPath": "/data"}]});
    let size = (&record.spec().sentinel.resources).into();
    matches!(member, MemberId::Sentinel(_))
        .then(|| [container("hosts", &record.target.image, &size, fields)])
}

fn container(name: &str, image: &str, size: &Resources, fields: Value) -> Value {
    let mut container = fields;
    container["name"] = name.into();
    container["image"] = image.into();
    container["resources"] = json!({
        "requests": {"cpu": size.cpu, "memory": size.memory},
        "limits": {"cpu": size.cpu_limit, "memory": size.memory},
    });
    container["securityContext"] = json!({
        "allowPrivilegeEscalation": false,
        "readOnlyRootFilesystem": true,
        "capabilities": {"drop": ["ALL"]},
    });
    // So that the pod's status says why a server exited.
    container["terminationMessagePolicy"] = "FallbackToLogsOnError".into();
    container
}

/// Kubernetes would expand `$(NAME)`.
fn literal(text: &str) -> String {
    text.replace('$', "$$")
}

fn variable(name: &str, value: impl AsRef<str>) -> Value {
    json!({"name": name, "value": Some(literal(value.as_ref())).filter(|value| !value.is_empty())})
}

fn variables(env: &BTreeMap<String, String>) -> impl Iterator<Item = Value> {
    env.iter().map(|(name, value)| variable(name, value))
}

fn own_address() -> Value {
    json!({"name": "POD_IP", "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "status.podIP"}}})
}

/// The password of the user that may only look.
fn onlooker_password(spec: &ClusterSpec, name: &str) -> Value {
    json!({"name": name, "valueFrom": {"secretKeyRef": {"name": names::internal_secret(&spec.name), "key": keys::EXPORTER_PASSWORD}}})
}

fn port(name: &str, number: u16) -> Value {
    json!({"name": name, "containerPort": number, "protocol": "TCP"})
}

fn read_only(name: &str) -> Value {
    json!({"name": name, "mountPath": format!("/rediskube/{name}"), "readOnly": true})
}

fn extra_mounts(spec: &ClusterSpec) -> impl Iterator<Item = Value> {
    spec.volumes.iter().map(
        |(name, volume)| json!({"name": format!("extra-{name}"), "mountPath": volume.mount_path}),
    )
}

fn server(record: &Record, member: MemberId) -> Value {
    let spec = record.spec();
    let script = |verb: &str| json!(["sh", "/rediskube/scripts/member.sh", verb]);
    let mut env = vec![
        variable("REDISKUBE_MEMBER", member.name(&spec.name)),
        variable("REDISKUBE_HOST", spec.member_host(member)),
        own_address(),
    ];
    env.extend(
        (spec.mode == Mode::Sentinel)
            .then(|| variable("REDISKUBE_MASTER_NAME", spec.master_name())),
    );
    env.extend(spec.tls.iter().map(|tls| {
        variable(
            "REDISKUBE_CLIENT_CERTIFICATES",
            if tls.client_auth { "yes" } else { "optional" },
        )
    }));
    let mut mounts = vec![
        json!({"name": "data", "mountPath": "/data"}),
        json!({"name": "run", "mountPath": "/rediskube/run"}),
        read_only("scripts"),
        read_only("secrets"),
    ];
    mounts.extend(spec.tls.iter().map(|_| read_only("tls")));
    let (size, ports) = if let Some(shard) = member.shard() {
        let is_sharded = spec.mode == Mode::Cluster;
        env.push(variable(
            "REDISKUBE_SCRIPT",
            if is_sharded {
                "cluster.sh"
            } else {
                "replicated.sh"
            },
        ));
        env.push(variable("REDISKUBE_SHARD", shard.to_string()));
        env.extend(variables(&spec.env));
        mounts.extend([read_only("config")].into_iter().chain(extra_mounts(spec)));
        (
            spec.resources.clone(),
            json!([
                port("redis", REDIS_PORT),
                is_sharded.then(|| port("bus", BUS_PORT))
            ]),
        )
    } else {
        env.push(variable("REDISKUBE_SCRIPT", "sentinel.sh"));
        mounts.push(json!({"name": "data", "mountPath": "/etc/hosts", "subPath": "hosts", "readOnly": true}));
        // With a new id after each restart, its peers would count it twice.
        env.push(variable(
            "REDISKUBE_SENTINEL_ID",
            &sha256_hex(spec.member_host(member))[..40],
        ));
        (
            (&spec.sentinel.resources).into(),
            json!([port("sentinel", SENTINEL_PORT)]),
        )
    };
    // Starting a probe is a large part of what an idle member costs.
    let readiness_seconds = if member.shard().is_some() { 6 } else { 15 };
    container(
        SERVER_CONTAINER,
        &record.target.image,
        &size,
        json!({
            "command": script("start"),
            "env": env,
            "ports": ports,
            // It passes after a minute at the latest, so it never ends a slow start.
            "startupProbe": {"exec": {"command": script("started")}, "periodSeconds": 2, "timeoutSeconds": 5, "failureThreshold": 300},
            "readinessProbe": {"exec": {"command": script("ready")}, "periodSeconds": readiness_seconds, "timeoutSeconds": 5, "failureThreshold": 2},
            "livenessProbe": {"exec": {"command": script("alive")}, "periodSeconds": 60, "timeoutSeconds": 10, "failureThreshold": 5},
            "lifecycle": {"preStop": {"exec": {"command": script("stop")}}},
            "volumeMounts": mounts,
        }),
    )
}

fn exporter(spec: &ClusterSpec, member: MemberId) -> Value {
    let address = match spec.tls {
        Some(_) => format!("rediss://{}:{REDIS_PORT}", spec.member_host(member)),
        None => format!("redis://localhost:{REDIS_PORT}"),
    };
    let mut env = vec![
        variable("REDIS_ADDR", address),
        variable("REDIS_USER", EXPORTER_USER),
        onlooker_password(spec, "REDIS_PASSWORD"),
    ];
    let files = [
        ("CA_CERT", "ca.crt"),
        ("CLIENT_CERT", "tls.crt"),
        ("CLIENT_KEY", "tls.key"),
    ]
    .into_iter()
    .filter(|_| spec.tls.is_some());
    env.extend(files.map(|(name, file)| {
        variable(
            &format!("REDIS_EXPORTER_TLS_{name}_FILE"),
            format!("{TLS_FOLDER}/{file}"),
        )
    }));
    container(
        "exporter",
        &spec.exporter.image,
        &(&spec.exporter.resources).into(),
        json!({
            "env": env,
            "ports": [port("metrics", EXPORTER_PORT)],
            "volumeMounts": [spec.tls.as_ref().map(|_| read_only("tls"))],
        }),
    )
}

fn proxy(spec: &ClusterSpec, settings: &Proxy) -> Value {
    let program: &[&str] = match spec.tls {
        Some(_) => &["sh", "/rediskube/scripts/proxy.sh"],
        None => &["haproxy"],
    };
    let config = format!("/rediskube/scripts/{PROXY_CONFIG_KEY}");
    let command = [program, &["-W", "-db", "-f", &config]].concat();
    container(
        "proxy",
        &settings.image,
        &(&settings.resources).into(),
        json!({
            "command": command,
            "env": [own_address(), onlooker_password(spec, "REDISKUBE_PASSWORD")],
            "ports": [port("redis", REDIS_PORT), port("health", HEALTH_PORT)],
            // Only a restart gives it a new password.
            "livenessProbe": {"httpGet": {"path": "/alive", "port": HEALTH_PORT}, "periodSeconds": 10, "failureThreshold": 9},
            // It stays ready through a failover.
            "readinessProbe": {"httpGet": {"path": "/ready", "port": HEALTH_PORT}, "periodSeconds": 2, "failureThreshold": 15},
            "volumeMounts": [read_only("scripts"), spec.tls.as_ref().map(|_| read_only("tls"))],
        }),
    )
}

pub(super) fn volumes(spec: &ClusterSpec, member: MemberId) -> Vec<Value> {
    let mut volumes = vec![
        json!({"name": "scripts", "configMap": {"name": names::shared_config_map(&spec.name)}}),
    ];
    volumes.extend(spec.tls.iter().map(|tls| json!({"name": "tls", "secret": {"secretName": tls.secret_name, "defaultMode": 0o440}})));
    if let MemberId::Proxy(_) = member {
        return volumes;
    }
    let secrets = keys::MOUNTED.map(|key| json!({"key": key, "path": key}));
    volumes.extend([
        json!({"name": "secrets", "secret": {"secretName": names::internal_secret(&spec.name), "items": secrets, "defaultMode": 0o440}}),
        json!({"name": "run", "emptyDir": {"medium": "Memory"}}),
        if spec.has_claim(member) {
            json!({"name": "data", "persistentVolumeClaim": {"claimName": member.claim_name(&spec.name)}})
        } else {
            json!({"name": "data", "emptyDir": {}})
        },
    ]);
    if member.shard().is_some() {
        volumes.push(json!({"name": "config", "configMap": {"name": member.name(&spec.name)}}));
        volumes.extend(spec.volumes.iter().map(|(name, volume)| {
            let name = format!("extra-{name}");
            match (&volume.secret_name, &volume.config_map_name) {
                (Some(secret), _) => json!({"name": name, "secret": {"secretName": secret}}),
                (None, Some(map)) => json!({"name": name, "configMap": {"name": map}}),
                (None, None) => json!({"name": name, "emptyDir": {}}),
            }
        }));
    }
    volumes
}
