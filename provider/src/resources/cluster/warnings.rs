//! Words the warnings of the cluster operations.

use rediskube_reconcile::Incident;
use rediskube_service::cluster::{ClusterId, Conflict, Run, Warning};

use super::errors::remaining;
use crate::typed::{Context, Diagnostic};

const MAX_NAMED_KEYS: usize = 200;
const MAX_CAUSES: usize = 3;

pub fn report(cx: &Context, id: &ClusterId, run: Run) {
    let warnings = run.into_warnings().into_iter();
    (warnings.flat_map(|it| of(id, it))).for_each(|it| cx.warn(it));
}

pub fn of(id: &ClusterId, warning: Warning) -> Vec<Diagnostic> {
    let (summary, detail) = match warning {
        Warning::Conflicts(conflicts) => return of_conflicts(id, &conflicts),
        Warning::Incidents(incidents) => return Vec::from_iter(of_incidents(id, &incidents)),
        Warning::NotResized(causes) => {
            let shown = causes.iter().take(MAX_CAUSES).map(ToString::to_string);
            let detail = format!(
                "Where a resize fails, the member needs a restart.\n\n{}",
                Vec::from_iter(shown).join("\n\n")
            );
            ("could not resize every member in place", detail)
        }
        Warning::BackupNotRestorable(cause) => (
            "was backed up, but this release of the provider cannot restore that backup",
            format!(
                "{cause}. Each file is a whole RDB file, compressed with zstd, which a server can load."
            ),
        ),
        Warning::BackupsNotPruned(cause) => (
            "was backed up, but its old backups were not deleted",
            format!("{cause}."),
        ),
        Warning::LastBackup(url) => (
            "was backed up before its destroy",
            format!("Its data is at {url}"),
        ),
        Warning::KeptHalfRestored(url) => (
            "leaves volumes that hold an unfinished restore",
            format!(
                "They have only a part of {url}. A new cluster of this name would start from them, so delete the claims first."
            ),
        ),
        Warning::TakenOver { cleanup_advice } => {
            ("has been taken over", cleanup_advice.join("\n\n"))
        }
        Warning::FindingsRemain {
            findings,
            cannot_move,
        } => ("has findings", remaining(&findings, cannot_move.as_deref())),
    };
    vec![Diagnostic::warning(format!("{id} {summary}"), detail)]
}

pub fn of_incidents(id: &ClusterId, incidents: &[Incident]) -> Option<Diagnostic> {
    let lines: String = incidents.iter().map(|it| format!("\n  - {it}")).collect();
    (!incidents.is_empty()).then(|| {
        let detail = format!("This is not drift, so an apply alone does not repair it:{lines}");
        Diagnostic::warning(format!("{id} needs attention"), detail)
    })
}

fn of_conflicts(id: &ClusterId, conflicts: &[Conflict]) -> Vec<Diagnostic> {
    let (kept, equal): (Vec<_>, Vec<_>) = conflicts.iter().partition(|it| it.kept_as.is_some());
    let mut warnings = Vec::new();
    if !kept.is_empty() {
        warnings.push(Diagnostic::warning(
            format!("{} keys of {id} have two copies", kept.len()),
            format!(
                "A primary crashed or stalled while slots were moving, and clients then wrote keys that had been sent. \
                 Each key holds what clients have seen since. Its other copy is kept under a name that \
                 starts with rediskube:conflict:, which you can merge into the key and then delete.\n{}",
                listed(&kept)
            ),
        ));
    }
    if !equal.is_empty() {
        warnings.push(Diagnostic::warning(
            format!("{} keys of {id} were on both sides of a move, with equal values", equal.len()),
            format!(
                "A primary crashed or stalled while slots were moving. Each key has that value. Usually it was \
                 only sent twice, but a client may also have created it anew, as by a counter's first INCR.\n{}",
                listed(&equal)
            ),
        ));
    }
    warnings
}

fn listed(conflicts: &[&Conflict]) -> String {
    let line = |conflict: &&Conflict| {
        let mut line = format!("\n  {}", conflict.key);
        if conflict.database != 0 {
            line += &format!(" in database {}", conflict.database);
        }
        line.extend(conflict.kept_as.iter().map(|name| format!(": {name}")));
        line
    };
    conflicts.iter().take(MAX_NAMED_KEYS).map(line).collect()
}
