//! Words a cluster's errors for a status or an event, which nobody answers with another apply.

use rediskube_engine::Stopped;
use rediskube_kubernetes::cluster::Error as ObjectError;
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::problem::Problem;
use rediskube_model::record::Owner;
use rediskube_reconcile::plan::Refusal;
use rediskube_reconcile::repair::{Hold, Nodes};
use rediskube_reconcile::{Cause, Finding};
use rediskube_service::cluster::{CallError, ClusterId, Error, Stop, Warning};
use schemars::JsonSchema;

use super::api::conditions::{Note, State};
use super::api::{OWNER_ANNOTATION, naming};
use crate::resources::cluster::errors::{Operation, why_unmoved};
use crate::resources::cluster::warnings;
use crate::typed::Diagnostic;

const MAX_FINDINGS: usize = 5;

/// `None` when it only stopped for someone else, or because it was told to.
pub fn failure(id: &ClusterId, error: Error) -> Option<State> {
    use rediskube_engine::CallError as _;
    let reason = reason(&error);
    let may_pass = match &error {
        error if is_interruption(error) => return None,
        Error::Unreadable(cause)
        | Error::CannotPlan(cause)
        | Error::Stopped {
            cause: Stop::Call(cause),
            ..
        } => cause.is_transient(),
        Error::ChangedSincePlan
        | Error::DeletedSincePlan
        | Error::Stopped {
            cause:
                Stop::Loop {
                    stopped: Stopped::BeyondPlan { .. },
                    ..
                },
            ..
        } => true,
        _ => false,
    };
    let note = Note::new(reason, message(id, error));
    Some(match may_pass {
        true => State::Retrying(note),
        false => State::Stalled(note),
    })
}

fn reason(error: &Error) -> &'static str {
    let Error::Stopped {
        cause: Stop::Loop { stopped, .. },
        ..
    } = error
    else {
        return error.reason();
    };
    match stopped {
        Stopped::Blocked(causes) => causes.first().map_or("Blocked", Cause::reason),
        Stopped::TimedOut { .. } => "TimedOut",
        Stopped::BeyondPlan { .. } => "BeyondPlan",
    }
}

pub fn is_interruption(error: &Error) -> bool {
    use ObjectError::{GaveWay, Interrupted, LeaseIsHeld};
    matches!(
        error,
        Error::Stopped {
            cause: Stop::Call(CallError::Kubernetes(
                GaveWay | Interrupted | LeaseIsHeld { .. }
            )),
            ..
        }
    )
}

fn message(id: &ClusterId, error: Error) -> String {
    match error {
        Error::Refused(Refusal::OwnedByAnother(owner)) => owned_by(&owner),
        Error::Refused(Refusal::InvalidArgument(problem)) => problems::<ClusterSpec>(&[problem]),
        Error::Refused(Refusal::UnsafeChange(all)) => problems::<ClusterSpec>(&all),
        Error::Stopped { cause, .. } => match cause {
            Stop::Call(error) => error.to_string(),
            Stop::Loop {
                stopped,
                cannot_move,
            } => format!("{stopped}{}", why_unmoved(cannot_move.as_deref())),
            Stop::NotGoneAfter(limit) | Stop::NotDoneAfter(limit) => {
                format!("It had not finished after {limit}.")
            }
        },
        Error::NameIsTakenByOriginal => NAME_IS_TAKEN.into(),
        Error::Protected => PROTECTED.into(),
        Error::LastBackupFailed(cause) => format!(
            "Nothing was deleted, because its last backup failed. {}\n\n\
             To delete it with no backup, set spec.forProvider.backup.onDestroy to false.",
            message(id, *cause)
        ),
        Error::ChangedSincePlan | Error::DeletedSincePlan => CHANGED_MEANWHILE.into(),
        Error::Refused(_) => texts(Operation::Update.failure(id, error).0),
        other => {
            let errors = Operation::Update.failure(id, other).0.into_iter();
            Vec::from_iter(errors.map(|it| it.detail)).join("\n\n")
        }
    }
}

