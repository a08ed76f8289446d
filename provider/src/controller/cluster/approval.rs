//! What waits for a person. Each function gives the state in which to wait, or `None` to go on.

use super::ClusterPass;
use crate::controller::api::APPROVE_ANNOTATION;
use crate::controller::api::conditions::State;

pub const VANISHED: &str = "The cluster's record and members have been deleted. A new cluster starts from \
    the volumes that are left, or else from its restore, or empty.";
pub const RECORD_IS_GONE: &str = "The cluster's record has been deleted, and the cluster may have other arguments than \
    this manifest, or another owner. Its owner's manifest with the arguments that it has restores the record.";
pub const DESTROY_BEGUN: &str = "A deletion of the cluster has begun and not finished, so nothing is repaired. \
    It can be kept, on the volumes that are left.";

pub fn of_change(pass: &mut ClusterPass, token: String, why: &str) -> Option<State> {
    if pass.object.annotation(APPROVE_ANNOTATION) == Some(&token) {
        return None;
    }
    let message = format!("{why} To go on, set the annotation {APPROVE_ANNOTATION}: \"{token}\".");
    pass.at_provider.awaits_approval = Some(token);
    Some(State::stalled("AwaitingApproval", message))
}

/// An accident leaves the generation as it is, and an approval that stays in Git must not cover the next.
pub fn after_accident(pass: &mut ClusterPass, why: &str) -> Option<State> {
    let draw = || format!("{:06x}", rand::random_range(0..1 << 24));
    let accident = pass.at_provider.accident.get_or_insert_with(draw);
    let token = format!("{}-{accident}", pass.object.generation());
    of_change(pass, token, why)
}
