//! Credentials that expire: those of an `exec` program and of a token file.
//!
//! kube can run the program too, but does so three times for each client, with no deadline, and
//! quotes its output in errors.

use std::process::Stdio;
use std::time::Duration;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::config::{AuthInfo, ExecConfig};
use serde::Deserialize;
use serde_json::json;

use super::Error;
use super::resolve::pem;

/// Long enough for a login in the browser.
const EXEC_DEADLINE: Duration = Duration::from_secs(120);
/// The kubelet rotates a service account's token file.
const TOKEN_FILE_LIFE: SignedDuration = SignedDuration::from_secs(60);
const MAX_STDERR: usize = 2000;

/// Replaces a program or token file by what it gives, and says when to ask again.
pub async fn fetch(user: &mut AuthInfo) -> Result<Option<Timestamp>, Error> {
    let (file, exec) = (user.token_file.take(), user.exec.take());
    if user.token.is_some() {
        return Ok(None);
    }
    if let Some(path) = file {
        let token = tokio::fs::read_to_string(&path).await;
        let token = token.map_err(|error| {
            Error::Settings(format!("cannot read the token file {path}: {error}"))
        })?;
        user.token = Some(token.trim_start_matches('\u{feff}').trim().into());
        return Ok(Some(Timestamp::now() + TOKEN_FILE_LIFE));
    }
    let Some(exec) = exec else { return Ok(None) };
    let command = exec.command.as_deref().unwrap_or_default();
    let status = (run(command, &exec).await)
        .map_err(|cause| Error::Settings(format!("the credential program {command:?} {cause}")))?;
    user.token = status.token.map(|token| token.trim().into());
    if let (Some(certificate), Some(key)) = (status.client_certificate_data, status.client_key_data)
    {
        user.client_certificate_data =
            Some(pem("the credential program's certificate", &certificate)?);
        user.client_key_data = Some(pem("the credential program's key", &key)?.into());
    }
    Ok(status.expiration_timestamp.map(|time| time.0))
}

#[derive(Deserialize)]
struct ExecCredential {
    status: Status,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<k8s_openapi::apimachinery::pkg::apis::meta::v1::Time>,
}

async fn run(command: &str, exec: &ExecConfig) -> Result<Status, String> {
    let mut request = json!({"apiVersion": exec.api_version, "kind": "ExecCredential", "spec": {"interactive": false}});
    if let Some(cluster) = &exec.cluster {
        request["spec"]["cluster"] = json!(cluster);
    }
    let variables = exec.env.iter().flatten();
    tracing::debug!("running the credential program {command:?}");
    let running = tokio::process::Command::new(command)
        .args(exec.args.iter().flatten())
        .envs(variables.filter_map(|entry| entry.get("name").zip(entry.get("value"))))
        .env("KUBERNETES_EXEC_INFO", request.to_string())
        .stdin(Stdio::null())
        .kill_on_drop(true)
        .output();
    let output = tokio::time::timeout(EXEC_DEADLINE, running)
        .await
        .map_err(|_| format!("did not finish in {EXEC_DEADLINE:?}"))?
        .map_err(|error| {
            format!(
                "did not start: {error}. {}",
                exec.install_hint.as_deref().unwrap_or("Is it on PATH?")
            )
        })?;
    if !output.status.success() {
        let complaint: String = String::from_utf8_lossy(&output.stderr)
            .trim()
            .chars()
            .take(MAX_STDERR)
            .collect();
        return Err(format!("failed ({}): {complaint}", output.status));
    }
    // What it printed may be a secret in the wrong form, so it is never quoted.
    let printed = serde_json::from_slice::<ExecCredential>(&output.stdout)
        .ok()
        .or_else(|| serde_saphyr::from_slice(&output.stdout).ok());
    (printed.map(|credential| credential.status))
        .filter(|status| status.token.is_some() || status.client_key_data.is_some())
        .ok_or_else(|| "printed no ExecCredential with a token or a certificate".into())
}
