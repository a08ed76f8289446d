//! The tables of cluster mode.

use rediskube_model::slots::Slots;

use crate::case::{Case, Health, Member, Role, Shard};
use crate::pod::{Place, Pod};
use crate::{check_all, check_table};

const ME: Place = Place {
    group: 0,
    number: 0,
};
/// The shard's former primary, where that is not member 0.
const GONE: Place = Place {
    group: 0,
    number: 50,
};
const EPOCH: u32 = 5;

fn id(place: Place) -> String {
    format!("{:020}{:020}", place.group + 1, place.number)
}

/// A line of `CLUSTER NODES`.
fn line(place: Place, flags: &str, follows: Option<Place>, epoch: u32, slots: &str) -> String {
    let is_down = flags.contains("fail") || flags.contains("noaddr");
    let link = if is_down { "disconnected" } else { "connected" };
    let (address, follows) = (place.address(), follows.map_or("-".into(), id));
    let line = format!(
        "{} {address}:6379@16379 {flags} {follows} 0 0 {epoch} {link} {slots}",
        id(place)
    );
    format!("{}\n", line.trim_end())
}

fn slots_of(case: &Case, shard: usize) -> String {
    Slots::even_share(shard as u32, case.other_shards.len() as u32 + 1).to_string()
}

/// Shard 0 was led by `former`, which the others show with `flags`.
fn build(case: &Case, pod: &Pod, me: Role, former: Place, flags: &str) {
    let slots = slots_of(case, 0);
    let former_line = line(former, flags, None, EPOCH, &slots);
    for (number, member) in case.members(me) {
        let place = Place::sibling(number);
        let home_role = if number == case.home {
            "primary"
        } else {
            "replica"
        };
        pod.list(place, home_role, !member.unnamed);
        let leading = |epoch| line(place, "myself,master", None, epoch, &slots);
        let table = match member.is {
            Role::Silent => continue,
            Role::Primary => leading(EPOCH + 1),
            Role::StalePrimary => leading(EPOCH - 1),
            Role::Empty => line(place, "myself,master", None, 0, ""),
            _ => line(place, "myself,slave", Some(former), EPOCH, "") + &former_line,
        };
        pod.reply(place, "CLUSTER NODES", &table);
        let info = member.info(&former.address(), "");
        pod.reply(place, "INFO", &info);
        let section = &info[info.find("# Replication").unwrap()..];
        pod.reply(place, "INFO replication", section);
        let promoted = Member::that_is(Role::Primary).info("", "");
        let promotions = ["TAKEOVER"]
            .into_iter()
            .chain(case.voted.then_some("FORCE"));
        for cause in promotions.map(|how| format!("CLUSTER FAILOVER {how}")) {
            pod.reply_after(place, &cause, place, "INFO replication", &promoted);
            pod.reply_after(place, &cause, place, "CLUSTER NODES", &leading(EPOCH + 1));
        }
    }
    for (group, shard) in (1..).zip(&case.other_shards) {
        build_other(pod, group, *shard, &slots_of(case, group), &former_line);
    }
    if case.slots_have_moved {
        let receiver = Place {
            group: 1,
            number: 0,
        };
        let slots = format!("7 {}", slots_of(case, 1));
        let own = line(receiver, "myself,master", None, EPOCH + 1, &slots);
        pod.reply(receiver, "CLUSTER NODES", &own);
    }
    if case.cache {
        let shards = 0..=case.other_shards.len();
        let lines = shards.map(|shard| format!("{shard} {}\n", slots_of(case, shard)));
        pod.script_file("may-serve-empty", &lines.collect::<String>());
    }
    pod.give_files(case);
}

fn build_other(pod: &Pod, group: usize, shard: Shard, slots: &str, former_line: &str) {
    let [primary, replica] = [0, 1].map(|number| Place { group, number });
    pod.list(primary, "primary", true);
    pod.list(replica, "replica", true);
    let serve = |place, role, table: String| {
        pod.reply(place, "CLUSTER NODES", &table);
        pod.reply(place, "INFO", &Member::that_is(role).info("", ""));
    };
    match shard {
        Shard::Led => {
            let own = line(primary, "myself,master", None, 2, slots);
            serve(primary, Role::Primary, own + former_line);
        }
        Shard::Orphaned => {
            let own = line(replica, "myself,slave", Some(primary), 2, "");
            let lost = line(primary, "master,fail", None, 2, slots);
            serve(replica, Role::Replica, own + &lost + former_line);
        }
        Shard::Empty => {
            for place in [primary, replica] {
                serve(
                    place,
                    Role::Empty,
                    line(place, "myself,master", None, 0, ""),
                );
            }
        }
        Shard::Silent => {}
    }
}

