//! What whoever asked for a task should know, before it and after it.

use rediskube_model::layout::{MemberId, Survives};
use rediskube_model::observed::Observed;
use rediskube_model::record::Record;
use rediskube_model::words::some_of;

use super::Task;
use crate::live::live_survives;
use crate::view::View;

/// How long the script of a home primary lets it be a replica in cluster mode.
pub const HOME_AFTER_SECONDS: u64 = 30;
const MAX_NAMES: usize = 12;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Note {
    #[error("{member} has no replica, so its keys are unavailable while it restarts")]
    Downtime { member: String },
    #[error("restarted {}", some_of(members, MAX_NAMES))]
    Restarted { members: Vec<String> },
    #[error("{member} is the primary of shard {shard}")]
    Leads { member: String, shard: u32 },
    #[error(
        "this does not last: the home primary {home} takes its role back once it has been in sync \
         for {HOME_AFTER_SECONDS} seconds. To keep it from leading on its node, drain that node"
    )]
    HomeReturns { home: String },
    #[error(
        "it keeps that role until an apply that restarts, moves or repairs members fails over to \
         the home primary {home}"
    )]
    LastsUntilApply { home: String },
    #[error(
        "survives is \"{live}\" for now, and should be \"{planned}\". A plan shows that as a finding"
    )]
    Weakened { live: Survives, planned: Survives },
}

impl Note {
    pub fn is_warning(&self) -> bool {
        matches!(
            self,
            Self::Downtime { .. } | Self::HomeReturns { .. } | Self::Weakened { .. }
        )
    }
}

pub fn notes_before(task: &Task, record: &Record) -> Vec<Note> {
    let is_alone = |member: &&MemberId| {
        (member.shard()).is_some_and(|shard| record.layout.shard(shard).count() == 1)
    };
    let alone = task.restarts.keys().filter(is_alone);
    let downtime = alone.map(|member| Note::Downtime {
        member: record.name_of(*member),
    });
    downtime.collect()
}

pub fn notes_after(task: &Task, record: &Record, observed: &Observed) -> Vec<Note> {
    let view = View::new(record, observed);
    let mut notes = Vec::new();
    if task.restarts.is_empty() {
        notes.extend((task.primaries.iter()).flat_map(|it| of_new_primary(&view, *it)));
    } else {
        let members = task.restarts.keys().map(|it| view.name(*it)).collect();
        notes.push(Note::Restarted { members });
    }
    let (live, planned) = (live_survives(record, observed), record.layout.survives);
    notes.extend((live < planned).then_some(Note::Weakened { live, planned }));
    notes
}

fn of_new_primary(view: &View, primary: MemberId) -> Vec<Note> {
    let (member, shard) = (view.name(primary), primary.shard().unwrap_or_default());
    let home = (view.record.layout.home_primary(shard)).filter(|home| *home != primary);
    let tenure = home.map(|home| match (view.is_sharded(), view.name(home)) {
        (true, home) => Note::HomeReturns { home },
        (false, home) => Note::LastsUntilApply { home },
    });
    [Note::Leads { member, shard }]
        .into_iter()
        .chain(tenure)
        .collect()
}
