//! Whether a cluster can be backed up as it is, and from which members.

use rediskube_model::layout::MemberId;
use rediskube_model::observed::Observed;
use rediskube_model::record::{Record, Stage};
use rediskube_model::slots::Slots;

use crate::maintenance::Refusal;
use crate::restore::{Holder, holders_in};
use crate::view::View;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    pub primary: MemberId,
    /// A replica that is in sync or, with none, the primary.
    pub member: MemberId,
    pub slots: Slots,
}

/// It needs only the servers' own answers. An apply that has not finished is no obstacle, since
/// that is when a backup is needed most.
pub fn sources(record: &Record, observed: &Observed) -> Result<Vec<Source>, Refusal> {
    if record.stage() == Stage::Creating {
        return Err(Refusal::CreateUnfinished);
    }
    // A backup of half the data would push a whole one out.
    if let Some(restoring) = &record.restoring {
        return Err(Refusal::RestoreUnfinished(restoring.asked.clone()));
    }
    let view = View::new(record, observed);
    let source = |holder: Holder| {
        let is_idle = |it: &MemberId| view.server(*it).map(|it| it.files_are_whole);
        let replicas = holder.replicas.into_iter().filter(|it| !it.is_original());
        let member = replicas.rev().max_by_key(is_idle).unwrap_or(holder.primary);
        if member.is_original() {
            let shard = member.shard().unwrap_or_default();
            return Err(Refusal::NoMemberOfOurs { shard });
        }
        Ok(Source {
            primary: holder.primary,
            member,
            slots: holder.slots,
        })
    };
    holders_in(&view)?.into_iter().map(source).collect()
}

/// Where a destroy must first put a backup. A create that did not finish has no data of its own.
pub fn last_backup_url(record: &Record) -> Option<&str> {
    let backup = record.spec().backup.as_ref().filter(|it| it.on_destroy)?;
    record.stage().is_created().then_some(&backup.url)
}

/// Whether an earlier destroy took its last backup, and then began to remove the members.
pub fn is_past_last_backup(record: &Record, observed: &Observed) -> bool {
    record.last_backup.is_some() && observed.members.values().any(|it| it.workload.is_none())
}
