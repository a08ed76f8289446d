//! Why a node would not take a member, room aside.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use rediskube_model::inventory::{Node, Repulsion};
use rediskube_model::layout::{MemberId, Role};
use rediskube_model::names::{MEMBER_LABEL, NAMESPACE_NAME_LABEL, SHARD_LABEL};
use rediskube_model::scheduling::{Effect, Labels, Requirement, Taint};

use super::Site;

const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable";
const POD_NAME_LABEL: &str = "statefulset.kubernetes.io/pod-name";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Block<'a> {
    OutsidePool,
    Selector(&'a Requirement),
    ZoneNotAllowed,
    Cordoned,
    NotReady,
    Taint(&'a Taint),
    /// By the anti-affinity of this pod.
    Repelled(&'a str),
}

impl fmt::Display for Block<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OutsidePool => f.write_str("not in the pool"),
            Self::Selector(requirement) => write!(f, "not {requirement}"),
            Self::ZoneNotAllowed => f.write_str("not in the spread's zones"),
            Self::Cordoned => f.write_str("cordoned"),
            Self::NotReady => f.write_str("not ready"),
            Self::Taint(taint) => write!(f, "taint {taint}"),
            Self::Repelled(pod) => write!(f, "anti-affinity of pod {pod}"),
        }
    }
}

/// The nodes that one anti-affinity term closes.
pub struct Ban<'a> {
    repulsion: &'a Repulsion,
    values: BTreeSet<&'a str>,
    /// It selects some of the cluster's pods by their own names or shards.
    is_personal: bool,
}

impl<'a> Ban<'a> {
    pub fn block(&self, node: &Node) -> Option<Block<'a>> {
        let value = node.label(&self.repulsion.term.topology_key)?;
        (self.values.contains(value)).then_some(Block::Repelled(&self.repulsion.pod))
    }
}

impl<'a> Site<'a> {
    /// What keeps a pod of the role from being scheduled there.
    pub fn block<'s>(&'s self, role: Role, node: &'s Node) -> Option<Block<'s>> {
        let cordon = || Taint {
            key: CORDON_TAINT.into(),
            value: String::new(),
            effect: Effect::NoSchedule,
        };
        self.mismatch(role, node)
            .or_else(|| {
                (node.cordoned && !self.tolerates(role, &cordon())).then_some(Block::Cordoned)
            })
            .or_else(|| node.not_ready.then_some(Block::NotReady))
            .or_else(|| self.taint(role, node, |taint| taint.effect != Effect::PreferNoSchedule))
    }

    /// What keeps a pod of the role from going on running there.
    pub fn block_running<'s>(&'s self, role: Role, node: &'s Node) -> Option<Block<'s>> {
        let evicts =
            |taint: &Taint| taint.effect == Effect::NoExecute && !taint.reports_condition();
        (self.mismatch(role, node)).or_else(|| self.taint(role, node, evicts))
    }

    pub fn discourages(&self, role: Role, node: &Node) -> bool {
        (self.taint(role, node, |taint| taint.effect == Effect::PreferNoSchedule)).is_some()
    }

