//! The repairs that every mode shares: objects, pods, users and syncs.

use rediskube_model::memory::OUTPUT_BUFFER_LIMIT;
use rediskube_model::observed::{Logins, PodErrorKind, Presence};
use rediskube_model::step::{Action, Step};

use crate::Expected::{Done, Saves, Steps, Waits};
use crate::builder::{Cluster, id, sharded, standalone, with_sentinels};
use crate::{check, step};

const RESTART: Action = Action::Restart { pinned: true };

#[test]
fn a_healthy_cluster_needs_nothing() {
    check([
        ("cluster", sharded(), Done),
        ("sentinel", with_sentinels(), Done),
        ("standalone", standalone(), Done),
    ]);
}

#[test]
fn write_shared() {
    let logins = |logins| sharded().observed(|it| it.logins = logins);
    check([
        (
            "the internal Secret is outdated",
            logins(Logins::Outdated("why".into())),
            Steps(vec![Step::WriteLogins]),
        ),
        (
            "a shared object comes before a member's",
            sharded()
                .observed(|it| it.shared_drift = vec!["why".into()])
                .state("0-1", |it| it.workload = None),
            Steps(vec![Step::WriteShared]),
        ),
        (
            "an unusable Secret holds up everything",
            logins(Logins::Unusable("no such Secret".into())).state("0-1", |it| it.workload = None),
            Waits(&["LoginsUnusable, 10s: no such Secret"]),
        ),
    ]);
}

#[test]
fn write_objects() {
    let drifted = || sharded().workload("0-1", |it| it.drift = Some("why".into()));
    check([
        (
            "no StatefulSet",
            sharded().state("0-1", |it| it.workload = None),
            step("0-1", Action::Create),
        ),
        (
            "no claim",
            sharded().state("0-1", |it| it.claim = None),
            step("0-1", Action::WriteClaim),
        ),
        (
            "no config file to start from",
            sharded()
                .failing("0-1", PodErrorKind::Volume)
                .state("0-1", |it| it.config_revision = None),
            step("0-1", Action::Configure(Vec::new())),
        ),
        (
            "the pin goes once the pod has its node",
            sharded().workload("0-1", |it| it.pinned = true),
            step("0-1", Action::WriteWorkload),
        ),
        (
            "a drifted StatefulSet",
            drifted(),
            step("0-1", Action::WriteWorkload),
        ),
        (
            "the pin stays until the pod has its node",
            drifted()
                .workload("0-1", |it| it.pinned = true)
                .pod("0-1", |it| it.node = None)
                .state("0-1", |it| it.presence = Presence::Absent),
            Waits(&["NotRunning: a-0-1 is not running"]),
        ),
        (
            "an outdated pod gets its template with its restart",
            drifted().outdated("0-1"),
            step("0-1", RESTART),
        ),
    ]);
}

#[test]
fn revive() {
    let unreadable = || standalone().failing("0-0", PodErrorKind::UnreadableData);
    check([
        (
            "it crashes under earlier arguments",
            sharded()
                .failing("0-1", PodErrorKind::Crashing)
                .outdated("0-1"),
            step("0-1", RESTART),
        ),
        (
            "it crashes under the present arguments",
            sharded().failing("0-1", PodErrorKind::Crashing),
            Waits(&["Crashing, 5s: a-0-1 keeps exiting: why"]),
        ),
        (
            "no restart helps on a node that is down",
            sharded().down("0-1").outdated("0-1"),
            Waits(&["NodeDown, 30s: a-0-1 is on a node that is down: why"]),
        ),
        (
            "its planned node is taken",
            sharded()
                .failing("0-1", PodErrorKind::Unschedulable)
                .pod("0-1", |it| it.pinned = true),
            Waits(&[
                "PlannedNodeTaken, 5s, then 0-1 Restart { pinned: false }: a-0-1 cannot have its planned node",
            ]),
        ),
        (
            "a replica cannot read its files",
            sharded().failing("0-1", PodErrorKind::UnreadableData),
            step("0-1", Action::Rebuild),
        ),
        (
            "a primary keeps unreadable files until another leads",
            with_sentinels().failing("0-0", PodErrorKind::UnreadableData),
            Waits(&["AwaitingNewVolume: a-0-0 needs a new volume once shard 0 has a primary"]),
        ),
        (
            "the last copy is unreadable",
            unreadable(),
            Waits(&[
                "LastCopyUnreadable, 5s: a-0-0 cannot read its volume, and no other member has the data \
                     of shard 0: why\nRepair the volume or, to start the shard empty, set \
                     accept_data_loss = true for one apply",
            ]),
        ),
        (
            "the last copy is given up",
            unreadable().accepting_data_loss(),
            step("0-0", Action::Rebuild),
        ),
    ]);
}

