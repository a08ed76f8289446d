//! Follows the nodes: how many are down, and when they change in a way that placement sees.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use kube::runtime::watcher::Event;
use rediskube_model::digest;
use rediskube_reconcile::repair::Nodes;
use serde_json::json;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NodesSeen {
    pub counts: Nodes,
    /// Rises with each change. It is 0 until the nodes have been listed.
    pub revision: u64,
}

#[derive(Default)]
pub struct Tracker {
    known: BTreeMap<String, Gist>,
    /// Replaces `known` once a new list is whole.
    listed: BTreeMap<String, Gist>,
    revision: u64,
}

#[derive(Clone, PartialEq)]
struct Gist {
    is_down: bool,
    digest: String,
}

impl Gist {
    fn of(node: &Node) -> Self {
        let status = node.status.as_ref();
        let mut conditions = status.iter().flat_map(|it| &it.conditions).flatten();
        let allocatable = status.map(|it| &it.allocatable);
        Self {
            is_down: conditions.any(|it| it.type_ == "Ready" && it.status != "True"),
            digest: digest::short(json!([node.labels(), node.spec, allocatable]).to_string()),
        }
    }
}

impl Tracker {
    /// `None` for a heartbeat, or anything else that changes nothing here.
    pub fn follow(&mut self, event: Event<Node>) -> Option<NodesSeen> {
        let has_changed = match event {
            Event::Init => {
                self.listed.clear();
                false
            }
            Event::InitApply(node) => {
                self.listed.insert(node.name_any(), Gist::of(&node));
                false
            }
            Event::InitDone => {
                let before = std::mem::replace(&mut self.known, std::mem::take(&mut self.listed));
                before != self.known || self.revision == 0
            }
            Event::Apply(node) => {
                let gist = Gist::of(&node);
                self.known.insert(node.name_any(), gist.clone()) != Some(gist)
            }
            Event::Delete(node) => self.known.remove(&node.name_any()).is_some(),
        };
        self.revision += u64::from(has_changed);
        has_changed.then(|| NodesSeen {
            counts: Nodes {
                down: self.known.values().filter(|it| it.is_down).count(),
                all: self.known.len(),
            },
            revision: self.revision,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node(name: &str, ready: &str, heartbeat: &str) -> Node {
        let condition = json!({"type": "Ready", "status": ready, "lastHeartbeatTime": heartbeat});
        let node = json!({"metadata": {"name": name}, "status": {"conditions": [condition]}});
        serde_json::from_value(node).unwrap()
    }

    #[test]
    fn heartbeats_and_half_a_list_are_no_change() {
        let (earlier, later) = ("2026-01-01T00:00:00Z", "2026-01-01T00:00:10Z");
        let mut tracker = Tracker::default();
        let events = [
            Event::Init,
            Event::InitApply(node("a", "True", earlier)),
            Event::InitApply(node("b", "True", earlier)),
            Event::InitDone,
            Event::Apply(node("a", "True", later)),
            Event::Apply(node("b", "Unknown", earlier)),
            Event::Init,
            Event::InitApply(node("a", "True", later)),
            Event::InitDone,
        ];
        let seen = events.into_iter().filter_map(|it| tracker.follow(it));
        let counts = Vec::from_iter(seen.map(|it| (it.counts.down, it.counts.all)));
        assert_eq!(counts, [(0, 2), (1, 2), (0, 1)]);
    }
}
