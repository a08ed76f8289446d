//! What Prometheus reads. There is one set for the process, as there is one log.

use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::Instant;

use kube::ResourceExt;
use kube::runtime::reflector::Store;
use prometheus_client::encoding::text::{encode, encode_registry};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry};
use rediskube_kubernetes::connection;
use rediskube_reconcile::repair::Nodes;
use rediskube_service::cluster::Error;
use tokio::task::{JoinError, JoinHandle};

use super::api::{Kind, Managed};
use super::words::is_interruption;

const PREFIX: &str = "rediskube_controller";
/// In seconds. A pass that changes a cluster lasts as long as the change.
const PASS_BUCKETS: [f64; 9] = [0.05, 0.25, 1.0, 2.5, 10.0, 30.0, 120.0, 600.0, 3600.0];
const OPERATIONS: [&str; 5] = [
    "Creating",
    "Updating",
    "Repairing",
    "Deleting",
    "ChangingOwner",
];

type Labels<const N: usize> = [(&'static str, String); N];
type Conditions = Family<Labels<5>, Gauge>;
type Reporter = Box<dyn Fn(&Conditions) + Send>;

static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

struct Metrics {
    leader: Gauge,
    passes: Family<Labels<2>, Histogram>,
    operations: Family<Labels<2>, Counter>,
    nodes: Gauge,
    nodes_down: Gauge,
    watch_errors: Family<Labels<1>, Counter>,
    reporters: Mutex<Vec<Reporter>>,
    registry: Registry,
}

impl Metrics {
    fn new() -> Self {
        fn add<M: Metric + Clone + Default>(to: &mut Registry, name: &str, help: &str) -> M {
            let metric = M::default();
            to.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix(PREFIX);
        let to = &mut registry;
        let histogram: fn() -> Histogram = || Histogram::new(PASS_BUCKETS);
        let passes = Family::new_with_constructor(histogram);
        to.register(
            "pass_duration_seconds",
            "Passes that have ended",
            passes.clone(),
        );
        let metrics = Self {
            leader: add(to, "leader", "Whether this process leads"),
            passes,
            operations: add(to, "operations", "Operations on clusters that have ended"),
            nodes: add(to, "nodes", "The nodes that the leader knows of"),
            nodes_down: add(to, "nodes_down", "The nodes that are not ready"),
            watch_errors: add(to, "watch_errors", "Lists and watches that have failed"),
            reporters: Mutex::default(),
            registry,
        };
        // Prometheus sees no increase in a counter that first appears with 1.
        for name in OPERATIONS {
            for outcome in ["success", "interrupted", "failure"] {
                metrics.operation(name, outcome);
            }
        }
        metrics
    }

    fn operation(&self, name: &str, outcome: &str) -> Counter {
        let labels = [("operation", name.into()), ("outcome", outcome.into())];
        self.operations.get_or_create_owned(&labels)
    }
}

pub fn leading(is_leader: bool) {
    METRICS.leader.set(is_leader.into());
}

pub fn nodes(Nodes { down, all }: Nodes) {
    METRICS.nodes.set(all.try_into().unwrap_or(i64::MAX));
    METRICS.nodes_down.set(down.try_into().unwrap_or(i64::MAX));
}

pub fn watch_failed(plural: &str) {
    let labels = [("resource", plural.into())];
    METRICS.watch_errors.get_or_create(&labels).inc();
}

/// Waits for a pass that has just begun.
pub async fn pass<T>(
    kind: String,
    task: JoinHandle<Result<T, connection::Error>>,
) -> Result<Result<T, connection::Error>, JoinError> {
    let begun = Instant::now();
    let ended = task.await;
    let result = match &ended {
        Ok(Ok(_)) => "success",
        Ok(Err(error)) if error.is_conflict() => "conflict",
        Ok(Err(_)) => "error",
        Err(_) => "panic",
    };
    let labels = [("kind", kind), ("result", result.into())];
    (METRICS.passes.get_or_create(&labels)).observe(begun.elapsed().as_secs_f64());
    ended
}

/// `name` is the reason of the event with which it began.
pub fn operation(name: &str, outcome: &Result<(), Error>) {
    let outcome = match outcome {
        Ok(()) => "success",
        Err(error) if is_interruption(error) => "interrupted",
        Err(_) => "failure",
    };
    METRICS.operation(name, outcome).inc();
}

/// Each scrape reads the conditions from the store, so nothing is kept of an object that has gone.
pub fn show_conditions<K: Kind>(store: Store<Managed<K>>) {
    let report = move |conditions: &Conditions| {
        for object in store.state() {
            for condition in &object.status.conditions {
                let labels = [
                    ("kind", K::KIND.into()),
                    // Prometheus gives the label `namespace` to that of the pod.
                    ("object_namespace", object.namespace().unwrap_or_default()),
                    ("name", object.name_any()),
                    ("condition", condition.type_.clone()),
                    ("reason", condition.reason.clone()),
                ];
                (conditions.get_or_create(&labels)).set((condition.status == "True").into());
            }
        }
    };
    let reporters = METRICS.reporters.lock();
    (reporters.unwrap_or_else(PoisonError::into_inner)).push(Box::new(report));
}

/// In the OpenMetrics text format.
pub fn render() -> String {
    let (mut of_objects, conditions) = (Registry::with_prefix(PREFIX), Conditions::default());
    for report in &*(METRICS.reporters.lock()).unwrap_or_else(PoisonError::into_inner) {
        report(&conditions);
    }
    of_objects.register(
        "condition",
        "Whether an object's condition is true",
        conditions,
    );
    let mut text = String::new();
    // Writing to a string cannot fail.
    let _ = encode_registry(&mut text, &METRICS.registry);
    let _ = encode(&mut text, &of_objects);
    text
}
