//! The nodes and their zones. A node always has room.

use crate::world::World;

pub const ZONES: [&str; 3] = ["a", "b", "c"];
const NODES_PER_ZONE: usize = 4;

/// In the order of their names.
pub fn all_nodes() -> impl Iterator<Item = String> {
    ZONES.into_iter().flat_map(nodes_in)
}

pub fn nodes_in(zone: &str) -> impl Iterator<Item = String> {
    (0..NODES_PER_ZONE).map(move |index| format!("{zone}{index}"))
}

pub fn zone_of(node: &str) -> &str {
    &node[..1]
}

impl World {
    pub fn is_down(&self, node: Option<&String>) -> bool {
        node.is_some_and(|node| self.outages.contains_key(node))
    }

    pub fn takes_new_pods(&self, node: &String) -> bool {
        !self.is_down(Some(node)) && !self.cordons.contains(node)
    }
}
