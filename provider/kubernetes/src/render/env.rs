//! The environment variables of containers.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{EnvVar, EnvVarSource, ObjectFieldSelector, SecretKeySelector};
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::names;
use rediskube_model::secrets::keys;

/// Kubernetes would expand `$(NAME)`.
pub(super) fn literal(text: &str) -> String {
    text.replace('$', "$$")
}

pub(super) fn variable(name: &str, value: impl AsRef<str>) -> EnvVar {
    EnvVar {
        name: name.into(),
        value: Some(literal(value.as_ref())).filter(|value| !value.is_empty()),
        value_from: None,
    }
}

pub(super) fn variables(env: &BTreeMap<String, String>) -> impl Iterator<Item = EnvVar> {
    env.iter().map(|(name, value)| variable(name, value))
}

pub(crate) const PLAINTEXT_PORT_VARIABLE: &str = "REDISKUBE_PLAINTEXT_PORT";
pub(crate) const TLS_PORT_VARIABLE: &str = "REDISKUBE_TLS_PORT";

/// None for a pod that listens on 6379 alone.
pub(super) fn port_variables(spec: &ClusterSpec) -> Vec<EnvVar> {
    let unusual = (spec.listeners().into_iter()).filter(|_| !spec.has_usual_ports());
    let variables = unusual.map(|it| match it.is_tls {
        true => variable(TLS_PORT_VARIABLE, it.port.to_string()),
        false => variable(PLAINTEXT_PORT_VARIABLE, it.port.to_string()),
    });
    variables.collect()
}

pub(super) fn own_address() -> EnvVar {
    let source = EnvVarSource {
        field_ref: Some(ObjectFieldSelector {
            api_version: Some("v1".into()),
            field_path: "status.podIP".into(),
        }),
        ..EnvVarSource::default()
    };
    variable_from("POD_IP", source)
}

/// The password of the user that may only look.
pub(super) fn onlooker_password(spec: &ClusterSpec, name: &str) -> EnvVar {
    let source = EnvVarSource {
        secret_key_ref: Some(SecretKeySelector {
            name: names::internal_secret(&spec.name),
            key: keys::EXPORTER_PASSWORD.into(),
            optional: None,
        }),
        ..EnvVarSource::default()
    };
    variable_from(name, source)
}

fn variable_from(name: &str, source: EnvVarSource) -> EnvVar {
    EnvVar {
        name: name.into(),
        value: None,
        value_from: Some(source),
    }
}
