//! How the replica `0-1` is promoted, and which members take part.

use rediskube_model::layout::MemberId;
use rediskube_model::step::Promotion::{self, Coordinated, Forced, Unilateral};
use rediskube_model::takeover::Takeover;
use rediskube_reconcile::failover::{Method, method};

use crate::builder::{Cluster, id, sharded, standalone, with_sentinels};
use crate::check;

fn promote(cluster: Cluster, how: Promotion) -> Option<Method> {
    method(&cluster.record, &cluster.observed, id("0-1"), how)
}

fn ids(members: &[&str]) -> Vec<MemberId> {
    members.iter().copied().map(id).collect()
}

fn with_no_sentinel_watching() -> Cluster {
    with_sentinels().every_server(|it| it.watch = None)
}

#[test]
fn in_cluster_mode() {
    let letting_in = |members| {
        Some(Method::Cluster {
            let_in: ids(members),
        })
    };
    check([
        (
            "a planned failover",
            promote(sharded(), Coordinated),
            letting_in(&[]),
        ),
        (
            "the primary is down",
            promote(sharded().down("0-0"), Forced),
            letting_in(&[]),
        ),
        (
            "a takeover first lets in the shard's new members",
            promote(sharded().taking_over(Takeover::Complete), Coordinated),
            letting_in(&["0-0", "0-1"]),
        ),
    ]);
}

#[test]
fn with_the_primary_gone() {
    let headless = || with_sentinels().down("0-0");
    let host = headless().host("0-1");
    let resetting = |sentinels| {
        Some(Method::Unilateral {
            sentinels: ids(sentinels),
        })
    };
    check([
        (
            "a sentinel chooses",
            promote(headless(), Forced),
            Some(Method::Sentinel(id("sentinel-0"))),
        ),
        (
            "one that sees the replica comes first",
            promote(
                headless().watch("sentinel-0", |it| it.replicas.retain(|it, _| *it != host)),
                Forced,
            ),
            Some(Method::Sentinel(id("sentinel-1"))),
        ),
        (
            "no sentinel knows a primary",
            promote(with_no_sentinel_watching().down("0-0"), Forced),
            resetting(&[]),
        ),
        (
            "the sentinels that answer are overruled",
            promote(headless().down("sentinel-1"), Unilateral),
            resetting(&["sentinel-0", "sentinel-2"]),
        ),
    ]);
}

#[test]
fn a_planned_failover_outside_cluster_mode() {
    let paused = |other_replicas| {
        Some(Method::Paused {
            primary: id("0-0"),
            other_replicas: ids(other_replicas),
            sentinel: id("sentinel-0"),
        })
    };
    let direct = || Some(Method::Direct { primary: id("0-0") });
    let planned = |cluster| promote(cluster, Coordinated);
    check([
        (
            "the other replica catches up too",
            planned(with_sentinels()),
            paused(&["0-2"]),
        ),
        (
            "one that is out of sync is not awaited",
            planned(with_sentinels().out_of_sync("0-2")),
            paused(&[]),
        ),
        (
            "standalone",
            planned(standalone().with_retiring("0-1", "0-0")),
            direct(),
        ),
        (
            "no sentinel knows a primary",
            planned(with_no_sentinel_watching()),
            direct(),
        ),
        (
            "the primary is an original server",
            planned(with_sentinels().taking_over(Takeover::Complete)),
            Some(Method::FromOriginal {
                primary: id("0-1000"),
            }),
        ),
        (
            "the primary is not serving",
            planned(with_sentinels().down("0-0")),
            None,
        ),
        (
            "the replica is not serving",
            planned(with_sentinels().down("0-1")),
            None,
        ),
    ]);
}
