//! Node pools, taints and zone spreads: what clusters share and refer to by name.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::layout::Survive;
use crate::names::{
    check_dns_label, check_dns_name, check_label_key, check_label_value, pool_label,
};
use crate::problem::{Problem, Problems};
use crate::quantity::Quantity;
use crate::scheduling::{
    Effect, Labels, Requirement, Taint, Toleration, check_labels, check_tolerations,
};

/// The pools and spreads that a cluster may name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Catalog {
    pub node_pools: BTreeMap<String, NodePoolSpec>,
    pub zone_spreads: BTreeMap<String, ZoneSpreadSpec>,
}

/// A named set of existing nodes on which clusters can run. A pool adds no nodes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NodePoolSpec {
    /// The name by which clusters and taints refer to the pool. Changing it replaces the pool.
    pub name: String,
    /// Labels that a node must have.
    #[serde(default)]
    pub selector: Labels,
    /// Further conditions on a node's labels; all must hold.
    #[serde(default)]
    pub match_expressions: Vec<Requirement>,
    /// The nodes, in place of a selector. The pool labels them `pool.rediskube.io/NAME=true`.
    #[serde(default)]
    pub node_names: Vec<String>,
    /// Labels to put on the pool's nodes.
    #[serde(default)]
    pub labels: Labels,
    /// Tolerations that every cluster in the pool inherits.
    #[serde(default)]
    pub tolerations: Vec<Toleration>,
    /// Room that placement leaves free on each node.
    #[serde(default)]
    pub reserve: Reserve,
    /// Set when an autoscaler adds nodes to the pool, so that placement counts on them.
    #[serde(default)]
    pub autoscaling: Option<Autoscaling>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Reserve {
    /// Cpu to leave free, such as `200m`.
    pub cpu: Option<Quantity>,
    /// Memory to leave free, such as `1Gi`.
    pub memory: Option<Quantity>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Autoscaling {
    /// The zones in which nodes can be added.
    pub zones: Vec<String>,
    /// The most nodes that the pool can have in one zone. Unset is no limit.
    #[serde(default)]
    pub max_nodes_per_zone: Option<u32>,
    /// A new node's allocatable cpu. Unset means that nodes are sized to fit.
    #[serde(default)]
    pub cpu: Option<Quantity>,
    /// A new node's allocatable memory. Unset means that nodes are sized to fit.
    #[serde(default)]
    pub memory: Option<Quantity>,
}

impl NodePoolSpec {
    /// Also what only a pool that is about to label its nodes can get wrong.
    pub fn validate_as_new(&self) -> Vec<Problem> {
        let mut problems = Problems::default();
        for requirement in self.requirements() {
            if self
                .labels
                .get(&requirement.key)
                .is_some_and(|value| !requirement.accepts(Some(value)))
            {
                let message = format!(
                    "this label would take nodes out of the pool, which requires {requirement}"
                );
                problems.add(&["labels", &requirement.key], message);
            }
        }
        [self.validate(), problems.into_vec()].concat()
    }

    /// What a pod requires of a node to be in this pool.
    pub fn requirements(&self) -> Vec<Requirement> {
        if !self.node_names.is_empty() {
            return vec![Requirement::one_of(&pool_label(&self.name), ["true"])];
        }
        Requirement::all_of(&self.selector)
            .chain(self.match_expressions.iter().cloned())
            .collect()
    }

    /// Whether the node belongs to the pool, also before the pool has labelled it.
    pub fn covers(&self, node_name: &str, labels: &Labels) -> bool {
        if !self.node_names.is_empty() {
            return self.node_names.iter().any(|name| name == node_name);
        }
        self.requirements().iter().all(|it| it.matches(labels))
    }

    /// The labels that the pool puts on each of its nodes.
    pub fn node_labels(&self) -> Labels {
        let mut labels = self.labels.clone();
        if !self.node_names.is_empty() {
            labels.insert(pool_label(&self.name), "true".into());
        }
        labels
    }

    pub fn validate(&self) -> Vec<Problem> {
        let mut problems = Problems::default();
        problems.check(&["name"], check_dns_label(&self.name, 63));
        let selects = !self.selector.is_empty() || !self.match_expressions.is_empty();
        match (selects, self.node_names.is_empty()) {
            (true, false) => {
                problems.add(&["node_names"], "set node_names or a selector, not both")
            }
            (false, true) => problems.add(
                &["selector"],
                "set selector, match_expressions or node_names",
            ),
            _ => {}
        }
        check_labels(&["selector"], &self.selector, &mut problems);
        check_labels(&["labels"], &self.labels, &mut problems);
        for (index, requirement) in self.match_expressions.iter().enumerate() {
            problems.check(
                &["match_expressions", &index.to_string()],
                requirement.check(),
            );
        }
        check_node_names(&self.node_names, &mut problems);
        check_tolerations(&["tolerations"], &self.tolerations, &mut problems);
        for (name, amount) in [("cpu", &self.reserve.cpu), ("memory", &self.reserve.memory)] {
            if amount.as_ref().is_some_and(|amount| amount.millis() < 0) {
                problems.add(&["reserve", name], "must not be negative");
            }
        }
        if let Some(autoscaling) = &self.autoscaling {
            if !self.node_names.is_empty() {
                problems.add(
                    &["autoscaling"],
                    "needs a selector: new nodes have new names",
                );
            }
            autoscaling.check(&mut problems);
        }
        problems.into_vec()
    }
}

impl Autoscaling {
    fn check(&self, problems: &mut Problems) {
        if self.zones.is_empty() {
            problems.add(&["autoscaling", "zones"], "name at least one zone");
        }
        for zone in &self.zones {
            problems.check(&["autoscaling", "zones"], check_label_value(zone));
        }
        for (name, amount) in [("cpu", &self.cpu), ("memory", &self.memory)] {
            if amount.as_ref().is_some_and(|amount| amount.millis() <= 0) {
                problems.add(&["autoscaling", name], "must be more than zero");
            }
        }
    }
}

/// One taint on the nodes of a pool, or on named nodes. Other taints are left alone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TaintSpec {
    /// The pool whose nodes get the taint.
    #[serde(default)]
    pub node_pool: Option<String>,
    /// The nodes that get the taint, in place of a pool.
    #[serde(default)]
    pub node_names: Vec<String>,
    /// The taint's key.
    pub key: String,
    /// The taint's value.
    #[serde(default)]
    pub value: String,
    /// What the taint does to pods that do not tolerate it.
    pub effect: Effect,
}