#[test]
fn write_users() {
    let with_changed_rules = || {
        standalone()
            .record(|it| {
                it.baseline.as_mut().unwrap().rules = [("app".into(), "+get".into())].into()
            })
            .server("0-0", |it| {
                it.rules = [("app".into(), "+@all".into())].into()
            })
    };
    check([
        (
            "a sentinel lacks a password",
            with_sentinels().server("sentinel-1", |it| it.users_drift = Some("why".into())),
            step("sentinel-1", Action::WriteUsers),
        ),
        (
            "someone has changed a user's rules",
            with_changed_rules(),
            step("0-0", Action::WriteUsers),
        ),
        (
            "the rules are new because the users are",
            with_changed_rules().observed(|it| it.users_revision = "new".into()),
            Saves(|record| {
                let baseline = record.baseline.as_mut().unwrap();
                baseline.users_revision = "new".into();
                baseline.rules = [("app".into(), "+@all".into())].into();
            }),
        ),
    ]);
}

#[test]
fn restart_laggard() {
    let laggard = || sharded().outdated("1-1").out_of_sync("1-1");
    check([
        (
            "it does not wait to be in sync",
            laggard(),
            step("1-1", RESTART),
        ),
        (
            "it does not wait for a node that is down",
            laggard().down("2-1"),
            step("1-1", RESTART),
        ),
        (
            "it waits for a member that is starting",
            laggard().state("0-1", |it| it.presence = Presence::Loading),
            Waits(&["Loading: a-0-1 is loading its data"]),
        ),
    ]);
}

#[test]
fn end_looping_syncs() {
    let looping = |attempts| {
        sharded()
            .out_of_sync("0-1")
            .upstream("0-1", |it| it.is_syncing = true)
            .observed(|it| it.sync_attempts = [(id("0-1"), attempts)].into())
    };
    let limited_to = |attempts, value: &str| {
        looping(attempts).server("0-0", |it| {
            it.config
                .extend([(OUTPUT_BUFFER_LIMIT.into(), value.into())])
        })
    };
    // Half of what 256Mi leave beside the server's own 24Mi.
    let roomy = (
        OUTPUT_BUFFER_LIMIT.into(),
        format!("replica {} 0 60", 116 << 20),
    );
    let copying = || Waits(&["Syncing: a-0-1 is copying the data of a-0-0"]);
    check([
        ("a first sync", looping(1), copying()),
        (
            "a second sync gets a larger buffer",
            looping(2),
            step("0-0", Action::Tune(vec![roomy])),
        ),
        (
            "the buffer has no limit",
            limited_to(5, "replica 0 0 0"),
            copying(),
        ),
        (
            "nothing has helped",
            limited_to(6, "replica 0 0 0"),
            Waits(&[
                "SyncLoop, 10s: the full sync of a-0-1 from a-0-0 keeps starting again. If the primary's \
                     log says that it overcame its output buffer limits, raise the class replica of \
                     client-output-buffer-limit in config, or apply when clients write less",
            ]),
        ),
    ]);
}

