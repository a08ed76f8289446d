//! Operators that keep the administrator's login in their own Deployment, and not in the pods.

use std::collections::BTreeSet;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Pod, PodSpec};
use rediskube_kubernetes::api::{Api, unless_forbidden};
use rediskube_kubernetes::connection::Error;
use rediskube_kubernetes::object::name_of;
use rediskube_model::digest::sha256_hex;

use crate::sources::Sources;

const LOGIN: &str = "REDISCLI_AUTH";

pub struct Operator {
    pub namespace: String,
    pub name: String,
    pub passwords: Vec<String>,
}

fn pod_spec(deployment: &Deployment) -> Option<&PodSpec> {
    deployment.spec.as_ref()?.template.spec.as_ref()
}

fn holds_login(deployment: &Deployment) -> bool {
    let containers = pod_spec(deployment)
        .into_iter()
        .flat_map(|it| &it.containers);
    let mut variables = containers.flat_map(|container| container.env.iter().flatten());
    name_of(deployment).contains("operator") && variables.any(|variable| variable.name == LOGIN)
}

/// `None` where we may not list Deployments.
async fn login_holders(api: &Api) -> Result<Option<Vec<Deployment>>, Error> {
    let pick = |deployment| Some(deployment).filter(holds_login);
    unless_forbidden(api.of::<Deployment>().scan(pick).await)
}

pub async fn operators(api: &Api) -> Result<Vec<Operator>, Error> {
    let deployments = match login_holders(&api.widest()).await? {
        Some(everywhere) => everywhere,
        None => login_holders(api).await?.unwrap_or_default(),
    };
    let mut operators = Vec::new();
    for deployment in &deployments {
        let Some(spec) = pod_spec(deployment) else {
            continue;
        };
        let namespace = deployment.metadata.namespace.as_deref().unwrap_or_default();
        let sources = Sources::of(&api.in_namespace(Some(namespace)), &[spec]).await?;
        let variables = (spec.containers.iter()).flat_map(|container| sources.variables(container));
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
    pub fn operators_of(&self, pods: &[&Pod]) -> Vec<&Operator> {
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
