//! Two shards that become one.

use std::sync::Arc;

use rediskube_model::cluster::ClusterSpec;
use rediskube_model::layout::{Layout, MemberId, Role, Seat};
use rediskube_model::observed::{Entry, MemberState, Observed, Presence, Server, Table};
use rediskube_model::record::{Arguments, Rebalance, Record, SlotMove, Terms};
use rediskube_model::sizes::{PATIENT_NODE_TIMEOUT_MS, SlotSize, SlotSizes};
use rediskube_model::slots::Slots;
use rediskube_model::step::{Action, Disruption, Step};
use rediskube_reconcile::change::{Existing, Wanted, refusals};
use rediskube_reconcile::{Next, Revisions, next};

use crate::{primary, up_to_date};

const MIB: u64 = 1 << 20;
const RECEIVER: MemberId = MemberId::Data { shard: 0, index: 0 };
const SOURCE: MemberId = MemberId::Data { shard: 1, index: 0 };

struct Shrink {
    record: Record,
    observed: Observed,
}

impl Shrink {
    /// The source's last slot has 20 MiB, and `maxmemory` is 40 MiB.
    fn new(policy: &str, receiver_bytes: u64) -> Self {
        let arguments = |shards| {
            let config = [
                ("maxmemory", "40mb"),
                ("maxmemory-policy", policy),
                ("repl-backlog-size", "1mb"),
            ];
            let spec = ClusterSpec {
                shards: Some(shards),
                replicas_per_shard: Some(0),
                config: config.map(|(key, value)| (key.into(), value.into())).into(),
                ..ClusterSpec::named("a")
            };
            Arguments::new(spec)
        };
        let seat = |member| Seat {
            member,
            role: Role::Primary,
            node: None,
            zone: None,
        };
        let layout = Layout {
            seats: vec![seat(RECEIVER)],
            ..Layout::default()
        };
        let record = Record {
            settled: Some(arguments(2)),
            retiring: vec![seat(SOURCE)],
            slots: (0..2)
                .map(|shard| (shard, Slots::even_share(shard, 2)))
                .collect(),
            rebalance: Some(Rebalance::AfterRestarts),
            ..Record::new(arguments(1), Terms::default(), layout)
        };
        let entry = |shard: u32| Entry {
            id: shard.to_string(),
            epoch: u64::from(shard) + 1,
            slots: Slots::even_share(shard, 2),
            ..Entry::default()
        };
        let member = |shard: u32, data_bytes| MemberState {
            presence: Presence::Serving(Box::new(Server {
                data_bytes,
                config: record.target.server_config(),
                table: Table {
                    myself: entry(shard),
                    others: vec![entry(1 - shard)],
                    is_ok: true,
                    ..Table::default()
                },
                ..primary(1000, 0)
            })),
            ..up_to_date(&record)
        };
        let size = |bytes| SlotSize {
            bytes,
            ..SlotSize::default()
        };
        let sizes = SlotSizes {
            measured: Slots::all(),
            slots: [(0, size(receiver_bytes)), (16383, size(20 * MIB))].into(),
        };
        let observed = Observed {
            members: [
                (RECEIVER, member(0, receiver_bytes)),
                (SOURCE, member(1, 20 * MIB)),
            ]
            .into(),
            slot_sizes: Some(Arc::new(sizes)),
            ..Observed::default()
        };
        Self { record, observed }
    }

    fn with_open_batch(mut self) -> Self {
        self.record.moving = vec![SlotMove {
            from: 1,
            to: 0,
            slots: "16383".parse().unwrap(),
        }];
        self
    }

    fn state(&mut self, member: MemberId) -> &mut MemberState {
        self.observed.members.get_mut(&member).unwrap()
    }

    /// In the arguments of the last apply that finished, and in those of this one.
    fn set_max_memory(&mut self, settled: &str, target: &str) {
        let settled = (self.record.settled.as_mut().unwrap(), settled);
        for (arguments, size) in [settled, (&mut self.record.target, target)] {
            arguments
                .spec
                .config
                .insert("maxmemory".into(), size.into());
        }
    }

    fn next(&self) -> Next {
        next(
            &self.record,
            &Revisions::default(),
            &self.observed,
            Disruption::Move,
        )
    }

    fn refusal(&self) -> Option<String> {
        let existing = Existing {
            record: &self.record,
            observed: &self.observed,
        };
        refusals(existing, &self.record)
            .pop()
            .map(|problem| problem.message)
    }
}

fn tune(key: &str, value: u64) -> Next {
    Next::Steps(vec![Step::On(
        RECEIVER,
        Action::Tune(vec![(key.into(), value.to_string())]),
    )])
}

#[test]
fn no_batch_begins_that_would_not_fit() {
    assert!(
        matches!(Shrink::new("allkeys-lru", 10 * MIB).next(), Next::Save(record) if record.moving.len() == 1)
    );
    let Next::Wait(obstacles) = Shrink::new("allkeys-lru", 19 * MIB).next() else {
        panic!("the batch begins");
    };
    assert!(
        obstacles[0]
            .to_string()
            .contains("a-0-0 needs 42Mi, and its maxmemory is 40Mi")
    );
}

#[test]
fn only_a_cache_can_be_told_to_shrink_all_the_same() {
    for (policy, may_go_on) in [("allkeys-lru", true), ("noeviction", false)] {
        let mut shrink = Shrink::new(policy, 30 * MIB);
        assert!(shrink.refusal().unwrap().contains("needs 53Mi in shard 0"));
        shrink.record.target.spec.accept_data_loss = true;
        assert_eq!(shrink.refusal().is_none(), may_go_on);
        assert_eq!(matches!(shrink.next(), Next::Save(_)), may_go_on);
    }
}

