//! Calls on Kubernetes objects, in one namespace or in all.

use std::marker::PhantomData;

use http::Method;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::CronJob;
use k8s_openapi::api::core::v1::{
    ConfigMap, Namespace, Node, PersistentVolumeClaim, Pod, Secret, Service, ServiceAccount,
};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{
    APIResourceList, DeleteOptions, ObjectMeta, OwnerReference, Preconditions,
};
use k8s_openapi::apimachinery::pkg::version::Info;
use kube::api::{DynamicObject, ObjectList};
use rediskube_model::names::MANAGER;
use rediskube_model::takeover::ControllerKind;
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::connection::{Connection, Error};
pub use crate::port_forward::ForwardError;

const JSON: &str = "application/json";
const APPLY: &str = "application/apply-patch+yaml";
const STRATEGIC_MERGE: &str = "application/strategic-merge-patch+json";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Kind {
    pub name: &'static str,
    pub api_version: &'static str,
    plural: &'static str,
}

impl Kind {
    pub const CLAIM: Self = Self::of::<PersistentVolumeClaim>();
    pub const CONFIG_MAP: Self = Self::of::<ConfigMap>();
    pub const CRON_JOB: Self = Self::of::<CronJob>();
    pub const DISRUPTION_BUDGET: Self = Self::of::<PodDisruptionBudget>();
    pub const NETWORK_POLICY: Self = Self::of::<NetworkPolicy>();
    pub const POD_MONITOR: Self =
        Self::new("PodMonitor", "monitoring.coreos.com/v1", "podmonitors");
    pub const SERVICE_MONITOR: Self = Self::new(
        "ServiceMonitor",
        "monitoring.coreos.com/v1",
        "servicemonitors",
    );
    pub const PROMETHEUS_RULE: Self = Self::new(
        "PrometheusRule",
        "monitoring.coreos.com/v1",
        "prometheusrules",
    );
    pub const TLS_ROUTE: Self = Self::new("TLSRoute", "gateway.networking.k8s.io/v1", "tlsroutes");
    pub const DEPLOYMENT: Self = Self::of::<Deployment>();
    pub const NAMESPACE: Self = Self::of::<Namespace>();
    pub const NODE: Self = Self::of::<Node>();
    pub const POD: Self = Self::of::<Pod>();
    pub const ROLE: Self = Self::of::<Role>();
    pub const ROLE_BINDING: Self = Self::of::<RoleBinding>();
    pub const SECRET: Self = Self::of::<Secret>();
    pub const SERVICE: Self = Self::of::<Service>();
    pub const SERVICE_ACCOUNT: Self = Self::of::<ServiceAccount>();
    pub const STATEFUL_SET: Self = Self::of::<StatefulSet>();

    pub fn of_controller(kind: ControllerKind) -> Self {
        match kind {
            ControllerKind::StatefulSet => Self::STATEFUL_SET,
            ControllerKind::Deployment => Self::DEPLOYMENT,
            ControllerKind::ReplicaSet => Self::of::<ReplicaSet>(),
            ControllerKind::DaemonSet => Self::of::<DaemonSet>(),
        }
    }

    pub const fn of<K: k8s_openapi::Resource>() -> Self {
        Self::new(K::KIND, K::API_VERSION, K::URL_PATH_SEGMENT)
    }

    pub(crate) fn group(self) -> &'static str {
        self.api_version.split_once('/').map_or("", |it| it.0)
    }

    pub(crate) fn plural(self) -> &'static str {
        self.plural
    }

    const fn new(name: &'static str, api_version: &'static str, plural: &'static str) -> Self {
        Self {
            name,
            api_version,
            plural,
        }
    }
}

#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    /// `None` is every namespace.
    namespace: Option<String>,
    is_confined: bool,
}

/// The objects of one kind, which are read as `K`.
pub struct Collection<'a, K> {
    api: &'a Api,
    kind: Kind,
    read_as: PhantomData<fn() -> K>,
}

impl<K> Clone for Collection<'_, K> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K> Copy for Collection<'_, K> {}

impl Api {
    pub fn new(connection: &Connection, namespace: &str) -> Self {
        Self {
            client: connection.client(),
            namespace: Some(namespace.to_owned()),
            is_confined: false,
        }
    }

    pub fn everywhere(connection: &Connection) -> Self {
        Self {
            client: connection.client(),
            namespace: None,
            is_confined: false,
        }
    }

    pub fn in_namespace(&self, namespace: Option<&str>) -> Self {
        Self {
            namespace: namespace.map(str::to_owned),
            ..self.clone()
        }
    }

    /// For work on behalf of someone who has rights in this namespace only.
    pub fn confine(&mut self) {
        self.is_confined = true;
    }

    /// Every namespace, unless it is confined to its own.
    pub fn widest(&self) -> Self {
        self.in_namespace(self.namespace.as_deref().filter(|_| self.is_confined))
    }

