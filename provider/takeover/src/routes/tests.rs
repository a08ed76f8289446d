use serde_json::{Value, json};

use super::*;
use crate::fixture::parse;

const BOTH: &[u16] = &[6379, 26379];
const DATA: &[u16] = &[6379];

fn pod(name: &str, app: &str, container: &Value) -> Pod {
    let address = format!("10.0.0.{}", name.strip_prefix("db-").unwrap_or("99"));
    parse(json!({
        "metadata": {"name": name, "namespace": "shop", "labels": {"app": app, "pod": name}},
        "spec": {"subdomain": app, "containers": [container], "volumes": [{"name": "conf", "configMap": {"name": "conf"}}]},
        "status": {"podIP": address},
    }))
}

fn service(name: &str, selector: &Value, ports: &[u16]) -> Value {
    let ports = Vec::from_iter(ports.iter().map(|port| json!({"port": port})));
    json!({"metadata": {"name": name}, "spec": {"selector": selector, "ports": ports}})
}

fn alias(namespace: &str, host: &str) -> Value {
    json!({"metadata": {"name": "alias", "namespace": namespace}, "spec": {"type": "ExternalName", "externalName": host}})
}

/// The primary `db-0` and its replica `db-1`, with the Services `db-a` and `db-b` of one pod each.
struct Scene {
    mode: Mode,
    ports: &'static [u16],
    neighbour: Option<Value>,
    file: &'static str,
    services: Vec<Value>,
    distant: Vec<Value>,
    slices: Option<Value>,
}

fn scene(ports: &'static [u16]) -> Scene {
    let of_pod = |name, pod| service(name, &json!({"pod": pod}), ports);
    Scene {
        mode: Mode::Sentinel,
        ports,
        neighbour: None,
        file: "",
        services: vec![of_pod("db-a", "db-0"), of_pod("db-b", "db-1")],
        distant: Vec::new(),
        slices: Some(json!([])),
    }
}

fn behind(image: &str, file: &'static str, ports: &[u16]) -> Scene {
    let mounts = json!([{"name": "conf", "mountPath": "/conf"}]);
    Scene {
        neighbour: Some(json!({"image": image, "volumeMounts": mounts})),
        file,
        ..scene(BOTH).with(service("gate", &json!({"app": "gate"}), ports))
    }
}

impl Scene {
    fn with(mut self, service: Value) -> Self {
        self.services.push(service);
        self
    }

    /// Where each kept Service leads, and the losses.
    fn judge(self, has_proxy: bool) -> (String, String) {
        let pods = ["db-0", "db-1"].map(|name| pod(name, "db", &json!({})));
        let neighbour = self.neighbour.map(|it| pod("gate-0", "gate", &it));
        let servers = (pods.iter().zip([Role::Primary, Role::Replica])).flat_map(|(pod, role)| {
            self.ports.iter().map(move |port| Server {
                pod,
                port: *port,
                role: if *port == 26379 { Role::Sentinel } else { role },
            })
        });
        let routes = Routes {
            name: "db",
            namespace: "shop",
            domain: "cluster.local",
            mode: self.mode,
            servers: servers.collect(),
            neighbours: neighbour.iter().collect(),
            services: parse(json!(self.services)),
            distant: parse(json!(self.distant)),
            slices: self.slices.map(parse),
            sources: Sources::of_config_map("conf", "haproxy.cfg", self.file),
        };
        let (kept, losses) = routes.outcome(has_proxy);
        let kept = kept
            .into_iter()
            .map(|it| format!("{}:{}", it.name, it.component.unwrap_or("all".into())));
        let other = if has_proxy {
            When::WithoutProxy
        } else {
            When::WithProxy
        };
        let losses = losses.into_iter().filter(|(when, _)| *when != other);
        (
            Vec::from_iter(kept).join(" "),
            Vec::from_iter(losses.map(|(_, loss)| loss)).join("\n"),
        )
    }

    #[track_caller]
    fn gives(self, has_proxy: bool, kept: &str, says: &[&str]) {
        let (found, losses) = self.judge(has_proxy);
        assert_eq!(found, kept, "{losses}");
        for text in says {
            assert!(losses.contains(text), "{text}\n{losses}");
        }
    }
}

const PASSING: &str = "listen writes\n bind :6379\n server a db-a:6379\n server b db-b.shop.svc:6379\n\
                       listen stats\n bind :8404\n\
                       listen other\n bind :5432\n server a postgres:5432\n\
                       listen watch\n bind :26379\n server a db-a:26379";

#[test]
fn an_alias_of_another_site_is_left_alone() {
    let led_to = |host: &str| scene(DATA).with(alias("shop", host)).judge(true).0;
    assert!(led_to("db-0.db.shop.svc.cluster.local").contains("alias"));
    for host in ["db-0.db.shop.svc.dr.example", "db-0.db.shop.eu.example.com"] {
        assert!(!led_to(host).contains("alias"), "{host}");
    }
}

