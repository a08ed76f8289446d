//! The Services and TLSRoutes by which clients outside Kubernetes reach a cluster.

use k8s_openapi::api::core::v1::{Service, ServiceSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use rediskube_model::cluster::{ClusterSpec, DNS_ANNOTATION, External, ExternalType, Mode};
use rediskube_model::layout::MemberId;
use rediskube_model::names::{self, MEMBER_LABEL, ROUTE_LABEL};
use rediskube_model::record::Record;
use serde::Serialize;
use serde_json::{Value, json};

use super::fields::{annotate, list, metadata, pod_labels};
use super::object::{Object, Typed, sealed};
use super::services::{data_ports, routing};
use crate::api::Kind;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct TlsRoute {
    api_version: &'static str,
    kind: &'static str,
    metadata: ObjectMeta,
    spec: Value,
}

impl Typed for TlsRoute {
    fn kind(&self) -> Kind {
        Kind::TLS_ROUTE
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

pub(super) fn routes(record: &Record) -> Vec<Object> {
    let Some(external) = record.exposure() else {
        return Vec::new();
    };
    let targets = record.route_targets().into_iter();
    (targets.flat_map(|it| route_objects(record.spec(), external, it))).collect()
}

pub(crate) fn route_name(cluster: &str, member: Option<MemberId>) -> String {
    names::external_service(&member.map_or_else(|| cluster.to_owned(), |it| it.name(cluster)))
}

/// Those that lead to one member or, with none, to the whole cluster.
pub(crate) fn route_objects(
    spec: &ClusterSpec,
    external: &External,
    member: Option<MemberId>,
) -> Vec<Object> {
    let mut labels = spec.object_labels();
    labels.insert(ROUTE_LABEL.into(), "true".into());
    let plain = metadata(spec, &route_name(&spec.name, member), labels);
    let mut annotated = ObjectMeta {
        annotations: Some(external.annotations.clone()),
        ..plain.clone()
    };
    let host = external.host(&spec.name, member);
    let service = |metadata| {
        Object::new(sealed(Service {
            metadata,
            spec: Some(service_spec(spec, external, member)),
            status: None,
        }))
    };
    if external.kind == ExternalType::TlsRoute {
        let route = tls_route(spec, external, annotated, host);
        return vec![service(plain), Object::new(sealed(route))];
    }
    if let Some(host) = host {
        annotate(&mut annotated, DNS_ANNOTATION, host);
    }
    vec![service(annotated)]
}

fn service_spec(spec: &ClusterSpec, external: &External, member: Option<MemberId>) -> ServiceSpec {
    let mut ports = data_ports(spec);
    for port in &mut ports {
        port.node_port = external.node_port.map(i32::from);
    }
    let component = match spec.mode {
        Mode::Sentinel => "proxy",
        Mode::Cluster | Mode::Standalone => "data",
    };
    let kind = match external.kind {
        ExternalType::LoadBalancer => "LoadBalancer",
        ExternalType::NodePort => "NodePort",
        ExternalType::TlsRoute => "ClusterIP",
    };
    let mut service = ServiceSpec {
        type_: Some(kind.into()),
        load_balancer_source_ranges: list(external.source_ranges.iter().cloned()),
        ..routing(spec, Some(component), ports)
    };
    if let Some(member) = member {
        let name = member.name(&spec.name);
        service.selector = Some(pod_labels(spec, Some((MEMBER_LABEL, &name))));
        // Clients go where the cluster sends them, which is sooner than a probe can tell.
        service.publish_not_ready_addresses = Some(true);
    }
    service
}

fn tls_route(
    spec: &ClusterSpec,
    external: &External,
    metadata: ObjectMeta,
    host: Option<String>,
) -> TlsRoute {
    let parents = external.gateway.iter().map(|gateway| {
        let mut parent = json!({
            "name": gateway.name,
            "namespace": gateway.namespace.as_ref().unwrap_or(&spec.namespace),
            "port": external.port(spec),
        });
        if let Some(section) = &gateway.section_name {
            parent["sectionName"] = json!(section);
        }
        parent
    });
    let backend = json!({"name": metadata.name, "port": spec.peer_listener().port});
    TlsRoute {
        api_version: Kind::TLS_ROUTE.api_version,
        kind: Kind::TLS_ROUTE.name,
        spec: json!({
            "parentRefs": Vec::from_iter(parents),
            "hostnames": Vec::from_iter(host),
            "rules": [{"backendRefs": [backend]}],
        }),
        metadata,
    }
}
