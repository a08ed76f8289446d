//! Restarts: replicas, then each primary after it has handed over. One of each goes first, and the
//! others follow in [`waves`].

use rediskube_model::layout::{MemberId, Role, Seat};
use rediskube_model::observed::PodErrorKind;
use rediskube_model::step::{Action, Disruption, Promotion};
use rediskube_model::version::Version;

use crate::health::{ailment, all_others_ready};
use crate::obstacle::{Cause, Obstacle};
use crate::verdict::{Verdict, steps, wait};
use crate::view::View;
use crate::volumes::unfit_to_lead;
use crate::waves;

const RESTART: Action = Action::Restart { pinned: true };
const HAND_OVER: Action = Action::Promote(Promotion::Coordinated);

/// An outdated replica that is out of sync may never catch up as it is, as after a bad change or
/// behind a newer primary, so it does not wait for the cluster to be healthy.
pub(crate) fn restart_laggard(view: &View) -> Verdict {
    let is_restarting = view
        .seats()
        .filter(|(seat, _)| seat.member.shard().is_some())
        .any(|(seat, state)| {
            let is_up =
                state.server().is_some() && state.pod.as_ref().is_some_and(|pod| !pod.deleting);
            let is_hurt = !view.is_outdated(seat) && !view.is_healthy(seat.member);
            // One whose node died as it restarted has yet to show what the change does to it.
            let was_restarting =
                view.is_outdated(seat) && state.pod.as_ref().is_some_and(|pod| pod.deleting);
            (!is_up || is_hurt)
                && (was_restarting || state.pod_error_kind() != Some(PodErrorKind::NodeDown))
        });
    let laggards = view.data_servers().filter(|(seat, server)| {
        let is_led = seat.member.shard().is_some_and(|shard| view.is_led(shard));
        let is_cut_off = server
            .upstream
            .as_ref()
            .is_some_and(|upstream| !upstream.link_is_up);
        view.is_outdated(seat) && is_led && is_cut_off
    });
    let laggards = Vec::from_iter(laggards.map(|(seat, _)| seat));
    let first = laggards.first().filter(|_| !is_restarting)?;
    // A wave of failovers in an upgrade can leave many, each the only other copy of its shard.
    let others = waves::beside(view, first).into_iter();
    restart_all(first, others.filter(|it| laggards.contains(it)).collect())
}

fn restart_all(first: &Seat, others: Vec<&Seat>) -> Verdict {
    steps(
        [first]
            .into_iter()
            .chain(others)
            .map(|it| (it.member, RESTART)),
    )
}

pub(crate) fn roll(view: &View) -> Verdict {
    let outdated = || view.seats().filter(|(seat, _)| view.is_outdated(seat));
    // One whose template is already new goes first, so that no second unproved template is ahead of its pod.
    let follower = outdated()
        .filter(|(seat, _)| !view.leads(seat.member))
        .min_by_key(|(seat, state)| {
            state
                .workload
                .as_ref()
                .is_none_or(|workload| workload.revision != view.revision(seat))
        });
    if let Some((seat, _)) = follower {
        // A pod that is not ready counts against its shard's disruption budget.
        return all_others_ready(view, seat.member)
            .or_else(|| waves::note_scout(view, seat))
            .or_else(|| restart_all(seat, waves::beside(view, seat)));
    }
    return_home(view).or_else(|| replace_primaries(view, outdated().next()?.0))
}

fn replace_primaries(view: &View, first: &Seat) -> Verdict {
    let fit_heir = |seat| heir_of(view, seat).filter(|heir| can_take_over(view, *heir));
    let Some(heir) = fit_heir(first) else {
        return replace_primary(view, first);
    };
    let others = waves::beside(view, first).into_iter().filter_map(fit_heir);
    waves::note_scout(view, first)
        .or_else(|| hand_over_to_all(heir, waves::heirs_beside(view, heir, others.collect())))
}

fn can_take_over(view: &View, heir: MemberId) -> bool {
    hand_over_to(view, heir) == steps([(heir, HAND_OVER)])
}

