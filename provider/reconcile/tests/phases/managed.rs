//! What a manifest may do with a cluster.

use rediskube_model::cluster::ClusterSpec;
use rediskube_model::record::Owner;
use rediskube_model::step::Disruption;
use rediskube_model::takeover::Takeover;
use rediskube_reconcile::managed::{Claim, Standing, differing_arguments, proposal, standing};
use rediskube_reconcile::plan::Snapshot;
use rediskube_reconcile::{Difference, Finding};

use crate::builder::{sharded, standalone};

fn object(name: &str) -> Owner {
    Owner::Controller { name: name.into() }
}

#[test]
fn only_a_claim_changes_the_owner() {
    let (take, give) = (Some(Claim::Controller), Some(Claim::Terraform));
    let other = || Standing::OwnedBy(object("other"));
    let cases = [
        (
            object("me"),
            [Standing::Ours, Standing::Ours, Standing::ToGive],
        ),
        (
            Owner::Terraform,
            [
                Standing::OwnedBy(Owner::Terraform),
                Standing::ToTake,
                Standing::Given,
            ],
        ),
        (object("other"), [other(), other(), other()]),
    ];
    for (owner, expected) in cases {
        let record = standalone().record(|it| it.owner = owner).record;
        // What the status remembers never outranks a stored record.
        let of = |claim| standing(&record, &object("me"), claim, (true, Takeover::Observe));
        assert_eq!([None, take, give].map(of), expected);
    }
}

#[test]
fn a_cluster_with_no_record_is_not_taken_unasked() {
    let record = standalone()
        .record(|it| (it.is_recovered, it.finished) = (true, false))
        .record;
    let of =
        |claim, was_ours| standing(&record, &object("me"), claim, (was_ours, Takeover::Observe));
    assert_eq!(of(None, false), Standing::OwnedBy(Owner::Terraform));
    assert_eq!(of(None, true), Standing::Ours);
    assert_eq!(of(Some(Claim::Controller), false), Standing::Ours);
}

#[test]
fn a_new_owner_must_ask_for_what_the_cluster_has() {
    let recorded = ClusterSpec {
        auto_repair: true,
        ..ClusterSpec::named("a")
    };
    let with_shards = |shards| ClusterSpec {
        shards: Some(shards),
        ..ClusterSpec::named("a")
    };
    assert_eq!(differing_arguments(&recorded, &with_shards(3)), [""; 0]);
    assert_eq!(differing_arguments(&recorded, &with_shards(4)), ["shards"]);
}

#[test]
fn an_approval_is_of_one_change() {
    let snapshot = Snapshot::from(sharded());
    let same = snapshot.record.spec();
    assert_eq!(proposal(&snapshot, &[], same, 7), None);

    let grown = ClusterSpec {
        shards: Some(4),
        ..same.clone()
    };
    let growth = proposal(&snapshot, &[], &grown, 7).unwrap();
    assert_eq!(
        (growth.disruption, growth.approval.as_str()),
        (Disruption::Move, "7")
    );

    let of_pool = |how: &str| {
        let difference = Difference::PoolOrSpreadChanged {
            how: vec![how.into()],
        };
        let finding = Finding {
            repair: Disruption::Move,
            difference,
        };
        proposal(&snapshot, &[finding], same, 7).unwrap().approval
    };
    assert!(of_pool("one") != of_pool("another") && of_pool("one") != growth.approval);
}