fn decisions(pod: &Pod) -> Vec<String> {
    let is_bumped = pod.read("commands").contains("CLUSTER BUMPEPOCH");
    pod.decisions(|number, words| match words {
        ["CLUSTER", "FAILOVER", how] => Some(format!("{} {number}", how.to_lowercase())),
        ["CLUSTER", "REPLICATE", id] => Some(format!("follow {}", id[20..].parse::<u32>().ok()?)),
        ["CLUSTER", "ADDSLOTS", slots @ ..] => {
            let slots: Slots = slots.join(",").parse().unwrap();
            let flaw = if is_bumped { "" } else { " in no new epoch" };
            Some(format!("claim {slots}{flaw}"))
        }
        _ => None,
    })
}

#[test]
fn a_primary_that_starts() {
    check_table("cluster-start.yaml", |case, pod| {
        build(case, pod, Role::Silent, ME, "master,fail");
        let replicas = (1..=case.siblings.len())
            .map(|number| line(Place::sibling(number), "slave", Some(ME), EPOCH, ""));
        let own = line(ME, "myself,master", None, EPOCH, &slots_of(case, 0));
        pod.write("data/nodes.conf", &(own + &replicas.collect::<String>()));
        let starts = pod.run(ME, "cluster.sh", "before_start");
        let mut decisions = decisions(pod);
        decisions.extend((pod.seconds_passed() >= 20).then(|| "wait".into()));
        decisions.push(match (starts, pod.path("data/nodes.conf").exists()) {
            (false, _) => "refuse".into(),
            (true, true) => "start".into(),
            (true, false) => "join".into(),
        });
        decisions
    });
}

#[test]
fn a_primary_with_no_slots() {
    check_table("cluster-join.yaml", |case, pod| {
        let flags = match case.old_primary {
            Health::Failing => "master,fail",
            Health::Healthy => "master",
        };
        build(case, pod, Role::Empty, GONE, flags);
        let state = format!("cluster_state:fail\r\ncluster_current_epoch:{EPOCH}\r\n");
        pod.reply(ME, "CLUSTER INFO", &state);
        if case.applying {
            pod.reply(ME, "CLIENT LIST", "id=3 name=rediskube-apply age=1");
        }
        let primary = case.siblings.iter().position(|it| it.is == Role::Primary);
        if let Some(primary) = primary {
            let_primaries_be_met(case, pod, Place::sibling(primary + 1));
        }
        pod.run(ME, "cluster.sh", "before_start && tick");
        let mut decisions = decisions(pod);
        if let Some((before, _)) = pod.read("commands").split_once("CLUSTER REPLICATE") {
            let was_met =
                |number| before.contains(&format!("MEET {} ", Place::sibling(number).address()));
            let others = (1..=case.siblings.len()).filter(|it| Some(it - 1) != primary);
            decisions.extend(
                others
                    .filter(|it| was_met(*it))
                    .map(|it| format!("meet {it} too early")),
            );
        }
        decisions
    });
}

/// Gives the shard's primary a table with every primary, and lets member 0 meet them.
fn let_primaries_be_met(case: &Case, pod: &Pod, ours: Place) {
    let own = |flags| line(ours, flags, None, EPOCH + 1, &slots_of(case, 0));
    pod.learn_by_meeting(ME, ours, &own("master"));
    let mut table = own("myself,master");
    for group in 1..=case.other_shards.len() {
        let place = Place { group, number: 0 };
        let theirs = line(place, "master", None, 2, &slots_of(case, group));
        if case.hears_most_primaries {
            pod.learn_by_meeting(ME, place, &theirs);
        }
        table += &theirs;
    }
    pod.reply(ours, "CLUSTER NODES", &table);
}

