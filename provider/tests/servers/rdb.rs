//! The RDB reader against the files that each server writes, its checker, and its commands.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::io;
use std::process::Command;

use redis::{Connection, Value, cmd, pipe};
use rediskube_acceptance::tools::Package;
use rediskube_acceptance::{BareServer, dataset};
use rediskube_backup::rdb::{self, Sink};
use rediskube_model::backup::Format;
use rediskube_model::version::Version;

/// With these a list has compressed nodes, and some packed values are too large to send whole.
const GENEROUS: &str = "list-compress-depth 1\nhash-max-ziplist-value 40000\nhash-max-ziplist-entries 128\n\
    zset-max-ziplist-value 40000\n";

struct Server {
    bare: BareServer,
    connection: Connection,
    /// The names of the commands that it was sent as a sink.
    commands: BTreeSet<String>,
}

impl Server {
    fn start(package: Package, settings: &str) -> Self {
        let bare = BareServer::start(package, &format!("save \"\"\n{settings}")).unwrap();
        Self {
            connection: bare.connect().unwrap(),
            bare,
            commands: BTreeSet::new(),
        }
    }

    fn ask<T: redis::FromRedisValue>(&mut self, line: &str) -> T {
        let mut command = redis::Cmd::new();
        command.arg(Vec::from_iter(line.split(' ')));
        command.query(&mut self.connection).expect(line)
    }

    fn save(&mut self) -> Vec<u8> {
        self.ask::<()>("SAVE");
        fs::read(self.bare.dump()).unwrap()
    }

    fn data(&mut self) -> dataset::Data {
        dataset::read(std::slice::from_mut(&mut self.connection))
    }

    fn used_memory(&mut self) -> u64 {
        let info: redis::InfoDict = self.ask("INFO memory");
        info.get("used_memory").unwrap()
    }
}

impl Sink for Server {
    fn library(&mut self, code: &[u8]) -> io::Result<()> {
        self.command(&[b"FUNCTION", b"LOAD", b"REPLACE", code])
    }

    fn key(&mut self, database: u32, _: &[u8], _: u16) -> io::Result<bool> {
        self.ask::<()>(&format!("SELECT {database}"));
        Ok(true)
    }

    fn command(&mut self, words: &[&[u8]]) -> io::Result<()> {
        let (name, key) = (words[0].escape_ascii(), words[1].escape_ascii());
        let bytes: usize = words.iter().map(|it| it.len()).sum();
        let is_small = bytes < rdb::PIECE_BYTES * 3 / 2;
        assert!(is_small || words[1] == b"large:vectors", "{name} {key}");
        self.commands.insert(name.to_string());
        let sent = redis::Cmd::new().arg(words).exec(&mut self.connection);
        sent.map_err(|error| io::Error::other(format!("{name} {key}: {error}")))
    }
}

fn version_of(package: Package) -> Version {
    Version::of_image(&crate::spec_for(package).image.unwrap()).unwrap()
}

/// The numbers of keys and expiries that the server's own checker finds, if it accepts the file.
fn check(package: Package, file: &[u8]) -> Option<(u64, u64)> {
    let copy = tempfile::NamedTempFile::new().unwrap();
    fs::write(&copy, file).unwrap();
    let checker = package.program(&package.name.replace("server", "check-rdb"));
    let output = Command::new(checker).arg(copy.path()).output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    let count = |what| {
        let mut lines = text.lines().filter_map(|it| it.strip_prefix("[info] "));
        let count = lines.find_map(|it| it.strip_suffix(what)?.parse().ok());
        count.unwrap_or_else(|| panic!("{text}"))
    };
    let is_sound = output.status.success();
    is_sound.then(|| (count(" keys read"), count(" expires")))
}

