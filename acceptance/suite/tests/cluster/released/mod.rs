//! What a release has stored opens whole in this one, and no pod restarts for it.
//!
//! Each folder here is from one release: a configuration, and what an apply of it on the scenario
//! `one-node` left in the state, in Kubernetes and on the volumes. They are never rewritten.

mod folder;

use std::fs;

use rediskube_acceptance::{Cache, Cli, Root, Testbed, eventually, scenario};
use serde_json::json;

use folder::Folder;

#[test]
fn what_release_0_1_0_stored_opens_and_restarts_nothing() {
    scenario("one-node").run(opens_the_first_release);
}

#[test]
fn what_release_0_2_0_stored_opens_and_restarts_nothing() {
    scenario("one-node").run(|bed| opens(bed, "0.2.0"));
}

fn opens(bed: &Testbed, release: &str) {
    let folder = Folder::of(release);
    if !folder.is_filled() && release == env!("CARGO_PKG_VERSION") {
        folder.fill(bed);
        panic!("the folder of {release} has now been filled: commit it, and run this again");
    }
    bed.prepare_controller(&[]);
    let root = folder.open(bed);
    let caches = caches_of(bed, &folder);
    let before = Vec::from_iter(caches.iter().map(Cache::incarnations));

    let _controller = bed.controller(&[]);
    let managed = bed.redis_cluster("managed", &json!({}));
    assert_eq!(managed.settles()["owns"], "managed");
    root.apply().succeeds().says("0 added").says("0 destroyed");
    root.plan().is_empty_plan();
    for (cache, before) in caches.iter().zip(before) {
        assert_eq!(cache.incarnations(), before);
        assert_eq!(stored_by(cache), release);
    }

    let standalone = &caches[2];
    standalone.run("0-0", &["FLUSHALL"]);
    let url = format!("{}/default/cluster", folder.backup_url());
    bed.provider(&["restore", "default/standalone", "--from", &url])
        .succeeds();
    assert_eq!(stored_by(standalone), release);
}

fn caches_of<'a>(bed: &'a Testbed, folder: &Folder) -> Vec<Cache<'a>> {
    let names = folder.clusters();
    Vec::from_iter(names.iter().map(|it| bed.cache(Cli::Terraform, it)))
}

fn opens_the_first_release(bed: &Testbed) {
    let release = "0.1.0";
    let folder = Folder::of(release);
    let root = folder.open(bed);
    let caches = caches_of(bed, &folder);
    let before: Vec<_> = caches.iter().map(|cache| cache.incarnations()).collect();
    let records = || Vec::from_iter(caches.iter().map(|it| bed.record(&it.name)));
    let stored_records = records();
    root.plan().has_changes();
    assert_eq!(records(), stored_records, "a plan writes nothing");
    // It may bring the scripts up to date.
    root.apply().succeeds().says("0 added").says("0 destroyed");
    for migrated in records() {
        assert_eq!(migrated["version"], 2);
        assert_eq!(migrated["owner"], json!({"kind": "terraform"}));
    }
    let warning = "keeps the maxmemory of an earlier release";
    root.plan().is_empty_plan().says(warning);
    for (cache, before) in caches.iter().zip(before) {
        assert_eq!(cache.incarnations(), before);
        assert_eq!(stored_by(cache), release);
    }

    // The new scripts must start in the old pod, and refuse a volume of a later release.
    let (cache, pod) = (&caches[0], caches[0].pod_name("0-0"));
    let format = bed.claim_folder(&cache.claim_name("0-0")).join(".format");
    let own = fs::read(&format).unwrap();
    fs::write(&format, "99\n").unwrap();
    bed.kill_container(&pod, "redis");
    eventually("the volume to be refused", || {
        let log = bed.kubectl(&["logs", &pod]);
        log.stdout
            .contains("format 99: upgrade")
            .then_some(())
            .ok_or(log)
    });
    fs::write(&format, own).unwrap();
    bed.wait_ready(&pod);
    assert_eq!(stored_by(cache), release);
    assert_eq!(max_memory(cache), 180 << 20);

    let target = "-target=rediskube_cluster.this[\"standalone\"]";
    root.run(&["destroy", "-auto-approve", target]).succeeds();
    root.apply().succeeds().says("1 added");
    assert_eq!(stored_by(&caches[1]), release);
    assert_eq!(max_memory(&caches[1]), 180 << 20, "on retained volumes");

    only_its_owner_changes_it(bed, &root, "standalone");
}

fn only_its_owner_changes_it(bed: &Testbed, root: &Root, name: &str) {
    let mut handed_over = bed.record(name);
    handed_over["owner"] = json!({"kind": "controller", "name": "other"});
    let patch = json!({"data": {"record.json": handed_over.to_string()}}).to_string();
    bed.kubectl(&[
        "patch",
        "configmap",
        &format!("{name}-record"),
        "-p",
        &patch,
    ])
    .succeeds();
    bed.kubectl(&["delete", "service", name]).succeeds();
    let target = format!("-target=rediskube_cluster.this[\"{name}\"]");
    for command in ["apply", "destroy"] {
        root.run(&[command, "-auto-approve", &target])
            .fails()
            .says("belongs to the controller's object other");
        assert_eq!(bed.record(name), handed_over, "after {command}");
    }
}

fn max_memory(cache: &Cache) -> u64 {
    cache.info("0-0", "maxmemory").unwrap().parse().unwrap()
}

/// A primary that has just started is ready two seconds before it serves.
fn stored_by(cache: &Cache) -> String {
    eventually("the member to serve", || {
        let reply = cache.member("0-0").cli(&["GET", "stored-by"]);
        match reply.code {
            0 => Ok(reply.stdout.trim().to_owned()),
            _ => Err(reply),
        }
    })
}
