//! How the members are reached.

use k8s_openapi::api::core::v1::{Service, ServicePort, ServiceSpec};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use rediskube_model::cluster::{ClusterSpec, Mode};
use rediskube_model::names::{self, COMPONENT_LABEL, REDIS_PORT, SENTINEL_PORT};
use rediskube_model::record::Record;

use super::containers::{EXPORTER_PORT, EXPORTER_PORT_NAME};
use super::fields::{list, pod_labels, port_number, shared_metadata, tcp};

pub(super) fn services(record: &Record) -> Vec<Service> {
    let spec = record.spec();
    let redis = || [port("redis", REDIS_PORT)];
    let metrics = spec.exporter.enabled.then(metrics_port);
    let members = routing(spec, None, redis().into_iter().chain(metrics));
    let data = || routing(spec, Some("data"), redis());
    let clients = match spec.mode {
        Mode::Sentinel => routing(spec, Some("sentinel"), [port("sentinel", SENTINEL_PORT)]),
        Mode::Cluster | Mode::Standalone => data(),
    };
    let mut services = vec![
        (names::members_service(&spec.name), headless(members)),
        (spec.client_service().to_owned(), clients),
    ];
    if spec.proxy_count() > 0 {
        let proxies = routing(spec, Some("proxy"), redis());
        services.push((names::data_service(&spec.name), headless(data())));
        services.push((names::primary_service(&spec.name), proxies));
    }
    // A kept Service of this name stands in for ours.
    let is_kept = |name: &str| record.kept_services().iter().any(|kept| kept.name == name);
    (services.into_iter())
        .filter(|(name, _)| name != spec.client_service() || !is_kept(name))
        .map(|(name, routing)| Service {
            metadata: shared_metadata(spec, &name),
            spec: Some(routing),
            status: None,
        })
        .collect()
}

/// To the pods of one component, or of all.
fn routing(
    spec: &ClusterSpec,
    component: Option<&str>,
    ports: impl IntoIterator<Item = ServicePort>,
) -> ServiceSpec {
    let component = component.map(|name| (COMPONENT_LABEL, name));
    ServiceSpec {
        selector: Some(pod_labels(spec, component)),
        ports: list(ports),
        ..ServiceSpec::default()
    }
}

fn headless(routing: ServiceSpec) -> ServiceSpec {
    ServiceSpec {
        cluster_ip: Some("None".into()),
        // Members must find each other before any of them is ready.
        publish_not_ready_addresses: Some(true),
        ..routing
    }
}

fn port(name: &str, number: u16) -> ServicePort {
    ServicePort {
        name: Some(name.into()),
        port: number.into(),
        target_port: Some(port_number(number)),
        protocol: tcp(),
        ..ServicePort::default()
    }
}

fn metrics_port() -> ServicePort {
    ServicePort {
        // By name, so that pods with no exporter are not scraped.
        target_port: Some(IntOrString::String(EXPORTER_PORT_NAME.into())),
        ..port(EXPORTER_PORT_NAME, EXPORTER_PORT)
    }
}
