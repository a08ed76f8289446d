//! A container's environment, and `$(NAME)` references to it.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use anyhow::Result;
use k8s_openapi::api::core::v1::{Container, EnvVarSource};

use super::sources::{Reader, Source};
use super::worker::Worker;
use crate::control_plane;

pub(super) type Variables = BTreeMap<String, String>;

pub(super) async fn resolve(worker: &Worker, container: &Container) -> Result<Variables> {
    let mut reader = Reader::new(worker);
    let mut variables = service_links(worker);
    for from in container.env_from.iter().flatten() {
        let data = match (&from.secret_ref, &from.config_map_ref) {
            (Some(secret), _) => {
                reader
                    .data(Source::Secret, &secret.name, secret.optional)
                    .await?
            }
            (_, Some(map)) => {
                reader
                    .data(Source::ConfigMap, &map.name, map.optional)
                    .await?
            }
            _ => continue,
        };
        let prefix = from.prefix.as_deref().unwrap_or_default();
        variables.extend(
            data.into_iter()
                .map(|(key, value)| (format!("{prefix}{key}"), text(value))),
        );
    }
    for variable in container.env.iter().flatten() {
        let value = match &variable.value_from {
            Some(from) => value_from(&mut reader, from).await?,
            None => Some(expand(
                variable.value.as_deref().unwrap_or_default(),
                &variables,
            )),
        };
        variables.extend(value.map(|value| (variable.name.clone(), value)));
    }
    Ok(variables)
}

async fn value_from(reader: &mut Reader<'_>, from: &EnvVarSource) -> Result<Option<String>> {
    let value = match (
        &from.field_ref,
        &from.secret_key_ref,
        &from.config_map_key_ref,
    ) {
        (Some(field), _, _) => return reader.field(&field.field_path).map(Some),
        (_, Some(key), _) => {
            reader
                .key(Source::Secret, &key.name, &key.key, key.optional)
                .await?
        }
        (_, _, Some(key)) => {
            reader
                .key(Source::ConfigMap, &key.name, &key.key, key.optional)
                .await?
        }
        _ => None,
    };
    Ok(value.map(text))
}

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Included because they surprise programs: a Service named `redis` sets `REDIS_PORT` to a URL.
fn service_links(worker: &Worker) -> Variables {
    let enabled = worker.spec().enable_service_links != Some(false);
    let mut variables = Variables::new();
    let mut link = |name: &str, socket: SocketAddr| {
        let prefix = name.to_uppercase().replace('-', "_");
        variables.insert(format!("{prefix}_SERVICE_HOST"), socket.ip().to_string());
        variables.insert(format!("{prefix}_SERVICE_PORT"), socket.port().to_string());
        variables.insert(format!("{prefix}_PORT"), format!("tcp://{socket}"));
    };
    for ((namespace, name), service) in worker.agent.services.borrow().iter() {
        let Some(spec) = service
            .spec
            .as_ref()
            .filter(|_| enabled && *namespace == worker.namespace)
        else {
            continue;
        };
        let address = spec
            .cluster_ip
            .as_ref()
            .and_then(|address| address.parse().ok());
        if let (Some(address), Some(port)) = (address, spec.ports.iter().flatten().next()) {
            link(name, SocketAddr::new(address, port.port as u16));
        }
    }
    // Nothing routes its ClusterIP, so pods get the API server's own address.
    let gateway = worker.agent.network.subnet.gateway();
    link("kubernetes", SocketAddr::new(gateway, control_plane::PORT));
    variables
}

/// Replaces `$(NAME)` where NAME is known, and `$$` by `$`. All else stays as it is.
pub(super) fn expand(input: &str, variables: &Variables) -> String {
    let mut output = String::new();
    let mut rest = input;
    while let Some((before, after)) = rest.split_once('$') {
        output += before;
        if let Some((name, tail)) = after
            .strip_prefix('(')
            .and_then(|inner| inner.split_once(')'))
        {
            output += variables.get(name).unwrap_or(&format!("$({name})"));
            rest = tail;
        } else {
            output.push('$');
            rest = after.strip_prefix('$').unwrap_or(after);
        }
    }
    output + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_references_are_expanded() {
        let variables = Variables::from([("A".into(), "$(A)!".into())]);
        for (input, output) in [
            ("x$(A)y$(A)", "x$(A)!y$(A)!"),
            ("$(date +%s) $A ${A}", "$(date +%s) $A ${A}"),
            ("$$(A) $$$(A) $$", "$(A) $$(A)! $"),
            ("$(A $", "$(A $"),
        ] {
            assert_eq!(expand(input, &variables), output);
        }
    }
}
