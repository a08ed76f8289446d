//! One managed resource under test: what is applied, and what its status says.

use serde_json::{Value, json};

use crate::{Cache, Testbed, eventually, wait_until};

pub struct Manifest<'a> {
    pub bed: &'a Testbed,
    pub object: Value,
}

impl Testbed {
    /// A `RedisCluster` in the default namespace. Nothing is sent before [`Manifest::apply`].
    pub fn redis_cluster(&self, name: &str, for_provider: &Value) -> Manifest<'_> {
        let mut manifest = self.manifest("RedisCluster", name, for_provider);
        manifest.set("metadata.namespace", "default");
        manifest
    }

    pub fn manifest(&self, kind: &str, name: &str, for_provider: &Value) -> Manifest<'_> {
        let object = json!({
            "apiVersion": "rediskube.io/v1alpha1",
            "kind": kind,
            "metadata": {"name": name},
            "spec": {"forProvider": for_provider},
        });
        Manifest { bed: self, object }
    }
}

impl<'a> Manifest<'a> {
    /// `path` is such as `spec.maxDisruption`. Null removes the field.
    pub fn set(&mut self, path: &str, value: impl Into<Value>) -> &mut Self {
        let (parents, name) = path.rsplit_once('.').expect("a nested field");
        let parent = (parents.split('.')).fold(&mut self.object, |at, step| &mut at[step]);
        put(parent, name, value.into());
        self
    }

    /// `path` is within `forProvider`.
    pub fn argument(&mut self, path: &str, value: impl Into<Value>) -> &mut Self {
        self.set(&format!("spec.forProvider.{path}"), value)
    }

    pub fn annotate(&mut self, key: &str, value: impl Into<Value>) -> &mut Self {
        put(
            &mut self.object["metadata"]["annotations"],
            key,
            value.into(),
        );
        self
    }

    #[track_caller]
    pub fn apply(&self) -> &Self {
        self.bed.apply(&self.object.to_string());
        self
    }

    fn text(&self, pointer: &str) -> Option<&str> {
        self.object.pointer(pointer)?.as_str()
    }

    pub fn name(&self) -> &str {
        self.text("/metadata/name").expect("a name")
    }

    fn path(&self) -> String {
        let within = self
            .text("/metadata/namespace")
            .map(|it| format!("namespaces/{it}/"));
        let kind = self.text("/kind").expect("a kind").to_lowercase();
        let (within, name) = (within.unwrap_or_default(), self.name());
        format!("/apis/rediskube.io/v1alpha1/{within}{kind}s/{name}")
    }

    /// As the API server has it now.
    #[track_caller]
    pub fn stored(&self) -> Option<Value> {
        self.bed.read(&self.path())
    }

    #[track_caller]
    pub fn at_provider(&self) -> Value {
        self.stored().expect("the object")["status"]["atProvider"].take()
    }

    /// Waits for a status of the present generation that passes `test`, and returns it.
    #[track_caller]
    pub fn await_status(&self, what: &str, test: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("{} {what}", self.name()), || {
            let mut stored = self.stored().ok_or("it is gone")?;
            let status = stored["status"].take();
            let is_current = status["observedGeneration"] == stored["metadata"]["generation"];
            match is_current && test(&status) {
                true => Ok(status),
                false => Err(format!(
                    "{}\n{}",
                    status["conditions"], status["atProvider"]["findings"]
                )),
            }
        })
    }

    /// Waits until Flux would call it healthy, and returns `atProvider`.
    #[track_caller]
    pub fn settles(&self) -> Value {
        let is_settled = |status: &Value| {
            let holds = |kind| condition(status, kind)["status"] == "True";
            holds("Synced") && holds("Ready") && !holds("Reconciling") && !holds("Stalled")
        };
        self.await_status("to settle", is_settled)["atProvider"].take()
    }

    /// Waits until it is stalled for `reason`, and returns the message.
    #[track_caller]
    pub fn stalls(&self, reason: &str) -> String {
        self.shows("Stalled", reason)
    }

    /// Waits until a condition has this reason, and returns its message.
    #[track_caller]
    pub fn shows(&self, kind: &str, reason: &str) -> String {
        let what = format!("to have {kind} with the reason {reason}");
        let status = self.await_status(&what, |it| condition(it, kind)["reason"] == reason);
        let message = condition(&status, kind)["message"].as_str();
        message.unwrap_or_default().to_owned()
    }

    /// It does not wait.
    #[track_caller]
    pub fn delete(&self) -> &Self {
        self.bed
            .kubectl(&["delete", "--raw", &self.path()])
            .succeeds();
        self
    }

    #[track_caller]
    pub fn goes(&self) {
        wait_until(&format!("{} to go", self.name()), || {
            self.stored().is_none()
        });
    }

    /// The servers of a cluster in the default namespace. Its Terraform is not initialised.
    pub fn servers(&self) -> Cache<'a> {
        let mut cache = self
            .bed
            .uninitialised_cache(crate::Cli::Terraform, self.name());
        if let Some(mode) = self.text("/spec/forProvider/mode") {
            cache.set("mode", format!("{mode:?}"));
        }
        cache
    }
}

/// Null if the status has none of that type.
pub fn condition<'a>(status: &'a Value, kind: &str) -> &'a Value {
    let mut all = status["conditions"].as_array().into_iter().flatten();
    all.find(|it| it["type"] == kind).unwrap_or(&Value::Null)
}

fn put(parent: &mut Value, name: &str, value: Value) {
    match (value, parent) {
        (Value::Null, Value::Object(fields)) => drop(fields.remove(name)),
        (Value::Null, _) => {}
        (value, parent) => parent[name] = value,
    }
}
