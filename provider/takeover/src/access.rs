//! The way into an original server: its certificates, and the logins that may work.

use k8s_openapi::api::core::v1::{Pod, Secret};
use rediskube_kubernetes::api::{Api, Kind};
use rediskube_kubernetes::connection::Error;
use rediskube_kubernetes::object::{decode, name_of};
use rediskube_model::acl::DEFAULT_USER;
use rediskube_model::cluster::{ClusterSpec, Password};
use rediskube_model::digest::sha256_hex;
use rediskube_redis::{Link, LinkError, Trust, original};

use crate::listeners::Listener;
use crate::pods::containers;
use crate::sources::{Origin, Sources};

/// Each wrong one is a line in the server's ACL log.
const MOST_CANDIDATES: usize = 16;

#[derive(Clone)]
pub struct Candidate {
    pub user: String,
    pub password: Password,
    pub origin: Option<Origin>,
}

fn candidate(user: &str, password: &str, origin: Option<&Origin>) -> Candidate {
    Candidate {
        user: user.to_owned(),
        password: Password::new(password),
        origin: origin.cloned(),
    }
}

/// The logins that `auth` supplies.
pub async fn given(api: &Api, spec: &ClusterSpec) -> Result<Vec<Candidate>, Error> {
    let secret = match &spec.auth.secret_name {
        Some(name) => decode(&api.of::<Secret>().get(name).await?.unwrap_or_default()),
        None => Default::default(),
    };
    let user = secret.get("username").map_or(DEFAULT_USER, String::as_str);
    let written = spec.auth.password_wo.as_ref().map(Password::expose);
    let passwords = secret
        .get(&spec.auth.secret_key)
        .map(String::as_str)
        .into_iter()
        .chain(written);
    Ok(passwords
        .map(|password| candidate(user, password, None))
        .collect())
}

/// The likeliest first.
pub fn candidates(listener: &Listener, sources: &Sources, given: &[Candidate]) -> Vec<Candidate> {
    let is_secret = |name: &str| {
        ["pass", "auth"]
            .iter()
            .any(|word| name.to_lowercase().contains(word))
    };
    let mut found = Vec::new();
    let others = containers(listener.pod)
        .iter()
        .filter(|other| *other != listener.container);
    for container in [listener.container].into_iter().chain(others) {
        let variables = sources.variables(container);
        let users = variables.iter().filter(|variable| {
            variable.name.ends_with("USER") || variable.name.ends_with("USERNAME")
        });
        let users: Vec<&str> = [DEFAULT_USER]
            .into_iter()
            .chain(users.map(|variable| variable.value.as_str()))
            .collect();
        for variable in variables
            .iter()
            .filter(|variable| is_secret(&variable.name) && !variable.name.ends_with("_FILE"))
        {
            found.extend(
                users
                    .iter()
                    .map(|user| candidate(user, &variable.value, variable.origin.as_ref())),
            );
        }
    }
    let named: Vec<String> = sources
        .variables(listener.container)
        .into_iter()
        .filter(|variable| is_secret(&variable.name))
        .map(|variable| variable.value)
        .collect();
    let files = sources.files(listener.pod);
    for file in files.iter().filter(|file| {
        named.contains(&file.path)
            || (file.origin.kind == Kind::SECRET && is_secret(&file.origin.key))
    }) {
        found.push(candidate(DEFAULT_USER, &file.text, Some(&file.origin)));
        // A script that reads the file drops its last line break, and `auth.secret_name` would not.
        found.push(candidate(
            DEFAULT_USER,
            file.text.trim_end_matches(['\r', '\n']),
            None,
        ));
    }
    for password in ["requirepass", "masterauth"]
        .into_iter()
        .flat_map(|name| sources.settings(listener, name))
    {
        found.push(candidate(DEFAULT_USER, &password, None));
    }
    for line in sources.settings(listener, "user") {
        let mut words = line.split_whitespace();
        let user = words.next().unwrap_or_default();
        found.extend(words.filter_map(|word| Some(candidate(user, word.strip_prefix('>')?, None))));
    }
    found.extend_from_slice(given);
    // An operator's password goes only to a server that is known to have it.
    let passwords = sources
        .operators
        .iter()
        .flat_map(|operator| operator.passwords.iter().map(String::as_str));
    let users = sources
        .acl_file(listener.pod)
        .map(|(_, users)| users)
        .unwrap_or_default();
    let mut proven: Vec<Candidate> = (passwords
        .chain(found.iter().map(|each| each.password.expose())))
    .flat_map(|password| {
        let holders = users
            .iter()
            .filter(move |(_, user)| user.password_hashes.contains(&sha256_hex(password)));
        holders.map(move |(name, _)| candidate(name, password, None))
    })
    .collect();
    found.append(&mut proven);
    let mut distinct: Vec<Candidate> = Vec::new();
    for each in found
        .into_iter()
        .filter(|each| !each.password.expose().is_empty())
    {
        if !distinct
            .iter()
            .any(|known| (&known.user, &known.password) == (&each.user, &each.password))
        {
            distinct.push(each);
        }
    }
    distinct
}

/// A connection with an administrator's rights, and whether it speaks TLS.
pub async fn connect(
    api: &Api,
    listener: &Listener<'_>,
    sources: &Sources,
    logins: &[Candidate],
    name: &str,
) -> Result<(Link, bool), LinkError> {
    let trust = sources.certificates(listener).and_then(|found| {
        Trust::for_any_name(
            &found.certificate.text,
            &found.key.text,
            &found.authority.text,
        )
        .ok()
    });
    let mut opened = open(api, listener.pod, listener.port, trust.as_ref())
        .await
        .map(|link| (link, trust.is_some()));
    // The certificates may be for something else.
    if opened.is_err() && trust.is_some() {
        opened = open(api, listener.pod, listener.port, None)
            .await
            .map(|link| (link, false))
            .or(opened);
    }
    let (link, is_tls) = opened?;
    // The user's own come after the pod's, and must not be cut off.
    let logins = logins.iter().enumerate().filter(|(index, _)| {
        *index < MOST_CANDIDATES / 2 || logins.len() - index <= MOST_CANDIDATES / 2
    });
    let logins: Vec<_> = logins
        .map(|(_, login)| (login.user.as_str(), &login.password))
        .collect();
    original::log_in(&link, &logins, name).await?;
    Ok((link, is_tls))
}

/// No password is sent before the other end has answered as Redis does.
pub async fn open(
    api: &Api,
    pod: &Pod,
    port: u16,
    trust: Option<&Trust>,
) -> Result<Link, LinkError> {
    let tls = trust.map(|trust| (trust, "localhost".to_owned()));
    Link::open_anonymously(api.port_forward(name_of(pod), port), tls).await
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixture::parse;

    #[test]
    fn passwords_are_found_in_arguments_and_variables() {
        let pod = parse(json!({"spec": {"containers": [
            {"image": "redis", "args": ["--requirepass", "with space"], "env": [{"name": "REDIS_PASSWORD_FILE", "value": "/x"}]},
            {"image": "exporter", "env": [{"name": "REDIS_USER", "value": "ops"}, {"name": "REDIS_PASSWORD", "value": "b"}]},
        ]}}));
        let found = candidates(&crate::listeners::of(&pod)[0], &Sources::default(), &[]);
        let found: Vec<_> = found
            .iter()
            .map(|each| (each.user.as_str(), each.password.expose()))
            .collect();
        assert_eq!(
            found,
            [("default", "b"), ("ops", "b"), ("default", "with space")]
        );
    }
}
