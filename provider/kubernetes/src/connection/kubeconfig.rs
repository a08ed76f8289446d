//! Reads kubeconfig files, and picks a cluster and a user from them.

use std::io::Read;
use std::path::{Path, PathBuf};

use kube::config::{AuthInfo, Cluster, Kubeconfig, KubeconfigError};

use super::{Error, Settings};
use crate::text;

const MAX_BYTES: u64 = 16 << 20;

/// Merges the files as kubectl does: the first to define a name wins.
pub fn read_all(paths: &[String]) -> Result<Kubeconfig, Error> {
    paths
        .iter()
        .try_fold(Kubeconfig::default(), |merged, path| {
            let path = expand_home(path);
            let fault = |cause| {
                Error::Settings(format!(
                    "cannot read the kubeconfig {}: {cause}",
                    path.display()
                ))
            };
            let next = read(&path).map_err(fault)?;
            merged.merge(next).map_err(|error| fault(error.to_string()))
        })
}

pub fn expand_home(path: &str) -> PathBuf {
    match (Path::new(path).strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    }
}

fn read(path: &Path) -> Result<Kubeconfig, String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| error.to_string())?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(format!("it is larger than {} MiB", MAX_BYTES >> 20));
    }
    let mut config = parse(&bytes)?;
    anchor_paths(&mut config, path.parent().unwrap_or(path));
    Ok(config)
}

pub fn parse(bytes: &[u8]) -> Result<Kubeconfig, String> {
    let text = text::decode(bytes)?;
    let mut config = Kubeconfig::from_yaml(&text).map_err(|error| {
        let error = match error {
            // The parser's own message quotes the file, which holds credentials.
            KubeconfigError::Parse(error) => match error.location() {
                Some(at) => format!(
                    "it is not valid at line {}, column {}",
                    at.line(),
                    at.column()
                ),
                None => "it is not valid YAML".to_owned(),
            },
            other => other.to_string(),
        };
        text::explain(error, &text)
    })?;
    config.current_context.take_if(|name| name.is_empty());
    Ok(config)
}

/// A relative path in a kubeconfig starts at that file's folder.
fn anchor_paths(config: &mut Kubeconfig, folder: &Path) {
    let anchor = |path: &mut Option<String>| {
        let relative = path.take().filter(|path| !path.is_empty());
        *path = relative.map(|path| folder.join(path).to_string_lossy().into_owned());
    };
    for cluster in config
        .clusters
        .iter_mut()
        .filter_map(|named| named.cluster.as_mut())
    {
        anchor(&mut cluster.certificate_authority);
    }
    for user in config
        .auth_infos
        .iter_mut()
        .filter_map(|named| named.auth_info.as_mut())
    {
        anchor(&mut user.client_certificate);
        anchor(&mut user.client_key);
        anchor(&mut user.token_file);
        // A bare command is looked up on PATH.
        if let Some(exec) = &mut user.exec
            && exec
                .command
                .as_ref()
                .is_some_and(|command| command.contains(std::path::is_separator))
        {
            anchor(&mut exec.command);
        }
    }
}

pub fn select(config: &Kubeconfig, settings: &Settings) -> Result<(Cluster, AuthInfo), Error> {
    let contexts = config
        .contexts
        .iter()
        .map(|named| (&named.name, &named.context));
    let clusters = config
        .clusters
        .iter()
        .map(|named| (&named.name, &named.cluster));
    let users = config
        .auth_infos
        .iter()
        .map(|named| (&named.name, &named.auth_info));

    let context = find(
        "context",
        contexts.clone(),
        settings
            .config_context
            .as_ref()
            .or(config.current_context.as_ref()),
    )?;
    let cluster_name = settings
        .config_context_cluster
        .as_ref()
        .unwrap_or(&context.cluster);
    if cluster_name.is_empty() && settings.host.is_none() {
        if config.contexts.is_empty() && config.clusters.is_empty() {
            return Err(Error::Settings(
                "the kubeconfig is empty: it has no contexts and no clusters".into(),
            ));
        }
        let names = list(contexts.map(|(name, _)| name));
        return Err(Error::Settings(format!(
            "the kubeconfig has no current context; set config_context. It has: {names}"
        )));
    }
    let user_name = settings
        .config_context_auth_info
        .as_ref()
        .or(context.user.as_ref());
    Ok((
        find("cluster", clusters, Some(cluster_name))?,
        find("user", users, user_name)?,
    ))
}

/// No name gives an empty entry, for the arguments to fill.
fn find<'a, T: Clone + Default + 'a>(
    kind: &str,
    entries: impl Iterator<Item = (&'a String, &'a Option<T>)> + Clone,
    wanted: Option<&String>,
) -> Result<T, Error> {
    let Some(wanted) = wanted.filter(|name| !name.is_empty()) else {
        return Ok(T::default());
    };
    match entries.clone().find(|(name, _)| *name == wanted) {
        Some((_, entry)) => Ok(entry.clone().unwrap_or_default()),
        None => {
            let names = list(entries.map(|(name, _)| name));
            Err(Error::Settings(format!(
                "the kubeconfig has no {kind} {wanted:?}. It has: {names}"
            )))
        }
    }
}

fn list<'a>(names: impl Iterator<Item = &'a String>) -> String {
    let names: Vec<_> = names.map(String::as_str).collect();
    if names.is_empty() {
        "none".into()
    } else {
        names.join(", ")
    }
}
