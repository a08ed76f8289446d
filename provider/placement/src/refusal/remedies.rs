//! Changes that might help. Each is offered only after it has been planned and has worked.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use rediskube_model::cluster::{CapacityCheck, Mode};
use rediskube_model::layout::{MemberId, Role, Survive, Survives};
use rediskube_model::names::ARCH_LABEL;
use rediskube_model::quantity::Quantity;
use rediskube_model::scheduling::{Taint, Toleration};

use super::more_nodes;
use super::survey::{Obstacle, survey};
use super::trial::{Trial, boundary, least};
use crate::Request;
use crate::admission::{Fix, Objection, amount};
use crate::plan::Failure;
use crate::site::{Block, Site};
use crate::words::{MEBIBYTE, count, path, some_of};

/// Of each kind of change, so that the refusal comes soon and fits on a screen.
const MOST_TRIED: usize = 3;
const CPU_STEP: i64 = 10;

pub struct Remedy {
    /// Empty when the change is to the nodes or the namespace.
    pub attribute: Vec<String>,
    pub advice: String,
}

pub fn find(site: &Site, request: &Request, failure: &Failure) -> Vec<Remedy> {
    let mut search = Search {
        site,
        base: Trial::new(site, request),
        found: Vec::new(),
    };
    match failure {
        Failure::Invalid(_) => {}
        Failure::Unreadable(_) => search.unchecked("set capacity_check = \"warn\""),
        Failure::Storage(_) => search.storage(),
        Failure::Admission(objections) => {
            search.admission(objections);
            if objections
                .iter()
                .all(|it| matches!(it.fix, Fix::RaiseQuota { .. }))
            {
                search.sizes();
            }
        }
        Failure::Unsolved(_) => {
            search.counts();
            search.sizes();
            search.blocks();
            search.claims();
            if site.supply.is_limited() {
                search.storage();
            }
            search.crowding();
            search.found.extend(more_nodes::find(site, &search.base));
            search.demand();
            search.unchecked("if nodes will be added on demand, set capacity_check = \"warn\"");
        }
    }
    search.found
}

struct Search<'a> {
    site: &'a Site<'a>,
    base: Trial<'a>,
    found: Vec<Remedy>,
}

