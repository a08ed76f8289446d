//! The Services of a foreign workload: which of our pods each is to lead to, and making it so.

use std::collections::{BTreeMap, BTreeSet};

use rediskube_model::cluster::{ClusterSpec, Mode};
use rediskube_model::names::{BUS_PORT, CLUSTER_LABEL, COMPONENT_LABEL, REDIS_PORT, SENTINEL_PORT};
use rediskube_model::scheduling::Labels;
use rediskube_model::takeover::KeptService;
use serde_json::{Value, json};

use super::pods::{self, label, port_number, resolve_port};
use super::probe::Probe;
use crate::api::{items, name_of, text};

#[derive(Default)]
pub struct Kept {
    pub services: Vec<KeptService>,
    pub losses: Vec<String>,
}

fn is_role(key: &str, value: &str) -> bool {
    (key.contains("role") && ["master", "primary", "slave", "replica"].contains(&value))
        || key == "isMaster"
}

fn selects(selector: &Labels, pod: &Value) -> bool {
    !selector.is_empty()
        && selector
            .iter()
            .all(|(key, value)| label(pod, key) == Some(value))
}

/// `pods` are all the foreign pods of the namespace.
pub fn kept(services: &[Value], probes: &[Probe], pods: &[Value], mode: Mode) -> Kept {
    let mut kept = Kept::default();
    for service in services {
        let (name, selector) = (name_of(service), pods::labels(&service["spec"]["selector"]));
        // A role label may be stale, or on no pod just now.
        let mut lasting = selector.clone();
        lasting.retain(|key, value| !is_role(key, value));
        let lasting = if lasting.is_empty() {
            &selector
        } else {
            &lasting
        };
        let selected: Vec<&Probe> = probes
            .iter()
            .filter(|probe| selects(lasting, probe.listener.pod))
            .collect();
        if selected.is_empty() {
            continue;
        }
        if let Some(stranger) = pods.iter().find(|pod| {
            selects(&selector, pod) && probes.iter().all(|probe| probe.listener.pod != *pod)
        }) {
            kept.losses.push(format!(
                "Service {name} also selects pod {}, and is left as it is",
                name_of(stranger)
            ));
            continue;
        }
        let by_role = selector.iter().any(|(key, value)| {
            is_role(key, value) && !["slave", "replica", "false"].contains(&value.as_str())
        });
        let holders: Vec<_> = selected
            .iter()
            .filter(|probe| !probe.is_sentinel())
            .collect();
        let to_primary = mode == Mode::Sentinel
            && (by_role
                || (lasting == &selector && matches!(holders[..], [only] if only.is_primary())));
        kept.add(service, &selected, to_primary, mode);
    }
    kept
}

impl Kept {
    fn add(&mut self, service: &Value, selected: &[&Probe], to_primary: bool, mode: Mode) {
        let (name, is_headless) = (name_of(service), service["spec"]["clusterIP"] == "None");
        let mut ports: BTreeMap<u16, &str> = BTreeMap::new();
        for port in items(&service["spec"]["ports"]) {
            let Some(number) = port_number(&port["port"]) else {
                continue;
            };
            let reaches = |probe: &Probe, wanted: u16| {
                resolve_port(probe.listener.pod, &port["targetPort"]) == Some(wanted)
            };
            let target = match selected
                .iter()
                .find(|probe| reaches(probe, probe.listener.port))
            {
                Some(probe) if probe.is_sentinel() => "sentinel",
                Some(_) => "redis",
                None if number == BUS_PORT => "bus",
                None if number == 9121
                    || ["metrics", "exporter"]
                        .iter()
                        .any(|word| text(&port["name"]).contains(word)) =>
                {
                    "metrics"
                }
                None => {
                    self.losses
                        .push(format!("port {number} of Service {name} will lead nowhere"));
                    continue;
                }
            };
            ports.insert(number, target);
        }
        let targets: BTreeSet<&str> = ports.values().copied().collect();
        let component =
            match (targets.contains("sentinel"), targets.contains("redis")) {
                (true, true) if !is_headless && !to_primary => None,
                (true, has_both) if !to_primary => {
                    self.losses.extend(has_both.then(|| {
                        format!("the headless Service {name} will name only the sentinels")
                    }));
                    Some("sentinel")
                }
                (has_both, true) if to_primary => {
                    self.losses.extend(has_both.then(|| {
                        format!("Service {name} will lead to the primary, and to no sentinel")
                    }));
                    Some("proxy")
                }
                _ => Some(if selected.iter().all(|probe| probe.is_sentinel()) {
                    "sentinel"
                } else {
                    "data"
                }),
            };
        let moved = ports.iter().find(|(port, target)| {
            matches!((**target, **port), ("redis", port) if port != REDIS_PORT)
                || (**target == "sentinel" && **port != SENTINEL_PORT)
        });
        if let Some((port, _)) = moved.filter(|_| is_headless) {
            self.losses.push(format!("the headless Service {name} cannot map port {port}: ours listen on {REDIS_PORT} and {SENTINEL_PORT}"));
        }
        let follows_replicas = pods::labels(&service["spec"]["selector"])
            .iter()
            .any(|(key, value)| is_role(key, value));
        if mode == Mode::Sentinel && follows_replicas && !to_primary {
            self.losses.push(format!(
                "Service {name} will select the primary as well as the replicas"
            ));
        }
        self.services.push(KeptService {
            name: name.to_owned(),
            is_headless,
            component: component.map(str::to_owned),
            ports: ports
                .into_iter()
                .map(|(port, target)| (port, target.to_owned()))
                .collect(),
        });
    }
}

/// The Service as it should be once ours lead. With no `live` one, enough to make it again.
pub fn redirected(spec: &ClusterSpec, kept: &KeptService, live: Option<&Value>) -> Value {
    let mut service = live.cloned().unwrap_or_else(|| {
        let ports: Vec<Value> = kept.ports.keys().map(|port| json!({"name": format!("port-{port}"), "port": port})).collect();
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": kept.name}, "spec": {"clusterIP": kept.is_headless.then_some("None"), "ports": ports}})
    });
    service["spec"]["selector"] = json!({CLUSTER_LABEL: spec.name});
    if let Some(component) = &kept.component {
        service["spec"]["selector"][COMPONENT_LABEL] = json!(component);
    }
    for port in service["spec"]["ports"]
        .as_array_mut()
        .into_iter()
        .flatten()
    {
        if let Some(target) = port_number(&port["port"]).and_then(|number| kept.ports.get(&number))
        {
            port["targetPort"] = json!(target);
        }
    }
    // Its old owner's deletion would take it along.
    if let Some(metadata) = service["metadata"].as_object_mut() {
        metadata.remove("ownerReferences");
    }
    service
}
