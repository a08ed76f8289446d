//! Which members a backup copies, when a restore runs, and what it is refused for.

use rediskube_model::backup::{Contents, Format, Offer};
use rediskube_model::cluster::{ClusterSpec, Restore};
use rediskube_model::observed::OpenSlot;
use rediskube_model::record::{Arguments, Record, Restoring, SlotMove};
use rediskube_model::slots::Slots;
use rediskube_model::step::{Action, Step};
use rediskube_model::takeover::Takeover;
use rediskube_reconcile::backup::{is_past_last_backup, sources};
use rediskube_reconcile::restore::{Due, Room, after, due};
use rediskube_reconcile::{incidents, maintenance};
use serde_json::{Value, json};

use crate::Expected::{Done, Steps, Waits};
use crate::builder::{Cluster, sharded, standalone, with_sentinels};
use crate::{check, step};

const URL: &str = "s3://bucket/a";

fn restoring() -> Restoring {
    Restoring {
        id: "1".into(),
        asked: URL.into(),
        url: format!("{URL}/newest"),
        replaces: true,
        is_loaded: false,
    }
}

fn by_command() -> Cluster {
    sharded().record(|it| it.restoring = Some(restoring()))
}

fn at_create() -> Cluster {
    let mut cluster = by_command().record(|it| (it.settled, it.finished) = (None, false));
    let pods = cluster
        .observed
        .members
        .values_mut()
        .flat_map(|it| &mut it.pod);
    pods.for_each(|pod| pod.ready = false);
    cluster
}

#[test]
fn a_backup_copies_a_replica_that_is_in_sync_or_is_refused() {
    let open = OpenSlot {
        slot: 1,
        importing: true,
        peer: "other".into(),
    };
    let moving = SlotMove {
        from: 0,
        to: 1,
        slots: Slots::from_iter([1]),
    };
    let cases = [
        (sharded(), "0-1 1-1 2-1"),
        (sharded().led_by("1-1"), "0-1 1-0 2-1"),
        (sharded().out_of_sync("0-1").down("2-1"), "0-0 1-1 2-0"),
        (sharded().record(|it| it.finished = false), "0-1 1-1 2-1"),
        (with_sentinels(), "0-1"),
        (
            with_sentinels().server("0-1", |it| it.files_are_whole = false),
            "0-2",
        ),
        (standalone(), "0-0"),
        (sharded().taking_over(Takeover::Replicate), "0-0 1-0 2-0"),
        (
            standalone().taking_over(Takeover::Replicate).down("0-0"),
            "NoMemberOfOurs",
        ),
        (sharded().down("1-0"), "NoPrimary"),
        (with_sentinels().unreachable("0-0"), "NoPrimary"),
        (
            sharded().server("1-0", |it| it.table.open.push(open)),
            "SlotsMoving",
        ),
        (
            sharded().server("1-0", |it| it.table.is_moving = true),
            "SlotsMoving",
        ),
        (
            sharded().server("1-0", |it| it.table.myself.slots = Slots::all()),
            "SlotsMoving",
        ),
        (sharded().record(|it| it.moving.push(moving)), "SlotsMoving"),
        (at_create(), "CreateUnfinished"),
        (by_command(), "RestoreUnfinished"),
    ];
    for (index, (cluster, expected)) in cases.into_iter().enumerate() {
        let found = match sources(&cluster.record, &cluster.observed) {
            Ok(sources) => Vec::from_iter(sources.iter().map(|it| it.member.to_string())).join(" "),
            Err(refusal) => refusal.reason().into(),
        };
        assert_eq!(found, expected, "case {index}");
    }
}

#[test]
fn a_destroy_does_without_a_new_backup_only_once_it_has_removed_a_member() {
    let noted = |it: Cluster| it.record(|it| it.last_backup = Some(URL.into()));
    let removed = || sharded().state("0-0", |it| it.workload = None);
    let are_past = [removed(), noted(sharded().down("0-0")), noted(removed())]
        .map(|it| is_past_last_backup(&it.record, &it.observed));
    assert_eq!(are_past, [false, false, true]);
}

#[test]
fn a_create_restores_before_it_waits_for_readiness() {
    let once = |cluster: Cluster, step| cluster.record(|it| *it = after(it, &step).unwrap());
    let loaded = || once(at_create(), Step::Restore);
    let restart = Action::Restart { pinned: true };
    check([
        ("no pod is ready", at_create(), Steps(vec![Step::Restore])),
        ("all has arrived", loaded(), Steps(vec![Step::EndRestore])),
        (
            "more memory comes first",
            at_create().outdated("1-1"),
            step("1-1", restart),
        ),
        (
            "a replica must get the keys too",
            at_create().unreachable("2-1"),
            Waits(&["Unreachable, 120s: a-2-1 cannot be reached: timed out"]),
        ),
        (
            "an apply leaves a command's restore alone",
            by_command(),
            Done,
        ),
    ]);
    assert!(!once(loaded(), Step::EndRestore).record.awaits_its_data());
    let told = [at_create(), by_command()].map(|it| incidents(&it.record, &it.observed).len());
    assert_eq!(told, [0, 1]);
}

