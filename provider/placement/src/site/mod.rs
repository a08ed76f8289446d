//! The nodes as one cluster sees them: their zones, their room, and what each role asks of them.

mod filter;
mod future;
mod host;
mod supply;

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use rediskube_model::catalog::{Catalog, NodePoolSpec, ZoneSpreadSpec};
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::demand::Constraints;
use rediskube_model::inventory::{Inventory, Membership, Namespace, Node, Reach, Size};
use rediskube_model::layout::Role;
use rediskube_model::names::{HOSTNAME_LABEL, LEGACY_ZONE_LABEL, ZONE_LABEL};
use rediskube_model::problem::Problem;
use rediskube_model::scheduling::{Operator, Requirement};

use crate::pod_size::pod_size;
use crate::request::Request;
use crate::room::{PLENTY, Resource, Room};
pub use filter::{Ban, Block};
pub use host::{Host, Origin};
pub use supply::Supply;

pub struct Site<'a> {
    pub inventory: &'a Inventory,
    pub spec: &'a ClusterSpec,
    pub namespace: &'a Namespace,
    pub spread: ZoneSpreadSpec,
    pub topology_key: String,
    /// The inventory's nodes in its order, then those that do not exist yet.
    pub hosts: Vec<Host<'a>>,
    /// In order, so that `None`, for nodes with no zone label, is first.
    pub zones: Vec<Option<String>>,
    pub demands: BTreeMap<Role, Demand<'a>>,
    pub supply: Supply<'a>,
    /// The repulsions of the cluster's own pods that count. Each names a few members, and nearly
    /// always keeps them from nothing they would have chosen, so they count only once they matter.
    pub heeded: BTreeSet<usize>,
    by_hostname: OnceCell<BTreeMap<String, Vec<usize>>>,
}

pub struct Demand<'a> {
    pub pool: Option<&'a NodePoolSpec>,
    /// How many of the constraints' requirements, from the first, are the pool's.
    pub pool_requirements: usize,
    pub constraints: Constraints,
    pub size: Size,
}

impl<'a> Site<'a> {
    pub fn new(inventory: &'a Inventory, request: &Request<'a>) -> Result<Self, Problem> {
        Self::build(inventory, request, false)
    }

    /// With as many more nodes as the members need, in every zone that is open to them.
    pub fn assuming_room(inventory: &'a Inventory, request: &Request<'a>) -> Result<Self, Problem> {
        Self::build(inventory, request, true)
    }

    fn build(
        inventory: &'a Inventory,
        request: &Request<'a>,
        assume: bool,
    ) -> Result<Self, Problem> {
        static EMPTY: std::sync::LazyLock<Namespace> = std::sync::LazyLock::new(Namespace::default);
        let Request { spec, catalog, .. } = *request;
        let namespace = inventory.namespaces.get(&spec.namespace).unwrap_or(&EMPTY);
        let mut demands = BTreeMap::new();
        for role in spec.roles() {
            let pool = spec.pool(role, catalog)?;
            let demand = Demand {
                pool,
                pool_requirements: pool.map_or(0, |pool| pool.requirements().len()),
                constraints: spec.constraints(role, catalog)?,
                size: pod_size(request, namespace, role),
            };
            demands.insert(role, demand);
        }
        let mut site = Self {
            inventory,
            spec,
            namespace,
            spread: spec.spread(catalog)?,
            topology_key: topology_key(inventory, spec, catalog),
            hosts: inventory.nodes.iter().map(Host::present).collect(),
            zones: Vec::new(),
            demands,
            supply: Supply::default(),
            heeded: BTreeSet::new(),
            by_hostname: OnceCell::new(),
        };
        site.hosts.extend(future::autoscaled(&site));
        if assume {
            site.hosts.extend(future::assumed(&site));
        }
        site.read_labels();
        site.supply = Supply::of(&site);
        site.measure_room();
        Ok(site)
    }

    /// Finds each host's zone and open roles in one pass, since labels are slow to reach.
    fn read_labels(&mut self) {
        let roles: Vec<_> = (self.demands.keys().map(|&role| (role, self.like(role)))).collect();
        // Zones are numbered as they turn up, and then by name.
        let mut seen = BTreeMap::new();
        let read: Vec<_> = (self.hosts.iter())
            .map(|host| {
                let mut open = [false; 4];
                for &(role, like) in &roles {
                    open[role as usize] = if role == like {
                        self.block(role, &host.node).is_none()
                    } else {
                        open[like as usize]
                    };
                }
                let next = seen.len();
                (
                    *seen.entry(self.zone_label(&host.node)).or_insert(next),
                    open,
                )
            })
            .collect();
        let mut numbers = vec![0; seen.len()];
        (seen.values().enumerate()).for_each(|(number, &turn)| numbers[turn] = number);
        self.zones = seen.keys().map(|zone| zone.map(str::to_owned)).collect();
        for (host, (turn, open)) in self.hosts.iter_mut().zip(read) {
            (host.zone, host.open) = (numbers[turn], open);
        }
    }

