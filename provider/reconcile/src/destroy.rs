//! The order in which a cluster's objects are deleted.

use rediskube_model::leftovers::{Leftover, Part, Progress};
use rediskube_model::record::Stage;

use crate::plan::Snapshot;

#[derive(Debug, PartialEq, Eq)]
pub enum Next<'a, K> {
    /// These are safe in any order, and all at once.
    Delete(Vec<&'a Leftover<K>>),
    /// The servers write the last of their data as they stop.
    WaitForPods,
    Done,
}

/// The record goes last, so that a destroy that is cut off can be run again.
const ORDER: [&[Part]; 5] = [
    &[Part::Schedule],
    &[Part::StatefulSet],
    &[Part::Pod],
    &[Part::Shared, Part::Claim],
    &[Part::Record],
];

pub fn next<K>(leftovers: &[Leftover<K>], keep_volumes: bool) -> Next<'_, K> {
    for parts in ORDER {
        let with = |progress: Progress| {
            leftovers.iter().filter(move |it| {
                parts.contains(&it.part)
                    && it.progress == progress
                    && !(keep_volumes && it.part == Part::Claim)
            })
        };
        let existing: Vec<_> = with(Progress::Exists).collect();
        if !existing.is_empty() {
            return Next::Delete(existing);
        }
        if with(Progress::Stopping).next().is_some() {
            return Next::WaitForPods;
        }
    }
    Next::Done
}

/// A create that never finished has no say over the volumes that an earlier cluster has left.
pub fn has_inherited(
    Snapshot {
        record, observed, ..
    }: &Snapshot,
    claims: &[String],
) -> bool {
    let is_its_own = |name: &String| {
        observed.members.iter().any(|(member, state)| {
            member.claim_name(&record.spec().name) == *name
                && state.claim.as_ref().is_some_and(|claim| !claim.was_kept)
        })
    };
    record.stage() == Stage::Creating && !claims.iter().all(is_its_own)
}

#[cfg(test)]
mod tests {
    use Part::{Claim, Pod, Record, Schedule, Shared, StatefulSet};
    use Progress::{Deleted, Exists, Stopping};

    use super::*;

    fn verdict(left: &[(Part, Progress)], keep_volumes: bool) -> String {
        let leftover = |&(part, progress)| Leftover {
            part,
            kind: (),
            name: format!("{part:?}"),
            progress,
        };
        let leftovers: Vec<_> = left.iter().map(leftover).collect();
        match next(&leftovers, keep_volumes) {
            Next::Delete(all) => {
                (all.iter().map(|it| it.name.as_str()).collect::<Vec<_>>()).join(" ")
            }
            other => format!("{other:?}"),
        }
    }

    #[test]
    fn nothing_goes_from_under_a_running_server_and_the_record_goes_last() {
        let rest = [(Record, Exists), (Shared, Exists), (Claim, Exists)];
        for (case, members, expected) in [
            (
                "a StatefulSet would replace its pod",
                &[(Pod, Exists), (StatefulSet, Exists)][..],
                "StatefulSet",
            ),
            (
                "a pod outlived its StatefulSet",
                &[(Pod, Stopping), (Pod, Exists)],
                "Pod",
            ),
            (
                "a backup would find no server",
                &[(StatefulSet, Exists), (Schedule, Exists)],
                "Schedule",
            ),
            (
                "a finalizer keeps the CronJob",
                &[(StatefulSet, Exists), (Schedule, Deleted)],
                "StatefulSet",
            ),
            ("a server is saving", &[(Pod, Stopping)], "WaitForPods"),
            ("a pod's node is down", &[(Pod, Deleted)], "Shared Claim"),
        ] {
            assert_eq!(
                verdict(&[&rest, members].concat(), false),
                expected,
                "{case}"
            );
        }
        assert_eq!(
            verdict(&[(Record, Exists), (Claim, Deleted)], false),
            "Record"
        );
        assert_eq!(verdict(&[(Claim, Deleted)], false), "Done");
    }

    #[test]
    fn kept_volumes_are_never_deleted() {
        assert_eq!(
            verdict(&[(Claim, Exists), (Shared, Exists)], true),
            "Shared"
        );
        assert_eq!(
            verdict(&[(Claim, Exists), (Record, Exists)], true),
            "Record"
        );
        assert_eq!(verdict(&[(Claim, Exists)], true), "Done");
    }
}
