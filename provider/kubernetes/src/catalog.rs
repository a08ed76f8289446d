//! Pools, spreads and taints, each recorded in a ConfigMap so that other states can use or import it.

use std::collections::{BTreeMap, BTreeSet};
use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::future::try_join_all;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{
    Api, DeleteParams, ListParams, ObjectMeta, PostParams, Preconditions, ResourceExt,
};
use rediskube_model::catalog::{Catalog, NodePoolSpec, TaintSpec, ZoneSpreadSpec};
use rediskube_model::names::{MANAGED_BY_LABEL, MANAGER};
use rediskube_model::problem::Problem;
use rediskube_model::record::Owner;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::connection::{self, Connection, MayPass, retried};

/// Version 2 adds the owner. Release 0.1.0 passes over keys that it does not know, so only the
/// version keeps it from changing what a manifest owns.
const VERSION: u32 = 2;
/// Terraform's records have no owner, and stay readable for that release.
const VERSION_OF_TERRAFORM: u32 = 1;
/// Holds the name of the controller's object.
const OWNER_KEY: &str = "owner";
pub const KIND_LABEL: &str = "rediskube.io/catalog";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Api(#[from] connection::Error),
    #[error(
        "the namespace {0} does not exist; create it, or set catalog_namespace in the provider block"
    )]
    NoNamespace(String),
    #[error("the ConfigMap {0} is not this provider's, since it lacks the label {KIND_LABEL}")]
    Foreign(String),
    #[error(
        "the ConfigMap {0} was written by a newer version of this provider; upgrade the provider"
    )]
    Newer(String),
    #[error(
        "the ConfigMap {place} is damaged: {cause}. An apply of the resource that it records repairs it"
    )]
    Damaged { place: String, cause: String },
    #[error("it belongs to {0}")]
    OwnedByAnother(Owner),
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        Self::Api(error.into())
    }
}

impl MayPass for Error {
    fn may_pass(&self) -> bool {
        matches!(self, Self::Api(error) if error.is_transient())
    }
}

/// A spec that can be recorded.
pub trait Entry: Serialize + DeserializeOwned {
    /// Part of the ConfigMap's name, and the value of its label.
    const KIND: &str;

    fn problems(&self) -> Vec<Problem>;

    fn import_id(&self) -> String;

    /// The name within the spec, which must be the record's.
    fn name(&self) -> Option<&str> {
        None
    }
}

impl Entry for NodePoolSpec {
    const KIND: &str = "pool";

    fn import_id(&self) -> String {
        self.name.clone()
    }

    fn name(&self) -> Option<&str> {
        Some(&self.name)
    }

    fn problems(&self) -> Vec<Problem> {
        self.validate()
    }
}

impl Entry for ZoneSpreadSpec {
    const KIND: &str = "spread";

    fn import_id(&self) -> String {
        self.name.clone()
    }

    fn name(&self) -> Option<&str> {
        Some(&self.name)
    }

    fn problems(&self) -> Vec<Problem> {
        self.validate()
    }
}

impl Entry for TaintSpec {
    const KIND: &str = "taint";

    fn import_id(&self) -> String {
        self.id()
    }

    fn problems(&self) -> Vec<Problem> {
        self.validate()
    }
}

#[derive(Debug)]
pub struct Record<T> {
    pub name: String,
    pub spec: Result<T, Error>,
    /// False while a create is under way, and after one that failed.
    pub finished: bool,
    pub owner: Owner,
}

/// The named pools and spreads. Those that do not exist, or not yet in full, are left out.
pub async fn load<'a>(
    connection: &Connection,
    pools: impl IntoIterator<Item = &'a str>,
    spreads: impl IntoIterator<Item = &'a str>,
) -> Result<Catalog, Error> {
    let (node_pools, zone_spreads) = futures::try_join!(
        Records::new(connection).specs(pools.into_iter().collect()),
        Records::new(connection).specs(spreads.into_iter().collect()),
    )?;
    Ok(Catalog {
        node_pools,
        zone_spreads,
    })
}

/// The records of one kind. Each write is refused unless the record is new or is `asker`'s.
pub struct Records<T> {
    api: Api<ConfigMap>,
    namespace: String,
    kind: PhantomData<fn() -> T>,
}

