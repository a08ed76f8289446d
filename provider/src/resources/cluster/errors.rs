//! Words the errors of the cluster operations.

use rediskube_model::problem::Problem;
use rediskube_model::survey::Unreachable;
use rediskube_placement as placement;
use rediskube_reconcile::Finding;
use rediskube_reconcile::maintenance::Request;
use rediskube_reconcile::plan::Refusal;
use rediskube_service::cluster::{ClusterId, Error, Stop};

use crate::resources::{NAME_IS_TAKEN, changed_since_plan};
use crate::typed::{Diagnostic, Errors, invalid};

const RAISED_TIMEOUT: &str = "\n\ncluster-node-timeout was raised for the move of a large key. \
    If the next plan shows it as drift, a failover takes ten minutes until you apply again.";

#[derive(Clone, Copy)]
pub enum Operation {
    Read,
    Import,
    Create,
    Update,
    Destroy,
    FailOver,
    Restart,
    Connect,
    BackUp,
    Restore,
    HandOver,
}

impl Operation {
    pub fn of(request: &Request) -> Self {
        match request {
            Request::Failover { .. } => Self::FailOver,
            Request::Restart { .. } => Self::Restart,
        }
    }

    pub fn cannot(self, id: &ClusterId) -> String {
        let verb = match self {
            Self::Read => "read",
            Self::Import => "import",
            Self::Create => "create",
            Self::Update => "update",
            Self::Destroy => "destroy",
            Self::FailOver => "fail over",
            Self::Restart => "restart",
            Self::Connect => "connect to",
            Self::BackUp => "back up",
            Self::Restore => "restore into",
            Self::HandOver => "hand over",
        };
        format!("Cannot {verb} {id}")
    }

    /// What to do about an error once something may have changed.
    fn advice(self, id: &ClusterId) -> String {
        match self {
            Self::Create => format!(
                "Apply again to go on from here or, to clean up, run `terraform-provider-rediskube destroy {id}`."
            ),
            Self::Update => {
                "Apply again to go on from here, or apply the earlier configuration to turn back. \
                             A plan of that says whether it is still possible."
                    .into()
            }
            Self::Destroy => "Destroy again to go on from here.".into(),
            Self::FailOver | Self::Restart => format!(
                "The cluster's arguments have not changed. `terraform-provider-rediskube status {id}` \
                 shows where it stands, and an apply repairs what that finds."
            ),
            Self::BackUp => "No backup was made, and the earlier ones are as they were.".into(),
            Self::Restore => "Run the same command again to go on from here.".into(),
            Self::Read | Self::Import | Self::Connect | Self::HandOver => {
                "Nothing was changed.".into()
            }
        }
    }

