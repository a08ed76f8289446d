//! One look at a managed resource, in the parts that are the same for every kind.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{Api, Patch, PatchParams};
use kube::runtime::events::EventType;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::{Resource, ResourceExt};
use rediskube_kubernetes::connection::Error;
use serde_json::{Value, json};

use super::api::conditions::{Note, Readiness, State, conditions};
use super::api::{
    EXTERNAL_NAME_ANNOTATION, FINALIZER, GROUP, Kind, Managed, Policy, Status, naming,
};
use super::context::Context;
use super::pace::Pace;

pub trait Reconcile: Kind {
    /// It is not called for an object that is paused, or deleted with the order to leave things be.
    fn reconcile(pass: &mut Pass<Self>) -> impl Future<Output = Verdict> + Send;
}

pub enum Verdict {
    /// With the time of the next pass, if that must come before the next poll.
    Report(State, Option<Duration>),
    /// The status stays as it is.
    Again(Duration),
    /// The object is being deleted, and nothing more depends on it.
    Release,
}

impl From<State> for Verdict {
    fn from(state: State) -> Self {
        Self::Report(state, None)
    }
}

impl From<Error> for Verdict {
    fn from(error: Error) -> Self {
        State::Retrying(Note::new(
            "CannotObserveExternalResource",
            error.to_string(),
        ))
        .into()
    }
}

pub struct Pass<K: Kind> {
    pub cx: Arc<Context>,
    pub object: Managed<K>,
    /// That of the last pass, for this one to amend.
    pub at_provider: K::AtProvider,
    /// `None` leaves `Ready` as it is.
    pub readiness: Option<Readiness>,
    pub pace: Pace,
    store: Store<Managed<K>>,
    /// What the watch showed when the pass began, which may be older than `object`.
    watched_orders: String,
}

pub fn api<K: Kind>(cx: &Context, namespace: Option<&str>) -> Api<Managed<K>> {
    match namespace {
        Some(namespace) => Api::namespaced_with(cx.connection.client(), namespace, &()),
        None => Api::all(cx.connection.client()),
    }
}

/// Returns when the next pass is due.
pub async fn run<K: Reconcile>(
    cx: Arc<Context>,
    store: Store<Managed<K>>,
    watched: Arc<Managed<K>>,
) -> Result<Option<Duration>, Error> {
    // The watch may not yet show what the last pass wrote, and the status says what is ours.
    let objects = api::<K>(&cx, watched.namespace().as_deref());
    let Some(object) = objects.get_opt(&watched.name_any()).await? else {
        return Ok(None);
    };
    let uid = object.uid().unwrap_or_default();
    let mut pass = Pass {
        at_provider: naming::read(&object.status.at_provider),
        readiness: None,
        pace: cx.paces.take(&uid),
        watched_orders: watched.orders(),
        cx,
        object,
        store,
    };
    let outcome = pass.conduct().await;
    (pass.cx.paces).keep(uid, pass.pace, pass.cx.settings.poll_interval);
    outcome
}

impl<K: Reconcile> Pass<K> {
    async fn conduct(&mut self) -> Result<Option<Duration>, Error> {
        let is_held = self.object.finalizers().iter().any(|it| it == FINALIZER);
        let verdict = if self.object.is_deleted() && !is_held {
            return Ok(None);
        } else if self.object.is_deleted() && self.is_uninstalled().await? {
            Verdict::Release
        } else if self.object.is_paused() {
            State::Paused.into()
        } else if self.object.is_deleted() && !self.allows(Policy::Delete) {
            Verdict::Release
        } else {
            self.adopt(is_held).await?;
            Box::pin(K::reconcile(self)).await
        };
        match verdict {
            Verdict::Report(state, again) => self.report(&state).await.map(|()| again),
            Verdict::Again(delay) => Ok(Some(delay)),
            Verdict::Release => {
                let others = self
                    .object
                    .finalizers()
                    .iter()
                    .filter(|it| *it != FINALIZER);
                let metadata = json!({ "finalizers": Vec::from_iter(others) });
                self.amend(metadata).await.map(|()| None)
            }
        }
    }

    /// Deleting a definition deletes all its objects, and that must leave every cluster serving.
    async fn is_uninstalled(&self) -> Result<bool, Error> {
        let definitions: Api<CustomResourceDefinition> = Api::all(self.cx.connection.client());
        let name = format!("{}.{GROUP}", K::PLURAL);
        let definition = definitions.get_metadata_opt(&name).await?;
        // One that was removed by force leaves its deleted objects in etcd for the next one to find.
        let deleted = &self.object.metadata.deletion_timestamp;
        Ok(definition.is_none_or(|it| {
            it.metadata.deletion_timestamp.is_some() || it.metadata.creation_timestamp >= *deleted
        }))
    }

