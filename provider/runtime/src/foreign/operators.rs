//! Operators that keep the administrator's login in their own Deployment, and not in the pods.

use std::collections::BTreeSet;

use rediskube_model::digest::sha256_hex;
use serde_json::Value;

use super::pods::containers;
use super::sources::Sources;
use crate::api::{Api, Kind, items, name_of, text, unless_forbidden};
use crate::connection::Error;

pub struct Operator {
    pub namespace: String,
    pub name: String,
    pub passwords: Vec<String>,
}

pub async fn operators(api: &Api) -> Result<Vec<Operator>, Error> {
    const LOGIN: &str = "REDISCLI_AUTH";
    let holds_login = |deployment: Value| {
        let mut variables = containers(&deployment["spec"]["template"])
            .iter()
            .flat_map(|container| items(&container["env"]));
        (name_of(&deployment).contains("operator")
            && variables.any(|variable| variable["name"] == LOGIN))
        .then(|| deployment.clone())
    };
    let deployments = match unless_forbidden(
        api.in_namespace(None)
            .scan(Kind::DEPLOYMENT, holds_login)
            .await,
    )? {
        Some(everywhere) => everywhere,
        None => {
            unless_forbidden(api.scan(Kind::DEPLOYMENT, holds_login).await)?.unwrap_or_default()
        }
    };
    let mut operators = Vec::new();
    for deployment in &deployments {
        let (namespace, template) = (
            text(&deployment["metadata"]["namespace"]),
            &deployment["spec"]["template"],
        );
        let sources = Sources::of(&api.in_namespace(Some(namespace)), &[template]).await?;
        let variables = containers(template)
            .iter()
            .flat_map(|container| sources.variables(container));
        operators.push(Operator {
            namespace: namespace.to_owned(),
            name: name_of(deployment).to_owned(),
            passwords: variables
                .filter(|variable| variable.name == LOGIN)
                .map(|variable| variable.value)
                .collect(),
        });
    }
    Ok(operators)
}

impl Sources {
    /// The operators whose password opens one of these pods.
    pub fn operators_of(&self, pods: &[&Value]) -> Vec<&Operator> {
        let users = pods
            .iter()
            .filter_map(|pod| self.acl_file(pod))
            .flat_map(|(_, users)| users.into_values());
        let hashes: BTreeSet<String> = users.flat_map(|user| user.password_hashes).collect();
        let opens = |operator: &&Operator| {
            operator
                .passwords
                .iter()
                .any(|password| hashes.contains(&sha256_hex(password)))
        };
        self.operators.iter().filter(opens).collect()
    }
}
