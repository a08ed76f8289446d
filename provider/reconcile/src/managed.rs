//! What a manifest asks of a cluster: whose it is, and whether a change needs approval.

use rediskube_model::cluster::{ClusterSpec, Timeouts};
use rediskube_model::digest;
use rediskube_model::record::{Arguments, Owner, Record, Stage};
use rediskube_model::step::Disruption;
use rediskube_model::takeover::Takeover;
use serde_json::{Value, json};

use crate::change::disruption_between;
use crate::finding::{Difference, Finding};
use crate::plan::Snapshot;

/// Whom a manifest names as the owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claim {
    Controller,
    Terraform,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Standing {
    Ours,
    /// The manifest asks for Terraform's cluster.
    ToTake,
    /// The manifest gives its cluster to Terraform.
    ToGive,
    /// It has done so, or never had it.
    Given,
    OwnedBy(Owner),
    /// Something else made it, and the manifest asks for no takeover.
    Original,
}

/// `was_ours` stands in for a record that someone has deleted.
pub fn standing(
    record: &Record,
    asker: &Owner,
    claim: Option<Claim>,
    (was_ours, takeover): (bool, Takeover),
) -> Standing {
    let owner = match record.stage() {
        Stage::OnlyObserved if claim == Some(Claim::Terraform) => return Standing::Given,
        Stage::OnlyObserved if takeover == Takeover::Observe => return Standing::Original,
        Stage::OnlyObserved => asker,
        Stage::Recovered if was_ours || claim == Some(Claim::Controller) => asker,
        Stage::Recovered => &Owner::Terraform,
        _ => &record.owner,
    };
    match claim {
        Some(Claim::Terraform) if owner == asker => Standing::ToGive,
        Some(Claim::Terraform) if *owner == Owner::Terraform => Standing::Given,
        Some(Claim::Controller) if *owner == Owner::Terraform => Standing::ToTake,
        _ if owner == asker => Standing::Ours,
        _ => Standing::OwnedBy(owner.clone()),
    }
}

/// The arguments by which a new owner would change the cluster. Those that reach no object are left out.
pub fn differing_arguments(recorded: &ClusterSpec, wanted: &ClusterSpec) -> Vec<String> {
    let compared = |spec: &ClusterSpec| {
        json!(ClusterSpec {
            shards: Some(spec.shard_count()),
            replicas_per_shard: Some(spec.replica_count()),
            auto_repair: false,
            accept_data_loss: false,
            restore: None,
            takeover: Takeover::default(),
            timeouts: Timeouts::default(),
            ..spec.clone()
        })
    };
    let (recorded, wanted) = (compared(recorded), compared(wanted));
    let names = [&recorded, &wanted]
        .into_iter()
        .filter_map(Value::as_object);
    let mut names = Vec::from_iter(names.flat_map(|it| it.keys()).cloned());
    names.retain(|name| recorded[name] != wanted[name]);
    names.sort();
    names.dedup();
    names
}

/// A change that has not begun.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Proposal {
    pub disruption: Disruption,
    /// What approves it, and no later change.
    pub approval: String,
}

/// `None` if the record's target is what the manifest asks for.
pub fn proposal(
    snapshot: &Snapshot,
    findings: &[Finding],
    wanted: &ClusterSpec,
    generation: i64,
) -> Option<Proposal> {
    let of_catalog = findings.iter().find_map(|it| match &it.difference {
        Difference::PoolOrSpreadChanged { how } => Some(how.join("\n")),
        _ => None,
    });
    // A pool changes under an unchanged manifest, whose generation may have been approved before.
    if let Some(how) = of_catalog {
        return Some(Proposal {
            disruption: Disruption::Move,
            approval: format!("{generation}-{:.6}", digest::short(how)),
        });
    }
    let record = &snapshot.record;
    let disruption = match record.stage() {
        Stage::OnlyObserved => Disruption::Move,
        _ if record.spec() == wanted => return None,
        _ if record.remaining_original().is_some() => Disruption::Move,
        _ => disruption_between(&snapshot.existing().true_spec(), wanted),
    };
    Some(Proposal {
        disruption,
        approval: generation.to_string(),
    })
}

/// The record with what `wanted` says of protection, of the volumes and of a last backup.
pub fn with_terms_of_destroy(record: &Record, wanted: &ClusterSpec) -> Record {
    let mut record = record.clone();
    let last_backup = wanted.backup.as_ref().filter(|it| it.on_destroy);
    for Arguments { spec, .. } in record.settled.iter_mut().chain([&mut record.target]) {
        spec.deletion_protection = wanted.deletion_protection;
        spec.storage.retain = wanted.storage.retain;
        match (last_backup, &mut spec.backup) {
            (Some(wanted), recorded) => {
                let backup = recorded.get_or_insert_default();
                backup.on_destroy = true;
                backup.url.clone_from(&wanted.url);
                backup.secret_name.clone_from(&wanted.secret_name);
            }
            (None, Some(recorded)) => recorded.on_destroy = false,
            (None, None) => {}
        }
    }
    record
}