pub const CHANGED_MEANWHILE: &str = "It changed while it was being read.";
pub const PROTECTED: &str =
    "Nothing was deleted. To delete it, set spec.forProvider.deletionProtection to false.";
pub const NAME_IS_TAKEN: &str = "A Redis that something else made goes by this name. To take it over, set \
    spec.forProvider.takeover to replicate and then to complete. Otherwise choose another name.";

/// The planner and the loop word their advice for Terraform.
const ADVICE: &[(&str, &str)] = &[
    (
        "accept_data_loss = true for one apply",
        "accept_data_loss to true for a while",
    ),
    ("accept_data_loss = true", "accept_data_loss to true"),
    ("accept_data_loss", "spec.forProvider.acceptDataLoss"),
    (
        "the last apply has not finished: apply again to finish it, or apply the earlier configuration to turn back",
        "the last change or repair has not finished",
    ),
    (
        ". If this configuration creates it, write rediskube_node_pool.NAME.name, so that it is planned first",
        "",
    ),
    (
        ". If this configuration creates it, write rediskube_zone_spread.NAME.name, so that it is planned first",
        "",
    ),
    (
        "An apply replaces the member",
        "The controller replaces the member",
    ),
];

pub fn in_manifest_terms(text: &str) -> String {
    (ADVICE.iter()).fold(text.to_owned(), |text, (old, new)| text.replace(old, new))
}

pub fn for_manifest(state: State) -> State {
    let reworded = |note: Note| Note::new(note.reason, in_manifest_terms(&note.message));
    match state {
        State::Working(note) => State::Working(reworded(note)),
        State::Retrying(note) => State::Retrying(reworded(note)),
        State::Stalled(note) => State::Stalled(reworded(note)),
        other => other,
    }
}

pub fn changing_owner(present: &Owner, heir: &Owner) -> Note {
    Note::new(
        "ChangingOwner",
        format!("It goes from {present} to {heir}."),
    )
}

pub fn owned_by(owner: &Owner) -> String {
    match owner {
        Owner::Terraform => format!(
            "It belongs to Terraform, so nothing was changed. To take it, set the annotation \
             {OWNER_ANNOTATION}: controller, and remove it from the state with a `removed` block."
        ),
        other => format!("It belongs to {other}, so nothing was changed."),
    }
}

pub fn problems<Args: JsonSchema>(all: &[Problem]) -> String {
    let line = |it: &Problem| {
        format!(
            "{}: {}",
            naming::path_in_manifest::<Args>(&it.path),
            it.message
        )
    };
    Vec::from_iter(all.iter().map(line)).join("\n")
}

pub fn held(hold: Hold, findings: &[Finding]) -> State {
    let message = format!("The repair holds back: {hold}. {}", found(findings));
    State::stalled(hold.into(), message)
}

/// The stall of every change while most nodes are down.
pub fn outage(nodes: Nodes) -> Option<State> {
    let hold = Hold::MostNodesDown(nodes);
    (nodes.are_mostly_down()).then(|| State::stalled(hold.into(), format!("{hold}.")))
}

pub fn found(findings: &[Finding]) -> String {
    let shown = findings.iter().take(MAX_FINDINGS);
    let lines: String = shown.map(|it| format!("\n  - {it}")).collect();
    format!("Found:{lines}")
}

pub fn warning(id: &ClusterId, warning: Warning) -> Note {
    let reason = (&warning).into();
    Note::new(reason, texts(warnings::of(id, warning)))
}

pub fn texts(diagnostics: Vec<Diagnostic>) -> String {
    let text = |it: Diagnostic| format!("{}. {}", it.summary.trim_end_matches('.'), it.detail);
    Vec::from_iter(diagnostics.into_iter().map(text)).join("\n\n")
}
