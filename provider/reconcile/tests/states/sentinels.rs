//! An apply during a partition, which leaves a primary on each side.

use rediskube_model::cluster::{ClusterSpec, Mode};
use rediskube_model::layout::{Layout, MemberId, Role, Seat};
use rediskube_model::observed::{MemberState, Observed, Presence, Server, Watch};
use rediskube_model::record::{Arguments, Record, Terms};
use rediskube_model::slots::Slots;
use rediskube_model::step::{Action, Disruption, Step};
use rediskube_reconcile::{Next, Revisions, next};

use crate::{primary, up_to_date};

const REPLACED: MemberId = MemberId::Data { shard: 0, index: 0 };
const ELECTED: MemberId = MemberId::Data { shard: 0, index: 1 };
const BEFORE: Option<(MemberId, u64)> = Some((REPLACED, 0));
const AFTER: Option<(MemberId, u64)> = Some((ELECTED, 1));

/// The steps that the loop takes, at once or after waiting, when the sentinels name these.
/// Each has the epoch of the failover that it last heard of.
fn steps_with(named: [Option<(MemberId, u64)>; 3]) -> Vec<Step> {
    let spec = ClusterSpec {
        mode: Mode::Sentinel,
        ..ClusterSpec::named("a")
    };
    let sentinels = (0..).map(MemberId::Sentinel).zip(named);
    let roles = [(REPLACED, Role::Primary), (ELECTED, Role::Replica)]
        .into_iter()
        .chain(sentinels.clone().map(|(it, _)| (it, Role::Sentinel)));
    let seat = |(member, role)| Seat {
        member,
        role,
        node: None,
        zone: None,
    };
    let layout = Layout {
        seats: roles.map(seat).collect(),
        ..Layout::default()
    };
    let arguments = Arguments::new(spec.clone());
    let record = Record {
        slots: [(0, Slots::all())].into(),
        ..Record::new(arguments, Terms::default(), layout)
    };
    let state = |(member, named): (MemberId, Option<(MemberId, u64)>)| {
        let watch = named.map(|(named, _)| Watch {
            primary: spec.member_host(named),
            ..Watch::default()
        });
        let server = Server {
            watch,
            config: named
                .iter()
                .map(|(_, epoch)| ("config-epoch".into(), epoch.to_string()))
                .collect(),
            ..primary(100, 0)
        };
        let state = MemberState {
            presence: Presence::Serving(Box::new(server)),
            ..up_to_date(&record)
        };
        (member, state)
    };
    let members = [(REPLACED, None), (ELECTED, None)].into_iter();
    let observed = Observed {
        members: members.chain(sentinels).map(state).collect(),
        ..Observed::default()
    };
    match next(&record, &Revisions::default(), &observed, Disruption::Move) {
        Next::Steps(steps) => steps,
        Next::Wait(obstacles) => obstacles
            .into_iter()
            .filter_map(|it| it.last_resort)
            .collect(),
        other => panic!("{other:?}"),
    }
}

#[test]
fn the_majority_keeps_what_it_knows() {
    assert_eq!(
        steps_with([BEFORE, AFTER, AFTER]),
        [Step::On(MemberId::Sentinel(0), Action::Unwatch)]
    );
}

#[test]
fn one_sentinel_is_no_majority_while_the_others_know_nothing() {
    assert_eq!(steps_with([BEFORE, None, None]), []);
}

#[test]
fn a_majority_that_has_not_heard_of_the_failover_does_not_undo_it() {
    assert_eq!(steps_with([BEFORE, BEFORE, AFTER]), []);
}

#[test]
fn the_replaced_primary_follows_once_no_sentinel_names_it() {
    assert_eq!(
        steps_with([None, AFTER, AFTER]),
        [Step::On(REPLACED, Action::Follow(ELECTED))]
    );
}
