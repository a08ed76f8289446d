//! Feeds kube's controller runtime: what is watched, and what calls for a pass.

use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use futures::stream::{self, BoxStream};
use futures::{FutureExt, Stream, StreamExt};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolumeClaim, Pod, Service};
use kube::core::PartialObjectMeta;
use kube::runtime::controller::{self, Action};
use kube::runtime::reflector::{ObjectRef, Store, store};
use kube::runtime::watcher::{self, Event};
use kube::runtime::{WatchStreamExt, applier};
use kube::{Api, Resource, ResourceExt};
use rediskube_kubernetes::connection::Error;
use rediskube_model::names::{CLUSTER_LABEL, MANAGED_BY_LABEL, MANAGER};
use rediskube_service::cluster::ClusterId;
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use super::context::Context;
use super::metrics;
use super::nodes::NodesSeen;

/// One deletion changes several objects.
const DEBOUNCE: Duration = Duration::from_millis(200);
const RETRY: Duration = Duration::from_secs(5);

pub trait Watched:
    Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static
{
}

impl<T: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static>
    Watched for T
{
}

/// It starts again, with a back-off, after any error.
pub fn events<T: Watched>(api: Api<T>, labels: &str) -> BoxStream<'static, Event<T>> {
    let config = watcher::Config::default().labels(labels);
    let events = watcher::watcher(api, config).default_backoff();
    let without_errors =
        events.filter_map(async |event| event.map_err(|it| watch_failed(&T::plural(&()), it)).ok());
    without_errors.boxed()
}

fn watch_failed(plural: &str, error: watcher::Error) {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    let error = match error {
        InitialListFailed(it) | WatchStartFailed(it) | WatchFailed(it) => Error::from(it),
        WatchError(status) => Error::from_status(status.code, &status.message),
        other @ watcher::Error::NoResourceVersion => Error::Other(other.to_string()),
    };
    match error.code() {
        // Every watch grows too old in time, and begins again with a list.
        Some(410) => return,
        Some(404) => tracing::warn!(
            "cannot watch {plural}, since their CustomResourceDefinition is missing. Install it with \
             `terraform-provider-rediskube manifests --crds | kubectl apply -f -`"
        ),
        _ => tracing::warn!("cannot watch {plural}: {error}"),
    }
    metrics::watch_failed(plural);
}

pub fn metadata<T>(cx: &Context, namespace: Option<&str>) -> Api<PartialObjectMeta<T>>
where
    T: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
{
    match namespace {
        Some(namespace) => Api::namespaced(cx.connection.client(), namespace),
        None => Api::all(cx.connection.client()),
    }
}

pub fn cluster_of(object: &impl ResourceExt) -> Option<ClusterId> {
    Some(ClusterId {
        namespace: object.namespace()?,
        name: object.labels().get(CLUSTER_LABEL)?.clone(),
    })
}

/// The clusters of which an object has changed. The rarer kinds and the Secrets wait for the poll.
pub fn touched(cx: &Context, namespace: Option<&str>) -> BoxStream<'static, ClusterId> {
    fn of<T: Watched>(api: Api<T>) -> BoxStream<'static, ClusterId> {
        let events = events(api, &format!("{MANAGED_BY_LABEL}={MANAGER}"));
        let ids = events.filter_map(async |event| match event {
            Event::Apply(it) | Event::Delete(it) | Event::InitApply(it) => cluster_of(&it),
            Event::Init | Event::InitDone => None,
        });
        ids.boxed()
    }
    stream::select_all([
        of(metadata::<StatefulSet>(cx, namespace)),
        of(metadata::<Pod>(cx, namespace)),
        of(metadata::<PersistentVolumeClaim>(cx, namespace)),
        of(metadata::<Service>(cx, namespace)),
        of(metadata::<ConfigMap>(cx, namespace)),
    ])
    .boxed()
}

/// The objects of one kind, and those of them whose `orders` have changed.
pub struct Queue<T: Watched> {
    pub store: Store<T>,
    changed: BoxStream<'static, ObjectRef<T>>,
}

