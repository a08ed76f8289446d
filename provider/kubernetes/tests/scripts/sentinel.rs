//! The tables of Sentinel and standalone mode.

use crate::case::{Case, Idle, Member, Role, Sentinel};
use crate::check_table;
use crate::pod::{Place, Pod, SENTINELS, START};

const ME: Place = Place {
    group: 0,
    number: 0,
};
const PEERS_EPOCH: u64 = 7;
const WHO_LEADS: &str = "SENTINEL GET-MASTER-ADDR-BY-NAME";

fn sentinel(number: usize) -> Place {
    Place {
        group: SENTINELS,
        number,
    }
}

fn naming(number: usize) -> String {
    format!("{}\n6379", Place::sibling(number).host())
}

fn last_role(member: &Member) -> String {
    match (member.led_at, member.followed_at) {
        (Some(time), _) => format!("{time}+-"),
        (_, Some(time)) => format!("{time}+{}", Place::sibling(member.followed).host()),
        _ => "0+-".into(),
    }
}

fn build(case: &Case, pod: &Pod, members: &[(usize, Member)]) {
    let (mut online, mut replicas) = (String::new(), String::new());
    for (number, member) in members.iter().filter(|(number, _)| *number != 0) {
        let (host, Member { offset, lag, .. }) = (Place::sibling(*number).host(), member);
        online +=
            &format!("slave{number}:ip={host},port=6379,state=online,offset={offset},lag={lag}\n");
        let is_heard = member.heard.unwrap_or(member.is != Role::Silent);
        let silence = if is_heard { 400 } else { 8000 };
        replicas += &format!(
            "name\n{host}:6379\nip\n{host}\nrunid\nrun{number}\nlast-ok-ping-reply\n{silence}\n"
        );
    }
    online += "master_repl_offset:100\n";
    for (number, member) in members {
        let place = Place::sibling(*number);
        let home_role = if *number == case.home {
            "primary"
        } else {
            "replica"
        };
        pod.list(place, home_role, true);
        if member.is != Role::Silent {
            let more = if place == ME { online.as_str() } else { "" };
            pod.reply(place, "INFO", &member.info(&ME.host(), more));
            pod.reply(
                place,
                "INFO server",
                &format!("# Server\r\nrun_id:run{number}\r"),
            );
            let pidfile = format!("pidfile\n/run/role+{}", last_role(member));
            pod.reply(place, "CONFIG GET", &pidfile);
        }
    }
    let answering = || {
        let all = case.sentinels.iter().enumerate();
        all.filter(|(_, it)| !matches!(it, Sentinel::Does(Idle::Silent)))
    };
    for (number, state) in answering() {
        let (named, known) = match state {
            Sentinel::Names(member) => (naming(*member), replicas.as_str()),
            Sentinel::Does(_) => (String::new(), "ERR No such master with that name"),
        };
        let about = match state {
            Sentinel::Names(member) => {
                let host = Place::sibling(*member).host();
                format!("name\na.default\nip\n{host}\nconfig-epoch\n{PEERS_EPOCH}")
            }
            Sentinel::Does(_) => known.to_owned(),
        };
        pod.reply(sentinel(number), "SENTINEL MASTER", &about);
        pod.reply(sentinel(number), WHO_LEADS, &named);
        pod.reply(sentinel(number), "SENTINEL REPLICAS", known);
        for (other, _) in answering() {
            let cause = "SENTINEL FAILOVER a.default";
            pod.reply_after(
                sentinel(number),
                cause,
                sentinel(other),
                WHO_LEADS,
                &naming(1),
            );
        }
    }
    for number in 0..case.sentinels.len() {
        pod.list(sentinel(number), "sentinel", true);
    }
    pod.give_files(case);
}

fn decisions(pod: &Pod) -> Vec<String> {
    pod.decisions(|number, words| match words {
        ["SENTINEL", "FAILOVER", _] => Some(format!("failover {number}")),
        ["REPLICAOF", "NO", "ONE"] => Some(format!("promote {number}")),
        ["REPLICAOF", host, _] => Some(format!("follow {}", Place::number_in(host))),
        _ => None,
    })
}

#[test]
fn a_member_with_no_role() {
    check_table("sentinel-parked.yaml", |case, pod| {
        let members = case.members(Role::Parked);
        build(case, pod, &members);
        pod.write("data/.last-role", &last_role(&members[0].1));
        // No rule counts more than five ticks before it acts.
        let earlier = "tick; ".repeat(case.waited.clamp(1, 5) as usize - 1);
        let commands = format!("before_start; {earlier} advance {}; tick", case.waited);
        pod.run(ME, "replicated.sh", &commands);
        decisions(pod)
    });
}

#[test]
fn a_primary_that_stops() {
    check_table("sentinel-stop.yaml", |case, pod| {
        build(case, pod, &case.members(Role::Primary));
        pod.run(ME, "replicated.sh", "hand_over");
        decisions(pod)
    });
}

