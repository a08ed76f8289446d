//! The ways in which a cluster differs from its record, worded for a person.

use rediskube_model::layout::{Member, Role, Seat, Survives};
use rediskube_model::observed::{Logins, MemberState, Observed, TroubleKind};
use rediskube_model::quantity::Quantity;
use rediskube_model::record::Record;
use rediskube_model::step::Disruption;
use rediskube_model::takeover::Progress;
use rediskube_model::version::Version;

use crate::change::{disruption_between, unreadable};
use crate::provision::has_lost_its_data;
use crate::view::View;
use crate::{cluster, health, replicated, settings, volumes};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub text: String,
    /// The most that repairing it may take.
    pub repair: Disruption,
}

impl Finding {
    pub fn new(repair: Disruption, text: String) -> Self {
        Self { text, repair }
    }
}

pub fn findings(record: &Record, observed: &Observed) -> Vec<Finding> {
    let view = View::new(record, observed, Disruption::None);
    if record.awaits_handover() && record.settled.is_none() {
        return crate::takeover::findings_of_old(&view);
    }
    let mut findings: Vec<Finding> = unfinished(record).into_iter().collect();
    if let Logins::Outdated(text) | Logins::Unsettled(text) | Logins::Unusable(text) =
        &observed.logins
    {
        findings.push(Finding::new(Disruption::None, text.clone()));
    }
    findings.extend(
        observed
            .shared_drift
            .iter()
            .map(|text| Finding::new(Disruption::None, text.clone())),
    );
    for (seat, state) in view.seats() {
        findings.extend(of_objects(&view, seat, state));
        if seat.member.shard().is_some() || !record.awaits_handover() {
            findings.extend(of_server(&view, seat, state));
        }
    }
    // The rest would be the old workload's, which is not ours to mend.
    if record.awaits_handover() {
        let unprepared = observed.servers().filter(|(member, _)| member.is_old());
        findings.extend(unprepared.filter_map(|(member, server)| {
            let text = format!("on {}, {}", view.name(member), server.users_drift.as_ref()?);
            Some(Finding::new(Disruption::None, text))
        }));
        return findings;
    }
    findings.extend(if view.is_sharded() {
        cluster::findings(&view)
    } else {
        replicated::findings(&view)
    });
    findings.extend(weakness(&view));
    findings
}

