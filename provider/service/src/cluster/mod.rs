//! Reads, plans, applies, maintains, backs up, restores and destroys a Redis cluster.

mod apply;
mod backup;
mod console;
mod destroy;
mod discover;
mod driver;
mod error;
mod job;
mod maintenance;
mod original;
mod owner;
mod plan;
mod read;
mod refresh;
mod restore;
mod status;

use std::fmt;
use std::str::FromStr;

use rediskube_kubernetes::cluster::ClusterApi;
use rediskube_kubernetes::connection::Connection;
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::names::{check_dns_label, check_dns_name, quoted};

pub use apply::{Update, create, repair, update};
pub use backup::{BackedUp, BackupRequest, back_up};
pub use console::{Answer, Console, ConsoleError};
pub use destroy::{
    Destruction, check_unprotected, destroy, destroy_previewed, preview_destroy,
    set_terms_of_destroy,
};
pub use discover::{Discovered, Discovery, Gap, Prospect, Sought, Unread, discover};
pub use driver::CallError;
pub use error::{Error, Stop, Warning};
pub use job::Run;
pub use maintenance::{maintain, preview_maintenance};
pub use original::observe_original;
pub use owner::hand_over;
pub use plan::{Planned, lacks_namespace, plan};
pub use read::{Imported, Lookup, Reading, client_password, holder, import, list, read, record};
pub use rediskube_kubernetes::cluster::lease::Holder;
pub use rediskube_redis::Conflict;
pub use rediskube_redis::console::{Reply, Words};
pub use refresh::refresh;
pub use restore::{RestoreRequest, abandon_restore, restore};
pub use status::{Status, Watcher, status_of_all};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClusterId {
    pub namespace: String,
    pub name: String,
}

impl ClusterId {
    pub fn of(spec: &ClusterSpec) -> Self {
        Self {
            namespace: spec.namespace.clone(),
            name: spec.name.clone(),
        }
    }

    fn api(&self, connection: &Connection) -> ClusterApi {
        ClusterApi::new(connection, &self.namespace, &self.name)
    }
}

impl FromStr for ClusterId {
    type Err = String;

    fn from_str(id: &str) -> Result<Self, String> {
        let parts = id.split_once('/').filter(|(namespace, name)| {
            check_dns_label(namespace, 63)
                .and(check_dns_name(name))
                .is_ok()
        });
        let (namespace, name) =
            parts.ok_or_else(|| format!("{} is not of the form NAMESPACE/NAME", quoted(id)))?;
        Ok(Self {
            namespace: namespace.into(),
            name: name.into(),
        })
    }
}

impl fmt::Display for ClusterId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}
