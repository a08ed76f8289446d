//! Calls on the objects of one namespace, as plain JSON.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::Method;
use rediskube_engine::Fault;
use rediskube_model::names::MANAGER;
use rediskube_model::takeover::ControllerKind;
use serde_json::{Value, json};

use crate::connection::{Connection, Error};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Kind {
    pub name: &'static str,
    pub api_version: &'static str,
    plural: &'static str,
}

impl Kind {
    pub const CLAIM: Self = Self::new("PersistentVolumeClaim", "v1", "persistentvolumeclaims");
    pub const CONFIG_MAP: Self = Self::new("ConfigMap", "v1", "configmaps");
    pub const DISRUPTION_BUDGET: Self =
        Self::new("PodDisruptionBudget", "policy/v1", "poddisruptionbudgets");
    pub const EVENT: Self = Self::new("Event", "v1", "events");
    pub const LEASE: Self = Self::new("Lease", "coordination.k8s.io/v1", "leases");
    pub const NETWORK_POLICY: Self =
        Self::new("NetworkPolicy", "networking.k8s.io/v1", "networkpolicies");
    pub const POD_MONITOR: Self =
        Self::new("PodMonitor", "monitoring.coreos.com/v1", "podmonitors");
    pub const SERVICE_MONITOR: Self = Self::new(
        "ServiceMonitor",
        "monitoring.coreos.com/v1",
        "servicemonitors",
    );
    pub const DEPLOYMENT: Self = Self::new("Deployment", "apps/v1", "deployments");
    pub const NAMESPACE: Self = Self::new("Namespace", "v1", "namespaces");
    pub const NODE: Self = Self::new("Node", "v1", "nodes");
    pub const POD: Self = Self::new("Pod", "v1", "pods");
    pub const SECRET: Self = Self::new("Secret", "v1", "secrets");
    pub const SERVICE: Self = Self::new("Service", "v1", "services");
    pub const STATEFUL_SET: Self = Self::new("StatefulSet", "apps/v1", "statefulsets");

    pub fn of_controller(kind: ControllerKind) -> Self {
        match kind {
            ControllerKind::StatefulSet => Self::STATEFUL_SET,
            ControllerKind::Deployment => Self::DEPLOYMENT,
            ControllerKind::ReplicaSet => Self::new("ReplicaSet", "apps/v1", "replicasets"),
            ControllerKind::DaemonSet => Self::new("DaemonSet", "apps/v1", "daemonsets"),
        }
    }

    pub const fn new(name: &'static str, api_version: &'static str, plural: &'static str) -> Self {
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
}

impl Api {
    pub fn new(connection: &Connection, namespace: &str) -> Self {
        Self {
            client: connection.client(),
            namespace: Some(namespace.to_owned()),
        }
    }

    pub fn everywhere(connection: &Connection) -> Self {
        Self {
            client: connection.client(),
            namespace: None,
        }
    }

    pub fn in_namespace(&self, namespace: Option<&str>) -> Self {
        Self {
            client: self.client.clone(),
            namespace: namespace.map(str::to_owned),
        }
    }

    pub fn pods(&self) -> kube::Api<k8s_openapi::api::core::v1::Pod> {
        kube::Api::namespaced(
            self.client.clone(),
            self.namespace.as_deref().unwrap_or_default(),
        )
    }

    fn collection(&self, kind: Kind) -> String {
        let root = if kind.api_version.contains('/') {
            "apis"
        } else {
            "api"
        };
        let namespace = self
            .namespace
            .as_ref()
            .filter(|_| ![Kind::NODE, Kind::NAMESPACE].contains(&kind));
        let scope = namespace
            .map(|namespace| format!("namespaces/{}/", escape(namespace)))
            .unwrap_or_default();
        format!("/{root}/{}/{scope}{}", kind.api_version, kind.plural)
    }

    fn path(&self, kind: Kind, name: &str) -> String {
        format!("{}/{}", self.collection(kind), escape(name))
    }

    async fn send(
        &self,
        method: Method,
        uri: String,
        content_type: &str,
        body: Option<&Value>,
    ) -> Result<Value, Error> {
        let request = http::Request::builder()
            .method(method)
            .uri(uri)
            .header(http::header::CONTENT_TYPE, content_type)
            .body(
                body.map(|body| body.to_string().into_bytes())
                    .unwrap_or_default(),
            )
            .map_err(|error| Error::Other(error.to_string()))?;
        Ok(self.client.request(request).await?)
    }

    async fn call(
        &self,
        method: Method,
        uri: String,
        body: Option<&Value>,
    ) -> Result<Value, Error> {
        self.send(method, uri, "application/json", body).await
    }

    pub async fn get(&self, kind: Kind, name: &str) -> Result<Option<Value>, Error> {
        unless_missing(self.call(Method::GET, self.path(kind, name), None).await)
    }

    /// What the API server says of its own version. Any account may ask.
    pub async fn version(&self) -> Result<Value, Error> {
        self.call(Method::GET, "/version".into(), None).await
    }

    pub async fn list(&self, kind: Kind, labels: &str) -> Result<Vec<Value>, Error> {
        self.list_where(kind, "labelSelector", labels).await
    }

    pub async fn list_where(
        &self,
        kind: Kind,
        selector: &str,
        condition: &str,
    ) -> Result<Vec<Value>, Error> {
        let uri = format!("{}?{selector}={}", self.collection(kind), escape(condition));
        match self
            .call(Method::GET, uri, None)
            .await?
            .get_mut("items")
            .map(Value::take)
        {
            Some(Value::Array(items)) => Ok(items),
            _ => Ok(Vec::new()),
        }
    }

