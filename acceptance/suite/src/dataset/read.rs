use std::collections::BTreeMap;

use redis::{Connection, FromRedisValue, Value, cmd, pipe};

use super::{Data, Key, ask, knows};

type Bytes = Vec<u8>;
type Fields = BTreeMap<String, Value>;

/// Takes every primary of a cluster, or the one of a replicated set, over RESP2. It leaves each
/// connection in database 0.
pub fn read(primaries: &mut [Connection]) -> Data {
    let mut keys = BTreeMap::new();
    let mut shared = None;
    for connection in primaries {
        let keyspace: String = ask(connection, cmd("INFO").arg("keyspace"));
        let databases = keyspace.lines().filter_map(|line| {
            let (number, _) = line.strip_prefix("db")?.split_once(':')?;
            number.parse::<u32>().ok()
        });
        for database in databases {
            ask::<()>(connection, cmd("SELECT").arg(database));
            for names in names(connection).chunks(1000) {
                for (name, key) in names.iter().zip(read_keys(connection, names)) {
                    let is_new = keys.insert((database, name.clone()), key).is_none();
                    assert!(is_new, "two primaries have {}", name.escape_ascii());
                }
            }
        }
        ask::<()>(connection, cmd("SELECT").arg(0));
        let own = libraries(connection);
        let first = shared.get_or_insert_with(|| own.clone());
        assert_eq!(*first, own, "two primaries have different libraries");
    }
    let libraries = shared.unwrap_or_default();
    Data { keys, libraries }
}

fn names(connection: &mut Connection) -> Vec<Bytes> {
    let mut names: Vec<Bytes> = ask(connection, cmd("KEYS").arg("*"));
    names.sort();
    names
}

fn libraries(connection: &mut Connection) -> BTreeMap<String, String> {
    if !knows(connection, "FUNCTION") {
        return BTreeMap::new();
    }
    let list: Vec<Fields> = ask(connection, cmd("FUNCTION").arg("LIST").arg("WITHCODE"));
    let text = |library: &Fields, name| parse::<String>(library[name].clone());
    let named = |it: &Fields| (text(it, "library_name"), text(it, "library_code"));
    list.iter().map(named).collect()
}

fn read_keys(connection: &mut Connection, names: &[Bytes]) -> Vec<Key> {
    let mut questions = pipe();
    for name in names {
        questions.cmd("TYPE").arg(name);
        questions.cmd("TIME").cmd("PTTL").arg(name);
    }
    let answers: Vec<Value> = questions.query(connection).expect("types and TTLs");
    let keys = Vec::from_iter(answers.chunks(3).map(|it| {
        let (seconds, microseconds): (i64, i64) = parse(it[1].clone());
        let ttl: i64 = parse(it[2].clone());
        Key {
            kind: parse(it[0].clone()),
            expiry: (ttl >= 0).then_some(seconds * 1000 + microseconds / 1000 + ttl),
            ..Key::default()
        }
    }));

    let mut questions = pipe();
    for (name, key) in names.iter().zip(&keys) {
        let (before, after): (&[&str], &[&str]) = match key.kind.as_str() {
            "string" => (&["GET"], &[]),
            "list" => (&["LRANGE"], &["0", "-1"]),
            "set" => (&["SMEMBERS"], &[]),
            "zset" => (&["ZRANGE"], &["0", "-1", "WITHSCORES"]),
            "hash" => (&["HGETALL"], &[]),
            "stream" => (&["XINFO", "STREAM"], &["FULL", "COUNT", "0"]),
            "array" => (&["ARSCAN"], &["0", "18446744073709551614"]),
            "vectorset" => (&["VRANDMEMBER"], &["1000000"]),
            _ => (&["DUMP"], &[]),
        };
        questions
            .cmd(before[0])
            .arg(&before[1..])
            .arg(name)
            .arg(after);
    }
    let values: Vec<Value> = questions.query(connection).expect("values");
    let complete = |((name, mut key), value): ((&Bytes, Key), Value)| {
        add_value(connection, name, &mut key, value);
        key
    };
    names.iter().zip(keys).zip(values).map(complete).collect()
}

