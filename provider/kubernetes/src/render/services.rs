//! How the members are reached.

use k8s_openapi::api::core::v1::{Service, ServicePort, ServiceSpec};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use rediskube_model::cluster::{ClusterSpec, Listener, Mode};
use rediskube_model::names::{self, COMPONENT_LABEL, REDIS_PORT};
use rediskube_model::record::Record;

use super::containers::{EXPORTER_PORT, EXPORTER_PORT_NAME};
use super::fields::{list, pod_labels, port_number, shared_metadata, tcp};

pub(super) fn services(record: &Record) -> Vec<Service> {
    let spec = record.spec();
    let redis = || data_ports(spec);
    let metrics = spec.exporter.enabled.then(metrics_port);
    let members = routing(spec, None, redis().into_iter().chain(metrics));
    let data = || routing(spec, Some("data"), redis());
    let clients = match spec.mode {
        Mode::Sentinel => {
            let listeners = spec.listeners().into_iter();
            let ports = listeners.map(|it| port(&port_name("sentinel", it), it.sentinel_port()));
            routing(spec, Some("sentinel"), ports)
        }
        Mode::Cluster | Mode::Standalone => data(),
    };
    let mut services = vec![
        (names::members_service(&spec.name), headless(members)),
        (spec.client_service().to_owned(), clients),
    ];
    if spec.proxy_count() > 0 {
        let proxies = routing(spec, Some("proxy"), redis());
        services.push((names::data_service(&spec.name), headless(data())));
        // The proxies are ready whether or not the members are.
        if !record.awaits_its_data() {
            services.push((names::primary_service(&spec.name), proxies));
            services.extend(spec.read_service().map(|name| (name, reads(record))));
        }
    }
    (services.into_iter())
        .filter(|(name, _)| !record.has_stand_in_for(name))
        .map(|(name, routing)| Service {
            metadata: shared_metadata(spec, &name),
            spec: Some(routing),
            status: None,
        })
        .collect()
}

/// A proxy that an earlier release started has no port for reads, so they go to the primary.
fn reads(record: &Record) -> ServiceSpec {
    let spec = record.spec();
    let ports = spec.listeners().into_iter().map(|it| ServicePort {
        target_port: Some(port_number(match record.has_earlier_proxy {
            true => it.port,
            false => it.read_port(),
        })),
        ..data_port(it)
    });
    routing(spec, Some("proxy"), ports)
}

pub(super) fn data_ports(spec: &ClusterSpec) -> Vec<ServicePort> {
    spec.listeners().into_iter().map(data_port).collect()
}

fn data_port(listener: Listener) -> ServicePort {
    port(&port_name("redis", listener), listener.port)
}

/// A port keeps its name while another opens or closes, since its endpoints go by that name.
fn port_name(start: &str, listener: Listener) -> String {
    match listener.port {
        REDIS_PORT => start.to_owned(),
        other => format!("{start}-{other}"),
    }
}

/// To the pods of one component, or of all.
pub(super) fn routing(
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
