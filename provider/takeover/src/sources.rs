//! The Secrets and ConfigMaps that original pods refer to, as their containers see them.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{ConfigMap, Container, Pod, PodSpec};
use rediskube_kubernetes::api::{Api, Kind, unless_forbidden};
use rediskube_kubernetes::cluster::secrets::read_entries;
use rediskube_kubernetes::connection::Error;
use rediskube_model::acl;

use crate::command_line::{flag, words};
use crate::file_formats::setting_in;
use crate::listeners::Listener;
use crate::makers::is_payu;
use crate::operators::{Operator, operators};
use crate::pods::spec_of;
use crate::references::{Reference, key_reference, projections, references, whole_reference};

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

impl Sources {
    /// What we may not read counts as missing.
    pub async fn read(api: &Api, pods: &[&Pod]) -> Result<Self, Error> {
        let specs: Vec<&PodSpec> = pods.iter().copied().map(spec_of).collect();
        let mut sources = Self::of(api, &specs).await?;
        if pods.iter().any(|pod| is_payu(&pod.metadata)) {
            sources.operators = operators(api).await?;
        }
        Ok(sources)
    }

    pub async fn of(api: &Api, pods: &[&PodSpec]) -> Result<Self, Error> {
        let named: BTreeSet<Reference> = pods.iter().copied().flat_map(references).collect();
        let reads = named.into_iter().map(|object| async move {
            let entries =
                unless_forbidden(read_entries(api, object.kind, object.name).await)?.flatten();
            Ok::<_, Error>((
                (object.kind, object.name.to_owned()),
                entries.unwrap_or_default(),
            ))
        });
        let objects = futures::future::try_join_all(reads.collect::<Vec<_>>()).await?;
        Ok(Self {
            objects: objects.into_iter().collect(),
            operators: Vec::new(),
        })
    }

    /// Adds the ConfigMaps that these pods refer to, and none of their Secrets.
    pub async fn add_config_maps(&mut self, api: &Api, pods: &[&Pod]) -> Result<(), Error> {
        let named: BTreeSet<Reference> = pods
            .iter()
            .map(|pod| spec_of(pod))
            .flat_map(references)
            .collect();
        let pick = |it: ConfigMap| {
            let (kind, name) = (Kind::CONFIG_MAP, it.metadata.name?);
            let is_named = named.iter().any(|it| it.kind == kind && it.name == name);
            is_named.then_some(((kind, name), it.data?))
        };
        let found = unless_forbidden(api.of::<ConfigMap>().scan(pick).await)?;
        self.objects.extend(found.unwrap_or_default());
        Ok(())
    }

    #[cfg(test)]
    pub fn of_config_map(name: &str, key: &str, text: &str) -> Self {
        let entries = [(key.to_owned(), text.to_owned())].into();
        Self {
            objects: [((Kind::CONFIG_MAP, name.to_owned()), entries)].into(),
            ..Self::default()
        }
    }

    fn entries<'a>(
        &'a self,
        Reference { kind, name }: Reference<'a>,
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

    pub fn variables(&self, container: &Container) -> Vec<Variable> {
        let single = container.env.iter().flatten().filter_map(|variable| {
            let (origin, value) = match key_reference(variable) {
                Some((object, key)) => {
                    let (origin, value) =
                        self.entries(object).find(|(origin, _)| origin.key == key)?;
                    (Some(origin), value)
                }
                None => (None, variable.value.as_ref()?),
            };
            Some(Variable {
                name: variable.name.clone(),
                value: value.clone(),
                origin,
            })
        });
        let whole = container.env_from.iter().flatten().flat_map(|source| {
            let prefix = source.prefix.as_deref().unwrap_or_default();
            let entries = whole_reference(source)
                .into_iter()
                .flat_map(|object| self.entries(object));
            entries.map(move |(origin, value)| Variable {
                name: format!("{prefix}{}", origin.key),
                value: value.clone(),
                origin: Some(origin),
            })
        });
        single.chain(whole).collect()
    }

    /// The files of all the pod's containers, since an init container may copy the server's.
    pub fn files(&self, pod: &Pod) -> Vec<File> {
        let spec = spec_of(pod);
        let all = spec
            .containers
            .iter()
            .chain(spec.init_containers.iter().flatten());
        let mut files = Vec::new();
        for mount in all.flat_map(|container| container.volume_mounts.iter().flatten()) {
            let volumes =
                (spec.volumes.iter().flatten()).filter(|volume| volume.name == mount.name);
            let folder = mount.mount_path.trim_end_matches('/');
            for projection in volumes.flat_map(projections) {
                for (origin, contents) in self.entries(projection.object) {
                    let path = match (projection.path_of(&origin.key), mount.sub_path.as_deref()) {
                        (Some(relative), None) => format!("{folder}/{relative}"),
                        (Some(relative), Some(part)) if relative == part => folder.to_owned(),
                        _ => continue,
                    };
                    files.push(File {
                        path,
                        text: contents.trim_start_matches('\u{feff}').to_owned(),
                        origin,
                        is_frozen: mount.sub_path.is_some(),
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

    /// Each setting that the arguments, a script among them or a mounted file may give the server,
    /// with the first word of its value.
    pub fn statements(&self, listener: &Listener) -> BTreeSet<(String, String)> {
        let (container, files) = (listener.container, self.files(listener.pod));
        let scripts = container.command.iter().chain(&container.args).flatten();
        let texts = files.iter().map(|file| &file.text).chain(scripts);
        let lines = texts.flat_map(|text| text.lines()).filter_map(|line| {
            let mut words = line.split_whitespace();
            words.next().zip(words.next())
        });
        // A flag may also be in a mounted script.
        let in_files = files.iter().flat_map(|file| file.text.split_whitespace());
        let words = Vec::from_iter(words(container).chain(in_files));
        let flags = (words.windows(2)).filter_map(|pair| {
            Some((
                pair[0]
                    .trim_start_matches(['"', '\'', '('])
                    .strip_prefix("--")?,
                pair[1],
            ))
        });
        let plain = |word: &str| word.trim_matches(['"', '\'']).to_lowercase();
        (lines
            .chain(flags)
            .map(|(name, value)| (plain(name), plain(value))))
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
    pub fn acl_file(&self, pod: &Pod) -> Option<(Origin, acl::Users)> {
        self.files(pod).into_iter().find_map(|file| {
            let users = acl::parse_file(&file.text)
                .ok()
                .filter(|users| !users.is_empty())?;
            Some((file.origin, users))
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixture::parse;

    #[test]
    fn variables_from_a_whole_secret_have_its_prefix() {
        let entries = [("PASSWORD".to_owned(), "pw".to_owned())].into();
        let sources = Sources {
            objects: [((Kind::SECRET, "s".to_owned()), entries)].into(),
            ..Sources::default()
        };
        let container =
            parse(json!({"envFrom": [{"prefix": "REDIS_", "secretRef": {"name": "s"}}]}));
        assert_eq!(sources.variables(&container)[0].name, "REDIS_PASSWORD");
    }
}
