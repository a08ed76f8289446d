//! One cluster with TLS and users, from its first backup to its destroy and its return.

use rediskube_acceptance::{Authority, Cli, Signal, is_ready, scenario, wait_until};
use serde_json::json;

use super::*;

const ID: &str = "default/sessions";

fn keeps_its_newest_and_touches_nothing_else(cache: &mut Cache, storage: &Storage, folder: &str) {
    let strangers = ["notes.txt", "20200101T000000.000Z-00000000/shard-0.rdb.zst"];
    let strangers = strangers.map(|it| format!("{folder}/{it}"));
    strangers
        .iter()
        .for_each(|it| storage.write(it, b"not ours"));
    let own = || {
        url_of(
            &cache
                .bed
                .provider(&["backup", ID, "--output", "json"])
                .succeeds()
                .json(),
        )
    };
    let (first, second) = (own(), own());
    let manifest = String::from_utf8(storage.read(&format!("{second}/manifest.json"))).unwrap();
    let admin = cache.bed.secret("sessions-internal", "admin-password");
    assert!(manifest.contains("Redis 8.8.0") && manifest.contains("vectorset"));
    assert!(
        ![cache.password(), admin]
            .iter()
            .any(|it| manifest.contains(it))
    );

    cache.beside(&format!(
        r#"
        action "rediskube_backup" "it" {{
          config {{ name = "sessions" }}
        }}
        data "rediskube_backups" "it" {{
          url         = "{}"
          secret_name = "{SECRET}"
        }}
        output "backups" {{ value = data.rediskube_backups.it.backups }}"#,
        storage.s3()
    ));
    let invoked = cache.root.run(&[
        "apply",
        "-auto-approve",
        "-invoke=action.rediskube_backup.it",
    ]);
    invoked.succeeds().says("backed up");
    cache.apply().succeeds();
    let listed = cache.root.output("backups");
    let listed = Vec::from_iter(listed.as_array().unwrap().iter().map(url_of));
    assert!(listed.len() == 2 && listed[1] == second, "{listed:?}");
    assert!(
        !storage
            .minio
            .objects()
            .iter()
            .any(|it| it.starts_with(key_of(&first)))
    );
    strangers
        .iter()
        .for_each(|it| assert_eq!(storage.read(it), b"not ours"));
    cache.beside("");
}

fn a_wrong_key_is_refused_and_not_shown(storage: &Storage) {
    let mut command = storage.command(&format!("backups {}", storage.s3()));
    let refused = run(command.env("AWS_SECRET_ACCESS_KEY", "a-wrong-key"));
    refused
        .fails()
        .says("cannot list s3://backups/redis")
        .says("SignatureDoesNotMatch");
    refused.never_says("a-wrong-key");
}

fn is_destroyed_only_after_its_last_backup(cache: &Cache, storage: &Storage, folder: &str) {
    let before = cache.incarnations();
    storage.minio.stop();
    let refused = cache.root.destroy();
    refused
        .fails()
        .says("Nothing was deleted, because its last backup failed");
    assert_eq!(cache.incarnations(), before);
    storage.minio.start_again();
    let destroyed = cache.root.destroy();
    destroyed.succeeds().says(&storage.listed(folder)[0]);
    assert!(cache.pods().is_empty());
    assert_eq!(storage.listed(folder).len(), 3);
}

fn stop_half_way(cache: &Cache) {
    let apply = cache.root.spawn_apply();
    wait_until("a password", || {
        (cache
            .bed
            .read("/api/v1/namespaces/default/secrets/sessions-auth"))
        .is_some()
    });
    hold_restore_at(cache, "0-0");
    apply.signal_group(Signal::SIGINT);
    apply.wait().fails();
}