    pub fn failure(self, id: &ClusterId, error: Error) -> Errors {
        let cannot = |detail: String| Diagnostic::error(self.cannot(id), detail);
        let exists = |cause: &str| {
            cannot(format!(
                "{cause} To manage it here, import it with the id \"{id}\". {NAME_IS_TAKEN}"
            ))
        };
        let diagnostic = match error {
            Error::Refused(refusal) => return refused(id, refusal),
            Error::Declined(refusal) => cannot(format!("Nothing was changed: {refusal}.")),
            Error::RepairIsHeld(hold) => cannot(format!("The repair holds back: {hold}.")),
            Error::NoSuchCluster => cannot(
                "There is no such cluster. `terraform-provider-rediskube status -A` lists those that exist."
                    .into(),
            ),
            Error::NoBackupUrl => cannot(
                "It has no backup.url. Set that and apply, or name a URL for this backup, as with --to.".into(),
            ),
            Error::CannotRestore(cause) => {
                let error = Diagnostic::error(Self::Restore.cannot(id), format!("Nothing was changed: {cause}."));
                error.at(["restore", "url"])
            }
            Error::LastBackupFailed(cause) => {
                let causes = Self::BackUp.failure(id, *cause).0.into_iter().map(|it| it.detail);
                cannot(format!(
                    "Nothing was deleted, because its last backup failed. {}\n\nTo destroy it with no backup, \
                     apply backup.on_destroy = false first, or run \
                     `terraform-provider-rediskube destroy {id} --no-backup`.",
                    Vec::from_iter(causes).join("\n\n")
                ))
            }
            Error::Unreadable(cause) => cannot(cause.to_string()),
            Error::CannotPlan(cause) => {
                Diagnostic::error(format!("Cannot plan {id}"), cause.to_string())
            }
            Error::NameIsTakenByOriginal => {
                let detail = format!(
                    "A Redis that something else made goes by this name. To take it over, import it with the id \"{id}\" \
                     and keep the mode that the import gives. Otherwise choose another name."
                );
                Diagnostic::error(Self::Create.cannot(id), detail).at(["name"])
            }
            Error::NotRedis(cause) => cannot(format!("It is not Redis, or it is down: {cause}.")),
            Error::AlreadyExists => exists("It exists already."),
            Error::UnfinishedInOtherMode => {
                exists("An unfinished cluster of this name has another mode.")
            }
            Error::TakeoverIsHeld(holds) => {
                cannot(format!("Nothing was changed.\n\n{}", holds.join("\n\n"))).at(["takeover"])
            }
            Error::DeletedSincePlan => {
                cannot("It has been deleted since the plan. Plan again.".into())
            }
            Error::ChangedSincePlan => changed_since_plan(self.cannot(id)),
            Error::Protected => {
                let detail = "To destroy or replace it, first set deletion_protection = false and apply that.";
                Diagnostic::error(format!("{id} is protected"), detail).at(["deletion_protection"])
            }
            Error::InvalidTimeout(cause) => cannot(cause),
            Error::Stopped {
                cause,
                has_raised_node_timeout,
            } => {
                let cause = match cause {
                    Stop::Call(error) => error.to_string(),
                    Stop::Loop {
                        stopped,
                        cannot_move,
                    } => format!("{stopped}{}", why_unmoved(cannot_move.as_deref())),
                    Stop::NotGoneAfter(limit) => format!("It was not gone after {limit}."),
                    Stop::NotDoneAfter(limit) => format!("It had not finished after {limit}."),
                };
                let note = if has_raised_node_timeout {
                    RAISED_TIMEOUT
                } else {
                    ""
                };
                cannot(format!("{cause}\n\n{}{note}", self.advice(id)))
            }
            Error::FindingsRemain {
                findings,
                cannot_move,
            } => cannot(remaining(&findings, cannot_move.as_deref())),
        };
        diagnostic.into()
    }
}

fn refused(id: &ClusterId, refusal: Refusal) -> Errors {
    let diagnostic = match refusal {
        Refusal::UnsafeChange(problems) => return unsafe_change(&id.name, problems),
        Refusal::InvalidArgument(problem) => invalid(problem),
        Refusal::Admission(reasons) => {
            Diagnostic::error(format!("Cannot plan {id}"), reasons.join("\n\n"))
        }
        Refusal::Placement(refusal) => {
            Diagnostic::error(&refusal.title, refusal.detail()).at(refusal.attribute)
        }
        Refusal::OwnedByAnother(owner) => Diagnostic::error(
            format!("{id} belongs to {owner}"),
            format!("Nothing was changed. {}", not_ours(id)),
        ),
        Refusal::OriginalIsUnreachable(cause) => {
            let error = Diagnostic::error(
                Operation::Read.cannot(id),
                format!("Nothing was changed: {cause}."),
            );
            error.at((cause == Unreachable::NoLogin).then_some("auth"))
        }
    };
    diagnostic.into()
}

pub fn not_ours(id: &ClusterId) -> String {
    format!(
        "Change it there, and remove it from this state with a `removed` block. To manage it here, give \
         that object the annotation rediskube.io/owner: terraform or, if it is gone, run \
         `terraform-provider-rediskube hand-over {id}`."
    )
}

pub fn unsafe_change(name: &str, problems: Vec<Problem>) -> Errors {
    let summary = format!("This change of {name} is refused");
    let error = |problem: Problem| Diagnostic::error(&summary, problem.message).at(problem.path);
    Errors(problems.into_iter().map(error).collect())
}

pub fn remaining(findings: &[Finding], cannot_move: Option<&placement::Refusal>) -> String {
    let lines: String = findings.iter().map(|it| format!("\n  - {it}")).collect();
    format!("These findings remain:{lines}{}", why_unmoved(cannot_move))
}

pub fn why_unmoved(refusal: Option<&placement::Refusal>) -> String {
    refusal
        .map(|refusal| format!("\n\nNo member can be moved: {refusal}"))
        .unwrap_or_default()
}
