//! What a release has stored must open in every later one, and restart no pod.

use rediskube_model::layout::Role;
use rediskube_model::record::{Record, RecordError};

const VERSION_1: &str = include_str!("record-v1.json");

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
fn a_record_of_a_later_version_is_refused() {
    let later = r#"{"version": 2, "anything": "else"}"#;
    assert!(matches!(
        Record::from_json(later),
        Err(RecordError::TooNew(2))
    ));
}
