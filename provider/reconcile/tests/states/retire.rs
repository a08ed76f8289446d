//! A power cut just after a retiring member's objects were deleted.

use rediskube_model::layout::MemberId;
use rediskube_model::observed::{
    Claim, MemberState, Observed, Parked, PodError, PodErrorKind, Presence, Server, Upstream,
};
use rediskube_model::record::Record;
use rediskube_model::step::{Action, Disruption, Promotion, Step};
use rediskube_reconcile::{Next, Revisions, next};

use crate::{moving, primary, up_to_date};

const STAYING: MemberId = MemberId::Data { shard: 0, index: 1 };
const RETIRING: MemberId = MemberId::Data { shard: 0, index: 0 };

/// The member that stays has started again, and waits to hear from the other.
fn next_with(keys: u64, retiring: MemberState) -> Next {
    next_in(moving(RETIRING, STAYING), keys, retiring)
}

fn next_in(record: Record, keys: u64, retiring: MemberState) -> Next {
    let staying = MemberState {
        presence: Presence::Serving(Box::new(Server {
            upstream: Some(Upstream::default()),
            parked: Some(Parked::default()),
            ..primary(keys, 0)
        })),
        ..up_to_date(&record)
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
fn a_create_does_not_wait_for_a_member_that_was_never_made() {
    let mut record = moving(RETIRING, STAYING);
    record.slots.clear();
    let next = next_in(record, 0, MemberState::default());
    let promotion = Some(Step::On(STAYING, Action::Promote(Promotion::Unilateral)));
    assert!(
        matches!(&next, Next::Wait(obstacles) if obstacles.iter().any(|it| it.last_resort == promotion)),
        "{next:?}"
    );
}

#[test]
fn an_empty_member_does_not_lead_in_its_place_unasked() {
    let next = next_with(0, MemberState::default());
    let asks = |reason: &str| reason.contains("accept_data_loss");
    assert!(
        matches!(&next, Next::Wait(obstacles) if obstacles.iter().any(|it| asks(&it.to_string()))),
        "{next:?}"
    );
}

#[test]
fn a_member_that_keeps_exiting_and_has_no_volume_is_not_waited_for() {
    let record = moving(RETIRING, STAYING);
    let retiring = MemberState {
        claim: None,
        pod_error: Some(PodError {
            kind: PodErrorKind::Crashing,
            message: "Bad directive".into(),
        }),
        ..up_to_date(&record)
    };
    assert_eq!(
        next_in(record, 100, retiring),
        Next::Steps(vec![Step::On(RETIRING, Action::Remove)])
    );
}