impl TaintSpec {
    /// A taint has no name, so its nodes, key and effect identify it. The order of the nodes does not count.
    pub fn id(&self) -> String {
        let names: BTreeSet<&str> = self.node_names.iter().map(String::as_str).collect();
        let nodes = match &self.node_pool {
            Some(pool) => format!("pool/{pool}"),
            None => format!("nodes/{}", Vec::from_iter(names).join(",")),
        };
        format!("{nodes}/{}:{:?}", self.key, self.effect)
    }

    pub fn taint(&self) -> Taint {
        Taint {
            key: self.key.clone(),
            value: self.value.clone(),
            effect: self.effect,
        }
    }

    pub fn validate(&self) -> Vec<Problem> {
        let mut problems = Problems::default();
        match (&self.node_pool, self.node_names.is_empty()) {
            (Some(pool), true) => problems.check(&["node_pool"], check_dns_label(pool, 63)),
            (None, false) => check_node_names(&self.node_names, &mut problems),
            _ => problems.add(
                &["node_pool"],
                "set exactly one of node_pool and node_names",
            ),
        }
        problems.check(&["key"], check_label_key(&self.key));
        problems.check(&["value"], check_label_value(&self.value));
        problems.into_vec()
    }
}

/// A named rule for how clusters spread over zones and nodes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ZoneSpreadSpec {
    /// The name by which clusters refer to the spread. Changing it replaces the spread.
    pub name: String,
    /// The loss that a cluster must survive. `best_effort` takes the strongest possible and warns.
    #[serde(default)]
    pub survive: Survive,
    /// The most data members of one cluster on one node. Unset is no limit.
    #[serde(default)]
    pub max_members_per_node: Option<u32>,
    /// The node label that names the zone. Unset detects the current label, then the legacy one.
    #[serde(default)]
    pub topology_key: Option<String>,
    /// The only zones that may be used. Unset allows all.
    #[serde(default)]
    pub zones: Vec<String>,
}

impl ZoneSpreadSpec {
    pub fn validate(&self) -> Vec<Problem> {
        let mut problems = Problems::default();
        problems.check(&["name"], check_dns_label(&self.name, 63));
        if self.max_members_per_node == Some(0) {
            problems.add(&["max_members_per_node"], "must be at least 1");
        }
        if let Some(key) = &self.topology_key {
            problems.check(&["topology_key"], check_label_key(key));
        }
        for (index, zone) in self.zones.iter().enumerate() {
            problems.check(&["zones", &index.to_string()], check_label_value(zone));
        }
        problems.into_vec()
    }
}

fn check_node_names(names: &[String], problems: &mut Problems) {
    for (index, name) in names.iter().enumerate() {
        problems.check(&["node_names", &index.to_string()], check_dns_name(name));
    }
}
