//! What a release has stored must open in every later one, and restart no pod.

use rediskube_model::layout::Role;
use rediskube_model::record::{Record, RecordError};
use serde_json::{Value, json};

const VERSION_1: &str = include_str!("record-v1.json");
/// No one cluster would have all of these at once.
const EVERY_FIELD: &str = include_str!("record-v1-every-field.json");
const ROLES: [Role; 4] = [Role::Primary, Role::Replica, Role::Sentinel, Role::Proxy];

fn as_version_2(version_1: &str) -> Value {
    let mut stored: Value = serde_json::from_str(version_1).unwrap();
    stored["version"] = 2.into();
    stored["owner"] = json!({"kind": "terraform"});
    stored
}

#[test]
fn a_record_of_version_1_keeps_its_revisions() {
    let record = Record::from_json(VERSION_1).unwrap();
    assert_eq!(
        (record.spec().name.as_str(), record.layout.seats.len()),
        ("sessions", 6)
    );
    assert_eq!(record.pod_revision(Role::Primary), "028483a2609d69b8");
    assert_eq!(
        record.config_revision(),
        record.baseline.unwrap().config_revision
    );
}

#[test]
fn every_field_of_version_1_is_kept_and_restarts_nothing() {
    let record = Record::from_json(EVERY_FIELD).unwrap();
    assert_eq!(json!(record), as_version_2(EVERY_FIELD));
    assert_eq!(
        ROLES.map(|role| record.pod_revision(role)),
        [
            "2fa8ee94677a6afe",
            "2fa8ee94677a6afe",
            "5736fc7782aa7a48",
            "5fc009db656fd670"
        ]
    );
}

/// Only the server's image is kept in the record, so a changed default would restart pods.
#[test]
fn the_defaults_that_reach_a_pod_stay() {
    let mut record = Record::from_json(VERSION_1).unwrap();
    record.target.spec = serde_json::from_value(json!({
        "name": "sessions",
        "mode": "sentinel",
        "exporter": {"enabled": true},
        "sentinel": {"proxy": {}},
        "sidecars": {"s": {"image": "busybox"}},
        "tls": {"secret_name": "tls"},
    }))
    .unwrap();
    assert_eq!(
        ROLES.map(|role| record.pod_revision(role)),
        [
            "02510ab4ea94c09c",
            "02510ab4ea94c09c",
            "5e21eb332509f1a9",
            "7997cdbb0868c910"
        ]
    );
    assert_eq!(record.config_revision(), "259ead72467bdb34");
}

#[test]
fn a_record_of_version_2_keeps_its_owner_and_its_memory_budget() {
    let mut stored = as_version_2(EVERY_FIELD);
    stored["owner"] = json!({"kind": "controller", "name": "sessions"});
    stored["target"]["memory_rule"] = "budgeted".into();
    let mut record = Record::from_json(&stored.to_string()).unwrap();
    assert_eq!(json!(record), stored);
    assert_eq!(record.pod_revision(Role::Primary), "2fa8ee94677a6afe");
    record.target.spec = serde_json::from_value(json!({"name": "sessions"})).unwrap();
    record.target.image = "redis:8.2".into();
    assert_eq!(record.config_revision(), "66dd4f2c34791011");
}

#[test]
fn a_record_of_version_2_keeps_its_alerts_which_restart_nothing() {
    let mut stored = as_version_2(EVERY_FIELD);
    stored["target"]["spec"]["exporter"]["alerts"] = json!({
        "enabled": true,
        "labels": {"team": "shop"},
        "exclude": ["RedisReplicaLagging"],
        "memory_percent": 80,
    });
    let record = Record::from_json(&stored.to_string()).unwrap();
    assert_eq!(json!(record), stored);
    assert_eq!(record.pod_revision(Role::Primary), "2fa8ee94677a6afe");
}

#[test]
fn a_record_of_version_2_keeps_its_restore_and_its_last_backup_which_restart_nothing() {
    let mut stored = as_version_2(EVERY_FIELD);
    stored["target"]["spec"]["restore"] = json!({"url": "s3://a/b", "secret_name": "login"});
    stored["last_backup"] = "s3://a/c".into();
    stored["restoring"] = json!({
        "id": "0123456789abcdef",
        "asked": "s3://a/b",
        "url": "s3://a/b/20261229T120000.000Z-01234567",
        "replaces": true,
        "is_loaded": false,
    });
    let record = Record::from_json(&stored.to_string()).unwrap();
    assert_eq!(json!(record), stored);
    assert_eq!(record.pod_revision(Role::Primary), "2fa8ee94677a6afe");
}

#[test]
fn a_record_of_version_2_keeps_its_schedule_which_restarts_nothing() {
    let mut stored = as_version_2(EVERY_FIELD);
    stored["had_schedule"] = true.into();
    stored["target"]["spec"]["backup"] = json!({
        "url": "s3://bucket",
        "secret_name": "storage",
        "schedule": "@daily",
        "image": "ours:1",
        "keep": 3,
        "on_destroy": true,
        "timeout": "2h",
        "resources": {"cpu": "1", "memory": "1Gi", "cpu_limit": "2"},
        "service_account_name": "mine",
        "service_account_annotations": {"a": "b"},
        "pod_labels": {"c": "d"},
        "pod_annotations": {"e": "f"},
    });
    let record = Record::from_json(&stored.to_string()).unwrap();
    assert_eq!(json!(record), stored);
    assert_eq!(record.pod_revision(Role::Primary), "2fa8ee94677a6afe");
}

#[test]
fn a_record_of_a_later_version_is_refused() {
    let later = r#"{"version": 3, "anything": "else"}"#;
    assert!(matches!(
        Record::from_json(later),
        Err(RecordError::TooNew(3))
    ));
}

#[test]
fn a_record_with_no_usable_version_is_not_guessed_at() {
    for version in [json!(0), json!(-1), json!("1"), json!(null)] {
        let mut stored = as_version_2(VERSION_1);
        stored["version"] = version;
        let read = Record::from_json(&stored.to_string());
        assert!(matches!(read, Err(RecordError::Invalid(_))), "{read:?}");
    }
}

#[test]
fn a_record_of_version_2_keeps_what_a_repair_goes_by_which_restarts_nothing() {
    let mut stored = as_version_2(EVERY_FIELD);
    stored["target"]["spec"]["auto_repair"] = true.into();
    stored["is_being_destroyed"] = true.into();
    stored["scouts"] = json!(["0-1"]);
    let record = Record::from_json(&stored.to_string()).unwrap();
    assert_eq!(json!(record), stored);
    assert_eq!(record.pod_revision(Role::Primary), "2fa8ee94677a6afe");
}
