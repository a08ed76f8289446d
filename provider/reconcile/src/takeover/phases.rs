//! The phases of the loop while original members may still lead.

use std::collections::BTreeSet;

use rediskube_model::layout::{MemberId, MemberKind, Role, Seat};
use rediskube_model::names;
use rediskube_model::step::Action;
use rediskube_model::takeover::{Progress, Takeover};

use crate::obstacle::{Cause, Obstacle};
use crate::verdict::{Next, Verdict, amend, steps, wait};
use crate::view::View;
use crate::{cluster, health, retire, roll};

fn reach(view: &View, progress: Progress) -> Verdict {
    amend(view, |record| {
        if let Some(original) = &mut record.original {
            original.progress = progress;
        }
    })
}

fn is_led_by_ours(view: &View, shard: u32) -> bool {
    view.is_led(shard)
        && view
            .leader(shard)
            .is_some_and(|(leader, _)| !leader.is_original())
}

/// What comes before any other step.
pub(crate) fn gate(view: &View) -> Verdict {
    if view.spec.takeover == Takeover::Observe {
        return Some(
            guard_copies(view)
                .or_else(|| turn_back(view))
                .unwrap_or(Next::Done),
        );
    }
    note_handover(view)
        .or_else(|| shards_are_unchanged(view))
        .or_else(|| guard_copies(view))
}

/// An original primary that restarts forgets our user, so ours keep their data even if it has lost its own.
fn guard_copies(view: &View) -> Verdict {
    let ours = view
        .observed
        .servers()
        .filter(|(member, _)| !member.is_original() && !view.is_in_sync(*member));
    let mut fuller = ours.filter_map(|(member, server)| {
        let (leader, primary) = view.leader_of(member)?;
        let has_lost_data = leader.is_original()
            && primary.offset < server.offset
            && primary.keys < server.keys.div_ceil(2);
        has_lost_data.then(|| Cause::OriginalLostData {
            original: view.name(leader),
            original_keys: primary.keys,
            copy: view.name(member),
            copy_keys: server.keys,
        })
    });
    wait(
        fuller
            .next()
            .filter(|_| !view.spec.accept_data_loss)
            .map(|cause| Obstacle::lasting(0, cause)),
    )
}

/// Original members were sorted into shards at plan. Following the wrong one would drop a copy.
fn shards_are_unchanged(view: &View) -> Verdict {
    let owned = cluster::slots_by_shard(view);
    let is_changed = |(shard, slots)| view.record.slots.get(shard) != Some(slots);
    wait(
        owned
            .iter()
            .any(is_changed)
            .then(|| Obstacle::lasting(10, Cause::OriginalSlotsMoved)),
    )
}

/// Before all else, since clients find no primary until their Services select ours.
fn note_handover(view: &View) -> Verdict {
    let primaries = view
        .observed
        .servers()
        .filter(|(member, server)| member.shard().is_some() && server.upstream.is_none());
    let (original, ours): (Vec<_>, Vec<_>) = primaries
        .map(|(member, _)| member)
        .partition(|member| member.is_original());
    let heir = ours.first().filter(|_| !view.is_sharded())?;
    match original.first().filter(|_| !view.spec.accept_data_loss) {
        None => reach(view, Progress::HandedOver),
        Some(rival) => wait([Obstacle::lasting(
            20,
            Cause::OriginalStillPrimary {
                heir: view.name(*heir),
                original: view.name(*rival),
            },
        )]),
    }
}

/// Until the handover begins, failovers are the original workload's own business, and ours may be far behind.
pub(crate) fn when_failovers_are_ours(view: &View, phase: fn(&View) -> Verdict) -> Verdict {
    let is_rescue = view.spec.takeover == Takeover::Complete && view.spec.accept_data_loss;
    (is_rescue || view.record.progress() == Some(Progress::HandingOver)).then(|| phase(view))?
}

pub(crate) fn remove_own_spent(view: &View) -> Verdict {
    retire::remove_spent_among(view, |member| !member.is_original())
}

/// Our sentinels and proxies have no primary to see yet, so they need only be running.
pub(crate) fn all_are_well(view: &View) -> Verdict {
    let unled = view
        .record
        .shards()
        .into_iter()
        .filter(|shard| !view.is_led(*shard));
    let unled = unled.map(|shard| {
        let silent = view.record.retiring.iter().filter(|seat| {
            seat.member.shard() == Some(shard) && view.server(seat.member).is_none()
        });
        let causes = silent
            .filter_map(|seat| health::ailment(view, seat))
            .map(|obstacle| obstacle.cause)
            .collect();
        Obstacle::lasting(60, Cause::ShardHasNoPrimary { shard, causes })
    });
    let unwell = view
        .seats()
        .filter(|(seat, state)| match seat.member.kind() {
            MemberKind::Data { .. } => true,
            MemberKind::Sentinel => state.server().is_none(),
            MemberKind::Proxy => state.pod_error.is_some() || state.address().is_none(),
        });
    wait(unled.chain(unwell.filter_map(|(seat, _)| health::ailment(view, seat))))
}

