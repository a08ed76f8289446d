//! Words the errors and warnings of pools, taints and spreads.

use rediskube_kubernetes::catalog::Entry;
use rediskube_kubernetes::nodes::some_of;
use rediskube_model::catalog::TaintSpec;
use rediskube_model::names::quoted;
use rediskube_model::record::Owner;
use rediskube_service::catalog::{self, Error, Finding, Planning, RecordAction, Warning};

use super::{NAME_IS_TAKEN, changed_since_plan};
use crate::typed::{Change, Context, Diagnostic, Resource, Result, not_importable};

pub fn planning<R: Resource>(change: &Change<'_, R>) -> Planning {
    match (change.prior, change.changed) {
        (None, _) => Planning::Create,
        (Some(_), true) => Planning::Update,
        (Some(_), false) => Planning::Unchanged,
    }
}

pub fn lines(findings: impl IntoIterator<Item = Finding>) -> Vec<String> {
    findings.into_iter().map(|it| it.to_string()).collect()
}

pub trait Worded<T> {
    /// `subject` begins a sentence, as "The pool cache" does.
    fn about(self, subject: &str) -> Result<T>;
}

impl<T> Worded<T> for std::result::Result<T, Error> {
    fn about(self, subject: &str) -> Result<T> {
        self.map_err(|cause| error(subject, cause).into())
    }
}

pub fn warn(cx: &Context, subject: &str, warnings: impl IntoIterator<Item = Warning>) {
    for cause in warnings {
        cx.warn(warning(subject, cause));
    }
}

/// For a refresh, so that a state can still forget what has gone to a manifest.
pub fn warn_of_owner<T: Entry>(
    cx: &Context,
    subject: &str,
    name: &str,
    owner: Option<&Owner>,
) -> Result<()> {
    let scope = cx.scope()?;
    let refusal = owner.and_then(|it| catalog::refuse_another::<T>(scope, name, it).err());
    warn(cx, subject, refusal.map(Warning::MayFail));
    Ok(())
}

/// The apply checks again, also what no plan could.
pub async fn check_owner_at_plan<T: Entry>(cx: &Context, subject: &str, name: &str) -> Result<()> {
    if cx.session.connection().is_none() {
        return Ok(());
    }
    (catalog::check_owner::<T>(cx.scope()?, name).await).about(subject)
}

pub fn error(subject: &str, error: Error) -> Diagnostic {
    match error {
        Error::RecordCallFailed {
            action,
            kind,
            name,
            cause,
        } => {
            let verb = match action {
                RecordAction::Read => "read",
                RecordAction::Write => "record",
                RecordAction::Delete => "delete",
            };
            Diagnostic::error(
                format!("Cannot {verb} the {kind} {name}"),
                cause.to_string(),
            )
        }
        Error::CannotListRecords { kind, cause } => {
            Diagnostic::error(format!("Cannot list the {kind}s"), cause.to_string())
        }
        Error::UnusableRecord(cause) => Diagnostic::error("Cannot import", cause.to_string()),
        Error::NotRecorded {
            kind,
            id,
            namespace,
            known,
        } => {
            let id = if has_name(kind) {
                quoted(&id).to_string()
            } else {
                id
            };
            not_importable(
                &format!("No {kind} {id} is recorded in the namespace {namespace}"),
                &known,
            )
        }
        Error::AlreadyExists { kind, id } => {
            let detail =
                format!("To manage it here, import it with the id {id:?}. {NAME_IS_TAKEN}");
            Diagnostic::error(format!("The {kind} {id} already exists"), detail)
                .at(has_name(kind).then_some("name"))
        }
        Error::ChangedSincePlan { kind, name } => {
            changed_since_plan(format!("Cannot update the {kind} {name}"))
        }
        Error::OwnedByAnother {
            kind,
            name,
            namespace,
            owner,
        } => Diagnostic::error(
            format!("{subject} belongs to {owner}"),
            format!(
                "Change it there, and remove it from this state with a `removed` block. To manage it here, give \
                 that object the annotation rediskube.io/owner: terraform or, if it is gone, run \
                 `terraform-provider-rediskube hand-over --{kind} {name} --catalog-namespace {namespace}`."
            ),
        ),
        Error::CannotListClusters(cause) => {
            Diagnostic::error("Cannot list the clusters", cause.to_string())
        }
        Error::NoSuchPool(name) => {
            let detail = "If this configuration creates it, refer to the resource, as in \
                          node_pool = rediskube_node_pool.NAME.name, so that it is planned first.";
            Diagnostic::error(format!("The pool {name} does not exist"), detail).at(["node_pool"])
        }
        Error::CannotListNodes(cause) => {
            Diagnostic::error("Cannot list the nodes", cause.to_string())
        }
        Error::CannotMarkNodes(cause) => Diagnostic::error(
            format!("{subject} could not change a node"),
            format!(
                "{cause}\n\nSome nodes may have been changed. The next apply goes on from here."
            ),
        ),
        Error::MarksAreTaken(findings) => {
            let lines: String = findings.iter().map(|it| format!("  {it}\n")).collect();
            let advice = "What others put on a node is never changed. Remove it there, or choose another key.";
            Diagnostic::error(
                format!("{subject} does not fit on its nodes"),
                format!("{lines}\n{advice}"),
            )
        }
        Error::CannotListMembers(cause) => Diagnostic::error(
            format!("{subject} cannot be checked against the running members"),
            cause.to_string(),
        ),
        Error::WouldEvict(members) => {
            let detail = format!(
                "These do not tolerate it for good: {}.\n\nFirst apply the taint with effect NoSchedule, and add \
                 its toleration to their clusters. Then change the effect to NoExecute.",
                some_of(&members)
            );
            Diagnostic::error(format!("{subject} would evict Redis members"), detail).at(["effect"])
        }
    }
}

pub fn warning(subject: &str, warning: Warning) -> Diagnostic {
    match warning {
        Warning::AlreadyExists { kind, id } => {
            let refusal = error(subject, Error::AlreadyExists { kind, id });
            let detail = format!(
                "Apply will refuse to create it, unless this plan destroys it first. {}",
                refusal.detail
            );
            Diagnostic::warning(refusal.summary, detail).at(refusal.path)
        }
        Warning::AbsentNodes(names) => {
            let detail = format!(
                "Not found: {}. One that joins later is a finding in the next plan.",
                some_of(&names)
            );
            Diagnostic::warning(format!("{subject} names nodes that do not exist"), detail)
                .at(["node_names"])
        }
        Warning::EmptyPool(requirements) => {
            let requirements: Vec<_> = requirements.iter().map(ToString::to_string).collect();
            let detail = format!(
                "No node matches {}. If an autoscaler will add some, set autoscaling.",
                requirements.join(", ")
            );
            Diagnostic::warning(format!("{subject} has no nodes"), detail)
        }
        Warning::MayFail(cause) => {
            let refusal = error(subject, cause);
            Diagnostic::warning(refusal.summary, refusal.detail).at(refusal.path)
        }
    }
}

fn has_name(kind: &str) -> bool {
    kind != TaintSpec::KIND
}
