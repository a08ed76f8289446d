//! From the settings and the environment to a server and a user.

use std::net::IpAddr;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use kube::config::{
    AuthInfo, Cluster, Context, ExecConfig, Kubeconfig, NamedAuthInfo, NamedCluster, NamedContext,
};
use secrecy::ExposeSecret;

use super::settings::{Environment, Exec, split_paths};
use super::{Error, Settings, kubeconfig};

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// Reads files, but runs nothing and calls nobody.
pub fn resolve(settings: &Settings, environment: &Environment) -> Result<kube::Config, Error> {
    let host_is_blank = settings.host.as_deref() == Some("");
    let settings = settings.clone().or_environment(environment)?;
    let (mut cluster, mut user) = if !settings.config_paths.is_empty() {
        kubeconfig::select(&kubeconfig::read_all(&settings.config_paths)?, &settings)?
    } else if settings.host.is_some() {
        Default::default()
    } else if host_is_blank {
        // An output that came back empty must not send us to whichever cluster is at hand.
        return Err(Error::Settings("host is an empty string".into()));
    } else {
        ambient(&settings, environment)?
    };
    override_cluster(&mut cluster, &settings)?;
    override_user(&mut user, &settings)?;
    let named_proxy = cluster.proxy_url.clone();

    let context = Context {
        user: Some(String::new()),
        ..Context::default()
    };
    let only = Kubeconfig {
        current_context: Some(String::new()),
        contexts: vec![NamedContext {
            context: Some(context),
            ..Default::default()
        }],
        clusters: vec![NamedCluster {
            cluster: Some(cluster),
            ..Default::default()
        }],
        auth_infos: vec![NamedAuthInfo {
            auth_info: Some(user),
            ..Default::default()
        }],
        ..Kubeconfig::default()
    };
    let mut config =
        kube::Config::try_from(only).map_err(|error| Error::Settings(error.to_string()))?;
    config.proxy_url = proxy(&config, named_proxy);
    Ok(config)
}

/// As kubectl has it: a proxy that was named is always used, and one from `HTTPS_PROXY` only for an
/// https server on another machine.
fn proxy(config: &kube::Config, named: Option<String>) -> Option<http::Uri> {
    let host = config
        .cluster_url
        .host()
        .unwrap_or_default()
        .trim_matches(['[', ']']);
    let is_local = host == "localhost"
        || host
            .parse()
            .is_ok_and(|address: IpAddr| address.is_loopback());
    let applies = !is_local && config.cluster_url.scheme_str() == Some("https");
    let inherited = config
        .proxy_url
        .as_ref()
        .filter(|_| applies)
        .map(ToString::to_string);
    // kube has parsed it already, so this cannot drop a proxy.
    with_scheme("http", named.or(inherited)?).parse().ok()
}

fn with_scheme(scheme: &str, address: String) -> String {
    match address.trim() {
        address if address.contains("://") => address.to_owned(),
        address => format!("{scheme}://{address}"),
    }
}

fn ambient(settings: &Settings, environment: &Environment) -> Result<(Cluster, AuthInfo), Error> {
    let mut paths = split_paths(environment, "KUBECONFIG");
    // kubectl skips the files that are missing; with none left, the error names the first.
    let exists = |path: &String| kubeconfig::expand_home(path).exists();
    if paths.iter().any(exists) {
        paths.retain(exists);
    }
    if !paths.is_empty() {
        return kubeconfig::select(&kubeconfig::read_all(&paths)?, settings);
    }
    let variable = |name| environment.get(name).filter(|value| !value.is_empty());
    let (Some(host), Some(port), None) = (
        variable("KUBERNETES_SERVICE_HOST"),
        variable("KUBERNETES_SERVICE_PORT"),
        &settings.config_context,
    ) else {
        return Err(Error::Settings(
            "no Kubernetes cluster is configured. Set config_path (such as \"~/.kube/config\") or host \
             in the provider block, or the variable KUBECONFIG"
                .into(),
        ));
    };
    let host = if host.contains(':') {
        format!("[{host}]")
    } else {
        host.clone()
    };
    let file = |name| Some(Path::new(SERVICE_ACCOUNT).join(name).display().to_string());
    Ok((
        Cluster {
            server: Some(format!("https://{host}:{port}")),
            certificate_authority: file("ca.crt"),
            ..Cluster::default()
        },
        AuthInfo {
            token_file: file("token"),
            ..AuthInfo::default()
        },
    ))
}

