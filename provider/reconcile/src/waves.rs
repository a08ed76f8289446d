//! Which members of a roll go together.
//!
//! A wave stays within one zone, or one node, whose loss the layout survives, and has at most one
//! member of each shard. So it takes away no more than that loss would.

use std::collections::BTreeSet;

use rediskube_model::cluster::ClusterSpec;
use rediskube_model::layout::{MemberId, Role, Seat, Survives};

use crate::verdict::{Verdict, amend};
use crate::view::View;

/// Fewer shards could not keep a majority through any loss.
const FEWEST_SHARDS: u32 = 3;

pub(crate) fn are_possible(spec: &ClusterSpec) -> bool {
    spec.shard_count() >= FEWEST_SHARDS && spec.replica_count() > 0
}

/// The zone or node that the cluster could do without.
fn domain<'a>(view: &View<'a>, seat: &'a Seat) -> Option<&'a str> {
    seat.member.shard()?;
    match view.record.layout.survives {
        Survives::Zone => seat.zone.as_deref(),
        Survives::Node => view.state(seat.member).pod.as_ref()?.node.as_deref(),
        Survives::Nothing => None,
    }
}

/// Whether a scout with this home role runs the target. A roll goes on only while all are healthy, so
/// it has shown that the change works with real data. Roles may differ in their pools and tolerations.
fn is_proved(view: &View, role: Role) -> bool {
    let mut seats = view.seats().map(|(seat, _)| seat);
    seats.any(|it| {
        it.role == role && view.record.scouts.contains(&it.member) && !view.is_outdated(it)
    })
}

/// The other outdated members that could go with `first`. They lead if it does.
fn fellows<'a>(view: &View<'a>, first: &'a Seat) -> Vec<&'a Seat> {
    let Some(shared) = domain(view, first) else {
        return Vec::new();
    };
    let mut shards = BTreeSet::from([first.member.shard()]);
    let seats = view.seats().map(|(seat, _)| seat);
    let fellows = seats.filter(|seat| {
        seat.role == first.role
            && domain(view, seat) == Some(shared)
            && view.is_outdated(seat)
            && view.leads(seat.member) == view.leads(first.member)
            && shards.insert(seat.member.shard())
    });
    fellows.collect()
}

/// Comes before `first` goes, since a member that was never outdated looks the same afterwards.
pub(crate) fn note_scout(view: &View, first: &Seat) -> Verdict {
    if is_proved(view, first.role) || fellows(view, first).is_empty() {
        return None;
    }
    amend(view, |record| _ = record.scouts.insert(first.member))
}

/// Those that go with `first`.
pub(crate) fn beside<'a>(view: &View<'a>, first: &'a Seat) -> Vec<&'a Seat> {
    match is_proved(view, first.role) {
        true => fellows(view, first),
        false => Vec::new(),
    }
}

/// Those of `others` that can take over as well as `first`, while the votes stay so spread that the
/// layout survives as much as before.
pub(crate) fn heirs_beside(view: &View, first: MemberId, others: Vec<MemberId>) -> Vec<MemberId> {
    let mut heirs = vec![first];
    for heir in others {
        heirs.push(heir);
        if survives_under(view, &heirs) < view.record.layout.survives {
            heirs.pop();
        }
    }
    heirs.split_off(1)
}

fn survives_under(view: &View, heirs: &[MemberId]) -> Survives {
    let mut leaders = view.leaders.clone();
    leaders.extend(heirs.iter().filter_map(|it| Some((it.shard()?, *it))));
    let seats = view.record.layout.seats.iter().map(|seat| {
        let leader = seat.member.shard().and_then(|it| leaders.get(&it));
        Seat {
            role: match leader == Some(&seat.member) {
                true => Role::Primary,
                false => Role::Replica,
            },
            ..seat.clone()
        }
    });
    rediskube_placement::survives(view.spec, &Vec::from_iter(seats))
}
