//! The life of a cluster under the controller's pods, on the stand-in and on real kubelets alike.

use serde_json::{Value, json};

use crate::{
    CONTROLLER_NAME, CONTROLLER_NAMESPACE, Cache, Manifest, Minio, OUR_IMAGE, Testbed, run,
    wait_for, wait_until,
};

impl Testbed {
    /// Creates, reshards, upgrades, backs up and deletes it under a writing client.
    pub fn runs_a_cluster_by_manifests_alone(&self) {
        let minio = self.minio();
        minio.write_secret(self, "storage");
        self.controller_in_pods(&["--storage-endpoint", &minio.endpoint()]);

        let backup = json!({"url": minio.url(), "secretName": "storage", "onDestroy": true});
        let arguments = json!({"version": "7.2.11", "shards": 1, "backup": backup});
        let mut cluster = self.redis_cluster("sessions", &arguments);
        cluster.apply().settles();
        let servers = cluster.servers();
        let writer = servers.writer();
        let deployment = format!("deployment/{CONTROLLER_NAME}");
        let rollout = ["rollout", "status", "--timeout=3m", &deployment];
        self.kubectl(&[&rollout[..], &["-n", CONTROLLER_NAMESPACE]].concat())
            .succeeds();

        reshard_while_the_leader_is_killed(&mut cluster, &servers);
        upgrade_and_schedule_backups(&mut cluster, &servers);
        wait_for("a scheduled backup", || backups(self, &minio).pop());

        let written = writer.stop();
        written.is_all_there();
        let keys_in = |member: &String| servers.run(member, &["DBSIZE"]).parse::<u64>();
        let keys: Result<u64, _> = servers.primaries().iter().map(keys_in).sum();
        let secret = "default/storage";
        cluster.delete().goes();
        wait_until("the members to go", || servers.pods().is_empty());
        let last = backups(self, &minio).remove(0);
        assert_eq!(last["keys"], keys.expect("a number"), "{last}");
        let events = self.list("events --field-selector reason=LastBackup");
        let url = last["url"].as_str().expect("a URL");
        assert!(json!(events).to_string().contains(url), "{events:?}");
        self.provider(&["verify", url, "--secret", secret])
            .succeeds();
    }
}

fn reshard_while_the_leader_is_killed(cluster: &mut Manifest, servers: &Cache) {
    let bed = cluster.bed;
    cluster.argument("shards", 2).apply();
    bed.pod_address(&servers.pod_name("1-0"));
    let leader = bed.leader().expect("a leader");
    let (pod, _) = leader.split_once('_').expect("the name of a pod");
    bed.kill_container(&format!("{CONTROLLER_NAMESPACE}/{pod}"), "controller");
    let changing = bed.lease_holder("default", "sessions-record");
    assert!(changing.is_some(), "the change had ended before the kill");
    assert_eq!(cluster.settles()["shards"], 2);
    assert_ne!(bed.leader(), Some(leader));
    servers.endpoint().check_cluster().succeeds();
}

/// In one change, so that the first tick of the schedule passes while the members restart.
fn upgrade_and_schedule_backups(cluster: &mut Manifest, servers: &Cache) {
    cluster
        .argument("version", "8.8.0")
        .argument("backup.schedule", "* * * * *")
        .argument("backup.image", OUR_IMAGE)
        .apply()
        .settles();
    let members = servers.data_members();
    assert_eq!(members.len(), 4);
    for member in members {
        let version = servers.info(&member, "redis_version");
        assert_eq!(version.as_deref(), Some("8.8.0"), "{member}");
    }
}

/// Newest first.
fn backups(bed: &Testbed, minio: &Minio) -> Vec<Value> {
    let mut list = bed.provider_command();
    list.args(["backups", &minio.url(), "--output", "json"]);
    let mut listed = run(list.envs(minio.env())).succeeds().json();
    serde_json::from_value(listed["backups"].take()).expect("a list")
}
