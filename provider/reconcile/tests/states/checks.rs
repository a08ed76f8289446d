//! What a plan must know before it lets a change or a repair go ahead.

use rediskube_model::cluster::{ClusterSpec, Mode};
use rediskube_model::layout::MemberId;
use rediskube_model::observed::{MemberState, Observed, PodError, PodErrorKind, Presence};
use rediskube_model::record::{Arguments, Record};
use rediskube_model::slots::Slots;
use rediskube_model::step::{Action, Disruption, Step};
use rediskube_model::version::Version;
use rediskube_reconcile::change::{Existing, refusals};
use rediskube_reconcile::{Next, Revisions, disruption_of, findings, next};

use crate::{moving, primary, up_to_date};

const MEMBER: MemberId = MemberId::Data { shard: 0, index: 0 };

fn with_image(spec: &ClusterSpec, image: &str) -> Arguments {
    Arguments::new(ClusterSpec {
        image: Some(image.into()),
        ..spec.clone()
    })
}

/// One member that serves every slot.
fn running(mode: Mode, image: &str) -> (Record, Observed) {
    let mut record = moving(MEMBER, MEMBER);
    record.retiring.clear();
    record.target.spec.mode = mode;
    record.target.spec.shards = (mode == Mode::Cluster).then_some(1);
    record.target = with_image(record.spec(), image);
    (record.settled, record.finished) = (Some(record.target.clone()), true);
    let mut server = primary(100, 0);
    server.version = Version::of_image(image).unwrap();
    server.table.myself.slots = Slots::all();
    let state = MemberState {
        presence: Presence::Serving(Box::new(server)),
        ..up_to_date(&record)
    };
    let observed = Observed {
        members: [(MEMBER, state)].into(),
        ..Observed::default()
    };
    (record, observed)
}

fn recovered(mut record: Record, observed: &Observed) -> Record {
    record.slots.clear();
    record.is_recovered = true;
    let record = &record;
    Existing { record, observed }.with_what_servers_know()
}

/// Empty when nothing is refused.
fn refusal(record: &Record, observed: &Observed, image: &str) -> String {
    let target = Record {
        target: with_image(record.spec(), image),
        ..record.clone()
    };
    let problems = refusals(Existing { record, observed }, &target);
    problems.into_iter().map(|it| it.message).collect()
}

#[test]
fn a_version_that_breaks_the_bus_is_refused_only_where_there_is_one() {
    let (record, observed) = running(Mode::Cluster, "redis:6.2.6");
    assert!(refusal(&record, &observed, "redis:7.4.0").contains("cluster bus"));
    assert_eq!(refusal(&record, &observed, "redis:7.4.7"), "");
    assert_eq!(refusal(&record, &observed, "redis:7.0.15"), "");
    for (mode, from) in [
        (Mode::Standalone, "redis:6.2.6"),
        (Mode::Cluster, "redis:7.2.11"),
    ] {
        let (record, observed) = running(mode, from);
        assert_eq!(refusal(&record, &observed, "redis:7.4.0"), "");
    }
}

#[test]
fn with_the_record_gone_the_version_is_asked_for_or_the_change_stops() {
    for mode in [Mode::Cluster, Mode::Standalone] {
        let (stored, mut observed) = running(mode, "redis:8.0.2");
        let record = recovered(stored.clone(), &observed);
        assert!(refusal(&record, &observed, "redis:7.4.7").contains("cannot read the data"));
        assert_eq!(refusal(&record, &observed, "redis:8.8.0"), "");

        observed.members.get_mut(&MEMBER).unwrap().presence = Presence::Absent;
        let record = recovered(stored, &observed);
        assert!(refusal(&record, &observed, "redis:7.4.7").contains("is not known"));
        assert_eq!(refusal(&record, &observed, "redis:8.0.2"), "");
    }
}

#[test]
fn a_volume_is_deleted_only_under_a_plan_that_says_move() {
    let (mut record, mut observed) = running(Mode::Standalone, "redis:7.2.11");
    record.target.spec.accept_data_loss = true;
    let rebuild = Step::On(MEMBER, Action::Rebuild);
    let mut rebuilds = |presence| {
        let state = observed.members.get_mut(&MEMBER).unwrap();
        state.presence = presence;
        state.pod_error = Some(PodError {
            kind: PodErrorKind::UnreadableData,
            message: String::new(),
        });
        let next = next(&record, &Revisions::default(), &observed, Disruption::Move);
        matches!(next, Next::Steps(steps) if steps.contains(&rebuild))
    };
    assert!(!rebuilds(Presence::Unreachable("it is starting".into())));
    assert!(rebuilds(Presence::Absent));
    assert_eq!(disruption_of(&rebuild, &observed), Disruption::Move);
    let repairs = findings(&record, &observed).into_iter().map(|it| it.repair);
    assert_eq!(repairs.max(), Some(Disruption::Move));
}

#[test]
fn turning_an_upgrade_back_may_delete_volumes_and_turning_a_patch_back_may_not() {
    for (image, repair) in [
        ("redis:8.8.0", Disruption::Move),
        ("redis:7.2.12", Disruption::Restart),
    ] {
        let (mut record, observed) = running(Mode::Standalone, "redis:7.2.11");
        (record.target, record.finished) = (with_image(record.spec(), image), false);
        assert_eq!(findings(&record, &observed)[0].repair, repair, "{image}");
    }
}
