//! Plain RDB files as a way in, the command `restore`, and all that is refused.

use rediskube_acceptance::{BareServer, Cli, Signal, scenario, tools};
use serde_json::json;

use super::*;

const RESTORE: &str = "restore default/sessions --from";

/// What an old server with three databases has saved, and what it held.
fn export() -> (Vec<u8>, Data) {
    let server = BareServer::start(tools::REDIS[1], "").unwrap();
    let mut connection = server.connect().unwrap();
    dataset::fill(&mut connection, &[0, 3, 15]);
    redis::cmd("SAVE").exec(&mut connection).unwrap();
    let file = std::fs::read(server.socket().with_file_name("dump.rdb")).unwrap();
    (file, dataset::read(&mut [connection]))
}

/// One empty value of RedisJSON's type, with no checksum.
fn needs_json() -> Vec<u8> {
    let letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    let name = "ReJSON-RL"
        .chars()
        .map(|it| letters.find(it).unwrap() as u64);
    let id = name.fold(0, |id, letter| id << 6 | letter) << 10;
    [
        &b"REDIS0009\x07\x01j\x81"[..],
        &id.to_be_bytes(),
        b"\x00\xff",
        &[0; 8],
    ]
    .concat()
}

fn the_plan_refuses_what_cannot_work(cache: &mut Cache, storage: &Storage, export: &str) {
    let json = format!("{}/json.rdb", storage.file());
    storage.write(&json, &needs_json());
    let refuses = |url: &str, (argument, value): (&str, Value), cause: &str| {
        let mut other = storage.bed.cache(Cli::Tofu, "other");
        other.set("mode", json!("standalone")).set(argument, value);
        other.set("restore", json!({"url": url, "secret_name": SECRET}));
        other.plan().fails().says(cause);
    };
    let usual = || ("version", json!("7.2.11"));
    refuses(
        &format!("{}/none", storage.s3()),
        usual(),
        "there is no backup and no .rdb file at s3://backups/redis/none",
    );
    refuses(
        export,
        ("version", json!("6.2.6")),
        "is too new for Redis 6.2: it has RDB version 11",
    );
    refuses(
        export,
        ("config", json!({"maxmemory": "8mb"})),
        "is too large: it needs about",
    );
    refuses(
        export,
        ("mode", json!("cluster")),
        "has keys in database 15",
    );
    refuses(&json, usual(), "needs the module ReJSON");
    cache.set("restore", json!({"url": export, "secret_name": "later"}));
    cache
        .plan()
        .has_changes()
        .says("so the restore is not checked");
}

fn a_bad_file_is_named_and_changes_no_key(
    cache: &Cache,
    storage: &Storage,
    export: &[u8],
    data: &Data,
) {
    let flipped = |bytes: &[u8]| {
        let mut bytes = bytes.to_vec();
        let late = bytes.len() - 20;
        bytes[late] ^= 1;
        bytes
    };
    let refuses = |url: &str, named: &str| {
        storage.run(&format!("verify {url}")).fails().says(named);
        let refused = storage.run(&format!("{RESTORE} {url} --replace"));
        refused.fails().says("Nothing was changed").says(named);
    };
    for place in [storage.s3(), storage.file()] {
        let folder = format!("{place}/bad");
        storage.write(&format!("{folder}/a.rdb"), export);
        for bytes in [
            &flipped(export),
            &export[..export.len() / 2],
            b"<html>",
            b"",
        ] {
            storage.write(&format!("{folder}/b.rdb"), bytes);
            refuses(&folder, &format!("{folder}/b.rdb "));
        }
        let backup = url_of(&storage.back_up(cache, &folder));
        storage
            .run(&format!("verify {backup}"))
            .succeeds()
            .says("Every file is whole");
        let file = format!("{backup}/shard-0.rdb.zst");
        let whole = storage.read(&file);
        for bytes in [&flipped(&whole), &whole[..whole.len() - 1]] {
            storage.write(&file, bytes);
            refuses(&format!("{folder}/default/sessions"), &format!("{file} "));
        }
        assert!(storage.listed(&folder).is_empty());
    }
    // Only a running server tells which modules its image has.
    let refused = storage.run(&format!("{RESTORE} {}/json.rdb --replace", storage.file()));
    refused.fails().says("needs the module ReJSON");
    data_of(cache).assert_equals(data);
}

