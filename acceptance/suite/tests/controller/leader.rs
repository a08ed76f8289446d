//! A leader that freezes, stops or dies in the middle of a change, and the standby that finishes it.

use std::time::{Duration, Instant};

use rediskube_acceptance::{
    Cache, Controller, Manifest, Signal, Testbed, scenario, wait_for, wait_until,
};
use serde_json::json;

const FILLED: u32 = 40_000;

#[test]
fn a_standby_finishes_the_reshard_of_a_leader_that_freezes_stops_or_dies() {
    scenario("one-node").run(|bed| {
        let first = bed.controller(&[]);
        // This version moves slots in batches of keys, so a slot can be left on both sides.
        let arguments = json!({"version": "7.2.11", "shards": 2, "replicasPerShard": 0});
        let mut cluster = bed.redis_cluster("sessions", &arguments);
        cluster.apply().settles();
        let servers = cluster.servers();
        fill(&servers);
        let writer = servers.writer();

        cluster.argument("shards", 3);
        a_leader_that_thaws_changes_nothing(first, &cluster, &servers);
        let leader = a_leader_that_stops_hands_over(&cluster, &servers);
        cluster.argument("shards", 2);
        a_leader_that_dies_is_replaced(leader, &cluster, &servers);

        writer.stop().is_all_there();
        let count = "local right = 0 for _, key in ipairs(redis.call('KEYS', 'old:*')) do \
            if redis.call('GET', key) == key then right = right + 1 end end return right";
        let right = ["0-0", "1-0"].map(|it| eval(&servers, it, count).parse::<u32>().unwrap());
        assert_eq!(right.iter().sum::<u32>(), FILLED);
    });
}

fn eval(servers: &Cache, member: &str, script: &str) -> String {
    let script = format!("#!lua flags=allow-cross-slot-keys\n{script}");
    servers.run(member, &["EVAL", &script, "0"])
}

/// Each member refuses the keys of the other.
fn fill(servers: &Cache) {
    let script = format!("for n = 1, {FILLED} do redis.pcall('SET', 'old:' .. n, 'old:' .. n) end");
    for member in ["0-0", "1-0"] {
        eval(servers, member, &script);
    }
}

fn start(bed: &Testbed, until: &str) -> Controller {
    let mut controller = Controller::start(&mut bed.controller_command());
    controller.process().wait_for_output(until);
    controller
}

fn changer(bed: &Testbed) -> Option<String> {
    bed.lease_holder("default", "sessions-record")
}

/// The slots that a member has, and those that it is moving.
fn own_slots(member: &mut redis::Connection) -> String {
    let nodes: String = redis::cmd("CLUSTER").arg("NODES").query(member).unwrap();
    let own = nodes.lines().find(|it| it.contains("myself")).unwrap();
    own.split_once("connected").unwrap().1.to_owned()
}

fn freeze_in_a_slot_move(leader: &mut Controller, servers: &Cache) {
    let (mut member, begun) = (servers.member("0-0").connect().unwrap(), Instant::now());
    let mut is_moving = || own_slots(&mut member).contains('[');
    // `wait_until` looks too seldom for this.
    while begun.elapsed() < Duration::from_mins(3) {
        if is_moving() {
            leader.process().signal(Signal::SIGSTOP);
            if is_moving() {
                return;
            }
            leader.process().signal(Signal::SIGCONT);
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    panic!("no slot was seen to move");
}

/// It freezes while it waits for the new member, which is ready for its slots by the time it thaws.
fn a_leader_that_thaws_changes_nothing(
    mut leader: Controller,
    cluster: &Manifest,
    servers: &Cache,
) {
    let bed = cluster.bed;
    let mut standby = start(bed, "standing by");
    cluster.apply();
    bed.wait_for_pod(&servers.pod_name("2-0"), "to exist", |_| true);
    leader.process().signal(Signal::SIGSTOP);
    standby.process().wait_for_output("leading as");
    // With it gone, any change is the frozen one's.
    standby.stop().succeeds();

    let mut member = servers.member("0-0").connect().unwrap();
    let mut state = || (own_slots(&mut member), bed.leader());
    let before = state();
    leader.process().signal(Signal::SIGCONT);
    let ended = leader.ends();
    ended.fails().says("no longer the leader");
    assert_eq!(state(), before);
    // The last case waits for such a Lease to expire.
    bed.kubectl(&["delete", "lease", "sessions-record"])
        .succeeds();
}

fn a_leader_that_stops_hands_over(cluster: &Manifest, servers: &Cache) -> Controller {
    let bed = cluster.bed;
    let mut leader = start(bed, "leading as");
    let standby = Controller::start(&mut bed.controller_command());
    freeze_in_a_slot_move(&mut leader, servers);
    let (led, changed) = (bed.leader().unwrap(), changer(bed).unwrap());
    leader.process().signal(Signal::SIGTERM);
    leader.process().signal(Signal::SIGCONT);
    (leader.ends().succeeds())
        .never_says("UpdatedExternalResource")
        .never_says("had not ended");
    // Nobody has to wait for either Lease to expire.
    assert_ne!(bed.leader(), Some(led));
    assert_ne!(changer(bed), Some(changed));
    assert_eq!(cluster.settles()["shards"], 3);
    assert!(standby.log().contains("UpdatedExternalResource"));
    standby
}

fn a_leader_that_dies_is_replaced(mut leader: Controller, cluster: &Manifest, servers: &Cache) {
    let bed = cluster.bed;
    let mut standby = start(bed, "standing by");
    let dead = wait_for("a leader", || bed.leader());
    cluster.apply();
    freeze_in_a_slot_move(&mut leader, servers);
    leader.process().signal(Signal::SIGKILL);
    wait_until("another leader", || bed.leader().as_ref() != Some(&dead));
    assert_eq!(cluster.settles()["shards"], 2);
    standby.process().wait_for_output("UpdatedExternalResource");
    servers.endpoint().check_cluster().succeeds();
}
