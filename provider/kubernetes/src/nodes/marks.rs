//! Which labels and taints on a node are ours, and how to change those alone.
//!
//! The node itself lists them, in an annotation that is written together with them. So the list
//! cannot fall out of step, needs no Terraform state, and goes when the node is replaced.

use std::collections::BTreeSet;
use std::fmt;

use rediskube_model::catalog::NodePoolSpec;
use rediskube_model::scheduling::Taint;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::node::{Node, NodeTaint};

pub const CLAIMS_ANNOTATION: &str = "rediskube.io/claims";
const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mark {
    Label { key: String, value: String },
    Taint(Taint),
}

impl Mark {
    /// A node has one label per key, and one taint per key and effect.
    fn displaces(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Label { key, .. }, Self::Label { key: other, .. }) => key == other,
            (Self::Taint(taint), Self::Taint(other)) => {
                taint.key == other.key && taint.effect == other.effect
            }
            _ => false,
        }
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Label { key, value } => write!(f, "label {key}={value}"),
            Self::Taint(taint) => write!(f, "taint {taint}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Claim {
    owner: String,
    #[serde(flatten)]
    mark: Mark,
}

#[derive(Serialize, Deserialize)]
struct Claims {
    version: u32,
    claims: BTreeSet<Claim>,
}

/// What one resource wants on the nodes.
#[derive(Clone, Debug)]
pub struct Marking {
    /// The place of the resource's record.
    pub owner: String,
    pub marks: Vec<Mark>,
    /// The nodes that get the marks; all others lose what the owner put on them.
    pub pool: Option<NodePoolSpec>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Difference {
    Missing(Mark),
    LeftOver(Mark),
    /// The place of a mark is taken, by another of our resources if there is an `owner`.
    Taken {
        wanted: Mark,
        found: Mark,
        owner: Option<String>,
    },
    UnreadableClaims,
}

impl Difference {
    /// Whether it is beyond an apply to mend.
    pub fn blocks(&self) -> bool {
        matches!(self, Self::Taken { .. } | Self::UnreadableClaims)
    }
}

#[derive(Debug)]
pub struct Edit {
    pub differences: Vec<Difference>,
    pub after: Node,
}

impl Marking {
    /// Takes the owner's marks off every node.
    pub fn none(owner: String) -> Self {
        Self {
            owner,
            marks: Vec::new(),
            pool: None,
        }
    }

    pub fn covers(&self, node: &Node) -> bool {
        self.pool
            .as_ref()
            .is_some_and(|pool| pool.covers(&node.name, &node.labels))
    }

    pub fn has_claims_on(&self, node: &Node) -> bool {
        node.claims
            .as_ref()
            .is_some_and(|text| text.contains(&json!(self.owner).to_string()))
    }

    pub fn edit(&self, node: &Node) -> Edit {
        let wanted = if self.covers(node) {
            &self.marks[..]
        } else {
            &[]
        };
        let mut edit = Edit {
            differences: Vec::new(),
            after: node.clone(),
        };
        if wanted.is_empty() && !self.has_claims_on(node) {
            return edit;
        }
        let Some(claims) = read_claims(node) else {
            edit.differences.push(Difference::UnreadableClaims);
            return edit;
        };
        let (ours, others): (BTreeSet<_>, BTreeSet<_>) = claims
            .into_iter()
            .partition(|claim| claim.owner == self.owner);
        let mut claims = others.clone();

        for Claim { mark, .. } in &ours {
            let is_needed = wanted
                .iter()
                .chain(others.iter().map(|claim| &claim.mark))
                .any(|other| other.displaces(mark));
            // With another value it is no longer what we put there.
            if !is_needed && in_place_of(node, mark).as_ref() == Some(mark) {
                remove(&mut edit.after, mark);
                edit.differences.push(Difference::LeftOver(mark.clone()));
            }
        }
        for mark in wanted {
            let our_claim = ours.iter().find(|claim| claim.mark.displaces(mark));
            let other_claim = others.iter().find(|claim| claim.mark.displaces(mark));
            let taken = |found, owner| Difference::Taken {
                wanted: mark.clone(),
                found,
                owner,
            };
            match (in_place_of(node, mark), other_claim) {
                (_, Some(other)) if other.mark != *mark => {
                    edit.differences
                        .push(taken(other.mark.clone(), Some(other.owner.clone())));
                    claims.extend(our_claim.cloned());
                }
                // It was there before us, so it stays after us.
                (Some(found), None) if our_claim.is_none() => {
                    edit.differences
                        .extend((found != *mark).then(|| taken(found, None)));
                }
                (found, _) => {
                    if found.as_ref() != Some(mark) {
                        put(&mut edit.after, mark);
                        edit.differences.push(Difference::Missing(mark.clone()));
                    }
                    claims.insert(Claim {
                        owner: self.owner.clone(),
                        mark: mark.clone(),
                    });
                }
            }
        }
        edit.after.claims = (!claims.is_empty()).then(|| {
            json!(Claims {
                version: VERSION,
                claims
            })
            .to_string()
        });
        edit
    }
}

fn read_claims(node: &Node) -> Option<BTreeSet<Claim>> {
    let Some(text) = &node.claims else {
        return Some(BTreeSet::new());
    };
    let stored: Claims = serde_json::from_str(text).ok()?;
    (stored.version == VERSION).then_some(stored.claims)
}

fn in_place_of(node: &Node, mark: &Mark) -> Option<Mark> {
    match mark {
        Mark::Label { key, .. } => Some(Mark::Label {
            key: key.clone(),
            value: node.labels.get(key)?.clone(),
        }),
        Mark::Taint(_) => (node
            .taints
            .iter()
            .map(|entry| Mark::Taint(entry.taint.clone())))
        .find(|found| found.displaces(mark)),
    }
}

fn remove(node: &mut Node, mark: &Mark) {
    match mark {
        Mark::Label { key, .. } => drop(node.labels.remove(key)),
        Mark::Taint(_) => node
            .taints
            .retain(|entry| !Mark::Taint(entry.taint.clone()).displaces(mark)),
    }
}

fn put(node: &mut Node, mark: &Mark) {
    remove(node, mark);
    match mark.clone() {
        Mark::Label { key, value } => drop(node.labels.insert(key, value)),
        Mark::Taint(taint) => node.taints.push(NodeTaint {
            taint,
            rest: Default::default(),
        }),
    }
}

/// A merge patch that holds only while the node is as it was read, since it replaces all the taints.
pub fn patch(before: &Node, after: &Node) -> Json {
    let labels: Json = (before.labels.keys().chain(after.labels.keys()))
        .filter(|key| before.labels.get(*key) != after.labels.get(*key))
        .map(|key| (key, json!(after.labels.get(key))))
        .collect();
    let mut patch = json!({"metadata": {
        "resourceVersion": before.resource_version,
        "labels": labels,
        "annotations": {CLAIMS_ANNOTATION: after.claims},
    }});
    if before.taints != after.taints {
        patch["spec"] = json!({"taints": after.taints});
    }
    patch
}
