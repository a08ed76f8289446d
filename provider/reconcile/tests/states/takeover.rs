//! The states of a takeover in which a step would lose data.

use rediskube_model::layout::{MemberId, MemberKind};
use rediskube_model::observed::{
    MemberState, Observed, PodError, PodErrorKind, Presence, Server, Upstream,
};
use rediskube_model::record::Record;
use rediskube_model::step::{Action, Disruption, Promotion, Step};
use rediskube_model::takeover::{Original, Progress, Takeover};
use rediskube_reconcile::takeover::turned_back;
use rediskube_reconcile::{Next, Revisions, next};

use crate::{moving, primary, up_to_date};

const OURS: MemberId = MemberId::Data { shard: 0, index: 0 };
const ORIGINAL: MemberId = MemberId::Original {
    kind: MemberKind::Data { shard: 0 },
    position: 0,
};

/// One original primary, and one of ours that has copied its 100 keys and then lost the link.
struct Case {
    record: Record,
    observed: Observed,
}

impl Case {
    fn new(takeover: Takeover) -> Self {
        let mut record = moving(ORIGINAL, OURS);
        record.target.spec.takeover = takeover;
        record.original = Some(Original::default());
        let upstream = Upstream {
            host: record.spec().member_host(ORIGINAL),
            has_synced: true,
            ..Upstream::default()
        };
        let state = up_to_date(&record);
        let observed = Observed {
            members: [(OURS, state.clone()), (ORIGINAL, state)].into(),
            ..Observed::default()
        };
        let copy = Server {
            upstream: Some(upstream),
            ..primary(100, 5000)
        };
        Self { record, observed }
            .serving(OURS, copy)
            .serving(ORIGINAL, primary(100, 5000))
    }

    fn serving(mut self, member: MemberId, server: Server) -> Self {
        self.observed.members.get_mut(&member).unwrap().presence =
            Presence::Serving(Box::new(server));
        self
    }

    fn without_the_original(mut self) -> Self {
        let pod_error = Some(PodError {
            kind: PodErrorKind::Crashing,
            message: String::new(),
        });
        self.observed.members.insert(
            ORIGINAL,
            MemberState {
                pod_error,
                ..MemberState::default()
            },
        );
        self
    }

    fn accepting_loss(mut self) -> Self {
        self.record.target.spec.accept_data_loss = true;
        self
    }

    fn next(&self) -> Next {
        let spec = self.record.spec();
        let record = if spec.takeover == Takeover::Observe {
            &turned_back(&self.record, spec)
        } else {
            &self.record
        };
        next(
            record,
            &Revisions::default(),
            &self.observed,
            Disruption::Move,
        )
    }

    #[track_caller]
    fn stops_for(&self, text: &str) {
        let Next::Wait(obstacles) = self.next() else {
            panic!("{:?}", self.next())
        };
        assert!(
            obstacles
                .iter()
                .all(|obstacle| obstacle.last_resort.is_none()),
            "{obstacles:?}"
        );
        assert!(
            obstacles
                .iter()
                .any(|obstacle| obstacle.to_string().contains(text)),
            "{obstacles:?}"
        );
    }
}

#[test]
fn an_original_primary_that_came_back_empty_is_not_copied() {
    let empty = || Server {
        users_drift: Some("missing".into()),
        ..primary(0, 0)
    };
    for stage in [Takeover::Observe, Takeover::Replicate, Takeover::Complete] {
        Case::new(stage)
            .serving(ORIGINAL, empty())
            .stops_for("has started again with 0 keys");
    }
    let admit = Next::Steps(vec![Step::On(ORIGINAL, Action::WriteUsers)]);
    assert_eq!(
        Case::new(Takeover::Replicate)
            .serving(ORIGINAL, empty())
            .accepting_loss()
            .next(),
        admit
    );
    assert_eq!(
        Case::new(Takeover::Replicate)
            .serving(
                ORIGINAL,
                Server {
                    keys: 100,
                    ..empty()
                }
            )
            .next(),
        admit
    );
}

#[test]
fn ours_lead_without_a_handover_only_when_the_loss_is_accepted() {
    Case::new(Takeover::Complete)
        .without_the_original()
        .stops_for("shard 0 has no primary");
    let Next::Wait(obstacles) = Case::new(Takeover::Complete)
        .without_the_original()
        .accepting_loss()
        .next()
    else {
        panic!()
    };
    assert_eq!(
        obstacles[0].last_resort,
        Some(Step::On(OURS, Action::Promote(Promotion::Unilateral)))
    );
}

#[test]
fn turning_back_does_not_drop_the_only_copy() {
    assert_eq!(
        Case::new(Takeover::Observe).next(),
        Next::Steps(vec![Step::On(OURS, Action::Remove)])
    );
    Case::new(Takeover::Observe)
        .without_the_original()
        .stops_for("the new members may hold its only copy");
}

#[test]
fn an_original_primary_beside_ours_is_not_retired_unasked() {
    let both = Case::new(Takeover::Complete).serving(OURS, primary(100, 5000));
    both.stops_for("is a primary too");
    let Next::Save(record) = both.accepting_loss().next() else {
        panic!()
    };
    assert_eq!(record.progress(), Some(Progress::HandedOver));
}
