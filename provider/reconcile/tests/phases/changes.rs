//! The phases that start only from a healthy cluster.

use rediskube_model::observed::Logins;
use rediskube_model::step::{Action, Disruption, Promotion, Step};

use crate::Expected::{Done, Saves, Steps, Waits};
use crate::builder::{sharded, standalone, with_sentinels};
use crate::{check, step};

const RESTART: Action = Action::Restart { pinned: true };
const HAND_OVER: Action = Action::Promote(Promotion::Coordinated);

#[test]
fn settle_logins() {
    let rotating = || sharded().observed(|it| it.logins = Logins::Unsettled("why".into()));
    check([
        (
            "every server has the new password",
            rotating(),
            Steps(vec![Step::SettleLogins]),
        ),
        (
            "one that is unreachable may lack it",
            rotating().unreachable("2-1"),
            Waits(&["Unreachable, 120s: a-2-1 cannot be reached: timed out"]),
        ),
    ]);
}

#[test]
fn roll() {
    let without_volume = || {
        standalone()
            .outdated("0-0")
            .state("0-0", |it| it.claim.as_mut().unwrap().deleting = true)
    };
    check([
        (
            "replicas go before primaries",
            sharded().outdated("0-0").outdated("2-1"),
            step("2-1", RESTART),
        ),
        (
            "one whose template is new already goes first",
            sharded()
                .outdated("0-1")
                .pod("2-1", |it| it.revision = "earlier".into()),
            step("2-1", RESTART),
        ),
        (
            "not while another pod is unready",
            sharded().outdated("0-1").pod("1-1", |it| it.ready = false),
            Waits(&["NotReady, 300s: a-1-1 is not ready"]),
        ),
        (
            "a primary hands over first",
            sharded().outdated("1-0"),
            step("1-1", HAND_OVER),
        ),
        (
            "an heir in its own zone is preferred",
            with_sentinels()
                .outdated("0-0")
                .record(|it| it.layout.seats[1].zone = Some("other".into())),
            step("0-2", HAND_OVER),
        ),
        (
            "not to an heir whose files are incomplete",
            sharded()
                .outdated("1-0")
                .server("1-1", |it| it.files_are_whole = false),
            Waits(&["WritingData: a-1-1 is writing its data to disk"]),
        ),
        (
            "a home primary returns before the next shard's turn",
            sharded().led_by("2-1").outdated("0-0"),
            step("2-0", HAND_OVER),
        ),
        (
            "it stays a replica if the plan allows no failover",
            sharded().led_by("2-1").capped_at(Disruption::None),
            Done,
        ),
        (
            "a lone member restarts from its volume",
            standalone().outdated("0-0"),
            step("0-0", RESTART),
        ),
        (
            "a lone member would lose its data",
            without_volume(),
            Waits(&[
                "RestartDropsOnlyCopy, 0s: restarting a-0-0 would drop the only copy of its data. Add a \
                     replica first or, to let it start empty, set accept_data_loss = true for one apply",
            ]),
        ),
        (
            "that loss is accepted",
            without_volume().accepting_data_loss(),
            step("0-0", RESTART),
        ),
    ]);
}

#[test]
fn await_removal() {
    let retiring = || sharded().with_retiring("0-2", "0-0");
    check([
        (
            "its successor has yet to write its files",
            retiring().server("0-1", |it| it.files_are_whole = false),
            Waits(&["StillNeeded: a-0-2 is still needed"]),
        ),
        (
            "a shard that has given its slots away still holds keys",
            sharded()
                .record(|it| it.slots.extend([(3, Default::default())]))
                .with_retiring("3-0", "3-0")
                .record(|it| it.slots.retain(|shard, _| *shard < 3)),
            Waits(&[
                "KeysWithoutSlots, 120s: a-3-0 has no slots and still holds keys. To drop them, set \
                     accept_data_loss = true for one apply",
            ]),
        ),
    ]);
}

#[test]
fn keep_baseline() {
    let reporting = |members: &[&str]| {
        members.iter().fold(with_sentinels(), |cluster, member| {
            cluster.server(member, |it| it.config.extend([("hz".into(), "10".into())]))
        })
    };
    check([
        (
            "what most servers report is kept, and what the spec leaves unset is a default",
            reporting(&["0-1", "0-2"]),
            Saves(|record| {
                let baseline = record.baseline.as_mut().unwrap();
                baseline.config.insert("hz".into(), "10".into());
                baseline.defaults.insert("hz".into(), "10".into());
            }),
        ),
        (
            "the primary alone does not decide",
            reporting(&["0-0"]),
            Done,
        ),
        (
            "the servers run another release",
            standalone().server("0-0", |it| it.full_version = "later".into()),
            Saves(|record| record.baseline.as_mut().unwrap().server = "later".into()),
        ),
    ]);
}

#[test]
fn all_ready() {
    check([
        (
            "a member's probe has yet to pass",
            sharded().pod("1-0", |it| it.ready = false),
            Waits(&["NotReady, 300s: a-1-0 is not ready"]),
        ),
        (
            "a sentinel's probe has yet to pass",
            with_sentinels().pod("sentinel-2", |it| it.ready = false),
            Waits(&["NotReady, 300s: a-sentinel-2 is not ready"]),
        ),
    ]);
}
