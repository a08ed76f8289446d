//! What plan and apply say and refuse about a workload that something else made.

use rediskube_engine::Ledger;
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::inventory::Inventory;
use rediskube_model::layout::MemberId;
use rediskube_model::record::{Arguments, Record};
use rediskube_model::takeover::{Progress, Silence, Survey, Takeover};
use rediskube_placement::{Placement, Refusal, Request};
use rediskube_reconcile::change::Wanted;
use rediskube_reconcile::{findings, live_survives, takeover};
use rediskube_runtime::deployment::Deployment;

use super::live::{Live, Lookup};
use super::refusal::{problem, refuse};
use super::{Cluster, Identity};
use crate::typed::{Context, Diagnostic, OrFail, Resource, Result, State, invalid};

/// Whether the resource stands for a foreign workload that is only to be looked at.
pub fn only_observes(prior: &State<Cluster>, spec: &ClusterSpec) -> bool {
    prior.outputs.maker.is_some() && [prior.args.takeover, spec.takeover] == [Takeover::Observe; 2]
}

/// `None` when nothing foreign has this name.
pub async fn import(cx: &Context, id: &Identity) -> Result<Option<ClusterSpec>> {
    let cannot = format!("Cannot import {id}");
    let deployment = id.deployment(cx.connection()?);
    let Some(survey) = deployment.survey(None, None).await.or_fail(&cannot)? else {
        return Ok(None);
    };
    match &survey.silence {
        Some(silence @ Silence::NoAnswer(_)) => {
            let detail = format!("It is not Redis, or it is down: {silence}.");
            return Err(Diagnostic::error(cannot, detail).into());
        }
        // An import is not shown the configuration, which may hold the login.
        Some(silence) => cx.warn(Diagnostic::warning(
            format!("{id} needs a login"),
            format!("For now {silence}."),
        )),
        None => {}
    }
    Ok(Some(survey.spec))
}

/// Says what the workload survives, and what is wrong with it.
pub async fn report(cx: &Context, prior: &State<Cluster>, spec: &ClusterSpec) -> Result<()> {
    let (id, status) = (Cluster::identity(spec), &prior.outputs.status);
    let (mut survives, mut found) = (status.survives, status.findings.clone());
    // The refresh had only the state to go by.
    if status.members.is_empty() {
        let connection = cx.connection()?;
        let live = Live::read(
            connection,
            &id.deployment(connection),
            Lookup::foreign(spec),
        )
        .await
        .or_fail(format!("Cannot read {id}"))?;
        if let Some(live) = live {
            check_answers(&live)?;
            survives = live_survives(&live.record, &live.observed);
            found = findings(&live.record, &live.observed)
                .into_iter()
                .map(|finding| finding.text)
                .collect();
        }
    }
    let maker = prior.outputs.maker.as_deref().unwrap_or_default();
    let found: String = found
        .iter()
        .map(|finding| format!("Found: {finding}\n"))
        .collect();
    cx.warn(Diagnostic::warning(
        format!("{id} is only observed: survives = \"{survives}\""),
        format!("Made by: {maker}.\n{found}Nothing changes until takeover is \"replicate\" or \"complete\"."),
    ));
    Ok(())
}

pub fn check_answers(live: &Live) -> Result<()> {
    let Some(silence) = live
        .survey
        .as_ref()
        .and_then(|survey| survey.silence.as_ref())
    else {
        return Ok(());
    };
    let error = Diagnostic::error(
        format!("Cannot read {}", Cluster::identity(live.record.spec())),
        format!("Nothing was changed: {silence}."),
    );
    Err(if *silence == Silence::NoLogin {
        error.at(["auth"])
    } else {
        error
    }
    .into())
}

pub async fn check_no_namesake(deployment: &Deployment, id: &Identity) -> Result<()> {
    let cannot = format!("Cannot create {id}");
    if !deployment.has_namesake().await.or_fail(&cannot)? {
        return Ok(());
    }
    let detail = format!(
        "A Redis that something else made goes by this name. To take it over, import it with the id \"{id}\" \
         and keep the mode that the import gives. Otherwise choose another name."
    );
    Err(Diagnostic::error(cannot, detail).at(["name"]).into())
}

/// Once one of ours may have led, the only way is on.
pub fn check_stage(record: &Record, spec: &ClusterSpec) -> Result<()> {
    let is_committed = record
        .lingering()
        .is_some_and(|old| old.progress != Progress::Following);
    let problems = [
        (spec.takeover != Takeover::Complete).then(|| problem(&["takeover"], "the handover has begun and cannot be turned back: keep \"complete\" until an apply has finished it")),
        (spec.shard_count() as usize != record.slots.len()).then(|| problem(&["shards"], "finish the takeover before changing the number of shards")),
    ];
    refuse(
        spec,
        problems.into_iter().flatten().filter(|_| is_committed),
    )
}