    pub(crate) fn client(&self) -> kube::Client {
        self.client.clone()
    }

    pub fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or_default()
    }

    pub fn of<K: k8s_openapi::Resource>(&self) -> Collection<'_, K> {
        self.of_kind_as(Kind::of::<K>())
    }

    /// For a kind that is known only at run time.
    pub fn of_kind(&self, kind: Kind) -> Collection<'_, DynamicObject> {
        self.of_kind_as(kind)
    }

    fn of_kind_as<K>(&self, kind: Kind) -> Collection<'_, K> {
        Collection {
            api: self,
            kind,
            read_as: PhantomData,
        }
    }

    fn path(&self, group: &str, is_namespaced: bool, plural: &str) -> String {
        let namespace = self.namespace.as_ref().filter(|_| is_namespaced);
        let scope = namespace
            .map(|namespace| format!("namespaces/{}/", escape(namespace)))
            .unwrap_or_default();
        format!("{group}/{scope}{}", escape(plural))
    }

    /// What the API server says of its own version. Any account may ask.
    pub async fn version(&self) -> Result<Info, Error> {
        self.read("/version".into()).await
    }

    /// The custom resource that an owner reference names.
    pub async fn owner(&self, reference: &OwnerReference) -> Result<Option<DynamicObject>, Error> {
        let parts: Vec<String> = reference.api_version.split('/').map(escape).collect();
        let group = format!("/apis/{}", parts.join("/"));
        let served: APIResourceList =
            unless_missing(self.read(group.clone()).await)?.unwrap_or_default();
        let mut resources = served.resources.iter();
        let Some(resource) =
            resources.find(|it| it.kind == reference.kind && !it.name.contains('/'))
        else {
            return Ok(None);
        };
        let path = self.path(&group, resource.namespaced, &resource.name);
        unless_missing(
            self.read(format!("{path}/{}", escape(&reference.name)))
                .await,
        )
    }

    async fn read<T: DeserializeOwned>(&self, uri: String) -> Result<T, Error> {
        self.send(Method::GET, uri, JSON, Vec::new()).await
    }

    async fn write<T: DeserializeOwned>(
        &self,
        method: Method,
        uri: String,
        content_type: &str,
        body: &impl Serialize,
    ) -> Result<T, Error> {
        let body = serde_json::to_vec(body).map_err(|error| Error::Other(error.to_string()))?;
        self.send(method, uri, content_type, body).await
    }

    async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        uri: String,
        content_type: &str,
        body: Vec<u8>,
    ) -> Result<T, Error> {
        let request = http::Request::builder()
            .method(method)
            .uri(uri)
            .header(http::header::CONTENT_TYPE, content_type)
            .body(body)
            .map_err(|error| Error::Other(error.to_string()))?;
        // Boxed, or every future that makes a call would be as large as the whole client's.
        Ok(Box::pin(self.client.request(request)).await?)
    }
}

