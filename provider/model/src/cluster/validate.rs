//! The checks that need nothing but a cluster's arguments.

use super::{ClusterSpec, Mode, Position, Resources};
use crate::names::{
    self, MAX_CLUSTER_NAME, check_dns_label, check_dns_name, check_label_key, check_label_value,
};
use crate::problem::{Problem, Problems};
use crate::quantity::Quantity;
use crate::scheduling::{check_labels, check_tolerations};

pub const MAX_SHARDS: u32 = 1000;
pub const MAX_REPLICAS_PER_SHARD: u32 = 9;
pub const MAX_SENTINELS: u32 = 15;
pub const MIN_DOWN_AFTER_MS: u32 = 2000;
pub const MAX_DOWN_AFTER_MS: u32 = 600_000;
/// Below this a server has no room for data beside its own buffers.
const MIN_DATA_MEMORY: i64 = 32 << 20;
const MIN_OTHER_MEMORY: i64 = 16 << 20;

impl ClusterSpec {
    pub fn validate(&self) -> Vec<Problem> {
        let mut problems = Problems::default();
        self.check_names(&mut problems);
        self.check_counts(&mut problems);
        self.check_positions(&mut problems);
        self.check_sizes(&mut problems);
        self.check_server(&mut problems);
        self.check_operations(&mut problems);
        self.check_listeners(&mut problems);
        self.check_external(&mut problems);
        self.check_backups(&mut problems);
        self.check_schedule(&mut problems);
        problems.into_vec()
    }

    fn check_names(&self, problems: &mut Problems) {
        problems.check(&["name"], check_dns_label(&self.name, MAX_CLUSTER_NAME));
        if self.name.starts_with(|c: char| c.is_ascii_digit()) {
            problems.add(
                &["name"],
                "must start with a letter, since it names a Service",
            );
        }
        if let Some(name) = &self.service_name {
            problems.check(&["service_name"], check_dns_label(name, 63));
            let own = [
                names::members_service,
                names::data_service,
                names::primary_service,
            ];
            if name.starts_with(|c: char| c.is_ascii_digit())
                || own.iter().any(|own| own(&self.name) == *name)
            {
                problems.add(&["service_name"], "must start with a letter, and not be the name of another Service of the cluster");
            }
        }
        if let Some(name) = &self.sentinel.master_name {
            problems.check(&["sentinel", "master_name"], names::check_master_name(name));
        }
        problems.check(&["cluster_domain"], check_dns_name(&self.cluster_domain));
        problems.check(&["namespace"], check_dns_label(&self.namespace, 63));
        for (path, name) in [
            (&["priority_class_name"][..], &self.priority_class_name),
            (&["storage", "class"], &self.storage.class),
        ] {
            if let Some(name) = name {
                problems.check(path, check_dns_name(name));
            }
        }
        check_labels(&["labels"], &self.labels, problems);
        for (attribute, map) in [("labels", &self.labels), ("annotations", &self.annotations)] {
            for key in map.keys() {
                if key.starts_with("rediskube.io/") || key == names::MANAGED_BY_LABEL {
                    problems.add(&[attribute, key], "the provider sets this key itself");
                }
            }
        }
        for key in self.annotations.keys() {
            problems.check(&["annotations", key], check_label_key(key));
        }
    }

    fn check_counts(&self, problems: &mut Problems) {
        let mut within = |path: &[&str], count: u32, least: u32, most: u32| {
            if !(least..=most).contains(&count) {
                problems.add(path, format!("must be from {least} to {most}, not {count}"));
            }
        };
        within(&["shards"], self.shard_count(), 1, MAX_SHARDS);
        within(
            &["replicas_per_shard"],
            self.replica_count(),
            0,
            MAX_REPLICAS_PER_SHARD,
        );
        if self.mode == Mode::Sentinel {
            within(
                &["sentinel", "count"],
                self.sentinel.count,
                1,
                MAX_SENTINELS,
            );
            within(
                &["sentinel", "quorum"],
                self.quorum(),
                1,
                self.sentinel.count.max(1),
            );
            within(
                &["sentinel", "down_after_ms"],
                self.sentinel.down_after_ms,
                MIN_DOWN_AFTER_MS,
                MAX_DOWN_AFTER_MS,
            );
            if let Some(proxy) = &self.sentinel.proxy {
                within(
                    &["sentinel", "proxy", "count"],
                    proxy.count,
                    1,
                    MAX_SENTINELS,
                );
            }
        }
        if self.mode != Mode::Cluster && self.shard_count() > 1 {
            problems.add(&["shards"], "must be 1 or null outside cluster mode");
        }
        if self.mode == Mode::Standalone && self.replica_count() > 0 {
            problems.add(
                &["replicas_per_shard"],
                "must be 0 or null in standalone mode",
            );
        }
    }

