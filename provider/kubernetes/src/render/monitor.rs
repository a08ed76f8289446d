//! The object that tells the Prometheus Operator of the exporters.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use rediskube_model::cluster::{ClusterSpec, Monitor};
use serde::Serialize;

use super::containers::EXPORTER_PORT_NAME;
use super::fields::{metadata, pod_labels, selector};
use super::object::Typed;
use crate::api::Kind;

/// A ServiceMonitor or a PodMonitor, with only the fields that we set.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct MonitorObject {
    api_version: &'static str,
    #[serde(flatten)]
    spec: MonitorSpec,
    metadata: ObjectMeta,
}

/// A variant's name is the object's `kind`.
#[derive(Serialize)]
#[serde(tag = "kind", content = "spec", rename_all_fields = "camelCase")]
enum MonitorSpec {
    ServiceMonitor {
        selector: LabelSelector,
        endpoints: Vec<Endpoint>,
    },
    PodMonitor {
        selector: LabelSelector,
        pod_metrics_endpoints: Vec<Endpoint>,
    },
}

#[derive(Serialize)]
struct Endpoint {
    port: &'static str,
}

impl Typed for MonitorObject {
    fn kind(&self) -> Kind {
        match self.spec {
            MonitorSpec::ServiceMonitor { .. } => Kind::SERVICE_MONITOR,
            MonitorSpec::PodMonitor { .. } => Kind::POD_MONITOR,
        }
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

pub(crate) fn monitor_kind(monitor: Monitor) -> Kind {
    match monitor {
        Monitor::ServiceMonitor => Kind::SERVICE_MONITOR,
        Monitor::PodMonitor => Kind::POD_MONITOR,
    }
}

/// With the labels by which Prometheus selects an object.
pub(super) fn operator_metadata(spec: &ClusterSpec) -> ObjectMeta {
    let mut labels = spec.exporter.monitor_labels.clone();
    labels.extend(spec.object_labels());
    metadata(spec, &spec.name, labels)
}

pub(super) fn monitor(spec: &ClusterSpec) -> Option<MonitorObject> {
    let monitor = spec.exporter.active_monitor()?;
    let selector = selector(pod_labels(spec, None));
    let endpoints = vec![Endpoint {
        port: EXPORTER_PORT_NAME,
    }];
    Some(MonitorObject {
        api_version: monitor_kind(monitor).api_version,
        metadata: operator_metadata(spec),
        spec: match monitor {
            Monitor::ServiceMonitor => MonitorSpec::ServiceMonitor {
                selector,
                endpoints,
            },
            Monitor::PodMonitor => MonitorSpec::PodMonitor {
                selector,
                pod_metrics_endpoints: endpoints,
            },
        },
    })
}