fn unfinished(record: &Record) -> Option<Finding> {
    if record.is_salvaged {
        let name = rediskube_model::names::record(&record.spec().name);
        return Some(Finding::new(
            Disruption::Move,
            format!("ConfigMap {name} is missing"),
        ));
    }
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
    let text = "the last apply has not finished: apply again to finish it, or apply the earlier configuration to turn back";
    (!record.finished).then(|| Finding::new(repair, text.into()))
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

fn of_objects(view: &View, seat: &Seat, state: &MemberState) -> Vec<Finding> {
    let name = view.name(seat.member);
    let mut findings = Vec::new();
    let mut add = |repair, text| findings.push(Finding::new(repair, text));
    match &state.workload {
        None => add(
            Disruption::Failover,
            format!("StatefulSet {name} is missing"),
        ),
        Some(workload) if workload.pod_is_edited => add(
            Disruption::Restart,
            format!("{name} was started from an edited StatefulSet"),
        ),
        Some(workload) => match &workload.drift {
            Some(drift) => add(Disruption::None, format!("StatefulSet {name} {drift}")),
            None if workload.pinned => add(
                Disruption::None,
                format!("StatefulSet {name} is still pinned to one node"),
            ),
            None => {}
        },
    }
    let claim_name = seat.member.claim_name(&view.spec.name);
    let size = &view.spec.storage.size;
    match &state.claim {
        None if view.spec.has_claim(seat.member) => {
            add(Disruption::Move, format!("claim {claim_name} is missing"))
        }
        Some(claim) if claim.lost => add(
            Disruption::Move,
            format!("claim {claim_name} has lost its volume"),
        ),
        Some(claim) if claim.deleting => add(
            Disruption::Move,
            format!("claim {claim_name} is being deleted"),
        ),
        Some(claim) if claim.requested_bytes < size.units() => {
            add(
                Disruption::None,
                format!(
                    "claim {claim_name} has {}, not {size}",
                    Quantity::from_bytes(claim.requested_bytes)
                ),
            );
        }
        _ if view.is_outdated(seat) => add(
            match state.server() {
                // Its files are then replaced.
                Some(it) if unreadable(&view.record.target.image, it.version).is_some() => {
                    Disruption::Move
                }
                _ => Disruption::Restart,
            },
            format!("{name} has yet to restart with its new settings"),
        ),
        _ => {}
    }
    match &state.config_revision {
        None if seat.member.shard().is_some() => {
            add(Disruption::None, format!("ConfigMap {name} is missing"))
        }
        Some(_) if settings::has_started_otherwise(view, seat) => add(
            Disruption::Restart,
            format!("{name} was started from a ConfigMap that differs from the spec"),
        ),
        Some(revision) if revision != view.config_revision() => add(
            Disruption::None,
            format!("ConfigMap {name} differs from the spec"),
        ),
        _ => {}
    }
    findings
}

fn of_server(view: &View, seat: &Seat, state: &MemberState) -> Vec<Finding> {
    let name = view.name(seat.member);
    let needs_new_seat = matches!(
        state.trouble_kind(),
        Some(TroubleKind::NodeDown | TroubleKind::Unschedulable)
    );
    let repair = if needs_new_seat || has_lost_its_data(state) {
        Disruption::Move
    } else {
        Disruption::Failover
    };
    let ailment = health::ailment(view, seat).map(|obstacle| Finding::new(repair, obstacle.reason));
    let volume = volumes::fault(view, seat).map(|it| Finding::new(Disruption::None, it.reason));
    let mut findings: Vec<Finding> = ailment.into_iter().chain(volume).collect();
    let Some(server) = state.server() else {
        return findings;
    };
    let mut add = |text| findings.push(Finding::new(Disruption::None, text));
    if let Some(drift) = settings::users_drift(view, server) {
        add(format!("on {name}, {drift}"));
    } else if view.is_sharded() && !server.feeds_replicas && view.is_healthy(seat.member) {
        add(format!("on {name}, the replication user is off"));
    }
    for (key, expected) in settings::config_drift(view, seat, server) {
        let live = server.config.get(key).map_or("", String::as_str);
        add(format!(
            "on {name}, {key} was set to {live:?}, and should be {expected:?}"
        ));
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
    let away: Vec<String> = view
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
    let (repair, cause) = if survives(&at_home) < planned {
        (
            Disruption::Move,
            "members have come to share a node or zone".to_owned(),
        )
    } else if seats.len() < at_home.len() {
        (
            Disruption::Failover,
            "not every member is healthy".to_owned(),
        )
    } else {
        (
            Disruption::Failover,
            format!(
                "home primary {} has not taken its role back",
                away.join(", ")
            ),
        )
    };
    Some(Finding::new(
        repair,
        format!("survives is \"{live}\", and should be \"{planned}\": {cause}"),
    ))
}

/// The seat with the node and zone that its pod has now, if it has any.
pub(crate) fn where_it_is(seat: &Seat, state: &MemberState) -> Seat {
    // Release 0.1.0 took Azure's fault domains for zones. The node of a server that answers is known.
    let was_no_zone = |zone: &String| state.server().is_some() && zone.parse::<u32>().is_ok();
    let planned_zone = || seat.zone.clone().filter(|zone| !was_no_zone(zone));
    match state.pod.as_ref().filter(|pod| pod.node.is_some()) {
        Some(pod) => Seat {
            node: pod.node.clone(),
            zone: pod.zone.clone().or_else(planned_zone),
            ..seat.clone()
        },
        None => Seat {
            node: None,
            ..seat.clone()
        },
    }
}

fn live_seats<'a>(view: &'a View) -> impl Iterator<Item = Seat> + 'a {
    view.record.seats().map(|seat| {
        let role = match view.leader_of(seat.member) {
            Some((leader, _)) if leader == seat.member => Role::Primary,
            Some(_) => Role::Replica,
            None => seat.role,
        };
        Seat {
            role,
            ..where_it_is(seat, view.state(seat.member))
        }
    })
}

pub(crate) fn healthy_seats(view: &View) -> Vec<Seat> {
    // While ours only copy, they are never promoted.
    let only_old = view.record.progress() == Some(Progress::Following);
    let counts = |seat: &Seat| {
        (seat.member.is_old() || !only_old)
            && seat
                .member
                .shard()
                .is_none_or(|shard| shard < view.spec.shard_count())
    };
    live_seats(view)
        .filter(|seat| counts(seat) && view.is_healthy(seat.member))
        .collect()
}

/// Every member with its present role, node and zone, in the order of the record's seats.
pub fn live_members(record: &Record, observed: &Observed) -> Vec<Member> {
    live_seats(&View::new(record, observed, Disruption::None))
        .map(|seat| Member {
            name: record.name_of(seat.member),
            ..seat.to_member("")
        })
        .collect()
}

/// What the healthy members survive in their present roles.
pub fn live_survives(record: &Record, observed: &Observed) -> Survives {
    rediskube_placement::survives(
        record.spec(),
        &healthy_seats(&View::new(record, observed, Disruption::None)),
    )
}
