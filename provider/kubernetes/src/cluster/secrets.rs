//! Reads and writes a cluster's own Secrets, and reads the Secrets and ConfigMaps that its spec names.

use std::time::SystemTime;

use futures::future::try_join_all;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::ResourceExt;
use rediskube_model::acl;
use rediskube_model::cluster::{ClusterSpec, Password};
use rediskube_model::credentials::Supplied;
use rediskube_model::secrets::Data;

use super::write::Writer;
use super::{ClusterApi, Error};
use crate::api::{Api, Kind};
use crate::connection::Error as ApiError;
use crate::object::{created, decode, is_ours};
use crate::render;

/// `None` also for a Secret of this name that something else made.
pub async fn read_own(cluster: &ClusterApi, name: &str) -> Result<Option<Data>, ApiError> {
    let secret = cluster.api.of::<Secret>().get(name).await?;
    Ok(secret
        .filter(|it| is_ours(it, &cluster.name))
        .as_ref()
        .map(decode))
}

pub async fn write(writer: &Writer<'_>, name: &str, data: Data) -> Result<(), Error> {
    writer
        .apply(&render::secret(writer.record.spec(), name, data))
        .await
        .map(drop)
}

pub async fn delete(cluster: &ClusterApi, name: &str) -> Result<(), Error> {
    Ok(cluster.api.of::<Secret>().delete(name, None).await?)
}

/// A Secret's entries, and when it last changed if it ever has.
pub async fn read_dated(
    api: &Api,
    name: &str,
) -> Result<Option<(Data, Option<SystemTime>)>, ApiError> {
    let secret = api.of::<Secret>().get(name).await?;
    Ok(secret.map(|secret| {
        let times =
            (secret.managed_fields().iter()).filter_map(|entry| Some(entry.time.as_ref()?.0));
        let changed = times.max().filter(|last| Some(*last) > created(&secret));
        (decode(&secret), changed.map(SystemTime::from))
    }))
}

/// The text entries of a Secret or a ConfigMap.
pub async fn read_entries(api: &Api, kind: Kind, name: &str) -> Result<Option<Data>, ApiError> {
    Ok(if kind == Kind::SECRET {
        api.of::<Secret>().get(name).await?.as_ref().map(decode)
    } else {
        let map = api.of::<ConfigMap>().get(name).await?;
        map.map(|map| map.data.unwrap_or_default())
    })
}

/// The inner error says what is missing from, or wrong with, an object that the spec names.
pub async fn read_supplied(
    api: &Api,
    spec: &ClusterSpec,
) -> Result<Result<Supplied, String>, ApiError> {
    let mut wanted: Vec<(Source, Kind, &String, &String)> = Vec::new();
    let (auth, acl) = (&spec.auth, &spec.acl);
    wanted.extend(
        auth.secret_name
            .iter()
            .filter(|_| auth.enabled)
            .map(|name| (Source::Password, Kind::SECRET, name, &auth.secret_key)),
    );
    wanted.extend(
        acl.secret_name
            .iter()
            .map(|name| (Source::File, Kind::SECRET, name, &acl.key)),
    );
    wanted.extend(
        acl.config_map_name
            .iter()
            .map(|name| (Source::File, Kind::CONFIG_MAP, name, &acl.key)),
    );
    for (user, declared) in &acl.users {
        wanted.extend(
            declared
                .secret_name
                .iter()
                .map(|name| (Source::User(user), Kind::SECRET, name, &declared.secret_key)),
        );
    }
    let reads = (wanted.iter()).map(|(_, kind, name, _)| read_entries(api, *kind, name));
    let objects = try_join_all(reads).await?;
    let mut supplied = Supplied::default();
    for ((source, kind, name, key), entries) in wanted.into_iter().zip(objects) {
        let taken = match entries.map(|mut entries| entries.remove(key)) {
            None => Err("does not exist".to_owned()),
            Some(None) => Err(format!("has no text under the key {key:?}")),
            Some(Some(value)) => source.take(value, &mut supplied),
        };
        if let Err(cause) = taken {
            return Ok(Err(format!(
                "{} {name}, which {} names, {cause}",
                kind.name,
                source.attribute()
            )));
        }
    }
    Ok(Ok(supplied))
}

enum Source<'a> {
    Password,
    File,
    User(&'a str),
}

impl Source<'_> {
    fn attribute(&self) -> String {
        match self {
            Self::Password => "auth.secret_name".into(),
            Self::File => "acl".into(),
            Self::User(name) => format!("acl.users.{name}"),
        }
    }

    fn take(&self, value: String, supplied: &mut Supplied) -> Result<(), String> {
        let password = Password::new(&value);
        let checked = || {
            acl::check_password(&password)
                .map(|()| password.clone())
                .map_err(|cause| format!("is not usable: {cause}"))
        };
        match self {
            Self::Password => supplied.password = Some(checked()?),
            Self::File => {
                supplied.file_users = acl::parse_file(&value)
                    .map_err(|cause| format!("holds no valid ACL file: {cause}"))?
            }
            Self::User(name) => drop(
                supplied
                    .user_passwords
                    .insert((*name).to_owned(), checked()?),
            ),
        }
        Ok(())
    }
}