impl<K: DeserializeOwned + Clone> Collection<'_, K> {
    fn path(self) -> String {
        let Kind {
            api_version,
            plural,
            ..
        } = self.kind;
        let root = if api_version.contains('/') {
            "apis"
        } else {
            "api"
        };
        let is_namespaced = ![Kind::NODE, Kind::NAMESPACE].contains(&self.kind);
        self.api
            .path(&format!("/{root}/{api_version}"), is_namespaced, plural)
    }

    fn path_of(self, name: &str) -> String {
        format!("{}/{}", self.path(), escape(name))
    }

    pub async fn get(self, name: &str) -> Result<Option<K>, Error> {
        unless_missing(self.api.read(self.path_of(name)).await)
    }

    pub async fn list(self, labels: &str) -> Result<Vec<K>, Error> {
        Ok(self.page("labelSelector", labels).await?.items)
    }

    pub async fn list_by_fields(self, fields: &str) -> Result<Vec<K>, Error> {
        Ok(self.page("fieldSelector", fields).await?.items)
    }

    /// Reads a long list a page at a time, and keeps only what `pick` gives.
    pub async fn scan<T>(self, pick: impl Fn(K) -> Option<T>) -> Result<Vec<T>, Error> {
        let (mut picked, mut token) = (Vec::new(), String::new());
        loop {
            let page = self.page("limit=500&continue", &token).await?;
            picked.extend(page.items.into_iter().filter_map(&pick));
            token = page.metadata.continue_.unwrap_or_default();
            if token.is_empty() {
                return Ok(picked);
            }
        }
    }

    async fn page(self, query: &str, value: &str) -> Result<ObjectList<K>, Error> {
        self.api
            .read(format!("{}?{query}={}", self.path(), escape(value)))
            .await
    }

    pub async fn create(self, object: &impl Serialize) -> Result<K, Error> {
        let uri = format!("{}?fieldManager={MANAGER}", self.path());
        self.api.write(Method::POST, uri, JSON, object).await
    }

    /// The object as admission would leave it. Nothing is stored.
    pub async fn try_create(self, object: &impl Serialize) -> Result<K, Error> {
        let uri = format!("{}?dryRun=All", self.path());
        self.api.write(Method::POST, uri, JSON, object).await
    }

    /// Fails with a conflict unless the object's `resourceVersion` is current.
    pub async fn replace(self, name: &str, object: &impl Serialize) -> Result<K, Error> {
        let uri = format!("{}?fieldManager={MANAGER}", self.path_of(name));
        self.api.write(Method::PUT, uri, JSON, object).await
    }

    /// Server-side apply, which takes back the fields that others have changed and leaves the rest.
    pub async fn apply(self, name: &str, object: &impl Serialize) -> Result<K, Error> {
        let uri = format!("{}?fieldManager={MANAGER}&force=true", self.path_of(name));
        self.api.write(Method::PATCH, uri, APPLY, object).await
    }

    /// The object as an apply would leave it. Nothing is stored.
    pub async fn try_apply(self, name: &str, object: &impl Serialize) -> Result<K, Error> {
        let uri = format!(
            "{}?fieldManager={MANAGER}&force=true&dryRun=All",
            self.path_of(name)
        );
        self.api.write(Method::PATCH, uri, APPLY, object).await
    }

    pub async fn merge(self, name: &str, patch: &impl Serialize) -> Result<K, Error> {
        let uri = format!("{}?fieldManager={MANAGER}", self.path_of(name));
        self.api
            .write(Method::PATCH, uri, "application/merge-patch+json", patch)
            .await
    }

    /// Patches a pod's subresource `resize`. Containers are matched by name.
    pub async fn resize(self, name: &str, patch: &impl Serialize) -> Result<K, Error> {
        let uri = format!("{}/resize?fieldManager={MANAGER}", self.path_of(name));
        self.api
            .write(Method::PATCH, uri, STRATEGIC_MERGE, patch)
            .await
    }

    /// The pod as a resize would leave it. Nothing is stored.
    pub async fn try_resize(self, name: &str, patch: &impl Serialize) -> Result<K, Error> {
        let uri = format!("{}/resize?dryRun=All", self.path_of(name));
        self.api
            .write(Method::PATCH, uri, STRATEGIC_MERGE, patch)
            .await
    }

    pub async fn annotate(self, name: &str, key: &str, value: &str) -> Result<K, Error> {
        #[derive(Serialize)]
        struct Patch {
            metadata: ObjectMeta,
        }
        let metadata = ObjectMeta {
            annotations: Some([(key.into(), value.into())].into()),
            ..ObjectMeta::default()
        };
        self.merge(name, &Patch { metadata }).await
    }

    /// With a `uid`, only that object and not a later one of the same name. One that is gone is no error.
    pub async fn delete(self, name: &str, uid: Option<&str>) -> Result<(), Error> {
        self.delete_with(name, "Background", uid, None).await
    }

    /// With no grace period.
    pub async fn delete_at_once(self, name: &str, uid: Option<&str>) -> Result<(), Error> {
        self.delete_with(name, "Background", uid, Some(0)).await
    }

    /// Leaves all that the object owns.
    pub async fn delete_alone(self, name: &str) -> Result<(), Error> {
        self.delete_with(name, "Orphan", None, None).await
    }

    async fn delete_with(
        self,
        name: &str,
        propagation: &str,
        uid: Option<&str>,
        grace_period_seconds: Option<i64>,
    ) -> Result<(), Error> {
        let options = DeleteOptions {
            propagation_policy: Some(propagation.into()),
            preconditions: uid.map(|uid| Preconditions {
                uid: Some(uid.into()),
                ..Preconditions::default()
            }),
            grace_period_seconds,
            ..DeleteOptions::default()
        };
        let deleted =
            self.api
                .write::<IgnoredAny>(Method::DELETE, self.path_of(name), JSON, &options);
        match unless_missing(deleted.await) {
            Err(error) if uid.is_some() && error.is_conflict() => Ok(()),
            outcome => outcome.map(drop),
        }
    }
}

pub fn unless_missing<T>(outcome: Result<T, Error>) -> Result<Option<T>, Error> {
    match outcome {
        Err(error) if error.is_not_found() => Ok(None),
        other => other.map(Some),
    }
}

pub fn unless_forbidden<T>(outcome: Result<T, Error>) -> Result<Option<T>, Error> {
    match outcome {
        Err(Error::Forbidden { .. }) => Ok(None),
        other => other.map(Some),
    }
}

pub(crate) fn escape(text: &str) -> String {
    let escaped = text.bytes().map(|byte| match byte {
        b'-' | b'.' | b'_' => char::from(byte).to_string(),
        _ if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    });
    escaped.collect()
}