impl<'a> Search<'a> {
    fn offer(
        &mut self,
        attribute: &[&str],
        advice: String,
        change: impl FnOnce(&mut Trial<'a>),
    ) -> bool {
        let works = self.base.with(change).proves().is_some();
        let attribute = path(attribute);
        self.found
            .extend(works.then_some(Remedy { attribute, advice }));
        works
    }

    /// Offers the nearest numbers below and above the present one that work.
    fn offer_count(&mut self, attribute: &[&str], now: u32, set: impl Fn(&mut Trial, u32)) {
        let works = |&number: &u32| {
            self.base
                .with(|trial| set(trial, number))
                .proves()
                .is_some()
        };
        let lower = (now.saturating_sub(2)..now).rev().find(works);
        let numbers: Vec<_> = lower
            .into_iter()
            .chain((now + 1..now + 3).find(works))
            .collect();
        let numbers: Vec<_> = numbers.iter().map(u32::to_string).collect();
        if !numbers.is_empty() {
            self.found.push(Remedy {
                advice: format!("set {} to {}", attribute.join("."), numbers.join(" or ")),
                attribute: path(attribute),
            });
        }
    }

    fn counts(&mut self) {
        let spec = self.site.spec;
        if spec.mode == Mode::Cluster {
            self.offer_count(&["shards"], spec.shard_count(), |it, n| {
                it.spec.shards = Some(n)
            });
        }
        self.offer_count(
            &["replicas_per_shard"],
            spec.replica_count(),
            |trial, number| {
                trial.spec.replicas_per_shard = Some(number);
            },
        );
        if spec.mode == Mode::Sentinel {
            self.offer_count(
                &["sentinel", "count"],
                spec.sentinel.count,
                |trial, number| {
                    trial.spec.sentinel.count = number;
                },
            );
            let majority = spec.sentinel.count / 2 + 1;
            if spec.quorum() > majority {
                let advice = format!("set sentinel.quorum to {majority}");
                self.offer(&["sentinel", "quorum"], advice, |it| {
                    it.spec.sentinel.quorum = Some(majority)
                });
            }
        }
        if spec.mode == Mode::Standalone {
            self.offer(
                &["mode"],
                "set mode = \"sentinel\", with a replica".into(),
                |trial| {
                    (trial.spec.mode, trial.spec.replicas_per_shard) = (Mode::Sentinel, None);
                },
            );
        }
    }

    fn sizes(&mut self) {
        let spec = self.site.spec;
        let (data, sentinel) = (&spec.resources, &spec.sentinel.resources);
        self.shrink(&["resources", "memory"], &data.memory, 32);
        self.shrink(&["resources", "cpu"], &data.cpu, 1);
        if spec.mode == Mode::Sentinel {
            self.shrink(&["sentinel", "resources", "memory"], &sentinel.memory, 16);
            self.shrink(&["sentinel", "resources", "cpu"], &sentinel.cpu, 1);
        }
        // A volume that exists cannot shrink.
        if spec.storage.enabled && self.base.current.is_empty() {
            self.shrink(&["storage", "size"], &spec.storage.size, 1);
        }
    }

    /// Offers the largest value that works, in whole mebibytes or steps of cpu from `fewest` up.
    fn shrink(&mut self, attribute: &[&str], now: &Quantity, fewest: i64) {
        let is_cpu = attribute.last() == Some(&"cpu");
        let (now, step) = if is_cpu {
            (now.millis(), CPU_STEP)
        } else {
            (now.units(), MEBIBYTE)
        };
        let value = |steps: i64| match is_cpu {
            true => Quantity::from_millis(steps * step),
            false => Quantity::from_bytes(steps * step),
        };
        let set = |trial: &mut Trial, steps| trial.set_quantity(&path(attribute), value(steps));
        let works = |steps| self.base.with(|trial| set(trial, steps)).fits();
        let too_many = (now - 1) / step + 1;
        if fewest < too_many && works(fewest) {
            let steps = boundary(fewest, too_many, works);
            let advice = format!("set {} to {} or less", attribute.join("."), value(steps));
            self.offer(attribute, advice, |trial| set(trial, steps));
        }
    }

    fn blocks(&mut self) {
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

    fn claims(&mut self) {
        let name = &self.site.spec.name;
        let is_ours = |claim: &String| MemberId::from_claim_name(name, claim).is_some();
        let ours: Vec<_> = self
            .site
            .namespace
            .claims
            .keys()
            .filter(|claim| is_ours(claim))
            .collect();
        let running = self
            .site
            .inventory
            .pods_of(&self.site.spec.namespace, name)
            .next()
            .is_some();
        if !ours.is_empty() && !running && self.base.current.is_empty() {
            let claims = count(ours.len(), "left-over claim");
            let advice = format!(
                "delete {claims} ({}), and with that the data",
                some_of(&ours, 2)
            );
            self.offer(&["storage"], advice, |trial| {
                trial.namespace().claims.retain(|it, _| !is_ours(it))
            });
        }
    }

    fn storage(&mut self) {
        let site = self.site;
        let others = site
            .inventory
            .storage
            .classes
            .values()
            .filter(|it| Some(*it) != site.supply.class);
        let mut others: Vec<_> = others.collect();
        others.sort_by_key(|class| !class.waits_for_pod);
        for class in others.into_iter().take(2 * MOST_TRIED) {
            self.offer(
                &["storage", "class"],
                format!("set storage.class = {:?}", class.name),
                |trial| {
                    trial.spec.storage.class = Some(class.name.clone());
                },
            );
        }
        if self.base.current.is_empty() {
            let advice = "set storage.enabled = false, if a member may come back empty".into();
            self.offer(&["storage"], advice, |trial| {
                trial.spec.storage.enabled = false
            });
        }
    }

    fn admission(&mut self, objections: &[Objection]) {
        let mut steps: Vec<_> = (objections.iter())
            .map(|objection| {
                let attribute = objection.attribute.join(".");
                match &objection.fix {
                    Fix::Set(value) => format!("set {attribute} to {}", amount(&attribute, *value)),
                    Fix::RaiseQuota {
                        quota,
                        resource,
                        to,
                    } => {
                        format!(
                            "raise {resource} of ResourceQuota {quota:?} to {}",
                            amount(resource, *to)
                        )
                    }
                }
            })
            .collect();
        steps.dedup();
        self.offer(&[], steps.join(", and "), |trial| {
            for Objection { attribute, fix, .. } in objections {
                match fix {
                    Fix::Set(value) => {
                        trial.set_quantity(attribute, amount(&attribute.join("."), *value))
                    }
                    Fix::RaiseQuota {
                        quota,
                        resource,
                        to,
                    } => {
                        for raised in trial
                            .namespace()
                            .quotas
                            .iter_mut()
                            .filter(|it| it.name == *quota)
                        {
                            raised.hard.insert(resource.clone(), amount(resource, *to));
                        }
                    }
                }
            }
        });
    }

    /// Lets more members onto a node, or more nodes into a pool.
    fn crowding(&mut self) {
        let site = self.site;
        let members = i64::from(site.member_count());
        if let Some(now) = site.spread.max_members_per_node {
            let set = |trial: &mut Trial, most: i64| {
                (trial.spread().into_iter())
                    .for_each(|it| it.max_members_per_node = u32::try_from(most).ok());
            };
            if let Some(most) = least(i64::from(now) + 1, members, |it| {
                self.base.with(|t| set(t, it)).fits()
            }) {
                let advice = format!(
                    "set max_members_per_node of spread {:?} to {most}",
                    site.spread.name
                );
                self.offer(&["zone_spread"], advice, |trial| set(trial, most));
            }
        }
        for pool in site.pools() {
            let Some(now) = pool
                .autoscaling
                .as_ref()
                .and_then(|it| it.max_nodes_per_zone)
                .map(i64::from)
            else {
                continue;
            };
            let set = |trial: &mut Trial, most: i64| {
                let pool = trial.catalog.node_pools.get_mut(&pool.name);
                if let Some(autoscaling) = pool.and_then(|pool| pool.autoscaling.as_mut()) {
                    autoscaling.max_nodes_per_zone = u32::try_from(most).ok();
                }
            };
            if let Some(most) = least(now + 1, now + members, |it| {
                self.base.with(|t| set(t, it)).fits()
            }) {
                let advice = format!(
                    "let pool {:?} grow to {} per zone",
                    pool.name,
                    count(most as usize, "node")
                );
                self.offer(&["node_pool"], advice, |trial| set(trial, most));
            }
        }
    }

    fn demand(&mut self) {
        let spread = &self.site.spread;
        if spread.survive == Survive::BestEffort {
            return;
        }
        let relaxed = self.base.with(|trial| match trial.spread() {
            Some(spread) => spread.survive = Survive::BestEffort,
            None => trial.spec.survive = Some(Survive::BestEffort),
        });
        let (attribute, place) = match &self.site.spec.zone_spread {
            Some(name) => ("zone_spread", format!(" on spread {name:?}")),
            None => ("survive", String::new()),
        };
        let advice = match relaxed.proves() {
            None => return,
            Some(Survives::Nothing) => {
                format!("set survive = \"best_effort\"{place}, and survive nothing")
            }
            Some(_) => format!("set survive = \"node\"{place}"),
        };
        let attribute = path(&[attribute]);
        self.found.push(Remedy { attribute, advice });
    }

    fn unchecked(&mut self, advice: &str) {
        self.offer(&["capacity_check"], advice.into(), |it| {
            it.spec.capacity_check = CapacityCheck::Warn
        });
    }
}
