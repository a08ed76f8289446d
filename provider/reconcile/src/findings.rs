//! The ways in which a cluster differs from its record.

use rediskube_model::layout::{MemberId, Role, Seat};
use rediskube_model::observed::{Logins, MemberState, Observed, PodErrorKind};
use rediskube_model::quantity::Quantity;
use rediskube_model::record::{Record, Stage};
use rediskube_model::step::Disruption;

use rediskube_model::version::Version;

use crate::change::disruption_between;
use crate::finding::{Difference, Finding};
use crate::live::healthy_seats;
use crate::member::{has_lost_its_data, where_it_is};
use crate::roll::unreadable;
use crate::view::View;
use crate::{cluster, health, reach, replicated, resize, settings, takeover, volumes};

pub fn findings(record: &Record, observed: &Observed) -> Vec<Finding> {
    let view = View::new(record, observed);
    let mut findings = match record.stage() {
        Stage::OnlyObserved => return takeover::findings_of_original(&view),
        Stage::Recovered => vec![missing_record(record)],
        _ => Vec::from_iter(unfinished(record)),
    };
    findings.extend(of_shared_objects(observed));
    for (seat, state) in view.seats() {
        findings.extend(of_workload(&view, seat, state));
        findings.extend(of_claim_or_pod(&view, seat, state));
        findings.extend(of_config_file(&view, seat, state));
        if seat.member.shard().is_some() || !record.awaits_handover() {
            findings.extend(of_server(&view, seat, state));
        }
    }
    // The rest would be the original workload's, which is not ours to mend.
    if record.awaits_handover() {
        let unprepared = observed
            .servers()
            .filter(|(member, _)| member.is_original());
        findings.extend(unprepared.filter_map(|(member, server)| {
            let (member, drift) = (view.name(member), server.users_drift.clone()?);
            Some(Finding::new(
                Disruption::None,
                Difference::UsersDrifted { member, drift },
            ))
        }));
        return findings;
    }
    findings.extend(if view.is_sharded() {
        cluster::findings(&view)
    } else {
        replicated::findings(&view)
    });
    findings.extend(reach::findings(&view));
    findings.extend(weakness(&view));
    findings
}

fn missing_record(record: &Record) -> Finding {
    let config_map = rediskube_model::names::record(&record.spec().name);
    Finding::new(Disruption::Move, Difference::RecordMissing { config_map })
}

fn unfinished(record: &Record) -> Option<Finding> {
    let moves =
        record.rebalance.is_some() || !record.retiring.is_empty() || !record.moving.is_empty();
    let back = record
        .settled
        .as_ref()
        .map(|settled| disruption_between(&record.target.spec, &settled.spec));
    let repair = if moves || may_have_newer_files(record) {
        Disruption::Move
    } else {
        back.unwrap_or_default().max(Disruption::Failover)
    };

    (!record.finished).then(|| Finding::new(repair, Difference::ApplyUnfinished))
}

/// Whether an unfinished upgrade may have left files that the earlier version cannot read. Turning
/// back then replaces those members' volumes.
fn may_have_newer_files(record: &Record) -> bool {
    record.settled.as_ref().is_some_and(|settled| {
        let versions =
            Version::of_image(&settled.image).zip(Version::of_image(&record.target.image));
        settled.image != record.target.image
            && versions.is_none_or(|(earlier, later)| !earlier.can_read(later))
    })
}

fn of_shared_objects(observed: &Observed) -> impl Iterator<Item = Finding> {
    let logins = match observed.logins.clone() {
        Logins::Settled => None,
        Logins::Outdated(detail) => Some(Difference::LoginsOutdated { detail }),
        Logins::Unsettled(detail) => Some(Difference::LoginsUnsettled { detail }),
        Logins::Unusable(detail) => Some(Difference::LoginsUnusable { detail }),
    };
    let drift = [
        &observed.shared_drift,
        &observed.schedule_drift,
        &observed.route_drift,
    ];
    let drift = drift.into_iter().flatten().cloned();
    let drift = drift.map(|detail| Difference::SharedObjectDrifted { detail });
    (logins.into_iter().chain(drift)).map(|it| Finding::new(Disruption::None, it))
}

fn of_workload(view: &View, seat: &Seat, state: &MemberState) -> Option<Finding> {
    let member = view.name(seat.member);
    let (repair, difference) = match &state.workload {
        None => (
            Disruption::Failover,
            Difference::StatefulSetMissing { member },
        ),
        Some(workload) if workload.pod_is_edited => (
            Disruption::Restart,
            Difference::StartedFromEditedStatefulSet {
                member,
                drift: workload.drift.clone().unwrap_or_default(),
            },
        ),
        Some(workload) => match workload.drift.clone() {
            Some(drift) => (
                Disruption::None,
                Difference::StatefulSetDrifted { member, drift },
            ),
            None if workload.pinned => (Disruption::None, Difference::StatefulSetPinned { member }),
            None => return None,
        },
    };
    Some(Finding::new(repair, difference))
}

/// What keeps a member from finding its data again.
pub(crate) fn claim_fault(view: &View, member: MemberId) -> Option<Difference> {
    let claim = member.claim_name(&view.spec.name);
    match &view.state(member).claim {
        None if view.spec.has_claim(member) => Some(Difference::ClaimMissing { claim }),
        Some(it) if it.lost => Some(Difference::ClaimLost { claim }),
        Some(it) if it.deleting => Some(Difference::ClaimDeleting { claim }),
        _ => None,
    }
}

