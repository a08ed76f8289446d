//! The digests by which a running pod is compared with the target.

use serde_json::{Value, json};

use super::Record;
use super::arguments::{sizes_as_settings, without_empty};
use crate::cluster::Resources;
use crate::digest;
use crate::layout::Role;

/// How the revision of a pod starts from the beginning of its resize to the end.
pub const RESIZING_PREFIX: &str = "resizing-";

impl Record {
    /// A digest of all that a pod of this role takes up only by restarting, and of its sizes.
    pub fn pod_revision(&self, role: Role) -> String {
        self.pod_revision_at(role, &self.spec().containers(role))
    }

    /// The revision of a pod that differs from the target's only by having these sizes.
    pub fn pod_revision_at(&self, role: Role, sizes: &[Resources]) -> String {
        self.revision_with(role, sizes_as_settings(sizes))
    }

    /// The revision of a pod whose sizes are changing. It equals no target's, so that a pod of
    /// unknown size never passes for current. Of the sizes it keeps only which cpu limits are ours.
    pub fn resizing_revision(&self, role: Role) -> String {
        let sizes = self.spec().containers(role);
        let has_limits = sizes.iter().map(|size| size.cpu_limit.is_some());
        let digest = self.revision_with(role, has_limits.collect());
        format!("{RESIZING_PREFIX}{digest}")
    }

    fn revision_with(&self, role: Role, sizes: Value) -> String {
        let tolerations = (self.terms.constraints.get(&role)).map(|it| &it.tolerations);
        let settings = json!([self.target.pod_settings_with(role, sizes), tolerations]);
        digest::short(without_empty(settings).to_string())
    }
}
