//! Leads the kept Services to the new members.
//!
//! A Service is replaced whole, so it stays dynamic: a typed one would drop the fields it does not know.

use k8s_openapi::api::core::v1::{Service, ServicePort, ServiceSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::api::{DynamicObject, TypeMeta};
use rediskube_kubernetes::api::{Api, Kind};
use rediskube_kubernetes::connection;
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::names::{self, CLUSTER_LABEL, COMPONENT_LABEL};
use rediskube_model::record::Record;
use rediskube_model::scheduling::Labels;
use rediskube_model::takeover::{KeptService, Progress};
use serde_json::{Value, json};

/// A kept Service that does not lead to the new members.
pub struct Misdirected {
    pub name: String,
    wanted: DynamicObject,
    exists: bool,
}

pub async fn misdirected_services(
    api: &Api,
    record: &Record,
) -> Result<Vec<Misdirected>, connection::Error> {
    let (spec, mut found) = (record.spec(), Vec::new());
    if record.progress() != Some(Progress::HandedOver) {
        return Ok(found);
    }
    for kept in record.kept_services() {
        let live = api.of_kind(Kind::SERVICE).get(&kept.name).await?;
        let exists = live.is_some();
        // The others are the user's to delete once their clients have moved.
        if !exists && kept.name != spec.client_service() {
            continue;
        }
        let mut wanted = live.unwrap_or_else(|| recreated(kept));
        let has_changed = redirect(&mut wanted, spec, kept);
        if has_changed || !exists {
            found.push(Misdirected {
                name: kept.name.clone(),
                wanted,
                exists,
            });
        }
    }
    Ok(found)
}

pub async fn redirect_services(api: &Api, record: &Record) -> Result<(), connection::Error> {
    let services = api.of_kind(Kind::SERVICE);
    for service in misdirected_services(api, record).await? {
        match service.exists {
            true => services.replace(&service.name, &service.wanted).await?,
            false => services.create(&service.wanted).await?,
        };
    }
    Ok(())
}

/// Enough to make a deleted Service again.
fn recreated(kept: &KeptService) -> DynamicObject {
    let ports = kept.ports.keys().map(|port| ServicePort {
        name: Some(format!("port-{port}")),
        port: i32::from(*port),
        ..ServicePort::default()
    });
    let spec = ServiceSpec {
        cluster_ip: kept.is_headless.then(|| "None".to_owned()),
        ports: Some(ports.collect()),
        ..ServiceSpec::default()
    };
    DynamicObject {
        types: Some(TypeMeta::resource::<Service>()),
        metadata: ObjectMeta {
            name: Some(kept.name.clone()),
            ..ObjectMeta::default()
        },
        data: json!({"spec": spec}),
    }
}

/// Returns whether its spec has changed. It adds nothing that the API server would leave out,
/// so a Service that has been redirected once does not change again.
fn redirect(service: &mut DynamicObject, spec: &ClusterSpec, kept: &KeptService) -> bool {
    // Its original owner's deletion would take it along.
    service.metadata.owner_references = None;
    let Some(fields) = service.data.get_mut("spec") else {
        return false;
    };
    if kept.is_external_name {
        let target = match kept.component.as_deref() {
            Some("proxy") => names::primary_service(&spec.name),
            _ => spec.client_service().to_owned(),
        };
        return set(fields, "externalName", json!(spec.service_host(&target)));
    }
    let mut selector = Labels::from([(CLUSTER_LABEL.to_owned(), spec.name.clone())]);
    if let Some(component) = &kept.component {
        selector.insert(COMPONENT_LABEL.to_owned(), component.clone());
    }
    let mut has_changed = set(fields, "selector", json!(selector));
    let ports = fields.get_mut("ports").and_then(Value::as_array_mut);
    for port in ports.into_iter().flatten() {
        let number = port["port"].as_u64().and_then(|it| u16::try_from(it).ok());
        if let Some(target) = number.and_then(|number| kept.ports.get(&number)) {
            has_changed |= set(port, "targetPort", json!(target));
        }
    }
    has_changed
}

/// Returns whether the field held something else.
fn set(object: &mut Value, field: &str, value: Value) -> bool {
    let differs = object[field] != value;
    if let Some(fields) = object.as_object_mut() {
        fields.insert(field.to_owned(), value);
    }
    differs
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::parse;

    fn kept() -> KeptService {
        KeptService {
            name: "db".into(),
            is_headless: true,
            component: Some("data".into()),
            ports: [(6379, "redis".into())].into(),
            is_external_name: false,
        }
    }

    fn redirect_twice(service: &mut DynamicObject) -> [bool; 2] {
        [(); 2].map(|()| redirect(service, &ClusterSpec::named("shop"), &kept()))
    }

    #[test]
    fn a_redirected_service_keeps_unknown_fields_and_loses_its_owner() {
        let mut service = parse(json!({
            "apiVersion": "v1", "kind": "Service",
            "metadata": {"name": "db", "resourceVersion": "7", "ownerReferences": [{"name": "db"}]},
            "spec": {"novel": 1, "selector": {"app": "db"}, "ports": [
                {"port": 6379, "targetPort": 6379, "novel": 2}, {"port": 80, "targetPort": 80},
            ]},
        }));
        assert_eq!(redirect_twice(&mut service), [true, false]);
        assert_eq!(
            json!(service),
            json!({
                "apiVersion": "v1", "kind": "Service",
                "metadata": {"name": "db", "resourceVersion": "7"},
                "spec": {"novel": 1, "selector": {CLUSTER_LABEL: "shop", COMPONENT_LABEL: "data"}, "ports": [
                    {"port": 6379, "targetPort": "redis", "novel": 2}, {"port": 80, "targetPort": 80},
                ]},
            })
        );
    }

    #[test]
    fn a_service_with_no_ports_is_redirected_once() {
        let mut service = parse(json!({"spec": {"clusterIP": "None", "selector": {"app": "db"}}}));
        assert_eq!(redirect_twice(&mut service), [true, false]);
        assert_eq!(service.data["spec"].get("ports"), None);
    }

    #[test]
    fn an_external_name_gets_no_selector() {
        let mut service =
            parse(json!({"spec": {"type": "ExternalName", "externalName": "db-0.db"}}));
        let kept = KeptService {
            component: Some("proxy".into()),
            is_external_name: true,
            ..kept()
        };
        let changes = [(); 2].map(|()| redirect(&mut service, &ClusterSpec::named("shop"), &kept));
        assert_eq!(changes, [true, false]);
        assert_eq!(
            service.data["spec"],
            json!({"type": "ExternalName", "externalName": "shop-primary.default.svc.cluster.local"})
        );
    }

    #[test]
    fn a_deleted_service_is_made_again() {
        let mut service = recreated(&kept());
        redirect_twice(&mut service);
        assert_eq!(
            json!(service),
            json!({
                "apiVersion": "v1", "kind": "Service", "metadata": {"name": "db"},
                "spec": {
                    "clusterIP": "None", "selector": {CLUSTER_LABEL: "shop", COMPONENT_LABEL: "data"},
                    "ports": [{"name": "port-6379", "port": 6379, "targetPort": "redis"}],
                },
            })
        );
    }
}
