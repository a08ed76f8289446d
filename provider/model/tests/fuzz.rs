//! The model's parsers on mutated input.

use std::collections::BTreeSet;

use rediskube_fuzz::{Fuzz, fuzz_tests};
use rediskube_model::cluster::{ClusterSpec, Cron, Engine, parse_duration};
use rediskube_model::layout::{MemberId, Role};
use rediskube_model::quantity::Quantity;
use rediskube_model::record::Record;
use rediskube_model::slots::{SLOT_COUNT, Slots};
use rediskube_model::version::Version;
use rediskube_model::{acl, config};

fuzz_tests! {
    quantities: 5000,
    slots: 2000,
    member_ids: 5000,
    durations: 5000,
    schedules: 300,
    versions: 5000,
    acl_files: 2000,
    config_sizes: 2000,
    config_files: 2000,
    records: 300,
}

fn quantities(fuzz: Fuzz) {
    let corpus = [
        "500m", "2", "1.5Gi", "2G", "1e3", "-0.25Ki", "+12E-2", "100n", "7Ei", "5.",
    ];
    fuzz.text(&corpus, |text| {
        let Ok(quantity) = text.parse::<Quantity>() else {
            return false;
        };
        let most = i64::MAX as f64 * 1000.0;
        let expected = (as_float(text) * 1000.0).clamp(-most, most);
        let error = (quantity.exact_millis() as f64 - expected).abs();
        assert!(error <= 1.0 + expected.abs() * 1e-12, "{expected}");
        for spelled in [
            Quantity::from_millis(quantity.millis()),
            Quantity::from_bytes(quantity.units()),
        ] {
            assert_eq!(spelled.as_str().parse(), Ok(spelled.clone()));
        }
        true
    });
}

