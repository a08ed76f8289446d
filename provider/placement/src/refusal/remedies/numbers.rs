//! Remedies that set a number: a count, a size, a quota or a cap.

use rediskube_model::cluster::Mode;
use rediskube_model::quantity::Quantity;

use super::{Remedy, Search};
use crate::admission::{Fix, Objection, amount};
use crate::refusal::trial::{Trial, boundary, least};
use crate::words::{MEBIBYTE, count, path};

const CPU_STEP: i64 = 10;

impl Search<'_> {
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

    pub(super) fn counts(&mut self) {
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

    pub(super) fn sizes(&mut self) {
        let spec = self.site.spec;
        let (data, sentinel) = (&spec.resources, &spec.sentinel.resources);
        self.shrink(&["resources", "memory"], &data.memory, 32);
        self.shrink(&["resources", "cpu"], &data.cpu, 1);
        if spec.mode == Mode::Sentinel {
            self.shrink(&["sentinel", "resources", "memory"], &sentinel.memory, 16);
            self.shrink(&["sentinel", "resources", "cpu"], &sentinel.cpu, 1);
        }
        if let Some(backup) = spec.schedule().map(|it| it.resources()) {
            // Less than the command may need would only trade this refusal for a failure.
            let least = 64 + 4 * i64::from(spec.shard_count());
            self.shrink(&["backup", "resources", "memory"], &backup.memory, least);
            self.shrink(&["backup", "resources", "cpu"], &backup.cpu, 1);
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

    pub(super) fn admission(&mut self, objections: &[Objection]) {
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
    pub(super) fn crowding(&mut self) {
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
}