fn hand_over_to_all(first: MemberId, others: Vec<MemberId>) -> Verdict {
    steps([first].into_iter().chain(others).map(|it| (it, HAND_OVER)))
}

/// The next step towards a leader that has restarted, in one shard alone.
pub(crate) fn roll_shard(view: &View, shard: u32) -> Verdict {
    let seats = || view.record.layout.shard(shard);
    let unwell = seats().filter_map(|seat| ailment(view, seat));
    let replica = seats().find(|seat| view.is_outdated(seat) && !view.leads(seat.member));
    wait(unwell)
        .or_else(|| steps(replica.map(|seat| (seat.member, RESTART))))
        .or_else(|| replace_primary(view, seats().find(|seat| view.leads(seat.member))?))
}

/// Before the next wave, since every failover may weaken what the layout survives.
fn return_home(view: &View) -> Verdict {
    let homes = view.seats().filter(|(seat, _)| seat.role == Role::Primary);
    let mut away = (homes.map(|(seat, _)| seat.member)).filter(|it| !view.leads(*it));
    let first = away.next().filter(|_| view.cap >= Disruption::Failover)?;
    if !can_take_over(view, first) {
        return hand_over_to(view, first);
    }
    hand_over_to_all(first, away.filter(|it| can_take_over(view, *it)).collect())
}

pub(crate) fn nearest_replica(view: &View, shard: u32, primary: &Seat) -> Option<MemberId> {
    let replicas = (view.record.layout.shard(shard)).filter(|seat| seat.member != primary.member);
    Some(
        replicas
            .min_by_key(|seat| seat.zone != primary.zone)?
            .member,
    )
}

fn heir_of(view: &View, primary: &Seat) -> Option<MemberId> {
    // One with no slots or keys has nothing to hand over, and would stay a primary beside its heir.
    let is_idle = view.is_sharded()
        && view
            .server(primary.member)
            .is_some_and(|server| server.keys == 0 && server.table.myself.slots.is_empty());
    nearest_replica(view, primary.member.shard()?, primary).filter(|_| !is_idle)
}

fn replace_primary(view: &View, primary: &Seat) -> Verdict {
    if let Some(heir) = heir_of(view, primary) {
        return hand_over_to(view, heir);
    }
    let keeps_volume = view
        .state(primary.member)
        .claim
        .as_ref()
        .is_some_and(|claim| !claim.deleting);
    let holder = view.server(primary.member).filter(|server| server.keys > 0);
    if let Some(server) = holder.filter(|_| !view.spec.accept_data_loss) {
        let refusal = if view.spec.is_persistent() && keeps_volume {
            // The plan has checked this, but a pod may have started from a newer template since.
            unreadable(&view.record.target.image, server.version)
        } else {
            Some(Cause::RestartDropsOnlyCopy {
                member: view.name(primary.member),
            })
        };
        if let Some(refusal) = refusal {
            return wait([Obstacle::lasting(0, refusal)]);
        }
    }
    all_others_ready(view, primary.member).or_else(|| steps([(primary.member, RESTART)]))
}

pub(crate) fn unreadable(image: &str, writer: Version) -> Option<Cause> {
    let version = Version::of_image(image).filter(|version| !version.can_read(writer))?;
    Some(Cause::VersionTooOld { version, writer })
}

pub(crate) fn hand_over_to(view: &View, heir: MemberId) -> Verdict {
    if let Some(obstacle) = unfit_to_lead(view, heir) {
        return wait([obstacle]);
    }
    if !view.server(heir)?.files_are_whole {
        let member = view.name(heir);
        return wait([Obstacle::passing(Cause::WritingData { member })]);
    }
    // Nobody votes for the replica of a primary with no slots, and nobody writes to one.
    let is_idle = view.is_sharded()
        && view
            .leader_of(heir)
            .is_some_and(|(_, leader)| leader.table.myself.slots.is_empty());
    let how = if is_idle {
        Promotion::Unilateral
    } else {
        Promotion::Coordinated
    };
    steps([(heir, Action::Promote(how))])
}
