//! The object that tells the Prometheus Operator of the exporters.

use rediskube_model::cluster::Monitor;
use rediskube_model::names::CLUSTER_LABEL;
use rediskube_model::record::Record;
use serde_json::json;

use super::Object;
use crate::api::Kind;

pub(super) fn monitor_kind(monitor: Monitor) -> Kind {
    match monitor {
        Monitor::ServiceMonitor => Kind::SERVICE_MONITOR,
        Monitor::PodMonitor => Kind::POD_MONITOR,
    }
}

pub(super) fn monitor(record: &Record) -> Option<Object> {
    let spec = record.spec();
    let monitor = spec.exporter.active_monitor()?;
    let endpoints = if monitor == Monitor::ServiceMonitor {
        "endpoints"
    } else {
        "podMetricsEndpoints"
    };
    let labels = spec
        .exporter
        .monitor_labels
        .clone()
        .into_iter()
        .chain(spec.object_labels())
        .collect();
    let fields = json!({"spec": {"selector": {"matchLabels": {CLUSTER_LABEL: spec.name}}, endpoints: [{"port": "metrics"}]}});
    Some(Object::new(
        monitor_kind(monitor),
        spec,
        &spec.name,
        labels,
        fields,
    ))
}
