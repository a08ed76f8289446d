//! The lines of `changes`, and what else a plan knows before apply.

use rediskube_model::cluster::ClusterSpec;
use rediskube_model::layout::{Survive, Survives};
use rediskube_model::step::Disruption;
use rediskube_reconcile::forecast::{Basis, Known};
use rediskube_reconcile::plan::{Prior, Snapshot};

use crate::check;
use crate::scene::{quantity, settled};

type Edit = fn(&mut ClusterSpec);

fn ask<T>(edit: Edit, question: impl Fn(&Known, &ClusterSpec) -> T) -> T {
    ask_of(settled().snapshot().clone(), edit, question)
}

fn ask_of<T>(
    mut snapshot: Snapshot,
    edit: Edit,
    question: impl Fn(&Known, &ClusterSpec) -> T,
) -> T {
    for state in snapshot.observed.members.values_mut() {
        if let rediskube_model::observed::Presence::Serving(server) = &mut state.presence {
            (server.keys, server.data_bytes) = (1, 40 << 20);
        }
    }
    let before = snapshot.record.spec();
    let mut after = before.clone();
    edit(&mut after);
    let known = Known {
        prior: Prior {
            spec: before,
            has_original: false,
            has_members: true,
            replaceable: &[],
            repair: Disruption::None,
        },
        basis: &Basis::from_bytes(&Basis::of(&snapshot).to_bytes()).unwrap(),
        members: &snapshot.members(),
        survives: snapshot.survives(),
        findings: &[],
    };
    question(&known, &after)
}

const RESTARTS: &str = "restart a-0-0, a-0-1, a-1-0, a-1-1, a-2-0, a-2-1. One goes first, and then several \
                        shards at once where `survives` allows it";
const FAILOVERS: &str = "fail over 3 shards, which pauses writes for a moment each time";

#[test]
fn each_change_has_its_lines() {
    let lines = |edit| ask(edit, |known, spec| known.changes(spec));
    check([
        (
            "a live setting",
            lines(|it| drop(it.config.insert("hz".into(), "20".into()))),
            vec!["change the settings hz"],
        ),
        (
            "a setting that needs a restart",
            lines(|it| drop(it.config.insert("databases".into(), "1".into()))),
            vec!["change the settings databases", RESTARTS, FAILOVERS],
        ),
        (
            "a schedule",
            lines(crate::schedule::hourly),
            vec![
                r#"back up to s3://bucket on the schedule "@hourly", in UTC, with CronJob a-backup"#,
            ],
        ),
        (
            "a larger volume",
            lines(|it| it.storage.size = quantity("2Gi")),
            vec!["grow every volume from 1Gi to 2Gi, which cannot be turned back"],
        ),
        (
            "an upgrade",
            lines(|it| it.version = Some("8.10.0".into())),
            vec![
                "change the image from docker.io/library/redis:8.8.0 to docker.io/library/redis:8.10.0",
                RESTARTS,
                FAILOVERS,
                "this upgrade cannot be turned back after its first failover: Redis 8.8 cannot read what Redis 8.10 writes",
            ],
        ),
        (
            "less memory than a cache holds",
            lines(|it| {
                it.resources.memory = quantity("128Mi");
                it.config.insert("maxmemory".into(), "30mb".into());
                it.config
                    .insert("maxmemory-policy".into(), "allkeys-lru".into());
            }),
            vec![
                "change the settings maxmemory, maxmemory-policy",
                "evict about 30Mi of data, which no longer fits",
                "resize a-0-0, a-0-1, a-1-0, a-1-1, a-2-0, a-2-1 in place. A member that Kubernetes cannot resize gets a new pod instead",
            ],
        ),
        (
            "more shards",
            lines(|it| it.shards = Some(4)),
            vec![
                "add 1 shard of 2 members",
                "move about 4096 slots, which copies about 30Mi of data",
            ],
        ),
        (
            "fewer shards",
            lines(|it| it.shards = Some(2)),
            vec![
                "move about 5461 slots, which copies about 40Mi of data",
                "remove a-2-0, a-2-1, and delete their volumes",
            ],
        ),
        (
            "more replicas",
            lines(|it| it.replicas_per_shard = Some(3)),
            vec!["add 2 replicas to each shard, which copies about 240Mi of data"],
        ),
        (
            "a roll with no replicas",
            lines(|it| {
                it.replicas_per_shard = Some(0);
                it.labels.insert("a".into(), "b".into());
            }),
            vec![
                "remove 1 replica from each shard, and delete their volumes",
                "restart a-0-0, a-1-0, a-2-0, one at a time",
                "there will be downtime: a shard with no replica is down while its member restarts",
            ],
        ),
        (
            "the class that the claims have",
            lines(|it| it.storage.class = Some("standard".into())),
            vec!["store the new arguments, and update the objects that follow from them"],
        ),
        (
            "no storage",
            lines(|it| it.storage.enabled = false),
            vec![
                "replace every data member with a new one, which copies about 240Mi of data",
                FAILOVERS,
                "remove a-0-0, a-0-1, a-1-0, a-1-1, a-2-0, a-2-1, and delete their volumes",
                "storage is turned off: every volume is deleted, and the data is lost when all members of a shard stop",
            ],
        ),
        (
            "no auth",
            lines(|it| it.auth.enabled = false),
            vec![
                "change the users or their passwords",
                "auth is turned off: whoever can reach the pods can read and write all data",
            ],
        ),
    ]);
}