    fn check_positions(&self, problems: &mut Problems) {
        if let Some(spread) = &self.zone_spread {
            problems.check(&["zone_spread"], check_dns_label(spread, 63));
            if self.survive.is_some() {
                problems.add(&["survive"], "set survive or zone_spread, not both");
            }
        }
        for (index, architecture) in self.architectures.iter().enumerate() {
            problems.check(
                &["architectures", &index.to_string()],
                check_label_value(architecture),
            );
        }
        check_position(&[], &self.position(), problems);
        check_position(&["primary"], &self.primary, problems);
        check_position(&["replica"], &self.replica, problems);
        check_position(&["sentinel"], &self.sentinel.position(), problems);
    }

    fn check_server(&self, problems: &mut Problems) {
        self.check_image(problems);
        self.check_config(problems);
        self.check_logins(problems);
        let timeouts = &self.timeouts;
        for (name, text) in [
            ("create", &timeouts.create),
            ("update", &timeouts.update),
            ("delete", &timeouts.delete),
        ] {
            problems.check(&["timeouts", name], super::parse_duration(text).map(drop));
        }
    }

    fn check_sizes(&self, problems: &mut Problems) {
        check_resources(&[], &self.resources, MIN_DATA_MEMORY, problems);
        let proxy = self
            .sentinel
            .proxy
            .as_ref()
            .map(|proxy| (&["sentinel", "proxy"][..], &proxy.resources));
        let others = [
            (&["sentinel"][..], &self.sentinel.resources),
            (&["exporter"], &self.exporter.resources),
        ];
        for (path, resources) in others.into_iter().chain(proxy) {
            check_resources(path, &resources.into(), MIN_OTHER_MEMORY, problems);
        }
        if self.storage.size.units() < 1 << 20 {
            let size = &self.storage.size;
            let too_little = || format!("{size} is less than 1Mi");
            problems.add(
                &["storage", "size"],
                size.advice_on_millis().unwrap_or_else(too_little),
            );
        }
    }
}

fn check_position(parent: &[&str], position: &Position, problems: &mut Problems) {
    let path = |name| [parent, &[name]].concat();
    if let Some(pool) = &position.node_pool {
        problems.check(&path("node_pool"), check_dns_label(pool, 63));
    }
    if let Some(selector) = &position.node_selector {
        check_labels(&path("node_selector"), selector, problems);
    }
    if let Some(tolerations) = &position.tolerations {
        check_tolerations(&path("tolerations"), tolerations, problems);
    }
}

pub(super) fn check_resources(
    parent: &[&str],
    resources: &Resources,
    least_memory: i64,
    problems: &mut Problems,
) {
    let path = |name| [parent, &["resources", name]].concat();
    if resources.cpu.millis() <= 0 {
        problems.add(&path("cpu"), "must be more than zero");
    }
    if resources.memory.units() < least_memory {
        let least = Quantity::from_bytes(least_memory);
        let memory = &resources.memory;
        let too_little = || format!("{memory} is too little to start; set at least {least}");
        problems.add(
            &path("memory"),
            memory.advice_on_millis().unwrap_or_else(too_little),
        );
    }
    if resources
        .cpu_limit
        .as_ref()
        .is_some_and(|limit| *limit < resources.cpu)
    {
        problems.add(
            &path("cpu_limit"),
            format!("must be at least the request of {}", resources.cpu),
        );
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_size_in_thousandths_is_told_its_spelling() {
        let spec = json!({
            "name": "a",
            "resources": {"memory": "512m"},
            "exporter": {"resources": {"memory": "1Mi"}},
            "storage": {"size": "2048m"},
        });
        let problems = serde_json::from_value::<ClusterSpec>(spec)
            .unwrap()
            .validate();
        assert_eq!(
            Vec::from_iter(problems.iter().map(Problem::to_string)),
            [
                "resources.memory: 512m is in thousandths of a byte; write 512Mi",
                "exporter.resources.memory: 1Mi is too little to start; set at least 16Mi",
                "storage.size: 2048m is in thousandths of a byte; write 2048Mi",
            ]
        );
    }
}
