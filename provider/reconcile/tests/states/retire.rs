//! A power cut just after a retiring member's objects were deleted.

use rediskube_model::cluster::{ClusterSpec, Mode};
use rediskube_model::layout::{Layout, MemberId, Role, Seat};
use rediskube_model::observed::{
    Claim, MemberState, Observed, Parked, Pod, Presence, Server, Upstream, Workload,
};
use rediskube_model::record::{Arguments, Record, Terms};
use rediskube_model::slots::Slots;
use rediskube_model::step::{Action, Disruption, Step};
use rediskube_reconcile::{Next, Revisions, next};

use crate::primary;

const STAYING: MemberId = MemberId::Data { shard: 0, index: 1 };
const RETIRING: MemberId = MemberId::Data { shard: 0, index: 0 };

/// The member that stays has started again, and waits to hear from the other.
fn next_with(keys: u64, retiring: MemberState) -> Next {
    let spec = ClusterSpec {
        mode: Mode::Standalone,
        ..ClusterSpec::named("a")
    };
    let seat = |member| Seat {
        member,
        role: Role::Primary,
        node: None,
        zone: None,
    };
    let layout = Layout {
        seats: vec![seat(STAYING)],
        ..Layout::default()
    };
    let arguments = Arguments {
        image: spec.chosen_image(),
        spec,
    };
    let record = Record {
        retiring: vec![seat(RETIRING)],
        slots: [(0, Slots::all())].into(),
        ..Record::new(arguments, Terms::default(), layout)
    };
    let staying = MemberState {
        workload: Some(Workload::default()),
        config_revision: Some(record.config_revision()),
        claim: Some(Claim::default()),
        pod: Some(Pod {
            revision: record.pod_revision(Role::Primary),
            ..Pod::default()
        }),
        trouble: None,
        presence: Presence::Serving(Box::new(Server {
            upstream: Some(Upstream::default()),
            parked: Some(Parked::default()),
            ..primary(keys, 0)
        })),
    };
    let observed = Observed {
        members: [(STAYING, staying), (RETIRING, retiring)].into(),
        ..Observed::default()
    };
    next(&record, &Revisions::default(), &observed, Disruption::Move)
}

#[test]
fn nobody_waits_for_a_member_that_has_been_removed() {
    let next = next_with(100, MemberState::default());
    assert!(
        matches!(&next, Next::Save(record) if record.retiring.is_empty()),
        "{next:?}"
    );
}

#[test]
fn a_member_whose_volume_is_left_is_started_again() {
    let retiring = MemberState {
        claim: Some(Claim::default()),
        ..MemberState::default()
    };
    assert_eq!(
        next_with(100, retiring),
        Next::Steps(vec![Step::On(RETIRING, Action::Create)])
    );
}

#[test]
fn an_empty_member_does_not_lead_in_its_place_unasked() {
    let next = next_with(0, MemberState::default());
    let asks = |reason: &str| reason.contains("accept_data_loss");
    assert!(
        matches!(&next, Next::Wait(obstacles) if obstacles.iter().any(|it| asks(&it.reason))),
        "{next:?}"
    );
}
