//! What a dry run of a cluster's objects shows.

use std::collections::BTreeMap;

use crate::inventory::Size;
use crate::layout::Role;

#[derive(Clone, Debug, Default)]
pub struct Admission {
    /// Each role's whole pod, with what admission injects or rewrites.
    pub sizes: BTreeMap<Role, Size>,
    pub refusals: Vec<String>,
    /// What may be put right before the apply, as by another resource of the same plan.
    pub warnings: Vec<String>,
    pub schedule: ScheduleAdmission,
    /// Why the routes of `external` would be refused, or would serve no client.
    pub route_refusals: Vec<String>,
}

/// The same for the objects and the pod of `backup.schedule`.
#[derive(Clone, Debug, Default)]
pub struct ScheduleAdmission {
    pub size: Option<Size>,
    pub refusals: Vec<String>,
    pub warnings: Vec<String>,
}
