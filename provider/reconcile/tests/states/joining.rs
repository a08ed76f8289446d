//! New members that start on the small side of a partition, beside a primary that is being replaced.

use rediskube_model::cluster::ClusterSpec;
use rediskube_model::layout::{Layout, MemberId, Role, Seat};
use rediskube_model::observed::{Entry, MemberState, Observed, Presence, Server, Table};
use rediskube_model::record::{Arguments, Record, Terms};
use rediskube_model::slots::Slots;
use rediskube_model::step::{Action, Disruption, Step};
use rediskube_reconcile::{Next, Revisions, next};

use crate::{primary, up_to_date};

const SHARDS: u32 = 3;
const PRIMARIES: [MemberId; 3] = [member(0, 0), member(1, 0), member(2, 0)];
const NEWCOMERS: [MemberId; 2] = [member(0, 1), member(1, 1)];

const fn member(shard: u32, index: u32) -> MemberId {
    MemberId::Data { shard, index }
}

fn entry(member: MemberId) -> Entry {
    let shard = member.shard().filter(|_| PRIMARIES.contains(&member));
    Entry {
        id: member.to_string(),
        address: Some(member.to_string()),
        slots: shard.map_or(Slots::default(), |it| Slots::even_share(it, SHARDS)),
        ..Entry::default()
    }
}

/// The steps for the first newcomer, when both newcomers have heard from these primaries. With
/// `is_greeting`, every handshake that is missing has been begun.
fn steps_after_hearing(heard: &[MemberId], is_greeting: bool) -> Vec<Action> {
    let spec = ClusterSpec {
        shards: Some(SHARDS),
        ..ClusterSpec::named("a")
    };
    let everyone = || PRIMARIES.into_iter().chain(NEWCOMERS);
    let seat = |member| Seat {
        member,
        role: match PRIMARIES.contains(&member) {
            true => Role::Primary,
            false => Role::Replica,
        },
        node: None,
        zone: None,
    };
    let layout = Layout {
        seats: everyone().map(seat).collect(),
        ..Layout::default()
    };
    let arguments = Arguments::new(spec);
    let record = Record {
        slots: (0..SHARDS)
            .map(|shard| (shard, Slots::even_share(shard, SHARDS)))
            .collect(),
        ..Record::new(arguments, Terms::default(), layout)
    };
    let state = |member: MemberId| {
        let known = |peer: MemberId| match PRIMARIES.contains(&member) || heard.contains(&peer) {
            true => Some(entry(peer)),
            false => is_greeting.then(|| Entry {
                address: Some(peer.to_string()),
                in_handshake: true,
                ..Entry::default()
            }),
        };
        let peers = everyone().filter(|peer| *peer != member);
        let table = Table {
            myself: entry(member),
            others: peers.filter_map(known).collect(),
            ..Table::default()
        };
        let mut state = MemberState {
            presence: Presence::Serving(Box::new(Server {
                table,
                ..primary(0, 0)
            })),
            ..up_to_date(&record)
        };
        state.pod.as_mut().unwrap().address = Some(member.to_string());
        (member, state)
    };
    let observed = Observed {
        members: everyone().map(state).collect(),
        ..Observed::default()
    };
    let Next::Steps(steps) = next(&record, &Revisions::default(), &observed, Disruption::Move)
    else {
        return Vec::new();
    };
    let of_first = |step| match step {
        Step::On(member, action) if member == NEWCOMERS[0] => Some(action),
        _ => None,
    };
    steps.into_iter().filter_map(of_first).collect()
}

#[test]
fn two_newcomers_meet_only_once_one_has_heard_from_a_primary() {
    assert_eq!(
        steps_after_hearing(&[], false),
        [Action::Meet(PRIMARIES.into())]
    );
    assert_eq!(
        steps_after_hearing(&PRIMARIES, false),
        [Action::Meet(vec![NEWCOMERS[1]])]
    );
}

#[test]
fn a_newcomer_follows_only_once_it_has_heard_from_most_primaries() {
    assert_eq!(steps_after_hearing(&PRIMARIES[..1], true), []);
    assert_eq!(
        steps_after_hearing(&PRIMARIES[..2], true),
        [Action::Follow(PRIMARIES[0])]
    );
}