#[test]
fn a_service_of_one_pod_never_widens_silently() {
    let only = "Service db-b selects only pod db-1, and will select";
    scene(BOTH).gives(
        true,
        "db-a:proxy db-b:all",
        &[&format!(
            "{only} the primary as well as the replicas, and every sentinel and proxy"
        )],
    );
    scene(DATA).gives(
        true,
        "db-a:proxy db-b:data",
        &[&format!("{only} the primary as well")],
    );
    let sharded = Scene {
        mode: Mode::Cluster,
        ..scene(DATA)
    };
    sharded.gives(
        false,
        "db-a:data db-b:data",
        &[&format!("{only} every data member")],
    );
    let whole = Scene {
        services: vec![service("db", &json!({"app": "db"}), BOTH)],
        ..scene(BOTH)
    };
    assert_eq!(whole.judge(true), ("db:all".into(), String::new()));
}

#[test]
fn the_service_of_a_proxy_that_only_passes_bytes_leads_past_it() {
    behind("haproxy:3", PASSING, &[6379, 8404]).gives(true, "db-a:proxy db-b:proxy gate:proxy", &[
        "Service gate leads to pod gate-0, a proxy that reaches the original servers through Service db-a, Service db-b. The Service will lead to the new primary",
        "port 8404 of Service gate will lead nowhere",
        "Service db-b selects only pod db-1, and will lead to the primary, and to no sentinel",
    ]);
}

#[test]
fn any_other_proxy_is_named_and_left() {
    let left = &[
        "Service gate leads to pod gate-0",
        "Both are left as they are",
    ];
    let guarded =
        "listen in\n bind :6379\n tcp-request connection reject if far\n server a db-b:6379";
    for scene in [
        behind("haproxy:3", PASSING, &[6379, 5432]),
        behind("haproxy:3", PASSING, BOTH),
        behind("haproxy:3", guarded, DATA),
        behind(
            "envoyproxy/envoy",
            "address: db-b\nport_value: 6379",
            &[1999],
        ),
        behind("corp/unheard-of", "upstream = db-b:6379", DATA),
    ] {
        scene.gives(true, "db-a:proxy db-b:proxy", left);
    }
    behind("haproxy:3", PASSING, DATA).gives(false, "db-a:proxy db-b:all", left);
    let sharded = Scene {
        mode: Mode::Cluster,
        ports: DATA,
        ..behind("haproxy:3", PASSING, DATA)
    };
    sharded.gives(false, "db-a:data db-b:data", left);
}

#[test]
fn what_only_shares_a_word_with_a_service_is_no_proxy_of_it() {
    for scene in [
        behind(
            "haproxy:3",
            "bind :6379\n use_backend db-b\nbackend db-b\n server a other:6379",
            DATA,
        ),
        behind(
            "corp/unheard-of",
            "dir /var/db-b 6379\nurl db-b://other:6379",
            DATA,
        ),
        behind("redis:7", "replicaof db-b 6379", DATA),
    ] {
        let (kept, losses) = scene.judge(true);
        assert!(
            kept == "db-a:proxy db-b:all" && !losses.contains("gate"),
            "{losses}"
        );
    }
}

#[test]
fn a_client_is_named_only_if_it_dials_a_pod() {
    let losses = |url: &str| {
        let neighbour = Some(json!({"image": "web", "env": [{"name": "URL", "value": url}]}));
        Scene {
            neighbour,
            ..scene(DATA)
        }
        .judge(true)
        .1
    };
    for url in [
        "redis://:hunter2@db-0.db:6379",
        "db-0.db.shop.svc.cluster.local.",
        "10.0.0.0:6379",
    ] {
        let losses = losses(url);
        assert!(
            losses.contains("pod gate-0 refers to the original pods")
                && !losses.contains("hunter2"),
            "{url}"
        );
    }
    for url in [
        "db-a:6379",
        "db-0.db.other:6379",
        "/var/db-0.log",
        "10.0.0.10",
    ] {
        assert!(!losses(url).contains("gate-0"), "{url}");
    }
}

#[test]
fn a_service_with_no_selector_is_redirected_or_named() {
    const POD: &str = "db-0.db.shop.svc.cluster.local";
    let change = "which will not lead to the new members";
    scene(DATA).with(alias("shop", POD)).gives(
        true,
        "db-a:proxy db-b:data alias:proxy",
        &["Service alias is an alias"],
    );
    scene(DATA)
        .with(alias("shop", POD))
        .gives(false, "db-a:proxy db-b:data", &[change]);
    scene(BOTH)
        .with(alias("shop", POD))
        .gives(true, "db-a:proxy db-b:all", &[change]);
    let distant = |host| {
        Scene {
            distant: vec![alias("web", host)],
            ..scene(DATA)
        }
        .judge(true)
        .1
    };
    assert!(distant(POD).contains("Service web/alias is an alias"));
    assert!(!distant("db-a.shop.svc.cluster.local").contains("alias"));
    assert!(!distant("db-0.db").contains("alias"));

    let by_hand = |slices| Scene {
        slices,
        ..scene(DATA).with(service("fixed", &Value::Null, DATA))
    };
    let slice = json!({"metadata": {"labels": {"kubernetes.io/service-name": "fixed"}}, "endpoints": [{"addresses": ["10.0.0.1"]}]});
    by_hand(Some(json!([slice]))).gives(
        true,
        "db-a:proxy db-b:data",
        &["Service fixed has no selector and lists the address of pod db-1"],
    );
    by_hand(None).gives(
        true,
        "db-a:proxy db-b:data",
        &["Allow listing endpointslices"],
    );
}