#[test]
fn a_shrink_is_refused_while_a_size_is_unknown_even_with_the_record_gone() {
    let mut silent = Shrink::new("noeviction", MIB);
    assert_eq!(silent.refusal(), None);
    silent.record.slots.clear();
    silent.state(SOURCE).presence = Presence::Unreachable("no answer".into());
    assert!(
        silent
            .refusal()
            .unwrap()
            .contains("shard 1 does not answer")
    );

    let mut unmeasured = Shrink::new("noeviction", MIB);
    unmeasured.observed.slot_sizes = Some(Arc::default());
    assert!(
        unmeasured
            .refusal()
            .unwrap()
            .contains("shard 0 does not answer")
    );
}

#[test]
fn only_a_receiver_that_evicts_nothing_borrows_memory_for_an_open_batch() {
    let store = Shrink::new("noeviction", 30 * MIB).with_open_batch();
    assert_eq!(store.next(), tune("maxmemory", 256 * MIB / 100 * 85));
    let cache = Shrink::new("allkeys-lru", 30 * MIB).with_open_batch();
    assert!(
        matches!(cache.next(), Next::Steps(steps) if matches!(steps[..], [Step::On(SOURCE, Action::Move { .. })]))
    );
}

#[test]
fn an_open_batch_holds_still_while_a_primary_stops() {
    for member in [SOURCE, RECEIVER] {
        let mut shrink = Shrink::new("noeviction", MIB).with_open_batch();
        shrink.state(member).pod.as_mut().unwrap().deleting = true;
        assert!(
            matches!(shrink.next(), Next::Wait(obstacles) if obstacles[0].to_string().ends_with("is stopping"))
        );
    }
}

#[test]
fn the_node_timeout_comes_back_once_every_member_answers() {
    let mut shrink = Shrink::new("noeviction", MIB);
    if let Presence::Serving(server) = &mut shrink.state(RECEIVER).presence {
        server.config.insert(
            "cluster-node-timeout".into(),
            PATIENT_NODE_TIMEOUT_MS.to_string(),
        );
    }
    assert_eq!(shrink.next(), tune("cluster-node-timeout", 5000));
    shrink.state(SOURCE).presence = Presence::Unreachable("busy".into());
    assert!(matches!(shrink.next(), Next::Wait(_)));
}

#[test]
fn turning_back_takes_no_memory_from_data_that_has_come_to_need_it() {
    for (receiver_bytes, fits) in [(10 * MIB, true), (39 * MIB, false)] {
        let mut shrink = Shrink::new("allkeys-lru", receiver_bytes);
        shrink.set_max_memory("30mb", "40mb");
        let existing = Existing {
            record: &shrink.record,
            observed: &shrink.observed,
        };
        let earlier = Wanted {
            arguments: shrink.record.settled.clone().unwrap(),
            ..existing.wanted()
        };
        let layout = Layout {
            seats: shrink.record.seats().cloned().collect(),
            ..Layout::default()
        };
        let back = existing.retarget(earlier, layout);
        assert_eq!(back.rebalance, Some(Rebalance::BeforeRestarts));
        assert_eq!(refusals(existing, &back).is_empty(), fits);
    }
}

#[test]
fn a_full_receiver_gets_more_memory_although_slots_move_first() {
    let mut shrink = Shrink::new("allkeys-lru", 19 * MIB);
    shrink.set_max_memory("100mb", "60mb");
    shrink.record.rebalance = Some(Rebalance::BeforeRestarts);
    assert_eq!(shrink.next(), tune("maxmemory", 60 * MIB));
}

/// A source that claimed the slots in a later epoch than the receiver's would win them back.
#[test]
fn no_slot_moves_while_the_source_could_outbid_the_receiver() {
    let moves = |edit: fn(&mut Table)| {
        let mut shrink = Shrink::new("noeviction", MIB).with_open_batch();
        if let Presence::Serving(receiver) = &mut shrink.state(RECEIVER).presence {
            edit(&mut receiver.table);
        }
        matches!(shrink.next(), Next::Steps(steps) if matches!(steps[..], [Step::On(_, Action::Move { .. })]))
    };
    assert!(moves(|_| {}));
    assert!(
        !moves(|table| table.others[0].epoch = 1),
        "it has not heard"
    );
    assert!(!moves(|table| table.myself.epoch = 2), "the two collide");
}

/// As after a power cut, when a primary that had been replaced starts before its successor.
#[test]
fn no_member_is_removed_while_a_table_gives_slots_to_another() {
    let removes = |disputed: &str| {
        let mut shrink = Shrink::new("noeviction", MIB);
        shrink.record.slots = [(0, Slots::all())].into();
        for (member, slots) in [(RECEIVER, Slots::all()), (SOURCE, Slots::default())] {
            let Presence::Serving(server) = &mut shrink.state(member).presence else {
                unreachable!();
            };
            server.keys = slots.len() as u64;
            server.table.others[0].slots = slots.complement();
            server.table.myself.slots = slots;
            server
                .table
                .others
                .extend(
                    disputed
                        .parse()
                        .ok()
                        .filter(|_| member == SOURCE)
                        .map(|slots| Entry {
                            id: "a successor".into(),
                            epoch: 9,
                            slots,
                            ..Entry::default()
                        }),
                );
        }
        matches!(shrink.next(), Next::Steps(steps) if matches!(steps[..], [Step::On(_, Action::Forget(_))]))
    };
    assert!(removes("none"));
    assert!(!removes("0-9"));
}
