//! Words the plans, refusals and errors of pools, taints and spreads for a status or an event.

use std::collections::BTreeSet;

use rediskube_kubernetes::catalog::{self, Entry};
use rediskube_kubernetes::nodes::{Difference, Mark, some_of};
use rediskube_model::problem::Problem;
use rediskube_model::record::Owner;
use rediskube_model::scheduling::Effect;
use rediskube_service::catalog::{Error, Finding, Warning};
use rediskube_service::cluster::ClusterId;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::item::Item;
use crate::controller::api::conditions::{Note, State};
use crate::controller::api::{EXTERNAL_NAME_ANNOTATION, OWNER_ANNOTATION, naming};
use crate::controller::words;
use crate::resources::catalog as terraform;

fn noun<K: Item>() -> &'static str {
    <K::Args as Entry>::KIND
}

pub fn failure<K: Item>(error: Error) -> State {
    let (reason, may_pass) = (error.reason(), error.may_pass());
    let message = match error {
        Error::OwnedByAnother { owner, .. } => words::owned_by(&owner),
        Error::NoSuchPool(name) => {
            format!("The pool {name} does not exist. The taint goes on its nodes once it does.")
        }
        Error::AlreadyExists { .. } | Error::ChangedSincePlan { .. } => {
            words::CHANGED_MEANWHILE.into()
        }
        Error::CannotMarkNodes(cause) => {
            format!("Cannot change a node: {cause}\n\nSome nodes may have been changed.")
        }
        Error::RecordCallFailed {
            cause: catalog::Error::NoNamespace(namespace),
            ..
        } => format!(
            "The namespace {namespace} does not exist. Create it, or give the controller another --catalog-namespace."
        ),
        other => words::texts(vec![terraform::error(
            &format!("The {}", noun::<K>()),
            other,
        )]),
    };
    let note = Note::new(reason, message);
    match may_pass {
        true => State::Retrying(note),
        false => State::Stalled(note),
    }
}

pub fn warning<K: Item>(warning: Warning) -> String {
    match warning {
        Warning::AbsentNodes(names) => format!("These nodes do not exist: {}.", some_of(&names)),
        other => words::texts(vec![terraform::warning(
            &format!("The {}", noun::<K>()),
            other,
        )]),
    }
}

pub fn invalid(message: String) -> State {
    State::stalled("InvalidArgument", message)
}

pub fn problems<K: Item>(all: &[Problem]) -> State {
    let lines = words::problems::<K::Args>(all);
    let of_name = format!("The annotation {EXTERNAL_NAME_ANNOTATION}:");
    invalid(lines.replacen("spec.forProvider.name:", &of_name, 1))
}

pub fn renamed<K: Item>(owned: &str) -> State {
    invalid(format!(
        "This object owns the {} {owned}, which cannot be renamed. \
         Set the annotation {EXTERNAL_NAME_ANNOTATION} back to that.",
        noun::<K>()
    ))
}

pub fn missing<K: Item>(name: &str) -> State {
    let noun = noun::<K>();
    let message = format!("There is no {noun} {name}, and this object may not create it.");
    State::stalled("NotRecorded", message)
}

pub fn owned_by(owner: &Owner) -> State {
    State::stalled("OwnedByAnother", words::owned_by(owner))
}

pub fn arguments_differ<T: Serialize + JsonSchema>(recorded: &T, wanted: &T) -> State {
    let line = |(name, value, _): (String, Value, Value)| format!("\n  {name}: {value}");
    let lines = String::from_iter(differences(recorded, wanted).into_iter().map(line));
    let message = format!(
        "It stays Terraform's, since a change of owner changes nothing else. \
         Give spec.forProvider these values, which it has, and change them afterwards:{lines}"
    );
    State::stalled("ArgumentsDiffer", message)
}

pub fn take_needs_update() -> State {
    let message = format!("{OWNER_ANNOTATION}: controller needs the management policy Update.");
    State::stalled("ArgumentsDiffer", message)
}

pub fn in_use(users: &[ClusterId]) -> State {
    let users = Vec::from_iter(users.iter().map(ToString::to_string));
    let message = format!(
        "It is deleted once no cluster names it, and these do: {}. To delete only this object, \
         take Delete out of spec.managementPolicies.",
        some_of(&users)
    );
    State::stalled("InUse", message)
}

pub fn deleting<K: Item>(name: &str) -> String {
    format!("It deletes the {} {name}.", noun::<K>())
}

pub fn found(findings: &[String]) -> String {
    format!("Found:\n  - {}", findings.join("\n  - "))
}

pub fn changes<K: Item>(
    name: &str,
    (prior, wanted): (Option<&K::Args>, &K::Args),
    on_nodes: &[Finding],
) -> Vec<String> {
    let line =
        |(name, from, to): (String, Value, Value)| format!("Change {name} from {from} to {to}.");
    let mut lines = match prior {
        None => vec![format!("Create the {} {name}.", noun::<K>())],
        Some(prior) if prior == wanted => Vec::new(),
        Some(prior) => differences(prior, wanted).into_iter().map(line).collect(),
    };
    lines.extend(on_nodes.iter().filter_map(change_on_nodes));
    lines
}

fn change_on_nodes(finding: &Finding) -> Option<String> {
    let Finding::Nodes(finding) = finding else {
        return None;
    };
    let nodes = some_of(&finding.nodes);
    Some(match &finding.difference {
        Difference::Missing(mark @ Mark::Taint(taint)) if taint.effect == Effect::NoExecute => {
            format!(
                "Put the {mark} on {nodes}. That evicts every pod there that does not tolerate it."
            )
        }
        Difference::Missing(mark) => format!("Put the {mark} on {nodes}."),
        Difference::LeftOver(mark) => format!("Take the {mark} off {nodes}."),
        Difference::Taken { .. } | Difference::UnreadableClaims => return None,
    })
}

/// Each argument that differs, as a manifest spells it, with both its values.
fn differences<T: Serialize + JsonSchema>(from: &T, to: &T) -> Vec<(String, Value, Value)> {
    let (from, to) = (naming::write(from), naming::write(to));
    let names = [&from, &to].into_iter().filter_map(Value::as_object);
    let names = BTreeSet::from_iter(names.flat_map(|it| it.keys()));
    let differing = names.into_iter().filter(|it| from[*it] != to[*it]);
    (differing.map(|it| (it.clone(), from[it].clone(), to[it].clone()))).collect()
}
