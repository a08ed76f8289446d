use super::table::Table;
use super::*;
use crate::record::Arguments;

fn on(image: &str, settings: &[(&str, &str)]) -> ClusterSpec {
    ClusterSpec {
        image: Some(image.into()),
        ..with(settings)
    }
}

/// Each line starts with "refused" or "warned".
fn review(spec: &ClusterSpec, running: Option<&ClusterSpec>) -> String {
    let review = spec.review_config(running);
    let refusals = review.refusals.iter().map(|it| format!("refused {it}\n"));
    let warnings = review.warnings.iter().map(|it| format!("warned {it}\n"));
    refusals.chain(warnings).collect()
}

#[test]
fn a_refusal_offers_the_near_match() {
    for (name, value, advice) in [
        ("maxmemory_policy", "allkeys-lru", "maxmemory-policy?"),
        ("maxmemory.policy", "allkeys-lru", "maxmemory-policy?"),
        ("max-clients", "10", "maxclients?"),
        ("apendfsync", "always", "appendfsync?"),
        ("maxmemory-policy", "allkeys_lru", "\"allkeys-lru\"?"),
        ("lazyfree-lazy-expire", "true", "\"yes\"?"),
        ("rdbchecksum", "false", "\"no\"?"),
        ("maxmemory", "128Mi", "\"128mb\"?"),
        ("repl-backlog-size", "1.5 GB", "\"1536mb\"?"),
        ("timeout", "300\n", "\"300\"?"),
        ("notify-keyspace-events", "\"Ex\"", "\"Ex\"?"),
        ("save", "save 900 1\nsave 60 5", "\"900 1 60 5\"?"),
        (
            "client-output-buffer-limit",
            "pubsub 32Mi 8Mi 60",
            "\"pubsub 32mb 8mb 60\"?",
        ),
    ] {
        let review = review(&with(&[(name, value)]), None);
        assert!(
            review.starts_with(&format!("refused config.{name}: ")),
            "{review}"
        );
        assert!(
            review.ends_with(&format!("Did you mean {advice}\n")),
            "{review}"
        );
    }
}

#[test]
fn what_cannot_be_known_is_a_warning() {
    for (image, name, value, expected) in [
        (
            "redis:8.8.0",
            "search-workers",
            "4",
            "warned config.search-workers: ",
        ),
        ("redis:7.2.11", "search-workers", "4", "refused"),
        (
            "valkey/valkey:9.1.0",
            "search.reader-threads",
            "4",
            "warned",
        ),
        (
            "valkey/valkey:9.1.0",
            "dynamic-hz",
            "yes",
            "warned config.dynamic-hz: Valkey 9.1 ignores",
        ),
        (
            "redis:8.8.0",
            "hash-seed",
            "a",
            "refused config.hash-seed: Redis 8.8 has no setting hash-seed, which is one of Valkey 9.1",
        ),
        ("redis:6.2-alpine", "maxmemory-clients", "1gb", "refused"),
        ("redis:6.2.20", "lua-enable-deprecated-api", "yes", "warned"),
        (
            "redis:6.2.6-alpine",
            "lua-enable-deprecated-api",
            "yes",
            "refused",
        ),
        ("redis:8.8.0", "nonsense", "1", "refused"),
        (
            "redis:9.0",
            "nonsense",
            "1",
            "warned config: the provider does not know the settings of redis:9.0",
        ),
        (
            "example.com/cache:1",
            "maxmemory",
            "128Mi",
            "warned config: ",
        ),
        (
            "redis:8.8.0",
            "loadmodule",
            "/a.so /b.so",
            "warned config.loadmodule: /b.so is only an argument",
        ),
        ("redis:8.8.0", "loadmodule", "loadmodule /a.so", "refused"),
    ] {
        let review = review(&on(image, &[(name, value)]), None);
        assert!(review.starts_with(expected), "{image} {name}: {review}");
    }
    assert_eq!(review(&on("redis:9.0", &[]), None), "");
}