#[test]
fn all_members() {
    let failing = |kind| sharded().failing("0-1", kind);
    check([
        (
            "stopping",
            sharded().pod("0-1", |it| it.deleting = true),
            Waits(&["Stopping: a-0-1 is stopping"]),
        ),
        (
            "slow to start",
            sharded().state("0-1", |it| {
                (it.presence, it.latest_event) = (Presence::Absent, Some("Pulling".into()))
            }),
            Waits(&["NotRunning: a-0-1 is not running: Pulling"]),
        ),
        (
            "unreachable",
            sharded().unreachable("0-1"),
            Waits(&["Unreachable, 120s: a-0-1 cannot be reached: timed out"]),
        ),
        (
            "out of sync",
            sharded().out_of_sync("0-1"),
            Waits(&["OutOfSync, 120s: a-0-1 is out of sync with a-0-0"]),
        ),
        (
            "older than its primary",
            sharded()
                .out_of_sync("0-1")
                .server("0-1", |it| it.version.minor = 0),
            Waits(&[
                "ReplicaTooOld, 20s: a-0-1 runs Redis 8.0, which cannot read the data of a-0-0. Go on to \
                     Redis 8.8",
            ]),
        ),
        (
            "refused by admission",
            failing(PodErrorKind::NotCreated),
            Waits(&["PodNotCreated, 5s: a-0-1 cannot create its pod: why"]),
        ),
        (
            "no such image",
            failing(PodErrorKind::NoSuchImage),
            Waits(&["NoSuchImage, 0s: a-0-1 cannot pull its image: why"]),
        ),
        (
            "a registry that may come back",
            failing(PodErrorKind::ImagePull),
            Waits(&["ImagePullFailed, 60s: a-0-1 cannot pull its image: why"]),
        ),
        (
            "a volume that does not attach",
            failing(PodErrorKind::Volume),
            Waits(&["VolumeUnavailable, 420s: a-0-1 cannot get its volume: why"]),
        ),
        (
            "a Secret is missing",
            failing(PodErrorKind::ContainerConfig),
            Waits(&["ContainerConfigInvalid, 15s: a-0-1 cannot start its container: why"]),
        ),
        (
            "no room on the nodes",
            failing(PodErrorKind::Unschedulable),
            Waits(&["Unschedulable, 15s: a-0-1 cannot be scheduled: why"]),
        ),
        (
            "an autoscaler is to add its node",
            failing(PodErrorKind::Unschedulable).record(|it| it.layout.seats[1].node = None),
            Waits(&["Unschedulable: a-0-1 cannot be scheduled: why"]),
        ),
    ]);
}

#[test]
fn the_last_volume_is_not_replaced_unasked() {
    let lose = |cluster: Cluster, member| {
        let cluster = cluster.failing(member, PodErrorKind::Unschedulable);
        cluster.state(member, |it| (it.claim, it.pod) = (None, None))
    };
    let asks = || {
        Waits(&[
            "LastVolumeGone, 5s: no member of shard 0 has a volume with its data. Restore a claim or, \
                 to start the shard empty, set accept_data_loss = true for one apply",
        ])
    };
    let alone = || lose(standalone(), "0-0");
    let members = ["0-0", "0-1", "0-2"];
    check([
        ("standalone", alone(), asks()),
        (
            "with its StatefulSet",
            alone().state("0-0", |it| it.workload = None),
            asks(),
        ),
        (
            "every member",
            members.into_iter().fold(with_sentinels(), lose),
            asks(),
        ),
        ("a shard", lose(lose(sharded(), "0-0"), "0-1"), asks()),
        (
            "with consent",
            alone().accepting_data_loss(),
            step("0-0", Action::WriteClaim),
        ),
        (
            "at create",
            alone().record(|it| it.settled = None),
            step("0-0", Action::WriteClaim),
        ),
        (
            "a replica is left",
            lose(with_sentinels(), "0-0"),
            step("0-0", Action::WriteClaim),
        ),
    ]);
}
