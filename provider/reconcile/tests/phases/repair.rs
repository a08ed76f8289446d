//! When a repair with nobody watching begins, and how far it may go.

use std::time::Duration;

use rediskube_model::layout::Survives;
use rediskube_model::record::Record;
use rediskube_model::step::Disruption;
use rediskube_model::takeover::Takeover;
use rediskube_reconcile::plan::Snapshot;
use rediskube_reconcile::repair::{
    Ages, Decision, Hold, Nodes, Policy, Seats, Situation, check_repairable, decide,
};
use rediskube_reconcile::{Difference, Finding};

use crate::builder::{Cluster, sharded, standalone};

const POLICY: Policy = Policy {
    grace: Duration::from_secs(30),
    replace_after: Duration::from_mins(5),
    max_down_percent: 20,
};

struct Case {
    snapshot: Snapshot,
    findings: Vec<Finding>,
    down_of_ten: usize,
}

fn case(cluster: Cluster) -> Case {
    let snapshot = Snapshot::from(cluster);
    Case {
        findings: snapshot.findings(),
        snapshot,
        down_of_ten: 0,
    }
}

impl Case {
    fn nodes_down(self, down_of_ten: usize) -> Self {
        Self {
            down_of_ten,
            ..self
        }
    }

    fn and(mut self, difference: Difference) -> Self {
        self.findings.push(Finding {
            repair: Disruption::Move,
            difference,
        });
        self
    }

    /// Such as `repair up to move, with new seats, replacing 0-1`.
    fn after(&self, seconds: u64) -> String {
        let mut ages = Ages::default();
        ages.note(&self.findings, Duration::ZERO);
        ages.note(&self.findings, Duration::from_secs(seconds));
        self.given(&ages)
    }

    fn given(&self, ages: &Ages) -> String {
        let situation = Situation {
            snapshot: &self.snapshot,
            findings: &self.findings,
            ages,
            nodes: Nodes {
                down: self.down_of_ten,
                all: 10,
            },
        };
        let Decision {
            due,
            cap,
            seats,
            replaceable,
            wait,
            hold,
        } = decide(&situation, &POLICY);
        let mut parts = Vec::from_iter((!due.is_empty()).then(|| format!("repair up to {cap}")));
        parts.extend((seats == Seats::PlannedAnew).then(|| "with new seats".to_owned()));
        parts.extend(replaceable.iter().map(|it| format!("replacing {it}")));
        parts.extend(wait.map(|it| format!("wait {}s", it.as_secs())));
        parts.extend(hold.map(|it| <&str>::from(it).to_owned()));
        parts.join(", ")
    }
}

fn dead_for(seconds: u64) -> Cluster {
    sharded()
        .down("0-1")
        .state("0-1", |it| it.node_down_seconds = Some(seconds))
}

fn without_claim(cluster: Cluster) -> Cluster {
    cluster.state("1-1", |it| it.claim = None)
}

fn safer() -> Difference {
    Difference::SaferLayoutPossible {
        planned: Survives::Node,
        possible: Survives::Zone,
    }
}

fn changed_pool() -> Difference {
    Difference::PoolOrSpreadChanged { how: Vec::new() }
}

#[test]
fn each_trouble_has_its_time() {
    let deleted = || sharded().state("1-1", |it| it.workload = None);
    let cases = [
        ("healthy", case(sharded()), 0, ""),
        (
            "a deleted object",
            case(deleted()),
            0,
            "repair up to failover",
        ),
        (
            "a lost volume",
            case(without_claim(sharded())),
            0,
            "repair up to move",
        ),
        (
            "a replica that may catch up",
            case(sharded().out_of_sync("0-1")),
            10,
            "wait 20s",
        ),
        (
            "one that does not",
            case(sharded().out_of_sync("0-1")),
            30,
            "repair up to failover",
        ),
        (
            "a node that may return",
            case(dead_for(100)).nodes_down(1),
            0,
            "wait 200s",
        ),
        (
            "one that has not",
            case(dead_for(300)).nodes_down(1),
            0,
            "repair up to move, with new seats, replacing 0-1",
        ),
        (
            "a safer layout",
            case(sharded()).and(safer()),
            299,
            "wait 1s",
        ),
        (
            "one that stays possible",
            case(sharded()).and(safer()),
            300,
            "repair up to move, with new seats",
        ),
        (
            "another repair replaces no member early",
            case(without_claim(dead_for(100))).nodes_down(1),
            0,
            "repair up to move, wait 200s",
        ),
    ];
    for (name, case, seconds, expected) in cases {
        assert_eq!(case.after(seconds), expected, "{name}");
    }
}

#[test]
fn it_holds_back() {
    let cases = [
        (
            "a fifth of the nodes",
            case(dead_for(900)).nodes_down(2),
            "repair up to move, with new seats, replacing 0-1",
        ),
        ("more", case(dead_for(900)).nodes_down(3), "ManyNodesDown"),
        (
            "but replaces a lost volume",
            case(without_claim(dead_for(900))).nodes_down(5),
            "repair up to move, ManyNodesDown",
        ),
        (
            "most",
            case(without_claim(dead_for(900))).nodes_down(6),
            "MostNodesDown",
        ),
        (
            "most, with nothing to repair",
            case(sharded()).nodes_down(6),
            "",
        ),
        (
            "a changed pool is no repair",
            case(sharded()).and(changed_pool()),
            "",
        ),
        (
            "nor is it taken up by one",
            case(without_claim(sharded())).and(changed_pool()),
            "CatalogChanged",
        ),
    ];
    for (name, case, expected) in cases {
        assert_eq!(case.after(900), expected, "{name}");
    }
    assert!(!Nodes { down: 1, all: 1 }.are_mostly_down());
}

#[test]
fn a_trouble_that_ended_counts_from_its_return() {
    let (case, mut ages) = (case(sharded().out_of_sync("0-1")), Ages::default());
    ages.note(&case.findings, Duration::ZERO);
    ages.note(&[], Duration::from_secs(20));
    ages.note(&case.findings, Duration::from_secs(40));
    assert_eq!(case.given(&ages), "wait 30s");
}

#[test]
fn only_a_settled_cluster_that_consents_to_no_loss_is_repaired() {
    let of = |edit: fn(&mut Record)| check_repairable(&standalone().record(edit).record);
    assert_eq!(of(|_| ()), Ok(()));
    assert_eq!(of(|it| it.finished = false), Ok(()), "a repair was cut off");
    assert_eq!(of(|it| it.settled = None), Err(Hold::ChangeUnfinished));
    assert_eq!(
        of(|it| it.target.image = "redis:9".into()),
        Err(Hold::ChangeUnfinished)
    );
    assert_eq!(
        of(|it| it.is_being_destroyed = true),
        Err(Hold::DestroyBegun)
    );
    let consenting = standalone().accepting_data_loss();
    let consenting = consenting.record(|it| it.settled = Some(it.target.clone()));
    assert_eq!(
        check_repairable(&consenting.record),
        Err(Hold::DataLossAccepted)
    );
    let taking_over = standalone().taking_over(Takeover::Replicate);
    assert_eq!(
        check_repairable(&taking_over.record),
        Err(Hold::TakeoverUnderWay)
    );
}
