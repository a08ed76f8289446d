//! Where a cluster is in its life.

use super::Record;
use crate::takeover::Progress;

/// Worked out from the record, and never stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Something else made it, and no apply has touched it. Its record is stored nowhere.
    OnlyObserved,
    /// No apply has finished yet.
    Creating,
    /// The stored record had been deleted, and this one was made from the StatefulSets. A takeover
    /// may be under way too, which `Record::awaits_handover` tells.
    Recovered,
    /// Our members copy the original ones, and can be taken away again.
    Following,
    /// One of ours may have led, so the takeover cannot be turned back.
    HandingOver,
    /// Ours lead every shard, and some original members have yet to go.
    RetiringOriginal,
    /// The last apply has not finished.
    Changing,
    /// The last apply has finished, and no takeover is under way.
    Settled,
}

impl Stage {
    /// Whether members have run under some arguments, against which a change must be checked.
    pub fn is_created(self) -> bool {
        !matches!(self, Self::OnlyObserved | Self::Creating)
    }
}

impl Record {
    pub fn stage(&self) -> Stage {
        match self.progress() {
            _ if self.settled.is_none() && self.awaits_handover() => Stage::OnlyObserved,
            _ if self.is_recovered => Stage::Recovered,
            _ if self.settled.is_none() => Stage::Creating,
            Some(Progress::Following) => Stage::Following,
            Some(Progress::HandingOver) => Stage::HandingOver,
            _ if self.finished => Stage::Settled,
            _ if self.remaining_original().is_some() => Stage::RetiringOriginal,
            _ => Stage::Changing,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::ClusterSpec;
    use crate::layout::{Layout, Role, Seat};
    use crate::record::{Arguments, Terms};
    use crate::takeover::Original;

    type Edit = fn(&mut Record);

    const APPLIED: Edit = |record| record.settled = Some(record.target.clone());
    const FINISHED: Edit = |record| record.finished = true;
    const RECOVERED: Edit = |record| record.is_recovered = true;
    const FOLLOWING: Edit = |record| taking_over(record, Progress::Following);
    const HANDING_OVER: Edit = |record| taking_over(record, Progress::HandingOver);
    const HANDED_OVER: Edit = |record| taking_over(record, Progress::HandedOver);
    const ORIGINAL_GONE: Edit = |record| record.retiring.clear();

    fn taking_over(record: &mut Record, progress: Progress) {
        record.original = Some(Original {
            progress,
            ..Original::default()
        });
        record.retiring = vec![Seat {
            member: "0-1000".parse().unwrap(),
            role: Role::Primary,
            node: None,
            zone: None,
        }];
    }

    #[test]
    fn each_record_has_its_stage() {
        let cases: [(&str, &[Edit], Stage); 12] = [
            ("a first apply", &[], Stage::Creating),
            ("after an apply", &[APPLIED, FINISHED], Stage::Settled),
            ("a later apply", &[APPLIED], Stage::Changing),
            ("no record", &[APPLIED, RECOVERED], Stage::Recovered),
            (
                "no record in a takeover",
                &[APPLIED, RECOVERED, FOLLOWING],
                Stage::Recovered,
            ),
            ("an import", &[FOLLOWING], Stage::OnlyObserved),
            ("adding replicas", &[APPLIED, FOLLOWING], Stage::Following),
            (
                "replicas in sync",
                &[APPLIED, FOLLOWING, FINISHED],
                Stage::Following,
            ),
            ("failing over", &[APPLIED, HANDING_OVER], Stage::HandingOver),
            (
                "ours lead",
                &[APPLIED, HANDED_OVER],
                Stage::RetiringOriginal,
            ),
            (
                "taken over",
                &[APPLIED, HANDED_OVER, ORIGINAL_GONE, FINISHED],
                Stage::Settled,
            ),
            (
                "changed later",
                &[APPLIED, HANDED_OVER, ORIGINAL_GONE],
                Stage::Changing,
            ),
        ];
        for (name, edits, expected) in cases {
            let arguments = Arguments::new(ClusterSpec::named("a"));
            let mut record = Record::new(arguments, Terms::default(), Layout::default());
            edits.iter().for_each(|edit| edit(&mut record));
            assert_eq!(record.stage(), expected, "{name}");
            assert_eq!(expected.is_created(), record.settled.is_some(), "{name}");
        }
    }
}