    async fn adopt(&mut self, is_held: bool) -> Result<(), Error> {
        if is_held && self.object.annotation(EXTERNAL_NAME_ANNOTATION).is_some() {
            return Ok(());
        }
        let mut finalizers = self.object.finalizers().to_vec();
        finalizers.extend((!is_held).then(|| FINALIZER.to_owned()));
        let annotations = json!({ EXTERNAL_NAME_ANNOTATION: self.object.external_name() });
        self.amend(json!({ "finalizers": finalizers, "annotations": annotations }))
            .await
    }

    /// Fails with a conflict if someone else has changed the object meanwhile.
    async fn amend(&mut self, mut metadata: Value) -> Result<(), Error> {
        metadata["resourceVersion"] = json!(self.object.resource_version());
        let patch = Patch::Merge(json!({ "metadata": metadata }));
        let (name, params) = (self.object.name_any(), PatchParams::default());
        self.object = self.api().patch(&name, &params, &patch).await?;
        Ok(())
    }
}

impl<K: Kind> Pass<K> {
    fn api(&self) -> Api<Managed<K>> {
        api(&self.cx, self.object.namespace().as_deref())
    }

    pub fn allows(&self, policy: Policy) -> bool {
        self.object.spec.management_policies.allow(policy)
    }

    /// Whether the object now asks for something else than when the pass began.
    pub fn is_outdated(&self) -> bool {
        let now = self.store.get(&ObjectRef::from_obj(&self.object));
        now.is_none_or(|it| ![&self.watched_orders, &self.object.orders()].contains(&&it.orders()))
    }

    /// What makes one attempt the same as an earlier one, so that it waits longer after each.
    pub fn occasion(&self, what: &str) -> String {
        let nodes = self.cx.nodes.borrow().revision;
        format!("{} {nodes} {what}", self.object.orders())
    }

    /// What to answer while an attempt must wait after the last one.
    pub fn back_off(&self, occasion: &str) -> Option<Verdict> {
        let left = self.pace.delay(occasion, Instant::now())?;
        let failure = self.pace.last_failure(occasion);
        let again = || State::working("Unfinished", "Something is left to do, and is tried again.");
        let state = failure.cloned().unwrap_or_else(again);
        Some(Verdict::Report(state, Some(left)))
    }

    /// Notes an attempt. The next pass reads what it has left.
    pub fn attempted(&mut self, occasion: String, failure: Option<State>) -> Verdict {
        (self.pace).attempted(occasion, failure.clone(), Instant::now());
        match failure {
            Some(state) => Verdict::Report(state, Some(Duration::ZERO)),
            None => Verdict::Again(Duration::ZERO),
        }
    }

    pub async fn event(&self, type_: EventType, note: &Note) {
        (self.cx.event(&self.object.object_ref(&()), type_, note)).await;
    }

    /// Stores the status if it has changed. A new reason for trouble is an event too.
    pub async fn report(&mut self, state: &State) -> Result<(), Error> {
        let (generation, before) = (self.object.generation(), &self.object.status);
        // Kubernetes keeps whole seconds.
        let now = Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default();
        let status = Status {
            observed_generation: generation,
            conditions: conditions(
                &before.conditions,
                (state, self.readiness),
                generation,
                &Time(now),
            ),
            at_provider: naming::write(&self.at_provider),
        };
        if status == *before {
            return Ok(());
        }
        if let State::Retrying(note) | State::Stalled(note) = state
            && !before.conditions.iter().any(|it| it.reason == note.reason)
        {
            self.event(EventType::Warning, note).await;
        }
        let operations = json!([
            { "op": "test", "path": "/metadata/uid", "value": self.object.uid() },
            { "op": "add", "path": "/status", "value": status },
        ]);
        let operations = serde_json::from_value(operations);
        let patch = Patch::<()>::Json(operations.map_err(|it| Error::Other(it.to_string()))?);
        let (name, params) = (self.object.name_any(), PatchParams::default());
        let stored = self.api().patch_status(&name, &params, &patch).await?;
        // The spec stays that which this pass acts on.
        self.object.status = stored.status;
        if stored.metadata.generation == self.object.metadata.generation
            && stored.metadata.finalizers == self.object.metadata.finalizers
        {
            self.object.metadata.resource_version = stored.metadata.resource_version;
        }
        Ok(())
    }
}
