//! As much of the Gateway API's kinds as Traefik needs. They validate little.

use serde_json::{Value, json};

use crate::{Testbed, wait_until};

pub(super) const GROUP: &str = "gateway.networking.k8s.io";

struct Kind {
    name: &'static str,
    plural: &'static str,
    scope: &'static str,
    versions: &'static [&'static str],
    spec: Value,
}

impl Kind {
    fn new(name: &'static str, plural: &'static str) -> Self {
        Self {
            name,
            plural,
            scope: "Namespaced",
            versions: &["v1"],
            spec: open(json!({})),
        }
    }

    fn definition(&self) -> Value {
        let schema = open(json!({"spec": self.spec, "status": open(json!({}))}));
        let version = |name: &&str| {
            json!({
                "name": name,
                "served": true,
                "storage": *name == "v1",
                "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": schema},
            })
        };
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {
                "name": format!("{}.{GROUP}", self.plural),
                // The API server demands this of every group under k8s.io.
                "annotations": {"api-approved.kubernetes.io": "unapproved, only for tests"},
            },
            "spec": {
                "group": GROUP,
                "scope": self.scope,
                "names": {"kind": self.name, "plural": self.plural},
                "versions": self.versions.iter().map(version).collect::<Vec<_>>(),
            },
        })
    }
}

/// Traefik serves nothing until it can list every one of these.
fn kinds() -> [Kind; 7] {
    [
        Kind {
            scope: "Cluster",
            ..Kind::new("GatewayClass", "gatewayclasses")
        },
        Kind {
            spec: gateway_spec(),
            ..Kind::new("Gateway", "gateways")
        },
        Kind {
            spec: tls_route_spec(),
            ..Kind::new("TLSRoute", "tlsroutes")
        },
        Kind {
            versions: &["v1", "v1beta1"],
            ..Kind::new("ReferenceGrant", "referencegrants")
        },
        Kind::new("HTTPRoute", "httproutes"),
        Kind::new("GRPCRoute", "grpcroutes"),
        Kind::new("BackendTLSPolicy", "backendtlspolicies"),
    ]
}

fn gateway_spec() -> Value {
    let namespaces = or_empty(open(json!({"from": text_or("Same")})));
    let listener = open(json!({
        "allowedRoutes": or_empty(open(json!({"namespaces": namespaces}))),
        "tls": open(json!({"mode": text_or("Terminate")})),
    }));
    open(json!({"listeners": list_of(listener)}))
}

/// With the real kind's defaults, so that a route is read back with more than was written.
fn tls_route_spec() -> Value {
    let parent = open(json!({"group": text_or(GROUP), "kind": text_or("Gateway")}));
    let backend = open(json!({
        "group": text_or(""),
        "kind": text_or("Service"),
        "weight": {"type": "integer", "default": 1},
    }));
    let mut spec = open(json!({
        "hostnames": list_of(json!({"type": "string"})),
        "parentRefs": list_of(parent),
        "rules": list_of(open(json!({"backendRefs": list_of(backend)}))),
    }));
    spec["required"] = json!(["hostnames", "rules"]);
    spec
}

fn open(properties: Value) -> Value {
    json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": properties})
}

fn or_empty(mut object: Value) -> Value {
    object["default"] = json!({});
    object
}

fn list_of(items: Value) -> Value {
    json!({"type": "array", "items": items})
}

fn text_or(default: &str) -> Value {
    json!({"type": "string", "default": default})
}

impl Testbed {
    /// Defines `TLSRoute` and the other kinds of the Gateway API, with no Gateway and no controller.
    #[track_caller]
    pub fn define_gateway_kinds(&self) {
        let kinds = kinds();
        let items: Vec<_> = kinds.iter().map(Kind::definition).collect();
        self.apply(&json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string());
        for Kind { name, plural, .. } in kinds {
            wait_until(&format!("{name} to be served"), || {
                self.read(&format!("/apis/{GROUP}/v1/{plural}")).is_some()
            });
        }
    }
}
