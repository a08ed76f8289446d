//! Random specs, and random changes of them.

use rand::RngExt;
use rediskube_model::cluster::{ClusterSpec, Engine, Mode};
use rediskube_model::config::Config;
use rediskube_model::quantity::Quantity;

use crate::world::World;

/// Validation lets it pass, and the simulated servers refuse it.
pub const BAD_VALUE: &str = "666";
pub const STORAGE_CLASSES: [&str; 3] = ["standard", "fast", "cheap"];
const BAD_IMAGE: &str = "example.com/no-such-image";
const SHARDS: [u32; 8] = [1, 1, 2, 2, 3, 3, 4, 5];
const REPLICAS: [u32; 5] = [0, 1, 1, 1, 2];
const VERSIONS: [(Engine, &str); 7] = [
    (Engine::Redis, "6.2.6"),
    (Engine::Redis, "7.2.4"),
    (Engine::Redis, "7.2.11"),
    (Engine::Redis, "7.4.7"),
    (Engine::Redis, "8.6.2"),
    (Engine::Redis, "8.8.0"),
    (Engine::Valkey, "9.1.0"),
];

pub fn mode_of(seed: u64) -> Mode {
    match seed % 10 {
        0..6 => Mode::Cluster,
        6..9 => Mode::Sentinel,
        _ => Mode::Standalone,
    }
}

pub fn is_bad_image(image: &str) -> bool {
    image == BAD_IMAGE
}

pub fn is_bad_config(config: &Config) -> bool {
    config.values().any(|value| value == BAD_VALUE)
}

pub fn is_bad(spec: &ClusterSpec) -> bool {
    spec.image.is_some() || is_bad_config(&spec.config)
}

pub fn describe(spec: &ClusterSpec) -> String {
    let storage = &spec.storage;
    format!(
        "{} shards, {} replicas, {} sentinels, {}, {}, {:?}, storage {:?}",
        spec.shard_count(),
        spec.replica_count(),
        spec.sentinel_count(),
        spec.chosen_image(),
        spec.resources.memory,
        spec.config,
        storage
            .enabled
            .then(|| (&storage.class, storage.size.to_string())),
    )
}

pub fn first_spec(world: &mut World) -> ClusterSpec {
    let mut spec = ClusterSpec::named("c");
    spec.mode = world.mode;
    pick_breadth(world, &mut spec);
    pick_replicas(world, &mut spec);
    spec.storage.enabled = world.chance(0.9);
    spec.storage.class = Some("standard".into());
    pick_version(world, &mut spec);
    spec
}

fn pick_breadth(world: &mut World, spec: &mut ClusterSpec) {
    match spec.mode {
        Mode::Cluster => spec.shards = Some(world.pick(&SHARDS)),
        Mode::Sentinel => {
            spec.sentinel.count = world.pick(&[3, 3, 3, 5]);
            spec.sentinel.down_after_ms = world.pick(&[5000, 5000, 3000]);
        }
        Mode::Standalone => {}
    }
}

fn pick_replicas(world: &mut World, spec: &mut ClusterSpec) {
    spec.replicas_per_shard = match spec.mode {
        Mode::Cluster => Some(world.pick(&REPLICAS)),
        Mode::Sentinel => Some(world.pick(&[1, 2])),
        Mode::Standalone => None,
    };
}

fn pick_memory(world: &mut World, spec: &mut ClusterSpec) {
    spec.resources.memory = Quantity::from_bytes(world.pick(&[128, 256, 512]) << 20);
}

fn pick_version(world: &mut World, spec: &mut ClusterSpec) {
    let (engine, version) = world.pick(&VERSIONS);
    (spec.engine, spec.version) = (engine, Some(version.into()));
}

/// One to three edits at once, and now and then a mistake among them.
pub fn changed(world: &mut World, spec: &ClusterSpec) -> ClusterSpec {
    let mut spec = spec.clone();
    // With most other edits the pods restart, so few runs would meet a resize.
    if world.favours_resizes && world.chance(0.6) {
        pick_memory(world, &mut spec);
        spec.resources.cpu = Quantity::from_millis(world.pick(&[100, 100, 250]));
        return spec;
    }
    for _ in 0..world.pick(&[1, 1, 2, 3]) {
        match world.rng.random_range(0..14) {
            0..4 => pick_breadth(world, &mut spec),
            4 | 5 => pick_replicas(world, &mut spec),
            6..9 => pick_version(world, &mut spec),
            9 => pick_memory(world, &mut spec),
            10 | 11 => {
                let key = world.pick(&["hz", "hz", "tcp-backlog"]).to_owned();
                if spec.config.remove(&key).is_none() {
                    spec.config.insert(key, world.pick(&["20", "50"]).into());
                }
            }
            12 => spec.storage.class = Some(world.pick(&STORAGE_CLASSES).into()),
            _ if world.chance(0.5) => spec.storage.enabled ^= true,
            _ => spec.storage.size = Quantity::from_bytes(spec.storage.size.units() * 2),
        }
    }
    match world.rng.random_range(0..20) {
        0 => (spec.image, spec.version) = (Some(BAD_IMAGE.into()), None),
        1 => drop(spec.config.insert("hz".into(), BAD_VALUE.into())),
        2 => drop(spec.config.insert("tcp-backlog".into(), BAD_VALUE.into())),
        _ => {}
    }
    spec
}
