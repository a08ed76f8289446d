//! The parts of a plan that concern an original workload.

use rediskube_model::cluster::ClusterSpec;
use rediskube_model::inventory::Inventory;
use rediskube_model::problem::Problem;
use rediskube_model::record::{Arguments, Record};
use rediskube_model::survey::Survey;
use rediskube_model::takeover::{Progress, Takeover};
use rediskube_placement::{self as placement, Placement, Request};

use super::{Facts, Refusal, Snapshot, refuse};
use crate::change::{Wanted, kept_claims};
use crate::takeover::{has_every_primary, in_turns, losses, refusals, turned_back};

/// The target that takes the new members away again, if `spec` asks for that.
pub(super) fn turn_back(record: &Record, spec: &ClusterSpec) -> Result<Option<Record>, Refusal> {
    check_stage(record, spec)?;
    let is_asked = record.awaits_handover() && spec.takeover == Takeover::Observe;
    Ok(is_asked.then(|| turned_back(record, spec)))
}

/// Once a new member may have been a primary, the takeover can only go on.
pub fn check_stage(record: &Record, spec: &ClusterSpec) -> Result<(), Refusal> {
    if (record.remaining_original()).is_none_or(|it| it.progress == Progress::Following) {
        return Ok(());
    }
    let turns_back = (spec.takeover != Takeover::Complete).then(|| {
        Problem::new(&["takeover"], "the handover has begun and cannot be turned back: keep \"complete\" until an apply has finished it")
    });
    let reshards = (spec.shard_count() as usize != record.slots.len()).then(|| {
        Problem::new(
            &["shards"],
            "finish the takeover before changing the number of shards",
        )
    });
    refuse(turns_back.into_iter().chain(reshards))
}

/// The target of a takeover that is going shard by shard, which must keep its seats.
pub(super) fn next_turn(
    present: Option<&Snapshot>,
    wanted: &Wanted,
) -> Result<Option<Record>, Refusal> {
    let is_in_turns = |it: &&Snapshot| {
        wanted.arguments.spec.takeover == Takeover::Complete
            && (it.record.waiting().iter()).any(|seat| seat.member.shard().is_some())
    };
    let message = "it is going shard by shard: finish that before changing where or how large the members are";
    let target = |present: &Snapshot| {
        (present.existing().in_place(wanted.clone()))
            .ok_or_else(|| Refusal::InvalidArgument(Problem::new(&["takeover"], message)))
    };
    present.filter(is_in_turns).map(target).transpose()
}

/// For members that do not fit beside all the original servers: seats that are free shard by shard,
/// and the order of the shards.
pub(super) fn seat_in_turns(
    inventory: &Inventory,
    request: &Request,
    survey: &Survey,
    mut refusal: placement::Refusal,
) -> Result<(Placement, Vec<u32>), placement::Refusal> {
    match in_turns(inventory, request, survey) {
        Some(found) if request.spec.takeover == Takeover::Complete => Ok(found),
        found => {
            let remedy =
                "set takeover = \"complete\", which goes shard by shard and cannot be turned back";
            refusal.remedies.extend(found.map(|_| remedy.into()));
            Err(refusal)
        }
    }
}

#[derive(Default)]
pub(super) struct Review {
    pub holds: Vec<String>,
    pub notes: Vec<String>,
}

pub(super) fn review(
    present: Option<&Snapshot>,
    target: &Arguments,
    facts: &Facts,
) -> Result<Review, Refusal> {
    let spec = &target.spec;
    let Some((present, survey)) = present.and_then(|it| Some((it, it.survey.as_ref()?))) else {
        return Ok(Review::default());
    };
    let has_lost_a_primary =
        survey.unreachable.is_some() || !has_every_primary(&present.record, &present.observed);
    // The new members may hold the only copy that is left.
    if has_lost_a_primary
        && !present.is_only_observed()
        && spec.takeover == Takeover::Complete
        && spec.accept_data_loss
    {
        return Ok(Review {
            holds: survey.holds.clone(),
            notes: Vec::new(),
        });
    }
    if let Some(cause) = &survey.unreachable {
        return Err(Refusal::OriginalIsUnreachable(cause.clone()));
    }
    let users = facts.users.unwrap_or(&survey.users);
    let mut problems = refusals(survey, &present.observed, target, users);
    if present.record.settled.is_none() {
        problems.extend(kept_claim(spec, facts.inventory));
    }
    refuse(problems)?;
    let unusable = facts.users.err().map(str::to_owned);
    Ok(Review {
        holds: survey.holds.iter().cloned().chain(unusable).collect(),
        notes: losses(survey, target, users),
    })
}

/// A member that came back with an earlier cluster's slots would take them from the original primaries.
fn kept_claim(spec: &ClusterSpec, inventory: &Inventory) -> Option<Problem> {
    let (name, _) = kept_claims(spec, inventory).next()?;
    let message = format!(
        "claim {name} is left from an earlier cluster, and the new members must start empty: delete that cluster's claims"
    );
    Some(Problem::new(&["takeover"], message))
}
