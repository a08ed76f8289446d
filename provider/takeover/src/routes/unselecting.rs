//! The Services that reach the original pods with no selector: by a DNS name, or by listed addresses.

use k8s_openapi::api::core::v1::Pod;
use rediskube_kubernetes::object::name_of;
use rediskube_model::layout::Role;
use rediskube_model::names::REDIS_PORT;
use rediskube_model::takeover::KeptService;

use super::service::ServiceWithoutStatus;
use super::{Kept, Routes};
use crate::metadata::label;

/// The API server's own Service, which has no selector.
const API_SERVICE: &str = "kubernetes";

impl Routes<'_> {
    pub(super) fn keep_unselecting(&self, has_proxy: bool, kept: &mut Kept) {
        for service in self.services.iter().filter(|it| it.selector().is_none()) {
            let name = service.name();
            let Some(host) = service.external_name() else {
                kept.losses.extend(self.of_listed_addresses(name));
                continue;
            };
            // Our own Service may get the cluster's name, and an alias must not be its own target.
            let component = (self.pod_at(host).filter(|pod| self.has_only_data(pod)))
                .and(self.writable_component(has_proxy))
                .filter(|_| name != self.name && self.is_local(host));
            let Some(component) = component else {
                let loss = self.of_alias(name, host, kept);
                kept.losses.extend(loss);
                continue;
            };
            kept.losses.push(format!(
                "Service {name} is an alias of {host}, and will be one of the new members' Service"
            ));
            kept.services.push(KeptService {
                name: name.to_owned(),
                is_headless: false,
                component: Some(component.to_owned()),
                ports: Default::default(),
                is_external_name: true,
            });
        }
        let distant = self
            .distant
            .iter()
            .filter_map(|service: &ServiceWithoutStatus| {
                let name = format!(
                    "{}/{}",
                    service.metadata.namespace.as_deref()?,
                    service.name()
                );
                let host = service.external_name()?;
                // Without our namespace in it, a name means something in its own.
                let is_ours = host.split('.').skip(1).any(|it| it == self.namespace);
                self.of_alias(&name, host, kept).filter(|_| is_ours)
            });
        let distant = Vec::from_iter(distant);
        kept.losses.extend(distant);
    }

    /// An alias maps no ports, so its clients must mean the one port that the new Service has.
    fn has_only_data(&self, pod: &Pod) -> bool {
        let mut own = self
            .servers
            .iter()
            .filter(|it| name_of(it.pod) == name_of(pod));
        own.all(|it| it.role != Role::Sentinel && it.port == REDIS_PORT)
    }

    /// An alias of a Service that is kept goes on working.
    fn of_alias(&self, name: &str, host: &str, kept: &Kept) -> Option<String> {
        let is_left = |service: &ServiceWithoutStatus| {
            kept.services.iter().all(|it| it.name != service.name())
        };
        (self.pod_at(host).is_some() || self.service_at(host).is_some_and(is_left)).then(|| {
            format!("Service {name} is an alias of {host}, which will not lead to the new members: change its externalName")
        })
    }

    fn of_listed_addresses(&self, name: &str) -> Option<String> {
        let Some(slices) = &self.slices else {
            return (name != API_SERVICE).then(|| format!(
                "Service {name} has no selector, and may lead to the original pods. Allow listing endpointslices to find out"
            ));
        };
        let own = (slices.iter())
            .filter(|it| label(&it.metadata, "kubernetes.io/service-name") == Some(name));
        let mut addresses = own
            .flat_map(|it| &it.endpoints)
            .flat_map(|it| &it.addresses);
        let pod = name_of(addresses.find_map(|address| self.pod_at(address))?);
        Some(format!(
            "Service {name} has no selector and lists the address of pod {pod}. It is left as it is, and will lead nowhere unless you give it a selector"
        ))
    }
}