    /// Reads a long list a page at a time, and keeps only what `pick` gives.
    pub async fn scan<T>(
        &self,
        kind: Kind,
        pick: impl Fn(Value) -> Option<T>,
    ) -> Result<Vec<T>, Error> {
        let (mut picked, mut token) = (Vec::new(), String::new());
        loop {
            let uri = format!(
                "{}?limit=500&continue={}",
                self.collection(kind),
                escape(&token)
            );
            let mut page = self.call(Method::GET, uri, None).await?;
            if let Some(Value::Array(objects)) = page.get_mut("items").map(Value::take) {
                picked.extend(objects.into_iter().filter_map(&pick));
            }
            token = text(&page["metadata"]["continue"]).to_owned();
            if token.is_empty() {
                return Ok(picked);
            }
        }
    }

    /// The custom resource that an owner reference names.
    pub async fn owner(&self, reference: &Value) -> Result<Option<Value>, Error> {
        let group: Vec<String> = text(&reference["apiVersion"])
            .split('/')
            .map(escape)
            .collect();
        let root = format!("/apis/{}", group.join("/"));
        let served =
            unless_missing(self.call(Method::GET, root.clone(), None).await)?.unwrap_or_default();
        let mut resources = items(&served["resources"]).iter();
        let Some(resource) = resources
            .find(|each| each["kind"] == reference["kind"] && !text(&each["name"]).contains('/'))
        else {
            return Ok(None);
        };
        let namespace = self
            .namespace
            .as_ref()
            .filter(|_| resource["namespaced"] == true);
        let scope = namespace
            .map(|namespace| format!("/namespaces/{}", escape(namespace)))
            .unwrap_or_default();
        let uri = format!(
            "{root}{scope}/{}/{}",
            escape(text(&resource["name"])),
            escape(text(&reference["name"]))
        );
        unless_missing(self.call(Method::GET, uri, None).await)
    }

    /// Leaves all that the object owns.
    pub async fn delete_alone(&self, kind: Kind, name: &str) -> Result<(), Error> {
        let options = json!({"propagationPolicy": "Orphan"});
        unless_missing(
            self.call(Method::DELETE, self.path(kind, name), Some(&options))
                .await,
        )
        .map(drop)
    }

    pub async fn create(&self, kind: Kind, object: &Value) -> Result<Value, Error> {
        self.call(
            Method::POST,
            format!("{}?fieldManager={MANAGER}", self.collection(kind)),
            Some(object),
        )
        .await
    }

    /// The object as admission would leave it. Nothing is stored.
    pub async fn try_create(&self, kind: Kind, object: &Value) -> Result<Value, Error> {
        self.call(
            Method::POST,
            format!("{}?dryRun=All", self.collection(kind)),
            Some(object),
        )
        .await
    }

    /// Fails with a conflict unless the object's `resourceVersion` is current.
    pub async fn replace(&self, kind: Kind, object: &Value) -> Result<Value, Error> {
        self.call(
            Method::PUT,
            format!(
                "{}?fieldManager={MANAGER}",
                self.path(kind, name_of(object))
            ),
            Some(object),
        )
        .await
    }

    /// Server-side apply, which takes back the fields that others have changed and leaves the rest.
    pub async fn apply(&self, kind: Kind, object: &Value) -> Result<Value, Error> {
        let uri = format!(
            "{}?fieldManager={MANAGER}&force=true",
            self.path(kind, name_of(object))
        );
        self.send(
            Method::PATCH,
            uri,
            "application/apply-patch+yaml",
            Some(object),
        )
        .await
    }

    pub async fn merge(&self, kind: Kind, name: &str, patch: &Value) -> Result<Value, Error> {
        let uri = format!("{}?fieldManager={MANAGER}", self.path(kind, name));
        self.send(
            Method::PATCH,
            uri,
            "application/merge-patch+json",
            Some(patch),
        )
        .await
    }

    /// With a `uid`, only that object and not a later one of the same name. One that is gone is no error.
    pub async fn delete(&self, kind: Kind, name: &str, uid: Option<&str>) -> Result<(), Error> {
        let options = json!({"propagationPolicy": "Background", "preconditions": {"uid": uid}});
        match self
            .call(Method::DELETE, self.path(kind, name), Some(&options))
            .await
        {
            Err(error) if uid.is_some() && error.is_conflict() => Ok(()),
            outcome => unless_missing(outcome).map(drop),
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

/// The entries of a Secret that are text.
pub fn decode(secret: &Value) -> BTreeMap<String, String> {
    let entries = secret["data"].as_object().into_iter().flatten();
    entries
        .filter_map(|(key, value)| {
            Some((
                key.clone(),
                String::from_utf8(STANDARD.decode(text(value)).ok()?).ok()?,
            ))
        })
        .collect()
}

fn escape(text: &str) -> String {
    let escaped = text.bytes().map(|byte| match byte {
        b'-' | b'.' | b'_' => char::from(byte).to_string(),
        _ if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    });
    escaped.collect()
}

/// A string field, or `""`.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A list field, or none.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn name_of(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub fn is_deleting(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

/// The status condition of this type, or null.
pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    items(&object["status"]["conditions"])
        .iter()
        .find(|condition| condition["type"] == kind)
        .unwrap_or(&Value::Null)
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        if error.is_transient() || matches!(error, Error::Other(_)) {
            Self::Passing(error.to_string())
        } else {
            Self::Final(error.to_string())
        }
    }
}