#[test]
fn survives_is_known_where_the_change_keeps_it() {
    let survives = |edit| ask(edit, |known, spec| known.survives(spec));
    let demanding = |it: &mut ClusterSpec| (it.shards, it.survive) = (Some(5), Some(Survive::Zone));
    check([
        (
            "a roll",
            survives(|it| it.version = Some("8.10.0".into())),
            Some(Survives::Zone),
        ),
        ("another shape", survives(|it| it.shards = Some(4)), None),
        (
            "another shape that must survive a zone",
            survives(demanding),
            Some(Survives::Zone),
        ),
    ]);
}

#[test]
fn the_members_are_counted_and_named_unless_they_may_move() {
    let known = |edit| {
        let members = ask(edit, |known, spec| known.members(spec)).unwrap();
        (
            members.len(),
            members[0].name.is_some(),
            members[0].node.is_some(),
        )
    };
    check([
        (
            "a live change",
            known(|it| it.storage.size = quantity("2Gi")),
            (6, true, true),
        ),
        (
            "a roll",
            known(|it| it.version = Some("8.10.0".into())),
            (6, true, false),
        ),
        (
            "more shards",
            known(|it| it.shards = Some(5)),
            (10, false, false),
        ),
    ]);
}

#[test]
fn a_basis_of_another_version_is_left_unread() {
    let stored = String::from_utf8(Basis::of(settled().snapshot()).to_bytes()).unwrap();
    let later = stored.replace(r#""version":1"#, r#""version":2"#);
    let is_read = |text: &str| Basis::from_bytes(text.as_bytes()).is_some();
    assert_eq!([&stored, &later, ""].map(is_read), [true, false, false]);
}

#[test]
fn a_setting_that_takes_its_other_name_restarts_nothing() {
    const OLD: &str = "hash-max-ziplist-entries";
    let mut snapshot = settled().snapshot().clone();
    (snapshot.record.target.spec.config).insert(OLD.into(), "64".into());
    let rename: Edit = |it| it.config = [("hash-max-listpack-entries".into(), "64".into())].into();
    assert_eq!(
        ask_of(snapshot, rename, |known, spec| known.changes(spec)),
        [format!(
            "change the settings hash-max-listpack-entries, {OLD}"
        )]
    );
}

#[test]
fn the_nodes_of_a_repair_are_not_promised_to_arguments_that_move_members() {
    let node = settled().node_of("0-1");
    let scene = settled().nodes_down(|it| it == node).replacing();
    let snapshot = scene.snapshot();
    let mut basis = Basis::of(snapshot);
    basis.note_repair(&scene.planned());
    let known = Known {
        prior: Prior {
            spec: snapshot.record.spec(),
            has_original: false,
            has_members: true,
            replaceable: &basis.replaceable,
            repair: Disruption::Move,
        },
        basis: &basis,
        members: &snapshot.members(),
        survives: snapshot.survives(),
        findings: &[],
    };
    for (shards, is_open) in [(3, false), (4, true)] {
        let mut spec = snapshot.record.spec().clone();
        spec.shards = Some(shards);
        let lines = known.changes(&spec).join("\n");
        assert!(lines.contains("add a-0-2 on "), "{lines}");
        assert_eq!(lines.contains("other nodes and roles"), is_open, "{lines}");
    }
}