fn add_value(connection: &mut Connection, name: &[u8], key: &mut Key, value: Value) {
    let rows = |value, width| Vec::from_iter(words(value).chunks(width).map(<[_]>::to_vec));
    match key.kind.as_str() {
        "set" => {
            key.rows = rows(value, 1);
            key.rows.sort();
        }
        "zset" => {
            key.rows = rows(value, 2);
            for row in &mut key.rows {
                // Versions print scores differently, and some encodings drop the sign of zero.
                let score: f64 = String::from_utf8_lossy(&row[1]).parse().expect("a score");
                row[1] = format!("{:e}", score + 0.0).into();
            }
        }
        "hash" => {
            key.rows = rows(value, 2);
            key.rows.sort();
            if !knows(connection, "HPEXPIRETIME") {
                return;
            }
            let mut question = cmd("HPEXPIRETIME");
            question.arg(name).arg("FIELDS").arg(key.rows.len());
            for row in &key.rows {
                question.arg(&row[0]);
            }
            let expiries: Vec<i64> = ask(connection, &question);
            for (row, at) in key.rows.iter_mut().zip(expiries) {
                row.extend((at >= 0).then(|| at.to_string().into_bytes()));
            }
        }
        "stream" => add_stream(key, parse(value)),
        "array" => {
            key.rows = rows(value, 2);
            key.rows
                .push(words(ask(connection, cmd("ARNEXT").arg(name))));
        }
        "vectorset" => {
            key.rows = rows(value, 1);
            key.rows.sort();
            for row in &mut key.rows {
                for (command, option) in [("VEMB", Some("RAW")), ("VGETATTR", None)] {
                    let answer = ask(connection, cmd(command).arg(name).arg(&row[0]).arg(option));
                    row.extend(words(answer));
                }
            }
        }
        _ => key.rows = rows(value, 1),
    }
}

/// It leaves out when each consumer was seen, because a replica has its own times for that.
fn add_stream(key: &mut Key, mut stream: Fields) {
    let mut count = |owner: &str, fields: &mut Fields, names: &[&str]| {
        for name in names {
            // A replica of Redis 7.2 does not know how many entries a group has read.
            let value = fields.remove(*name).filter(|it| *it != Value::Nil);
            let value = value.map(|it| words(it).concat());
            key.counters
                .extend(value.map(|it| (format!("{name}{owner}"), it)));
        }
    };
    let take = |fields: &mut Fields, name: &str| fields.remove(name).expect(name);
    let counters = [
        "max-deleted-entry-id",
        "entries-added",
        "idmp-duration",
        "idmp-maxsize",
        "pids-tracked",
        "iids-tracked",
    ];
    count("", &mut stream, &counters);
    let mut rows = vec![words(take(&mut stream, "last-generated-id"))];
    rows.extend(
        parse::<Vec<Value>>(take(&mut stream, "entries"))
            .into_iter()
            .map(words),
    );
    for mut group in parse::<Vec<Fields>>(take(&mut stream, "groups")) {
        let name = words(take(&mut group, "name")).concat();
        let owner = format!(" of {}", name.escape_ascii());
        count(&owner, &mut group, &["entries-read", "lag", "nacked-count"]);
        let mut add = |label: &str, value| {
            rows.push([vec![name.clone(), label.into()], words(value)].concat());
        };
        add("delivered", take(&mut group, "last-delivered-id"));
        for pending in parse::<Vec<Value>>(take(&mut group, "pending")) {
            add("pending", pending);
        }
        for mut consumer in parse::<Vec<Fields>>(take(&mut group, "consumers")) {
            add("consumer", take(&mut consumer, "name"));
        }
    }
    key.rows = rows;
}

/// The strings and numbers of a reply, however deep.
fn words(value: Value) -> Vec<Bytes> {
    match value {
        Value::Array(items) => items.into_iter().flat_map(words).collect(),
        Value::BulkString(bytes) => vec![bytes],
        Value::SimpleString(text) => vec![text.into()],
        Value::Int(number) => vec![number.to_string().into()],
        Value::Nil => vec!["nil".into()],
        other => panic!("an unexpected reply: {other:?}"),
    }
}

fn parse<T: FromRedisValue>(value: Value) -> T {
    redis::from_redis_value(value).expect("a reply of the usual shape")
}