    fn mismatch(&self, role: Role, node: &Node) -> Option<Block<'_>> {
        let demand = &self.demands[&role];
        let requirements = &demand.constraints.requirements;
        match requirements.iter().position(|it| !node.meets(it)) {
            Some(index) if index < demand.pool_requirements => return Some(Block::OutsidePool),
            Some(index) => return Some(Block::Selector(&requirements[index])),
            None => {}
        }
        let zones = &self.spread.zones;
        let listed = || {
            zones
                .iter()
                .any(|it| Some(it.as_str()) == self.zone_label(node))
        };
        (!zones.is_empty() && !listed()).then_some(Block::ZoneNotAllowed)
    }

    pub fn tolerates(&self, role: Role, taint: &Taint) -> bool {
        let tolerations = &self.demands[&role].constraints.tolerations;
        tolerations
            .iter()
            .any(|toleration| toleration.tolerates(taint))
    }

    fn taint<'n>(
        &self,
        role: Role,
        node: &'n Node,
        counts: fn(&Taint) -> bool,
    ) -> Option<Block<'n>> {
        let mut taints = node.taints.iter().filter(|taint| counts(taint));
        (taints.find(|taint| !self.tolerates(role, taint))).map(Block::Taint)
    }

    /// The anti-affinity terms of other pods that may select a member of this cluster.
    pub fn bans(&self) -> Vec<Ban<'a>> {
        let spec = self.spec;
        let mut namespace_labels = self.namespace.labels.clone();
        namespace_labels.insert(NAMESPACE_NAME_LABEL.into(), spec.namespace.clone());
        let is_personal = |it: &Requirement| {
            [MEMBER_LABEL, SHARD_LABEL, POD_NAME_LABEL].contains(&it.key.as_str())
        };
        let data = MemberId::Data { shard: 0, index: 0 };
        let kinds = [data, MemberId::Sentinel(0), MemberId::Proxy(0)].map(|id| self.pod_labels(id));
        let concerns_us = |&(index, repulsion): &(usize, &Repulsion)| {
            let term = &repulsion.term;
            if self.owns(repulsion) && !self.heeded.contains(&index) {
                return false;
            }
            let by_labels = (term.namespace_selector.as_ref())
                .is_some_and(|selector| selector.iter().all(|it| it.matches(&namespace_labels)));
            let may_select = |labels| {
                term.selector
                    .iter()
                    .all(|it| is_personal(it) || it.matches(labels))
            };
            (by_labels || term.namespaces.contains(&spec.namespace)) && kinds.iter().any(may_select)
        };
        let inventory = self.inventory;
        let ban = |repulsion: &'a Repulsion| Ban {
            repulsion,
            values: (repulsion.nodes.iter())
                .filter_map(|name| inventory.node(name)?.label(&repulsion.term.topology_key))
                .collect(),
            is_personal: repulsion.term.selector.iter().any(is_personal),
        };
        (inventory.repulsions.iter().enumerate())
            .filter(concerns_us)
            .map(|(_, repulsion)| ban(repulsion))
            .collect()
    }

    /// The indexes of the bans that select any of these members, which are all of one kind.
    pub fn bans_on(&self, bans: &[Ban], members: &[MemberId]) -> Vec<usize> {
        if bans.is_empty() {
            return Vec::new();
        }
        let any_personal = bans.iter().any(|ban| ban.is_personal);
        let members = members
            .iter()
            .take(if any_personal { usize::MAX } else { 1 });
        let labels: Vec<_> = members.map(|&member| self.pod_labels(member)).collect();
        let selects = |ban: &Ban, labels| {
            ban.repulsion
                .term
                .selector
                .iter()
                .all(|it| it.matches(labels))
        };
        (0..bans.len())
            .filter(|&index| labels.iter().any(|labels| selects(&bans[index], labels)))
            .collect()
    }

    fn owns(&self, repulsion: &Repulsion) -> bool {
        let owner = repulsion.term.owner.as_ref();
        owner.is_some_and(|(namespace, name)| {
            (namespace, name) == (&self.spec.namespace, &self.spec.name)
        })
    }

    /// Heeds each of the cluster's own repulsions that would keep one of these members from its
    /// node. Returns whether any is new.
    pub fn heed<'n>(&mut self, arrivals: impl Iterator<Item = (MemberId, &'n str)>) -> bool {
        if !self.inventory.repulsions.iter().any(|it| self.owns(it)) {
            return false;
        }
        let mut by_node = BTreeMap::<_, Vec<_>>::new();
        arrivals.for_each(|(member, node)| by_node.entry(node).or_default().push(member));
        let before = self.heeded.len();
        for (index, repulsion) in self.inventory.repulsions.iter().enumerate() {
            let selects = |&member: &MemberId| {
                let labels = self.pod_labels(member);
                repulsion.term.selector.iter().all(|it| it.matches(&labels))
            };
            let there = repulsion
                .nodes
                .iter()
                .filter_map(|node| by_node.get(node.as_str()));
            if self.owns(repulsion) && there.flatten().any(selects) {
                self.heeded.insert(index);
            }
        }
        self.heeded.len() > before
    }

    fn pod_labels(&self, member: MemberId) -> Labels {
        let mut labels = self.spec.member_labels(member);
        labels.insert(POD_NAME_LABEL.into(), member.pod_name(&self.spec.name));
        labels
    }
}
