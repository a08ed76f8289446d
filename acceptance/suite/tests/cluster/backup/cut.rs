//! A backup holds one moment of all shards.

use std::sync::atomic::{AtomicBool, Ordering};

use rediskube_acceptance::{Cli, scenario};

use super::*;
use crate::zone_safe;

/// One in each of three shards, in their order.
const KEYS: [&str; 3] = ["count:{b}", "count:{c}", "count:{a}"];

/// Found with no RDB reader, since a string this short is stored as it is.
fn count_in(rdb: &[u8]) -> u64 {
    let at = rdb.windows(5).rposition(|it| it == b"\x0c#000").unwrap() + 2;
    str::from_utf8(&rdb[at..at + 11]).unwrap().parse().unwrap()
}

/// A client writes each number to the three shards in turn. So at any moment no shard is ahead of
/// the one before it, and the last is at most one behind the first.
fn holds_a_cut_each_time(cache: &Cache, storage: &Storage, backups: usize) {
    let mut shards = ["0-0", "1-0", "2-0"].map(|it| connect(cache, it));
    let mut write = |number: u64| {
        for (key, shard) in KEYS.iter().zip(&mut shards) {
            redis::cmd("SET")
                .arg(key)
                .arg(format!("#{number:011}"))
                .exec(shard)
                .unwrap();
        }
    };
    write(0);
    let is_done = AtomicBool::new(false);
    let cuts = std::thread::scope(|scope| {
        scope.spawn(|| {
            (1..)
                .take_while(|_| !is_done.load(Ordering::Relaxed))
                .for_each(write)
        });
        let taking = scope.spawn(|| {
            let places = [storage.s3(), storage.file()];
            let cut = |index: usize| {
                let taken = storage.back_up(cache, &places[index % 2]);
                assert_eq!(taken["keys"], 3);
                [0, 1, 2].map(|shard| count_in(&storage.rdb(&url_of(&taken), shard)))
            };
            Vec::from_iter((0..backups).map(cut))
        });
        let cuts = taking.join();
        is_done.store(true, Ordering::Relaxed);
        cuts.unwrap()
    });
    let torn = Vec::from_iter(
        cuts.iter()
            .filter(|[a, b, c]| !(a >= b && b >= c && c + 1 >= *a)),
    );
    assert!(
        torn.is_empty(),
        "{} of {backups} are torn: {torn:?}",
        torn.len()
    );
    assert!(
        cuts.is_sorted_by(|before, after| before[0] < after[0]),
        "{cuts:?}"
    );
}

fn copies_the_replicas_and_leaves_their_volumes_alone(cache: &Cache, storage: &Storage) {
    let syncs = |member| {
        cache
            .info(member, "sync_full")
            .unwrap()
            .parse::<u64>()
            .unwrap()
    };
    let settings = [
        ("repl-diskless-sync", "no"),
        ("repl-diskless-sync-delay", "5"),
    ];
    for (key, value) in settings {
        cache.run("1-1", &["CONFIG", "SET", key, value]);
    }
    let snapshot = cache
        .bed
        .claim_folder(&cache.claim_name("1-1"))
        .join("dump.rdb");
    let written = || snapshot.metadata().and_then(|it| it.modified()).ok();
    let before = (syncs("1-0"), syncs("1-1") + 1, written());
    storage.back_up(cache, &storage.s3());
    assert_eq!((syncs("1-0"), syncs("1-1"), written()), before);
    for (key, value) in settings {
        assert_eq!(
            cache.run("1-1", &["CONFIG", "GET", key]),
            format!("{key}\n{value}")
        );
    }
}

fn refuses_while_a_slot_is_open(cache: &Cache, storage: &Storage) {
    let receiver = cache.run("1-0", &["CLUSTER", "MYID"]);
    cache.run("0-0", &["CLUSTER", "SETSLOT", "7", "MIGRATING", &receiver]);
    let refused = storage.run(&format!(
        "backup default/sessions --to {}/open",
        storage.s3()
    ));
    refused.fails().says("slots are moving");
    cache.run("0-0", &["CLUSTER", "SETSLOT", "7", "STABLE"]);
    assert!(
        storage
            .minio
            .objects()
            .iter()
            .all(|it| !it.contains("/open/"))
    );
}

/// The backup is held up by a replica that is rewriting its files.
fn a_change_waits_for_it(cache: &Cache, storage: &Storage) {
    cache.run("2-1", &["CONFIG", "SET", "rdb-key-save-delay", "600000000"]);
    cache.run("2-1", &["BGREWRITEAOF"]);
    let mut backup = storage.spawn(&format!("backup default/sessions --to {}", storage.file()));
    backup.wait_for_output("is writing its own files");
    let mut failover = storage.spawn("failover default/sessions --to sessions-2-0");
    failover.wait_for_output("waiting: a backup by");
    cache.run("2-1", &["CONFIG", "SET", "rdb-key-save-delay", "0"]);
    for value in ["no", "yes"] {
        cache.run("2-1", &["CONFIG", "SET", "appendonly", value]);
    }
    backup.wait().succeeds();
    failover.wait().succeeds();
}

fn copies_a_primary_whose_replica_is_silent(cache: &Cache, storage: &Storage) {
    cache.bed.freeze("sessions-0-1-0", "redis");
    assert_eq!(storage.back_up(cache, &storage.s3())["keys"], 3);
}

#[test]
fn a_hundred_backups_each_hold_one_moment() {
    scenario("three-zones").run(|bed| {
        let (cache, storage) = (zone_safe(bed, Cli::Terraform), Storage::start(bed));
        cache.converge();
        holds_a_cut_each_time(&cache, &storage, 100);
        copies_the_replicas_and_leaves_their_volumes_alone(&cache, &storage);
        refuses_while_a_slot_is_open(&cache, &storage);
        a_change_waits_for_it(&cache, &storage);
        copies_a_primary_whose_replica_is_silent(&cache, &storage);
    });
}

#[test]
#[ignore = "in the long set: cargo xtask test --ignored"]
fn a_hundred_backups_to_each_storage_each_hold_one_moment() {
    scenario("three-zones").run(|bed| {
        let mut cache = zone_safe(bed, Cli::Tofu);
        cache.set("version", r#""6.2.6""#).converge();
        holds_a_cut_each_time(&cache, &Storage::start(bed), 200);
    });
}
