//! Stand-ins for nodes that do not exist yet.

use std::collections::{BTreeMap, BTreeSet};

use rediskube_model::catalog::{Autoscaling, NodePoolSpec};
use rediskube_model::inventory::{FutureNode, Membership, Node, Size};
use rediskube_model::names::{HOSTNAME_LABEL, OS_LABEL, ZONE_LABEL};
use rediskube_model::scheduling::{Labels, Operator, Requirement};

use super::{Host, Origin, Site};
use crate::room::PLENTY;

/// The kubelet's default.
const DEFAULT_MAX_PODS: i64 = 110;
/// Taints that a node has only for a while.
const PASSING_TAINTS: [&str; 6] = [
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOfClusterAutoscaler",
    "karpenter.sh/disrupted",
    "karpenter.sh/unregistered",
];
const UNLIMITED: Size = Size {
    cpu: PLENTY,
    memory: PLENTY,
    ephemeral_storage: PLENTY,
};

/// The nodes that the cluster's pools may add, but no more than it could use.
pub fn autoscaled<'a>(site: &Site<'a>) -> Vec<Host<'a>> {
    let mut hosts = Vec::new();
    let backups = usize::from(site.spec.schedule().is_some());
    for pool in site.pools() {
        let Some(autoscaling) = &pool.autoscaling else {
            continue;
        };
        let members = Membership::of(pool);
        let present: Vec<_> = (site.inventory.nodes.iter())
            .filter(|node| members.includes(node))
            .collect();
        let template = template(site, pool, autoscaling, &present);
        let zone_keys = zone_keys(site);
        for zone in BTreeSet::from_iter(&autoscaling.zones) {
            let future = |ordinal| FutureNode {
                pool: pool.name.clone(),
                zone: zone.clone(),
                ordinal,
            };
            let in_zone = (present.iter()).filter(|node| site.zone_label(node) == Some(zone));
            let limit = autoscaling
                .max_nodes_per_zone
                .map_or(usize::MAX, |most| most as usize);
            let promised = site.inventory.promised.range(future(0)..future(usize::MAX));
            let count = (limit.saturating_sub(in_zone.count()))
                .min(site.member_count() as usize + backups + promised.count());
            let model = in_zone_of(&template, &zone_keys, Some(zone));
            hosts.extend((0..count).map(future).map(|future| {
                let node = Node {
                    used: site
                        .inventory
                        .promised
                        .get(&future)
                        .copied()
                        .unwrap_or_default(),
                    ..model.clone()
                };
                Host::expected(node, Origin::Autoscaled(Box::new(future)))
            }));
        }
    }
    hosts
}

/// For each role, empty nodes like one that is open to it in each zone. With no such node, nodes
/// that are all that it asks for, in the spread's zones.
pub fn assumed<'a>(site: &Site<'a>) -> Vec<Host<'a>> {
    let mut models = Vec::new();
    for (&role, demand) in site
        .demands
        .iter()
        .filter(|(role, _)| site.like(**role) == **role)
    {
        let open = (site.hosts.iter()).filter(|host| site.block(role, &host.node).is_none());
        let by_zone: BTreeMap<_, _> =
            (open.map(|host| (site.zone_label(&host.node), &host.node))).collect();
        models.extend(by_zone.values().map(|node| Node::clone(node)));
        let none_yet = !(site.hosts.iter()).any(|host| {
            let mut of_pool = demand
                .constraints
                .requirements
                .iter()
                .take(demand.pool_requirements);
            of_pool.all(|it| host.node.meets(it))
        });
        if none_yet {
            let mut labels = Labels::new();
            satisfy(&mut labels, &demand.constraints.requirements);
            let node = Node {
                labels: labels.into(),
                ..Node::default()
            };
            let zones = site.spread.zones.iter().map(|zone| Some(zone.as_str()));
            let zones = zones.chain(site.spread.zones.is_empty().then_some(None));
            models.extend(zones.map(|zone| in_zone_of(&node, &zone_keys(site), zone)));
        }
    }
    let empty = |model: Node| {
        let mut labels = model.labels.to_map();
        let by_name = |it: &Requirement| it.key == HOSTNAME_LABEL;
        if !(site.demands.values())
            .any(|demand| demand.constraints.requirements.iter().any(by_name))
        {
            labels.remove(HOSTNAME_LABEL);
        }
        Node {
            labels: labels.into(),
            taints: model.taints,
            allocatable: UNLIMITED,
            max_pods: PLENTY,
            ..Node::default()
        }
    };
    (models.into_iter().map(empty))
        .flat_map(|node| std::iter::repeat_n(node, site.member_count() as usize))
        .map(|node| Host::expected(node, Origin::Assumed))
        .collect()
}