impl<T: Entry> Records<T> {
    pub fn new(connection: &Connection) -> Self {
        let namespace = connection.catalog_namespace().to_owned();
        Self {
            api: Api::namespaced(connection.client(), &namespace),
            namespace,
            kind: PhantomData,
        }
    }

    /// The ConfigMap as `NAMESPACE/NAME`.
    pub fn place(&self, name: &str) -> String {
        format!("{}/{}", self.namespace, Self::object_name(name))
    }

    pub async fn get(&self, name: &str) -> Result<Option<Record<T>>, Error> {
        Ok(self
            .fetch(name)
            .await?
            .map(|object| self.parse(name, &object)))
    }

    pub async fn list(&self) -> Result<Vec<Record<T>>, Error> {
        let ours = ListParams::default().labels(&format!("{KIND_LABEL}={}", T::KIND));
        let parse = |object: &ConfigMap| {
            Some(self.parse(
                object.name_any().strip_prefix(&Self::object_name(""))?,
                object,
            ))
        };
        Ok(self
            .api
            .list(&ours)
            .await?
            .iter()
            .filter_map(parse)
            .collect())
    }

    /// Returns false, and changes nothing, if a finished record has that name.
    pub async fn create(
        &self,
        asker: &Owner,
        name: &str,
        spec: &T,
        finished: bool,
    ) -> Result<bool, Error> {
        let was_sent = AtomicBool::new(false);
        retried(|| async {
            let present = self.fetch_own(asker, name).await?;
            if let Some(object) = present.as_ref().filter(|object| is_finished(object)) {
                // It may be ours, with the reply lost.
                return Ok(
                    was_sent.load(Ordering::Relaxed) && field(object, "spec") == text_of(spec)
                );
            }
            was_sent.store(true, Ordering::Relaxed);
            match self.put(asker, name, present, spec, finished).await {
                Err(Error::Api(error)) if error.is_conflict() => Ok(false),
                outcome => outcome.map(|()| true),
            }
        })
        .await
    }

    /// Creates or overwrites a finished record.
    pub async fn write(&self, asker: &Owner, name: &str, spec: &T) -> Result<(), Error> {
        retried(|| async {
            let present = self.fetch_own(asker, name).await?;
            self.put(asker, name, present, spec, true).await
        })
        .await
    }

    /// Changes only the owner. A record that has gone stays so.
    pub async fn hand_over(&self, asker: &Owner, name: &str, heir: &Owner) -> Result<(), Error> {
        retried(|| async {
            // It is the heir's already if the reply to the last attempt was lost.
            let present = self.fetch(name).await?;
            let Some(mut object) = present.filter(|it| owner_of(it) != *heir) else {
                return Ok(());
            };
            check_owner(&object, asker)?;
            set_owner(&mut object, heir);
            let name = object.name_any();
            self.api.replace(&name, &post_params(), &object).await?;
            Ok(())
        })
        .await
    }

    pub async fn delete(&self, asker: &Owner, name: &str) -> Result<(), Error> {
        retried(|| async {
            let Some(object) = self.fetch_own(asker, name).await? else {
                return Ok(());
            };
            let as_read = DeleteParams::default().preconditions(Preconditions {
                resource_version: object.resource_version(),
                uid: object.uid(),
            });
            match self.api.delete(&Self::object_name(name), &as_read).await {
                Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
                outcome => Ok(outcome.map(drop)?),
            }
        })
        .await
    }

    fn object_name(name: &str) -> String {
        format!("{MANAGER}-{}-{name}", T::KIND)
    }

    async fn specs(self, names: BTreeSet<&str>) -> Result<BTreeMap<String, T>, Error> {
        let records = try_join_all(names.iter().map(|name| self.get(name))).await?;
        (records.into_iter().flatten())
            .filter(|record| record.finished)
            .map(|record| Ok((record.name, record.spec?)))
            .collect()
    }

    /// Refuses a ConfigMap that we may neither believe nor overwrite.
    async fn fetch(&self, name: &str) -> Result<Option<ConfigMap>, Error> {
        match self.api.get_opt(&Self::object_name(name)).await? {
            Some(object) if !object.labels().contains_key(KIND_LABEL) => {
                Err(Error::Foreign(self.place(name)))
            }
            Some(object) if is_newer(&object) => Err(Error::Newer(self.place(name))),
            object => Ok(object),
        }
    }

