//! The default `maxmemory` and buffers, and what the plan says where they cannot hold.

use rediskube_model::budget::{MemoryRule, limit_for};
use rediskube_model::record::Arguments;
use serde_json::{Value, json};

const BUFFER: &str = "client-output-buffer-limit";

fn new(memory: &str, config: Value) -> Arguments {
    let spec = json!({"name": "cache", "resources": {"memory": memory}, "config": config});
    Arguments::new(serde_json::from_value(spec).unwrap())
}

fn earlier(memory: &str, config: Value) -> Arguments {
    Arguments {
        memory_rule: MemoryRule::ThreeQuarters,
        ..new(memory, config)
    }
}

#[test]
fn maxmemory_follows_the_limit_unless_set() {
    let mebibytes = |memory, config| new(memory, config).max_memory() >> 20;
    assert_eq!(
        ["32Mi", "64Mi", "256Mi", "1Gi", "16Gi"].map(|memory| mebibytes(memory, json!({}))),
        [8, 13, 86, 379, 6222]
    );
    assert_eq!(mebibytes("256Mi", json!({"maxmemory": "100MB"})), 100);
    assert_eq!(mebibytes("256Mi", json!({"maxmemory": "0"})), 256);
}

#[test]
fn a_cluster_of_an_earlier_release_keeps_its_settings_and_is_warned() {
    let cluster = earlier("256Mi", json!({}));
    let config = cluster.server_config();
    assert_eq!(cluster.max_memory(), 180 << 20);
    assert!(!config.contains_key(BUFFER) && !config.contains_key("maxmemory-clients"));
    assert!(cluster.has_unbudgeted_default() && cluster.memory_warning().is_some());
    assert!(!earlier("256Mi", json!({"maxmemory": "180mb"})).has_unbudgeted_default());
}

#[test]
fn the_replica_buffer_is_limited_unless_config_has_that_class() {
    let buffer = |config| new("256Mi", config).server_config()[BUFFER].clone();
    assert_eq!(buffer(json!({})), "replica 32mb 0 0");
    assert_eq!(
        buffer(json!({BUFFER: "pubsub 8mb 2mb 60"})),
        "replica 32mb 0 0 pubsub 8mb 2mb 60"
    );
    assert_eq!(buffer(json!({BUFFER: "slave 1gb 0 0"})), "slave 1gb 0 0");
}

#[test]
fn only_a_server_that_is_known_to_have_it_gets_a_limit_for_clients() {
    let on = |image: &str| {
        let cluster = Arguments {
            image: image.into(),
            ..new("256Mi", json!({}))
        };
        let is_limited = cluster.server_config().contains_key("maxmemory-clients");
        (is_limited, cluster.buffer_warning().is_some())
    };
    assert_eq!(on("redis:7.0"), (true, false));
    assert_eq!(on("valkey/valkey:8"), (true, false));
    assert_eq!(on("redis:6.2"), (false, true));
    assert_eq!(on("example.com/cache:7"), (false, false));
}

#[test]
fn the_defaults_draw_no_warning_from_64mi_up() {
    for mebibytes in (64..2048).chain([1 << 14, 1 << 20]) {
        let cluster = new(&format!("{mebibytes}Mi"), json!({}));
        assert_eq!(cluster.memory_warning(), None, "{mebibytes}Mi");
    }
}

#[test]
fn the_limit_that_is_made_up_for_data_holds_it() {
    for data in (1..3000_u64).map(|step| step * 700_001) {
        let room = new(&limit_for(data).to_string(), json!({})).max_memory();
        assert!((data..data + (14 << 20)).contains(&room), "{data}: {room}");
    }
}

#[test]
fn either_advice_of_a_warning_ends_it() {
    let value = |advice: &str, name: &str| {
        let (_, rest) = advice.split_once(&format!("{name} = \""))?;
        Some(rest.split_once('"')?.0.to_owned())
    };
    let cases = [
        (earlier("256Mi", json!({})), 2),
        (earlier("10Gi", json!({})), 2),
        (new("256Mi", json!({"maxmemory": "200mb"})), 2),
        (new("1Gi", json!({"maxmemory": "0"})), 2),
        (new("256Mi", json!({BUFFER: "replica 0 0 0"})), 1),
        (new("32Mi", json!({})), 1),
    ];
    for (cluster, ways) in cases {
        let warning = cluster.memory_warning().unwrap();
        assert_eq!(warning.split(". Or ").count(), ways, "{warning}");
        for advice in warning.split(". Or ") {
            let size = cluster.spec.resources.memory.to_string();
            let size = value(advice, "resources.memory").unwrap_or(size);
            let config =
                json!({"maxmemory": value(advice, "maxmemory"), BUFFER: value(advice, BUFFER)});
            assert_eq!(earlier(&size, config).memory_warning(), None, "{advice}");
        }
    }
}
