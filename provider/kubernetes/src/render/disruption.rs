//! How many members a drain may evict at once.

use std::collections::BTreeMap;

use k8s_openapi::api::policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use rediskube_model::names::{self, COMPONENT_LABEL, SHARD_LABEL};
use rediskube_model::record::Record;

use super::fields::{pod_labels, selector, shared_metadata};

/// One for each group of members that stand in for each other. A lone member has none, since it
/// would block a drain for good.
pub(super) fn disruption_budgets(record: &Record) -> impl Iterator<Item = PodDisruptionBudget> {
    let mut groups: BTreeMap<(&str, String), i32> = BTreeMap::new();
    for seat in &record.layout.seats {
        let group = match seat.member.shard() {
            Some(shard) => (SHARD_LABEL, shard.to_string()),
            None => (COMPONENT_LABEL, seat.member.component().to_owned()),
        };
        *groups.entry(group).or_default() += 1;
    }
    let spec = record.spec();
    groups
        .into_iter()
        .filter(|(_, size)| *size > 1)
        .map(move |((label, group), size)| PodDisruptionBudget {
            metadata: shared_metadata(spec, &names::disruption_budget(&spec.name, &group)),
            spec: Some(PodDisruptionBudgetSpec {
                min_available: Some(IntOrString::Int(size - 1)),
                // With this, a pod that is gone for a moment would drop out of the count.
                max_unavailable: None,
                unhealthy_pod_eviction_policy: Some("AlwaysAllow".into()),
                selector: Some(selector(pod_labels(spec, Some((label, &group))))),
            }),
            status: None,
        })
}
