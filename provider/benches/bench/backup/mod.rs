//! Backing up and restoring 2 GB in 3 shards, beside `redis-cli --rdb` and `redis-cli --pipe`.

mod data;
mod measure;

use std::fs::{self, File};
use std::io::Seek;
use std::process::Command;
use std::time::{Duration, Instant};

use rediskube_acceptance::{
    Cache, Cli, Forward, Testbed, run as run_command, scenario, wait_until,
};
use rediskube_model::slots::Slots;
use serde_json::Value;

use crate::report::{at_most, figure};
use data::Digest;
use measure::{CLIENT_TAGS, Cost, cost, under_writes};

const MEGABYTES: usize = 2000;
const CLUSTER: &str = "default/bench";
/// By member, of each shard.
const PRIMARIES: [&str; 3] = ["0-0", "1-0", "2-0"];
const REPLICAS: [&str; 3] = ["0-1", "1-1", "2-1"];
const READ_TIMEOUT: Duration = Duration::from_secs(60);

pub fn run() {
    let megabytes = std::env::args().find_map(|word| word.parse().ok());
    scenario("three-zones").run(|bed| compare(bed, megabytes.unwrap_or(MEGABYTES) * 1_000_000));
}

fn compare(bed: &Testbed, bytes: usize) {
    let mut cache = bed.cache(Cli::Terraform, "bench");
    cache
        .set("resources", r#"{ memory = "4Gi" }"#)
        .set("storage", r#"{ size = "8Gi" }"#)
        .apply()
        .succeeds();
    // On disk, since the testbed's folders take memory.
    let inputs = PRIMARIES.map(|_| tempfile::tempfile_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
    let slots = PRIMARIES.map(|member| own_slots(&cache, member));
    let digests = data::generate(bytes, &Vec::from_iter(slots.into_iter().zip(&inputs)));
    let keys: usize = digests.iter().map(|it| it.keys).sum();
    figure("keys", keys as f64 / 1e6, "million");

    let piped = stock_restore(&cache, inputs, &digests);
    await_rest(&cache);
    let used = PRIMARIES.map(|member| cache.info(member, "used_memory").unwrap());
    let used = used.iter().map(|it| it.parse::<f64>().unwrap());
    figure(
        "memory that the primaries use",
        used.sum::<f64>() / 1e6,
        "MB",
    );
    let stock = stock_backup(&cache);

    let minio = bed.minio();
    let mut command = bed.provider_command();
    command.envs(minio.env());
    let in_minio = our_backup(&cache, "MinIO", command, &minio.url(), keys, stock);
    let folder = format!("file://{}", bed.folder().display());
    let command = bed.provider_command();
    let backup = our_backup(&cache, "a folder", command, &folder, keys, stock);

    figure("redis-cli --pipe of each shard in turn", piped, "s");
    for (place, backup) in [("MinIO", in_minio), ("a folder", backup)] {
        empty(&cache);
        let mut command = bed.provider_command();
        command.envs(minio.env());
        our_restore(
            &cache,
            place,
            command,
            backup["url"].as_str().unwrap(),
            piped,
        );
        assert_has_keys(&cache, &digests, 1);
    }
    assert_is_whole(&cache, &digests);
}

fn own_slots(cache: &Cache, member: &str) -> Slots {
    let nodes = cache.run(member, &["CLUSTER", "NODES"]);
    let own = nodes.lines().find(|line| line.contains("myself")).unwrap();
    let ranges: Vec<&str> = own.split(' ').skip(8).collect();
    ranges.join(",").parse().unwrap()
}

fn members() -> impl Iterator<Item = &'static str> {
    PRIMARIES.into_iter().chain(REPLICAS)
}

/// Until no member writes a snapshot or rewrites its append-only file.
fn await_rest(cache: &Cache) {
    let jobs = [
        "aof_rewrite_scheduled",
        "aof_rewrite_in_progress",
        "rdb_bgsave_in_progress",
    ];
    wait_until("the members to rest", || {
        members().all(|member| {
            let is_idle = |job: &&str| cache.info(member, job).as_deref() == Some("0");
            jobs.iter().all(is_idle)
        })
    });
}

/// As it was when it was new, with empty append-only files too.
fn empty(cache: &Cache) {
    for member in PRIMARIES {
        cache.run(member, &["FLUSHALL", "ASYNC"]);
    }
    cache.settle();
    await_rest(cache);
    for member in members() {
        wait_until("the memory to be free", || {
            cache.info(member, "lazyfree_pending_objects").as_deref() == Some("0")
        });
        cache.run(member, &["BGREWRITEAOF"]);
    }
    await_rest(cache);
}

fn redis_cli(cache: &Cache, member: &str) -> (Command, Forward) {
    let forward = cache.bed.forward(&cache.pod_name(member), 6379);
    let mut command = Command::new("redis-cli");
    command.env("REDISCLI_AUTH", cache.password());
    command.args(["-h", "127.0.0.1", "-p", &forward.port.to_string()]);
    (command, forward)
}

/// It is also how the cluster gets its data.
fn stock_restore(cache: &Cache, inputs: [File; 3], digests: &[Digest]) -> f64 {
    let start = Instant::now();
    for (member, mut input) in PRIMARIES.into_iter().zip(inputs) {
        input.rewind().unwrap();
        let (mut command, _forward) = redis_cli(cache, member);
        let output = command.arg("--pipe").stdin(input).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
    cache.settle();
    let seconds = start.elapsed().as_secs_f64();
    assert_has_keys(cache, digests, 0);
    seconds
}

fn stock_backup(cache: &Cache) -> f64 {
    let folder = cache.bed.folder();
    let (seconds, stall) = under_writes(&cache.endpoint(), || {
        let start = Instant::now();
        for member in REPLICAS {
            let (mut command, _forward) = redis_cli(cache, member);
            run_command(command.arg("--rdb").arg(folder.join(member))).succeeds();
        }
        start.elapsed().as_secs_f64()
    });
    let sizes = REPLICAS.map(|member| fs::metadata(folder.join(member)).unwrap().len());
    fs::remove_dir_all(folder).unwrap();
    figure("redis-cli --rdb of each shard in turn", seconds, "s");
    figure("  its files", sizes.iter().sum::<u64>() as f64 / 1e6, "MB");
    figure("  the longest stall of a client", stall, "ms");
    seconds
}

fn our_backup(
    cache: &Cache,
    place: &str,
    mut command: Command,
    url: &str,
    keys: usize,
    stock: f64,
) -> Value {
    await_rest(cache);
    command.args(["backup", CLUSTER, "--to", url, "--output", "json"]);
    let ((cost, outcome), stall) = under_writes(&cache.endpoint(), || cost(&mut command));
    let backup = outcome.json();
    assert_eq!(backup["keys"], keys + CLIENT_TAGS.len());
    let number = |field: &str| backup[field].as_f64().unwrap();
    report(&format!("our backup to {place}"), &cost, stock, 1.0);
    figure("  its files", number("bytes") / 1e6, "MB");
    at_most(
        "  the pause that it reports",
        number("pause_ms"),
        "ms",
        100.0,
    );
    at_most("  the longest stall of a client", stall, "ms", 100.0);
    backup
}

fn our_restore(cache: &Cache, place: &str, mut command: Command, url: &str, stock: f64) {
    let start = Instant::now();
    let (cost, _) = cost(command.args(["restore", CLUSTER, "--from", url]));
    cache.settle();
    let seconds = start.elapsed().as_secs_f64();
    report(
        &format!("our restore from {place}"),
        &Cost { seconds, ..cost },
        stock,
        2.0,
    );
}

fn report(what: &str, cost: &Cost, stock: f64, target: f64) {
    figure(what, cost.seconds, "s");
    at_most("  over redis-cli", cost.seconds / stock, "times", target);
    figure("  our process's CPU time", cost.cpu_seconds, "s");
    at_most("  its peak memory", cost.peak_megabytes, "MB", 100.0);
}

/// It also fails if a member has changed its role, which would spoil the times.
fn assert_has_keys(cache: &Cache, digests: &[Digest], of_client: usize) {
    assert_eq!(cache.primaries(), PRIMARIES);
    for (member, digest) in members().zip(digests.iter().cycle()) {
        let keys: usize = cache.run(member, &["DBSIZE"]).parse().unwrap();
        assert_eq!(keys, digest.keys + of_client, "the keys of {member}");
    }
}

fn assert_is_whole(cache: &Cache, digests: &[Digest]) {
    let readers = PRIMARIES.map(|member| {
        let mut server = cache.member(member).connect().unwrap();
        server.set_read_timeout(Some(READ_TIMEOUT)).unwrap();
        std::thread::spawn(move || data::read(&mut server))
    });
    assert_eq!(readers.map(|reader| reader.join().unwrap()), digests);
    println!("Every value and TTL came back.");
}