fn assert_encodings(server: &mut Server, format: Format) {
    let since = |first, new, old| if format.0 >= first { new } else { old };
    let packed = since(10, "listpack", "ziplist");
    let with_expiries = match format.is_valkeys() {
        true => "hashtable",
        false => since(12, "listpackex", packed),
    };
    let expected = [
        ("number:128", "int"),
        ("small:string", "embstr"),
        ("medium:string", "raw"),
        ("small:list", since(11, "listpack", "quicklist")),
        ("medium:list", "quicklist"),
        ("small:integers", "intset"),
        ("small:set", since(11, "listpack", "hashtable")),
        ("medium:set", "hashtable"),
        ("small:zset", packed),
        ("large:wide-zset", packed),
        ("medium:zset", "skiplist"),
        ("large:zset", "skiplist"),
        ("small:hash", packed),
        ("medium:hash", "hashtable"),
        ("small:expiring-fields", with_expiries),
        ("large:wide-hash", with_expiries),
        ("large:expiring-fields", "hashtable"),
        ("large:stream", "stream"),
    ];
    for (key, encoding) in expected {
        let actual: String = server.ask(&format!("OBJECT ENCODING {key}"));
        assert_eq!(actual, encoding, "{key} in {format}");
    }
}

#[test]
fn every_server_that_reads_a_format_gets_the_same_data_from_a_replay() {
    for package in BareServer::packages() {
        let format = Format::of(version_of(package));
        let mut source = Server::start(package, GENEROUS);
        dataset::fill(&mut source.connection, &[0, 15]);
        assert_encodings(&mut source, format);
        let (file, data) = (source.save(), source.data());

        let (header, contents) = rdb::survey(&file[..]).unwrap();
        let mut start = rdb::header(&file[..4096]).unwrap();
        start.has_checksum = true;
        assert_eq!(header, start);
        assert_eq!(header.format, format);
        let server = header.server.as_ref().unwrap().to_lowercase();
        assert_eq!(
            server,
            package.name.replace("-server", " ") + package.version
        );
        assert!(header.created.is_some() && header.used_memory.is_some());
        assert_eq!(contents.key_count(), data.key_count());
        assert_eq!(contents.keys[&0], source.ask::<u64>("DBSIZE"));
        let counts = (contents.key_count(), contents.expiring_keys);
        assert_eq!(check(package, &file), Some(counts));
        let has_libraries = contents.function_libraries.contains("second_library");
        assert_eq!(has_libraries, format >= Format(10));
        let is_redis_8 = format >= Format(14) && !format.is_valkeys();
        assert_eq!(contents.module_types.contains("vectorset"), is_redis_8);

        for reader in BareServer::packages().filter(|it| format.is_read_by(version_of(*it))) {
            println!("from {} to {}", package.version, reader.version);
            let mut target = Server::start(reader, "sanitize-dump-payload yes\n");
            // The second time it meets its own keys.
            for _ in 0..1 + usize::from(reader.version == package.version) {
                let read = rdb::replay(&file[..], &mut target).unwrap();
                assert_eq!(read, (header.clone(), contents.clone()));
            }
            data.assert_equals(&target.data());
            if reader.version == package.version {
                rdb::decode(&file[..], &mut target).unwrap();
                data.assert_equals(&target.data());
            }
            for command in "RESTORE SETRANGE RPUSH SADD ZADD HSET XADD PEXPIREAT".split(' ') {
                assert!(target.commands.contains(command), "{command}");
            }
            assert_eq!(target.commands.contains("HPEXPIREAT"), format >= Format(12));
            assert_eq!(target.commands.contains("ARMSET"), is_redis_8);
        }
    }
}

#[test]
fn the_reader_and_the_servers_checker_refuse_the_same_damaged_files() {
    for package in BareServer::packages() {
        let mut source = Server::start(package, "");
        for line in [
            "SET a aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa EX 1000",
            "RPUSH b 1 two",
            "HSET c field value",
            "XADD d 1-1 field value",
            "XGROUP CREATE d group 0",
        ] {
            source.ask::<()>(line);
        }
        let file = source.save();
        assert_eq!(check(package, &file), Some((4, 1)));
        let is_refused = |copy: &[u8]| rdb::survey(copy).is_err();
        for at in 0..file.len() {
            let mut flipped = file.clone();
            flipped[at] ^= 1;
            for copy in [&file[..at], &flipped] {
                assert!(is_refused(copy), "{} at {at}", package.version);
                if (file.len() - 1 - at).is_multiple_of(30) {
                    assert_eq!(check(package, copy), None, "{} at {at}", package.version);
                }
            }
        }
    }
}

