//! The Kubernetes objects of a cluster, as pure functions of its record.
//!
//! Objects carry a digest of their JSON text, so even an empty list in place of an absent one
//! shows as drift on every existing cluster. `tests/rendered.rs` holds that text still.

mod alert_rules;
mod alerts;
mod backup_alerts;
mod containers;
mod disruption;
mod env;
mod fields;
mod member;
mod monitor;
mod network_policy;
mod object;
mod permissions;
mod pin;
mod pod;
mod probes;
mod proxy;
mod routes;
mod schedule;
mod scheduling;
mod scripts;
mod secret;
mod services;
mod shared;
mod volumes;

pub(crate) use containers::{READ_PORT_NAME, resources};
pub(crate) use env::{PLAINTEXT_PORT_VARIABLE, TLS_PORT_VARIABLE};
pub use member::{
    BUDGET_ANNOTATION, CONFIG_KEY, FORMAT, FORMAT_ANNOTATION, SEAT_ANNOTATION, TOPOLOGY_ANNOTATION,
    claim, config_map, stateful_set,
};
pub(crate) use monitor::monitor_kind;
pub use object::{Object, RENDERED_ANNOTATION};
pub use pin::Pin;
pub use pod::pod;
pub use rediskube_model::names::SERVER_CONTAINER;
pub(crate) use routes::{route_name, route_objects};
pub(crate) use schedule::{SCHEDULE_KINDS, backup_pod, schedule_objects};
pub use scripts::{RESTORING_FLAG, members_revision, scripts_revision};
pub use secret::secret;
pub use shared::{shared, shared_kinds};
pub use volumes::uses_claim;
