//! One managed resource, of any of the kinds.

use std::borrow::Cow;
use std::fmt::Debug;
use std::marker::PhantomData;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta};
use kube::ResourceExt;
use kube::core::DynamicResourceScope;
use rediskube_model::problem::Problem;
use rediskube_model::record::Owner;
use rediskube_model::step::Disruption;
use rediskube_reconcile::managed::Claim;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::names::{EXTERNAL_NAME_ANNOTATION, GROUP, OWNER_ANNOTATION, PAUSED_ANNOTATION, VERSION};
use super::naming;
use super::policies::Policies;

pub trait Kind: Clone + Debug + Send + Sync + 'static {
    const KIND: &str;
    const PLURAL: &str;
    const IS_NAMESPACED: bool;

    /// The Terraform resource's arguments.
    type Args: DeserializeOwned + JsonSchema;
    /// The arguments that come from the metadata, or that a manifest may not have, as dotted paths.
    const NOT_FOR_PROVIDER: &[&str];
    /// Its fields have snake_case names here, and camelCase ones in the object.
    type AtProvider: Default + Serialize + DeserializeOwned + JsonSchema + Send + Sync;

    /// What `kubectl get` shows, beside what it does for every kind.
    const COLUMNS: &[Column];
    /// CEL rules on the whole object, each with its message.
    const RULES: &[(&str, &str)] = &[];

    /// The schemas of the fields of `spec` that only this kind has.
    fn more_spec() -> Vec<(&'static str, Value)> {
        Vec::new()
    }
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Column {
    name: &'static str,
    r#type: &'static str,
    json_path: &'static str,
    /// Kubernetes stores no 0, so one would count as drift, and as a conflict between appliers.
    #[serde(skip_serializing_if = "Option::is_none")]
    priority: Option<u8>,
}

impl Column {
    pub const fn of(r#type: &'static str, name: &'static str, json_path: &'static str) -> Self {
        Self {
            name,
            r#type,
            json_path,
            priority: None,
        }
    }

    pub const fn text(name: &'static str, json_path: &'static str) -> Self {
        Self::of("string", name, json_path)
    }

    /// Only with `-o wide`.
    #[must_use]
    pub const fn wide(self) -> Self {
        Self {
            priority: Some(1),
            ..self
        }
    }
}

/// The parts that differ by kind stay JSON, so that one faulty object cannot break the watch of all.
#[derive(Clone, Debug, Deserialize)]
#[serde(bound = "")]
pub struct Managed<K> {
    pub metadata: ObjectMeta,
    #[serde(default)]
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
    #[serde(skip)]
    kind: PhantomData<K>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub for_provider: Value,
    pub management_policies: Policies,
    /// Of a cluster only, like the next.
    pub max_disruption: Option<Disruption>,
    pub write_connection_secret_to_ref: Option<SecretReference>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct SecretReference {
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub observed_generation: i64,
    pub conditions: Vec<Condition>,
    pub at_provider: Value,
}

impl<K: Kind> Managed<K> {
    pub fn generation(&self) -> i64 {
        self.metadata.generation.unwrap_or_default()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations().get(key).map(String::as_str)
    }

    pub fn external_name(&self) -> String {
        (self.annotation(EXTERNAL_NAME_ANNOTATION)).map_or_else(|| self.name_any(), Into::into)
    }

    pub fn is_paused(&self) -> bool {
        self.annotation(PAUSED_ANNOTATION) == Some("true") || self.spec.management_policies.pause()
    }

    pub fn is_deleted(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    /// The object as records name it.
    pub fn as_owner(&self) -> Owner {
        Owner::Controller {
            name: self.name_any(),
        }
    }

    pub fn claim(&self) -> Result<Option<Claim>, String> {
        match self.annotation(OWNER_ANNOTATION) {
            None => Ok(None),
            Some("controller") => Ok(Some(Claim::Controller)),
            Some("terraform") => Ok(Some(Claim::Terraform)),
            Some(_) => Err(format!(
                "The annotation {OWNER_ANNOTATION} must be controller or terraform."
            )),
        }
    }

    /// `forProvider`, with the arguments that `from_metadata` names.
    pub fn arguments(&self, from_metadata: &[(&str, String)]) -> Result<K::Args, Problem> {
        naming::read_arguments(&self.spec.for_provider, K::NOT_FOR_PROVIDER, from_metadata)
    }

    /// All that decides what the controller does with it. A change of the status leaves it the same.
    pub fn orders(&self) -> String {
        let ObjectMeta {
            uid,
            generation,
            deletion_timestamp,
            ..
        } = &self.metadata;
        let is_ours = |(key, _): &(&String, &String)| {
            key.starts_with("crossplane.io/") || key.starts_with("rediskube.io/")
        };
        let mut annotations = Vec::from_iter(self.annotations().iter().filter(is_ours));
        annotations.retain(|(key, _)| *key != EXTERNAL_NAME_ANNOTATION);
        let name = self.external_name();
        format!("{uid:?} {generation:?} {deletion_timestamp:?} {name} {annotations:?}")
    }
}

impl<K: Kind> kube::Resource for Managed<K> {
    type DynamicType = ();
    type Scope = DynamicResourceScope;

    fn kind((): &()) -> Cow<'_, str> {
        K::KIND.into()
    }

    fn group((): &()) -> Cow<'_, str> {
        GROUP.into()
    }

    fn version((): &()) -> Cow<'_, str> {
        VERSION.into()
    }

    fn plural((): &()) -> Cow<'_, str> {
        K::PLURAL.into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