/// No pinned server writes these encodings any more, but each loads them.
#[test]
fn every_server_takes_the_values_of_the_oldest_formats() {
    let file = b"REDIS0002\xfe\x00\
        \xfd\x00\x00\x00\x7f\x01\x04list\x02\x01a\xc0\x07\
        \x03\x04zset\x02\x01a\x031.5\x01b\xfe\
        \x09\x06zipmap\x09\x01\x01f\x02\x01vv?\xff\
        \x0a\x07ziplist\x10\x10\0\0\0\x0d\0\0\0\x02\0\0\x01a\x03\xf8\xff\
        \x02\x05empty\x00\
        \xfd\x01\x00\x00\x00\x00\x07expired\x01a\xff";
    for package in BareServer::packages() {
        let mut target = Server::start(package, "");
        rdb::replay(&file[..], &mut target).unwrap();
        for (line, expected) in [
            ("LRANGE list 0 -1", "a 7"),
            ("ZRANGE zset 0 -1 WITHSCORES", "a 1.5 b inf"),
            ("HGETALL zipmap", "f vv"),
            ("LRANGE ziplist 0 -1", "a 7"),
        ] {
            assert_eq!(target.ask::<Vec<String>>(line).join(" "), expected);
        }
        assert_eq!(target.ask::<u64>("DBSIZE"), 4);
        assert!(target.ask::<i64>("TTL list") > 0);
    }
}

#[test]
fn a_group_from_redis_6_knows_its_lag_after_a_replay_in_pieces() {
    let mut packages = BareServer::packages();
    let mut source = Server::start(packages.next().unwrap(), "");
    for id in 1..=12 {
        source.ask::<()>(&format!(
            "XADD s {id} f {}",
            "v".repeat(rdb::SPLIT_BYTES / 10)
        ));
    }
    source.ask::<()>("XGROUP CREATE s group $");
    let file = source.save();
    for package in packages {
        let mut target = Server::start(package, "");
        rdb::replay(&file[..], &mut target).unwrap();
        let groups: Vec<HashMap<String, Value>> = target.ask("XINFO GROUPS s");
        assert_eq!(groups[0]["lag"], Value::Int(0), "{}", package.version);
    }
}

#[test]
fn the_estimate_of_memory_is_near_what_a_server_uses() {
    type Line = fn(usize) -> String;
    const COUNT: usize = 6000;
    let shapes: [(&str, Line); 6] = [
        ("small strings", |it| {
            format!("SET user:{it:07} value:{it:06}")
        }),
        ("expiring strings", |it| {
            format!("SET session:{it:024} {it:0100} EX 1000")
        }),
        ("compressible strings", |it| {
            format!("SET page:{it} {it:01500}")
        }),
        ("small hashes", |it| {
            format!("HSET user:{it} name n{it:010} mail m{it:020} age 33")
        }),
        ("a hash", |it| {
            format!("HSET hash field:{it} value:{it:012}")
        }),
        ("a sorted set", |it| format!("ZADD board {it} player:{it}")),
    ];
    for package in BareServer::packages() {
        let mut server = Server::start(package, "");
        for (shape, line) in shapes {
            let mut commands = pipe();
            for line in (0..COUNT).map(line) {
                let (name, rest) = line.split_once(' ').unwrap();
                commands.add_command(cmd(name).arg(Vec::from_iter(rest.split(' '))).clone());
            }
            commands.exec(&mut server.connection).unwrap();
            let (_, contents) = rdb::survey(&server.save()[..]).unwrap();
            let full = server.used_memory();
            server.ask::<()>("FLUSHALL SYNC");
            let used = full - server.used_memory();
            let percent = 100 * contents.memory_bytes() / used;
            println!("{} {shape}: {percent}%", package.version);
            assert!((70..=130).contains(&percent), "{shape}: {percent}%");
        }
    }
}
