//! Where `replica_host` leads.

use std::collections::BTreeSet;

use rediskube_acceptance::{Cache, eventually};

/// Waits until the members that answer a run of new connections are these and no others.
#[track_caller]
pub fn go_to(cache: &Cache, members: &[&str]) {
    let wanted = members.iter().map(|it| cache.info(it, "run_id").unwrap());
    let wanted = BTreeSet::from_iter(wanted);
    let endpoint = cache.at("sessions-proxy-reads");
    let answering = || -> Option<String> {
        let info: redis::InfoDict = redis::cmd("INFO")
            .query(&mut endpoint.connect().ok()?)
            .ok()?;
        info.get("run_id")
    };
    eventually(&format!("reads to go to {members:?}"), || {
        let reached = BTreeSet::from_iter((0..16).map(|_| answering().unwrap_or_default()));
        if reached == wanted {
            Ok(())
        } else {
            Err(format!("{reached:?}"))
        }
    });
}

/// With `0-0` as the primary of two replicas. It leaves them as they were.
pub fn spread_over_the_replicas_in_sync(cache: &Cache) {
    assert_eq!(
        cache.state()["replica_host"],
        "sessions-proxy-reads.default.svc.cluster.local"
    );
    go_to(cache, &["0-1", "0-2"]);
    let as_admin = |member: &str, command: &str| {
        let script = format!(". /rediskube/scripts/common.sh; cli {command}");
        cache.bed.sh(&cache.pod_name(member), &script).succeeds();
    };
    for (member, left) in [("0-1", "0-2"), ("0-2", "0-0")] {
        as_admin(member, "CONFIG SET masteruser nobody");
        as_admin(member, "CLIENT KILL TYPE master");
        go_to(cache, &[left]);
    }
    for member in ["0-1", "0-2"] {
        as_admin(member, "CONFIG SET masteruser rediskube-replication-0");
    }
    go_to(cache, &["0-1", "0-2"]);
}
