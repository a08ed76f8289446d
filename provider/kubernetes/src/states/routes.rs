//! What the status of a Service or a TLSRoute says of the way from outside.

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::api::DynamicObject;
use rediskube_model::cluster::ExternalType;
use rediskube_model::observed::Route;
use serde_json::Value;

use crate::object::{created, is_deleting, name_of};

/// `port` is the Service's own, whose node port is wanted.
pub(crate) fn of(kind: ExternalType, object: &DynamicObject, port: u16, now: Timestamp) -> Route {
    let seconds_since = |time: Option<Timestamp>| {
        time.map_or(0, |it| {
            u64::try_from(now.as_second() - it.as_second()).unwrap_or(0)
        })
    };
    let writes = object.managed_fields().iter();
    let of_status = writes.filter(|it| it.subresource.as_deref() == Some("status"));
    let changed = of_status.filter_map(|it| Some(it.time.as_ref()?.0)).max();
    let (name, status) = (name_of(object), &object.data["status"]);
    let mut route = Route {
        age_seconds: seconds_since(created(object)),
        steady_seconds: seconds_since(changed.or(created(object))),
        ..Route::default()
    };
    match kind {
        ExternalType::LoadBalancer => {
            let first = &status["loadBalancer"]["ingress"][0];
            let address = first["hostname"].as_str().or(first["ip"].as_str());
            route.address = address.map(str::to_owned);
            route.trouble = address.is_none().then(|| {
                format!("Service {name} has no load balancer. `kubectl describe service {name}` may say why")
            });
        }
        ExternalType::NodePort => {
            let own = items(&object.data["spec"]["ports"]).find(|it| it["port"] == port);
            route.node_port = own.and_then(|it| it["nodePort"].as_u64()?.try_into().ok());
        }
        ExternalType::TlsRoute => {
            let is_current = |it: &&Value| {
                let seen = it["observedGeneration"].as_i64();
                seen.is_none() || seen >= object.metadata.generation
            };
            let conditions = items(&status["parents"]).flat_map(|it| items(&it["conditions"]));
            let conditions = Vec::from_iter(conditions.filter(is_current));
            let find = |kind: &str, status: &str| {
                (conditions.iter()).find(|it| it["type"] == kind && it["status"] == status)
            };
            let refusal = match find("Accepted", "True") {
                Some(_) => find("ResolvedRefs", "False"),
                None => find("Accepted", "False"),
            };
            route.is_refused = refusal.is_some();
            route.trouble = match (refusal, find("Accepted", "True")) {
                (Some(refusal), _) => {
                    let words = ["reason", "message"].map(|it| refusal[it].as_str().unwrap_or(""));
                    Some(format!(
                        "the gateway refuses TLSRoute {name}: {}",
                        words.join(" ").trim()
                    ))
                }
                (None, None) => Some(format!(
                    "no gateway has accepted TLSRoute {name}. Check external.gateway, and that its controller runs"
                )),
                (None, Some(_)) => None,
            };
        }
    }
    if is_deleting(object) {
        route.trouble = Some(format!(
            "{name} is being deleted, and is made again once it has gone"
        ));
    }
    route
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn route(kind: ExternalType, status: &Value) -> Route {
        let object = json!({
            "metadata": {
                "name": "a",
                "generation": 2,
                "creationTimestamp": "2026-01-01T00:00:00Z",
                "managedFields": [{"subresource": "status", "time": "2026-01-01T00:01:30Z"}],
            },
            "spec": {"ports": [{"port": 6379, "nodePort": 30001}, {"port": 6380, "nodePort": 30002}]},
            "status": status,
        });
        let now = "2026-01-01T00:02:00Z".parse().unwrap();
        of(kind, &serde_json::from_value(object).unwrap(), 6380, now)
    }

    #[test]
    fn a_service_tells_its_address_or_port_and_since_when() {
        let status = json!({"loadBalancer": {"ingress": [{"hostname": "lb.example.com"}]}});
        let ready = route(ExternalType::LoadBalancer, &status);
        assert_eq!(ready.address.as_deref(), Some("lb.example.com"));
        assert_eq!(
            (ready.trouble, ready.age_seconds, ready.steady_seconds),
            (None, 120, 30)
        );
        assert!(
            route(ExternalType::LoadBalancer, &json!({}))
                .trouble
                .is_some()
        );
        assert_eq!(
            route(ExternalType::NodePort, &json!({})).node_port,
            Some(30002)
        );
    }

    #[test]
    fn a_tls_route_is_ready_only_on_a_current_yes() {
        for (accepted, resolved, generation, is_ready, is_refused) in [
            ("True", "True", 2, true, false),
            ("True", "True", 1, false, false),
            ("Unknown", "True", 2, false, false),
            ("False", "True", 2, false, true),
            ("True", "False", 2, false, true),
        ] {
            let conditions = [("Accepted", accepted), ("ResolvedRefs", resolved)].map(
                |(kind, status)| json!({"type": kind, "status": status, "observedGeneration": generation}),
            );
            let status = json!({"parents": [{"conditions": conditions}]});
            let route = route(ExternalType::TlsRoute, &status);
            assert_eq!(
                (route.trouble.is_none(), route.is_refused),
                (is_ready, is_refused),
                "{status}"
            );
        }
    }
}
