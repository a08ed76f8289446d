//! One run: someone creates a cluster and changes it, and applies again or turns back when that fails.

use rand::RngExt;
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::step::Disruption;
use rediskube_reconcile::plan::Refusal;

use crate::changes::{BAD_VALUE, changed, describe, first_spec, is_bad};
use crate::driver::apply;
use crate::faults::AFTERMATH;
use crate::kubernetes::Objects;
use crate::reseating::reseating_events;
use crate::server::Server;
use crate::world::{SECOND, Time, World};

const MAX_APPLIES: usize = 25;
const MAY_BE_AHEAD: &str = "a member that is down may have later writes";

enum Attempt {
    Done,
    Refused,
    Failed,
    /// It needs to be told that a member has nothing of worth.
    Unsure,
}

pub fn run(world: &mut World) -> Result<(), String> {
    let mut spec = first_spec(world);
    let rate = world.pick(&[0.0, 0.005, 0.02, 0.05]);
    (world.faults.rate, world.faults.left) = (rate, world.pick(&[0, 0, 2]));
    // Now and then the first attempt is of another shape, or a mistake.
    let mut draft = spec.clone();
    if world.chance(0.1) {
        draft = changed(world, &spec);
        // A volume that has been made cannot shrink.
        draft.storage.size = spec.storage.size.clone();
    }
    spec = pursue(world, draft, spec)?;
    settle(world, 0);
    world.write_round();
    world.write_round();
    for _ in 0..world.pick(&[1, 2, 2, 3]) {
        world.faults.left = world.rng.random_range(1..6);
        let wanted = changed(world, &spec);
        idle(world);
        spec = pursue(world, wanted, spec)?;
    }
    world.faults.left = 0;
    world.may_cordon = false;
    settle(world, AFTERMATH);
    if !world.findings().is_empty() {
        pursue(world, spec.clone(), spec)?;
    }
    settle(world, AFTERMATH);
    finish(world)
}

/// Takes a cluster through each of `shards` with no fault, and upgrades it at its largest.
pub fn run_large(world: &mut World, shards: [u32; 3]) -> Result<(), String> {
    let [first, grown, shrunk] = shards;
    let (old, new) = ("8.6.2", "8.8.0");
    for (shards, version) in [(first, old), (grown, old), (grown, new), (shrunk, new)] {
        let mut spec = ClusterSpec::named("c");
        (spec.shards, spec.version) = (Some(shards), Some(version.into()));
        spec.storage.class = Some("standard".into());
        if !matches!(attempt(world, &spec)?, Attempt::Done) {
            return Err(format!("{} was not applied", describe(&spec)));
        }
        println!(
            "{shards} shards run {version} after {} s",
            world.clock.now / SECOND
        );
        world.write_round();
    }
    settle(world, AFTERMATH);
    finish(world)
}

/// Waits until the faults have been over for `margin`.
fn settle(world: &mut World, margin: Time) {
    world.pass(
        world
            .faults
            .last
            .unwrap_or(0)
            .saturating_sub(world.clock.now)
            + margin,
    );
}

/// The time between two applies.
fn idle(world: &mut World) {
    let mut odds = 0.3;
    loop {
        if world.faults.rate > 0.0 && world.faults.left > 0 && world.chance(odds) {
            world.faults.left -= 1;
            world.disturb(true);
        }
        let seconds = world.pick(&[0, 1, 5, 20, 100]);
        // A partition does its harm together with a second fault, and with writes in between.
        let is_prelude = world.partition.is_some() && world.chance(0.7);
        world.pass(
            if is_prelude {
                seconds.clamp(5, 20)
            } else {
                seconds
            } * SECOND,
        );
        if is_prelude || world.chance(0.5) {
            world.write_more();
        }
        if !is_prelude {
            return;
        }
        odds = 0.7;
    }
}

/// Applies until the cluster has `wanted` or is back at `earlier`, and says which.
fn pursue(
    world: &mut World,
    mut wanted: ClusterSpec,
    mut earlier: ClusterSpec,
) -> Result<ClusterSpec, String> {
    for _ in 0..MAX_APPLIES {
        let began = world.clock.now;
        world.cordon_now_and_then();
        let mut attempt = attempt(world, &wanted)?;
        if matches!(attempt, Attempt::Unsure) {
            world.count("loss accepted");
            let accepting = ClusterSpec {
                accept_data_loss: true,
                ..wanted.clone()
            };
            self::attempt(world, &accepting)?;
            attempt = Attempt::Failed;
        }
        world.uncordon(began);
        let gives_up = match attempt {
            Attempt::Done => return Ok(wanted),
            Attempt::Refused => true,
            Attempt::Failed | Attempt::Unsure => is_bad(&wanted) || world.chance(0.3),
        };
        // Where there is no way back, the way on is to mend the mistake.
        if matches!(attempt, Attempt::Refused) {
            earlier.config.retain(|_, value| value != BAD_VALUE);
        }
        let is_leaving_bad = is_bad(&earlier) && matches!(attempt, Attempt::Failed);
        if gives_up && !is_leaving_bad && wanted != earlier {
            world.count("turned back");
            std::mem::swap(&mut wanted, &mut earlier);
        }
        idle(world);
    }
    Err(format!(
        "{MAX_APPLIES} applies have not brought it to either spec"
    ))
}

