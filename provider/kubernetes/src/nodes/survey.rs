//! How the nodes differ from a marking, in a few lines however many nodes there are.

use std::collections::BTreeMap;
use std::fmt;

use rediskube_model::words;

use super::marks::{CLAIMS_ANNOTATION, Difference, Marking};
use super::node::Node;

const NAMES_SHOWN: usize = 10;

/// One difference, and every node that has it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub difference: Difference,
    pub nodes: Vec<String>,
}

pub fn survey(marking: &Marking, nodes: &[Node]) -> Vec<Finding> {
    let mut grouped = BTreeMap::<_, Vec<_>>::new();
    for node in nodes {
        for difference in marking.edit(node).differences {
            grouped
                .entry(difference)
                .or_default()
                .push(node.name.clone());
        }
    }
    grouped
        .into_iter()
        .map(|(difference, nodes)| Finding { difference, nodes })
        .collect()
}

/// `a, b and 12 more`.
pub fn some_of(names: &[String]) -> String {
    words::some_of(names, NAMES_SHOWN)
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nodes = some_of(&self.nodes);
        match &self.difference {
            Difference::Missing(mark) => write!(f, "{mark} is missing from {nodes}"),
            Difference::LeftOver(mark) => write!(f, "{mark} no longer belongs on {nodes}"),
            Difference::Taken {
                wanted,
                found,
                owner: None,
            } => {
                write!(
                    f,
                    "{wanted} cannot go on {nodes}, where someone else has put {found}"
                )
            }
            Difference::Taken {
                wanted,
                found,
                owner: Some(owner),
            } => {
                write!(
                    f,
                    "{wanted} cannot go on {nodes}, where the resource recorded in {owner} has put {found}"
                )
            }
            Difference::UnreadableClaims => write!(
                f,
                "the annotation {CLAIMS_ANNOTATION} on {nodes} is damaged, or from a newer version of this provider"
            ),
        }
    }
}