#[test]
fn a_sentinel_that_starts() {
    check_table("sentinel-watch.yaml", |case, pod| {
        build(case, pod, &case.members(Role::Silent)[1..]);
        let me = sentinel(case.sentinels.len());
        pod.list(me, "sentinel", true);
        pod.script_file("sentinel-settings", "quorum 2\n");
        pod.run(me, "sentinel.sh", "before_start");
        let config = pod.read("rediskube/run/redis.conf");
        let decision = |line: &str| match Vec::from_iter(line.split(' '))[..] {
            ["sentinel", "monitor", _, host, ..] => {
                Some(format!("watch {}", Place::number_in(host)))
            }
            ["sentinel", "config-epoch", _, epoch] => match epoch.parse().unwrap() {
                0 => None,
                PEERS_EPOCH => Some("inherit".into()),
                START => Some("overrule".into()),
                other => Some(format!("epoch {other}")),
            },
            _ => None,
        };
        config.lines().filter_map(decision).collect()
    });
}

#[test]
fn a_sentinel_keeps_a_silent_names_address_until_another_member_has_it() {
    let hosts = [0, 1].map(|number| Place::sibling(number).host());
    let file = |lines: &[(&str, usize)]| -> String {
        let lines = lines
            .iter()
            .map(|(address, at)| format!("{address} {}\n", hosts[*at]));
        format!("127.0.0.1 localhost\n{}", lines.collect::<String>())
    };
    let cases = [
        ("10.0.0.9", file(&[("10.0.0.9", 1), ("10.0.0.100", 0)])),
        ("10.0.0.100", file(&[("10.0.0.100", 1)])),
    ];
    crate::check_all(
        &cases,
        |(answer, wanted)| (answer, wanted.trim_end().to_owned()),
        |(answer, _), pod| {
            for number in [0, 1] {
                pod.list(Place::sibling(number), "replica", false);
            }
            pod.write("data/hosts", &file(&[("10.0.0.100", 0), ("10.0.0.101", 1)]));
            pod.write(
                &format!("names/{}.", hosts[1]),
                &format!("{answer} STREAM\n"),
            );
            pod.run(sentinel(0), "sentinel.sh", "look_up_members");
            pod.read("data/hosts").trim_end().to_owned()
        },
    );
}

#[test]
fn a_sentinel_that_is_cut_off_drops_reports_that_it_would_act_on() {
    struct View {
        name: &'static str,
        quorum: &'static str,
        primary_flags: &'static str,
        replica_flags: &'static str,
        role: &'static str,
        follows: String,
        restarts: bool,
    }
    const OWN_FILE: &str = "sentinel known-replica a.default a-0-1-0.members.test 6379\n";
    let [primary, replica, other] = [0, 1, 2].map(|number| Place::sibling(number).host());
    let base = |name, restarts| View {
        name,
        quorum: "NOQUORUM 1 usable Sentinels.",
        primary_flags: "master",
        replica_flags: "s_down,slave",
        role: "master",
        follows: "?".into(),
        restarts,
    };
    let following = |name, follows: &str, restarts| View {
        role: "slave",
        follows: follows.into(),
        ..base(name, restarts)
    };
    let views = [
        base("the replica was last seen as a primary", true),
        following("it followed another member", &other, true),
        following("it followed the primary", &primary, false),
        following("it has not been seen since the restart", "?", false),
        View {
            primary_flags: "s_down,master",
            ..following("the primary is down too", &primary, false)
        },
        View {
            primary_flags: "s_down,master",
            replica_flags: "slave",
            ..base("the replica still answers", false)
        },
        View {
            quorum: "OK 2 usable Sentinels.",
            ..base("most sentinels are within reach", false)
        },
        View {
            primary_flags: "master,failover_in_progress",
            ..base("a failover is under way", false)
        },
    ];
    crate::check_all(
        &views,
        |view| (view.name, view.restarts.then(|| OWN_FILE.to_owned())),
        |view, pod| {
            let me = sentinel(0);
            let about = |host: &str, flags: &str, role: &str| {
                format!("ip\n{host}\nflags\n{flags}\nrole-reported\n{role}\n")
            };
            let watched = about(&primary, view.primary_flags, "master");
            let known = about(&replica, view.replica_flags, view.role);
            let known = format!("{known}master-host\n{}", view.follows);
            pod.reply(me, "SENTINEL MASTER", &watched);
            pod.reply(me, "SENTINEL REPLICAS", &known);
            pod.reply(me, "SENTINEL CKQUORUM", view.quorum);
            pod.write("rediskube/run/redis.conf", OWN_FILE);
            pod.write("rediskube/run/started", "server");
            let commands = r#"kill() { cp "$CONFIG.next" "$ROOT/restarted"; }
                read -r password <"$SECRETS/admin-password"; tick"#;
            pod.run(me, "sentinel.sh", commands);
            pod.path("restarted")
                .exists()
                .then(|| pod.read("restarted"))
        },
    );
}