impl<T: Watched> Queue<T> {
    pub fn new(events: BoxStream<'static, Event<T>>, orders: fn(&T) -> String) -> Self {
        let (store, mut writer) = store();
        let mut known = HashMap::new();
        let reader = store.clone();
        let changed = events.flat_map(move |event| {
            let event = event.modify(|it| it.managed_fields_mut().clear());
            writer.apply_watcher_event(&event);
            let due = match event {
                Event::Apply(it) => {
                    let (key, now) = (ObjectRef::from_obj(&it), orders(&it));
                    let is_new = known.insert(key.clone(), now.clone()) != Some(now);
                    Vec::from_iter(is_new.then_some(key))
                }
                Event::Delete(it) => {
                    known.remove(&ObjectRef::from_obj(&it));
                    Vec::new()
                }
                Event::InitDone => {
                    let entry = |it: Arc<T>| (ObjectRef::from_obj(&*it), orders(&it));
                    known = reader.state().into_iter().map(entry).collect();
                    known.keys().cloned().collect()
                }
                Event::Init | Event::InitApply(_) => Vec::new(),
            };
            stream::iter(due)
        });
        Self {
            store,
            changed: changed.boxed(),
        }
    }

    /// Also runs a pass for each object that `concerns` finds an item of `stream` to be about.
    pub fn with<I: Send + 'static>(
        self,
        stream: impl Stream<Item = I> + Send + 'static,
        concerns: fn(&I, &T) -> bool,
    ) -> Self {
        let store = self.store.clone();
        let more = stream.flat_map(move |item| {
            let concerned = store.state_filter(|it| concerns(&item, it));
            stream::iter((concerned.into_iter()).map(|it| ObjectRef::from_obj(&*it)))
        });
        Self {
            store: self.store,
            changed: stream::select(self.changed, more).boxed(),
        }
    }

    /// Runs until the controller stops and the passes under way have ended. A change of the nodes
    /// calls for a pass over everything. `pass` gives the time of the next, if it is before the poll.
    pub async fn run<F>(self, cx: Arc<Context>, pass: impl Fn(Arc<T>) -> F + Send)
    where
        F: Future<Output = Result<Option<Duration>, Error>> + Send + 'static,
    {
        let Self { store, changed } = self.with(changes(cx.nodes.subscribe()), |(), _| true);
        let requests = changed.take_until(cx.stop.clone().cancelled_owned());
        // Each in a task of its own and with no limit, so that a slow or panicking one holds up no other.
        let reconcile = move |object: Arc<T>, cx: Arc<Context>| {
            let task = tokio::spawn(cx.term.confine(pass(object)));
            let action = metrics::pass(T::kind(&()).into(), task).map(move |ended| {
                let again = ended.map_err(|it| Error::Other(it.to_string()))??;
                // Passes that began together drift apart.
                let poll = cx
                    .settings
                    .poll_interval
                    .mul_f64(rand::random_range(0.9..1.1));
                Ok(Action::requeue(again.map_or(poll, |it| it.min(poll))))
            });
            action.boxed()
        };
        let after_error = |object: Arc<T>, error: &Error, _| {
            if error.is_conflict() {
                return Action::requeue(Duration::ZERO);
            }
            tracing::warn!("{}: {error}", ObjectRef::from_obj(&*object));
            Action::requeue(RETRY)
        };
        let config = controller::Config::default().debounce(DEBOUNCE);
        let requests = requests.map(Ok::<_, Error>);
        // The runtime would wait for a list that may never come, also once it is told to stop.
        let (listed, stop) = (store.clone(), cx.stop.clone());
        let never_listed = async move {
            stop.cancelled().await;
            if listed.wait_until_ready().now_or_never().is_some() {
                std::future::pending::<()>().await;
            }
        };
        let passes = applier(reconcile, after_error, cx, store, requests, config);
        passes.take_until(never_listed).for_each(async |_| ()).await;
    }
}

fn changes(nodes: watch::Receiver<NodesSeen>) -> impl Stream<Item = ()> + Send {
    /// An autoscaler may change some node every second.
    const AT_MOST_EVERY: Duration = Duration::from_secs(3);
    stream::unfold((nodes, Duration::ZERO), async |(mut nodes, pause)| {
        tokio::time::sleep(pause).await;
        nodes.changed().await.ok()?;
        Some(((), (nodes, AT_MOST_EVERY)))
    })
}
