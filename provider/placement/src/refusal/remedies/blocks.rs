//! Remedies that open nodes which are closed to the members, whatever room they have.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use rediskube_model::layout::Role;
use rediskube_model::names::ARCH_LABEL;
use rediskube_model::scheduling::{Taint, Toleration};

use super::{MOST_TRIED, Search};
use crate::refusal::trial::Trial;
use crate::site::Block;
use crate::survey::{Obstacle, survey};
use crate::words::some_of;

impl Search<'_> {
    pub(super) fn blocks(&mut self) {
        let site = self.site;
        let mut hosts = BTreeMap::<Block, BTreeSet<usize>>::new();
        for &role in site.demands.keys().filter(|&&role| site.like(role) == role) {
            for offer in survey(site, role) {
                if let Some(Obstacle::Block(block)) = offer.obstacle {
                    hosts.entry(block).or_default().insert(offer.host);
                }
            }
        }
        let mut blocks = Vec::from_iter(hosts);
        blocks.sort_by_key(|(_, hosts)| Reverse(hosts.len()));
        let before = self.found.len();
        for (block, hosts) in blocks.iter().take(2 * MOST_TRIED) {
            self.lift(*block, hosts);
        }
        let taints: Vec<_> = (blocks.iter().flat_map(|(_, hosts)| hosts))
            .flat_map(|&host| &site.hosts[host].node.taints)
            .filter(|taint| !taint.reports_condition() && !site.tolerates(Role::Primary, taint))
            .collect();
        let taints = Vec::from_iter(BTreeSet::from_iter(taints));
        if self.found.len() == before && (2..=MOST_TRIED).contains(&taints.len()) {
            self.tolerate(&taints);
        }
    }

    fn lift(&mut self, block: Block, hosts: &BTreeSet<usize>) {
        let site = self.site;
        let nodes: Vec<_> = hosts
            .iter()
            .filter_map(|&host| site.inventory.nodes.get(host))
            .collect();
        let names = some_of(
            &Vec::from_iter(nodes.iter().map(|node| &node.name)),
            MOST_TRIED,
        );
        let values = |key: &str| {
            let values = hosts
                .iter()
                .filter_map(|&host| site.hosts[host].node.label(key));
            Vec::from_iter(BTreeSet::from_iter(values.map(str::to_owned)))
        };
        let mend = |trial: &mut Trial, cordon: bool| {
            for &host in hosts.range(..site.inventory.nodes.len()) {
                let node = &mut trial.inventory.to_mut().nodes[host];
                *(if cordon {
                    &mut node.cordoned
                } else {
                    &mut node.not_ready
                }) = false;
                let conditions: &[&str] = if cordon {
                    &["unschedulable"]
                } else {
                    &["not-ready", "unreachable"]
                };
                node.taints.retain(|taint| {
                    !taint.reports_condition()
                        || !conditions.iter().any(|it| taint.key.ends_with(it))
                });
            }
        };
        match block {
            Block::OutsidePool => false,
            Block::Taint(taint) => !taint.reports_condition() && self.tolerate(&[taint]),
            Block::Cordoned => self.offer(&[], format!("uncordon {names}"), |it| mend(it, true)),
            Block::NotReady => self.offer(&[], format!("bring {names} back to Ready"), |it| {
                mend(it, false)
            }),
            Block::Repelled(pod) => {
                let advice = format!("remove the anti-affinity of pod {pod} and of those like it");
                self.offer(&["labels"], advice, |it| {
                    it.inventory.to_mut().repulsions.retain(|it| it.pod != pod)
                })
            }
            Block::ZoneNotAllowed => {
                let zones = values(&site.topology_key);
                let advice = format!(
                    "add {} to the zones of spread {:?}",
                    some_of(&zones, 6),
                    site.spread.name
                );
                self.offer(&["zone_spread"], advice, |trial| {
                    trial
                        .spread()
                        .into_iter()
                        .for_each(|spread| spread.zones.extend(zones.clone()));
                })
            }
            Block::Selector(requirement)
                if requirement.key == ARCH_LABEL && !site.spec.architectures.is_empty() =>
            {
                let more = values(ARCH_LABEL);
                let advice = format!(
                    "add {} to architectures, if the image runs there",
                    more.join(", ")
                );
                self.offer(&["architectures"], advice, |trial| {
                    trial.spec.architectures.extend(more)
                })
            }
            Block::Selector(requirement) => self.offer(
                &["node_selector"],
                format!("remove {requirement} from node_selector"),
                |trial| {
                    let spec = &mut trial.spec;
                    let own = [
                        &mut spec.primary.node_selector,
                        &mut spec.replica.node_selector,
                        &mut spec.sentinel.node_selector,
                    ];
                    for selector in own.into_iter().flatten().chain([&mut spec.node_selector]) {
                        selector.retain(|key, value| {
                            *key != requirement.key || !requirement.values.contains(value)
                        });
                    }
                },
            ),
        };
    }

    fn tolerate(&mut self, taints: &[&Taint]) -> bool {
        let listed: Vec<_> = taints.iter().map(ToString::to_string).collect();
        self.offer(
            &["tolerations"],
            format!("tolerate {}", listed.join(" and ")),
            |trial| {
                let spec = &mut trial.spec;
                let own = [
                    &mut spec.primary.tolerations,
                    &mut spec.replica.tolerations,
                    &mut spec.sentinel.tolerations,
                ];
                for tolerations in own.into_iter().flatten().chain([&mut spec.tolerations]) {
                    tolerations.extend(taints.iter().map(|&taint| Toleration {
                        effect: Some(taint.effect),
                        ..Toleration::of(taint)
                    }));
                }
            },
        )
    }
}
