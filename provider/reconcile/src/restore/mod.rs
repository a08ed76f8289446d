//! When a restore is due, whether its data fits, and its place in the loop.

mod fit;
mod holders;
mod modules;

use rediskube_model::cluster::ClusterSpec;
use rediskube_model::inventory::Inventory;
use rediskube_model::problem::Problem;
use rediskube_model::record::{Record, Restoring};
use rediskube_model::step::Step;

use crate::change::kept_claims;
use crate::obstacle::{Cause, Obstacle};
use crate::verdict::{Next, Verdict, wait};
use crate::view::View;
pub use fit::{Room, Unfit};
pub(crate) use holders::holders_in;
pub use holders::{Doubt, Holder, holders};

/// What a create has to load.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Due<'a> {
    Nothing,
    /// From this URL, from the start.
    New(&'a str),
    Resumed(&'a Restoring),
}

/// `unfinished` is the record that an earlier try of this create has left.
pub fn due<'a>(spec: &'a ClusterSpec, unfinished: Option<&'a Record>) -> Result<Due<'a>, Problem> {
    let asked = spec.restore.as_ref().map(|it| it.url.as_str());
    let Some(record) = unfinished else {
        return Ok(asked.map_or(Due::Nothing, Due::New));
    };
    let destroy = format!(
        "run `terraform-provider-rediskube destroy {}/{}` and apply again",
        spec.namespace, spec.name
    );
    let refuse = |message: String| Err(Problem::new(&["restore"], message));
    match (record.restoring.as_ref(), asked) {
        _ if record.settled.is_some() => Ok(Due::Nothing),
        (Some(restoring), Some(url)) if restoring.asked == url => Ok(Due::Resumed(restoring)),
        (Some(_), Some(url)) => Ok(Due::New(url)),
        (Some(restoring), None) => refuse(format!(
            "the cluster holds only a part of {}. Set restore again to finish that or, to start empty, {destroy}",
            restoring.url
        )),
        // It was not kept from its clients, so it may hold their writes.
        (None, Some(_)) if record.spec().restore.is_none() => refuse(format!(
            "this create was begun without it. Finish the create and use the command restore, or {destroy}"
        )),
        (None, Some(url))
            if record
                .spec()
                .restore
                .as_ref()
                .is_some_and(|it| it.url != url) =>
        {
            refuse(format!(
                "the cluster already holds the data of the earlier URL. Set that again to finish the create, or {destroy}"
            ))
        }
        (None, _) => Ok(Due::Nothing),
    }
}

/// For a cluster that does not exist yet. `replaced` is the one that the same apply destroys first.
pub(crate) fn check_no_kept_volumes(
    spec: &ClusterSpec,
    replaced: Option<&Record>,
    inventory: &Inventory,
) -> Result<(), Problem> {
    let are_kept = replaced.is_none_or(|it| it.spec().storage.retain)
        && kept_claims(spec, inventory).any(|(_, member)| spec.has_claim(member));
    if spec.restore.is_none() || !are_kept {
        return Ok(());
    }
    let message = format!(
        "the volumes of an earlier {0} are kept, and their data may be newer than the backup. \
         Remove restore to start from them, or delete the claims data-{0}-*",
        spec.name
    );
    Err(Problem::new(&["restore"], message))
}

/// An apply never goes on with a restore that a command began, since nobody has reviewed that.
pub(crate) fn at_create(view: &View) -> Verdict {
    view.record.awaits_its_data().then(|| load(view))?
}

pub(crate) fn load(view: &View) -> Verdict {
    let restoring = view.record.restoring.as_ref()?;
    if let Err(doubt) = holders_in(view) {
        let reason = doubt.to_string();
        return wait([Obstacle::lasting(120, Cause::RestoreMustWait { reason })]);
    }
    Some(Next::Steps(vec![match restoring.is_loaded {
        false => Step::Restore,
        true => Step::EndRestore,
    }]))
}

/// The record to store once `step` has succeeded, if no observation would show that it has.
pub fn after(record: &Record, step: &Step) -> Option<Record> {
    let restoring = match step {
        Step::Restore => record.restoring.clone().map(|it| Restoring {
            is_loaded: true,
            ..it
        }),
        Step::EndRestore => None,
        _ => return None,
    };
    Some(Record {
        restoring,
        ..record.clone()
    })
}