#[test]
fn a_repair_comes_before_the_schedule() {
    let drifted = || sharded().observed(|it| it.schedule_drift = vec!["why".into()]);
    check([
        (
            "all else is done",
            drifted(),
            Steps(vec![Step::WriteSchedule]),
        ),
        (
            "a member is gone",
            drifted().state("1-1", |it| it.workload = None),
            step("1-1", Action::Create),
        ),
    ]);
}

#[test]
fn the_command_wants_an_empty_cluster_unless_it_replaces() {
    let refusal = |cluster: Cluster, needs_empty| {
        let task = maintenance::restore_task(&cluster.record, &cluster.observed, needs_empty);
        task.err().map(|it| it.reason())
    };
    let empty = || sharded().every_server(|it| it.keys = 0);
    assert_eq!(refusal(empty(), true), None);
    assert_eq!(
        refusal(empty().server("2-0", |it| it.keys = 1), true),
        Some("HasKeys")
    );
    assert_eq!(refusal(sharded().down("2-1"), false), None);
    assert_eq!(refusal(sharded().down("2-0"), false), Some("NoPrimary"));
}

#[test]
fn a_create_that_is_tried_again_goes_on_with_the_same_backup() {
    let spec = |url: Option<&str>| ClusterSpec {
        restore: url.map(|url| Restore {
            url: url.into(),
            secret_name: None,
        }),
        ..ClusterSpec::named("a")
    };
    let (same, other, none) = (spec(Some(URL)), spec(Some("s3://other")), spec(None));
    let half_way = at_create()
        .record(|it| it.target.spec = same.clone())
        .record;
    let whole = Record {
        restoring: None,
        ..half_way.clone()
    };
    let begun_empty = at_create().record(|it| it.restoring = None).record;
    assert_eq!(due(&same, None), Ok(Due::New(URL)));
    assert_eq!(due(&same, Some(&half_way)), Ok(Due::Resumed(&restoring())));
    assert_eq!(due(&other, Some(&half_way)), Ok(Due::New("s3://other")));
    assert_eq!(due(&same, Some(&whole)), Ok(Due::Nothing));
    assert!(due(&other, Some(&whole)).is_err());
    assert_eq!(due(&same, Some(&sharded().record)), Ok(Due::Nothing));
    assert!(due(&none, Some(&half_way)).is_err());
    assert!(due(&same, Some(&begun_empty)).is_err());
}

#[test]
fn a_plan_refuses_what_the_shards_cannot_take() {
    type Edit = fn(&mut Contents);
    let even: Edit = |it| (Slots::all().iter()).for_each(|slot| it.add_memory(slot, 10 << 10));
    let one_tag: Edit = |it| it.add_memory(9000, 256 << 20);
    let json: Edit = |it| it.module_types = ["ReJSON-RL".into()].into();
    let unknown: Edit = |it| it.module_types = ["mytype-01".into()].into();
    let database: Edit = |it| it.keys = [(0, 1), (3, 1)].into();
    let cache = json!({"maxmemory-policy": "allkeys-lru"});
    let cases: [(Value, Edit, Option<&str>); 15] = [
        (json!({}), even, None),
        (json!({"shards": 1}), even, Some("BackupTooLarge")),
        (json!({"shards": 30}), one_tag, Some("BackupTooLarge")),
        (json!({"config": cache}), one_tag, Some("BackupTooLarge")),
        (
            json!({"config": cache, "accept_data_loss": true}),
            one_tag,
            None,
        ),
        (
            json!({"accept_data_loss": true}),
            one_tag,
            Some("BackupTooLarge"),
        ),
        (json!({"version": "6.2"}), even, Some("BackupTooNew")),
        (json!({"version": "8.8"}), json, None),
        (json!({"engine": "valkey"}), json, Some("ModuleMissing")),
        (json!({"image": "example.com/stack:1"}), json, None),
        (json!({"version": "8.8"}), unknown, Some("ModuleMissing")),
        (json!({"config": {"loadmodule": "/a.so"}}), unknown, None),
        (json!({}), database, Some("DatabaseMissing")),
        (
            json!({"engine": "valkey", "config": {"cluster-databases": "4"}}),
            database,
            None,
        ),
        (json!({"mode": "standalone"}), database, None),
    ];
    for (mut arguments, edit, expected) in cases {
        let mut offer = Offer {
            url: URL.parse().unwrap(),
            created: 0,
            stored_bytes: 1,
            formats: [Format(9), Format(11)].into(),
            contents: Contents::default(),
            is_counted: true,
        };
        edit(&mut offer.contents);
        arguments["name"] = "a".into();
        let rooms = Room::planned(&Arguments::new(
            serde_json::from_value(arguments.clone()).unwrap(),
        ));
        let refusal = rooms.iter().find_map(|room| room.check(&offer).err());
        assert_eq!(refusal.map(|it| it.reason()), expected, "{arguments}");
    }
}
