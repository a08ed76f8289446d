//! What a manifest does about a pool, taint or spread.

use rediskube_model::record::Owner;
use rediskube_reconcile::catalog::{Asker, Intent, Next, Presence, RecordedTaint, TaintReference};
use rediskube_reconcile::managed::Claim;

const KEEP: Intent = Intent::Keep { may_create: true };
const NO_CREATE: Intent = Intent::Keep { may_create: false };
const TAKES: Option<Claim> = Some(Claim::Controller);
const GIVES: Option<Claim> = Some(Claim::Terraform);

fn object(name: &str) -> Owner {
    Owner::Controller { name: name.into() }
}

#[track_caller]
fn check(presence: &Presence, was_owner: bool, cases: &[(Intent, Option<Claim>, Next)]) {
    for (intent, claim, expected) in cases {
        let asker = Asker {
            owner: &object("ours"),
            claim: *claim,
            was_owner,
            intent: *intent,
        };
        assert_eq!(asker.next(presence), *expected, "{asker:?}");
    }
}

#[test]
fn what_is_absent_is_created_only_with_leave() {
    let cases = [
        (KEEP, None, Next::Create),
        (KEEP, TAKES, Next::Create),
        (KEEP, GIVES, Next::Miss),
        (NO_CREATE, None, Next::Miss),
        (Intent::Observe, None, Next::Miss),
        (Intent::Delete, None, Next::Release),
    ];
    check(&Presence::Absent, false, &cases);
    check(&Presence::Absent, true, &cases);
}

#[test]
fn its_own_record_needs_no_status() {
    let cases = [
        (KEEP, None, Next::Tend),
        (NO_CREATE, TAKES, Next::Tend),
        (KEEP, GIVES, Next::Give),
        (Intent::Observe, GIVES, Next::Observe),
        (Intent::Delete, None, Next::Destroy),
        (Intent::Delete, GIVES, Next::Give),
    ];
    check(&Presence::Recorded(object("ours")), false, &cases);
}

#[test]
fn only_the_annotation_takes_from_terraform() {
    let cases = [
        (KEEP, None, Next::YieldTo(Owner::Terraform)),
        (KEEP, TAKES, Next::Take),
        (KEEP, GIVES, Next::Observe),
        (Intent::Observe, TAKES, Next::Observe),
        (Intent::Delete, None, Next::Release),
        (Intent::Delete, TAKES, Next::Release),
    ];
    check(&Presence::Recorded(Owner::Terraform), false, &cases);
    check(&Presence::Recorded(Owner::Terraform), true, &cases);
}

#[test]
fn nothing_takes_from_another_object() {
    for claim in [None, TAKES, GIVES] {
        let cases = [
            (KEEP, claim, Next::YieldTo(object("other"))),
            (Intent::Observe, claim, Next::Observe),
            (Intent::Delete, claim, Next::Release),
        ];
        check(&Presence::Recorded(object("other")), true, &cases);
    }
}

#[test]
fn marks_without_a_record_stay_with_their_last_owner() {
    let as_owner = [
        (KEEP, None, Next::Tend),
        (KEEP, GIVES, Next::Tend),
        (Intent::Delete, None, Next::Destroy),
    ];
    check(&Presence::OnlyMarks, true, &as_owner);
    let as_stranger = [
        (KEEP, None, Next::YieldTo(Owner::Terraform)),
        (KEEP, TAKES, Next::Tend),
        (Intent::Delete, None, Next::Release),
    ];
    check(&Presence::OnlyMarks, false, &as_stranger);
}

#[test]
fn a_taint_is_found_by_its_owner_then_its_name_then_its_arguments() {
    let record = |name: &str, id: Option<&str>, owner| RecordedTaint {
        name: name.into(),
        id: id.map(Into::into),
        owner,
    };
    let all = [
        record("damaged", None, Owner::Terraform),
        record("same", Some("wanted"), Owner::Terraform),
        record("named", Some("another"), Owner::Terraform),
        record("taken", Some("earlier"), object("ours")),
    ];
    let new = TaintReference {
        asker: &object("ours"),
        owned: None,
        external_name: "named",
        id: Some("wanted"),
    };
    let owning = TaintReference {
        owned: Some("deleted"),
        ..new
    };
    assert_eq!(owning.record(&all), "taken");
    assert_eq!(owning.record(&all[..3]), "deleted");
    assert_eq!(new.record(&all[..3]), "named");
    assert_eq!(new.record(&all[..2]), "same");
    assert_eq!(new.record(&all[..1]), "named");
    let invalid = TaintReference { id: None, ..new };
    assert_eq!(invalid.record(&all[..2]), "named");
}
