//! From a request and an observation to a task, or a refusal.

use std::collections::BTreeSet;

use rediskube_model::config::Config;
use rediskube_model::layout::{MemberId, MemberKind, Role, Seat};
use rediskube_model::memory::{limit, needed_for};
use rediskube_model::names::{self, quoted};
use rediskube_model::observed::{Logins, Observed, PodErrorKind, Presence};
use rediskube_model::record::{Record, Stage};
use rediskube_model::words::some_of;

use super::{Refusal, Request, Task};
use crate::finding::{Difference, Finding};
use crate::findings::claim_fault;
use crate::health::ailment;
use crate::restore::holders_in;
use crate::roll::unreadable;
use crate::view::View;
use crate::view::sentinels::is_chosen;
use crate::volumes::unfit_to_lead;

const MAX_NAMES: usize = 12;

/// Passes a cluster whose last apply has finished, and in which no takeover is under way.
pub fn check_settled(record: &Record) -> Result<(), Refusal> {
    match record.stage() {
        Stage::Settled => Ok(()),
        Stage::Creating => Err(Refusal::CreateUnfinished),
        Stage::Changing | Stage::Recovered => Err(Refusal::ChangeUnfinished),
        Stage::OnlyObserved | Stage::Following | Stage::HandingOver | Stage::RetiringOriginal => {
            Err(Refusal::TakeoverUnderWay)
        }
    }
}

/// By its name, its pod's name or its id, such as `0-1`.
pub fn find_member(record: &Record, name: &str) -> Result<MemberId, Refusal> {
    let cluster = &record.spec().name;
    let ours = || (record.seats().map(|seat| seat.member)).filter(|it| !it.is_original());
    let is_meant = |it: &MemberId| {
        it.name(cluster) == name || it.pod_name(cluster) == name || it.to_string() == name
    };
    ours().find(is_meant).ok_or_else(|| {
        let known: Vec<String> = ours().map(|it| it.name(cluster)).collect();
        Refusal::NoSuchMember {
            name: quoted(name),
            known: some_of(&known, MAX_NAMES),
        }
    })
}

pub fn task(request: &Request, record: &Record, observed: &Observed) -> Result<Task, Refusal> {
    check_settled(record)?;
    let view = View::new(record, observed);
    let find = |name: &Option<String>| name.as_ref().map(|it| find_member(record, it)).transpose();
    match request {
        Request::Failover { shard, to } => failover(&view, *shard, find(to)?),
        Request::Restart { member } => restart(&view, find(member)?),
    }
}

/// The task of the record's restore. Replicas that are unwell copy the result when they return.
pub fn restore_task(
    record: &Record,
    observed: &Observed,
    needs_empty: bool,
) -> Result<Task, Refusal> {
    check_settled(record)?;
    let view = View::new(record, observed);
    let primaries = holders_in(&view)?
        .into_iter()
        .filter_map(|it| view.server(it.primary));
    let keys = primaries.fold(0, |sum, it| it.keys.saturating_add(sum));
    if needs_empty && keys > 0 {
        return Err(Refusal::HasKeys(keys));
    }
    Ok(Task {
        excused: unwell(&view),
        restores: true,
        ..Task::default()
    })
}

/// Refuses to delete a pod that the nodes would not take again. `findings` are those of the seats.
pub fn check_seats(task: &Task, record: &Record, findings: &[Finding]) -> Result<(), Refusal> {
    let restarts = |name: &String| task.restarts.keys().any(|it| record.name_of(*it) == *name);
    let stands_in_the_way = |difference: &&Difference| match difference {
        Difference::NotReschedulable { member, .. } => restarts(member),
        // The seats have then not been checked.
        Difference::PoolOrSpreadChanged { .. } => !task.restarts.is_empty(),
        _ => false,
    };
    let found = (findings.iter().map(|it| &it.difference)).find(stands_in_the_way);
    found.map_or(Ok(()), |it| {
        Err(Refusal::MayNotReturn(Box::new(it.clone())))
    })
}

