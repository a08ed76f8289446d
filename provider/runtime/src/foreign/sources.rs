//! The Secrets and ConfigMaps that foreign pods refer to, as their containers see them.

use std::collections::{BTreeMap, BTreeSet};

use rediskube_model::acl;
use serde_json::Value;

use super::makers::is_payu;
use super::operators::{Operator, operators};
use super::pods::{Listener, containers, flag};
use crate::api::{Api, Kind, decode, items, text, unless_forbidden};
use crate::connection::Error;

/// It has no `Debug`, since it holds passwords and keys.
#[derive(Default)]
pub struct Sources {
    objects: BTreeMap<(Kind, String), BTreeMap<String, String>>,
    /// The operators that keep the administrator's login to themselves.
    pub operators: Vec<Operator>,
}

/// One key of a Secret or ConfigMap.
#[derive(Clone, PartialEq, Eq)]
pub struct Origin {
    pub kind: Kind,
    pub name: String,
    pub key: String,
}

#[derive(Clone)]
pub struct File {
    pub path: String,
    pub text: String,
    pub origin: Origin,
    /// A file mounted by `subPath` keeps what it held when the pod started.
    pub is_frozen: bool,
}

pub struct Variable {
    pub name: String,
    pub value: String,
    pub origin: Option<Origin>,
}

pub struct Certificates {
    pub certificate: File,
    pub key: File,
    pub authority: File,
}

/// The objects that a volume projects, each with the part of the spec that names it.
fn projections(volume: &Value) -> impl Iterator<Item = (Kind, &str, &Value)> {
    // The service account's volume holds the API server's CA.
    let projected = items(&volume["projected"]["sources"])
        .iter()
        .filter(|_| !text(&volume["name"]).starts_with("kube-api-access"));
    [volume].into_iter().chain(projected).flat_map(|source| {
        [
            (Kind::SECRET, &source["secret"]),
            (Kind::CONFIG_MAP, &source["configMap"]),
        ]
        .into_iter()
        .filter_map(|(kind, spec)| {
            Some((
                kind,
                spec["secretName"].as_str().or(spec["name"].as_str())?,
                spec,
            ))
        })
    })
}

fn reference<'a>(holder: &'a Value, secret: &str, config_map: &str) -> Option<(Kind, &'a Value)> {
    [
        (Kind::SECRET, &holder[secret]),
        (Kind::CONFIG_MAP, &holder[config_map]),
    ]
    .into_iter()
    .find(|(_, named)| !named.is_null())
}

fn key_reference(variable: &Value) -> Option<(Kind, &Value)> {
    reference(&variable["valueFrom"], "secretKeyRef", "configMapKeyRef")
}

fn whole_reference(source: &Value) -> Option<(Kind, &Value)> {
    reference(source, "secretRef", "configMapRef")
}

fn references(pod: &Value) -> impl Iterator<Item = (Kind, &str)> {
    let in_env = containers(pod).iter().flat_map(|container| {
        let keys = items(&container["env"]).iter().filter_map(key_reference);
        keys.chain(
            items(&container["envFrom"])
                .iter()
                .filter_map(whole_reference),
        )
    });
    let mounted = items(&pod["spec"]["volumes"])
        .iter()
        .flat_map(projections)
        .map(|(kind, name, _)| (kind, name));
    in_env
        .map(|(kind, named)| (kind, text(&named["name"])))
        .chain(mounted)
}

impl Sources {
    /// What we may not read counts as missing.
    pub async fn read(api: &Api, pods: &[&Value]) -> Result<Self, Error> {
        let mut sources = Self::of(api, pods).await?;
        if pods.iter().any(|pod| is_payu(pod)) {
            sources.operators = operators(api).await?;
        }
        Ok(sources)
    }

