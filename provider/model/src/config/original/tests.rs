use super::*;
use crate::cluster::Engine;
use crate::record::Arguments;

type Pairs<'a> = &'a [(&'a str, &'a str)];

fn config(pairs: Pairs) -> Config {
    (pairs
        .iter()
        .map(|(name, value)| ((*name).into(), (*value).into())))
    .collect()
}

fn spec(image: &str) -> ClusterSpec {
    ClusterSpec {
        image: Some(image.into()),
        ..ClusterSpec::named("a")
    }
}

/// Of a server that has the defaults of the likeliest table, but for `set`. Its file names `stated`.
fn read(image: &str, set: Pairs, stated: &[&str]) -> OriginalSettings {
    let version = Version::of_image(image).unwrap();
    let table = Table::by_likeness(version)[0];
    let mut reported = Config::new();
    for name in table.settings.keys() {
        reported.extend(
            table
                .heeded(name)
                .map(|it| ((*name).into(), it.default.into())),
        );
    }
    for (name, value) in set {
        let names = table
            .heeded(name)
            .map_or(vec![*name], |it| it.names.clone());
        reported.extend(names.iter().map(|name| ((*name).into(), (*value).into())));
    }
    let stated = stated.iter().map(|name| (*name).into()).collect();
    OriginalSettings::read(&spec(image), version, &reported, &stated)
}

fn differences(settings: &OriginalSettings, image: &str, written: Pairs) -> String {
    let target = Arguments::new(ClusterSpec {
        config: config(written),
        ..spec(image)
    });
    let (version, effective) = (Version::of_image(image), target.server_config());
    (settings.differences(version, &effective, &target.spec.config)).join("\n")
}

const LIMITS: &str = "normal 0 0 0 slave 268435456 67108864 60 pubsub 536870912 134217728 120";

#[test]
fn a_server_with_its_own_defaults_has_nothing_to_carry() {
    for image in ["redis:6.2.6", "redis:7.2.11", "redis:8.8.0", "valkey:9.1.0"] {
        let settings = read(image, &[], &["timeout", "lazyfree-lazy-expire"]);
        assert_eq!(
            (settings.changed.len(), settings.withheld.len()),
            (0, 0),
            "{image}"
        );
    }
}

#[test]
fn a_version_with_no_table_goes_by_its_major_version() {
    for (engine, version, table) in [
        (Engine::Redis, "7.0", "7.2.11"),
        (Engine::Redis, "7.4", "7.2.11"),
        (Engine::Redis, "8.0", "8.8.0"),
        (Engine::Redis, "9.0", "8.8.0"),
        (Engine::Valkey, "7.2", "7.2.11"),
        (Engine::Valkey, "8.1", "9.1.0"),
    ] {
        let version = Version::parse(engine, version).unwrap();
        assert_eq!(Table::by_likeness(version)[0].release, table, "{version}");
    }
}

#[test]
fn what_differs_from_the_servers_own_defaults_is_carried() {
    let lazy = |value| [("lazyfree-lazy-expire", value)];
    let cases: [(&str, Pairs, &[&str], Pairs); 10] = [
        ("redis:7.2.11", &lazy("yes"), &[], &lazy("yes")),
        ("valkey:9.1.0", &lazy("yes"), &[], &[]),
        ("valkey:9.1.0", &lazy("no"), &[], &lazy("no")),
        (
            "valkey:8.0.1",
            &lazy("yes"),
            &["lazyfree-lazy-expire"],
            &lazy("yes"),
        ),
        (
            "redis:7.2.11",
            &[("lua-time-limit", "9")],
            &[],
            &[("busy-reply-threshold", "9")],
        ),
        (
            "redis:7.2.11",
            &[("lua-time-limit", "9")],
            &["lua-time-limit"],
            &[("lua-time-limit", "9")],
        ),
        (
            "redis:7.2.11",
            &[("client-output-buffer-limit", LIMITS)],
            &[],
            &[(
                "client-output-buffer-limit",
                "pubsub 536870912 134217728 120",
            )],
        ),
        (
            "redis:7.4.1",
            &[
                ("max-new-connections-per-cycle", "10"),
                ("hide-user-data-from-log", "yes"),
            ],
            &[],
            &[("hide-user-data-from-log", "yes")],
        ),
        (
            "redis:9.0.0",
            &[("novel", "1"), ("untouched", "1")],
            &["novel"],
            &[("novel", "1")],
        ),
        (
            "redis:8.8.0",
            &[("search-timeout", "9")],
            &["search-timeout"],
            &[("search-timeout", "9")],
        ),
    ];
    for (image, set, stated, carried) in cases {
        let settings = read(image, set, stated);
        assert_eq!(settings.changed, config(carried), "{image} with {set:?}");
        let lines = differences(&settings, image, carried);
        assert!(!lines.contains("config does not"), "{lines}");
    }
}