pub(crate) fn restart_follower(view: &View) -> Verdict {
    let (seat, _) = view
        .seats()
        .find(|(seat, _)| view.is_outdated(seat) && !view.leads(seat.member))?;
    steps([(seat.member, Action::Restart { pinned: true })])
}

/// Takes the next step towards our members leading.
pub(crate) fn advance(view: &View) -> Verdict {
    if view.spec.takeover != Takeover::Complete {
        return None;
    }
    let waiting = view.record.waiting();
    if waiting.iter().any(|seat| seat.member.shard().is_none()) {
        return start(view, |seat| seat.member.shard().is_none());
    }
    let homes = view
        .seats()
        .map(|(seat, _)| seat)
        .filter(|seat| seat.role == Role::Primary);
    let mut heirs = homes.filter(|seat| {
        seat.member
            .shard()
            .is_some_and(|shard| !is_led_by_ours(view, shard))
    });
    if let Some(heir) = heirs.next() {
        return is_fit_to_lead(view)
            .or_else(|| reach(view, Progress::HandingOver))
            .or_else(|| disarm_sentinels(view))
            .or_else(|| roll::hand_over_to(view, heir.member));
    }
    let Some(next) = waiting.first().map(|seat| seat.member.shard()) else {
        return reach(view, Progress::HandedOver);
    };
    // The next shard's members need the room that these leave.
    let has_heirs = |member: MemberId| {
        member
            .shard()
            .is_some_and(|shard| is_led_by_ours(view, shard))
    };
    let mut left = view
        .record
        .retiring
        .iter()
        .filter(|seat| has_heirs(seat.member));
    retire::remove_spent_among(view, has_heirs)
        .or_else(|| {
            wait(left.next().map(|seat| {
                Obstacle::passing(Cause::StillNeeded {
                    member: view.name(seat.member),
                })
            }))
        })
        .or_else(|| start(view, |seat| seat.member.shard() == next))
}

fn start(view: &View, is_due: impl Fn(&Seat) -> bool) -> Verdict {
    amend(view, |record| {
        let waiting = record.original.iter_mut().flat_map(|original| {
            original
                .waiting
                .extract_if(.., |seat| is_due(seat))
                .collect::<Vec<_>>()
        });
        record.layout.seats.extend(waiting);
        record.layout.seats.sort_by_key(|seat| seat.member);
    })
}

/// What must hold before the point from which there is no way back.
fn is_fit_to_lead(view: &View) -> Verdict {
    if view.is_sharded() {
        return health::all_ready(view);
    }
    let writing = view
        .data_servers()
        .filter(|(_, server)| !server.files_are_whole);
    let writing = writing.map(|(seat, _)| {
        Obstacle::passing(Cause::WritingData {
            member: view.name(seat.member),
        })
    });
    // One that runs and cannot be told to stand down would promote an original replica beside ours.
    let deaf = view.record.retiring.iter().filter(|seat| {
        let state = view.state(seat.member);
        seat.role == Role::Sentinel && state.server().is_none() && state.pod_error.is_none()
    });
    let deaf = deaf.map(|seat| {
        let pod = view.name(seat.member);
        Obstacle::lasting(60, Cause::OriginalSentinelUnreachable { pod })
    });
    wait(writing.chain(deaf))
}

fn disarm_sentinels(view: &View) -> Verdict {
    let armed = view
        .observed
        .servers()
        .filter(|(member, server)| member.is_original() && server.watch.is_some());
    steps(armed.map(|(member, _)| (member, Action::Unwatch)))
}

/// Takes our members away, and all that the original ones know of them.
fn turn_back(view: &View) -> Verdict {
    let ours: BTreeSet<MemberId> = view
        .record
        .seats()
        .map(|seat| seat.member)
        .filter(|member| !member.is_original())
        .collect();
    let is_doubtful = |shard: &u32| !view.is_led(*shard) || is_led_by_ours(view, *shard);
    let doubtful = view.record.slots.keys().copied().find(is_doubtful);
    if let Some(shard) = doubtful.filter(|_| !ours.is_empty() && !view.spec.accept_data_loss) {
        return wait([Obstacle::lasting(20, Cause::NoOriginalPrimary { shard })]);
    }
    let original = || {
        view.observed
            .servers()
            .filter(|(member, _)| member.is_original())
    };
    let domain = view
        .spec
        .service_host(&names::members_service(&view.spec.name));
    let is_stale = |host: &String| {
        host.ends_with(&domain)
            && view
                .record
                .seats()
                .all(|seat| view.spec.member_host(seat.member) != *host)
    };
    let mut misled = original().filter(|(_, server)| {
        server
            .watch
            .as_ref()
            .is_some_and(|watch| watch.replicas.keys().any(is_stale))
    });
    retire::remove(view, &ours)
        // One of ours that was down could not say under which id it is known.
        .or_else(|| {
            view.serves_all_slots()
                .then(|| cluster::forget_stale(view))?
        })
        .or_else(|| {
            steps(
                original()
                    .filter(|(_, server)| server.feeds_replicas)
                    .map(|(member, _)| (member, Action::DropReplicationUser)),
            )
        })
        .or_else(|| {
            steps(
                misled
                    .next()
                    .map(|(member, _)| (member, Action::Rediscover)),
            )
        })
}
