//! Grows the members' volumes, and notices those that cannot be written.

use rediskube_model::layout::{MemberId, Seat};
use rediskube_model::observed::{FailedWrite, MemberState};
use rediskube_model::quantity::Quantity;
use rediskube_model::step::Action;

use crate::obstacle::{Cause, Obstacle};
use crate::verdict::{Verdict, steps, wait};
use crate::view::View;

/// A driver and then the kubelet each take up to minutes.
const GROWTH_SECONDS: u64 = 420;
/// A server tries a failed write again every second.
const RETRY_SECONDS: u64 = 15;

/// It is safe on a damaged cluster, where a full volume may be the damage.
pub(crate) fn grow_claims(view: &View) -> Verdict {
    let size = view.spec.storage.size.units();
    let is_small = |state: &MemberState| {
        (state.claim.as_ref())
            .is_some_and(|it| it.bound && !it.deleting && it.requested_bytes < size)
    };
    steps(
        view.seats()
            .filter(|(seat, state)| view.spec.has_claim(seat.member) && is_small(state))
            .map(|(seat, _)| (seat.member, Action::WriteClaim)),
    )
}

/// Comes last, since any other change may be the remedy.
pub(crate) fn all_sound(view: &View) -> Verdict {
    wait(view.seats().filter_map(|(seat, _)| fault(view, seat)))
}

pub(crate) fn fault(view: &View, seat: &Seat) -> Option<Obstacle> {
    let growth = unfinished_growth(view, seat).filter(|_| is_growing(view));
    growth.or_else(|| failed_write(view, seat.member))
}

/// Release 0.1.0 took growth for done once it had asked. What it left must not stop other changes.
pub(crate) fn is_growing(view: &View) -> bool {
    let settled = view.record.settled.as_ref();
    settled.is_none_or(|it| it.spec.storage.size < view.spec.storage.size)
}

pub(crate) fn unfinished_growth(view: &View, seat: &Seat) -> Option<Obstacle> {
    let size = &view.spec.storage.size;
    let growth = view.state(seat.member).claim.as_ref()?.growth.as_ref();
    let growth = growth.filter(|it| it.present_bytes < size.units())?;
    let cause = Cause::VolumeNotGrown {
        claim: seat.member.claim_name(&view.spec.name),
        present: Quantity::from_bytes(growth.present_bytes),
        wanted: size.clone(),
        news: growth.news.clone(),
    };
    let seconds = if growth.is_infeasible {
        0
    } else {
        GROWTH_SECONDS
    };
    Some(Obstacle::lasting(seconds, cause))
}

fn failed_write(view: &View, member: MemberId) -> Option<Obstacle> {
    let has_failed = view.server(member)?.failed_write == Some(FailedWrite::AppendOnlyFile);
    has_failed.then(|| {
        let member = view.name(member);
        Obstacle::lasting(RETRY_SECONDS, Cause::AppendFailed { member })
    })
}

/// As a primary, a member that cannot write would refuse every write.
pub(crate) fn unfit_to_lead(view: &View, heir: MemberId) -> Option<Obstacle> {
    failed_write(view, heir).and_then(|_| fault(view, view.record.layout.seat(heir)?))
}