#[test]
fn what_cannot_be_carried_is_named_without_its_value() {
    let set = [
        ("requirepass", "hunter2"),
        ("replica-read-only", "no"),
        ("server-cpulist", "0-3"),
        ("hash-seed", "hunter2"),
        ("vault.token", "hunter2"),
        ("json.depth", "3"),
        ("proc-title-template", "\0"),
        ("hz", "many"),
    ];
    let settings = read("valkey:9.1.0", &set, &["vault.token", "json.depth"]);
    assert_eq!(settings.changed, Config::new());
    let lines = differences(&settings, "valkey:9.1.0", &[]);
    for expected in [
        "set replica-read-only, and config does not, because the provider decides",
        "set server-cpulist, and config does not, because such settings refer",
        "set hash-seed, vault.token, and config does not, because the state",
        "set json.depth, and config does not, because the official images",
        "set hz, proc-title-template, and config does not, because config would refuse",
    ] {
        assert!(lines.contains(expected), "{expected}\n{lines}");
    }
    assert!(!format!("{lines}{settings:?}").contains("hunter2"));
    assert!(!differences(&settings, "valkey:9.1.0", &[("hash-seed", "a")]).contains("hash-seed"));
}

#[test]
fn a_configuration_is_compared_by_meaning() {
    let set = [
        ("client-output-buffer-limit", LIMITS),
        ("client-query-buffer-limit", "2147483648"),
        ("lua-time-limit", "9"),
        ("notify-keyspace-events", "xE"),
    ];
    let settings = read("redis:7.2.11", &set, &[]);
    let respelt = [
        ("client-output-buffer-limit", "pubsub 512mb 128mb 120"),
        ("client-query-buffer-limit", "2gb"),
        ("lua-time-limit", "9"),
        ("notify-keyspace-events", "Ex"),
    ];
    let lines = differences(&settings, "redis:7.2.11", &respelt);
    assert!(!lines.contains("config does not"), "{lines}");
    let lines = differences(&settings, "redis:7.2.11", &[]);
    assert_eq!(lines.matches("config does not").count(), 4, "{lines}");
    assert!(lines.contains(
        r#"client-output-buffer-limit = "pubsub 536870912 134217728 120", and config does not: the new members get "pubsub 33554432 8388608 60""#
    ), "{lines}");
}

#[test]
fn memory_and_the_defaults_of_another_version_are_said() {
    const OLD: &str = "redis:7.2.11";
    let cache = [
        ("maxmemory", "67108864"),
        ("maxmemory-policy", "allkeys-lru"),
    ];
    let cases: [(&str, Pairs, &str, Pairs, &str); 8] = [
        (OLD, &[], OLD, &[], "each, and then refuse writes"),
        (
            OLD,
            &[],
            OLD,
            &cache,
            "no maxmemory, and the new members hold 64Mi each, and then evict keys by allkeys-lru",
        ),
        (
            OLD,
            &[],
            OLD,
            &cache,
            r#"maxmemory-policy = "noeviction", and the new members get "allkeys-lru""#,
        ),
        (
            OLD,
            &cache,
            OLD,
            &[("maxmemory", "32mb")],
            "a maxmemory of 64Mi, and the new members hold 32Mi",
        ),
        (
            OLD,
            &cache,
            OLD,
            &[("maxmemory", "0")],
            "a maxmemory of 64Mi, and the new members have none",
        ),
        (
            OLD,
            &[],
            "valkey:9.1.0",
            &[],
            r#"lazyfree-lazy-expire goes from "no" to "yes""#,
        ),
        (
            "redis:6.2.6",
            &[],
            OLD,
            &[],
            r#"acl-pubsub-default goes from "allchannels" to "resetchannels""#,
        ),
        (
            OLD,
            &[("dynamic-hz", "no")],
            "valkey:9.1.0",
            &[],
            r#"dynamic-hz = "no", and Valkey 9.1 has no such setting"#,
        ),
    ];
    for (old, set, new, written, expected) in cases {
        let lines = differences(&read(old, set, &[]), new, written);
        assert!(lines.contains(expected), "{expected}\n{lines}");
    }
    let same = [("maxmemory", "64mb"), ("maxmemory-policy", "allkeys-lru")];
    assert!(!differences(&read(OLD, &cache, &[]), OLD, &same).contains("servers have"));
}