    pub(super) async fn of(api: &Api, pods: &[&Value]) -> Result<Self, Error> {
        let named: BTreeSet<(Kind, &str)> = pods.iter().flat_map(|pod| references(pod)).collect();
        let reads = named.into_iter().map(|(kind, name)| async move {
            let object = unless_forbidden(api.get(kind, name).await)?
                .flatten()
                .unwrap_or_default();
            let data = if kind == Kind::SECRET {
                decode(&object)
            } else {
                super::pods::labels(&object["data"])
            };
            Ok::<_, Error>(((kind, name.to_owned()), data))
        });
        let objects = futures::future::try_join_all(reads.collect::<Vec<_>>()).await?;
        Ok(Self {
            objects: objects.into_iter().collect(),
            operators: Vec::new(),
        })
    }

    fn entries<'a>(
        &'a self,
        kind: Kind,
        name: &'a str,
    ) -> impl Iterator<Item = (Origin, &'a String)> {
        let entries = self
            .objects
            .get(&(kind, name.to_owned()))
            .into_iter()
            .flatten();
        entries.map(move |(key, value)| {
            (
                Origin {
                    kind,
                    name: name.to_owned(),
                    key: key.clone(),
                },
                value,
            )
        })
    }

    pub fn variables(&self, container: &Value) -> Vec<Variable> {
        let single = items(&container["env"]).iter().filter_map(|variable| {
            let (origin, value) = match key_reference(variable) {
                Some((kind, named)) => {
                    let (origin, value) = self
                        .entries(kind, text(&named["name"]))
                        .find(|(origin, _)| named["key"] == origin.key)?;
                    (Some(origin), value.as_str())
                }
                None => (None, variable["value"].as_str()?),
            };
            Some(Variable {
                name: text(&variable["name"]).to_owned(),
                value: value.to_owned(),
                origin,
            })
        });
        let whole = items(&container["envFrom"]).iter().flat_map(|source| {
            let entries = whole_reference(source)
                .into_iter()
                .flat_map(|(kind, named)| self.entries(kind, text(&named["name"])));
            entries.map(move |(origin, value)| Variable {
                name: format!("{}{}", text(&source["prefix"]), origin.key),
                value: value.clone(),
                origin: Some(origin),
            })
        });
        single.chain(whole).collect()
    }

    /// The files of all the pod's containers, since an init container may copy the server's.
    pub fn files(&self, pod: &Value) -> Vec<File> {
        let all = containers(pod)
            .iter()
            .chain(items(&pod["spec"]["initContainers"]));
        let mut files = Vec::new();
        for mount in all.flat_map(|container| items(&container["volumeMounts"])) {
            let volumes = items(&pod["spec"]["volumes"])
                .iter()
                .filter(|volume| volume["name"] == mount["name"]);
            let folder = text(&mount["mountPath"]).trim_end_matches('/');
            for (kind, name, spec) in volumes.flat_map(projections) {
                for (origin, contents) in self.entries(kind, name) {
                    let relative = match items(&spec["items"]) {
                        [] => Some(origin.key.as_str()),
                        chosen => chosen
                            .iter()
                            .find(|item| item["key"] == origin.key)
                            .map(|item| text(&item["path"])),
                    };
                    let path = match (relative, mount["subPath"].as_str()) {
                        (Some(relative), None) => format!("{folder}/{relative}"),
                        (Some(relative), Some(part)) if relative == part => folder.to_owned(),
                        _ => continue,
                    };
                    files.push(File {
                        path,
                        text: contents.trim_start_matches('\u{feff}').to_owned(),
                        origin,
                        is_frozen: mount["subPath"].is_string(),
                    });
                }
            }
        }
        files
    }

    /// The values that the arguments and the mounted files give a server setting.
    pub fn settings(&self, listener: &Listener, name: &str) -> Vec<String> {
        let files = self.files(listener.pod);
        let in_files = files.iter().flat_map(|file| setting_in(&file.text, name));
        flag(listener.container, name)
            .map(str::to_owned)
            .into_iter()
            .chain(in_files)
            .collect()
    }

    pub fn certificates(&self, listener: &Listener) -> Option<Certificates> {
        let (files, variables) = (self.files(listener.pod), self.variables(listener.container));
        let find = |setting: &str, names: &[&str], usual: &str| {
            let in_env = variables
                .iter()
                .filter(|variable| names.iter().any(|name| variable.name.ends_with(name)));
            let paths: Vec<String> = self
                .settings(listener, setting)
                .into_iter()
                .chain(in_env.map(|variable| variable.value.clone()))
                .collect();
            let named = files.iter().find(|file| paths.contains(&file.path));
            named
                .or_else(|| files.iter().find(|file| file.path.ends_with(usual)))
                .cloned()
        };
        Some(Certificates {
            certificate: find(
                "tls-cert-file",
                &["_TLS_CERT_FILE", "_TLS_CERT"],
                "/tls.crt",
            )?,
            key: find(
                "tls-key-file",
                &["_TLS_KEY_FILE", "_TLS_CERT_KEY"],
                "/tls.key",
            )?,
            authority: find(
                "tls-ca-cert-file",
                &["_TLS_CA_FILE", "_TLS_CA_KEY"],
                "/ca.crt",
            )?,
        })
    }

    /// The mounted file that holds nothing but ACL users.
    pub fn acl_file(&self, pod: &Value) -> Option<(Origin, acl::Users)> {
        self.files(pod).into_iter().find_map(|file| {
            let users = acl::parse_file(&file.text)
                .ok()
                .filter(|users| !users.is_empty())?;
            Some((file.origin, users))
        })
    }
}

