//! Settings with several names, settings of modules, and those that only a restart takes up.

use rediskube_model::cluster::Engine;
use rediskube_model::config::Config;
use rediskube_model::layout::{MemberId, Role};
use rediskube_model::observed::{
    Claim, MemberState, Observed, PodError, PodErrorKind, Presence, Server,
};
use rediskube_model::record::{Arguments, Baseline, Record};
use rediskube_model::step::{Action, Disruption, Step};
use rediskube_reconcile::change::{Existing, disruption_between, warnings};
use rediskube_reconcile::{Next, Revisions, findings, next};

use crate::{moving, primary, up_to_date};

pub const MEMBER: MemberId = MemberId::Data { shard: 0, index: 0 };
const NAME: &str = "min-replicas-to-write";
const ALIAS: &str = "min-slaves-to-write";

type Pairs<'a> = &'a [(&'a str, &'a str)];

fn map(pairs: Pairs) -> Config {
    (pairs
        .iter()
        .map(|(key, value)| (key.to_string(), value.to_string())))
    .collect()
}

/// A standalone server after an apply of `config`, when it reported `reported`.
pub fn applied(config: Pairs, reported: Pairs, defaults: Pairs) -> (Record, Observed) {
    let mut record = moving(MEMBER, MEMBER);
    record.retiring.clear();
    record.target.spec.storage.enabled = false;
    record.target.spec.config = map(config);
    record.settled = Some(record.target.clone());
    record.finished = true;
    let mut server = primary(1, 1);
    server.config = record.target.server_config();
    server.config.extend(map(reported));
    record.baseline = Some(Baseline {
        server: server.full_version.clone(),
        config_revision: record.config_revision(),
        config: server.config.clone(),
        defaults: map(defaults),
        users_revision: String::new(),
        rules: Default::default(),
        data_version: server.version,
    });
    let mut member = MemberState {
        presence: Presence::Serving(Box::new(server)),
        claim: None,
        ..up_to_date(&record)
    };
    member.pod.as_mut().unwrap().ready = true;
    member.workload.as_mut().unwrap().revision = member.pod.as_ref().unwrap().revision.clone();
    let observed = Observed {
        members: [(MEMBER, member)].into(),
        ..Observed::default()
    };
    (record, observed)
}

pub fn server(observed: &mut Observed) -> &mut Server {
    match &mut observed.members.get_mut(&MEMBER).unwrap().presence {
        Presence::Serving(server) => server,
        other => panic!("{other:?}"),
    }
}

fn retarget(record: &Record, observed: &Observed, config: Pairs) -> Record {
    let existing = Existing { record, observed };
    let mut wanted = existing.wanted();
    wanted.arguments.spec.config = map(config);
    existing.retarget(wanted, record.layout.clone())
}

