//! The other pods that name the original ones: proxies in front of them, and their clients.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Container, Pod};
use rediskube_kubernetes::object::name_of;
use rediskube_model::cluster::Mode;
use rediskube_model::layout::Role;
use rediskube_model::names::{REDIS_PORT, SENTINEL_PORT};
use rediskube_model::takeover::KeptService;

use super::haproxy::{self, Route};
use super::mentions::Mentions;
use super::selecting::leads_nowhere;
use super::service::{ServiceWithoutStatus, target};
use super::{Kept, Routes};
use crate::listeners::{PROXIES, shows_a_server};
use crate::pods::{containers, controller, image_name, spec_of};

pub struct Neighbour<'a> {
    pod: &'a Pod,
    pub is_proxy: bool,
    pub mentions: Mentions<'a>,
}

impl Neighbour<'_> {
    /// Such as `Deployment web`.
    fn workload(&self) -> String {
        controller(self.pod).map_or(format!("pod {}", name_of(self.pod)), |controller| {
            format!("{:?} {}", controller.kind, controller.name)
        })
    }
}

/// An application's pod may have a proxy as its sidecar.
fn runs_only(pod: &Pod, programs: &[&str]) -> bool {
    let is_any = |container: &Container, programs: &[&str]| {
        programs.iter().any(|it| image_name(container).contains(it))
    };
    let main = Vec::from_iter(
        containers(pod)
            .iter()
            .filter(|it| !is_any(it, &["exporter"])),
    );
    !main.is_empty() && main.iter().all(|container| is_any(container, programs))
}

impl Routes<'_> {
    pub(super) fn is_proxy(&self, pod: &Pod) -> bool {
        let offers_redis = |service: &ServiceWithoutStatus| {
            (service.ports()).any(|(number, _)| [REDIS_PORT, SENTINEL_PORT].contains(&number))
        };
        let is_offered = (self.services.iter()).any(|it| it.selects(pod) && offers_redis(it));
        runs_only(pod, &PROXIES) || (is_offered && !shows_a_server(pod))
    }

    /// A client that names a Service is no concern, since the Service is kept.
    pub(super) fn naming_neighbours(&self) -> Vec<Neighbour<'_>> {
        let neighbours = self.neighbours.iter().map(|pod| Neighbour {
            pod,
            is_proxy: self.is_proxy(pod),
            mentions: self.mentions_in(&self.texts_of(pod)),
        });
        let matters = |it: &Neighbour| {
            !it.mentions.pods.is_empty() || (it.is_proxy && !it.mentions.services.is_empty())
        };
        neighbours.filter(matters).collect()
    }

    /// They may hold secrets, so they are only searched.
    fn texts_of(&self, pod: &Pod) -> Vec<String> {
        let mut texts = Vec::from_iter(self.sources.files(pod).into_iter().map(|it| it.text));
        for container in containers(pod)
            .iter()
            .chain(spec_of(pod).init_containers.iter().flatten())
        {
            texts.extend(
                container
                    .command
                    .iter()
                    .chain(&container.args)
                    .flatten()
                    .cloned(),
            );
            texts.extend(
                self.sources
                    .variables(container)
                    .into_iter()
                    .map(|it| it.value),
            );
        }
        texts
    }

    pub(super) fn keep_neighbours(
        &self,
        neighbours: &[Neighbour],
        has_proxy: bool,
        kept: &mut Kept,
    ) {
        for neighbour in neighbours {
            let (workload, names) = (neighbour.workload(), neighbour.mentions.listed());
            if !neighbour.is_proxy {
                let pods = Vec::from_iter(neighbour.mentions.pods.iter().copied()).join(", ");
                kept.losses.push(format!(
                    "{workload} refers to the original pods by addresses that end with them ({pods}): give it the name of a Service"
                ));
                continue;
            }
            let proxy =
                format!("{workload}, a proxy that reaches the original servers through {names}");
            let services =
                Vec::from_iter(self.services.iter().filter(|it| it.selects(neighbour.pod)));
            if services.is_empty() {
                kept.losses.push(format!(
                    "{proxy}, is left as it is, and may stop serving: point it or its clients at the new members"
                ));
            }
            for service in services {
                let name = service.name();
                let Some(bypass) = self.bypass(service, neighbours, has_proxy) else {
                    kept.losses.push(format!(
                        "Service {name} leads to {proxy}. Both are left as they are, and may stop serving: point the proxy or its clients at the new members"
                    ));
                    continue;
                };
                kept.losses.push(format!(
                    "Service {name} leads to {proxy}. The Service will lead to the new primary instead, and that proxy is yours to delete"
                ));
                let lost = service
                    .ports()
                    .filter(|(number, _)| !bypass.ports.contains_key(number));
                kept.losses
                    .extend(lost.map(|(number, _)| leads_nowhere(number, name)));
                if kept.services.iter().all(|it| it.name != name) {
                    kept.services.push(bypass);
                }
            }
        }
    }

    /// The Service of a proxy, led past it, if its clients would notice no difference.
    fn bypass(
        &self,
        service: &ServiceWithoutStatus,
        neighbours: &[Neighbour],
        has_proxy: bool,
    ) -> Option<KeptService> {
        // Behind a proxy, clients may not know that they must follow redirections.
        let component = self
            .writable_component(has_proxy)
            .filter(|_| self.mode != Mode::Cluster)?;
        if !self.selected_by(service).is_empty() {
            return None;
        }
        let mut ports = BTreeMap::new();
        for pod in self.neighbours.iter().filter(|pod| service.selects(pod)) {
            let is_known = neighbours.iter().any(|it| name_of(it.pod) == name_of(*pod));
            if !is_known || !runs_only(pod, &["haproxy"]) {
                return None;
            }
            let files = self.sources.files(pod);
            for (number, port) in service.ports() {
                let bound = target(port, pod)?;
                let routes = Vec::from_iter(
                    files
                        .iter()
                        .filter_map(|it| haproxy::route(&it.text, bound)),
                );
                let passes = |route: &Route| matches!(route, Route::To(all) if all.iter().all(|it| self.holds_data(*it)));
                if routes.is_empty() {
                    return None;
                } else if routes.iter().all(passes)
                    && (number == REDIS_PORT || !service.is_headless())
                {
                    ports.insert(number, "redis".to_owned());
                } else if routes.iter().any(|route| *route != Route::Own) {
                    return None;
                }
            }
        }
        (!ports.is_empty()).then(|| KeptService {
            name: service.name().to_owned(),
            is_headless: service.is_headless(),
            component: Some(component.to_owned()),
            ports,
            is_external_name: false,
        })
    }

    /// Whether the address leads to an original server that is no sentinel.
    fn holds_data(&self, (host, port): (&str, u16)) -> bool {
        if !self.is_local(host) {
            return false;
        }
        let (pod, service) = (self.pod_at(host), self.service_at(host));
        let reached = |pod: &Pod, service: &ServiceWithoutStatus| match service.is_headless() {
            true => Some(port),
            false => target(service.ports().find(|(number, _)| *number == port)?.1, pod),
        };
        let servers = service.map_or_else(Vec::new, |service| self.selected_by(service));
        let by_service = servers
            .into_iter()
            .filter(|it| service.and_then(|service| reached(it.pod, service)) == Some(it.port));
        let by_pod = (self.servers.iter())
            .filter(|it| pod.map(name_of) == Some(name_of(it.pod)) && it.port == port);
        by_service.chain(by_pod).any(|it| it.role != Role::Sentinel)
    }
}
