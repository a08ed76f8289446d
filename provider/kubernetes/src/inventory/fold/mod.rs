//! Turns objects into an inventory, whether they come from the API server or from a file.

mod namespace;
mod pods;
mod storage;

use std::collections::BTreeMap;

use rediskube_model::inventory::{Gap, Inventory, Node, Size};
use rediskube_model::names::quoted;
use rediskube_model::quantity::{Quantity, parse_millis};
use rediskube_model::scheduling::{Effect, Operator, Requirement, Taint};

use super::wire;
pub use namespace::Namespaced;
pub use pods::{PodSums, pod_size};

/// Says what is wrong with an object.
pub type Unreadable = String;

/// The objects outside namespaces, and all pods.
#[derive(Default)]
pub struct ClusterWide {
    pub nodes: Vec<wire::Node>,
    pub pods: PodSums,
    pub namespaces: Vec<wire::Namespace>,
    pub classes: Vec<wire::StorageClass>,
    pub volumes: Vec<wire::Volume>,
    pub csi_nodes: Vec<wire::CsiNode>,
    pub drivers: Vec<wire::CsiDriver>,
    pub capacities: Vec<wire::StorageCapacity>,
    pub attachments: Vec<wire::VolumeAttachment>,
    pub gaps: Vec<Gap>,
}

impl ClusterWide {
    pub fn into_inventory(mut self) -> Result<Inventory, Unreadable> {
        let mut attachments = storage::attachments(&self);
        let mut inventory = Inventory {
            storage: storage::inventory(&self)?,
            ..Inventory::default()
        };
        let mut nodes = BTreeMap::new();
        for object in self.nodes {
            let name = object.metadata.name.clone();
            let node = Node {
                used: self.pods.used.get(&name).copied().unwrap_or_default(),
                attachments: attachments.remove(&name).unwrap_or_default(),
                ..node(object).map_err(within("Node", &name))?
            };
            nodes.insert(name, node);
        }
        inventory.nodes = nodes.into_values().collect();
        for wire::Namespace { metadata } in self.namespaces {
            inventory
                .namespaces
                .entry(metadata.name)
                .or_default()
                .labels = metadata.labels;
        }
        self.pods.members.sort_by(|a, b| {
            (&a.namespace, &a.cluster, a.member).cmp(&(&b.namespace, &b.cluster, b.member))
        });
        inventory.members = self.pods.members;
        inventory.backups = self.pods.backups;
        inventory.repulsions = self.pods.repulsions.into_values().collect();
        inventory.gaps = self.gaps;
        Ok(inventory)
    }
}

fn node(
    wire::Node {
        metadata,
        spec,
        status,
    }: wire::Node,
) -> Result<Node, Unreadable> {
    let amounts = if status.allocatable.is_empty() {
        &status.capacity
    } else {
        &status.allocatable
    };
    let taint = |taint: wire::Taint| {
        let effect = match taint.effect.as_str() {
            "NoSchedule" => Effect::NoSchedule,
            "PreferNoSchedule" => Effect::PreferNoSchedule,
            "NoExecute" => Effect::NoExecute,
            other => return Err(format!("{} is not the effect of a taint", quoted(other))),
        };
        let (key, value) = (taint.key, taint.value);
        Ok(Taint { key, value, effect })
    };
    Ok(Node {
        name: metadata.name,
        labels: metadata.labels.into(),
        taints: spec
            .taints
            .into_iter()
            .map(taint)
            .collect::<Result<_, _>>()?,
        cordoned: spec.unschedulable,
        not_ready: (status.conditions.iter())
            .any(|it| it.r#type == "Ready" && !it.status.eq_ignore_ascii_case("true")),
        allocatable: Millis::of(amounts)?.size(),
        max_pods: units(millis(amounts, "pods")?.unwrap_or(0)),
        ..Node::default()
    })
}

fn within<'a>(kind: &'a str, name: &'a str) -> impl Fn(Unreadable) -> Unreadable + 'a {
    move |fault| format!("{kind} {name}: {fault}")
}

const SIZE_RESOURCES: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];

/// The resources of a `Size` in thousandths, since a pod's total is rounded only once.
#[derive(Clone, Copy, Default)]
struct Millis([i128; 3]);

impl Millis {
    fn of(amounts: &wire::Amounts) -> Result<Self, Unreadable> {
        Self::default().replaced_by(amounts)
    }

    fn replaced_by(mut self, amounts: &wire::Amounts) -> Result<Self, Unreadable> {
        for (amount, resource) in self.0.iter_mut().zip(SIZE_RESOURCES) {
            *amount = millis(amounts, resource)?.unwrap_or(*amount);
        }
        Ok(self)
    }

    fn zip(self, other: Self, combine: fn(i128, i128) -> i128) -> Self {
        Self(std::array::from_fn(|index| {
            combine(self.0[index], other.0[index])
        }))
    }

    fn plus(self, other: Self) -> Self {
        self.zip(other, i128::saturating_add)
    }

    fn max(self, other: Self) -> Self {
        self.zip(other, i128::max)
    }

    fn size(self) -> Size {
        let [cpu, memory, ephemeral_storage] = self.0;
        Size {
            cpu: i64::try_from(cpu).unwrap_or(i64::MAX),
            memory: units(memory),
            ephemeral_storage: units(ephemeral_storage),
        }
    }
}

fn millis(amounts: &wire::Amounts, resource: &str) -> Result<Option<i128>, Unreadable> {
    let parse = |wire::Quantity { text }: &wire::Quantity| {
        let millis = parse_millis(text).filter(|&millis| millis >= 0);
        millis.ok_or_else(|| format!("{} is not an amount of {resource}", quoted(text)))
    };
    amounts.get(resource).map(parse).transpose()
}

/// Rounds thousandths up to whole units.
fn units(millis: i128) -> i64 {
    i64::try_from(millis.saturating_add(999) / 1000).unwrap_or(i64::MAX)
}

fn quantity(amount: &wire::Quantity) -> Result<Quantity, Unreadable> {
    amount
        .text
        .parse::<Quantity>()
        .map_err(|error| error.to_string())
}

fn requirements<'a>(
    expressions: impl IntoIterator<Item = &'a wire::Expression>,
) -> Result<Vec<Requirement>, Unreadable> {
    let requirement = |expression: &wire::Expression| {
        let operator = Operator::named(&expression.operator)
            .ok_or_else(|| format!("{} is not an operator", quoted(&expression.operator)))?;
        Ok(Requirement {
            operator,
            ..Requirement::one_of(&expression.key, &expression.values)
        })
    };
    expressions.into_iter().map(requirement).collect()
}

fn selector(selector: &wire::LabelSelector) -> Result<Vec<Requirement>, Unreadable> {
    let expressions = requirements(&selector.match_expressions)?;
    Ok(Requirement::all_of(&selector.match_labels)
        .chain(expressions)
        .collect())
}

/// A file written by hand may leave the namespace out.
fn namespace_or_default(namespace: &str) -> &str {
    if namespace.is_empty() {
        "default"
    } else {
        namespace
    }
}
