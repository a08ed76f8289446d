//! What a phase answers.

use rediskube_model::layout::MemberId;
use rediskube_model::record::Record;
use rediskube_model::step::{Action, Step};

use crate::obstacle::Obstacle;
use crate::view::View;

#[derive(Clone, Debug, PartialEq)]
pub enum Next {
    /// These are safe in any order, and all at once, except that promotions take turns.
    Steps(Vec<Step>),
    /// Store this record, and go on from it.
    Save(Box<Record>),
    Wait(Vec<Obstacle>),
    Done,
}

/// What one phase wants: `None` when it is content.
pub(crate) type Verdict = Option<Next>;

pub(crate) fn steps(actions: impl IntoIterator<Item = (MemberId, Action)>) -> Verdict {
    let steps: Vec<Step> = actions
        .into_iter()
        .map(|(member, action)| Step::On(member, action))
        .collect();
    (!steps.is_empty()).then_some(Next::Steps(steps))
}

pub(crate) fn wait(obstacles: impl IntoIterator<Item = Obstacle>) -> Verdict {
    let obstacles: Vec<Obstacle> = obstacles.into_iter().collect();
    (!obstacles.is_empty()).then_some(Next::Wait(obstacles))
}

/// The first action, or else every obstacle: one phase that waits holds up no other.
pub(crate) fn gather(verdicts: impl IntoIterator<Item = Verdict>) -> Verdict {
    let mut obstacles = Vec::new();
    for verdict in verdicts.into_iter().flatten() {
        match verdict {
            Next::Wait(more) => obstacles.extend(more),
            action => return Some(action),
        }
    }
    wait(obstacles)
}

pub(crate) fn amend(view: &View, edit: impl FnOnce(&mut Record)) -> Verdict {
    let mut record = view.record.clone();
    edit(&mut record);
    (record != *view.record).then(|| Next::Save(Box::new(record)))
}
