//! What only an apply can mend, and that it asks before it discards data.

use std::fs;

use rediskube_acceptance::{Cache, is_ready, scenario, wait_until};

use crate::running;

fn corrupt(cache: &Cache, member: &str) {
    let folder = cache
        .bed
        .claim_folder(&cache.claim_name(member))
        .join("appendonlydir");
    let files = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    for file in files.filter(|file| file.to_string_lossy().ends_with(".incr.aof")) {
        fs::write(file, "not a command\r\n".repeat(50)).unwrap();
    }
}

fn await_crash_loop(cache: &Cache, member: &str) {
    cache
        .bed
        .wait_for_pod(&cache.pod_name(member), "a crash loop", |pod| {
            pod["status"]["containerStatuses"][0]["state"]["waiting"]["reason"]
                == "CrashLoopBackOff"
        });
}

#[test]
fn a_corrupt_file_and_a_lost_volume_are_mended_from_the_other_copy() {
    scenario("three-zones").run(|bed| {
        let mut cache = running(bed);
        let written = cache.writer().stop();
        cache.settle();
        corrupt(&cache, "0-0");
        bed.kill_container("sessions-0-0-0", "redis");
        bed.kubectl(&["delete", "pvc", "data-sessions-1-0", "--wait=false"])
            .succeeds();
        bed.delete_pod("sessions-1-0-0");
        await_crash_loop(&cache, "0-0");
        cache
            .plan()
            .has_changes()
            .says("sessions-0-0 cannot read its data")
            .says("data-sessions-1-0");
        cache.converge();
        written.is_all_there();

        let nodes = ["2-0", "2-1"].map(|member| cache.node_of(member));
        bed.stop_nodes(&nodes);
        corrupt(&cache, "2-0");
        corrupt(&cache, "2-1");
        bed.start_nodes(&nodes);
        await_crash_loop(&cache, "2-0");
        let claim = bed.get("pvc data-sessions-2-0")["metadata"]["uid"].clone();
        cache
            .apply()
            .fails()
            .says("no other member has the data of shard 2")
            .says("accept_data_loss = true");
        assert_eq!(bed.get("pvc data-sessions-2-0")["metadata"]["uid"], claim);
        cache.set("accept_data_loss", true).converge();
        cache.endpoint().check_cluster().succeeds();
        let (missing, all) = (written.missing().len(), written.acknowledged.len());
        assert!(
            missing > 0 && missing < all / 2,
            "{missing} of {all}: one shard in three was lost"
        );
    });
}

pub fn a_lost_majority_is_mended_while_its_nodes_are_still_down(cache: &mut Cache) {
    let bed = cache.bed;
    cache
        .set("config", r#"{ cluster-node-timeout = "3000" }"#)
        .converge();
    let written = cache.writer().stop();
    cache.settle();
    let nodes = ["0-0", "1-0"].map(|member| cache.node_of(member));
    assert!(
        ["0-1", "1-1", "2-0"]
            .iter()
            .all(|member| !nodes.contains(&cache.node_of(member)))
    );
    bed.stop_nodes(&nodes);
    wait_until("Kubernetes to notice", || {
        nodes
            .iter()
            .all(|node| !is_ready(&bed.get(&format!("node {node}"))))
    });
    assert!(!cache.leads("0-1") && !cache.leads("1-1"));

    cache.converge_saying("remove sessions-0-0, sessions-1-0");
    written.is_all_there();
    let later = cache.writer().stop();
    bed.start_nodes(&nodes);
    cache.heals();
    later.is_all_there();
}