/// The certificates alone: a CA's file may hold a key as well.
pub fn certificates_in(pem: &str) -> String {
    const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
    const END: &str = "-----END CERTIFICATE-----";
    let bodies = pem
        .split(BEGIN)
        .skip(1)
        .filter_map(|rest| rest.split_once(END));
    // A certificate that was cut short would take in what follows it.
    let is_base64 =
        |c: char| c.is_ascii_alphanumeric() || c.is_ascii_whitespace() || "+/=".contains(c);
    bodies
        .filter(|(body, _)| body.chars().all(is_base64))
        .map(|(body, _)| format!("{BEGIN}{body}{END}\n"))
        .collect()
}

/// Each value that a config file gives the setting.
pub(super) fn setting_in<'a>(file: &'a str, name: &'a str) -> impl Iterator<Item = String> {
    file.lines()
        .filter_map(move |line| line.trim().strip_prefix(name)?.strip_prefix([' ', '\t']))
        .map(|value| unquoted(value.trim()))
}

fn unquoted(value: &str) -> String {
    let inner = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
    match (inner('"'), inner('\'')) {
        (Some(text), _) => text
            .split(r"\\")
            .map(|part| part.replace(r#"\""#, "\""))
            .collect::<Vec<_>>()
            .join(r"\"),
        (_, Some(text)) => text.replace(r"\'", "'"),
        _ => value.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_key_is_taken_from_a_combined_file() {
        let block = |kind: &str| format!("-----BEGIN {kind}-----\nAAAA\n-----END {kind}-----\n");
        let combined = [
            block("CERTIFICATE"),
            block("PRIVATE KEY"),
            block("CERTIFICATE"),
        ]
        .concat();
        assert_eq!(certificates_in(&combined), block("CERTIFICATE").repeat(2));
    }

    #[test]
    fn variables_from_a_whole_secret_have_its_prefix() {
        let entries = [("PASSWORD".to_owned(), "pw".to_owned())].into();
        let sources = Sources {
            objects: [((Kind::SECRET, "s".to_owned()), entries)].into(),
            ..Sources::default()
        };
        let container =
            serde_json::json!({"envFrom": [{"prefix": "REDIS_", "secretRef": {"name": "s"}}]});
        assert_eq!(sources.variables(&container)[0].name, "REDIS_PASSWORD");
    }

    #[test]
    fn a_quoted_setting_reads_as_the_server_reads_it() {
        assert_eq!(
            [r#""a \"b\" \\c""#, r"'a\'b'", "a#b"].map(unquoted),
            [r#"a "b" \c"#, "a'b", "a#b"]
        );
    }
}