fn attempt(world: &mut World, spec: &ClusterSpec) -> Result<Attempt, String> {
    let began = world.clock.now;
    // A pod that fails for a bad change never reads its volume, so no plan can know its state.
    let hides_corruption = (world.objects.values())
        .any(|it| it.is_bad() && it.files().is_some_and(|files| files.is_corrupt));
    let (record, cap) = match world.plan(spec) {
        Ok(planned) => planned,
        Err(Refusal::UnsafeChange(problems)) => {
            note!(world, "REFUSED {}: {}", describe(spec), problems[0].message);
            world.count("change refused");
            return Ok(Attempt::Refused);
        }
        // Every spec is valid, and some node always has room.
        Err(refusal) => return Err(format!("{} is refused: {refusal:?}", describe(spec))),
    };
    let reseatings = (world.record.as_ref()).map(|before| reseating_events(before, &record));
    let names = |seats: &[rediskube_model::layout::Seat]| {
        let names = seats.iter().map(|seat| {
            format!(
                "{}:{}@{}",
                seat.member,
                seat.role,
                seat.node.as_deref().unwrap_or("?")
            )
        });
        names.collect::<Vec<_>>().join(" ")
    };
    note!(
        world,
        "APPLY {}; cap {cap}, {:?}",
        describe(spec),
        record.rebalance
    );
    note!(
        world,
        "  layout {}; retiring {}",
        names(&record.layout.seats),
        names(&record.retiring)
    );
    let outcome = apply(world, record, cap).outcome;
    note!(world, "ENDED {outcome:?}");
    world.violation.clone().map_or(Ok(()), Err)?;
    let was_disturbed = world
        .faults
        .last
        .is_some_and(|last| last + AFTERMATH > began);
    match outcome {
        Some(Ok(())) if is_bad(spec) => Err("a bad change was applied".into()),
        Some(Ok(())) => {
            for event in reseatings.into_iter().flatten() {
                world.count(event);
            }
            Ok(Attempt::Done)
        }
        Some(Err(rediskube_engine::Stopped::Blocked(_))) if is_bad(spec) => {
            world.count("bad change stopped");
            Ok(Attempt::Failed)
        }
        // The plan's own refusal, of a pod that had yet to start when the plan was made.
        Some(Err(stopped)) if stopped.to_string().contains("cannot read the data, which") => {
            Ok(Attempt::Refused)
        }
        // No plan can know that a member with no other copy of its keys will not be resized.
        Some(Err(stopped))
            if world.has_failed_to_resize && stopped.to_string().contains("the only copy") =>
        {
            Ok(Attempt::Refused)
        }
        Some(Err(stopped @ rediskube_engine::Stopped::TimedOut { .. })) => Err(stopped.to_string()),
        Some(Err(stopped)) if is_unsure_with_reason(world, &stopped.to_string()) => {
            Ok(Attempt::Unsure)
        }
        Some(Err(rediskube_engine::Stopped::BeyondPlan { step, .. }))
            if hides_corruption && step.contains("a new volume") =>
        {
            Ok(Attempt::Failed)
        }
        // Nobody knows what its volume holds, and the end of the cordon brings it back.
        Some(Err(stopped))
            if stopped.to_string().contains(MAY_BE_AHEAD) && world.keeps_a_pod_out() =>
        {
            Ok(Attempt::Failed)
        }
        Some(Err(stopped)) if !was_disturbed => {
            Err(format!("with no fault, apply stopped: {stopped}"))
        }
        _ => Ok(Attempt::Failed),
    }
}

/// The loop cannot know that a retiring member has never run, that no write came after a replica's
/// link broke, or that the keys which a lagging replica has kept are copies of some that have moved.
/// Nothing may be lost by telling it so.
fn is_unsure_with_reason(world: &World, error: &str) -> bool {
    let mut retiring = world.record.iter().flat_map(|record| &record.retiring);
    let has_never_formed = world.record.iter().any(|record| record.slots.is_empty());
    let has_never_run = error.contains(MAY_BE_AHEAD)
        && (has_never_formed
            || retiring.any(|seat| world.objects.get(&seat.member).is_some_and(Objects::is_bad)))
        && world.is_quiet();
    let has_last_write = error.contains("NOGOODSLAVE") && world.is_quiet();
    has_never_run || has_last_write || error.contains("has no slots and still holds keys")
}

fn finish(world: &mut World) -> Result<(), String> {
    world.violation.clone().map_or(Ok(()), Err)?;
    if let Some(finding) = world.findings().first() {
        return Err(format!("in the end, a finding is left: {finding}"));
    }
    let record = world.record.clone().unwrap();
    world.check_end(&record)?;
    let is_home =
        |it: &Server| record.layout.home_primary(it.member.shard().unwrap()) == Some(it.member);
    let is_away = world
        .servers
        .iter()
        .any(|it| it.is_primary() && !is_home(it));
    let (record, cap) = (world.plan(record.spec()))
        .map_err(|refusal| format!("in the end, a plan is refused: {refusal:?}"))?;
    let again = apply(world, record, if is_away { cap } else { Disruption::Move });
    match (again.outcome, again.steps) {
        (Some(Ok(())), 0) => Ok(()),
        (outcome, steps) => Err(format!(
            "a second run took {steps} steps, and ended with {outcome:?}"
        )),
    }
}
