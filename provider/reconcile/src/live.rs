//! The members in their present roles and places, and what they survive there.

use rediskube_model::layout::{Member, Role, Seat, Survives};
use rediskube_model::observed::Observed;
use rediskube_model::record::Record;
use rediskube_model::takeover::Progress;

use crate::member::where_it_is;
use crate::view::View;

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
    let only_original = view.record.progress() == Some(Progress::Following);
    let counts = |seat: &Seat| {
        (seat.member.is_original() || !only_original)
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
    live_seats(&View::new(record, observed))
        .map(|seat| Member {
            name: record.name_of(seat.member),
            ..seat.to_member("")
        })
        .collect()
}

/// What the healthy members survive in their present roles.
pub fn live_survives(record: &Record, observed: &Observed) -> Survives {
    rediskube_placement::survives(record.spec(), &healthy_seats(&View::new(record, observed)))
}
