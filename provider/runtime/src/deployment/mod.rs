//! One Redis cluster in Kubernetes: the real side of the loop. It takes no decisions.

mod admission;
mod destroy;
mod drift;
mod events;
mod execute;
mod lease;
mod logins;
mod moves;
mod observe;
mod old_state;
mod old_steps;
mod records;
mod roles;
mod servers;
mod supplied;
mod syncs;
mod trouble;

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rediskube_engine::{Cluster, Fault};
use rediskube_model::credentials::Inheritance;
use rediskube_model::layout::MemberId;
use rediskube_model::names::{CLUSTER_LABEL, MANAGED_BY_LABEL, MANAGER};
use rediskube_model::observed::Observed;
use rediskube_model::record::Record;
use rediskube_model::step::Step;
use serde_json::Value;

use crate::api::{Api, items};
use crate::connection::{Connection, NodeReads};
use crate::foreign::access::Candidate;
use crate::redis::Link;

pub use crate::redis::Conflict;
pub use admission::Admission;
pub use lease::Holder;
use logins::Vault;
pub use logins::keys;
pub use records::{Remains, list};

const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// How many pauses one of Kubernetes' controllers gets to act on a write.
const CONTROLLER_PATIENCE: u32 = 40;

pub struct Deployment {
    api: Api,
    node_reads: NodeReads,
    name: String,
    namespace: String,
    started: Instant,
    memory: Mutex<Memory>,
    /// What the loop is doing, for the Lease to show.
    activity: Arc<Mutex<String>>,
    has_raised_node_timeout: AtomicBool,
}

/// What is kept between calls, to save work or to keep secrets out of `Observed`.
#[derive(Default)]
struct Memory {
    /// By pod uid and member, since an old pod may hold two.
    links: BTreeMap<(String, MemberId), Link>,
    /// What the last survey found of a foreign workload's logins, and those that it was given.
    inheritance: Option<Inheritance>,
    given: Vec<Candidate>,
    nodes: BTreeMap<String, Value>,
    vault: Vault,
    /// Dropped at every write.
    steady: Option<observe::Steady>,
    /// Whether this process holds the Lease.
    is_applying: bool,
    measure: Option<moves::Measure>,
    conflicts: Vec<Conflict>,
    first_sync_counts: syncs::FirstCounts,
    last_step: Option<Instant>,
    last_look_took: Duration,
    /// The record's `resourceVersion`, as last read or written.
    record_version: Option<String>,
}

impl Deployment {
    pub fn new(connection: &Connection, namespace: &str, name: &str) -> Self {
        Self {
            api: Api::new(connection, namespace),
            node_reads: connection.node_reads.clone(),
            name: name.to_owned(),
            namespace: namespace.to_owned(),
            started: Instant::now(),
            memory: Mutex::default(),
            activity: Arc::default(),
            has_raised_node_timeout: AtomicBool::default(),
        }
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// What the loop last reported.
    pub fn activity(&self) -> String {
        self.activity
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    fn selector(&self) -> String {
        format!("{MANAGED_BY_LABEL}={MANAGER},{CLUSTER_LABEL}={}", self.name)
    }
}

/// By its labels or, should someone have taken those off, by who wrote it.
fn is_ours(object: &Value, cluster: &str) -> bool {
    let metadata = &object["metadata"];
    match metadata["labels"][CLUSTER_LABEL].as_str() {
        Some(owner) => owner == cluster,
        None => items(&metadata["managedFields"])
            .iter()
            .any(|entry| entry["manager"] == MANAGER && entry["operation"] == "Apply"),
    }
}

impl Cluster for Deployment {
    async fn observe(&self, record: &Record) -> Result<Observed, Fault> {
        let begun = Instant::now();
        let observed = Box::pin(self.look(record)).await;
        self.memory().last_look_took = begun.elapsed();
        observed
    }

    async fn execute(
        &self,
        record: &Record,
        observed: &Observed,
        step: &Step,
    ) -> Result<(), Fault> {
        self.memory().steady = None;
        self.memory().last_step = Some(Instant::now());
        Box::pin(self.take_step(record, observed, step)).await
    }

    async fn save(&self, record: &Record) -> Result<(), Fault> {
        self.memory().steady = None;
        self.store_record(record).await
    }

    fn report(&self, activity: &str) {
        let mut shown = self.activity.lock().unwrap_or_else(PoisonError::into_inner);
        if *shown != activity {
            tracing::info!("{}/{}: {activity}", self.namespace, self.name);
            *shown = activity.to_owned();
        }
    }

    fn now(&self) -> Duration {
        self.started.elapsed()
    }

    async fn pause(&self) {
        let pause = {
            let memory = self.memory();
            let waited = memory.last_step.unwrap_or(self.started).elapsed();
            // What has taken long is seldom over in a moment, and a slow look tells of a busy server.
            (waited / 16).max(memory.last_look_took * 2)
        };
        tokio::time::sleep(pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
    }
}
