//! The Services of an original workload, and which of the new members each is to lead to.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{Pod, Service, ServiceSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::{NamespaceResourceScope, Resource};
use rediskube_kubernetes::object::name_of;
use rediskube_model::cluster::Mode;
use rediskube_model::names::{BUS_PORT, REDIS_PORT, SENTINEL_PORT};
use rediskube_model::scheduling::Labels;
use rediskube_model::takeover::KeptService;
use serde::Deserialize;

use crate::metadata::label;
use crate::pods::{port_number, resolve_port};
use crate::probe::Probe;

/// The API server accepts a status condition with no time, which `Service` refuses to read.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct ServiceWithoutStatus {
    metadata: ObjectMeta,
    spec: ServiceSpec,
}

impl Resource for ServiceWithoutStatus {
    const API_VERSION: &str = Service::API_VERSION;
    const GROUP: &str = Service::GROUP;
    const KIND: &str = Service::KIND;
    const VERSION: &str = Service::VERSION;
    const URL_PATH_SEGMENT: &str = Service::URL_PATH_SEGMENT;
    type Scope = NamespaceResourceScope;
}

impl ServiceWithoutStatus {
    fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    fn is_headless(&self) -> bool {
        self.spec.cluster_ip.as_deref() == Some("None")
    }

    fn selects_by_role(&self) -> bool {
        let mut selector = self.spec.selector.iter().flatten();
        selector.any(|(key, value)| is_role(key, value))
    }
}

#[derive(Default)]
pub struct Kept {
    pub services: Vec<KeptService>,
    pub losses: Vec<String>,
}

fn is_role(key: &str, value: &str) -> bool {
    (key.contains("role") && ["master", "primary", "slave", "replica"].contains(&value))
        || key == "isMaster"
}

fn selects(selector: &Labels, pod: &Pod) -> bool {
    !selector.is_empty()
        && selector
            .iter()
            .all(|(key, value)| label(&pod.metadata, key) == Some(value))
}

/// `pods` are all those of the namespace that may be original.
pub fn kept(services: &[ServiceWithoutStatus], probes: &[Probe], pods: &[Pod], mode: Mode) -> Kept {
    let mut kept = Kept::default();
    for service in services {
        let Some(selector) = &service.spec.selector else {
            continue;
        };
        let name = service.name();
        // A role label may be stale, or on no pod just now.
        let mut lasting = selector.clone();
        lasting.retain(|key, value| !is_role(key, value));
        let lasting = if lasting.is_empty() {
            selector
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
            selects(selector, pod) && probes.iter().all(|probe| probe.listener.pod != *pod)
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
                || (lasting == selector && matches!(holders[..], [only] if only.is_primary())));
        kept.add(service, &selected, to_primary, mode);
    }
    kept
}

impl Kept {
    fn add(
        &mut self,
        service: &ServiceWithoutStatus,
        selected: &[&Probe],
        to_primary: bool,
        mode: Mode,
    ) {
        let (name, is_headless) = (service.name(), service.is_headless());
        let mut ports: BTreeMap<u16, &str> = BTreeMap::new();
        for port in service.spec.ports.iter().flatten() {
            let Some(number) = port_number(port.port) else {
                continue;
            };
            let port_name = port.name.as_deref().unwrap_or_default();
            let is_reached = |probe: &Probe| {
                (port.target_port.as_ref()).is_some_and(|target| {
                    resolve_port(probe.listener.pod, target) == Some(probe.listener.port)
                })
            };
            let target = match selected.iter().find(|probe| is_reached(probe)) {
                Some(probe) if probe.is_sentinel() => "sentinel",
                Some(_) => "redis",
                None if number == BUS_PORT => "bus",
                None if number == 9121
                    || ["metrics", "exporter"]
                        .iter()
                        .any(|word| port_name.contains(word)) =>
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
            self.losses.push(format!("the headless Service {name} cannot map port {port}: the new members listen on {REDIS_PORT} and {SENTINEL_PORT}"));
        }
        if mode == Mode::Sentinel && service.selects_by_role() && !to_primary {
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixture::parse;

    #[test]
    fn a_condition_with_no_time_does_not_hide_a_service() {
        let service: ServiceWithoutStatus = parse(json!({
            "metadata": {"name": "db"},
            "status": {"conditions": [{"type": "Ready", "lastTransitionTime": null}]},
        }));
        assert_eq!(service.name(), "db");
    }
}
