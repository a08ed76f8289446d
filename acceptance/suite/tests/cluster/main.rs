//! `rediskube_cluster` on real Redis processes.

mod admission;
mod authority;
mod backup;
mod bad_change;
mod change;
mod clients;
mod create;
mod delays;
mod destroy;
mod drift;
mod engines;
mod external;
mod forecast;
mod guide_clients;
mod guide_users;
mod import;
mod interrupt;
mod mend;
mod monitoring;
mod moves;
mod on_call;
mod operations;
mod outage;
mod reads;
mod released;
mod resize;
mod reviewed;
mod schedule;
mod scripts;
mod security;
mod sentinel;
mod settings;
mod tls_stages;
mod unattended;
mod volumes;

use rediskube_acceptance::{Cache, Cli, Testbed, eventually};
use serde_json::json;

/// Three shards with one replica each, safe against the loss of a zone.
fn zone_safe(bed: &Testbed, cli: Cli) -> Cache<'_> {
    let mut cache = bed.cache(cli, "sessions");
    cache
        .set("survive", r#""zone""#)
        .set("node_selector", r#"{ role = "cache" }"#);
    cache
}

/// A primary, two replicas and three sentinels, safe against the loss of a zone.
fn with_sentinels(bed: &Testbed, cli: Cli) -> Cache<'_> {
    let mut cache = zone_safe(bed, cli);
    cache
        .set("mode", r#""sentinel""#)
        .set("replicas_per_shard", 2);
    cache
}

/// Three shards, applied with Terraform.
fn running(bed: &Testbed) -> Cache<'_> {
    let cache = zone_safe(bed, Cli::Terraform);
    cache.converge();
    cache
}

/// Writes `count` keys of `bytes` each, beside those of any writer.
fn fill(cache: &Cache, count: usize, bytes: usize) {
    // A Service leads to a pod a moment after that is ready.
    let mut connection = eventually("the Service", || cache.endpoint().connect_cluster());
    let mut pipeline = redis::cluster::cluster_pipe();
    for number in 0..count {
        pipeline
            .set(format!("filler:{number}"), "x".repeat(bytes))
            .ignore();
    }
    pipeline.exec(&mut connection).unwrap();
}

/// Has the API server answer 500 to every write of these members' StatefulSets, until `let_go`.
fn hold_up(bed: &Testbed, members: &[&str]) {
    let selector = json!({"matchExpressions": [{"key": "rediskube.io/member", "operator": "In", "values": members}]});
    bed.fail_stateful_sets("UPDATE", ("objectSelector", selector));
}

fn let_go(bed: &Testbed) {
    bed.kubectl(&["delete", "validatingwebhookconfiguration", "broken"])
        .succeeds();
}

fn slots_of(cache: &Cache, member: &str) -> usize {
    let nodes = cache.run(member, &["CLUSTER", "NODES"]);
    let own = nodes.lines().find(|line| line.contains("myself")).unwrap();
    let ranges = own
        .split(' ')
        .skip(8)
        .filter(|range| !range.starts_with('['));
    let bounds = ranges.map(|range| range.split_once('-').unwrap_or((range, range)));
    bounds
        .map(|(start, end)| end.parse::<usize>().unwrap() + 1 - start.parse::<usize>().unwrap())
        .sum()
}