/// Its table outlasts a crash, and a replica may still call its address for the former primary.
#[test]
fn a_member_feeds_replicas_from_its_start_only_if_it_has_joined() {
    let starts = [
        (
            "a primary",
            line(ME, "myself,master", None, EPOCH, "0-9"),
            "on",
        ),
        (
            "a replica",
            line(ME, "myself,slave", Some(GONE), EPOCH, ""),
            "on",
        ),
        (
            "the primary of a new shard",
            line(ME, "myself,master", None, 0, "") + &line(GONE, "slave", Some(ME), 0, ""),
            "on",
        ),
        ("a new member", String::new(), "off"),
        (
            "one that has crashed",
            line(ME, "myself,master", None, 0, ""),
            "off",
        ),
    ];
    check_all(
        &starts,
        |(name, _, feeds)| (name, format!("{feeds}\n")),
        |(_, table, _), pod| {
            pod.give_files(&Case::default());
            pod.write("data/nodes.conf", table);
            pod.run(ME, "cluster.sh", "before_start && echo $feeds_replicas");
            pod.read("output")
        },
    );
}

#[test]
fn a_replica_whose_primarys_address_is_anothers() {
    check_table("cluster-replica.yaml", |case, pod| {
        build(case, pod, Role::Replica, GONE, "master,noaddr");
        pod.run(ME, "cluster.sh", "before_start && tick");
        decisions(pod)
    });
}

#[test]
fn a_member_that_has_lost_its_name_meets_nobody() {
    crate::check_all(
        &[("it has a name", true), ("it has none", false)],
        |case| *case,
        |(_, is_named), pod| {
            let (me, other) = (Place::sibling(0), Place::sibling(1));
            pod.list(me, "primary", *is_named);
            pod.list(other, "replica", true);
            pod.reply(me, "INFO", "");
            pod.reply(other, "CLUSTER MYID", &id(other));
            let table = format!(
                "{} 10.9.9.9:6379@16379 master - 0 0 2 disconnected",
                id(other)
            );
            pod.run(
                me,
                "cluster.sh",
                &format!("table='{table}'; meet_moved_members"),
            );
            pod.read("commands").contains("CLUSTER MEET")
        },
    );
}

#[test]
fn a_member_of_a_large_cluster_asks_few_others_at_a_time_and_all_in_turn() {
    const OTHERS: usize = 20;
    crate::check_all(
        &[("one tick", 1, 8), ("three ticks", 3, OTHERS)],
        |(name, _, met)| (*name, *met),
        |(_, ticks, _), pod| {
            pod.list(ME, "primary", true);
            pod.reply(ME, "INFO", "");
            let mut table = line(ME, "myself,master", None, EPOCH, "0-9");
            for number in 1..=OTHERS {
                let other = Place::sibling(number);
                pod.list(other, "replica", true);
                pod.reply(other, "CLUSTER MYID", &id(other));
                table += &line(other, "slave,fail", Some(ME), EPOCH, "");
            }
            let calls = "; meet_moved_members; meet ''".repeat(*ticks);
            pod.run(ME, "cluster.sh", &format!("table='{table}'{calls}"));
            let commands = pod.read("commands");
            let meetings = commands.lines().filter(|it| it.contains("CLUSTER MEET"));
            std::collections::BTreeSet::from_iter(meetings).len()
        },
    );
}

#[test]
fn a_new_member_seldom_asks_its_shard_while_an_apply_runs() {
    crate::check_all(
        &[("by itself", "", 9), ("in an apply", "rediskube-apply", 2)],
        |(name, _, looks)| (*name, *looks),
        |(_, client, _), pod| {
            for (place, role) in [(ME, "primary"), (Place::sibling(1), "replica")] {
                pod.list(place, role, true);
                pod.reply(
                    place,
                    "CLUSTER NODES",
                    &line(place, "myself,master", None, 0, ""),
                );
                pod.reply(place, "INFO", "# Server\r\nloading:0\r\nrole:master\r\n");
            }
            pod.reply(ME, "CLIENT LIST", &format!("id=3 name={client} age=1"));
            pod.run(ME, "cluster.sh", &"tick;".repeat(9));
            pod.read("commands").matches("ACL WHOAMI").count()
        },
    );
}
