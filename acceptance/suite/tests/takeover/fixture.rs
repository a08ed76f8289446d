//! Builds the objects of a foreign workload, and does what its operator or init job would.

use rediskube_acceptance::{Endpoint, Testbed, Writer, eventually, wait_until};
use serde_json::{Value, json};

pub const IMAGE: &str = "redis:7.2.11";
pub const PASSWORD: &str = "old Tr0ub4dor#1";

pub fn host(name: &str) -> String {
    format!("{name}.default.svc.cluster.local")
}

/// Creates objects, with one owner if there is one.
pub fn create(bed: &Testbed, owner: Option<&Value>, objects: impl IntoIterator<Item = Value>) {
    let owned = |mut object: Value| {
        object["metadata"]["ownerReferences"] = json!(owner.map(|owner| [owner]));
        object
    };
    let items: Vec<Value> = objects.into_iter().map(owned).collect();
    bed.apply(&json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string());
}

/// Defines the kind, creates one of it, and returns an owner reference to that.
pub fn custom_resource(bed: &Testbed, api_version: &str, kind: &str, name: &str) -> Value {
    let (group, version) = api_version.split_once('/').unwrap();
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    bed.apply(
        &json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema}]}})
        .to_string(),
    );
    let path = format!("/apis/{api_version}/namespaces/default/{plural}");
    wait_until("the kind to be served", || bed.read(&path).is_some());
    bed.apply(
        &json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": {}})
            .to_string(),
    );
    let uid = bed.read(&format!("{path}/{name}")).unwrap()["metadata"]["uid"].take();
    json!({"apiVersion": api_version, "kind": kind, "name": name, "uid": uid, "controller": true})
}

pub fn secret(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data})
}

pub fn config_map(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data})
}

/// Each port leads to the pods' port of that name.
pub fn service(name: &str, selector: &Value, ports: &[(&str, u16)]) -> Value {
    let ports: Vec<Value> = ports
        .iter()
        .map(|(name, port)| json!({"name": name, "port": port, "targetPort": name}))
        .collect();
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": {"selector": selector, "ports": ports}})
}

pub fn headless(mut service: Value) -> Value {
    service["spec"]["clusterIP"] = json!("None");
    service["spec"]["publishNotReadyAddresses"] = json!(true);
    service
}

pub fn with(labels: &Value, key: &str, value: &str) -> Value {
    let mut labels = labels.clone();
    labels[key] = json!(value);
    labels
}

/// A container that writes `config`, with the shell's expansions, and serves with it.
pub fn server(name: &str, (port_name, port): (&str, u16), config: &str) -> Value {
    let flag = if port == 26379 { "--sentinel" } else { "" };
    let own = if port == 26379 {
        "dir /tmp"
    } else {
        "dir /data\nrepl-diskless-sync-delay 0"
    };
    let script = format!(
        "cat >/tmp/server.conf <<EOF\n{own}\nprotected-mode no\n{config}\nEOF\nexec redis-server /tmp/server.conf {flag}"
    );
    json!({"name": name, "image": IMAGE, "command": ["sh", "-c", script], "env": [], "volumeMounts": [],
        "ports": [{"name": port_name, "containerPort": port}]})
}

pub fn with_password(mut container: Value, variable: &str, secret: &str, key: &str) -> Value {
    let variable =
        json!({"name": variable, "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}});
    container["env"].as_array_mut().unwrap().push(variable);
    container
}

pub fn mounting(mut container: Value, volume: &str, path: &str) -> Value {
    container["volumeMounts"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": volume, "mountPath": path}));
    container
}

/// `kind` is StatefulSet or Deployment.
pub fn workload(
    kind: &str,
    name: &str,
    replicas: u32,
    labels: &Value,
    containers: &[Value],
) -> Value {
    let mut workload = json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name, "labels": labels},
        "spec": {"replicas": replicas, "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": containers}}}});
    if kind == "StatefulSet" {
        workload["spec"]["serviceName"] = json!(format!("{name}-headless"));
        workload["spec"]["podManagementPolicy"] = json!("Parallel");
        workload["spec"]["updateStrategy"] = json!({"type": "OnDelete"});
    }
    workload
}

/// Gives each pod a claim, mounted at `/data` in its first container.
pub fn with_claims(mut stateful_set: Value, template: &str) -> Value {
    let container = &mut stateful_set["spec"]["template"]["spec"]["containers"][0];
    *container = mounting(container.take(), template, "/data");
    stateful_set["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": template},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}]);
    stateful_set
}

