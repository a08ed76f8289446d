//! The controller's roles, and where each is bound.

use k8s_openapi::api::rbac::v1::PolicyRule;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Account, NAME};
use crate::controller::settings::Settings;

const GROUP: &str = "rbac.authorization.k8s.io";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Roles {
    clusters: Vec<PolicyRule>,
    everywhere: Vec<PolicyRule>,
    leader: Vec<PolicyRule>,
    catalog_reader: Vec<PolicyRule>,
    catalog: Vec<PolicyRule>,
    catalog_writer: Vec<PolicyRule>,
    catalog_events: Vec<PolicyRule>,
}

pub fn objects(settings: &Settings, account: &Account) -> Vec<Value> {
    let roles: Roles = serde_saphyr::from_str(include_str!("roles.yaml")).expect("valid roles");
    let catalog = Some(settings.catalog_namespace.as_str());
    let granted = [
        ("clusters", roles.clusters, settings.watched()),
        ("everywhere", roles.everywhere, vec![None]),
        ("leader", roles.leader, vec![Some(&*account.namespace)]),
        ("catalog-reader", roles.catalog_reader, vec![catalog]),
    ];
    let of_catalog = [
        ("catalog", roles.catalog, vec![None]),
        ("catalog-writer", roles.catalog_writer, vec![catalog]),
        (
            "catalog-events",
            roles.catalog_events,
            vec![Some("default")],
        ),
    ];
    let of_catalog = of_catalog.into_iter().filter(|_| !settings.no_catalog);
    let granted = granted.into_iter().chain(of_catalog);
    let objects = granted.flat_map(|(name, rules, places)| {
        let name = format!("{NAME}-{name}");
        let bindings = Vec::from_iter(places.into_iter().map(|it| binding(&name, it, account)));
        [role(&name, &rules)].into_iter().chain(bindings)
    });
    objects.collect()
}

fn role(name: &str, rules: &[PolicyRule]) -> Value {
    json!({
        "apiVersion": format!("{GROUP}/v1"),
        "kind": "ClusterRole",
        "metadata": { "name": name },
        "rules": rules,
    })
}

fn binding(role: &str, namespace: Option<&str>, account: &Account) -> Value {
    let (kind, metadata) = match namespace {
        Some(namespace) => (
            "RoleBinding",
            json!({ "name": role, "namespace": namespace }),
        ),
        None => ("ClusterRoleBinding", json!({ "name": role })),
    };
    json!({
        "apiVersion": format!("{GROUP}/v1"),
        "kind": kind,
        "metadata": metadata,
        "roleRef": { "apiGroup": GROUP, "kind": "ClusterRole", "name": role },
        "subjects": [{ "kind": "ServiceAccount", "name": account.name, "namespace": account.namespace }],
    })
}
