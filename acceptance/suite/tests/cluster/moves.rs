//! Slots move with data as users have it, and with a fault at the worst moment.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use redis::Commands;
use rediskube_acceptance::{Cache, Cli, Testbed, eventually, scenario, wait_until};
use serde_json::json;

use crate::{slots_of, zone_safe};

const LIBRARY: &str =
    "#!lua name=greetings\nredis.register_function('greet', function() return 'hello' end)";
const LISTS: usize = 20;

fn slot_of(cache: &Cache, key: &str) -> u16 {
    cache
        .run("0-0", &["CLUSTER", "KEYSLOT", key])
        .parse()
        .unwrap()
}

/// A hash tag whose slot is in the range.
fn tag_in(cache: &Cache, slots: std::ops::RangeInclusive<u16>) -> String {
    let search = "for n = 0, 1e6 do local slot = redis.call('CLUSTER', 'KEYSLOT', n) \
        if slot >= ARGV[1] + 0 and slot <= ARGV[2] + 0 then return n end end";
    let (first, last) = (slots.start().to_string(), slots.end().to_string());
    format!(
        "{{{}}}",
        cache.run("0-0", &["EVAL", search, "0", &first, &last])
    )
}

/// `count` keys in one slot. The value is random, so that no dump is smaller than its key.
fn fill_tag(cache: &Cache, member: &str, tag: &str, count: usize, bytes: usize) {
    let script = "local parts = {} for n = 1, ARGV[2] / 40 do parts[n] = redis.sha1hex(n) end \
        local value = table.concat(parts) for n = 1, ARGV[1] + 0 do redis.call('SET', KEYS[1] .. n, value) end";
    cache.run(
        member,
        &[
            "EVAL",
            script,
            "1",
            tag,
            &count.to_string(),
            &bytes.to_string(),
        ],
    );
}

fn keys_in(cache: &Cache, members: &[&str]) -> usize {
    members
        .iter()
        .map(|member| cache.run(member, &["DBSIZE"]).parse::<usize>().unwrap())
        .sum()
}

/// Leaves a slot as an apply does that is killed in the middle of a batch.
fn open(cache: &Cache, (from, to): (&str, &str), database: &str, keys: &[String]) {
    let slot = slot_of(cache, &keys[0]).to_string();
    let id = |member| cache.run(member, &["CLUSTER", "MYID"]);
    cache.run(to, &["CLUSTER", "SETSLOT", &slot, "IMPORTING", &id(from)]);
    cache.run(from, &["CLUSTER", "SETSLOT", &slot, "MIGRATING", &id(to)]);
    let (address, password) = (
        cache.bed.pod_address(&cache.pod_name(to)).to_string(),
        cache.password(),
    );
    let mut words = vec![
        "-n", database, "MIGRATE", &address, "6379", "", database, "5000", "AUTH", &password,
        "KEYS",
    ];
    words.extend(keys.iter().map(String::as_str));
    cache.run(from, &words);
    cache.settle();
}

/// Lists with one old item each, in one slot.
fn old_lists(cache: &Cache, tag: &str) -> Vec<String> {
    let mut client = cache.endpoint().connect_cluster().unwrap();
    let names: Vec<String> = (0..LISTS)
        .map(|number| format!("list:{tag}:{number}"))
        .collect();
    for name in &names {
        let _: usize = client.rpush(name, "old").unwrap();
    }
    names
}

fn items(cache: &Cache, name: &str) -> Vec<String> {
    eventually("a list", || {
        cache.endpoint().connect_cluster()?.lrange(name, 0, -1)
    })
}

/// Appends to the lists while `work` runs, and then checks that each has all that it was given.
fn while_appending(cache: &Cache, names: &[String], work: impl FnOnce()) {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let (is_over, endpoint) = (AtomicBool::new(false), cache.endpoint());
    let acknowledged = std::thread::scope(|scope| {
        let client = scope.spawn(|| {
            let (mut acknowledged, mut connection) = (Vec::new(), endpoint.connect_cluster());
            for (item, name) in (0..)
                .zip(names.iter().cycle())
                .take_while(|_| !is_over.load(Ordering::Relaxed))
            {
                match connection
                    .as_mut()
                    .map(|connection| connection.rpush::<_, u64, u64>(name, item))
                {
                    Ok(Ok(_)) => acknowledged.push((name, item.to_string())),
                    _ => connection = endpoint.connect_cluster(),
                }
                std::thread::sleep(std::time::Duration::from_millis(5));
            }
            acknowledged
        });
        let stop = Stop(&is_over);
        work();
        drop(stop);
        client.join().unwrap()
    });
    assert!(acknowledged.len() > names.len());
    for name in names {
        let found = items(cache, name);
        assert_eq!(
            found.first().map(String::as_str),
            Some("old"),
            "{name} has lost its old item"
        );
        let mut given = acknowledged.iter().filter(|(list, _)| *list == name);
        assert_eq!(given.find(|(_, item)| !found.contains(item)), None);
    }
}

