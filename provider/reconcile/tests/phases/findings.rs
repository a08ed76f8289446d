//! What a refresh says of the same clusters.

use rediskube_model::layout::Survives;
use rediskube_model::takeover::Takeover;
use rediskube_reconcile::findings;

use crate::builder::{Cluster, sharded, standalone, with_sentinels};

#[track_caller]
fn check<const N: usize>(cases: [(&str, Cluster, &[&str]); N]) {
    for (name, cluster, expected) in cases {
        let found = findings(&cluster.record, &cluster.observed).into_iter();
        let lines = found.map(|it| format!("{}, {}: {it}", it.reason(), it.repair));
        assert_eq!(Vec::from_iter(lines), expected, "{name}");
    }
}

#[test]
fn of_our_own_cluster() {
    let spread = || sharded().record(|it| it.layout.survives = Survives::Node);
    check([
        ("healthy", spread(), &[]),
        (
            "the record was deleted",
            standalone().record(|it| (it.is_recovered, it.finished) = (true, false)),
            &["RecordMissing, move: ConfigMap a-record is missing"],
        ),
        (
            "every object of a member is gone",
            standalone().state("0-0", |it| {
                (it.workload, it.claim, it.config_revision) = (None, None, None)
            }),
            &[
                "StatefulSetMissing, failover: StatefulSet a-0-0 is missing",
                "ClaimMissing, move: claim data-a-0-0 is missing",
                "ConfigMapMissing, none: ConfigMap a-0-0 is missing",
            ],
        ),
        (
            "a setting was changed",
            standalone().server("0-0", |it| {
                it.config.extend([("appendonly".into(), "no".into())])
            }),
            &[
                "SettingDrifted, none: on a-0-0, appendonly was set to \"no\", and should be \"yes\"",
            ],
        ),
        (
            "a user's rules were changed",
            standalone()
                .record(|it| {
                    it.baseline.as_mut().unwrap().rules = [("app".into(), "+get".into())].into()
                })
                .server("0-0", |it| {
                    it.rules = [("app".into(), "+@all".into())].into()
                }),
            &[
                "UserRulesChanged, none: on a-0-0, the rules of user app were changed: it has gained +@all, and it has lost +get",
            ],
        ),
        (
            "a replica is unwell",
            spread().out_of_sync("0-1"),
            &[
                "OutOfSync, failover: a-0-1 is out of sync with a-0-0",
                "WeakenedByUnhealthyMember, failover: survives is \"nothing\", and should be \"node\": not every \
               member is healthy",
            ],
        ),
        (
            "a shard is on one node",
            spread().pod("0-1", |it| it.node = Some("node-0-0".into())),
            &[
                "WeakenedBySharedPlace, move: survives is \"nothing\", and should be \"node\": members have come \
               to share a node or zone",
            ],
        ),
        (
            "a failover has put two primaries on one node",
            spread()
                .led_by("0-1")
                .pod("0-1", |it| it.node = Some("node-1-0".into())),
            &[
                "WeakenedByFailover, failover: survives is \"nothing\", and should be \"node\": home primary \
               a-0-0 has not taken its role back",
            ],
        ),
    ]);
}

#[test]
fn of_a_workload_that_is_only_observed() {
    let only_observed = |cluster: Cluster| {
        cluster
            .record(|it| (it.settled, it.layout.seats) = (None, Vec::new()))
            .observed(|it| it.members.retain(|member, _| member.is_original()))
    };
    let pair = || {
        only_observed(
            standalone()
                .taking_over(Takeover::Observe)
                .with_retiring("0-1001", "0-1000"),
        )
    };
    let in_zone = |cluster: Cluster, member| cluster.pod(member, |it| it.zone = Some("z".into()));
    check([
        ("two copies on two nodes", pair(), &[]),
        (
            "two copies on one node",
            pair().pod("0-1001", |it| it.node = Some("node-0-1000".into())),
            &[
                "CopiesOnOneNode, none: redis-0 and a-0-1001 hold the same data, and are all on node node-0-1000",
            ],
        ),
        (
            "two copies in one zone",
            in_zone(in_zone(pair(), "0-1000"), "0-1001"),
            &["CopiesInOneZone, none: redis-0 and a-0-1001 hold the same data, and are all in z"],
        ),
        (
            "one copy and one sentinel",
            in_zone(
                only_observed(with_sentinels().taking_over(Takeover::Observe)),
                "sentinel-1001",
            ),
            &[
                "OnlyCopy, none: redis-0 holds the only copy of its data",
                "VotersInOneZone, none: 1 of the 1 sentinels are in z, so no failover could be voted without it",
            ],
        ),
    ]);
}
