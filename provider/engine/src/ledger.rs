//! What one plan has decided so far, laid over what exists.
//!
//! Terraform plans resources one by one, in parallel, and creates nothing meanwhile. The ledger
//! lets a cluster see a pool that does not exist yet, and keeps two clusters from booking one seat.
//! Planning a resource again replaces its entry. A planned delete frees nothing, since it may run last.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rediskube_model::catalog::{Catalog, NodePoolSpec, TaintSpec, ZoneSpreadSpec};
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::inventory::{Inventory, Membership, Node};
use rediskube_model::scheduling::Effect;
use rediskube_placement::{Booking, Placement, Refusal, Request, place};
use rediskube_reconcile::plan::{self, Change, Facts, Plan};

/// Every method takes the live inventory and catalog, and lays the entries over them itself.
#[derive(Debug, Default)]
pub struct Ledger(Mutex<Entries>);

/// The pool or nodes, the key and the effect.
type TaintId = (Option<String>, Vec<String>, String, Effect);
/// The namespace and the name.
type ClusterId = (String, String);

#[derive(Debug, Default)]
struct Entries {
    catalog: Catalog,
    taints: BTreeMap<TaintId, TaintSpec>,
    bookings: BTreeMap<ClusterId, Booking>,
}

impl Ledger {
    pub fn record_pool(&self, pool: NodePoolSpec) {
        self.entries()
            .catalog
            .node_pools
            .insert(pool.name.clone(), pool);
    }

    pub fn record_spread(&self, spread: ZoneSpreadSpec) {
        self.entries()
            .catalog
            .zone_spreads
            .insert(spread.name.clone(), spread);
    }

    pub fn record_taint(&self, taint: TaintSpec) {
        let id = (
            taint.node_pool.clone(),
            taint.node_names.clone(),
            taint.key.clone(),
            taint.effect,
        );
        self.entries().taints.insert(id, taint);
    }

    /// Gives up a cluster's seats.
    pub fn release(&self, namespace: &str, name: &str) {
        self.entries()
            .bookings
            .remove(&(namespace.to_owned(), name.to_owned()));
    }

    pub fn catalog(&self, live: &Catalog) -> Catalog {
        self.entries().catalog(live)
    }

    pub fn overlay(&self, inventory: &Inventory, catalog: &Catalog) -> (Inventory, Catalog) {
        self.entries().overlay(inventory, catalog, None)
    }

    /// The nodes and the catalog as the pools, taints and spreads of this plan will leave them.
    /// `None` if it has none.
    pub fn after_catalog(
        &self,
        inventory: &Inventory,
        catalog: &Catalog,
    ) -> Option<(Inventory, Catalog)> {
        let entries = self.entries();
        let has_any = entries.catalog != Catalog::default() || !entries.taints.is_empty();
        has_any.then(|| entries.marked(inventory, catalog))
    }

    /// Plans the cluster and books its seats, with no other cluster in between.
    pub fn plan(&self, change: &Change, facts: &Facts) -> Result<Plan, plan::Refusal> {
        let (mut entries, id) = (self.entries(), cluster_id(change.spec));
        let (inventory, catalog) = &entries.overlay(facts.inventory, facts.catalog, Some(&id));
        let plan = plan::plan(
            change,
            &Facts {
                inventory,
                catalog,
                ..*facts
            },
        )?;
        if let Some(booking) = &plan.booking {
            entries.bookings.insert(id, booking.clone());
        }
        Ok(plan)
    }

    /// Places the cluster and books nothing.
    pub fn preview(&self, inventory: &Inventory, request: &Request) -> Result<Placement, Refusal> {
        self.entries().place(inventory, request)
    }

    /// Each change is a single insert or removal, so a panic elsewhere leaves the entries whole.
    fn entries(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn cluster_id(spec: &ClusterSpec) -> ClusterId {
    (spec.namespace.clone(), spec.name.clone())
}

impl Entries {
    fn catalog(&self, live: &Catalog) -> Catalog {
        let mut catalog = live.clone();
        catalog.node_pools.extend(self.catalog.node_pools.clone());
        catalog
            .zone_spreads
            .extend(self.catalog.zone_spreads.clone());
        catalog
    }

    fn place(&self, inventory: &Inventory, request: &Request) -> Result<Placement, Refusal> {
        let (inventory, catalog) =
            self.overlay(inventory, request.catalog, Some(&cluster_id(request.spec)));
        let request = Request {
            catalog: &catalog,
            ..request.clone()
        };
        place(&inventory, &request)
    }

    fn overlay(
        &self,
        live: &Inventory,
        catalog: &Catalog,
        except: Option<&ClusterId>,
    ) -> (Inventory, Catalog) {
        let (mut inventory, catalog) = self.marked(live, catalog);
        for (_, booking) in self.bookings.iter().filter(|(id, _)| Some(*id) != except) {
            booking.apply(&mut inventory);
        }
        (inventory, catalog)
    }

    fn marked(&self, live: &Inventory, catalog: &Catalog) -> (Inventory, Catalog) {
        let (mut inventory, catalog) = (live.clone(), self.catalog(catalog));
        // A pool's selector may match a label that a pool of named nodes puts there.
        let mut pools: Vec<_> = self.catalog.node_pools.values().collect();
        pools.sort_by_key(|pool| pool.node_names.is_empty());
        for pool in pools {
            label_nodes(&mut inventory.nodes, pool);
        }
        for taint in self.taints.values() {
            taint_nodes(&mut inventory, &catalog, taint);
        }
        (inventory, catalog)
    }
}

fn label_nodes(nodes: &mut [Node], pool: &NodePoolSpec) {
    let (labels, membership) = (
        pool.node_labels(),
        rediskube_model::names::pool_label(&pool.name),
    );
    let members = Membership::of(pool);
    for node in nodes {
        if !members.includes(node) {
            if node.label(&membership).is_some() {
                node.labels.edit(|own| own.remove(&membership));
            }
        } else if labels
            .iter()
            .any(|(key, value)| node.label(key) != Some(value))
        {
            node.labels.edit(|own| own.extend(labels.clone()));
        }
    }
}

fn taint_nodes(inventory: &mut Inventory, catalog: &Catalog, spec: &TaintSpec) {
    let pool = spec
        .node_pool
        .as_ref()
        .and_then(|name| catalog.node_pools.get(name));
    let members = pool.map(Membership::of);
    for node in &mut inventory.nodes {
        if spec.node_names.contains(&node.name)
            || members.as_ref().is_some_and(|it| it.includes(node))
        {
            node.taints
                .retain(|it| (&it.key, it.effect) != (&spec.key, spec.effect));
            node.taints.push(spec.taint());
        }
    }
    if let Some(pool) = pool {
        inventory
            .pool_taints
            .entry(pool.name.clone())
            .or_default()
            .push(spec.taint());
    }
}
