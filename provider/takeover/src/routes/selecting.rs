//! The Services that select the original pods, and which of the new members each is to lead to.

use std::collections::{BTreeMap, BTreeSet};

use rediskube_kubernetes::object::name_of;
use rediskube_model::cluster::Mode;
use rediskube_model::layout::Role;
use rediskube_model::names::{BUS_PORT, REDIS_PORT, SENTINEL_PORT};
use rediskube_model::takeover::KeptService;

use super::neighbours::Neighbour;
use super::service::{ServiceWithoutStatus, matches, target};
use super::{Kept, Routes, Server};

fn is_role(key: &str, value: &str) -> bool {
    (key.contains("role") && ["master", "primary", "slave", "replica"].contains(&value))
        || key == "isMaster"
}

/// Whom a Service's clients mean to reach, of the servers that hold data.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Aim {
    Primary,
    Replicas,
    Any,
}

impl Routes<'_> {
    /// A role label may be stale, or on no pod just now, so it is left out.
    pub(super) fn selected_by(&self, service: &ServiceWithoutStatus) -> Vec<&Server<'_>> {
        let Some(selector) = service.selector() else {
            return Vec::new();
        };
        let mut lasting = selector.clone();
        lasting.retain(|key, value| !is_role(key, value));
        let lasting = if lasting.is_empty() {
            selector
        } else {
            &lasting
        };
        (self.servers.iter().filter(|it| matches(lasting, it.pod))).collect()
    }

    pub(super) fn keep_selecting(
        &self,
        neighbours: &[Neighbour],
        has_proxy: bool,
        kept: &mut Kept,
    ) {
        for service in &self.services {
            let (name, selected) = (service.name(), self.selected_by(service));
            if selected.is_empty() {
                continue;
            }
            if let Some(stranger) = self.neighbours.iter().find(|pod| service.selects(pod)) {
                let stranger = name_of(*stranger);
                kept.losses.push(format!(
                    "Service {name} also selects pod {stranger}, and is left as it is"
                ));
                continue;
            }
            let aim = self.aim_of(service, &selected);
            let ports = ports_of(service, &selected, &mut kept.losses);
            // A proxy checks a backend's role on one connection and forwards on another, so the
            // primary and its replicas must not share one.
            let is_backend =
                (neighbours.iter()).any(|it| it.is_proxy && it.mentions.services.contains(name));
            let to_primary =
                aim == Aim::Primary || (aim == Aim::Replicas && is_backend && has_proxy);
            let has = |wanted: &str| ports.values().any(|it| it == wanted);
            let component = match (has("sentinel"), has("redis")) {
                (_, true) if to_primary => Some("proxy"),
                (true, true) if !service.is_headless() => None,
                (true, _) => Some("sentinel"),
                _ if selected.iter().all(|it| it.role == Role::Sentinel) => Some("sentinel"),
                _ => Some("data"),
            };
            let service = KeptService {
                name: name.to_owned(),
                is_headless: service.is_headless(),
                component: component.map(str::to_owned),
                ports,
                is_external_name: false,
            };
            kept.losses
                .extend(self.change_of_reach(&service, &selected, aim));
            kept.losses.extend(unmapped_port(&service));
            kept.services.push(service);
        }
    }

    fn aim_of(&self, service: &ServiceWithoutStatus, selected: &[&Server]) -> Aim {
        let mut selector = service.selector().into_iter().flatten();
        let role = selector.find(|(key, value)| is_role(key, value));
        let holders = |servers: &mut dyn Iterator<Item = &Server>| {
            Vec::from_iter(servers.map(|it| it.role).filter(|it| *it != Role::Sentinel))
        };
        let own = holders(&mut selected.iter().copied());
        match role.map(|(_, value)| value.as_str()) {
            _ if self.mode != Mode::Sentinel || own.is_empty() => Aim::Any,
            Some("slave" | "replica" | "false") => Aim::Replicas,
            Some(_) => Aim::Primary,
            None if own == [Role::Primary] => Aim::Primary,
            None if own.contains(&Role::Primary) || own == holders(&mut self.servers.iter()) => {
                Aim::Any
            }
            None => Aim::Replicas,
        }
    }

    /// How the servers that a Service leads to will differ in kind from those that it selects now.
    fn change_of_reach(
        &self,
        service: &KeptService,
        selected: &[&Server],
        aim: Aim,
    ) -> Option<String> {
        let name = &service.name;
        let pods = BTreeSet::from_iter(selected.iter().map(|it| name_of(it.pod)));
        let has_peers = self.servers.iter().any(|other| {
            let is_alike =
                |it: &&Server| (it.role == Role::Sentinel) == (other.role == Role::Sentinel);
            !pods.contains(name_of(other.pod)) && selected.iter().any(is_alike)
        });
        let only = pods.first().filter(|_| pods.len() == 1 && has_peers);
        let subject = only.map_or(format!("Service {name}"), |pod| {
            format!("Service {name} selects only pod {pod}, and")
        });
        let has = |wanted: &str| service.ports.values().any(|it| it == wanted);
        Some(match service.component.as_deref() {
            Some("proxy") if has("sentinel") => {
                format!("{subject} will lead to the primary, and to no sentinel")
            }
            Some("proxy") if aim == Aim::Replicas => format!("{subject} will lead to the primary"),
            Some("sentinel") if has("redis") => {
                format!("the headless Service {name} will name only the sentinels")
            }
            Some("sentinel") if only.is_some() => format!("{subject} will select every sentinel"),
            Some("data") if aim == Aim::Replicas => {
                format!("{subject} will select the primary as well as the replicas")
            }
            Some("data") if only.is_some() => format!("{subject} will select every data member"),
            None if aim == Aim::Replicas || only.is_some() => format!(
                "{subject} will select the primary as well as the replicas, and every sentinel and proxy"
            ),
            _ => return None,
        })
    }
}

/// For each of its ports, the name of our pods' port.
fn ports_of(
    service: &ServiceWithoutStatus,
    selected: &[&Server],
    losses: &mut Vec<String>,
) -> BTreeMap<u16, String> {
    let mut ports = BTreeMap::new();
    for (number, port) in service.ports() {
        let name = port.name.as_deref().unwrap_or_default();
        let is_metrics =
            number == 9121 || ["metrics", "exporter"].iter().any(|it| name.contains(it));
        let ours = match selected
            .iter()
            .find(|it| target(port, it.pod) == Some(it.port))
        {
            Some(server) if server.role == Role::Sentinel => "sentinel",
            Some(_) => "redis",
            None if number == BUS_PORT => "bus",
            None if is_metrics => "metrics",
            None => {
                losses.push(leads_nowhere(number, service.name()));
                continue;
            }
        };
        ports.insert(number, ours.to_owned());
    }
    ports
}

pub(super) fn leads_nowhere(port: u16, service: &str) -> String {
    format!("port {port} of Service {service} will lead nowhere")
}

fn unmapped_port(service: &KeptService) -> Option<String> {
    let (port, _) = service
        .ports
        .iter()
        .find(|(port, target)| match target.as_str() {
            "redis" => **port != REDIS_PORT,
            "sentinel" => **port != SENTINEL_PORT,
            _ => false,
        })?;
    service.is_headless.then(|| format!(
        "the headless Service {} cannot map port {port}: the new members listen on {REDIS_PORT} and {SENTINEL_PORT}",
        service.name
    ))
}