    fn measure_room(&mut self) {
        let reserves: Vec<_> = (self.pools().into_iter())
            .map(|pool| {
                let size = Size {
                    cpu: pool.reserve.cpu.as_ref().map_or(0, |cpu| cpu.millis()),
                    memory: pool
                        .reserve
                        .memory
                        .as_ref()
                        .map_or(0, |memory| memory.units()),
                    ephemeral_storage: 0,
                };
                (pool, size)
            })
            .filter(|(_, size)| *size != Size::default())
            .map(|(pool, size)| (Membership::of(pool), size))
            .collect();
        let share = self.spread.max_members_per_node.map_or(PLENTY, i64::from);
        for (index, host) in self.hosts.iter_mut().enumerate() {
            let node = &host.node;
            let reserve = (reserves.iter())
                .filter(|(pool, _)| pool.includes(node))
                .fold(Size::default(), |most, (_, size)| most.zip(*size, i64::max));
            let attachments = (self.supply.driver).and_then(|driver| node.attachments.get(driver));
            host.free = Room::of(node.free().beyond(reserve))
                .with(Resource::Pods, node.max_pods - node.used.pods)
                .with(
                    Resource::Attachments,
                    attachments.map_or(PLENTY, |it| it.limit - it.used),
                )
                .with(Resource::Disks, self.supply.disks_on(index))
                .with(Resource::Share, share);
        }
    }

    /// The pools that the cluster uses, each once.
    pub fn pools(&self) -> Vec<&'a NodePoolSpec> {
        let pools = self.demands.values().filter_map(|demand| demand.pool);
        let by_name: BTreeMap<_, _> = pools.map(|pool| (&pool.name, pool)).collect();
        by_name.into_values().collect()
    }

    pub fn member_count(&self) -> u32 {
        let spec = self.spec;
        spec.shard_count() * (spec.replica_count() + 1) + spec.sentinel_count() + spec.proxy_count()
    }

    pub fn zone_label<'n>(&self, node: &'n Node) -> Option<&'n str> {
        node.zone(&self.topology_key)
    }

    pub fn zone_index(&self, zone: Option<&str>) -> Option<usize> {
        (self
            .zones
            .binary_search_by(|known| known.as_deref().cmp(&zone)))
        .ok()
    }

    /// The first role that asks the same of a node's labels and taints.
    pub fn like(&self, role: Role) -> Role {
        let same = |demand: &Demand| demand.constraints == self.demands[&role].constraints;
        let first = self.demands.iter().find(|(_, demand)| same(demand));
        first.map_or(role, |(role, _)| *role)
    }

    /// What a member of the role needs of a node on which it does not run yet.
    pub fn need(&self, role: Role, new_volume: bool) -> Room {
        let is_data = matches!(role, Role::Primary | Role::Replica);
        let has_volume = is_data && self.spec.storage.enabled;
        Room::of(self.demands[&role].size)
            .with(Resource::Pods, 1)
            .with(Resource::Attachments, has_volume.into())
            .with(Resource::Disks, (has_volume && new_volume).into())
            .with(Resource::Share, is_data.into())
    }

    /// In order. A volume on one node is looked up, since there may be as many as there are nodes.
    pub fn hosts_within(&self, reach: &Reach) -> Vec<usize> {
        let listed = |requirement: &&Requirement| requirement.operator == Operator::In;
        let named = match &reach.terms[..] {
            [term] => {
                let by_name = term.name.iter().find(listed).map(|names| {
                    (names
                        .values
                        .iter()
                        .filter_map(|name| self.inventory.node_index(name)))
                    .collect()
                });
                let mut hostnames = term.labels.iter().filter(|it| it.key == HOSTNAME_LABEL);
                by_name.or_else(|| {
                    hostnames
                        .find(listed)
                        .map(|it| self.hosts_named(&it.values))
                })
            }
            _ => None,
        };
        let mut hosts: Vec<_> = match named {
            Some(named) => BTreeSet::into_iter(named).collect(),
            None => (0..self.hosts.len()).collect(),
        };
        hosts.retain(|&host| reach.includes(&self.hosts[host].node));
        hosts
    }

    fn hosts_named(&self, hostnames: &[String]) -> BTreeSet<usize> {
        let index = self.by_hostname.get_or_init(|| {
            let mut index = BTreeMap::<_, Vec<_>>::new();
            for (host, node) in self.inventory.nodes.iter().enumerate() {
                if let Some(hostname) = node.label(HOSTNAME_LABEL) {
                    index.entry(hostname.to_owned()).or_default().push(host);
                }
            }
            index
        });
        let hosts = hostnames.iter().filter_map(|hostname| index.get(hostname));
        hosts.flatten().copied().collect()
    }
}

/// The node label that names the zone: the spread's, or else the current label, unless more of
/// the cluster's nodes have the legacy one.
pub fn topology_key(inventory: &Inventory, spec: &ClusterSpec, catalog: &Catalog) -> String {
    if let Some(key) = spec
        .spread(catalog)
        .ok()
        .and_then(|spread| spread.topology_key)
    {
        return key;
    }
    let has_legacy = |node: &Node| node.label(LEGACY_ZONE_LABEL).is_some();
    if !inventory.nodes.iter().any(has_legacy) {
        return ZONE_LABEL.to_owned();
    }
    let roles = spec.roles().into_iter();
    let pools: Vec<_> =
        (roles.map(|role| spec.pool(role, catalog).ok()?.map(Membership::of))).collect();
    let legacy_lead = |node: &Node| {
        let has = |key| i64::from(node.label(key).is_some());
        has(LEGACY_ZONE_LABEL) - has(ZONE_LABEL)
    };
    let in_pool = |node: &Node| {
        (pools.iter()).any(|pool| pool.as_ref().is_none_or(|pool| pool.includes(node)))
    };
    let lead: i64 = (inventory.nodes.iter().filter(|node| in_pool(node)))
        .map(legacy_lead)
        .sum();
    if lead > 0 {
        LEGACY_ZONE_LABEL
    } else {
        ZONE_LABEL
    }
    .to_owned()
}
