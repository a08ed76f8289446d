//! Where a pod's spec names a Secret or a ConfigMap.

use k8s_openapi::api::core::v1::{EnvFromSource, EnvVar, KeyToPath, PodSpec, Volume};
use rediskube_kubernetes::api::Kind;

/// A Secret or a ConfigMap in the pod's namespace.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reference<'a> {
    pub kind: Kind,
    pub name: &'a str,
}

impl<'a> Reference<'a> {
    fn secret(name: &'a str) -> Self {
        Self {
            kind: Kind::SECRET,
            name,
        }
    }

    fn config_map(name: &'a str) -> Self {
        Self {
            kind: Kind::CONFIG_MAP,
            name,
        }
    }
}

/// An object whose keys are files of a volume.
pub struct Projection<'a> {
    pub object: Reference<'a>,
    /// Empty is every key, under its own name.
    chosen: &'a [KeyToPath],
}

impl<'a> Projection<'a> {
    fn new(object: Reference<'a>, chosen: Option<&'a [KeyToPath]>) -> Self {
        Self {
            object,
            chosen: chosen.unwrap_or_default(),
        }
    }

    /// Within the volume. `None` for a key that is left out.
    pub fn path_of(&self, key: &'a str) -> Option<&'a str> {
        match self.chosen {
            [] => Some(key),
            chosen => Some(&chosen.iter().find(|item| item.key == key)?.path),
        }
    }
}

pub fn projections(volume: &Volume) -> Vec<Projection<'_>> {
    let secret = |name, chosen| Projection::new(Reference::secret(name), chosen);
    let config_map = |name, chosen| Projection::new(Reference::config_map(name), chosen);
    let mut found = Vec::new();
    found.extend(
        (volume.secret.as_ref())
            .and_then(|it| Some(secret(it.secret_name.as_deref()?, it.items.as_deref()))),
    );
    found.extend((volume.config_map.as_ref()).map(|it| config_map(&it.name, it.items.as_deref())));
    // The service account's volume holds the API server's CA.
    let projected =
        (volume.projected.iter()).filter(|_| !volume.name.starts_with("kube-api-access"));
    for source in projected.flat_map(|it| it.sources.iter().flatten()) {
        found.extend((source.secret.as_ref()).map(|it| secret(&it.name, it.items.as_deref())));
        found.extend(
            (source.config_map.as_ref()).map(|it| config_map(&it.name, it.items.as_deref())),
        );
    }
    found
}

/// The object and the key that a variable takes its value from.
pub fn key_reference(variable: &EnvVar) -> Option<(Reference<'_>, &str)> {
    let source = variable.value_from.as_ref()?;
    match (&source.secret_key_ref, &source.config_map_key_ref) {
        (Some(it), _) => Some((Reference::secret(&it.name), &it.key)),
        (None, Some(it)) => Some((Reference::config_map(&it.name), &it.key)),
        (None, None) => None,
    }
}

pub fn whole_reference(source: &EnvFromSource) -> Option<Reference<'_>> {
    match (&source.secret_ref, &source.config_map_ref) {
        (Some(it), _) => Some(Reference::secret(&it.name)),
        (None, Some(it)) => Some(Reference::config_map(&it.name)),
        (None, None) => None,
    }
}

pub fn references(pod: &PodSpec) -> impl Iterator<Item = Reference<'_>> {
    let in_env = pod.containers.iter().flat_map(|container| {
        let keys = container.env.iter().flatten().filter_map(key_reference);
        let whole = container
            .env_from
            .iter()
            .flatten()
            .filter_map(whole_reference);
        keys.map(|(object, _)| object).chain(whole)
    });
    let mounted = pod.volumes.iter().flatten().flat_map(projections);
    in_env
        .chain(mounted.map(|projection| projection.object))
        // Asking for an empty name would list the whole kind.
        .filter(|object| !object.name.is_empty())
}
