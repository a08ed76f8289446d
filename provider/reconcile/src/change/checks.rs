//! What a plan refuses, and what it warns of, given the data that the cluster holds.

use rediskube_model::layout::MemberId;
use rediskube_model::problem::{Problem, Problems};
use rediskube_model::quantity::Quantity;
use rediskube_model::record::{Arguments, Record};
use rediskube_model::sizes::mebibytes;

use super::fit::{check_room_for_data, evictions, stalling_keys};
use super::{Existing, risks, versions};
use crate::member::has_lost_its_data;
use crate::obstacle::Cause;
use crate::reach;
use crate::resize::is_resizable;
use crate::view::View;

pub fn refusals(existing: Existing, target: &Record) -> Vec<Problem> {
    let mut problems = Problems::default();
    let view = View::new(target, existing.observed);
    check_room_for_data(existing, target, &mut problems);
    check_volumes(existing, &view, &mut problems);
    versions::check_version(existing, target, &mut problems);
    if !view.spec.is_persistent() && !view.spec.accept_data_loss {
        // The loop refuses the restart of one that it then fails to resize.
        let mut lone = lone_restarts(&view, false)
            .filter(|member| view.server(*member).is_none_or(|server| server.keys > 0));
        if let Some(member) = lone.next() {
            let cause = Cause::RestartDropsOnlyCopy {
                member: view.name(member),
            };
            problems.add(&["replicas_per_shard"], cause.to_string());
        }
    }
    problems.into_vec()
}

/// A cluster that is destroyed and made again starts from the volumes that it has retained.
pub fn refusals_of_replacement(existing: Existing, target: &Record) -> Vec<Problem> {
    let (old, new) = (existing.true_spec(), target.spec());
    let mut problems = Problems::default();
    if old.storage.enabled && old.storage.retain && new.storage.enabled {
        let remedy = "To replace it with an empty cluster, first apply storage.retain = false";
        let shards = existing.record.shards().last().map_or(0, |last| last + 1);
        let shards = shards.max(old.shard_count());
        if new.shard_count() < shards {
            problems.add(&["shards"], format!(
                "a new {} would find the volumes of {shards} shards. Change the number without replacing it. {remedy}",
                new.name
            ));
        }
        if let Some(reason) = versions::unreadable_data(existing, target) {
            problems.add(&[new.image_attribute()], format!("{reason}. {remedy}"));
        }
    }
    problems.into_vec()
}

/// The running members that are to restart with no replica to stand in, either in any case or
/// only if a resize fails.
pub(super) fn lone_restarts<'a>(
    view: &'a View,
    after_resize: bool,
) -> impl Iterator<Item = MemberId> + 'a {
    let restarting = view
        .seats()
        .filter(|(seat, state)| view.is_outdated(seat) && state.pod_error.is_none());
    restarting
        .filter(move |(seat, _)| is_resizable(view, seat) == after_resize)
        .map(|(seat, _)| seat.member)
        .filter(|member| member.shard().is_some() && view.spec.replica_count() == 0)
}

fn check_volumes(existing: Existing, view: &View, problems: &mut Problems) {
    let size = &view.spec.storage.size;
    // A claim that someone else has grown is not ours to refuse. Nor is one that an unfinished change
    // has grown, or that change could not be turned back.
    let mut earlier = existing.record.settled_and_target();
    if earlier.any(|earlier| *size >= earlier.spec.storage.size) {
        return;
    }
    let claims = view
        .seats()
        .filter_map(|(seat, state)| Some((seat, state.claim.as_ref()?)));
    if let Some((seat, claim)) = claims
        .max_by_key(|(_, claim)| claim.requested_bytes)
        .filter(|(_, claim)| claim.requested_bytes > size.units())
    {
        problems.add(&["storage", "size"], format!(
            "a volume cannot shrink, and {} has {}. Keep that size, or move to smaller volumes by naming another storage.class",
            seat.member.claim_name(&view.spec.name), Quantity::from_bytes(claim.requested_bytes)
        ));
    }
}

/// What is said of the sizes that the arguments give.
fn of_sizes(arguments: &Arguments) -> Vec<String> {
    let spec = &arguments.spec;
    let mut warnings = Vec::new();
    // The append-only file doubles before it is rewritten beside itself, and a full sync leaves a snapshot.
    let copies = if spec.appends() { 4 } else { 2 };
    let needed = arguments.max_memory().saturating_mul(copies);
    if spec.is_persistent() && spec.storage.size.units().unsigned_abs() < needed {
        warnings.push(format!(
            "storage.size ({}) is too small for the memory: a full member needs {} while it rewrites its files",
            spec.storage.size, mebibytes(needed)
        ));
    }
    warnings.extend(arguments.memory_warning());
    warnings.extend(arguments.buffer_warning());
    warnings
}

pub fn warnings(existing: Option<Existing>, target: &Record) -> Vec<String> {
    let spec = target.spec();
    let settled = existing.and_then(|it| it.record.settled.as_ref());
    // What an earlier plan has said would hide what is new.
    let known = settled.map(of_sizes).unwrap_or_default();
    let mut warnings = of_sizes(&target.target);
    warnings.retain(|warning| !known.contains(warning));
    warnings.extend(risks::of_arguments(settled.map(|it| &it.spec), spec));
    warnings.extend(reach::checks::warnings(
        existing.map(|it| it.record),
        target,
    ));
    let to_proxy = target
        .kept_services()
        .iter()
        .filter(|service| service.component.as_deref() == Some("proxy") && spec.proxy_count() == 0);
    warnings.extend(to_proxy.map(|service| {
        format!(
            "with no sentinel.proxy, Service {} leads nowhere",
            service.name
        )
    }));
    let Some(existing) = existing else {
        return warnings;
    };
    let view = View::new(target, existing.observed);
    warnings.extend(stalling_keys(&view));
    if has_unloaded_modules(existing.record) {
        warnings.push(
            "the members may run with only the first module of loadmodule, and each loads all of them \
             when it next restarts: change a label to restart them"
                .into(),
        );
    }
    if lone_restarts(&view, false).next().is_some() {
        warnings.push(risks::DOWNTIME.into());
    } else if lone_restarts(&view, true).next().is_some() {
        warnings.push(risks::DOWNTIME_UNLESS_RESIZED.into());
    }
    warnings.extend(evictions(existing, &view));
    warnings.extend(versions::warnings(existing, target));
    let view = existing.view();
    let lost = view.seats().filter(|(_, state)| has_lost_its_data(state));
    warnings.extend(lost.map(|(seat, _)| {
        format!(
            "the volume of {} is deleted and replaced, provided that another member has its shard's data or accept_data_loss is set",
            view.name(seat.member)
        )
    }));
    warnings
}

/// Release 0.1.0 wrote all modules on one line, and so stored the digest of another file.
fn has_unloaded_modules(record: &Record) -> bool {
    let Some((settled, baseline)) = record.settled.as_ref().zip(record.baseline.as_ref()) else {
        return false;
    };
    record.finished
        && settled.spec.module_count() > 1
        && baseline.config_revision != settled.config_revision()
}
