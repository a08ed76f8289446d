//! The provider block, and the environment variables behind it.

use std::collections::BTreeMap;

use rediskube_model::names::check_dns_label;
use rediskube_model::problem::{Problem, Problems};
use schemars::JsonSchema;
use secrecy::SecretString;
use serde::{Deserialize, Deserializer};

use super::Error;

/// The process's environment variables, as data.
pub type Environment = BTreeMap<String, String>;

/// Runs Redis and Valkey on Kubernetes. It connects with the arguments and `KUBE_*` variables of
/// the hashicorp/kubernetes provider. With no `host` and no kubeconfig path it reads `KUBECONFIG`,
/// and failing that uses the service account of the pod that it runs in.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The API server's address; `https://` may be left out. Variable: `KUBE_HOST`.
    pub host: Option<String>,
    /// The user for HTTP basic authentication. Variable: `KUBE_USER`.
    pub username: Option<String>,
    /// The password for HTTP basic authentication. Variable: `KUBE_PASSWORD`.
    #[serde(deserialize_with = "secret")]
    #[schemars(with = "Option<String>", extend("x-sensitive" = true))]
    pub password: Option<SecretString>,
    /// A bearer token. Variable: `KUBE_TOKEN`.
    #[serde(deserialize_with = "secret")]
    #[schemars(with = "Option<String>", extend("x-sensitive" = true))]
    pub token: Option<SecretString>,
    /// Accepts any server certificate. Variable: `KUBE_INSECURE`.
    pub insecure: Option<bool>,
    /// The name to expect in the server's certificate. Variable: `KUBE_TLS_SERVER_NAME`.
    pub tls_server_name: Option<String>,
    /// A client certificate, as PEM. Variable: `KUBE_CLIENT_CERT_DATA`.
    pub client_certificate: Option<String>,
    /// The client certificate's key, as PEM. Variable: `KUBE_CLIENT_KEY_DATA`.
    #[serde(deserialize_with = "secret")]
    #[schemars(with = "Option<String>", extend("x-sensitive" = true))]
    pub client_key: Option<SecretString>,
    /// The certificates that the server's must chain to, as PEM. Variable: `KUBE_CLUSTER_CA_CERT_DATA`.
    pub cluster_ca_certificate: Option<String>,
    /// A kubeconfig file; `~` is the home folder. Variable: `KUBE_CONFIG_PATH`.
    pub config_path: Option<String>,
    /// Kubeconfig files to merge; the first to define a name wins. Variable: `KUBE_CONFIG_PATHS`.
    pub config_paths: Vec<String>,
    /// The kubeconfig context, in place of the current one. Variable: `KUBE_CTX`.
    pub config_context: Option<String>,
    /// The kubeconfig user, in place of the context's. Variable: `KUBE_CTX_AUTH_INFO`.
    pub config_context_auth_info: Option<String>,
    /// The kubeconfig cluster, in place of the context's. Variable: `KUBE_CTX_CLUSTER`.
    pub config_context_cluster: Option<String>,
    /// An `http`, `https` or `socks5` proxy. Variables: `KUBE_PROXY_URL`, then `HTTPS_PROXY`.
    pub proxy_url: Option<String>,
    /// A program that prints credentials. It runs again when they expire or are refused.
    #[schemars(extend("x-block" = true))]
    pub exec: Option<Exec>,
    /// The existing namespace in which pools, taints and spreads are recorded. Unset is `default`.
    pub catalog_namespace: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Exec {
    /// The version of `ExecCredential` to ask for, such as `client.authentication.k8s.io/v1`.
    pub api_version: String,
    /// The program.
    pub command: String,
    /// Its arguments.
    #[serde(default)]
    pub args: Vec<String>,
    /// Further environment variables for it.
    #[serde(default)]
    #[schemars(extend("x-sensitive" = true))]
    pub env: BTreeMap<String, String>,
}

fn secret<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<SecretString>, D::Error> {
    let text = Option::<String>::deserialize(deserializer)?;
    Ok(text.filter(|text| !text.is_empty()).map(Into::into))
}

impl Settings {
    pub fn validate(&self) -> Vec<Problem> {
        let mut problems = Problems::default();
        if self
            .config_path
            .as_ref()
            .is_some_and(|path| !path.is_empty())
            && !self.config_paths.is_empty()
        {
            problems.add(
                &["config_paths"],
                "set config_path or config_paths, not both",
            );
        }
        if let Some(namespace) = &self.catalog_namespace {
            problems.check(&["catalog_namespace"], check_dns_label(namespace, 63));
        }
        problems.into_vec()
    }

    /// Fills what is unset from the `KUBE_*` variables. An empty string is unset.
    pub(super) fn or_environment(mut self, environment: &Environment) -> Result<Self, Error> {
        let variable = |name: &str| {
            environment
                .get(name)
                .filter(|value| !value.is_empty())
                .cloned()
        };
        for (argument, name) in [
            (&mut self.host, "KUBE_HOST"),
            (&mut self.username, "KUBE_USER"),
            (&mut self.tls_server_name, "KUBE_TLS_SERVER_NAME"),
            (&mut self.client_certificate, "KUBE_CLIENT_CERT_DATA"),
            (
                &mut self.cluster_ca_certificate,
                "KUBE_CLUSTER_CA_CERT_DATA",
            ),
            (&mut self.config_context, "KUBE_CTX"),
            (&mut self.config_context_auth_info, "KUBE_CTX_AUTH_INFO"),
            (&mut self.config_context_cluster, "KUBE_CTX_CLUSTER"),
            (&mut self.proxy_url, "KUBE_PROXY_URL"),
        ] {
            *argument = argument
                .take()
                .filter(|value| !value.is_empty())
                .or_else(|| variable(name));
        }
        for (argument, name) in [
            (&mut self.password, "KUBE_PASSWORD"),
            (&mut self.token, "KUBE_TOKEN"),
            (&mut self.client_key, "KUBE_CLIENT_KEY_DATA"),
        ] {
            *argument = argument.take().or_else(|| variable(name).map(Into::into));
        }
        if let (None, Some(word)) = (self.insecure, variable("KUBE_INSECURE")) {
            self.insecure = Some(match word.to_lowercase().as_str() {
                "1" | "t" | "true" => true,
                "0" | "f" | "false" => false,
                _ => {
                    return Err(Error::Settings(format!(
                        "KUBE_INSECURE must be true or false, not {word:?}"
                    )));
                }
            });
        }
        self.config_paths.extend(self.config_path.take());
        self.config_paths.retain(|path| !path.is_empty());
        if self.config_paths.is_empty() {
            self.config_paths = match variable("KUBE_CONFIG_PATH") {
                Some(path) => vec![path],
                None => split_paths(environment, "KUBE_CONFIG_PATHS"),
            };
        }
        Ok(self)
    }
}

pub(super) fn split_paths(environment: &Environment, name: &str) -> Vec<String> {
    let paths = environment
        .get(name)
        .into_iter()
        .flat_map(std::env::split_paths);
    paths
        .map(|path| path.to_string_lossy().into_owned())
        .filter(|path| !path.is_empty())
        .collect()
}