/// A new node has what all of the pool's present nodes have in common.
fn template(site: &Site, pool: &NodePoolSpec, shape: &Autoscaling, present: &[&Node]) -> Node {
    let first = present
        .first()
        .map(|node| Node::clone(node))
        .unwrap_or_default();
    let mut labels = first.labels.to_map();
    labels.retain(|key, value| present.iter().all(|node| node.label(key) == Some(value)));
    labels.remove(HOSTNAME_LABEL);
    labels.entry(OS_LABEL.into()).or_insert("linux".into());
    satisfy(&mut labels, &pool.requirements());
    // With no node to go by, or with nodes made to order, we trust that a pod gets what it asks.
    if present.is_empty() || (shape.cpu.is_none() && shape.memory.is_none()) {
        let users = (site.demands.values()).filter(|demand| demand.pool == Some(pool));
        users.for_each(|demand| satisfy(&mut labels, &demand.constraints.requirements));
    }
    let mut taints = first.taints;
    taints.retain(|taint| present.iter().all(|node| node.taints.contains(taint)));
    taints.retain(|taint| !PASSING_TAINTS.iter().any(|key| taint.key.starts_with(key)));
    taints.extend(
        site.inventory
            .pool_taints
            .get(&pool.name)
            .into_iter()
            .flatten()
            .cloned(),
    );
    let mut attachments = first.attachments;
    attachments
        .values_mut()
        .for_each(|attached| attached.used = 0);
    Node {
        labels: labels.into(),
        taints,
        allocatable: Size {
            cpu: shape.cpu.as_ref().map_or(PLENTY, |cpu| cpu.millis()),
            memory: shape
                .memory
                .as_ref()
                .map_or(PLENTY, |memory| memory.units()),
            ..UNLIMITED
        },
        max_pods: (present.iter().map(|node| node.max_pods).min()).unwrap_or(DEFAULT_MAX_PODS),
        attachments,
        ..Node::default()
    }
}

/// Adds labels that meet the requirements. No new node has a name that is known beforehand.
fn satisfy(labels: &mut Labels, requirements: &[Requirement]) {
    for Requirement {
        key,
        operator,
        values,
    } in requirements
    {
        let bound = || values.first()?.parse::<i64>().ok();
        let value = match operator {
            Operator::In => values.first().cloned(),
            Operator::Exists => Some("true".into()),
            Operator::Gt => bound().map(|bound| bound.saturating_add(1).to_string()),
            Operator::Lt => bound().map(|bound| bound.saturating_sub(1).to_string()),
            Operator::NotIn | Operator::DoesNotExist => None,
        };
        if let Some(value) = value.filter(|_| key != HOSTNAME_LABEL) {
            labels.entry(key.clone()).or_insert(value);
        }
    }
}

/// Volumes name their zone by their driver's own label, which nodes carry beside the standard one.
fn zone_keys(site: &Site) -> BTreeSet<String> {
    let mut keys = BTreeSet::from([site.topology_key.clone(), ZONE_LABEL.to_owned()]);
    for node in &site.inventory.nodes {
        let zone = site.zone_label(node);
        for (key, value) in node.labels.iter() {
            if Some(value) == zone && key.ends_with("zone") && !keys.contains(key) {
                keys.insert(key.to_owned());
            }
        }
    }
    keys
}

fn in_zone_of(node: &Node, zone_keys: &BTreeSet<String>, zone: Option<&str>) -> Node {
    let mut node = node.clone();
    if let Some(zone) = zone {
        let labels = zone_keys.iter().map(|key| (key.clone(), zone.to_owned()));
        node.labels.edit(|own| own.extend(labels));
    }
    node
}
