//! A node on which members may sit, whether it exists or not.
//!
//! Every plan walks all hosts several times, so what only the rare ones have is boxed.

use std::ops::Deref;

use rediskube_model::inventory::{FutureNode, Node};
use rediskube_model::layout::Role;

use crate::room::Room;

pub struct Host<'a> {
    pub node: HostNode<'a>,
    pub origin: Origin,
    pub zone: usize,
    pub free: Room,
    /// By role, whether nothing blocks it.
    pub(super) open: [bool; 4],
}

pub enum HostNode<'a> {
    Listed(&'a Node),
    Expected(Box<Node>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    Present,
    Autoscaled(Box<FutureNode>),
    /// Room that `capacity_check = "warn"` takes on trust.
    Assumed,
}

impl<'a> Host<'a> {
    pub fn is_open_to(&self, role: Role) -> bool {
        self.open[role as usize]
    }

    pub(super) fn present(node: &'a Node) -> Self {
        Self::new(HostNode::Listed(node), Origin::Present)
    }

    pub(super) fn expected(node: Node, origin: Origin) -> Self {
        Self::new(HostNode::Expected(Box::new(node)), origin)
    }

    fn new(node: HostNode<'a>, origin: Origin) -> Self {
        Self {
            node,
            origin,
            zone: 0,
            free: Room::default(),
            open: [false; 4],
        }
    }
}

impl Deref for HostNode<'_> {
    type Target = Node;

    fn deref(&self) -> &Node {
        match self {
            Self::Listed(node) => node,
            Self::Expected(node) => node,
        }
    }
}