pub fn numbered(name: &str, count: u32) -> Vec<String> {
    (0..count).map(|index| format!("{name}-{index}")).collect()
}

/// Repeats the command until the server takes it.
#[track_caller]
pub fn tell(server: &Endpoint, words: &[&str]) -> redis::Value {
    eventually(&words[..words.len().min(2)].join(" "), || {
        redis::cmd(words[0])
            .arg(&words[1..])
            .query(&mut server.connect()?)
    })
}

pub fn ask(server: &Endpoint, words: &[&str]) -> String {
    redis::from_redis_value(tell(server, words)).unwrap()
}

pub fn await_sync(replica: &Endpoint) {
    wait_until("a replica to be in sync", || {
        ask(replica, &["INFO", "replication"]).contains("master_link_status:up")
    });
}

/// Each pair is the pod of a primary and that of its replica.
pub fn form_cluster(bed: &Testbed, pairs: &[(&str, &str)], at: impl Fn(&str) -> Endpoint) {
    let all: Vec<&str> = pairs
        .iter()
        .flat_map(|(primary, replica)| [*primary, *replica])
        .collect();
    for (index, (primary, _)) in pairs.iter().enumerate() {
        let bound = |index: usize| index * 16384 / pairs.len();
        let slots: Vec<String> = (bound(index)..bound(index + 1))
            .map(|slot| slot.to_string())
            .collect();
        let words: Vec<&str> = ["CLUSTER", "ADDSLOTS"]
            .into_iter()
            .chain(slots.iter().map(String::as_str))
            .collect();
        tell(&at(primary), &words);
    }
    for (index, pod) in all.iter().enumerate() {
        for other in &all[..index] {
            tell(
                &at(pod),
                &[
                    "CLUSTER",
                    "MEET",
                    &bed.pod_address(other).to_string(),
                    "6379",
                ],
            );
        }
    }
    for (primary, replica) in pairs {
        tell(
            &at(replica),
            &[
                "CLUSTER",
                "REPLICATE",
                &ask(&at(primary), &["CLUSTER", "MYID"]),
            ],
        );
    }
    pairs
        .iter()
        .for_each(|(_, replica)| await_sync(&at(replica)));
    for pod in all {
        wait_until("the cluster to agree", || {
            ask(&at(pod), &["CLUSTER", "INFO"]).contains("cluster_state:ok")
                && ask(&at(pod), &["CLUSTER", "NODES"])
                    .matches("slave")
                    .count()
                    == pairs.len()
        });
    }
}

/// Has the sentinels watch a primary, and waits until they know each other and its replicas.
pub fn monitor(sentinels: &[Endpoint], name: &str, primary: &str, replicas: usize) {
    for sentinel in sentinels {
        tell(
            sentinel,
            &["SENTINEL", "MONITOR", name, primary, "6379", "2"],
        );
        tell(
            sentinel,
            &[
                "SENTINEL",
                "SET",
                name,
                "auth-pass",
                PASSWORD,
                "down-after-milliseconds",
                "5000",
                "parallel-syncs",
                "2",
            ],
        );
    }
    for sentinel in sentinels {
        let count = |what| {
            tell(sentinel, &["SENTINEL", what, name])
                .into_sequence()
                .unwrap()
                .len()
        };
        wait_until("the sentinels to meet", || {
            (count("SENTINELS"), count("REPLICAS")) == (sentinels.len() - 1, replicas)
        });
    }
}

pub fn cluster_writer(seed: Endpoint) -> Writer {
    Writer::start(move || Ok(Box::new(seed.connect_cluster()?)))
}

pub fn plain_writer(server: Endpoint) -> Writer {
    Writer::start(move || Ok(Box::new(server.connect()?)))
}

/// A client that gives the sentinels no password.
pub fn open_sentinel_writer(service: &str, name: &'static str) -> Writer {
    let sentinel = Endpoint::new(host(service)).port(26379);
    Writer::start(move || {
        let (host, port): (String, u16) = redis::cmd("SENTINEL")
            .arg("GET-MASTER-ADDR-BY-NAME")
            .arg(name)
            .query(&mut sentinel.connect()?)?;
        Ok(Box::new(
            Endpoint::new(host)
                .port(port)
                .password(PASSWORD)
                .connect()?,
        ))
    })
}
