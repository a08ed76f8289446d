//! Data of every type comes back in another shape, mode and engine.

use rediskube_acceptance::{Cli, scenario};
use serde_json::json;

use super::*;

type Engine = (&'static str, &'static str);

const VALKEY: Engine = ("valkey", "9.1.0");

fn without_replicas<'a>(bed: &'a Testbed, name: &str, (engine, version): Engine) -> Cache<'a> {
    let mut cache = bed.cache(Cli::Terraform, name);
    cache
        .set("engine", json!(engine))
        .set("version", json!(version));
    cache.set("replicas_per_shard", 0);
    cache
}

/// Each shape is made from one storage, and then filled again from the other by the command.
fn comes_back(storage: &Storage, from: Engine, others: &[Engine]) {
    let name = |role: &str, engine: Engine| format!("{role}-{}", engine.1.replace('.', ""));
    let source = without_replicas(storage.bed, &name("from", from), from);
    source.apply().succeeds();
    let data = fill_with_every_type(&source);
    let [s3, file] = [storage.s3(), storage.file()].map(|place| {
        let taken = storage.back_up(&source, &place);
        assert_eq!(taken["keys"], data.key_count());
        url_of(&taken)
    });
    source.root.destroy().succeeds();

    let shapes = [
        (from, "cluster", 5, &s3, &file),
        (from, "standalone", 1, &file, &s3),
    ];
    let others = others.iter().map(|it| (*it, "cluster", 2, &s3, &file));
    for (engine, mode, shards, first, second) in shapes.into_iter().chain(others) {
        let mut cache = without_replicas(
            storage.bed,
            &name(&format!("{mode}{shards}"), engine),
            engine,
        );
        cache.set("mode", json!(mode)).set("shards", shards);
        cache.set("restore", json!({"url": first, "secret_name": SECRET}));
        cache.apply().succeeds();
        data_of(&cache).assert_equals(&data);
        let line = format!("restore default/{} --from {second} --replace", cache.name);
        storage.run(&line).succeeds().never_says("has not finished");
        data_of(&cache).assert_equals(&data);
        cache.root.destroy().succeeds();
    }
}

#[test]
fn every_type_comes_back_in_redis_6_and_7_and_from_there_in_valkey() {
    scenario("one-node").run(|bed| {
        let storage = Storage::start(bed);
        comes_back(&storage, ("redis", "6.2.6"), &[]);
        comes_back(&storage, ("redis", "7.2.11"), &[VALKEY]);
    });
}

#[test]
fn every_type_comes_back_in_redis_8_and_in_valkey() {
    scenario("one-node").run(|bed| {
        let storage = Storage::start(bed);
        comes_back(&storage, ("redis", "8.8.0"), &[]);
        comes_back(&storage, VALKEY, &[]);
    });
}