    async fn fetch_own(&self, asker: &Owner, name: &str) -> Result<Option<ConfigMap>, Error> {
        let present = self.fetch(name).await?;
        if let Some(object) = &present {
            check_owner(object, asker)?;
        }
        Ok(present)
    }

    async fn put(
        &self,
        owner: &Owner,
        name: &str,
        present: Option<ConfigMap>,
        spec: &T,
        finished: bool,
    ) -> Result<(), Error> {
        let exists = present.is_some();
        let mut object = present.unwrap_or_else(|| ConfigMap {
            metadata: ObjectMeta {
                name: Some(Self::object_name(name)),
                ..ObjectMeta::default()
            },
            ..ConfigMap::default()
        });
        let labels = [(MANAGED_BY_LABEL, MANAGER), (KIND_LABEL, T::KIND)];
        object
            .labels_mut()
            .extend(labels.map(|(key, value)| (key.into(), value.into())));
        object.data.get_or_insert_default().extend([
            ("finished".into(), finished.to_string()),
            ("spec".into(), text_of(spec)),
        ]);
        set_owner(&mut object, owner);
        let params = post_params();
        let outcome = if exists {
            self.api.replace(&object.name_any(), &params, &object).await
        } else {
            self.api.create(&params, &object).await
        };
        match outcome {
            Err(kube::Error::Api(status)) if status.is_not_found() && !exists => {
                Err(Error::NoNamespace(self.namespace.clone()))
            }
            outcome => Ok(outcome.map(drop)?),
        }
    }

    fn parse(&self, name: &str, object: &ConfigMap) -> Record<T> {
        let damaged = |cause: String| Error::Damaged {
            place: self.place(name),
            cause,
        };
        let spec = match serde_json::from_str::<T>(field(object, "spec")) {
            _ if is_newer(object) => Err(Error::Newer(self.place(name))),
            Err(error) => Err(damaged(error.to_string())),
            Ok(spec) if spec.name().is_some_and(|own| own != name) => {
                Err(damaged("its spec has another name".into()))
            }
            Ok(spec) => match spec.problems().first() {
                Some(problem) => Err(damaged(problem.to_string())),
                None => Ok(spec),
            },
        };
        Record {
            name: name.to_owned(),
            spec,
            finished: is_finished(object),
            owner: owner_of(object),
        }
    }
}

fn post_params() -> PostParams {
    PostParams {
        field_manager: Some(MANAGER.into()),
        ..PostParams::default()
    }
}

fn owner_of(object: &ConfigMap) -> Owner {
    match field(object, OWNER_KEY) {
        "" => Owner::Terraform,
        name => Owner::Controller { name: name.into() },
    }
}

fn check_owner(object: &ConfigMap, asker: &Owner) -> Result<(), Error> {
    match owner_of(object) {
        owner if owner == *asker => Ok(()),
        owner => Err(Error::OwnedByAnother(owner)),
    }
}

/// With the version that goes with it.
fn set_owner(object: &mut ConfigMap, owner: &Owner) {
    let data = object.data.get_or_insert_default();
    let version = match owner {
        Owner::Terraform => {
            data.remove(OWNER_KEY);
            VERSION_OF_TERRAFORM
        }
        Owner::Controller { name } => {
            data.insert(OWNER_KEY.into(), name.clone());
            VERSION
        }
    };
    data.insert("version".into(), version.to_string());
}

fn text_of(spec: &impl Serialize) -> String {
    format!("{:#}", serde_json::json!(spec))
}

fn field<'a>(object: &'a ConfigMap, key: &str) -> &'a str {
    object
        .data
        .as_ref()
        .and_then(|data| data.get(key))
        .map_or("", String::as_str)
}

fn is_finished(object: &ConfigMap) -> bool {
    field(object, "finished") != "false"
}

fn is_newer(object: &ConfigMap) -> bool {
    field(object, "version")
        .parse()
        .is_ok_and(|version: u32| version > VERSION)
}