fn override_cluster(cluster: &mut Cluster, settings: &Settings) -> Result<(), Error> {
    let or_present = |given: &Option<String>, present: &mut Option<String>| {
        given
            .clone()
            .or(present.take())
            .filter(|text| !text.is_empty())
    };
    cluster.server =
        or_present(&settings.host, &mut cluster.server).map(|host| with_scheme("https", host));
    cluster.proxy_url =
        or_present(&settings.proxy_url, &mut cluster.proxy_url).map(|url| with_scheme("http", url));
    cluster.tls_server_name = or_present(&settings.tls_server_name, &mut cluster.tls_server_name);
    cluster.certificate_authority_data = match &settings.cluster_ca_certificate {
        Some(certificates) => {
            cluster.insecure_skip_tls_verify = None;
            Some(pem("cluster_ca_certificate", certificates)?)
        }
        None => unwrapped(
            "certificate-authority-data",
            cluster.certificate_authority_data.as_deref(),
        )?,
    };

    cluster.insecure_skip_tls_verify = settings.insecure.or(cluster.insecure_skip_tls_verify);
    Ok(())
}

/// Credentials among the arguments replace all of the kubeconfig's, so that it is plain who we are.
fn override_user(user: &mut AuthInfo, settings: &Settings) -> Result<(), Error> {
    for (pair, first, second) in [
        (
            "client_certificate and client_key",
            settings.client_certificate.is_some(),
            settings.client_key.is_some(),
        ),
        (
            "username and password",
            settings.username.is_some(),
            settings.password.is_some(),
        ),
    ] {
        if first != second {
            return Err(Error::Settings(format!("set both {pair}, or neither")));
        }
    }
    if settings.token.is_none()
        && settings.exec.is_none()
        && settings.client_key.is_none()
        && settings.username.is_none()
    {
        user.token.take_if(|token| token.expose_secret().is_empty());
        user.client_certificate_data = unwrapped(
            "client-certificate-data",
            user.client_certificate_data.as_deref(),
        )?;
        let key = user.client_key_data.as_ref().map(|key| key.expose_secret());
        user.client_key_data = unwrapped("client-key-data", key)?.map(Into::into);
        return Ok(());
    }
    let key = settings
        .client_key
        .as_ref()
        .map(|key| pem("client_key", key.expose_secret()));
    let certificate = settings
        .client_certificate
        .as_ref()
        .map(|text| pem("client_certificate", text));
    *user = AuthInfo {
        username: settings.username.clone(),
        password: settings.password.clone(),
        token: settings
            .token
            .as_ref()
            .map(|token| token.expose_secret().trim().into()),
        client_certificate_data: certificate.transpose()?,
        client_key_data: key.transpose()?.map(Into::into),
        exec: settings.exec.as_ref().map(exec_config),
        client_certificate: None,
        client_key: None,
        token_file: None,
        auth_provider: None,
        ..std::mem::take(user)
    };
    Ok(())
}

fn exec_config(exec: &Exec) -> ExecConfig {
    let variable = |(name, value): (&String, &String)| {
        [
            ("name".into(), name.clone()),
            ("value".into(), value.clone()),
        ]
        .into()
    };
    ExecConfig {
        api_version: Some(exec.api_version.clone()),
        command: Some(exec.command.clone()),
        args: Some(exec.args.clone()),
        env: Some(exec.env.iter().map(variable).collect()),
        ..ExecConfig::default()
    }
}

/// Base64 as the `base64` command wraps it, on one line.
fn unwrapped(field: &str, data: Option<&str>) -> Result<Option<String>, Error> {
    let data: String = data.unwrap_or_default().split_whitespace().collect();
    if STANDARD.decode(&data).is_err() {
        return Err(Error::Settings(format!(
            "the kubeconfig's {field} is not base64; it must hold a PEM file in that encoding"
        )));
    }
    Ok(Some(data).filter(|data| !data.is_empty()))
}

/// PEM text in the base64 form of a kubeconfig.
pub fn pem(argument: &str, text: &str) -> Result<String, Error> {
    if !text.contains("-----BEGIN ") {
        return Err(Error::Settings(format!(
            "{argument} is not PEM text. Wrap a base64 value in base64decode(), and a path in file()"
        )));
    }
    Ok(STANDARD.encode(text.trim_start_matches('\u{feff}')))
}