fn failover(view: &View, shard: Option<u32>, to: Option<MemberId>) -> Result<Task, Refusal> {
    let shard = shard_meant(view, shard, to)?;
    check_led(view)?;
    let (primary, _) = view.leader(shard).ok_or(Refusal::NoPrimary { shard })?;
    let candidates = (view.record.layout.shard(shard))
        .filter(|seat| to.map_or(seat.member != primary, |to| seat.member == to));
    let fault = |seat: &Seat| ailment(view, seat).or_else(|| unfit_to_lead(view, seat.member));
    // Only a failover to the home primary is sure to last.
    let heir = candidates.max_by_key(|seat| {
        let offset = view.server(seat.member).map(|it| it.offset);
        (fault(seat).is_none(), seat.role == Role::Primary, offset)
    });
    let heir = heir.ok_or(Refusal::NoReplica { shard })?;
    let mut excused = unwell(view);
    if heir.member != primary {
        if let Some(obstacle) = fault(heir) {
            return Err(Refusal::ReplicaUnfit(Box::new(obstacle.cause)));
        }
        check_handover(view, primary)?;
        if let Some(server) = view.server(heir.member) {
            check_room(view, heir.member, &server.config)?;
        }
        excused.retain(|it| *it != heir.member && !is_running_sentinel(view, *it));
    }
    Ok(Task {
        primaries: [heir.member].into(),
        excused,
        ..Task::default()
    })
}

fn shard_meant(view: &View, shard: Option<u32>, to: Option<MemberId>) -> Result<u32, Refusal> {
    let count = view.spec.shard_count();
    match (shard, to) {
        (Some(shard), _) if shard >= count => Err(Refusal::NoSuchShard { shard, count }),
        (Some(shard), None) => Ok(shard),
        (None, None) if count == 1 => Ok(0),
        (None, None) => Err(Refusal::ShardNotNamed { count }),
        (_, Some(to)) => {
            let member = view.name(to);
            match (shard, to.shard()) {
                (_, None) => Err(Refusal::NotADataMember { member }),
                (Some(shard), Some(own)) if shard != own => {
                    Err(Refusal::NotInShard { member, shard })
                }
                (_, Some(own)) => Ok(own),
            }
        }
    }
}

fn restart(view: &View, only: Option<MemberId>) -> Result<Task, Refusal> {
    check_led(view)?;
    check_start_files(view)?;
    let mut task = Task {
        excused: only.map(|_| unwell(view)).unwrap_or_default(),
        ..Task::default()
    };
    for (seat, state) in view.seats() {
        let member = seat.member;
        if only.is_some_and(|only| only != member) {
            continue;
        }
        let pod =
            (state.pod.as_ref()).filter(|_| state.pod_error_kind() != Some(PodErrorKind::NodeDown));
        match (pod, ailment(view, seat)) {
            (Some(pod), _) => drop(task.restarts.insert(member, pod.uid.clone())),
            (None, Some(obstacle)) => {
                let (member, cause) = (view.name(member), Box::new(obstacle.cause));
                return Err(Refusal::NothingToRestart { member, cause });
            }
            (None, None) => {}
        }
        check_data_returns(view, member)?;
        // One that is not doing its job takes nothing away by restarting.
        if only.is_none() || view.is_healthy(member) {
            let needed = |it: MemberId| it.kind() == member.kind() && only != Some(it);
            check_running(view, needed)?;
            task.excused.retain(|it| !needed(*it));
        }
        if view.leads(member) {
            check_room(view, member, &view.record.target.server_config())?;
            // A replica that does not restart first takes over with the settings that it has.
            for (heir, server) in view.data_servers().filter(|_| only.is_some()) {
                if heir.member != member && heir.member.shard() == member.shard() {
                    check_room(view, heir.member, &server.config)?;
                }
            }
            check_handover(view, member)?;
            task.excused.retain(|it| !is_running_sentinel(view, *it));
            task.primaries.insert(member);
        }
    }
    Ok(task)
}

fn unwell(view: &View) -> BTreeSet<MemberId> {
    let seats = view.seats();
    let unwell = seats.filter(|(seat, state)| !state.is_ready() || ailment(view, seat).is_some());
    unwell.map(|(seat, _)| seat.member).collect()
}

