//! What a Service's own spec says.

use k8s_openapi::api::core::v1::{Pod, Service, ServicePort, ServiceSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::{NamespaceResourceScope, Resource};
use rediskube_model::scheduling::Labels;
use serde::Deserialize;

use crate::metadata::label;
use crate::pods::{port_number, resolve_port};

/// The API server accepts a status condition with no time, which `Service` refuses to read.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct ServiceWithoutStatus {
    pub metadata: ObjectMeta,
    pub spec: ServiceSpec,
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
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn is_headless(&self) -> bool {
        self.spec.cluster_ip.as_deref() == Some("None")
    }

    pub fn external_name(&self) -> Option<&str> {
        let is_alias = self.spec.type_.as_deref() == Some("ExternalName");
        self.spec.external_name.as_deref().filter(|_| is_alias)
    }

    /// Kubernetes ignores the selector of an `ExternalName` Service.
    pub fn selector(&self) -> Option<&Labels> {
        let selector = self.spec.selector.as_ref();
        selector.filter(|it| !it.is_empty() && self.external_name().is_none())
    }

    pub fn selects(&self, pod: &Pod) -> bool {
        self.selector()
            .is_some_and(|selector| matches(selector, pod))
    }

    pub fn ports(&self) -> impl Iterator<Item = (u16, &ServicePort)> {
        let ports = self.spec.ports.iter().flatten();
        ports.filter_map(|port| Some((port_number(port.port)?, port)))
    }
}

pub fn matches(selector: &Labels, pod: &Pod) -> bool {
    (selector.iter()).all(|(key, value)| label(&pod.metadata, key) == Some(value))
}

/// The pod's port to which the Service's port leads.
pub fn target(port: &ServicePort, pod: &Pod) -> Option<u16> {
    match &port.target_port {
        Some(target) => resolve_port(pod, target),
        None => port_number(port.port),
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