/// The record of a takeover that is going shard by shard, which must keep its seats.
pub fn next_turn(old: &Live, wanted: &Wanted) -> Result<Option<Record>> {
    let waiting = old.record.waiting();
    let is_in_turns = waiting.iter().any(|seat| seat.member.shard().is_some());
    if !is_in_turns || wanted.arguments.spec.takeover != Takeover::Complete {
        return Ok(None);
    }
    let message = "it is going shard by shard: finish that before changing where or how large the members are";
    let record = old.existing().in_place(wanted.clone());
    Ok(Some(
        record.ok_or_else(|| invalid(problem(&["takeover"], message)))?,
    ))
}

/// For members that do not fit beside all the old ones: seats that are free shard by shard, and
/// the order of the shards.
pub fn seat_in_turns(
    ledger: &Ledger,
    inventory: &Inventory,
    request: &Request,
    survey: &Survey,
    mut refusal: Refusal,
) -> std::result::Result<(Placement, Vec<u32>), Refusal> {
    let spec = request.spec;
    // An earlier planning of this cluster must not stand in its way.
    ledger.release(&spec.namespace, &spec.name);
    let (inventory, catalog) = ledger.overlay(inventory, request.catalog);
    let overlaid = Request {
        catalog: &catalog,
        ..request.clone()
    };
    match takeover::in_turns(&inventory, &overlaid, survey) {
        Some((placement, order)) if spec.takeover == Takeover::Complete => {
            ledger.book(request, &placement);
            Ok((placement, order))
        }
        found => {
            let remedy =
                "set takeover = \"complete\", which goes shard by shard and cannot be turned back";
            refusal.remedies.extend(found.map(|_| remedy.into()));
            Err(refusal)
        }
    }
}

#[derive(Default)]
pub struct Review {
    /// Plan shows these, and apply refuses for them.
    pub holds: Vec<String>,
    pub notes: Vec<String>,
}

pub async fn review(
    deployment: &Deployment,
    old: Option<&Live>,
    target: &Arguments,
    inventory: &Inventory,
) -> Result<Review> {
    let spec = &target.spec;
    let Some((live, survey)) = old.and_then(|old| Some((old, old.survey.as_ref()?))) else {
        return Ok(Review::default());
    };
    let has_lost_a_primary =
        survey.silence.is_some() || !takeover::has_every_primary(&live.record, &live.observed);
    // Ours may hold the only copy that is left.
    if has_lost_a_primary
        && !live.is_only_observed()
        && spec.takeover == Takeover::Complete
        && spec.accept_data_loss
    {
        return Ok(Review {
            holds: survey.holds.clone(),
            notes: Vec::new(),
        });
    }
    check_answers(live)?;
    let users = deployment
        .users(spec)
        .await
        .or_fail(format!("Cannot plan {}", Cluster::identity(spec)))?;
    let (users, missing) = match &users {
        Ok(users) => (users, None),
        Err(reason) => (&survey.users, Some(reason.clone())),
    };
    let mut problems = takeover::refusals(survey, &live.observed, target, users);
    // A member that came back with an earlier cluster's slots would take them from the old primaries.
    let claims = inventory
        .namespaces
        .get(&spec.namespace)
        .into_iter()
        .flat_map(|namespace| &namespace.claims);
    let mut kept = claims.filter(|(name, claim)| {
        !claim.deleting && MemberId::from_claim_name(&spec.name, name).is_some()
    });
    if let Some((claim, _)) = kept.next().filter(|_| live.record.settled.is_none()) {
        problems.push(problem(&["takeover"], format!("claim {claim} is left from an earlier cluster, and our members must start empty: delete it and its like")));
    }
    refuse(spec, problems)?;
    Ok(Review {
        holds: survey.holds.iter().cloned().chain(missing).collect(),
        notes: takeover::losses(survey, target, users)
            .into_iter()
            .map(|loss| format!("not kept as it is: {loss}"))
            .collect(),
    })
}

/// How to drop what made the old workload, for an apply that retires the last of it.
pub fn farewell(record: &Record) -> Vec<String> {
    let old = record
        .lingering()
        .filter(|_| record.spec().takeover == Takeover::Complete);
    old.map(|old| old.farewell.clone()).unwrap_or_default()
}