#[track_caller]
fn set_next(record: &Record, observed: &Observed) -> Config {
    match next(record, &Revisions::default(), observed, Disruption::None) {
        Next::Steps(steps) => match &steps[..] {
            [Step::On(_, Action::Configure(settings))] => settings.iter().cloned().collect(),
            other => panic!("{other:?}"),
        },
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_change_of_another_setting_does_not_reset_an_alias() {
    let (record, observed) = applied(
        &[(NAME, "1")],
        &[(ALIAS, "1")],
        &[(NAME, "0"), (ALIAS, "0")],
    );
    let target = retarget(&record, &observed, &[(NAME, "1"), ("hz", "20")]);
    assert_eq!(set_next(&target, &observed), map(&[("hz", "20")]));
    let target = retarget(&record, &observed, &[]);
    assert_eq!(
        set_next(&target, &observed),
        map(&[(NAME, "0"), (ALIAS, "0")])
    );
}

#[test]
fn a_setting_that_an_earlier_release_reset_is_found_and_set_again() {
    let reset = [(NAME, "0"), (ALIAS, "0")];
    let (record, observed) = applied(&[(NAME, "1")], &reset, &reset);
    let found = format!("{:?}", findings(&record, &observed));
    assert!(found.contains(NAME), "{found}");
    assert_eq!(
        set_next(&record, &observed),
        map(&[(NAME, "1"), (ALIAS, "1")])
    );
}

#[test]
fn a_users_value_that_was_kept_as_the_default_of_an_alias_does_not_come_back() {
    let (record, observed) = applied(
        &[],
        &[(NAME, "0"), (ALIAS, "0")],
        &[(NAME, "0"), (ALIAS, "1")],
    );
    let target = retarget(&record, &observed, &[("hz", "20")]);
    assert_eq!(set_next(&target, &observed), map(&[("hz", "20")]));
}

#[test]
fn a_modules_default_may_differ_from_node_to_node() {
    let workers = [("search-workers", "8")];
    for (config, is_drift) in [(&[][..], false), (&workers, true)] {
        let (record, mut observed) = applied(config, &workers, &workers);
        server(&mut observed)
            .config
            .extend(map(&[("search-workers", "2")]));
        let found = format!("{:?}", findings(&record, &observed));
        assert_eq!(found.contains("search-workers"), is_drift, "{found}");
        let target = retarget(&record, &observed, &[config, &[("hz", "20")]].concat());
        assert_eq!(
            set_next(&target, &observed).contains_key("search-workers"),
            is_drift
        );
    }
}

#[test]
fn a_setting_outside_the_pods_revision_restarts_once_and_again_to_turn_back() {
    let (before, after) = ([("unixsocketperm", "700")], [("unixsocketperm", "770")]);
    let (record, mut observed) = applied(&before, &[], &[]);
    assert!(retarget(&record, &observed, &before).stale_pods.is_empty());
    let mut target = retarget(&record, &observed, &after);
    assert_eq!(
        disruption_between(record.spec(), target.spec()),
        Disruption::Restart
    );
    assert_eq!(target.stale_pods.len(), 1);

    // As an earlier release leaves it, after the server has refused the change.
    target.stale_pods.clear();
    assert_eq!(retarget(&target, &observed, &after).stale_pods.len(), 1);
    assert!(retarget(&target, &observed, &before).stale_pods.is_empty());

    // The member has restarted, and the apply is cut off.
    observed.members.get_mut(&MEMBER).unwrap().config_revision = Some(target.config_revision());
    assert!(retarget(&target, &observed, &after).stale_pods.is_empty());
    assert_eq!(retarget(&target, &observed, &before).stale_pods.len(), 1);
}

#[test]
fn a_setting_that_a_later_release_drops_changes_on_one_that_reports_it() {
    let (mut record, observed) = applied(&[], &[("dynamic-hz", "yes")], &[]);
    record.target.spec.engine = Engine::Valkey;
    record.target.spec.version = Some("8.0.2".into());
    let changed = retarget(&record, &observed, &[("dynamic-hz", "no")]);
    assert_eq!(set_next(&changed, &observed), map(&[("dynamic-hz", "no")]));
}

#[test]
fn the_plan_warns_of_modules_that_the_first_release_did_not_load() {
    let (mut record, observed) = applied(&[("loadmodule", "/a.so\n/b.so")], &[], &[]);
    let warns = |record: &Record| {
        let existing = Existing {
            record,
            observed: &observed,
        };
        warnings(Some(existing), record)
            .concat()
            .contains("only the first module")
    };
    assert!(!warns(&record));
    record.baseline.as_mut().unwrap().config_revision = "of one line".into();
    assert!(warns(&record));
}

/// Whether the loop marks the member's pod for a restart, when it has the file of `config`.
fn restarts_with_file(record: &Record, observed: &Observed, config: Pairs) -> bool {
    let (mut spec, mut observed) = (record.spec().clone(), observed.clone());
    spec.config = map(config);
    let member = observed.members.get_mut(&MEMBER).unwrap();
    member.config_revision = Some(Arguments::new(spec).config_revision());
    member.pod.as_mut().unwrap().revision = record.pod_revision(Role::Primary);
    let next = next(record, &Revisions::default(), &observed, Disruption::Move);
    matches!(next, Next::Save(record) if !record.stale_pods.is_empty())
}

#[test]
fn a_server_that_started_from_the_file_of_an_abandoned_change_restarts() {
    let (record, mut observed) = applied(&[], &[("tcp-backlog", "511")], &[]);
    let abandoned = [("tcp-backlog", "20")];
    assert!(!restarts_with_file(&record, &observed, &abandoned));
    server(&mut observed).config.extend(map(&abandoned));
    assert!(restarts_with_file(&record, &observed, &abandoned));
}

#[test]
fn a_server_that_started_from_the_new_template_and_the_old_file_restarts() {
    let (record, observed) = applied(&[], &[], &[]);
    let restarts =
        |config| restarts_with_file(&retarget(&record, &observed, config), &observed, &[]);
    assert!(restarts(&[("tcp-backlog", "20")]));
    assert!(!restarts(&[("hz", "20")]));
}

#[test]
fn a_setting_of_an_abandoned_create_does_not_pass_for_a_default() {
    let (mut record, mut observed) = applied(&[], &[("hz", "50")], &[]);
    (record.settled, record.baseline) = (None, None);
    assert!(!restarts_with_file(&record, &observed, &[("hz", "50")]));
    server(&mut observed).keys = 0;
    assert!(restarts_with_file(&record, &observed, &[("hz", "50")]));
}

#[test]
fn a_member_that_the_file_of_an_abandoned_change_stops_gets_the_new_one() {
    let (record, mut observed) = applied(&[], &[], &[]);
    let member = observed.members.get_mut(&MEMBER).unwrap();
    member.config_revision = Some("another".into());
    member.presence = Presence::Absent;
    member.pod_error = Some(PodError {
        kind: PodErrorKind::Crashing,
        message: "Bad directive".into(),
    });
    assert_eq!(
        next(&record, &Revisions::default(), &observed, Disruption::Move),
        Next::Steps(vec![Step::On(MEMBER, Action::Restart { pinned: true })])
    );
}

#[test]
fn an_upgrade_that_started_after_the_plan_is_not_turned_back() {
    let (mut record, mut observed) = applied(&[], &[], &[]);
    record.target.spec.storage.enabled = true;
    record.target.image = "redis:6.2.6".into();
    observed.members.get_mut(&MEMBER).unwrap().claim = Some(Claim::default());
    let next = next(&record, &Revisions::default(), &observed, Disruption::Move);
    assert!(
        matches!(&next, Next::Wait(obstacles) if obstacles[0].to_string().contains("Redis 6.2 cannot read")),
        "{next:?}"
    );
}

#[test]
fn a_newer_primary_is_on_record_before_its_upgrade_finishes() {
    let (record, mut observed) = applied(&[], &[], &[]);
    server(&mut observed).version.major = 8;
    let record = retarget(&record, &observed, &[("hz", "20")]);
    let Next::Save(noted) = next(&record, &Revisions::default(), &observed, Disruption::None)
    else {
        panic!("nothing is stored");
    };
    assert_eq!(noted.baseline.unwrap().data_version.major, 8);
}

#[test]
fn the_plan_shows_the_restart_of_a_server_that_started_from_an_edited_file() {
    let (record, mut observed) = applied(&[], &[("databases", "16")], &[]);
    observed.members.get_mut(&MEMBER).unwrap().config_revision = Some("edited".into());
    server(&mut observed)
        .config
        .extend(map(&[("databases", "32")]));
    let repairs = findings(&record, &observed).into_iter().map(|it| it.repair);
    assert_eq!(repairs.max(), Some(Disruption::Restart));
    assert_eq!(retarget(&record, &observed, &[]).stale_pods.len(), 1);
}

#[test]
fn no_change_begins_until_every_pod_has_the_list_of_members() {
    let (record, mut observed) = applied(&[], &[], &[]);
    let record = retarget(&record, &observed, &[("hz", "20")]);
    observed.members_revision = "new".into();
    let waiting = next(&record, &Revisions::default(), &observed, Disruption::None);
    assert!(
        matches!(&waiting, Next::Wait(why) if why[0].to_string().contains("list of members")),
        "{waiting:?}"
    );
    server(&mut observed).members_revision = "new".into();
    assert_eq!(set_next(&record, &observed)["hz"], "20");
}
