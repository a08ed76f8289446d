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
}
