//! The Kubernetes objects of one Redis cluster.

pub mod admission;
pub mod destroy;
mod error;
pub mod lease;
pub mod locations;
pub mod objects;
pub mod records;
pub mod recovery;
mod resize;
pub mod runs;
mod schedule_admission;
pub mod secrets;
pub mod write;

use std::time::Duration;

use rediskube_model::names::{CLUSTER_LABEL, MANAGED_BY_LABEL, MANAGER};
use serde::de::DeserializeOwned;

use crate::api::Api;
use crate::connection::{self, Connection};
pub use error::{Error, RecordError, SeatError};

/// Between two reads of an object that someone else is about to change.
pub const POLL: Duration = Duration::from_millis(250);
/// How many of those one of Kubernetes' controllers gets to act on a write.
pub const CONTROLLER_POLLS: u32 = 40;

/// Names a cluster, and reaches its namespace. It keeps nothing between calls.
#[derive(Clone)]
pub struct ClusterApi {
    pub api: Api,
    pub name: String,
}

impl ClusterApi {
    pub fn new(connection: &Connection, namespace: &str, name: &str) -> Self {
        Self {
            api: Api::new(connection, namespace),
            name: name.to_owned(),
        }
    }

    fn selector(&self) -> String {
        format!("{MANAGED_BY_LABEL}={MANAGER},{CLUSTER_LABEL}={}", self.name)
    }

    /// The objects with the cluster's labels, which others may also put on objects of their own.
    async fn labelled<K: k8s_openapi::Resource + DeserializeOwned + Clone>(
        &self,
    ) -> Result<Vec<K>, connection::Error> {
        self.api.of::<K>().list(&self.selector()).await
    }
}