fn leader_of(cache: &Cache, shard: u32) -> String {
    let mut members = (0..2).map(|index| format!("{shard}-{index}")).cycle();
    rediskube_acceptance::wait_for("a primary", || {
        members.next().filter(|member| cache.leads(member))
    })
}

#[test]
fn a_stop_in_the_middle_of_a_batch_loses_nothing_and_a_crash_keeps_both_copies() {
    scenario("three-zones").run(|bed| {
        let mut cache = zone_safe(bed, Cli::Terraform);
        cache.set("version", r#""7.2.11""#).converge();
        let lists = old_lists(&cache, &tag_in(&cache, 0..=100));
        open(&cache, ("0-0", "1-0"), "0", &lists[..LISTS / 2]);
        while_appending(&cache, &lists, || {
            bed.delete_pod(&cache.pod_name("0-0"));
            assert_eq!(
                items(&cache, &lists[0])[0],
                "old",
                "a key that has moved is served with no apply"
            );
            bed.delete_pod(&cache.pod_name("1-0"));
            bed.wait_ready(&cache.pod_name("1-0"));
            cache.apply().succeeds().never_says("two copies");
        });

        let lists = old_lists(&cache, &tag_in(&cache, 16000..=16383));
        open(&cache, ("2-0", "1-0"), "0", &lists[..3]);
        bed.kill_container(&cache.pod_name("2-0"), "redis");
        wait_until("the replica to lead", || cache.leads("2-1"));
        eventually("a write", || {
            cache
                .member("2-1")
                .connect()?
                .rpush::<_, _, u64>(&lists[0], "new")
        });
        cache.run("2-1", &["RPUSH", &lists[1], "old"]);
        bed.wait_ready(&cache.pod_name("2-0"));
        let apply = cache.apply();
        apply
            .succeeds()
            .says("1 keys of default/sessions have two copies")
            .says(&lists[0])
            .says("1 keys of default/sessions were on both sides of a move, with equal values");
        let kept = cache.run(&leader_of(&cache, 1), &["KEYS", "rediskube:conflict:*"]);
        apply.says(&kept);
        assert_eq!(items(&cache, &kept), ["old"]);
        assert_eq!(items(&cache, &lists[0]), ["new"]);
        assert!(lists[1..].iter().all(|name| items(&cache, name) == ["old"]));
        cache.plan().is_empty_plan();
    });
}

#[test]
fn a_big_key_moves_with_no_failover_and_functions_reach_a_new_shard() {
    scenario("three-zones").run(|bed| {
        let mut cache = zone_safe(bed, Cli::Terraform);
        cache.set("survive", r#""node""#);
        // The key takes longer than this timeout, and its dump is larger than this limit.
        let config = json!({"cluster-node-timeout": "2500", "proto-max-bulk-len": "8mb"});
        cache.set("version", r#""7.2.11""#).set("resources", r#"{ memory = "1Gi" }"#).converge();
        for member in ["0-0", "1-0", "2-0"] {
            cache.run(member, &["FUNCTION", "LOAD", LIBRARY]);
        }
        let lists = old_lists(&cache, &tag_in(&cache, 16300..=16383));
        cache.set("shards", 4);
        while_appending(&cache, &lists, || cache.converge());
        assert_eq!(cache.run("3-0", &["FCALL", "greet", "0"]), "hello");

        let big = format!("big:{}", lists[0]);
        let grow = "for n = ARGV[1] * 1e5, ARGV[1] * 1e5 + 99999 do redis.call('HSET', KEYS[1], 'field:' .. n, n) end";
        for part in 0..25 {
            cache.run("3-0", &["EVAL", grow, "1", &big, &part.to_string()]);
        }
        cache.settle();
        let epochs = |cache: &Cache| ["0-1", "1-1", "2-1"].map(|replica| cache.info(replica, "master_replid2"));
        let before = epochs(&cache);
        cache.set("config", &config).set("shards", 3).plan().has_changes().says(&big).says("can stall shards 3 and");
        while_appending(&cache, &lists, || cache.converge());
        assert_eq!(epochs(&cache), before, "a replica was promoted");
        assert_eq!(cache.endpoint().connect_cluster().unwrap().hlen(&big), Ok(2_500_000));
        assert_eq!(cache.run("0-0", &["CONFIG", "GET", "cluster-node-timeout"]), "cluster-node-timeout\n2500");
    });
}

fn small<'a>(bed: &'a Testbed, engine: &str, version: &str, policy: &str) -> Cache<'a> {
    let mut cache = bed.cache(Cli::Terraform, &format!("{engine}{}", &version[..1]));
    cache
        .set("engine", json!(engine))
        .set("version", json!(version))
        .set("replicas_per_shard", 0);
    cache.set(
        "config",
        json!({"maxmemory": "40mb", "maxmemory-policy": policy, "repl-backlog-size": "1mb"}),
    );
    cache
}

#[test]
fn a_shrink_that_would_evict_is_refused_unless_that_is_accepted() {
    scenario("one-node").run(|bed| {
        for (engine, version) in [("redis", "8.8.0"), ("valkey", "9.1.0")] {
            let mut cache = small(bed, engine, version, "allkeys-lru");
            cache.set("shards", 3).apply().succeeds();
            for (member, slots) in [("0-0", 0..=9), ("1-0", 6000..=6009), ("2-0", 16000..=16009)] {
                fill_tag(&cache, member, &tag_in(&cache, slots), 1000, 20_000);
                cache.run(member, &["FUNCTION", "LOAD", LIBRARY]);
            }
            // The average would fit.
            cache
                .set("shards", 2)
                .plan()
                .fails()
                .says("the data needs")
                .says("accept_data_loss");
            cache.set("shards", 4).apply().succeeds();
            assert_eq!(keys_in(&cache, &["0-0", "1-0", "2-0", "3-0"]), 3000);
            assert_eq!(cache.run("3-0", &["FCALL", "greet", "0"]), "hello");
            cache
                .set("shards", 2)
                .set("accept_data_loss", true)
                .apply()
                .succeeds();
            assert_eq!(slots_of(&cache, "0-0"), 8192);
            assert!(keys_in(&cache, &["0-0", "1-0"]) > 2000);
            cache.root.destroy().succeeds();
        }
    });
}

#[test]
fn every_way_out_of_a_full_receiver_works() {
    scenario("one-node").run(|bed| {
        let mut cache = small(bed, "redis", "7.2.11", "allkeys-lru");
        cache.set("shards", 2).apply().succeeds();
        fill_tag(&cache, "1-0", &tag_in(&cache, 16000..=16009), 1400, 20_000);
        let half_moved = |cache: &Cache, slots| {
            let tag = tag_in(cache, slots);
            fill_tag(cache, "0-0", &tag, 700, 20_000);
            open(cache, ("0-0", "1-0"), "0", &[format!("{tag}1")]);
        };
        let config = |maxmemory, policy| json!({"maxmemory": maxmemory, "maxmemory-policy": policy, "repl-backlog-size": "1mb"});

        half_moved(&cache, 0..=9);
        cache.apply().fails().says("the receiving shard is full").says("config.maxmemory");
        cache.set("config", config("52mb", "allkeys-lru")).converge();
        assert_eq!(keys_in(&cache, &["1-0"]), 2100);

        half_moved(&cache, 10..=19);
        cache.apply().fails().says("the receiving shard is full").says("resources.memory");
        cache.set("resources", r#"{ memory = "300Mi" }"#).set("config", config("68mb", "noeviction")).converge();
        assert_eq!(keys_in(&cache, &["1-0"]), 2800);

        // With nothing to evict, the open slots arrive whatever else is applied.
        half_moved(&cache, 20..=29);
        cache.converge();
        assert_eq!(keys_in(&cache, &["1-0"]), 3500);
        assert_eq!(cache.run("1-0", &["CONFIG", "GET", "maxmemory"]), format!("maxmemory\n{}", 68 << 20));
    });
}

#[test]
fn an_open_slot_arrives_with_the_keys_of_every_database() {
    scenario("one-node").run(|bed| {
        let mut cache = small(bed, "valkey", "9.1.0", "noeviction");
        cache
            .set("config", r#"{ cluster-databases = "4" }"#)
            .set("shards", 2)
            .apply()
            .succeeds();
        let tag = tag_in(&cache, 0..=9);
        let key = |name: &str| format!("{tag}{name}");
        for database in ["0", "3"] {
            cache.run(
                "0-0",
                &[
                    "-n",
                    database,
                    "MSET",
                    &key("a"),
                    database,
                    &key("b"),
                    database,
                ],
            );
        }
        open(&cache, ("0-0", "1-0"), "0", &[key("a")]);
        cache.converge();
        for database in ["0", "3"] {
            let values = cache.run("1-0", &["-n", database, "MGET", &key("a"), &key("b")]);
            assert_eq!(values, format!("{database}\n{database}"));
        }
    });
}

#[test]
fn a_sync_that_overflows_its_buffer_gets_a_larger_one() {
    scenario("three-zones").run(|bed| {
        let mut cache = zone_safe(bed, Cli::Terraform);
        let limit = "normal 0 0 0 slave 65536 0 0 pubsub 0 0 0";
        // The delay makes a small copy take seconds.
        let config = json!({"client-output-buffer-limit": limit, "repl-backlog-size": "16384", "rdb-key-save-delay": "2000"});
        cache.set("version", r#""7.2.11""#).set("shards", 1).set("replicas_per_shard", 0).unset("survive");
        cache.set("config", &config).apply().succeeds();
        fill_tag(&cache, "0-0", "{old}", 1500, 40);
        cache.set("replicas_per_shard", 1).set("timeouts", r#"{ update = "60s" }"#);
        let (mut apply, mut client) = (cache.root.spawn_apply(), cache.member("0-0").connect().unwrap());
        while apply.is_running() {
            let _: () = client.set("hot", "x".repeat(2000)).unwrap();
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        apply.wait().succeeds();
        assert!(cache.info("0-0", "sync_full").unwrap().parse::<u32>().unwrap() > 1, "the sync never overflowed");
        assert_eq!(keys_in(&cache, &["0-1"]), 1501);
        assert!(cache.run("0-0", &["CONFIG", "GET", "client-output-buffer-limit"]).ends_with(limit));

        // With no apply to make room, the next full sync never ends.
        let pod = cache.pod_name("0-1");
        bed.kubectl(&["delete", "pod", &pod, "--wait=false"]).succeeds();
        wait_until("status to name the loop", || {
            let mut command = bed.provider_command();
            let mut running = rediskube_acceptance::spawn(command.args(["status", "default/sessions"]));
            while running.is_running() {
                let _: () = client.set("hot", "x".repeat(2000)).unwrap();
                std::thread::sleep(std::time::Duration::from_millis(5));
            }
            let said = running.wait().stdout;
            said.contains("the full sync of sessions-0-1 from sessions-0-0 keeps starting again")
        });
    });
}

/// Two rounds of the soak, since only a running apply can race with a primary's handover.
#[test]
fn a_source_that_is_told_to_stop_during_a_running_move_loses_nothing() {
    let options = "--mode cluster --image redis:7.2.11 --moves --from 12 --rounds 2";
    let mut soak = Command::new(env!("CARGO_BIN_EXE_rediskube-soak"));
    let outcome = rediskube_acceptance::run(soak.args(options.split(' ')));
    outcome.succeeds().says("struck in a move");
    outcome
        .says("Delete(Source) in a move | ok")
        .says("Evict(Source) in a move | ok");
}

#[test]
fn slots_that_change_hands_behind_a_partition_keep_their_keys() {
    scenario("three-zones").run(|bed| {
        let mut cache = zone_safe(bed, Cli::Terraform);
        // Long enough for the apply to finish the move before anyone is missed.
        cache.set("config", json!({"cluster-node-timeout": "20000"}));
        cache.set("version", r#""7.2.11""#).set("shards", 5);
        cache.apply().succeeds();
        // Two primaries of one zone, whose replicas are on two nodes.
        let (zone, source, target) = (1..=3)
            .find_map(|zone| {
                let nodes = bed.nodes_in_zone(&format!("eastus-{zone}"));
                let is_here = |shard: &u16| nodes.contains(&cache.node_of(&format!("{shard}-0")));
                let shards: Vec<u16> = (0..5).filter(is_here).collect();
                let pair = [*shards.first()?, *shards.get(1)?];
                let [one, other] = pair.map(|shard| cache.node_of(&format!("{shard}-1")));
                (one != other).then_some((nodes, pair[0], pair[1]))
            })
            .unwrap();
        let [from, to] = [source, target].map(|shard| format!("{shard}-0"));
        let [rival, heir] = [source, target].map(|shard| format!("{shard}-1"));
        let move_behind = |nodes: &[String], first: u16, meanwhile: &dyn Fn(&dyn Fn() -> bool)| {
            let lists = old_lists(&cache, &tag_in(&cache, first..=first + 100));
            open(&cache, (&from, &to), "0", &lists);
            let had = slots_of(&cache, &to);
            bed.partition(nodes);
            let apply = cache.root.spawn_apply();
            meanwhile(&|| slots_of(&cache, &to) > had);
            bed.heal();
            // It may have given up by now.
            drop(apply.wait());
            cache.apply().succeeds();
            assert!(lists.iter().all(|name| items(&cache, name) == ["old"]));
        };

        let is_held_back = || {
            cache
                .run(&rival, &["CLUSTER", "NODES"])
                .contains("myself,slave,nofailover")
        };
        let with_heir = [&from, &to, &heir].map(|member| cache.node_of(member));
        move_behind(&with_heir, source * 3277 + 100, &|has_taken_it| {
            wait_until("the target to take the slot", has_taken_it);
            assert!(is_held_back(), "the source's replica could win it back");
        });
        wait_until("the replica to stand in elections again", || {
            !is_held_back()
        });

        move_behind(&zone, source * 3277 + 300, &|has_taken_it| {
            wait_until("the elections", || cache.leads(&heir));
            assert!(!has_taken_it(), "the target's epoch could outbid its heir");
        });
    });
}
