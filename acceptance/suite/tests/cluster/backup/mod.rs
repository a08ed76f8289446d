//! Backups and restores, against MinIO and against `file://`.

mod cut;
mod lifecycle;
mod plain;
mod shapes;

use std::path::PathBuf;
use std::process::Command;

use rediskube_acceptance::dataset::{self, Data};
use rediskube_acceptance::{Cache, Minio, Outcome, Running, Testbed, eventually, run, spawn};
use serde_json::Value;

const SECRET: &str = "storage";
/// That of the shard which has slot 0.
const BOOKMARK: &str = "rediskube:restore:{3560}";

/// Both kinds of storage, and the provider's commands with MinIO's login in their environment.
struct Storage<'a> {
    bed: &'a Testbed,
    minio: Minio,
    folder: PathBuf,
}

impl<'a> Storage<'a> {
    fn start(bed: &'a Testbed) -> Self {
        let (minio, folder) = (bed.minio(), bed.folder());
        minio.write_secret(bed, SECRET);
        Self { bed, minio, folder }
    }

    fn s3(&self) -> String {
        self.minio.url()
    }

    fn file(&self) -> String {
        format!("file://{}", self.folder.display())
    }

    fn command(&self, line: &str) -> Command {
        let mut command = self.bed.provider_command();
        command.args(line.split(' ')).envs(self.minio.env());
        command
    }

    fn run(&self, line: &str) -> Outcome {
        run(&mut self.command(line))
    }

    fn spawn(&self, line: &str) -> Running {
        spawn(&mut self.command(line))
    }

    /// The command's JSON.
    #[track_caller]
    fn back_up(&self, cache: &Cache, to: &str) -> Value {
        let line = format!("backup default/{} --to {to} --output json", cache.name);
        self.run(&line).succeeds().json()
    }

    #[track_caller]
    fn listed(&self, url: &str) -> Vec<String> {
        let listing = self
            .run(&format!("backups {url} --output json"))
            .succeeds()
            .json();
        listing["backups"]
            .as_array()
            .unwrap()
            .iter()
            .map(url_of)
            .collect()
    }

    fn read(&self, url: &str) -> Vec<u8> {
        match url.strip_prefix("file://") {
            Some(path) => std::fs::read(path).unwrap(),
            None => self.minio.get(key_of(url)),
        }
    }

    fn write(&self, url: &str, bytes: &[u8]) {
        match url.strip_prefix("file://").map(PathBuf::from) {
            Some(path) => {
                std::fs::create_dir_all(path.parent().unwrap()).unwrap();
                std::fs::write(path, bytes).unwrap();
            }
            None => self.minio.put(key_of(url), bytes),
        }
    }

    fn rdb(&self, backup: &str, shard: usize) -> Vec<u8> {
        zstd::decode_all(&self.read(&format!("{backup}/shard-{shard}.rdb.zst"))[..]).unwrap()
    }
}

fn key_of(url: &str) -> &str {
    url.strip_prefix("s3://backups/").unwrap()
}

fn url_of(backup: &Value) -> String {
    backup["url"].as_str().unwrap().to_owned()
}

fn connect(cache: &Cache, member: &str) -> redis::Connection {
    let connection = eventually("a connection", || cache.member(member).connect());
    // A large reply takes long on a busy machine.
    connection.set_read_timeout(None).unwrap();
    connection
}

fn data_of(cache: &Cache) -> Data {
    let primaries = cache.primaries();
    dataset::read(&mut Vec::from_iter(
        primaries.iter().map(|it| connect(cache, it)),
    ))
}

/// Every type and encoding, in a cluster of cluster mode.
fn fill_with_every_type(cache: &Cache) -> Data {
    let mut connection = eventually("the Service", || cache.endpoint().connect_cluster());
    dataset::fill(&mut connection, &[0]);
    data_of(cache)
}

/// Enough small keys for a restore to take a while, made by each primary in its own slots.
fn add_many_keys(cache: &Cache, each: usize) {
    let script =
        "for i = 1, ARGV[1] do redis.call('SET', KEYS[1] .. i, redis.sha1hex(i):rep(4)) end";
    for primary in cache.primaries() {
        let mut connection = connect(cache, &primary);
        let mut fill = |tag: usize| {
            let mut command = redis::cmd("EVAL");
            command
                .arg(script)
                .arg(1)
                .arg(format!("many:{{{tag}}}:"))
                .arg(each / 20);
            command.exec(&mut connection).is_ok()
        };
        assert_eq!((0..1000).filter(|tag| fill(*tag)).take(20).count(), 20);
    }
}

/// Returns once a restore has noted some progress on this member, and holds its writes from there on.
fn hold_restore_at(cache: &Cache, member: &str) {
    let mut connection = connect(cache, member);
    let has_place = |connection: &mut redis::Connection| {
        let fields = redis::cmd("HLEN").arg(BOOKMARK).query(connection);
        fields.is_ok_and(|count: usize| count > 2)
    };
    let begun = std::time::Instant::now();
    while !has_place(&mut connection) {
        assert!(begun.elapsed().as_secs() < 300, "no restore has begun");
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
    let pause = ["PAUSE", "300000", "WRITE"];
    redis::cmd("CLIENT")
        .arg(&pause)
        .exec(&mut connection)
        .unwrap();
}

fn restore_calls(cache: &Cache, member: &str) -> u64 {
    let all = cache.run(member, &["INFO", "commandstats"]);
    let line = all
        .lines()
        .find_map(|it| it.strip_prefix("cmdstat_restore:calls="));
    line.map_or(0, |it| it.split(',').next().unwrap().parse().unwrap())
}
