//! An obstacle's key decides whether the loop's clock for it runs on or starts anew.

use rediskube_model::observed::{PodError, PodErrorKind};
use rediskube_model::quantity::Quantity;
use rediskube_reconcile::{Cause, Obstacle};

/// A cause, from what it is about and from a detail that may change while it lasts.
type Make = fn(u32, u32) -> Cause;

fn key(cause: Cause) -> String {
    Obstacle::passing(cause).key()
}

#[test]
fn a_key_follows_the_subject_and_not_the_details() {
    let cases: [Make; 8] = [
        |subject, detail| Cause::PodError {
            member: subject.to_string(),
            error: PodError {
                kind: PodErrorKind::Crashing,
                message: detail.to_string(),
            },
        },
        |subject, detail| Cause::Unreachable {
            member: subject.to_string(),
            error: detail.to_string(),
        },
        |subject, detail| Cause::LastCopyUnreadable {
            member: subject.to_string(),
            shard: 0,
            error: detail.to_string(),
        },
        |subject, detail| Cause::VolumeNotGrown {
            claim: subject.to_string(),
            present: Quantity::from_bytes(1),
            wanted: Quantity::from_bytes(2),
            news: Some(detail.to_string()),
        },
        |shard, detail| Cause::ReceiverFull {
            shard,
            member: detail.to_string(),
            needed_bytes: u64::from(detail) << 20,
            max_bytes: 0,
            way_out: "",
        },
        |shard, detail| Cause::ShardHasNoPrimary {
            shard,
            causes: vec![Cause::ReceiverNotReady { shard: detail }],
        },
        |subject, detail| Cause::CallFailed {
            activity: subject.to_string(),
            error: detail.to_string(),
        },
        |subject, detail| match detail {
            1 => Cause::NoEffect {
                activity: subject.to_string(),
            },
            _ => Cause::CallFailed {
                activity: subject.to_string(),
                error: String::new(),
            },
        },
    ];
    for make in cases {
        let reason = make(1, 1).reason();
        assert_eq!(key(make(1, 1)), key(make(1, 2)), "{reason}");
        assert_ne!(key(make(1, 1)), key(make(2, 1)), "{reason}");
    }
}

#[test]
fn a_key_of_the_whole_cluster_ignores_which_member_shows_it() {
    let cases: [fn(String) -> Cause; 2] = [
        |member| Cause::TablesDisagree { member },
        |copy| Cause::OriginalLostData {
            original: copy.clone(),
            original_keys: 0,
            copy,
            copy_keys: 1,
        },
    ];
    for make in cases {
        assert_eq!(key(make("one".into())), key(make("other".into())));
    }
}
