//! The digests of a record's target. They cost more than all the rest of a decision.

use std::sync::OnceLock;

use rediskube_model::layout::Role;
use rediskube_model::record::Record;

/// Works each one out when it is first needed, so one value serves one target only.
#[derive(Clone, Debug, Default)]
pub struct Revisions {
    config: OnceLock<String>,
    pods: [OnceLock<String>; 4],
}

impl Revisions {
    pub(crate) fn of_config(&self, record: &Record) -> &str {
        self.config.get_or_init(|| record.config_revision())
    }

    pub(crate) fn of_pod(&self, record: &Record, role: Role) -> &str {
        let [primary, replica, sentinel, proxy] = &self.pods;
        let known = match role {
            Role::Primary => primary,
            Role::Replica => replica,
            Role::Sentinel => sentinel,
            Role::Proxy => proxy,
        };
        known.get_or_init(|| record.pod_revision(role))
    }
}