/// One that runs soon sees what it has missed, and a handover should wait for that.
fn is_running_sentinel(view: &View, member: MemberId) -> bool {
    member.kind() == MemberKind::Sentinel && view.server(member).is_some()
}

fn check_led(view: &View) -> Result<(), Refusal> {
    let is_lost = |shard: &u32| view.leader(*shard).is_none() || !view.is_led(*shard);
    match (0..view.spec.shard_count()).find(is_lost) {
        Some(shard) => Err(Refusal::NoPrimary { shard }),
        None if view.slots_are_moving() => Err(Refusal::SlotsMoving),
        None => Ok(()),
    }
}

fn check_handover(view: &View, primary: MemberId) -> Result<(), Refusal> {
    match view.spec.sentinel_count() == 0 || is_chosen(view, primary) {
        true => Ok(()),
        false => Err(Refusal::NoSentinelMajority),
    }
}

/// A member that runs and is catching up is waited for instead.
fn check_running(view: &View, is_needed: impl Fn(MemberId) -> bool) -> Result<(), Refusal> {
    let mut down = view.seats().filter(|(seat, state)| {
        let answers = matches!(state.presence, Presence::Serving(_) | Presence::Loading);
        is_needed(seat.member) && (!answers || state.pod_error.is_some())
    });
    match down.find_map(|(seat, _)| ailment(view, seat)) {
        Some(obstacle) => Err(Refusal::AddsToOutage(Box::new(obstacle.cause))),
        None => Ok(()),
    }
}

/// A restart writes the member's own objects again, but not those that every pod mounts.
fn check_start_files(view: &View) -> Result<(), Refusal> {
    let scripts = format!("ConfigMap {} ", names::shared_config_map(&view.spec.name));
    let difference = match view.observed.logins.clone() {
        Logins::Outdated(detail) => Some(Difference::LoginsOutdated { detail }),
        Logins::Unusable(detail) => Some(Difference::LoginsUnusable { detail }),
        Logins::Settled | Logins::Unsettled(_) => (view.observed.shared_drift.iter())
            .find(|detail| detail.starts_with(&scripts))
            .cloned()
            .map(|detail| Difference::SharedObjectDrifted { detail }),
    };
    difference.map_or(Ok(()), |it| Err(Refusal::MayNotReturn(Box::new(it))))
}

fn check_data_returns(view: &View, member: MemberId) -> Result<(), Refusal> {
    if let Some(difference) = claim_fault(view, member) {
        return Err(Refusal::MayNotReturn(Box::new(difference)));
    }
    let image = &view.record.target.image;
    let writer = view.leader_of(member).map(|(_, primary)| primary.version);
    if let Some(cause) = writer.and_then(|writer| unreadable(image, writer)) {
        return Err(Refusal::CannotReadData(Box::new(cause)));
    }
    match why_only_copy_is_lost(view, member) {
        Some(why) => Err(Refusal::DropsOnlyCopy {
            member: view.name(member),
            why,
        }),
        None => Ok(()),
    }
}

/// `accept_data_loss` is consent to one apply, and counts for nothing here.
pub(super) fn why_only_copy_is_lost(view: &View, member: MemberId) -> Option<&'static str> {
    let is_alone = view.record.layout.shard(member.shard()?).count() == 1;
    let server = view.server(member).filter(|it| is_alone && it.keys > 0)?;
    if !view.spec.is_persistent() {
        return Some("does not persist it");
    }
    server.failed_write.map(|_| "cannot write its files")
}

/// A `maxmemory` that was raised by hand on the primary holds neither for its heir nor after a restart.
fn check_room(view: &View, heir: MemberId, config: &Config) -> Result<(), Refusal> {
    let (Some((primary, server)), Some(max_bytes)) =
        (view.leader_of(heir), limit(config, "maxmemory"))
    else {
        return Ok(());
    };
    let has_more = limit(&server.config, "maxmemory").is_none_or(|own| own > max_bytes);
    if !(has_more && needed_for(server.data_bytes, config) > max_bytes) {
        return Ok(());
    }
    Err(Refusal::WouldEvict {
        primary: view.name(primary),
        heir: view.name(heir),
        data_bytes: server.data_bytes,
        max_bytes,
    })
}