#[test]
fn what_a_cluster_already_runs_with_is_not_refused() {
    let both = [("min-replicas-to-write", "1"), ("min-slaves-to-write", "2")];
    let running = with(&both);
    assert_eq!(running.validate(), []);
    assert!(review(&running, None).starts_with("refused"));
    assert!(review(&running, Some(&running)).starts_with("warned"));
    assert!(review(&running, Some(&with(&both[1..]))).starts_with("refused"));
    assert!(review(&on("redis:7.2.11", &both), Some(&running)).starts_with("refused"));
}

#[test]
fn no_alias_gets_round_what_the_provider_owns_or_sets() {
    let defaults = Arguments::new(with(&[])).server_config();
    for name in Table::all().iter().flat_map(|table| table.settings.keys()) {
        for alias in names_of(name) {
            assert_eq!(is_owned(alias), is_owned(name), "{alias} and {name}");
            assert_eq!(
                is_in_pod_revision(alias),
                is_in_pod_revision(name),
                "{alias}"
            );
            assert!(alias == *name || !defaults.contains_key(alias), "{name}");
        }
    }
}

#[test]
fn each_module_has_a_line() {
    let file = |value| to_file(&with(&[("loadmodule", value)]).config);
    assert_eq!(
        file("/first.so a\r\n  /second.so\n"),
        "loadmodule \"/first.so\" \"a\"\nloadmodule \"/second.so\"\n"
    );
    assert_eq!(
        file("/first.so\n  a 1"),
        "loadmodule \"/first.so\" \"a\" \"1\"\n"
    );
}

#[test]
fn a_setting_that_needs_a_restart_asks_for_one_and_keeps_the_pods_revision() {
    let pod = |spec: &ClusterSpec| {
        let arguments = Arguments::new(spec.clone());
        arguments.pod_settings(crate::layout::Role::Primary)
    };
    let plain = on("valkey/valkey:9.1.0", &[]);
    for name in [
        "unixsocketperm",
        "unixsocketgroup",
        "hash-seed",
        "mptcp",
        "repl-mptcp",
        "rdma-rx-size",
    ] {
        let spec = on("valkey/valkey:9.1.0", &[(name, "1")]);
        assert!(spec.differs_at_start_from(&plain), "{name}");
        assert_eq!(pod(&spec), pod(&plain), "{name}");
    }
    assert!(!on("valkey/valkey:9.1.0", &[("hz", "1")]).differs_at_start_from(&plain));
}

fn with(settings: &[(&str, &str)]) -> ClusterSpec {
    let config = settings
        .iter()
        .map(|(key, value)| (key.to_string(), value.to_string()))
        .collect();
    ClusterSpec {
        config,
        ..ClusterSpec::named("a")
    }
}

#[test]
fn the_least_memory_of_all_is_refused() {
    let mut spec = with(&[("maxmemory", "100mb")]);
    spec.resources.memory = i64::MIN.to_string().parse().unwrap();
    let problems = format!("{:?}", spec.validate());
    assert!(
        problems.contains(r#"["resources", "memory"]"#),
        "{problems}"
    );
}

#[test]
fn a_value_stays_text() {
    let config = with(&[
        ("proc-title-template", "a \"b\" $c #d \\\nrequirepass é"),
        ("save", "900 1 60 5"),
    ])
    .config;
    assert_eq!(
        to_file(&config),
        "proc-title-template \"a \\\"b\\\" $c #d \\\\\\x0arequirepass \\xc3\\xa9\"\n\
         save \"900\" \"1\"\nsave \"60\" \"5\"\n"
    );
    assert_eq!(to_file(&with(&[("save", "")]).config), "save \"\"\n");
}

#[test]
fn owned_and_malformed_settings_are_refused_by_name() {
    for (key, value) in [
        ("requirepass", "x"),
        ("cluster-announce-ip", "x"),
        ("Port", "1"),
        ("a\nb", "1"),
        ("maxmemory", "1gb"),
    ] {
        let problems = with(&[(key, value)]).validate();
        assert_eq!(
            problems
                .iter()
                .map(|problem| &problem.path[1])
                .collect::<Vec<_>>(),
            [key]
        );
    }
}

#[test]
fn snapshots_stand_in_for_the_append_only_file() {
    assert!(with(&[("appendonly", "no")]).is_persistent());
    assert!(!with(&[("appendonly", "no"), ("save", "")]).is_persistent());
    assert!(!with(&[("appendonly", "no"), ("save", "\"\"")]).is_persistent());
}