fn returns_whole_before_it_is_ready(cache: &mut Cache, folder: &str, data: &Data) {
    cache.set("shards", 2).set("replicas_per_shard", 1);
    cache.set("restore", json!({"url": folder}));
    cache
        .plan()
        .fails()
        .says("their data may be newer than the backup");
    cache.bed.kubectl(&["delete", "pvc", "--all"]).succeeds();
    let plan = cache.plan();
    plan.has_changes()
        .says("restore the data of")
        .says("old. It has");
    plan.says(&format!("with {} keys", data.key_count()));

    stop_half_way(cache);
    wait_until("a probe to say why", || {
        let events = cache.bed.list("events");
        events
            .iter()
            .any(|it| it["message"].to_string().contains("is being restored"))
    });
    assert!(!cache.pods().values().any(is_ready));
    cache.run("0-0", &["CLIENT", "UNPAUSE"]);
    cache
        .bed
        .provider(&["backup", ID])
        .fails()
        .says("its create has not finished");
    cache
        .unset("restore")
        .plan()
        .fails()
        .says("holds only a part of");

    let destroyed = cache.bed.provider(&["destroy", ID, "--confirm", ID]);
    destroyed.succeeds().says("volumes will be deleted");
    wait_until("its volumes to go", || cache.bed.list("pvc").is_empty());

    stop_half_way(cache.set("restore", json!({"url": folder})));
    cache.run("0-0", &["CLIENT", "UNPAUSE"]);
    let mut record = cache.bed.get("configmap sessions-record");
    cache
        .bed
        .kubectl(&["delete", "configmap", "sessions-record"])
        .succeeds();
    cache
        .unset("restore")
        .plan()
        .fails()
        .says("holds only a part of a backup");
    record["metadata"] = json!({"name": "sessions-record", "labels": record["metadata"]["labels"]});
    cache.bed.apply(&record.to_string());
    cache.set("restore", json!({"url": folder}));
    cache
        .set("resources", json!({"memory": "320Mi"}))
        .converge();
    assert!(cache.pods().values().all(is_ready));
    data_of(cache).assert_equals(data);
    let replicas = ["0-1", "1-1"].map(|it| cache.run(it, &["DBSIZE"]).parse::<u64>().unwrap());
    assert_eq!(replicas.iter().sum::<u64>(), data.key_count());
}

fn a_later_restore_argument_does_nothing(cache: &mut Cache) {
    let (before, keys) = (cache.incarnations(), cache.run("0-0", &["DBSIZE"]));
    cache
        .set("restore", json!({"url": "file:///nothing/here"}))
        .converge();
    cache.unset("restore").converge();
    assert_eq!(
        (cache.incarnations(), cache.run("0-0", &["DBSIZE"])),
        (before, keys)
    );
}

#[test]
fn a_cluster_is_backed_up_destroyed_and_made_again_from_its_backup() {
    scenario("one-node").run(|bed| {
        let (mut cache, storage) = (bed.cache(Cli::Terraform, "sessions"), Storage::start(bed));
        let folder = format!("{}/{ID}", storage.s3());
        let names = [
            "*.sessions-members.default.svc.cluster.local",
            "sessions.default.svc.cluster.local",
        ];
        cache.certificate =
            Some(Authority::named("ca").issue(bed, "certificate", &names.map(String::from)));
        cache.set(
            "tls",
            json!({"secret_name": "certificate", "client_auth": true}),
        );
        cache.set(
            "acl",
            json!({"users": {"default": {"rules": "~* &* +@all -psync -sync -restore"}}}),
        );
        let backup =
            json!({"url": storage.s3(), "secret_name": SECRET, "keep": 2, "on_destroy": true});
        cache
            .set("replicas_per_shard", 0)
            .set("backup", backup)
            .converge();
        fill_with_every_type(&cache);

        keeps_its_newest_and_touches_nothing_else(&mut cache, &storage, &folder);
        a_wrong_key_is_refused_and_not_shown(&storage);
        add_many_keys(&cache, 40_000);
        let data = data_of(&cache);
        is_destroyed_only_after_its_last_backup(&cache, &storage, &folder);
        returns_whole_before_it_is_ready(&mut cache, &folder, &data);
        a_later_restore_argument_does_nothing(&mut cache);

        let earlier = storage.listed(&folder);
        for _ in 0..3 {
            bed.provider(&["backup", ID]).succeeds();
        }
        assert_eq!(storage.listed(&folder)[2..], earlier);
    });
}