fn of_claim_or_pod(view: &View, seat: &Seat, state: &MemberState) -> Option<Finding> {
    if let Some(fault) = claim_fault(view, seat.member) {
        return Some(Finding::new(Disruption::Move, fault));
    }
    let claim = seat.member.claim_name(&view.spec.name);
    let size = &view.spec.storage.size;
    let (repair, difference) = match &state.claim {
        Some(it) if it.requested_bytes < size.units() => {
            let difference = Difference::ClaimTooSmall {
                claim,
                present: Quantity::from_bytes(it.requested_bytes),
                wanted: size.clone(),
            };
            (Disruption::None, difference)
        }
        _ if resize::is_resizable(view, seat) => {
            let member = view.name(seat.member);
            (Disruption::Restart, Difference::ResizePending { member })
        }
        _ if view.is_outdated(seat) => {
            let repair = match state.server() {
                // Its files are then replaced.
                Some(it) if unreadable(&view.record.target.image, it.version).is_some() => {
                    Disruption::Move
                }
                _ => Disruption::Restart,
            };
            let member = view.name(seat.member);
            (repair, Difference::RestartPending { member })
        }
        _ => return None,
    };
    Some(Finding::new(repair, difference))
}

fn of_config_file(view: &View, seat: &Seat, state: &MemberState) -> Option<Finding> {
    let (member, how) = (view.name(seat.member), state.config_differences.clone());
    let (repair, difference) = match &state.config_revision {
        None if seat.member.shard().is_some() => {
            (Disruption::None, Difference::ConfigMapMissing { member })
        }
        Some(_) if settings::has_started_otherwise(view, seat) => (
            Disruption::Restart,
            Difference::StartedFromOtherConfigMap { member, how },
        ),
        Some(revision) if revision != view.config_revision() => (
            Disruption::None,
            Difference::ConfigMapDrifted { member, how },
        ),
        _ => return None,
    };
    Some(Finding::new(repair, difference))
}

fn of_server(view: &View, seat: &Seat, state: &MemberState) -> Vec<Finding> {
    let needs_new_seat = matches!(
        state.pod_error_kind(),
        Some(PodErrorKind::NodeDown | PodErrorKind::Unschedulable)
    );
    let repair = if needs_new_seat || has_lost_its_data(state) {
        Disruption::Move
    } else {
        Disruption::Failover
    };
    let ailment =
        health::ailment(view, seat).map(|it| Finding::new(repair, Difference::Unwell(it.cause)));
    let volume = volumes::unfinished_growth(view, seat)
        .filter(|_| volumes::is_growing(view))
        .map(|it| Finding::new(Disruption::None, Difference::Unwell(it.cause)));
    let mut findings: Vec<Finding> = ailment.into_iter().chain(volume).collect();
    let Some(server) = state.server() else {
        return findings;
    };
    let mut add = |difference| findings.push(Finding::new(Disruption::None, difference));
    let member = view.name(seat.member);
    if let Some(drift) = server.users_drift.clone() {
        add(Difference::UsersDrifted { member, drift });
    } else if let Some(user) = settings::user_with_changed_rules(view, server).cloned() {
        let baseline = view.record.baseline.as_ref();
        let expected = baseline.and_then(|it| it.rules.get(&user));
        add(Difference::UserRulesChanged {
            member,
            live: server.rules.get(&user).cloned().unwrap_or_default(),
            expected: expected.cloned().unwrap_or_default(),
            user,
        });
    } else if view.is_sharded() && !server.feeds_replicas && view.is_healthy(seat.member) {
        add(Difference::ReplicationUserOff { member });
    }
    for (key, expected) in settings::config_drift(view, seat, server) {
        add(Difference::SettingDrifted {
            member: view.name(seat.member),
            key: key.to_owned(),
            live: server.config.get(key).cloned().unwrap_or_default(),
            expected,
        });
    }
    findings
}

fn weakness(view: &View) -> Option<Finding> {
    let survives = |seats: &[Seat]| rediskube_placement::survives(view.spec, seats);
    let (seats, planned) = (healthy_seats(view), view.record.layout.survives);
    let live = survives(&seats);
    if live >= planned {
        return None;
    }
    let is_away = |seat: &&Seat| seat.role == Role::Primary && !view.leads(seat.member);
    let home_primaries: Vec<String> = view
        .record
        .layout
        .seats
        .iter()
        .filter(is_away)
        .map(|seat| view.name(seat.member))
        .collect();
    let at_home: Vec<Seat> = view
        .seats()
        .map(|(seat, state)| where_it_is(seat, state))
        .collect();
    Some(if survives(&at_home) < planned {
        Finding::new(
            Disruption::Move,
            Difference::WeakenedBySharedPlace { live, planned },
        )
    } else if seats.len() < at_home.len() {
        Finding::new(
            Disruption::Failover,
            Difference::WeakenedByUnhealthyMember { live, planned },
        )
    } else {
        let difference = Difference::WeakenedByFailover {
            live,
            planned,
            home_primaries,
        };
        Finding::new(Disruption::Failover, difference)
    })
}
