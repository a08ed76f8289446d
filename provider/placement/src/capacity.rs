//! How many members of one size the nodes would take.

use std::collections::BTreeMap;

use rediskube_model::catalog::{Catalog, ZoneSpreadSpec};
use rediskube_model::cluster::{ClusterSpec, Resources};
use rediskube_model::inventory::{Inventory, Size};
use rediskube_model::layout::Role;
use rediskube_model::names::check_label_key;
use rediskube_model::problem::{Problem, Problems};
use rediskube_model::quantity::Quantity;
use rediskube_model::scheduling::{Labels, Toleration};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::request::Request;
use crate::room::Resource;
use crate::site::{Block, Origin, Site};
use crate::survey::{Obstacle, Worded, survey};
use crate::words::path;

/// The free room on a set of nodes, and how many members of one size it would seat.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CapacityQuery {
    /// The name of the `rediskube_node_pool` to look at. Unset is every node.
    pub node_pool: Option<String>,
    /// Labels that a node must have, beyond those of the pool.
    pub node_selector: Labels,
    /// Tolerations, beyond those of the pool.
    pub tolerations: Vec<Toleration>,
    /// The architectures to count. Unset allows all.
    pub architectures: Vec<String>,
    /// The size of one member.
    pub resources: Resources,
    /// The node label that names the zone. Unset detects the current label, then the legacy one.
    pub topology_key: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Capacity {
    /// The seats on all nodes together.
    pub seats: u64,
    /// The sums for each zone, over the nodes that are open to a member.
    pub zones: Vec<ZoneCapacity>,
    /// Each node that the pool and selector match. Nodes that an autoscaler may add are not counted.
    pub nodes: Vec<NodeCapacity>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ZoneCapacity {
    /// The zone; null for nodes with no zone label.
    pub zone: Option<String>,
    /// The cpu that no pod requests, less the pool's reserve.
    pub free_cpu: Quantity,
    /// The memory that no pod requests, less the pool's reserve.
    pub free_memory: Quantity,
    /// How many members fit.
    pub seats: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct NodeCapacity {
    /// The node's name.
    pub name: String,
    /// Its zone; null if it has no zone label.
    pub zone: Option<String>,
    /// The cpu that no pod requests, less the pool's reserve.
    pub free_cpu: Quantity,
    /// The memory that no pod requests, less the pool's reserve.
    pub free_memory: Quantity,
    /// How many members fit.
    pub seats: u64,
    /// Why none fits; null if one does.
    pub blocked_by: Option<String>,
}

const STAND_IN: &str = "capacity";

impl CapacityQuery {
    pub fn validate(&self) -> Vec<Problem> {
        let mut problems = Problems::default();
        if let Some(key) = &self.topology_key {
            problems.check(&["topology_key"], check_label_key(key));
        }
        [self.stand_in().validate(), problems.into_vec()].concat()
    }

    /// A cluster whose members ask what the query does, and have no volumes.
    fn stand_in(&self) -> ClusterSpec {
        let mut spec = ClusterSpec::named(STAND_IN);
        spec.node_pool.clone_from(&self.node_pool);
        spec.node_selector.clone_from(&self.node_selector);
        spec.tolerations.clone_from(&self.tolerations);
        spec.architectures.clone_from(&self.architectures);
        spec.resources.clone_from(&self.resources);
        spec.zone_spread = Some(STAND_IN.into());
        spec.storage.enabled = false;
        spec
    }
}

pub fn capacity(
    inventory: &Inventory,
    catalog: &Catalog,
    query: &CapacityQuery,
) -> Result<Capacity, Problem> {
    if let Some(gap) = inventory.gap("pods") {
        let (path, message) = (path(&["resources"]), gap.to_string());
        return Err(Problem { path, message });
    }
    let (mut spec, mut catalog) = (query.stand_in(), catalog.clone());
    // The question is about no namespace in particular, so none's rules apply.
    spec.namespace.clear();
    let spread = ZoneSpreadSpec {
        topology_key: query.topology_key.clone(),
        ..ZoneSpreadSpec::default()
    };
    catalog.zone_spreads.insert(STAND_IN.into(), spread);
    let site = Site::new(inventory, &Request::new(&spec, &catalog))?;
    let mut capacity = Capacity::default();
    let mut zones = BTreeMap::<usize, (Size, u64)>::new();
    for offer in survey(&site, Role::Primary) {
        let host = &site.hosts[offer.host];
        if host.origin != Origin::Present
            || matches!(offer.obstacle, Some(Obstacle::Block(Block::Selector(_))))
        {
            continue;
        }
        let (cpu, memory, seats) = (
            host.free[Resource::Cpu],
            host.free[Resource::Memory],
            offer.seats as u64,
        );
        let (sum, zone_seats) = zones.entry(host.zone).or_default();
        if !matches!(offer.obstacle, Some(Obstacle::Block(_))) {
            *sum += Size {
                cpu,
                memory,
                ephemeral_storage: 0,
            };
        }
        *zone_seats += seats;
        capacity.seats += seats;
        let hosts = &[offer.host];
        capacity.nodes.push(NodeCapacity {
            name: host.node.name.clone(),
            zone: site.zones[host.zone].clone(),
            free_cpu: Quantity::from_millis(cpu),
            free_memory: Quantity::from_bytes(memory),
            seats,
            blocked_by: offer.obstacle.map(|obstacle| {
                Worded {
                    site: &site,
                    obstacle,
                    hosts,
                }
                .to_string()
            }),
        });
    }
    capacity
        .zones
        .extend(zones.into_iter().map(|(zone, (free, seats))| ZoneCapacity {
            zone: site.zones[zone].clone(),
            free_cpu: Quantity::from_millis(free.cpu),
            free_memory: Quantity::from_bytes(free.memory),
            seats,
        }));
    Ok(capacity)
}