fn stop_half_way(cache: &Cache, storage: &Storage, line: &str) {
    let restore = storage.spawn(line);
    hold_restore_at(cache, "0-0");
    restore.signal(Signal::SIGTERM);
    restore.wait().fails().says("Run the same command again");
    cache.run("0-0", &["CLIENT", "UNPAUSE"]);
}

fn the_command_undoes_a_flush_and_resumes(cache: &Cache, storage: &Storage) {
    add_many_keys(cache, 120_000);
    let (data, backup) = (
        data_of(cache),
        url_of(&storage.back_up(cache, &storage.s3())),
    );
    let line = format!("{RESTORE} {backup}");
    storage.run(&line).fails().says("pass --replace");

    cache.run("0-0", &["FLUSHALL"]);
    stop_half_way(cache, storage, &line);
    let refused = storage.run(&format!("backup default/sessions --to {}", storage.s3()));
    refused.fails().says("holds only a part of that data");
    cache.plan().is_empty_plan().says("has not finished");
    let abandoned = storage.run("restore default/sessions --abandon");
    abandoned.succeeds().never_says("has not finished");
    assert_eq!(cache.run("0-0", &["KEYS", "rediskube:*"]), "");

    let line = format!("{line} --replace");
    cache.run("0-0", &["SET", "stray", "1"]);
    stop_half_way(cache, storage, &line);
    // The replica has the bookmark too.
    storage
        .run("failover default/sessions --to sessions-0-1")
        .succeeds();
    let done: u64 = cache.run("0-1", &["HGET", BOOKMARK, "0"]).parse().unwrap();
    cache.run("0-1", &["CONFIG", "RESETSTAT"]);
    storage.run(&line).succeeds();
    data_of(cache).assert_equals(&data);
    assert!(done > 0 && (1..=data.key_count() - done).contains(&restore_calls(cache, "0-1")));
}

fn a_cache_evicts_only_with_consent_and_keeps_no_part_of_a_value(
    cache: &mut Cache,
    storage: &Storage,
) {
    let line = format!("{RESTORE} {}/default/sessions --replace", storage.s3());
    let config =
        json!({"appendonly": "no", "maxmemory": "24mb", "maxmemory-policy": "allkeys-random"});
    cache.set("config", config).apply().succeeds();
    storage
        .run(&line)
        .fails()
        .says("set accept_data_loss = true");
    cache.set("accept_data_loss", true).apply().succeeds();
    storage.run(&line).succeeds();
    let primary = &cache.primaries()[0];
    assert_ne!(cache.run(primary, &["RANDOMKEY"]), "");
    // These are small in the file, so they may be sent in one piece, and then be spared by chance.
    for key in cache.run(primary, &["KEYS", "large:*"]).lines() {
        let (measure, whole) = match key {
            "large:integers" => ("SCARD", "1126"),
            "large:compressible" => ("STRLEN", "1125000"),
            "large:bitmap" => ("STRLEN", "1126401"),
            _ => panic!("{key} was sent in pieces, and has been kept"),
        };
        assert_eq!(cache.run(primary, &[measure, key]), whole, "{key}");
    }
}

fn kept_volumes_are_not_overwritten(cache: &Cache) {
    let replace = format!("-replace={}", Cache::ADDRESS);
    let refused = cache.root.run(&["plan", &replace]);
    refused
        .fails()
        .says("their data may be newer than the backup");
}

#[test]
fn plain_files_and_backups_are_restored_with_sentinels() {
    scenario("three-zones").run(|bed| {
        let (mut cache, storage) = (bed.cache(Cli::Tofu, "sessions"), Storage::start(bed));
        let (folder, (export, data)) = (format!("{}/exports", storage.s3()), export());
        storage.write(&format!("{folder}/old.rdb"), &export);
        cache
            .set("mode", json!("sentinel"))
            .set("version", json!("7.2.11"));
        cache.set("config", json!({"appendonly": "no"}));
        the_plan_refuses_what_cannot_work(&mut cache, &storage, &folder);

        cache
            .set("restore", json!({"url": folder, "secret_name": SECRET}))
            .converge();
        data_of(&cache).assert_equals(&data);
        a_bad_file_is_named_and_changes_no_key(&cache, &storage, &export, &data);
        kept_volumes_are_not_overwritten(&cache);
        the_command_undoes_a_flush_and_resumes(&cache, &storage);
        a_cache_evicts_only_with_consent_and_keeps_no_part_of_a_value(&mut cache, &storage);
    });
}
