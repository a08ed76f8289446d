//! The most that an apply may disturb, given what the caller remembers.

use rediskube_model::cluster::ClusterSpec;
use rediskube_model::step::Disruption::{self, Failover, Move, Restart};
use rediskube_model::takeover::Takeover::{self, Complete, Observe, Replicate};
use rediskube_reconcile::plan::Prior;

use crate::check;

fn healthy(spec: &ClusterSpec) -> Prior<'_> {
    Prior {
        spec,
        has_original: false,
        has_members: true,
        repair: Disruption::None,
        replaceable: &[],
    }
}

fn at_stage(takeover: Takeover) -> ClusterSpec {
    ClusterSpec {
        takeover,
        ..ClusterSpec::named("a")
    }
}

#[test]
fn it_covers_the_change_and_the_repair() {
    let same = ClusterSpec::named("a");
    let upgraded = ClusterSpec {
        version: Some("8.10".into()),
        ..same.clone()
    };
    let resharded = ClusterSpec {
        shards: Some(5),
        ..same.clone()
    };
    let needing = |repair| Prior {
        repair,
        ..healthy(&same)
    };
    check([
        ("neither", healthy(&same).cap(&same), Disruption::None),
        ("an upgrade", healthy(&same).cap(&upgraded), Restart),
        ("more shards", healthy(&same).cap(&resharded), Move),
        ("a repair", needing(Failover).cap(&same), Failover),
        (
            "the change takes more",
            needing(Failover).cap(&upgraded),
            Restart,
        ),
        ("the repair takes more", needing(Move).cap(&upgraded), Move),
    ]);
}

#[test]
fn an_original_workload_is_left_alone_or_may_be_moved() {
    let cap = |from, to, repair| {
        let before = at_stage(from);
        let prior = Prior {
            has_original: true,
            repair,
            ..healthy(&before)
        };
        prior.cap(&at_stage(to))
    };
    let none = Disruption::None;
    check([
        (
            "observing repairs nothing",
            cap(Observe, Observe, Move),
            none,
        ),
        ("starting", cap(Observe, Replicate, none), Move),
        ("following on", cap(Replicate, Replicate, none), Move),
        ("completing", cap(Replicate, Complete, none), Move),
        ("turning back", cap(Replicate, Observe, none), Move),
    ]);
}