fn as_float(text: &str) -> f64 {
    let binary = (["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].into_iter().zip(1..))
        .map(|(suffix, power)| (suffix, 1024f64.powi(power)));
    let decimal = (["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]
        .into_iter()
        .zip(-3..))
    .map(|(suffix, power)| (suffix, 1000f64.powi(power)));
    (binary.chain(decimal))
        .find_map(|(suffix, unit)| Some(text.strip_suffix(suffix)?.parse::<f64>().ok()? * unit))
        .unwrap()
}

fn schedules(fuzz: Fuzz) {
    let corpus = [
        "*/5 1-3,7 ? * mon-fri",
        "0 0 29 feb *",
        "5/20 3 1 * 0",
        "@every 1h30m",
    ];
    fuzz.text(&corpus, |text| {
        let Ok(cron) = text.parse::<Cron>() else {
            return false;
        };
        let first = cron.next_after(1_800_000_000).unwrap();
        let gap = cron.next_after(first).unwrap() - first;
        assert!((60..=cron.longest_gap()).contains(&gap), "{gap}");
        true
    });
}

fn slots(fuzz: Fuzz) {
    fuzz.text(&["0-99,200", "5", "16000-16383,3-7,8,1-4"], |text| {
        let Ok(slots) = text.parse::<Slots>() else {
            return false;
        };
        let mut listed = vec![false; SLOT_COUNT];
        for range in text.split_terminator(',') {
            let ends: Vec<usize> = range.split('-').map(|end| end.parse().unwrap()).collect();
            listed[ends[0]..=ends[ends.len() - 1]].fill(true);
        }
        assert!(
            slots
                .iter()
                .all(|slot| std::mem::take(&mut listed[usize::from(slot)]))
        );
        assert!(!listed.contains(&true));
        assert_eq!(slots.to_string().parse(), Ok(slots.clone()));
        assert_eq!(slots.len() + slots.complement().len(), SLOT_COUNT);
        true
    });
}

/// One member must not have two names, or two claims would be taken for its own.
fn member_ids(fuzz: Fuzz) {
    let corpus = [
        "data-db-0-1",
        "data-db-12-0",
        "data-db-sentinel-2",
        "data-db-proxy-0",
    ];
    fuzz.text(&corpus, |text| {
        let id = MemberId::from_claim_name("db", text);
        id.inspect(|id| assert_eq!(id.claim_name("db"), text))
            .is_some()
    });
}

fn durations(fuzz: Fuzz) {
    fuzz.text(&["90s", "20m", "1h30m", "2h0m15s"], |text| {
        let Ok(duration) = parse_duration(text) else {
            return false;
        };
        let (mut seconds, mut count) = (0, 0);
        for letter in text.chars().filter(|&letter| letter != '+') {
            match "smh".find(letter) {
                Some(power) => seconds += std::mem::take(&mut count) * 60u64.pow(power as u32),
                None => count = count * 10 + u64::from(letter.to_digit(10).unwrap()),
            }
        }
        assert_eq!((duration.as_secs(), count), (seconds, 0));
        assert!(!duration.is_zero());
        true
    });
}

fn versions(fuzz: Fuzz) {
    let corpus = [
        "redis:7.2.11",
        "docker.io/library/redis:8-alpine",
        "localhost:5000/valkey/valkey:v9.1@sha256:0a1b",
    ];
    fuzz.text(&corpus, |image| {
        let Some(version) = Version::of_image(image) else {
            return false;
        };
        let shown = version.to_string();
        let (_, number) = shown.split_once(' ').unwrap();
        assert_eq!(Version::parse(version.engine, number), Some(version));
        assert!(version.can_read(version));
        assert!(image.contains(if version.engine == Engine::Redis {
            "redis:"
        } else {
            "valkey:"
        }));
        true
    });
}

fn acl_files(fuzz: Fuzz) {
    let hashed = format!("user ci on #{} %R~cache:* -@all +get\n", "0f".repeat(32));
    let corpus = [
        "user app on >one >two <one ~app:* &* +@read\r\n# a comment\n\nuser default off\n",
        "\u{feff}user guest reset on nopass allkeys (+get ~a*) resetchannels\n",
        &hashed,
    ];
    fuzz.text(&corpus, |text| {
        let users = match acl::parse_file(text) {
            Ok(users) => users,
            Err(error) => {
                assert!(error.starts_with("line "), "{error}");
                return false;
            }
        };
        let file = acl::to_file(&users);
        assert_eq!(file.lines().count(), users.len());
        assert!(!file.contains(['"', '\'', '\r', '\0']), "{file}");
        assert_eq!(acl::parse_file(&file), Ok(users));
        true
    });
}

fn config_sizes(fuzz: Fuzz) {
    fuzz.text(
        &["100", "64b", "1k", "3KB", "100m", "100mb", "1g", "2Gb"],
        |text| {
            let mut spec = ClusterSpec::named("db");
            spec.config.insert("maxmemory".into(), text.into());
            let units = [
                ("", 1),
                ("b", 1),
                ("k", 1000),
                ("kb", 1 << 10),
                ("m", 1_000_000),
                ("mb", 1 << 20),
                ("g", 1_000_000_000),
                ("gb", 1 << 30),
            ];
            let bytes = units.into_iter().find_map(|(suffix, unit)| {
                let count: u64 = text
                    .to_ascii_lowercase()
                    .strip_suffix(suffix)?
                    .parse()
                    .ok()?;
                count.checked_mul(unit).filter(|&bytes| bytes > 0)
            });
            let limit = spec.resources.memory.units().unsigned_abs();
            assert_eq!(
                rediskube_model::record::Arguments::new(spec).max_memory(),
                bytes.unwrap_or(limit)
            );
            bytes.is_some()
        },
    );
}

/// The input is a setting's name, a space and its value.
fn config_files(fuzz: Fuzz) {
    let corpus = [
        "save 3600 1 300 100",
        "notify-keyspace-events Ex",
        "proc-title-template {title} \"a\\b\"\nport 1",
        "loadmodule /a.so x",
    ];
    fuzz.text(&corpus, |text| {
        let (key, value) = text.split_once(' ').unwrap_or((text, ""));
        assert_eq!(arguments(&config::quote(value)), [value]);
        let mut spec = ClusterSpec::named("db");
        spec.config.insert(key.into(), value.into());
        if !spec.validate().is_empty() {
            return false;
        }
        let mut read = Vec::new();
        for line in config::to_file(&spec.config).lines() {
            read.extend(arguments(line.strip_prefix(&format!("{key} ")).unwrap()));
        }
        assert!(
            read == [value] || read == Vec::from_iter(value.split_whitespace()),
            "{read:?}"
        );
        true
    });
}

/// Reads double-quoted arguments as the server does.
fn arguments(line: &str) -> Vec<String> {
    let (mut bytes, mut arguments) = (line.bytes(), Vec::new());
    while let Some(opening) = bytes.next() {
        assert_eq!(opening, b'"');
        let (mut next, mut argument) = (|| bytes.next().unwrap(), Vec::new());
        loop {
            argument.push(match next() {
                b'"' => break,
                b'\\' => match next() {
                    b'x' => {
                        u8::from_str_radix(str::from_utf8(&[next(), next()]).unwrap(), 16).unwrap()
                    }
                    escaped @ (b'"' | b'\\') => escaped,
                    other => panic!("\\{} may stand for a control character", char::from(other)),
                },
                plain @ b' '..=b'~' => plain,
                other => panic!("byte {other} is not escaped"),
            });
        }
        arguments.push(String::from_utf8(argument).unwrap());
        assert!(bytes.next().is_none_or(|byte| byte == b' '));
    }
    arguments
}

fn records(fuzz: Fuzz) {
    // The servers' settings are most of the file, and all of one type.
    let mut sample = Record::from_json(include_str!("record-v1.json")).unwrap();
    let baseline = sample.baseline.as_mut().unwrap();
    for settings in [&mut baseline.config, &mut baseline.defaults] {
        settings.retain(|key, _| key.starts_with("maxmemory"));
    }
    fuzz.text(&[serde_json::to_string(&sample).unwrap()], |text| {
        let Ok(record) = Record::from_json(text) else {
            return false;
        };
        let again = Record::from_json(&serde_json::to_string(&record).unwrap()).unwrap();
        let derived = |record: &Record| -> (_, _, BTreeSet<u32>, _) {
            let revisions = [Role::Primary, Role::Sentinel].map(|role| record.pod_revision(role));
            (
                revisions,
                record.config_revision(),
                record.shards(),
                record.spec().validate(),
            )
        };
        assert_eq!(derived(&again), derived(&record));
        assert_eq!(again, record);
        true
    });
}
